/* SPDX-License-Identifier: BSD-3-Clause */
/* Requests that are out of sequence or refused, and acknowledgements. */
#include "transport/responder.h"

#include "transport/qp_state.h"
#include "transport/reporter.h"

static enum fer_status status_of(const struct refusal *refusal)
{
	if (refusal->syndrome == NAK_ACCESS)
		return FER_STATUS_REMOTE_ACCESS_ERROR;
	if (refusal->syndrome == NAK_OPERATION)
		return FER_STATUS_LOCAL_PROTECTION_ERROR;
	return refusal->cause == CAUSE_RECV_TOO_SHORT || refusal->cause == CAUSE_PARTIAL_BLOCK
		       ? FER_STATUS_LOCAL_LENGTH_ERROR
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

static void queue_syndrome(struct fer_qp *qp, uint8_t syndrome)
{
	qp->responder.syndrome = syndrome;
	qp_queue_ack(qp);
}

static void note_refusal(struct fer_qp *qp, const struct refusal *refusal, uint32_t psn)
{
	qp_note_failure(qp, (struct failure){.fault = refusal->fault,
					     .psn = psn,
					     .cause = refusal->cause,
					     .status = status_of(refusal),
					     .remote = true});
}

void responder_drop(struct fer_qp *qp, const struct refusal *refusal)
{
	/* Only a bad receive fails an unreliable QP, so that no sender can. */
	if (refusal->syndrome != NAK_OPERATION) {
		qp_count(qp, cause_counter(refusal->cause));
		return;
	}
	note_refusal(qp, refusal, 0);
	qp_event(qp, FER_EVENT_QP_FATAL);
	qp_fail(qp);
}

void responder_refuse(struct fer_qp *qp, const struct refusal *refusal)
{
	struct responder *resp = &qp->responder;

	if (qp->reporting)
		reporter_drop_held(qp);
	if (qp->type != FER_QP_RC) {
		resp->message = 0;
		responder_drop(qp, refusal);
	} else if (refusal->syndrome == SYNDROME_RNR) {
		if (refusal->cause == CAUSE_CQ_FULL)
			qp_count(qp, FER_COUNTER_CQ_FULL);
		resp->nak_sent = true;
		queue_syndrome(qp, SYNDROME_RNR | qp->opts.rnr_delay);
	} else {
		resp->refusing = true;
		resp->refused_psn = resp->psn;
		note_refusal(qp, refusal, resp->psn);
		queue_syndrome(qp, refusal->syndrome);
		if (!responder_has_replies(qp))
			fail_for_refusal(qp);
	}
}

void responder_count_duplicate(struct fer_qp *qp, const struct packet *packet)
{
	const uint8_t port = (uint8_t)get_be16(packet->bth - UDP_SIZE),
		      psn = (uint8_t)qp->responder.psn;

	if (packet_opcode(packet) == OP_SPARE_READ)
		return;
	qp_count(qp, FER_COUNTER_DUPLICATES);
	qp->duplicates++;
	/* The peer has tried another path after its timeouts, but it is our answers that vanish. */
	if (qp->last_duplicate && psn == (uint8_t)qp->last_duplicate &&
	    port != qp->last_duplicate >> 8)
		qp_try_another_path(qp);
	qp->last_duplicate = (uint16_t)(port << 8 | psn);
}

static void out_of_sequence(struct fer_qp *qp, const struct packet *packet, uint32_t ahead)
{
	struct responder *resp = &qp->responder;

	if (ahead < PSN_HALF) {
		if (qp->selective && !resp->nak_sent && reporter_hold(qp, packet, ahead))
			return;
		qp_count(qp, FER_COUNTER_OUT_OF_SEQUENCE);
		if (!resp->nak_sent)
			queue_syndrome(qp, NAK_SEQUENCE);
		resp->nak_sent = true;
		return;
	}
	responder_count_duplicate(qp, packet);
	if (packet_opcode(packet) == OP_SPARE_READ)
		return;
	if (packet->flags & (IS_READ | IS_ATOMIC))
		reply_repeat(qp, packet, resp->psn + ahead - (PSN_MASK + 1));
	else if (resp->syndrome <= SYNDROME_ACK && resp->reply_psns < PSN_HALF)
		queue_syndrome(qp, SYNDROME_ACK);
}

bool responder_resequence(struct fer_qp *qp, const struct packet *packet)
{
	struct responder *resp = &qp->responder;
	const uint32_t ahead = psn_distance(packet_psn(packet), resp->psn);
	const bool reliable = qp->type == FER_QP_RC;

	/* On UC a gap costs the message that it falls in, whose receive serves the next. */
	if (!reliable && packet->flags & IS_FIRST) {
		resp->psn = packet_psn(packet);
		resp->message = 0;
		return true;
	}
	if (!reliable && (ahead || !resp->message)) {
		qp_count(qp, FER_COUNTER_OUT_OF_SEQUENCE);
		resp->message = 0;
	} else if (resp->refusing) {
		qp_count(qp, FER_COUNTER_DROP_QP_STATE);
	} else if (ahead) {
		out_of_sequence(qp, packet, ahead);
	} else {
		responder_refuse(qp, &(struct refusal){NAK_INVALID, CAUSE_BAD_SEQUENCE});
	}
	return false;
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

static __rte_always_inline void send_syndrome(struct fer_qp *qp, uint8_t syndrome, uint32_t psn)
{
	const struct tx_packet packet = qp_begin_bare_packet(qp, OP_ACK, psn);

	aeth_write(packet.extension, syndrome, qp->responder.msn);
	qp_add(qp, FER_COUNTER_TX_PACKETS, 1);
}

__rte_noinline void responder_send_nak(struct fer_qp *qp, uint8_t syndrome, uint32_t psn)
{
	send_syndrome(qp, syndrome, psn);
	qp_count(qp, counter_of_nak(syndrome));
}

static __rte_noinline void send_cnp(struct fer_qp *qp)
{
	const struct transport *transport = qp->transport;
	struct prefix prefix = qp->route.prefix;

	if (transport->cnp_dscp >= 0)
		prefix_change_class(&prefix, (uint8_t)transport->cnp_dscp, transport->cnp_priority);

	const struct tx_shape shape =
		tx_shape(&prefix, qp->route.lane, OP_CNP, CNP_SIZE, qp->peer_qpn, 0);
	const struct tx_packet packet = tx_packet_begin(&qp_ctx(qp)->out, &shape, 0);

	bth_mark_cnp(packet.bth);
	memset(packet.extension, 0, CNP_SIZE);
	qp_count(qp, FER_COUNTER_TX_PACKETS);
	qp_count(qp, FER_COUNTER_CNP_SENT);
	qp->responder.cnp_pending = false;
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
	if (unlikely(qp->reporting) && reporter_send(qp))
		return;
	/* An acknowledgement that overtook a response would tell the peer that it was lost. */
	if (!resp->syndrome || responder_has_replies(qp))
		return;
	/*
	 * An ACK names the last SEND or WRITE packet. With a PSN that a READ or atomic has used
	 * since, some requesters would complete that request without its response.
	 */
	if (likely(resp->syndrome == SYNDROME_ACK))
		send_syndrome(qp, SYNDROME_ACK, resp->psn - resp->reply_psns - 1);
	else
		responder_send_nak(qp, resp->syndrome,
				   resp->refusing ? resp->refused_psn : resp->psn);
	resp->syndrome = 0;
}
