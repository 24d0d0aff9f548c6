/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The parts of a CRC on 32-byte vectors. They are multiplied whole, with VPCLMULQDQ, or by halves
 * in a file that first defines NARROW_MULTIPLIER.
 */
#ifndef FERRULE_WIRE_CRC_AVX2_H
#define FERRULE_WIRE_CRC_AVX2_H

#include <rte_branch_prediction.h>
#include <rte_common.h>

#include "crc_kernel.h"
#include "crc_x86.h"

#ifdef NARROW_MULTIPLIER
#define AVX2 __attribute__((target("avx2,pclmul")))
#else
#define AVX2 __attribute__((target("avx2,vpclmulqdq,pclmul")))
#endif
#define AVX2_INLINE static inline __attribute__((always_inline)) AVX2

enum {
	VECTOR = sizeof(__m256i),
	LANES = 4,
	STRIDE = LANES * VECTOR,
};

AVX2_INLINE __m256i load(const void *from)
{
	return _mm256_loadu_si256(from);
}

/* Ones over the last `count` bytes. */
AVX2_INLINE __m256i last_bytes(size_t count)
{
	static const int64_t edge[8] = {0, 0, 0, 0, -1, -1, -1, -1};

	return load((const uint8_t *)edge + count);
}

/* Reads the vector at an offset and, when copying, stores that very value. */
AVX2_INLINE __m256i take(uint8_t *dst, const uint8_t *src, size_t offset, enum store store)
{
	__m256i vector = load(src + offset);

	if (store != STORE_NOTHING)
		__asm__("" : "+x"(vector)); /* forbids the compiler a second read of src */
	if (store == STORE_CACHED)
		_mm256_storeu_si256((__m256i_u *)(dst + offset), vector);
	else if (store == STORE_STREAMING)
		_mm256_stream_si256((void *)(dst + offset), vector);
	return vector;
}

#ifdef NARROW_MULTIPLIER

AVX2_INLINE __m128i multiply_half(__m128i half, __m128i weights)
{
	return _mm_clmulepi64_si128(half, weights, 0x00) ^
	       _mm_clmulepi64_si128(half, weights, 0x11);
}

AVX2_INLINE __m256i multiply(__m256i vector, __m256i weights)
{
	return _mm256_set_m128i(
		multiply_half(_mm256_extracti128_si256(vector, 1),
			      _mm256_extracti128_si256(weights, 1)),
		multiply_half(_mm256_castsi256_si128(vector), _mm256_castsi256_si128(weights)));
}

/* As multiply(), where only the sum of the two halves matters. */
AVX2_INLINE __m256i weigh(__m256i vector, const void *weights)
{
	return _mm256_zextsi128_si256(weigh_block(_mm256_castsi256_si128(vector), weights) ^
				      weigh_block(_mm256_extracti128_si256(vector, 1),
						  (const uint8_t *)weights + VECTOR / 2));
}

#else

AVX2_INLINE __m256i multiply(__m256i vector, __m256i weights)
{
	return _mm256_clmulepi64_epi128(vector, weights, 0x00) ^
	       _mm256_clmulepi64_epi128(vector, weights, 0x11);
}

AVX2_INLINE __m256i weigh(__m256i vector, const void *weights)
{
	return multiply(vector, load(weights));
}

#endif

/* Weighs the bytes after the last whole vector. Where a copy overlaps that one, it goes first. */
AVX2_INLINE __m256i weigh_tail(uint8_t *dst, const uint8_t *src, size_t len, enum store store)
{
	if (len % VECTOR == 0)
		return _mm256_setzero_si256();
	return multiply(take(dst, src, len - VECTOR, store) & last_bytes(len % VECTOR),
			load(crc_weights(VECTOR)));
}

/* Weighs the whole vectors from `at` on, given the weights of the first of them. */
AVX2_INLINE __m256i weigh_rest(const uint8_t *weights, uint8_t *dst, const uint8_t *src, size_t at,
			       size_t len, enum store store)
{
	__m256i sum = _mm256_setzero_si256();

	for (; at + VECTOR <= len; at += VECTOR, weights += VECTOR)
		sum ^= multiply(take(dst, src, at, store), load(weights));
	return sum;
}

AVX2_INLINE __m128i add_lanes(__m256i sum)
{
	return _mm256_castsi256_si128(sum) ^ _mm256_extracti128_si256(sum, 1);
}

AVX2_INLINE uint32_t reduce(__m256i sum)
{
	return crc_reduce(add_lanes(sum));
}

AVX2_INLINE __m256i seed(uint32_t crc)
{
	return _mm256_zextsi128_si256(_mm_cvtsi32_si128((int)~crc));
}

/* A long message, folded down to its last stride so far. */
struct fold {
	__m256i lane[LANES];
	__m256i onward;
};

AVX2_INLINE struct fold fold_from(__m256i first, __m256i second, uint8_t *dst, const uint8_t *src,
				  enum store store)
{
	return (struct fold){
		{first, second, take(dst, src, LINE, store), take(dst, src, LINE + VECTOR, store)},
		_mm256_broadcastsi128_si256(
			_mm_loadu_si128((const __m128i_u *)crc_fold_weights(STRIDE)))};
}

AVX2_INLINE void fold_stride(struct fold *fold, uint8_t *dst, const uint8_t *src, size_t at,
			     enum store store, struct crc_ahead ahead)
{
	prefetch_for(store, ahead, at);
	prefetch_for(store, ahead, at + LINE);
#pragma GCC unroll 4
	for (size_t i = 0; i < LANES; i++)
		fold->lane[i] = multiply(fold->lane[i], fold->onward) ^
				take(dst, src, at + i * VECTOR, store);
}

/* Weighs the fold, which has reached `at`, and the whole vectors after it. */
AVX2_INLINE __m256i weigh_fold(const struct fold *fold, uint8_t *dst, const uint8_t *src, size_t at,
			       size_t len, enum store store)
{
	const uint8_t *weights = crc_weights(len - at + STRIDE);
	__m256i sum = _mm256_setzero_si256();

#pragma GCC unroll 4
	for (size_t i = 0; i < LANES; i++, weights += VECTOR)
		sum ^= multiply(fold->lane[i], load(weights));
	return sum ^ weigh_rest(weights, dst, src, at, len, store);
}

#endif
