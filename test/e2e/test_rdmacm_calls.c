/* SPDX-License-Identifier: BSD-3-Clause */
/* The drop-in librdmacm, in what Debian's programs leave untried. Both ends are on one device. */

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>

#include <rdma/rdma_verbs.h>
#include <rdma/rsocket.h>

#include "rdmacm_rig.h"

#define NO_LISTENER 8
#define BY_APPLICATION 28
#define BACKLOG 1024

TEST(a_connection_carries_its_data_addresses_and_depths)
{
	struct rdma_cm_id *listener = listen_on("::", 0);
	struct rdma_conn_param ask = {"hello", 6, .responder_resources = 3, .initiator_depth = 5};
	struct rdma_cm_id *client = dial(V6, ntohs(rdma_get_src_port(listener)), &ask);
	struct rdma_cm_event *event = await(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
	struct rdma_conn_param answer = event->param.conn;
	struct rdma_cm_id *server = event->id;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_true(event->listen_id == listener && server->context == servers);
	assert_string_equal(answer.private_data, "hello");
	assert_true(answer.responder_resources == 5 && answer.initiator_depth == 3);
	assert_memory_equal(rdma_get_peer_addr(server),
			    address(V6, ntohs(rdma_get_src_port(client))),
			    sizeof(struct sockaddr_in6));
	add_qp(server);
	answer.private_data = "welcome";
	answer.private_data_len = 8;
	ok(rdma_accept(server, &answer));
	ok(rdma_ack_cm_event(event));

	event = await(clients, RDMA_CM_EVENT_ESTABLISHED);
	assert_string_equal(event->param.conn.private_data, "welcome");
	assert_int_equal(client->qp->state, IBV_QPS_RTS);
	ok(rdma_ack_cm_event(event));
	ok(pass(servers, RDMA_CM_EVENT_ESTABLISHED));
	ok(ibv_query_qp(client->qp, &attr, IBV_QP_DEST_QPN, &init));
	assert_true(attr.dest_qp_num == server->qp->qp_num && attr.max_rd_atomic == 5);
	ok(ibv_modify_qp(client->qp, &attr, IBV_QP_MIN_RNR_TIMER));

	ok(rdma_disconnect(client));
	ok(pass(servers, RDMA_CM_EVENT_DISCONNECTED));
	ok(rdma_disconnect(server));
	ok(pass(clients, RDMA_CM_EVENT_DISCONNECTED));
	rdma_destroy_ep(client);
	rdma_destroy_ep(server);
	ok(rdma_destroy_id(listener));
}

/* Linux's RNR delay is 655 ms, the code 0, so programs take a few retries for a long time. */
TEST(a_limited_rnr_count_gets_the_delay_of_linux)
{
	struct rdma_conn_param limited = {.rnr_retry_count = 3}, endless = {.rnr_retry_count = 7};
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr ours, theirs;

	listen_on(V4, 7000);

	struct rdma_cm_id *client = dial(V4, 7000, &limited);
	struct rdma_cm_event *event = await(servers, RDMA_CM_EVENT_CONNECT_REQUEST);

	add_qp(event->id);
	ok(rdma_accept(event->id, &endless));
	ok(pass(clients, RDMA_CM_EVENT_ESTABLISHED));
	ok(ibv_query_qp(client->qp, &ours, IBV_QP_MIN_RNR_TIMER, &init));
	ok(ibv_query_qp(event->id->qp, &theirs, IBV_QP_MIN_RNR_TIMER, &init));
	ok(rdma_ack_cm_event(event));
	assert_true(theirs.rnr_retry == 3 && ours.min_rnr_timer == 0);
	assert_true(ours.rnr_retry == 7 && theirs.min_rnr_timer != 0);
}

TEST(refusals_say_why)
{
	listen_on("0.0.0.0", 7000);
	dial(V6, 7000, NULL);
	assert_int_equal(pass(clients, RDMA_CM_EVENT_REJECTED), NO_LISTENER);

	dial(V4, 7000, NULL);

	struct rdma_cm_event *event = await(servers, RDMA_CM_EVENT_CONNECT_REQUEST);

	ok(rdma_reject(event->id, "busy", 5));
	ok(rdma_destroy_id(event->id));
	ok(rdma_ack_cm_event(event));
	event = await(clients, RDMA_CM_EVENT_REJECTED);
	assert_int_equal(event->status, BY_APPLICATION);
	assert_string_equal(event->param.conn.private_data, "busy");
	ok(rdma_ack_cm_event(event));

	ok(rdma_resolve_addr(new_id(clients), NULL, address("198.51.100.1", 1), 1000));
	assert_int_equal(pass(clients, RDMA_CM_EVENT_ADDR_ERROR), -ENETUNREACH);
	refused(rdma_connect(new_id(clients), NULL) == -1, EINVAL);
}

TEST(requests_beyond_the_backlog_are_not_refused)
{
	struct rdma_cm_id *listener = new_id(servers);

	ok(rdma_bind_addr(listener, address(V4, 7000)));
	ok(rdma_listen(listener, 1));
	for (int i = 0; i < 3; i++) {
		struct pollfd either[] = {{servers->fd, POLLIN}, {clients->fd, POLLIN}};

		dial(V4, 7000, NULL);
		assert_int_equal(poll(either, 2, PATIENCE_MS), 1);
		ok(either[1].revents);
		ok(pass(servers, RDMA_CM_EVENT_CONNECT_REQUEST));
	}
}

static void reject_next_request(void)
{
	struct rdma_cm_event *event = await(servers, RDMA_CM_EVENT_CONNECT_REQUEST);

	ok(rdma_reject(event->id, NULL, 0));
	ok(rdma_ack_cm_event(event));
}

TEST(requests_beyond_the_largest_backlog_wait_for_room)
{
	const int count = BACKLOG + 8;
	struct ibv_context *context = listen_on(V4, 7000)->verbs;
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr attr = {.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC};

	for (int i = 0; i < count; i++) {
		struct rdma_cm_id *id = resolve(V4, 7000);

		ok(rdma_create_qp(id, NULL, &attr));
		ok(rdma_connect(id, NULL));
	}
	/* This answer shows that the requests before it have all arrived. */
	dial(V4, 7001, NULL);
	assert_int_equal(pass(clients, RDMA_CM_EVENT_REJECTED), NO_LISTENER);
	for (int i = 0; i < count; i++)
		reject_next_request();
	for (int i = 0; i < count; i++)
		assert_int_equal(pass(clients, RDMA_CM_EVENT_REJECTED), BY_APPLICATION);
}

/* A program that takes back its buffers waits for the flush. */
TEST(a_rejection_or_a_disconnection_flushes_a_qp_that_never_connected)
{
	struct rdma_cm_id *client = dial(V4, 7000, NULL);

	ok(rdma_post_recvv(client, NULL, NULL, 0));
	pass(clients, RDMA_CM_EVENT_REJECTED);
	assert_int_equal(client->qp->state, IBV_QPS_ERR);
	rig_await(client->recv_cq, IBV_WC_WR_FLUSH_ERR);

	listen_on(V4, 7000);
	client = dial(V4, 7000, NULL);
	ok(rdma_post_recvv(client, NULL, NULL, 0));
	rdma_disconnect(client);
	assert_int_equal(client->qp->state, IBV_QPS_ERR);
	rig_await(client->recv_cq, IBV_WC_WR_FLUSH_ERR);
}

TEST(ports_are_held_from_the_bind)
{
	struct rdma_cm_id *first = new_id(servers), *second = new_id(servers);

	ok(rdma_bind_addr(first, address(V4, 7000)));
	assert_non_null(first->verbs);
	refused(rdma_bind_addr(second, address("192.0.2.99", 7000)) == -1, EADDRNOTAVAIL);
	refused(rdma_bind_addr(second, address("::", 7000)) == -1, EADDRINUSE);
	ok(rdma_set_option(second, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &(int){1}, sizeof(int)));
	ok(rdma_bind_addr(second, address("::", 7000)));
	ok(rdma_listen(first, 1));
	ok(rdma_listen(second, 1));
	ok(rdma_destroy_id(first));
	listen_on("0.0.0.0", 7000);
}

static struct rdma_cm_id *set_reuse(struct rdma_cm_id *id, int on)
{
	ok(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &on, sizeof(on)));
	return id;
}

