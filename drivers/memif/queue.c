/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * memif's data path. Each index and descriptor is read once and checked before it is used, and our
 * own index is never read back.
 */

#include "queue.h"

#include <string.h>
#include <sys/eventfd.h>

#include "link/rx_copy.h"
#include "mem/cursor.h"

enum {
	/* A receiver gives slots back this part of its ring at a time, as that disturbs the sender.
	 */
	RETURN_SHIFT = 3,
	/* A burst ends at this size, so that its copies are still in L1 when they are placed. */
	BURST_BYTES = 32 << 10,
	/* How much of each frame is prefetched, as a burst begins. */
	RECEIVE_AHEAD = 256,
	LAST_AHEAD = 512, /* How far ahead of itself the burst's last long copy prefetches. */
	SEND_AHEAD = 128,
	/* One exchange takes up to so many frames: an ACK, the data and a reply. */
	EXCHANGE = 3,
	WARMING_STEP = 2048,
};

static inline volatile struct memif_desc *desc_at(const struct memif_queue *queue, uint16_t slot)
{
	return &queue->ring->descs[slot & queue->mask];
}

static inline uint32_t own_buffer(const struct memif_queue *queue, uint16_t slot)
{
	return queue->first_buffer +
	       (slot & (queue->buffers - 1U)) * RTE_CACHE_LINE_ROUNDUP(queue->buffer_size);
}

/*
 * How many slots we may use. The peer's index is `lead` short of their end. It lies in a line that
 * the peer writes, so it is read only if fewer than `wanted` are known.
 */
static inline uint16_t slots_ready(struct memif_queue *queue, uint16_t wanted, uint16_t lead)
{
	if ((uint16_t)(queue->limit - queue->next) < wanted) {
		/* The peer releases its descriptors and buffers with this. */
		const uint16_t limit =
			atomic_load_explicit(queue->theirs, memory_order_acquire) + lead;

		if (likely((uint16_t)(limit - queue->next) <= queue->mask + 1U))
			queue->limit = limit;
	}
	return queue->limit - queue->next;
}

static void return_slots(struct memif_queue *queue)
{
	const uint16_t end = queue->next + queue->buffers;

	for (uint16_t slot = queue->published; queue->buffers && slot != end; slot++)
		queue->ring->descs[slot & queue->mask] = (struct memif_desc){
			.length = queue->buffer_size, .offset = own_buffer(queue, slot)};
	queue->published = end;
	atomic_store_explicit(queue->ours, end, memory_order_release);
}

void memif_offer_buffers(struct memif_queue *queue)
{
	return_slots(queue);
}

struct piece {
	const uint8_t *at; /* NULL if the descriptor is bad. */
	uint32_t length;
	bool more;
};

static inline struct piece read_piece(const struct memif_queue *queue, uint16_t slot)
{
	const volatile struct memif_desc *desc = desc_at(queue, slot);
	const uint32_t length = desc->length;

	return (struct piece){memif_locate(queue->regions, desc->region, desc->offset, length),
			      length, desc->flags & MEMIF_DESC_NEXT};
}

/* Adds the pieces that follow a frame's first `length` bytes. Returns its length, or 0. */
static __rte_noinline uint32_t gather(struct memif_queue *queue, uint8_t *to, uint32_t length,
				      uint32_t room)
{
	while (queue->next != queue->limit) {
		const struct piece piece = read_piece(queue, queue->next++);

		if (length && piece.at && piece.length <= room - length) {
			memcpy(to + length, piece.at, piece.length);
			length += piece.length;
		} else {
			length = 0;
		}
		if (!piece.more)
			return length;
	}
	return 0;
}

/* What the copy of a long piece should prefetch. */
static inline const uint8_t *next_long(const struct piece *pieces, uint16_t index, uint16_t count)
{
	for (uint16_t i = index + 1; pieces[index].length >= LINK_LONG_FRAME && i < count; i++)
		if (pieces[i].length >= LINK_LONG_FRAME)
			return pieces[i].at;
	return RTE_PTR_ADD(pieces[index].at, LAST_AHEAD);
}

uint16_t memif_queue_receive(struct memif_queue *queue, struct rte_mempool *pool,
			     struct rte_mbuf **frames, uint16_t max)
{
	/* The peer writes this just before its index, so the two misses overlap. */
	__builtin_prefetch(&queue->ring->descs[queue->next & queue->mask]);

	const uint16_t ready = slots_ready(queue, max, 0);
	struct piece pieces[LINK_BURST];
	uint16_t count = 0, slot = queue->next;

