/* SPDX-License-Identifier: BSD-3-Clause */
/* Turning send requests into packets, for the first time or again. */
#include "mem/key_change.h"
#include "transport/recovery.h"
#include "transport/requester.h"

/* AckReq is set at least this often, to keep the window moving. */
enum {
	ACK_INTERVAL = 8
};

/* One QP's turn at the outbox. */
struct turn {
	struct outbox *out;
	uint8_t *last_bth; /* Of its latest packet. */
	unsigned int budget;
	uint32_t window;
	uint32_t bytes;
	unsigned int passed; /* Requests that took of the budget, but made no packet. */
};

static __rte_noinline enum cause run_local(struct fer_qp *qp, const struct send_wqe *wqe,
					   struct fault *fault)
{
	struct completion_stage *stage = &qp->transport->stage;

	if (wqe->op == FER_OP_FAST_REG)
		return key_map(qp->pd, &wqe->fast_reg, stage->reader, fault);
	if (wqe->op == FER_OP_BIND)
		return key_bind(qp->pd, qp->incarnation, &wqe->bind, stage->reader, fault);
	return key_invalidate(qp->pd, wqe->imm, &stage->token, fault);
}

static __rte_always_inline bool must_wait(const struct fer_qp *qp, const struct send_wqe *wqe,
					  enum operation_kind kind, uint32_t packets)
{
	const struct requester *req = &qp->requester;

	if (unlikely(wqe->flags & FER_SEND_FENCE) && req->reads)
		return true;
	/* An earlier request may need the key for a retransmission. */
	if (kind == LOCAL)
		return wqe->op == FER_OP_LOCAL_INV && req->oldest != req->fresh;
	/* Beyond half of the PSNs, the peer could not tell old from new. */
	return kind == FETCH && (req->reads >= qp->opts.reads_out ||
				 req->high_psn - req->acked_psn + packets > PSN_HALF);
}

static __rte_cold enum step reject(struct fer_qp *qp, struct send_wqe *wqe, enum cause cause,
				   const struct fault *fault)
{
	const enum fer_status status = wqe->op == FER_OP_BIND	? FER_STATUS_BIND_ERROR
				       : wqe_kind(wqe) == LOCAL ? FER_STATUS_LOCAL_OPERATION_ERROR
								: FER_STATUS_LOCAL_PROTECTION_ERROR;

	requester_reject(qp, wqe, status, cause, fault);
	return STEP_BLOCKED;
}

/*
 * Gives a new request its `packets` PSNs. All of its keys are checked before any of it is sent,
 * which leaves `data` at its first byte. A local one runs here.
 */
static __rte_always_inline enum step begin(struct fer_qp *qp, struct send_wqe *wqe,
					   enum operation_kind kind, uint32_t packets,
					   struct cursor *data)
{
	struct requester *req = &qp->requester;
	enum cause cause = CAUSE_NONE;
	struct fault fault;

	if (must_wait(qp, wqe, kind, packets))
		return STEP_BLOCKED;
	if (kind == LOCAL)
		cause = run_local(qp, wqe, &fault);
	else if (kind == MESSAGE && unlikely(wqe->flags & FER_SEND_INLINE))
		data->at = wqe_data(wqe);
	else
		cause = cursor_open_list(data, wqe_sgl(qp, wqe),
					 kind == FETCH ? ACCESS_LOCAL_WRITE : ACCESS_LOCAL_READ,
					 &fault);
	if (kind == LOCAL && cause == CAUSE_LATER)
		return STEP_YIELD;
	wqe->end_psn = req->send_psn + packets;
	req->reads += kind == FETCH;
	req->fresh++;
	return likely(!cause) ? STEP_DONE : reject(qp, wqe, cause, &fault);
}

static inline uint32_t packets_of(const struct fer_qp *qp, const struct send_wqe *wqe)
{
	return wqe_kind(wqe) == LOCAL ? 0 : packets_in(wqe->length, qp->mtu_shift);
}

