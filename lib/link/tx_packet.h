/* SPDX-License-Identifier: BSD-3-Clause */
/* The one builder of RoCE packets. */
#ifndef FERRULE_LINK_TX_PACKET_H
#define FERRULE_LINK_TX_PACKET_H

#include "link/outbox.h"
#include "mem/cursor.h"
#include "wire/prefix.h"

/* From this size on, one pass that copies and checksums beats two. */
enum {
	FUSED_COPY_MIN = 256
};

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
	const uint32_t ip_offset = prefix->ip_offset, bth_offset = prefix->bth_offset;
	const uint32_t payload_offset = bth_offset + BTH_SIZE + headers, pad = -length & 3;
	const uint32_t end = payload_offset + length + pad;
	/* A long payload starts a cache line. */
	const uint32_t back =
		length >= FUSED_COPY_MIN && RTE_PKTMBUF_HEADROOM >= RTE_CACHE_LINE_SIZE
			? payload_offset % RTE_CACHE_LINE_SIZE
			: 0;
	uint8_t *frame = outbox_append(out, lane, end + ICRC_SIZE, back);
	const unsigned int i = out->unfinished++;

	out->ip[i] = frame + ip_offset;
	out->written[i] = (uint16_t)(end - ip_offset);
	prefix_write(prefix, frame, end + ICRC_SIZE - bth_offset);
	bth_write(frame + bth_offset, opcode, pad, qpn, psn);
	if (unlikely(pad))
		put_le32(frame + payload_offset + length, 0);
	return (struct tx_packet){frame + bth_offset, frame + bth_offset + BTH_SIZE,
				  frame + payload_offset};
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
	out->written[out->unfinished - 1] -= RTE_ALIGN_CEIL(length, 4);
	out->copy[out->copies++] = (struct deferred_copy){
		packet->payload, from, length, out->count[LANE_WIRE] - (lane == LANE_WIRE)};
}

#endif
