/* SPDX-License-Identifier: BSD-3-Clause */
/* The connection manager under every pattern of loss, duplicates, floods and churn. */
#include <string.h>

#include "rig/duo.h"
#include "wire/headers.h"

static struct duo duo;

/* A pair of applications that react to events, and write down which they got. */
struct story {
	bool rejects;
	uint32_t server_mtu;
	bool hangs_up[2];
	const char *expected[2]; /* A letter for each event. */
};

static const struct story stories[] = {
	{false, FER_MTU_AUTO, {true, false}, {"EDT", "QEDT"}},
	{false, FER_MTU_AUTO, {false, true}, {"EDT", "QEDT"}},
	{false, FER_MTU_AUTO, {true, true}, {"EDT", "QEDT"}},
	{false, 1024, {true, false}, {"EDT", "QEDT"}},
};

static char react(const struct story *story, unsigned int side, const struct fer_cm_event *event)
{
	struct fer_cm_opts opts = duo_opts();

	opts.mtu = story->server_mtu;
	if (event->type == FER_CM_REQUEST) {
		require(!duo.ids[SERVER], "one request came twice");
		duo.ids[SERVER] = event->id;
		if (story->rejects)
			OK(fer_cm_reject(event->id, NULL, 0));
		else
			duo_accept(&duo, &opts);
	} else if (event->type == FER_CM_ESTABLISHED && story->hangs_up[side]) {
		OK(fer_cm_disconnect(event->id));
	}
	return "QERUDT"[event->type];
}

static void play(const struct story *story)
{
	const uint64_t deadline = sim_now(duo.sim) + 10 * SIM_S;
	char got[2][16] = {"", ""};
	struct fer_cm_event event;

	duo_connect(&duo, NULL);
	do {
		for (unsigned int side = 0; side < 2; side++)
			while (fer_cm_poll(duo.channels[side], &event, 1) == 1)
				got[side][strlen(got[side]) % 15] = react(story, side, &event);
	} while (sim_step(duo.sim, deadline));
	for (unsigned int side = 0; side < 2; side++)
		require(strcmp(got[side], story->expected[side]) == 0,
			"story %td, losses %#lx, repeats after %lu: side %u got %s",
			story - stories, (unsigned long)wire.drop_mads,
			(unsigned long)wire.repeat_after, side, got[side]);
	duo_clear(&duo);
}

static void any_of_the_first_messages_may_be_lost(void **state __rte_unused)
{
	duo_open(&duo, NULL, NULL);
	duo_listen(&duo, 2, FER_QP_RC);
	EACH(story, stories) {
		for (uint64_t losses = 0; losses < 1 << 10; losses++) {
			wire.drop_mads = losses;
			play(story);
		}
	}
	duo_close(&duo);
}

static void a_refusal_outlasts_any_losses(void **state __rte_unused)
{
	static const struct story refusal = {.rejects = true, .expected = {"R", "Q"}};

	duo_open(&duo, NULL, NULL);
	for (uint64_t losses = 0; losses < 1 << 10; losses++) {
		wire.drop_mads = losses;
		play(&refusal);
	}
	duo_close(&duo);
}

static void every_message_may_come_twice(void **state __rte_unused)
{
	static const uint64_t delays[] = {0,	       8 * SIM_US, 18 * SIM_US,
					  28 * SIM_US, SIM_MS,	   200 * SIM_MS};

	duo_open(&duo, NULL, NULL);
	EACH(story, stories) {
		EACH(delay, delays) {
			for (uint64_t losses = 0; losses < 1 << 5; losses++) {
				wire.drop_mads = losses;
				wire.repeat_mads = true;
				wire.repeat_after = *delay;
				play(story);
			}
		}
	}
	duo_close(&duo);
}

/* A request like the client's, from another QP at an address that nobody has. */
static void inject_request(struct frame req, uint32_t number)
{
	req.bytes[ETH_SIZE + IPV4_SOURCE + 2] = 200;
	put_be32(frame_body(&req), number + 1);
	put_be32(frame_body(&req) + 32, (number + 2) << 8);
	inject_resealed(&duo.hosts[SERVER], req);
}

static void a_flood_of_requests_takes_no_memory(void **state __rte_unused)
{
	duo_open(&duo, NULL, NULL);
	duo_establish(&duo, NULL, NULL);

	const struct frame req = *latest_mad(&wire, REQ);
	const struct fer_dev_info before = dev_info(&duo.hosts[SERVER]);

	for (uint32_t i = 0; i < 5000; i++) {
		inject_request(req, i);
		if (i % 500 == 0)
			duo_check_data(&duo);
	}
	assert_int_equal(dev_info(&duo.hosts[SERVER]).memory_bytes, before.memory_bytes);
	assert_int_equal(dev_info(&duo.hosts[SERVER]).cm_objects, before.cm_objects + 128);

	/* They expire unread, and the listener is as good as new. */
	duo_clear(&duo);
	duo_establish(&duo, NULL, NULL);
	duo_close(&duo);
}

