/* SPDX-License-Identifier: BSD-3-Clause */
/* The completion ring: the engine writes, and one other thread may reap. */
#ifndef FERRULE_QUEUE_CQ_H
#define FERRULE_QUEUE_CQ_H

#include <stdalign.h>

#include <rte_bitops.h>
#include <rte_branch_prediction.h>
#include <rte_common.h>
#include <rte_pause.h>

#include <ferrule/cq.h>

#include "queue/completion_stage.h"
#include "queue/cq_channel.h"
#include "queue/doorbell.h"

struct cqe {
	struct fer_wc wc;
	const void *queue; /* Whose request it was. */
};

/* How a request ended: those fields of its completion. */
struct outcome {
	uint32_t length;
	uint8_t status;
	uint8_t op;
	uint16_t flags;
	uint32_t imm;
};

/* The status of a completion that was discarded, and that the reaper steps over. */
#define CQE_GAP UINT8_MAX

enum cq_owner {
	OWNER_QP,
	OWNER_QUEUE,
	OWNER_KINDS
};

/* One for each slot of the ring, by kind of owner. cq_discard.c explains them. */
struct cq_links {
	uint32_t newest[OWNER_KINDS];
	uint32_t older[OWNER_KINDS];
};

/* A queue whose completions have found the CQ full. Zeros and `report` make one. */
struct cq_waiter {
	TAILQ_ENTRY(cq_waiter) entry;
	/* Pushes up to `budget` completions, while there is room. Returns whether none is left. */
	bool (*report)(struct cq_waiter *waiter, uint32_t budget);
};

enum cq_arming {
	CQ_UNARMED,
	CQ_ARMED_SOLICITED,
	CQ_ARMED
};

struct fer_cq {
	struct cqe *entries; /* Followed by as many struct cq_links. */
	uint32_t mask;
	uint32_t depth;
	int fd;
	uint32_t users;
	struct fer_engine *engine;
	struct doorbell *doorbell;
	struct fer_cq_channel *channel;

	/* The engine's own. */
	alignas(RTE_CACHE_LINE_SIZE) uint32_t written;
	uint32_t limit; /* `written` may reach this without a look at `reaped`. */
	uint32_t held;	/* See completion_stage.h. */
	bool staged;
	bool urgent; /* Something unpublished is solicited or failed, or found no room. */
	SLIST_ENTRY(fer_cq) staged_entry;
	struct completion_stage *stage;
	TAILQ_HEAD(, cq_waiter) waiters;
	uint32_t linked; /* Completions before this are in the links. */

	alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t published;
	atomic_bool wanted; /* Whoever makes room rings the bell. */
	_Atomic uint8_t arming;
	struct cq_member member;

	alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t reaped;
	atomic_bool reaping;
	uint32_t gaps; /* Needs `reaping`. */
	struct bell bell;
};

static inline size_t cq_ring_bytes(uint32_t depth)
{
	return rte_align32pow2(depth) * (sizeof(struct cqe) + sizeof(struct cq_links));
}

bool cq_find_room(struct fer_cq *cq);

static inline bool cq_has_room(struct fer_cq *cq)
{
	if (likely(cq->written != cq->limit))
		return true;
	return cq_find_room(cq);
}

static inline void cq_stage(struct fer_cq *cq)
{
	if (cq->staged)
		return;
	cq->staged = true;
	cq->held = atomic_load_explicit(&cq->published, memory_order_relaxed);
	SLIST_INSERT_HEAD(&cq->stage->cqs, cq, staged_entry);
}

/* Needs room. The completion shows when the poll ends, and the caller may add to it until then. */
static __rte_always_inline struct fer_wc *cq_push(struct fer_cq *cq, const void *queue, uint64_t id,
						  void *context, uint32_t qpn,
						  struct outcome outcome)
{
	struct cqe *entry = &cq->entries[cq->written++ & cq->mask];
	struct fer_wc *wc = &entry->wc;

	entry->queue = queue;
	wc->id = id;
	wc->context = context;
	wc->qpn = qpn;
	wc->length = outcome.length;
	wc->status = outcome.status;
	wc->op = outcome.op;
	wc->flags = outcome.flags;
	wc->imm = outcome.imm;
	wc->source_qpn = wc->hash = 0;
	if (unlikely(outcome.status || outcome.flags & FER_WC_SOLICITED))
		cq->urgent = true;
	cq_stage(cq);
	return wc;
}

static inline bool cq_waiter_listed(const struct cq_waiter *waiter)
{
	return waiter->entry.tqe_prev != NULL;
}

/* Has the waiter called when the program has made room. It keeps any place that it has. */
void cq_wait(struct fer_cq *cq, struct cq_waiter *waiter);

/* Harmless on one that is not waiting. */
void cq_stop_waiting(struct fer_cq *cq, struct cq_waiter *waiter);

/* Answers the CQ's bell: the waiters take turns at the room that there is. */
void cq_serve_waiters(struct fer_cq *cq);

/*
 * Contended only while a control call takes a queue's completions out of the ring. Sequentially
 * consistent, like the load of `wanted` that follows it, against ask_for_room().
 */
static inline void cq_begin_reaping(struct fer_cq *cq)
{
	while (unlikely(atomic_exchange(&cq->reaping, true)))
		rte_pause();
}

static inline void cq_end_reaping(struct fer_cq *cq, uint32_t reaped)
{
	const bool wanted = atomic_load(&cq->wanted);

	/* Acquired in cq_find_room() and cq_begin_reaping(). */
	atomic_store_explicit(&cq->reaped, reaped, memory_order_release);
	atomic_store_explicit(&cq->reaping, false, memory_order_release);
	if (unlikely(wanted))
		doorbell_ring(cq->doorbell, &cq->bell, RUNG_BY_CQ);
}

/* Keeps `linked` from falling behind, where it would in the end come round again. */
static inline void cq_unlink_reaped(struct fer_cq *cq, uint32_t reaped)
{
	if ((int32_t)(cq->linked - reaped) < 0)
		cq->linked = reaped;
}

/* Shows the completions before `upto`, and notifies if the CQ is armed. */
void cq_publish(struct fer_cq *cq, uint32_t upto);

/* The rest are for steps. */

/* Discards the unreaped completions of a QP number, or of a queue by its address. */
void cq_discard(struct fer_cq *cq, enum cq_owner kind, uintptr_t owner);

/* These two must not overlap reaping either. */

static inline uint32_t cq_count(const struct fer_cq *cq)
{
	return cq->written - cq->reaped - cq->gaps;
}

/* Copies the unreaped completions into a new ring of cq_ring_bytes(). */
void cq_move(struct fer_cq *cq, struct cqe *entries, uint32_t depth);

#endif
