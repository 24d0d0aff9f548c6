/* SPDX-License-Identifier: BSD-3-Clause */
/* Dispatching packets to their transport, and sharing the link among QPs. */
#include "transport/transport.h"

#include "transport/completion.h"
#include "transport/datagram.h"
#include "transport/express.h"
#include "transport/requester.h"
#include "transport/responder.h"

/* Packets that a QP may send while others wait. */
enum {
	TURN = 32
};

static inline void answer(struct bell *bell)
{
	const uint32_t who = bell_answer(bell);

	if (likely(who == RUNG_BY_QP)) {
		struct fer_qp *qp = container_of(bell, struct fer_qp, sq.bell);

		if (unlikely(qp->state == FER_QP_ERROR))
			qp_flush(qp);
		else
			qp_schedule(qp);
	} else if (who == RUNG_BY_CQ) {
		cq_serve_waiters(container_of(bell, struct fer_cq, bell));
	} else {
		struct fer_wq *wq = container_of(bell, struct fer_wq, ring.bell);

		if (wq->state == FER_WQ_ERROR)
			wq_flush(wq);
	}
}

unsigned int transport_answer_doorbell(struct transport *transport)
{
	unsigned int count = 0;

	for (struct bell *bell = bell_board_take(&transport->doorbell.board), *next; bell;
	     bell = next, count++) {
		next = bell->next;
		answer(bell);
	}
	return count;
}

static __rte_cold void first_packet(struct fer_qp *qp)
{
	qp->heard = true;
	if (qp->state == FER_QP_RTR && qp->type != FER_QP_UD)
		qp_event(qp, FER_EVENT_QP_ESTABLISHED);
}

static __rte_noinline void on_congestion_marks(struct fer_qp *qp, const struct train *train)
{
	qp_add(qp, FER_COUNTER_ECN_MARKS, train->count);
	/* Not every responder obeys a CNP, but none sends what it is not asked for. */
	if (train->first.flags & IS_RESPONSE)
		congestion_notified(&qp->cc, qp_ctx(qp)->now);
	if (qp->type == FER_QP_RC && congestion_marked(&qp->cc, qp_ctx(qp)->now)) {
		qp->responder.cnp_pending = true;
		qp_queue_ack(qp);
	}
}

/* Returns why the QP may not have the packet, or 0. */
static inline enum fer_counter screen(const struct fer_qp *qp, const struct packet *packet)
{
	if (unlikely(!qp_can_receive(qp)))
		return FER_COUNTER_DROP_QP_STATE;
	if (unlikely((packet_opcode(packet) & OP_TRANSPORT) != qp->opcode_base) &&
	    !(packet->flags & IS_CNP && qp->type == FER_QP_RC))
		return FER_COUNTER_DROP_OPCODE;
	if (qp->type != FER_QP_UD && unlikely(!prefix_matches(&qp->route.prefix, packet)))
		return FER_COUNTER_DROP_WRONG_PEER;
	return 0;
}

static inline void dispatch(struct fer_qp *qp, const struct packet *packet)
{
	if (unlikely(!qp_can_receive(qp))) {
		qp_count(qp,
			 FER_COUNTER_DROP_QP_STATE); /* An earlier one of the train failed it. */
	} else if (packet->flags & IS_RESPONSE) {
		requester_receive(qp, packet);
	} else if (unlikely(packet->flags & IS_CNP)) {
		qp_count(qp, FER_COUNTER_CNP_RECEIVED);
		congestion_notified(&qp->cc, qp_ctx(qp)->now);
		pacer_notified(&qp->cc.pacer, qp_ctx(qp)->now, qp_link_mbps(qp));
	} else if (likely(qp->type == FER_QP_RC)) {
		responder_receive_rc(qp, packet);
	} else if (qp->type == FER_QP_UC) {
		responder_receive_uc(qp, packet);
	} else {
		ud_receive(qp, packet);
	}
}

void transport_receive(struct fer_qp *qp, const struct train *train)
{
	const struct packet *first = &train->first;
	const enum fer_counter cause = screen(qp, first);

	if (unlikely(cause)) {
		qp_add(qp, cause, train->count);
		return;
	}
	if (unlikely(!qp->heard))
		first_packet(qp);
	qp->last_heard = qp_ctx(qp)->now;
	qp_add(qp, FER_COUNTER_RX_PACKETS, train->count);
	qp_add(qp, FER_COUNTER_RX_BYTES, (uint64_t)train->count * first->length);
	/* Marks on bare ACKs would slow the peer's data for congestion that it does not cause. */
	if (unlikely(packet_is_congested(first)) && first->flags & HAS_PAYLOAD)
		on_congestion_marks(qp, train);
	for (unsigned int i = express_receive(qp, train); i < train->count; i++) {
		const struct packet packet = train_packet(train, i);

		dispatch(qp, &packet);
	}
}

/* Returns whether the QP wants another turn at once. */
static __rte_cold bool on_unresolved_hop(struct fer_qp *qp, unsigned int budget)
{
	if (qp->type == FER_QP_UC && hop_failed(qp->route.hop))
		return requester_drop(qp, budget);
	if (qp->type == FER_QP_RC)
		requester_wait_for_hop(qp);
	qp_wait_for_hop(qp);
	return false;
}

/* Returns whether the QP has more to send. */
static bool take_turn(struct fer_qp *qp, const struct outbox *out)
{
	const unsigned int room = out->room, budget = RTE_MIN(room, (unsigned int)TURN);
	bool more = false;

	if (unlikely(!qp_can_receive(qp)))
		return false;
	if (qp->type >= FER_QP_UD)
		return datagram_send(qp, budget);
	if (unlikely(!route_refresh(&qp->route)))
		return on_unresolved_hop(qp, budget);
	if (responder_has_replies(qp)) {
		/* Half each; the two sides take turns at an odd packet. */
		const bool contended = qp->requester.next != ring_head(&qp->sq);
		const unsigned int odd = qp->wide_counters[FER_COUNTER_TX_PACKETS] & 1;

		more = reply_send(qp, contended ? (budget + odd) / 2 : budget);
		if (qp->state == FER_QP_ERROR)
			return false;
	}
	return requester_send(qp, budget - (room - out->room)) || more;
}

static void send_pending_acks(struct transport *transport)
{
	struct fer_qp *qp;

	while ((qp = TAILQ_FIRST(&transport->acks)) != NULL &&
	       transport->ctx.out.room > qp->responder.cnp_pending) {
		responder_send_ack(qp);
		TAILQ_REMOVE(&transport->acks, qp, ack_entry);
		qp->ack_pending = false;
	}
}

void transport_transmit(struct transport *transport)
{
	const struct outbox *out = &transport->ctx.out;
	struct fer_qp *qp;

	send_pending_acks(transport);
	/* Turns are counted too, since some build no frame. */
	for (unsigned int turns = 0; turns < LINK_BURST && out->room; turns++) {
		qp = TAILQ_FIRST(&transport->ready);
		if (!qp)
			break;
		TAILQ_REMOVE(&transport->ready, qp, ready_entry);
		qp->is_ready = false;
		if (!TAILQ_EMPTY(&transport->ready))
			qp_prefetch(TAILQ_FIRST(&transport->ready));
		if (take_turn(qp, out))
			qp_schedule(qp);
	}
	send_pending_acks(transport);
}
