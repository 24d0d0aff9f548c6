/* SPDX-License-Identifier: BSD-3-Clause */
/* WQs: receive queues with a PD of their own, shared by QPs. */
#include <stdlib.h>

#include "unit.h"

static struct fer_wq *wq;
static struct fer_cq *wq_cq;
static uint32_t wq_key;

/* A WQ with its own PD and CQ, and a pair whose b.qp takes from it. */
static void attach(uint32_t pd_flags)
{
	struct fer_pd *pd = new_pd(&b, pd_flags);

	wq_cq = new_cq(&b, 512);
	wq_key = fer_mr_lkey(new_region(pd, b.mem, MEMORY, ALL_RIGHTS));
	b.qp_opts.wq = wq = new_wq(pd, wq_cq);
	new_pair(FER_QP_RC);
}

static void post_slots(unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		WQ_RECEIVE(wq, .id = i, SGES({VA(b.mem + i * 4096), 4096, wq_key}));
}

static void check_delivered(uint32_t key)
{
	scramble();
	WQ_RECEIVE(wq, .id = 9, SGES({VA(b.mem), 100, key}));
	POST(a.qp, .op = FER_OP_SEND, SGES(AT(a, 0, 100)));
	success(a.cq);

	const struct fer_wc wc = success(wq_cq);

	assert_true(wc.id == 9 && wc.length == 100 && wc.context == &b);
	assert_int_equal(wc.qpn, fer_qp_number(b.qp));
	check_bytes(b.mem, a.mem, 100);
	check_memory();
	no_completion(b.cq);
}

static void check_spoiled(uint32_t key, enum fer_counter cause)
{
	mark();
	WQ_RECEIVE(wq, SGES({VA(b.mem), 100, key}));
	POST(a.qp, .op = FER_OP_SEND, SGES(AT(a, 0, 100)));
	completion(a.cq, FER_STATUS_REMOTE_OPERATION_ERROR);
	completion(wq_cq, FER_STATUS_LOCAL_PROTECTION_ERROR);
	check_reply(&b, AETH_OPERATION, sent(&a, 0)->psn);
	check_failed(&b, cause);
	check_events(&b, EVENT(QP_FATAL) | EVENT(QP_LAST_WQE));
	assert_int_equal(wq_info(wq).state, FER_WQ_READY);
	check_memory();
	reconnect();
}

TEST(receives_are_checked_against_the_wqs_pd_and_not_the_qps)
{
	attach(0);
	for (int tenant = 0; tenant < 2; tenant++) {
		move_to_new_pd(0);
		check_delivered(wq_key);
		check_spoiled(b.key, FER_COUNTER_KEY_PD);
	}
}

TEST(rkeys_are_checked_against_the_qps_pd)
{
	attach(FER_PD_PRIVILEGED | FER_PD_UNSAFE_GLOBAL_RKEY);
	ALLOWED(PEER | PEER_ATOMIC, span_at(b.mem, 8, b.key));
	DENIED(PEER | PEER_ATOMIC | SOURCE, span_at(b.mem, 8, wq_key), KEY_PD);
	DENIED(PEER | SOURCE, span_at(b.mem, 8, 0), KEY_PRIVILEGE);

	post_slots(1);
	POST(a.qp, .op = FER_OP_WRITE_IMM, SGES(AT(a, 0, 8)), REMOTE(b, 64));
	assert_int_equal(success(wq_cq).op, FER_OP_RECV_WRITE_IMM);
	check_bytes(b.mem + 64, a.mem, 8);
}

TEST(with_key_0_only_the_wqs_privilege_counts)
{
	attach(FER_PD_PRIVILEGED);
	check_delivered(0);
	b.pd = new_pd(&b, FER_PD_PRIVILEGED);
	attach(0);
	check_spoiled(0, FER_COUNTER_KEY_PRIVILEGE);
}

TEST(qps_of_any_type_share_one)
{
	attach(0);
	check_delivered(wq_key);
	new_pair(FER_QP_UC);
	check_delivered(wq_key);
	new_pair(FER_QP_UD);
	WQ_RECEIVE(wq, SGES({0, FER_GRH_SIZE, b.dump_key}, {VA(b.mem), 8, wq_key}));
	inject(&b, forge(&b, UD + SEND_ONLY, 8));
	assert_int_equal(success(wq_cq).qpn, fer_qp_number(b.qp));
	check_bytes(b.mem, a.mem, 8);
	assert_int_equal(wq_info(wq).users, 3);
}

/* Leaves two QPs, each holding an entry for a message of which one packet has arrived. */
static void begin_two_messages(struct fer_qp *qps[2])
{
	attach(0);
	post_slots(4);
	for (size_t i = 0; i < 2; i++) {
		new_pair(FER_QP_RC);
		qps[i] = b.qp;
		inject(&b, forge(&b, SEND_FIRST, MTU));
		check_bytes(b.mem + i * 4096, a.mem, MTU);
	}
	assert_int_equal(wq_info(wq).posted, 2);
}

