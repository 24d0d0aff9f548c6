/* SPDX-License-Identifier: BSD-3-Clause */
/* Work rings: one thread posts, and the engine consumes. */
#ifndef FERRULE_QUEUE_WORK_RING_H
#define FERRULE_QUEUE_WORK_RING_H

#include <stdalign.h>

#include <rte_branch_prediction.h>
#include <rte_common.h>

#include <ferrule/wr.h>

#include "mem/protection.h"
#include "queue/doorbell.h"

/* Pieces have `old_size` packets before `since_psn` and `size` from there on, both powers of two.
 */
struct read_pieces {
	uint32_t since_psn;
	uint32_t size; /* 0 for a READ that is asked for whole. */
	uint32_t old_size;
};

/* Beside enum fer_send_flags. */
enum {
	WQE_CHECKS_BLOCKS = 1 << 5, /* A READ that may find a bad one. */
	WQE_RESUMED = 1 << 6,	    /* Its FER_SEND_RESUME has been counted. */
	WQE_HAS_VERDICT = 1 << 7,
};

/* How a request ended, if that was neither success nor the end of its QP. */
struct verdict {
	struct bad_block bad;
	uint8_t op; /* As it was posted. */
};

/* A send request as it waits in the ring. With one SGE, it is one cache line. */
struct send_wqe {
	uint64_t id;
	uint8_t op;
	uint8_t flags;
	uint8_t num_sge;
	uint8_t status; /* Set when it has failed but earlier requests have yet to end. */
	uint32_t length;
	uint32_t end_psn; /* Just past its last packet, once it has begun. */
	union {
		uint32_t rkey;
		uint32_t peer_qpn;
	};
	union {
		struct {
			union {
				uint64_t remote_addr;
				struct fer_ah *ah;
			};
			union {
				struct {
					uint32_t imm; /* Or the key to invalidate. */
					uint32_t qkey;
				};
				struct {
					uint64_t compare_add;
					uint64_t swap;
				};
				struct read_pieces pieces; /* Once it has begun. */
			};
			struct fer_sge first_sge; /* The list, or the inline data, runs on. */
		};
		struct fer_fast_reg fast_reg;
		struct fer_bind bind;
		struct fer_sig_reg sig_reg;
		struct verdict verdict; /* Once it needs nothing else. */
	};
};

enum {
	WQE_DATA_OFFSET = offsetof(struct send_wqe, first_sge)
};

_Static_assert(sizeof(struct send_wqe) == 64, "a small request is a cache line");

static inline void *wqe_data(const struct send_wqe *wqe)
{
	return RTE_PTR_ADD(wqe, WQE_DATA_OFFSET);
}

/* Such data is copied as its packet is built, since the slot may be released within the poll. */
static inline bool wqe_is_inline(const struct send_wqe *wqe)
{
	return unlikely(wqe->flags & FER_SEND_INLINE);
}

struct recv_wqe {
	uint64_t id;
	uint32_t length; /* At most the largest message. */
	uint32_t num_sge;
	struct fer_sge sge[];
};

/*
 * Positions count up freely. The slots from `tail` to `head` are the engine's. A ring starts a
 * cache line, which is the poster's. The poster seldom reads `tail`, so the engine's fields may
 * follow it.
 */
struct work_ring {
	union {
		struct {
			uint8_t *slots;
			uint32_t mask;
			uint32_t stride;
			uint32_t depth;
			uint16_t max_sge;
			uint16_t max_inline;
			_Atomic uint32_t head;
			uint32_t limit; /* `head` may reach this without a look at `tail`. */
			struct bell bell;
			_Atomic uint32_t base; /* A position that has the first slot. */
			uint32_t next_rewind;  /* The position at which to try again. */
		};
		uint8_t posters_line[RTE_CACHE_LINE_MIN_SIZE];
	};
	_Atomic uint32_t tail;
};

static inline void *ring_slot(const struct work_ring *ring, uint32_t position)
{
	const uint32_t base = atomic_load_explicit(&ring->base, memory_order_relaxed);

	return ring->slots + (size_t)((position - base) & ring->mask) * ring->stride;
}

static inline size_t ring_bytes(const struct work_ring *ring)
{
	return ((size_t)ring->mask + 1) * ring->stride;
}

static inline uint32_t ring_head(const struct work_ring *ring)
{
	return atomic_load(&ring->head);
}

static inline uint32_t ring_tail(const struct work_ring *ring)
{
	return atomic_load_explicit(&ring->tail, memory_order_relaxed);
}

static inline void ring_release(struct work_ring *ring, uint32_t tail)
{
	/* Acquired in ring_room(). */
	atomic_store_explicit(&ring->tail, tail, memory_order_release);
}

/* For the poster: how many requests the engine still has. */
static inline uint32_t ring_look_at_tail(struct work_ring *ring, uint32_t head)
{
	const uint32_t tail = atomic_load_explicit(&ring->tail, memory_order_acquire);

	ring->limit = tail + ring->depth;
	return head - tail;
}

/* For the poster: how many of `wanted` slots are free from `head` on. */
static inline uint32_t ring_room(struct work_ring *ring, uint32_t head, uint32_t wanted)
{
	if (likely(ring->limit - head >= wanted))
		return wanted;
	return RTE_MIN(ring->depth - ring_look_at_tail(ring, head), wanted);
}

/*
 * For the poster: an empty ring starts again at its first slot, so that a deep ring that is
 * shallowly used stays in the cache. The engine has no slot then, and sees `base` with the next
 * `head`. The fuller the ring was, the later the next look at the engine's cache line.
 */
static inline void ring_rewind(struct work_ring *ring, uint32_t head)
{
	enum {
		WARM_SLOTS = 4
	};

	if ((int32_t)(head - ring->next_rewind) < 0)
		return;

	const uint32_t used = ring_look_at_tail(ring, head);

	if (used == 0)
		atomic_store_explicit(&ring->base, head, memory_order_relaxed);
	ring->next_rewind = head + (used ? used : WARM_SLOTS);
}

#endif
