/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts DPDK's EAL from the user's options, or from defaults that need no NIC and no root. */
#ifndef FERRULE_COMMON_EAL_H
#define FERRULE_COMMON_EAL_H

#include <stdbool.h>
#include <stddef.h>

#include "args.h"

/* How to start when the user gave no EAL options. All zeros is valid. */
struct app_eal_defaults {
	/* Bytes needed; 0 means 64 MiB. Hugepages are used if this much is free. */
	size_t memory;
	/*
	 * A hugepage heap grows on demand, but one of ordinary pages is fixed at the start. This
	 * is added to the latter, and costs nothing until it is touched.
	 */
	size_t headroom;
	/* The lcores are numbered from 0; 0 means one. They share CPUs if there are too few. */
	unsigned int lcores;
	/* Pins lcore N to the allowed CPU of rank first_cpu + N. Otherwise the lcores float. */
	bool pin;
	unsigned int first_cpu;
	/* Opens the socket that dpdk-telemetry.py looks for. */
	bool telemetry;
	/* Does not say which kind of pages it chose. */
	bool quiet;
	/* Leaves hugepages alone even if they are free. */
	bool ordinary_pages;
	/*
	 * With or without options: does not point standard output at standard error while the EAL
	 * starts, which would divert other threads too.
	 */
	bool keep_stdout;
};

/*
 * Calls rte_eal_init(), with logs on standard error. PCI devices are probed only if the options
 * name some, with -a or -b. Returns 0, or a negative errno value after printing the cause and what
 * the host checks find. rte_eal_has_hugepages() then tells the kind of pages.
 */
int app_eal_init(const struct app_args *args, const struct app_eal_defaults *defaults);

#endif
