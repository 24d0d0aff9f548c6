/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending and receiving datagrams and raw frames. */
#include "transport/datagram.h"

#include <rte_thash.h>

#include "transport/completion.h"
#include "transport/message.h"
#include "transport/payload.h"
#include "transport/requester.h"

#define QKEY_OF_THE_QP (1U << 31)

/* A host that is there usually answers by then, so a QP with nothing else to send just waits. */
#define PARK_AFTER (1 * MILLISECONDS)
/* How long requests for other next hops wait, rather than have a frame dropped for lack of room. */
#define DROP_AFTER (5 * MILLISECONDS)
/* The same for a full queue, which may be keeping such requests from being posted. */
#define DROP_FROM_FULL_AFTER (20 * MILLISECONDS)

static enum fer_counter send_ud(struct fer_qp *qp, const struct send_wqe *wqe,
				const struct route *route, struct fault *fault)
{
	struct outbox *out = &qp_ctx(qp)->out;
	const struct sgl list = wqe_sgl(qp, wqe);
	const uint32_t opcode = OP_UD | (wqe->op == FER_OP_SEND ? OP_SEND_ONLY : OP_SEND_ONLY_IMM);
	const uint32_t solicited = wqe->flags & FER_SEND_SOLICITED ? BTH_SOLICITED : 0;
	const struct draft draft = draft_begin(out, route, opcode << BTH_OPCODE_SHIFT | solicited,
					       wqe->peer_qpn, qp->requester.send_psn++ & PSN_MASK,
					       opcode_table[opcode].headers, wqe->length);

	qp->requester.high_psn = qp->requester.send_psn;
	put_be32(draft.extension, wqe->qkey & QKEY_OF_THE_QP ? qp->qkey : wqe->qkey);
	put_be32(draft.extension + 4, qp->qpn);
	if (wqe->op == FER_OP_SEND_IMM)
		put_be32(draft.extension + DETH_SIZE, wqe->imm);
	if (!(wqe->flags & FER_SEND_INLINE))
		return draft_send_sgl(out, route, &draft, &list, 0, wqe->length, fault);
	draft_send_copy(out, route, &draft, wqe_data(wqe), wqe->length);
	return KEY_OK;
}

static enum fer_counter send_raw(struct fer_qp *qp, const struct send_wqe *wqe, struct fault *fault)
{
	const struct fer_link *link = qp->transport->link;
	struct outbox *out = &qp_ctx(qp)->out;
	const struct sgl list = wqe_sgl(qp, wqe);
	uint8_t *frame = outbox_frame(out);
	enum fer_counter cause = KEY_OK;

	if (wqe->flags & FER_SEND_INLINE)
		memcpy(frame, wqe_data(wqe), wqe->length);
	else
		cause = sgl_read(&list, 0, frame, wqe->length, NULL, fault);
	if (cause)
		return cause;

	const bool local = !link->queues || memcmp(frame, &link->mac, sizeof(link->mac)) == 0;

	outbox_commit(out, local ? LANE_LOCAL : LANE_WIRE, wqe->length);
	return KEY_OK;
}

/* Whether every request in the queue is for this next hop, as the first one is. */
static bool all_share_hop(struct fer_qp *qp, const struct next_hop *hop)
{
	struct requester *req = &qp->requester;
	const uint32_t head = ring_head(&qp->sq);

	if (req->run_end - req->next > head - req->next)
		req->run_end = req->next;
	for (; req->run_end != head; req->run_end++) {
		const struct send_wqe *wqe = ring_slot(&qp->sq, req->run_end);

		if (wqe->ah->route.hop != hop)
			return false;
	}
	return true;
}

enum fate {
	FATE_SEND,
	FATE_PARK,
	FATE_DROP,
	FATE_WAIT,  /* For the next hop. */
	FATE_YIELD, /* Parked frames have taken the QP's turn. */
};

