/* SPDX-License-Identifier: BSD-3-Clause */
/* What each message from a peer does to a connection. */
#include "cm/conn.h"
#include "net/ip.h"

enum {
	REPLY_HOP_LIMIT = 64,
	FIRST_UDP_PORT = 0xc000
};

/* A message, and how it came. */
struct letter {
	struct cm *cm;
	const struct packet *packet;
	const uint8_t *frame;
	struct fer_ip from, to;
	struct cm_message message;
};

/* The way back, through whichever host delivered the frame. */
static void route_back(const struct letter *letter, struct route *route)
{
	const struct packet *packet = letter->packet;
	const bool tagged = packet->ip - letter->frame > ETH_SIZE;
	const struct fer_path path = {
		.peer = letter->from,
		.source = letter->to,
		.flow_label = letter->message.path.flow_label,
		.udp_port = FIRST_UDP_PORT | get_be16(packet->bth - UDP_SIZE),
		.dscp = letter->message.path.dscp,
		.priority = tagged ? letter->frame[ETH_SIZE] >> 5 : 0,
		.hop_limit = REPLY_HOP_LIMIT,
	};

	prefix_init(&route->prefix, &letter->cm->link->mac, &path, packet->vlan, false);
	memcpy(route->prefix.bytes, letter->frame + RTE_ETHER_ADDR_LEN, RTE_ETHER_ADDR_LEN);
	route->hop = NULL;
	route->lane =
		net_is_local(letter->cm->net, &path.peer, packet->vlan) ? LANE_LOCAL : LANE_WIRE;
}

/* Answers with no state kept. If the answer is lost, the peer asks again. */
static void reply(const struct letter *letter, struct cm_message answer)
{
	struct route route;

	answer.transaction = letter->message.transaction;
	answer.sender_id = letter->message.receiver_id;
	answer.receiver_id = letter->message.sender_id;
	answer.port = letter->message.port;
	route_back(letter, &route);
	cm_transmit(letter->cm, &route, &answer);
}

static void refuse_with_mtu(const struct letter *letter, uint16_t reason, uint16_t mtu)
{
	const uint16_t kind = letter->message.kind;

	reply(letter, (struct cm_message){
			      .kind = kind == CM_SIDR_REQ ? CM_SIDR_REP : CM_REJ,
			      .subject = kind == CM_REP ? ABOUT_REP : ABOUT_REQ,
			      .reason = reason,
			      .mtu = mtu,
		      });
}

static void turn_away(const struct letter *letter, uint16_t reason)
{
	refuse_with_mtu(letter, reason, 0);
}

/*
 * Leaves a request to be sent again. The MRA keeps its sender from giving up, and is short because
 * Linux does not resend until that time is over. A look-up has no MRA.
 */
static void put_off(const struct letter *letter)
{
	letter->cm->site->counters[FER_COUNTER_BACKLOG_FULL]++;
	if (letter->message.kind == CM_REQ)
		reply(letter, (struct cm_message){.kind = CM_MRA,
						  .subject = ABOUT_REQ,
						  .cm_timeout = CM_LONGEST_PEER_TIMEOUT});
}

static struct conn *find_by_sender(const struct letter *letter)
{
	struct index_entry *entry =
		index_find(&letter->cm->by_peer_id, &letter->from, letter->message.sender_id);

	return entry ? container_of(entry, struct conn, by_peer_id) : NULL;
}

static struct conn *find_by_receiver(const struct letter *letter)
{
	struct index_entry *entry =
		index_find(&letter->cm->by_id, NULL, letter->message.receiver_id);

	return entry ? container_of(entry, struct conn, by_id) : NULL;
}

static bool is_from_peer(const struct conn *conn, const struct letter *letter)
{
	return conn && prefix_matches(&conn->route.prefix, letter->packet) &&
	       conn->id.datagram == (letter->message.kind >= CM_SIDR_REQ);
}

/* The peer's QP is in a connection that the peer has forgotten: ends that, and returns true. */
static bool end_stale(const struct letter *letter)
{
	struct index_entry *entry =
		index_find(&letter->cm->by_peer_qpn, &letter->from, letter->message.offer.qpn);

	if (!entry)
		return false;

	struct conn *old = container_of(entry, struct conn, by_peer_qpn);

	/* On another VLAN, the same address is another host. */
	if (old->route.prefix.vlan != letter->packet->vlan)
		return false;
	if (old->state == CONN_ESTABLISHED)
		conn_disconnect(old);
	else
		conn_abandon(old, FER_CM_REJECT_STALE, FER_CM_REJECTED);
	return true;
}

static void keep_private_data(struct conn *conn, const struct cm_message *message)
{
	private_data_set(&conn->received, message->private_data, message->private_len);
}

