/* SPDX-License-Identifier: BSD-3-Clause */
/* The responder's READs and atomics: accepting, answering, and answering again. */
#include "transport/express.h"
#include "transport/payload.h"
#include "transport/responder.h"

static struct reply *reply_at(const struct fer_qp *qp, uint32_t position)
{
	return &qp->responder.replies[position & qp->responder.reply_mask];
}

static void aim_read(struct reply *reply, const struct packet *packet, uint32_t psn)
{
	const uint8_t *reth = packet_extension(packet);

	reply->addr = get_be64(reth);
	reply->rkey = get_be32(reth + 8);
	reply->length = get_be32(reth + 12);
	reply->psn = psn;
	reply->started = false;
}

static uint8_t check_read(const struct fer_qp *qp, const struct reply *reply,
			  struct refusal *refusal)
{
	struct span span;

	if (reply->length > MAX_MESSAGE)
		return refuse_packet(refusal, NAK_INVALID, FER_COUNTER_BAD_LENGTH);
	return check_remote(qp, reply->rkey, reply->addr, reply->length, FER_ACCESS_REMOTE_READ,
			    &span, refusal);
}

/* A real atomic instruction, since other engines and the application may work on the same word. */
static uint8_t run_atomic(const struct fer_qp *qp, const struct packet *packet, struct reply *reply,
			  struct refusal *refusal)
{
	const uint64_t operand = get_be64(packet_extension(packet) + 12);
	uint64_t old = get_be64(packet_extension(packet) + 20);
	struct span span;

	if (reply->addr % sizeof(old))
		return refuse_packet(refusal, NAK_INVALID, FER_COUNTER_BAD_ALIGNMENT);
	if (check_remote(qp, reply->rkey, reply->addr, sizeof(old), FER_ACCESS_REMOTE_ATOMIC, &span,
			 refusal))
		return NAK_ACCESS;

	/* A region with a base of its own can put an aligned address on an unaligned byte. */
	void *word = span_address(&span);

