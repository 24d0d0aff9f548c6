/* SPDX-License-Identifier: BSD-3-Clause */
/* A full CQ holds work back, and loses none of it. */
#include <unistd.h>

#include "unit.h"

static void use_cqs_of(uint32_t depth, enum fer_qp_type type)
{
	a.cq = new_cq(&a, depth);
	b.cq = new_cq(&b, depth);
	new_pair(type);
}

static void post_writes(struct fer_qp *qp, uint64_t count)
{
	for (uint64_t id = 0; id < count; id++)
		POST(qp, .id = id, .op = FER_OP_WRITE);
	sim_settle(sim);
}

/* With a completion of another QP, which is flushed. */
static void fill_cq(struct host *host)
{
	struct fer_qp *qp = new_qp(host);

	OK(fer_qp_set_state(qp, FER_QP_ERROR));
	for (uint32_t i = 0; i < fer_cq_depth(host->cq); i++)
		POST(qp, .op = FER_OP_SEND, .ud.ah = new_ah(host, host->ip));
	sim_settle(sim);
}

TEST(sends_wait_in_their_queue)
{
	for (uint32_t depth = 1; depth <= 5; depth++) {
		use_cqs_of(depth, FER_QP_RC);

		struct fer_qp *idle = new_qp(&a);

		post_writes(a.qp, depth + 3);
		assert_int_equal(qp_info(a.qp).sends_posted, 3);
		assert_int_equal(counted(&a, FER_COUNTER_CQ_FULL), 1);
		check_contains(qp_why(a.qp).text, "CQ is full");
		sim_run(sim, 100 * SIM_S);
		for (uint64_t id = 0; id < depth + 3; id++)
			assert_int_equal(success(a.cq).id, id);
		no_completion(a.cq);
		check_events(&a, 0);
		assert_int_equal(counted(&a, FER_COUNTER_RETRANSMITS), 0);
		assert_int_equal(qp_info(a.qp).state, FER_QP_RTS);
		assert_int_equal(qp_info(idle).state, FER_QP_INIT);
	}
}

/* It took requests for ever, and lost the CQ after 1,024. */
TEST(posting_until_the_queue_is_full_loses_nothing)
{
	static const enum fer_qp_type types[] = {FER_QP_RC, FER_QP_UC, FER_QP_UD};

	EACH(type, types) {
		struct fer_send_wr wr = {.op = FER_OP_WRITE};

		new_pair(*type);
		if (*type == FER_QP_UD)
			wr = (struct fer_send_wr){.op = FER_OP_SEND, .ud.ah = new_ah(&a, b.ip)};
		for (; wr.id < 2000 && fer_post_send(a.qp, &wr, 1) == 1; wr.id++)
			sim_settle(sim);
		assert_int_equal(wr.id, fer_cq_depth(a.cq) + a.qp_opts.sq_depth);
		for (uint64_t id = 0; id < wr.id; id++)
			assert_int_equal(success(a.cq).id, id);
		no_completion(a.cq);
	}
}

TEST(an_rc_message_gets_rnr_naks_until_there_is_room)
{
	static const enum fer_op ops[] = {FER_OP_SEND, FER_OP_WRITE_IMM};

	EACH(op, ops) {
		use_cqs_of(2, FER_QP_RC);
		fill_cq(&b);
		scramble();
		RECEIVE(b.qp, .id = 7, SGES(AT(b, 0, 100)));
		POST(a.qp, .op = *op, SGES(AT(a, 0, 100)), REMOTE(b, 0));
		sim_run(sim, SIM_MS);
		check_reply(&b, AETH_RNR | b.connect.transport.rnr_delay, qp_info(b.qp).rq_psn);
		assert_int_equal(counted(&b, FER_COUNTER_CQ_FULL),
				 counted(&b, FER_COUNTER_NAK_RNR_SENT));
		assert_int_equal(qp_info(b.qp).receives_posted, 1);
		check_memory();
		no_completion(a.cq);

		completion(b.cq, FER_STATUS_FLUSHED);
		completion(b.cq, FER_STATUS_FLUSHED);
		assert_int_equal(success(b.cq).id, 7);
		success(a.cq);
		check_bytes(b.mem, a.mem, 100);
	}
}

