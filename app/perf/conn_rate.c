/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * conn-rate: creates QPs and connects them through the connection manager until all are up, then
 * disconnects and destroys them. Afterwards both devices must hold what they held before.
 */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "side.h"

#define HANDSHAKES 64	   /* under way at once */
#define TIME_WAIT_LIMIT 60 /* seconds */

struct connection {
	TAILQ_ENTRY(connection) next;
	struct fer_qp *qp;
	struct fer_cm_id *id;
	uint64_t started_at;
};

struct connector {
	TAILQ_HEAD(, connection) all;
	struct connection *next_to_close;
	struct fer_cm_channel *channel;
	struct fer_cm_id *listener;
	uint64_t established, closing;
	struct fer_dev_info before;
};

/* The port after the one that carries the test's own connections. */
static uint16_t test_port(const struct side *side)
{
	return side->rig->options->cm_port + 1;
}

static int connector_start(struct side *side)
{
	struct connector *connector = side->state = allocate(1, sizeof(*connector));
	struct fer_cm_listen_opts opts;

	TAILQ_INIT(&connector->all);
	if (fer_cm_channel_create(side->node->dev, &connector->channel) != 0)
		return cannot("create a channel");
	fer_cm_listen_opts_init(&opts, sizeof(opts));
	opts.port = test_port(side);
	if (side->role == &conn_rate.target &&
	    fer_cm_listen(connector->channel, &opts, &connector->listener) != 0)
		return cannot("listen");
	return 0;
}

static void destroy(struct connector *connector, struct connection *connection)
{
	TAILQ_REMOVE(&connector->all, connection, next);
	if (connection->id != NULL)
		fer_cm_destroy(connection->id);
	if (connection->qp != NULL)
		fer_qp_destroy(connection->qp);
	free(connection);
}

/* Connects, or accepts `request`. */
static int open_connection(struct side *side, struct fer_cm_id *request, uint64_t now)
{
	struct connector *connector = side->state;
	struct connection *connection = allocate(1, sizeof(*connection));
	struct fer_qp_opts qp_opts;
	struct fer_cm_opts opts;

	*connection = (struct connection){.id = request, .started_at = now};
	TAILQ_INSERT_TAIL(&connector->all, connection, next);
	fer_qp_opts_init(&qp_opts, sizeof(qp_opts));
	qp_opts.send_cq = side->cq;
	qp_opts.sq_depth = qp_opts.rq_depth = 4;
	if (fer_qp_create(side->pd, &qp_opts, &connection->qp) != 0)
		return cannot("create a QP");
	side_cm_opts(side, &opts);
	opts.port = test_port(side);
	opts.context = connection;
	side->posted++;
	if (request != NULL)
		return fer_cm_accept(request, connection->qp, &opts) != 0 ? cannot("accept") : 0;
	return fer_cm_connect(connector->channel, connection->qp, &opts, &connection->id) != 0
		       ? cannot("connect")
		       : 0;
}

/* One at a time, since destroying an ID would leave its later events in an array dangling. */
static int take_events(struct side *side, uint64_t now)
{
	struct connector *connector = side->state;
	struct fer_cm_event event;
	int count = 0;

	/* By the first poll, the test's own connections are all there. */
	if (connector->before.qps == 0)
		fer_dev_query(side->node->dev, &connector->before, sizeof(connector->before));
	for (; count < HANDSHAKES && fer_cm_poll(connector->channel, &event, 1) == 1; count++) {
		struct connection *connection = event.context;

		if (event.type == FER_CM_REQUEST) {
			if (open_connection(side, event.id, now) != 0)
				return -1;
		} else if (event.type == FER_CM_ESTABLISHED) {
			connector->established++;
			if (side->latency != NULL)
				histogram_add(side->latency, now - connection->started_at);
		} else if (event.type == FER_CM_DISCONNECTED &&
			   (connector->listener != NULL || connector->closing > 0)) {
			if (connector->next_to_close == connection)
				connector->next_to_close = TAILQ_NEXT(connection, next);
			destroy(connector, connection);
			side->lanes[0].completed = ++side->completed;
		} else {
			warnx("a connection got the event %s, reason %u",
			      fer_cm_event_name(event.type), event.reason);
			return -1;
		}
	}
	return count;
}

static int dial(struct side *side, uint64_t now)
{
	struct connector *connector = side->state;
	int count = take_events(side, now);

	while (count >= 0 && side->posted < side->limit &&
	       side->posted - connector->established < HANDSHAKES)
		if (open_connection(side, NULL, now) != 0)
			return -1;
	if (count < 0 || connector->established < side->limit)
		return count;
	if (connector->closing == 0)
		connector->next_to_close = TAILQ_FIRST(&connector->all);
	for (;
	     connector->next_to_close != NULL && connector->closing < side->completed + HANDSHAKES;
	     connector->closing++) {
		if (fer_cm_disconnect(connector->next_to_close->id) != 0)
			return cannot("disconnect");
		connector->next_to_close = TAILQ_NEXT(connector->next_to_close, next);
	}
	return count;
}

static bool nothing_left(struct side *side, const struct tally *tally)
{
	const struct fer_dev_info *before = &((struct connector *)side->state)->before;
	uint64_t end = rig_after(side->rig, TIME_WAIT_LIMIT);
	struct fer_dev_info after;

	do {
		rig_settle(side->rig);
		fer_dev_query(side->node->dev, &after, sizeof(after));
	} while (take_events(side, 0) >= 0 && after.cm_objects > before->cm_objects &&
		 rig_now(side->rig) < end);
	if (side->completed == tally->messages && after.qps == before->qps &&
	    after.cm_objects <= before->cm_objects && after.memory_bytes <= before->memory_bytes)
		return true;
	warnx("%" PRIu64 " of %" PRIu64
	      " connections ended, leaving %d QPs, %d CM objects and %" PRId64 " bytes",
	      side->completed, tally->messages, (int)(after.qps - before->qps),
	      (int)(after.cm_objects - before->cm_objects),
	      (int64_t)(after.memory_bytes - before->memory_bytes));
	return false;
}

static void connector_stop(struct side *side)
{
	struct connector *connector = side->state;

	for (struct connection *each = TAILQ_FIRST(&connector->all), *next; each != NULL;
	     each = next) {
		next = TAILQ_NEXT(each, next);
		destroy(connector, each);
	}
	if (connector->listener != NULL)
		fer_cm_destroy(connector->listener);
	if (connector->channel != NULL)
		fer_cm_channel_destroy(connector->channel);
}

const struct workload conn_rate = {
	.name = "conn-rate",
	.summary = "connections set up and torn down (--count, 10000)",
	.op = FER_OP_WRITE,
	.size = 1,
	.qps = 10000,
	.latency = true,
	.connects = true,
	.initiator = {connector_start, dial, nothing_left, connector_stop},
	.target = {connector_start, take_events, nothing_left, connector_stop},
};
