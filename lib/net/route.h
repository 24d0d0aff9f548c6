/* SPDX-License-Identifier: BSD-3-Clause */
/* A path with its headers and next hop. */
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
	(UINT64_C(1) << 50) /* Unknown, and the device's limit delays its solicitations. */

/* How long that can put off giving up on a host. */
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
	return hop_address(route->hop, prefix_frame(&route->prefix));
}

#endif
