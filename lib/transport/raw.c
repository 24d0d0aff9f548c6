/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending, steering and receiving raw frames. */
#include "transport/raw.h"

#include <rte_thash.h>

#include "transport/datagram.h"

enum step raw_send(struct fer_qp *qp, struct send_wqe *wqe)
{
	const struct fer_link *link = qp->transport->link;
	struct outbox *out = &qp_ctx(qp)->out;
	uint8_t *frame = outbox_frame(out);
	struct cursor data;

	if (!datagram_open(qp, wqe, &data))
		return STEP_BLOCKED;
	cursor_read(&data, frame, wqe->length);

	const bool local = !link->queues || memcmp(frame, &link->mac, sizeof(link->mac)) == 0;

	outbox_commit(out, local ? LANE_LOCAL : LANE_WIRE, wqe->length);
	qp_count_sent(qp, 1, wqe->length);
	return STEP_DONE;
}

/* Copies the addresses, and any ports, in host order. Returns how many words that is. */
static uint32_t flow_of(const uint8_t *frame, uint32_t length, uint32_t *words)
{
	uint32_t offset, count, first, header, protocol;
	uint16_t vlan;
	const uint16_t type = frame_type(frame, length, &offset, &vlan);
	const uint8_t *ip = frame + offset;

	if (type == RTE_ETHER_TYPE_IPV4 && length >= offset + IPV4_SIZE) {
		count = 2;
		first = IPV4_SOURCE;
		header = (ip[0] & 0xfU) * 4;
		protocol = get_be16(ip + 6) & 0x3fff ? IPPROTO_FRAGMENT : ip[9];
	} else if (type == RTE_ETHER_TYPE_IPV6 && length >= offset + IPV6_SIZE) {
		count = 8;
		first = IPV6_SOURCE;
		header = IPV6_SIZE;
		protocol = ip[6];
	} else {
		return 0;
	}
	for (uint32_t i = 0; i < count; i++)
		words[i] = get_be32(ip + first + i * sizeof(uint32_t));
	if ((protocol == IPPROTO_TCP || protocol == IPPROTO_UDP) && length >= offset + header + 4)
		words[count++] = get_be32(ip + header);
	return count;
}

struct fer_wq *raw_steer(const struct fer_qp *qp, const uint8_t *frame, uint32_t length,
			 uint32_t *hash)
{
	const struct fer_ind_table *table = qp->ind_table;
	uint32_t words[9];

	*hash = 0;
	if (!table)
		return qp->rq;
	*hash = rte_softrss(words, flow_of(frame, length, words), (const uint8_t *)table->hash_key);
	return table->wqs[*hash & (table->count - 1)];
}

void raw_receive(struct fer_qp *qp, struct poll_ctx *ctx, struct fer_wq *wq, const uint8_t *frame,
		 uint32_t length, uint32_t hash)
{
	struct refusal refusal;
	struct fer_wc *wc =
		datagram_place(qp, wq, frame, 0, frame,
			       (struct outcome){.length = length, .op = FER_OP_RECV}, &refusal);

	if (!wc) {
		if (qp->ind_table)
			ctx_count(ctx, cause_counter(refusal.cause));
		else
			responder_drop(qp, &refusal);
		return;
	}
	wc->hash = hash;
	if (ctx == qp_ctx(qp)) {
		qp_add(qp, FER_COUNTER_RX_PACKETS, 1);
		qp_add(qp, FER_COUNTER_RX_BYTES, length);
	} else {
		ctx_count(ctx, FER_COUNTER_RX_PACKETS);
		ctx_add(ctx, FER_COUNTER_RX_BYTES, length);
	}
}
