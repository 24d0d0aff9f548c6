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
 * because the bytes that are due to later vectors about fit in the registers.
 */
#include "crc_kernel.h"

#ifdef __x86_64__

#define NARROW_MULTIPLIER
#include "crc_avx2.h"

enum {
	FARTHEST = 362,
	REST = RTE_ALIGN_CEIL(FARTHEST, LINE),
	SLOTS = REST / VECTOR,
	PER_LINE = LINE / VECTOR,
	HALF = VECTOR / 2,
	LEAST = 640, /* A shorter message is faster to multiply whole. */
};

_Static_assert(REST + LINE <= (int)CRC_MAX_DISTANCE, "the rest is weighed without folding");
_Static_assert(FARTHEST / VECTOR == SLOTS - 1, "the farthest bytes take the slot that falls free");
_Static_assert(LEAST >= REST + 3 * LINE, "a line is taken out even of a copy that has edges");

/*
 * The next vectors, as far as they are known: the first line's have the message's bytes in them,
 * and the others only what is due to them. The slot before them has the vector last taken out.
 * Every index is a constant once the loops are unrolled, so the slots can be registers.
 */
struct ring {
	__m256i slot[SLOTS];
	__m256i between; /* Straddles the last vector and the next. It is slow, so is made early. */
};

/* Where the message goes on. */
struct pass {
	uint8_t *dst;
	const uint8_t *src;
	struct crc_ahead ahead;
	enum store store;
};

/* The compiler would keep a pointer for each line of a round, on the stack. */
AVX2_INLINE void advance(struct pass *pass, size_t bytes)
{
	pass->src += bytes;
	__asm__("" : "+r"(pass->src));
	if (pass->store == STORE_NOTHING)
		return;
	pass->dst += bytes;
	pass->ahead.dst = RTE_PTR_ADD(pass->ahead.dst, bytes);
	pass->ahead.src = RTE_PTR_ADD(pass->ahead.src, bytes);
	__asm__("" : "+r"(pass->dst), "+r"(pass->ahead.dst), "+r"(pass->ahead.src));
}

AVX2_INLINE __m256i take_at(const struct pass *pass, size_t at)
{
	return take(pass->dst, pass->src, at, pass->store);
}

AVX2_INLINE __m256i *slot(struct ring *ring, size_t index)
{
	return &ring->slot[index % SLOTS];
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

AVX2_INLINE __m256i straddle(__m256i earlier, __m256i later)
{
	return _mm256_permute2x128_si256(earlier, later, 0x21);
}

/* Takes out the vector in this slot. Each shift also brings the end of the vector before it. */
AVX2_INLINE void spread(struct ring *ring, size_t index)
{
	const __m256i last = *slot(ring, index + SLOTS - 1), between = ring->between;
	const __m256i now = *slot(ring, index);

	set(&ring->between, straddle(now, *slot(ring, index + 1)));
	add(slot(ring, index + 160 / VECTOR), now);
	add(slot(ring, index + 161 / VECTOR),
	    _mm256_alignr_epi8(now, between, HALF - 161 % VECTOR));
	add(slot(ring, index + 192 / VECTOR), now);
	add(slot(ring, index + 211 / VECTOR),
	    _mm256_alignr_epi8(between, last, VECTOR - 211 % VECTOR));
	set(slot(ring, index + FARTHEST / VECTOR),
	    _mm256_alignr_epi8(now, between, HALF - FARTHEST % VECTOR));
}

/* Takes out the line at `at`, which begins in this slot, and reads the one after it. */
AVX2_INLINE void spread_line(struct ring *ring, size_t index, const struct pass *pass, size_t at)
{
	prefetch_for(pass->store, pass->ahead, at);
	add(slot(ring, index + PER_LINE), take_at(pass, at + LINE));
	spread(ring, index);
	add(slot(ring, index + PER_LINE + 1), take_at(pass, at + LINE + VECTOR));
	spread(ring, index + 1);
}

/* Weighs the last `len` bytes, which begin in the first slot and may reach beyond the last. */
AVX2_INLINE __m256i weigh_ring(struct ring *ring, const struct pass *pass, size_t len)
{
	const uint8_t *weights = crc_weights(len);
	const __m256i first = ring->slot[0];
	__m256i sum = weigh_tail(pass->dst, pass->src, len, pass->store);

	/* Nothing more is taken out, but the end of the last vector has yet to be shifted in. */
	ring->slot[0] = _mm256_setzero_si256();
	ring->between = straddle(ring->slot[SLOTS - 1], ring->slot[0]);
	spread(ring, 0);
	ring->slot[0] = first;
#pragma GCC unroll 12
	for (size_t i = 0; i < SLOTS; i++) {
		if (i % PER_LINE == 0)
			prefetch_for(pass->store, pass->ahead, i * VECTOR);
		if (i >= PER_LINE)
			ring->slot[i] ^= take_at(pass, i * VECTOR);
		sum ^= weigh(ring->slot[i], weights + i * VECTOR);
	}
	return sum ^ weigh_rest(weights + REST, pass->dst, pass->src, REST, len, pass->store);
}

/* The CRC of a message that has REST bytes or more after its first line, given that line. */
AVX2_INLINE uint32_t divide(__m256i first, __m256i second, struct pass pass, size_t len)
{
	const size_t taken = RTE_ALIGN_FLOOR(len, LINE) - REST;
	const uint8_t *const end = pass.src + taken;
	/* The first round starts in the slot from which it comes out even. */
	const size_t entry = (REST - taken % REST) % REST / VECTOR;
	struct ring ring = {.between = straddle(_mm256_setzero_si256(), first)};

#pragma GCC unroll 6
	for (size_t i = 0; i < SLOTS; i += PER_LINE) {
		if (i == entry) {
			ring.slot[i] = first;
			ring.slot[i + 1] = second;
		}
		if (i >= entry) {
			spread_line(&ring, i, &pass, 0);
			advance(&pass, LINE);
		}
	}
	for (; pass.src != end; advance(&pass, REST)) {
#pragma GCC unroll 6
		for (size_t i = 0; i < SLOTS; i += PER_LINE)
			spread_line(&ring, i, &pass, i * VECTOR);
	}
	return reduce(weigh_ring(&ring, &pass, len - taken));
}

AVX2_INLINE uint32_t divide_copying(uint32_t crc, struct pass pass, size_t len)
{
	const __m256i first = take_at(&pass, 0) ^ seed(crc);

	return divide(first, take_at(&pass, VECTOR), pass, len);
}

static AVX2 uint32_t copy_long(uint32_t crc, void *dst, const void *src, size_t len,
			       struct crc_ahead ahead)
{
	return divide_copying(crc, (struct pass){dst, src, ahead, STORE_CACHED}, len);
}

static AVX2 uint32_t stream_lines(uint32_t crc, void *dst, const void *src, size_t len,
				  struct crc_ahead ahead)
{
	return divide_copying(crc, (struct pass){dst, src, ahead, STORE_STREAMING},
			      RTE_ALIGN_FLOOR(len, LINE));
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

	return divide((load(start) | load(ones)) ^ seed(0),
		      load(start + VECTOR) | load(ones + VECTOR),
		      (struct pass){.src = start, .store = STORE_NOTHING}, len + ICRC_PREFIX);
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
