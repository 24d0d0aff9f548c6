/* SPDX-License-Identifier: BSD-3-Clause */
/* Failing, flushing and resetting queues. */
#include "transport/qp.h"

#include "transport/requester.h"
#include "transport/responder.h"

_Static_assert(sizeof(struct fer_qp) <= 960 || RTE_CACHE_LINE_SIZE > 64,
	       "an idle QP takes at most 1 KiB, with its share of the table");

enum {
	FIRST_HOP_WAIT_NS = 20000,
	MAX_HOP_BACKOFF = 8
};

void qp_wait_for_hop(struct fer_qp *qp)
{
	qp_wake_at(qp, qp_site(qp)->now + ((uint64_t)FIRST_HOP_WAIT_NS << qp->hop_waits));
	if (qp->hop_waits < MAX_HOP_BACKOFF)
		qp->hop_waits++;
}

static void on_timer(struct timer *timer)
{
	struct fer_qp *qp = container_of(timer, struct fer_qp, timer);

	if (qp->type == FER_QP_RC && qp->state != FER_QP_ERROR)
		requester_check_deadlines(qp);
	if (qp->requester.next != ring_head(&qp->sq) || responder_has_replies(qp))
		qp_schedule(qp);
	if (qp->responder.syndrome)
		qp_owe(qp);
}

void qp_note_failure(struct fer_qp *qp, struct failure failure)
{
	qp->failure = failure;
	qp->failure.time = qp_site(qp)->now;
	qp_count(qp, failure.cause);
}

static void end_sends(struct fer_qp *qp, bool report)
{
	const uint32_t tail = ring_tail(&qp->sq), head = ring_head(&qp->sq);

	for (uint32_t i = tail; i != head; i++) {
		const struct send_wqe *wqe = ring_slot(&qp->sq, i);

		if (qp->type == FER_QP_UD)
			wqe->ah->users--;
		/* A later request's own failure is overtaken: it is flushed like the rest. */
		if (report)
			qp_complete_send(qp, wqe,
					 wqe->status && i == tail ? wqe->status
								  : FER_STATUS_FLUSHED);
	}
	qp->requester.next = qp->requester.fresh = head;
	ring_release(&qp->sq, head);
}

static void flush_receive(struct fer_wq *wq, const struct fer_qp *qp, const struct recv_wqe *wqe)
{
	cq_push(qp ? qp_receive_cq(qp, wq) : wq->cq, wq,
		(struct fer_wc){.id = wqe->id,
				.context = qp ? qp->context : wq->context,
				.qpn = qp ? qp->qpn : 0,
				.status = FER_STATUS_FLUSHED,
				.op = FER_OP_RECV});
}

static void flush_held(struct fer_qp *qp)
{
	if (qp->responder.holding)
		flush_receive(qp->rq, qp, qp->responder.held);
	qp->responder.holding = false;
	qp->responder.message = 0;
}

void wq_flush(struct fer_wq *wq)
{
	const uint32_t head = ring_head(&wq->ring);

	for (uint32_t i = ring_tail(&wq->ring); i != head; i++)
		flush_receive(wq, wq->owner, ring_slot(&wq->ring, i));
	ring_release(&wq->ring, head);
}

void qp_flush(struct fer_qp *qp)
{
	end_sends(qp, true);
	flush_held(qp);
	if (qp->rq && !qp->rq->shared) {
		/* Stored before the ring is read: a racing post sees it, or is seen. */
		qp->rq->state = FER_WQ_ERROR;
		wq_flush(qp->rq);
	}
}

void qp_fail(struct fer_qp *qp)
{
	qp->state = FER_QP_ERROR;
	qp->requester.draining = false;
	qp->responder.serving = qp->responder.accepted;
	qp_site(qp)->counters[FER_COUNTER_QP_ERRORS]++;
	timer_stop(&qp->timer);
	qp_flush(qp);
	if (qp->rq && qp->rq->shared)
		qp_event(qp, FER_EVENT_QP_LAST_WQE);
	if (qp->responder.syndrome)
		qp_owe(qp);
}

void qp_abort(struct fer_qp *qp, enum fer_counter cause)
{
	if (qp->state == FER_QP_ERROR)
		return;
	qp_note_failure(qp, (struct failure){.cause = cause, .status = FER_STATUS_FLUSHED});
	if (cause != FER_COUNTER_FLUSH_REQUESTS)
		qp_event(qp, FER_EVENT_QP_FATAL);
	qp_fail(qp);
}

void qp_reset(struct fer_qp *qp)
{
	qp->state = FER_QP_RESET;
	end_sends(qp, false);
	if (qp->rq && !qp->rq->shared) {
		qp->rq->state = FER_WQ_RESET;
		ring_release(&qp->rq->ring, ring_head(&qp->rq->ring));
	}
	if (qp->is_ready)
		TAILQ_REMOVE(&qp->transport->ready, qp, ready_entry);
	if (qp->is_owing)
		TAILQ_REMOVE(&qp->transport->owing, qp, owing_entry);
	qp->is_ready = qp->is_owing = qp->heard = false;
	qp->hop_waits = 0;
	timer_stop(&qp->timer);
	qp->timer.fire = on_timer;
	qp->failure = (struct failure){0};
	qp->responder = (struct responder){.held = qp->responder.held};
	requester_init(qp, qp->first_psn);
}

void wq_withdraw(struct transport *transport, struct fer_wq *wq, enum fer_wq_state state)
{
	wq->state = state;
	wq->low_water = 0;
	for (uint32_t i = 0; wq->users && i < id_table_size(&transport->qps); i++) {
		struct fer_qp *qp = transport_qp_at(transport, i);

		if (!qp || qp->rq != wq || !qp->responder.holding)
			continue;
		flush_held(qp);
		if (qp->type == FER_QP_RC && !qp->responder.refusing)
			responder_refuse(qp, NAK_OPERATION,
					 &(struct refusal){.cause = FER_COUNTER_WQ_WITHDRAWN});
	}
	wq_flush(wq);
}

void transport_handle_overflows(struct transport *transport)
{
	/* Flushing can overflow further CQs. */
	while (transport->publisher.overflows) {
		struct fer_wq *wq;
		uint64_t *total = &transport->site.counters[FER_COUNTER_CQ_OVERFLOWS];
		const uint64_t overflows = *total + transport->publisher.overflows;

		transport->publisher.overflows = 0;
		LIST_FOREACH(wq, &transport->wqs, entry) {
			if (!wq->cq || !wq->cq->overflowed || wq->state != FER_WQ_READY)
				continue;
			event_stage(&transport->publisher, &wq->events, FER_EVENT_WQ_FATAL);
			wq_withdraw(transport, wq, FER_WQ_ERROR);
		}
		for (uint32_t i = 0; i < id_table_size(&transport->qps); i++) {
			struct fer_qp *qp = transport_qp_at(transport, i);

			if (qp && qp->state != FER_QP_RESET &&
			    (qp->send_cq->overflowed ||
			     (qp->rq && qp_receive_cq(qp, qp->rq)->overflowed)))
				qp_abort(qp, FER_COUNTER_CQ_OVERFLOWS);
		}
		*total = overflows; /* The engine counts CQs, not their QPs. */
	}
}