/* From a request or a REP. */
static void meet_peer(struct conn *conn, const struct letter *letter)
{
	const struct cm_message *message = &letter->message;

	conn->peer_id = message->sender_id;
	conn->theirs = message->offer;
	memcpy(&conn->mac, letter->frame + RTE_ETHER_ADDR_LEN, sizeof(conn->mac));
	keep_private_data(conn, message);
	if (conn->passive)
		index_insert(&conn->cm->by_peer_id, &conn->by_peer_id, &letter->from,
			     conn->peer_id);
	if (!conn->id.datagram)
		index_insert(&conn->cm->by_peer_qpn, &conn->by_peer_qpn, &letter->from,
			     message->offer.qpn);
	conn_await_answer(conn);
}

static void on_repeated_request(struct conn *conn, const struct letter *letter)
{
	const struct cm_message *request = &letter->message;

	if (conn->state == CONN_MTU_REFUSED && request->mtu == conn->mtu &&
	    request->offer.qpn == conn->theirs.qpn && request->offer.psn == conn->theirs.psn) {
		conn->transaction = request->transaction;
		conn->reason = 0;
		conn_ask(conn, CONN_REP_SENT, CM_REP);
	} else if (conn->id.datagram) {
		if (conn->state == CONN_TIME_WAIT)
			conn_send(conn);
	} else if (conn->state < CONN_ESTABLISHED ||
		   (conn->message == CM_REJ && conn->subject == ABOUT_REQ)) {
		conn_send(conn);
	} else if (conn->state != CONN_ESTABLISHED) {
		turn_away(letter, FER_CM_REJECT_STALE);
	}
}

static void start_request(struct conn *conn, const struct letter *letter)
{
	const struct cm_message *request = &letter->message;

	route_back(letter, &conn->route);
	conn->transaction = request->transaction;
	conn->local_port = request->port;
	conn->peer_port = request->source_port;
	conn->mtu = request->mtu;
	conn->ack_timeout = request->ack_timeout;
	conn->cm_retries = conn->id.datagram ? CM_MAX_RETRIES : request->cm_retries;
	conn->cm_timeout = conn->id.datagram
				   ? CM_DEFAULT_TIMEOUT
				   : RTE_MIN(request->cm_timeout, CM_LONGEST_PEER_TIMEOUT + 0);
	meet_peer(conn, letter);
}

static void on_request(const struct letter *letter)
{
	const struct cm_message *request = &letter->message;
	const bool datagram = request->kind == CM_SIDR_REQ;
	struct conn *conn = find_by_sender(letter);

	if (conn) {
		if (is_from_peer(conn, letter))
			on_repeated_request(conn, letter);
		return;
	}

	struct listener *listener = listener_find(letter->cm, &letter->to, request->port, datagram);

	if (request->reason || !listener) {
		turn_away(letter, request->reason ? request->reason : FER_CM_REJECT_NO_LISTENER);
		return;
	}

	const uint16_t max_mtu = listener->max_mtu[packet_is_ipv4(letter->packet)];

	if (!datagram && (request->mtu == 0 || request->mtu > max_mtu)) {
		refuse_with_mtu(letter, FER_CM_REJECT_MTU, max_mtu);
	} else if (!datagram && end_stale(letter)) {
		turn_away(letter, FER_CM_REJECT_STALE);
	} else {
		conn = listener_take(listener);
		if (conn)
			start_request(conn, letter);
		else
			put_off(letter);
	}
}

static void on_rep(struct conn *conn, const struct letter *letter)
{
	if (conn->state == CONN_REQ_SENT) {
		if (!end_stale(letter)) {
			meet_peer(conn, letter);
			return;
		}
		conn->peer_id = letter->message.sender_id;
		conn_await_answer(conn);
		conn_abandon(conn, FER_CM_REJECT_STALE, FER_CM_REJECTED);
	} else if (conn->peer_id != letter->message.sender_id) {
		/* A repeat of our REQ was accepted too, or we gave up before this came. */
		turn_away(letter, REJECT_UNKNOWN_ID);
	} else if (conn->state != CONN_TIME_WAIT || conn->message == CM_REJ) {
		conn_send(conn);
	}
}

static void on_mra(struct conn *conn, const struct cm_message *mra)
{
	if (conn->state == (mra->subject == ABOUT_REQ ? CONN_REQ_SENT : CONN_REP_SENT))
		conn_extend(conn, mra->cm_timeout);
}

/* The ID stays, so that the peer knows a late copy of the first REQ for what it is. */
static void offer_smaller_mtu(struct conn *conn, uint16_t suggested)
{
	conn->mtu = suggested && suggested < conn->mtu ? suggested : conn->mtu / 2;
	conn->transaction += UINT64_C(1) << 32;
	conn_ask(conn, CONN_REQ_SENT, CM_REQ);
}

