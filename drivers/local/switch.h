/* SPDX-License-Identifier: BSD-3-Clause */
/* A member's data path: frames to the channel of their MAC address, and from each channel in turn.
 */
#ifndef FERRULE_LOCAL_SWITCH_H
#define FERRULE_LOCAL_SWITCH_H

#include "link/link.h"
#include "members.h"

/* Only the engine that has the link's queue uses it. */
struct local_switch {
	struct members *members;
	struct rte_mempool *pool;
	uint64_t clock_scale;
	TAILQ_HEAD(, channel) turns;
	struct reservation {
		struct channel *channel;
		uint32_t end;
	} reserved[LINK_BURST];
	unsigned int committed;
	struct channel *to[MAX_MEMBER + 1];
};

void switch_init(struct local_switch *sw, struct members *members, struct rte_mempool *pool);

/* As in struct link_ops. */
uint16_t switch_receive(struct local_switch *sw, struct rte_mbuf **frames, uint16_t max);
uint16_t switch_transmit(struct local_switch *sw, struct rte_mbuf **frames, uint16_t count);
uint16_t switch_reserve(struct local_switch *sw, struct rte_mbuf *const *frames,
			struct link_places *places, uint16_t count);
void switch_commit(struct local_switch *sw, uint16_t count);

#endif
