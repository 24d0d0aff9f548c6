/* SPDX-License-Identifier: BSD-3-Clause */
/* The rping protocol: connections, and the two sides of each ping. */

#include "rping.h"

#include <endian.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include <rte_common.h>

enum {
	MAX_CLIENTS = 1024,
	/* With a peer that keeps to the protocol, only a few requests are outstanding. */
	QUEUE_DEPTH = 16,
};

/* Every SEND, big-endian: a client's offer of a buffer. From the server it only means "go on". */
struct offer {
	uint64_t addr;
	uint32_t rkey;
	uint32_t size;
};

/* A ping has two halves, and a server is busy in each until its READ or WRITE has ended. */
enum phase {
	SOURCE,
	SINK,
	BUSY,
	CLOSING,
};

struct connection {
	LIST_ENTRY(connection) entry;
	struct rping *rping;
	struct fer_ip peer;
	struct fer_pd *pd; /* Its own, so that no client can use another's keys. */
	struct fer_cq *cq;
	struct fer_qp *qp;
	struct fer_cm_id *id;
	struct fer_mr *inbox_mr, *source_mr, *sink_mr;
	enum phase phase;
	bool ended;
	char error[FER_TEXT_MAX];
	struct offer inbox;
	char source[RPING_MAX_SIZE + 1], sink[RPING_MAX_SIZE + 1];
};

struct rping {
	struct rping_opts opts;
	struct fer_dev *dev;
	struct fer_cm_channel *channel;
	struct fer_cm_id *listener;
	LIST_HEAD(, connection) connections;
	unsigned int open, next_engine;
	uint64_t pings;
	enum rping_state state;
	char error[FER_TEXT_MAX];
};

/* The first cause stands: what follows it is only its effect. */
__rte_format_printf(2, 3) static void fail(struct connection *conn, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (!conn->ended)
		vsnprintf(conn->error, sizeof(conn->error), format, args);
	va_end(args);
	conn->ended = true;
}

static void check_posted(struct connection *conn, int taken)
{
	if (taken != 1)
		fail(conn, "%s", taken < 0 ? fer_last_error() : "the peer does not wait its turn");
}

static void await_message(struct connection *conn)
{
	struct fer_sge sge = {(uintptr_t)&conn->inbox, sizeof(conn->inbox),
			      fer_mr_lkey(conn->inbox_mr)};

	check_posted(conn,
		     fer_post_recv(conn->qp, &(struct fer_recv_wr){.sge = &sge, .num_sge = 1}, 1));
}

static void send_message(struct connection *conn, enum phase next, struct offer offer)
{
	struct fer_sge sge = {.addr = (uintptr_t)&offer, .length = sizeof(offer)};
	struct fer_send_wr wr = {
		.op = FER_OP_SEND, .sge = &sge, .num_sge = 1, .flags = FER_SEND_INLINE};

	conn->phase = next;
	check_posted(conn, fer_post_send(conn->qp, &wr, 1));
}

static void client_offer(struct connection *conn, enum phase phase, const char *buffer,
			 const struct fer_mr *mr)
{
	send_message(conn, phase,
		     (struct offer){htobe64((uintptr_t)buffer), htobe32(fer_mr_rkey(mr)),
				    htobe32(conn->rping->opts.size)});
}

/* The text is a label and then the characters from 'A' to 'z', one further on each time. */
static void client_start_ping(struct connection *conn)
{
	const unsigned int letters = 'z' - 'A' + 1;
	uint64_t number = conn->rping->pings;
	uint32_t size = conn->rping->opts.size;
	uint32_t label = snprintf(conn->source, size, "rdma-ping-%" PRIu64 ": ", number);

	for (uint32_t i = label; i < size - 1; i++)
		conn->source[i] = (char)('A' + (number + i - label) % letters);
	conn->source[size - 1] = '\0';
	client_offer(conn, SOURCE, conn->source, conn->source_mr);
}

