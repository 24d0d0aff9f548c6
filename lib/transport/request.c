/* SPDX-License-Identifier: BSD-3-Clause */
/* Turning send requests into packets, for the first time or again. */
#include "mem/key_change.h"
#include "transport/ack_request.h"
#include "transport/recovery.h"
#include "transport/requester.h"

/* One QP's turn at the outbox. */
struct turn {
	struct outbox *out;
	uint8_t *last_bth; /* Of its latest packet. */
	unsigned int budget;
	uint32_t end;	  /* The position in the ring that it stops at, at the latest. */
	uint32_t end_psn; /* Where the window ends. */
	uint32_t packets;
	uint32_t bytes;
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

/* For a new request that would have the PSNs up to `end_psn`. */
static __rte_always_inline bool must_wait(const struct fer_qp *qp, const struct send_wqe *wqe,
					  enum operation_kind kind, uint32_t end_psn)
{
	const struct requester *req = &qp->requester;

	if (unlikely(wqe->flags & FER_SEND_FENCE) && req->reads)
		return true;
	/* An earlier request may need the key for a retransmission. */
	if (kind == LOCAL)
		return wqe->op == FER_OP_LOCAL_INV && req->oldest != req->fresh;
	/* Beyond half of the PSNs, the peer could not tell old from new. */
	return kind == FETCH &&
	       (req->reads >= qp->opts.reads_out || end_psn - req->acked_psn > PSN_HALF);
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

/* Gives a new request its PSNs, once all of its keys have passed. A local one runs here. */
static enum step begin(struct fer_qp *qp, struct send_wqe *wqe, struct cursor *data)
{
	struct requester *req = &qp->requester;
	const enum operation_kind kind = wqe_kind(wqe);
	const uint32_t end_psn =
		req->send_psn + (kind == LOCAL ? 0 : packets_in(wqe->length, qp->mtu_shift));
	struct fault fault;

	if (must_wait(qp, wqe, kind, end_psn))
		return STEP_BLOCKED;

	const enum cause cause =
		kind == LOCAL ? run_local(qp, wqe, &fault) : wqe_open(qp, wqe, kind, data, &fault);

	if (cause == CAUSE_LATER)
		return STEP_YIELD;
	wqe->end_psn = end_psn;
	req->reads += kind == FETCH;
	req->fresh++;
	return likely(!cause) ? STEP_DONE : reject(qp, wqe, cause, &fault);
}

/* Opens `length` bytes of a SEND or WRITE that has begun. */
static enum step resume(struct fer_qp *qp, struct send_wqe *wqe, uint32_t offset, uint32_t length,
			struct cursor *data)
{
	struct fault fault;

	data->at = RTE_PTR_ADD(wqe_data(wqe), offset);
	if (wqe_is_inline(wqe))
		return STEP_DONE;

	const enum cause cause =
		cursor_open_part(data, wqe_sgl(qp, wqe), offset, length, ACCESS_LOCAL_READ, &fault);

	return likely(!cause) ? STEP_DONE : reject(qp, wqe, cause, &fault);
}

/* Follows the sending of the next request's PSNs up to `psn`. */
static inline void advance(struct requester *req, const struct send_wqe *wqe, uint32_t psn)
{
	req->send_psn = psn;
	if (psn_before(req->high_psn, psn))
		req->high_psn = psn;
	req->next += psn == wqe->end_psn;
}

/* Builds a packet of a SEND or WRITE, and returns its BTH. `flags` are its opcode's. */
static __rte_always_inline uint8_t *build_message(const struct fer_qp *qp, struct outbox *out,
						  const struct tx_shape *shape, uint16_t flags,
						  const struct send_wqe *wqe, struct cursor *data,
						  uint32_t psn)
{
	const struct tx_packet packet = tx_packet_begin(out, shape, psn);

	if (packet_asks(qp, wqe, flags, psn))
		bth_set_ack_request(packet.bth, true);
	if (flags & HAS_RETH)
		reth_write(packet.extension, wqe->remote_addr, wqe->rkey, wqe->length);
	if (flags & (HAS_IMM | HAS_INV))
		imm_write_before(packet.payload, wqe->imm);
	if (flags & IS_LAST && flags & (IS_SEND | HAS_IMM) &&
	    unlikely(wqe->flags & FER_SEND_SOLICITED))
		bth_set_solicited(packet.bth);
	tx_packet_fill(out, shape, &packet, data, wqe_is_inline(wqe));
	return packet.bth;
}

/* The same for an atomic, or for a READ from `offset` on. */
static __rte_always_inline uint8_t *build_fetch(const struct fer_qp *qp, struct outbox *out,
						const struct tx_shape *shape, enum fer_op op,
						const struct send_wqe *wqe, uint32_t offset,
						uint32_t psn)
{
	const struct tx_packet packet = tx_packet_begin(out, shape, psn);

	bth_set_ack_request(
		packet.bth,
		packet_asks(qp, wqe, opcode_table[operations[op].opcodes[IS_ONLY]].flags, psn));
	if (op == FER_OP_READ)
		reth_write(packet.extension, wqe->remote_addr + offset, wqe->rkey,
			   wqe->length - offset);
	else if (op == FER_OP_COMPARE_SWAP)
		atomic_eth_write(packet.extension, wqe->remote_addr, wqe->rkey, wqe->swap,
				 wqe->compare_add);
	else
		atomic_eth_write(packet.extension, wqe->remote_addr, wqe->rkey, wqe->compare_add,
				 0);
	return packet.bth;
}

static inline void count_sent(struct turn *turn, uint32_t packets, uint32_t bytes)
{
	turn->budget -= packets;
	turn->packets += packets;
	turn->bytes += bytes;
}

/* As many packets of a SEND or WRITE as the turn and the window allow. */
static enum step send_message(struct fer_qp *qp, struct turn *turn, struct send_wqe *wqe)
{
	struct requester *req = &qp->requester;
	const uint32_t start = req->send_psn, mtu = qp_mtu(qp);
	const uint32_t limit = RTE_MIN(turn->budget, turn->end_psn - start);
	const bool fresh = req->next == req->fresh;
	const uint32_t offset = fresh ? 0 : (start - wqe_first_psn(qp, wqe)) << qp->mtu_shift;
	const uint32_t bytes = RTE_MIN(wqe->length - offset, limit * mtu);
	struct cursor data;

