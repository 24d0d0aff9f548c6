/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The peer's requests on signature keys. A NAK would end the connection, so one with a bad block is
 * acknowledged, and the key's owner gets a completion for it.
 */
#include "transport/completion.h"
#include "transport/responder.h"

static struct fer_cq *report_cq(const struct fer_qp *qp)
{
	return qp->rq ? qp_receive_cq(qp, qp->rq) : qp->send_cq;
}

static bool push_reports(struct cq_waiter *waiter, uint32_t budget)
{
	struct peer_reports *reports = container_of(waiter, struct peer_reports, waiter);
	struct fer_qp *qp = reports->qp;

	for (; reports->first != reports->end; reports->first++, budget--) {
		const struct peer_report *report = &reports->list[reports->first];

		if (!budget || !cq_has_room(report_cq(qp)))
			return false;
		describe_bad_block(
			cq_push(report_cq(qp), &qp->sq, report->id, qp->context, qp->qpn,
				(struct outcome){.status = report->bad.status, .op = report->op}),
			&report->bad);
	}
	reports->first = reports->end = 0;
	return true;
}

static void report(struct fer_qp *qp, uint64_t id, enum fer_op op, const struct bad_block *bad)
{
	struct peer_reports *reports = &qp_signing(qp)->reports;

	qp_count(qp, FER_COUNTER_BAD_BLOCKS);
	reports->qp = qp;
	reports->waiter.report = push_reports;
	reports->list[reports->end++] = (struct peer_report){*bad, id, op};
	report_or_wait(qp->transport, report_cq(qp), &reports->waiter);
}

void signing_discard(struct fer_qp *qp)
{
	struct peer_reports *reports = &qp_signing(qp)->reports;

	cq_stop_waiting(report_cq(qp), &reports->waiter);
	reports->first = reports->end = 0;
}

static bool has_reported_all(const struct fer_qp *qp, struct refusal *refusal)
{
	return !qp_signing(qp)->reports.end || refuse_packet(refusal, SYNDROME_RNR, CAUSE_CQ_FULL);
}

static bool is_whole_blocks(const struct span *span, uint64_t length)
{
	return signature_at_block(span_signature(span), span->offset) &&
	       signature_at_block(span_signature(span), length);
}

void signing_end_write(struct fer_qp *qp)
{
	struct signing *signing = qp_signing(qp);

	if (signing->writing && signing->message.bad.status)
		report(qp, signing->write_id, FER_OP_PEER_WRITE, &signing->message.bad);
	signing->writing = false;
}

bool signing_admit_message(struct fer_qp *qp, struct refusal *refusal)
{
	/* On UC, the last one may have lost its end. */
	signing_end_write(qp);
	qp_signing(qp)->message.bad.status = FER_STATUS_SUCCESS;
	return has_reported_all(qp, refusal);
}

bool signing_admit_write(struct fer_qp *qp, const struct cursor *cursor, struct fault access,
			 struct refusal *refusal)
{
	const struct span *span = &cursor->pieces->span;

	if (!is_whole_blocks(span, access.length))
		return refuse_range(refusal, NAK_ACCESS, CAUSE_KEY_BLOCKS, access);
	qp_signing(qp)->writing = true;
	qp_signing(qp)->write_id = span_signature(span)->id;
	return true;
}

bool signing_admit_send(const struct cursor *cursor, uint16_t flags, uint32_t length,
			struct refusal *refusal)
{
	if (!cursor_is_signed(cursor))
		return true;
	if (flags & IS_FIRST && !cursor_has_whole_blocks(cursor, &refusal->fault)) {
		refusal->fault.need = ACCESS_LOCAL_WRITE;
		return refuse_packet(refusal, NAK_OPERATION, CAUSE_KEY_BLOCKS);
	}
	if (flags & IS_LAST && !cursor_ends_block(cursor, length))
		return refuse_packet(refusal, NAK_INVALID, CAUSE_PARTIAL_BLOCK);
	return true;
}

void signing_end_receive(struct fer_qp *qp, const struct recv_wqe *wqe, struct outcome outcome)
{
	struct signing *signing = qp_signing(qp);

	signing->writing = false;
	signing->held = signing->message.bad;
	outcome.status = signing->held.status;
	if (outcome.status)
		qp_count(qp, FER_COUNTER_BAD_BLOCKS);

	struct fer_wc *wc = end_receive(qp, wqe, outcome);

	if (wc && outcome.status)
		describe_bad_block(wc, &signing->held);
}

/* The pieces of a READ end where packets do, and only the whole is whole blocks. */
static bool is_next_piece(const struct fer_qp *qp, const struct span *span, struct fault access)
{
	const struct peer_pieces *pieces = &qp_signing(qp)->pieces;
	const uint64_t end = span->offset + access.length;

	return access.key == pieces->key && qp->responder.psn == pieces->psn &&
	       (pieces->begun ? span->offset == pieces->next
			      : signature_at_block(span_signature(span), span->offset)) &&
	       (end == pieces->end || (end < pieces->end && access.length % qp_mtu(qp) == 0));
}

bool signing_admit_read(struct fer_qp *qp, const struct cursor *cursor, struct fault access,
			struct refusal *refusal)
{
	struct peer_pieces *pieces = &qp_signing(qp)->pieces;
	const struct span *span = &cursor->pieces->span;
	const uint32_t end = (uint32_t)(span->offset + access.length);
	const uint32_t next_psn = qp->responder.psn + packets_in(access.length, qp->mtu_shift);

	if (!has_reported_all(qp, refusal))
		return false;
	if (is_next_piece(qp, span, access))
		*pieces = (struct peer_pieces){access.key, next_psn, end, pieces->end, true};
	else if (access.length == 1 && signature_at_block(span_signature(span), end))
		*pieces = (struct peer_pieces){.key = access.key, .psn = next_psn, .end = end};
	else if (!is_whole_blocks(span, access.length))
		return refuse_range(refusal, NAK_ACCESS, CAUSE_KEY_BLOCKS, access);
	return true;
}

void signing_verify_reply(struct fer_qp *qp, const struct cursor *cursor, const struct reply *reply,
			  uint32_t length)
{
	struct signing *signing = qp_signing(qp);
	struct bad_block bad = {0};

	if ((signing->has_reported && signing->reported_psn == reply->first_psn) ||
	    cursor_verify(cursor, 0, length, &bad))
		return;
	report(qp, span_signature(&cursor->pieces->span)->id, FER_OP_PEER_READ, &bad);
	signing->has_reported = true;
	signing->reported_psn = reply->first_psn;
}
