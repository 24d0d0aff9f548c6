/* SPDX-License-Identifier: BSD-3-Clause */
/* Incoming SENDs, WRITEs and datagrams: a chain of checks, and then the copy. */
#include "transport/message.h"

#include "mem/key_change.h"
#include "transport/completion.h"

static __rte_cold const struct recv_wqe *not_ready(struct refusal *refusal, enum fer_counter cause)
{
	refusal->cause = cause;
	return NULL;
}

/* The receive for a message that needs one from now on, or NULL if it has to wait or be dropped. */
static __rte_always_inline const struct recv_wqe *next_receive(struct fer_qp *qp,
							       struct refusal *refusal)
{
	const uint8_t holding = qp->responder.holding;
	const struct recv_wqe *wqe =
		holding == HOLDS_RECEIVE ? qp_held_receive(qp) : wq_peek(qp->rq);

	if (unlikely(!wqe))
		return not_ready(refusal, FER_COUNTER_DROP_NO_RECEIVE);
	if (unlikely(holding == HOLDS_COMPLETION ||
		     (!cq_has_room(qp_receive_cq(qp, qp->rq)) && !receive_overdue(qp))))
		return not_ready(refusal, FER_COUNTER_DROP_CQ_FULL);
	return wqe;
}

static __rte_always_inline struct fer_wc success(const struct packet *packet, enum fer_op op,
						 uint32_t length)
{
	struct fer_wc wc = {.op = op, .length = length};

	if (packet->flags & (HAS_IMM | HAS_INV)) {
		wc.imm = packet_imm(packet);
		wc.flags = packet->flags & HAS_IMM ? FER_WC_IMM : FER_WC_INVALIDATED;
	}
	if (packet_is_solicited(packet))
		wc.flags |= FER_WC_SOLICITED;
	return wc;
}

static struct fer_wc failure_of(uint8_t syndrome)
{
	return (struct fer_wc){.op = FER_OP_RECV,
			       .status = syndrome == NAK_OPERATION
						 ? FER_STATUS_LOCAL_PROTECTION_ERROR
						 : FER_STATUS_LOCAL_LENGTH_ERROR};
}

/* First and Middle carry exactly one MTU, and Last is not empty. */
static inline bool payload_size_good(const struct fer_qp *qp, const struct packet *packet)
{
	if (!(packet->flags & IS_LAST))
		return packet->length == qp_mtu(qp);
	return packet->length <= qp_mtu(qp) && (packet->length || packet->flags & IS_FIRST);
}

static uint8_t bad_length(struct refusal *refusal, const struct packet *packet)
{
	refusal->fault = (struct fault){.length = packet->length};
	return refuse_packet(refusal, NAK_INVALID, FER_COUNTER_BAD_LENGTH);
}

uint8_t message_take_write(struct fer_qp *qp, const struct packet *packet, struct refusal *refusal)
{
	struct responder *resp = &qp->responder;
	const bool first = packet->flags & IS_FIRST, last = packet->flags & IS_LAST;
	const uint8_t *reth = packet_extension(packet);
	const uint64_t addr = first ? get_be64(reth) : resp->addr;
	const uint32_t rkey = first ? get_be32(reth + 8) : resp->rkey;
	const uint32_t remaining = first ? get_be32(reth + 12) : resp->remaining;
	const uint32_t length = packet->length, done = (first ? 0 : resp->done) + length;
	const struct recv_wqe *wqe = NULL;
	struct span span;

	if (unlikely(!(qp->access & FER_ACCESS_REMOTE_WRITE))) {
		refusal->fault = (struct fault){addr, remaining, rkey, FER_ACCESS_REMOTE_WRITE};
		return refuse_packet(refusal, NAK_ACCESS, FER_COUNTER_QP_RIGHTS);
	}
	if (packet->flags & HAS_IMM && (wqe = next_receive(qp, refusal)) == NULL)
		return SYNDROME_RNR;
	if (unlikely(!payload_size_good(qp, packet) || remaining > MAX_MESSAGE ||
		     (last ? length != remaining : length >= remaining)))
		return bad_length(refusal, packet);
	/* The whole range at first, so that a refused WRITE writes nothing. */
	if (unlikely(check_remote(qp, rkey, addr, first ? remaining : length,
				  FER_ACCESS_REMOTE_WRITE, &span, refusal)))
		return NAK_ACCESS;
	if (!last) {
		span_write(&span, packet->payload, length);
		resp->addr = addr + length;
		resp->rkey = rkey;
		resp->remaining = remaining - length;
		resp->done = done;
		return ACCEPTED;
	}
	if (likely(length))
		span_write_last(&span, packet->payload, length);
	if (wqe)
		end_receive(qp, wqe, success(packet, FER_OP_RECV_WRITE_IMM, done));
	return ACCEPTED;
}

/* Checks that a receive has room for `end` bytes, and at first that all of its keys are good. */
static __rte_always_inline uint8_t check_receive(const struct sgl *list, const struct recv_wqe *wqe,
						 bool first, uint64_t end, struct refusal *refusal)
{
	if (unlikely(end > wqe->length)) {
		refusal->fault = (struct fault){.length = wqe->length};
		return refuse_packet(refusal, NAK_INVALID, FER_COUNTER_RECV_TOO_SHORT);
	}
	if (!first)
		return ACCEPTED;
	refusal->cause = sgl_check(list, ACCESS_LOCAL_WRITE, &refusal->fault);
	return refusal->cause ? NAK_OPERATION : ACCEPTED;
}

