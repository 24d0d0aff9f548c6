/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Guards of whole blocks on AVX2, built once for each width of multiplier. Without AVX-512, ISA-L
 * multiplies 16 bytes at a time, and that is its limit. So each kernel multiplies only part of a
 * block.
 */
#ifndef FERRULE_WIRE_CRC_GUARD_AVX2_H
#define FERRULE_WIRE_CRC_GUARD_AVX2_H

#include <string.h>

#include "wire/crc_avx2.h"
#include "wire/crc_guard_x86.h"

enum {
	STREAMS = 4,
	/* In a turn, each stream of CRC-32C takes so many words, and the multiplier one vector. */
#ifdef NARROW_MULTIPLIER
	TURN_WORDS = 3,
#else
	TURN_WORDS = 1,
#endif
	TURN = STREAMS * TURN_WORDS * WORD + VECTOR,
};

_Static_assert(SHORT_BLOCK % TURN == 0, "a block is whole turns");

/* Keeps the compiler from reordering a long sum, which would spill every term. */
#define IN_ORDER(sum) __asm__("" : "+x"(sum))

/*
 * T10's polynomial has multiples with few terms, such as x^1467 + x^2 + 1, and so is each with x^8
 * for x. Hence a byte counts the same as copies of it 1465 and 1467 bytes on, and most of a block
 * is simply added onto its end.
 */
struct echo {
	int start, end; /* The bytes that are moved. */
	int distance;
};

/* What the echo adds to the vector at `at`. */
AVX2_INLINE __m256i echo_at(const uint8_t *block, int at, struct echo echo)
{
	static const int64_t edges[12] = {0, 0, 0, 0, -1, -1, -1, -1};
	const int from = at - echo.distance;

	if (from + VECTOR <= echo.start || from >= echo.end)
		return _mm256_setzero_si256();
	if (from < echo.start)
		return load(block + from) &
		       load((const uint8_t *)edges + VECTOR + from - echo.start);
	if (from + VECTOR > echo.end)
		return load(block + from) &
		       load((const uint8_t *)edges + 2 * VECTOR + from - echo.end);
	return load(block + from);
}

AVX2_INLINE __m256i t10_weigh(__m256i bytes, int at, int size)
{
	const __m256i swap = _mm256_broadcastsi128_si256(word_swap());

	return weigh(_mm256_shuffle_epi8(bytes, swap),
		     guard_weights.t10 + (LONG_BLOCK - size + at) / WORD);
}

/* The first vector has no echo, whose loads would begin before the block. */
AVX2_INLINE uint32_t t10(const uint8_t *block, int size, const struct echo *echoes, int count)
{
	__m256i sum = t10_weigh(load(block), 0, size);

#pragma GCC unroll 64
	for (int at = echoes[count - 1].end; at < size; at += VECTOR) {
		__m256i bytes = load(block + at);

#ifdef __clang__ /* Given a number above the count, it leaves the echoes to run time. */
#pragma clang loop unroll(full)
#else
#pragma GCC unroll 8
#endif
		for (int i = 0; i < count; i++)
			bytes ^= echo_at(block, at, echoes[i]);
		sum ^= t10_weigh(bytes, at, size);
		IN_ORDER(sum);
	}
	return t10_reduce(add_lanes(sum));
}

static AVX2 uint32_t t10_short(const uint8_t *block)
{
	static const struct echo echoes[] = {
#ifdef NARROW_MULTIPLIER
		{VECTOR, 128, 338}, {VECTOR, 128, 369}, {128, 256, 226}, {128, 256, 230},
		{128, 256, 248},    {256, 352, 99},	{256, 352, 150}, {256, 352, 152},
#else
		{VECTOR, 256, 226},
		{VECTOR, 256, 230},
		{VECTOR, 256, 248},
#endif
	};

	return t10(block, SHORT_BLOCK, echoes, RTE_DIM(echoes));
}

static AVX2 uint32_t t10_long(const uint8_t *block)
{
	static const struct echo echoes[] = {
		{VECTOR, 1152, 2930}, {VECTOR, 1152, 2934}, {1152, 2592, 1465}, {1152, 2592, 1467}};

	return t10(block, LONG_BLOCK, echoes, RTE_DIM(echoes));
}

AVX2_INLINE int64_t castagnoli_word(int64_t state, const uint8_t *at)
{
	uint64_t word;

	memcpy(&word, at, WORD);
	return (int64_t)_mm_crc32_u64(state, word);
}

/*
 * The CRC instruction takes the first part, in streams, while the multiplier takes the rest. The
 * length is whole turns. Copies to `to`, unless that is NULL.
 */
