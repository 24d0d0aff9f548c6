/* SPDX-License-Identifier: BSD-3-Clause */
/* Posting work requests: each is checked, and copied into its ring. */
#include <inttypes.h>

#include "api/device.h"
#include "transport/ah.h"

enum {
	SEND_FLAGS = FER_SEND_SIGNALED | FER_SEND_FENCE | FER_SEND_SOLICITED | FER_SEND_INLINE |
		     FER_SEND_RESUME
};

static uint64_t total_length(const struct fer_sge *sge, unsigned int count)
{
	uint64_t total = 0;

	for (unsigned int i = 0; i < count; i++)
		total += sge[i].length;
	return total;
}

static int check_sge_count(const struct fer_sge *sge, unsigned int count, unsigned int max)
{
	if (count > max)
		return refuse(E2BIG, "the request has %u SGEs, but the queue's max_sge is %u",
			      count, max);
	return count ? REQUIRE(sge) : 0;
}

static int copy_inline(const struct fer_qp *qp, const struct fer_send_wr *wr, struct send_wqe *wqe)
{
	uint8_t *to = wqe_data(wqe);

	if (operations[wr->op].kind != MESSAGE)
		return refuse(EINVAL, "a %s has no data to send inline", fer_op_name(wr->op));
	if (wqe->length > qp->sq.max_inline)
		return refuse(EMSGSIZE, "%u bytes are to go inline, but the QP's max_inline is %u",
			      wqe->length, qp->sq.max_inline);
	for (const struct fer_sge *sge = wr->sge; sge < wr->sge + wr->num_sge;
	     to += sge++->length) {
		if (sge->length == 0)
			continue;
		if (sge->lkey == DUMP_FILL_KEY)
			memset(to, 0, sge->length);
		else if (!sge->addr)
			return refuse(EINVAL, "inline data is at address NULL");
		else
			copy_bytes(to, (const uint8_t *)(uintptr_t)sge->addr, sge->length);
	}
	wqe->num_sge = 0;
	return 0;
}

static int copy_payload(const struct fer_qp *qp, const struct fer_send_wr *wr, struct send_wqe *wqe)
{
	const bool inlined = wr->flags & FER_SEND_INLINE;
	int error = check_sge_count(wr->sge, wr->num_sge, inlined ? MAX_SGE : qp->sq.max_sge);

	if (error)
		return error;

	const uint64_t length = total_length(wr->sge, wr->num_sge);

	if (length > MAX_MESSAGE)
		return refuse(EMSGSIZE,
			      "the message has %" PRIu64 " bytes, but max_message is 2 GiB",
			      length);
	wqe->length = (uint32_t)length;
	wqe->num_sge = wr->num_sge;
	if (inlined)
		return copy_inline(qp, wr, wqe);
	if (wr->num_sge)
		memcpy(wqe_data(wqe), wr->sge, wr->num_sge * sizeof(*wr->sge));
	return 0;
}

static int copy_local(const struct fer_send_wr *wr, struct send_wqe *wqe)
{
	wqe->length = wqe->num_sge = 0;
	if (wr->op == FER_OP_SIG_REG) {
		wqe->sig_reg = wr->sig_reg;
		return signature_validate(wr->sig_reg.signature);
	}
	if (wr->op == FER_OP_BIND)
		wqe->bind = wr->bind;
	else if (wr->op == FER_OP_LOCAL_INV)
		wqe->imm = wr->invalidate_key;
	else if (wr->fast_reg.num_pages && REQUIRE(wr->fast_reg.pages))
		return -EINVAL;
	else
		wqe->fast_reg = wr->fast_reg;
	return 0;
}

static int copy_datagram(const struct fer_qp *qp, const struct fer_send_wr *wr,
			 struct send_wqe *wqe)
{
	struct fer_ah *ah = wr->ud.ah;

