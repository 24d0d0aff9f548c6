/* SPDX-License-Identifier: BSD-3-Clause */
/* Mapping, binding, invalidating and retiring keys, while other engines use them. */
#ifndef FERRULE_MEM_KEY_CHANGE_H
#define FERRULE_MEM_KEY_CHANGE_H

#include <ferrule/wr.h>

#include "mem/key.h"

/* These run inside the poll of engine `self`. A refusal changes nothing and fills `fault`. */

enum cause key_map(const struct fer_pd *pd, const struct fer_fast_reg *request,
		   const struct grace_reader *self, struct fault *fault);

/* Its signature has been validated. `id` is the request's. */
enum cause key_sign(const struct fer_pd *pd, uint64_t id, const struct fer_sig_reg *request,
		    const struct grace_reader *self, struct fault *fault);

/* A bind that replaces another completes only when no engine holds the old one. */
enum cause key_bind(const struct fer_pd *pd, uint64_t qp_incarnation,
		    const struct fer_bind *request, const struct grace_reader *self,
		    struct fault *fault);

/* The completion must not show before the grace period in `*token` is over. */
enum cause key_invalidate(const struct fer_pd *pd, uint32_t key, uint64_t *token,
			  struct fault *fault);

/* Whether key_invalidate() would succeed now. */
enum cause key_may_invalidate(const struct fer_pd *pd, uint32_t key, struct fault *fault);

/* From a control call: revokes the entry for good. Returns false if windows are bound to it. */
bool key_retire(struct key_entry *entry);

/*
 * From a control call that may change the table: gives a plain region the PD, range and rights of
 * `model` in one step, while engines use it. Returns false if windows are bound to it.
 */
bool key_rewrite(struct key_entry *entry, const struct key_entry *model);

static inline bool key_has_windows(const struct key_entry *entry)
{
	return atomic_load(&entry->live) & LIVE_WINDOWS;
}

#endif
