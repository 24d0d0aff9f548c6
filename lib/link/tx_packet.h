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
	/* In the mbuf of a shorter payload, the three stores of the prefix share a cache line. */
	SHORT_BTH_OFFSET = RTE_PKTMBUF_HEADROOM + PREFIX_IPV4_COPY,
	/* Any other payload starts one. */
	LONG_PAYLOAD_OFFSET = RTE_PKTMBUF_HEADROOM + 64,
};

_Static_assert(RTE_PKTMBUF_HEADROOM >= 64, "longer headers reach back into the headroom");
_Static_assert(LONG_PAYLOAD_OFFSET + ICRC_SIZE <=
		       RTE_PKTMBUF_HEADROOM + LINK_L2_MAX + LINK_OVERHEAD_IPV4,
	       "an mbuf that holds the largest frame holds its payload at that offset");
_Static_assert(SHORT_BTH_OFFSET - IPV4_TO_BTH + LINK_OVERHEAD_IPV4 + FUSED_COPY_MIN <=
		       RTE_PKTMBUF_HEADROOM + LINK_L2_MAX + LINK_LEAST_MTU,
	       "the smallest mbuf holds every short packet");

/* A packet in the outbox. Its headers may be changed until the outbox is finished. */
struct tx_packet {
	uint8_t *bth;
	uint8_t *extension; /* The headers after the BTH. */
	uint8_t *payload;
};

/* What the packets of a run have in common: all of their headers up to the PSN, and their sizes. */
struct tx_shape {
	struct sized_prefix prefix;
	uint64_t bth_start;
	uint32_t bth_offset; /* In the mbuf's buffer, like the next. */
	uint32_t frame_offset;
	uint32_t frame_length;
	uint32_t headers; /* After the BTH. */
	uint32_t length;  /* Of the payload. */
	uint32_t covered; /* By the ICRC. */
	enum lane lane;
};

static __rte_always_inline struct tx_shape tx_shape(const struct prefix *prefix, enum lane lane,
						    uint32_t opcode, uint32_t headers, uint32_t qpn,
						    uint32_t length)
{
	const uint32_t pad = -length & 3, size = BTH_SIZE + headers + length + pad + ICRC_SIZE;
	const uint32_t offset = length < FUSED_COPY_MIN ? SHORT_BTH_OFFSET
							: LONG_PAYLOAD_OFFSET - BTH_SIZE - headers;

	return (struct tx_shape){
		.prefix = prefix_for_size(prefix, size),
		.bth_start = bth_start(opcode, pad, qpn),
		.bth_offset = offset,
		.frame_offset = offset - prefix->length,
		.frame_length = prefix->length + size,
		.headers = headers,
		.length = length,
		.covered = (likely(prefix->ipv4) ? IPV4_TO_BTH : IPV6_TO_BTH) + size - ICRC_SIZE,
		.lane = lane,
	};
}

/*
 * Queues a packet, and writes its headers through the BTH, and its pad. The caller writes the rest,
 * and the outbox the ICRC. The outbox must have room.
 */
static __rte_always_inline struct tx_packet
tx_packet_begin(struct outbox *out, const struct tx_shape *shape, uint32_t psn)
{
	struct rte_mbuf *mbuf = outbox_append(out, shape->lane);
	uint8_t *bth = (uint8_t *)mbuf->buf_addr + shape->bth_offset;
	uint8_t *payload = bth + BTH_SIZE + shape->headers;
	const unsigned int i = out->unfinished++;

	mbuf_set_frame(mbuf, shape->frame_offset, shape->frame_length);
	out->written[i] = (uint16_t)shape->covered;
	out->ip[i] = prefix_write(&shape->prefix, bth);
	bth_write(bth, shape->bth_start, psn);
	if (unlikely(shape->length % 4))
		put_le32(payload + shape->length, 0);
	return (struct tx_packet){bth, bth + BTH_SIZE, payload};
}

/*
 * Takes the payload of the packet just begun from a cursor. Unless `now`, the copy may be put off
 * until the burst leaves.
 */
static __rte_always_inline void tx_packet_fill(struct outbox *out, const struct tx_shape *shape,
					       const struct tx_packet *packet,
					       struct cursor *cursor, bool now)
{
	uint32_t length = shape->length;

	if (length < FUSED_COPY_MIN || now) {
		cursor_read(cursor, packet->payload, length);
		return;
	}

	const void *from;
	uint32_t offset = 0;
	uint8_t how = COPY_SIGNED;

	if (likely(!cursor_is_signed(cursor)) ||
	    !(from = cursor_borrow_signed(cursor, length, &offset))) {
		from = cursor_borrow(cursor, packet->payload, &length, FUSED_COPY_MIN);
		if (!from)
			return;
		prefetch_start(from, length);
		how = 0;
	}
	out->written[out->unfinished - 1] -= RTE_ALIGN_CEIL(length, 4);
	out->copy_bytes += length;
	out->copy[out->copies++] = (struct deferred_copy){
		packet->payload + shape->length - length,
		from,
		offset,
		(uint16_t)length,
		(uint8_t)(out->count[LANE_WIRE] - (shape->lane == LANE_WIRE)),
		how};
}

#endif
