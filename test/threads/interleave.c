/* SPDX-License-Identifier: BSD-3-Clause */
/* Passing the turn from thread to thread, and going through the schedules. */
#include "interleave.h"

#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "../rig/check.h"

enum {
	LONG_TURN = 32, /* Enough for any actor that does not wait for another. */
	SHORT_TURN = 5,
	SEEDS = 200,
	MAX_TURNS = 1000
};

struct actor {
	sem_t turn;
	bool finished;
};

/* Only the thread whose turn it is touches these. */
static struct actor actors[MAX_ACTORS];
static struct schedule *plan;
static void (*action)(unsigned int actor);
static unsigned int turns, steps_left;
static uint64_t seed;

static sem_t run_ended;
static _Thread_local struct actor *self;

static unsigned int actor_of_turn(unsigned int turn)
{
	const unsigned int count = plan->actors;
	const unsigned int first = plan->order % count, stride = 1 + plan->order / count;

	return plan->seed ? draw(&seed) % count : (first + turn * stride) % count;
}

static bool all_finished(void)
{
	for (unsigned int i = 0; i < plan->actors; i++)
		if (!actors[i].finished)
			return false;
	return true;
}

static void pass_turn(void)
{
	while (!all_finished()) {
		const unsigned int turn = turns++;
		struct actor *next = &actors[actor_of_turn(turn)];

		if (turn == MAX_TURNS) {
			print_schedule(plan);
			fail_msg("%s", "the actors never finish");
		}
		if (next->finished)
			continue;
		if (plan->seed)
			steps_left = draw(&seed) % SHORT_TURN;
		else
			steps_left = turn < plan->cuts ? plan->steps[turn] : LONG_TURN;
		sem_post(&next->turn);
		return;
	}
	sem_post(&run_ended);
}

static void await(sem_t *semaphore)
{
	while (sem_wait(semaphore) != 0)
		continue;
}

void step(void)
{
	if (!self || steps_left-- > 0)
		return;
	if (turns <= plan->cuts)
		plan->was_cut[turns - 1] = true;
	pass_turn();
	await(&self->turn);
}

int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex);

/* An actor that slept here would keep the turn from the mutex's holder. */
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
	if (!self)
		return __real_pthread_mutex_lock(mutex);
	do
		step();
	while (pthread_mutex_trylock(mutex) != 0);
	return 0;
}

static void *run_actor(void *actor)
{
	for (self = actor;; pass_turn()) {
		await(&self->turn);
		action(self - actors);
		self->finished = true;
	}
	return NULL;
}

/* The threads stay, since starting one is slow under a sanitizer. */
static void start_threads(void)
{
	pthread_t thread;

	assert_int_equal(sem_init(&run_ended, 0, 0), 0);
	EACH(actor, actors) {
		assert_int_equal(sem_init(&actor->turn, 0, 0), 0);
		assert_int_equal(pthread_create(&thread, NULL, run_actor, actor), 0);
		pthread_detach(thread);
	}
}

void interleave(struct schedule *schedule, void (*act)(unsigned int actor))
{
	static pthread_once_t started = PTHREAD_ONCE_INIT;

	pthread_once(&started, start_threads);
	plan = schedule;
	memset(plan->was_cut, 0, sizeof(plan->was_cut));
	action = act;
	seed = plan->seed;
	turns = 0;
	EACH(actor, actors)
		actor->finished = false;
	pass_turn();
	await(&run_ended);
}

bool next_schedule(struct schedule *schedule)
{
	if (schedule->seed)
		return ++schedule->seed <= SEEDS;
	for (int turn = (int)schedule->cuts - 1; turn >= 0; turn--) {
		if (schedule->was_cut[turn] && ++schedule->steps[turn] <= LONG_TURN)
			return true;
		schedule->steps[turn] = 0;
	}
	if (++schedule->order == schedule->actors * (schedule->actors - 1))
		schedule->seed = 1;
	return true;
}

void print_schedule(const struct schedule *schedule)
{
	if (schedule->seed)
		print_error("with seed %" PRIu64 ":\n", schedule->seed);
	else
		print_error("in order %u, after %u turns of %u, %u and %u steps:\n",
			    schedule->order, schedule->cuts, schedule->steps[0], schedule->steps[1],
			    schedule->steps[2]);
}