static void on_rejected(struct conn *conn, const struct cm_message *refusal)
{
	conn->reason = refusal->reason;
	conn->failed = true;
	keep_private_data(conn, refusal);
	conn_set_state(conn, CONN_CLOSED);
	conn_raise(conn, FER_CM_REJECTED);
}

static void on_disconnected(struct conn *conn)
{
	conn_time_wait(conn);
	conn_raise(conn, FER_CM_DISCONNECTED);
}

static void on_rej(struct conn *conn, const struct cm_message *rej)
{
	if (conn->state == CONN_REQ_SENT) {
		if (rej->reason == FER_CM_REJECT_NO_LISTENER && conn->listener_retries) {
			conn_await_listener(conn);
		} else if (rej->reason != FER_CM_REJECT_MTU) {
			on_rejected(conn, rej);
		} else if (rej->transaction == conn->transaction) {
			if (conn->mtu > MIN_MTU)
				offer_smaller_mtu(conn, rej->mtu);
			else
				on_rejected(conn, rej);
		}
	} else if (rej->subject != ABOUT_REQ && rej->sender_id == conn->peer_id) {
		if (conn->state < CONN_ESTABLISHED)
			on_rejected(conn, rej);
		else if (conn->state != CONN_TIME_WAIT)
			on_disconnected(conn);
	}
}

static void on_dreq(struct conn *conn, const struct letter *letter)
{
	if (letter->message.offer.qpn != conn->ours.qpn)
		return;
	/* Only a peer that had established the connection can end it. */
	if (conn->state == CONN_REP_SENT)
		conn_establish(conn);
	if (conn->state >= CONN_REP_RECEIVED && conn->state != CONN_TIME_WAIT)
		on_disconnected(conn);
	if (conn->state != CONN_TIME_WAIT || conn->failed) {
		reply(letter, (struct cm_message){.kind = CM_DREP});
		return;
	}
	conn->transaction = letter->message.transaction;
	conn->message = CM_DREP;
	conn_send(conn);
}

static void on_sidr_rep(struct conn *conn, const struct cm_message *answer)
{
	if (answer->reason) {
		on_rejected(conn, answer);
		return;
	}
	conn->theirs = answer->offer;
	keep_private_data(conn, answer);
	conn_set_state(conn, CONN_CLOSED);
	conn_raise(conn, FER_CM_ESTABLISHED);
}

/* `conn` is NULL if the message names none that is its sender's. */
static void dispatch(struct conn *conn, const struct letter *letter)
{
	const struct cm_message *message = &letter->message;
	const bool both_ids = conn && conn->peer_id == message->sender_id;

	switch (message->kind) {
	case CM_REP:
		if (conn && !conn->passive)
			on_rep(conn, letter);
		else
			turn_away(letter, REJECT_UNKNOWN_ID);
		break;
	case CM_MRA:
		if (conn)
			on_mra(conn, message);
		break;
	case CM_REJ:
		if (conn)
			on_rej(conn, message);
		break;
	case CM_RTU:
		if (both_ids && conn->state == CONN_REP_SENT)
			conn_establish(conn);
		break;
	case CM_DREQ:
		if (both_ids)
			on_dreq(conn, letter);
		else
			reply(letter, (struct cm_message){.kind = CM_DREP});
		break;
	case CM_DREP:
		if (both_ids && conn->state == CONN_DREQ_SENT)
			on_disconnected(conn);
		break;
	default:
		if (conn && conn->state == CONN_REQ_SENT)
			on_sidr_rep(conn, message);
		break;
	}
}

void cm_receive(struct cm *cm, const struct packet *packet, const uint8_t *frame)
{
	struct letter letter = {.cm = cm,
				.packet = packet,
				.frame = frame,
				.from = packet_source(packet),
				.to = packet_destination(packet)};
	const struct cm_message *message = &letter.message;
	struct rte_ether_addr sender;

	memcpy(&sender, frame + RTE_ETHER_ADDR_LEN, sizeof(sender));
	if (get_be32(packet_extension(packet)) != CM_QKEY) {
		cm->site->counters[FER_COUNTER_DROP_QKEY]++;
		return;
	}
	if (packet->length != MAD_SIZE || !cm_message_read(&letter.message, packet->payload) ||
	    !ip_is_unicast(&letter.from) || fer_ip_is_v4(&letter.from) != packet_is_ipv4(packet) ||
	    !rte_is_valid_assigned_ether_addr(&sender)) {
		cm->site->counters[FER_COUNTER_DROP_MALFORMED]++;
		return;
	}
	if (message->kind == CM_REQ || message->kind == CM_SIDR_REQ) {
		on_request(&letter);
		return;
	}

	/* A peer that gives up before our REP has never seen our ID. */
	struct conn *conn = message->kind == CM_REJ && message->receiver_id == 0
				    ? find_by_sender(&letter)
				    : find_by_receiver(&letter);

	dispatch(is_from_peer(conn, &letter) ? conn : NULL, &letter);
}
