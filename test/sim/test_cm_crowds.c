/* SPDX-License-Identifier: BSD-3-Clause */
/* More connections at once than a listener's backlog, the outbox or the memory holds. */
#include "rig/duo.h"

enum {
	CROWD = 6000
};

static struct duo duo;
static struct fer_cm_id *ids[2 * CROWD];
static unsigned int id_count;
static struct fer_cm_event events[2 * CROWD];

static struct fer_qp *small_qp(unsigned int side)
{
	struct fer_qp_opts opts = host_qp_opts(&duo.hosts[side], FER_QP_RC);

	opts.sq_depth = opts.rq_depth = 1;
	return new_qp_with(&duo.hosts[side], &opts);
}

static void connect_from(unsigned int side, struct fer_cm_channel *channel, struct fer_cm_opts opts)
{
	OK(fer_cm_connect(channel, small_qp(side), &opts, &ids[id_count++]));
}

/* Accepts what one poll of up to `max` brings. Returns how many ends it found established. */
static unsigned int serve(unsigned int side, struct fer_cm_channel *channel, unsigned int max)
{
	const int count = fer_cm_poll(channel, events, max);
	unsigned int established = 0;

	for (const struct fer_cm_event *event = events; event < events + count; event++) {
		if (event->type == FER_CM_REQUEST) {
			ids[id_count++] = event->id;
			OK(fer_cm_accept(event->id, small_qp(side), NULL));
			continue;
		}
		require(event->type == FER_CM_ESTABLISHED, "%s: %s", fer_cm_event_name(event->type),
			fer_cm_reason_text(event->reason));
		established++;
	}
	return established;
}

static int set_up(void **state __rte_unused)
{
	duo_open(&duo, NULL, NULL);
	return 0;
}

static int tear_down(void **state __rte_unused)
{
	while (id_count)
		OK(fer_cm_destroy(ids[--id_count]));
	duo_close(&duo);
	return 0;
}

static void a_request_beyond_the_backlog_waits_for_a_place(void **state __rte_unused)
{
	duo_listen(&duo, 1, FER_QP_RC);
	connect_from(CLIENT, duo.channels[CLIENT], duo_opts());
	ids[id_count++] = cm_expect(duo.sim, duo.channels[SERVER], FER_CM_REQUEST).id;
	duo_connect(&duo, NULL);

	/* Far longer than a client waits for a silent peer. */
	duo_expect_silence(&duo, 20 * SIM_S);
	assert_int_not_equal(counted(&duo.hosts[SERVER], FER_COUNTER_BACKLOG_FULL), 0);
	OK(fer_cm_reject(ids[1], NULL, 0));
	cm_expect(duo.sim, duo.channels[CLIENT], FER_CM_REJECTED);
	duo_expect(&duo, SERVER, FER_CM_REQUEST);
	duo_accept(&duo, NULL);
	duo_expect(&duo, CLIENT, FER_CM_ESTABLISHED);
	duo_expect(&duo, SERVER, FER_CM_ESTABLISHED);
	duo_check_data(&duo);
}

static void a_client_does_not_wait_for_a_place_for_ever(void **state __rte_unused)
{
	duo_listen(&duo, 1, FER_QP_RC);
	duo_establish(&duo, NULL, NULL);

	/* The listener's one place cannot be filled again. */
	connect_from(CLIENT, duo.channels[CLIENT], duo_opts());
	ids[id_count++] = cm_expect(duo.sim, duo.channels[SERVER], FER_CM_REQUEST).id;
	heap_watch.fail_in = 1;
	OK(fer_cm_reject(ids[1], NULL, 0));
	cm_expect(duo.sim, duo.channels[CLIENT], FER_CM_REJECTED);
	connect_from(CLIENT, duo.channels[CLIENT], duo_opts());

	const uint64_t start = sim_now(duo.sim);

	cm_expect(duo.sim, duo.channels[CLIENT], FER_CM_UNREACHABLE);
	assert_in_range(sim_now(duo.sim) - start, 60 * SIM_S, 80 * SIM_S);
}

/* It rejected every request from then on. */
static void a_listener_outlives_a_shortage_of_memory(void **state __rte_unused)
{
	duo_listen(&duo, 1, FER_QP_RC);
	connect_from(CLIENT, duo.channels[CLIENT], duo_opts());
	ids[id_count++] = cm_expect(duo.sim, duo.channels[SERVER], FER_CM_REQUEST).id;
	heap_watch.fail_in = 1;
	OK(fer_cm_reject(ids[1], NULL, 0));
	assert_int_equal(heap_watch.fail_in, 0);
	cm_expect(duo.sim, duo.channels[CLIENT], FER_CM_REJECTED);
	duo_establish(&duo, NULL, NULL);
	duo_check_data(&duo);
}

/* 4,845 of them were rejected. */
static void thousands_pass_through_the_default_backlog(void **state __rte_unused)
{
	const uint64_t start = sim_now(duo.sim);
	const uint32_t idle_objects = dev_info(&duo.hosts[SERVER]).cm_objects;
	unsigned int established = 0;

	for (unsigned int i = 0; i < CROWD; i++)
		connect_from(CLIENT, duo.channels[CLIENT], duo_opts());
	while (established < 2 * CROWD) {
		sim_run(duo.sim, SIM_MS);
		require(sim_now(duo.sim) - start < 2 * SIM_S, "%u ends so far", established);
		assert_in_range(dev_info(&duo.hosts[SERVER]).cm_objects - idle_objects, 0,
				id_count - CROWD + 128);
		for (unsigned int side = 0; side < 2; side++)
			established += serve(side, duo.channels[side], RTE_DIM(events));
	}
	assert_int_not_equal(counted(&duo.hosts[SERVER], FER_COUNTER_BACKLOG_FULL), 0);
}

