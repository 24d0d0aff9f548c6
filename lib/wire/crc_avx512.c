/* SPDX-License-Identifier: BSD-3-Clause */
/* The CRC kernel on 64-byte VPCLMULQDQ. Masked loads and stores deal with every odd length. */
#include "crc_kernel.h"

#ifdef __x86_64__

#include "crc_avx512.h"

AVX512_INLINE __m512i weigh_long(__m512i first, uint8_t *dst, const uint8_t *src, size_t len,
				 enum store store, struct crc_ahead ahead)
{
	const struct fold fold =
		fold_strides(first, crc_fold_weights(STRIDE), dst, src, len, store, ahead);

	return weigh_fold(&fold, crc_weights(len - fold.at + STRIDE), dst, src, len, store);
}

/* Out of line, so that a burst of short frames is short code. */
static __rte_noinline AVX512 __m512i weigh_long_frame(__m512i first, const uint8_t *src, size_t len)
{
	return weigh_long(first, NULL, src, len, STORE_NOTHING, NOTHING_AHEAD);
}

/* Weighs a message longer than one vector, given the first. */
AVX512_INLINE __m512i weigh_message(__m512i first, uint8_t *dst, const uint8_t *src, size_t len,
				    enum store store, struct crc_ahead ahead)
{
	const uint8_t *weights;

	if (unlikely(len > CRC_MAX_DISTANCE))
		return store == STORE_NOTHING ? weigh_long_frame(first, src, len)
					      : weigh_long(first, dst, src, len, store, ahead);
	weights = crc_weights(len);
	return weigh_rest(weigh(first, weights, _mm512_setzero_si512()), weights + VECTOR, dst, src,
			  VECTOR, len, store);
}

static AVX512 uint32_t avx512_copy(uint32_t crc, void *dst, const void *src, size_t len,
				   struct crc_ahead ahead)
{
	if (len > VECTOR)
		return reduce(weigh_message(take(dst, src, 0, STORE_CACHED) ^ seed(crc), dst, src,
					    len, STORE_CACHED, ahead));
	return reduce(weigh(take_last(dst, src, 0, len, STORE_CACHED) ^ seed(crc), crc_weights(len),
			    _mm512_setzero_si512()));
}

static AVX512 uint32_t avx512_stream(uint32_t crc, void *dst, const void *src, size_t len,
				     struct crc_ahead ahead)
{
	const size_t head = -(uintptr_t)dst % VECTOR;

	if (len <= head + VECTOR)
		return avx512_copy(crc, dst, src, len, ahead);
	if (head)
		crc = avx512_copy(crc, dst, src, head, ahead);

	uint8_t *to = (uint8_t *)dst + head;
	const uint8_t *from = (const uint8_t *)src + head;

	return reduce(weigh_message(take(to, from, 0, STORE_STREAMING) ^ seed(crc), to, from,
				    len - head, STORE_STREAMING, ahead));
}

AVX512_INLINE __m512i mask_head(__m512i head, const uint8_t *ip)
{
	/* A CRC starts by inverting the first four bytes. */
	return (head | _mm512_load_si512(icrc_ones[icrc_is_ipv6(ip)])) ^ seed(0);
}

AVX512_INLINE __m512i weigh_frame(const uint8_t *ip, size_t len)
{
	const uint8_t *start = ip - ICRC_PREFIX;
	size_t total = len + ICRC_PREFIX;

	if (total > VECTOR)
		return weigh_message(mask_head(take(NULL, start, 0, STORE_NOTHING), ip), NULL,
				     start, total, STORE_NOTHING, NOTHING_AHEAD);
	return weigh(mask_head(take_last(NULL, start, 0, total, STORE_NOTHING), ip),
		     crc_weights(total), _mm512_setzero_si512());
}

/* crc_reduce() for four sums at once, one in each quarter. */
AVX512_INLINE __m128i reduce_four(__m512i sums)
{
	const __m512i constants = _mm512_broadcast_i32x4(crc_barrett_constants());
	__m512i quotients = _mm512_clmulepi64_epi128(sums, constants, 0x00);
	__m512i multiples = _mm512_clmulepi64_epi128(quotients, constants, 0x10);

	return four_results(~(sums ^ multiples));
}

static AVX512 void avx512_icrc_burst(const uint8_t *const ip[], const uint16_t len[],
				     uint32_t crc[], unsigned int n)
{
	size_t i = 0;

	for (; i + 4 <= n; i += 4) {
		__m512i sums[4];

#pragma GCC unroll 4
		for (size_t k = 0; k < 4; k++)
			sums[k] = weigh_frame(ip[i + k], len[i + k]);
		_mm_storeu_si128((__m128i_u *)&crc[i], reduce_four(add_lanes_of_four(sums)));
	}
	for (; i < n; i++)
		crc[i] = reduce(weigh_frame(ip[i], len[i]));
}

static bool avx512_usable(void)
{
	return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
	       __builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("bmi2");
}

const struct crc_kernel crc_kernel_avx512 = CRC_KERNEL("vpclmulqdq-avx512", avx512, avx512_stream);

#endif