static void half_open_connections_are_bounded(void **state __rte_unused)
{
	enum {
		BACKLOG = 4,
		LIMIT = BACKLOG + 1024
	};
	struct fer_cm_event event;
	unsigned int accepted = 0;

	duo_open(&duo, NULL, NULL);
	duo_listen(&duo, BACKLOG, FER_QP_RC);
	duo_establish(&duo, NULL, NULL);

	const struct frame req = *latest_mad(&wire, REQ);
	struct fer_qp_opts small = host_qp_opts(&duo.hosts[SERVER], FER_QP_RC);

	small.sq_depth = small.rq_depth = 1;
	for (uint32_t i = 0; i < LIMIT + 100; i++) {
		inject_request(req, i);
		for (; fer_cm_poll(duo.channels[SERVER], &event, 1) == 1; accepted++)
			OK(fer_cm_accept(event.id, new_qp_with(&duo.hosts[SERVER], &small), NULL));
	}
	assert_int_equal(accepted, LIMIT);
	duo_check_data(&duo);
	while (accepted--)
		OK(fer_cm_destroy(cm_expect(duo.sim, duo.channels[SERVER], FER_CM_UNREACHABLE).id));
	duo_close(&duo);
}

static void time_wait_is_bounded(void **state __rte_unused)
{
	duo_open(&duo, NULL, NULL);
	duo_establish(&duo, NULL, NULL);

	const struct frame req = *latest_mad(&wire, REQ);
	const uint32_t before = dev_info(&duo.hosts[SERVER]).cm_objects;

	for (uint32_t i = 0; i < 16384 + 100; i++) {
		inject_request(req, i);
		OK(fer_cm_destroy(cm_expect(duo.sim, duo.channels[SERVER], FER_CM_REQUEST).id));
	}
	assert_int_equal(dev_info(&duo.hosts[SERVER]).cm_objects, before + 16384);
	duo_close(&duo);
}

/* Far more at once than the outbox holds, on a port that at first takes none. */
static void thousands_come_and_go_at_once(void **state __rte_unused)
{
	enum {
		COUNT = 3000
	};
	static struct fer_cm_id *ids[COUNT];
	const struct fer_cm_opts opts = duo_opts();
	struct fer_qp_opts small[2];

	duo_open(&duo, NULL, NULL);
	duo_listen(&duo, COUNT, FER_QP_RC);
	duo_establish(&duo, NULL, NULL);
	for (unsigned int side = 0; side < 2; side++) {
		small[side] = host_qp_opts(&duo.hosts[side], FER_QP_RC);
		small[side].sq_depth = small[side].rq_depth = 1;
	}
	sim_stall_tx(duo.sim, CLIENT, true);
	EACH(id, ids)
		OK(fer_cm_connect(duo.channels[CLIENT],
				  new_qp_with(&duo.hosts[CLIENT], &small[CLIENT]), &opts, id));
	sim_run(duo.sim, SIM_MS);
	sim_stall_tx(duo.sim, CLIENT, false);

	const uint64_t start = sim_now(duo.sim);

	for (unsigned int i = 0; i < COUNT; i++)
		OK(fer_cm_accept(cm_expect(duo.sim, duo.channels[SERVER], FER_CM_REQUEST).id,
				 new_qp_with(&duo.hosts[SERVER], &small[SERVER]), NULL));
	for (unsigned int i = 0; i < 2 * COUNT; i++)
		cm_expect(duo.sim, duo.channels[i / COUNT], FER_CM_ESTABLISHED);
	EACH(id, ids)
		OK(fer_cm_destroy(*id));
	for (unsigned int i = 0; i < COUNT; i++)
		OK(fer_cm_destroy(
			cm_expect(duo.sim, duo.channels[SERVER], FER_CM_DISCONNECTED).id));
	/* No message had to wait for a resend. */
	assert_true(sim_now(duo.sim) - start < 100 * SIM_MS);
	duo_close(&duo);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_of_the_first_messages_may_be_lost),
		cmocka_unit_test(a_refusal_outlasts_any_losses),
		cmocka_unit_test(every_message_may_come_twice),
		cmocka_unit_test(a_flood_of_requests_takes_no_memory),
		cmocka_unit_test(half_open_connections_are_bounded),
		cmocka_unit_test(time_wait_is_bounded),
		cmocka_unit_test(thousands_come_and_go_at_once),
	};

	sim_eal_init(256);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
