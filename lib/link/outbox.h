/* SPDX-License-Identifier: BSD-3-Clause */
/* The frames that one poll builds, on their way to the link as a burst. */
#ifndef FERRULE_LINK_OUTBOX_H
#define FERRULE_LINK_OUTBOX_H

#include <rte_mbuf.h>

#include "link/link.h"
#include "mem/signature.h"

/* Frames to the device's own addresses turn round in software, since NICs do not hairpin. */
enum lane {
	LANE_WIRE,
	LANE_LOCAL,
	LANES
};

enum {
	OUTBOX_SPARES = 2 * LINK_BURST
};

enum copy_flags {
	COPY_STREAMING = 1 << 0,
	COPY_SIGNED = 1 << 1,
	COPY_LINES = 1 << 2, /* With its headers and ICRC, as whole streamed lines. */
};

/* A payload that is copied only as the burst leaves, in the pass that checksums it. */
struct deferred_copy {
	uint8_t *to;
	const void *from; /* Or the signature that has the bytes, at `offset`. */
	uint32_t offset;  /* With COPY_LINES: of `to` in its frame. */
	uint16_t length;
	uint8_t frames_before; /* In the wire's lane. */
	uint8_t how;	       /* From enum copy_flags. */
};

struct outbox {
	/* How many more frames may be built now. An mbuf and a place in either lane await each. */
	unsigned int room;
	unsigned int spares;
	unsigned int unfinished; /* Packets that have no ICRC yet. */
	unsigned int copies;
	unsigned int copies_done;
	uint32_t copy_bytes;
	bool streamed;
	unsigned int count[LANES];
	struct running_guard running; /* It lasts for a burst, in which no key is mapped anew. */
	struct rte_mempool *pool;
	struct rte_mbuf *frames[LANES][2 * LINK_BURST];
	struct rte_mbuf *spare[OUTBOX_SPARES];
	/* Of the unfinished: the IP header, and the bytes from there that have been written. */
	const uint8_t *ip[2 * LINK_BURST];
	uint16_t written[2 * LINK_BURST];
	struct deferred_copy copy[2 * LINK_BURST];
};

/* Where to build the next frame. Needs room. Nothing happens until outbox_commit(). */
static inline uint8_t *outbox_frame(const struct outbox *out)
{
	return (uint8_t *)out->spare[out->spares - 1]->buf_addr + RTE_PKTMBUF_HEADROOM;
}

/*
 * Prefetches a later frame's mbuf and first line, which long copies have pushed out of the cache.
 * Both are guesses that are never dereferenced: the index may wrap, and the pool may have a private
 * area.
 */
static __rte_always_inline void outbox_prefetch(const struct outbox *out)
{
	enum {
		AHEAD = 3
	};
	const struct rte_mbuf *soon = out->spare[(out->spares - AHEAD) % OUTBOX_SPARES];

	__builtin_prefetch(soon, 1);
	__builtin_prefetch(RTE_PTR_ADD(soon, sizeof(*soon) + RTE_PKTMBUF_HEADROOM), 1);
}

/* Takes the next frame's mbuf, and queues it. */
static __rte_always_inline struct rte_mbuf *outbox_append(struct outbox *out, enum lane lane)
{
	struct rte_mbuf *mbuf = out->spare[--out->spares];

	out->frames[lane][out->count[lane]++] = mbuf;
	out->room--;
	return mbuf;
}

/* All that a PMD reads when no offload is asked for; a free mbuf is unchained and unshared. */
static __rte_always_inline void mbuf_set_frame(struct rte_mbuf *mbuf, uint32_t offset,
					       uint32_t length)
{
	mbuf->data_off = (uint16_t)offset;
	mbuf->ol_flags = 0;
	mbuf->pkt_len = length;
	mbuf->data_len = (uint16_t)length;
}

static inline void outbox_commit(struct outbox *out, enum lane lane, uint32_t length)
{
	mbuf_set_frame(outbox_append(out, lane), RTE_PKTMBUF_HEADROOM, length);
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

/* Makes room for one rare frame, even while the link holds others back. Returns whether it did. */
static inline bool outbox_squeeze(struct outbox *out)
{
	const unsigned int waiting = RTE_MAX(out->count[LANE_WIRE], out->count[LANE_LOCAL]);

	return out->room || (waiting < RTE_DIM(out->frames[0]) && outbox_open(out, waiting + 1));
}

/*
 * Has the first `count` frames of the wire's lane finished at `places`, and not in their mbufs.
 * It comes before the burst's first slice, and reads no deferred payload.
 * If `streaming`, their bytes may bypass the caches, and rte_wmb() must follow each slice. Places
 * that own their lines may then get zeros after the frame.
 */
void outbox_divert(struct outbox *out, const struct link_places *places, unsigned int count,
		   bool streaming);

/*
 * Finishes the next few frames, with their payloads and ICRCs. Returns how many of the wire's lane
 * are then ready to leave.
 */
unsigned int outbox_finish_slice(struct outbox *out);

static inline void outbox_finish(struct outbox *out)
{
	while (out->unfinished || out->copies)
		outbox_finish_slice(out);
}

/* Forgets the first `count` frames of a lane, which have a new owner. */
void outbox_shift(struct outbox *out, enum lane lane, unsigned int count);

/* Frees received mbufs, keeping some for the next frames while they are warm in the cache. */
void outbox_recycle(struct outbox *out, struct rte_mbuf **mbufs, unsigned int count);

/* Frees every mbuf. */
void outbox_fini(struct outbox *out);

#endif
