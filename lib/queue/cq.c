/* SPDX-License-Identifier: BSD-3-Clause */
/* Publishing, reaping and discarding completions. */
#include "queue/cq.h"

#include <rte_bitops.h>
#include <rte_pause.h>

#include "base/error.h"
#include "base/wakeup.h"

_Static_assert(sizeof(struct cqe) == 64, "a completion is a cache line");

bool cq_find_room(struct fer_cq *cq)
{
	if (cq->overflowed)
		return false;
	/* Released in fer_cq_poll(). */
	cq->limit = atomic_load_explicit(&cq->reaped, memory_order_acquire) + cq->depth;
	if ((int32_t)(cq->limit - cq->written) > 0)
		return true;
	cq->limit = cq->written;
	cq->overflowed = cq->urgent = true;
	cq->publisher->overflows++;
	cq_stage(cq);
	event_stage(cq->publisher, &cq->events, FER_EVENT_CQ_OVERFLOW);
	return false;
}

static void notify(struct fer_cq *cq)
{
	/* A read-modify-write, like arming, so that one of the two sides sees the other. */
	uint8_t arming = atomic_fetch_or(&cq->arming, 0);

	if (arming == CQ_ARMED || (arming == CQ_ARMED_SOLICITED && cq->urgent)) {
		atomic_exchange(&cq->arming, CQ_UNARMED);
		wakeup_raise(cq->fd);
	}
}

void cq_publish(struct fer_cq *cq, uint32_t upto)
{
	/* Acquired in fer_cq_poll(). */
	atomic_store_explicit(&cq->published, upto, memory_order_release);
	if (unlikely(cq->overflowed) && upto == cq->written)
		cq->broken = true;
	if (unlikely(cq->fd >= 0))
		notify(cq);
	if (upto == cq->written)
		cq->urgent = false;
}

static __rte_noinline int report_overflow(const struct fer_cq *cq, uint32_t reaped)
{
	if (cq->published != reaped)
		return 0;
	return refuse(EOVERFLOW, "the CQ overflowed its %u entries; use a deeper one", cq->depth);
}

/* Contended only while a control call takes a queue's completions out of the ring. */
static inline void begin_reaping(struct fer_cq *cq)
{
	while (unlikely(atomic_exchange_explicit(&cq->reaping, true, memory_order_acquire)))
		rte_pause();
}

static inline void end_reaping(struct fer_cq *cq, uint32_t reaped)
{
	/* Acquired in cq_find_room() and begin_reaping(). */
	atomic_store_explicit(&cq->reaped, reaped, memory_order_release);
	atomic_store_explicit(&cq->reaping, false, memory_order_release);
}

int fer_cq_poll(struct fer_cq *cq, struct fer_wc *wcs, unsigned int max)
{
	uint32_t reaped = atomic_load_explicit(&cq->reaped, memory_order_relaxed);

	if (reaped == atomic_load_explicit(&cq->published, memory_order_relaxed))
		return unlikely(cq->broken) ? report_overflow(cq, reaped) : 0;
	begin_reaping(cq);
	reaped = atomic_load_explicit(&cq->reaped, memory_order_relaxed);

	const uint32_t count =
		RTE_MIN(atomic_load_explicit(&cq->published, memory_order_acquire) - reaped, max);

	for (uint32_t i = 0; i < count; i++)
		wcs[i] = cq->entries[(reaped + i) & cq->mask].wc;
	end_reaping(cq, reaped + count);
	return (int)count;
}

int fer_cq_arm(struct fer_cq *cq, bool solicited_only)
{
	if (cq->fd < 0)
		return refuse(EINVAL, "the CQ has nothing to notify; call fer_cq_fd() first");

	uint8_t arming = cq->arming, wanted = solicited_only ? CQ_ARMED_SOLICITED : CQ_ARMED;

	while (!atomic_compare_exchange_weak(&cq->arming, &arming, RTE_MAX(arming, wanted)))
		;
	return 0;
}

static bool belongs_to(const struct cqe *entry, const void *queue, uint32_t qpn)
{
	return queue ? entry->queue == queue : entry->wc.qpn == qpn;
}

void cq_discard(struct fer_cq *cq, const void *queue, uint32_t qpn)
{
	uint32_t from = cq->reaped, to = cq->written;

	/* Usually there is nothing, and the reaper is left alone. */
	while (from != to && !belongs_to(&cq->entries[from & cq->mask], queue, qpn))
		from++;
	if (from == to)
		return;
	publisher_finish(cq->publisher);
	begin_reaping(cq);
	/* The rest close up, since gaps would count towards an overflow. */
	for (from = to; from != cq->reaped; from--) {
		const struct cqe *entry = &cq->entries[(from - 1) & cq->mask];

		if (!belongs_to(entry, queue, qpn))
			cq->entries[--to & cq->mask] = *entry;
	}
	end_reaping(cq, to);
}

void cq_move(struct fer_cq *cq, struct cqe *entries, uint32_t depth)
{
	const uint32_t count = cq_count(cq);

	for (uint32_t i = 0; i < count; i++)
		entries[i] = cq->entries[(cq->reaped + i) & cq->mask];
	cq->entries = entries;
	cq->depth = cq->limit = depth;
	cq->mask = rte_align32pow2(depth) - 1;
	cq->reaped = 0;
	cq->published = cq->written = count;
}
