/* SPDX-License-Identifier: BSD-3-Clause */
/* Every way to take memory away is exact while other engines run. */
#include <errno.h>
#include <unistd.h>

#include "crew.h"

enum {
	STREAM = 12, /* WRITEs in flight to each engine. */
	POISON = 0xee
};

/* One way to grant all of the server's memory, and to take it back. */
struct method {
	uint32_t (*grant)(void);
	void (*revoke)(void);
};

static struct fer_mr *region;
static struct fer_mw *window;

/* Lane 0 changes the keys, and the other lanes use them. */
static void run_on_server(struct fer_send_wr wr)
{
	assert_int_equal(fer_post_send(server.qps[0], &wr, 1), 1);
	success(server.cqs[0]);
}

static uint32_t register_region(void)
{
	OK(fer_mr_register(server.pd, server.mem, sizeof(server.mem), RIGHTS, &region));
	return fer_mr_rkey(region);
}

static void deregister(void)
{
	OK(fer_mr_deregister(region));
	region = NULL;
}

static void deregister_without_waiting(void)
{
	while (fer_mr_try_deregister(region) == -EINPROGRESS)
		usleep(50);
	region = NULL;
}

static void reregister(void)
{
	OK(fer_mr_reregister(region, server.pd, server.mem, sizeof(server.mem), 0, 0));
}

static uint32_t map_region(void)
{
	void *pages[sizeof(server.mem) / 4096];

	for (size_t i = 0; i < RTE_DIM(pages); i++)
		pages[i] = (uint8_t *)server.mem + i * 4096;
	OK(fer_mr_create_fast(server.pd, RTE_DIM(pages), 4096, &region));
	run_on_server(
		(struct fer_send_wr){.op = FER_OP_FAST_REG,
				     .fast_reg = {pages, VA(server.mem), sizeof(server.mem),
						  fer_mr_rkey(region), RIGHTS, RTE_DIM(pages)}});
	return fer_mr_rkey(region);
}

static void invalidate(void)
{
	run_on_server((struct fer_send_wr){.op = FER_OP_LOCAL_INV,
					   .invalidate_key = fer_mr_rkey(region)});
}

/* The mapping changes fields that a poll on another engine may be reading. */
static void invalidate_and_map_again(void)
{
	static void *page = server.mem;
	const uint32_t key = fer_mr_rkey(region);
	const struct fer_send_wr wrs[] = {
		{.op = FER_OP_LOCAL_INV, .invalidate_key = key},
		{.op = FER_OP_FAST_REG, .fast_reg = {&page, 0, 1, key ^ 1, 0, 1}},
	};

	assert_int_equal(fer_post_send(server.qps[0], wrs, 2), 2);
	success(server.cqs[0]);
	success(server.cqs[0]);
}

static void send_with_invalidate(void)
{
	const struct fer_send_wr wr = {.op = FER_OP_SEND_INV,
				       .invalidate_key = fer_mr_rkey(region)};

	server_receive(0, 0);
	assert_int_equal(fer_post_send(client.qps[0], &wr, 1), 1);
	success(server.cqs[0]);
	success(client.cqs[0]);
}

static void bind_for(uint64_t length)
{
	run_on_server((struct fer_send_wr){.op = FER_OP_BIND,
					   .bind = {VA(server.mem), length, fer_mw_rkey(window) ^ 1,
						    server.key, FER_ACCESS_REMOTE_WRITE}});
}

static uint32_t bind_window(void)
{
	OK(fer_mw_create(server.pd, FER_MW_TYPE_1, &window));
	bind_for(sizeof(server.mem));
	return fer_mw_rkey(window);
}

static void rebind(void)
{
	bind_for(1);
}

static void unbind(void)
{
	bind_for(0);
}

static void destroy_window(void)
{
	OK(fer_mw_destroy(window));
	window = NULL;
}

static uint32_t add_dma_memory(void)
{
	OK(fer_dma_memory_add(server.mem, sizeof(server.mem)));
	return 0;
}

static void remove_dma_memory(void)
{
	OK(fer_dma_memory_remove(server.mem, sizeof(server.mem)));
}

static void destroy_qps(void)
{
	for (unsigned int lane = 1; lane < ENGINES; lane++) {
		OK(fer_qp_destroy(server.qps[lane]));
		server.qps[lane] = create_qp(&server, lane);
	}
}