static void count_ping(struct rping *rping, const char *text)
{
	rping->pings++;
	if (rping->opts.on_ping)
		rping->opts.on_ping(rping->opts.arg, text);
}

static void client_go_on(struct connection *conn)
{
	struct rping *rping = conn->rping;

	if (conn->phase == SOURCE) {
		client_offer(conn, SINK, conn->sink, conn->sink_mr);
		return;
	}
	if (rping->opts.validate && memcmp(conn->source, conn->sink, rping->opts.size) != 0) {
		fail(conn, "ping %" PRIu64 " came back with other data", rping->pings);
		return;
	}
	count_ping(rping, conn->sink);
	if (rping->pings != rping->opts.count) {
		client_start_ping(conn);
		return;
	}
	conn->phase = CLOSING;
	if (fer_cm_disconnect(conn->id) != 0)
		fail(conn, "%s", fer_last_error());
}

static void server_take_offer(struct connection *conn, const struct offer *offer)
{
	uint32_t size = be32toh(offer->size);
	struct fer_sge sge = {(uintptr_t)conn->source, size, fer_mr_lkey(conn->source_mr)};
	struct fer_send_wr wr = {
		.op = conn->phase == SOURCE ? FER_OP_READ : FER_OP_WRITE,
		.sge = &sge,
		.num_sge = 1,
		.flags = FER_SEND_SIGNALED,
		.remote = {.addr = be64toh(offer->addr), .rkey = be32toh(offer->rkey)},
	};

	if (conn->phase == BUSY || size > RPING_MAX_SIZE) {
		fail(conn, "the client offered %" PRIu32 " bytes, %s", size,
		     conn->phase == BUSY ? "out of turn" : "which is more than rping takes");
		return;
	}
	if (conn->phase == SOURCE)
		conn->source[size] = '\0';
	else
		sge.length = RTE_MIN(size, strlen(conn->source) + 1);
	conn->phase = BUSY;
	check_posted(conn, fer_post_send(conn->qp, &wr, 1));
}

static void on_message(struct connection *conn, uint32_t length)
{
	if (length != sizeof(struct offer)) {
		fail(conn, "the peer sent %" PRIu32 " bytes, which is no rping message", length);
		return;
	}

	struct offer offer = conn->inbox;

	/* Linux's rping does not retry after an RNR NAK, so the next receive goes first. */
	await_message(conn);
	if (conn->rping->opts.server)
		server_take_offer(conn, &offer);
	else
		client_go_on(conn);
}

/* Returns whether the QP failed by itself, and not because a disconnection flushed it. */
static bool explain_failure(struct connection *conn)
{
	struct fer_qp_failure why;

	if (fer_qp_why(conn->qp, &why, sizeof(why)) != 0 || !why.failed ||
	    why.status == FER_STATUS_FLUSHED)
		return false;
	fail(conn, "%s", why.text);
	return true;
}

static void reap(struct connection *conn)
{
	struct fer_wc wc;

	while (!conn->ended && conn->phase != CLOSING && fer_cq_poll(conn->cq, &wc, 1) == 1) {
		if (wc.status != FER_STATUS_SUCCESS) {
			if (!explain_failure(conn) && wc.status != FER_STATUS_FLUSHED)
				fail(conn, "%s", fer_status_name(wc.status));
		} else if (wc.op == FER_OP_RECV) {
			on_message(conn, wc.length);
		} else if (wc.op == FER_OP_READ) {
			send_message(conn, SINK, (struct offer){0});
		} else if (wc.op == FER_OP_WRITE) {
			count_ping(conn->rping, conn->source);
			send_message(conn, SOURCE, (struct offer){0});
		}
	}
}

