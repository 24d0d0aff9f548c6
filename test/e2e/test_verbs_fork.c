/* SPDX-License-Identifier: BSD-3-Clause */
/* A forked child shares DPDK's heap, yet nothing that it calls may reach its parent's objects. */

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#include "rdmacm_rig.h"

#define PORT 7000
#define BUSY_FORKS 20

#define expect_refusal(failed) (errno = 0, expect((failed) && errno == EOPNOTSUPP))

/* With the rig, one object of each kind. */
static struct {
	struct ibv_pd *pd;
	struct ibv_cq_ex *cq;
	struct ibv_qp_ex *qp;
	struct ibv_mw *mw;
	struct ibv_ah *ah;
	struct ibv_srq *srq;
	struct ibv_wq *wq;
	struct ibv_rwq_ind_table *table;
	struct rdma_cm_id *listener, *client, *server, *idle;
	/* Not acknowledged. */
	struct rdma_cm_event *event;
} the;

static int set_up(void **state)
{
	ok(rig_open(state) || open_channels(state));

	struct ibv_ah_attr path = rig_path();
	struct ibv_qp_init_attr_ex extended = {
		.send_cq = rig.send_cq,
		.recv_cq = rig.recv_cq,
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = rig.pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};

	the.pd = ibv_alloc_pd(rig.context);
	the.cq = ibv_create_cq_ex(rig.context, &(struct ibv_cq_init_attr_ex){.cqe = 1});
	the.qp = ibv_qp_to_qp_ex(ibv_create_qp_ex(rig.context, &extended));
	the.mw = ibv_alloc_mw(rig.pd, IBV_MW_TYPE_1);
	the.ah = ibv_create_ah(rig.pd, &path);
	the.srq = ibv_create_srq(rig.pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1}});
	the.wq = ibv_create_wq(rig.context, &(struct ibv_wq_init_attr){
						    .max_wr = 1, .pd = rig.pd, .cq = rig.recv_cq});
	the.table = ibv_create_rwq_ind_table(
		rig.context, &(struct ibv_rwq_ind_table_init_attr){.ind_tbl = &the.wq});
	the.idle = new_id(clients);
	the.listener = listen_on(V4, PORT);
	the.client = dial(V4, PORT, NULL);
	the.event = await(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
	the.server = the.event->id;
	add_qp(the.server);
	ok(rdma_accept(the.server, NULL));
	return pass(clients, RDMA_CM_EVENT_ESTABLISHED) || pass(servers, RDMA_CM_EVENT_ESTABLISHED);
}

static int tear_down(void **state)
{
	ok(rdma_ack_cm_event(the.event));
	rdma_destroy_ep(the.client);
	rdma_destroy_ep(the.server);
	return close_channels(state) || rig_close(state);
}

static void assert_all_still_works(void)
{
	struct ibv_mw_bind bind = {
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = {rig.mr, (uintptr_t)rig.data.to, 16, IBV_ACCESS_REMOTE_WRITE},
	};
	struct rdma_cm_id *late = dial(V4, PORT, NULL);
	struct ibv_srq_attr srq;
	struct ibv_wc wc;

	ok(ibv_bind_mw(rig.b, the.mw, &bind));
	rig_await(rig.send_cq, IBV_WC_SUCCESS);
	ok(rig_write(rig.a, (uintptr_t)rig.data.to, the.mw->rkey));
	rig_await(rig.send_cq, IBV_WC_SUCCESS);
	assert_memory_equal(rig.data.to, rig.data.from, 16);
	ok(ibv_poll_cq(rig.send_cq, 1, &wc));
	ok(ibv_query_srq(the.srq, &srq));
	assert_true(srq.max_wr == DEPTH && srq.srq_limit == 0);

	ok(pass(servers, RDMA_CM_EVENT_CONNECT_REQUEST));
	ok(rdma_post_recvv(the.server, NULL, NULL, 0));
	ok(rdma_post_sendv(the.client, NULL, NULL, 0, IBV_SEND_SIGNALED));
	rig_await(the.client->send_cq, IBV_WC_SUCCESS);
	rdma_destroy_ep(late);
}

