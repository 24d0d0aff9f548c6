/* SPDX-License-Identifier: BSD-3-Clause */
/* A standby beside a program that polls all of its engines, some of them, or none. */
#include <errno.h>
#include <unistd.h>

#include "crew.h"
#include "engine/standby.h"

enum {
	PATIENCE_US = 100 * 1000 * 1000,
	STEP_US = 200,
	PROBATION = 512,
	PERIOD_US = 10 * 1000, /* The workers yield, on a machine that may be loaded. */
};

#define EVENTUALLY(fact)                                                           \
	for (unsigned int waited = 0; !(fact); waited += STEP_US, usleep(STEP_US)) \
	assert_in_range(waited, 0, PATIENCE_US)

static struct fer_standby *standby;
static pthread_t standby_thread;

static void *run_standby(void *unused)
{
	fer_standby_run(standby);
	return unused;
}

static int create_standby(uint32_t period_us)
{
	struct fer_standby_opts opts;

	fer_standby_opts_init(&opts, sizeof(opts));
	opts.period_us = period_us;
	opts.sleep_after_us = 0;
	return fer_standby_create((struct fer_dev *[]){server.dev, client.dev}, 2, &opts, &standby);
}

static void stop_workers(void)
{
	stop_worker(&client.workers[0]);
	EACH(worker, server.workers)
		stop_worker(worker);
}

static void open_with_standby(uint16_t queues, uint32_t period_us)
{
	crew_open(queues, YIELDING);
	stop_workers();
	OK(create_standby(period_us));
	assert_int_equal(pthread_create(&standby_thread, NULL, run_standby, NULL), 0);
}

static void close_with_standby(void)
{
	fer_standby_stop(standby);
	assert_int_equal(pthread_join(standby_thread, NULL), 0);
	fer_standby_destroy(standby);
	crew_close();
}

/* Spins on the client's CQs without arming them, so that nothing summons the standby. */
static void write_each_lane(uint8_t value)
{
	struct fer_wc wc;

	for (unsigned int lane = 0; lane < ENGINES; lane++) {
		memset(client.mem[lane], value, SLICE);
		client_post(lane, FER_OP_WRITE, SLICE, slice_of(lane, server.key));
		EVENTUALLY(fer_cq_poll(client.cqs[lane], &wc, 1) == 1);
		assert_int_equal(wc.status, FER_STATUS_SUCCESS);
		assert_int_equal(memcmp(client.mem[lane], server.mem[lane], SLICE), 0);
	}
}

static bool is_left_to_program(const struct worker *worker)
{
	return worker->engine->transport.doorbell.attention == DOORBELL_DOZING;
}

static void a_program_that_never_polls_is_served(__rte_unused void **state)
{
	for (int queues = 1; queues <= CABLE_QUEUES; queues += CABLE_QUEUES - 1) {
		/* No review comes, so a lost wake-up is a failure. */
		open_with_standby(queues, UINT32_MAX);
		for (uint8_t round = 0; round < 20; round++) {
			write_each_lane(round);
			reconnect(round % ENGINES);
		}
		close_with_standby();
	}
}

static void an_engine_changes_hands_under_traffic(__rte_unused void **state)
{
	struct worker *worker = &client.workers[0];

	open_with_standby(CABLE_QUEUES, PERIOD_US);
	for (uint8_t round = 0; round < 5; round++) {
		start_worker(worker);
		EVENTUALLY((write_each_lane(round), is_left_to_program(worker)));
		stop_worker(worker);
		write_each_lane(~round);
	}
	close_with_standby();
}

static void one_poller_serves_a_whole_device(__rte_unused void **state)
{
	struct worker *worker = &server.workers[2];

	open_with_standby(1, PERIOD_US);
	start_worker(worker);
	EVENTUALLY((write_each_lane(1), worker->engine->attendance.adopted == 0xb));
	start_worker(&server.workers[0]);
	EVENTUALLY((write_each_lane(2), is_left_to_program(&server.workers[0])));
	stop_workers();
	write_each_lane(3);
	close_with_standby();
}

/* Without a standby's thread, so that only the one poller can have done the work. */
static void adopted_engines_are_polled_in_turn(__rte_unused void **state)
{
	crew_open(CABLE_QUEUES, YIELDING);
	for (unsigned int i = 0; i < ENGINES - 1; i++)
		stop_worker(&server.workers[i]);
	engine_adopt(server.workers[ENGINES - 1].engine, (1 << (ENGINES - 1)) - 1);
	write_each_lane(1);
	crew_close();
}

