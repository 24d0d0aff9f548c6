/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of a CRC on 64-byte VPCLMULQDQ, for its kernel and those that are fused with it. */
#ifndef FERRULE_WIRE_CRC_AVX512_H
#define FERRULE_WIRE_CRC_AVX512_H

#include <rte_branch_prediction.h>
#include <rte_common.h>

#include "crc_kernel.h"
#include "crc_x86.h"

#define AVX512_FEATURES "avx512f,avx512bw,avx512vl,vpclmulqdq,pclmul,bmi2"
#define AVX512 __attribute__((target(AVX512_FEATURES)))
#define AVX512_INLINE static inline __attribute__((always_inline)) AVX512

#define VECTOR sizeof(__m512i)
#define LANES 4
#define STRIDE (LANES * VECTOR)
#define XOR3 0x96 /* the truth table of a ^ b ^ c */

AVX512_INLINE __m512i load(const void *from)
{
	return _mm512_loadu_si512(from);
}

/* Reads the vector at an offset and, when copying, stores that very value. */
AVX512_INLINE __m512i take(uint8_t *dst, const uint8_t *src, size_t offset, enum store store)
{
	__m512i vector = load(src + offset);

	if (store != STORE_NOTHING)
		__asm__("" : "+v"(vector)); /* forbids the compiler a second read of src */
	if (store == STORE_CACHED)
		_mm512_storeu_si512(dst + offset, vector);
	else if (store == STORE_STREAMING)
		_mm512_stream_si512((void *)(dst + offset), vector);
	return vector;
}

/* take() for the bytes from offset to len, at most a vector of them, padded with zeros. */
AVX512_INLINE __m512i take_last(uint8_t *dst, const uint8_t *src, size_t offset, size_t len,
				enum store store)
{
	/* Only whole lines are streamed: a part of one would cost memory a read as well. */
	if (store == STORE_STREAMING && len - offset == VECTOR)
		return take(dst, src, offset, store);

	__mmask64 present = _bzhi_u64(UINT64_MAX, len - offset);
	__m512i vector = _mm512_maskz_loadu_epi8(present, src + offset);

	if (store != STORE_NOTHING) {
		__asm__("" : "+v"(vector));
		_mm512_mask_storeu_epi8(dst + offset, present, vector);
	}
	return vector;
}

AVX512_INLINE __m512i multiply_add(__m512i vector, __m512i weights, __m512i addend)
{
	return _mm512_ternarylogic_epi64(_mm512_clmulepi64_epi128(vector, weights, 0x00),
					 _mm512_clmulepi64_epi128(vector, weights, 0x11), addend,
					 XOR3);
}

AVX512_INLINE __m512i weigh(__m512i vector, const void *weights, __m512i sum)
{
	return multiply_add(vector, load(weights), sum);
}

/* Adds the vectors from `at` to the end, given the weights of the first of them. */
AVX512_INLINE __m512i weigh_rest(__m512i sum, const uint8_t *weights, uint8_t *dst,
				 const uint8_t *src, size_t at, size_t len, enum store store)
{
	for (; at + VECTOR < len; at += VECTOR, weights += VECTOR)
		sum = weigh(take(dst, src, at, store), weights, sum);
	return weigh(take_last(dst, src, at, len, store), weights, sum);
}

AVX512_INLINE __m128i add_lanes(__m512i sum)
{
	__m256i half = _mm512_castsi512_si256(sum) ^ _mm512_extracti64x4_epi64(sum, 1);

	return _mm256_castsi256_si128(half) ^ _mm256_extracti128_si256(half, 1);
}

/* Adds the quarters of two sums in pairs: a's end up in the low half, b's in the high half. */
AVX512_INLINE __m512i add_pairs(__m512i a, __m512i b)
{
	return _mm512_shuffle_i64x2(a, b, 0x88) ^ _mm512_shuffle_i64x2(a, b, 0xdd);
}

/* add_lanes() for four sums at once, one in each quarter. */
AVX512_INLINE __m512i add_lanes_of_four(const __m512i sums[4])
{
	return add_pairs(add_pairs(sums[0], sums[1]), add_pairs(sums[2], sums[3]));
}

/* The third 32 bits of each quarter, where a reduction leaves its result. */
AVX512_INLINE __m128i four_results(__m512i quarters)
{
	const __m512i places = _mm512_zextsi128_si512(_mm_setr_epi32(2, 6, 10, 14));

	return _mm512_castsi512_si128(_mm512_permutexvar_epi32(places, quarters));
}

AVX512_INLINE uint32_t reduce(__m512i sum)
{
	return crc_reduce(add_lanes(sum));
}

AVX512_INLINE __m512i seed(uint32_t crc)
{
	return _mm512_zextsi128_si512(_mm_cvtsi32_si128((int)~crc));
}

/* A long message, folded down to its last stride so far. */
struct fold {
	__m512i lane[LANES];
	__m512i onward;
	size_t at; /* Where that stride ends. */
};

/* `stride_weights` move a 16-byte block one stride on. */
AVX512_INLINE struct fold fold_from(__m512i first, const void *stride_weights, uint8_t *dst,
				    const uint8_t *src, enum store store)
{
	struct fold fold = {
		{first}, _mm512_broadcast_i32x4(_mm_loadu_si128(stride_weights)), STRIDE};

#pragma GCC unroll 4
	for (size_t i = 1; i < LANES; i++)
		fold.lane[i] = take(dst, src, i * VECTOR, store);
	return fold;
}

AVX512_INLINE void fold_stride(struct fold *fold, uint8_t *dst, const uint8_t *src,
			       enum store store, struct crc_ahead ahead)
{
#pragma GCC unroll 4
	for (size_t i = 0; i < LANES; i++, fold->at += VECTOR) {
		prefetch_for(store, ahead, fold->at);
		fold->lane[i] =
			multiply_add(fold->lane[i], fold->onward, take(dst, src, fold->at, store));
	}
}

/* Folds all whole strides of a message that has at least one. */
AVX512_INLINE struct fold fold_strides(__m512i first, const void *stride_weights, uint8_t *dst,
				       const uint8_t *src, size_t len, enum store store,
				       struct crc_ahead ahead)
{
	struct fold fold = fold_from(first, stride_weights, dst, src, store);

	while (fold.at + STRIDE <= len)
		fold_stride(&fold, dst, src, store, ahead);
	return fold;
}

/* Weighs the fold and the rest of the message, given the weights of the fold's first vector. */
AVX512_INLINE __m512i weigh_fold(const struct fold *fold, const uint8_t *weights, uint8_t *dst,
				 const uint8_t *src, size_t len, enum store store)
{
	__m512i sum = _mm512_setzero_si512();

#pragma GCC unroll 4
	for (size_t i = 0; i < LANES; i++, weights += VECTOR)
		sum = weigh(fold->lane[i], weights, sum);
	return fold->at == len ? sum : weigh_rest(sum, weights, dst, src, fold->at, len, store);
}

#endif