	if (!ah || ah->pd != qp->pd)
		return refuse(EINVAL, "a UD send needs an address handle of the QP's PD");
	if (wqe->length > ah->mtu)
		return refuse(EMSGSIZE, "a UD message has %u bytes, but the path MTU is %u",
			      wqe->length, ah->mtu);
	if (check_range("the peer's qpn", wr->ud.qpn, 0, QPN_MASK))
		return -EINVAL;
	wqe->ah = ah;
	wqe->peer_qpn = wr->ud.qpn;
	wqe->qkey = wr->ud.qkey;
	ah->users++;
	return 0;
}

static int check_frame(const struct fer_qp *qp, uint32_t length)
{
	const uint32_t largest = qp->transport->link->mtu + LINK_L2_MAX;

	if (length < ETH_SIZE || length > largest)
		return refuse(EMSGSIZE, "a raw frame has %u bytes, but must have from %d to %u",
			      length, ETH_SIZE, largest);
	return 0;
}

static int copy_remote(const struct fer_qp *qp, const struct fer_send_wr *wr, struct send_wqe *wqe)
{
	wqe->remote_addr = wr->remote.addr;
	wqe->rkey = wr->remote.rkey;
	if (operations[wr->op].kind == MESSAGE)
		return 0;
	if (!qp->may_fetch && qp->state != FER_QP_ERROR)
		return refuse(EINVAL, "the QP cannot %s, since its reads_out is 0",
			      fer_op_name(wr->op));
	if (!operations[wr->op].atomic)
		return 0;
	if (wqe->length != sizeof(uint64_t))
		return refuse(EINVAL, "an atomic's result takes 8 bytes, not %u", wqe->length);
	wqe->compare_add = wr->remote.compare_add;
	wqe->swap = wr->remote.swap;
	return 0;
}

static __rte_noinline int copy_any(const struct fer_qp *qp, const struct fer_send_wr *wr,
				   struct send_wqe *wqe)
{
	if (!operation_allowed(wr->op, qp->type))
		return refuse(EINVAL, "a QP of type %s has no operation %s (%u)",
			      fer_qp_type_name(qp->type), fer_op_name(wr->op), wr->op);
	if (wr->flags & ~SEND_FLAGS)
		return refuse(EINVAL, "the send flags 0x%x include unknown ones", wr->flags);
	if (operations[wr->op].kind == LOCAL)
		return copy_local(wr, wqe);

	int error = copy_payload(qp, wr, wqe);

	if (error)
		return error;
	if (qp->type == FER_QP_UD)
		return copy_datagram(qp, wr, wqe);
	return qp->type == FER_QP_RAW ? check_frame(qp, wqe->length) : copy_remote(qp, wr, wqe);
}

/* The usual request: one SGE on a connected QP. Returns false, at no harm, for any other. */
static __rte_always_inline bool copy_plain(uint32_t ops, const struct fer_send_wr *wr,
					   struct send_wqe *wqe)
{
	if (unlikely(wr->op >= OPERATIONS || !(ops >> wr->op & 1) || wr->num_sge != 1 ||
		     wr->flags & ~(SEND_FLAGS & ~FER_SEND_INLINE) || !wr->sge ||
		     wr->sge->length > MAX_MESSAGE))
		return false;
	wqe->num_sge = 1;
	wqe->length = wr->sge->length;
	wqe->first_sge = *wr->sge;
	wqe->remote_addr = wr->remote.addr;
	wqe->rkey = wr->remote.rkey;
	return true;
}

/* Undoes the copying of requests that the engine was never shown. */
static __rte_cold void take_back(struct fer_qp *qp, const struct fer_send_wr *wrs, uint32_t count)
{
	for (uint32_t i = 0; qp->type == FER_QP_UD && i < count; i++)
		wrs[i].ud.ah->users--;
}