static void arming_a_cq_wakes_a_dozing_standby(__rte_unused void **state)
{
	struct worker *worker = &client.workers[0];

	crew_open(CABLE_QUEUES, YIELDING);
	stop_workers();
	OK(create_standby(UINT32_MAX));
	standby->engines[ENGINES].trust.probation = 0;
	assert_int_equal(pthread_create(&standby_thread, NULL, run_standby, NULL), 0);
	EVENTUALLY(is_left_to_program(worker));
	client_post(0, FER_OP_WRITE, SLICE, slice_of(0, server.key));
	usleep(20 * 1000);
	assert_int_equal(server_count(FER_COUNTER_RX_PACKETS), 0);
	success(client.cqs[0]);
	close_with_standby();
}

/* The step runs in the program's poll, so nothing else tells the standby of its timer. */
static void a_control_call_wakes_a_standby_that_did_not_run_it(__rte_unused void **state)
{
	struct worker *worker = &client.workers[0];
	struct doorbell *doorbell;

	crew_open(CABLE_QUEUES, YIELDING);
	stop_workers();
	OK(create_standby(UINT32_MAX));
	doorbell = &worker->engine->transport.doorbell;
	start_worker(worker);
	for (int round = 0; round < 200; round++) {
		doorbell->sleeping = true;
		OK(fer_qp_set_access(client.qps[0], 0));
		assert_false(doorbell->sleeping);
	}
	stop_worker(worker);
	fer_standby_destroy(standby);
	crew_close();
}

static void two_threads_may_poll_one_engine(__rte_unused void **state)
{
	crew_open(CABLE_QUEUES, YIELDING);

	struct worker second = {.engine = client.workers[0].engine, .polling = YIELDING};

	start_worker(&second);
	for (uint8_t round = 0; round < 20; round++)
		write_each_lane(round);
	stop_worker(&second);
	crew_close();
}

static void a_standby_excludes_other_ways_to_serve(__rte_unused void **state)
{
	crew_open(CABLE_QUEUES, YIELDING);
	stop_workers();

	struct fer_engine *engine = client.workers[0].engine;

	assert_int_equal(create_standby(0), -EINVAL);
	OK(fer_engine_start(engine, 1, NULL));
	assert_int_equal(create_standby(1000), -EBUSY);
	OK(fer_engine_stop(engine));
	/* The refusal has left the server's engines free. */
	OK(create_standby(1000));
	assert_int_equal(fer_engine_start(engine, 1, NULL), -EBUSY);
	assert_int_equal(fer_engine_stop(engine), -ESRCH);
	assert_int_equal(fer_engine_fd(engine), -EBUSY);
	assert_int_equal(fer_engine_arm(engine), 0);
	assert_int_equal(fer_dev_abandon(client.dev), -EBUSY);
	fer_standby_stop(standby);
	fer_standby_run(standby);
	fer_standby_destroy(standby);
	OK(fer_engine_fd(engine));
	crew_close();
}

/* Returns the probation that follows a lapse, after which the program returns at `delay`. */
static uint32_t lapse(struct trust *trust, bool helped, uint64_t delay)
{
	trust_earn(trust, UINT32_MAX);
	assert_true(trusted(trust));
	trust_lapse(trust, SECONDS);
	if (helped)
		trust_help(trust, SECONDS);
	trust_return(trust, SECONDS + delay, true);
	return trust->probation;
}

static void a_program_that_waits_for_the_standby_is_not_soon_trusted(__rte_unused void **state)
{
	struct trust trust = trust_at_first(PROBATION), reactor = trust_at_first(0);

	assert_int_equal(lapse(&trust, true, MICROSECONDS), PROBATION);
	assert_int_equal(lapse(&trust, true, MICROSECONDS), PROBATION);
	assert_int_equal(lapse(&reactor, true, MICROSECONDS), 0);
	/* A program that was busy with something else. */
	assert_int_equal(lapse(&trust, true, MILLISECONDS), 0);
	assert_int_equal(lapse(&trust, true, MICROSECONDS), 0);
	assert_int_equal(lapse(&trust, false, MICROSECONDS), 0);
	assert_int_equal(lapse(&trust, true, MICROSECONDS), PROBATION);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_program_that_never_polls_is_served),
		cmocka_unit_test(an_engine_changes_hands_under_traffic),
		cmocka_unit_test(one_poller_serves_a_whole_device),
		cmocka_unit_test(adopted_engines_are_polled_in_turn),
		cmocka_unit_test(arming_a_cq_wakes_a_dozing_standby),
		cmocka_unit_test(a_control_call_wakes_a_standby_that_did_not_run_it),
		cmocka_unit_test(two_threads_may_poll_one_engine),
		cmocka_unit_test(a_standby_excludes_other_ways_to_serve),
		cmocka_unit_test(a_program_that_waits_for_the_standby_is_not_soon_trusted),
	};

	crew_init(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
