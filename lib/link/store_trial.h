/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Chooses how payloads are stored into memory that a peer reads. Cached stores suit a peer that
 * shares our last cache. From any other, each line has first to be won back, and streaming stores
 * are several times faster. Threads and virtual CPUs move, so both are timed now and then.
 */
#ifndef FERRULE_LINK_STORE_TRIAL_H
#define FERRULE_LINK_STORE_TRIAL_H

#include <stdbool.h>
#include <stdint.h>

#include <rte_common.h>

enum {
	/* A smaller burst is about latency, and the peer reads it soonest from a cache. */
	STREAM_LEAST_BYTES = 12 << 10,
	TRIAL_PERIOD = 128, /* In bursts. The first is cached, and the second streamed. */
	TRIAL_VOTES = 3,
};

struct store_trial {
	uint64_t cached_cost; /* Cycles for a KiB. */
	uint8_t turn;
	int8_t votes; /* For streaming. One disturbed trial does not tip them. */
};

static inline bool store_trial_is_timed(const struct store_trial *trial)
{
	return trial->turn < 2;
}

static inline bool store_trial_streams(const struct store_trial *trial)
{
	return store_trial_is_timed(trial) ? trial->turn == 1 : trial->votes > 0;
}

/* Ends a burst. `cycles` counts only if it was timed. */
static inline void store_trial_end(struct store_trial *trial, uint64_t cycles, uint32_t bytes)
{
	if (trial->turn == 0) {
		trial->cached_cost = (cycles << 10) / bytes;
	} else if (trial->turn == 1) {
		/* The peer reads a stream from memory, so it has to win clearly. */
		const bool wins = (cycles << 10) / bytes * 3 < trial->cached_cost * 2;

		trial->votes = (int8_t)(wins ? RTE_MIN(trial->votes + 1, (int)TRIAL_VOTES)
					     : RTE_MAX(trial->votes - 1, 1 - (int)TRIAL_VOTES));
	}
	trial->turn = (trial->turn + 1) % TRIAL_PERIOD;
}

#endif
