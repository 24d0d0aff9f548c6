/* SPDX-License-Identifier: BSD-3-Clause */
/* Listeners, and their preallocated connections: a poll must not allocate. */
#include "base/error.h"
#include "cm/conn.h"
#include "net/ip.h"

enum {
	FIRST_FREE_PORT = 0x8000
};

static uint32_t port_key(uint16_t port, bool datagram)
{
	return (uint32_t)datagram << 16 | port;
}

struct listener *listener_find(struct cm *cm, const struct fer_ip *ip, uint16_t port, bool datagram)
{
	struct index_entry *entry = index_find(&cm->listeners, ip, port_key(port, datagram));

	if (!entry)
		entry = index_find(&cm->listeners, NULL, port_key(port, datagram));
	return entry ? container_of(entry, struct listener, by_port) : NULL;
}

struct conn *listener_take(struct listener *listener)
{
	struct conn *conn = TAILQ_FIRST(&listener->spares);

	if (!conn && listener->backlog_slots < listener->backlog)
		event_queue_raise(&listener->id.channel->events, &listener->id.node,
				  1U << CM_REFILL);
	if (!conn || listener->half_open >= listener->backlog + CM_MAX_HALF_OPEN)
		return NULL;
	TAILQ_REMOVE(&listener->spares, conn, member);
	TAILQ_INSERT_TAIL(&listener->children, conn, member);
	conn->listener = listener;
	conn->id.channel = listener->id.channel;
	conn->id.datagram = listener->id.datagram;
	conn->passive = conn->in_backlog = true;
	listener->cm->objects++;
	return conn;
}

bool listener_add_spares(struct listener *listener)
{
	for (; listener->backlog_slots < listener->backlog; listener->backlog_slots++) {
		struct conn *conn = conn_alloc(listener->cm);

		if (!conn)
			return false;
		TAILQ_INSERT_HEAD(&listener->spares, conn, member);
	}
	return true;
}

void listener_refill(struct conn *conn)
{
	if (!conn->listener || !conn->in_backlog || conn->state == CONN_REQ_RECEIVED)
		return;
	conn->in_backlog = false;
	conn->listener->backlog_slots--;
	listener_add_spares(conn->listener);
}

void listener_unlink(struct conn *conn)
{
	if (!conn->listener)
		return;
	listener_refill(conn);
	TAILQ_REMOVE(&conn->listener->children, conn, member);
	conn->listener = NULL;
}

/* `ip` is NULL for all addresses. */
static bool port_taken(struct cm *cm, const struct fer_ip *ip, uint16_t port, bool datagram)
{
	return ip ? listener_find(cm, ip, port, datagram) != NULL
		  : index_find_number(&cm->listeners, port_key(port, datagram)) != NULL;
}

static int choose_port(struct cm *cm, const struct fer_ip *ip, uint16_t port, bool datagram)
{
	if (port && port_taken(cm, ip, port, datagram))
		return refuse(EADDRINUSE, "port %u already has a listener", port);
	if (port)
		return port;

	const uint32_t start = random_draw(cm->random);

	for (uint32_t i = 0; i < FIRST_FREE_PORT; i++) {
		port = (uint16_t)(FIRST_FREE_PORT | (start + i));
		if (!port_taken(cm, ip, port, datagram))
			return port;
	}
	return refuse(EADDRINUSE, "every port from %d up has a listener", FIRST_FREE_PORT);
}

int listener_create(struct cm *cm, const struct fer_cm_listen_opts *opts, struct listener **result)
{
	const struct fer_ip *ip = ip_is_none(&opts->ip) ? NULL : &opts->ip;
	const bool datagram = opts->type == FER_QP_UD;

	if (ip && net_check_own(cm->net, ip) < 0)
		return -EADDRNOTAVAIL;

	const int port = choose_port(cm, ip, opts->port, datagram);

	if (port < 0)
		return port;

	struct listener *listener = heap_alloc(&cm->heap, sizeof(*listener), "a listener");

	if (!listener)
		return -ENOMEM;
	listener->id =
		(struct fer_cm_id){.context = opts->context, .listens = true, .datagram = datagram};
	listener->cm = cm;
	listener->backlog = opts->backlog;
	TAILQ_INIT(&listener->spares);
	TAILQ_INIT(&listener->children);
	index_insert(&cm->listeners, &listener->by_port, ip, port_key((uint16_t)port, datagram));
	cm->objects++;
	if (!listener_add_spares(listener)) {
		listener_destroy(listener);
		return -ENOMEM;
	}
	*result = listener;
	return 0;
}

void listener_destroy(struct listener *listener)
{
	struct cm *cm = listener->cm;
	struct conn *conn, *next;

	for (conn = TAILQ_FIRST(&listener->children); conn; conn = next) {
		next = TAILQ_NEXT(conn, member);
		conn->listener = NULL;
		if (!conn->reported)
			conn_release(conn);
	}
	for (conn = TAILQ_FIRST(&listener->spares); conn; conn = next) {
		next = TAILQ_NEXT(conn, member);
		conn_free(conn);
	}
	index_remove(&cm->listeners, &listener->by_port);
	cm->objects--;
	heap_free(&cm->heap, listener, sizeof(*listener));
}
