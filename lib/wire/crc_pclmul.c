/* SPDX-License-Identifier: BSD-3-Clause */
/* The CRC kernel on 16-byte PCLMULQDQ, built twice: for SSE4.2, and with AVX's shorter code. */
#include "crc_kernel.h"

#ifdef __x86_64__

#include <string.h>

#include <rte_branch_prediction.h>

#include "crc_x86.h"

#define BLOCK sizeof(__m128i)
#define LANES 4
#define STRIDE (LANES * BLOCK)

PCLMUL_INLINE __m128i load(const uint8_t *from)
{
	return _mm_loadu_si128((const __m128i_u *)from);
}

/* Reads the block at an offset and, when copying, stores that very value. */
PCLMUL_INLINE __m128i take(uint8_t *dst, const uint8_t *src, size_t offset, enum store store)
{
	__m128i block = load(src + offset);

	if (store != STORE_NOTHING)
		__asm__("" : "+x"(block)); /* forbids the compiler a second read of src */
	if (store == STORE_CACHED)
		_mm_storeu_si128((__m128i_u *)(dst + offset), block);
	else if (store == STORE_STREAMING)
		_mm_stream_si128((void *)(dst + offset), block);
	return block;
}

/* Copies up to 8 bytes, and returns them. */
PCLMUL_INLINE uint64_t take_word(uint8_t *dst, const uint8_t *src, size_t size)
{
	uint64_t word = 0;

	memcpy(&word, src, size);
	__asm__("" : "+r"(word));
	memcpy(dst, &word, size);
	return word;
}

/* Copies less than a block, and pads it. Padding in memory would wait for earlier stores. */
PCLMUL_INLINE __m128i take_short(uint8_t *dst, const uint8_t *src, size_t len)
{
	const size_t at = len & 8;
	uint64_t last = 0;

	if (len & 4)
		last = take_word(dst + at, src + at, 4);
	if (len & 2)
		last |= take_word(dst + (len & 12), src + (len & 12), 2) << 8 * (len & 4);
	if (len & 1)
		last |= take_word(dst + len - 1, src + len - 1, 1) << 8 * (len & 6);
	return at ? _mm_set_epi64x((long long)last, (long long)take_word(dst, src, 8))
		  : _mm_cvtsi64_si128((long long)last);
}

/* Weighs the bytes after the last whole block, given the message's last 16 bytes. */
PCLMUL_INLINE __m128i weigh_tail(__m128i last, size_t len)
{
	static const uint64_t keep[4] = {0, 0, UINT64_MAX, UINT64_MAX};

	return weigh_block(last & load((const uint8_t *)keep + len % BLOCK), crc_weights(BLOCK));
}

/* Folds whole strides into the lanes, which hold the first; returns the offset reached. */
PCLMUL_INLINE size_t fold(__m128i lane[LANES], uint8_t *dst, const uint8_t *src, size_t len,
			  enum store store, struct crc_ahead ahead)
{
	const __m128i onward = load(crc_fold_weights(STRIDE));
	size_t at;

	for (at = STRIDE; at + STRIDE <= len; at += STRIDE) {
		prefetch_for(store, ahead, at);
#pragma GCC unroll 4
		for (size_t i = 0; i < LANES; i++)
			lane[i] = _mm_clmulepi64_si128(lane[i], onward, 0x00) ^
				  _mm_clmulepi64_si128(lane[i], onward, 0x11) ^
				  take(dst, src, at + i * BLOCK, store);
	}
	return at;
}

/* Weighs the lanes, as loaded from the first stride, and all whole blocks after them. */
PCLMUL_INLINE __m128i weigh_long(__m128i lane[LANES], uint8_t *dst, const uint8_t *src, size_t len,
				 enum store store, struct crc_ahead ahead)
{
	size_t at = fold(lane, dst, src, len, store, ahead);
	const uint8_t *weights = crc_weights(len - at + STRIDE);
	__m128i sum = _mm_setzero_si128();

#pragma GCC unroll 4
	for (size_t i = 0; i < LANES; i++, weights += BLOCK)
		sum ^= weigh_block(lane[i], weights);
	for (; at + BLOCK <= len; at += BLOCK, weights += BLOCK)
		sum ^= weigh_block(take(dst, src, at, store), weights);
	return sum;
}

