/* SPDX-License-Identifier: BSD-3-Clause */
/* Reporting requests that have ended. What a full CQ cannot take waits in its queue, in order. */
#ifndef FERRULE_TRANSPORT_COMPLETION_H
#define FERRULE_TRANSPORT_COMPLETION_H

#include "transport/qp.h"

/* At a QP's creation and destruction. */
void completion_attach(struct fer_qp *qp);
void completion_detach(struct fer_qp *qp);

static inline void describe_bad_block(struct fer_wc *wc, const struct bad_block *bad)
{
	wc->bad_key = bad->key;
	wc->bad_offset = bad->offset;
	wc->expected = bad->expected;
	wc->actual = bad->actual;
}

/* Lets the waiter push what fits, and has it wait if more is left. */
void report_or_wait(struct transport *transport, struct fer_cq *cq, struct cq_waiter *waiter);

void report_verdict(struct fer_qp *qp, const struct send_wqe *wqe);

/* For the request at the ring's tail. Returns false if it needs room in the CQ and finds none. */
static __rte_always_inline bool report_send(struct fer_qp *qp, const struct send_wqe *wqe)
{
	if (!wqe->status && !(wqe->flags & FER_SEND_SIGNALED))
		return true;
	if (unlikely(!cq_has_room(qp->send_cq)))
		return false;
	if (unlikely(wqe->flags & WQE_HAS_VERDICT))
		report_verdict(qp, wqe);
	else
		cq_push(qp->send_cq, &qp->sq, wqe->id, qp->context, qp->qpn,
			(struct outcome){wqe->status ? 0 : wqe->length, wqe->status, wqe->op});
	return true;
}

/* Frees the places before `tail`, whose requests have been reported. */
static inline void release_sends(struct fer_qp *qp, uint32_t tail)
{
	ring_release(&qp->sq, tail);
	if (unlikely(qp->requester.draining) && tail == qp->requester.fresh) {
		qp->requester.draining = false;
		qp_event(qp, FER_EVENT_QP_DRAINED);
	}
}

/* Reports every send that has ended, now or as the CQ gets room. */
void report_sends(struct fer_qp *qp);

/* The same for a completion that the QP holds, and in error for the rest of its own receives. */
void report_receives(struct fer_qp *qp);

/* Keeps the completion of a receive that has left its queue, until the CQ has room. */
void hold_completion(struct fer_qp *qp, uint64_t id, struct outcome outcome);

/* Ends the receive that the QP holds, or else the next of its queue. It holds no completion.
 * Returns the completion, or NULL if that has to wait. */
static __rte_always_inline struct fer_wc *end_receive(struct fer_qp *qp, const struct recv_wqe *wqe,
						      struct outcome outcome)
{
	struct fer_wq *wq = qp->rq;
	struct fer_cq *cq = qp_receive_cq(qp, wq);
	const uint64_t id = wqe->id;

	if (qp->responder.holding == HOLDS_NOTHING)
		wq_consume(wq);
	else
		qp->responder.holding = HOLDS_NOTHING;
	if (likely(cq_has_room(cq)))
		return cq_push(cq, wq, id, qp->context, qp->qpn, outcome);
	hold_completion(qp, id, outcome);
	return NULL;
}

#define FLUSHED_RECEIVE ((struct outcome){.status = FER_STATUS_FLUSHED, .op = FER_OP_RECV})

/* Whether the message that the responder expects may take a receive, though the CQ is full. */
bool receive_overdue(struct fer_qp *qp);

/* Flushes a WQ that is in error, shared or not. */
void wq_flush(struct fer_wq *wq);

/* These drop what has yet to be reported. The second also drops what is unreaped. */
void qp_discard(struct fer_qp *qp);
void wq_discard(struct fer_wq *wq);

#endif
