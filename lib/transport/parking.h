/* SPDX-License-Identifier: BSD-3-Clause */
/* Finished UD frames whose next hop is not resolved. They wait here, so that their QP need not. */
#ifndef FERRULE_TRANSPORT_PARKING_H
#define FERRULE_TRANSPORT_PARKING_H

#include "base/timer.h"
#include "net/route.h"

/* A host that has not answered by then is probably not there. */
#define HOP_OVERDUE (250 * MILLISECONDS)

/* Their mbufs are among LINK_ENGINE_MBUFS. */
enum {
	PARKING_PLACES = LINK_BURST
};

struct parked_frame {
	struct rte_mbuf *frame;
	struct next_hop *hop;
	uint32_t qpn;
	uint32_t payload;
};

/* Zeros make an empty one. */
struct parking {
	unsigned int count;
	uint64_t overdue_at; /* By then the next hops of all should have answered. */
	uint64_t interval;
	struct timer timer;
	struct parked_frame frames[PARKING_PLACES]; /* Oldest first. */
};

/* Whether frames wait for a host that may well be about to answer. */
static inline bool parking_expects(const struct parking *parking, uint64_t now)
{
	return parking->count && now < parking->overdue_at;
}

struct transport;

/* Needs a free place. The neighbour stays until the frame has gone. */
void parking_add(struct transport *transport, struct parked_frame parked);

bool parking_holds(const struct parking *parking, const struct next_hop *hop);

/*
 * Sends the frames whose next hop has answered, while the outbox has room, and drops those whose
 * next hop has failed. Returns whether there were any of either.
 */
bool parking_release(struct transport *transport);

/* The place of the newest frame for the next hop that has been silent the longest. Not if empty. */
unsigned int parking_least_likely(const struct parking *parking);

void parking_drop(struct transport *transport, unsigned int place);

/* Frees the mbufs. The neighbours may have gone. */
void parking_fini(struct parking *parking);

#endif