static void finish_message(struct fer_qp *qp, uint64_t id)
{
	b.qp = qp;
	inject(&b, forge(&b, SEND_LAST, 5));

	const struct fer_wc wc = success(wq_cq);

	assert_true(wc.id == id && wc.qpn == fer_qp_number(qp) && wc.length == MTU + 5);
	check_bytes(b.mem + id * 4096 + MTU, a.mem, 5);
}

TEST(interleaved_messages_each_hold_their_own_entry)
{
	struct fer_qp *qps[2];

	begin_two_messages(qps);
	finish_message(qps[1], 1);

	/* The ring goes round twice while the first entry is still held. */
	for (unsigned int i = 0; i < 2 * wq_info(wq).depth; i++) {
		WQ_RECEIVE(wq, .id = 100);
		inject(&b, forge(&b, SEND_ONLY, 0));
		success(wq_cq);
	}
	finish_message(qps[0], 0);
}

TEST(a_qps_failure_spoils_only_the_entry_that_it_holds)
{
	struct fer_qp *qps[2];

	begin_two_messages(qps);
	OK(fer_qp_set_state(qps[0], FER_QP_ERROR));
	assert_ptr_equal(check_events(&b, EVENT(QP_LAST_WQE)).qp, qps[0]);

	const struct fer_wc wc = completion(wq_cq, FER_STATUS_FLUSHED);

	assert_true(wc.id == 0 && wc.qpn == fer_qp_number(qps[0]));
	no_completion(wq_cq);
	assert_int_equal(wq_info(wq).posted, 2);
	finish_message(qps[1], 1);
}

TEST(no_completion_names_a_destroyed_qp)
{
	struct fer_qp *qps[2];

	begin_two_messages(qps);
	inject(&b, forge(&b, SEND_LAST, 5));
	check_bytes(b.mem + 4096 + MTU, a.mem, 5);
	OK(destroy(qps[1]));
	OK(destroy(qps[0]));
	no_completion(wq_cq);
	check_events(&b, 0);
	assert_int_equal(wq_info(wq).posted, 2);
}

TEST(a_wq_that_leaves_ready_is_written_no_more)
{
	struct fer_qp *qps[2];

	begin_two_messages(qps);
	OK(fer_wq_set_state(wq, FER_WQ_ERROR));
	inject(&b, forge(&b, SEND_LAST, 5));
	assert_int_equal(qp_why(b.qp).cause, FER_COUNTER_WQ_WITHDRAWN);
	OK(fer_qp_set_state(qps[0], FER_QP_ERROR));

	uint32_t ids = 0;

	for (int i = 0; i < 4; i++)
		ids |= 1U << completion(wq_cq, FER_STATUS_FLUSHED).id;
	assert_int_equal(ids, 0xf);
	no_completion(wq_cq);
}

TEST(an_entry_held_across_a_reset_is_neither_written_nor_completed)
{
	struct fer_qp *qps[2];

	begin_two_messages(qps);
	OK(fer_wq_set_state(wq, FER_WQ_ERROR));
	OK(fer_wq_set_state(wq, FER_WQ_RESET));
	OK(fer_wq_set_state(wq, FER_WQ_READY));
	inject(&b, forge(&b, SEND_LAST, 5));
	OK(fer_qp_set_state(qps[0], FER_QP_ERROR));
	no_completion(wq_cq);
}

TEST(states_run_from_reset_to_ready_to_error_to_reset)
{
	const struct fer_recv_wr wr = {0};

	attach(0);
	post_slots(2);
	OK(fer_wq_set_state(wq, FER_WQ_ERROR));
	WQ_RECEIVE(wq, .id = 2);
	for (uint64_t id = 0; id < 3; id++) {
		const struct fer_wc wc = completion(wq_cq, FER_STATUS_FLUSHED);

		assert_true(wc.id == id && wc.qpn == 0 && wc.op == FER_OP_RECV);
	}
	REFUSED(fer_wq_set_state(wq, FER_WQ_READY), EINVAL, "error");
	WQ_RECEIVE(wq, .id = 3);
	sim_settle(sim);
	OK(fer_wq_set_state(wq, FER_WQ_RESET));
	no_completion(wq_cq);
	REFUSED(fer_wq_post(wq, &wr, 1), EINVAL, "reset");
	inject(&b, forge(&b, SEND_ONLY, 0));
	assert_int_equal(counted(&b, FER_COUNTER_NAK_RNR_SENT), 1);
	OK(fer_wq_set_state(wq, FER_WQ_READY));
	check_delivered(wq_key);
}

TEST(a_wq_cannot_be_destroyed_while_attached)
{
	const struct fer_recv_wr wr = {0};

	attach(0);
	REFUSED(destroy(wq), EBUSY, "QP");
	REFUSED(destroy(wq_cq), EBUSY, "WQ");
	REFUSED(fer_post_recv(b.qp, &wr, 1), EINVAL, "WQ");
	check_delivered(wq_key);
	OK(destroy(b.qp));
	post_slots(2);
	OK(fer_wq_set_state(wq, FER_WQ_ERROR));
	sim_settle(sim);
	OK(destroy(wq));
	no_completion(wq_cq);
}

