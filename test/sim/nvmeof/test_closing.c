/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * While any queue was closing, each poll of the example NVMe-oF target took the target's lock and
 * went through all the queues, and it closed any number of them before it returned to I/O.
 */
#include "kernel.h"

static unsigned int locks_taken;

__typeof__(pthread_mutex_lock) __real_pthread_mutex_lock, __wrap_pthread_mutex_lock;

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
	locks_taken += bench.target && mutex == &bench.target->lock;
	return __real_pthread_mutex_lock(mutex);
}

static void a_queue_that_waits_for_the_disk_costs_nothing(void **state __rte_unused)
{
	attach(0);
	stall(&io, blocks(&io, NVME_WRITE, IMAGE, 0, 1));
	detach();
	bench_run(SIM_MS);
	locks_taken = 0;
	bench_run(SIM_MS);
	assert_int_equal(bench.target->queue_count, 1);
	assert_int_equal(locks_taken, 0);
	end_stall(false);
}

static void many_queues_close_a_few_in_each_poll(void **state __rte_unused)
{
	static struct session sessions[MAX_QUEUES];
	unsigned int polls = 0;
	struct queue *queue;

	for (unsigned int i = 0; i < MAX_QUEUES; i += 2) {
		session_admin(&sessions[i], 1, NQN, 0);
		session_io(&sessions[i + 1], &sessions[i], 1);
	}
	LIST_FOREACH(queue, &bench.target->queues, entry)
		if (queue->qid == 0)
			queue_doom(queue, NULL);
	for (unsigned int left = MAX_QUEUES; left; left = bench.target->queue_count) {
		worker_poll(bench.target->workers[polls++ % 2]);
		assert_in_range(left - bench.target->queue_count, 0, 16);
		assert_in_range(polls, 0, MAX_QUEUES);
	}
	EACH(session, sessions)
		session_expect_hang_up(session);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_queue_that_waits_for_the_disk_costs_nothing),
		TEST(many_queues_close_a_few_in_each_poll),
	};

	sim_eal_init(768);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
