/* SPDX-License-Identifier: BSD-3-Clause */
/* A report about a process. It is gathered as JSON, from which the text for people is printed. */
#ifndef FERRULE_STAT_REPORT_H
#define FERRULE_STAT_REPORT_H

#include <stdint.h>

#include "process.h"

enum detail {
	DETAIL_NAMES, /* Each device's name. */
	DETAIL_ALL,
	DETAIL_ONE_QP /* The QPs with one number, and their devices' names. */
};

/*
 * `qpn` is 0 except with DETAIL_ONE_QP. What goes away meanwhile is left out. The report is
 * incomplete if the process has a `problem`.
 */
json_t *gather(struct process *process, enum detail detail, uint32_t qpn);

/* An array of reports with DETAIL_NAMES. */
void print_processes(const json_t *reports);
void print_process(const json_t *report);
void print_one_qp(const json_t *report);

#endif
