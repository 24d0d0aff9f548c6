/* SPDX-License-Identifier: BSD-3-Clause */
/* Counter arrays. */
#ifndef FERRULE_BASE_COUNTERS_H
#define FERRULE_BASE_COUNTERS_H

#include <ferrule/counters.h>

enum {
	COUNTERS = FER_COUNTER_BACKLOG_FULL + 1,
	/* A QP keeps those below QP_COUNTERS, and those below WIDE_COUNTERS in 64 bits. */
	WIDE_COUNTERS = FER_COUNTER_RETRANSMITS,
	QP_COUNTERS = FER_COUNTER_DROP_MALFORMED,
};

#endif