static const struct method methods[] = {
	{register_region, deregister},
	{register_region, deregister_without_waiting},
	{register_region, reregister},
	{map_region, invalidate},
	{map_region, invalidate_and_map_again},
	{map_region, send_with_invalidate},
	{map_region, deregister},
	{bind_window, rebind},
	{bind_window, unbind},
	{bind_window, destroy_window},
	{add_dma_memory, remove_dma_memory},
	{register_region, destroy_qps},
};

static void clean_up(void)
{
	if (window)
		destroy_window();
	if (region)
		deregister();
}

static void revoke_under_traffic(const struct method *method)
{
	const uint32_t key = method->grant();

	for (unsigned int i = 0; i < STREAM; i++)
		for (unsigned int lane = 1; lane < ENGINES; lane++)
			client_post(lane, FER_OP_WRITE, SLICE, slice_of(lane, key));
	success(client.cqs[1]);
	method->revoke();
	memset(server.mem, POISON, sizeof(server.mem));

	/* One more, so that every lane ends in a refusal. */
	for (unsigned int lane = 1; lane < ENGINES; lane++) {
		client_post(lane, FER_OP_WRITE, SLICE, slice_of(lane, key));
		while (method->revoke != destroy_qps &&
		       reap(client.cqs[lane]).status == FER_STATUS_SUCCESS)
			continue;
		reconnect(lane);
	}
	for (size_t i = 0; i < sizeof(server.mem); i++)
		if (((uint8_t *)server.mem)[i] != POISON)
			fail_msg("method %td let byte %zu be written", method - methods, i);
	clean_up();
}

static void nothing_is_written_after_revocation(__rte_unused void **state)
{
	for (int queues = 1; queues <= CABLE_QUEUES; queues += CABLE_QUEUES - 1) {
		crew_open(queues, WAITING);
		for (int round = 0; round < 8; round++)
			EACH(method, methods)
				revoke_under_traffic(method);
		crew_close();
	}
}

static atomic_bool revoked;

static void *run_revoke(void *method)
{
	((const struct method *)method)->revoke();
	revoked = true;
	return NULL;
}

static void revocation_ends_only_after_a_poll_in_progress(__rte_unused void **state)
{
	open_with_a_restless_engine();
	EACH(method, methods) {
		pthread_t thread;

		method->grant();
		revoked = false;

		_Atomic int *gate = hold_a_poll();

		assert_int_equal(pthread_create(&thread, NULL, run_revoke, (void *)method), 0);
		usleep(30000);
		if (revoked)
			fail_msg("method %td did not wait", method - methods);
		*gate = GATE_OPEN;
		pthread_join(thread, NULL);
		clean_up();
	}
	crew_close();
}

static void a_reactor_is_never_blocked_by_a_poll_in_progress(__rte_unused void **state)
{
	open_with_a_restless_engine();

	const struct fer_send_wr wr = {.op = FER_OP_LOCAL_INV, .invalidate_key = map_region()};
	struct fer_mr *other;
	struct fer_wc wc;

	OK(fer_mr_register(server.pd, server.mem, 1, 0, &other));

	_Atomic int *gate = hold_a_poll();

	assert_int_equal(fer_mr_try_deregister(other), -EINPROGRESS);
	assert_int_equal(fer_post_send(server.qps[0], &wr, 1), 1);

	/* The engine that owes the completion goes on serving its peer. */
	for (int i = 0; i < 3; i++) {
		client_post(0, FER_OP_WRITE, 1, slice_of(0, server.key));
		success(client.cqs[0]);
	}
	assert_int_equal(fer_cq_poll(server.cqs[0], &wc, 1), 0);
	*gate = GATE_OPEN;
	success(server.cqs[0]);
	OK(fer_mr_deregister(other));
	clean_up();
	crew_close();
}

static void an_event_does_not_overtake_a_held_completion(__rte_unused void **state)
{
	open_with_a_restless_engine();

	const struct fer_send_wr wr = {.op = FER_OP_LOCAL_INV, .invalidate_key = map_region()};
	_Atomic int *gate = hold_a_poll();
	struct fer_event event;

	assert_int_equal(fer_post_send(server.qps[0], &wr, 1), 1);
	client_post(0, FER_OP_WRITE, 1, slice_of(0, server.key));
	success(client.cqs[0]);
	client_post(0, FER_OP_WRITE, 1, slice_of(0, FER_KEY_INVALID));
	assert_int_equal(reap(client.cqs[0]).status, FER_STATUS_REMOTE_ACCESS_ERROR);
	usleep(30000);
	assert_int_equal(fer_dev_poll_events(server.dev, &event, 1), 0);
	*gate = GATE_OPEN;
	success(server.cqs[0]);
	while (fer_dev_poll_events(server.dev, &event, 1) == 0)
		usleep(100);
	assert_int_equal(event.type, FER_EVENT_QP_ACCESS_ERROR);
	clean_up();
	crew_close();
}

