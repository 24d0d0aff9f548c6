/* SPDX-License-Identifier: BSD-3-Clause */
/* Sizes, creates and frees the mbuf pools of a link. */

#include "pools.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include <rte_errno.h>
#include <rte_lcore.h>

#include "base/error.h"

enum {
	CACHE_SIZE = 256,
	/* All hand-off rings are never full at once; past this many, back-pressure will do. */
	MOST_FULL_HANDOFFS = 4,
};

/*
 * A stopped port can still hold mbufs, as can the ring between two ports, and whoever finds them
 * frees them into their pool. So a pool outlives its link until all of them are home.
 */
struct orphan {
	LIST_ENTRY(orphan) entry;
	struct rte_mempool *pool;
};

static LIST_HEAD(, orphan) orphans = LIST_HEAD_INITIALIZER(orphans);
static pthread_mutex_t orphans_lock = PTHREAD_MUTEX_INITIALIZER;

static uint32_t mbufs_needed(const struct fer_link *link, const struct link_request *request,
			     int socket, uint32_t descriptors)
{
	uint32_t handoffs = RTE_MIN(request->engines, (uint32_t)MOST_FULL_HANDOFFS);
	/* Any lcore may poll, and so may a standby. A cache overfills before it spills. */
	uint32_t count = (RTE_MAX(request->engines, rte_lcore_count()) + 1) * 2 * CACHE_SIZE;

	for (unsigned int i = 0; i < request->engines; i++)
		if (request->sockets[i] == socket)
			count += LINK_ENGINE_MBUFS + 2 * LINK_HANDOFF_DEPTH * handoffs +
				 (i < link->queues ? descriptors : 0);
	return count + (link->side_queue && request->sockets[0] == socket ? descriptors : 0);
}

static int create_pool(int socket, uint32_t count, uint32_t buffer_size, struct rte_mempool **pool)
{
	static atomic_uint serial;
	uint32_t room = buffer_size + RTE_PKTMBUF_HEADROOM;
	char name[RTE_MEMPOOL_NAMESIZE];

	if (room > UINT16_MAX)
		return refuse(EINVAL, "an mbuf cannot hold frames of %u bytes", buffer_size);
	/* A primary process and its secondaries share the names, but not the serial. */
	do {
		snprintf(name, sizeof(name), "ferrule_%u", atomic_fetch_add(&serial, 1));
		*pool = rte_pktmbuf_pool_create(name, count, CACHE_SIZE, 0, room, socket);
	} while (!*pool && rte_errno == EEXIST);
	if (*pool)
		return 0;
	return refuse(
		ENOMEM,
		"cannot create %u mbufs (%zu MiB) on NUMA node %d: %s; reserve more hugepages "
		"there, or raise the EAL's -m",
		count, (count * (room + sizeof(struct rte_mbuf)) >> 20) + 1, RTE_MAX(socket, 0),
		rte_strerror(rte_errno));
}

int pools_create(struct fer_link *link, const struct link_request *request, uint32_t descriptors,
		 uint32_t buffer_size)
{
	for (unsigned int i = 0; i < request->engines; i++) {
		int socket = request->sockets[i];

		for (unsigned int j = 0; j < i; j++)
			if (request->sockets[j] == socket)
				link->pools[i] = link->pools[j];
		if (link->pools[i])
			continue;

		int err = create_pool(socket, mbufs_needed(link, request, socket, descriptors),
				      buffer_size, &link->pools[i]);

		if (err) {
			pools_release(link);
			return err;
		}
	}
	return 0;
}

static void release(struct rte_mempool *pool)
{
	if (rte_mempool_full(pool)) {
		rte_mempool_free(pool);
		return;
	}

	/* With no memory to remember it, the pool is kept for good: that is the safe side. */
	struct orphan *orphan = malloc(sizeof(*orphan));

	if (orphan) {
		orphan->pool = pool;
		LIST_INSERT_HEAD(&orphans, orphan, entry);
	}
}

static void free_orphans(void)
{
	struct orphan *next;

	for (struct orphan *orphan = LIST_FIRST(&orphans); orphan; orphan = next) {
		next = LIST_NEXT(orphan, entry);
		if (rte_mempool_full(orphan->pool)) {
			rte_mempool_free(orphan->pool);
			LIST_REMOVE(orphan, entry);
			free(orphan);
		}
	}
}

void pools_release(struct fer_link *link)
{
	pthread_mutex_lock(&orphans_lock);
	free_orphans();
	for (unsigned int i = 0; i < MAX_ENGINES; i++) {
		struct rte_mempool *pool = link->pools[i];

		if (!pool)
			continue;
		for (unsigned int j = i; j < MAX_ENGINES; j++)
			if (link->pools[j] == pool)
				link->pools[j] = NULL;
		release(pool);
	}
	pthread_mutex_unlock(&orphans_lock);
}

bool pools_are_one(const struct fer_link *link)
{
	for (unsigned int i = 1; i < MAX_ENGINES; i++)
		if (link->pools[i] && link->pools[i] != link->pools[0])
			return false;
	return true;
}
