/* SPDX-License-Identifier: BSD-3-Clause */
/* Unreliable traffic for next hops that have not answered. */
#include "unit.h"

enum {
	NOBODY = 100 /* The first of the nodes that do not exist. */
};

static struct fer_datagram to_host(struct fer_ip ip)
{
	return (struct fer_datagram){new_ah(&a, ip), fer_qp_number(b.qp), b.qp_opts.qkey};
}

/* It went out to 00:00:00:00:00:00, which a switch floods, with its key and payload. */
TEST(uc_sends_nothing_to_a_host_that_does_not_answer)
{
	a.qp_opts.type = FER_QP_UC;
	a.qp = new_qp(&a);
	a.connect.path.peer = sim_ip(NOBODY);
	OK(fer_qp_connect(a.qp, &a.connect));
	POST(a.qp, .op = FER_OP_WRITE, SGES(AT(a, 0, 3 * MTU)), REMOTE(b, 0));
	POST(a.qp, .op = FER_OP_SEND, SGES(AT(a, 0, 8)));
	success(a.cq);
	success(a.cq);
	assert_int_equal(wire.count, 0);
	assert_int_equal(counted(&a, FER_COUNTER_TX_PACKETS), 0);
	assert_int_equal(counted(&a, FER_COUNTER_DROP_NO_NEIGHBOUR), 2);
}

/* Each new handle for a dead host stopped the QP for 3 s. */
TEST(datagrams_do_not_wait_behind_those_for_dead_hosts)
{
	static const unsigned int counts[] = {1, 10, 100};
	unsigned int lost = 0;

	new_pair(FER_QP_UD);

	const struct fer_datagram alive = to_host(b.ip);

	for (unsigned int round = 0; round < 12; round++) {
		const struct fer_datagram dead = to_host(sim_ip(NOBODY + round / 2));
		const unsigned int count = counts[round % RTE_DIM(counts)];
		const uint64_t start = sim_now(sim);

		for (unsigned int i = 0; i < count; i++, lost++)
			POST(a.qp, .op = FER_OP_SEND, .ud = dead);
		RECEIVE(b.qp, SGES({0, 100, b.dump_key}));
		POST(a.qp, .op = FER_OP_SEND, .ud = alive);
		success(b.cq);
		/* Only a burst that finds no place to wait in is given a moment. */
		assert_in_range(sim_now(sim) - start, 0, lost <= 64 ? 50 * SIM_US : 10 * SIM_MS);
		for (unsigned int i = 0; i <= count; i++)
			success(a.cq);
		OK(destroy(dead.ah));
	}
	sim_run(sim, 5 * SIM_S);
	assert_int_equal(counted(&a, FER_COUNTER_DROP_NO_NEIGHBOUR), lost);
	assert_int_equal(wire.count, 12);
}

TEST(a_queue_that_is_full_of_datagrams_for_a_dead_host_soon_has_room)
{
	new_pair(FER_QP_UD);

	const struct fer_send_wr dead = {.op = FER_OP_SEND, .ud = to_host(sim_ip(NOBODY))};
	const uint64_t deadline = sim_now(sim) + 30 * SIM_MS;

	for (int posted = 0; posted < 500; posted += fer_post_send(a.qp, &dead, 1))
		assert_true(sim_step(sim, deadline));
	sim_settle(sim);
	RECEIVE(b.qp, SGES({0, 100, b.dump_key}));
	POST(a.qp, .op = FER_OP_SEND, .ud = to_host(b.ip));
	success(b.cq);
	assert_true(sim_now(sim) < deadline);
}

TEST(datagrams_for_a_slow_host_arrive_whole_and_in_order)
{
	static const uint64_t delays[] = {100 * SIM_US, 3 * SIM_MS, 100 * SIM_MS};

	EACH(delay, delays) {
		new_pair(FER_QP_UD);

		/* The new address is announced while `a` cannot hear. */
		const struct fer_address address = {.ip = sim_ip(NOBODY + (delay - delays)),
						    .prefix_len = 16};

		sim_set_side(sim, b.node, 1);
		OK(fer_dev_add_address(b.dev, &address));
		sim_run(sim, 5 * SIM_S);
		sim_set_side(sim, b.node, 0);
		sim_pause(sim, b.node, true);

		const struct fer_datagram to = to_host(address.ip);

		for (uint32_t i = 0; i < 128; i++) {
			RECEIVE(b.qp, SGES({0, 100, b.dump_key}));
			POST(a.qp, .op = FER_OP_SEND_IMM, .imm = i, .ud = to);
		}
		sim_run(sim, *delay);
		sim_pause(sim, b.node, false);
		for (uint32_t i = 0; i < 128; i++) {
			assert_int_equal(success(b.cq).imm, i);
			success(a.cq);
		}
	}
}

TEST(a_waiting_datagram_outlives_its_qp_and_handle)
{
	new_pair(FER_QP_UD);

	const struct fer_datagram to = to_host(sim_ip(NOBODY));

	POST(a.qp, .op = FER_OP_SEND, .ud = to);
	success(a.cq);
	OK(destroy(to.ah));
	OK(destroy(a.qp));
	sim_run(sim, 5 * SIM_S);
	assert_int_equal(counted(&a, FER_COUNTER_DROP_NO_NEIGHBOUR), 1);

	/* The device closes with another still waiting. */
	new_pair(FER_QP_UD);
	POST(a.qp, .op = FER_OP_SEND, .ud = to_host(sim_ip(NOBODY + 1)));
	success(a.cq);
}
