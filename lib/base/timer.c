/* SPDX-License-Identifier: BSD-3-Clause */
/* The timer wheel. A timer sits at the highest digit in which its tick differs from now. */
#include "base/timer.h"

#include <stddef.h>

#include <rte_common.h>

enum {
	DIGIT_BITS = 6,
	STEPS_PER_RUN = 256
};

#define LAST_TICK (UINT64_MAX >> TIMER_TICK_SHIFT)

static uint64_t slot_start(const struct timer_wheel *wheel, unsigned int level, unsigned int slot)
{
	unsigned int shift = level * DIGIT_BITS;

	return (((wheel->tick >> shift) & ~(uint64_t)(TIMER_SLOTS - 1)) | slot) << shift;
}

static uint64_t due_tick(const struct timer *timer)
{
	return RTE_MIN((timer->when >> TIMER_TICK_SHIFT) + 1, LAST_TICK);
}

void timer_start(struct timer_wheel *wheel, struct timer *timer, uint64_t when)
{
	timer_stop(timer);
	timer->when = when;

	uint64_t tick = RTE_MAX(due_tick(timer), wheel->tick);
	unsigned int level =
		(63U - (unsigned int)__builtin_clzll((tick ^ wheel->tick) | 1)) / DIGIT_BITS;
	unsigned int slot = (tick >> (level * DIGIT_BITS)) & (TIMER_SLOTS - 1);

	LIST_INSERT_HEAD(&wheel->slots[level][slot], timer, entry);
	wheel->occupied[level] |= UINT64_C(1) << slot;
	wheel->next = RTE_MIN(wheel->next, tick << TIMER_TICK_SHIFT);
}

/* Returns the tick at which the earliest occupied slot starts, or TIME_NEVER. */
static uint64_t earliest_slot(struct timer_wheel *wheel, struct timer_list **list)
{
	uint64_t earliest = TIME_NEVER;

	for (unsigned int level = 0; level < TIMER_LEVELS; level++) {
		uint64_t *occupied = &wheel->occupied[level];

		for (; *occupied; *occupied &= *occupied - 1) {
			unsigned int slot = (unsigned int)__builtin_ctzll(*occupied);

			if (LIST_EMPTY(&wheel->slots[level][slot]))
				continue;
			if (slot_start(wheel, level, slot) < earliest) {
				earliest = slot_start(wheel, level, slot);
				*list = &wheel->slots[level][slot];
			}
			break;
		}
	}
	return earliest;
}

unsigned int timer_wheel_run(struct timer_wheel *wheel, uint64_t now)
{
	unsigned int fired = 0;

	for (unsigned int step = 0; step < STEPS_PER_RUN; step++) {
		struct timer_list *list = NULL;
		uint64_t tick = earliest_slot(wheel, &list);

		if (!list || tick > now >> TIMER_TICK_SHIFT) {
			wheel->tick = RTE_MAX(wheel->tick, now >> TIMER_TICK_SHIFT);
			wheel->next = list ? tick << TIMER_TICK_SHIFT : TIME_NEVER;
			break;
		}

		struct timer *timer = LIST_FIRST(list);

		wheel->tick = tick;
		if (due_tick(timer) > tick) {
			timer_start(wheel, timer, timer->when);
			continue;
		}
		timer_stop(timer);
		timer->fire(timer);
		fired++;
	}
	return fired;
}