AVX2_INLINE uint32_t castagnoli(uint32_t guard, uint8_t *to, const uint8_t *from, size_t length)
{
	const size_t turns = length / TURN, step = turns * TURN_WORDS, stream = step * WORD;
	const int64_t *weights = castagnoli_weights(length);
	int64_t state[STREAMS] = {~guard};
	__m256i sum = _mm256_setzero_si256();

#pragma GCC unroll 2
	for (size_t turn = 0; turn < turns; turn++) {
		const size_t rest = STREAMS * stream + turn * VECTOR;

#pragma GCC unroll 3
		for (size_t word = 0; word < TURN_WORDS; word++) {
			const size_t at = (turn * TURN_WORDS + word) * WORD;

#pragma GCC unroll 4
			for (size_t i = 0; i < STREAMS; i++)
				state[i] = castagnoli_word(state[i], from + i * stream + at);
			if (to)
				take(to, from, at * STREAMS, STORE_CACHED);
		}
		sum ^= weigh(take(to, from, rest, to ? STORE_CACHED : STORE_NOTHING),
			     weights + rest / WORD);
		IN_ORDER(sum);
		if (to)
#pragma GCC unroll 2
			for (size_t line = 0; line < TURN; line += LINE)
				__builtin_prefetch(to + LONG_BLOCK + turn * TURN + line);
	}
	/* The state after a stream counts as much as the word that follows it. */
	sum ^= multiply(_mm256_set_epi64x(state[3], state[2], state[1], state[0]),
			_mm256_set_epi64x(weights[4 * step], weights[3 * step], weights[2 * step],
					  weights[step]));
	return ~castagnoli_reduce(add_lanes(sum));
}

static AVX2 uint32_t castagnoli_short(const uint8_t *block)
{
	return castagnoli(0, NULL, block, SHORT_BLOCK);
}

static AVX2 uint32_t castagnoli_long(const uint8_t *block)
{
	return castagnoli(0, NULL, block, LONG_BLOCK);
}

AVX2_INLINE uint32_t castagnoli_copy_words(uint32_t guard, uint8_t *to, const uint8_t *from,
					   size_t length)
{
	int64_t state = ~guard;

	for (size_t at = 0; at < length; at += WORD) {
		state = castagnoli_word(state, from + at);
		memcpy(to + at, from + at, WORD);
	}
	return ~(uint32_t)state;
}

static AVX2 __attribute__((nonnull)) uint32_t castagnoli_copy(uint32_t guard, uint8_t *to,
							      const uint8_t *from, size_t length)
{
	/* A store that crosses lines counts twice. */
	const size_t head = RTE_MIN(length, RTE_ALIGN_FLOOR(-(uintptr_t)to % VECTOR, WORD));
	const size_t end = head + RTE_ALIGN_FLOOR(length - head, TURN);

	guard = castagnoli_copy_words(guard, to, from, head);
	if (end != head)
		guard = castagnoli(guard, to + head, from + head, end - head);
	return castagnoli_copy_words(guard, to + end, from + end, length - end);
}

static AVX2 uint32_t castagnoli_crc_copy(uint32_t guard, uint32_t *crc, uint8_t *to,
					 const uint8_t *from, size_t length, struct crc_ahead ahead)
{
	if (length < STRIDE) {
		*crc = crc_copy(*crc, to, from, length, ahead);
		return guard_update(FER_GUARD_CRC32C, guard, from, (uint32_t)length);
	}

	const int64_t *weights = castagnoli_weights(length);
	const __m256i tail = weigh_tail(to, from, length, STORE_CACHED);
	struct fold fold = fold_from(take(to, from, 0, STORE_CACHED) ^ seed(*crc),
				     take(to, from, VECTOR, STORE_CACHED), to, from, STORE_CACHED);
	/* The fold starts from the ICRC's state, which this exchanges for the guard's. */
	__m256i sum = weigh(seed(*crc) ^ seed(guard), weights);
	int64_t odd = 0;
	size_t at;

	fold.onward = _mm256_broadcastsi128_si256(
		_mm_loadu_si128((const __m128i_u *)guard_weights.fold_both_128));
	for (at = STRIDE; at + STRIDE <= length; at += STRIDE)
		fold_stride(&fold, to, from, at, STORE_CACHED, ahead);
	*crc = reduce(tail ^ weigh_fold(&fold, to, from, at, length, STORE_CACHED));
#pragma GCC unroll 4
	for (size_t i = 0; i < LANES; i++)
		sum ^= multiply(fold.lane[i], load(weights + (at - STRIDE + i * VECTOR) / WORD));
	for (; at < length; at += WORD)
		odd = castagnoli_word(odd, from + at);
	return ~(castagnoli_reduce(add_lanes(sum)) ^ (uint32_t)odd);
}

static struct guard_kernel kernel_for(enum fer_guard kind, uint32_t size)
{
	if (kind != FER_GUARD_CRC16 && kind != FER_GUARD_CRC32C)
		return (struct guard_kernel){0};
	if (size != LONG_BLOCK)
		return (struct guard_kernel){kind == FER_GUARD_CRC16 ? t10_short
								     : castagnoli_short};
	if (kind == FER_GUARD_CRC16)
		return (struct guard_kernel){t10_long};
	return (struct guard_kernel){castagnoli_long, castagnoli_copy, castagnoli_crc_copy};
}

#endif
