/* SPDX-License-Identifier: BSD-3-Clause */
/* Running a control call's step: in the engine's next poll, or on the caller if none comes. */
#include <rte_cycles.h>

#include "engine/engine.h"

/* How long an engine may stay out of its poll before the caller stops waiting for its thread. */
#define POLLER_ABSENCE (20 * MICROSECONDS)

struct posted_step {
	step_fn *run;
	void *arg;
};

static void begin_hold(struct fer_engine *engine)
{
	struct fer_link *link = engine->shared->link;
	struct transport *transport = &engine->transport;

	engine->held = true;
	transport->ctx.now = link->ops->now(link);
	outbox_open(&transport->ctx.out, 2 * LINK_BURST);
	/* After these, neither the doorbell nor the stage names a queue that is about to go. */
	transport_answer_doorbell(transport);
	stage_drain(&transport->stage);
}

static void end_hold(struct fer_engine *engine)
{
	stage_drain(&engine->transport.stage);
	engine_flush(engine);
	engine->transport.ctx.out.room = 0;
	engine->held = false;
}

void engine_take_step(struct fer_engine *engine)
{
	/* Released in engine_run_step(). */
	const struct posted_step *step = atomic_load_explicit(&engine->step, memory_order_acquire);

	if (!step)
		return;
	begin_hold(engine);
	step->run(step->arg);
	end_hold(engine);
	/* Acquired in engine_run_step(). */
	atomic_store_explicit(&engine->step, NULL, memory_order_release);
}

static void let_polls_in(struct fer_engine *engine)
{
	engine->paused = false;
	doorbell_wake(&engine->transport.doorbell);
}

/* Runs the step here, unless a poll has begun. Waiting for that one to end would idle the engine.
 */
static void stand_in(struct fer_engine *engine)
{
	engine->paused = true;
	if (!grace_inside(&engine->reader)) {
		engine_note_poller(engine, 0);
		engine_take_step(engine);
	}
	let_polls_in(engine);
}

static bool polled_elsewhere(const struct fer_engine *engine)
{
	const pthread_t poller = atomic_load_explicit(&engine->poller, memory_order_relaxed);

	return poller && !pthread_equal(poller, pthread_self());
}

void engine_run_step(struct fer_engine *engine, step_fn *step, void *arg)
{
	if (engine->held) {
		step(arg);
		return;
	}

	const uint64_t absence = rte_get_timer_hz() / (SECONDS / POLLER_ABSENCE);
	const struct posted_step posted = {step, arg};
	uint64_t seen_at = rte_get_timer_cycles();

	atomic_store_explicit(&engine->step, &posted, memory_order_release);
	for (unsigned int spins = 0; atomic_load_explicit(&engine->step, memory_order_acquire);) {
		if (grace_inside(&engine->reader)) {
			grace_relax(spins++);
			seen_at = rte_get_timer_cycles();
		} else if (polled_elsewhere(engine) && rte_get_timer_cycles() - seen_at < absence) {
			rte_pause();
		} else {
			stand_in(engine);
		}
	}
	/* The step may have started a timer, and its poller need not be the one who sleeps. */
	doorbell_wake(&engine->transport.doorbell);
}

void engine_pause(struct fer_engine *engine)
{
	engine->paused = true;
	grace_wait_reader(&engine->reader, grace_start(&engine->shared->keys.grace));
	begin_hold(engine);
}

void engine_resume(struct fer_engine *engine)
{
	end_hold(engine);
	let_polls_in(engine);
}
