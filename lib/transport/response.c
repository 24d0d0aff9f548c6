/* SPDX-License-Identifier: BSD-3-Clause */
/* Acknowledgements and responses, and ending the requests that they answer. */
#include "transport/completion.h"
#include "transport/qp_state.h"
#include "transport/read_pieces.h"
#include "transport/recovery.h"
#include "transport/repair.h"
#include "transport/requester.h"
#include "transport/signing.h"

void requester_fail(struct fer_qp *qp, enum fer_status status, struct failure failure)
{
	struct send_wqe *oldest = oldest_request(qp);

	oldest->status = failure.status = status;
	failure.op = oldest->op;
	failure.psn = qp->requester.acked_psn;
	qp_note_failure(qp, failure);
	qp_fail(qp);
}

void requester_reject(struct fer_qp *qp, struct send_wqe *wqe, enum fer_status status,
		      enum cause cause, const struct fault *fault)
{
	wqe->status = status;
	qp_note_failure(qp, (struct failure){.fault = *fault,
					     .psn = qp->requester.send_psn,
					     .cause = cause,
					     .status = status,
					     .op = wqe->op});
	requester_retire(qp);
}

static __rte_always_inline void note_length(struct fer_qp *qp, uint32_t delivered)
{
	if (unlikely(delivered > qp->requester.largest_acked))
		recovery_on_largest(qp, delivered);
}

/* `acked` is known to be done. What lies before `delivered` is too, unless it awaits data. */
static __rte_always_inline void retire(struct fer_qp *qp, uint32_t acked, uint32_t delivered)
{
	struct requester *req = &qp->requester;
	const uint32_t fresh = req->fresh;
	uint32_t oldest = req->oldest, tail = ring_tail(&qp->sq), largest = req->largest_acked;
	bool failed = false;

	for (; oldest != fresh; oldest++) {
		const struct send_wqe *wqe = ring_slot(&qp->sq, oldest);

		if (unlikely(wqe->status)) {
			failed = true;
			break;
		}
		if (wqe_kind(wqe) == FETCH) {
			if (psn_before(acked, wqe->end_psn))
				break;
			req->reads--;
		} else if (psn_before(delivered, wqe->end_psn)) {
			if (acked != delivered)
				largest = UINT32_MAX;
			acked = delivered;
			break;
		} else {
			acked = wqe->end_psn;
		}
		largest = RTE_MAX(largest, wqe->length);
		if (likely(tail == oldest && report_send(qp, wqe)))
			tail++;
	}
	req->oldest = oldest;
	release_sends(qp, tail);
	if (unlikely(tail != oldest))
		report_sends(qp);
	note_length(qp, largest);
	if ((int32_t)(oldest - req->next) > 0)
		req->next = oldest;
	if (qp->type != FER_QP_RC)
		req->acked_psn = acked;
	else if (acked != req->acked_psn)
		recovery_progress(qp, acked);
	if (unlikely(failed))
		qp_fail(qp);
}

static __rte_always_inline void retire_up_to(struct fer_qp *qp, uint32_t psn)
{
	retire(qp, qp->requester.acked_psn, psn);
}

void requester_retire_up_to(struct fer_qp *qp, uint32_t psn)
{
	retire_up_to(qp, psn);
}

void requester_retire(struct fer_qp *qp)
{
	requester_retire_up_to(qp, qp->type == FER_QP_RC ? qp->requester.acked_psn
							 : qp->requester.send_psn);
}

/* Takes all before `psn` as delivered. Returns whether the requester has got that far. */
static __rte_always_inline bool reach(struct fer_qp *qp, uint32_t psn)
{
	if (psn == qp->requester.acked_psn)
		return true;
	retire_up_to(qp, psn);
	if (unlikely(qp->state == FER_QP_ERROR))
		return false;
	if (likely(psn == qp->requester.acked_psn))
		return true;
	if (!repair_on_gap(qp, psn))
		recovery_on_response_gap(qp, psn);
	return false;
}

