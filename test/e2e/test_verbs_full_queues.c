/* SPDX-License-Identifier: BSD-3-Clause */
/* A verbs program whose CQ is too small, or that posts more than its queue holds. */

#include "verbs_rig.h"

#define TO ((uintptr_t)rig.data.to)
/* More than the drop-in hands over in one burst, and no power of two. */
#define PLACES 40
#define CHAIN 100

/* Connects rig.a and rig.b afresh, with deep queues and with CQs of these depths. */
static void use_cqs_of(int sends, int receives)
{
	ok(ibv_resize_cq(rig.send_cq, sends));
	ok(ibv_resize_cq(rig.recv_cq, receives));

	struct ibv_qp_init_attr_ex attr = {
		.send_cq = rig.send_cq,
		.recv_cq = rig.recv_cq,
		.cap = {PLACES, PLACES, 1, 1, 0},
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = rig.pd,
		.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
	};

	rig.a = ibv_create_qp_ex(rig.context, &attr);
	rig.b = ibv_create_qp_ex(rig.context, &attr);
	assert_true(rig.a != NULL && rig.b != NULL && attr.cap.max_send_wr == PLACES);
	rig_connect(rig.a, rig.b);
}

/* Request `i` moves byte `i`. */
static int post_byte(enum ibv_wr_opcode opcode, int i)
{
	const struct ibv_send_wr wr = {
		.wr_id = i, .opcode = opcode, .wr.rdma = {TO + i, rig.mr->rkey}};

	return rig_post(rig.a, wr, rig_sge(rig.data.from + i, 1));
}

static void reap_in_order(struct ibv_cq *cq, int first, int end, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	for (int i = first; i < end; i++)
		assert_int_equal(rig_await(cq, status).wr_id, i);
	ok(ibv_poll_cq(cq, 1, &wc));
}

static void assert_no_async_event(void)
{
	ok(poll(&(struct pollfd){rig.context->async_fd, POLLIN}, 1, 0));
}

/* Fills the send queue, and returns once all of it has been executed. Takes one receive. */
static void fill_send_queue(void)
{
	ok(rig_receive(rig.b, 0, rig_sge(NULL, 0)));
	for (int i = 0; i < PLACES; i++)
		ok(post_byte(i < PLACES - 1 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_WRITE_WITH_IMM, i));
	rig_await(rig.recv_cq, IBV_WC_SUCCESS);
	assert_memory_equal(rig.data.to, rig.data.from, PLACES);
}

TEST(sends_keep_their_places_until_the_cq_has_room)
{
	use_cqs_of(2, 1);
	fill_send_queue();
	assert_int_equal(post_byte(IBV_WR_RDMA_WRITE, PLACES), ENOMEM);
	assert_int_equal(rig_await(rig.send_cq, IBV_WC_SUCCESS).wr_id, 0);
	ok(post_byte(IBV_WR_RDMA_WRITE, PLACES));
	reap_in_order(rig.send_cq, 1, PLACES + 1, IBV_WC_SUCCESS);
	assert_no_async_event();
}

TEST(each_receive_that_was_held_back_gives_its_event)
{
	struct ibv_cq *cq;
	void *context;

	use_cqs_of(PLACES, 1);
	ok(ibv_req_notify_cq(rig.recv_cq, 0));
	for (int i = 0; i < PLACES; i++) {
		ok(rig_receive(rig.b, i, rig_sge(rig.data.to + i, 1)));
		ok(post_byte(IBV_WR_SEND, i));
	}
	for (int i = 0; i < PLACES; i++) {
		struct ibv_wc wc;

		rig_await_readable(rig.channel->fd);
		ok(ibv_get_cq_event(rig.channel, &cq, &context));
		ibv_ack_cq_events(cq, 1);
		ok(ibv_req_notify_cq(cq, 0));
		assert_int_equal(ibv_poll_cq(cq, 1, &wc), 1);
		assert_true(wc.status == IBV_WC_SUCCESS && wc.wr_id == (uint64_t)i);
	}
	reap_in_order(rig.send_cq, 0, PLACES, IBV_WC_SUCCESS);
	assert_memory_equal(rig.data.to, rig.data.from, PLACES);
	assert_no_async_event();
}

TEST(a_flush_goes_on_as_the_program_reaps)
{
	use_cqs_of(1, 1);
	for (int i = 0; i < PLACES; i++)
		ok(rig_receive(rig.a, i, rig_sge(NULL, 0)));
	/* The peer has no receive for them. */
	for (int i = 0; i < PLACES; i++)
		ok(post_byte(IBV_WR_SEND, i));
	ok(rig_move(rig.a, IBV_QPS_ERR));
	reap_in_order(rig.recv_cq, 0, PLACES, IBV_WC_WR_FLUSH_ERR);
	reap_in_order(rig.send_cq, 0, PLACES, IBV_WC_WR_FLUSH_ERR);
}

