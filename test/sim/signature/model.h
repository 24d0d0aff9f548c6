/* SPDX-License-Identifier: BSD-3-Clause */
/* Protection information, a bit at a time, sharing no code with the library. */
#ifndef FERRULE_TEST_SIGNATURE_MODEL_H
#define FERRULE_TEST_SIGNATURE_MODEL_H

#include <ferrule/ferrule.h>

/* Blocks as one side has them, each followed by its tuple if the side has a guard. */
struct image {
	struct fer_protection side;
	uint32_t block_size;
	uint32_t blocks;
	uint8_t *bytes;
};

/* A field's place in a tuple. */
struct field {
	uint32_t at, size;
};

struct finding {
	enum fer_status status;
	uint32_t block;
	uint64_t expected, actual;
};

uint64_t model_guard(enum fer_guard kind, uint64_t seed, const uint8_t *data, uint32_t length);
struct field model_field(enum fer_guard kind, enum fer_tuple_field which);
uint32_t model_tuple_size(enum fer_guard kind);

uint32_t image_stride(const struct image *image);
uint32_t image_size(const struct image *image);
uint8_t *image_tuple(const struct image *image, uint32_t block);

/* Gives every block its right tuple. */
void image_protect(const struct image *image);

/* The first bad block, if there is one. */
struct finding image_check(const struct image *image);

/* What becomes of the blocks on the other side. The caller frees its bytes. */
struct image image_convert(const struct image *from, struct fer_protection side);

#endif
