/* SPDX-License-Identifier: BSD-3-Clause */
/* Bells: any thread tells one listener which objects need it, with no lock or allocation. */
#ifndef FERRULE_BASE_BELL_H
#define FERRULE_BASE_BELL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Lives in the object. While `reasons` is nonzero, the listener has it or is about to. */
struct bell {
	struct bell *next;
	_Atomic uint32_t reasons;
};

struct bell_board {
	struct bell *_Atomic newest;
};

/*
 * Publishes everything written so far to bell_answer(). Returns whether the board was empty, so
 * that the listener may need waking. Sequentially consistent, against a listener going to sleep.
 */
static inline bool bell_ring(struct bell_board *board, struct bell *bell, uint32_t reasons)
{
	if (atomic_fetch_or(&bell->reasons, reasons))
		return false;

	struct bell *newest = atomic_load_explicit(&board->newest, memory_order_relaxed);

	do {
		bell->next = newest;
	} while (!atomic_compare_exchange_weak(&board->newest, &newest, bell));
	return newest == NULL;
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

#endif
