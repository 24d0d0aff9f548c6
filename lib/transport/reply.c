/* SPDX-License-Identifier: BSD-3-Clause */
/* The responder's READs and atomics: accepting, answering, and answering again. */
#include "transport/responder.h"

static inline struct reply *reply_at(const struct fer_qp *qp, uint32_t position)
{
	return &qp->responder.replies[position & qp->responder.reply_mask];
}

/* A real atomic instruction, since other engines and the application may work on the same word. */
static bool run_atomic(const struct fer_qp *qp, const struct packet *packet, struct fault access,
		       uint64_t *original, struct cursor *cursor, struct refusal *refusal)
{
	const uint64_t operand = atomic_eth_swap_add(packet_extension(packet));

	if (access.addr % sizeof(*original))
		return refuse_range(refusal, NAK_INVALID, CAUSE_BAD_ALIGNMENT, access);
	if (!open_remote(qp, access, cursor, refusal))
		return false;

	/* A region with a base of its own can put an aligned address on an unaligned byte. */
	void *word = cursor_address(cursor);

	if ((uintptr_t)word % sizeof(*original))
		return refuse_range(refusal, NAK_INVALID, CAUSE_BAD_ALIGNMENT, access);
	*original = atomic_eth_compare(packet_extension(packet));
	if (packet_opcode(packet) == OP_FETCH_ADD)
		*original = __atomic_fetch_add((uint64_t *)word, operand, __ATOMIC_SEQ_CST);
	else
		__atomic_compare_exchange_n((uint64_t *)word, original, operand, false,
					    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	return true;
}

static __rte_always_inline bool execute_fetch(struct fer_qp *qp, const struct packet *packet,
					      struct cursor *cursor, struct refusal *refusal)
{
	struct responder *resp = &qp->responder;
	const uint8_t *reth = packet_extension(packet);
	const bool atomic = packet->flags & IS_ATOMIC;
	const struct fault access = {reth_addr(reth), atomic ? sizeof(uint64_t) : reth_length(reth),
				     reth_rkey(reth),
				     atomic ? FER_ACCESS_REMOTE_ATOMIC : FER_ACCESS_REMOTE_READ};
	const uint32_t psn = resp->psn, packets = packets_in(access.length, qp->mtu_shift);
	uint64_t original;

	if (!check_qp_right(qp, access, refusal))
		return false;
	/* Peers round the agreed depth up to a power of two, as the ring's size is. */
	if (unlikely(!resp->replies || resp->accepted - resp->answered > resp->reply_mask))
		return refuse_range(refusal, NAK_INVALID, CAUSE_TOO_MANY_READS, access);
	if (unlikely(packet->length || access.length > MAX_MESSAGE))
		return refuse_range(refusal, NAK_INVALID, CAUSE_BAD_LENGTH, access);
	if (atomic ? !run_atomic(qp, packet, access, &original, cursor, refusal)
		   : !open_remote(qp, access, cursor, refusal))
		return false;
	if (cursor_is_signed(cursor) && !signing_admit_read(qp, cursor, access, refusal))
		return false;
	resp->psn += packets;
	/* From half of the PSNs on, no ACK can name a packet before them. */
	resp->reply_psns = RTE_MIN(resp->reply_psns + packets, (uint32_t)PSN_HALF);
	/* A new request shows that the peer has the oldest answer, even if it asked twice. */
	if (unlikely(resp->accepted - resp->serving > resp->reply_mask))
		resp->serving++;
	*reply_at(qp, resp->accepted++) = (struct reply){.addr = atomic ? original : access.addr,
							 .rkey = access.key,
							 .length = access.length,
							 .psn = psn,
							 .first_psn = psn,
							 .end_psn = psn + packets,
							 .atomic = atomic,
							 .pending = true};
	return true;
}

unsigned int receive_fetches(struct fer_qp *qp, const struct train *train)
{
	return train->first.flags & IS_READ
		       ? responder_run(qp, train, IS_READ | IS_ONLY | HAS_RETH, execute_fetch)
		       : responder_run(qp, train, IS_ATOMIC | IS_ONLY, execute_fetch);
}

/* A duplicate READ brings its own address, key and length. */
static void restart_read(struct reply *reply, const struct packet *packet, uint32_t psn)
{
	const uint8_t *reth = packet_extension(packet);

	reply->addr = reth_addr(reth);
	reply->rkey = reth_rkey(reth);
	reply->length = reth_length(reth);
	reply->psn = psn;
	reply->started = false;
}

/* How many requests ago the one with `psn` was accepted, from 1; or 0 if it is not kept. */
static uint32_t age_of(const struct fer_qp *qp, uint32_t psn)
{
	const struct responder *resp = &qp->responder;

	for (uint32_t age = 1; resp->replies && age <= resp->reply_mask + 1U; age++) {
		const struct reply *reply = reply_at(qp, resp->accepted - age);

		if (psn - reply->first_psn < reply->end_psn - reply->first_psn)
			return age;
	}
	return 0;
}

/* The first of a reply's responses that has not been sent. */
static uint32_t unsent_psn(const struct reply *reply)
{
	return reply->pending ? reply->psn : reply->end_psn;
}

/* Returns false if the duplicate does not match its original. */
static bool repeat(struct fer_qp *qp, const struct packet *packet, uint32_t psn, uint32_t age)
{
	struct responder *resp = &qp->responder;
	struct reply *reply = reply_at(qp, resp->accepted - age), again = *reply;

	if (!reply->atomic)
		restart_read(&again, packet, psn);
	if (reply->atomic != !!(packet->flags & IS_ATOMIC) ||
	    packets_in(again.length, qp->mtu_shift) > reply->end_psn - psn)
		return false;
	/* If it asks for what has yet to leave, nothing was lost. */
	if (!reply->atomic && psn_before(psn, unsent_psn(reply))) {
		pacer_repeated(&qp->rare->pacer, qp_ctx(qp)->now, link_rate(qp->transport->link),
			       psn, unsent_psn(reply) - psn);
		resp->paced = qp->rare->pacer.rate != 0;
	}
	again.pending = true;
	again.rekeyed |= again.rkey != reply->rkey;
	*reply = again;
	if (age > resp->accepted - resp->serving)
		resp->serving = resp->accepted - age;
	qp_schedule(qp);
	return true;
}

void reply_repeat(struct fer_qp *qp, const struct packet *packet, uint32_t psn)
{
	const uint32_t age = age_of(qp, psn);

	if (!age || !repeat(qp, packet, psn, age))
		qp_count(qp, FER_COUNTER_BAD_SEQUENCE);
}

uint32_t reply_answered_psn(const struct fer_qp *qp)
{
	return responder_has_replies(qp) ? unsent_psn(reply_at(qp, qp->responder.serving))
					 : qp->responder.psn;
}

static __rte_noinline void send_atomic_response(struct fer_qp *qp, struct reply *reply)
{
	const struct tx_packet packet = qp_begin_bare_packet(qp, OP_ATOMIC_ACK, reply->psn);

	aeth_write(packet.extension, SYNDROME_ACK, qp->responder.msn);
	aeth_set_original_data(packet.extension, reply->addr);
	qp_count_sent(qp, 1, 0);
	reply->pending = false;
}

/* The peer ignores this NAK if it has its answer. */
static void refuse_repeat(struct fer_qp *qp, uint32_t psn, const struct refusal *refusal)
{
	qp_count(qp, cause_counter(refusal->cause));
	responder_send_nak(qp, refusal->syndrome, psn);
}

static __rte_cold void refuse_read(struct fer_qp *qp, struct reply *reply,
				   const struct refusal *refusal)
{
	struct responder *resp = &qp->responder;
	const bool answered_once = (int32_t)(resp->answered - resp->serving) > 0;
	const bool key_ended =
		refusal->cause == CAUSE_KEY_UNKNOWN || refusal->cause == CAUSE_KEY_STATE;

	reply->pending = false;
	/*
	 * A late duplicate may name a key that has rightly been ended since. That must not cost
	 * the QP. Guessing at other keys does.
	 */
	if (answered_once && !reply->rekeyed && (key_ended || reply->end_psn != resp->psn)) {
		refuse_repeat(qp, reply->psn, refusal);
		return;
	}
	resp->serving = resp->accepted;
	responder_refuse(qp, refusal);
	resp->refused_psn = qp->rare->failure.psn = reply->psn;
}

/* Sends `count` responses of one opcode and length. Returns the PSN after them. */
static __rte_always_inline uint32_t send_responses(const struct fer_qp *qp, struct outbox *out,
						   struct cursor *data, uint32_t opcode,
						   uint32_t length, uint32_t psn, uint32_t count)
{
	const struct tx_shape shape = qp_shape(qp, OP_RC, opcode, length);

	for (; count; count--) {
		const struct tx_packet packet = tx_packet_begin(out, &shape, psn++);

		if (opcode_table[opcode].flags & HAS_AETH)
			aeth_write(packet.extension, SYNDROME_ACK, qp->responder.msn);
		tx_packet_fill(out, &shape, &packet, data, false);
	}
	return psn;
}

/* The next `count` responses to a READ that takes several. */
static __rte_noinline void send_part_of_read(const struct fer_qp *qp, struct outbox *out,
					     const struct reply *reply, struct cursor *data,
					     uint32_t count)
{
	const uint32_t mtu = qp_mtu(qp), end = reply->psn + count;
	const uint32_t last_length = reply->length - (count - 1) * mtu;
	const bool ends = last_length <= mtu;
	uint32_t psn = reply->psn;

	if (!reply->started)
		psn = send_responses(qp, out, data, OP_READ_FIRST, mtu, psn, 1);
	psn = send_responses(qp, out, data, OP_READ_MIDDLE, mtu, psn, end - psn - ends);
	if (ends)
		send_responses(qp, out, data, OP_READ_LAST, last_length, psn, 1);
}

/* Sends up to `limit` responses to a READ, and returns how many; or 0, and why not. */
static __rte_always_inline unsigned int answer_read(struct fer_qp *qp, struct outbox *out,
						    struct reply *reply, struct cursor *data,
						    unsigned int limit, bool is_new,
						    struct refusal *refusal)
{
	const bool only = !reply->started && reply->length <= qp_mtu(qp);
	const uint32_t bytes =
		only ? reply->length : RTE_MIN(reply->length, limit << qp->mtu_shift);
	const uint32_t count = only ? 1 : packets_in(bytes, qp->mtu_shift);
	const struct fault access = {reply->addr, reply->started ? bytes : reply->length,
				     reply->rkey, FER_ACCESS_REMOTE_READ};

	/* The key may have gone since the request came, and a duplicate has had no check yet. */
	if (unlikely(!check_qp_right(qp, access, refusal) ||
		     !open_remote(qp, access, data, refusal)))
		return 0;
	if (cursor_is_signed(data) && is_new)
		signing_verify_reply(qp, data, reply, bytes);
	/* A short READ is copied at once, and must not see older memory than those before it. */
	if (unlikely(only && bytes < FUSED_COPY_MIN && out->copies))
		outbox_finish(out);
	order_read_after_earlier();
	if (only)
		send_responses(qp, out, data, OP_READ_ONLY, bytes, reply->psn, 1);
	else
		send_part_of_read(qp, out, reply, data, count);
	qp_count_sent(qp, count, bytes);
	reply->pending = bytes != reply->length;
	if (reply->pending) {
		reply->addr += bytes;
		reply->length -= bytes;
		reply->psn += count;
		reply->started = true;
	}
	return count;
}

/* Returns whether the next response to this READ may leave now, and if so accounts for it. */
static __rte_noinline bool pace(struct fer_qp *qp, const struct reply *reply)
{
	struct pacer *pacer = &qp->rare->pacer;
	const uint64_t now = qp_ctx(qp)->now;

	if (pacer->next_response > now) {
		qp_answer_at(qp, pacer->next_response);
		return false;
	}
	pacer_sent(pacer, now, link_rate(qp->transport->link), RTE_MIN(reply->length, qp_mtu(qp)));
	qp->responder.paced = pacer->rate != 0;
	return true;
}

bool reply_send(struct fer_qp *qp, unsigned int budget)
{
	struct responder *resp = &qp->responder;
	struct outbox *out = &qp_ctx(qp)->out;
	struct refusal refusal = {0};
	struct cursor data;

	qp_cursor_init(qp, &data);
	while (responder_has_replies(qp)) {
		struct reply *reply = reply_at(qp, resp->serving);
		const bool paced = resp->paced;

		if (likely(reply->pending)) {
			if (budget == 0)
				return true;
			if (unlikely(reply->atomic)) {
				send_atomic_response(qp, reply);
				budget--;
			} else if (unlikely(paced) && !pace(qp, reply)) {
				return false;
			} else {
				const unsigned int sent =
					answer_read(qp, out, reply, &data, paced ? 1 : budget,
						    resp->answered == resp->serving, &refusal);

				if (unlikely(!sent))
					refuse_read(qp, reply, &refusal);
				budget -= RTE_MAX(sent, 1U);
			}
		}
		if (!reply->pending && responder_has_replies(qp)) {
			resp->answered += resp->answered == resp->serving;
			resp->serving++;
		}
	}
	if (resp->syndrome)
		qp_queue_ack(qp);
	return false;
}

/* A copy of a READ's reply, wound to `psn`. Its length is 0 if a duplicate has cut that off. */
static struct reply wound_to(const struct fer_qp *qp, const struct reply *reply, uint32_t psn)
{
	const int64_t bytes = (int64_t)(int32_t)(psn - reply->psn) * qp_mtu(qp);
	struct reply part = *reply;

	part.addr += bytes;
	part.length = (uint32_t)RTE_MAX(reply->length - bytes, INT64_C(0));
	part.psn = psn;
	part.started = psn != reply->first_psn;
	return part;
}

unsigned int reply_send_again(struct fer_qp *qp, struct psn_range *ask, unsigned int budget)
{
	const uint32_t age = ask->psn != ask->end ? age_of(qp, ask->psn) : 0;
	const struct reply *reply = age ? reply_at(qp, qp->responder.accepted - age) : NULL;

	if (!reply) {
		ask->psn = ask->end;
		return 1;
	}

	const uint32_t end = psn_earlier(ask->end, unsent_psn(reply));
	struct reply part = reply->atomic ? *reply : wound_to(qp, reply, ask->psn);
	struct refusal refusal = {0};
	struct cursor data;
	unsigned int sent = 0;

	qp_cursor_init(qp, &data);
	if (psn_before(ask->psn, end) && (part.length || !part.started)) {
		if (part.atomic)
			send_atomic_response(qp, &part);
		else if ((sent = answer_read(qp, &qp_ctx(qp)->out, &part, &data,
					     RTE_MIN(budget, end - ask->psn), false, &refusal)) ==
			 0)
			refuse_repeat(qp, ask->psn, &refusal);
	}
	ask->psn = sent ? ask->psn + sent : psn_earlier(ask->end, reply->end_psn);
	return RTE_MAX(sent, 1U);
}
