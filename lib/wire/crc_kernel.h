/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a CRC kernel provides, and the constants that the kernels share.
 *
 * A CRC is the message times x^32, modulo the polynomial P. That is linear, so each 8-byte word
 * can be multiplied on its own by a weight, the power of x for its distance from the end, reduced
 * to 32 bits. The products add up to 96 bits, which one Barrett reduction turns into the CRC.
 * No product waits for another. Long messages are first folded down to their last few vectors.
 */
#ifndef FERRULE_WIRE_CRC_KERNEL_H
#define FERRULE_WIRE_CRC_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_common.h>

#include "crc.h"

typedef __typeof__(crc_copy) crc_copy_fn;

/* The members are the calls of crc.h. */
struct crc_kernel {
	const char *name;
	bool (*usable)(void);
	void (*icrc_burst)(const uint8_t *const ip[], const uint16_t len[], uint32_t crc[],
			   unsigned int n);
	crc_copy_fn *copy, *stream;
	bool (*pays)(void); /* If it is faster than the next kernel on only some CPUs. */
};

/* A kernel whose other functions are named PREFIX_member. */
#define CRC_KERNEL(name, prefix, stream)                                                \
	{                                                                               \
		name, prefix##_usable, prefix##_icrc_burst, prefix##_copy, stream, NULL \
	}

/* The tables are reached on every call, so spare them the global offset table. */
#pragma GCC visibility push(hidden)

extern const struct crc_kernel crc_kernel_avx512, crc_kernel_avx2, crc_kernel_sparse;
extern const struct crc_kernel crc_kernel_avx, crc_kernel_sse, crc_kernel_isal;

/* Fastest first; ends with NULL. */
extern const struct crc_kernel *const crc_kernels[];

enum {
	ICRC_PREFIX = 8, /* bytes of ones that stand for InfiniBand's local route header */
	ICRC_HEAD = 64,	 /* the prefix and every variant field lie within this many bytes */
	CRC_MAX_DISTANCE = 640,
	CRC_WEIGHTS_PER_ROW = CRC_MAX_DISTANCE / 8 + 8,
};

/* Ones over the prefix and the variant fields: [0] for IPv4, [1] for IPv6. */
extern const uint8_t icrc_ones[2][ICRC_HEAD];

/* A row for each distance modulo 8, so that the weights of adjacent words are adjacent. */
extern uint64_t crc_weight_table[8 * CRC_WEIGHTS_PER_ROW];

#pragma GCC visibility pop

/* floor(x^95 / P) and P, bit-reflected, for the Barrett reduction. */
#define CRC_BARRETT_QUOTIENT 0xb4e5b025f7011641ULL
#define CRC_POLYNOMIAL 0x1db710641ULL

#define NOTHING_AHEAD ((struct crc_ahead){0})

static inline __attribute__((always_inline)) void prefetch_ahead(struct crc_ahead ahead, size_t at)
{
	__builtin_prefetch(RTE_PTR_ADD(ahead.dst, at), 1);
	__builtin_prefetch(RTE_PTR_ADD(ahead.src, at));
}

static inline bool icrc_is_ipv6(const uint8_t *ip)
{
	return (ip[0] & 0x20) != 0;
}

/* crc_weights() for a distance that is a multiple of 8. */
static inline const uint8_t *crc_word_weights(size_t distance)
{
	return (const uint8_t *)crc_weight_table + CRC_MAX_DISTANCE - distance;
}

/*
 * The weights, 8 bytes each, for the words from `distance` bytes before the end of a message.
 * Those of up to 7 words past the end follow, so a last vector can be padded with zeros.
 */
static inline const uint8_t *crc_weights(size_t distance)
{
	size_t row = -distance % 8;

	return crc_word_weights(distance + row) + row * CRC_WEIGHTS_PER_ROW * sizeof(uint64_t);
}

/* The two weights that move a 16-byte block `stride` bytes further on. */
static inline const uint8_t *crc_fold_weights(size_t stride)
{
	return crc_weights(stride + 8);
}

#endif