static void clean_up(void)
{
	const int descriptors[] = {servers->fd, rig.channel->fd, rig.context->async_fd};

	expect(rdma_ack_cm_event(the.event) == 0);
	expect(rdma_disconnect(the.client) == 0);
	rdma_destroy_qp(the.client);
	expect(rdma_destroy_id(the.client) == 0);
	rdma_destroy_ep(the.server);
	expect(rdma_destroy_id(the.listener) == 0);
	rdma_destroy_event_channel(servers);
	rdma_destroy_event_channel(clients);

	ibv_ack_cq_events(rig.recv_cq, 0);
	ibv_ack_async_event(&(struct ibv_async_event){{.qp = rig.a}, IBV_EVENT_COMM_EST});
	expect(ibv_destroy_rwq_ind_table(the.table) == 0);
	expect(ibv_destroy_wq(the.wq) == 0);
	expect(ibv_destroy_srq(the.srq) == 0);
	expect(ibv_destroy_ah(the.ah) == 0);
	expect(ibv_dealloc_mw(the.mw) == 0);
	expect(ibv_destroy_qp(&the.qp->qp_base) == 0);
	expect(ibv_destroy_qp(rig.a) == 0 && ibv_destroy_qp(rig.b) == 0);
	expect(ibv_destroy_cq(rig.send_cq) == 0 && ibv_destroy_cq(rig.recv_cq) == 0);
	expect(ibv_destroy_comp_channel(rig.channel) == 0);
	expect(ibv_dereg_mr(rig.mr) == 0);
	expect(ibv_dealloc_pd(the.pd) == 0);
	expect(ibv_close_device(rig.context) == 0);
	for (size_t i = 0; i < sizeof(descriptors) / sizeof(descriptors[0]); i++)
		expect(fcntl(descriptors[i], F_GETFD) == -1);
}

TEST(cleaning_up_leaves_the_parent_alone)
{
	rig_in_child(clean_up);
	assert_all_still_works();
}

static bool exiting;

/* In a child, what only the parent's other threads point to would pass for a leak. */
int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
	return exiting;
}

static void run_destructors(void)
{
	exiting = true;
	exit(0);
}

TEST(exiting_leaves_the_parent_alone)
{
	rig_in_child(run_destructors);
	assert_all_still_works();
}

static void create_objects(void)
{
	struct ibv_qp_init_attr qp = rig_qp_attr(IBV_QPT_RC);
	struct ibv_wq_init_attr wq = {.max_wr = 1, .pd = rig.pd, .cq = rig.recv_cq};
	struct ibv_rwq_ind_table_init_attr table = {.ind_tbl = &the.wq};
	struct ibv_ah_attr path = rig_path();
	struct rdma_cm_id *id;

	expect_refusal(!ibv_get_device_list(NULL));
	expect_refusal(!ibv_open_device(rig.context->device));
	expect_refusal(!ibv_alloc_pd(rig.context));
	expect_refusal(!ibv_reg_mr(rig.pd, &rig, 1, 0));
	expect_refusal(!ibv_alloc_null_mr(rig.pd));
	expect_refusal(!ibv_alloc_mw(rig.pd, IBV_MW_TYPE_2));
	expect_refusal(!ibv_create_ah(rig.pd, &path));
	expect_refusal(!ibv_create_comp_channel(rig.context));
	expect_refusal(!ibv_create_cq(rig.context, 1, NULL, NULL, 0));
	expect_refusal(!ibv_create_qp(rig.pd, &qp));
	expect_refusal(!ibv_create_srq(rig.pd, &(struct ibv_srq_init_attr){.attr = {1, 1}}));
	expect_refusal(!ibv_create_wq(rig.context, &wq));
	expect_refusal(!ibv_create_rwq_ind_table(rig.context, &table));
	expect_refusal(!rdma_get_devices(NULL));
	expect_refusal(!rdma_create_event_channel());
	expect_refusal(rdma_create_id(clients, &id, NULL, RDMA_PS_TCP));
	expect_refusal(rdma_create_qp(the.listener, NULL, &qp));
}

