/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Threads that run one at a time, and take turns as a schedule says. In a file that is compiled
 * with this header first, every sequentially consistent access is a step, and a turn may end before
 * any step. So may it before a mutex is locked.
 */
#ifndef FERRULE_TEST_INTERLEAVE_H
#define FERRULE_TEST_INTERLEAVE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	MAX_ACTORS = 3,
	MAX_CUTS = 3
};

/*
 * Without a seed, the first turns are cut short after `steps`, and later ones are long. With a
 * seed, all are short and random. The first schedule is all zeros but for `actors` and `cuts`.
 */
struct schedule {
	unsigned int actors;
	unsigned int cuts;
	unsigned int order; /* Which two begin. */
	unsigned int steps[MAX_CUTS];
	bool was_cut[MAX_CUTS]; /* Its actor had more to do, so a longer turn would differ. */
	uint64_t seed;
};

/* Runs `act` on a thread for each actor. Ends the process if they never finish. */
void interleave(struct schedule *schedule, void (*act)(unsigned int actor));

/* Moves on from a schedule that has been run. Returns false after the last. */
bool next_schedule(struct schedule *schedule);

void print_schedule(const struct schedule *schedule);

/* Does nothing on other threads than the actors'. */
void step(void);

#define STEPPED(call, ...) (step(), call##_explicit(__VA_ARGS__, memory_order_seq_cst))

#undef atomic_load
#undef atomic_store
#undef atomic_fetch_add
#undef atomic_fetch_sub
#undef atomic_compare_exchange_strong
#undef atomic_compare_exchange_weak
#define atomic_load(object) STEPPED(atomic_load, object)
#define atomic_fetch_add(object, value) STEPPED(atomic_fetch_add, object, value)
#define atomic_fetch_sub(object, value) STEPPED(atomic_fetch_sub, object, value)
#define atomic_compare_exchange_strong(object, expected, value) \
	STEPPED(atomic_compare_exchange_strong, object, expected, value, memory_order_seq_cst)
#define atomic_compare_exchange_weak atomic_compare_exchange_strong

/* The value may come from a load, and the step belongs between the two. */
#define atomic_store(object, value)                    \
	do {                                           \
		const uint64_t stored = (value);       \
		STEPPED(atomic_store, object, stored); \
	} while (0)

#endif
