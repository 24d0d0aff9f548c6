/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Guards on 64-byte vectors. ISA-L uses those too, but in a pass of its own, and on the multiplier,
 * which the ICRC already keeps busy. These kernels work while they copy.
 */
#include "wire/crc_guard.h"

#ifdef __x86_64__

#include "wire/crc_avx512.h"
#include "wire/crc_guard_x86.h"

#define GFNI __attribute__((target(AVX512_FEATURES ",gfni")))
#define GFNI_INLINE static inline __attribute__((always_inline)) GFNI

_Static_assert(STRIDE == sizeof(guard_weights.t10_matrices.high), "the matrices fit a stride");

AVX512_INLINE void prefetch_block(const struct block_burst *burst, size_t block)
{
#pragma GCC unroll 8
	for (size_t at = 0; at < SHORT_BLOCK; at += VECTOR)
		__builtin_prefetch(RTE_PTR_ADD(burst->ahead, block * SHORT_BLOCK + at));
}

/*
 * T10's guard needs no multiplier. A byte times the weight of its word has 16 bits modulo the
 * polynomial, and GFNI makes each half of those with a matrix. A byte's place in its word is
 * weighed only at the end.
 */
struct t10_sum {
	__m512i high, low;
};

GFNI_INLINE __m512i transform(__m512i bytes, __m512i matrices)
{
	return _mm512_gf2p8affine_epi64_epi8(bytes, matrices, 0);
}

/* The guard so far goes in the last byte of a word, whose weight is 1. */
GFNI_INLINE struct t10_sum t10_from(uint64_t guard)
{
	return (struct t10_sum){
		_mm512_zextsi128_si512(_mm_cvtsi64_si128((int64_t)(guard >> 8 << 56))),
		_mm512_zextsi128_si512(_mm_cvtsi64_si128((int64_t)(guard << 56)))};
}

/* Adds that vector of a stride. */
GFNI_INLINE void t10_add(struct t10_sum *sum, __m512i bytes, size_t lane)
{
	const struct t10_matrices *matrices = &guard_weights.t10_matrices;

	sum->high ^= transform(bytes, load(&matrices->high[lane * VECTOR / WORD]));
	sum->low ^= transform(bytes, load(&matrices->low[lane * VECTOR / WORD]));
}

