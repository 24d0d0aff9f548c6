/* SPDX-License-Identifier: BSD-3-Clause */
/* Keys, and the one check that every local and remote access goes through. */
#ifndef FERRULE_MEM_KEY_H
#define FERRULE_MEM_KEY_H

#include <rte_common.h>

#include <ferrule/mr.h>

#include "base/cause.h"
#include "mem/dma_map.h"
#include "mem/id_table.h"
#include "mem/signature.h"

enum {
	KEY_TAG_BITS = 8,
	DUMP_FILL_KEY = 1 << KEY_TAG_BITS,
	FIRST_KEY_INDEX = 2,

	ACCESS_REMOTE = FER_ACCESS_REMOTE_WRITE | FER_ACCESS_REMOTE_READ | FER_ACCESS_REMOTE_ATOMIC,
	ACCESS_CHANGES_MEMORY = FER_ACCESS_REMOTE_WRITE | FER_ACCESS_REMOTE_ATOMIC,
	ACCESS_OF_REGIONS = FER_ACCESS_LOCAL_WRITE | ACCESS_REMOTE | FER_ACCESS_BIND,
	/* Every region has this right and no window does, so a window is never an lkey. */
	ACCESS_LOCAL_READ = 1 << 16,
	ACCESS_LOCAL_WRITE = ACCESS_LOCAL_READ | FER_ACCESS_LOCAL_WRITE,
};

enum key_kind {
	KEY_PLAIN,
	KEY_DMA,
	KEY_FAST,
	KEY_SIGNATURE,
	KEY_WINDOW_1,
	KEY_WINDOW_2
};

/*
 * key_entry::live is 0 while the entry is free. While it is valid, it is the key plus one
 * LIVE_WINDOW for each window bound to it. The other fields change only under LIVE_CHANGING, once
 * the grace period of the last invalidation is over; or under LIVE_FROZEN, while the table holds a
 * stand-in. A frozen key is valid, but no window can be bound to it yet.
 */
#define LIVE_WINDOW (UINT64_C(1) << 32)
#define LIVE_FROZEN (UINT64_C(1) << 61)
#define LIVE_WINDOWS (LIVE_FROZEN - LIVE_WINDOW)
#define LIVE_CHANGING (UINT64_C(1) << 62)
#define LIVE_RETIRED (UINT64_C(1) << 63)

/*
 * Where checked bytes are: at one address, in a page list, behind a signature, or, for
 * dump-and-fill, nowhere.
 */
struct span {
	uint8_t *at;
	const void *map; /* The page list; or with a `page_shift` of 0, the signature. */
	uint64_t offset; /* Into that. */
	unsigned int page_shift;
};

/* NULL for any other kind. */
static inline const struct signature *span_signature(const struct span *span)
{
	return span->page_shift ? NULL : span->map;
}

struct key_entry {
	uint32_t index;
	uint32_t access;
	_Atomic uint64_t live;
	struct fer_pd *pd;
	uint64_t base;
	uint64_t length;
	uint64_t qp_incarnation; /* Of the only QP that may use it, or 0. */
	uint8_t kind;
	struct span start; /* Of the byte that is called `base`. */

	_Atomic uint32_t latest_key;
	uint32_t max_pages; /* Or the most segments of a signature. */
	uint64_t quiet_token;
	struct key_entry *parent; /* Of a bound window. */
	void *map;		  /* As in `start`. */
};

struct fer_mr {
	struct key_entry entry;
};

struct fer_mw {
	struct key_entry entry;
};

struct keys {
	struct id_table table;
	struct grace grace;
	bool per_pd; /* There is no key 0. */
};

struct fer_pd {
	struct keys *keys;
	uint32_t key0_access; /* What key 0 allows this PD's queues. */
	uint32_t flags;
	_Atomic uint32_t users;
	struct fer_mr *hidden_dma;
};

/* What was refused, for fer_qp_why(). */
struct fault {
	uint64_t addr;
	uint64_t length;
	uint32_t key;
	uint32_t need;
};

/* The entry with this key's index, in any state, or NULL. */
static inline struct key_entry *key_find(const struct keys *keys, uint32_t key)
{
	struct key_entry *entry = id_table_peek(&keys->table, key >> KEY_TAG_BITS);

	return entry && entry->index == key >> KEY_TAG_BITS ? entry : NULL;
}