	cursor_init(&data);
	if ((fresh ? begin(qp, wqe, &data) : resume(qp, wqe, offset, bytes, &data)) != STEP_DONE)
		return STEP_BLOCKED;

	const uint32_t end = start + RTE_MIN(wqe->end_psn - start, limit);

	/* Up to three runs: First, the Middles and Last. */
	for (uint32_t psn = start; psn != end;) {
		const uint32_t rest = wqe->length - offset - (psn - start) * mtu;
		const unsigned int position =
			(rest == wqe->length ? IS_FIRST : 0) | (rest <= mtu ? IS_LAST : 0);
		const uint8_t opcode = operations[wqe->op].opcodes[position];
		const struct tx_shape shape =
			qp_shape(qp, qp->opcode_base, opcode, RTE_MIN(rest, mtu));

		if (position)
			turn->last_bth =
				build_message(qp, turn->out, &shape, opcode_table[opcode].flags,
					      wqe, &data, psn++);
		for (; !position && psn != end && psn + 1 != wqe->end_psn; psn++)
			turn->last_bth = build_message(qp, turn->out, &shape, 0, wqe, &data, psn);
	}
	if (unlikely(start != req->high_psn))
		qp_add(qp, FER_COUNTER_RETRANSMITS, RTE_MIN(req->high_psn - start, end - start));
	count_sent(turn, end - start, bytes);
	advance(req, wqe, end);
	return STEP_DONE;
}

/* A READ, from wherever its responses have got to, or an atomic. */
static enum step send_fetch(struct fer_qp *qp, struct turn *turn, struct send_wqe *wqe)
{
	struct requester *req = &qp->requester;
	const struct tx_shape shape = qp_shape(qp, OP_RC, operations[wqe->op].opcodes[IS_ONLY], 0);
	struct cursor unused;

	cursor_init(&unused);
	if (req->next != req->fresh)
		qp_count(qp, FER_COUNTER_RETRANSMITS);
	else if (begin(qp, wqe, &unused) != STEP_DONE)
		return STEP_BLOCKED;
	turn->last_bth = build_fetch(qp, turn->out, &shape, wqe->op, wqe,
				     (req->send_psn - wqe_first_psn(qp, wqe)) << qp->mtu_shift,
				     req->send_psn);
	count_sent(turn, 1, 0);
	advance(req, wqe, wqe->end_psn);
	return STEP_DONE;
}

/* Takes a request to its end without a packet: a local one, or on UC one that is dropped. */
static enum step end_unsent(struct fer_qp *qp, struct send_wqe *wqe)
{
	struct requester *req = &qp->requester;
	struct cursor unused;

	cursor_init(&unused);

	const enum step step = req->next == req->fresh ? begin(qp, wqe, &unused) : STEP_DONE;

