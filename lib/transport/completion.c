/* SPDX-License-Identifier: BSD-3-Clause */
/* Queues that wait for room in a CQ. */
#include "transport/completion.h"

#include "transport/signing.h"

void report_or_wait(struct transport *transport, struct fer_cq *cq, struct cq_waiter *waiter)
{
	if (waiter->report(waiter, UINT32_MAX)) {
		cq_stop_waiting(cq, waiter);
	} else if (!cq_waiter_listed(waiter)) {
		ctx_count(&transport->ctx, FER_COUNTER_CQ_FULL);
		cq_wait(cq, waiter);
	}
}

void report_verdict(struct fer_qp *qp, const struct send_wqe *wqe)
{
	const struct verdict *verdict = &wqe->verdict;

	describe_bad_block(
		cq_push(qp->send_cq, &qp->sq, wqe->id, qp->context, qp->qpn,
			(struct outcome){.status = verdict->bad.status, .op = verdict->op}),
		&verdict->bad);
}

static bool push_sends(struct cq_waiter *waiter, uint32_t budget)
{
	struct fer_qp *qp = container_of(waiter, struct fer_qp, send_waiter);
	const uint32_t oldest = qp->requester.oldest, first = qp->send_cq->written;
	uint32_t tail = ring_tail(&qp->sq);

	while (tail != oldest && qp->send_cq->written - first < budget &&
	       report_send(qp, ring_slot(&qp->sq, tail)))
		tail++;
	release_sends(qp, tail);
	return tail == oldest;
}

void report_sends(struct fer_qp *qp)
{
	report_or_wait(qp->transport, qp->send_cq, &qp->send_waiter);
}

static bool push_flushed(struct fer_wq *wq, struct fer_cq *cq, uint32_t budget)
{
	const uint32_t head = ring_head(&wq->ring);
	const struct fer_qp *owner = wq->owner;
	uint32_t tail = ring_tail(&wq->ring);

	for (; tail != head && budget && cq_has_room(cq); tail++, budget--) {
		const struct recv_wqe *wqe = ring_slot(&wq->ring, tail);

		cq_push(cq, wq, wqe->id, owner ? owner->context : wq->context,
			owner ? owner->qpn : 0, FLUSHED_RECEIVE);
	}
	ring_release(&wq->ring, tail);
	return tail == head;
}

static bool push_receives(struct cq_waiter *waiter, uint32_t budget)
{
	const struct receiver *receiver = container_of(waiter, struct receiver, waiter);
	struct fer_qp *qp = receiver->qp;
	struct fer_wq *wq = qp->rq;
	struct fer_cq *cq = qp_receive_cq(qp, wq);

	if (qp->responder.holding == HOLDS_COMPLETION) {
		if (!cq_has_room(cq))
			return false;

		struct fer_wc *wc =
			cq_push(cq, wq, receiver->id, qp->context, qp->qpn, receiver->outcome);

		if (qp->signs && wc->status && wc->status == qp_signing(qp)->held.status)
			describe_bad_block(wc, &qp_signing(qp)->held);
		qp->responder.holding = HOLDS_NOTHING;
	}
	if (qp->state != FER_QP_ERROR)
		return true;
	if (!wq->shared)
		return push_flushed(wq, cq, budget);
	qp_event(qp, FER_EVENT_QP_LAST_WQE);
	return true;
}

void report_receives(struct fer_qp *qp)
{
	report_or_wait(qp->transport, qp_receive_cq(qp, qp->rq), &qp_receiver(qp)->waiter);
}

void hold_completion(struct fer_qp *qp, uint64_t id, struct outcome outcome)
{
	qp_receiver(qp)->id = id;
	qp_receiver(qp)->outcome = outcome;
	qp->responder.holding = HOLDS_COMPLETION;
	report_receives(qp);
}

/*
 * Queues that wait get the room first, so a peer's resend may never come while there is any. Once
 * others have pushed since it was refused, it is accepted, and its completion waits among theirs.
 */
bool receive_overdue(struct fer_qp *qp)
{
	const struct responder *resp = &qp->responder;
	struct receiver *receiver = qp_receiver(qp);
	const uint32_t written = qp_receive_cq(qp, qp->rq)->written;

	if (resp->nak_sent && receiver->refused_psn == resp->psn && receiver->refused_at != written)
		return true;
	receiver->refused_psn = resp->psn;
	receiver->refused_at = written;
	return false;
}

static bool push_shared(struct cq_waiter *waiter, uint32_t budget)
{
	struct fer_wq *wq = container_of(waiter, struct fer_wq, waiter);

	return push_flushed(wq, wq->cq, budget);
}

void wq_flush(struct fer_wq *wq)
{
	if (wq->owner) {
		report_receives(wq->owner);
		return;
	}
	wq->waiter.report = push_shared;
	report_or_wait(container_of(wq->stage, struct transport, stage), wq->cq, &wq->waiter);
}

static void discard_held(struct fer_qp *qp)
{
	qp->responder.holding = HOLDS_NOTHING;
	cq_stop_waiting(qp_receive_cq(qp, qp->rq), &qp_receiver(qp)->waiter);
}

void wq_discard(struct fer_wq *wq)
{
	struct receiver *receiver;

	ring_release(&wq->ring, ring_head(&wq->ring));
	LIST_FOREACH(receiver, &wq->receivers, entry) {
		struct fer_qp *qp = receiver->qp;

		if (qp->responder.holding == HOLDS_NOTHING)
			continue;
		discard_held(qp);
		report_receives(qp); /* One that has failed has yet to raise its event. */
	}
	if (wq->cq) {
		cq_stop_waiting(wq->cq, &wq->waiter);
		cq_discard(wq->cq, OWNER_QUEUE, (uintptr_t)wq);
	}
}

void qp_discard(struct fer_qp *qp)
{
	ring_release(&qp->sq, qp->requester.oldest);
	cq_stop_waiting(qp->send_cq, &qp->send_waiter);
	if (qp->signs)
		signing_discard(qp);
	if (!qp->rq)
		return;
	discard_held(qp);
	if (!qp->rq->shared)
		ring_release(&qp->rq->ring, ring_head(&qp->rq->ring));
}

void completion_attach(struct fer_qp *qp)
{
	struct receiver *receiver = qp_receiver(qp);

	qp->send_waiter.report = push_sends;
	if (!qp->rq)
		return;
	receiver->qp = qp;
	receiver->waiter.report = push_receives;
	LIST_INSERT_HEAD(&qp->rq->receivers, receiver, entry);
}

void completion_detach(struct fer_qp *qp)
{
	if (qp->rq)
		LIST_REMOVE(qp_receiver(qp), entry);
}
