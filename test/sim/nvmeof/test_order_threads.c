/* SPDX-License-Identifier: BSD-3-Clause */
/* The example NVMe-oF target's order of writes, with each worker on a real thread. */
#include <sched.h>
#include <stdlib.h>

#include "bench.h"

enum {
	WRITES = 20000
};

static pthread_mutex_t arrival = PTHREAD_MUTEX_INITIALIZER;
static uint64_t last_number;
/* Which write each block holds. Only the claims protect it. */
static uint64_t holders[3 * STRIPE_BLOCKS];
static atomic_uint faults;

static uint64_t arrive(struct request *request, struct queue *queue, uint64_t *seed)
{
	*request = (struct request){
		.command.opcode = NVME_WRITE,
		.command.io.lba = draw(seed) % (2 * STRIPE_BLOCKS),
		.blocks = (uint32_t)(1 + draw(seed) % STRIPE_BLOCKS),
		.queue = queue,
		.disk = &bench.subsystem.namespaces[0],
	};
	pthread_mutex_lock(&arrival);

	const uint64_t number = ++last_number;

	order_enter(request);
	pthread_mutex_unlock(&arrival);
	return number;
}

static void await_claim(struct request *request)
{
	struct worker *worker = request->queue->worker;

	while (!order_claim(request, NULL)) {
		while (!worker->has_woken)
			sched_yield();
		pthread_mutex_lock(&worker->lock);
		STAILQ_INIT(&worker->woken);
		worker->has_woken = false;
		pthread_mutex_unlock(&worker->lock);
	}
}

static void land(struct request *request, uint64_t number)
{
	uint64_t *holder = &holders[request->command.io.lba];

	await_claim(request);
	while (order_next_run(request)) {
		for (uint32_t i = request->run_start; i < request->run_end; i++) {
			faults += holder[i] > number;
			holder[i] = number;
		}
	}
	order_leave(request, true);
}

/* Each round's first write lands last, as if its data were late. */
static void *write_blocks(void *worker)
{
	struct queue *queue = calloc(1, sizeof(*queue));
	struct request *requests = queue->request_store;

	queue->worker = worker;
	for (uint64_t i = 0, seed = 1 + queue->worker->index; i < WRITES; i += 2) {
		const uint64_t number = arrive(&requests[0], queue, &seed);

		land(&requests[1], arrive(&requests[1], queue, &seed));
		land(&requests[0], number);
	}
	free(queue);
	return NULL;
}

static void no_block_goes_back_to_an_older_write(void **state __rte_unused)
{
	pthread_t other;

	assert_int_equal(pthread_create(&other, NULL, write_blocks, bench.target->workers[1]), 0);
	write_blocks(bench.target->workers[0]);
	assert_int_equal(pthread_join(other, NULL), 0);
	assert_int_equal(faults, 0);
	assert_in_range(holders[STRIPE_BLOCKS], 2 * WRITES - 200, 2 * WRITES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {TEST(no_block_goes_back_to_an_older_write)};

	sim_eal_init(192);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
