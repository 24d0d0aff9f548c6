/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receives in any order. Taken in turn, the buffers of a deep queue have all left the cache before
 * they are used again. So the latest few go round, and the rest wait until those run out.
 */
#include "queue/wq.h"

enum {
	/* How many of the latest count as recent. A program may post a whole burst's at once. */
	WARM_RECEIVES = 64
};

void wq_take_warm_next(struct fer_wq *wq)
{
	const uint32_t tail = ring_tail(&wq->ring), head = ring_head(&wq->ring);

	if (head - wq->warm > WARM_RECEIVES)
		wq->warm = head - WARM_RECEIVES;
	if (head - tail <= WARM_RECEIVES || wq->warm == head)
		return;

	/* Every slot from `tail` to `head` is the engine's. */
	uint8_t *next = ring_slot(&wq->ring, tail), *warm = ring_slot(&wq->ring, wq->warm++);
	uint8_t held[sizeof(struct fer_sge)];

	_Static_assert(sizeof(struct recv_wqe) == sizeof(held), "a slot is whole SGEs");
	for (size_t at = 0, end = wq->ring.stride; at < end; at += sizeof(held)) {
		memcpy(held, next + at, sizeof(held));
		memcpy(next + at, warm + at, sizeof(held));
		memcpy(warm + at, held, sizeof(held));
	}
}
