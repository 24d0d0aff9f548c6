/* SPDX-License-Identifier: BSD-3-Clause */
/* Sequencing incoming requests, and acknowledging them. */
#include "transport/responder.h"

static enum fer_status status_of(uint8_t syndrome, enum fer_counter cause)
{
	if (syndrome == NAK_ACCESS)
		return FER_STATUS_REMOTE_ACCESS_ERROR;
	if (syndrome == NAK_OPERATION)
		return FER_STATUS_LOCAL_PROTECTION_ERROR;
	return cause == FER_COUNTER_RECV_TOO_SHORT ? FER_STATUS_LOCAL_LENGTH_ERROR
						   : FER_STATUS_REMOTE_INVALID_REQUEST;
}

static void fail_for_refusal(struct fer_qp *qp)
{
	const uint8_t syndrome = qp->responder.syndrome;

	qp_event(qp, syndrome == NAK_ACCESS    ? FER_EVENT_QP_ACCESS_ERROR
		     : syndrome == NAK_INVALID ? FER_EVENT_QP_INVALID_REQUEST
					       : FER_EVENT_QP_FATAL);
	qp_fail(qp);
}

void responder_refuse(struct fer_qp *qp, uint8_t syndrome, const struct refusal *refusal)
{
	struct responder *resp = &qp->responder;

	resp->refusing = true;
	resp->refused_psn = resp->psn;
	qp_note_failure(qp, (struct failure){.fault = refusal->fault,
					     .psn = resp->psn,
					     .cause = refusal->cause,
					     .status = status_of(syndrome, refusal->cause),
					     .remote = true});
	responder_queue_ack(qp, syndrome);
	if (!responder_has_replies(qp))
		fail_for_refusal(qp);
}

static __rte_noinline void out_of_sequence(struct fer_qp *qp, const struct packet *packet,
					   uint32_t ahead)
{
	struct responder *resp = &qp->responder;

	if (ahead < PSN_HALF) {
		qp_count(qp, FER_COUNTER_OUT_OF_SEQUENCE);
		if (!resp->nak_sent)
			responder_queue_ack(qp, NAK_SEQUENCE);
		resp->nak_sent = true;
		return;
	}
	qp_count(qp, FER_COUNTER_DUPLICATES);
	if (packet->flags & (IS_READ | IS_ATOMIC))
		reply_repeat(qp, packet, resp->psn + ahead - (PSN_MASK + 1));
	else if (resp->syndrome <= SYNDROME_ACK && resp->reply_psns < PSN_HALF)
		responder_queue_ack(qp, SYNDROME_ACK);
}

static __rte_always_inline uint8_t execute(struct fer_qp *qp, const struct packet *packet,
					   struct refusal *refusal)
{
	struct responder *resp = &qp->responder;
	const uint16_t kind = packet->flags & (IS_SEND | IS_WRITE);

	if (unlikely(resp->message != (packet->flags & IS_FIRST ? 0 : kind)))
		return refuse_packet(refusal, NAK_INVALID, FER_COUNTER_BAD_SEQUENCE);
	if (!kind)
		return reply_accept(qp, packet, refusal);

	uint8_t syndrome = kind == IS_WRITE ? message_take_write(qp, packet, refusal)
					    : message_take_send(qp, packet, refusal);

	if (unlikely(syndrome))
		return syndrome;
	resp->psn++;
	resp->message = packet->flags & IS_LAST ? 0 : kind;
	resp->msn += !resp->message;
	return ACCEPTED;
}

void responder_receive_rc(struct fer_qp *qp, const struct packet *packet)
{
	struct responder *resp = &qp->responder;
	const uint32_t ahead = psn_distance(packet_psn(packet), resp->psn);
	struct refusal refusal = {0};

	if (unlikely(resp->refusing)) {
		qp_count(qp, FER_COUNTER_DROP_QP_STATE);
		return;
	}
	if (unlikely(ahead)) {
		out_of_sequence(qp, packet, ahead);
		return;
	}

	const uint8_t syndrome = execute(qp, packet, &refusal);

	if (likely(syndrome == ACCEPTED && packet->flags & HAS_PAYLOAD)) {
		responder_accepted(qp, packet_wants_ack(packet));
	} else if (syndrome == ACCEPTED) {
		/* A response acknowledges all before it. */
		resp->syndrome = 0;
		resp->nak_sent = false;
	} else if (syndrome == SYNDROME_RNR) {
		if (refusal.cause == FER_COUNTER_DROP_CQ_FULL)
			qp_count(qp, FER_COUNTER_CQ_FULL);
		resp->nak_sent = true;
		responder_queue_ack(qp, SYNDROME_RNR | qp->opts.rnr_delay);
	} else {
		responder_refuse(qp, syndrome, &refusal);
	}
}

