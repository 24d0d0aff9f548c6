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

static bool isal_usable(void)
{
	return true;
}

static uint32_t isal_copy(uint32_t crc, void *dst, const void *src, size_t len,
			  struct crc_ahead ahead)
{
	memcpy(dst, src, len);
	for (size_t at = 0; at < len; at += RTE_CACHE_LINE_SIZE)
		prefetch_ahead(ahead, at);
	return crc32_gzip_refl(crc, dst, len);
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
	return crc32_gzip_refl(crc32_gzip_refl(0, head, head_len), start + head_len,
			       total - head_len);
}

static void isal_icrc_burst(const uint8_t *const ip[], const uint16_t len[], uint32_t crc[],
			    unsigned int n)
{
	for (unsigned int i = 0; i < n; i++)
		crc[i] = isal_icrc(ip[i], len[i]);
}

const struct crc_kernel crc_kernel_isal = CRC_KERNEL("isa-l", isal, isal_copy);

const struct crc_kernel *const crc_kernels[] = {
#ifdef __x86_64__
	&crc_kernel_avx512, &crc_kernel_avx2,
	&crc_kernel_sparse, &crc_kernel_avx,
	&crc_kernel_sse,
#endif
	&crc_kernel_isal,   NULL,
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

RTE_INIT(crc_init)
{
	const struct crc_kernel *const *candidate = crc_kernels;

#ifdef __x86_64__
	__builtin_cpu_init();
#endif
	build_weights();
	while (!(*candidate)->usable() || ((*candidate)->pays && !(*candidate)->pays()))
		candidate++;
	kernel = **candidate;
}

void icrc_compute_burst(const uint8_t *const ip[], const uint16_t len[], uint32_t crc[],
			unsigned int n)
{
	kernel.icrc_burst(ip, len, crc, n);
}

uint32_t crc_copy(uint32_t crc, void *dst, const void *src, size_t len, struct crc_ahead ahead)
{
	return kernel.copy(crc, dst, src, len, ahead);
}

uint32_t crc_stream(uint32_t crc, void *dst, const void *src, size_t len, struct crc_ahead ahead)
{
	return kernel.stream(crc, dst, src, len, ahead);
}

const char *crc_kernel_name(void)
{
	return kernel.name;
}