static __rte_cold enum fate fate_while_unresolved(struct fer_qp *qp, const struct next_hop *hop)
{
	struct transport *transport = qp->transport;
	const struct parking *parking = &transport->parking;
	const uint64_t now = transport->ctx.now, asked_at = hop->asked_at;

	if (hop_failed(hop))
		return FATE_DROP;

	const bool alone = all_share_hop(qp, hop);

	if (alone && now < asked_at + PARK_AFTER)
		return FATE_WAIT;
	if (parking->count < PARKING_PLACES)
		return FATE_PARK;
	if (parking_release(transport))
		return FATE_YIELD;

	const unsigned int place = parking_least_likely(parking);
	const uint64_t other_asked_at = parking->frames[place].hop->asked_at;
	const bool full = ring_head(&qp->sq) - qp->requester.next == qp->sq.depth;
	const uint64_t wait = !alone ? DROP_AFTER : full ? DROP_FROM_FULL_AFTER : HOP_OVERDUE;

	if (now < RTE_MIN(asked_at, other_asked_at) + wait)
		return FATE_WAIT;
	if (asked_at <= other_asked_at)
		return FATE_DROP;
	parking_drop(transport, place);
	return FATE_PARK;
}

static enum fate fate_of_datagram(struct fer_qp *qp, struct route *route)
{
	if (unlikely(!route_refresh(route)))
		return fate_while_unresolved(qp, route->hop);
	/* Older frames for this next hop go first. */
	if (unlikely(route->hop->parked) && parking_holds(&qp->transport->parking, route->hop)) {
		parking_release(qp->transport);
		return FATE_YIELD;
	}
	return FATE_SEND;
}

static enum step send_one(struct fer_qp *qp, struct send_wqe *wqe)
{
	enum fate fate = FATE_SEND;
	struct fault fault;
	enum fer_counter cause;

	if (qp->type == FER_QP_UD) {
		struct route route = wqe->ah->route; /* Other engines share the handle. */

		fate = fate_of_datagram(qp, &route);
		if (fate == FATE_YIELD)
			return STEP_YIELD;
		if (fate == FATE_WAIT) {
			qp_wait_for_hop(qp);
			return STEP_BLOCKED;
		}
		qp->hop_waits = 0;
		if (fate == FATE_DROP) {
			qp_count(qp, FER_COUNTER_DROP_NO_NEIGHBOUR);
			return STEP_DONE;
		}
		cause = send_ud(qp, wqe, &route, &fault);
	} else {
		cause = send_raw(qp, wqe, &fault);
	}
	if (cause) {
		qp->requester.fresh++;
		requester_reject(qp, wqe, FER_STATUS_LOCAL_PROTECTION_ERROR, cause, &fault);
		return STEP_BLOCKED;
	}
	if (fate == FATE_PARK) {
		parking_add(qp->transport,
			    (struct parked_frame){outbox_take_back(&qp_ctx(qp)->out),
						  wqe->ah->route.hop, qp->qpn, wqe->length});
	} else {
		qp_count(qp, FER_COUNTER_TX_PACKETS);
		qp_add(qp, FER_COUNTER_TX_BYTES, wqe->length);
	}
	return STEP_DONE;
}

bool datagram_send(struct fer_qp *qp, unsigned int budget)
{
	struct requester *req = &qp->requester;
	const uint32_t head = ring_head(&qp->sq);
	enum step step = STEP_DONE;

	while (req->next != head && qp->state == FER_QP_RTS) {
		struct send_wqe *wqe = ring_slot(&qp->sq, req->next);

		step = budget-- ? send_one(qp, wqe) : STEP_YIELD;
		if (step != STEP_DONE)
			break;
		if (qp->type == FER_QP_UD)
			wqe->ah->users--;
		req->oldest = req->fresh = ++req->next;
	}
	report_sends(qp);
	return step == STEP_YIELD;
}