/* `op` is the request's, and `position` has IS_FIRST and IS_LAST. Either may be a constant. */
static __rte_always_inline void send_packet(const struct fer_qp *qp, struct turn *turn,
					    const struct send_wqe *wqe, enum fer_op op,
					    struct cursor *data, uint32_t psn,
					    unsigned int position, uint32_t length)
{
	const uint8_t opcode = operations[op].opcodes[position];
	const struct opcode_info info = opcode_table[opcode];
	const struct tx_packet packet =
		qp_packet_begin(qp, turn->out, qp->opcode_base | opcode, info.headers, psn, length);

	turn->last_bth = packet.bth;
	turn->bytes += length;
	turn->budget--;
	/* A long message's first packet asks if it is the oldest, for a prompt RTT sample. */
	if (((position & IS_LAST ? wqe->flags & FER_SEND_SIGNALED
				 : psn == qp->requester.acked_psn) ||
	     psn % ACK_INTERVAL == 0) &&
	    qp->type == FER_QP_RC)
		bth_set_ack_request(packet.bth, true);
	if (info.flags & HAS_RETH)
		reth_write(packet.extension, wqe->remote_addr, wqe->rkey, wqe->length);
	if (info.flags & (HAS_IMM | HAS_INV))
		imm_write_before(packet.payload, wqe->imm);
	if (position & IS_LAST && op != FER_OP_WRITE && unlikely(wqe->flags & FER_SEND_SOLICITED))
		bth_set_solicited(packet.bth);
	/* Inline data is copied now, since its slot may be released before the burst leaves. */
	if (length < FUSED_COPY_MIN || unlikely(wqe->flags & FER_SEND_INLINE))
		cursor_read(data, packet.payload, length);
	else
		tx_packet_fill(turn->out, qp->route.lane, &packet, data, length);
}

/* Follows the sending of PSNs up to `psn`. */
static __rte_always_inline enum step advance(struct requester *req, const struct send_wqe *wqe,
					     uint32_t psn)
{
	req->send_psn = psn;
	if (likely(psn_before(req->high_psn, psn)))
		req->high_psn = psn;
	req->next += psn == wqe->end_psn;
	return STEP_DONE;
}

/* Opens `length` bytes of a SEND or WRITE that has begun. */
static inline enum step resume(struct fer_qp *qp, struct send_wqe *wqe, uint32_t offset,
			       uint32_t length, struct cursor *data)
{
	struct fault fault;

	data->at = RTE_PTR_ADD(wqe_data(wqe), offset);
	if (wqe->flags & FER_SEND_INLINE)
		return STEP_DONE;

	const enum cause cause =
		cursor_open_part(data, wqe_sgl(qp, wqe), offset, length, ACCESS_LOCAL_READ, &fault);

	return likely(!cause) ? STEP_DONE : reject(qp, wqe, cause, &fault);
}

/* As many packets of a SEND or WRITE as the turn and the window allow. */
static __rte_noinline enum step send_message(struct fer_qp *qp, struct turn *turn,
					     struct send_wqe *wqe)
{
	struct requester *req = &qp->requester;
	const uint32_t limit =
		RTE_MIN(turn->budget, turn->window - (req->send_psn - req->acked_psn));
	const uint32_t mtu = qp_mtu(qp), op = wqe->op;
	const bool fresh = req->next == req->fresh;
	uint32_t psn = req->send_psn;
	const uint32_t offset = fresh ? 0 : (psn - wqe_first_psn(qp, wqe)) << qp->mtu_shift;
	uint32_t rest = wqe->length - offset;
	struct cursor data;

	if ((fresh ? begin(qp, wqe, MESSAGE, packets_in(rest, qp->mtu_shift), &data)
		   : resume(qp, wqe, offset, RTE_MIN(rest, limit * mtu), &data)) != STEP_DONE)
		return STEP_BLOCKED;

	const uint32_t end = psn + RTE_MIN(wqe->end_psn - psn, limit);

