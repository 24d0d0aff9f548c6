/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Registration neither stops engines nor waits for the disk. Re-registration used to pause every
 * engine, and a capture's file was written under the lock that registration took.
 */
#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "crew.h"

enum {
	STREAM = 8, /* WRITEs in flight to each engine. */
	POISON = 0xee
};

static uint8_t homes[2][ENGINES][SLICE];
static struct fer_mr *region;
static atomic_bool moved;

static void register_at_first_home(void)
{
	memset(homes, POISON, sizeof(homes));
	OK(fer_mr_register_at(server.pd, homes[0], sizeof(homes[0]), 0, RIGHTS, &region));
}

static void *move_to(void *home)
{
	OK(fer_mr_reregister(region, server.pd, home, sizeof(homes[0]), 0, RIGHTS));
	moved = true;
	return NULL;
}

static void post_on(unsigned int lane, enum fer_op op, uint32_t length)
{
	client_post(lane, op, length, (struct fer_remote){lane * SLICE, fer_mr_rkey(region)});
}

static void reregistration_refuses_no_write_and_leaves_the_old_memory(__rte_unused void **state)
{
	static uint8_t poison[sizeof(homes[0])];

	memset(poison, POISON, sizeof(poison));
	crew_open(CABLE_QUEUES, WAITING);
	register_at_first_home();
	for (int round = 0; round < 50; round++) {
		void *old_home = homes[round % 2], *new_home = homes[!(round % 2)];

		for (unsigned int i = 0; i < STREAM * ENGINES; i++)
			post_on(i % ENGINES, FER_OP_WRITE, SLICE);
		success(client.cqs[0]);
		move_to(new_home);
		memset(old_home, POISON, sizeof(homes[0]));

		/* One more, so that each lane writes all of its new slice. */
		for (unsigned int lane = 0; lane < ENGINES; lane++) {
			post_on(lane, FER_OP_WRITE, SLICE);
			for (unsigned int i = lane == 0; i <= STREAM; i++)
				success(client.cqs[lane]);
		}
		assert_memory_equal(old_home, poison, sizeof(poison));
		assert_memory_equal(new_home, client.mem, sizeof(client.mem));
	}
	OK(fer_mr_deregister(region));
	crew_close();
}

/* Returns once the peer reads the new memory, while a held poll keeps the call from ending. */
static _Atomic int *begin_slow_move(pthread_t *thread)
{
	register_at_first_home();
	homes[1][0][0] = 1;
	moved = false;

	_Atomic int *gate = hold_a_poll();

	assert_int_equal(pthread_create(thread, NULL, move_to, homes[1]), 0);
	do {
		post_on(0, FER_OP_READ, 1);
		success(client.cqs[0]);
	} while (client.mem[0][0] != 1);
	return gate;
}

static void end_slow_move(pthread_t thread, _Atomic int *gate)
{
	assert_false(moved);
	*gate = GATE_OPEN;
	pthread_join(thread, NULL);
	OK(fer_mr_deregister(region));
}

static void engines_serve_a_region_while_its_reregistration_waits(__rte_unused void **state)
{
	pthread_t thread;

	open_with_a_restless_engine();

	_Atomic int *gate = begin_slow_move(&thread);

	post_on(0, FER_OP_WRITE, 2);
	success(client.cqs[0]);
	end_slow_move(thread, gate);
	assert_int_equal(homes[0][0][1], POISON);
	assert_int_equal(homes[1][0][1], client.mem[0][1]);
	crew_close();
}

static void try_deregister_revokes_at_once_while_another_call_waits(__rte_unused void **state)
{
	struct fer_mr *other;
	pthread_t thread;

	open_with_a_restless_engine();
	OK(fer_mr_register(server.pd, server.mem, SLICE, RIGHTS, &other));

	const uint32_t key = fer_mr_rkey(other);
	_Atomic int *gate = begin_slow_move(&thread);

	assert_int_equal(fer_mr_try_deregister(other), -EINPROGRESS);
	client_post(0, FER_OP_WRITE, 1, slice_of(0, key));
	assert_int_equal(reap(client.cqs[0]).status, FER_STATUS_REMOTE_ACCESS_ERROR);
	end_slow_move(thread, gate);
	OK(fer_mr_deregister(other));
	crew_close();
}

static char path[] = "/tmp/ferrule-capture-XXXXXX";
static atomic_bool stall_next_write;
static sem_t stalled, resumed;

ssize_t __real_pwrite64(int fd, const void *bytes, size_t size, off_t offset);
ssize_t __wrap_pwrite64(int fd, const void *bytes, size_t size, off_t offset);

ssize_t __wrap_pwrite64(int fd, const void *bytes, size_t size, off_t offset)
{
	if (atomic_exchange(&stall_next_write, false)) {
		sem_post(&stalled);
		sem_wait(&resumed);
	}
	return __real_pwrite64(fd, bytes, size, offset);
}

static void *start_capture(__rte_unused void *arg)
{
	struct fer_capture_opts opts;

	fer_capture_opts_init(&opts, sizeof(opts));
	opts.max_bytes = 1 << 20;
	OK(fer_capture_start(server.dev, path, &opts));
	return NULL;
}

static void *flush_capture(__rte_unused void *arg)
{
	OK(fer_capture_flush(server.dev));
	return NULL;
}

static void *stop_capture(__rte_unused void *arg)
{
	OK(fer_capture_stop(server.dev, NULL, 0));
	return NULL;
}

static void no_call_waits_behind_the_disk_write_of_a_capture(__rte_unused void **state)
{
	static void *(*const writers[])(void *) = {start_capture, flush_capture, stop_capture};

	assert_int_equal(close(mkstemp(path)), 0);
	sem_init(&stalled, 0, 0);
	sem_init(&resumed, 0, 0);
	crew_open(CABLE_QUEUES, WAITING);
	EACH(writer, writers) {
		pthread_t thread;
		int error;

		/* This also gives the writer some frames. */
		register_at_first_home();
		post_on(0, FER_OP_WRITE, 1);
		success(client.cqs[0]);
		stall_next_write = true;
		assert_int_equal(pthread_create(&thread, NULL, *writer, NULL), 0);
		sem_wait(&stalled);
		while ((error = fer_mr_try_deregister(region)) == -EINPROGRESS)
			usleep(50);
		OK(error);
		register_at_first_home();
		OK(fer_mr_deregister(region));
		reconnect(1);
		sem_post(&resumed);
		pthread_join(thread, NULL);
	}
	crew_close();
	assert_int_equal(unlink(path), 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reregistration_refuses_no_write_and_leaves_the_old_memory),
		cmocka_unit_test(engines_serve_a_region_while_its_reregistration_waits),
		cmocka_unit_test(try_deregister_revokes_at_once_while_another_call_waits),
		cmocka_unit_test(no_call_waits_behind_the_disk_write_of_a_capture),
	};

	crew_init(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
