/* SPDX-License-Identifier: BSD-3-Clause */
/* Structs that carry their size, so that either side of the ABI may be the newer. */
#ifndef FERRULE_BASE_OPTIONS_H
#define FERRULE_BASE_OPTIONS_H

#include <stddef.h>

#include "base/error.h"

/* The body of an init call: `defaults` is this library's whole struct. */
void options_init(void *opts, size_t size, const void *defaults, size_t our_size);

/* Lays the caller's options, if any, over `ours`, which holds the defaults. */
int options_merge(void *ours, size_t our_size, const void *theirs, const char *init_call);

/* Fills the caller's struct, with zeros for fields that this library does not know. */
void copy_out(void *theirs, size_t their_size, const void *ours, size_t our_size);

/* OPTIONS_LOAD(fer_cq_opts, &opts, given) is 0 or a negative errno value. */
#define OPTIONS_LOAD(type, ours, theirs)         \
	(type##_init(ours, sizeof(struct type)), \
	 options_merge(ours, sizeof(struct type), theirs, #type "_init"))

/* Refuses a value outside [min, max], by name. */
int check_range(const char *name, unsigned long value, unsigned long min, unsigned long max);

/* Refuses reserved bytes that are not zero. */
int check_reserved(const char *name, const void *bytes, size_t size);

/* Refuses a NULL handle or result pointer, by name. */
#define REQUIRE(pointer) ((pointer) ? 0 : refuse(EINVAL, "%s is NULL", #pointer))

#endif