/* A gap costs the message that it falls in. A receive that it had taken serves the next one. */
void responder_receive_uc(struct fer_qp *qp, const struct packet *packet)
{
	struct responder *resp = &qp->responder;
	struct refusal refusal = {0};

	if (packet->flags & IS_FIRST) {
		resp->psn = packet_psn(packet);
		resp->message = 0;
	} else if (psn_distance(packet_psn(packet), resp->psn) || !resp->message) {
		qp_count(qp, FER_COUNTER_OUT_OF_SEQUENCE);
		resp->message = 0;
		return;
	}

	const uint8_t syndrome = execute(qp, packet, &refusal);

	if (syndrome) {
		resp->message = 0;
		message_drop(qp, syndrome, &refusal);
	}
}

static enum fer_counter counter_of_nak(uint8_t syndrome)
{
	switch (syndrome) {
	case NAK_SEQUENCE:
		return FER_COUNTER_NAK_SEQUENCE_SENT;
	case NAK_INVALID:
		return FER_COUNTER_NAK_INVALID_SENT;
	case NAK_ACCESS:
		return FER_COUNTER_NAK_ACCESS_SENT;
	case NAK_OPERATION:
		return FER_COUNTER_NAK_OPERATION_SENT;
	default:
		return FER_COUNTER_NAK_RNR_SENT;
	}
}

void responder_send_syndrome(struct fer_qp *qp, uint8_t syndrome, uint32_t psn)
{
	struct outbox *out = &qp_ctx(qp)->out;
	const struct draft draft = draft_begin(out, &qp->route, OP_ACK << BTH_OPCODE_SHIFT,
					       qp->peer_qpn, psn & PSN_MASK, AETH_SIZE, 0);

	put_be32(draft.extension, (uint32_t)syndrome << 24 | (qp->responder.msn & PSN_MASK));
	draft_send(out, &qp->route, &draft);
	qp_count(qp, FER_COUNTER_TX_PACKETS);
	if (unlikely(syndrome != SYNDROME_ACK))
		qp_count(qp, counter_of_nak(syndrome));
}

static void send_cnp(struct fer_qp *qp)
{
	struct outbox *out = &qp_ctx(qp)->out;
	const struct draft draft =
		draft_begin(out, &qp->route, (uint32_t)OP_CNP << BTH_OPCODE_SHIFT,
			    BTH_BECN | qp->peer_qpn, 0, CNP_SIZE, 0);

	/* Unlike every other packet, a CNP has MigReq clear. */
	put_be32(draft.extension - BTH_SIZE, (uint32_t)OP_CNP << BTH_OPCODE_SHIFT | DEFAULT_PKEY);
	memset(draft.extension, 0, CNP_SIZE);
	draft_send(out, &qp->route, &draft);
	qp_count(qp, FER_COUNTER_TX_PACKETS);
	qp_count(qp, FER_COUNTER_CNP_SENT);
}

/*
 * An ACK names the last SEND or WRITE packet. With a PSN that a READ or atomic has used since, some
 * requesters would complete that request without its response.
 */
static uint32_t psn_of_syndrome(const struct responder *resp)
{
	if (resp->refusing)
		return resp->refused_psn;
	return resp->syndrome == SYNDROME_ACK ? resp->psn - resp->reply_psns - 1 : resp->psn;
}

void responder_send_ack(struct fer_qp *qp)
{
	struct responder *resp = &qp->responder;

	if (unlikely(resp->refusing) && qp->state != FER_QP_ERROR && !responder_has_replies(qp))
		fail_for_refusal(qp);
	if (unlikely(!route_refresh(&qp->route))) {
		qp_wait_for_hop(qp);
		return;
	}
	if (unlikely(resp->cnp_pending))
		send_cnp(qp);
	resp->cnp_pending = false;
	/* An acknowledgement that overtook a response would tell the peer that it was lost. */
	if (!resp->syndrome || responder_has_replies(qp))
		return;
	responder_send_syndrome(qp, resp->syndrome, psn_of_syndrome(resp));
	resp->syndrome = 0;
}
