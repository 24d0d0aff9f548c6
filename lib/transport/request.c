/* SPDX-License-Identifier: BSD-3-Clause */
/* Turning send requests into packets, for the first time or again. */
#include "mem/key_change.h"
#include "transport/ack_request.h"
#include "transport/read_pieces.h"
#include "transport/recovery.h"
#include "transport/repair.h"
#include "transport/requester.h"
#include "transport/signing.h"

_Static_assert(
	MAX_WINDOW / ONE_PACKET * 5 <= PSN_HALF,
	"with a window and the longest READ in flight, the peer still tells old PSNs from new");

enum {
	SPARE_READ_PACKETS = 4 /* For a shorter READ, a second request would cost too much. */
};

/* One QP's turn at the outbox. */
struct turn {
	struct outbox *out;
	uint8_t *last_bth; /* Of its latest packet. */
	unsigned int budget;
	uint32_t end;	  /* The position in the ring that it stops at, at the latest. */
	uint32_t end_psn; /* Where the window ends. */
	uint32_t packets;
	uint32_t bytes;
	uint64_t asked_bytes; /* By READs. */
};

static __rte_noinline enum cause run_local(struct fer_qp *qp, const struct send_wqe *wqe,
					   struct fault *fault)
{
	struct completion_stage *stage = &qp->transport->stage;

	if (wqe->op == FER_OP_FAST_REG)
		return key_map(qp->pd, &wqe->fast_reg, stage->reader, fault);
	if (wqe->op == FER_OP_BIND)
		return key_bind(qp->pd, qp->incarnation, &wqe->bind, stage->reader, fault);
	if (wqe->op == FER_OP_SIG_REG)
		return signing_map(qp, wqe, fault);
	if (wqe->op == OP_UNSENT)
		return CAUSE_NONE;
	return key_invalidate(qp->pd, wqe->imm, &stage->token, fault);
}

/* For a new request. */
static __rte_always_inline bool must_wait(const struct fer_qp *qp, const struct send_wqe *wqe,
					  enum operation_kind kind)
{
	const struct requester *req = &qp->requester;

	if (unlikely(wqe->flags & FER_SEND_FENCE) && req->reads)
		return true;
	/* An earlier request may need the key for a retransmission. */
	if (kind == LOCAL)
		return wqe->op == FER_OP_LOCAL_INV && req->oldest != req->fresh &&
		       !(qp->signs && signing_key_is_idle(qp, wqe->imm));
	return kind == FETCH && (req->reads >= qp->opts.reads_out ||
				 (unlikely(qp->repairing) && is_ordered_read(wqe)));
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

	if (must_wait(qp, wqe, kind))
		return STEP_BLOCKED;

	const enum cause cause =
		kind == LOCAL ? run_local(qp, wqe, &fault) : wqe_open(qp, wqe, kind, data, &fault);

	if (cause == CAUSE_LATER)
		return STEP_YIELD;
	wqe->end_psn = end_psn;
	req->reads += kind == FETCH;
	req->checking_reads += (wqe->flags & WQE_CHECKS_BLOCKS) != 0;
	req->fresh++;
	return likely(!cause) ? STEP_DONE : reject(qp, wqe, cause, &fault);
}

/* Opens the bytes of these PSNs of a SEND or WRITE that has begun. */
static enum cause resume(const struct fer_qp *qp, const struct send_wqe *wqe,
			 struct psn_range range, struct cursor *data, struct fault *fault)
{
	const uint32_t offset = wqe_offset(qp, wqe, range.psn);

