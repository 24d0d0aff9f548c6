/* SPDX-License-Identifier: BSD-3-Clause */
/* What the x86 CRC kernels share, whatever their vectors. */
#ifndef FERRULE_WIRE_CRC_X86_H
#define FERRULE_WIRE_CRC_X86_H

#include <immintrin.h>

#include "crc_kernel.h"

/* Inlined code takes the encoding of its caller, so one source serves SSE, AVX and AVX-512. */
#define PCLMUL_INLINE static inline __attribute__((always_inline, target("pclmul,sse4.2")))

enum {
	LINE = 64
};

enum store {
	STORE_NOTHING,
	STORE_CACHED,
	STORE_STREAMING
};

/* For the next copy's line at `at`. A line that will be streamed is not worth fetching. */
static inline __attribute__((always_inline)) void prefetch_for(enum store store,
							       struct crc_ahead ahead, size_t at)
{
	if (store == STORE_CACHED)
		prefetch_ahead(ahead, at);
	else if (store == STORE_STREAMING)
		__builtin_prefetch(RTE_PTR_ADD(ahead.src, at));
}

/*
 * Gives `lines` the whole cache lines of dst, and `edges` what lies before and after them. Only
 * whole lines are streamed: a part of one would cost memory a read as well.
 */
static inline __attribute__((always_inline)) uint32_t
copy_by_lines(crc_copy_fn *edges, crc_copy_fn *lines, uint32_t crc, uint8_t *dst,
	      const uint8_t *src, size_t len, struct crc_ahead ahead)
{
	const size_t head = -(uintptr_t)dst % LINE;

	if (len < head + LINE)
		return edges(crc, dst, src, len, ahead);

	const size_t end = head + RTE_ALIGN_FLOOR(len - head, LINE);

	if (head)
		crc = edges(crc, dst, src, head, ahead);
	crc = lines(crc, dst + head, src + head, end - head, ahead);
	return end == len ? crc : edges(crc, dst + end, src + end, len - end, ahead);
}

/* Each weight has a load of its own, which AVX merges into the multiplication. */
PCLMUL_INLINE __m128i weigh_block(__m128i block, const uint8_t *weights)
{
	__asm__("" : "+x"(block));
	return _mm_clmulepi64_si128(block, _mm_loadu_si128((const __m128i_u *)weights), 0x00) ^
	       _mm_clmulepi64_si128(block, _mm_loadu_si128((const __m128i_u *)(weights + 8)), 0x01);
}

/* The AVX kernel's burst, which leaves each frame of `least` bytes or more to `icrc_long`. */
__attribute__((visibility("hidden"))) void
icrc_burst_below(const uint8_t *const ip[], const uint16_t len[], uint32_t crc[], unsigned int n,
		 size_t least, uint32_t (*icrc_long)(const uint8_t *ip, size_t len));

PCLMUL_INLINE __m128i crc_barrett_constants(void)
{
	return _mm_set_epi64x(CRC_POLYNOMIAL, (long long)CRC_BARRETT_QUOTIENT);
}

/* Turns the 96-bit sum of a message's weighted words into its CRC. */
PCLMUL_INLINE uint32_t crc_reduce(__m128i sum)
{
	__m128i quotient = _mm_clmulepi64_si128(sum, crc_barrett_constants(), 0x00);
	__m128i multiple = _mm_clmulepi64_si128(quotient, crc_barrett_constants(), 0x10);

	return ~(uint32_t)_mm_extract_epi32(sum ^ multiple, 2);
}

#endif
