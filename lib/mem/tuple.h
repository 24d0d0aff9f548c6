/* SPDX-License-Identifier: BSD-3-Clause */
/* Making, checking and retagging a tuple, as T10 and NVMe lay it out. All fields are big-endian. */
#ifndef FERRULE_MEM_TUPLE_H
#define FERRULE_MEM_TUPLE_H

#include "mem/protection.h"
#include "wire/headers.h"

static const struct tuple_format {
	const char *name;
	uint8_t size;
	uint64_t guard_mask;
	uint64_t ref_mask;
} tuple_formats[] = {
	[FER_GUARD_NONE] = {"none"},
	[FER_GUARD_CRC16] = {"crc16", 8, UINT16_MAX, UINT32_MAX},
	[FER_GUARD_CRC32C] = {"crc32c", 16, UINT32_MAX, UINT64_MAX},
	[FER_GUARD_CRC64] = {"crc64", 16, UINT64_MAX, UINT64_MAX >> 16},
};

struct tuple_fields {
	uint64_t guard;
	uint64_t ref_tag;
	uint16_t app_tag;
	uint16_t storage_tag;
};

static inline struct tuple_fields tuple_read(enum fer_guard kind, const uint8_t *tuple)
{
	if (kind == FER_GUARD_CRC16)
		return (struct tuple_fields){get_be16(tuple), get_be32(tuple + 4),
					     get_be16(tuple + 2)};
	if (kind == FER_GUARD_CRC32C)
		return (struct tuple_fields){get_be32(tuple), get_be64(tuple + 8),
					     get_be16(tuple + 4), get_be16(tuple + 6)};
	return (struct tuple_fields){get_be64(tuple),
				     get_be64(tuple + 8) & tuple_formats[kind].ref_mask,
				     get_be16(tuple + 8)};
}

static inline void tuple_write(enum fer_guard kind, struct tuple_fields fields, uint8_t *tuple)
{
	const uint64_t app_tag = fields.app_tag,
		       ref_tag = fields.ref_tag & tuple_formats[kind].ref_mask;

	if (kind == FER_GUARD_CRC16) {
		put_be64(tuple, fields.guard << 48 | app_tag << 32 | ref_tag);
	} else if (kind == FER_GUARD_CRC32C) {
		put_be64(tuple, fields.guard << 32 | app_tag << 16 | fields.storage_tag);
		put_be64(tuple + 8, ref_tag);
	} else {
		put_be64(tuple, fields.guard);
		put_be64(tuple + 8, app_tag << 48 | ref_tag);
	}
}

static inline uint64_t ref_tag_of(const struct fer_protection *side, uint32_t block)
{
	return (side->ref_tag + (side->type == 3 ? 0 : block)) &
	       tuple_formats[side->guard].ref_mask;
}

static inline bool tuple_escapes(const struct fer_protection *side, struct tuple_fields fields)
{
	return side->escapes && fields.app_tag == UINT16_MAX &&
	       (side->type != 3 || fields.ref_tag == tuple_formats[side->guard].ref_mask);
}

static inline void tuple_make(const struct fer_protection *side, uint32_t block, uint64_t guard,
			      uint8_t *tuple)
{
	tuple_write(side->guard,
		    (struct tuple_fields){guard, ref_tag_of(side, block), side->app_tag}, tuple);
}

static inline bool tuple_mismatch(struct bad_block *bad, enum fer_status status, uint64_t expected,
				  uint64_t actual)
{
	bad->status = status;
	bad->expected = expected;
	bad->actual = actual;
	return false;
}

/* `guard` is the data's, if that is checked. On false, sets the status and both values in `bad`. */
static inline bool tuple_check(const struct fer_protection *side, uint32_t block, uint64_t guard,
			       const uint8_t *tuple, struct bad_block *bad)
{
	const struct tuple_fields found = tuple_read(side->guard, tuple);
	const uint64_t ref_tag = ref_tag_of(side, block);

	if (tuple_escapes(side, found))
		return true;
	if (found.guard != guard && !(side->unchecked & FER_FIELD_GUARD))
		return tuple_mismatch(bad, FER_STATUS_BAD_GUARD, guard, found.guard);
	if ((found.app_tag ^ side->app_tag) & side->app_tag_mask &&
	    !(side->unchecked & FER_FIELD_APP_TAG))
		return tuple_mismatch(bad, FER_STATUS_BAD_APP_TAG, side->app_tag, found.app_tag);
	if (found.ref_tag != ref_tag && !(side->unchecked & FER_FIELD_REF_TAG))
		return tuple_mismatch(bad, FER_STATUS_BAD_REF_TAG, ref_tag, found.ref_tag);
	return true;
}

/* Shifts the tags by the difference between the sides, so that a wrong one stays wrong. */
static inline void tuple_retag(const struct fer_protection *from, const struct fer_protection *to,
			       uint8_t *tuple)
{
	struct tuple_fields fields = tuple_read(from->guard, tuple);

	if (tuple_escapes(from, fields))
		return;
	fields.app_tag ^= from->app_tag ^ to->app_tag;
	fields.ref_tag += to->ref_tag - from->ref_tag;
	tuple_write(from->guard, fields, tuple);
}

#endif
