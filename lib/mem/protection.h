/* SPDX-License-Identifier: BSD-3-Clause */
/* The settings of one side of a signature key, and what it says of a bad block. */
#ifndef FERRULE_MEM_PROTECTION_H
#define FERRULE_MEM_PROTECTION_H

#include <stdbool.h>

#include <ferrule/cq.h>
#include <ferrule/signature.h>

enum {
	MAX_TUPLE = 16
};

/* What a completion says of the first block that failed its check. */
struct bad_block {
	uint64_t expected;
	uint64_t actual;
	uint32_t key;
	uint32_t offset; /* On the wire side. */
	uint8_t status;	 /* FER_STATUS_SUCCESS while there is none. */
};

/* Returns 0, or -EINVAL with a sentence about the side of that name. */
int protection_validate(const struct fer_protection *side, const char *name);

static inline bool protection_checks_guard(const struct fer_protection *side)
{
	return side->guard && !(side->unchecked & FER_FIELD_GUARD);
}

static inline bool protection_checks(const struct fer_protection *side)
{
	return protection_checks_guard(side) ||
	       (side->guard && (!(side->unchecked & FER_FIELD_REF_TAG) ||
				(side->app_tag_mask && !(side->unchecked & FER_FIELD_APP_TAG))));
}

#endif
