/* SPDX-License-Identifier: BSD-3-Clause */
/* Frames on their way from other engines: a single-producer ring from each. */
#ifndef FERRULE_ENGINE_HANDOFF_H
#define FERRULE_ENGINE_HANDOFF_H

#include <stdalign.h>
#include <stdatomic.h>

#include "link/link.h"

struct frame_ring {
	alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t head;
	uint32_t written; /* Runs ahead of `head` until handoff_send(). */
	uint32_t limit;
	alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t tail;
	alignas(RTE_CACHE_LINE_SIZE) struct rte_mbuf *frames[LINK_HANDOFF_DEPTH];
};

struct handoff {
	alignas(RTE_CACHE_LINE_SIZE) _Atomic uint64_t senders; /* Whose rings may hold frames. */
	struct frame_ring *rings;
	unsigned int first; /* Whose ring is emptied first next time. */
};

/* For engine `sender`. Returns false if its ring is full. */
bool handoff_put(struct handoff *handoff, unsigned int sender, struct rte_mbuf *frame);

/* Shows what was put. Sequentially consistent, so that doorbell_wake() may follow. */
void handoff_send(struct handoff *handoff, unsigned int sender);

static inline bool handoff_waiting(struct handoff *handoff)
{
	return handoff->senders != 0;
}

/* For the owner. Returns how many frames it took. */
unsigned int handoff_collect(struct handoff *handoff, struct rte_mbuf **frames, unsigned int max);

#endif
