/* SPDX-License-Identifier: BSD-3-Clause */
/* Which engines each control call holds, and what may come between the steps of one. */
#include "rig/duo.h"

enum {
	ENGINES = 3,
	OURS = 2, /* The engine of the queues. */
	NONE = 0,
	FIRST = 1 << 0,
	OWN = 1 << OURS,
	ALL = (1 << ENGINES) - 1,
	DEPTH = 1024,
	MANY = 100
};

static struct duo duo;
static struct host *client, *server;

#define HOLDS(expected, call)                                   \
	do {                                                    \
		hold_watch.engines = 0;                         \
		call;                                           \
		assert_int_equal(hold_watch.engines, expected); \
	} while (0)

static int set_up(void **state __rte_unused)
{
	struct sim_node_opts opts;

	sim_node_opts_init(&opts);
	opts.engines = ENGINES;
	duo_open(&duo, &opts, &opts);
	client = &duo.hosts[CLIENT];
	server = &duo.hosts[SERVER];
	for (unsigned int side = CLIENT; side <= SERVER; side++) {
		struct host *host = &duo.hosts[side];

		host->engine = fer_dev_engine(host->dev, OURS);
		host->cq = new_cq(host, DEPTH);
		duo.idle_bytes[side] = dev_info(host).memory_bytes;
	}
	return 0;
}

static int tear_down(void **state __rte_unused)
{
	duo_close(&duo);
	return 0;
}

static void creating_holds_no_engine(void **state __rte_unused)
{
	struct fer_qp_opts raw = host_qp_opts(client, FER_QP_RAW);
	struct fer_wq_opts opts;
	struct fer_cq *cq;
	struct fer_wq *wq;

	/* Enough for the table of QPs to grow. */
	for (unsigned int i = 0; i < MANY; i++)
		HOLDS(NONE, new_qp(client));
	HOLDS(NONE, new_qp_with(client, &raw));
	HOLDS(NONE, cq = new_cq(client, 1));
	fer_wq_opts_init(&opts, sizeof(opts));
	opts.cq = cq;
	HOLDS(NONE, wq = new_wq_with(client->pd, &opts));
	HOLDS(NONE, OK(destroy(new_table(client, &wq, 1, NULL))));
	HOLDS(OWN, OK(destroy(wq)));
	HOLDS(OWN, OK(destroy(cq)));
}

static void reading_holds_no_engine(void **state __rte_unused)
{
	uint64_t values[MAX_COUNTERS];
	struct fer_capture_info capture;
	struct fer_address address;
	struct fer_cm_event event;

	duo_establish(&duo, NULL, NULL);
	duo_check_data(&duo);
	assert_true(fer_cm_channel_fd(duo.channels[CLIENT]) >= 0);
	hold_watch.engines = 0;
	assert_true(fer_dev_counters(client->dev, values, MAX_COUNTERS) > 0);
	assert_true(fer_engine_counters(client->engine, values, MAX_COUNTERS) > 0);
	assert_true(fer_qp_counters(duo.ends[CLIENT].qp, values, MAX_COUNTERS) > 0);
	assert_int_not_equal(values[FER_COUNTER_TX_PACKETS], 0);
	assert_int_not_equal(dev_info(client).cm_objects, 0);
	assert_true(fer_dev_addresses(client->dev, &address, 1) > 0);
	OK(fer_dev_route(client->dev, &server->ip, &address));
	OK(fer_capture_query(client->dev, &capture, sizeof(capture)));
	assert_int_equal(fer_cm_poll(duo.channels[CLIENT], &event, 1), 0);
	assert_int_equal(hold_watch.engines, NONE);
}

static void a_queue_concerns_only_its_own_engine(void **state __rte_unused)
{
	struct fer_connect_opts opts = connect_opts(1024);
	struct fer_qp *qp = new_qp(client);
	struct fer_ah *ah;

	/* Engine 0 starts and stops resolving a next hop, for its first and last user. */
	HOLDS(FIRST, ah = new_ah(client, server->ip));
	HOLDS(NONE, OK(destroy(new_ah(client, server->ip))));
	opts.path.peer = server->ip;
	opts.qpn = 9;
	HOLDS(OWN, OK(fer_qp_connect(qp, &opts)));
	HOLDS(OWN, qp_info(qp));
	HOLDS(OWN, OK(fer_qp_set_access(qp, 0)));
	HOLDS(OWN, OK(fer_qp_set_state(qp, FER_QP_ERROR)));
	HOLDS(OWN, qp_why(qp));
	HOLDS(OWN, OK(fer_qp_set_state(qp, FER_QP_RESET)));
	HOLDS(OWN, OK(fer_qp_connect(qp, &opts)));
	HOLDS(OWN, OK(destroy(qp)));
	HOLDS(OWN, OK(fer_cq_resize(client->cq, DEPTH)));
	HOLDS(FIRST, OK(destroy(ah)));
}