/* The RTUs for the wire and for the device itself together overran the outbox. */
static void one_poll_establishes_hundreds_to_itself_and_others(void **state __rte_unused)
{
	static const unsigned int count = 600, one_own_in[] = {2, 3, 10};
	struct fer_cm_channel *clients;
	struct fer_cm_listen_opts listen;
	struct fer_cm_id *listener;

	duo_listen(&duo, count, FER_QP_RC);
	fer_cm_listen_opts_init(&listen, sizeof(listen));
	listen.port = PORT;
	listen.backlog = count;
	OK(fer_cm_listen(duo.channels[CLIENT], &listen, &listener));
	OK(fer_cm_channel_create(duo.hosts[CLIENT].dev, &clients));
	EACH(period, one_own_in) {
		for (unsigned int i = 0; i < count; i++) {
			struct fer_cm_opts opts = duo_opts();

			opts.path.peer = sim_ip(i % *period ? SERVER : CLIENT);
			connect_from(CLIENT, clients, opts);
		}
		sim_run(duo.sim, SIM_MS);
		/* In turns, so that the replies come mixed. */
		for (unsigned int i = 0; i < count; i++) {
			const unsigned int side = i % *period ? SERVER : CLIENT;

			serve(side, duo.channels[side], 1);
			sim_settle(duo.sim);
		}
		assert_int_equal(serve(CLIENT, clients, RTE_DIM(events)), count);
		/* The clock stands still, so most RTUs are still to leave. */
		for (unsigned int i = 0; i < 10; i++)
			assert_int_not_equal(
				fer_engine_poll(fer_dev_engine(duo.hosts[CLIENT].dev, 0)), 0);
		sim_run(duo.sim, SIM_MS);
		assert_int_equal(serve(CLIENT, duo.channels[CLIENT], count) +
					 serve(SERVER, duo.channels[SERVER], count),
				 count);
	}
	while (id_count)
		OK(fer_cm_destroy(ids[--id_count]));
	OK(fer_cm_destroy(listener));
	OK(fer_cm_channel_destroy(clients));
}

/* The server's turn to be asked again comes long after the usual time to give up. */
static void dead_hosts_do_not_cost_a_live_one_its_connections(void **state __rte_unused)
{
	struct host *client = &duo.hosts[CLIENT], *server = &duo.hosts[SERVER];
	struct fer_cm_opts opts = duo_opts();
	struct fer_cm_channel *others;
	struct end ends[2];
	const unsigned int dead = 50;

	sim_run(duo.sim, 40 * SIM_S); /* The hosts forget each other. */
	sim_set_side(duo.sim, SERVER, 1);
	OK(fer_cm_channel_create(client->dev, &others));
	for (unsigned int i = 0; i < dead; i++) {
		opts.path.peer = sim_ip(100 + i);
		connect_from(CLIENT, others, opts);
	}
	sim_run(duo.sim, 10 * SIM_MS);
	rig_pair(client, server, connect_opts(1024), ends);
	end_post(&ends[0], FER_OP_WRITE, 0, 0, 8);
	duo_connect(&duo, NULL);
	sim_run(duo.sim, 100 * SIM_MS);
	sim_set_side(duo.sim, SERVER, 0);

	/* Or the server's own questions would introduce it. */
	OK(fer_dev_add_neighbour(server->dev, &(struct fer_neighbour){.ip = sim_ip(CLIENT),
								      .mac = {2, 0, 0, 0, 0, 1}}));

	const uint64_t start = sim_now(duo.sim);

	duo_expect(&duo, SERVER, FER_CM_REQUEST);
	assert_true(sim_now(duo.sim) - start > 5 * SIM_S);
	duo_accept(&duo, NULL);
	duo_expect(&duo, CLIENT, FER_CM_ESTABLISHED);
	duo_expect(&duo, SERVER, FER_CM_ESTABLISHED);
	await_status(client->cq, FER_STATUS_SUCCESS);

	for (; id_count; id_count--)
		OK(fer_cm_destroy(cm_expect(duo.sim, others, FER_CM_UNREACHABLE).id));
	assert_true(sim_now(duo.sim) - start < 31 * SIM_S);
	OK(fer_cm_channel_destroy(others));
	OK(fer_dev_remove_neighbour(server->dev, (const struct fer_ip[]){sim_ip(CLIENT)}, 0));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_request_beyond_the_backlog_waits_for_a_place),
		TEST(a_client_does_not_wait_for_a_place_for_ever),
		TEST(a_listener_outlives_a_shortage_of_memory),
		TEST(dead_hosts_do_not_cost_a_live_one_its_connections),
		TEST(thousands_pass_through_the_default_backlog),
		TEST(one_poll_establishes_hundreds_to_itself_and_others),
	};

	sim_eal_init(256);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