void ud_receive(struct fer_qp *qp, const struct packet *packet)
{
	const uint8_t *deth = packet_extension(packet);
	const size_t ip_size = packet_is_ipv4(packet) ? IPV4_SIZE : IPV6_SIZE;
	uint8_t grh[FER_GRH_SIZE] = {0};
	struct refusal refusal = {0};
	struct fer_wc wc = {
		.op = FER_OP_RECV,
		.flags = FER_WC_GRH | (packet_is_solicited(packet) ? FER_WC_SOLICITED : 0),
		.length = FER_GRH_SIZE + packet->length,
		.source_qpn = get_be32(deth + 4) & QPN_MASK,
	};

	if (get_be32(deth) != qp->qkey) {
		qp_count(qp, FER_COUNTER_DROP_QKEY);
		return;
	}
	if (packet->length > MAX_MTU) {
		qp_count(qp, FER_COUNTER_BAD_LENGTH);
		return;
	}
	if (packet->flags & HAS_IMM) {
		wc.flags |= FER_WC_IMM;
		wc.imm = packet_imm(packet);
	}
	memcpy(grh + FER_GRH_SIZE - ip_size, packet->ip, ip_size);

	uint8_t syndrome =
		message_take_datagram(qp, qp->rq, grh, FER_GRH_SIZE, packet->payload, wc, &refusal);

	if (syndrome)
		message_drop(qp, syndrome, &refusal);
}

/* Copies the addresses, and any ports, in host order. Returns how many words that is. */
static uint32_t flow_of(const uint8_t *frame, uint32_t length, uint32_t *words)
{
	uint32_t offset, count, first, header, protocol;
	uint16_t vlan;
	const uint16_t type = frame_type(frame, length, &offset, &vlan);
	const uint8_t *ip = frame + offset;

	if (type == RTE_ETHER_TYPE_IPV4 && length >= offset + IPV4_SIZE) {
		count = 2;
		first = IPV4_SOURCE;
		header = (ip[0] & 0xfU) * 4;
		protocol = get_be16(ip + 6) & 0x3fff ? IPPROTO_FRAGMENT : ip[9];
	} else if (type == RTE_ETHER_TYPE_IPV6 && length >= offset + IPV6_SIZE) {
		count = 8;
		first = IPV6_SOURCE;
		header = IPV6_SIZE;
		protocol = ip[6];
	} else {
		return 0;
	}
	for (uint32_t i = 0; i < count; i++)
		words[i] = get_be32(ip + first + i * sizeof(uint32_t));
	if ((protocol == IPPROTO_TCP || protocol == IPPROTO_UDP) && length >= offset + header + 4)
		words[count++] = get_be32(ip + header);
	return count;
}

struct fer_wq *raw_steer(const struct fer_qp *qp, const uint8_t *frame, uint32_t length,
			 uint32_t *hash)
{
	const struct fer_ind_table *table = qp->ind_table;
	uint32_t words[9];

	*hash = 0;
	if (!table)
		return qp->rq;
	*hash = rte_softrss(words, flow_of(frame, length, words), (const uint8_t *)table->hash_key);
	return table->wqs[*hash & (table->count - 1)];
}

void raw_receive(struct fer_qp *qp, struct poll_ctx *ctx, struct fer_wq *wq, const uint8_t *frame,
		 uint32_t length, uint32_t hash)
{
	const struct fer_wc wc = {.op = FER_OP_RECV, .length = length, .hash = hash};
	struct refusal refusal = {0};
	uint8_t syndrome = message_take_datagram(qp, wq, frame, 0, frame, wc, &refusal);

	if (qp->ind_table && syndrome) {
		ctx->counters[refusal.cause]++;
	} else if (syndrome) {
		message_drop(qp, syndrome, &refusal);
	} else if (ctx == qp_ctx(qp)) {
		qp_count(qp, FER_COUNTER_RX_PACKETS);
		qp_add(qp, FER_COUNTER_RX_BYTES, length);
	} else {
		ctx->counters[FER_COUNTER_RX_PACKETS]++;
		ctx->counters[FER_COUNTER_RX_BYTES] += length;
	}
}
