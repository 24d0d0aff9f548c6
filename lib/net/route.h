/* SPDX-License-Identifier: BSD-3-Clause */
/* A path with its headers and next hop, and how a packet is built on it. */
#ifndef FERRULE_NET_ROUTE_H
#define FERRULE_NET_ROUTE_H

#include <stdatomic.h>

#include "base/timer.h"
#include "link/outbox.h"
#include "wire/prefix.h"

/* In next_hop::word, above the MAC address, whose first byte is the lowest. */
#define HOP_KNOWN (UINT64_C(1) << 48)
#define HOP_FAILED (UINT64_C(1) << 49) /* Never answered, though it is still being asked. */
#define HOP_POSTPONED \
	(UINT64_C(1) << 50) /* Unknown, and the device's limit delays its questions. */

/* How long that can excuse a host's silence. */
#define LONGEST_SEARCH (30 * SECONDS)

/* The part of a neighbour that every engine uses. Engine 0 resolves it. */
struct next_hop {
	_Atomic uint64_t word;
	_Atomic uint64_t asked_at; /* When the search for its MAC address began. */
	_Atomic uint32_t parked;   /* Frames that wait for it. Any engine counts them. */
};

struct route {
	struct prefix prefix;
	struct next_hop *hop; /* NULL while the route is closed. */
	uint8_t lane;
};

/* Brings a frame's destination MAC up to date. Returns whether it is known. */
static inline bool hop_address(const struct next_hop *hop, uint8_t *frame)
{
	uint64_t word = atomic_load_explicit(&hop->word, memory_order_relaxed);
	uint64_t head = get_le64(frame);
	uint64_t change = (head ^ word) & (HOP_KNOWN - 1);

	if (unlikely(change))
		put_le64(frame, head ^ change);
	return word & HOP_KNOWN;
}

static inline bool hop_failed(const struct next_hop *hop)
{
	return atomic_load_explicit(&hop->word, memory_order_relaxed) & HOP_FAILED;
}

/* Whether it is too early to give up on the host, since it has not been asked enough. */
static inline bool hop_postponed(const struct next_hop *hop, uint64_t now)
{
	return hop->word & HOP_POSTPONED && now < hop->asked_at + LONGEST_SEARCH;
}

/* Returns whether packets can be built. Once per burst. */
static inline bool route_refresh(struct route *route)
{
	return hop_address(route->hop, route->prefix.bytes);
}

/* A packet that is being built in the outbox's next frame. */
struct draft {
	uint8_t *ip;
	uint8_t *extension; /* The headers after the BTH, which the caller writes. */
	uint8_t *payload;
	uint32_t covered; /* From the IP header up to the ICRC. */
	uint32_t frame_length;
};

/*
 * Writes the headers through the BTH, and the pad. The outbox must have room. `word` is the opcode
 * in its place, with any flags; `qpn` and `psn` are the BTH's other two words.
 */
static __rte_always_inline struct draft draft_begin(const struct outbox *out,
						    const struct route *route, uint32_t word,
						    uint32_t qpn, uint32_t psn, uint32_t headers,
						    uint32_t length)
{
	const uint32_t pad = -length & 3, size = BTH_SIZE + headers + length + pad + ICRC_SIZE;
	const uint32_t ip_offset = route->prefix.ip_offset, bth_offset = route->prefix.bth_offset;
	uint8_t *frame = outbox_frame(out), *bth = frame + bth_offset;

	prefix_write(&route->prefix, frame, size);
	put_be32(bth, word | BTH_MIGRATED | pad << BTH_PAD_SHIFT | DEFAULT_PKEY);
	put_be32(bth + 4, qpn);
	put_be32(bth + 8, psn);
	put_le32(bth + BTH_SIZE + headers + length, 0);
	return (struct draft){
		.ip = frame + ip_offset,
		.extension = bth + BTH_SIZE,
		.payload = bth + BTH_SIZE + headers,
		.covered = bth_offset - ip_offset + size - ICRC_SIZE,
		.frame_length = bth_offset + size,
	};
}

/* Queues a finished draft, whose ICRC is then computed with the rest of the burst. */
static __rte_always_inline void draft_send(struct outbox *out, const struct route *route,
					   const struct draft *draft)
{
	outbox_seal_later(out, draft->ip, draft->covered);
	outbox_commit(out, route->lane, draft->frame_length);
}

#endif
