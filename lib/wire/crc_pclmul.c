/* SPDX-License-Identifier: BSD-3-Clause */
/* The CRC kernel on 16-byte PCLMULQDQ, built twice: for SSE4.2, and with AVX's shorter code. */
#include "crc_kernel.h"

#ifdef __x86_64__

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
PCLMUL_INLINE __m128i take(uint8_t *dst, const uint8_t *src, size_t offset, bool copy)
{
	__m128i block = load(src + offset);

	if (copy) {
		__asm__("" : "+x"(block)); /* forbids the compiler a second read of src */
		_mm_storeu_si128((__m128i_u *)(dst + offset), block);
	}
	return block;
}

/* Each weight has a load of its own, which AVX merges into the multiplication. */
PCLMUL_INLINE __m128i weigh(__m128i block, const uint8_t *weights)
{
	__asm__("" : "+x"(block));
	return _mm_clmulepi64_si128(block, load(weights), 0x00) ^
	       _mm_clmulepi64_si128(block, load(weights + 8), 0x01);
}

/* Weighs the bytes after the last whole block, given the message's last 16 bytes. */
PCLMUL_INLINE __m128i weigh_tail(__m128i last, size_t len)
{
	static const uint64_t keep[4] = {0, 0, UINT64_MAX, UINT64_MAX};

	return weigh(last & load((const uint8_t *)keep + len % BLOCK), crc_weights(BLOCK));
}

/* Folds whole strides into the lanes, which hold the first; returns the offset reached. */
PCLMUL_INLINE size_t fold(__m128i lane[LANES], uint8_t *dst, const uint8_t *src, size_t len,
			  bool copy, struct crc_ahead ahead)
{
	const __m128i onward = load(crc_fold_weights(STRIDE));
	size_t at;

	for (at = STRIDE; at + STRIDE <= len; at += STRIDE) {
		if (copy)
			prefetch_ahead(ahead, at);
#pragma GCC unroll 4
		for (size_t i = 0; i < LANES; i++)
			lane[i] = _mm_clmulepi64_si128(lane[i], onward, 0x00) ^
				  _mm_clmulepi64_si128(lane[i], onward, 0x11) ^
				  take(dst, src, at + i * BLOCK, copy);
	}
	return at;
}

/* Weighs the lanes, as loaded from the first stride, and all whole blocks after them. */
PCLMUL_INLINE __m128i weigh_long(__m128i lane[LANES], uint8_t *dst, const uint8_t *src, size_t len,
				 bool copy, struct crc_ahead ahead)
{
	size_t at = fold(lane, dst, src, len, copy, ahead);
	const uint8_t *weights = crc_weights(len - at + STRIDE);
	__m128i sum = _mm_setzero_si128();

#pragma GCC unroll 4
	for (size_t i = 0; i < LANES; i++, weights += BLOCK)
		sum ^= weigh(lane[i], weights);
	for (; at + BLOCK <= len; at += BLOCK, weights += BLOCK)
		sum ^= weigh(take(dst, src, at, copy), weights);
	return sum;
}

PCLMUL_INLINE uint32_t copy_message(uint32_t crc, uint8_t *dst, const uint8_t *src, size_t len,
				    struct crc_ahead ahead)
{
	__m128i sum = _mm_setzero_si128();
	__m128i lane[LANES];

	if (unlikely(len < BLOCK))
		return crc_kernel_isal.copy(crc, dst, src, len, ahead);

	/* The tail goes first: where it overlaps a whole block, that block's bytes must stay. */
	if (len % BLOCK != 0)
		sum = weigh_tail(take(dst, src, len - BLOCK, true), len);
	lane[0] = take(dst, src, 0, true) ^ _mm_cvtsi32_si128((int)~crc);
	if (len < STRIDE) {
		const uint8_t *weights = crc_weights(len);

		sum ^= weigh(lane[0], weights);
		for (size_t at = BLOCK; at + BLOCK <= len; at += BLOCK)
			sum ^= weigh(take(dst, src, at, true), weights + at);
		return crc_reduce(sum);
	}
#pragma GCC unroll 4
	for (size_t i = 1; i < LANES; i++)
		lane[i] = take(dst, src, i * BLOCK, true);
	return crc_reduce(sum ^ weigh_long(lane, dst, src, len, true, ahead));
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
	return crc_reduce(weigh_long(lane, NULL, start, total, false, NOTHING_AHEAD) ^
			  weigh_tail(load(start + total - BLOCK), total));
}

/* The prefix, IPv4, UDP and the BTH make exactly three blocks. */
PCLMUL_INLINE __m128i weigh_ipv4_head(const uint8_t *start, const uint8_t *weights)
{
	return weigh(head_block(start, icrc_ones[0], 0), weights) ^
	       weigh(head_block(start, icrc_ones[0], 1), weights + BLOCK) ^
	       weigh(head_block(start, icrc_ones[0], 2), weights + 2 * BLOCK);
}

#define WEIGH_BLOCK(index) weigh(load(start + (index)*BLOCK), weights + (index)*BLOCK)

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
	const struct crc_kernel crc_kernel_##isa = CRC_KERNEL("pclmul-" #isa, isa, isa##_copy)

DEFINE_KERNEL(sse, "sse4.2");
DEFINE_KERNEL(avx, "avx");

#endif
