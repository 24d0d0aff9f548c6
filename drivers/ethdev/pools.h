/* SPDX-License-Identifier: BSD-3-Clause */
/* The mbuf pools of a link: one on each NUMA node that has engines. */
#ifndef FERRULE_ETHDEV_POOLS_H
#define FERRULE_ETHDEV_POOLS_H

#include "link/link.h"

/*
 * Fills link->pools. The port holds `descriptors` mbufs for each of link->queues, and an mbuf has
 * `buffer_size` bytes after its headroom.
 */
int pools_create(struct fer_link *link, const struct link_request *request, uint32_t descriptors,
		 uint32_t buffer_size);

/* Empties link->pools. A pool whose mbufs are still out is freed by a later call. */
void pools_release(struct fer_link *link);

/* Whether all engines take their mbufs from the same pool. */
bool pools_are_one(const struct fer_link *link);

#endif