	if ((uintptr_t)word % sizeof(old))
		return refuse_packet(refusal, NAK_INVALID, FER_COUNTER_BAD_ALIGNMENT);
	if (packet_opcode(packet) == OP_FETCH_ADD)
		old = __atomic_fetch_add((uint64_t *)word, operand, __ATOMIC_SEQ_CST);
	else
		__atomic_compare_exchange_n((uint64_t *)word, &old, operand, false,
					    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	reply->addr = old;
	return ACCEPTED;
}

uint8_t reply_accept(struct fer_qp *qp, const struct packet *packet, struct refusal *refusal)
{
	struct responder *resp = &qp->responder;
	struct reply reply = {
		.first_psn = resp->psn, .atomic = packet->flags & IS_ATOMIC, .pending = true};
	const uint32_t need = reply.atomic ? FER_ACCESS_REMOTE_ATOMIC : FER_ACCESS_REMOTE_READ;

	aim_read(&reply, packet, resp->psn);
	if (reply.atomic)
		reply.length = sizeof(uint64_t);
	refusal->fault = (struct fault){reply.addr, reply.length, reply.rkey, need};
	if (!(qp->access & need))
		return refuse_packet(refusal, NAK_ACCESS, FER_COUNTER_QP_RIGHTS);
	/* Peers round the agreed depth up to a power of two, as the ring's size is. */
	if (!resp->replies || resp->accepted - resp->answered > resp->reply_mask)
		return refuse_packet(refusal, NAK_INVALID, FER_COUNTER_TOO_MANY_READS);
	if (packet->length)
		return refuse_packet(refusal, NAK_INVALID, FER_COUNTER_BAD_LENGTH);

	uint8_t syndrome = reply.atomic ? run_atomic(qp, packet, &reply, refusal)
					: check_read(qp, &reply, refusal);

	if (syndrome)
		return syndrome;
	resp->psn = reply.end_psn = resp->psn + packets_in(reply.length, qp->mtu_shift);
	/* From half of the PSNs on, no ACK can name a packet before them. */
	resp->reply_psns =
		RTE_MIN(resp->reply_psns + (reply.end_psn - reply.first_psn), (uint32_t)PSN_HALF);
	resp->msn++;
	/* A new request shows that the peer has the oldest answer, even if it asked twice. */
	if (resp->accepted - resp->serving > resp->reply_mask)
		resp->serving++;
	*reply_at(qp, resp->accepted++) = reply;
	qp_schedule(qp);
	return ACCEPTED;
}

void reply_repeat(struct fer_qp *qp, const struct packet *packet, uint32_t psn)
{
	struct responder *resp = &qp->responder;

	for (uint32_t age = 1; resp->replies && age <= resp->reply_mask + 1U; age++) {
		struct reply *reply = reply_at(qp, resp->accepted - age), again = *reply;

		if (psn - reply->first_psn >= reply->end_psn - reply->first_psn)
			continue;
		if (!reply->atomic)
			aim_read(&again, packet, psn);
		if (reply->atomic != !!(packet->flags & IS_ATOMIC) ||
		    packets_in(again.length, qp->mtu_shift) > reply->end_psn - psn)
			break;
		/* If it asks for what has yet to leave, the peer is only impatient. */
		if (!reply->atomic && (!reply->pending || psn_before(psn, reply->psn)))
			pacer_repeated(&qp->cc.pacer, qp_ctx(qp)->now, qp_link_mbps(qp), psn,
				       reply->end_psn);
		again.pending = true;
		again.rekeyed |= again.rkey != reply->rkey;
		*reply = again;
		if (age > resp->accepted - resp->serving)
			resp->serving = resp->accepted - age;
		qp_schedule(qp);
		return;
	}
	qp_count(qp, FER_COUNTER_BAD_SEQUENCE);
}

static struct draft begin_response(struct fer_qp *qp, const struct reply *reply, uint32_t opcode,
				   uint32_t length)
{
	const struct draft draft =
		draft_begin(&qp_ctx(qp)->out, &qp->route, opcode << BTH_OPCODE_SHIFT, qp->peer_qpn,
			    reply->psn & PSN_MASK, opcode_table[opcode].headers, length);

	if (opcode != OP_READ_MIDDLE)
		put_be32(draft.extension, SYNDROME_ACK << 24 | (qp->responder.msn & PSN_MASK));
	qp_count(qp, FER_COUNTER_TX_PACKETS);
	return draft;
}

static void send_atomic_result(struct fer_qp *qp, struct reply *reply)
{
	const struct draft draft = begin_response(qp, reply, OP_ATOMIC_ACK, 0);

	put_be64(draft.extension + AETH_SIZE, reply->addr);
	draft_send(&qp_ctx(qp)->out, &qp->route, &draft);
	reply->pending = false;
}

static __rte_cold void refuse_read(struct fer_qp *qp, struct reply *reply,
				   const struct refusal *refusal)
{
	struct responder *resp = &qp->responder;
	const bool answered_once = (int32_t)(resp->answered - resp->serving) > 0;
	const bool key_ended = refusal->cause == FER_COUNTER_KEY_UNKNOWN ||
			       refusal->cause == FER_COUNTER_KEY_STATE;

	reply->pending = false;
	/*
	 * A late duplicate may name a key that has rightly been ended since. The peer ignores this
	 * NAK if it has its answer, so it must not cost the QP. Guessing at other keys does.
	 */
	if (answered_once && !reply->rekeyed && (key_ended || reply->end_psn != resp->psn)) {
		qp_count(qp, refusal->cause);
		responder_send_syndrome(qp, NAK_ACCESS, reply->psn);
		return;
	}
	resp->serving = resp->accepted;
	responder_refuse(qp, NAK_ACCESS, refusal);
	resp->refused_psn = qp->failure.psn = reply->psn;
}

static void send_read_response(struct fer_qp *qp, struct reply *reply)
{
	static const uint8_t opcodes[2][2] = {{OP_READ_FIRST, OP_READ_ONLY},
					      {OP_READ_MIDDLE, OP_READ_LAST}};
	struct poll_ctx *ctx = qp_ctx(qp);
	const uint32_t length = RTE_MIN(reply->length, qp_mtu(qp));
	const bool last = length == reply->length;
	struct refusal refusal;
	struct span span;

	/* A duplicate brings its own address, so it needs all that a new READ does. */
	if (unlikely(!(qp->access & FER_ACCESS_REMOTE_READ))) {
		refusal = (struct refusal){
			{reply->addr, reply->length, reply->rkey, FER_ACCESS_REMOTE_READ},
			FER_COUNTER_QP_RIGHTS};
		refuse_read(qp, reply, &refusal);
		return;
	}
	if (unlikely(check_remote(qp, reply->rkey, reply->addr,
				  reply->started ? length : reply->length, FER_ACCESS_REMOTE_READ,
				  &span, &refusal))) {
		refuse_read(qp, reply, &refusal);
		return;
	}

	const struct draft draft = begin_response(qp, reply, opcodes[reply->started][last], length);

	draft_send_span(&ctx->out, &qp->route, &draft, &span, length);
	qp_add(qp, FER_COUNTER_TX_BYTES, length);
	if (unlikely(qp->cc.pacer.rate))
		pacer_sent(&qp->cc.pacer, ctx->now, qp_link_mbps(qp), length);
	reply->addr += length;
	reply->length -= length;
	reply->psn++;
	reply->started = true;
	reply->pending = !last;
}

bool reply_send(struct fer_qp *qp, unsigned int budget)
{
	struct responder *resp = &qp->responder;

	while (responder_has_replies(qp)) {
		struct reply *reply = reply_at(qp, resp->serving);

		if (!reply->pending) {
			resp->answered += resp->answered == resp->serving;
			resp->serving++;
			continue;
		}
		budget -= express_reply(qp, reply, budget);
		if (budget-- == 0)
			return true;
		if (reply->atomic) {
			send_atomic_result(qp, reply);
		} else if (unlikely(qp->cc.pacer.next_response > qp_ctx(qp)->now)) {
			qp_answer_at(qp, qp->cc.pacer.next_response);
			return false;
		} else {
			send_read_response(qp, reply);
		}
	}
	if (resp->syndrome)
		qp_queue_ack(qp);
	return false;
}