	if (step != STEP_DONE)
		return step;
	if (wqe_kind(wqe) != LOCAL)
		qp_count(qp, FER_COUNTER_DROP_NO_NEIGHBOUR);
	advance(req, wqe, wqe->end_psn);
	requester_retire(qp);
	return qp->state == FER_QP_ERROR ? STEP_BLOCKED : STEP_DONE;
}

/* Where sending stops for now: in SQD no request begins. */
static inline uint32_t end_of_sendable(const struct fer_qp *qp)
{
	return unlikely(qp->state == FER_QP_SQD) ? qp->requester.fresh : ring_head(&qp->sq);
}

bool requester_drop(struct fer_qp *qp, unsigned int budget)
{
	for (; budget && qp->requester.next != end_of_sendable(qp); budget--) {
		const enum step step = end_unsent(qp, ring_slot(&qp->sq, qp->requester.next));

		if (step != STEP_DONE)
			return step == STEP_YIELD;
	}
	return budget == 0;
}

/* Takes the next request on, whatever it is, and whether or not it has been sent before. */
static __rte_noinline enum step send_request(struct fer_qp *qp, struct turn *turn,
					     struct send_wqe *wqe)
{
	if (unlikely(wqe->status))
		return STEP_BLOCKED;
	if (wqe_kind(wqe) == MESSAGE)
		return send_message(qp, turn, wqe);
	if (wqe_kind(wqe) == FETCH)
		return send_fetch(qp, turn, wqe);
	turn->budget--;
	return end_unsent(qp, wqe);
}

/*
 * New requests of one packet each share a shape while their operation and length are those of the
 * first. The run ends before one that must wait or is refused. Returns whether it sent any.
 */
static __rte_always_inline bool send_run(struct fer_qp *qp, struct turn *turn, struct send_wqe *wqe,
					 enum fer_op op)
{
	struct requester *req = &qp->requester;
	const enum operation_kind kind = operations[op].kind;
	const uint8_t opcode = operations[op].opcodes[IS_ONLY];
	const uint32_t length = wqe->length, payload = kind == FETCH ? 0 : length;
	const uint32_t psns = kind == FETCH ? packets_in(length, qp->mtu_shift) : 1;
	const struct tx_shape shape = qp_shape(qp, qp->opcode_base, opcode, payload);
	const uint32_t first = req->next, end = first + RTE_MIN(turn->end - first, turn->budget);
	uint32_t position = first, psn = req->send_psn;
	struct cursor data;
	struct fault unused;

	cursor_init(&data);
	while (likely(!must_wait(qp, wqe, kind, psn + psns) &&
		      !wqe_open(qp, wqe, kind, &data, &unused))) {
		if (kind == FETCH && length >= FUSED_COPY_MIN && data.at)
			prefetch_start(data.at, length);
		turn->last_bth =
			kind == FETCH ? build_fetch(qp, turn->out, &shape, op, wqe, 0, psn)
				      : build_message(qp, turn->out, &shape,
						      opcode_table[opcode].flags, wqe, &data, psn);
		wqe->end_psn = psn += psns;
		req->reads += kind == FETCH;
		if (++position == end || !psn_before(psn, turn->end_psn))
			break;
		wqe = ring_slot(&qp->sq, position);
		if (wqe->op != op || wqe->length != length)
			break;
	}
	/* A new request is reached only once all before it are sent, so these were equal. */
	req->next = req->fresh = position;
	req->send_psn = req->high_psn = psn;
	count_sent(turn, position - first, (position - first) * payload);
	return position != first;
}

/* The usual operations have runs, each with its operation as a constant. */
static __rte_always_inline bool send_any_run(struct fer_qp *qp, struct turn *turn,
					     struct send_wqe *wqe)
{
	if (wqe->op == FER_OP_READ)
		return send_run(qp, turn, wqe, FER_OP_READ);
	if (wqe->length > qp_mtu(qp))
		return false;
	if (wqe->op == FER_OP_WRITE)
		return send_run(qp, turn, wqe, FER_OP_WRITE);
	return wqe->op == FER_OP_SEND && send_run(qp, turn, wqe, FER_OP_SEND);
}

/* Returns whether it would go on if it could. */
static __rte_always_inline bool send_requests(struct fer_qp *qp, struct turn *turn)
{
	const struct requester *req = &qp->requester;

	while (req->next != turn->end && psn_before(req->send_psn, turn->end_psn)) {
		struct send_wqe *wqe = ring_slot(&qp->sq, req->next);

		if (turn->budget == 0)
			return true;
		if (likely(req->next == req->fresh) && send_any_run(qp, turn, wqe))
			continue;

		const enum step step = send_request(qp, turn, wqe);

		if (step != STEP_DONE)
			return step == STEP_YIELD;
	}
	return false;
}

bool requester_send(struct fer_qp *qp, unsigned int budget)
{
	struct requester *req = &qp->requester;
	const uint32_t send_psn = req->send_psn, high_psn = req->high_psn;
	uint32_t window = qp->type == FER_QP_RC ? qp->cc.window : INT32_MAX;

	if (unlikely(qp->clock.recovering))
		window = recovery_begin_turn(qp, &budget);

	struct turn turn = {.out = &qp_ctx(qp)->out,
			    .budget = budget,
			    .end = end_of_sendable(qp),
			    .end_psn = req->acked_psn + window};
	const bool more = send_requests(qp, &turn);

	if (!turn.last_bth)
		return more;
	qp_count_sent(qp, turn.packets, turn.bytes);
	if (qp->type != FER_QP_RC) {
		if (qp->state == FER_QP_ERROR)
			return false;
		/* No ACK will come to wake a request that waited for these to end. */
		requester_retire(qp);
		return qp_has_requests_to_send(qp);
	}

	const bool asks = last_packet_asks(qp, turn.last_bth, send_psn, high_psn);

	bth_set_ack_request(turn.last_bth, asks);
	if (likely(qp->state != FER_QP_ERROR))
		recovery_end_turn(qp, high_psn, asks);
	return more;
}
