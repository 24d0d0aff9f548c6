/* SPDX-License-Identifier: BSD-3-Clause */
/* Chooses the CRC kernel and builds its tables; the portable kernel, on ISA-L. */
#include "crc.h"

#include <string.h>

#include <isa-l/crc.h>
#include <rte_common.h>

#include "crc_kernel.h"

#define PREFIX_ONES 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff
#define IP(offset) (ICRC_PREFIX + (offset))

_Alignas(ICRC_HEAD) const uint8_t icrc_ones[2][ICRC_HEAD] = {
	{
		PREFIX_ONES, [IP(1)] = 0xff,	  /* type of service */
		[IP(8)] = 0xff,			  /* time to live */
		[IP(10)] = 0xff,		  /* header checksum */
		[IP(11)] = 0xff, [IP(26)] = 0xff, /* UDP checksum */
		[IP(27)] = 0xff, [IP(32)] = 0xff, /* FECN, BECN and reserved bits of the BTH */
	},
	{
		PREFIX_ONES, [IP(0)] = 0x0f, /* traffic class and flow label */
		[IP(1)] = 0xff, [IP(2)] = 0xff, [IP(3)] = 0xff, [IP(7)] = 0xff, /* hop limit */
		[IP(46)] = 0xff,						/* UDP checksum */
		[IP(47)] = 0xff, [IP(52)] = 0xff, /* FECN, BECN and reserved bits of the BTH */
	},
};

_Alignas(64) uint64_t crc_weight_table[8 * CRC_WEIGHTS_PER_ROW];

struct crc_gfni_fold crc_gfni_fold;

static bool isal_usable(void)
{
	return true;
}

static uint32_t isal_extend(uint32_t crc, const void *data, size_t len)
{
	return crc32_gzip_refl(crc, data, len);
}

static uint32_t isal_copy(uint32_t crc, void *dst, const void *src, size_t len)
{
	return isal_extend(crc, memcpy(dst, src, len), len);
}

static uint32_t isal_icrc(const uint8_t *ip, uint32_t len)
{
	const uint8_t *ones = icrc_ones[icrc_is_ipv6(ip)];
	const uint8_t *start = ip - ICRC_PREFIX;
	size_t total = (size_t)len + ICRC_PREFIX;
	size_t head_len = total < ICRC_HEAD ? total : ICRC_HEAD;
	uint8_t head[ICRC_HEAD];

	for (size_t i = 0; i < head_len; i++)
		head[i] = start[i] | ones[i];
	return isal_extend(isal_extend(0, head, head_len), start + head_len, total - head_len);
}

static void isal_icrc_burst(const uint8_t *const ip[], const uint16_t len[], uint32_t crc[],
			    unsigned int n)
{
	for (unsigned int i = 0; i < n; i++)
		crc[i] = isal_icrc(ip[i], len[i]);
}

const struct crc_kernel crc_kernel_isal = CRC_KERNEL("isa-l", isal);

const struct crc_kernel *const crc_kernels[] = {
#ifdef __x86_64__
	&crc_kernel_gfni, &crc_kernel_avx512,
	&crc_kernel_avx2, &crc_kernel_avx,
	&crc_kernel_sse,
#endif
	&crc_kernel_isal, NULL,
};

static struct crc_kernel kernel;

/* value * x^exponent modulo P, bit-reflected. P has a constant term, so x has an inverse. */
static uint32_t times_power_of_x(uint32_t value, int exponent)
{
	for (; exponent > 0; exponent--)
		value = (value >> 1) ^ (value & 1 ? (uint32_t)(CRC_POLYNOMIAL >> 1) : 0);
	for (; exponent < 0; exponent++)
		value = (value << 1) ^ (value >> 31 ? (uint32_t)CRC_POLYNOMIAL : 0);
	return value;
}

/*
 * A word that starts d bytes before the end weighs x^(8d - 33): x^(8d - 64) for its place and
 * x^32 for the CRC, less the x that a carry-less product of reflected values gains.
 */
static void build_weights(void)
{
	const uint32_t one = 1U << 31;
	uint32_t weight = times_power_of_x(one, 8 * CRC_MAX_DISTANCE - 33);

	for (size_t back = 0; back < RTE_DIM(crc_weight_table); back++) {
		crc_weight_table[back % 8 * CRC_WEIGHTS_PER_ROW + back / 8] = weight;
		weight = times_power_of_x(weight, -8);
	}
}

/* What one of the 32 bits in the GFNI lanes is worth, when it lies so many strides earlier. */
static uint32_t lane_bit_value(unsigned int bit, int strides)
{
	int vectors = strides * CRC_WIDE_LANES - (int)crc_gfni_lane(bit / 8);

	return times_power_of_x(1U << bit % 8, vectors * 64 * 8);
}

/* Gaussian elimination: a row is a value in its low half, and the bits that add up to it above. */
static uint64_t eliminate(const uint64_t pivots[32], uint64_t row)
{
	while ((uint32_t)row != 0 && pivots[__builtin_ctzll(row)] != 0)
		row ^= pivots[__builtin_ctzll(row)];
	return row;
}

static void build_gfni_fold(void)
{
	uint64_t pivots[32] = {0};

	for (unsigned int bit = 0; bit < 32; bit++) {
		uint64_t row =
			eliminate(pivots, lane_bit_value(bit, 0) | UINT64_C(1) << (32 + bit));

		pivots[__builtin_ctzll(row)] = row;
	}
	for (unsigned int from = 0; from < 32; from++) {
		uint64_t bits = eliminate(pivots, lane_bit_value(from, 1)) >> 32;

		/* GFNI takes the row for output bit i from byte 7 - i of the matrix. */
		for (unsigned int to = 0; to < 32; to++)
			crc_gfni_fold.matrices[to / 8][from / 8] |=
				(bits >> to & 1) << (8 * (7 - to % 8) + from % 8);
	}
}

RTE_INIT(crc_init)
{
	const struct crc_kernel *const *candidate = crc_kernels;

#ifdef __x86_64__
	__builtin_cpu_init();
#endif
	build_weights();
	build_gfni_fold();
	while (!(*candidate)->usable())
		candidate++;
	kernel = **candidate;
}

uint32_t icrc_compute(const uint8_t *ip, uint32_t len)
{
	return kernel.icrc(ip, len);
}

void icrc_compute_burst(const uint8_t *const ip[], const uint16_t len[], uint32_t crc[],
			unsigned int n)
{
	kernel.icrc_burst(ip, len, crc, n);
}

uint32_t crc_copy(uint32_t crc, void *dst, const void *src, size_t len)
{
	return kernel.copy(crc, dst, src, len);
}

uint32_t crc_extend(uint32_t crc, const void *data, size_t len)
{
	return kernel.extend(crc, data, len);
}

const char *crc_kernel_name(void)
{
	return kernel.name;
}
