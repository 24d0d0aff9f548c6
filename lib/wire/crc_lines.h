/* SPDX-License-Identifier: BSD-3-Clause */
/* The stores of crc_stream() with no CRC, for the lines of a frame before and after a payload. */
#ifndef FERRULE_WIRE_CRC_LINES_H
#define FERRULE_WIRE_CRC_LINES_H

#include <stdint.h>
#include <string.h>

#include <rte_common.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* Copies one cache line to `dst`, which begins one. */
static inline void stream_line(uint8_t *dst, const uint8_t *src)
{
#ifdef __x86_64__
	for (size_t at = 0; at < RTE_CACHE_LINE_MIN_SIZE; at += sizeof(__m128i))
		_mm_stream_si128((void *)(dst + at), _mm_loadu_si128((const void *)(src + at)));
#else
	memcpy(dst, src, RTE_CACHE_LINE_MIN_SIZE);
#endif
}

#endif
