/* SPDX-License-Identifier: BSD-3-Clause */
/* Turning send requests into packets. */
#include "mem/key_change.h"
#include "transport/express.h"
#include "transport/payload.h"
#include "transport/requester.h"

/* By operation, then by IS_FIRST and IS_LAST. */
static const uint8_t data_opcodes[][4] = {
	[FER_OP_SEND] = {OP_SEND_MIDDLE, OP_SEND_FIRST, OP_SEND_LAST, OP_SEND_ONLY},
	[FER_OP_SEND_IMM] = {OP_SEND_MIDDLE, OP_SEND_FIRST, OP_SEND_LAST_IMM, OP_SEND_ONLY_IMM},
	[FER_OP_SEND_INV] = {OP_SEND_MIDDLE, OP_SEND_FIRST, OP_SEND_LAST_INV, OP_SEND_ONLY_INV},
	[FER_OP_WRITE] = {OP_WRITE_MIDDLE, OP_WRITE_FIRST, OP_WRITE_LAST, OP_WRITE_ONLY},
	[FER_OP_WRITE_IMM] = {OP_WRITE_MIDDLE, OP_WRITE_FIRST, OP_WRITE_LAST_IMM,
			      OP_WRITE_ONLY_IMM},
};

static uint32_t window_of(const struct fer_qp *qp)
{
	if (qp->type != FER_QP_RC)
		return UINT32_MAX;
	return unlikely(qp->requester.probing) ? 1 : qp->cc.window;
}

static enum fer_counter run_local(struct fer_qp *qp, const struct send_wqe *wqe,
				  struct fault *fault)
{
	struct completion_stage *stage = &qp->transport->stage;

	if (wqe->op == FER_OP_FAST_REG)
		return key_map(qp->pd, &wqe->fast_reg, stage->reader, fault);
	if (wqe->op == FER_OP_BIND)
		return key_bind(qp->pd, qp->incarnation, &wqe->bind, stage->reader, fault);
	return key_invalidate(qp->pd, wqe->imm, &stage->token, fault);
}

static bool must_wait(const struct fer_qp *qp, const struct send_wqe *wqe, uint32_t packets)
{
	const struct requester *req = &qp->requester;

	if (qp->state == FER_QP_SQD || (wqe->flags & FER_SEND_FENCE && req->reads))
		return true;
	/* An earlier request may need the key for a retransmission. */
	if (wqe->op == FER_OP_LOCAL_INV)
		return req->oldest != req->fresh;
	/* Beyond half of the PSNs, the peer could not tell old from new. */
	return wqe_awaits_data(wqe) && (req->reads >= qp->opts.reads_out ||
					req->high_psn - req->acked_psn + packets > PSN_HALF);
}

static enum fer_status status_of_refusal(const struct send_wqe *wqe)
{
	if (wqe->op == FER_OP_BIND)
		return FER_STATUS_BIND_ERROR;
	return wqe_is_local(wqe) ? FER_STATUS_LOCAL_OPERATION_ERROR
				 : FER_STATUS_LOCAL_PROTECTION_ERROR;
}

/* Checks all of a request's keys before any of it is sent, and gives it its PSNs. */
static enum step begin(struct fer_qp *qp, struct send_wqe *wqe)
{
	struct requester *req = &qp->requester;
	const uint32_t packets = wqe_is_local(wqe) ? 0 : packets_in(wqe->length, qp->mtu_shift);
	const struct sgl list = wqe_sgl(qp, wqe);
	struct fault fault;
	enum fer_counter cause;

	if (must_wait(qp, wqe, packets))
		return STEP_BLOCKED;
	if (wqe_is_local(wqe))
		cause = run_local(qp, wqe, &fault);
	else
		cause = sgl_check(&list,
				  wqe_awaits_data(wqe) ? ACCESS_LOCAL_WRITE : ACCESS_LOCAL_READ,
				  &fault);
	if (cause == KEY_LATER)
		return STEP_YIELD;
	wqe->end_psn = req->send_psn + packets;
	req->reads += wqe_awaits_data(wqe);
	req->fresh++;
	if (!cause)
		return STEP_DONE;
	requester_reject(qp, wqe, status_of_refusal(wqe), cause, &fault);
	return STEP_BLOCKED;
}