/* Adds what came before the stride. Doing that last keeps the chain from stride to stride short. */
GFNI_INLINE struct t10_sum t10_join(struct t10_sum before, struct t10_sum stride)
{
	const struct t10_matrices *matrices = &guard_weights.t10_matrices;
#define ONWARD(from, to) \
	transform(before.from, _mm512_set1_epi64((int64_t)matrices->onward_##from.to))
	return (struct t10_sum){
		_mm512_ternarylogic_epi64(stride.high, ONWARD(high, high), ONWARD(low, high), XOR3),
		_mm512_ternarylogic_epi64(stride.low, ONWARD(high, low), ONWARD(low, low), XOR3)};
#undef ONWARD
}

GFNI_INLINE struct t10_sum t10_stride(uint8_t *to, const uint8_t *from, size_t at, enum store store)
{
	struct t10_sum sum = t10_from(0);

#pragma GCC unroll 4
	for (size_t i = 0; i < LANES; i++)
		t10_add(&sum, take(to, from, at + i * VECTOR, store), i);
	return sum;
}

/* Each quarter gets a word of high bytes and one of low bytes. */
GFNI_INLINE __m512i t10_pair_up(struct t10_sum sum)
{
	return _mm512_unpacklo_epi64(sum.high, sum.low) ^ _mm512_unpackhi_epi64(sum.high, sum.low);
}

/* Weighs the bytes of each quarter by their places. The last stride ended in `padding` zeros. */
GFNI_INLINE __m512i t10_weigh(__m512i pairs, size_t padding)
{
	const void *weights = guard_weights.t10_matrices.final_weights[padding / WORD];

	return multiply_add(_mm512_shuffle_epi8(pairs, _mm512_broadcast_i32x4(word_swap())),
			    _mm512_broadcast_i32x4(_mm_loadu_si128(weights)),
			    _mm512_setzero_si512());
}

/* Takes what is left after the whole strides, which end at `at`. */
GFNI_INLINE uint32_t t10_finish(struct t10_sum sum, uint8_t *to, const uint8_t *from, size_t at,
				size_t length, enum store store)
{
	if (at != length) {
		struct t10_sum last = t10_from(0);

		for (size_t i = 0; at < length; i++, at += VECTOR)
			t10_add(&last, take_last(to, from, at, length, store), i);
		sum = t10_join(sum, last);
	}
	return t10_reduce(add_lanes(t10_weigh(t10_pair_up(sum), -length % STRIDE)));
}

/* The length is whole words. */
GFNI_INLINE uint32_t t10(uint32_t guard, uint8_t *to, const uint8_t *from, size_t length,
			 enum store store)
{
	struct t10_sum sum = t10_from(guard);
	size_t at;

	for (at = 0; at + STRIDE <= length; at += STRIDE) {
#pragma GCC unroll 4
		for (size_t i = 0; store != STORE_NOTHING && i < LANES; i++)
			__builtin_prefetch(RTE_PTR_ADD(to, LONG_BLOCK + at + i * VECTOR));
		sum = t10_join(sum, t10_stride(to, from, at, store));
	}
	return t10_finish(sum, to, from, at, length, store);
}

GFNI_INLINE __m512i t10_short_pairs(uint8_t *to, const uint8_t *from, enum store store)
{
	const struct t10_sum first = t10_stride(to, from, 0, store);

	return t10_pair_up(t10_join(first, t10_stride(to, from, STRIDE, store)));
}

static GFNI uint32_t t10_short(const uint8_t *block)
{
	return t10_reduce(add_lanes(t10_weigh(t10_short_pairs(NULL, block, STORE_NOTHING), 0)));
}

static GFNI uint32_t t10_long(const uint8_t *block)
{
	return t10(0, NULL, block, LONG_BLOCK, STORE_NOTHING);
}

static GFNI uint32_t t10_copy(uint32_t guard, uint8_t *to, const uint8_t *from, size_t length)
{
	return t10(guard, to, from, length, STORE_CACHED);
}

static GFNI uint32_t t10_crc_copy(uint32_t guard, uint32_t *crc, uint8_t *to, const uint8_t *from,
				  size_t length, struct crc_ahead ahead)
{
	if (length < STRIDE) {
		*crc = crc_copy(*crc, to, from, length, ahead);
		return t10_finish(t10_from(guard), NULL, from, 0, length, STORE_NOTHING);
	}

	struct t10_sum sum = t10_join(t10_from(guard), t10_stride(NULL, from, 0, STORE_NOTHING));
	struct fold fold = fold_from(take(to, from, 0, STORE_CACHED) ^ seed(*crc),
				     crc_fold_weights(STRIDE), to, from, STORE_CACHED);

	while (fold.at + STRIDE <= length) {
		sum = t10_join(sum, t10_stride(NULL, from, fold.at, STORE_NOTHING));
		fold_stride(&fold, to, from, STORE_CACHED, ahead);
	}
	guard = t10_finish(sum, NULL, from, fold.at, length, STORE_NOTHING);
	*crc = reduce(weigh_fold(&fold, crc_weights(length - fold.at + STRIDE), to, from, length,
				 STORE_CACHED));
	return guard;
}

/* t10_reduce() for four sums at once, one in each quarter. */
GFNI_INLINE __m128i t10_reduce_four(__m512i sums)
{
	const __m512i constants = _mm512_broadcast_i32x4(t10_montgomery_constants());
	const __m512i quotients = _mm512_clmulepi64_epi128(sums, constants, 0x00);

	return four_results(sums ^ _mm512_clmulepi64_epi128(quotients, constants, 0x10));
}

static GFNI void t10_copy_burst(const struct block_burst *given, uint32_t guards[BLOCK_BURST])
{
	const struct block_burst burst = *given;

	for (size_t first = 0; first < burst.count; first += 4) {
		__m512i pairs[4] = {0};

#pragma GCC unroll 4
		for (size_t k = 0, i = first; k < 4; k++, i++) {
			if (i >= burst.count)
				break;
			prefetch_block(&burst, i);
			pairs[k] =
				t10_short_pairs(burst.to + i * burst.to_stride,
						burst.from + i * burst.from_stride, STORE_CACHED);
		}
		_mm_storeu_si128((__m128i_u *)&guards[first],
				 t10_reduce_four(t10_weigh(add_lanes_of_four(pairs), 0)));
	}
}

AVX512_INLINE uint32_t castagnoli_finish(__m512i sum)
{
	return ~castagnoli_reduce(add_lanes(sum));
}

/* The length is whole words. */
AVX512_INLINE uint32_t castagnoli(uint32_t guard, uint8_t *to, const uint8_t *from, size_t length,
				  enum store store)
{
	const __m512i zero = _mm512_setzero_si512();
	const uint8_t *weights = (const uint8_t *)castagnoli_weights(length);

	if (length == 0)
		return guard;
	if (length <= VECTOR)
		return castagnoli_finish(
			weigh(take_last(to, from, 0, length, store) ^ seed(guard), weights, zero));

	const __m512i first = take(to, from, 0, store) ^ seed(guard);

	if (length <= SHORT_BLOCK)
		return castagnoli_finish(weigh_rest(weigh(first, weights, zero), weights + VECTOR,
						    to, from, VECTOR, length, store));

	const struct fold fold =
		fold_strides(first, guard_weights.fold_both_256, to, from, length, store,
			     (struct crc_ahead){RTE_PTR_ADD(to, LONG_BLOCK), from});

	return castagnoli_finish(
		weigh_fold(&fold, weights + fold.at - STRIDE, to, from, length, store));
}

static AVX512 uint32_t castagnoli_short(const uint8_t *block)
{
	return castagnoli(0, NULL, block, SHORT_BLOCK, STORE_NOTHING);
}

static AVX512 uint32_t castagnoli_long(const uint8_t *block)
{
	return castagnoli(0, NULL, block, LONG_BLOCK, STORE_NOTHING);
}

static AVX512 uint32_t castagnoli_copy(uint32_t guard, uint8_t *to, const uint8_t *from,
				       size_t length)
{
	return castagnoli(guard, to, from, length, STORE_CACHED);
}

static AVX512 uint32_t castagnoli_crc_copy(uint32_t guard, uint32_t *crc, uint8_t *to,
					   const uint8_t *from, size_t length,
					   struct crc_ahead ahead)
{
	if (length < STRIDE) {
		*crc = crc_copy(*crc, to, from, length, ahead);
		return castagnoli(guard, NULL, from, length, STORE_NOTHING);
	}

	const uint8_t *weights = (const uint8_t *)castagnoli_weights(length);
	/* The fold starts from the ICRC's state, which this exchanges for the guard's. */
	const __m512i exchange =
		_mm512_clmulepi64_epi128(seed(*crc) ^ seed(guard), load(weights), 0x00);
	const struct fold fold =
		fold_strides(take(to, from, 0, STORE_CACHED) ^ seed(*crc),
			     guard_weights.fold_both_256, to, from, length, STORE_CACHED, ahead);

	*crc = reduce(weigh_fold(&fold, crc_weights(length - fold.at + STRIDE), to, from, length,
				 STORE_CACHED));
	return castagnoli_finish(exchange ^ weigh_fold(&fold, weights + fold.at - STRIDE, NULL,
						       from, length, STORE_NOTHING));
}

static AVX512 void castagnoli_copy_burst(const struct block_burst *given,
					 uint32_t guards[BLOCK_BURST])
{
	const struct block_burst burst = *given;
	const int64_t *weights = castagnoli_weights(SHORT_BLOCK);
	__m512i sums[BLOCK_BURST];

	for (size_t i = 0; i < burst.count; i++) {
		uint8_t *to = burst.to + i * burst.to_stride;
		const uint8_t *from = burst.from + i * burst.from_stride;
		__m512i sum = weigh(take(to, from, 0, STORE_CACHED) ^ seed(0), weights,
				    _mm512_setzero_si512());

		prefetch_block(&burst, i);
#pragma GCC unroll 8
		for (size_t at = VECTOR; at < SHORT_BLOCK; at += VECTOR)
			sum = weigh(take(to, from, at, STORE_CACHED), weights + at / WORD, sum);
		sums[i] = sum;
	}
	/* Apart, so that the next block does not wait behind this long chain. */
	for (size_t i = 0; i < burst.count; i++)
		guards[i] = castagnoli_finish(sums[i]);
}

struct guard_kernel guard_avx512_kernel(enum fer_guard kind, uint32_t size)
{
	static const struct guard_kernel kernels[][2] = {
		[FER_GUARD_CRC16] = {{t10_short, .copy_burst = t10_copy_burst},
				     {t10_long, t10_copy, t10_crc_copy}},
		[FER_GUARD_CRC32C] = {{castagnoli_short, .copy_burst = castagnoli_copy_burst},
				      {castagnoli_long, castagnoli_copy, castagnoli_crc_copy}},
	};

	if (!crc_kernel_avx512.usable() || !__builtin_cpu_supports("gfni") ||
	    kind >= RTE_DIM(kernels))
		return (struct guard_kernel){0};
	return kernels[kind][size == LONG_BLOCK];
}

#endif
