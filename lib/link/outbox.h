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
};

/* Where to build the next frame. Needs room. Nothing happens until outbox_commit(). */
static inline uint8_t *outbox_frame(const struct outbox *out)
{
	return rte_pktmbuf_mtod(out->spare[out->spares - 1], uint8_t *);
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
