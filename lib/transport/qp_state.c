/* SPDX-License-Identifier: BSD-3-Clause */
/* Connecting, draining, failing, flushing and resetting queues. */
#include "transport/qp_state.h"

#include "transport/ah.h"
#include "transport/completion.h"
#include "transport/recovery.h"
#include "transport/reporter.h"
#include "transport/responder.h"
#include "transport/signing.h"

/* What fer_post_send() may take with its shortest check. */
static void choose_plain_ops(struct fer_qp *qp)
{
	qp->may_fetch = qp->opts.reads_out != 0;
	qp->plain_ops = 0;
	for (unsigned int op = 0; is_connected_type(qp->type) && op < OPERATIONS; op++) {
		const struct operation *operation = &operations[op];

		if (operation_allowed(op, qp->type) && qp->sq.max_sge &&
		    (operation->kind == MESSAGE ||
		     (operation->kind == FETCH && !operation->atomic && qp->may_fetch)))
			qp->plain_ops |= 1U << op;
	}
}

static void start_requester(struct fer_qp *qp)
{
	const uint32_t tail = ring_tail(&qp->sq), psn = qp->first_psn;

	qp->requester = (struct requester){.oldest = tail,
					   .next = tail,
					   .fresh = tail,
					   .acked_psn = psn,
					   .send_psn = psn,
					   .high_psn = psn};
	choose_plain_ops(qp);
	recovery_init(qp);
}

bool qp_may_move(const struct fer_qp *qp, enum fer_qp_state to)
{
	const uint32_t unconnected = is_connected_type(qp->type) ? 0 : UINT32_MAX;
	const uint32_t idle = 1 << FER_QP_RESET | 1 << FER_QP_INIT;

	switch (to) {
	case FER_QP_INIT:
		return qp->state == FER_QP_RESET;
	case FER_QP_RTR:
		return qp_is_in(qp, idle & unconnected);
	case FER_QP_RTS:
		return qp_is_in(qp, 1 << FER_QP_SQD | ((idle | 1 << FER_QP_RTR) & unconnected));
	case FER_QP_SQD:
		return qp->state == FER_QP_RTS;
	default:
		return false;
	}
}

static void set_draining(struct fer_qp *qp, bool on)
{
	qp->requester.draining = on && ring_tail(&qp->sq) != qp->requester.fresh;
	if (on && !qp->requester.draining)
		qp_event(qp, FER_EVENT_QP_DRAINED);
	if (!on)
		qp_schedule(qp);
}

void qp_move(struct fer_qp *qp, enum fer_qp_state to)
{
	if (to == FER_QP_SQD || qp->state == FER_QP_SQD)
		set_draining(qp, to == FER_QP_SQD);
	if (qp->rq && !qp->rq->shared)
		qp->rq->state = FER_WQ_READY;
	qp->state = to;
}

void qp_start_receiving(struct fer_qp *qp, const struct fer_connect_opts *opts, uint32_t mtu,
			struct reply *replies, uint32_t slots)
{
	qp->peer_qpn = opts->qpn;
	qp->last_duplicate = 0;
	qp->mtu_shift = rte_log2_u32(mtu);
	qp->opts = opts->transport;
	qp->responder.psn = opts->rq_psn;
	qp->responder.replies = replies;
	qp->responder.reply_mask = slots ? slots - 1 : 0;
	qp_move(qp, FER_QP_RTR);
}

void qp_start_sending(struct fer_qp *qp, const struct fer_connect_opts *opts)
{
	const struct fer_transport_opts receiving = qp->opts;

	qp->opts = opts->transport;
	qp->opts.reads_in = receiving.reads_in;
	qp->opts.rnr_delay = receiving.rnr_delay;
	qp->opts.recovery = receiving.recovery;
	if (opts->sq_psn != FER_PSN_OWN)
		qp->first_psn = opts->sq_psn;
	start_requester(qp);
	qp->state = FER_QP_RTS;
}

void qp_note_failure(struct fer_qp *qp, struct failure failure)
{
	qp->rare->failure = failure;
	qp->rare->failure.time = qp_ctx(qp)->now;
	qp_count(qp, cause_counter(failure.cause));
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
		end_receive(qp, qp_held_receive(qp), FLUSHED_RECEIVE);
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
	ctx_count(qp_ctx(qp), FER_COUNTER_QP_ERRORS);
	timer_stop(&qp->timer);
	recovery_stop(qp);
	reporter_end(qp);
	qp_flush(qp);
	qp->responder.message = 0;
	if (qp->rq)
		flush_receives(qp);
	if (qp->responder.syndrome)
		qp_queue_ack(qp);
}

void qp_abort(struct fer_qp *qp, enum cause cause)
{
	if (qp->state == FER_QP_ERROR)
		return;
	qp_note_failure(qp, (struct failure){.cause = cause, .status = FER_STATUS_FLUSHED});
	if (cause != CAUSE_FLUSH_REQUEST)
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
	qp_unschedule(qp);
	recovery_stop(qp);
	reporter_end(qp);
	qp->peer = NULL;
	qp->duplicates = qp->peer_duplicates = qp->resent = 0;
	qp->heard = qp->selective = false;
	qp->rare->failure = (struct failure){0};
	qp->rare->agreement = (struct agreement){0};
	qp->responder = (struct responder){0};
	qp->rare->pacer = (struct pacer){0};
	if (qp->signs)
		*qp_signing(qp) = (struct signing){0};
	start_requester(qp);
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
			responder_refuse(qp, &(struct refusal){NAK_OPERATION, CAUSE_WQ_WITHDRAWN});
	}
}
