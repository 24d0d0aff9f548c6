/* SPDX-License-Identifier: BSD-3-Clause */
/* What protocol code gets from the engine that runs it, in place of any I/O of its own. */
#ifndef FERRULE_LINK_POLL_CTX_H
#define FERRULE_LINK_POLL_CTX_H

#include "base/counters.h"
#include "base/timer.h"
#include "link/outbox.h"

struct poll_ctx {
	uint64_t now; /* Read once per poll, or when a control call pauses the engine. */
	struct outbox out;
	uint64_t counters[COUNTERS];
	struct timer_wheel timers;
};

#endif