PCLMUL_INLINE uint32_t copy_message(uint32_t crc, uint8_t *dst, const uint8_t *src, size_t len,
				    struct crc_ahead ahead)
{
	__m128i sum = _mm_setzero_si128();
	__m128i lane[LANES];

	if (unlikely(len < BLOCK))
		return crc_reduce(
			weigh_block(take_short(dst, src, len) ^ _mm_cvtsi32_si128((int)~crc),
				    crc_weights(len)));

	/* The tail goes first: where it overlaps a whole block, that block's bytes must stay. */
	if (len % BLOCK != 0)
		sum = weigh_tail(take(dst, src, len - BLOCK, STORE_CACHED), len);
	lane[0] = take(dst, src, 0, STORE_CACHED) ^ _mm_cvtsi32_si128((int)~crc);
	if (len < STRIDE) {
		const uint8_t *weights = crc_weights(len);

		sum ^= weigh_block(lane[0], weights);
		for (size_t at = BLOCK; at + BLOCK <= len; at += BLOCK)
			sum ^= weigh_block(take(dst, src, at, STORE_CACHED), weights + at);
		return crc_reduce(sum);
	}
#pragma GCC unroll 4
	for (size_t i = 1; i < LANES; i++)
		lane[i] = take(dst, src, i * BLOCK, STORE_CACHED);
	return crc_reduce(sum ^ weigh_long(lane, dst, src, len, STORE_CACHED, ahead));
}

PCLMUL_INLINE uint32_t stream_lines(uint32_t crc, uint8_t *dst, const uint8_t *src, size_t len,
				    struct crc_ahead ahead)
{
	__m128i lane[LANES];

#pragma GCC unroll 4
	for (size_t i = 0; i < LANES; i++)
		lane[i] = take(dst, src, i * BLOCK, STORE_STREAMING);
	lane[0] ^= _mm_cvtsi32_si128((int)~crc);
	return crc_reduce(weigh_long(lane, dst, src, len, STORE_STREAMING, ahead));
}

/* A block of the head, with its variant fields as ones. */
PCLMUL_INLINE __m128i head_block(const uint8_t *start, const uint8_t *ones, size_t index)
{
	__m128i block = load(start + index * BLOCK) | load(ones + index * BLOCK);

	/* A CRC starts by inverting the first four bytes. */
	return block ^ _mm_cvtsi32_si128(index == 0 ? -1 : 0);
}

PCLMUL_INLINE uint32_t icrc_any(const uint8_t *ip, size_t len)
{
	const uint8_t *start = ip - ICRC_PREFIX;
	const uint8_t *ones = icrc_ones[icrc_is_ipv6(ip)];
	size_t total = len + ICRC_PREFIX;
	__m128i lane[LANES];

#pragma GCC unroll 4
	for (size_t i = 0; i < LANES; i++)
		lane[i] = head_block(start, ones, i);
	return crc_reduce(weigh_long(lane, NULL, start, total, STORE_NOTHING, NOTHING_AHEAD) ^
			  weigh_tail(load(start + total - BLOCK), total));
}

/* The prefix, IPv4, UDP and the BTH make exactly three blocks. */
PCLMUL_INLINE __m128i weigh_ipv4_head(const uint8_t *start, const uint8_t *weights)
{
	return weigh_block(head_block(start, icrc_ones[0], 0), weights) ^
	       weigh_block(head_block(start, icrc_ones[0], 1), weights + BLOCK) ^
	       weigh_block(head_block(start, icrc_ones[0], 2), weights + 2 * BLOCK);
}

#define WEIGH_BLOCK(index) weigh_block(load(start + (index)*BLOCK), weights + (index)*BLOCK)

