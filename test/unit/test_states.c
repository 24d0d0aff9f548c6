/* SPDX-License-Identifier: BSD-3-Clause */
/* QP states, flushing, draining, reuse, and events. */
#include <poll.h>

#include "unit.h"

static void enter(enum fer_qp_state wanted)
{
	a.connect.receive_only = wanted == FER_QP_RTR;
	reconnect();
	if (wanted == FER_QP_INIT)
		OK(fer_qp_set_state(a.qp, FER_QP_RESET));
	if (wanted != FER_QP_RTR && wanted != FER_QP_RTS)
		OK(fer_qp_set_state(a.qp, wanted));
	assert_int_equal(qp_info(a.qp).state, wanted);
}

TEST(a_new_qp_reports_how_it_was_made_and_connected)
{
	a.qp_opts.sq_depth = 5;
	a.qp_opts.rq_depth = 7;
	a.qp_opts.max_send_sge = 2;
	a.qp_opts.max_recv_sge = 3;
	a.qp_opts.max_inline = 99;
	a.qp_opts.access = FER_ACCESS_REMOTE_READ;
	a.connect.sq_psn = 1234;
	assert_int_equal(qp_info(new_qp(&a)).state, FER_QP_INIT);
	new_pair(FER_QP_RC);
	wire.cut = true;
	POST(a.qp, .op = FER_OP_WRITE);
	RECEIVE(a.qp, .id = 0);
	sim_settle(sim);

	const struct fer_qp_info info = qp_info(a.qp);

	assert_true(info.state == FER_QP_RTS && info.type == FER_QP_RC && info.mtu == MTU);
	assert_true(info.sq_depth == 5 && info.rq_depth == 7 && info.max_inline == 99);
	assert_true(info.max_send_sge == 2 && info.max_recv_sge == 3);
	assert_true(info.sends_posted == 1 && info.receives_posted == 1 && info.sq_psn == 1235);
	assert_int_equal(info.access, FER_ACCESS_REMOTE_READ);
	assert_int_equal(info.peer_qpn, fer_qp_number(b.qp));
	assert_int_equal(info.path.udp_port, sent(&a, 0)->udp_port);
	assert_memory_equal(&info.path.source, &a.ip, sizeof(a.ip));
	assert_memory_equal(&info.transport, &a.connect.transport, sizeof(info.transport));
}

TEST(only_the_documented_transitions_are_allowed)
{
	for (enum fer_qp_state from = FER_QP_RESET; from <= FER_QP_ERROR; from++) {
		for (enum fer_qp_state to = FER_QP_RESET; to <= FER_QP_ERROR; to++) {
			const bool allowed = to == FER_QP_RESET || to == FER_QP_ERROR ||
					     (from == FER_QP_RESET && to == FER_QP_INIT) ||
					     (from == FER_QP_RTS && to == FER_QP_SQD) ||
					     (from == FER_QP_SQD && to == FER_QP_RTS);

			enter(from);
			if (allowed)
				OK(fer_qp_set_state(a.qp, to));
			else if (from != to)
				REFUSED(fer_qp_set_state(a.qp, to), EINVAL,
					fer_qp_state_name(from));
			assert_int_equal(qp_info(a.qp).state, allowed ? to : from);
		}
	}
}

TEST(posting_depends_on_the_state)
{
	const struct fer_send_wr send = {.op = FER_OP_WRITE};
	const struct fer_recv_wr receive = {0};

	for (enum fer_qp_state now = FER_QP_RESET; now <= FER_QP_ERROR; now++) {
		enter(now);
		assert_int_equal(fer_post_recv(a.qp, &receive, 1),
				 now == FER_QP_RESET ? -EINVAL : 1);
		if (now < FER_QP_RTS)
			REFUSED(fer_post_send(a.qp, &send, 1), EINVAL, fer_qp_state_name(now));
		else
			assert_int_equal(fer_post_send(a.qp, &send, 1), 1);
	}
}