	if (ready == 0)
		return 0;
	/* Buffers are usually evenly spaced, so these need not wait for the descriptors. */
	for (uintptr_t i = 1; i <= ready && i <= EXCHANGE; i++)
		prefetch_lines((const uint8_t *)(queue->last_frame + i * queue->stride),
			       (size_t)2 * RTE_CACHE_LINE_SIZE);
	/* The misses of a burst overlap. A frame in several pieces ends it. */
	for (size_t bytes = 0; count < ready && count < max && bytes < BURST_BYTES;) {
		const struct piece piece = pieces[count++] = read_piece(queue, slot++);

		if (likely(piece.at))
			prefetch_lines(piece.at, RTE_MIN(piece.length, (uint32_t)RECEIVE_AHEAD));
		if (unlikely(piece.more))
			break;
		bytes += piece.length;
	}
	if (rte_pktmbuf_alloc_bulk(pool, frames, count) != 0)
		return 0;
	queue->next = slot;
	for (uint16_t i = 0; i < count; i++) {
		const uint32_t room = rte_pktmbuf_tailroom(frames[i]);
		uint32_t length = pieces[i].length;

		queue->stride = (uintptr_t)pieces[i].at - queue->last_frame;
		queue->last_frame = (uintptr_t)pieces[i].at;
		if (likely(pieces[i].at && length <= room))
			rx_copy(frames[i], pieces[i].at, length, next_long(pieces, i, count));
		else
			length = 0;
		if (unlikely(pieces[i].more)) {
			frames[i]->ol_flags = 0;
			length =
				gather(queue, rte_pktmbuf_mtod(frames[i], uint8_t *), length, room);
		}
		frames[i]->pkt_len = frames[i]->data_len = (uint16_t)length;
	}

	const uint16_t used = queue->next + queue->buffers - queue->published;

	if (used > (queue->buffers ? queue->buffers : queue->mask) >> RETURN_SHIFT)
		return_slots(queue);
	return count;
}

/* Where a slot's frame may go. A client may have offered anything. */
static __rte_always_inline struct memif_desc buffer_of(const struct memif_queue *queue,
						       uint16_t slot)
{
	const volatile struct memif_desc *desc = desc_at(queue, slot);

	if (queue->buffers)
		return (struct memif_desc){.length = queue->buffer_size,
					   .offset = own_buffer(queue, slot)};
	return (struct memif_desc){
		.region = desc->region, .length = desc->length, .offset = desc->offset};
}

/* Describes a slot as holding `length` bytes of the buffer. Returns those, or NULL if it is bad. */
static __rte_always_inline uint8_t *describe(struct memif_queue *queue, uint16_t slot,
					     struct memif_desc buffer, uint32_t length, bool more)
{
	volatile struct memif_desc *desc = desc_at(queue, slot);

	if (queue->buffers) {
		desc->region = 0;
		desc->offset = buffer.offset;
	}
	desc->length = length;
	desc->flags = more ? MEMIF_DESC_NEXT : 0;
	return memif_locate(queue->regions, buffer.region, buffer.offset, length);
}

/*
 * A client moves streamed frames together, since the peer's prefetcher stops at each gap. They
 * move only into later buffers, which are not used again before their own slots are.
 */
static void pack(struct memif_queue *queue, struct rte_mbuf *const *frames, uint8_t **places,
		 uint16_t count)
{
	for (uint16_t i = count - 1; i-- > 0;) {
		const uint16_t slot = queue->next + i;

		if (((slot + 1U) & (queue->buffers - 1U)) == 0)
			continue;
		places[i] = places[i + 1] - RTE_CACHE_LINE_ROUNDUP(frames[i]->data_len);
		desc_at(queue, slot)->offset = (uint32_t)(places[i] - queue->regions[0].base);
	}
}

uint16_t memif_queue_reserve(struct memif_queue *queue, struct rte_mbuf *const *frames,
			     struct link_places *places, uint16_t count)
{
	const uint16_t ready = slots_ready(queue, count, queue->buffers);
	bool own_lines = places->own_lines;
	uint16_t i;

	/* The peer has read both lines. Stores would wait for one after the other. */
	__builtin_prefetch(&queue->ring->descs[queue->next & queue->mask], 1);
	__builtin_prefetch(queue->ours, 1);
	for (i = 0; i < ready && i < count; i++) {
		const struct memif_desc buffer = buffer_of(queue, queue->next + i);
		const uint32_t length = frames[i]->data_len;

		if (unlikely(length > buffer.length))
			break;
		places->at[i] = describe(queue, queue->next + i, buffer, length, false);
		if (unlikely(!places->at[i]))
			break;
		/* A region is whole pages, so such a place's last line is inside it. */
		own_lines = own_lines && buffer.offset % LINK_LINE == 0 &&
			    RTE_ALIGN_CEIL(length, LINK_LINE) <= buffer.length;
		if (!own_lines)
			prefetch_for_writing(places->at[i], RTE_MIN(length, (uint32_t)SEND_AHEAD));
		queue->usual_length = RTE_MAX(length, queue->usual_length * 63 / 64);
	}
	places->own_lines = own_lines;
	if (own_lines && queue->buffers && i != 0)
		pack(queue, frames, places->at, i);
	return i;
}

