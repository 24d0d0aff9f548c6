/* SPDX-License-Identifier: BSD-3-Clause */
/* Errors that explain themselves, and the log. */
#ifndef FERRULE_BASE_ERROR_H
#define FERRULE_BASE_ERROR_H

#include <errno.h>

#include <rte_common.h>
#include <rte_log.h>

__rte_format_printf(1, 2) __rte_cold void error_describe(const char *format, ...);

/* Leaves a sentence for fer_last_error() and yields -code: `return refuse(EBUSY, "...")`. */
#define refuse(code, ...) (error_describe(__VA_ARGS__), -(code))

extern int ferrule_logtype;

#define LOG(level, format, ...) \
	rte_log(RTE_LOG_##level, (uint32_t)ferrule_logtype, "ferrule: " format "\n", ##__VA_ARGS__)

#endif
