/* SPDX-License-Identifier: BSD-3-Clause */
/* Hand-off rings. */
#include "engine/handoff.h"

bool handoff_put(struct handoff *handoff, unsigned int sender, struct rte_mbuf *frame)
{
	struct frame_ring *ring = &handoff->rings[sender];

	if (ring->written == ring->limit) {
		/* Released in take(). */
		ring->limit = atomic_load_explicit(&ring->tail, memory_order_acquire) +
			      LINK_HANDOFF_DEPTH;
		if (ring->written == ring->limit)
			return false;
	}
	ring->frames[ring->written++ % LINK_HANDOFF_DEPTH] = frame;
	return true;
}

void handoff_send(struct handoff *handoff, unsigned int sender)
{
	struct frame_ring *ring = &handoff->rings[sender];

	/* Acquired in take(). */
	atomic_store_explicit(&ring->head, ring->written, memory_order_release);
	atomic_fetch_or(&handoff->senders, UINT64_C(1) << sender);
}

static unsigned int take(struct frame_ring *ring, struct rte_mbuf **frames, unsigned int max)
{
	const uint32_t tail = atomic_load_explicit(&ring->tail, memory_order_relaxed);
	const uint32_t count =
		RTE_MIN(atomic_load_explicit(&ring->head, memory_order_acquire) - tail, max);

	for (uint32_t i = 0; i < count; i++)
		frames[i] = ring->frames[(tail + i) % LINK_HANDOFF_DEPTH];
	atomic_store_explicit(&ring->tail, tail + count, memory_order_release);
	return count;
}

unsigned int handoff_collect(struct handoff *handoff, struct rte_mbuf **frames, unsigned int max)
{
	uint64_t senders = atomic_exchange(&handoff->senders, 0);
	unsigned int count = 0;

	while (senders && count < max) {
		const uint64_t later = senders >> handoff->first << handoff->first;
		const unsigned int sender = (unsigned int)__builtin_ctzll(later ? later : senders);

		count += take(&handoff->rings[sender], frames + count, max - count);
		handoff->first = (sender + 1) % MAX_ENGINES;
		if (count < max)
			senders &= ~(UINT64_C(1) << sender);
	}
	if (senders)
		atomic_fetch_or(&handoff->senders, senders);
	return count;
}
