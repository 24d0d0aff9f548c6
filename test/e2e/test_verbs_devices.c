/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Four devices in one process. A memif link joins ferrule0 and ferrule1. The other two are on
 * rings, whose carriers the test can drop. meson.build has their addresses.
 */

#include <arpa/inet.h>

#include <rte_ethdev.h>

#include "compat.h"
#include "rdmacm_rig.h"

#define DEVICES 4
#define PEER_V4 "192.0.2.2"
#define PEER_V6 "2001:db8::2"
#define PORT 4420

/* librdmacm's. */
static struct ibv_context **contexts;

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){fd, POLLIN}, 1, 0) == 1;
}

static void await_port(struct ibv_context *context, enum ibv_port_state wanted)
{
	struct ibv_port_attr port = {0};

	for (int i = 0; i < PATIENCE_MS && port.state != wanted; i++) {
		usleep(1000);
		ok(ibv_query_port(context, 1, &port));
	}
	assert_int_equal(port.state, wanted);
}

static int list_devices(void **state __rte_unused)
{
	int count;

	contexts = rdma_get_devices(&count);
	assert_int_equal(count, DEVICES);
	for (int i = 0; i < DEVICES; i++)
		await_port(contexts[i], IBV_PORT_ACTIVE);
	return 0;
}

static int free_devices(void **state __rte_unused)
{
	rdma_free_devices(contexts);
	return 0;
}

static void set_carrier(int device, bool up)
{
	uint16_t port;

	ok(rte_eth_dev_get_port_by_name(device == 2 ? "net_ring0" : "net_ring1", &port));
	ok(up ? rte_eth_dev_set_link_up(port) : rte_eth_dev_set_link_down(port));
	await_port(contexts[device], up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN);
}

TEST(each_port_is_a_device_with_its_own_guid_and_gids)
{
	static const char *const first_gids[DEVICES] = {
		"::ffff:" V4, "::ffff:" PEER_V4, "::ffff:198.51.100.129", "::ffff:203.0.113.2"};
	static const int gid_counts[DEVICES] = {2, 3, 2, 1};
	int count;
	struct ibv_device **list = ibv_get_device_list(&count);

	assert_int_equal(count, DEVICES);
	assert_true(list[DEVICES] == NULL && contexts[DEVICES] == NULL);
	for (int i = 0; i < DEVICES; i++) {
		struct ibv_gid_entry gids[4];
		struct ibv_device_attr attr;
		char text[INET6_ADDRSTRLEN];

		snprintf(text, sizeof(text), "ferrule%d", i);
		assert_string_equal(ibv_get_device_name(list[i]), text);
		assert_string_equal(list[i]->dev_name, text);
		assert_ptr_equal(contexts[i]->device, list[i]);
		ok(ibv_query_device(contexts[i], &attr));
		for (int j = 0; j < DEVICES; j++)
			assert_int_equal(attr.node_guid == ibv_get_device_guid(list[j]), i == j);
		assert_int_equal(ibv_query_gid_table(contexts[i], gids, 4, 0), gid_counts[i]);
		assert_string_equal(inet_ntop(AF_INET6, &gids[0].gid, text, sizeof(text)),
				    first_gids[i]);
	}
	ibv_free_device_list(list);
}

TEST(ferrule_run_allows_as_many_engines_as_a_device_does)
{
	assert_int_equal(compat_devices()->at[0].limits.max_engines, SETTINGS_MAX_ENGINES);
}

static void take_port_event(struct ibv_context *context, enum ibv_event_type type)
{
	struct ibv_async_event event;

	rig_await_readable(context->async_fd);
	ok(ibv_get_async_event(context, &event));
	ibv_ack_async_event(&event);
	assert_int_equal(event.event_type, type);
}

TEST(a_port_event_reaches_the_contexts_of_its_device_alone)
{
	struct ibv_context *bystander = ibv_open_device(contexts[2]->device);
	struct ibv_context *concerned = ibv_open_device(contexts[3]->device);

	set_carrier(3, false);
	take_port_event(concerned, IBV_EVENT_PORT_ERR);
	set_carrier(3, true);
	take_port_event(concerned, IBV_EVENT_PORT_ACTIVE);
	assert_false(is_readable(bystander->async_fd));
	ok(ibv_close_device(bystander));
	ok(ibv_close_device(concerned));
}

