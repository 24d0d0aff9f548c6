/* SPDX-License-Identifier: BSD-3-Clause */
/* Four engines on threads: hand-off, atomics, control calls, services, sleep and NUMA. */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include <rte_cycles.h>
#include <rte_lcore.h>
#include <rte_log.h>

#include "crew.h"

static void exchange(unsigned int rounds)
{
	static const enum fer_op ops[] = {FER_OP_WRITE, FER_OP_READ, FER_OP_SEND};

	for (uint64_t round = 0, seed = 0; round < rounds; round++) {
		const enum fer_op op = ops[round % RTE_DIM(ops)];
		const uint32_t length = 1 + draw(&seed) % SLICE;

		for (unsigned int lane = 0; lane < ENGINES; lane++) {

			memset(client.mem[lane], (int)draw(&seed), length);
			if (op == FER_OP_SEND)
				server_receive(lane, length);
			client_post(lane, op, length, slice_of(lane, server.key));
		}
		for (unsigned int lane = 0; lane < ENGINES; lane++) {
			success(client.cqs[lane]);
			if (op == FER_OP_SEND)
				assert_int_equal(success(server.cqs[lane]).length, length);
			assert_int_equal(memcmp(client.mem[lane], server.mem[lane], length), 0);
		}
	}
}

static void frames_reach_their_engine_from_four_queues_or_one(__rte_unused void **state)
{
	for (enum polling polling = YIELDING; polling <= SERVING; polling++) {
		for (int queues = 1; queues <= CABLE_QUEUES; queues += CABLE_QUEUES - 1) {
			crew_open(queues, polling);
			exchange(polling == YIELDING ? 15 : 150);
			assert_in_range(server_count(FER_COUNTER_HANDOFFS), 45, UINT32_MAX);
			crew_close();
		}
	}
}

static void atomics_are_atomic_across_engines(__rte_unused void **state)
{
	const unsigned int rounds = 100, burst = 64;
	uint64_t *word = (uint64_t *)server.mem;

	crew_open(CABLE_QUEUES, WAITING);
	for (unsigned int round = 0; round < rounds; round++) {
		for (unsigned int i = 0; i < ENGINES * burst; i++)
			client_post(i % ENGINES, FER_OP_FETCH_ADD, 8,
				    (struct fer_remote){VA(word), server.key, .compare_add = 1});
		for (unsigned int i = 0; i < ENGINES * burst; i++) {
			__atomic_fetch_add(word, 1, __ATOMIC_RELAXED);
			success(client.cqs[i % ENGINES]);
		}
	}

	uint64_t value = *word;

	assert_int_equal(value, 2 * rounds * ENGINES * burst);
	for (unsigned int round = 0; round < rounds; round++, value++) {
		unsigned int winners = 0;

		for (unsigned int lane = 0; lane < ENGINES; lane++)
			client_post(lane, FER_OP_COMPARE_SWAP, 8,
				    (struct fer_remote){VA(word), server.key, 0, value, value + 1});
		for (unsigned int lane = 0; lane < ENGINES; lane++) {
			success(client.cqs[lane]);
			winners += *(uint64_t *)client.mem[lane] == value;
		}
		assert_int_equal(winners, 1);
	}
	crew_close();
}

static void the_last_byte_of_a_write_becomes_visible_last(__rte_unused void **state)
{
	crew_open(CABLE_QUEUES, WAITING);
	for (int value = 1; value < 50; value++) {
		const uint32_t length = value * 131 % SLICE;

		memset(client.mem[1], value, length);
		client_post(1, FER_OP_WRITE, length, slice_of(1, server.key));
		while (__atomic_load_n(&server.mem[1][length - 1], __ATOMIC_ACQUIRE) != value)
			usleep(1);
		assert_int_equal(memcmp(server.mem[1], client.mem[1], length), 0);
		success(client.cqs[1]);
	}
	crew_close();
}

/* Enough keys and QPs that their tables grow and shrink under the other engines. */
static void churn(struct worker *worker)
{
	const unsigned int other = (fer_engine_index(worker->engine) + worker->chores) % ENGINES;
	struct fer_qp *qp = create_qp(&server, other);
	struct fer_mr *regions[12];

	EACH(mr, regions)
		OK(fer_mr_register(server.pd, server.mem, 1, 0, mr));
	EACH(mr, regions)
		OK(fer_mr_deregister(*mr));
	OK(fer_post_recv(qp, &(struct fer_recv_wr){0}, 1));
	OK(fer_qp_destroy(qp));
}

