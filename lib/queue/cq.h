/* SPDX-License-Identifier: BSD-3-Clause */
/* The completion ring: the engine writes, and one other thread may reap. */
#ifndef FERRULE_QUEUE_CQ_H
#define FERRULE_QUEUE_CQ_H

#include <stdalign.h>

#include <rte_branch_prediction.h>
#include <rte_common.h>

#include <ferrule/cq.h>

#include "queue/publisher.h"

struct cqe {
	struct fer_wc wc;
	const void *queue; /* Whose request it was. */
};

enum cq_arming {
	CQ_UNARMED,
	CQ_ARMED_SOLICITED,
	CQ_ARMED
};

struct fer_cq {
	struct cqe *entries;
	uint32_t mask;
	uint32_t depth;
	int fd;
	uint32_t users;
	struct fer_engine *engine;
	void *context;

	/* The engine's own. */
	alignas(RTE_CACHE_LINE_SIZE) uint32_t written;
	uint32_t limit; /* `written` may reach this without a look at `reaped`. */
	uint32_t held;	/* See publisher.h. */
	bool staged;
	bool urgent; /* Something unpublished is solicited, or failed. */
	bool overflowed;
	SLIST_ENTRY(fer_cq) staged_entry;
	struct publisher *publisher;
	struct event_source events;

	alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t published;
	atomic_bool broken; /* The overflow has been published. */
	_Atomic uint8_t arming;

	alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t reaped;
	atomic_bool reaping;
};

/* Looks for room again, and declares an overflow if there is none. */
bool cq_find_room(struct fer_cq *cq);

static inline void cq_stage(struct fer_cq *cq)
{
	if (cq->staged)
		return;
	cq->staged = true;
	cq->held = atomic_load_explicit(&cq->published, memory_order_relaxed);
	SLIST_INSERT_HEAD(&cq->publisher->cqs, cq, staged_entry);
}

/* The completion shows when the poll ends. */
static __rte_always_inline void cq_push(struct fer_cq *cq, const void *queue, struct fer_wc wc)
{
	if (unlikely(cq->written == cq->limit) && !cq_find_room(cq))
		return;

	struct cqe *entry = &cq->entries[cq->written++ & cq->mask];

	entry->wc = wc;
	entry->queue = queue;
	if (unlikely(wc.status || wc.flags & FER_WC_SOLICITED))
		cq->urgent = true;
	cq_stage(cq);
}

/* Shows the completions before `upto`, and notifies if the CQ is armed. */
void cq_publish(struct fer_cq *cq, uint32_t upto);

/* Discards unreaped completions of a queue, or of a QP number. The engine is paused. */
void cq_discard(struct fer_cq *cq, const void *queue, uint32_t qpn);

static inline uint32_t cq_count(const struct fer_cq *cq)
{
	return cq->written - cq->reaped;
}

/* Copies the unreaped completions into a new ring. The engine is paused. */
void cq_move(struct fer_cq *cq, struct cqe *entries, uint32_t depth);

#endif