void memif_queue_commit(struct memif_queue *queue, uint16_t count)
{
	/* The peer reads a lone exchange at once, so demoting it would only get in the way. */
	if (count <= EXCHANGE && queue->demoted == queue->next)
		queue->demoted += count;
	queue->next += count;
	atomic_store_explicit(queue->ours, queue->next, memory_order_release);
	/* Neither DPDK nor Ferrule asks for interrupts, so they cost no system call. */
	if (unlikely(!(*(volatile uint16_t *)&queue->ring->flags & MEMIF_RING_POLLED)))
		eventfd_write(queue->interrupt, 1);
}

/* How many of the `ready` slots from `first` the frame takes, or 0 if they are too few. */
static uint16_t slots_for(const struct memif_queue *queue, uint32_t length, uint16_t first,
			  uint16_t ready)
{
	for (uint16_t i = 0; i < ready; i++) {
		const uint32_t room = buffer_of(queue, first + i).length;

		if (length <= room)
			return i + 1;
		length -= room;
	}
	return 0;
}

/* Returns whether the frame went into exactly those slots, as it does with an honest peer. */
static bool scatter(struct memif_queue *queue, const struct rte_mbuf *frame, uint16_t first,
		    uint16_t slots)
{
	uint32_t done = 0;

	for (uint16_t i = 0; i < slots; i++) {
		const struct memif_desc buffer = buffer_of(queue, first + i);
		const uint32_t rest = frame->data_len - done, length = RTE_MIN(rest, buffer.length);
		uint8_t *to = describe(queue, first + i, buffer, length, length != rest);

		if (!to)
			return false;
		memcpy(to, rte_pktmbuf_mtod_offset(frame, const uint8_t *, done), length);
		done += length;
	}
	return done == frame->data_len;
}

uint16_t memif_queue_send(struct memif_queue *queue, struct rte_mbuf *const *frames, uint16_t count)
{
	const uint16_t ready = slots_ready(queue, UINT16_MAX, queue->buffers);
	uint16_t sent = 0, used = 0;

	for (; sent < count; sent++) {
		const uint16_t first = queue->next + used;
		const uint16_t slots =
			slots_for(queue, frames[sent]->data_len, first, ready - used);

		if (slots == 0 || !scatter(queue, frames[sent], first, slots))
			break;
		used += slots;
	}
	if (used)
		memif_queue_commit(queue, used);
	return sent;
}

/* Takes the next buffers from the peer's cache, so that a lone frame's copy need not wait. */
static bool warm(struct memif_queue *queue)
{
	const uint16_t ready = slots_ready(queue, EXCHANGE, queue->buffers);

	if ((uint16_t)(queue->warm_slot - queue->next) > EXCHANGE) {
		queue->warm_slot = queue->next;
		queue->warm_bytes = 0;
	}
	if ((uint16_t)(queue->warm_slot - queue->next) >= RTE_MIN(ready, (uint16_t)EXCHANGE))
		return false;

	const uint8_t *buffer =
		queue->buffers ? queue->regions[0].base + own_buffer(queue, queue->warm_slot)
			       : read_piece(queue, queue->warm_slot).at;
	const uint32_t end = RTE_MIN(queue->warm_bytes + WARMING_STEP, queue->usual_length);

	if (buffer && end > queue->warm_bytes)
		prefetch_for_writing(buffer + queue->warm_bytes, end - queue->warm_bytes);
	queue->warm_bytes = end == queue->usual_length ? 0 : end;
	queue->warm_slot += queue->warm_bytes == 0;
	return true;
}

/* A busy peer reads the frames that wait for it sooner from the shared cache than from ours. */
static bool demote(struct memif_queue *queue)
{
	if ((uint16_t)(queue->next - queue->demoted) > LINK_BURST)
		queue->demoted = queue->next - LINK_BURST;
	if (queue->demoted == queue->next)
		return false;

	const struct piece piece = read_piece(queue, queue->demoted++);

	for (uint32_t at = 0; piece.at && at < RTE_MIN(piece.length, queue->usual_length);
	     at += RTE_CACHE_LINE_SIZE)
		rte_cldemote(piece.at + at);
	return true;
}

bool memif_queue_tidy(struct memif_queue *queue)
{
	return demote(queue) || warm(queue);
}