/* Short IPv4 frames jump into straight code; icrc_any() takes the rest, out of line. */
PCLMUL_INLINE uint32_t icrc(const uint8_t *ip, size_t len, uint32_t (*any)(const uint8_t *, size_t))
{
	const uint8_t *start = ip - ICRC_PREFIX;
	size_t total = len + ICRC_PREFIX;
	const uint8_t *weights;
	__m128i sum;

	if (unlikely(icrc_is_ipv6(ip) || total >= 11 * BLOCK))
		return any(ip, len);
	if (total % BLOCK == 0) {
		weights = crc_word_weights(total);
		sum = weigh_ipv4_head(start, weights);
	} else {
		weights = crc_weights(total);
		sum = weigh_ipv4_head(start, weights) ^
		      weigh_tail(load(start + total - BLOCK), total);
	}
	switch (total / BLOCK) {
	case 10:
		sum ^= WEIGH_BLOCK(9);
		__attribute__((fallthrough));
	case 9:
		sum ^= WEIGH_BLOCK(8);
		__attribute__((fallthrough));
	case 8:
		sum ^= WEIGH_BLOCK(7);
		__attribute__((fallthrough));
	case 7:
		sum ^= WEIGH_BLOCK(6);
		__attribute__((fallthrough));
	case 6:
		sum ^= WEIGH_BLOCK(5);
		__attribute__((fallthrough));
	case 5:
		sum ^= WEIGH_BLOCK(4);
		__attribute__((fallthrough));
	case 4:
		sum ^= WEIGH_BLOCK(3);
		__attribute__((fallthrough));
	case 3:
		return crc_reduce(sum);
	default:
		__builtin_unreachable();
	}
}

#define DEFINE_KERNEL(isa, feature)                                                              \
	static bool isa##_usable(void)                                                           \
	{                                                                                        \
		return __builtin_cpu_supports("pclmul") && __builtin_cpu_supports(feature);      \
	}                                                                                        \
	__attribute__((noinline, target("pclmul," feature))) static uint32_t isa##_icrc_any(     \
		const uint8_t *ip, size_t len)                                                   \
	{                                                                                        \
		return icrc_any(ip, len);                                                        \
	}                                                                                        \
	__attribute__((target("pclmul," feature))) static void isa##_icrc_burst(                 \
		const uint8_t *const ip[], const uint16_t len[], uint32_t crc[], unsigned int n) \
	{                                                                                        \
		for (size_t i = 0; i < n; i++)                                                   \
			crc[i] = icrc(ip[i], len[i], isa##_icrc_any);                            \
	}                                                                                        \
	__attribute__((target("pclmul," feature))) static uint32_t isa##_copy(                   \
		uint32_t crc, void *dst, const void *src, size_t len, struct crc_ahead ahead)    \
	{                                                                                        \
		return copy_message(crc, dst, src, len, ahead);                                  \
	}                                                                                        \
	__attribute__((target("pclmul," feature))) static uint32_t isa##_lines(                  \
		uint32_t crc, void *dst, const void *src, size_t len, struct crc_ahead ahead)    \
	{                                                                                        \
		return stream_lines(crc, dst, src, len, ahead);                                  \
	}                                                                                        \
	static uint32_t isa##_stream(uint32_t crc, void *dst, const void *src, size_t len,       \
				     struct crc_ahead ahead)                                     \
	{                                                                                        \
		return copy_by_lines(isa##_copy, isa##_lines, crc, dst, src, len, ahead);        \
	}                                                                                        \
	const struct crc_kernel crc_kernel_##isa = CRC_KERNEL("pclmul-" #isa, isa, isa##_stream)

DEFINE_KERNEL(sse, "sse4.2");
DEFINE_KERNEL(avx, "avx");

__attribute__((target("pclmul,avx"))) void
icrc_burst_below(const uint8_t *const ip[], const uint16_t len[], uint32_t crc[], unsigned int n,
		 size_t least, uint32_t (*icrc_long)(const uint8_t *ip, size_t len))
{
	for (size_t i = 0; i < n; i++)
		crc[i] = icrc(ip[i], len[i], len[i] < least ? avx_icrc_any : icrc_long);
}

#endif