	if (unlikely(psn != req->high_psn))
		qp_add(qp, FER_COUNTER_RETRANSMITS, RTE_MIN(req->high_psn - psn, end - psn));
	for (; psn != end; psn++, rest -= mtu) {
		const unsigned int position =
			(rest == wqe->length ? IS_FIRST : 0) | (rest <= mtu ? IS_LAST : 0);

		if (position)
			send_packet(qp, turn, wqe, op, &data, psn, position, RTE_MIN(rest, mtu));
		else
			send_packet(qp, turn, wqe, op, &data, psn, 0, mtu);
	}
	return advance(req, wqe, end);
}

/* The same steps for a new request of one packet, with `op` as a constant. */
static __rte_always_inline enum step send_only(struct fer_qp *qp, struct turn *turn,
					       struct send_wqe *wqe, enum fer_op op)
{
	struct requester *req = &qp->requester;
	struct cursor data;

	if (unlikely(begin(qp, wqe, MESSAGE, 1, &data) != STEP_DONE))
		return STEP_BLOCKED;

	const uint32_t psn = req->send_psn;

	req->send_psn = req->high_psn = psn + 1;
	req->next++;
	send_packet(qp, turn, wqe, op, &data, psn, IS_ONLY, wqe->length);
	return STEP_DONE;
}

/* A READ, from wherever its responses have got to, or an atomic. */
static __rte_always_inline enum step send_fetch(struct fer_qp *qp, struct turn *turn,
						struct send_wqe *wqe, enum fer_op op)
{
	struct requester *req = &qp->requester;
	struct cursor destination;
	uint32_t offset = 0;

	if (unlikely(req->next != req->fresh)) {
		offset = (req->send_psn - wqe_first_psn(qp, wqe)) << qp->mtu_shift;
		qp_count(qp, FER_COUNTER_RETRANSMITS);
	} else {
		const uint32_t packets = packets_in(wqe->length, qp->mtu_shift);

		if (begin(qp, wqe, FETCH, packets, &destination) != STEP_DONE)
			return STEP_BLOCKED;
		if (wqe->length >= FUSED_COPY_MIN && destination.at)
			prefetch_start(destination.at, wqe->length);
	}

	const uint8_t opcode = operations[op].opcodes[IS_ONLY];
	const struct tx_packet packet = qp_packet_begin(
		qp, turn->out, opcode, opcode_table[opcode].headers, req->send_psn, 0);

	bth_set_ack_request(packet.bth, true);
	if (likely(opcode == OP_READ_REQUEST))
		reth_write(packet.extension, wqe->remote_addr + offset, wqe->rkey,
			   wqe->length - offset);
	else if (opcode == OP_COMPARE_SWAP)
		atomic_eth_write(packet.extension, wqe->remote_addr, wqe->rkey, wqe->swap,
				 wqe->compare_add);
	else
		atomic_eth_write(packet.extension, wqe->remote_addr, wqe->rkey, wqe->compare_add,
				 0);
	turn->last_bth = packet.bth;
	turn->budget--;
	return advance(req, wqe, wqe->end_psn);
}

/* Takes a request to its end without a packet: a local one, or on UC one that is dropped. */
static __rte_noinline enum step pass(struct fer_qp *qp, struct send_wqe *wqe)
{
	struct requester *req = &qp->requester;
	struct cursor unused;
	const enum step step = req->next == req->fresh
				       ? begin(qp, wqe, wqe_kind(wqe), packets_of(qp, wqe), &unused)
				       : STEP_DONE;

	if (step != STEP_DONE)
		return step;
	if (wqe_kind(wqe) != LOCAL)
		qp_count(qp, FER_COUNTER_DROP_NO_NEIGHBOUR);
	advance(req, wqe, wqe->end_psn);
	requester_retire(qp);
	return STEP_DONE;
}

/* Where sending stops for now: in SQD no request begins. */
static inline uint32_t end_of_sendable(const struct fer_qp *qp)
{
	return unlikely(qp->state == FER_QP_SQD) ? qp->requester.fresh : ring_head(&qp->sq);
}

bool requester_drop(struct fer_qp *qp, unsigned int budget)
{
	for (; budget && qp->requester.next != end_of_sendable(qp); budget--) {
		const enum step step = pass(qp, ring_slot(&qp->sq, qp->requester.next));

		if (step != STEP_DONE)
			return step == STEP_YIELD;
	}
	return budget == 0;
}