static void use_verbs(void)
{
	struct ibv_recv_wr receive = {0}, *bad;
	struct ibv_srq_attr srq = {.srq_limit = 1};
	struct ibv_async_event event;
	struct ibv_qp_init_attr init;
	struct ibv_port_attr port;
	struct ibv_qp_attr attr;
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *context;

	expect_refusal(rig_write(rig.a, (uintptr_t)rig.data.to, rig.mr->rkey));
	expect_refusal(ibv_post_recv(rig.b, &receive, &bad) && bad == &receive);
	expect_refusal(ibv_post_srq_recv(the.srq, &receive, &bad));
	expect_refusal(ibv_post_wq_recv(the.wq, &receive, &bad));
	expect_refusal(ibv_bind_mw(rig.a, the.mw, &(struct ibv_mw_bind){0}));
	ibv_wr_start(the.qp);
	ibv_wr_send(the.qp);
	expect_refusal(ibv_wr_complete(the.qp));
	expect_refusal(ibv_poll_cq(rig.send_cq, 1, &wc) < 0);
	expect_refusal(ibv_start_poll(the.cq, &(struct ibv_poll_cq_attr){0}));
	expect_refusal(ibv_next_poll(the.cq));
	expect_refusal(ibv_req_notify_cq(rig.recv_cq, 0));
	expect_refusal(ibv_resize_cq(rig.send_cq, 1));
	expect_refusal(ibv_get_cq_event(rig.channel, &cq, &context));
	expect_refusal(ibv_get_async_event(rig.context, &event));
	expect_refusal(ibv_rereg_mr(rig.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0));
	expect_refusal(rig_move(rig.a, IBV_QPS_ERR));
	expect_refusal(ibv_query_qp(rig.a, &attr, 0, &init));
	expect_refusal(ibv_modify_srq(the.srq, &srq, IBV_SRQ_LIMIT));
	expect_refusal(ibv_query_srq(the.srq, &srq));
	expect_refusal(ibv_modify_wq(the.wq, &(struct ibv_wq_attr){0}));
	expect_refusal(ibv_query_port(rig.context, 1, &port));
}

static void use_rdmacm(void)
{
	struct rdma_cm_event *event;

	expect_refusal(rdma_get_cm_event(servers, &event));
	expect_refusal(rdma_bind_addr(the.idle, address(V4, 0)));
	expect_refusal(rdma_listen(the.idle, 0));
	expect_refusal(rdma_resolve_addr(the.idle, NULL, address(V4, PORT), 1));
	expect_refusal(rdma_resolve_route(the.idle, 1));
	expect_refusal(rdma_connect(the.idle, NULL));
	expect_refusal(rdma_accept(the.server, NULL));
	expect_refusal(rdma_reject(the.server, NULL, 0));
	expect_refusal(rdma_establish(the.client));
	expect_refusal(rdma_notify(the.server, IBV_EVENT_COMM_EST));
	expect_refusal(rdma_migrate_id(the.idle, servers));
	expect_refusal(
		rdma_set_option(the.idle, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(char){0}, 1));
}

static void call_everything(void)
{
	create_objects();
	use_verbs();
	use_rdmacm();
	clean_up();
}

TEST(other_calls_are_refused)
{
	rig_in_child(call_everything);
	assert_all_still_works();
}

static atomic_bool forking;

static void *hold_locks(void *unused)
{
	forking = true;
	while (forking) {
		rdma_notify(the.server, IBV_EVENT_COMM_EST);
		ibv_poll_cq(rig.send_cq, 1, &(struct ibv_wc){0});
		ibv_query_qp(rig.a, &(struct ibv_qp_attr){0}, 0, &(struct ibv_qp_init_attr){0});
	}
	return unused;
}

TEST(a_child_waits_for_no_lock_that_was_held_at_the_fork)
{
	pthread_mutex_t *mutexes[] = {&rig.context->mutex, &rig.b->mutex, &rig.recv_cq->mutex};
	pthread_t thread;

	for (size_t i = 0; i < sizeof(mutexes) / sizeof(mutexes[0]); i++)
		pthread_mutex_lock(mutexes[i]);
	ibv_wr_start(the.qp);
	ok(pthread_create(&thread, NULL, hold_locks, NULL));
	while (!forking)
		usleep(100);
	for (int i = 0; i < BUSY_FORKS; i++)
		rig_in_child(call_everything);
	forking = false;
	ok(pthread_join(thread, NULL));
	ibv_wr_abort(the.qp);
	for (size_t i = 0; i < sizeof(mutexes) / sizeof(mutexes[0]); i++)
		pthread_mutex_unlock(mutexes[i]);
	assert_all_still_works();
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(cleaning_up_leaves_the_parent_alone),
		CASE(exiting_leaves_the_parent_alone),
		CASE(other_calls_are_refused),
		CASE(a_child_waits_for_no_lock_that_was_held_at_the_fork),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
