/* SPDX-License-Identifier: BSD-3-Clause */
/* A hierarchical timer wheel with one owner. Times are nanoseconds; no timer fires early. */
#ifndef FERRULE_BASE_TIMER_H
#define FERRULE_BASE_TIMER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#define TIME_NEVER UINT64_MAX
#define MICROSECONDS UINT64_C(1000)
#define MILLISECONDS UINT64_C(1000000)
#define SECONDS UINT64_C(1000000000)

enum {
	TIMER_TICK_SHIFT = 10,
	TIMER_TICK = 1 << TIMER_TICK_SHIFT, /* A timer is due by this long after its time. */
	TIMER_LEVELS = 9,
	TIMER_SLOTS = 64
};

/* Zeros and `fire` make a stopped timer. It is stopped again when `fire` is called. */
struct timer {
	LIST_ENTRY(timer) entry;
	uint64_t when;
	void (*fire)(struct timer *timer);
};

LIST_HEAD(timer_list, timer);

/* Zeros make an empty wheel. */
struct timer_wheel {
	uint64_t next; /* Nothing is due before this time. */
	uint64_t tick;
	uint64_t occupied[TIMER_LEVELS]; /* A stale bit only costs a visit. */
	struct timer_list slots[TIMER_LEVELS][TIMER_SLOTS];
};

static inline bool timer_running(const struct timer *timer)
{
	return timer->entry.le_prev != NULL;
}

/* Starts or moves a timer. */
void timer_start(struct timer_wheel *wheel, struct timer *timer, uint64_t when);

/* Harmless on a stopped timer. */
static inline void timer_stop(struct timer *timer)
{
	if (!timer_running(timer))
		return;
	LIST_REMOVE(timer, entry);
	timer->entry.le_prev = NULL;
}

/* Fires or refiles a bounded number of timers. Returns how many fired. */
unsigned int timer_wheel_run(struct timer_wheel *wheel, uint64_t now);

#endif
