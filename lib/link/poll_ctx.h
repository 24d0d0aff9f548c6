/* SPDX-License-Identifier: BSD-3-Clause */
/* What protocol code gets from the engine that runs it, in place of any I/O of its own. */
#ifndef FERRULE_LINK_POLL_CTX_H
#define FERRULE_LINK_POLL_CTX_H

#include "base/counters.h"
#include "base/timer.h"
#include "link/outbox.h"

/*
 * The part of a control call that needs an engine to itself. It may run on the engine's thread, so
 * it is short, and does not allocate, free, lock or refuse(). It may start timers and, while the
 * outbox has room, build frames.
 */
typedef void step_fn(void *arg);

struct poll_ctx {
	uint64_t now; /* Read once per poll or step. */
	struct outbox out;
	_Atomic uint64_t counters[COUNTERS];
	struct timer_wheel timers;
	void (*run_step)(struct poll_ctx *ctx, step_fn *step, void *arg);
};

static __rte_always_inline void ctx_add(struct poll_ctx *ctx, enum fer_counter counter, uint64_t n)
{
	COUNTER_ADD(&ctx->counters[counter], n);
}

static __rte_always_inline void ctx_count(struct poll_ctx *ctx, enum fer_counter counter)
{
	ctx_add(ctx, counter, 1);
}

/* engine_run_step(), for control calls in code that the engine uses. */
static inline void ctx_run_step(struct poll_ctx *ctx, step_fn *run, void *arg)
{
	ctx->run_step(ctx, run, arg);
}

#endif
