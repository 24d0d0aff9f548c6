/* SPDX-License-Identifier: BSD-3-Clause */
/* The settings of one side of a signature key. */
#include "mem/protection.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/options.h"
#include "mem/tuple.h"
#include "wire/crc_guard.h"

#define ALL_FIELDS (FER_FIELD_GUARD | FER_FIELD_APP_TAG | FER_FIELD_REF_TAG)

uint32_t fer_tuple_size(enum fer_guard guard)
{
	return (size_t)guard < RTE_DIM(tuple_formats) ? tuple_formats[guard].size : 0;
}

const char *fer_guard_name(enum fer_guard guard)
{
	return (size_t)guard < RTE_DIM(tuple_formats) ? tuple_formats[guard].name : "unknown";
}

int protection_validate(const struct fer_protection *side, const char *name)
{
	if (side->guard == FER_GUARD_NONE)
		return memcmp(side, &(struct fer_protection){0}, sizeof(*side)) == 0
			       ? 0
			       : refuse(EINVAL, "the %s side has settings, but no guard", name);
	if (side->guard >= RTE_DIM(tuple_formats) || !(guards_offered() >> side->guard & 1))
		return refuse(EINVAL, "the %s side's guard, %s (%u), is not offered", name,
			      fer_guard_name(side->guard), side->guard);

	const struct tuple_format *format = &tuple_formats[side->guard];

	if (side->type < 1 || side->type > 3)
		return refuse(EINVAL, "the %s side's type is %u, not 1, 2 or 3", name, side->type);
	if (side->unchecked & ~ALL_FIELDS)
		return refuse(EINVAL, "the %s side's unchecked fields include unknown ones", name);
	if (side->seed & ~format->guard_mask)
		return refuse(EINVAL, "the %s side's seed 0x%" PRIx64 " is too wide for %s", name,
			      side->seed, format->name);
	if (side->ref_tag & ~format->ref_mask)
		return refuse(EINVAL, "the %s side's ref_tag 0x%" PRIx64 " is too wide for %s",
			      name, side->ref_tag, format->name);
	return 0;
}
