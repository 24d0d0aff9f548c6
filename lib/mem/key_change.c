/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The life of fast regions, signature keys and windows. Every atomic access is spelt out, and
 * sequentially consistent: test_key_races.c switches threads at each one.
 */
#include "mem/key_change.h"

#include <rte_pause.h>

enum cause key_why_dead(const struct keys *keys, uint32_t key)
{
	const struct key_entry *entry = key_find(keys, key);

	if (key == DUMP_FILL_KEY)
		return CAUSE_KEY_KIND;
	return entry && atomic_load(&entry->latest_key) == key ? CAUSE_KEY_STATE
							       : CAUSE_KEY_UNKNOWN;
}

static bool swap_live(struct key_entry *entry, uint64_t from, uint64_t to)
{
	return atomic_compare_exchange_strong(&entry->live, &from, to);
}

static bool is_reserved(uint32_t key)
{
	return key == 0 || key == DUMP_FILL_KEY;
}

/* Finds the entry that a request would change, by its index alone. */
static enum cause find_target(const struct fer_pd *pd, uint32_t key, unsigned int kinds,
			      struct key_entry **entry)
{
	*entry = key_find(pd->keys, key);
	if (!*entry)
		return is_reserved(key) ? CAUSE_KEY_KIND : CAUSE_KEY_UNKNOWN;
	if ((*entry)->pd != pd)
		return CAUSE_KEY_PD;
	return kinds & 1U << (*entry)->kind ? CAUSE_NONE : CAUSE_KEY_KIND;
}

/* Takes a free entry that no engine holds any more. */
static enum cause claim(struct key_entry *entry, const struct grace_reader *self)
{
	uint64_t seen = 0;

	if (!atomic_compare_exchange_strong(&entry->live, &seen, LIVE_CHANGING))
		return seen == LIVE_CHANGING ? CAUSE_LATER : CAUSE_KEY_STATE;
	if (grace_over(&entry->pd->keys->grace, entry->quiet_token, self))
		return CAUSE_NONE;
	atomic_store(&entry->live, 0);
	return CAUSE_LATER;
}

static void publish(struct key_entry *entry, uint32_t key)
{
	atomic_store(&entry->latest_key, key);
	atomic_store(&entry->live, key);
}

static void release_parent(struct key_entry *entry)
{
	if (entry->parent)
		atomic_fetch_sub(&entry->parent->live, LIVE_WINDOW);
	entry->parent = NULL;
}

/* Makes a valid entry free. Returns the grace token, or 0 if it is not valid under `key`. */
static uint64_t revoke(struct key_entry *entry, uint32_t key)
{
	if (!swap_live(entry, key, LIVE_CHANGING))
		return 0;

	uint64_t token = grace_start(&entry->pd->keys->grace);

	entry->quiet_token = token;
	release_parent(entry);
	atomic_store(&entry->live, 0);
	return token;
}

static bool page_list_good(const struct key_entry *entry, const struct fer_fast_reg *request)
{
	const uint64_t page_size = UINT64_C(1) << entry->start.page_shift;

	if (request->num_pages == 0 || request->num_pages > entry->max_pages ||
	    request->first_offset >= page_size ||
	    request->length > request->num_pages * page_size - request->first_offset)
		return false;
	for (uint32_t i = 0; i < request->num_pages; i++)
		if (!request->pages[i] || (uintptr_t)request->pages[i] % page_size)
			return false;
	return true;
}

