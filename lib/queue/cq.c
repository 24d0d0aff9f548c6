/* SPDX-License-Identifier: BSD-3-Clause */
/* Publishing and reaping completions, and waiting for room. */
#include "queue/cq.h"

#include "base/error.h"
#include "base/wakeup.h"

_Static_assert(sizeof(struct cqe) == 64, "a completion is a cache line");

/* Completions that a waiter may push while others wait. */
enum {
	TURN = 32
};

bool cq_find_room(struct fer_cq *cq)
{
	/* Released in cq_end_reaping(). */
	const uint32_t reaped = atomic_load_explicit(&cq->reaped, memory_order_acquire);

	cq_unlink_reaped(cq, reaped);
	cq->limit = reaped + cq->depth;
	if (cq->written != cq->limit)
		return true;
	/* What a sleeper waits for cannot come in until it has reaped. */
	if (cq->arming == CQ_ARMED_SOLICITED) {
		cq->urgent = true;
		cq_stage(cq);
	}
	return false;
}

/* A reaper that has yet to begin sees the flag. One that has begun may not, so look again. */
static void ask_for_room(struct fer_cq *cq)
{
	cq->wanted = true;
	if (cq->reaping || cq_has_room(cq))
		doorbell_ring(cq->doorbell, &cq->bell, RUNG_BY_CQ);
}

void cq_wait(struct fer_cq *cq, struct cq_waiter *waiter)
{
	if (cq_waiter_listed(waiter))
		return;
	TAILQ_INSERT_TAIL(&cq->waiters, waiter, entry);
	ask_for_room(cq);
}

void cq_stop_waiting(struct fer_cq *cq, struct cq_waiter *waiter)
{
	if (!cq_waiter_listed(waiter))
		return;
	TAILQ_REMOVE(&cq->waiters, waiter, entry);
	waiter->entry.tqe_prev = NULL;
	if (TAILQ_EMPTY(&cq->waiters))
		cq->wanted = false;
}

void cq_serve_waiters(struct fer_cq *cq)
{
	struct cq_waiter *waiter;

	while ((waiter = TAILQ_FIRST(&cq->waiters)) != NULL && cq_has_room(cq)) {
		if (waiter->report(waiter, TURN)) {
			cq_stop_waiting(cq, waiter);
		} else {
			TAILQ_REMOVE(&cq->waiters, waiter, entry);
			TAILQ_INSERT_TAIL(&cq->waiters, waiter, entry);
		}
	}
	if (waiter)
		ask_for_room(cq);
}

static bool can_notify(const struct fer_cq *cq)
{
	return cq->fd >= 0 || cq->channel;
}

static void notify(struct fer_cq *cq)
{
	/* A read-modify-write, like arming, so that one of the two sides sees the other. */
	uint8_t arming = atomic_fetch_or(&cq->arming, 0);

	if (arming == CQ_ARMED || (arming == CQ_ARMED_SOLICITED && cq->urgent)) {
		atomic_exchange(&cq->arming, CQ_UNARMED);
		if (cq->fd >= 0)
			wakeup_raise(cq->fd);
		if (cq->channel)
			cq_channel_notify(cq);
	}
}

void cq_publish(struct fer_cq *cq, uint32_t upto)
{
	/* Acquired in fer_cq_poll(). */
	atomic_store_explicit(&cq->published, upto, memory_order_release);
	if (unlikely(can_notify(cq)))
		notify(cq);
	if (upto == cq->written)
		cq->urgent = false;
}

int fer_cq_poll(struct fer_cq *cq, struct fer_wc *wcs, unsigned int max)
{
	uint32_t reaped = atomic_load_explicit(&cq->reaped, memory_order_relaxed), count = 0;

	if (reaped == atomic_load_explicit(&cq->published, memory_order_relaxed))
		return 0;
	cq_begin_reaping(cq);
	reaped = atomic_load_explicit(&cq->reaped, memory_order_relaxed);

	const uint32_t published = atomic_load_explicit(&cq->published, memory_order_acquire);

	for (; reaped != published && count < max; reaped++) {
		const struct fer_wc *wc = &cq->entries[reaped & cq->mask].wc;

		if (likely(wc->status != CQE_GAP))
			wcs[count++] = *wc;
		else
			cq->gaps--;
	}
	cq_end_reaping(cq, reaped);
	return (int)count;
}

int fer_cq_arm(struct fer_cq *cq, bool solicited_only)
{
	if (!can_notify(cq))
		return refuse(
			EINVAL,
			"the CQ has nothing to notify; give it a channel, or call fer_cq_fd()");

	uint8_t arming = cq->arming, wanted = solicited_only ? CQ_ARMED_SOLICITED : CQ_ARMED;

	while (!atomic_compare_exchange_weak(&cq->arming, &arming, RTE_MAX(arming, wanted)))
		;
	doorbell_summon(cq->doorbell);
	return 0;
}

void cq_move(struct fer_cq *cq, struct cqe *entries, uint32_t depth)
{
	uint32_t count = 0;

	for (uint32_t at = cq->reaped; at != cq->written; at++)
		if (cq->entries[at & cq->mask].wc.status != CQE_GAP)
			entries[count++] = cq->entries[at & cq->mask];
	cq->entries = entries;
	cq->depth = cq->limit = depth;
	cq->mask = rte_align32pow2(depth) - 1;
	cq->reaped = cq->linked = cq->gaps = 0;
	cq->published = cq->written = count;
	cq_serve_waiters(cq);
}