TEST(a_port_is_shared_while_all_agree_and_none_listens)
{
	struct rdma_cm_id *first = set_reuse(new_id(servers), 1), *second = new_id(servers);

	ok(rdma_bind_addr(first, address(V4, 7000)));
	refused(rdma_bind_addr(second, address(V4, 7000)) == -1, EADDRINUSE);
	set_reuse(first, 0);
	refused(rdma_bind_addr(set_reuse(second, 1), address(V4, 7000)) == -1, EADDRINUSE);
	set_reuse(first, 1);
	ok(rdma_bind_addr(second, address(V4, 7000)));
	ok(rdma_destroy_id(second));
	ok(rdma_listen(first, 1));
	refused(rdma_bind_addr(set_reuse(new_id(servers), 1), address(V4, 7000)) == -1, EADDRINUSE);
}

TEST(unread_requests_follow_their_listener)
{
	struct rdma_event_channel *other = rdma_create_event_channel();
	struct rdma_cm_id *listener = listen_on(V4, 7000);
	struct rdma_cm_event *event;

	dial(V4, 7000, NULL);
	rig_await_readable(servers->fd);
	ok(rdma_migrate_id(listener, other));
	ok(fcntl(servers->fd, F_SETFL, O_NONBLOCK));
	refused(rdma_get_cm_event(servers, &event) == -1, EAGAIN);
	rig_await_readable(other->fd);
	ok(rdma_destroy_id(listener));
	ok(poll(&(struct pollfd){other->fd, POLLIN}, 1, 0));
	pass(clients, RDMA_CM_EVENT_REJECTED);
	rdma_destroy_event_channel(other);
}