TEST(a_qp_in_rtr_answers_and_is_established_once)
{
	enter(FER_QP_RTR);
	for (int i = 0; i < 2; i++) {
		ALLOWED(SOURCE | READ_INTO, span_at(b.mem, 8, b.key));
		check_events(&a, i ? 0 : EVENT(QP_ESTABLISHED));
	}
	a.connect.receive_only = 0;
	OK(fer_qp_connect(a.qp, &a.connect));
	ALLOWED(EVERY_USE, span_at(b.mem, 8, b.key));
}

TEST(error_flushes_everything_in_order_even_later_posts)
{
	a.qp_opts.signal_all = 0;
	a.qp_opts.recv_cq = new_cq(&a, 256);
	new_pair(FER_QP_RC);
	wire.cut = true;
	for (uint64_t id = 0; id < 200; id++) {
		if (id == 120) {
			sim_settle(sim);
			OK(fer_qp_set_state(a.qp, FER_QP_ERROR));
			sim_settle(sim);
		}
		POST(a.qp, .id = id, .op = id % 2 ? FER_OP_READ : FER_OP_SEND);
		RECEIVE(a.qp, .id = id);
	}
	for (uint64_t id = 0; id < 200; id++) {
		const struct fer_wc wc = completion(a.cq, FER_STATUS_FLUSHED);

		assert_true(wc.id == id && wc.op == (id % 2 ? FER_OP_READ : FER_OP_SEND));
		assert_int_equal(completion(a.qp_opts.recv_cq, FER_STATUS_FLUSHED).id, id);
	}
	check_failed(&a, FER_COUNTER_FLUSH_REQUESTS);
	check_events(&a, 0);
	mark();
	sim_run(sim, 10 * SIM_S);
	assert_int_equal(wire.count, 0);
	no_completion(a.cq);
}

TEST(every_type_of_qp_flushes_and_can_be_used_again)
{
	for (enum fer_qp_type type = FER_QP_RC; type <= FER_QP_RAW; type++) {
		new_pair(type);
		RECEIVE(a.qp, .id = 1);
		OK(fer_qp_set_state(a.qp, FER_QP_ERROR));
		assert_int_equal(completion(a.cq, FER_STATUS_FLUSHED).id, 1);
		reconnect();
		for (enum fer_qp_state next = FER_QP_INIT; type >= FER_QP_UD && next <= FER_QP_RTS;
		     next++)
			OK(fer_qp_set_state(a.qp, next));
		assert_int_equal(qp_info(a.qp).state, FER_QP_RTS);
	}
}

TEST(draining_finishes_what_has_begun_and_begins_no_more)
{
	wire.drop = 2;
	POST(a.qp, .id = 1, .op = FER_OP_WRITE, SGES(AT(a, 0, 2 * MTU)), REMOTE(b, 0));
	sim_settle(sim);
	OK(fer_qp_set_state(a.qp, FER_QP_SQD));
	POST(a.qp, .id = 2, .op = FER_OP_WRITE);
	check_events(&a, 0);
	assert_true(qp_info(a.qp).draining);

	assert_int_equal(success(a.cq).id, 1);
	assert_ptr_equal(check_events(&a, EVENT(QP_DRAINED)).context, &a);
	assert_false(qp_info(a.qp).draining);
	check_bytes(b.mem, a.mem, 2 * MTU);
	ALLOWED(SOURCE | READ_INTO, span_at(b.mem, 8, b.key));
	sim_run(sim, SIM_S);
	no_completion(a.cq);

	OK(fer_qp_set_state(a.qp, FER_QP_RTS));
	assert_int_equal(success(a.cq).id, 2);
	OK(fer_qp_set_state(a.qp, FER_QP_SQD));
	check_events(&a, EVENT(QP_DRAINED));
}

/* Leaves each end with a timer running, a message half received, and something unreaped. */
static void make_busy(void)
{
	RECEIVE(b.qp, .id = 1);
	POST(a.qp, .op = FER_OP_SEND);
	sim_settle(sim);
	wire.cut = true;
	RECEIVE(b.qp, SGES({0, 2 * MTU, b.dump_key}));
	inject(&b, forge(&b, SEND_FIRST, MTU));
	POST(a.qp, .op = FER_OP_READ, SGES(AT(a, 0, 8)), REMOTE(b, 0));
	POST(b.qp, .op = FER_OP_WRITE);
	sim_settle(sim);
	POST(b.qp, .op = FER_OP_WRITE);
}

