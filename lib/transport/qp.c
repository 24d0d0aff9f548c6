/* SPDX-License-Identifier: BSD-3-Clause */
/* Failing, flushing and resetting queues. */
#include "transport/qp.h"

#include "transport/completion.h"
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
	const uint64_t when = qp_ctx(qp)->now + ((uint64_t)FIRST_HOP_WAIT_NS << qp->hop_waits);

	if ((qp->responder.syndrome || responder_has_replies(qp)) && !hop_failed(qp->route.hop))
		qp_answer_at(qp, when);
	else
		qp_wake_at(qp, when);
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
		qp_queue_ack(qp);
}

void qp_note_failure(struct fer_qp *qp, struct failure failure)
{
	qp->failure = failure;
	qp->failure.time = qp_ctx(qp)->now;
	qp_count(qp, failure.cause);
}

static void end_sends(struct fer_qp *qp)
{
	struct requester *req = &qp->requester;
	const uint32_t head = ring_head(&qp->sq);

	for (uint32_t i = req->oldest; i != head; i++) {
		struct send_wqe *wqe = ring_slot(&qp->sq, i);

		if (qp->type == FER_QP_UD)
			wqe->ah->users--;
		/* A later request's own failure is overtaken: it is flushed like the rest. */
		if (!wqe->status || i != req->oldest)
			wqe->status = FER_STATUS_FLUSHED;
	}
	req->oldest = req->next = req->fresh = head;
}

static void flush_held(struct fer_qp *qp)
{
	if (qp->responder.holding == HOLDS_RECEIVE)
		end_receive(qp, qp_held_receive(qp),
			    (struct fer_wc){.status = FER_STATUS_FLUSHED, .op = FER_OP_RECV});
	qp->responder.message = 0;
}

void qp_flush(struct fer_qp *qp)
{
	end_sends(qp);
	report_sends(qp);
}

static void flush_receives(struct fer_qp *qp)
{
	/* Stored before the ring is read: a racing post sees it, or is seen. */
	if (!qp->rq->shared)
		qp->rq->state = FER_WQ_ERROR;
	flush_held(qp);
	report_receives(qp);
}

void qp_fail(struct fer_qp *qp)
{
	qp->state = FER_QP_ERROR;
	qp->requester.draining = false;
	qp->responder.serving = qp->responder.accepted;
	qp_ctx(qp)->counters[FER_COUNTER_QP_ERRORS]++;
	timer_stop(&qp->timer);
	qp_flush(qp);
	qp->responder.message = 0;
	if (qp->rq)
		flush_receives(qp);
	if (qp->responder.syndrome)
		qp_queue_ack(qp);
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
	if (qp->rq && !qp->rq->shared)
		qp->rq->state = FER_WQ_RESET;
	end_sends(qp);
	qp_discard(qp);
	if (qp->is_ready)
		TAILQ_REMOVE(&qp->transport->ready, qp, ready_entry);
	if (qp->ack_pending)
		TAILQ_REMOVE(&qp->transport->acks, qp, ack_entry);
	qp->is_ready = qp->ack_pending = qp->heard = false;
	qp->hop_waits = 0;
	timer_stop(&qp->timer);
	qp->timer.fire = on_timer;
	qp->failure = (struct failure){0};
	qp->responder = (struct responder){.receiver = qp->responder.receiver};
	requester_init(qp, qp->first_psn);
}

void wq_withdraw(struct fer_wq *wq)
{
	struct receiver *receiver;

	wq->low_water = 0;
	LIST_FOREACH(receiver, &wq->receivers, entry) {
		struct fer_qp *qp = receiver->qp;

		if (qp->responder.holding != HOLDS_RECEIVE)
			continue;
		flush_held(qp);
		if (qp->type == FER_QP_RC && !qp->responder.refusing)
			responder_refuse(qp, NAK_OPERATION,
					 &(struct refusal){.cause = FER_COUNTER_WQ_WITHDRAWN});
	}
}