TEST(an_armed_low_water_mark_fires_once)
{
	attach(0);
	for (int round = 0; round < 2; round++) {
		post_slots(5);
		OK(fer_wq_arm_low_water(wq, 3));
		for (int left = 4; left >= 0; left--) {
			assert_int_equal(wq_info(wq).low_water, left >= 2 ? 3 : 0);
			inject(&b, forge(&b, SEND_ONLY, 0));
			assert_ptr_equal(check_events(&b, left == 2 ? EVENT(WQ_LOW_WATER) : 0).wq,
					 left == 2 ? wq : NULL);
		}
	}
	post_slots(1);
	OK(fer_wq_arm_low_water(wq, 1));
	OK(fer_wq_arm_low_water(wq, 0));
	inject(&b, forge(&b, SEND_ONLY, 0));
	check_events(&b, 0);
}

TEST(without_a_cq_it_is_a_verbs_srq)
{
	b.qp_opts.wq = wq = new_wq(b.pd, NULL);
	for (int i = 0; i < 2; i++) {
		b.qp_opts.recv_cq = wq_cq = new_cq(&b, 4);
		new_pair(FER_QP_RC);
		check_delivered(b.key);
	}
	REFUSED(fer_wq_set_state(wq, FER_WQ_ERROR), EINVAL, "CQ");
}

enum {
	DEEP = 300,
	SLOT = 96
};

static void attach_deep(uint64_t flags)
{
	struct fer_wq_opts opts;

	fer_wq_opts_init(&opts, sizeof(opts));
	opts.depth = DEEP;
	opts.max_sge = 3;
	opts.cq = wq_cq = new_cq(&b, DEEP);
	opts.flags = flags;
	b.qp_opts.wq = wq = new_wq_with(b.pd, &opts);
	new_pair(FER_QP_RC);
}

/* With one, two or three SGEs, which all name the ID's slot. */
static void post_slot(uint32_t id)
{
	const uint32_t at = id * SLOT;

	if (id % 3 == 0)
		WQ_RECEIVE(wq, .id = id, SGES(AT(b, at, SLOT)));
	else if (id % 3 == 1)
		WQ_RECEIVE(wq, .id = id, SGES(AT(b, at, 8), AT(b, at + 8, SLOT - 8)));
	else
		WQ_RECEIVE(wq, .id = id,
			   SGES(AT(b, at, 1), AT(b, at + 1, 63), AT(b, at + 64, SLOT - 64)));
}

/* Returns the ID of the receive that took the message. */
static uint32_t send_numbered(uint32_t number)
{
	POST(a.qp, .op = FER_OP_SEND, SGES(AT(a, number % 1000, SLOT)));
	success(a.cq);

	const uint64_t id = success(wq_cq).id;

	assert_in_range(id, 0, DEEP - 1);
	check_bytes(b.mem + id * SLOT, a.mem + number % 1000, SLOT);
	return (uint32_t)id;
}

/* Posts each receive again as it ends. Returns how many took a message. */
static unsigned int receives_in_use(uint64_t flags)
{
	bool used[DEEP] = {0};
	unsigned int count = 0;

	attach_deep(flags);
	for (uint32_t id = 0; id < DEEP; id++)
		post_slot(id);
	for (uint32_t i = 0; i < 4 * DEEP; i++) {
		const uint32_t id = send_numbered(i);

		assert_true(flags || id == i % DEEP);
		count += !used[id];
		used[id] = true;
		post_slot(id);
	}
	return count;
}

TEST(in_any_order_a_deep_one_uses_few_of_its_buffers)
{
	assert_int_equal(receives_in_use(0), DEEP);
	assert_in_range(receives_in_use(FER_WQ_ANY_ORDER), 1, DEEP / 4);
}

TEST(in_any_order_each_receive_still_ends_once)
{
	bool posted[DEEP] = {0};
	unsigned int seed = 1, waiting = 0;

	attach_deep(FER_WQ_ANY_ORDER);
	for (uint32_t round = 0; round < 40; round++) {
		for (uint32_t id = 0, share = rand_r(&seed) % 5; id < DEEP; id++) {
			if (!posted[id] && (uint32_t)rand_r(&seed) % 4 < share) {
				post_slot(id);
				posted[id] = true;
				waiting++;
			}
		}
		/* Now and then, until it is empty. */
		for (uint32_t n = round % 8 == 3 ? waiting : rand_r(&seed) % (waiting / 2 + 1); n;
		     n--) {
			const uint32_t id = send_numbered(round + n);

			assert_true(posted[id]);
			posted[id] = false;
			waiting--;
		}
		assert_int_equal(wq_info(wq).posted, waiting);
	}
	assert_in_range(waiting, DEEP / 4, DEEP);
	OK(fer_wq_set_state(wq, FER_WQ_ERROR));
	for (; waiting; waiting--) {
		const uint64_t id = completion(wq_cq, FER_STATUS_FLUSHED).id;

		assert_true(id < DEEP && posted[id]);
		posted[id] = false;
	}
	no_completion(wq_cq);
}
