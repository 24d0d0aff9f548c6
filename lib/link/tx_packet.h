/* SPDX-License-Identifier: BSD-3-Clause */
/* The one builder of RoCE packets. */
#ifndef FERRULE_LINK_TX_PACKET_H
#define FERRULE_LINK_TX_PACKET_H

#include "link/outbox.h"
#include "mem/cursor.h"
#include "wire/prefix.h"

enum {
	/* From this size on, one pass that copies and checksums beats two. */
	FUSED_COPY_MIN = 256,
	/* In the mbuf, the shortest headers start a cache line; or else a long payload does. */
	SHORT_BTH_OFFSET = RTE_PKTMBUF_HEADROOM + ETH_SIZE + IPV4_TO_BTH,
	LONG_PAYLOAD_OFFSET = RTE_PKTMBUF_HEADROOM + 64,
};

_Static_assert(RTE_PKTMBUF_HEADROOM >= 64, "longer headers reach back into the headroom");
_Static_assert(LONG_PAYLOAD_OFFSET + ICRC_SIZE <=
		       RTE_PKTMBUF_HEADROOM + LINK_L2_MAX + LINK_OVERHEAD_IPV4,
	       "an mbuf that holds the largest frame holds its payload at that offset");

/* A packet in the outbox. Its headers may be changed until the outbox is finished. */
struct tx_packet {
	uint8_t *bth;
	uint8_t *extension; /* The headers after the BTH. */
	uint8_t *payload;
};

/*
 * Queues a packet with `length` bytes of payload, and writes its headers through the BTH, and its
 * pad. The caller writes the rest, and the outbox the ICRC. The outbox must have room.
 */
static __rte_always_inline struct tx_packet
tx_packet_begin(struct outbox *out, const struct prefix *prefix, enum lane lane, uint32_t opcode,
		uint32_t headers, uint32_t qpn, uint32_t psn, uint32_t length)
{
	const uint32_t pad = -length & 3, covered = BTH_SIZE + headers + length + pad;
	const uint32_t offset = length < FUSED_COPY_MIN ? SHORT_BTH_OFFSET
							: LONG_PAYLOAD_OFFSET - BTH_SIZE - headers;
	const uint32_t before = prefix->length;
	struct rte_mbuf *mbuf = outbox_append(out, lane);
	uint8_t *bth = (uint8_t *)mbuf->buf_addr + offset, *payload = bth + BTH_SIZE + headers;

	mbuf_set_frame(mbuf, offset - before, before + covered + ICRC_SIZE);
	bth_write(bth, opcode, pad, qpn, psn);
	if (unlikely(pad))
		put_le32(payload + length, 0);

	const uint32_t ip_to_bth = prefix_write(prefix, bth, covered + ICRC_SIZE);
	const unsigned int i = out->unfinished++;

	out->ip[i] = bth - ip_to_bth;
	out->written[i] = (uint16_t)(ip_to_bth + covered);
	return (struct tx_packet){bth, bth + BTH_SIZE, payload};
}

/* Takes the payload of the packet just begun from a cursor, whose memory lasts for the poll. */
static __rte_always_inline void tx_packet_fill(struct outbox *out, enum lane lane,
					       const struct tx_packet *packet,
					       struct cursor *cursor, uint32_t length)
{
	const uint8_t *from = length >= FUSED_COPY_MIN ? cursor_borrow(cursor, length) : NULL;

	if (!from) {
		cursor_read(cursor, packet->payload, length);
		return;
	}
	prefetch_start(from, length);
	out->written[out->unfinished - 1] -= RTE_ALIGN_CEIL(length, 4);
	out->copy[out->copies++] = (struct deferred_copy){
		packet->payload, from, length, out->count[LANE_WIRE] - (lane == LANE_WIRE)};
}

#endif
