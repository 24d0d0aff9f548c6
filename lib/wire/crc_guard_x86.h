/* SPDX-License-Identifier: BSD-3-Clause */
/* The last steps of the x86 guard kernels, whatever their vectors. */
#ifndef FERRULE_WIRE_CRC_GUARD_X86_H
#define FERRULE_WIRE_CRC_GUARD_X86_H

#include "wire/crc_guard_weights.h"
#include "wire/crc_x86.h"

/* The shuffle that reverses the bytes of each word, as T10's first bit is the highest. */
PCLMUL_INLINE __m128i word_swap(void)
{
	return _mm_set_epi64x(0x08090a0b0c0d0e0f, 0x0001020304050607);
}

PCLMUL_INLINE __m128i t10_montgomery_constants(void)
{
	return _mm_set_epi64x(T10_POLYNOMIAL, (int64_t)guard_weights.t10_inverse);
}

/* Montgomery's reduction: the weights have an extra x^64, which this divides out. */
PCLMUL_INLINE uint32_t t10_reduce(__m128i sum)
{
	const __m128i constants = t10_montgomery_constants();
	const __m128i quotient = _mm_clmulepi64_si128(sum, constants, 0x00);

	return _mm_extract_epi16(sum ^ _mm_clmulepi64_si128(quotient, constants, 0x10), 4);
}

/* Gives the CRC's state, which is its inverse. */
PCLMUL_INLINE uint32_t castagnoli_reduce(__m128i sum)
{
	return (uint32_t)_mm_crc32_u64(0, _mm_cvtsi128_si64(sum)) ^ _mm_extract_epi32(sum, 2);
}

#endif