static void inline_engines_may_make_control_calls_on_each_other(__rte_unused void **state)
{
	crew_open(CABLE_QUEUES, WAITING);
	EACH(worker, server.workers) {
		stop_worker(worker);
		worker->chore = churn;
		start_worker(worker);
	}
	exchange(30);
	EACH(worker, server.workers) {
		stop_worker(worker);
		assert_int_not_equal(worker->chores, 0);
	}
	crew_close();
}

static void no_control_call_waits_for_an_engine_that_is_not_polled(__rte_unused void **state)
{
	crew_open(CABLE_QUEUES, WAITING);
	stop_worker(&server.workers[3]);
	OK(fer_engine_wait(server.workers[3].engine, 0));
	for (int i = 0; i < ENGINES; i++, server.workers[0].chores++)
		churn(&server.workers[0]);
	reconnect(3);
	crew_close();
}

static void *leave_completions_behind(void *stop)
{
	while (!*(atomic_bool *)stop) {
		struct fer_qp *qp = create_qp(&client, 0);

		OK(fer_post_recv(qp, (struct fer_recv_wr[3]){0}, 3));
		OK(fer_qp_set_state(qp, FER_QP_ERROR));
		OK(fer_qp_destroy(qp));
		usleep(1);
	}
	return NULL;
}

static void destroying_a_qp_does_not_disturb_whoever_reaps_its_cq(__rte_unused void **state)
{
	atomic_bool stop = false;
	pthread_t thread;

	crew_open(CABLE_QUEUES, WAITING);
	assert_int_equal(pthread_create(&thread, NULL, leave_completions_behind, &stop), 0);
	for (uint64_t first = 0; first < 3000; first += 30) {
		for (uint64_t id = first; id < first + 30; id++)
			OK(fer_post_send(client.qps[0],
					 &(struct fer_send_wr){.id = id, .op = FER_OP_WRITE}, 1));
		for (uint64_t id = first; id < first + 30;) {
			const struct fer_wc wc = reap(client.cqs[0]);

			if (wc.status != FER_STATUS_FLUSHED)
				assert_int_equal(wc.id, id++);
		}
	}
	stop = true;
	pthread_join(thread, NULL);
	crew_close();
}

static void a_service_runs_on_an_lcore_until_it_is_stopped(__rte_unused void **state)
{
	crew_open(CABLE_QUEUES, WAITING);

	struct fer_engine *engine = server.workers[2].engine;

	stop_worker(&server.workers[2]);
	stop_worker(&server.workers[3]);
	assert_int_equal(fer_engine_stop(engine), -ESRCH);
	assert_int_equal(fer_engine_start(engine, rte_get_main_lcore(), NULL), -EINVAL);
	OK(fer_engine_start(engine, 1, NULL));
	assert_int_equal(fer_engine_run(engine, NULL), -EBUSY);
	assert_int_equal(fer_engine_start(server.workers[3].engine, 1, NULL), -EBUSY);
	start_worker(&server.workers[3]);
	exchange(6);
	OK(fer_engine_stop(engine));
	OK(fer_engine_start(engine, 1, NULL));
	exchange(3);
	OK(fer_engine_stop(engine));
	crew_close();
}

static void set_timeout(unsigned int lane, uint8_t code)
{
	struct fer_qp_info info;

	OK(fer_qp_query(client.qps[lane], &info, sizeof(info)));
	info.transport.timeout = code;
	info.transport.adaptive = 0;
	OK(fer_qp_set_transport(client.qps[lane], &info.transport));
}

/* With no timeout, no retransmission can make up for a wake-up that was lost. */
static void sleepers_lose_no_wake_up(__rte_unused void **state)
{
	for (enum polling polling = WAITING; polling <= SERVING; polling++) {
		crew_open(polling == WAITING ? CABLE_QUEUES : 1, polling);
		exchange(1);
		for (unsigned int lane = 0; lane < ENGINES; lane++)
			set_timeout(lane, 0);
		for (unsigned int i = 0; i < 1500; i++) {
			client_post(i % ENGINES, FER_OP_WRITE, 1,
				    slice_of(i % ENGINES, server.key));
			success(client.cqs[i % ENGINES]);
		}
		crew_close();
	}
}

