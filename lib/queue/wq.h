/* SPDX-License-Identifier: BSD-3-Clause */
/* Receive queues. A QP's own is a WQ that the application never sees. */
#ifndef FERRULE_QUEUE_WQ_H
#define FERRULE_QUEUE_WQ_H

#include <ferrule/wq.h>

#include "mem/cursor.h"
#include "queue/cq.h"
#include "queue/work_ring.h"

struct fer_wq {
	alignas(RTE_CACHE_LINE_MIN_SIZE) struct work_ring ring;
	uint32_t low_water;
	uint32_t users;
	uint32_t warm; /* With `any_order`: the oldest recent receive that is not yet swapped. */
	bool any_order;
	struct fer_pd *pd;
	struct fer_cq *cq; /* NULL: each QP's own. */
	struct completion_stage *stage;
	void *context;
	LIST_HEAD(, receiver) receivers; /* Of the QPs that it serves. */

	/* Posters read this line. */
	_Atomic uint8_t state;
	bool shared;
	struct doorbell *doorbell;
	struct fer_engine *engine;
	struct fer_qp *owner; /* If it is not shared. */
	struct event_source events;
	struct cq_waiter waiter; /* To go on flushing, if it is shared. */
};

static inline uint32_t wq_posted(const struct fer_wq *wq)
{
	return ring_head(&wq->ring) - ring_tail(&wq->ring);
}

/* The next receive, or NULL. It stays in the ring until wq_consume(). */
static inline const struct recv_wqe *wq_peek(const struct fer_wq *wq)
{
	if (unlikely(!wq || wq->state != FER_WQ_READY || wq_posted(wq) == 0))
		return NULL;
	return ring_slot(&wq->ring, ring_tail(&wq->ring));
}

/* Swaps the next receive for one that was posted lately, if the queue is deep. */
void wq_take_warm_next(struct fer_wq *wq);

static inline void wq_consume(struct fer_wq *wq)
{
	ring_release(&wq->ring, ring_tail(&wq->ring) + 1);
	if (wq->any_order)
		wq_take_warm_next(wq);
	if (unlikely(wq->low_water) && wq_posted(wq) < wq->low_water) {
		wq->low_water = 0;
		event_stage(wq->stage, &wq->events, FER_EVENT_WQ_LOW_WATER);
	}
}

static inline struct sgl wq_sgl(const struct fer_wq *wq, const struct recv_wqe *wqe)
{
	return (struct sgl){wq->pd, wqe->sge, wqe->num_sge};
}

#endif
