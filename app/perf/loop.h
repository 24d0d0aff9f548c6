/* SPDX-License-Identifier: BSD-3-Clause */
/* The measuring loop, on every lcore that drives a test. */
#ifndef FERRULE_PERF_LOOP_H
#define FERRULE_PERF_LOOP_H

#include <stdatomic.h>

#include "peer.h"

/* The flows of a test, and what they have done while they were stepped. */
struct traffic {
	struct rig *rig;
	struct side *initiators, *targets; /* no targets if there is a peer */
	unsigned int flows;
	struct peer *peer;
	struct loop *loops; /* one for each of the rig's pollers */
	uint64_t end;	    /* when they stop */
	atomic_bool failed;

	/* Only the main lcore writes the rest. */
	_Alignas(APART) uint64_t messages;
	uint64_t ticks;
	/* The live line: when it was last drawn, and the progress then. */
	struct {
		bool on, drawn;
		uint64_t tsc, now, messages;
	} live;
};

/* Once the sides have started. One lcore drives every flow, or each lcore the flow of its engine.
 */
void loop_begin(struct traffic *traffic);
void loop_end(struct traffic *traffic);

/* Posts for so long, or with --count so many, and leaves the rest in flight. Returns 0 or -1. */
int loop_post_for(struct traffic *traffic, double seconds);

/* Lets what has been posted finish. Returns 0 or -1. */
int loop_drain(struct traffic *traffic);

/* Moves the lcores' samples into the histogram. That is slow, so nothing should be in flight. */
void loop_collect_latency(struct traffic *traffic, struct histogram *into);

#endif
