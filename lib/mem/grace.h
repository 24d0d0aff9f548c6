/* SPDX-License-Identifier: BSD-3-Clause */
/* Grace periods: knowing when every poll that might hold a revoked key has ended. */
#ifndef FERRULE_MEM_GRACE_H
#define FERRULE_MEM_GRACE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "base/limits.h"

/*
 * This is rte_rcu_qsbr's scheme with two differences: one reader can be waited for alone, and every
 * check acquires from the readers, where rte_rcu_qsbr_check() may answer from a relaxed cache.
 * Entering, starting, checking and loading a key are sequentially consistent: either the writer
 * sees the reader inside, or the reader sees the revocation.
 */
struct grace_reader {
	_Atomic uint64_t epoch; /* When its poll began; 0 between polls. */
};

struct grace {
	_Atomic uint64_t epoch;
	unsigned int count;
	struct grace_reader *readers[MAX_ENGINES];
	LIST_ENTRY(grace) entry;
};

/* One thread at a time is the reader. Returns false if another one is. */
static inline bool grace_enter(struct grace *grace, struct grace_reader *reader)
{
	const uint64_t epoch = atomic_load(&grace->epoch);
	uint64_t outside = 0;

	return atomic_compare_exchange_strong(&reader->epoch, &outside, epoch);
}

static inline void grace_leave(struct grace_reader *reader)
{
	/* Acquired in grace_enter() and grace_reader_past(). */
	atomic_store_explicit(&reader->epoch, 0, memory_order_release);
}

static inline bool grace_inside(struct grace_reader *reader)
{
	return atomic_load(&reader->epoch) != 0;
}

/* Call after revoking. Returns the token to wait for. */
static inline uint64_t grace_start(struct grace *grace)
{
	return atomic_fetch_add(&grace->epoch, 1) + 1;
}

static inline bool grace_reader_past(struct grace_reader *reader, uint64_t token)
{
	uint64_t epoch = atomic_load(&reader->epoch);

	return epoch == 0 || epoch >= token;
}

/* An engine passes itself as `self`, and must hold no key at that point. Others pass NULL. */
bool grace_over(const struct grace *grace, uint64_t token, const struct grace_reader *self);

/* One turn of a loop that waits for a poll, after so many. */
void grace_relax(unsigned int spins);

void grace_wait_reader(struct grace_reader *reader, uint64_t token);
void grace_wait(const struct grace *grace, uint64_t token);

/* DPDK's memory is the whole process's, so withdrawing some waits for every device. */
void grace_register(struct grace *grace);
void grace_unregister(struct grace *grace);
void grace_wait_everywhere(void);

#endif
