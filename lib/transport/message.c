/* SPDX-License-Identifier: BSD-3-Clause */
/* Incoming SENDs and WRITEs: check, place, advance. */
#include "mem/key_change.h"
#include "transport/completion.h"
#include "transport/responder.h"

static inline const struct recv_wqe *not_ready(struct refusal *refusal, enum cause cause)
{
	refuse_packet(refusal, SYNDROME_RNR, cause);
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
		return not_ready(refusal, CAUSE_NO_RECEIVE);
	if (unlikely(holding == HOLDS_COMPLETION ||
		     (!cq_has_room(qp_receive_cq(qp, qp->rq)) && !receive_overdue(qp))))
		return not_ready(refusal, CAUSE_CQ_FULL);
	return wqe;
}

static __rte_always_inline struct outcome success(const struct packet *packet, enum fer_op op,
						  uint32_t length)
{
	struct outcome outcome = {.op = op, .length = length};

	if (packet->flags & (HAS_IMM | HAS_INV)) {
		outcome.imm = imm_before(packet->payload);
		outcome.flags = packet->flags & HAS_IMM ? FER_WC_IMM : FER_WC_INVALIDATED;
	}
	if (bth_solicited(packet->bth))
		outcome.flags |= FER_WC_SOLICITED;
	return outcome;
}

/* First and Middle carry exactly one MTU, and Last is not empty. */
static __rte_always_inline bool payload_size_good(const struct fer_qp *qp,
						  const struct packet *packet)
{
	if (!(packet->flags & IS_LAST))
		return packet->length == qp_mtu(qp);
	return packet->length <= qp_mtu(qp) && (packet->length || packet->flags & IS_FIRST);
}

static inline bool bad_length(struct refusal *refusal, uint32_t length)
{
	return refuse_range(refusal, NAK_INVALID, CAUSE_BAD_LENGTH,
			    (struct fault){.length = length});
}

/* After a key of the message's was refused. On UC the receive stays for the next. Returns false. */
static __rte_cold bool fail_receive_for_key(struct fer_qp *qp, const struct recv_wqe *wqe,
					    enum fer_op op)
{
	if (wqe && qp->type == FER_QP_RC)
		end_receive(qp, wqe,
			    (struct outcome){.op = op, .status = FER_STATUS_REMOTE_ACCESS_ERROR});
	return false;
}

static __rte_always_inline bool place_write(struct fer_qp *qp, const struct packet *packet,
					    struct cursor *cursor, struct refusal *refusal,
					    bool signs)
{
	struct responder *resp = &qp->responder;
	const bool first = packet->flags & IS_FIRST, last = packet->flags & IS_LAST;
	const uint8_t *reth = packet_extension(packet);
	const uint32_t length = packet->length, done = (first ? 0 : resp->done) + length;
	const uint32_t remaining = first ? reth_length(reth) : resp->remaining;
	struct fault access = {first ? reth_addr(reth) : resp->addr, remaining,
			       first ? reth_rkey(reth) : resp->rkey, FER_ACCESS_REMOTE_WRITE};
	const struct recv_wqe *wqe = NULL;

	if (!check_qp_right(qp, access, refusal))
		return false;
	if (packet->flags & HAS_IMM && (wqe = next_receive(qp, refusal)) == NULL)
		return false;
	if (unlikely(!payload_size_good(qp, packet) ||
		     (last ? length != remaining : length >= remaining || remaining > MAX_MESSAGE)))
		return bad_length(refusal, length);
	/* The whole range at first, so that a refused WRITE writes nothing. */
	access.length = first && !last ? remaining : length;
	if (!open_remote(qp, access, cursor, refusal))
		return fail_receive_for_key(qp, wqe, FER_OP_RECV_WRITE_IMM);

	const bool is_signed = signs && cursor_is_signed(cursor);

	if (is_signed && first && !signing_admit_write(qp, cursor, access, refusal))
		return fail_receive_for_key(qp, wqe, FER_OP_RECV_WRITE_IMM);
	if (first)
		order_write_after_earlier();
	resp->psn++;
	if (!last) {
		resp->addr = access.addr + length;
		resp->rkey = access.key;
		resp->remaining = remaining - length;
		resp->done = done;
		cursor_write(cursor, packet->payload, length, true);
		return true;
	}
	cursor_write_last(cursor, packet->payload, length);
	if (is_signed && wqe)
		signing_end_receive(qp, wqe, success(packet, FER_OP_RECV_WRITE_IMM, done));
	else if (is_signed)
		signing_end_write(qp);
	else if (wqe)
		end_receive(qp, wqe, success(packet, FER_OP_RECV_WRITE_IMM, done));
	return true;
}

static void hold_receive(struct fer_qp *qp, const struct recv_wqe *wqe)
{
	if (qp->responder.holding == HOLDS_RECEIVE)
		return;
	memcpy(qp_held_receive(qp), wqe, sizeof(*wqe) + wqe->num_sge * sizeof(struct fer_sge));
	qp->responder.holding = HOLDS_RECEIVE;
	wq_consume(qp->rq);
}