static int create_objects(struct connection *conn, struct fer_engine *engine)
{
	bool server = conn->rping->opts.server;
	uint32_t size = server ? RPING_MAX_SIZE : conn->rping->opts.size;
	struct fer_cq_opts cq_opts;
	struct fer_qp_opts qp_opts;

	fer_cq_opts_init(&cq_opts, sizeof(cq_opts));
	cq_opts.depth = 2 * QUEUE_DEPTH;
	if (fer_pd_create(conn->rping->dev, 0, &conn->pd) ||
	    fer_cq_create(engine, &cq_opts, &conn->cq) ||
	    fer_mr_register(conn->pd, &conn->inbox, sizeof(conn->inbox), FER_ACCESS_LOCAL_WRITE,
			    &conn->inbox_mr) ||
	    fer_mr_register(conn->pd, conn->source, size,
			    server ? FER_ACCESS_LOCAL_WRITE : FER_ACCESS_REMOTE_READ,
			    &conn->source_mr))
		return -1;
	if (!server &&
	    fer_mr_register(conn->pd, conn->sink, size,
			    FER_ACCESS_LOCAL_WRITE | FER_ACCESS_REMOTE_WRITE, &conn->sink_mr))
		return -1;

	fer_qp_opts_init(&qp_opts, sizeof(qp_opts));
	qp_opts.send_cq = conn->cq;
	qp_opts.sq_depth = qp_opts.rq_depth = QUEUE_DEPTH;
	return fer_qp_create(conn->pd, &qp_opts, &conn->qp);
}

/* Connections take the device's engines in turn. A failure shows as a connection that has ended. */
static struct connection *open_connection(struct rping *rping)
{
	struct connection *conn = calloc(1, sizeof(*conn));

	if (!conn)
		return NULL;
	conn->rping = rping;
	LIST_INSERT_HEAD(&rping->connections, conn, entry);
	rping->open++;
	if (!fer_dev_engine(rping->dev, rping->next_engine))
		rping->next_engine = 0;
	if (create_objects(conn, fer_dev_engine(rping->dev, rping->next_engine++)) != 0)
		fail(conn, "%s", fer_last_error());
	else
		await_message(conn);
	return conn;
}

static void close_connection(struct connection *conn)
{
	struct fer_mr *regions[] = {conn->inbox_mr, conn->source_mr, conn->sink_mr};

	if (conn->id)
		fer_cm_destroy(conn->id);
	if (conn->qp)
		fer_qp_destroy(conn->qp);
	for (size_t i = 0; i < RTE_DIM(regions); i++)
		if (regions[i])
			fer_mr_deregister(regions[i]);
	if (conn->cq)
		fer_cq_destroy(conn->cq);
	if (conn->pd)
		fer_pd_destroy(conn->pd);
	conn->rping->open--;
	LIST_REMOVE(conn, entry);
	free(conn);
}

static void stop(struct rping *rping, const char *error)
{
	rping->state = error ? RPING_FAILED : RPING_DONE;
	snprintf(rping->error, sizeof(rping->error), "%s", error ? error : "");
}

static struct fer_cm_opts cm_opts(struct connection *conn)
{
	struct fer_cm_opts opts;

	fer_cm_opts_init(&opts, sizeof(opts));
	opts.context = conn;
	if (conn->rping->opts.mtu)
		opts.mtu = conn->rping->opts.mtu;
	return opts;
}

static void accept_client(struct rping *rping, struct fer_cm_id *id)
{
	bool room = rping->open < (rping->opts.persistent ? MAX_CLIENTS : 1);
	struct connection *conn = room ? open_connection(rping) : NULL;
	struct fer_cm_opts opts;
	struct fer_cm_info info;

	if (!conn) {
		fer_cm_destroy(id);
		return;
	}
	conn->id = id;
	if (fer_cm_query(id, &info, sizeof(info)) == 0)
		conn->peer = info.peer;
	opts = cm_opts(conn);
	if (!conn->ended && fer_cm_accept(id, conn->qp, &opts) != 0)
		fail(conn, "%s", fer_last_error());
}

