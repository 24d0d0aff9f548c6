/* SPDX-License-Identifier: BSD-3-Clause */
/* Builds the constants of the guard kernels. */
#include "wire/crc_guard_weights.h"

#ifdef __x86_64__

#include "wire/crc_kernel.h"

#define CASTAGNOLI_REFLECTED 0x82f63b78

struct guard_weights guard_weights;

static uint32_t t10_times_x(uint32_t value, int exponent)
{
	for (; exponent > 0; exponent--)
		value = value << 1 ^ (value >> 15 ? T10_POLYNOMIAL : 0);
	for (; exponent < 0; exponent++)
		value = (value ^ (value & 1 ? T10_POLYNOMIAL : 0)) >> 1;
	return value;
}

/* For the 8 bits from `lowest` on of a byte times x^exponent. The last row is for the first bit. */
static uint64_t t10_matrix(int exponent, int lowest)
{
	uint32_t weight = t10_times_x(1, exponent);
	uint64_t matrix = 0;

	for (int in = 0; in < 8; in++, weight = t10_times_x(weight, 1))
		for (int out = 0; out < 8; out++)
			matrix |= (uint64_t)(weight >> (lowest + out) & 1) << (8 * (7 - out) + in);
	return matrix;
}

static void build_t10_matrices(struct t10_matrices *matrices)
{
	const int stride = 64 * T10_STRIDE_WORDS;

	for (int word = 0; word < T10_STRIDE_WORDS; word++) {
		const int exponent = stride - 64 * (word + 1) + 16;

		matrices->high[word] = t10_matrix(exponent, 8);
		matrices->low[word] = t10_matrix(exponent, 0);
		matrices->final_weights[word][0] = t10_times_x(1, 64 - 64 * word + 8);
		matrices->final_weights[word][1] = t10_times_x(1, 64 - 64 * word);
	}
	matrices->onward_high.high = t10_matrix(stride + 8, 8);
	matrices->onward_high.low = t10_matrix(stride + 8, 0);
	matrices->onward_low.high = t10_matrix(stride, 8);
	matrices->onward_low.low = t10_matrix(stride, 0);
}

/* Bit-reflected, as is the polynomial, which lacks its highest term. */
static uint64_t reflected_times_x(uint64_t value, int exponent, uint64_t polynomial)
{
	for (; exponent > 0; exponent--)
		value = value >> 1 ^ (value & 1 ? polynomial : 0);
	return value;
}

static void build_fold_both(uint64_t weights[2], int stride)
{
	uint64_t product = CRC_POLYNOMIAL >> 1;

	for (int bit = 0; bit < 32; bit++)
		product ^= CASTAGNOLI_REFLECTED >> bit & 1 ? CRC_POLYNOMIAL << bit : 0;
	weights[0] = reflected_times_x(UINT64_C(1) << 63, 8 * stride + 63, product);
	weights[1] = reflected_times_x(UINT64_C(1) << 63, 8 * stride - 1, product);
}

RTE_INIT(guard_weights_init)
{
	uint32_t t10_weight = t10_times_x(1, 16 + 64), castagnoli_weight = 1; /* That is x^31. */
	uint64_t rest = 1;

	build_t10_matrices(&guard_weights.t10_matrices);
	build_fold_both(guard_weights.fold_both_128, 128);
	build_fold_both(guard_weights.fold_both_256, 256);
	for (size_t i = GUARD_WORDS; i-- > 0;) {
		guard_weights.t10[i] = t10_weight;
		guard_weights.castagnoli[i] = castagnoli_weight;
		t10_weight = t10_times_x(t10_weight, 64);
		castagnoli_weight =
			(uint32_t)reflected_times_x(castagnoli_weight, 64, CASTAGNOLI_REFLECTED);
	}
	for (int bit = 0; bit < 64; bit++) {
		if (rest >> bit & 1) {
			guard_weights.t10_inverse |= UINT64_C(1) << bit;
			rest ^= (uint64_t)T10_POLYNOMIAL << bit;
		}
	}
}

#endif
