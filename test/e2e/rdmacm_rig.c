/* SPDX-License-Identifier: BSD-3-Clause */
/* What the tests of the drop-in librdmacm share: two channels, and the steps of a connection. */

#include "rdmacm_rig.h"

#include <arpa/inet.h>

struct rdma_event_channel *servers, *clients;

int open_channels(void **state __attribute__((unused)))
{
	servers = rdma_create_event_channel();
	clients = rdma_create_event_channel();
	return servers == NULL || clients == NULL;
}

int close_channels(void **state __attribute__((unused)))
{
	rdma_destroy_event_channel(servers);
	rdma_destroy_event_channel(clients);
	return 0;
}

struct sockaddr *address(const char *ip, uint16_t port)
{
	static struct sockaddr_in v4 = {.sin_family = AF_INET};
	static struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};

	v4.sin_port = v6.sin6_port = htons(port);
	if (inet_pton(AF_INET6, ip, &v6.sin6_addr) == 1)
		return (struct sockaddr *)&v6;
	assert_int_equal(inet_pton(AF_INET, ip, &v4.sin_addr), 1);
	return (struct sockaddr *)&v4;
}

struct rdma_cm_event *await(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	rig_await_readable(channel->fd);
	ok(rdma_get_cm_event(channel, &event));
	assert_string_equal(rdma_event_str(event->event), rdma_event_str(type));
	return event;
}

int pass(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event = await(channel, type);
	int status = event->status;

	ok(rdma_ack_cm_event(event));
	return status;
}

struct rdma_cm_id *new_id(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id;

	ok(rdma_create_id(channel, &id, channel, RDMA_PS_TCP));
	return id;
}

struct rdma_cm_id *listen_on(const char *ip, uint16_t port)
{
	struct rdma_cm_id *id = new_id(servers);

	ok(rdma_bind_addr(id, address(ip, port)));
	ok(rdma_listen(id, 0));
	return id;
}

void add_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = {.cap = {2, 2, 1, 1, 16}, .qp_type = IBV_QPT_RC};

	ok(rdma_create_qp(id, NULL, &attr));
}

struct rdma_cm_id *resolve(const char *ip, uint16_t port)
{
	struct rdma_cm_id *id = new_id(clients);

	ok(rdma_resolve_addr(id, NULL, address(ip, port), 1000));
	ok(pass(clients, RDMA_CM_EVENT_ADDR_RESOLVED));
	ok(rdma_resolve_route(id, 1000));
	ok(pass(clients, RDMA_CM_EVENT_ROUTE_RESOLVED));
	return id;
}

struct rdma_cm_id *dial(const char *ip, uint16_t port, struct rdma_conn_param *param)
{
	struct rdma_cm_id *id = resolve(ip, port);

	add_qp(id);
	ok(rdma_connect(id, param));
	return id;
}
