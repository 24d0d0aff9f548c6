/* SPDX-License-Identifier: BSD-3-Clause */
/* Bells: any thread tells one listener which objects need it, with no lock or allocation. */
#ifndef FERRULE_BASE_BELL_H
#define FERRULE_BASE_BELL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_atomic.h>

/* Lives in the object. While `reasons` is nonzero, the listener has it or is about to. */
struct bell {
	struct bell *next;
	_Atomic uint32_t reasons;
};

struct bell_board {
	struct bell *_Atomic newest;
};

static inline bool bell_board_put(struct bell_board *board, struct bell *bell)
{
	struct bell *newest = atomic_load_explicit(&board->newest, memory_order_relaxed);

	do {
		bell->next = newest;
	} while (!atomic_compare_exchange_weak(&board->newest, &newest, bell));
	return newest == NULL;
}

/*
 * Publishes everything written so far to bell_answer(). Returns whether the board was empty, so
 * that the listener may need waking. Sequentially consistent, against a listener going to sleep.
 */
static inline bool bell_ring(struct bell_board *board, struct bell *bell, uint32_t reasons)
{
	return !atomic_fetch_or(&bell->reasons, reasons) && bell_board_put(board, bell);
}

/* The same for a bell whose `reasons` counts its rings. */
static inline bool bell_ring_counted(struct bell_board *board, struct bell *bell)
{
	return !atomic_fetch_add(&bell->reasons, 1) && bell_board_put(board, bell);
}

/*
 * bell_ring() at half the locked instructions, for a bell that one thread at a time rings, for one
 * reason, and whose news is an atomic variable. Answer it with bell_answer_alone().
 */
static inline bool bell_ring_alone(struct bell_board *board, struct bell *bell, uint32_t reason)
{
	/* Both loads acquire from bell_answer_alone(), after which `next` is free. */
	if (atomic_load_explicit(&bell->reasons, memory_order_acquire)) {
		/* Against bells_answered(): the listener sees the news, or this sees its answer. */
		rte_atomic_thread_fence(__ATOMIC_SEQ_CST);
		if (atomic_load_explicit(&bell->reasons, memory_order_acquire))
			return false;
	}
	atomic_store_explicit(&bell->reasons, reason, memory_order_relaxed);
	return bell_board_put(board, bell);
}

static inline bool bell_board_empty(struct bell_board *board)
{
	return atomic_load(&board->newest) == NULL;
}

/* Takes all rung bells, as a list with the oldest first. */
static inline struct bell *bell_board_take(struct bell_board *board)
{
	struct bell *bell = atomic_exchange(&board->newest, NULL), *oldest = NULL;

	while (bell) {
		struct bell *next = bell->next;

		bell->next = oldest;
		oldest = bell;
		bell = next;
	}
	return oldest;
}

/* Returns why it rang, and lets it ring again: read `next` first. */
static inline uint32_t bell_answer(struct bell *bell)
{
	return atomic_exchange(&bell->reasons, 0);
}

/* Why a bell that was taken from the board rang. */
static inline uint32_t bell_reasons(const struct bell *bell)
{
	return atomic_load_explicit(&bell->reasons, memory_order_relaxed);
}

/* Read `next` first, and the news only after bells_answered(), which may serve many bells. */
static inline void bell_answer_alone(struct bell *bell)
{
	atomic_store_explicit(&bell->reasons, 0, memory_order_release);
}

static inline void bells_answered(void)
{
	rte_atomic_thread_fence(__ATOMIC_SEQ_CST);
}

#endif
