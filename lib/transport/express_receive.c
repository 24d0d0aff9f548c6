/* SPDX-License-Identifier: BSD-3-Clause */
/* Executing trains of packets. */
#include "transport/express.h"

#include "transport/requester.h"
#include "transport/responder.h"

static unsigned int take_short_writes(struct fer_qp *qp, const struct train *train)
{
	struct responder *resp = &qp->responder;
	const struct fer_pd *pd = qp->pd;
	const uint32_t length = train->first.length;
	const size_t bth_offset = train->first.bth - train->first.ip;
	const uint8_t *const *ip = train->ips, *const *end = ip + train->count;
	uint32_t psn = resp->psn, words = 0;

	if (unlikely(resp->refusing || resp->message || !(qp->access & FER_ACCESS_REMOTE_WRITE) ||
		     length - 1 >= qp_mtu(qp)))
		return 0;
	for (; ip != end; ip++, psn++) {
		const uint8_t *bth = *ip + bth_offset, *reth = bth + BTH_SIZE;
		const uint32_t word = get_be32(bth + 8);
		struct span span;

		if (unlikely(psn_distance(word, psn) || get_be32(reth + 12) != length ||
			     key_check(pd, qp->incarnation, get_be32(reth + 8), get_be64(reth),
				       length, FER_ACCESS_REMOTE_WRITE, &span) ||
			     !span.at))
			break;
		span_write_last(&span, reth + RETH_SIZE, length);
		words |= word;
	}

	const unsigned int taken = psn - resp->psn;

	if (likely(taken)) {
		resp->psn = psn;
		resp->msn += taken;
		responder_accepted(qp, words & BTH_ACK_REQUEST);
	}
	return taken;
}

/*
 * A long message goes on where this packet ends, and its lines are seldom in the nearest caches.
 * The CPU's own prefetcher stops at every 4 KiB. `mtu` is a multiple of the smallest one.
 */
static void place_middle(uint8_t *to, const uint8_t *from, uint32_t mtu)
{
	enum {
		PIECE = 256,
		AHEAD = 1024
	};
	size_t piece = PIECE;

	__asm__("" : "+r"(piece)); /* libc copies with wider vectors than the compiler may */
	for (size_t done = 0; done < mtu; done += PIECE) {
		for (size_t line = 0; line < PIECE; line += RTE_CACHE_LINE_SIZE)
			__builtin_prefetch(to + done + AHEAD + line, 1);
		memcpy(to + done, from + done, piece);
	}
}

/* Copies payloads to `to`, end to end, while their PSNs count up from `psn`. */
static unsigned int place_middles(const struct train *train, uint8_t *to, uint32_t psn,
				  bool *ack_wanted)
{
	unsigned int i = 0;

	for (; to && i < train->count; i++, to += train->first.length) {
		const struct packet packet = train_packet(train, i);

		if (unlikely(psn_distance(packet_psn(&packet), psn + i)))
			break;
		place_middle(to, packet.payload, packet.length);
		*ack_wanted |= packet_wants_ack(&packet);
	}
	return i;
}

/* Where the next bytes of the WRITE or SEND in progress go, or NULL. */
static uint8_t *middle_target(const struct fer_qp *qp, uint32_t bytes)
{
	const struct responder *resp = &qp->responder;
	struct span span;

	if (resp->message == IS_SEND) {
		const struct sgl list = wq_sgl(qp->rq, qp_held_receive(qp));

		return bytes <= qp_held_receive(qp)->length - resp->done
			       ? sgl_direct(&list, resp->done, bytes, ACCESS_LOCAL_WRITE)
			       : NULL;
	}
	if (bytes >= resp->remaining || !(qp->access & FER_ACCESS_REMOTE_WRITE) ||
	    key_check(qp->pd, qp->incarnation, resp->rkey, resp->addr, bytes,
		      FER_ACCESS_REMOTE_WRITE, &span))
		return NULL;
	return span.at;
}

static unsigned int take_request_middles(struct fer_qp *qp, const struct train *train)
{
	struct responder *resp = &qp->responder;
	const uint32_t mtu = qp_mtu(qp);
	bool ack_wanted = false;

	if (unlikely(resp->refusing || train->first.length != mtu ||
		     resp->message != (train->first.flags & (IS_SEND | IS_WRITE))))
		return 0;

	const unsigned int taken =
		place_middles(train, middle_target(qp, train->count * mtu), resp->psn, &ack_wanted);

	if (likely(taken)) {
		resp->psn += taken;
		resp->done += taken * mtu;
		resp->addr += taken * mtu;
		resp->remaining -= taken * mtu;
		responder_accepted(qp, ack_wanted);
	}
	return taken;
}

static unsigned int take_read_middles(struct fer_qp *qp, const struct train *train)
{
	const uint32_t psn = qp->requester.acked_psn, mtu = qp_mtu(qp);
	const struct send_wqe *wqe = ring_slot(&qp->sq, qp->requester.oldest);
	bool unused = false;

	if (unlikely(psn == qp->requester.high_psn || wqe->op != FER_OP_READ ||
		     train->first.length != mtu || train->count >= wqe->end_psn - psn))
		return 0;

	const struct sgl list = wqe_sgl(qp, wqe);
	uint8_t *to = sgl_direct(&list, (psn - wqe_first_psn(qp, wqe)) * mtu, train->count * mtu,
				 ACCESS_LOCAL_WRITE);
	const unsigned int taken = place_middles(train, to, psn, &unused);

	if (likely(taken))
		requester_data_arrived(qp, psn + taken, mtu);
	if (qp->requester.next != ring_head(&qp->sq))
		qp_schedule(qp);
	return taken;
}

unsigned int express_receive(struct fer_qp *qp, const struct train *train)
{
	switch (packet_opcode(&train->first)) {
	case OP_WRITE_ONLY:
		return take_short_writes(qp, train);
	case OP_WRITE_MIDDLE:
	case OP_SEND_MIDDLE:
		return take_request_middles(qp, train);
	case OP_READ_MIDDLE:
		return take_read_middles(qp, train);
	default:
		return 0;
	}
}
