/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion channels of the drop-in: many CQs on one, and a wait that behaves as the kernel's. */

#include <fcntl.h>
#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/resource.h>

#include "verbs_rig.h"

#define MANY_CQS 1000
#define DESCRIPTOR_LIMIT 1024
#define UNWOUND_BYTES 16384

/* A QP in error, whose every receive completes on a CQ of its own on the rig's channel. */
static struct ibv_qp *add_source(void *cq_context)
{
	struct ibv_qp_init_attr attr = rig_qp_attr(IBV_QPT_RC);

	attr.send_cq = attr.recv_cq = ibv_create_cq(rig.context, DEPTH, cq_context, rig.channel, 0);
	assert_non_null(attr.recv_cq);

	struct ibv_qp *qp = ibv_create_qp(rig.pd, &attr);

	assert_non_null(qp);
	ok(rig_move(qp, IBV_QPS_ERR));
	return qp;
}

static void notify(struct ibv_qp *qp)
{
	ok(ibv_req_notify_cq(qp->recv_cq, 0));
	ok(rig_receive(qp, 0, rig_sge(rig.data.to, 16)));
	rig_await(qp->recv_cq, IBV_WC_WR_FLUSH_ERR);
}

/* Returns the CQ's context, or NULL. */
static void *take(void *unused __attribute__((unused)))
{
	struct ibv_cq *cq;
	void *context;

	if (ibv_get_cq_event(rig.channel, &cq, &context) != 0)
		return NULL;
	ibv_ack_cq_events(cq, 1);
	return context;
}

static bool is_readable(void)
{
	return poll(&(struct pollfd){rig.channel->fd, POLLIN}, 1, 0) == 1;
}

TEST(a_thousand_cqs_fit_a_limit_of_1024_descriptors)
{
	static struct ibv_qp *qps[MANY_CQS];

	ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT}));

	const int lowest_free = dup(STDERR_FILENO);

	close(lowest_free);
	for (int i = 0; i < MANY_CQS; i++)
		qps[i] = add_source(&qps[i]);
	assert_int_equal(fcntl(lowest_free, F_GETFD), -1);
	for (int i = 0; i < MANY_CQS; i++) {
		ok(ibv_req_notify_cq(qps[i]->recv_cq, 0));
		ok(rig_receive(qps[i], 0, rig_sge(rig.data.to, 16)));
	}
	for (int i = 0; i < MANY_CQS; i++) {
		rig_await_readable(rig.channel->fd);

		struct ibv_qp **notified = take(NULL);

		assert_true(notified != NULL && *notified != NULL);
		rig_await((*notified)->recv_cq, IBV_WC_WR_FLUSH_ERR);
		*notified = NULL;
	}
	assert_false(is_readable());
}

static void remove_source(struct ibv_qp *qp)
{
	struct ibv_cq *cq = qp->recv_cq;

	ok(ibv_destroy_qp(qp));
	ok(ibv_destroy_cq(cq));
}

TEST(destroying_a_cq_drops_its_unread_events)
{
	struct ibv_qp *going = add_source(&going), *staying = add_source(&staying);

	notify(going);
	rig_await_readable(rig.channel->fd);
	notify(going);
	notify(staying);
	remove_source(going);
	assert_ptr_equal(take(NULL), &staying);
	assert_false(is_readable());
	notify(staying);
	remove_source(staying);
	assert_false(is_readable());
	ok(fcntl(rig.channel->fd, F_SETFL, O_NONBLOCK));
	refused(take(NULL) == NULL, EAGAIN);
}

static atomic_int signals;

static void count_signal(int number __attribute__((unused)))
{
	signals++;
}

TEST(a_handler_with_sa_restart_lets_the_wait_go_on)
{
	const struct sigaction action = {.sa_handler = count_signal, .sa_flags = SA_RESTART};
	struct ibv_qp *qp = add_source(&qp);
	pthread_t waiter;
	void *context;

	/* cmocka's handler for it has no SA_RESTART. */
	signal(SIGSYS, SIG_DFL);
	ok(sigaction(SIGUSR1, &action, NULL));
	ok(pthread_create(&waiter, NULL, take, NULL));
	for (int i = 0; i < PATIENCE_MS && signals < 10; i++) {
		ok(pthread_kill(waiter, SIGUSR1));
		usleep(1000);
	}
	notify(qp);
	ok(pthread_join(waiter, &context));
	assert_ptr_equal(context, &qp);
}

/* AddressSanitizer does not see a cancellation unwind, and would keep those frames' red zones. */
static void forget_frames(void *top)
{
	ASAN_UNPOISON_MEMORY_REGION((char *)top - UNWOUND_BYTES, UNWOUND_BYTES);
}

static void *take_until_cancelled(void *unused)
{
	pthread_cleanup_push(forget_frames, __builtin_frame_address(0));
	take(NULL);
	pthread_cleanup_pop(0);
	return unused;
}

TEST(a_cancelled_waiter_leaves_the_channel_to_others)
{
	struct ibv_qp *qp = add_source(&qp);
	pthread_t waiter;
	void *result;

	ok(pthread_create(&waiter, NULL, take_until_cancelled, NULL));
	ok(pthread_cancel(waiter));
	ok(pthread_join(waiter, &result));
	assert_ptr_equal(result, PTHREAD_CANCELED);
	notify(qp);
	assert_ptr_equal(take(NULL), &qp);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, rig_open, rig_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(destroying_a_cq_drops_its_unread_events),
		CASE(a_handler_with_sa_restart_lets_the_wait_go_on),
		CASE(a_cancelled_waiter_leaves_the_channel_to_others),
		CASE(a_thousand_cqs_fit_a_limit_of_1024_descriptors),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
