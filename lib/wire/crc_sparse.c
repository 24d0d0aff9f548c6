/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The CRC kernel for CPUs whose carry-less multiplication is slow beside their shifts.
 *
 * x^362 + x^202 + x^201 + x^170 + x^151 + 1 is a multiple of the polynomial, and so is its 8th
 * power, which has the same terms with each exponent times 8. So a byte can be taken out of a
 * message and added to the five that lie 160, 161, 192, 211 and 362 bytes further on, and the CRC
 * stays the same. That clears all but the last 362 bytes, and only those are multiplied.
 *
 * This multiple was chosen for its few shifts, as two of its distances are whole vectors, and
 * because what is on its way fits in registers.
 */
#include "crc_kernel.h"

#ifdef __x86_64__

#define NARROW_MULTIPLIER
#include "crc_avx2.h"

enum {
	FARTHEST = 362,
	REST = RTE_ALIGN_CEIL(FARTHEST, LINE),
	RING = REST / VECTOR,
	HALF = VECTOR / 2,
	LEAST = 576, /* A shorter message is multiplied sooner. */
};

_Static_assert(REST + LINE <= (int)CRC_MAX_DISTANCE, "the rest is weighed without folding");
_Static_assert(FARTHEST / VECTOR == RING - 1, "the farthest bytes take the slot that falls free");

/*
 * What is due to each of the next vectors. The slot before them has the vector last taken out.
 * Every index is a constant once the loops are unrolled, so the slots are registers.
 */
struct ring {
	__m256i slot[RING];
};

AVX2_INLINE __m256i *slot(struct ring *ring, size_t index)
{
	return &ring->slot[index % RING];
}

/* Left to itself, the compiler regroups the sums and runs out of registers. */
AVX2_INLINE void set(__m256i *to, __m256i value)
{
	__asm__ volatile("" : "+x"(value));
	*to = value;
}

AVX2_INLINE void add(__m256i *to, __m256i value)
{
	set(to, *to ^ value);
}

/* Takes out the vector in this slot. Each shift also brings the end of the vector before it. */
AVX2_INLINE void spread(struct ring *ring, size_t index)
{
	const __m256i now = *slot(ring, index), last = *slot(ring, index + RING - 1);
	const __m256i between = _mm256_permute2x128_si256(last, now, 0x21);

	add(slot(ring, index + 160 / VECTOR), now);
	add(slot(ring, index + 161 / VECTOR), _mm256_alignr_epi8(now, between, HALF - 161 % VECTOR));
	add(slot(ring, index + 192 / VECTOR), now);
	add(slot(ring, index + 211 / VECTOR),
	    _mm256_alignr_epi8(between, last, VECTOR - 211 % VECTOR));
	set(slot(ring, index + FARTHEST / VECTOR),
	    _mm256_alignr_epi8(now, between, HALF - FARTHEST % VECTOR));
}

AVX2_INLINE void spread_line(struct ring *ring, size_t index, uint8_t *dst, const uint8_t *src,
			     size_t at, enum store store, struct crc_ahead ahead)
{
	prefetch_for(store, ahead, at);
	add(slot(ring, index), take(dst, src, at, store));
	add(slot(ring, index + 1), take(dst, src, at + VECTOR, store));
	spread(ring, index);
	spread(ring, index + 1);
}

AVX2_INLINE void turn_by_line(struct ring *ring)
{
	struct ring before = *ring;

#pragma GCC unroll 12
	for (size_t i = 0; i < RING; i++)
		ring->slot[i] = *slot(&before, i + LINE / VECTOR);
}

/* The CRC of a message of REST bytes or more, with `first` and `second` added to its first line. */
AVX2_INLINE uint32_t divide(__m256i first, __m256i second, uint8_t *dst, const uint8_t *src,
			    size_t len, enum store store, struct crc_ahead ahead)
{
	const size_t end = RTE_ALIGN_FLOOR(len, LINE) - REST;
	const uint8_t *weights = crc_weights(len - end);
	struct ring ring = {{first, second}};
	size_t at = 0;

	for (; at + REST <= end; at += REST) {
#pragma GCC unroll 6
		for (size_t i = 0; i < RING; i += LINE / VECTOR)
			spread_line(&ring, i, dst, src, at + i * VECTOR, store, ahead);
	}
	for (; at < end; at += LINE) {
		spread_line(&ring, 0, dst, src, at, store, ahead);
		turn_by_line(&ring);
	}

	const __m256i due = ring.slot[0];
	__m256i sum = weigh_tail(dst, src, len, store);

	/* Nothing more is taken out, but the end of the last vector has yet to be shifted in. */
	ring.slot[0] = _mm256_setzero_si256();
	spread(&ring, 0);
	ring.slot[0] = due;
#pragma GCC unroll 12
	for (size_t i = 0; i < RING; i++, at += VECTOR, weights += VECTOR) {
		if (i % (LINE / VECTOR) == 0)
			prefetch_for(store, ahead, at);
		sum ^= weigh(ring.slot[i] ^ take(dst, src, at, store), weights);
	}
	return reduce(sum ^ weigh_rest(weights, dst, src, at, len, store));
}

static AVX2 __rte_noinline uint32_t copy_long(uint32_t crc, void *dst, const void *src, size_t len,
					      struct crc_ahead ahead)
{
	return divide(seed(crc), _mm256_setzero_si256(), dst, src, len, STORE_CACHED, ahead);
}

static AVX2 uint32_t stream_lines(uint32_t crc, void *dst, const void *src, size_t len,
				  struct crc_ahead ahead)
{
	return divide(seed(crc), _mm256_setzero_si256(), dst, src, RTE_ALIGN_FLOOR(len, LINE),
		      STORE_STREAMING, ahead);
}

/* Out of line, so that short copies do not pay for the registers that it saves. */
static __rte_noinline uint32_t stream_long(uint32_t crc, void *dst, const void *src, size_t len,
					   struct crc_ahead ahead)
{
	return copy_by_lines(crc_kernel_avx.copy, stream_lines, crc, dst, src, len, ahead);
}

static uint32_t sparse_copy(uint32_t crc, void *dst, const void *src, size_t len,
			    struct crc_ahead ahead)
{
	return (len < LEAST ? crc_kernel_avx.copy : copy_long)(crc, dst, src, len, ahead);
}

static uint32_t sparse_stream(uint32_t crc, void *dst, const void *src, size_t len,
			      struct crc_ahead ahead)
{
	return (len < LEAST ? crc_kernel_avx.stream : stream_long)(crc, dst, src, len, ahead);
}

static AVX2 uint32_t icrc_long(const uint8_t *ip, size_t len)
{
	const uint8_t *start = ip - ICRC_PREFIX, *ones = icrc_ones[icrc_is_ipv6(ip)];

	/* Adding the ones that a variant field lacks makes it all ones. */
	return divide((~load(start) & load(ones)) ^ seed(0),
		      ~load(start + VECTOR) & load(ones + VECTOR), NULL, start, len + ICRC_PREFIX,
		      STORE_NOTHING, NOTHING_AHEAD);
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