/* Posts none unless it can post `least`. */
static __rte_always_inline int post_sends(struct fer_qp *qp, const struct fer_send_wr *wrs,
					  unsigned int count, unsigned int least)
{
	struct work_ring *ring = &qp->sq;
	const uint32_t head = atomic_load_explicit(&ring->head, memory_order_relaxed);
	uint32_t taken = 0;
	int error = 0;

	if (unlikely(!qp_is_in(qp, 1 << FER_QP_RTS | 1 << FER_QP_SQD | 1 << FER_QP_ERROR)))
		return refuse(EINVAL, "the QP is in %s, and cannot send until it is in rts",
			      fer_qp_state_name(qp->state));
	ring_rewind(ring, head);

	const uint32_t room = ring_room(ring, head, count), ops = qp->plain_ops;
	const uint8_t flags = qp->send_flags;

	for (; taken < room; taken++) {
		const struct fer_send_wr *wr = &wrs[taken];
		struct send_wqe *wqe = ring_slot(ring, head + taken);

		wqe->id = wr->id;
		wqe->op = wr->op;
		wqe->flags = wr->flags | flags;
		wqe->status = FER_STATUS_SUCCESS;
		wqe->imm = wr->imm;
		if (!copy_plain(ops, wr, wqe) && (error = copy_any(qp, wr, wqe)) != 0)
			break;
	}
	if (unlikely(taken < least)) {
		take_back(qp, wrs, taken);
		if (count && least > ring->depth)
			return refuse(EINVAL,
				      "%u requests can never fit, since the QP's sq_depth is %u",
				      least, ring->depth);
		return error;
	}
	/* Acquired in ring_head(). */
	atomic_store_explicit(&ring->head, head + taken, memory_order_release);
	doorbell_ring_qp(&qp->transport->doorbell, &ring->bell);
	return (int)taken;
}

int fer_post_send(struct fer_qp *qp, const struct fer_send_wr *wrs, unsigned int count)
{
	return post_sends(qp, wrs, count, 1);
}

int fer_post_send_bulk(struct fer_qp *qp, const struct fer_send_wr *wrs, unsigned int count)
{
	return post_sends(qp, wrs, count, RTE_MAX(count, 1U));
}

static int copy_receive(const struct work_ring *ring, const struct fer_recv_wr *wr,
			struct recv_wqe *wqe)
{
	int error = check_sge_count(wr->sge, wr->num_sge, ring->max_sge);
	uint64_t length = 0;

	if (unlikely(error))
		return error;
	if (unlikely(wr->flags))
		return refuse(EINVAL, "the receive flags 0x%x are unknown", wr->flags);
	for (unsigned int i = 0; i < wr->num_sge; i++) {
		wqe->sge[i] = wr->sge[i];
		length += wr->sge[i].length;
	}
	wqe->id = wr->id;
	wqe->num_sge = wr->num_sge;
	wqe->length = (uint32_t)RTE_MIN(length, MAX_MESSAGE);
	return 0;
}

int fer_wq_post(struct fer_wq *wq, const struct fer_recv_wr *wrs, unsigned int count)
{
	struct work_ring *ring = &wq->ring;
	const uint32_t head = atomic_load_explicit(&ring->head, memory_order_relaxed);
	const uint32_t room = ring_room(ring, head, count);
	uint32_t taken = 0;
	int error = 0;

	if (unlikely(wq->state == FER_WQ_RESET))
		return refuse(EINVAL, "the queue is in reset, and takes no receives");
	while (taken < room &&
	       !(error = copy_receive(ring, &wrs[taken], ring_slot(ring, head + taken))))
		taken++;
	if (unlikely(taken == 0))
		return error;
	/* Only a flush needs the bell. The engine stores the state and then reads `head`. */
	ring->head = head + taken;
	if (unlikely(wq->state == FER_WQ_ERROR))
		doorbell_ring(wq->doorbell, &ring->bell, RUNG_BY_WQ);
	return (int)taken;
}

int fer_post_recv(struct fer_qp *qp, const struct fer_recv_wr *wrs, unsigned int count)
{
	if (unlikely(!qp->rq || qp->rq->shared))
		return refuse(EINVAL, "the QP has no receive queue of its own%s",
			      qp->rq || qp->ind_table ? "; post to its WQ"
						      : ", since rq_depth is 0");
	return fer_wq_post(qp->rq, wrs, count);
}