static void refuse_mixed_qps(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_srq_init_attr srq = {.attr = {1, 1}};
	struct ibv_qp_init_attr attrs[3];
	struct ibv_qp_init_attr own = rig_qp_attr(IBV_QPT_RC);

	attrs[0] = attrs[1] = attrs[2] = own;
	attrs[0].send_cq = cq;
	attrs[1].recv_cq = cq;
	attrs[2].srq = ibv_create_srq(pd, &srq);
	for (size_t i = 0; i < RTE_DIM(attrs); i++)
		refused(!ibv_create_qp(rig.pd, &attrs[i]), EINVAL);
	refused(!ibv_create_qp(pd, &own), EINVAL);
}

static void refuse_mixed_wqs(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_wq_init_attr attr = {.max_wr = 1, .max_sge = 1, .pd = pd, .cq = cq};
	struct ibv_wq *wq = ibv_create_wq(pd->context, &attr);

	assert_non_null(wq);
	refused(!ibv_create_wq(rig.context, &attr), EINVAL);
	attr.pd = rig.pd;
	refused(!ibv_create_wq(rig.context, &attr), EINVAL);
	refused(!ibv_create_rwq_ind_table(rig.context,
					  &(struct ibv_rwq_ind_table_init_attr){.ind_tbl = &wq}),
		EINVAL);
}

static void refuse_mixed_requests(struct ibv_pd *pd)
{
	struct ibv_mw_bind bind = {.bind_info = {ibv_reg_mr(pd, rig.data.to, 16, ALL_ACCESS),
						 (uintptr_t)rig.data.to, 16}};
	struct ibv_ah_attr path = rig_path();
	struct ibv_send_wr send = {.opcode = IBV_WR_SEND, .wr.ud.ah = ibv_create_ah(pd, &path)};
	struct ibv_qp *datagrams = rig_qp(IBV_QPT_UD, NULL);

	assert_int_equal(ibv_bind_mw(rig.a, ibv_alloc_mw(pd, IBV_MW_TYPE_1), &bind), EINVAL);
	assert_non_null(send.wr.ud.ah);
	rig_connect(datagrams, rig_qp(IBV_QPT_UD, NULL));
	assert_int_equal(rig_post(datagrams, send, rig_sge(rig.data.from, 16)), EINVAL);
	refused(ibv_rereg_mr(rig.mr, IBV_REREG_MR_CHANGE_PD, pd, NULL, 0, 0) != 0, EINVAL);
}

TEST(objects_of_two_devices_do_not_mix)
{
	struct ibv_context *other = ibv_open_device(contexts[1]->device);
	struct ibv_pd *pd = ibv_alloc_pd(other);
	struct ibv_cq *cq = ibv_create_cq(other, DEPTH, NULL, NULL, 0);

	refused(!ibv_create_cq(other, DEPTH, NULL, rig.channel, 0), EINVAL);
	refuse_mixed_qps(pd, cq);
	refuse_mixed_wqs(pd, cq);
	refuse_mixed_requests(pd);
	ok(ibv_close_device(other));
}

static struct rdma_cm_id *bound_to(const char *ip, uint16_t port)
{
	struct rdma_cm_id *id = new_id(clients);

	ok(rdma_bind_addr(id, address(ip, port)));
	return id;
}

TEST(binding_picks_the_device_that_has_the_address)
{
	struct rdma_cm_id *first = bound_to(V4, PORT), *second = bound_to(PEER_V4, PORT);
	struct ibv_qp_init_attr attr = {.cap = {2, 2, 1, 1}, .qp_type = IBV_QPT_RC};

	assert_ptr_equal(first->verbs, contexts[0]);
	assert_ptr_equal(second->verbs, contexts[1]);
	assert_ptr_equal(second->pd->context, contexts[1]);
	assert_ptr_equal(bound_to("203.0.113.2", 0)->verbs, contexts[3]);
	assert_null(bound_to("0.0.0.0", 0)->verbs);
	refused(rdma_bind_addr(new_id(clients), address("192.0.2.3", 0)), EADDRNOTAVAIL);
	refused(rdma_create_qp(second, first->pd, &attr), EINVAL);
}

TEST(ports_collide_only_where_addresses_do)
{
	struct rdma_cm_id *last = listen_on("203.0.113.2", PORT);

	refused(rdma_bind_addr(new_id(servers), address("0.0.0.0", PORT)), EADDRINUSE);
	refused(rdma_bind_addr(new_id(servers), address("203.0.113.2", PORT)), EADDRINUSE);
	ok(rdma_destroy_id(listen_on(V4, PORT)));
	ok(rdma_destroy_id(last));
	listen_on("0.0.0.0", PORT);
	refused(rdma_bind_addr(new_id(servers), address("203.0.113.2", PORT)), EADDRINUSE);
	listen_on(PEER_V6, PORT);
}