static void check_quiet(void)
{
	mark();
	sim_run(sim, 10 * SIM_S);
	assert_int_equal(wire.count, 0);
	no_completion(a.cq);
	no_completion(b.cq);
	check_events(&a, 0);
	check_events(&b, 0);
}

TEST(reset_discards_everything_and_the_qp_works_again)
{
	make_busy();
	reconnect();
	check_quiet();
	assert_true(qp_info(b.qp).sends_posted == 0 && qp_info(b.qp).receives_posted == 0);
	ALLOWED(EVERY_USE, span_at(b.mem, 8, b.key));
}

TEST(nothing_fires_completes_or_is_reported_for_a_destroyed_qp)
{
	make_busy();
	inject(&b, forge(&b, WRITE_LAST, 8));
	OK(destroy(a.qp));
	OK(destroy(b.qp));
	check_quiet();
}

TEST(churn_leaks_nothing)
{
	uint64_t settled = 0;

	for (int round = 0; round < 200; round++) {
		make_busy();
		OK(destroy(a.qp));
		OK(destroy(b.qp));
		new_pair(FER_QP_RC);
		if (round == 0)
			settled = dev_info(&b).memory_bytes;
	}
	assert_int_equal(dev_info(&b).memory_bytes, settled);
	assert_int_equal(dev_info(&b).qps, 1);
}

TEST(qp_numbers_and_first_psns_are_unpredictable)
{
	uint32_t qpn_bits = 0, psn_bits = 0;

	for (int i = 0; i < 40; i++) {
		struct fer_qp *qp = new_qp(&a);

		assert_in_range(fer_qp_number(qp), 2, PSN_SPACE - 2);
		qpn_bits |= fer_qp_number(qp) ^ fer_qp_number(a.qp);
		psn_bits |= fer_qp_first_psn(qp) ^ fer_qp_first_psn(a.qp);
	}
	assert_in_range(__builtin_popcount(qpn_bits), 18, 24);
	assert_int_equal(psn_bits, PSN_SPACE - 1);
}

TEST(qps_keep_retrying_while_the_carrier_is_away)
{
	struct pollfd events = {fer_dev_event_fd(a.dev), POLLIN, 0};

	check_events(&a, 0);
	assert_int_equal(poll(&events, 1, 0), 0);
	sim_set_carrier(sim, a.node, false);
	POST(a.qp, .op = FER_OP_WRITE);
	sim_run(sim, 30 * SIM_MS);
	assert_int_equal(poll(&events, 1, 0), 1);
	check_events(&a, EVENT(LINK_DOWN));
	assert_int_equal(poll(&events, 1, 0), 0);
	assert_false(dev_info(&a).link_up);
	sim_set_carrier(sim, a.node, true);
	success(a.cq);
	check_events(&a, EVENT(LINK_UP));
}

TEST(a_port_reset_is_fatal_to_every_qp)
{
	RECEIVE(a.qp, .id = 1);
	sim_reset_port(sim, a.node);
	completion(a.cq, FER_STATUS_FLUSHED);
	check_events(&a, EVENT(PORT_RESET) | EVENT(QP_FATAL));
	check_failed(&a, FER_COUNTER_PORT_RESETS);
}

TEST(no_event_is_dropped_and_unread_repeats_merge)
{
	struct fer_event events[400];

	for (int i = 0; i < 300; i++) {
		a.qp_opts.type = FER_QP_UD;

		struct fer_qp *qp = new_qp(&a);

		for (int step = 0; step < 3; step++) {
			OK(fer_qp_set_state(qp, step % 2 ? FER_QP_RTS : FER_QP_SQD));
			sim_settle(sim);
		}
	}
	assert_int_equal(fer_dev_poll_events(a.dev, events, 100), 100);
	assert_int_equal(fer_dev_poll_events(a.dev, events, RTE_DIM(events)), 200);
}