TEST(a_reset_drops_what_was_held_back)
{
	use_cqs_of(2, 1);
	fill_send_queue();
	ok(rig_move(rig.a, IBV_QPS_RESET));
	ok(rig_move(rig.b, IBV_QPS_RESET));
	rig_connect(rig.a, rig.b);
	fill_send_queue();
	reap_in_order(rig.send_cq, 0, PLACES, IBV_WC_SUCCESS);
}

TEST(a_cq_that_holds_datagrams_back_grows_but_does_not_shrink)
{
	struct ibv_qp *qp = rig_qp(IBV_QPT_UD, NULL);
	struct ibv_ah_attr path = rig_path();
	struct ibv_send_wr wr = {.opcode = IBV_WR_SEND,
				 .wr.ud = {ibv_create_ah(rig.pd, &path), qp->qp_num, QKEY}};

	ok(ibv_resize_cq(rig.send_cq, 2));
	rig_connect(qp, rig_qp(IBV_QPT_UD, NULL));
	for (; wr.wr_id < DEPTH; wr.wr_id++)
		ok(rig_post(qp, wr, rig_sge(rig.data.from, 8)));
	assert_int_equal(ibv_resize_cq(rig.send_cq, 1), EINVAL);
	ok(ibv_resize_cq(rig.send_cq, DEPTH));
	assert_int_equal(ibv_resize_cq(rig.send_cq, DEPTH - 1), EINVAL);
	reap_in_order(rig.send_cq, 0, DEPTH, IBV_WC_SUCCESS);
}

TEST(a_chain_longer_than_its_queue_is_posted_as_far_as_it_fits)
{
	struct ibv_send_wr sends[CHAIN], *bad_send;
	struct ibv_recv_wr receives[CHAIN], *bad_receive;

	use_cqs_of(2, 2);
	for (int i = 0; i < CHAIN; i++) {
		sends[i] = (struct ibv_send_wr){.wr_id = i,
						.next = i < CHAIN - 1 ? &sends[i + 1] : NULL,
						.opcode = IBV_WR_SEND,
						.send_flags = IBV_SEND_SIGNALED};
		receives[i] = (struct ibv_recv_wr){i, i < CHAIN - 1 ? &receives[i + 1] : NULL};
	}
	for (int first = 0; first + PLACES < CHAIN; first += PLACES) {
		assert_int_equal(ibv_post_recv(rig.b, &receives[first], &bad_receive), ENOMEM);
		assert_ptr_equal(bad_receive, &receives[first + PLACES]);
		assert_int_equal(ibv_post_send(rig.a, &sends[first], &bad_send), ENOMEM);
		assert_ptr_equal(bad_send, &sends[first + PLACES]);
		reap_in_order(rig.recv_cq, first, first + PLACES, IBV_WC_SUCCESS);
		reap_in_order(rig.send_cq, first, first + PLACES, IBV_WC_SUCCESS);
	}
}

static int post_batch(int first, int count)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(rig.a);

	ibv_wr_start(qp);
	for (int i = first; i < first + count; i++) {
		qp->wr_id = i;
		qp->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_rdma_write(qp, rig.mr->rkey, TO + i);
		ibv_wr_set_sge(qp, rig.mr->lkey, (uintptr_t)&rig.data.from[i], 1);
	}
	return ibv_wr_complete(qp);
}

TEST(a_batch_longer_than_its_queue_is_not_posted)
{
	use_cqs_of(2, 1);
	assert_int_equal(post_batch(CHAIN, CHAIN), ENOMEM);
	assert_int_equal(post_batch(CHAIN, PLACES + 1), ENOMEM);
	ok(post_batch(0, PLACES));
	assert_int_equal(post_batch(CHAIN, 1), ENOMEM);
	reap_in_order(rig.send_cq, 0, PLACES, IBV_WC_SUCCESS);
	assert_memory_equal(rig.data.to, rig.data.from, PLACES);
	assert_int_equal(rig.data.to[CHAIN], 0);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, rig_open, rig_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(sends_keep_their_places_until_the_cq_has_room),
		CASE(each_receive_that_was_held_back_gives_its_event),
		CASE(a_flush_goes_on_as_the_program_reaps),
		CASE(a_reset_drops_what_was_held_back),
		CASE(a_cq_that_holds_datagrams_back_grows_but_does_not_shrink),
		CASE(a_chain_longer_than_its_queue_is_posted_as_far_as_it_fits),
		CASE(a_batch_longer_than_its_queue_is_not_posted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