static void assert_source(const struct rdma_cm_id *id, int device, const char *ip)
{
	char text[INET_ADDRSTRLEN];

	assert_ptr_equal(id->verbs, contexts[device]);
	assert_string_equal(
		inet_ntop(AF_INET, &id->route.addr.src_sin.sin_addr, text, sizeof(text)), ip);
}

static struct rdma_cm_id *resolve_from(const char *source, const char *peer)
{
	struct rdma_cm_id *id = bound_to(source, 0);

	ok(rdma_resolve_addr(id, NULL, address(peer, PORT), 1000));
	ok(pass(clients, RDMA_CM_EVENT_ADDR_RESOLVED));
	ok(rdma_resolve_route(id, 1000));
	ok(pass(clients, RDMA_CM_EVENT_ROUTE_RESOLVED));
	return id;
}

TEST(resolving_picks_the_best_route)
{
	assert_source(resolve(PEER_V4, PORT), 1, PEER_V4);
	assert_source(resolve("192.0.2.9", PORT), 0, V4);
	assert_source(resolve("198.51.100.9", PORT), 1, "198.51.100.1");
	assert_source(resolve("198.51.100.200", PORT), 2, "198.51.100.129");
	assert_source(resolve("10.0.0.1", PORT), 3, "203.0.113.2");
	assert_source(resolve("0.0.0.0", PORT), 0, V4);
	assert_source(resolve_from("0.0.0.0", "198.51.100.200"), 2, "198.51.100.129");
	ok(rdma_resolve_addr(new_id(clients), NULL, address("2001:db8:1::1", PORT), 1000));
	assert_int_equal(pass(clients, RDMA_CM_EVENT_ADDR_ERROR), -ENETUNREACH);
}

TEST(a_source_address_fixes_the_device)
{
	struct sockaddr_in source = *(struct sockaddr_in *)address(PEER_V4, 0);
	struct rdma_cm_id *id = new_id(clients);

	ok(rdma_resolve_addr(id, (struct sockaddr *)&source, address(V4, PORT), 1000));
	ok(pass(clients, RDMA_CM_EVENT_ADDR_RESOLVED));
	assert_source(id, 1, PEER_V4);
	assert_source(resolve_from("198.51.100.1", "198.51.100.200"), 1, "198.51.100.1");
	assert_source(resolve_from("203.0.113.2", "0.0.0.0"), 3, "203.0.113.2");
	id = bound_to(V4, 0);
	ok(rdma_resolve_addr(id, NULL, address("10.0.0.1", PORT), 1000));
	assert_int_equal(pass(clients, RDMA_CM_EVENT_ADDR_ERROR), -ENETUNREACH);
}

TEST(of_equal_routes_the_port_that_is_up_wins)
{
	assert_source(resolve("203.0.113.9", PORT), 2, "203.0.113.1");
	set_carrier(2, false);
	assert_source(resolve("203.0.113.9", PORT), 3, "203.0.113.2");
	assert_source(resolve("198.51.100.200", PORT), 2, "198.51.100.129");
	set_carrier(2, true);
}