static __rte_always_inline uint8_t fill_receive(const struct fer_wq *wq, const struct recv_wqe *wqe,
						uint32_t offset, const uint8_t *from,
						uint32_t length, struct refusal *refusal)
{
	const struct sgl list = wq_sgl(wq, wqe);
	uint8_t *to = offset ? NULL : sgl_direct(&list, 0, wqe->length, ACCESS_LOCAL_WRITE);

	/* For the usual receive, one check covers both the element and this packet. */
	if (likely(to && length <= wqe->length)) {
		copy_bytes(to, from, length);
		return ACCEPTED;
	}

	uint8_t syndrome = check_receive(&list, wqe, !offset, (uint64_t)offset + length, refusal);

	if (syndrome)
		return syndrome;
	refusal->cause = sgl_write(&list, offset, from, length, &refusal->fault);
	return refusal->cause ? NAK_OPERATION : ACCEPTED;
}

static void hold_receive(struct fer_qp *qp, const struct recv_wqe *wqe)
{
	if (qp->responder.holding == HOLDS_RECEIVE)
		return;
	memcpy(qp_held_receive(qp), wqe, sizeof(*wqe) + wqe->num_sge * sizeof(struct fer_sge));
	qp->responder.holding = HOLDS_RECEIVE;
	wq_consume(qp->rq);
}

uint8_t message_take_send(struct fer_qp *qp, const struct packet *packet, struct refusal *refusal)
{
	const bool first = packet->flags & IS_FIRST;
	const struct recv_wqe *wqe = first ? next_receive(qp, refusal) : qp_held_receive(qp);
	const uint32_t offset = first ? 0 : qp->responder.done;

	if (unlikely(!wqe))
		return SYNDROME_RNR;
	if (unlikely(!payload_size_good(qp, packet)))
		return bad_length(refusal, packet);
	if (packet->flags & HAS_INV) {
		refusal->cause = key_may_invalidate(qp->pd, packet_imm(packet), &refusal->fault);
		if (refusal->cause)
			return NAK_ACCESS;
	}

	uint8_t syndrome =
		fill_receive(qp->rq, wqe, offset, packet->payload, packet->length, refusal);

	if (unlikely(syndrome)) {
		end_receive(qp, wqe, failure_of(syndrome));
		return syndrome;
	}
	if (!(packet->flags & IS_LAST)) {
		hold_receive(qp, wqe);
		qp->responder.done = offset + packet->length;
		return ACCEPTED;
	}
	/* After the copy, since the receive may lie under that very key. */
	if (packet->flags & HAS_INV) {
		refusal->cause = key_invalidate(qp->pd, packet_imm(packet),
						&qp->transport->stage.token, &refusal->fault);
		if (refusal->cause) {
			hold_receive(qp, wqe);
			return NAK_ACCESS;
		}
	}
	end_receive(qp, wqe, success(packet, FER_OP_RECV, offset + packet->length));
	return ACCEPTED;
}

uint8_t message_take_datagram(const struct fer_qp *qp, struct fer_wq *wq, const uint8_t *head,
			      uint32_t head_length, const uint8_t *body, struct fer_wc wc,
			      struct refusal *refusal)
{
	const struct recv_wqe *wqe = wq_peek(wq);

	if (!wqe)
		return refuse_packet(refusal, SYNDROME_RNR, FER_COUNTER_DROP_NO_RECEIVE);

	struct fer_cq *cq = qp_receive_cq(qp, wq);

	if (!cq_has_room(cq))
		return refuse_packet(refusal, SYNDROME_RNR, FER_COUNTER_DROP_CQ_FULL);

	const struct sgl list = wq_sgl(wq, wqe);
	uint8_t syndrome = check_receive(&list, wqe, true, wc.length, refusal);

	if (!syndrome) {
		refusal->cause = sgl_write_pieces(&list, 0, head, head_length, &refusal->fault);
		if (!refusal->cause)
			refusal->cause = sgl_write(&list, head_length, body,
						   wc.length - head_length, &refusal->fault);
		syndrome = refusal->cause ? NAK_OPERATION : ACCEPTED;
	}
	cq_push(cq, wq, receive_completion(qp, wqe, syndrome ? failure_of(syndrome) : wc));
	wq_consume(wq);
	return syndrome;
}

void message_drop(struct fer_qp *qp, uint8_t syndrome, const struct refusal *refusal)
{
	/* Only the application's own mistake may cost it an unreliable QP; a stranger's may not. */
	if (syndrome != NAK_OPERATION) {
		qp_count(qp, refusal->cause);
		return;
	}
	qp_note_failure(qp, (struct failure){.fault = refusal->fault,
					     .cause = refusal->cause,
					     .status = FER_STATUS_LOCAL_PROTECTION_ERROR,
					     .remote = true});
	qp_event(qp, FER_EVENT_QP_FATAL);
	qp_fail(qp);
}