static struct draft begin_request(struct fer_qp *qp, uint32_t opcode, uint32_t flags, uint32_t psn,
				  bool ack, uint32_t length)
{
	return draft_begin(&qp_ctx(qp)->out, &qp->route,
			   (qp->opcode_base | opcode) << BTH_OPCODE_SHIFT | flags, qp->peer_qpn,
			   (ack && qp->type == FER_QP_RC ? BTH_ACK_REQUEST : 0) | (psn & PSN_MASK),
			   opcode_table[opcode].headers, length);
}

/* A READ, from wherever its responses have got to, or an atomic. */
static void send_fetch(struct fer_qp *qp, const struct send_wqe *wqe, uint32_t offset)
{
	const bool swap = wqe->op == FER_OP_COMPARE_SWAP;
	const uint32_t opcode = wqe->op == FER_OP_READ ? OP_READ_REQUEST
				: swap		       ? OP_COMPARE_SWAP
						       : OP_FETCH_ADD;
	const struct draft draft = begin_request(qp, opcode, 0, qp->requester.send_psn, true, 0);

	write_reth(draft.extension, wqe->remote_addr + offset, wqe->rkey, wqe->length - offset);
	if (wqe->op != FER_OP_READ) {
		put_be64(draft.extension + 12, swap ? wqe->swap : wqe->compare_add);
		put_be64(draft.extension + 20, swap ? wqe->compare_add : 0);
	}
	draft_send(&qp_ctx(qp)->out, &qp->route, &draft);
}

static bool send_data(struct fer_qp *qp, struct send_wqe *wqe, uint32_t offset, uint32_t window)
{
	struct outbox *out = &qp_ctx(qp)->out;
	const uint32_t psn = qp->requester.send_psn;
	const uint32_t length = RTE_MIN(wqe->length - offset, qp_mtu(qp));
	const bool last = psn + 1 == wqe->end_psn;
	const uint8_t opcode =
		data_opcodes[wqe->op][(offset ? 0 : IS_FIRST) | (last ? IS_LAST : 0)];
	const uint16_t flags = opcode_table[opcode].flags;
	const bool solicited = last && wqe->flags & FER_SEND_SOLICITED && wqe->op != FER_OP_WRITE;
	const bool ack = last || psn % ACK_INTERVAL == 0 || psn == qp->requester.acked_psn ||
			 psn + 1 - qp->requester.acked_psn >= window;
	const struct draft draft =
		begin_request(qp, opcode, solicited ? BTH_SOLICITED : 0, psn, ack, length);

	if (flags & HAS_RETH)
		write_reth(draft.extension, wqe->remote_addr, wqe->rkey, wqe->length);
	if (flags & (HAS_IMM | HAS_INV))
		put_be32(draft.payload - IMM_SIZE, wqe->imm);
	if (wqe->flags & FER_SEND_INLINE) {
		draft_send_copy(out, &qp->route, &draft, RTE_PTR_ADD(wqe_data(wqe), offset),
				length);
	} else {
		const struct sgl list = wqe_sgl(qp, wqe);
		struct fault fault;
		enum fer_counter cause =
			draft_send_sgl(out, &qp->route, &draft, &list, offset, length, &fault);

		if (unlikely(cause)) {
			requester_reject(qp, wqe, FER_STATUS_LOCAL_PROTECTION_ERROR, cause, &fault);
			return false;
		}
	}
	qp_add(qp, FER_COUNTER_TX_BYTES, length);
	return true;
}

/* Takes any request one step further: a packet, new or repeated, or a local operation. */
static enum step send_next(struct fer_qp *qp, uint32_t window)
{
	struct requester *req = &qp->requester;
	struct send_wqe *wqe = ring_slot(&qp->sq, req->next);
	const enum step step = req->next == req->fresh ? begin(qp, wqe) : STEP_DONE;

	if (step != STEP_DONE)
		return step;
	if (unlikely(wqe->status))
		return STEP_BLOCKED;
	if (unlikely(wqe_is_local(wqe))) {
		req->next++;
		requester_retire(qp, qp->type == FER_QP_RC ? req->acked_psn : req->send_psn);
		return STEP_DONE;
	}