static void on_fatal_nak(struct fer_qp *qp, uint8_t syndrome)
{
	static const struct {
		uint8_t status, cause;
	} meanings[] = {
		{FER_STATUS_REMOTE_INVALID_REQUEST, CAUSE_NAK_INVALID},
		{FER_STATUS_REMOTE_ACCESS_ERROR, CAUSE_NAK_ACCESS},
		{FER_STATUS_REMOTE_OPERATION_ERROR, CAUSE_NAK_OPERATION},
	};
	const struct send_wqe *wqe = oldest_request(qp);
	struct failure failure = {.cause = meanings[syndrome - NAK_INVALID].cause};

	failure.fault.length = wqe->length;
	if (operations[wqe->op].names_remote_memory)
		failure.fault = (struct fault){wqe->remote_addr, wqe->length, wqe->rkey, 0};
	else if (wqe->op == FER_OP_SEND_INV)
		failure.fault.key = wqe->imm;
	requester_fail(qp, meanings[syndrome - NAK_INVALID].status, failure);
}

static __rte_noinline void on_nak(struct fer_qp *qp, uint32_t psn, uint8_t syndrome)
{
	const bool rnr = (syndrome & SYNDROME_KIND) == SYNDROME_RNR;
	const bool progressed = psn != qp->requester.acked_psn;

	if (!rnr && (syndrome < NAK_SEQUENCE || syndrome > NAK_OPERATION)) {
		qp_count(qp, FER_COUNTER_BAD_RESPONSE);
		return;
	}
	if (rnr || syndrome == NAK_SEQUENCE)
		qp_count(qp,
			 rnr ? FER_COUNTER_NAK_RNR_RECEIVED : FER_COUNTER_NAK_SEQUENCE_RECEIVED);
	if (!reach(qp, psn))
		return;
	if (rnr)
		recovery_on_rnr(qp, syndrome & SYNDROME_VALUE);
	else if (syndrome == NAK_SEQUENCE)
		recovery_on_sequence_nak(qp, progressed);
	else
		on_fatal_nak(qp, syndrome);
}

static inline bool is_nak(const struct packet *packet)
{
	return packet->flags & HAS_AETH && aeth_syndrome(packet_extension(packet)) & SYNDROME_KIND;
}

/* Returns whether the packet answers a PSN in flight, and is no NAK. If not, it is dealt with. */
static __rte_always_inline bool admit(struct fer_qp *qp, const struct packet *packet, uint32_t *psn)
{
	const struct requester *req = &qp->requester;
	const uint32_t ahead = psn_distance(packet_psn(packet), req->acked_psn);

	*psn = req->acked_psn + ahead;
	if (unlikely(ahead >= req->high_psn - req->acked_psn)) {
		qp_count(qp, FER_COUNTER_STALE_RESPONSES);
		if (packet->flags & (IS_READ | IS_ATOMIC) && ahead >= PSN_HALF)
			repair_count_needless(qp, 1);
		if (packet->flags & IS_READ && ahead >= PSN_HALF && !qp->repairing)
			recovery_on_useless_response(qp);
		if (packet_opcode(packet) == OP_ACK && !is_nak(packet))
			recovery_on_check_answer(qp);
		return false;
	}
	if (likely(!is_nak(packet)))
		return true;
	on_nak(qp, *psn, aeth_syndrome(packet_extension(packet)));
	return false;
}

/* The window may have opened. Returns `taken`. */
static inline unsigned int resume_sending(struct fer_qp *qp, unsigned int taken)
{
	requester_resume(qp);
	return taken;
}

unsigned int receive_acks(struct fer_qp *qp, const struct train *train)
{
	struct packet packet = train->first;
	unsigned int i = 0;
	uint32_t psn;

	do {
		if (likely(admit(qp, &packet, &psn)))
			reach(qp, psn + 1);
	} while (train_next(train, &i, &packet) && qp->state != FER_QP_ERROR);
	qp->transport->uncounted += i;
	return resume_sending(qp, i);
}

