/* SPDX-License-Identifier: BSD-3-Clause */
/* Channels: turning the bits that engine 0 raises into events and QP state changes. */
#include "api/cm_call.h"

int fer_cm_channel_create(struct fer_dev *dev, struct fer_cm_channel **channel)
{
	if (REQUIRE(dev) || REQUIRE(channel))
		return -EINVAL;
	dev_lock(dev);

	struct fer_cm_channel *created = heap_alloc(&dev->heap, sizeof(*created), "a CM channel");

	if (created) {
		event_queue_init(&created->events);
		created->dev = dev;
		dev->cm_channels++;
		*channel = created;
	}
	dev_unlock(dev);
	return created ? 0 : -ENOMEM;
}

int fer_cm_channel_destroy(struct fer_cm_channel *channel)
{
	if (REQUIRE(channel))
		return -EINVAL;

	struct fer_dev *dev = channel->dev;

	cm_enter(dev);
	if (channel->ids)
		return cm_leave(dev,
				refuse(EBUSY, "the channel still has %u IDs; destroy them first",
				       channel->ids));
	event_queue_fini(&channel->events);
	heap_free(&dev->heap, channel, sizeof(*channel));
	dev->cm_channels--;
	return cm_leave(dev, 0);
}

int fer_cm_channel_fd(struct fer_cm_channel *channel)
{
	if (REQUIRE(channel))
		return -EINVAL;
	dev_lock(channel->dev);

	const int fd = event_queue_fd(&channel->events);

	dev_unlock(channel->dev);
	return fd;
}

/* These return whether to report the event to the application. */

static bool report_request(struct conn *conn)
{
	if (conn->state != CONN_REQ_RECEIVED) {
		conn_release(conn);
		return false;
	}
	conn->reported = true;
	conn_register(conn);
	conn->id.channel->ids++;
	return true;
}

static bool establish(struct conn *conn)
{
	if (conn->passive || conn->id.datagram)
		return true;
	if (conn->failed)
		return false;

	const int err = cm_qp_connect(conn, conn->mtu);

	/* The peer has disconnected already, and that event follows. */
	if (conn->state != CONN_REP_RECEIVED)
		return err == 0;
	if (err == 0)
		conn_establish(conn);
	else
		conn_abort(conn, FER_CM_REJECT_NO_RESOURCES, FER_CM_REJECTED);
	return err == 0;
}

static bool apply(struct conn *conn, unsigned int event)
{
	switch (event) {
	case FER_CM_REQUEST:
		return report_request(conn);
	case FER_CM_ESTABLISHED:
		return establish(conn);
	case CM_CHECK_FOR_DATA:
		if (conn->state == CONN_REP_SENT && cm_qp_has_received(conn))
			conn_establish(conn);
		else if (conn->state == CONN_REP_SENT && !timer_running(&conn->timer))
			conn_abort(conn, FER_CM_REJECT_TIMEOUT, FER_CM_UNREACHABLE);
		return false;
	default:
		listener_refill(conn);
		cm_qp_flush(conn);
		return true;
	}
}

static void describe(struct conn *conn, enum fer_cm_event_type type, struct fer_cm_event *event)
{
	*event = (struct fer_cm_event){
		.type = type,
		.reason = type == FER_CM_REJECTED ? conn->reason : 0,
		.id = &conn->id,
		.context = conn->id.context,
		.peer_qpn = conn->theirs.qpn,
		.peer_qkey = conn->theirs.qkey,
		.peer_reads_out = conn->theirs.reads_out,
		.peer_reads_in = conn->theirs.reads_in,
		.private_len = conn->received.length,
	};
	memcpy(event->private_data, conn->received.bytes, conn->received.length);
	conn->received.length = 0;
	if (type == FER_CM_REQUEST) {
		event->listener = &conn->listener->id;
		event->context = conn->listener->id.context;
	}
}

int fer_cm_poll(struct fer_cm_channel *channel, struct fer_cm_event *events, unsigned int max)
{
	unsigned int count = 0, event;

	if (event_queue_empty(&channel->events))
		return 0;
	cm_enter(channel->dev);
	while (count < max) {
		struct event_node *node = event_queue_take(&channel->events, &event);

		if (!node)
			break;

		struct fer_cm_id *id = container_of(node, struct fer_cm_id, node);

		if (event == CM_REFILL)
			listener_add_spares(listener_of(id));
		else if (apply(conn_of(id), event))
			describe(conn_of(id), event, &events[count++]);
	}
	return cm_leave(channel->dev, (int)count);
}

static void move_events(struct fer_cm_id *id, struct fer_cm_channel *channel)
{
	const uint32_t unread = event_queue_cancel(&id->channel->events, &id->node);

	id->channel = channel;
	if (unread)
		event_queue_raise(&channel->events, &id->node, unread);
}

int fer_cm_migrate(struct fer_cm_id *id, struct fer_cm_channel *channel)
{
	if (REQUIRE(id) || REQUIRE(channel))
		return -EINVAL;

	struct fer_cm_channel *old = id->channel;
	struct conn *child;

	if (channel->dev != old->dev)
		return refuse(EXDEV, "the channel belongs to another device");
	cm_enter(channel->dev);
	if (id->listens) {
		TAILQ_FOREACH(child, &listener_of(id)->children, member)
			if (!child->reported)
				move_events(&child->id, channel);
	}
	move_events(id, channel);
	old->ids--;
	channel->ids++;
	return cm_leave(channel->dev, 0);
}

const char *fer_cm_event_name(enum fer_cm_event_type type)
{
	static const char *const names[] = {
		[FER_CM_REQUEST] = "request",		[FER_CM_ESTABLISHED] = "established",
		[FER_CM_REJECTED] = "rejected",		[FER_CM_UNREACHABLE] = "unreachable",
		[FER_CM_DISCONNECTED] = "disconnected", [FER_CM_TIMEWAIT_EXIT] = "timewait-exit",
	};

	return (size_t)type < RTE_DIM(names) ? names[type] : "unknown";
}

const char *fer_cm_reason_text(uint32_t reason)
{
	static const char *const texts[] = {
		[FER_CM_REJECT_NO_RESOURCES] =
			"out of resources, or the request expired unanswered",
		[FER_CM_REJECT_TIMEOUT] = "the peer gave up waiting",
		[REJECT_UNSUPPORTED] = "the request is not supported",
		[REJECT_UNKNOWN_ID] = "the peer does not know this connection",
		[FER_CM_REJECT_NO_LISTENER] = "nobody listens on that port",
		[REJECT_TRANSPORT] = "the transport is not supported",
		[FER_CM_REJECT_STALE] = "the QP's number is still in an old connection; try again",
		[FER_CM_REJECT_MTU] = "no path MTU suits both ends",
		[FER_CM_REJECT_BY_APPLICATION] = "the peer's application refused",
	};

	return reason < RTE_DIM(texts) && texts[reason] ? texts[reason] : "an uncommon reason";
}