/* Why a key is not live: never CAUSE_NONE. */
__attribute__((pure)) enum cause key_why_dead(const struct keys *keys, uint32_t key);

static inline bool range_inside(const struct key_entry *entry, uint64_t addr, uint64_t length)
{
	uint64_t offset = addr - entry->base;

	return offset <= entry->length && length <= entry->length - offset;
}

static inline struct span span_advance(const struct span *span, uint64_t offset)
{
	if (likely(span->at))
		return (struct span){.at = span->at + offset};
	return (struct span){NULL, span->map, span->offset + offset, span->page_shift};
}

/* In place: a copy of the whole would be a wide load of narrow stores, which stalls the CPU. */
static inline void span_skip(struct span *span, uint64_t offset)
{
	if (likely(span->at))
		span->at += offset;
	else
		span->offset += offset;
}

static __rte_always_inline enum cause dma_check(uint64_t addr, uint64_t length, struct span *span)
{
	*span = (struct span){.at = (uint8_t *)(uintptr_t)addr};
	return likely(dma_map_covers(addr, length)) ? CAUSE_NONE : CAUSE_KEY_RANGE;
}

/* For an entry that has passed the other checks in this poll. */
static __rte_always_inline enum cause key_check_range(const struct key_entry *entry, uint64_t addr,
						      uint64_t length, struct span *span)
{
	if (unlikely(entry->kind == KEY_DMA))
		return dma_check(addr, length, span);
	if (unlikely(!range_inside(entry, addr, length)))
		return CAUSE_KEY_RANGE;
	*span = entry->start;
	span_skip(span, addr - entry->base);
	return CAUSE_NONE;
}

/*
 * May a queue of this PD, with the rights in `need`, touch these bytes? `length` is not 0. The span
 * may be used until the poll ends or invalidates a key. `memo` may be NULL. Otherwise it keeps the
 * entry that last passed with this PD, QP and `need` in this poll, during which no entry's grant
 * can change but by its ending.
 */
static __rte_always_inline enum cause key_check(const struct fer_pd *pd, uint64_t qp_incarnation,
						uint32_t key, uint64_t addr, uint64_t length,
						uint32_t need, struct span *span,
						const struct key_entry **memo)
{
	if (key == 0) {
		if (likely((pd->key0_access & need) == need))
			return dma_check(addr, length, span);
		if (pd->keys->per_pd)
			return CAUSE_KEY_UNKNOWN;
		return need == FER_ACCESS_REMOTE_ATOMIC ? CAUSE_KEY_RIGHTS : CAUSE_KEY_PRIVILEGE;
	}
	if (memo && *memo && (uint32_t)atomic_load(&(*memo)->live) == key)
		return key_check_range(*memo, addr, length, span);

	const struct key_entry *entry = id_table_peek(&pd->keys->table, key >> KEY_TAG_BITS);

	if (unlikely(!entry || (uint32_t)atomic_load(&entry->live) != key)) {
		*span = (struct span){0};
		if (key == DUMP_FILL_KEY && need & ACCESS_LOCAL_READ)
			return CAUSE_NONE;

		const enum cause cause = key_why_dead(pd->keys, key);

		/* Spares the call where only success matters. */
		if (!cause)
			__builtin_unreachable();
		return cause;
	}
	if (unlikely(entry->pd != pd))
		return CAUSE_KEY_PD;
	if (!(need & ACCESS_LOCAL_READ) && unlikely(entry->qp_incarnation) &&
	    entry->qp_incarnation != qp_incarnation)
		return CAUSE_KEY_QP;
	if (unlikely((entry->access & need) != need))
		return need & ~entry->access & ACCESS_LOCAL_READ ? CAUSE_KEY_KIND
								 : CAUSE_KEY_RIGHTS;
	if (memo)
		*memo = entry;
	return key_check_range(entry, addr, length, span);
}

/* Remote writes and atomics need local write. */
static inline bool access_consistent(uint32_t access)
{
	return !(access & ACCESS_CHANGES_MEMORY) || access & FER_ACCESS_LOCAL_WRITE;
}

static inline bool range_wraps(uint64_t base, uint64_t length)
{
	return length && length - 1 > UINT64_MAX - base;
}

#endif
