/* SPDX-License-Identifier: BSD-3-Clause */
/* The timer wheel against a plain array of deadlines. */
#include <string.h>

#include <rte_common.h>

#include "base/timer.h"
#include "rig/check.h"

enum {
	TIMERS = 600,
	LATE_NS = 2048 /* A timer may wait for the next tick. */
};

static struct timer_wheel wheel;
static struct timer timers[TIMERS];
static uint64_t deadline[TIMERS];
static bool running[TIMERS];
static uint64_t now, seed, fired;
static bool meddle;

/* Every magnitude is as likely as any other. */
static uint64_t random_span(unsigned int max_bits)
{
	unsigned int bits = draw(&seed) % max_bits;

	return draw(&seed) & ((UINT64_C(2) << bits) - 1);
}

static void start(size_t i, uint64_t when)
{
	running[i] = true;
	deadline[i] = when;
	timer_start(&wheel, &timers[i], when);
}

static void change_one(unsigned int max_bits)
{
	const size_t i = draw(&seed) % TIMERS;
	const uint64_t choice = draw(&seed) % 16;

	if (choice < 3) {
		running[i] = false;
		timer_stop(&timers[i]);
	} else if (choice == 3) {
		start(i, now - RTE_MIN(now, random_span(30)));
	} else {
		start(i, choice == 4 ? TIME_NEVER : now + random_span(max_bits));
	}
}

static void fire(struct timer *timer)
{
	const size_t i = timer - timers;

	assert_true(running[i]);
	assert_true(deadline[i] <= now);
	assert_false(timer_running(timer));
	running[i] = false;
	fired++;
	if (meddle && draw(&seed) % 2)
		change_one(30);
}

static void begin(uint64_t time)
{
	memset(&wheel, 0, sizeof(wheel));
	memset(running, 0, sizeof(running));
	EACH(timer, timers)
		*timer = (struct timer){.fire = fire};
	now = time;
	fired = 0;
}

/* Runs the wheel as an engine does, only when it says that something may be due. */
static void catch_up(void)
{
	for (unsigned int runs = 0; wheel.next <= now; runs++) {
		const uint64_t before = fired;
		const unsigned int count = timer_wheel_run(&wheel, now);

		assert_int_equal(count, fired - before);
		assert_in_range(runs, 0, 100);
	}
	for (size_t i = 0; i < TIMERS; i++) {
		if (timer_running(&timers[i]) != running[i])
			fail_msg("timer %zu is in the wrong state", i);
		if (running[i] && deadline[i] < wheel.next && wheel.next - deadline[i] > LATE_NS)
			fail_msg("a sleeper would miss timer %zu", i);
	}
}

static void random_use_matches_the_model(void **state)
{
	(void)state;
	meddle = true;
	for (uint64_t round = 0; round < 40; round++) {
		const unsigned int max_bits = 12 + round;

		seed = round;
		begin(random_span(62));
		for (unsigned int step = 0; step < 1500; step++) {
			change_one(max_bits + 4);
			change_one(max_bits);
			if (draw(&seed) % 8 == 0 && wheel.next < UINT64_C(1) << 62)
				now = RTE_MAX(now, wheel.next);
			else
				now += random_span(max_bits - 2);
			catch_up();
		}
		assert_in_range(fired, 500, UINT32_MAX);
	}
}

static void one_run_does_bounded_work(void **state)
{
	(void)state;
	meddle = false;
	begin(SECONDS);
	catch_up();
	for (size_t i = 0; i < TIMERS; i++)
		start(i, now + 1);
	now += SECONDS;
	assert_in_range(timer_wheel_run(&wheel, now), 0, TIMERS - 1);
	catch_up();
	assert_int_equal(fired, TIMERS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_use_matches_the_model),
		cmocka_unit_test(one_run_does_bounded_work),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
