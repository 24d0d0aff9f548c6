/* SPDX-License-Identifier: BSD-3-Clause */
/* Building runs of packets. */
#include "transport/express.h"

#include "transport/payload.h"
#include "transport/requester.h"

enum {
	MAX_UNASKED = 16
};

/*
 * In a ping-pong, an ACK for each message would double the packets. So a lone unsignalled WRITE
 * asks for none while the ring and the window have room. If the peer then stays silent, it is sent
 * again to ask.
 */
static inline bool ack_can_be_skipped(const struct fer_qp *qp, unsigned int limit)
{
	const struct requester *req = &qp->requester;
	const struct send_wqe *wqe = ring_slot(&qp->sq, req->next);
	const uint32_t unacked = req->next - ring_tail(&qp->sq) + 1;

	return limit == 1 && wqe->op == FER_OP_WRITE && !(wqe->flags & FER_SEND_SIGNALED) &&
	       qp->opts.adaptive && qp->opts.timeout && !req->probing && !req->must_ask &&
	       unacked < MAX_UNASKED && 2 * unacked < qp->sq.depth &&
	       2 * (req->send_psn - req->acked_psn + 1) < qp->cc.window;
}

/* New SENDs and WRITEs of one packet each, from one SGE or inline, with no immediate or fence. */
static unsigned int send_short_requests(struct fer_qp *qp, unsigned int limit)
{
	struct requester *req = &qp->requester;
	struct outbox *out = &qp_ctx(qp)->out;
	const uint32_t mtu = qp_mtu(qp);
	const uint32_t ack =
		qp->type == FER_QP_RC && !ack_can_be_skipped(qp, limit) ? BTH_ACK_REQUEST : 0;
	const uint32_t base = (uint32_t)qp->opcode_base << BTH_OPCODE_SHIFT;
	uint32_t psn = req->send_psn, position = req->next;
	const uint32_t end = position + limit;
	uint64_t bytes = 0;

	for (; position != end; position++) {
		struct send_wqe *wqe = ring_slot(&qp->sq, position);
		const uint32_t length = wqe->length;
		const bool inlined = wqe->flags & FER_SEND_INLINE;
		const uint8_t *from = wqe_data(wqe);
		struct draft draft;

		if (unlikely(length > mtu || wqe->flags & (FER_SEND_FENCE | FER_SEND_SOLICITED) ||
			     (wqe->op != FER_OP_WRITE && wqe->op != FER_OP_SEND)))
			break;
		if (!inlined) {
			const struct sgl list = wqe_sgl(qp, wqe);

			from = sgl_direct(&list, 0, length, ACCESS_LOCAL_READ);
			if (unlikely(!from))
				break;
		}
		if (wqe->op == FER_OP_WRITE) {
			draft = draft_begin(out, &qp->route,
					    base | OP_WRITE_ONLY << BTH_OPCODE_SHIFT, qp->peer_qpn,
					    ack | (psn & PSN_MASK), RETH_SIZE, length);
			write_reth(draft.extension, wqe->remote_addr, wqe->rkey, length);
		} else {
			draft = draft_begin(out, &qp->route,
					    base | OP_SEND_ONLY << BTH_OPCODE_SHIFT, qp->peer_qpn,
					    ack | (psn & PSN_MASK), 0, length);
		}
		if (length < FUSED_COPY_MIN || inlined)
			draft_send_copy(out, &qp->route, &draft, from, length);
		else
			draft_send_bytes(out, &qp->route, &draft, from, length);
		wqe->end_psn = ++psn;
		bytes += length;
	}

	const unsigned int sent = position - req->next;

	if (sent)
		req->unasked = !ack && qp->type == FER_QP_RC ? requester_unasked(req) + 1 : 0;
	req->next = req->fresh = position;
	req->send_psn = req->high_psn = psn;
	qp_add(qp, FER_COUNTER_TX_PACKETS, sent);
	qp_add(qp, FER_COUNTER_TX_BYTES, bytes);
	return sent;
}

/* Packets of one MTU each. With `acks`, some ask for an ACK, and the one at `closing_psn` does. */
static void send_middles(struct fer_qp *qp, uint32_t opcode, const uint8_t *from, uint32_t psn,
			 unsigned int count, bool acks, uint32_t closing_psn)
{
	struct outbox *out = &qp_ctx(qp)->out;
	const uint32_t mtu = qp_mtu(qp);

	for (const uint32_t end = psn + count; psn != end; psn++, from += mtu) {
		const bool ack = acks && (psn % ACK_INTERVAL == 0 || psn == closing_psn);

		outbox_align(out, qp->route.prefix.bth_offset + BTH_SIZE);

		const struct draft draft =
			draft_begin(out, &qp->route, opcode << BTH_OPCODE_SHIFT, qp->peer_qpn,
				    (ack ? BTH_ACK_REQUEST : 0) | (psn & PSN_MASK), 0, mtu);

		draft_send_bytes(out, &qp->route, &draft, from, mtu);
	}
	qp_add(qp, FER_COUNTER_TX_PACKETS, count);
	qp_add(qp, FER_COUNTER_TX_BYTES, (uint64_t)count * mtu);
}

/* For a request that has begun, and is being sent for the first time. */
static unsigned int send_request_middles(struct fer_qp *qp, unsigned int limit)
{
	struct requester *req = &qp->requester;
	const struct send_wqe *wqe = ring_slot(&qp->sq, req->next);

	if (wqe->op >= FER_OP_READ || wqe->status)
		return 0;

	const uint32_t psn = req->send_psn, index = psn - wqe_first_psn(qp, wqe);
	const uint32_t count = RTE_MIN(wqe->end_psn - 1 - psn, limit);
	const struct sgl list = wqe_sgl(qp, wqe);
	const uint8_t *from = sgl_direct(&list, index << qp->mtu_shift, count << qp->mtu_shift,
					 ACCESS_LOCAL_READ);

	if (!from || index == 0)
		return 0;
	send_middles(qp,
		     qp->opcode_base | (wqe->op < FER_OP_WRITE ? OP_SEND_MIDDLE : OP_WRITE_MIDDLE),
		     from, psn, count, qp->type == FER_QP_RC, psn + limit - 1);
	req->send_psn = req->high_psn = psn + count;
	return count;
}

unsigned int express_send(struct fer_qp *qp, uint32_t head, unsigned int budget, uint32_t window)
{
	const struct requester *req = &qp->requester;
	const unsigned int limit = RTE_MIN(budget, window);

	if (unlikely(req->send_psn != req->high_psn))
		return 0;
	if (req->next != req->fresh)
		return send_request_middles(qp, limit);
	return likely(qp->state == FER_QP_RTS)
		       ? send_short_requests(qp, RTE_MIN(head - req->next, limit))
		       : 0;
}

unsigned int express_reply(struct fer_qp *qp, struct reply *reply, unsigned int budget)
{
	const uint32_t count = RTE_MIN(packets_in(reply->length, qp->mtu_shift) - 1, budget);
	const uint32_t bytes = count << qp->mtu_shift;
	struct span span;

	if (!reply->started || count == 0 || !(qp->access & FER_ACCESS_REMOTE_READ) ||
	    qp->cc.pacer.rate ||
	    key_check(qp->pd, qp->incarnation, reply->rkey, reply->addr, bytes,
		      FER_ACCESS_REMOTE_READ, &span) ||
	    !span.at)
		return 0;
	send_middles(qp, OP_READ_MIDDLE, span.at, reply->psn, count, false, 0);
	reply->addr += bytes;
	reply->length -= bytes;
	reply->psn += count;
	return count;
}