/* A deep queue's buffers are cold, and a long message's copy would begin by waiting for them. */
static __rte_noinline void prefetch_next_receive(const struct fer_wq *wq)
{
	const struct recv_wqe *wqe = wq_peek(wq);

	for (uint32_t i = 0; wqe && i < RTE_MIN(wqe->num_sge, 2U); i++)
		prefetch_for_writing((const uint8_t *)(uintptr_t)wqe->sge[i].addr,
				     RTE_MIN(wqe->sge[i].length, (uint32_t)PLACE_AHEAD));
}

static __rte_always_inline bool place_send(struct fer_qp *qp, const struct packet *packet,
					   struct cursor *cursor, struct refusal *refusal,
					   bool signs)
{
	struct responder *resp = &qp->responder;
	const bool first = packet->flags & IS_FIRST, invalidates = packet->flags & HAS_INV;
	const struct recv_wqe *wqe = first ? next_receive(qp, refusal) : qp_held_receive(qp);
	const uint32_t offset = first ? 0 : resp->done;
	enum cause cause;

	if (unlikely(!wqe))
		return false;
	if (unlikely(!payload_size_good(qp, packet)))
		return bad_length(refusal, packet->length);
	if (invalidates) {
		cause = key_may_invalidate(qp->pd, imm_before(packet->payload), &refusal->fault);
		if (cause) {
			refuse_packet(refusal, NAK_ACCESS, cause);
			return fail_receive_for_key(qp, wqe, FER_OP_RECV);
		}
	}
	if (!open_receive(qp->rq, wqe, offset, packet->length, cursor, refusal) ||
	    (signs && !signing_admit_send(cursor, packet->flags, packet->length, refusal))) {
		if (refusal_ends_receive(qp, refusal))
			end_receive(qp, wqe, refused_receive(refusal));
		return false;
	}
	cursor_write(cursor, packet->payload, packet->length, !(packet->flags & IS_LAST));
	/* After the copy, since the receive may lie under that very key. */
	if (invalidates) {
		cause = key_invalidate(qp->pd, imm_before(packet->payload),
				       &qp->transport->stage.token, &refusal->fault);
		if (cause) {
			refuse_packet(refusal, NAK_ACCESS, cause);
			return fail_receive_for_key(qp, wqe, FER_OP_RECV);
		}
	}
	resp->psn++;
	if (packet->flags & IS_LAST && signs) {
		signing_end_receive(qp, wqe, success(packet, FER_OP_RECV, offset + packet->length));
	} else if (packet->flags & IS_LAST) {
		end_receive(qp, wqe, success(packet, FER_OP_RECV, offset + packet->length));
	} else {
		hold_receive(qp, wqe);
		resp->done = offset + packet->length;
	}
	if (first && packet->length > PLACE_AHEAD)
		prefetch_next_receive(qp->rq);
	return true;
}

static __rte_always_inline bool execute_send(struct fer_qp *qp, const struct packet *packet,
					     struct cursor *cursor, struct refusal *refusal)
{
	return place_send(qp, packet, cursor, refusal, false);
}

static __rte_always_inline bool execute_write(struct fer_qp *qp, const struct packet *packet,
					      struct cursor *cursor, struct refusal *refusal)
{
	return place_write(qp, packet, cursor, refusal, false);
}

static __rte_always_inline bool execute_signing(struct fer_qp *qp, const struct packet *packet,
						struct cursor *cursor, struct refusal *refusal)
{
	if (packet->flags & IS_FIRST && !signing_admit_message(qp, refusal))
		return false;
	return packet->flags & IS_SEND ? place_send(qp, packet, cursor, refusal, true)
				       : place_write(qp, packet, cursor, refusal, true);
}

/* A copy of its own, so that other QPs pay nothing for each packet. */
static __rte_noinline unsigned int receive_signing(struct fer_qp *qp, const struct train *train)
{
	return responder_run(qp, train, train->first.flags, execute_signing);
}

unsigned int receive_writes(struct fer_qp *qp, const struct train *train)
{
	const uint16_t only = IS_WRITE | IS_ONLY | HAS_RETH | HAS_PAYLOAD;

	if (unlikely(qp->signs))
		return receive_signing(qp, train);
	return train->first.flags == only
		       ? responder_run(qp, train, only, execute_write)
		       : responder_run(qp, train, train->first.flags, execute_write);
}

unsigned int receive_sends(struct fer_qp *qp, const struct train *train)
{
	const uint16_t only = IS_SEND | IS_ONLY | HAS_PAYLOAD;

	if (unlikely(qp->signs))
		return receive_signing(qp, train);
	return train->first.flags == only
		       ? responder_run(qp, train, only, execute_send)
		       : responder_run(qp, train, train->first.flags, execute_send);
}