TEST(what_needs_no_completion_passes_a_full_cq)
{
	use_cqs_of(1, FER_QP_RC);
	fill_cq(&b);
	POST(a.qp, .op = FER_OP_WRITE, SGES(AT(a, 0, 100)), REMOTE(b, 0));
	success(a.cq);
	check_bytes(b.mem, a.mem, 100);
	assert_int_equal(counted(&b, FER_COUNTER_CQ_FULL), 0);
}

TEST(a_message_that_has_begun_ends_and_holds_back_the_next)
{
	use_cqs_of(1, FER_QP_RC);
	wire.cut = true;
	RECEIVE(b.qp, .id = 1, SGES({0, 2 * MTU, b.dump_key}));
	RECEIVE(b.qp, .id = 2);
	inject(&b, forge(&b, SEND_FIRST, MTU));
	fill_cq(&b);

	const struct roce last = forge(&b, SEND_LAST, 5);

	inject(&b, last);
	check_reply(&b, AETH_ACK, last.psn);
	inject(&b, forge(&b, SEND_ONLY, 0));
	assert_int_equal(counted(&b, FER_COUNTER_NAK_RNR_SENT), 1);
	completion(b.cq, FER_STATUS_FLUSHED);
	assert_int_equal(success(b.cq).length, MTU + 5);
	inject(&b, forge(&b, SEND_ONLY, 0));
	assert_int_equal(success(b.cq).id, 2);
}

TEST(an_unreliable_message_is_dropped_and_leaves_its_receive)
{
	static const uint32_t kinds[][2] = {{FER_QP_UC, UC}, {FER_QP_UD, UD}};

	EACH(kind, kinds) {
		use_cqs_of(1, (*kind)[0]);
		fill_cq(&b);
		RECEIVE(b.qp, .id = 7, SGES({0, 100, b.dump_key}));
		inject(&b, forge(&b, (*kind)[1] + SEND_ONLY, 8));
		assert_int_equal(counted(&b, FER_COUNTER_DROP_CQ_FULL), 1);
		completion(b.cq, FER_STATUS_FLUSHED);
		no_completion(b.cq);
		inject(&b, forge(&b, (*kind)[1] + SEND_ONLY, 8));
		assert_int_equal(success(b.cq).id, 7);
	}
}

TEST(a_flush_goes_on_as_the_program_reaps)
{
	uint64_t next[2] = {0};

	use_cqs_of(3, FER_QP_RC);
	wire.cut = true;
	post_writes(a.qp, 100);
	for (uint64_t id = 0; id < 100; id++)
		RECEIVE(a.qp, .id = id);
	OK(fer_qp_set_state(a.qp, FER_QP_ERROR));
	POST(a.qp, .id = 100, .op = FER_OP_WRITE);
	RECEIVE(a.qp, .id = 100);
	while (next[0] + next[1] < 202) {
		const struct fer_wc wc = completion(a.cq, FER_STATUS_FLUSHED);

		assert_int_equal(wc.id, next[wc.op == FER_OP_RECV]++);
	}
	no_completion(a.cq);
}

TEST(requests_that_had_ended_keep_their_status_in_a_flush)
{
	use_cqs_of(1, FER_QP_RC);
	post_writes(a.qp, 3);
	POST(a.qp, .op = FER_OP_WRITE, SGES(AT(a, 0, 8)), REMOTE(b, MEMORY));
	post_writes(a.qp, 1);
	assert_int_equal(qp_info(a.qp).state, FER_QP_ERROR);
	for (uint64_t id = 0; id < 3; id++)
		assert_int_equal(success(a.cq).id, id);
	completion(a.cq, FER_STATUS_REMOTE_ACCESS_ERROR);
	completion(a.cq, FER_STATUS_FLUSHED);
	no_completion(a.cq);
}

