/* SPDX-License-Identifier: BSD-3-Clause */
/* Which engine a CQ goes on, and who polls it. Run with --engines 3. */

#include <pthread.h>

#include "verbs/objects.h"
#include "verbs_rig.h"

static unsigned int engine_index(struct ibv_cq *cq)
{
	return fer_engine_index(((struct cq *)cq)->engine);
}

static struct ibv_cq *create_cq(int vector)
{
	struct ibv_cq *cq = ibv_create_cq(rig.context, DEPTH, NULL, rig.channel, vector);

	assert_non_null(cq);
	return cq;
}

static void *create_cq_here(void *unused __rte_unused)
{
	return ibv_create_cq(rig.context, DEPTH, NULL, NULL, 0);
}

static struct ibv_qp *create_qp(struct ibv_cq *send_cq, struct ibv_cq *recv_cq, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr attr = rig_qp_attr(IBV_QPT_RC);

	attr.send_cq = send_cq;
	attr.recv_cq = recv_cq;
	attr.srq = srq;
	return ibv_create_qp(rig.pd, &attr);
}

TEST(a_cq_goes_on_its_vector_or_its_threads_engine)
{
	pthread_t thread;
	void *other;

	assert_int_equal(rig.context->num_comp_vectors, 3);
	assert_int_equal(engine_index(create_cq(0)), 0);
	assert_int_equal(engine_index(create_cq(2)), 2);
	ok(pthread_create(&thread, NULL, create_cq_here, NULL));
	ok(pthread_join(thread, &other));
	assert_int_equal(engine_index(other), 1);
	refused(ibv_create_cq(rig.context, DEPTH, NULL, NULL, 3) == NULL, EINVAL);
	refused(ibv_create_cq(rig.context, DEPTH, NULL, NULL, -1) == NULL, EINVAL);
}

TEST(a_new_cq_follows_its_qps_other_cq_and_stays_armed)
{
	struct ibv_cq *send_cq = create_cq(1), *recv_cq = create_cq(2), *notified;
	void *context;

	ok(ibv_req_notify_cq(recv_cq, 0));

	struct ibv_qp *qp = create_qp(send_cq, recv_cq, NULL), *peer = rig_qp(IBV_QPT_RC, NULL);

	assert_non_null(qp);
	assert_int_equal(engine_index(recv_cq), 1);
	rig_connect(qp, peer);
	ok(rig_receive(qp, 7, rig_sge(rig.data.to, 16)));
	ok(rig_post(peer, (struct ibv_send_wr){.opcode = IBV_WR_SEND}, rig_sge(rig.data.from, 16)));
	rig_await_readable(rig.channel->fd);
	ok(ibv_get_cq_event(rig.channel, &notified, &context));
	ibv_ack_cq_events(notified, 1);
	assert_ptr_equal(notified, recv_cq);
	assert_int_equal(rig_await(recv_cq, IBV_WC_SUCCESS).wr_id, 7);
}

TEST(new_cqs_follow_an_srq_or_a_cq_that_is_in_use)
{
	struct ibv_srq_init_attr attr = {.attr = {.max_wr = DEPTH, .max_sge = 1}};
	struct ibv_srq *srq = ibv_create_srq(rig.pd, &attr);
	struct ibv_cq *first = create_cq(1), *second = create_cq(2), *third = create_cq(2);

	assert_non_null(create_qp(first, second, srq));
	assert_int_equal(engine_index(first) + engine_index(second), 0);
	assert_non_null(create_qp(third, second, NULL));
	assert_int_equal(engine_index(third), 0);
}

TEST(cqs_in_use_on_two_engines_are_refused)
{
	struct ibv_cq *cq = create_cq(1);

	assert_non_null(create_qp(cq, cq, NULL));
	refused(create_qp(cq, rig.recv_cq, NULL) == NULL, EINVAL);
	assert_int_equal(engine_index(cq), 1);
}

static atomic_bool stopping;

static void *poll_steadily(void *cq)
{
	struct ibv_wc wc;

	while (!stopping)
		ibv_poll_cq(cq, 1, &wc);
	return NULL;
}

/* Watching a WRITE land is a race by design. */
__attribute__((no_sanitize("thread"))) static char last_byte_written(void)
{
	return *(volatile char *)&rig.data.to[15];
}

/* As ib_write_lat does. The other thread polls steadily, and then ends. */
TEST(a_program_that_stops_polling_is_served)
{
	pthread_t thread;

	for (char round = 1; round < 4; round++) {
		ok(pthread_create(&thread, NULL, poll_steadily, rig.recv_cq));
		usleep(100 * 1000);
		stopping = true;
		ok(pthread_join(thread, NULL));
		stopping = false;
		rig.data.from[15] = round;
		ok(rig_write(rig.a, (uintptr_t)rig.data.to, rig.mr->rkey));
		for (int waited = 0; last_byte_written() != round; waited++) {
			assert_in_range(waited, 0, PATIENCE_MS);
			usleep(1000);
		}
		rig_await(rig.send_cq, IBV_WC_SUCCESS);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, rig_open, rig_close)
		WITH_RIG(a_cq_goes_on_its_vector_or_its_threads_engine),
		WITH_RIG(a_new_cq_follows_its_qps_other_cq_and_stays_armed),
		WITH_RIG(new_cqs_follow_an_srq_or_a_cq_that_is_in_use),
		WITH_RIG(cqs_in_use_on_two_engines_are_refused),
		WITH_RIG(a_program_that_stops_polling_is_served),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
