/* SPDX-License-Identifier: BSD-3-Clause */
/* The constants of the guard kernels, which weigh words as wire/crc_kernel.h describes. */
#ifndef FERRULE_WIRE_CRC_GUARD_WEIGHTS_H
#define FERRULE_WIRE_CRC_GUARD_WEIGHTS_H

#include "wire/crc_guard.h"

#define T10_POLYNOMIAL 0x18bb7

enum {
	WORD = sizeof(uint64_t),
	GUARD_WORDS = LONG_BLOCK / WORD,
	T10_STRIDE_WORDS = 32,
};

/* Matrices for GFNI. They give the high and the low byte of a byte times a weight. */
struct t10_matrices {
	_Alignas(64) uint64_t high[T10_STRIDE_WORDS]; /* For each word of a stride. */
	uint64_t low[T10_STRIDE_WORDS];
	struct {
		uint64_t high, low;
	} onward_high, onward_low; /* These move the two bytes of a sum one stride on. */
	/* For the words of high and of low bytes, by the words of padding in the last stride. */
	uint64_t final_weights[T10_STRIDE_WORDS][2];
};

struct guard_weights {
	struct t10_matrices t10_matrices;
	/* For the words of the longest block. A shorter one uses the last of them. */
	_Alignas(64) uint64_t t10[GUARD_WORDS + 8]; /* weigh_block() reads a word further. */
	int64_t castagnoli[GUARD_WORDS + 8]; /* With room for a last vector that is padded. */
	/*
	 * As crc_fold_weights() for strides of 128 and 256 bytes, but modulo the product of the
	 * ICRC's polynomial and Castagnoli's. That has 64 bits, which the multiplier takes whole.
	 * What is folded so is still right for each, so the guard costs only a second weighing.
	 */
	uint64_t fold_both_128[2], fold_both_256[2];
	uint64_t t10_inverse; /* Of the polynomial, modulo x^64. */
};

extern __attribute__((visibility("hidden"))) struct guard_weights guard_weights;

/* Those of `length` bytes, which are whole words. */
static inline const int64_t *castagnoli_weights(size_t length)
{
	return guard_weights.castagnoli + (LONG_BLOCK - length) / WORD;
}

#endif