static void only_a_raw_qp_that_receives_concerns_every_engine(void **state __rte_unused)
{
	struct fer_qp_opts opts = host_qp_opts(client, FER_QP_RAW);

	HOLDS(ALL, OK(destroy(new_qp_with(client, &opts))));
	opts.rq_depth = 0;
	HOLDS(OWN, OK(destroy(new_qp_with(client, &opts))));
}

static void a_connection_concerns_engine_0_and_its_qps(void **state __rte_unused)
{
	HOLDS(FIRST, duo_connect(&duo, NULL));
	HOLDS(FIRST, duo_expect(&duo, SERVER, FER_CM_REQUEST));
	HOLDS(FIRST | OWN, duo_accept(&duo, NULL));
	HOLDS(FIRST | OWN, duo_expect(&duo, CLIENT, FER_CM_ESTABLISHED));
	HOLDS(FIRST, duo_expect(&duo, SERVER, FER_CM_ESTABLISHED));
	HOLDS(FIRST | OWN, OK(fer_cm_disconnect(duo.ids[CLIENT])));
	HOLDS(FIRST | OWN, duo_expect(&duo, SERVER, FER_CM_DISCONNECTED));
	HOLDS(FIRST, duo_expect(&duo, CLIENT, FER_CM_DISCONNECTED));
}

static void withdraw_the_request(void)
{
	OK(fer_cm_destroy(duo.ids[CLIENT]));
	duo.ids[CLIENT] = NULL;
	sim_run(duo.sim, SIM_MS);
}

static void a_request_withdrawn_while_it_is_accepted_ends_after_that(void **state __rte_unused)
{
	duo_connect(&duo, NULL);
	duo_expect(&duo, SERVER, FER_CM_REQUEST);
	hold_watch.before_step = withdraw_the_request;
	duo_accept(&duo, NULL);
	duo_expect_rejection(&duo, SERVER, FER_CM_REJECT_TIMEOUT);
	assert_int_equal(qp_info(duo.ends[SERVER].qp).state, FER_QP_ERROR);
	duo_expect_silence(&duo, EVENTUALLY);
}

static void a_request_withdrawn_while_it_is_rejected_is_aborted(void **state __rte_unused)
{
	duo_connect(&duo, NULL);
	duo_expect(&duo, SERVER, FER_CM_REQUEST);
	hold_watch.before_step = withdraw_the_request;
	REFUSED(fer_cm_reject(duo.ids[SERVER], NULL, 0), ECONNABORTED, "withdrawn");
	duo_expect_rejection(&duo, SERVER, FER_CM_REJECT_TIMEOUT);
}

static void disconnect_the_server(void)
{
	OK(fer_cm_disconnect(duo.ids[SERVER]));
	sim_run(duo.sim, SIM_MS);
}

static void a_disconnection_while_the_qp_is_connected_follows_that(void **state __rte_unused)
{
	duo_connect(&duo, NULL);
	duo_expect(&duo, SERVER, FER_CM_REQUEST);
	duo_accept(&duo, NULL);
	hold_watch.before_step = disconnect_the_server;
	duo_expect(&duo, CLIENT, FER_CM_ESTABLISHED);
	duo_expect(&duo, CLIENT, FER_CM_DISCONNECTED);
	assert_int_equal(qp_info(duo.ends[CLIENT].qp).state, FER_QP_ERROR);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(creating_holds_no_engine),
		TEST(reading_holds_no_engine),
		TEST(a_queue_concerns_only_its_own_engine),
		TEST(only_a_raw_qp_that_receives_concerns_every_engine),
		TEST(a_connection_concerns_engine_0_and_its_qps),
		TEST(a_request_withdrawn_while_it_is_accepted_ends_after_that),
		TEST(a_request_withdrawn_while_it_is_rejected_is_aborted),
		TEST(a_disconnection_while_the_qp_is_connected_follows_that),
	};

	sim_eal_init(128);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
