/* SPDX-License-Identifier: BSD-3-Clause */
/* Protection information, a bit at a time, sharing no code with the library. */
#include "model.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

uint64_t model_guard(enum fer_guard kind, uint64_t seed, const uint8_t *data, uint32_t length)
{
	const uint64_t ones = kind == FER_GUARD_CRC32C ? UINT32_MAX : UINT64_MAX;
	const uint64_t reflected = kind == FER_GUARD_CRC32C ? 0x82f63b78 : 0x9a6c9329ac4bc9b5;
	uint64_t crc = kind == FER_GUARD_CRC16 ? seed : seed ^ ones;

	for (uint32_t i = 0; i < length; i++) {
		crc ^= kind == FER_GUARD_CRC16 ? (uint64_t)data[i] << 8 : data[i];
		for (int bit = 0; bit < 8; bit++)
			crc = kind == FER_GUARD_CRC16 ? crc << 1 ^ (crc >> 15 ? 0x18bb7 : 0)
						      : crc >> 1 ^ (crc & 1 ? reflected : 0);
	}
	return kind == FER_GUARD_CRC16 ? crc : crc ^ ones;
}

struct field model_field(enum fer_guard kind, enum fer_tuple_field which)
{
	static const struct field layouts[][3] = {
		[FER_GUARD_CRC16] = {{0, 2}, {2, 2}, {4, 4}},
		[FER_GUARD_CRC32C] = {{0, 4}, {4, 2}, {8, 8}},
		[FER_GUARD_CRC64] = {{0, 8}, {8, 2}, {10, 6}},
	};

	return layouts[kind][which / 2];
}

uint32_t model_tuple_size(enum fer_guard kind)
{
	const struct field last = model_field(kind, FER_FIELD_REF_TAG);

	return last.at + last.size;
}

uint32_t image_stride(const struct image *image)
{
	return image->block_size + model_tuple_size(image->side.guard);
}

uint32_t image_size(const struct image *image)
{
	return image->blocks * image_stride(image);
}

static uint8_t *data_of(const struct image *image, uint32_t block)
{
	return image->bytes + (size_t)block * image_stride(image);
}

uint8_t *image_tuple(const struct image *image, uint32_t block)
{
	return data_of(image, block) + image->block_size;
}

static uint64_t get(const struct image *image, uint32_t block, enum fer_tuple_field which)
{
	const struct field field = model_field(image->side.guard, which);
	uint64_t value = 0;

	for (uint32_t i = 0; i < field.size; i++)
		value = value << 8 | image_tuple(image, block)[field.at + i];
	return value;
}

static void put(const struct image *image, uint32_t block, enum fer_tuple_field which,
		uint64_t value)
{
	const struct field field = model_field(image->side.guard, which);

	for (uint32_t i = field.size; i-- > 0; value >>= 8)
		image_tuple(image, block)[field.at + i] = (uint8_t)value;
}

static uint64_t all_ones(const struct image *image, enum fer_tuple_field which)
{
	const uint32_t size = model_field(image->side.guard, which).size;

	return size < 8 ? (UINT64_C(1) << 8 * size) - 1 : UINT64_MAX;
}

static uint64_t right_value(const struct image *image, uint32_t block, enum fer_tuple_field which)
{
	const struct fer_protection *side = &image->side;

	if (which == FER_FIELD_GUARD)
		return model_guard(side->guard, side->seed, data_of(image, block),
				   image->block_size);
	if (which == FER_FIELD_APP_TAG)
		return side->app_tag;
	return (side->type == 3 ? side->ref_tag : side->ref_tag + block) & all_ones(image, which);
}

void image_protect(const struct image *image)
{
	for (uint32_t block = 0; image->side.guard && block < image->blocks; block++) {
		memset(image_tuple(image, block), 0, model_tuple_size(image->side.guard));
		for (unsigned int which = 1; which <= FER_FIELD_REF_TAG; which *= 2)
			put(image, block, which, right_value(image, block, which));
	}
}

static bool is_escape(const struct image *image, uint32_t block)
{
	if (!image->side.escapes || get(image, block, FER_FIELD_APP_TAG) != 0xffff)
		return false;
	return image->side.type != 3 ||
	       get(image, block, FER_FIELD_REF_TAG) == all_ones(image, FER_FIELD_REF_TAG);
}

struct finding image_check(const struct image *image)
{
	for (uint32_t block = 0; image->side.guard && block < image->blocks; block++) {
		for (unsigned int which = 1; which <= FER_FIELD_REF_TAG; which *= 2) {
			const struct finding found = {FER_STATUS_BAD_GUARD + which / 2, block,
						      right_value(image, block, which),
						      get(image, block, which)};
			const uint64_t mask =
				which == FER_FIELD_APP_TAG ? image->side.app_tag_mask : UINT64_MAX;

			if ((found.expected ^ found.actual) & mask &&
			    !(image->side.unchecked & which) && !is_escape(image, block))
				return found;
		}
	}
	return (struct finding){0};
}

struct image image_convert(const struct image *from, struct fer_protection side)
{
	struct image to = {side, from->block_size, from->blocks};
	const bool passes = from->side.guard && side.guard;

	to.bytes = malloc(image_size(&to));
	for (uint32_t block = 0; block < to.blocks; block++) {
		memcpy(data_of(&to, block), data_of(from, block),
		       passes ? image_stride(&to) : to.block_size);
		if (!passes || is_escape(from, block))
			continue;
		put(&to, block, FER_FIELD_APP_TAG,
		    get(from, block, FER_FIELD_APP_TAG) ^ from->side.app_tag ^ side.app_tag);
		put(&to, block, FER_FIELD_REF_TAG,
		    get(from, block, FER_FIELD_REF_TAG) - from->side.ref_tag + side.ref_tag);
	}
	if (!passes)
		image_protect(&to);
	return to;
}
