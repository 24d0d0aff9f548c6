/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The CRC kernel for CPUs whose carry-less multiplication is slow beside their loads.
 *
 * x^300 + x^155 + x^117 + x^89 + 1 is a multiple of the polynomial, and so is its 16th power, which
 * has the same terms with each exponent times 16. So a byte can be taken out of a message and added
 * to the four that lie 290, 366, 422 and 600 bytes further on, and the CRC stays the same. That
 * clears all but the last 600 bytes with XORs alone, and only those are multiplied.
 */
#include "crc_kernel.h"

#ifdef __x86_64__

#define NARROW_MULTIPLIER
#include "crc_avx2.h"

enum {
	NEAREST = 290,
	FARTHEST = 600,
	REST = RTE_ALIGN_CEIL(FARTHEST, LINE),
	LEAST = 1536, /* A shorter message is multiplied sooner. */
	MOST = 4096,
};

_Static_assert((int)REST <= CRC_MAX_DISTANCE, "the rest is weighed without folding");

/* What the bytes that were taken out add to the vector at this place among them. */
AVX2_INLINE __m256i carried(const uint8_t *place)
{
	return (load(place - FARTHEST) ^ load(place - 422)) ^
	       (load(place - 366) ^ load(place - NEAREST));
}

AVX2_INLINE void clear(uint8_t *from, size_t len)
{
	__m256i zero = _mm256_setzero_si256();

	__asm__("" : "+x"(zero)); /* keeps the compiler from a slow `rep stos` */
#pragma GCC unroll 20
	for (size_t at = 0; at < len; at += VECTOR)
		_mm256_store_si256((void *)(from + at), zero);
}

/* Continues the CRC over whole lines: more than REST bytes, and at most MOST. */
AVX2_INLINE uint32_t divide(uint32_t crc, uint8_t *dst, const uint8_t *src, size_t len,
			    enum store store, struct crc_ahead ahead)
{
	_Alignas(LINE) uint8_t room[REST + MOST];
	uint8_t *const taken = room + REST;
	const uint8_t *weights = crc_word_weights(REST);
	__m256i start = seed(crc), sum = _mm256_setzero_si256();
	size_t at;

	clear(taken - RTE_ALIGN_CEIL(FARTHEST, VECTOR), FARTHEST);
	clear(taken + len - REST, REST - NEAREST);
	for (at = 0; at < len - REST; at += LINE) {
		const __m256i low = take(dst, src, at, store) ^ start;
		const __m256i high = take(dst, src, at + VECTOR, store);

		prefetch_for(store, ahead, at);
		_mm256_store_si256((void *)(taken + at), low ^ carried(taken + at));
		_mm256_store_si256((void *)(taken + at + VECTOR),
				   high ^ carried(taken + at + VECTOR));
		start = _mm256_setzero_si256();
	}
	for (; at < len; at += LINE, weights += LINE) {
		const __m256i low = take(dst, src, at, store);
		const __m256i high = take(dst, src, at + VECTOR, store);

		prefetch_for(store, ahead, at);
		sum ^= weigh(low ^ carried(taken + at), weights) ^
		       weigh(high ^ carried(taken + at + VECTOR), weights + VECTOR);
	}
	return reduce(sum);
}

static AVX2 uint32_t copy_lines(uint32_t crc, void *dst, const void *src, size_t len,
				struct crc_ahead ahead)
{
	return divide(crc, dst, src, len, STORE_CACHED, ahead);
}

static AVX2 uint32_t stream_lines(uint32_t crc, void *dst, const void *src, size_t len,
				  struct crc_ahead ahead)
{
	return divide(crc, dst, src, len, STORE_STREAMING, ahead);
}

static bool fits(size_t len)
{
	return len >= LEAST && len < MOST + LINE;
}

/*
 * Stores that straddle two lines would cost as much as this kernel saves. These two are out of
 * line, so that short copies do not pay for the registers that they save.
 */
static __rte_noinline uint32_t copy_long(uint32_t crc, void *dst, const void *src, size_t len,
					 struct crc_ahead ahead)
{
	return copy_by_lines(crc_kernel_avx.copy, copy_lines, crc, dst, src, len, ahead);
}

static __rte_noinline uint32_t stream_long(uint32_t crc, void *dst, const void *src, size_t len,
					   struct crc_ahead ahead)
{
	return copy_by_lines(crc_kernel_avx.copy, stream_lines, crc, dst, src, len, ahead);
}

static uint32_t sparse_copy(uint32_t crc, void *dst, const void *src, size_t len,
			    struct crc_ahead ahead)
{
	return (fits(len) ? copy_long : crc_kernel_avx.copy)(crc, dst, src, len, ahead);
}

static uint32_t sparse_stream(uint32_t crc, void *dst, const void *src, size_t len,
			      struct crc_ahead ahead)
{
	return (fits(len) ? stream_long : crc_kernel_avx.stream)(crc, dst, src, len, ahead);
}

static AVX2 uint32_t icrc_long(const uint8_t *ip, size_t len)
{
	const size_t lines = RTE_MIN(RTE_ALIGN_FLOOR(len - ICRC_HEAD, LINE), (size_t)MOST);
	const uint16_t head = (uint16_t)(len - lines);
	uint32_t crc;

	crc_kernel_avx.icrc_burst(&ip, &head, &crc, 1);
	return divide(crc, NULL, ip + head, lines, STORE_NOTHING, NOTHING_AHEAD);
}

static void sparse_icrc_burst(const uint8_t *const ip[], const uint16_t len[], uint32_t crc[],
			      unsigned int n)
{
	icrc_burst_below(ip, len, crc, n, LEAST, icrc_long);
}

static bool sparse_usable(void)
{
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("pclmul");
}

/* Zen 2 multiplies every other cycle. Intel's CPUs since Broadwell do so in each. */
static bool sparse_pays(void)
{
	return __builtin_cpu_is("znver2");
}

const struct crc_kernel crc_kernel_sparse = {"sparse-avx2", sparse_usable, sparse_icrc_burst,
					     sparse_copy,   sparse_stream, sparse_pays};

#endif