	const uint32_t offset = (req->send_psn - wqe_first_psn(qp, wqe)) << qp->mtu_shift;

	if (wqe_awaits_data(wqe))
		send_fetch(qp, wqe, offset);
	else if (!send_data(qp, wqe, offset, window))
		return STEP_BLOCKED;
	req->unasked = 0;
	qp_count(qp, FER_COUNTER_TX_PACKETS);
	if (unlikely(req->send_psn != req->high_psn))
		qp_count(qp, FER_COUNTER_RETRANSMITS);
	req->send_psn = wqe_awaits_data(wqe) ? wqe->end_psn : req->send_psn + 1;
	if (psn_before(req->high_psn, req->send_psn))
		req->high_psn = req->send_psn;
	if (req->send_psn == wqe->end_psn)
		req->next++;
	return STEP_DONE;
}

bool requester_drop(struct fer_qp *qp, unsigned int budget)
{
	struct requester *req = &qp->requester;

	for (; budget && req->next != ring_head(&qp->sq); budget--) {
		struct send_wqe *wqe = ring_slot(&qp->sq, req->next);
		const enum step step = req->next == req->fresh ? begin(qp, wqe) : STEP_DONE;

		if (step != STEP_DONE)
			return step == STEP_YIELD;
		if (!wqe_is_local(wqe))
			qp_count(qp, FER_COUNTER_DROP_NO_NEIGHBOUR);
		req->send_psn = req->high_psn = wqe->end_psn;
		req->next++;
		requester_retire(qp, req->send_psn);
	}
	return budget == 0;
}

/* An empty WRITE under an old PSN: any responder acknowledges it as a duplicate, and does nothing.
 */
static __rte_cold void send_path_check(struct fer_qp *qp)
{
	const struct draft draft =
		begin_request(qp, OP_WRITE_ONLY, 0, qp->requester.acked_psn - 1, true, 0);

	write_reth(draft.extension, 0, 0, 0);
	draft_send(&qp_ctx(qp)->out, &qp->route, &draft);
	qp_count(qp, FER_COUNTER_TX_PACKETS);
	qp->requester.check_path = false;
}

static bool send_requests(struct fer_qp *qp, unsigned int budget)
{
	struct requester *req = &qp->requester;
	const uint32_t head = ring_head(&qp->sq), window = window_of(qp);

	while (req->next != head) {
		const uint32_t in_flight = req->send_psn - req->acked_psn;

		if (in_flight >= window)
			return false;
		if (budget == 0)
			return true;

		const unsigned int sent = express_send(qp, head, budget, window - in_flight);

		budget -= sent;
		if (sent)
			continue;

		/* The next turn may be far off, so the last packet of this one asks for an ACK. */
		const enum step step = send_next(qp, budget == 1 ? 0 : window);

		if (step != STEP_DONE)
			return step == STEP_YIELD;
		budget--;
	}
	return false;
}

bool requester_send(struct fer_qp *qp, unsigned int budget)
{
	struct requester *req = &qp->requester;
	const uint32_t send_psn = req->send_psn, high_psn = req->high_psn;
	const bool awaited_ack = high_psn - req->acked_psn > req->unasked;

	if (unlikely(req->resume_at))
		return false;
	if (unlikely(req->check_path) && budget) {
		send_path_check(qp);
		budget--;
	}

	const bool more = send_requests(qp, budget);

	if (req->send_psn == send_psn || unlikely(qp->state == FER_QP_ERROR))
		return more;
	if (qp->type != FER_QP_RC) {
		/* No ACK will come to wake a request that waited for these to end. */
		requester_retire(qp, req->send_psn);
		return req->next != ring_head(&qp->sq);
	}
	/* Only a first transmission can be timed: an ACK does not say which copy it answers. */
	if (!req->timed_at && req->high_psn != high_psn && !req->unasked) {
		req->timed_psn = high_psn;
		req->timed_at = qp_ctx(qp)->now | 1;
	}
	req->must_ask -= req->must_ask != 0;
	/* Time spent waiting for the next hop, or with nothing asked, is not the peer's silence. */
	if (!awaited_ack)
		requester_stop_clocks(req);
	requester_start_clocks(qp);
	return more;
}