static atomic_bool destroyed;

static void *destroy(void *id)
{
	destroyed = rdma_destroy_id(id) == 0;
	return NULL;
}

/* The thread that handles the request may still follow `listen_id`. */
TEST(a_listener_lasts_until_its_requests_are_acknowledged)
{
	struct rdma_cm_id *listener = listen_on(V4, 7000);
	pthread_t destroyer;

	dial(V4, 7000, NULL);

	struct rdma_cm_event *event = await(servers, RDMA_CM_EVENT_CONNECT_REQUEST);

	ok(pthread_create(&destroyer, NULL, destroy, listener));
	usleep(50000);
	assert_false(destroyed);
	assert_ptr_equal(event->listen_id->context, servers);
	ok(rdma_ack_cm_event(event));
	ok(pthread_join(destroyer, NULL));
	assert_true(destroyed);
}

static struct rdma_cm_id *endpoint(int flags)
{
	struct ibv_qp_init_attr attr = {.cap = {1, 1, 1, 1, 16}, .sq_sig_all = 1};
	struct rdma_addrinfo *info;
	struct rdma_cm_id *id;

	ok(rdma_getaddrinfo(V4, "7000", &(struct rdma_addrinfo){.ai_flags = flags}, &info));
	ok(rdma_create_ep(&id, info, NULL, &attr));
	rdma_freeaddrinfo(info);
	return id;
}

/* Returns NULL if all went well. */
static void *greet(void *listener)
{
	char text[] = "greetings";
	struct rdma_cm_id *id;
	struct ibv_wc wc;

	if (rdma_get_request(listener, &id) != 0 || rdma_accept(id, NULL) != 0 ||
	    rdma_post_send(id, NULL, text, sizeof(text), NULL, IBV_SEND_INLINE) != 0 ||
	    rdma_get_send_comp(id, &wc) != 1 || rdma_disconnect(id) != 0)
		return listener;
	rdma_destroy_ep(id);
	return NULL;
}

TEST(synchronous_endpoints_wait_for_each_step)
{
	struct rdma_cm_id *listener = endpoint(RAI_PASSIVE), *client = endpoint(0);
	char text[16] = "";
	pthread_t server;
	struct ibv_wc wc;
	void *failed;

	refused(rdma_connect(client, NULL) == -1, ECONNREFUSED);
	/* No event is to come, so it must not wait for one. */
	ok(fcntl(client->channel->fd, F_SETFL, O_NONBLOCK));
	ok(rdma_disconnect(client));
	rdma_destroy_ep(client);

	client = endpoint(0);

	struct ibv_mr *mr = rdma_reg_msgs(client, text, sizeof(text));

	ok(rdma_listen(listener, 1));
	ok(pthread_create(&server, NULL, greet, listener));
	ok(rdma_post_recv(client, NULL, text, sizeof(text), mr));
	ok(rdma_connect(client, NULL));
	assert_int_equal(rdma_get_recv_comp(client, &wc), 1);
	assert_string_equal(text, "greetings");
	ok(pthread_join(server, &failed));
	assert_null(failed);
	ok(rdma_disconnect(client));
	ok(rdma_dereg_mr(mr));
	rdma_destroy_ep(client);
	rdma_destroy_ep(listener);
}

TEST(what_is_not_offered_is_refused)
{
	struct rdma_cm_id *id = new_id(clients);

	refused(rdma_join_multicast(id, address("239.0.0.1", 0), NULL) == -1, EOPNOTSUPP);
	refused(rdma_create_id(clients, &id, NULL, RDMA_PS_IB) == -1, EOPNOTSUPP);
	refused(rsocket(AF_INET, SOCK_STREAM, 0) == -1, EOPNOTSUPP);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, open_channels, close_channels)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(a_connection_carries_its_data_addresses_and_depths),
		CASE(a_limited_rnr_count_gets_the_delay_of_linux),
		CASE(refusals_say_why),
		CASE(requests_beyond_the_backlog_are_not_refused),
		CASE(requests_beyond_the_largest_backlog_wait_for_room),
		CASE(a_rejection_or_a_disconnection_flushes_a_qp_that_never_connected),
		CASE(ports_are_held_from_the_bind),
		CASE(a_port_is_shared_while_all_agree_and_none_listens),
		CASE(unread_requests_follow_their_listener),
		CASE(a_listener_lasts_until_its_requests_are_acknowledged),
		CASE(synchronous_endpoints_wait_for_each_step),
		CASE(what_is_not_offered_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