static __rte_noinline enum step send_any(struct fer_qp *qp, struct turn *turn, struct send_wqe *wqe)
{
	if (unlikely(wqe->status))
		return STEP_BLOCKED;
	if (wqe_kind(wqe) == MESSAGE)
		return send_message(qp, turn, wqe);
	if (wqe_kind(wqe) == FETCH)
		return send_fetch(qp, turn, wqe, wqe->op);
	turn->budget--;
	turn->passed++;

	const enum step step = pass(qp, wqe);

	return qp->state == FER_QP_ERROR ? STEP_BLOCKED : step;
}

/* The usual requests get the same code with their operation as a constant. */
static __rte_always_inline enum step send_next(struct fer_qp *qp, struct turn *turn,
					       struct send_wqe *wqe)
{
	if (likely(qp->requester.next == qp->requester.fresh)) {
		const bool fits = wqe->length <= qp_mtu(qp);

		if (wqe->op == FER_OP_WRITE && fits)
			return send_only(qp, turn, wqe, FER_OP_WRITE);
		if (wqe->op == FER_OP_SEND && fits)
			return send_only(qp, turn, wqe, FER_OP_SEND);
		if (wqe->op == FER_OP_READ)
			return send_fetch(qp, turn, wqe, FER_OP_READ);
	}
	return send_any(qp, turn, wqe);
}

/* Returns whether it would go on if it could. */
static __rte_always_inline bool send_requests(struct fer_qp *qp, struct turn *turn)
{
	const struct requester *req = &qp->requester;
	const uint32_t end = end_of_sendable(qp);

	while (req->next != end && req->send_psn - req->acked_psn < turn->window) {
		if (turn->budget == 0)
			return true;

		const enum step step = send_next(qp, turn, ring_slot(&qp->sq, req->next));

		if (unlikely(step != STEP_DONE))
			return step == STEP_YIELD;
	}
	return false;
}

/* Whether the turn that began at `psn` sent one unsignalled WRITE, and emptied the queue. */
static inline bool sent_lone_write(const struct fer_qp *qp, const struct turn *turn, uint32_t psn)
{
	if (bth_opcode(turn->last_bth) != OP_WRITE_ONLY || qp->requester.send_psn != psn + 1 ||
	    qp_has_requests_to_send(qp) || qp->state == FER_QP_ERROR)
		return false;

	const struct send_wqe *wqe = ring_slot(&qp->sq, qp->requester.next - 1);

	return wqe->op == FER_OP_WRITE && !(wqe->flags & FER_SEND_SIGNALED);
}

bool requester_send(struct fer_qp *qp, unsigned int budget)
{
	struct requester *req = &qp->requester;
	const uint32_t send_psn = req->send_psn, high_psn = req->high_psn;
	uint32_t window = qp->type == FER_QP_RC ? qp->cc.window : UINT32_MAX;

	if (unlikely(qp->clock.recovering))
		window = recovery_begin_turn(qp, &budget);

	struct turn turn = {&qp_ctx(qp)->out, NULL, budget, window, 0, 0};
	const bool more = send_requests(qp, &turn);

	if (!turn.last_bth)
		return more;
	qp_count_sent(qp, budget - turn.budget - turn.passed, turn.bytes);
	if (qp->type != FER_QP_RC) {
		if (qp->state == FER_QP_ERROR)
			return false;
		/* No ACK will come to wake a request that waited for these to end. */
		requester_retire(qp);
		return qp_has_requests_to_send(qp);
	}

	/* The next turn may be far off, so the last packet of this one asks for an ACK. */
	const bool asks = !(send_psn == high_psn && sent_lone_write(qp, &turn, send_psn) &&
			    recovery_can_skip_ack(qp));

	bth_set_ack_request(turn.last_bth, asks);
	if (likely(qp->state != FER_QP_ERROR))
		recovery_end_turn(qp, high_psn, asks);
	return more;
}
