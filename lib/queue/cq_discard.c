/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Discarding one owner's completions, in time that does not depend on how many others there are.
 *
 * Completions are chained by a hash of their owner, newest first. Slot i of the links has the head
 * of chain i, and the successor of the completion in slot i of the ring. Chains are extended only
 * here, so pushing costs nothing, and a link is a position, which reaping makes void.
 */
#include <rte_jhash.h>

#include "queue/cq.h"

/* Closing gaps moves every completion, so it waits until they are few, or many are gaps. */
enum {
	FEW_COMPLETIONS = 1024,
	COMPLETIONS_PER_GAP = 16
};

static struct cqe *entry_at(const struct fer_cq *cq, uint32_t position)
{
	return &cq->entries[position & cq->mask];
}

static struct cq_links *links_at(const struct fer_cq *cq, uint32_t position)
{
	return (struct cq_links *)(cq->entries + cq->mask + 1) + (position & cq->mask);
}

static uintptr_t owner_at(const struct fer_cq *cq, enum cq_owner kind, uint32_t position)
{
	const struct cqe *entry = entry_at(cq, position);

	return kind == OWNER_QP ? entry->wc.qpn : (uintptr_t)entry->queue;
}

static uint32_t *chain_of(const struct fer_cq *cq, enum cq_owner kind, uintptr_t owner)
{
	return &links_at(cq, rte_jhash_1word((uint32_t)owner, 0))->newest[kind];
}

static bool is_linked(const struct fer_cq *cq, uint32_t reaped, uint32_t position)
{
	return position - reaped < cq->linked - reaped;
}

/* A head that was left from before the ring moved or wrapped may lead into another chain. */
static uint32_t *checked_chain(const struct fer_cq *cq, uint32_t reaped, enum cq_owner kind,
			       uintptr_t owner)
{
	uint32_t *head = chain_of(cq, kind, owner);

	if (!is_linked(cq, reaped, *head) || chain_of(cq, kind, owner_at(cq, kind, *head)) != head)
		*head = reaped - 1;
	return head;
}

static void link_new_completions(struct fer_cq *cq, uint32_t reaped)
{
	cq_unlink_reaped(cq, reaped);
	for (; cq->linked != cq->written; cq->linked++) {
		for (enum cq_owner kind = 0; kind < OWNER_KINDS; kind++) {
			uint32_t *head =
				checked_chain(cq, reaped, kind, owner_at(cq, kind, cq->linked));

			links_at(cq, cq->linked)->older[kind] = *head;
			*head = cq->linked;
		}
	}
}

/* Follows a chain to the link to the owner's next completion. NULL if there is none. */
static uint32_t *find(const struct fer_cq *cq, uint32_t reaped, enum cq_owner kind, uintptr_t owner,
		      uint32_t *link)
{
	for (; is_linked(cq, reaped, *link); link = &links_at(cq, *link)->older[kind])
		if (owner_at(cq, kind, *link) == owner)
			return link;
	return NULL;
}

/* Moves the older completions up to the newer ones. Returns where they now begin. */
static uint32_t close_gaps(struct fer_cq *cq, uint32_t reaped)
{
	uint32_t to = cq->written;

	for (uint32_t from = to; from != reaped; from--)
		if (entry_at(cq, from - 1)->wc.status != CQE_GAP)
			*entry_at(cq, --to) = *entry_at(cq, from - 1);
	cq->gaps = 0;
	cq->linked = to;
	return to;
}

void cq_discard(struct fer_cq *cq, enum cq_owner kind, uintptr_t owner)
{
	uint32_t reaped = cq->reaped;

	link_new_completions(cq, reaped);

	uint32_t *link = find(cq, reaped, kind, owner, checked_chain(cq, reaped, kind, owner));

	/* Usually there is nothing, and the reaper is left alone. */
	if (!link)
		return;
	stage_drain(cq->stage);
	cq_begin_reaping(cq);
	reaped = cq->reaped;
	while ((link = find(cq, reaped, kind, owner, link)) != NULL) {
		struct fer_wc *wc = &entry_at(cq, *link)->wc;

		cq->gaps += wc->status != CQE_GAP;
		wc->status = CQE_GAP;
		*link = links_at(cq, *link)->older[kind];
	}
	if (cq->written - reaped <= FEW_COMPLETIONS + cq->gaps * COMPLETIONS_PER_GAP)
		reaped = close_gaps(cq, reaped);
	cq_end_reaping(cq, reaped);
}