static void *query_the_qp(__rte_unused void *arg)
{
	struct fer_qp_info info;

	OK(fer_qp_query(server.qps[0], &info, sizeof(info)));
	return NULL;
}

static void a_control_call_does_not_show_an_invalidation_early(__rte_unused void **state)
{
	open_with_a_restless_engine();

	const struct fer_send_wr wr = {.op = FER_OP_LOCAL_INV, .invalidate_key = map_region()};
	_Atomic int *gate = hold_a_poll();
	struct fer_wc wc;
	pthread_t thread;

	assert_int_equal(fer_post_send(server.qps[0], &wr, 1), 1);
	client_post(0, FER_OP_WRITE, 1, slice_of(0, server.key));
	success(client.cqs[0]);
	assert_int_equal(pthread_create(&thread, NULL, query_the_qp, NULL), 0);
	usleep(30000);
	assert_int_equal(fer_cq_poll(server.cqs[0], &wc, 1), 0);
	*gate = GATE_OPEN;
	pthread_join(thread, NULL);
	success(server.cqs[0]);
	clean_up();
	crew_close();
}

/* Every engine runs the same request at once. Returns how many succeeded. */
static unsigned int race(struct fer_send_wr wr, void (*meanwhile)(void))
{
	unsigned int winners = 0;

	EACH(qp, server.qps)
		assert_int_equal(fer_post_send(*qp, &wr, 1), 1);
	if (meanwhile)
		meanwhile();
	for (unsigned int lane = 0; lane < ENGINES; lane++) {
		if (reap(server.cqs[lane]).status == FER_STATUS_SUCCESS)
			winners++;
		else
			reconnect(lane);
	}
	return winners;
}

static void engines_may_race_to_change_one_key(__rte_unused void **state)
{
	void *const page = server.mem;

	crew_open(CABLE_QUEUES, WAITING);
	for (int round = 0; round < 100; round++) {
		OK(fer_mr_create_fast(server.pd, 1, 4096, &region));
		OK(fer_mw_create(server.pd, FER_MW_TYPE_1, &window));

		const uint32_t key = fer_mr_rkey(region);
		const struct fer_send_wr map = {.op = FER_OP_FAST_REG,
						.fast_reg = {&page, 0, 8, key, RIGHTS, 1}};
		const struct fer_send_wr bind = {.op = FER_OP_BIND,
						 .bind = {0, 8, fer_mw_rkey(window), key}};
		const struct fer_send_wr end = {.op = FER_OP_LOCAL_INV, .invalidate_key = key};

		assert_int_equal(race(map, NULL), 1);
		assert_int_equal(race(bind, NULL), ENGINES);
		race(bind, destroy_window);
		assert_int_equal(race(end, NULL), 1);
		assert_in_range(race(map, deregister), 0, 1);
	}
	crew_close();
}

/* Half of these draws would have index 0 or 1. */
static void unlucky_random(__rte_unused void *arg, void *bytes, size_t size)
{
	static uint64_t seed;

	for (uint32_t *word = bytes; size >= sizeof(*word); size -= sizeof(*word))
		*word++ = draw(&seed) % 2 ? draw(&seed) : draw(&seed) % 512;
}

static void reserved_indexes_are_never_drawn(__rte_unused void **state)
{
	cable_create(cable, 1, 1);

	struct link_ops ops = *cable[0].link.ops;

	ops.random = unlucky_random;
	cable[0].link.ops = &ops;
	OK(fer_dev_open(&cable[0].link, NULL, &server.dev));
	OK(fer_pd_create(server.dev, 0, &server.pd));
	for (int i = 0; i < 50; i++) {
		assert_in_range(register_region(), 512, UINT32_MAX);
		deregister();
	}
	OK(fer_pd_destroy(server.pd));
	OK(fer_dev_close(server.dev));
	cable_destroy(cable);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_is_written_after_revocation),
		cmocka_unit_test(revocation_ends_only_after_a_poll_in_progress),
		cmocka_unit_test(a_reactor_is_never_blocked_by_a_poll_in_progress),
		cmocka_unit_test(an_event_does_not_overtake_a_held_completion),
		cmocka_unit_test(a_control_call_does_not_show_an_invalidation_early),
		cmocka_unit_test(engines_may_race_to_change_one_key),
		cmocka_unit_test(reserved_indexes_are_never_drawn),
	};

	crew_init(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