/* Only the reaper can tell a sleeping engine that its CQ has room again. */
static void reaping_a_full_cq_wakes_its_engine(__rte_unused void **state)
{
	for (enum polling polling = WAITING; polling <= SERVING; polling++) {
		crew_open(1, polling);
		OK(fer_cq_resize(server.cqs[1], polling == WAITING ? 1 : 3));
		OK(fer_qp_set_state(server.qps[1], FER_QP_ERROR));
		for (unsigned int round = 0; round < 50; round++) {
			for (unsigned int i = 0; i < 100; i++)
				server_receive(1, 1);
			for (unsigned int i = 0; i < 100; i++)
				assert_int_equal(reap(server.cqs[1]).status, FER_STATUS_FLUSHED);
		}
		assert_int_not_equal(server_count(FER_COUNTER_CQ_FULL), 0);
		crew_close();
	}
}

static void a_stopping_service_waits_for_a_datagrams_next_hop(__rte_unused void **state)
{
	struct fer_address address;
	struct fer_qp_opts opts;
	struct fer_qp *qp;
	struct fer_ah *ah;
	uint64_t counters[FER_COUNTER_TX_PACKETS + 1];

	crew_open(1, SERVING);
	OK(fer_address_parse("10.0.0.9/24", &address));
	fer_qp_opts_init(&opts, sizeof(opts));
	opts.type = FER_QP_UD;
	opts.send_cq = client.cqs[0];
	opts.signal_all = 1;
	OK(fer_qp_create(client.pd, &opts, &qp));

	const uint64_t start = rte_get_timer_cycles();

	OK(fer_ah_create(client.pd, &(struct fer_path){.peer = address.ip}, &ah));
	OK(fer_post_send(qp, &(struct fer_send_wr){.op = FER_OP_SEND, .ud = {ah, 5, 5}}, 1));
	success(client.cqs[0]);
	stop_worker(&client.workers[0]);

	/* Nobody has that address, so it waited for as long as it may. */
	assert_true(rte_get_timer_cycles() - start >= rte_get_timer_hz() / 5);
	OK(fer_qp_counters(qp, counters, RTE_DIM(counters)));
	assert_int_equal(counters[FER_COUNTER_TX_PACKETS], 0);
	OK(fer_qp_destroy(qp));
	OK(fer_ah_destroy(ah));
	crew_close();
}

static void idle_engines_sleep_and_still_keep_their_timers(__rte_unused void **state)
{
	crew_open(CABLE_QUEUES, SERVING);
	exchange(1);
	set_timeout(0, 15);

	const uint64_t polls = server_count(FER_COUNTER_IDLE_POLLS);

	cable[1].drops = 1;
	client_post(0, FER_OP_WRITE, 1, slice_of(0, server.key));
	success(client.cqs[0]);
	assert_int_equal(cable[1].drops, 0);
	assert_in_range(server_count(FER_COUNTER_IDLE_POLLS) - polls, 0, 200);
	crew_close();
}

static void an_event_wakes_its_descriptor(__rte_unused void **state)
{
	crew_open(CABLE_QUEUES, SERVING);

	const int fd = fer_dev_event_fd(server.dev);

	for (unsigned int round = 0; round < 30; round++) {
		struct fer_event event;

		for (unsigned int lane = 0; lane < ENGINES; lane++)
			client_post(lane, FER_OP_WRITE, 1, slice_of(lane, FER_KEY_INVALID));
		for (int seen = 0; seen < ENGINES;
		     seen += fer_dev_poll_events(server.dev, &event, 1))
			await_readable(fd);
		assert_int_equal(event.type, FER_EVENT_QP_ACCESS_ERROR);
		for (unsigned int lane = 0; lane < ENGINES; lane++)
			reconnect(lane);
	}
	crew_close();
}

static struct fer_cm_id *await_cm(struct fer_cm_channel *channel, enum fer_cm_event_type type)
{
	struct fer_cm_event event;

	do
		await_readable(fer_cm_channel_fd(channel));
	while (fer_cm_poll(channel, &event, 1) == 0);
	assert_string_equal(fer_cm_event_name(event.type), fer_cm_event_name(type));
	return event.id;
}