TEST(a_wq_stays_ready_and_its_flush_goes_on)
{
	struct fer_cq *cq = new_cq(&b, 1);
	struct fer_wq *wq = b.qp_opts.wq = new_wq(b.pd, cq);

	new_pair(FER_QP_RC);
	for (uint64_t id = 0; id < 50; id++)
		WQ_RECEIVE(wq, .id = id);
	for (int i = 0; i < 2; i++)
		POST(a.qp, .op = FER_OP_SEND);
	sim_run(sim, SIM_MS);
	assert_int_equal(wq_info(wq).state, FER_WQ_READY);
	assert_int_equal(success(cq).id, 0);
	success(a.cq);
	success(a.cq);
	OK(fer_wq_set_state(wq, FER_WQ_ERROR));
	assert_int_equal(success(cq).id, 1);
	for (uint64_t id = 2; id < 50; id++)
		assert_int_equal(completion(cq, FER_STATUS_FLUSHED).id, id);
	no_completion(cq);
}

TEST(a_busy_qp_does_not_keep_the_room_from_others)
{
	use_cqs_of(4, FER_QP_RC);

	struct fer_qp *busy = a.qp;
	unsigned int others = 0;

	b.cq = new_cq(&b, 16);
	new_pair(FER_QP_RC);
	post_writes(busy, 100);
	post_writes(a.qp, 1);
	RECEIVE(a.qp, .id = 0);
	POST(b.qp, .op = FER_OP_SEND);
	for (unsigned int i = 0; i < 100; i++) {
		if (success(a.cq).qpn == fer_qp_number(busy))
			post_writes(busy, 1);
		else
			others++;
		sim_run(sim, 10 * SIM_US);
	}
	assert_int_equal(others, 2);
}

TEST(a_qp_that_waits_for_room_may_be_reset_or_destroyed)
{
	use_cqs_of(2, FER_QP_RC);

	struct fer_qp *leaving[2];

	EACH(qp, leaving) {
		post_writes(*qp = a.qp, 5);
		new_pair(FER_QP_RC);
	}
	post_writes(a.qp, 3);
	OK(destroy(leaving[1]));
	OK(fer_qp_set_state(leaving[0], FER_QP_RESET));
	for (int i = 0; i < 3; i++)
		assert_int_equal(success(a.cq).qpn, fer_qp_number(a.qp));
	no_completion(a.cq);
}

TEST(a_deeper_cq_takes_what_waited)
{
	struct fer_wc wcs[10];

	use_cqs_of(2, FER_QP_RC);
	post_writes(a.qp, 9);
	OK(fer_cq_resize(a.cq, 16));
	sim_settle(sim);
	assert_int_equal(fer_cq_poll(a.cq, wcs, RTE_DIM(wcs)), 9);
}

TEST(a_completion_that_waited_notifies)
{
	uint64_t count;

	use_cqs_of(1, FER_QP_RC);
	post_writes(a.qp, 2);

	const int fd = fer_cq_fd(a.cq);

	OK(fer_cq_arm(a.cq, false));
	assert_int_equal(read(fd, &count, sizeof(count)), -1);
	success(a.cq);
	assert_int_equal(read(fd, &count, sizeof(count)), sizeof(count));
}

/* The program slept for ever, since what it waited for could not come in. */
TEST(a_full_cq_wakes_a_program_that_waits_for_solicited_completions)
{
	uint64_t count;

	use_cqs_of(2, FER_QP_RC);

	const int fd = fer_cq_fd(b.cq);

	OK(fer_cq_arm(b.cq, true));
	for (int i = 0; i < 3; i++)
		RECEIVE(b.qp, .id = i);
	for (int i = 0; i < 2; i++) {
		POST(a.qp, .op = FER_OP_SEND);
		success(a.cq);
	}
	assert_int_equal(read(fd, &count, sizeof(count)), -1);
	POST(a.qp, .op = FER_OP_SEND, .flags = FER_SEND_SOLICITED);
	sim_run(sim, SIM_MS);
	assert_int_equal(read(fd, &count, sizeof(count)), sizeof(count));
	assert_int_equal(count, 1);
}

TEST(a_qp_has_drained_only_when_all_is_reported)
{
	use_cqs_of(1, FER_QP_RC);
	post_writes(a.qp, 2);
	OK(fer_qp_set_state(a.qp, FER_QP_SQD));
	check_events(&a, 0);
	success(a.cq);
	check_events(&a, EVENT(QP_DRAINED));
}