enum cause key_map(const struct fer_pd *pd, const struct fer_fast_reg *request,
		   const struct grace_reader *self, struct fault *fault)
{
	struct key_entry *entry;
	enum cause cause = find_target(pd, request->key, 1 << KEY_FAST, &entry);

	*fault = (struct fault){request->base, request->length, request->key, request->access};
	if (cause)
		return cause;
	if (request->access & ~(uint32_t)ACCESS_OF_REGIONS || !access_consistent(request->access))
		return CAUSE_KEY_RIGHTS;
	if (range_wraps(request->base, request->length))
		return CAUSE_KEY_RANGE;
	if (!page_list_good(entry, request))
		return CAUSE_BAD_PAGE_LIST;
	cause = claim(entry, self);
	if (cause)
		return cause;
	for (uint32_t i = 0; i < request->num_pages; i++)
		((void **)entry->map)[i] = request->pages[i];
	entry->start.offset = request->first_offset;
	entry->base = request->base;
	entry->length = request->length;
	entry->access = request->access | ACCESS_LOCAL_READ;
	publish(entry, request->key);
	return CAUSE_NONE;
}

enum cause key_sign(const struct fer_pd *pd, uint64_t id, const struct fer_sig_reg *request,
		    const struct grace_reader *self, struct fault *fault)
{
	const uint32_t rights =
		FER_ACCESS_LOCAL_WRITE | FER_ACCESS_REMOTE_WRITE | FER_ACCESS_REMOTE_READ;
	const uint32_t length = fer_signature_length(request->signature);
	struct key_entry *entry;
	enum cause cause = find_target(pd, request->key, 1 << KEY_SIGNATURE, &entry);

	*fault = (struct fault){request->base, length, request->key, request->access};
	if (cause)
		return cause;
	if (request->access & ~rights || !access_consistent(request->access))
		return CAUSE_KEY_RIGHTS;
	if (range_wraps(request->base, length))
		return CAUSE_KEY_RANGE;
	if (request->signature->data_count > entry->max_pages)
		return CAUSE_BAD_SIGNATURE;
	cause = claim(entry, self);
	if (cause)
		return cause;

	struct signature *signature = entry->map;

	signature_set(signature, request->signature);
	signature->id = id;
	signature->key = request->key;
	entry->base = signature->base = request->base;
	entry->length = length;
	entry->access = request->access | ACCESS_LOCAL_READ;
	publish(entry, request->key);
	return CAUSE_NONE;
}

/* Checks a window's region, and counts the window on it so that it stays as it is. */
static enum cause pin_parent(const struct fer_pd *pd, const struct fer_bind *request,
			     struct key_entry **parent, struct fault *fault)
{
	const uint32_t need =
		FER_ACCESS_BIND | ACCESS_LOCAL_READ |
		(request->access & ACCESS_CHANGES_MEMORY ? FER_ACCESS_LOCAL_WRITE : 0);
	struct span unused;

	*fault = (struct fault){request->addr, request->length, request->lkey, need};
	if (is_reserved(request->lkey))
		return CAUSE_KEY_KIND;

	enum cause cause = key_check(pd, 0, request->lkey, request->addr, request->length, need,
				     &unused, NULL);

	if (cause)
		return cause;
	*parent = key_find(pd->keys, request->lkey);
	if (!*parent)
		return CAUSE_KEY_UNKNOWN;

	uint64_t live = atomic_load(&(*parent)->live);

	while ((uint32_t)live == request->lkey) {
		if (live & LIVE_FROZEN)
			return CAUSE_LATER;
		if (atomic_compare_exchange_weak(&(*parent)->live, &live, live + LIVE_WINDOW))
			return CAUSE_NONE;
	}
	return CAUSE_KEY_STATE;
}

enum cause key_bind(const struct fer_pd *pd, uint64_t qp_incarnation,
		    const struct fer_bind *request, const struct grace_reader *self,
		    struct fault *fault)
{
	struct key_entry *window, *parent = NULL;
	enum cause cause =
		find_target(pd, request->rkey, 1 << KEY_WINDOW_1 | 1 << KEY_WINDOW_2, &window);