static void on_event(struct connection *conn, const struct fer_cm_event *event)
{
	bool client = !conn->rping->opts.server;

	switch (event->type) {
	case FER_CM_ESTABLISHED:
		if (client)
			client_start_ping(conn);
		break;
	case FER_CM_REJECTED:
		if (event->reason == FER_CM_REJECT_NO_LISTENER)
			fail(conn, "nobody listens on port %u", conn->rping->opts.port);
		else
			fail(conn, "the peer refused the connection, with reason %" PRIu32,
			     event->reason);
		break;
	case FER_CM_UNREACHABLE:
		fail(conn, "the peer does not answer");
		break;
	case FER_CM_DISCONNECTED:
		if (conn->phase != CLOSING && !explain_failure(conn)) {
			if (client)
				fail(conn, "the server disconnected");
			else if (conn->phase != SOURCE)
				fail(conn, "the client disconnected in the middle of a ping");
		}
		conn->ended = true;
		break;
	default:
		break;
	}
}

enum rping_state rping_step(struct rping *rping)
{
	struct connection *conn, *next;
	struct fer_cm_event event;

	if (rping->state != RPING_RUNNING)
		return rping->state;
	while (fer_cm_poll(rping->channel, &event, 1) == 1) {
		if (event.type == FER_CM_REQUEST)
			accept_client(rping, event.id);
		else if (event.context)
			on_event(event.context, &event);
	}
	for (conn = LIST_FIRST(&rping->connections); conn; conn = next) {
		next = LIST_NEXT(conn, entry);
		reap(conn);
		if (!conn->ended)
			continue;

		const char *error = conn->error[0] ? conn->error : NULL;

		if (rping->opts.on_end)
			rping->opts.on_end(rping->opts.arg, &conn->peer, error);
		if (!rping->opts.server || !rping->opts.persistent)
			stop(rping, error);
		close_connection(conn);
	}
	return rping->state;
}

static void start_server(struct rping *rping)
{
	struct fer_cm_listen_opts opts;

	fer_cm_listen_opts_init(&opts, sizeof(opts));
	opts.ip = rping->opts.ip;
	opts.port = rping->opts.port;
	if (fer_cm_listen(rping->channel, &opts, &rping->listener) != 0)
		stop(rping, fer_last_error());
}

static void start_client(struct rping *rping)
{
	struct fer_cm_opts opts;

	if (rping->opts.size < RPING_MIN_SIZE || rping->opts.size > RPING_MAX_SIZE) {
		stop(rping, "a ping has from 23 to 65535 bytes");
		return;
	}

	struct connection *conn = open_connection(rping);

	if (!conn) {
		stop(rping, "no memory for a connection");
		return;
	}
	opts = cm_opts(conn);
	opts.path.peer = conn->peer = rping->opts.ip;
	opts.path.source = rping->opts.source;
	opts.port = rping->opts.port;
	if (!conn->ended && fer_cm_connect(rping->channel, conn->qp, &opts, &conn->id) != 0)
		fail(conn, "%s", fer_last_error());
}

struct rping *rping_create(struct fer_dev *dev, const struct rping_opts *opts)
{
	struct rping *rping = calloc(1, sizeof(*rping));

	if (!rping)
		return NULL;
	rping->dev = dev;
	rping->opts = *opts;
	if (fer_cm_channel_create(dev, &rping->channel) != 0)
		stop(rping, fer_last_error());
	else if (opts->server)
		start_server(rping);
	else
		start_client(rping);
	return rping;
}

uint64_t rping_count(const struct rping *rping)
{
	return rping->pings;
}

const char *rping_error(const struct rping *rping)
{
	return rping->error;
}

void rping_destroy(struct rping *rping)
{
	struct connection *next;

	if (!rping)
		return;
	for (struct connection *conn = LIST_FIRST(&rping->connections); conn; conn = next) {
		next = LIST_NEXT(conn, entry);
		close_connection(conn);
	}
	if (rping->listener)
		fer_cm_destroy(rping->listener);
	if (rping->channel)
		fer_cm_channel_destroy(rping->channel);
	free(rping);
}
