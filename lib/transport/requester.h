/* SPDX-License-Identifier: BSD-3-Clause */
/* The sending side of RC and UC. */
#ifndef FERRULE_TRANSPORT_REQUESTER_H
#define FERRULE_TRANSPORT_REQUESTER_H

#include "transport/scheduler.h"
#include "wire/train.h"

enum step {
	STEP_DONE,
	STEP_BLOCKED, /* Until a response, a timer or a control call. */
	STEP_YIELD,   /* Until the next poll. */
};

static inline enum operation_kind wqe_kind(const struct send_wqe *wqe)
{
	return operations[wqe->op].kind;
}

/* For a request that has begun and is not local. */
static inline uint32_t wqe_first_psn(const struct fer_qp *qp, const struct send_wqe *wqe)
{
	return wqe->end_psn - packets_in(wqe->length, qp->mtu_shift);
}

/* Where the payload of one of its PSNs begins. */
static inline uint32_t wqe_offset(const struct fer_qp *qp, const struct send_wqe *wqe, uint32_t psn)
{
	return (psn - wqe_first_psn(qp, wqe)) << qp->mtu_shift;
}

static inline uint32_t wqe_bytes(const struct fer_qp *qp, const struct send_wqe *wqe,
				 struct psn_range range)
{
	return range.end == wqe->end_psn ? wqe->length - wqe_offset(qp, wqe, range.psn)
					 : (range.end - range.psn) << qp->mtu_shift;
}

static inline struct sgl wqe_sgl(const struct fer_qp *qp, const struct send_wqe *wqe)
{
	return (struct sgl){qp->pd, wqe_data(wqe), wqe->num_sge};
}

/* Checks all the keys of a request that is not local, and leaves `data` at its first byte. */
static __rte_always_inline enum cause wqe_open(const struct fer_qp *qp, const struct send_wqe *wqe,
					       enum operation_kind kind, struct cursor *data,
					       struct fault *fault)
{
	if (kind == FETCH)
		return cursor_open_list(data, wqe_sgl(qp, wqe), WHOLE_LIST, ACCESS_LOCAL_WRITE,
					fault);
	if (!wqe_is_inline(wqe))
		return cursor_open_list(data, wqe_sgl(qp, wqe), WHOLE_LIST, ACCESS_LOCAL_READ,
					fault);
	data->at = wqe_data(wqe);
	return CAUSE_NONE;
}

static inline struct send_wqe *oldest_request(const struct fer_qp *qp)
{
	return ring_slot(&qp->sq, qp->requester.oldest);
}

/* The position of the request that has `psn`, which was sent and has not ended. */
static inline uint32_t position_of(const struct fer_qp *qp, uint32_t psn)
{
	uint32_t first = qp->requester.oldest, count = qp->requester.fresh - first;

	while (count > 1) {
		const struct send_wqe *wqe = ring_slot(&qp->sq, first + count / 2 - 1);
		const bool later = !psn_before(psn, wqe->end_psn);

		first += later ? count / 2 : 0;
		count = later ? count - count / 2 : count / 2;
	}
	return first;
}

static inline const struct send_wqe *request_with(const struct fer_qp *qp, uint32_t psn)
{
	return ring_slot(&qp->sq, position_of(qp, psn));
}

/* request.c */

/*
 * Builds up to `budget` packets. Returns whether it would go on if it could. `called`: it has
 * waited in its peer's line, and is first.
 */
bool requester_send(struct fer_qp *qp, unsigned int budget, bool called);

/* Sends some PSNs of one request again. Returns false, and sends none, if its keys have gone. */
bool requester_resend(struct fer_qp *qp, const struct send_wqe *wqe, struct psn_range range);

/* Something has ended, which a request may have waited for. */
static inline void requester_resume(struct fer_qp *qp)
{
	if (qp_has_requests_to_send(qp) && !qp->in_line)
		qp_schedule(qp);
}

/* UC: the same, but ends up to `budget` requests unsent, since the next hop does not answer. */
bool requester_drop(struct fer_qp *qp, unsigned int budget);

/* response.c */

/* ACKs and NAKs. */
unsigned int receive_acks(struct fer_qp *qp, const struct train *train);

/* The data of READs and atomics. */
unsigned int receive_responses(struct fer_qp *qp, const struct train *train);

/* Ends the requests that need no more from the peer. */
void requester_retire(struct fer_qp *qp);

/* The same, now that the peer has executed all before `psn`. */
void requester_retire_up_to(struct fer_qp *qp, uint32_t psn);

/* Marks a request as failed. The QP fails when those before it have ended. */
void requester_reject(struct fer_qp *qp, struct send_wqe *wqe, enum fer_status status,
		      enum cause cause, const struct fault *fault);

/* Fails the QP at once, blaming the oldest request. */
void requester_fail(struct fer_qp *qp, enum fer_status status, struct failure failure);

#endif