	*fault = (struct fault){request->addr, request->length, request->rkey, request->access};
	if (cause)
		return cause;
	if (request->access & ~(uint32_t)(ACCESS_REMOTE | FER_ACCESS_ZERO_BASED))
		return CAUSE_KEY_RIGHTS;
	if (request->length == 0 && window->kind == KEY_WINDOW_2)
		return CAUSE_KEY_RANGE;
	if (request->length && (cause = pin_parent(pd, request, &parent, fault)) != CAUSE_NONE)
		return cause;
	if (window->kind == KEY_WINDOW_1)
		revoke(window, atomic_load(&window->latest_key));
	cause = claim(window, self);
	if (cause) {
		if (parent)
			atomic_fetch_sub(&parent->live, LIVE_WINDOW);
		fault->key = request->rkey;
		/* Another engine bound it in between; a type 1 bind replaces that one too. */
		if (window->kind == KEY_WINDOW_1 && !(atomic_load(&window->live) & LIVE_RETIRED))
			return CAUSE_LATER;
		return cause;
	}
	if (!parent) {
		atomic_store(&window->latest_key, request->rkey);
		atomic_store(&window->live, 0);
		return CAUSE_NONE;
	}
	window->parent = parent;
	window->start = span_advance(&parent->start, request->addr - parent->base);
	window->base = request->access & FER_ACCESS_ZERO_BASED ? 0 : request->addr;
	window->length = request->length;
	window->access = request->access & ACCESS_REMOTE;
	window->qp_incarnation = window->kind == KEY_WINDOW_2 ? qp_incarnation : 0;
	publish(window, request->rkey);
	return CAUSE_NONE;
}

static enum cause find_invalidatable(const struct fer_pd *pd, uint32_t key,
				     struct key_entry **entry, struct fault *fault)
{
	enum cause cause =
		find_target(pd, key, 1 << KEY_FAST | 1 << KEY_SIGNATURE | 1 << KEY_WINDOW_2, entry);

	*fault = (struct fault){.key = key};
	if (*entry && (uint32_t)atomic_load(&(*entry)->live) != key)
		return key_why_dead(pd->keys, key);
	if (cause)
		return cause;
	return key_has_windows(*entry) ? CAUSE_KEY_BUSY : CAUSE_NONE;
}

enum cause key_may_invalidate(const struct fer_pd *pd, uint32_t key, struct fault *fault)
{
	struct key_entry *entry;

	return find_invalidatable(pd, key, &entry, fault);
}

enum cause key_invalidate(const struct fer_pd *pd, uint32_t key, uint64_t *token,
			  struct fault *fault)
{
	struct key_entry *entry;
	enum cause cause;

	/* After a lost race, look again: a bind that was refused counts only for a moment. */
	while ((cause = find_invalidatable(pd, key, &entry, fault)) == CAUSE_NONE) {
		const uint64_t started = revoke(entry, key);

		if (started) {
			*token = started;
			break;
		}
	}
	return cause;
}

bool key_retire(struct key_entry *entry)
{
	for (;; rte_pause()) {
		uint64_t live = atomic_load(&entry->live);

		if (live & LIVE_WINDOWS)
			return false;
		if (live != LIVE_CHANGING && swap_live(entry, live, LIVE_RETIRED))
			break;
	}
	release_parent(entry);
	return true;
}

/* Returns once no poll holds the entry that the table had before. */
static void show_instead(struct keys *keys, struct key_entry *entry)
{
	id_table_replace(&keys->table, entry);
	grace_wait(&keys->grace, grace_start(&keys->grace));
}

static void copy_mapping(struct key_entry *to, const struct key_entry *from)
{
	to->pd = from->pd;
	to->access = from->access;
	to->base = from->base;
	to->length = from->length;
	to->start.at = from->start.at;
}

bool key_rewrite(struct key_entry *entry, const struct key_entry *model)
{
	struct keys *keys = entry->pd->keys;
	const uint32_t key = atomic_load(&entry->latest_key);
	struct key_entry stand_in = {
		.index = entry->index, .live = key | LIVE_FROZEN, .latest_key = key};

	if (!swap_live(entry, key, key | LIVE_FROZEN))
		return false;
	copy_mapping(&stand_in, model);
	show_instead(keys, &stand_in);
	copy_mapping(entry, model);
	show_instead(keys, entry);
	atomic_store(&entry->live, key);
	return true;
}
