/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The floor: bare frames of the test's size, on ports of their own. Each is allocated, filled,
 * checksummed, sent, checksummed again and placed, and nothing more.
 */
#ifndef FERRULE_PERF_FLOOR_H
#define FERRULE_PERF_FLOOR_H

#include <stdatomic.h>

#include "side.h"

/* In memory that both processes share. */
struct floor_signals {
	atomic_uint_least32_t payload; /* of each frame while a slice runs; otherwise 0 */
	atomic_bool serving;
	_Alignas(RTE_CACHE_LINE_SIZE) atomic_uint_least64_t received; /* frames, in this slice */
};

struct floor;

/* Configures and starts the port. There are no signals within one process. NULL after a failure. */
struct floor *floor_open(uint16_t port, const struct plan *plan, struct floor_signals *signals);
void floor_close(struct floor *floor);

/*
 * Runs for so many ticks. Returns payload bytes per tick, or -1. A latency test's round trips go
 * into the histogram, as do those of block I/O between processes. `target` may be NULL.
 */
double floor_slice(struct floor *floor, const struct side *initiator, const struct side *target,
		   uint32_t mtu, uint64_t ticks, struct histogram *latency);

/* The other end: if a slice has begun, serves it to its end. Takes a struct floor. */
void floor_serve(void *context, struct side *target);

#endif