/* A resumed READ may be answered from First or from Middle, so only its end is checked. */
static __rte_always_inline bool response_fits(const struct fer_qp *qp, const struct send_wqe *wqe,
					      const struct packet *packet, uint32_t psn,
					      uint32_t offset)
{
	const bool last = psn + 1 == wqe->end_psn;

	if (unlikely(packet->flags & IS_ATOMIC))
		return operations[wqe->op].atomic && packet->length == 0;
	return wqe->op == FER_OP_READ &&
	       (psn + 1 == piece_end(wqe, psn)) == !!(packet->flags & IS_LAST) &&
	       packet->length == (last ? wqe->length - offset : qp_mtu(qp));
}

/* A refusal places nothing. */
static __rte_always_inline enum cause place_response(const struct fer_qp *qp,
						     const struct send_wqe *wqe,
						     const struct packet *packet, uint32_t psn,
						     struct cursor *cursor, struct fault *fault)
{
	const uint32_t offset = wqe_offset(qp, wqe, psn);
	const uint8_t *from = packet->payload;
	uint32_t length = packet->length;
	uint64_t original;

	if (unlikely(is_range_check(qp, wqe, psn)))
		return (packet->flags & (IS_READ | IS_LAST)) == (IS_READ | IS_LAST) &&
				       packet->length == 1
			       ? CAUSE_NONE
			       : CAUSE_BAD_RESPONSE;
	if (unlikely(!response_fits(qp, wqe, packet, psn, offset)))
		return CAUSE_BAD_RESPONSE;
	if (unlikely(packet->flags & IS_ATOMIC)) {
		original = aeth_original_data(packet_extension(packet));
		from = (const uint8_t *)&original;
		length = sizeof(original);
	}

	const enum cause cause = cursor_open_part(cursor, wqe_sgl(qp, wqe), offset, length,
						  ACCESS_LOCAL_WRITE, fault);

	if (likely(!cause))
		cursor_write(cursor, from, length, psn + 1 != wqe->end_psn);
	return cause;
}

static __rte_cold void fail_response(struct fer_qp *qp, enum cause cause, const struct fault *fault)
{
	if (cause == CAUSE_BAD_RESPONSE)
		requester_fail(qp, FER_STATUS_BAD_RESPONSE, (struct failure){.cause = cause});
	else
		requester_fail(qp, FER_STATUS_LOCAL_PROTECTION_ERROR,
			       (struct failure){.fault = *fault, .cause = cause});
}

unsigned int receive_responses(struct fer_qp *qp, const struct train *train)
{
	struct requester *req = &qp->requester;
	struct packet packet = train->first;
	struct fault fault;
	enum cause cause;
	unsigned int i = 0;
	uint32_t psn;

	if (unlikely(!admit(qp, &packet, &psn)))
		return resume_sending(qp, 1);
	if (unlikely(!reach(qp, psn))) {
		if (qp->repairing && !repair_hold(qp, &packet, psn))
			recovery_on_response_gap(qp, psn);
		if (!qp->repairing && packet.flags & IS_READ)
			recovery_on_useless_response(qp);
		return resume_sending(qp, 1);
	}

	uint32_t position = req->oldest;
	struct cursor cursor;

	cursor_init(&cursor);
	if (unlikely(qp->signs))
		cursor.check = &qp_signing(qp)->response;
	do {
		struct send_wqe *wqe = ring_slot(&qp->sq, position);

		cause = place_response(qp, wqe, &packet, psn, &cursor, &fault);
		if (unlikely(cause))
			break;
		if (++psn == wqe->end_psn) {
			position++;
			if (unlikely(wqe->flags & WQE_CHECKS_BLOCKS))
				signing_end_read(qp, wqe);
		} else if (unlikely(packet.flags & IS_LAST)) {
			req->reads--;
		}
	} while (train_next(train, &i, &packet) && psn != req->high_psn &&
		 psn_distance(packet_psn(&packet), psn) == 0 && !is_nak(&packet));
	/* A later packet that was refused comes here again, once those before it have ended. */
	if (unlikely(i == 0)) {
		fail_response(qp, cause, &fault);
		return 1;
	}
	if (unlikely(qp->clock.recovering))
		recovery_on_missing_response(qp, &train->first);
	note_length(qp, packet.length);
	retire(qp, psn, psn);
	return resume_sending(qp, i);
}
