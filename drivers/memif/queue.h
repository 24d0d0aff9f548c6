/* SPDX-License-Identifier: BSD-3-Clause */
/* One end of a memif ring. The peer may write anything to the shared memory at any time. */
#ifndef FERRULE_MEMIF_QUEUE_H
#define FERRULE_MEMIF_QUEUE_H

#include <rte_mbuf.h>

#include "link/link.h"
#include "region.h"

struct memif_queue {
	struct memif_ring *ring; /* NULL if there is none. */
	const struct memif_region *regions;
	_Atomic uint16_t *ours, *theirs; /* The ring's head and tail, or the reverse. */
	uint16_t mask;
	uint16_t next;	    /* The slot that we use next. */
	uint16_t limit;	    /* The first that we may not, when we last looked. */
	uint16_t published; /* What a receiver last wrote to `ours`. */
	int interrupt;	    /* A sender's eventfd, or -1. */

	/* Hints for the cache. A receiver guesses the next frames' addresses from the last two. */
	uintptr_t last_frame, stride;
	uint32_t usual_length; /* About the longest of a sender's recent frames. */
	uint32_t warm_bytes;   /* It has prefetched the buffers up to so many bytes of this slot. */
	uint16_t warm_slot;
	uint16_t demoted; /* The first slot whose frame may still be in its cache. */

	/* Only a client has buffers. They lie in region 0, and are used in turn. */
	uint16_t buffers;
	uint32_t first_buffer;
	uint32_t buffer_size;
};

/* Before a client's first burst: offers the server all buffers. */
void memif_offer_buffers(struct memif_queue *queue);

/* Copies frames into new mbufs. One that is too long or outside the regions comes out empty. */
uint16_t memif_queue_receive(struct memif_queue *queue, struct rte_mempool *pool,
			     struct rte_mbuf **frames, uint16_t max);

/* Copies frames into the ring, across several buffers if need be. Returns how many. */
uint16_t memif_queue_send(struct memif_queue *queue, struct rte_mbuf *const *frames,
			  uint16_t count);

/* As reserve() and commit() of struct link_ops. */
uint16_t memif_queue_reserve(struct memif_queue *queue, struct rte_mbuf *const *frames,
			     struct link_places *places, uint16_t count);
void memif_queue_commit(struct memif_queue *queue, uint16_t count);

/* For an idle sender: moves a few cache lines to where they are wanted. False if none were left. */
bool memif_queue_tidy(struct memif_queue *queue);

#endif
