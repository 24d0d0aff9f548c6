/* SPDX-License-Identifier: BSD-3-Clause */
/* Steps the ends of a test and their engines. */
#include "loop.h"

#include <stdio.h>
#include <unistd.h>

#include "crew.h"

#define POLLS_PER_CHORE 1024
#define ERASE_LINE "\r\033[K"

/* One lcore's part of the traffic. No other lcore writes to it, or to its sides, while it steps. */
struct loop {
	_Alignas(APART) struct side *initiators;
	struct side *targets;
	unsigned int flows, engine;
	uint64_t stopped;		/* the clock, after its last step */
	atomic_uint_least64_t progress; /* messages completed, for the live line */
	struct histogram latency;
};

static uint64_t completed(const struct side *sides, unsigned int count)
{
	uint64_t sum = 0;

	for (unsigned int i = 0; i < count; i++)
		sum += sides[i].completed;
	return sum;
}

static void draw_live_line(struct traffic *traffic, uint64_t now)
{
	uint64_t messages = 0;
	double rate;

	if (!traffic->live.on || rte_rdtsc() - traffic->live.tsc < rte_get_tsc_hz() / 4 ||
	    now <= traffic->live.now)
		return;
	for (unsigned int i = 0; i < traffic->rig->pollers; i++)
		messages += atomic_load_explicit(&traffic->loops[i].progress, memory_order_relaxed);
	rate = (double)(messages - traffic->live.messages) * traffic->rig->ticks_per_second /
	       (double)(now - traffic->live.now);
	fprintf(stderr, ERASE_LINE "%s: %.2f Gb/s, %.3f M/s\r",
		traffic->rig->options->workload->name,
		rate * (double)plan_payload(&traffic->rig->options->plan) * 8 / 1e9, rate / 1e6);
	traffic->live.tsc = rte_rdtsc();
	traffic->live.now = now;
	traffic->live.messages = messages;
	traffic->live.drawn = true;
}

/* One turn of every end. Returns 1 while messages are left, 0 when none are, or -1. */
static inline int step(struct rig *rig, struct loop *loop, uint64_t *now)
{
	bool unfinished = false;

	for (struct side *side = loop->initiators; side < loop->initiators + loop->flows; side++) {
		if (unlikely(side->role->poll(side, *now) < 0))
			return -1;
		unfinished |= side->completed < side->limit;
	}
	rig_poll_engine(rig, loop->engine);
	for (unsigned int i = 0; loop->targets != NULL && i < loop->flows; i++)
		if (unlikely(side_poll(&loop->targets[i], *now) < 0))
			return -1;
	if (unfinished)
		*now = rig_now(rig);
	return unfinished;
}

/* The same for a flow whose ends are timed. The host's turn comes first, as it sends first. */
static inline int timed_step(struct loop *loop, uint64_t *now)
{
	if (unlikely(side_timed_turn(loop->initiators, now) < 0 ||
		     (loop->targets != NULL && side_timed_turn(loop->targets, now) < 0)))
		return -1;
	return loop->initiators->completed < loop->initiators->limit;
}

static void fail(struct traffic *traffic)
{
	atomic_store_explicit(&traffic->failed, true, memory_order_relaxed);
}

static bool has_failed(const struct traffic *traffic)
{
	return atomic_load_explicit(&traffic->failed, memory_order_relaxed);
}

/* The main lcore's duties between steps. */
static void do_chores(struct traffic *traffic, uint64_t now)
{
	if (traffic->peer != NULL && !has_failed(traffic) && peer_check(traffic->peer) != 0)
		fail(traffic);
	draw_live_line(traffic, now);
}

/*
 * Steps until the clock reaches traffic->end, every initiator its limit, or any lcore a failure.
 * The benchmark has callgrind count what runs under this name.
 */
static __rte_noinline void step_until(void *context, unsigned int engine)
{
	struct traffic *traffic = context;
	struct rig *rig = traffic->rig;
	struct loop *loop = &traffic->loops[engine];
	const bool timed = loop->initiators->timed;
	const uint64_t end = traffic->end;
	uint64_t now = rig_now(rig);
	int state;

	for (unsigned int polls = 1;; polls++) {
		state = timed ? timed_step(loop, &now) : step(rig, loop, &now);
		if (unlikely(state <= 0 || now >= end))
			break;
		if (likely(polls % POLLS_PER_CHORE != 0))
			continue;
		atomic_store_explicit(&loop->progress, completed(loop->initiators, loop->flows),
				      memory_order_relaxed);
		if (engine == 0)
			do_chores(traffic, now);
		if (has_failed(traffic) || (interrupted && end != UINT64_MAX))
			break;
	}
	loop->stopped = now;
	if (state < 0)
		fail(traffic);
}

/* Has every lcore step. The time is that of the last to stop. */
static int step_all(struct traffic *traffic, uint64_t end)
{
	const uint64_t start = rig_now(traffic->rig),
		       before = completed(traffic->initiators, traffic->flows);
	uint64_t stopped = start;

	traffic->end = end;
	crew_assign(traffic->rig, step_until, traffic);
	step_until(traffic, 0);
	while (crew_busy(traffic->rig)) {
		rig_poll(traffic->rig);
		do_chores(traffic, rig_now(traffic->rig));
	}
	for (unsigned int i = 0; i < traffic->rig->pollers; i++)
		stopped = RTE_MAX(stopped, traffic->loops[i].stopped);
	traffic->messages += completed(traffic->initiators, traffic->flows) - before;
	traffic->ticks += stopped - start;
	return has_failed(traffic) ? -1 : 0;
}

void loop_collect_latency(struct traffic *traffic, struct histogram *into)
{
	for (unsigned int i = 0; i < traffic->rig->pollers; i++)
		histogram_move(into, &traffic->loops[i].latency);
}

int loop_drain(struct traffic *traffic)
{
	for (unsigned int i = 0; i < traffic->flows; i++)
		traffic->initiators[i].limit = traffic->initiators[i].posted;
	return step_all(traffic, UINT64_MAX);
}

int loop_post_for(struct traffic *traffic, double seconds)
{
	uint64_t count = traffic->rig->options->count;

	for (struct side *side = traffic->initiators; side < traffic->initiators + traffic->flows;
	     side++)
		side->limit = count != 0 ? plan_share(&side->plan, count, side->engine_index)
					 : UINT64_MAX;
	return step_all(traffic, count != 0 ? UINT64_MAX - 1 : rig_after(traffic->rig, seconds));
}

void loop_begin(struct traffic *traffic)
{
	traffic->live.tsc = rte_rdtsc();
	traffic->live.now = rig_now(traffic->rig);
	traffic->live.on = isatty(STDERR_FILENO);
	traffic->loops = allocate(traffic->rig->pollers, sizeof(*traffic->loops));
	for (unsigned int i = 0; i < traffic->rig->pollers; i++) {
		struct loop *loop = &traffic->loops[i];

		loop->engine = i;
		loop->flows = traffic->flows / traffic->rig->pollers;
		loop->initiators = &traffic->initiators[i];
		loop->targets = traffic->targets != NULL ? &traffic->targets[i] : NULL;
		for (unsigned int flow = 0; flow < loop->flows; flow++)
			loop->initiators[flow].latency = &loop->latency;
	}
}

void loop_end(struct traffic *traffic)
{
	if (traffic->live.drawn)
		fputs(ERASE_LINE, stderr);
	free(traffic->loops);
}