	data->at = RTE_PTR_ADD(wqe_data(wqe), offset);
	return wqe_is_inline(wqe)
		       ? CAUSE_NONE
		       : cursor_open_part(data, wqe_sgl(qp, wqe), offset, wqe_bytes(qp, wqe, range),
					  ACCESS_LOCAL_READ, fault);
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

/* The same for an atomic, or for `length` bytes of a READ from `offset` on. */
static __rte_always_inline uint8_t *build_fetch(const struct fer_qp *qp, struct outbox *out,
						const struct tx_shape *shape, enum fer_op op,
						const struct send_wqe *wqe, uint32_t offset,
						uint32_t length, uint32_t psn)
{
	const struct tx_packet packet = tx_packet_begin(out, shape, psn);

	bth_set_ack_request(
		packet.bth,
		packet_asks(qp, wqe, opcode_table[operations[op].opcodes[IS_ONLY]].flags, psn));
	if (op == FER_OP_READ)
		reth_write(packet.extension, wqe->remote_addr + offset, wqe->rkey, length);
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

/* Up to three runs: First, the Middles and Last. Returns the last BTH. */
static __rte_always_inline uint8_t *build_messages(const struct fer_qp *qp, struct outbox *out,
						   const struct send_wqe *wqe, struct cursor *data,
						   struct psn_range range)
{
	const uint32_t mtu = qp_mtu(qp);
	uint8_t *bth = NULL;

	for (uint32_t psn = range.psn; psn != range.end;) {
		const uint32_t rest = wqe->length - wqe_offset(qp, wqe, psn);
		const unsigned int position =
			(rest == wqe->length ? IS_FIRST : 0) | (rest <= mtu ? IS_LAST : 0);
		const uint8_t opcode = operations[wqe->op].opcodes[position];
		const struct tx_shape shape =
			qp_shape(qp, qp->opcode_base, opcode, RTE_MIN(rest, mtu));

		if (position)
			bth = build_message(qp, out, &shape, opcode_table[opcode].flags, wqe, data,
					    psn++);
		for (; !position && psn != range.end && psn + 1 != wqe->end_psn; psn++)
			bth = build_message(qp, out, &shape, 0, wqe, data, psn);
	}
	return bth;
}

/* As many packets of a SEND or WRITE as the turn and the window allow. */
static enum step send_message(struct fer_qp *qp, struct turn *turn, struct send_wqe *wqe)
{
	struct requester *req = &qp->requester;
	const uint32_t start = req->send_psn, limit = RTE_MIN(turn->budget, turn->end_psn - start);
	const bool fresh = req->next == req->fresh;
	struct cursor data;
	struct fault fault;

	qp_cursor_init(qp, &data);
	if (fresh && begin(qp, wqe, &data) != STEP_DONE)
		return STEP_BLOCKED;

	const struct psn_range range = {start, start + RTE_MIN(wqe->end_psn - start, limit)};
	const enum cause cause = fresh ? CAUSE_NONE : resume(qp, wqe, range, &data, &fault);

	if (unlikely(cause))
		return reject(qp, wqe, cause, &fault);
	turn->last_bth = build_messages(qp, turn->out, wqe, &data, range);
	if (unlikely(start != req->high_psn))
		qp_add(qp, FER_COUNTER_RETRANSMITS,
		       RTE_MIN(req->high_psn - start, range.end - start));
	count_sent(turn, range.end - start, wqe_bytes(qp, wqe, range));
	advance(req, wqe, range.end);
	return STEP_DONE;
}

/* The request for an atomic, or for a READ from `psn` to the end of that piece. */
static uint8_t *build_piece(const struct fer_qp *qp, const struct send_wqe *wqe, uint32_t opcode,
			    uint32_t psn)
{
	const struct tx_shape shape = qp_shape(qp, OP_RC, opcode, 0);

	if (is_range_check(qp, wqe, psn))
		return build_fetch(qp, &qp_ctx(qp)->out, &shape, FER_OP_READ, wqe, wqe->length - 1,
				   1, psn);
	return build_fetch(qp, &qp_ctx(qp)->out, &shape, wqe->op, wqe, wqe_offset(qp, wqe, psn),
			   wqe_bytes(qp, wqe, (struct psn_range){psn, piece_end(wqe, psn)}), psn);
}

/* A lost request holds up all responses behind it for a round trip, which a copy can save. */
static inline bool wants_spare_read(const struct fer_qp *qp, uint32_t packets)
{
	return unlikely(qp->peer->cc.lossy) && qp->selective && packets >= SPARE_READ_PACKETS;
}

/* An atomic, or a READ's next piece; after going back, from wherever its responses have got to. */
static enum step send_fetch(struct fer_qp *qp, struct turn *turn, struct send_wqe *wqe)
{
	struct requester *req = &qp->requester;
	const uint32_t psn = req->send_psn;
	const bool again = psn != req->high_psn, fresh = req->next == req->fresh;
	struct cursor unused;

	qp_cursor_init(qp, &unused);
	if (again) {
		qp_count(qp, FER_COUNTER_RETRANSMITS);
	} else if (!fresh) {
		if (req->reads >= qp->opts.reads_out)
			return STEP_BLOCKED;
		req->reads++;
		resize_pieces(qp, wqe, psn);
	} else if (begin(qp, wqe, &unused) != STEP_DONE) {
		return STEP_BLOCKED;
	} else if (wqe->op == FER_OP_READ) {
		wqe->pieces = (struct read_pieces){0};
		if (!read_goes_whole(qp, wqe->end_psn - psn))
			split_read(qp, wqe, psn);
	}

	const uint32_t end = piece_end(wqe, psn);

	turn->last_bth = build_piece(qp, wqe, operations[wqe->op].opcodes[IS_ONLY], psn);
	count_sent(turn, 1, 0);
	if (!again && turn->budget && wants_spare_read(qp, end - psn)) {
		turn->last_bth = build_piece(qp, wqe, OP_SPARE_READ, psn);
		count_sent(turn, 1, 0);
	}
	turn->asked_bytes += (uint64_t)(end - psn) << qp->mtu_shift;
	advance(req, wqe, end);
	return STEP_DONE;
}

bool requester_resend(struct fer_qp *qp, const struct send_wqe *wqe, struct psn_range range)
{
	const bool fetch = wqe_kind(wqe) == FETCH;
	const uint32_t packets = fetch ? 1 : range.end - range.psn;
	struct cursor data;
	struct fault unused;

	qp_cursor_init(qp, &data);
	if (fetch)
		build_piece(qp, wqe, operations[wqe->op].opcodes[IS_ONLY], range.psn);
	else if (!resume(qp, wqe, range, &data, &unused))
		build_messages(qp, &qp_ctx(qp)->out, wqe, &data, range);
	else
		return false;
	qp_count_sent(qp, packets, fetch ? 0 : wqe_bytes(qp, wqe, range));
	qp_add(qp, FER_COUNTER_RETRANSMITS, packets);
	return true;
}

/* Takes a request to its end without a packet: a local one, or on UC one that is dropped. */
static enum step end_unsent(struct fer_qp *qp, struct send_wqe *wqe)
{
	struct requester *req = &qp->requester;
	struct cursor unused;

	qp_cursor_init(qp, &unused);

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

static inline enum step admit(struct fer_qp *qp, struct send_wqe *wqe)
{
	return unlikely(qp->signs) && qp->requester.next == qp->requester.fresh
		       ? signing_admit(qp, wqe)
		       : STEP_DONE;
}

bool requester_drop(struct fer_qp *qp, unsigned int budget)
{
	for (; budget && qp->requester.next != end_of_sendable(qp); budget--) {
		struct send_wqe *wqe = ring_slot(&qp->sq, qp->requester.next);
		enum step step = admit(qp, wqe);

		if (step == STEP_DONE)
			step = end_unsent(qp, wqe);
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

	const enum step step = admit(qp, wqe);

	if (step != STEP_DONE)
		return step;
	if (wqe_kind(wqe) == MESSAGE)
		return send_message(qp, turn, wqe);
	if (wqe_kind(wqe) == FETCH)
		return send_fetch(qp, turn, wqe);
	turn->budget--;
	return end_unsent(qp, wqe);
}

/*
 * New requests of one packet each share a shape while their operation and length are those of the
 * first. The run ends before one that must wait, is refused or has a signature key. Returns whether
 * it sent any.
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

	outbox_prefetch(turn->out);
	cursor_init(&data);
	while (likely(!must_wait(qp, wqe, kind) && !wqe_open(qp, wqe, kind, &data, &unused))) {
		if (kind == FETCH && length >= FUSED_COPY_MIN && data.at)
			prefetch_start(data.at, length);
		turn->last_bth =
			kind == FETCH ? build_fetch(qp, turn->out, &shape, op, wqe, 0, length, psn)
				      : build_message(qp, turn->out, &shape,
						      opcode_table[opcode].flags, wqe, &data, psn);
		wqe->end_psn = psn += psns;
		if (kind == FETCH) {
			wqe->pieces.size = 0;
			req->reads++;
		}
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
	if (kind == FETCH)
		turn->asked_bytes += (uint64_t)(position - first) * length;
	return position != first;
}

/* The usual operations have runs, each with its operation as a constant. */
static __rte_always_inline bool send_any_run(struct fer_qp *qp, struct turn *turn,
					     struct send_wqe *wqe)
{
	if (wqe->op == FER_OP_READ) {
		const uint32_t packets = packets_in(wqe->length, qp->mtu_shift);

		return read_goes_whole(qp, packets) && !wants_spare_read(qp, packets) &&
		       send_run(qp, turn, wqe, FER_OP_READ);
	}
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
		if (likely(req->next == req->fresh && !(req->halts | req->checking_reads)) &&
		    send_any_run(qp, turn, wqe))
			continue;

		const enum step step = send_request(qp, turn, wqe);

		if (step != STEP_DONE)
			return step == STEP_YIELD;
	}
	return false;
}

/* Returns whether it would go on if it could. */
static __rte_always_inline bool send_up_to(struct fer_qp *qp, struct turn *turn,
					   unsigned int budget, uint32_t end_psn)
{
	*turn = (struct turn){.out = &qp_ctx(qp)->out,
			      .budget = budget,
			      .end = end_of_sendable(qp),
			      .end_psn = end_psn};

	const bool more = send_requests(qp, turn);

	if (turn->last_bth)
		qp_count_sent(qp, turn->packets, turn->bytes);
	return more;
}

/* What limits an RC turn. */
struct limits {
	struct allowance left;
	uint32_t span; /* Beyond the last acknowledged PSN. */
	bool probing;  /* It takes no room in the window. */
};

/* Returns false if the turn is over, and then whether to go on at once is in `more`. */
static __rte_noinline bool begin_turn_after_loss(struct fer_qp *qp, struct limits *limits,
						 bool *more)
{
	*more = false;
	if (qp->clock.recovering) {
		const enum recovery_turn kind = recovery_begin_turn(qp, &limits->left.budget);

		limits->probing = kind == TURN_PROBE;
		if (limits->probing)
			limits->span = limits->left.grant = 1;
		return kind != TURN_NOTHING;
	}
	if (!resend_holes(qp, &limits->left)) {
		*more = limits->left.grant != 0;
		if (!*more)
			peer_join_line(qp, true);
		return false;
	}
	if (qp->repairing)
		limits->span = resend_span(qp);
	return true;
}

bool requester_send(struct fer_qp *qp, unsigned int budget, bool called)
{
	struct requester *req = &qp->requester;
	const bool reliable = qp->type == FER_QP_RC;
	struct limits limits = {{budget, INT32_MAX}, INT32_MAX};
	struct turn turn;
	bool more;

	if (likely(reliable)) {
		limits.left.grant = peer_grant(qp, called);
		/* Where others wait for a receive, a new QP finds out with one packet if it must
		 * too. */
		limits.span = unlikely(!qp->heard) && qp->transport->rnr_waiters
				      ? 1
				      : congestion_packets(&qp->peer->cc);
		if (unlikely(qp->clock.recovering || qp->repairing) &&
		    !begin_turn_after_loss(qp, &limits, &more))
			return more;
	}

	const uint32_t send_psn = req->send_psn, high_psn = req->high_psn;
	const uint32_t own_end = req->acked_psn + limits.span,
		       shared_end = send_psn + limits.left.grant;

	more = send_up_to(qp, &turn, limits.left.budget,
			  reliable ? psn_earlier(own_end, shared_end) : own_end);
	if (unlikely(qp->state == FER_QP_ERROR))
		return false;
	if (unlikely(!reliable)) {
		if (!turn.last_bth)
			return more;
		/* No ACK will come to wake a request that waited for these to end. */
		requester_retire(qp);
		return qp_has_requests_to_send(qp);
	}
	if (likely(turn.last_bth)) {
		if (likely(!limits.probing))
			peer_charge(qp, req->send_psn - send_psn, turn.bytes, turn.asked_bytes);

		const bool asks = last_packet_asks(qp, turn.last_bth, send_psn, high_psn);

		bth_set_ack_request(turn.last_bth, asks);
		recovery_end_turn(qp, send_psn, high_psn, asks);
	}
	if (unlikely(req->next != turn.end) && !psn_before(req->send_psn, shared_end) &&
	    psn_before(req->send_psn, own_end))
		peer_join_line(qp, false);
	return more;
}
