/* SPDX-License-Identifier: BSD-3-Clause */
/* What the x86 CRC kernels share, whatever their vectors. */
#ifndef FERRULE_WIRE_CRC_X86_H
#define FERRULE_WIRE_CRC_X86_H

#include <immintrin.h>

#include "crc_kernel.h"

/* Inlined code takes the encoding of its caller, so one source serves SSE, AVX and AVX-512. */
#define PCLMUL_INLINE static inline __attribute__((always_inline, target("pclmul,sse4.2")))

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
