/* SPDX-License-Identifier: BSD-3-Clause */
/* The data that tests move. A sink starts as its complement, so no byte is right by chance. */
#ifndef FERRULE_PERF_PATTERN_H
#define FERRULE_PERF_PATTERN_H

#include <stdint.h>

/* Turns the pattern into what a buffer holds: (pattern & keep) ^ flip. */
struct pattern {
	uint32_t seed;
	uint64_t keep, flip;
};

#define PATTERN_DATA(seed) ((struct pattern){seed, UINT64_MAX, 0})
#define PATTERN_UNWRITTEN(seed) ((struct pattern){seed, UINT64_MAX, UINT64_MAX})
#define PATTERN_ZEROS ((struct pattern){0, 0, 0})

/* The 8 bytes at offset 8 * index. */
static inline uint64_t pattern_word(struct pattern pattern, uint64_t index)
{
	uint64_t word = (index + pattern.seed + 1) * UINT64_C(0x9e3779b97f4a7c15);

	return ((word ^ word >> 29) & pattern.keep) ^ pattern.flip;
}

/* The buffer is 8-aligned, and has room for `length` rounded up to 8. */
void pattern_fill(struct pattern pattern, uint8_t *buffer, uint64_t length);

/* The offset of the first of `length` bytes that is wrong, or `length`. */
uint64_t pattern_mismatch(struct pattern pattern, const uint8_t *buffer, uint64_t length);

#endif
