/* SPDX-License-Identifier: BSD-3-Clause */
/* The frames that one poll builds, on their way to the link as a burst. */
#ifndef FERRULE_LINK_OUTBOX_H
#define FERRULE_LINK_OUTBOX_H

#include <rte_mbuf.h>

#include "link/link.h"

/* Frames to the device's own addresses turn round in software, since NICs do not hairpin. */
enum lane {
	LANE_WIRE,
	LANE_LOCAL,
	LANES
};

enum {
	OUTBOX_SPARES = 2 * LINK_BURST
};

/* A frame whose payload has yet to be copied in. */
struct unfilled {
	const uint8_t *from;
	uint16_t length;
	uint16_t index; /* Among the unsealed. */
};

struct outbox {
	/* How many more frames may be built now. An mbuf and a place in either lane await each. */
	unsigned int room;
	unsigned int spares;
	unsigned int unsealed;
	unsigned int count[LANES];
	struct rte_mempool *pool;
	struct rte_mbuf *frames[LANES][2 * LINK_BURST];
	struct rte_mbuf *spare[OUTBOX_SPARES];
	const uint8_t *unsealed_ip[2 * LINK_BURST];
	uint16_t unsealed_len[2 * LINK_BURST];
	unsigned int unfilled_count;
	struct unfilled unfilled[2 * LINK_BURST];
};

/* Where to build the next frame. Needs room. Nothing happens until outbox_commit(). */
static inline uint8_t *outbox_frame(const struct outbox *out)
{
	return rte_pktmbuf_mtod(out->spare[out->spares - 1], uint8_t *);
}

/* Moves the next frame back into the headroom, so that its byte at `offset` starts a cache line. */
static inline void outbox_align(struct outbox *out, uint32_t offset)
{
	struct rte_mbuf *mbuf = out->spare[out->spares - 1];

	if (RTE_PKTMBUF_HEADROOM >= RTE_CACHE_LINE_SIZE)
		mbuf->data_off = RTE_PKTMBUF_HEADROOM - offset % RTE_CACHE_LINE_SIZE;
}

static inline void outbox_commit(struct outbox *out, enum lane lane, uint32_t length)
{
	struct rte_mbuf *mbuf = out->spare[--out->spares];

	mbuf->pkt_len = length;
	mbuf->data_len = (uint16_t)length;
	out->frames[lane][out->count[lane]++] = mbuf;
	out->room--;
}

/*
 * Has the ICRC written after the `length` bytes at `ip` when the burst leaves. The CRCs of short
 * frames overlap that way, and do not stall on stores that are still on their way to the cache.
 */
static inline void outbox_seal_later(struct outbox *out, const uint8_t *ip, uint32_t length)
{
	out->unsealed_ip[out->unsealed] = ip;
	out->unsealed_len[out->unsealed++] = (uint16_t)length;
}

/*
 * The same, where only `headers` bytes are there yet: `length` more are copied from `from`, in the
 * pass that checksums them, before the poll ends. The pad is there already.
 */
static inline void outbox_fill_later(struct outbox *out, const uint8_t *ip, uint32_t headers,
				     const uint8_t *from, uint32_t length)
{
	out->unfilled[out->unfilled_count++] = (struct unfilled){from, length, out->unsealed};
	outbox_seal_later(out, ip, headers);
}

/* Queues a finished frame for the wire. Needs room. */
static inline void outbox_put(struct outbox *out, struct rte_mbuf *frame)
{
	out->frames[LANE_WIRE][out->count[LANE_WIRE]++] = frame;
	out->room--;
}

/* Finishes the frame that was last committed to the wire, and hands it to the caller instead. */
struct rte_mbuf *outbox_take_back(struct outbox *out);

/* Makes room until a lane holds `level` frames. Returns false if the pool could not supply it. */
bool outbox_open(struct outbox *out, unsigned int level);

/* Writes the ICRCs that were put off. */
void outbox_seal(struct outbox *out);

/* Forgets the first `count` frames of a lane, which have a new owner. */
void outbox_shift(struct outbox *out, enum lane lane, unsigned int count);

/* Frees received mbufs, keeping some for the next frames while they are warm in the cache. */
void outbox_recycle(struct outbox *out, struct rte_mbuf **mbufs, unsigned int count);

/* Frees every mbuf. */
void outbox_fini(struct outbox *out);

#endif