static void connect_through_the_cm(struct fer_cm_channel *const channels[2], unsigned int lane)
{
	struct fer_cm_opts opts;
	struct fer_cm_id *active, *passive;

	OK(fer_qp_set_state(server.qps[lane], FER_QP_RESET));
	OK(fer_qp_set_state(server.qps[lane], FER_QP_INIT));
	OK(fer_qp_destroy(client.qps[lane]));
	client.qps[lane] = create_qp(&client, lane);
	fer_cm_opts_init(&opts, sizeof(opts));
	opts.path.peer = server.ip;
	opts.port = 7;
	opts.transport.timeout = 22;
	OK(fer_cm_connect(channels[1], client.qps[lane], &opts, &active));
	passive = await_cm(channels[0], FER_CM_REQUEST);
	OK(fer_cm_accept(passive, server.qps[lane], &opts));
	await_cm(channels[1], FER_CM_ESTABLISHED);
	await_cm(channels[0], FER_CM_ESTABLISHED);
	exchange(1);
	OK(fer_cm_destroy(active));
	await_cm(channels[0], FER_CM_DISCONNECTED);
	OK(fer_cm_destroy(passive));
	reconnect(lane);
}

static void the_cm_wakes_its_descriptor_and_connects_any_engine(__rte_unused void **state)
{
	struct fer_cm_channel *channels[2];
	struct fer_cm_listen_opts opts;
	struct fer_cm_id *listener;

	crew_open(CABLE_QUEUES, SERVING);
	OK(fer_cm_channel_create(server.dev, &channels[0]));
	OK(fer_cm_channel_create(client.dev, &channels[1]));
	fer_cm_listen_opts_init(&opts, sizeof(opts));
	opts.port = 7;
	OK(fer_cm_listen(channels[0], &opts, &listener));
	for (unsigned int i = 0; i < 3 * ENGINES; i++)
		connect_through_the_cm(channels, i % ENGINES);
	OK(fer_cm_destroy(listener));
	EACH(channel, channels)
		OK(fer_cm_channel_destroy(*channel));
	crew_close();
}

static void a_nic_on_another_numa_node_gets_a_warning(__rte_unused void **state)
{
	const unsigned int lcore = rte_lcore_id();
	struct fer_dev_opts opts;
	struct fer_dev *dev;

	fer_dev_opts_init(&opts, sizeof(opts));
	opts.lcores = &lcore;
	rte_log_set_level_pattern("*ferrule*", RTE_LOG_WARNING);
	for (int distance = 0; distance < 2; distance++) {
		char text[512] = "";
		FILE *log = fmemopen(text, sizeof(text), "w");

		cable_create(cable, 1, 1);
		cable[0].link.socket = (int)rte_lcore_to_socket_id(lcore) + distance;
		rte_openlog_stream(log);
		OK(fer_dev_open(&cable[0].link, &opts, &dev));
		rte_openlog_stream(stderr);
		fclose(log);
		assert_int_equal(strstr(text, "NUMA node") != NULL, distance);
		assert_int_equal(fer_engine_numa_node(fer_dev_engine(dev, 0)),
				 rte_lcore_to_socket_id(lcore));
		OK(fer_dev_close(dev));
		cable_destroy(cable);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_reach_their_engine_from_four_queues_or_one),
		cmocka_unit_test(atomics_are_atomic_across_engines),
		cmocka_unit_test(the_last_byte_of_a_write_becomes_visible_last),
		cmocka_unit_test(inline_engines_may_make_control_calls_on_each_other),
		cmocka_unit_test(no_control_call_waits_for_an_engine_that_is_not_polled),
		cmocka_unit_test(destroying_a_qp_does_not_disturb_whoever_reaps_its_cq),
		cmocka_unit_test(a_service_runs_on_an_lcore_until_it_is_stopped),
		cmocka_unit_test(sleepers_lose_no_wake_up),
		cmocka_unit_test(reaping_a_full_cq_wakes_its_engine),
		cmocka_unit_test(a_stopping_service_waits_for_a_datagrams_next_hop),
		cmocka_unit_test(idle_engines_sleep_and_still_keep_their_timers),
		cmocka_unit_test(an_event_wakes_its_descriptor),
		cmocka_unit_test(the_cm_wakes_its_descriptor_and_connects_any_engine),
		cmocka_unit_test(a_nic_on_another_numa_node_gets_a_warning),
	};

	crew_init(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