static void send_message(struct rdma_cm_id *from, struct rdma_cm_id *to)
{
	char message[] = "over the link", received[sizeof(message)] = "";
	struct ibv_mr *mr = rdma_reg_msgs(to, received, sizeof(received));
	struct ibv_wc wc;

	ok(rdma_post_recv(to, NULL, received, sizeof(received), mr));
	ok(rdma_post_send(from, NULL, message, sizeof(message), NULL,
			  IBV_SEND_INLINE | IBV_SEND_SIGNALED));
	assert_true(rdma_get_recv_comp(to, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	assert_true(rdma_get_send_comp(from, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	assert_string_equal(received, message);
	ok(rdma_dereg_mr(mr));
}

static void converse(struct rdma_cm_id *listener, const char *source, const char *peer, int device)
{
	struct rdma_cm_id *client = resolve_from(source, peer);

	add_qp(client);
	ok(rdma_connect(client, NULL));

	struct rdma_cm_event *request = await(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
	struct rdma_cm_id *server = request->id;

	assert_ptr_equal(request->listen_id, listener);
	assert_ptr_equal(server->verbs, contexts[device]);
	ok(rdma_ack_cm_event(request));
	add_qp(server);
	ok(rdma_accept(server, NULL));
	ok(pass(clients, RDMA_CM_EVENT_ESTABLISHED));
	ok(pass(servers, RDMA_CM_EVENT_ESTABLISHED));
	send_message(client, server);
	send_message(server, client);
	ok(rdma_disconnect(client));
	ok(pass(servers, RDMA_CM_EVENT_DISCONNECTED));
	rdma_destroy_ep(server);
	rdma_destroy_ep(client);
}

TEST(a_wildcard_listener_serves_every_device)
{
	struct rdma_cm_id *listener = listen_on("::", PORT);

	converse(listener, V4, PEER_V4, 1);
	converse(listener, PEER_V4, V4, 0);
	converse(listener, V6, PEER_V6, 1);
	converse(listener, "203.0.113.2", "203.0.113.2", 3);
	assert_null(listener->verbs);
}

TEST(listeners_of_two_devices_share_a_channel_and_a_port)
{
	struct rdma_cm_id *first = listen_on(V4, PORT), *second = listen_on(PEER_V4, PORT);

	converse(second, V4, PEER_V4, 1);
	converse(first, PEER_V4, V4, 0);
}

TEST(a_lookup_gives_a_path_on_the_ids_own_device)
{
	struct ibv_qp_init_attr attr = {.cap = {2, 2, 1, 1}, .qp_type = IBV_QPT_UD};
	struct rdma_cm_id *listener, *client;

	ok(rdma_create_id(servers, &listener, NULL, RDMA_PS_UDP));
	ok(rdma_bind_addr(listener, address("::", PORT)));
	ok(rdma_listen(listener, 0));
	ok(rdma_create_id(clients, &client, NULL, RDMA_PS_UDP));
	ok(rdma_bind_addr(client, address(PEER_V6, 0)));
	ok(rdma_resolve_addr(client, NULL, address(V6, PORT), 1000));
	ok(pass(clients, RDMA_CM_EVENT_ADDR_RESOLVED));
	ok(rdma_resolve_route(client, 1000));
	ok(pass(clients, RDMA_CM_EVENT_ROUTE_RESOLVED));
	ok(rdma_connect(client, NULL));

	struct rdma_cm_event *event = await(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
	struct rdma_cm_id *server = event->id;

	ok(rdma_ack_cm_event(event));
	assert_ptr_equal(server->verbs, contexts[0]);
	ok(rdma_create_qp(server, NULL, &attr));
	ok(rdma_accept(server, NULL));
	event = await(clients, RDMA_CM_EVENT_ESTABLISHED);
	assert_int_equal(event->param.ud.qp_num, server->qp->qp_num);
	assert_int_equal(event->param.ud.ah_attr.grh.sgid_index, 1);
	ok(rdma_ack_cm_event(event));
	rdma_destroy_ep(server);
}

/* Nothing restarts them, so this comes last. */
TEST(stopped_watchers_have_hung_up_and_leave_events_alone)
{
	struct fer_dev *dev = compat_devices()->at[3].dev;
	struct rdma_cm_id *listener = listen_on("203.0.113.2", PORT);
	struct fer_event event = {0};

	compat_watchers_stop();
	refused(rdma_listen(listener, 0), EINVAL);
	set_carrier(3, false);
	do {
		rig_await_readable(fer_dev_event_fd(dev));
	} while (fer_dev_poll_events(dev, &event, 1) == 0);
	assert_int_equal(event.type, FER_EVENT_LINK_DOWN);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, open_channels, close_channels)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_port_is_a_device_with_its_own_guid_and_gids),
		cmocka_unit_test(ferrule_run_allows_as_many_engines_as_a_device_does),
		cmocka_unit_test(a_port_event_reaches_the_contexts_of_its_device_alone),
		cmocka_unit_test_setup_teardown(objects_of_two_devices_do_not_mix, rig_open,
						rig_close),
		CASE(binding_picks_the_device_that_has_the_address),
		CASE(ports_collide_only_where_addresses_do),
		CASE(resolving_picks_the_best_route),
		CASE(a_source_address_fixes_the_device),
		CASE(of_equal_routes_the_port_that_is_up_wins),
		CASE(a_wildcard_listener_serves_every_device),
		CASE(listeners_of_two_devices_share_a_channel_and_a_port),
		CASE(a_lookup_gives_a_path_on_the_ids_own_device),
		CASE(stopped_watchers_have_hung_up_and_leave_events_alone),
	};

	return cmocka_run_group_tests(tests, list_devices, free_devices);
}
