/* SPDX-License-Identifier: BSD-3-Clause */
/* The CRC kernel on 32-byte VPCLMULQDQ, for CPUs that have it without AVX-512. */
#include "crc_kernel.h"

#ifdef __x86_64__

#include "crc_avx2.h"

AVX2_INLINE __m256i weigh_long(__m256i first, __m256i second, uint8_t *dst, const uint8_t *src,
			       size_t len, enum store store, struct crc_ahead ahead)
{
	struct fold fold = fold_from(first, second, dst, src, store);
	size_t at;

	for (at = STRIDE; at + STRIDE <= len; at += STRIDE)
		fold_stride(&fold, dst, src, at, store, ahead);
	return weigh_fold(&fold, dst, src, at, len, store);
}

/* Weighs the whole vectors of a message that has at least two, given those two. */
AVX2_INLINE __m256i weigh_vectors(__m256i first, __m256i second, uint8_t *dst, const uint8_t *src,
				  size_t len, enum store store, struct crc_ahead ahead)
{
	const uint8_t *weights;

	if (unlikely(len > 2 * (size_t)STRIDE))
		return weigh_long(first, second, dst, src, len, store, ahead);
	weights = crc_weights(len);
	return multiply(first, load(weights)) ^ multiply(second, load(weights + VECTOR)) ^
	       weigh_rest(weights + LINE, dst, src, LINE, len, store);
}

static AVX2 uint32_t avx2_copy(uint32_t crc, void *dst, const void *src, size_t len,
			       struct crc_ahead ahead)
{
	if (len < LINE)
		return crc_kernel_avx.copy(crc, dst, src, len, ahead);

	__m256i tail = weigh_tail(dst, src, len, STORE_CACHED);
	__m256i first = take(dst, src, 0, STORE_CACHED) ^ seed(crc);
	__m256i second = take(dst, src, VECTOR, STORE_CACHED);

	return reduce(tail ^ weigh_vectors(first, second, dst, src, len, STORE_CACHED, ahead));
}

static AVX2 uint32_t stream_lines(uint32_t crc, void *dst, const void *src, size_t len,
				  struct crc_ahead ahead)
{
	__m256i first = take(dst, src, 0, STORE_STREAMING) ^ seed(crc);
	__m256i second = take(dst, src, VECTOR, STORE_STREAMING);

	return reduce(weigh_vectors(first, second, dst, src, len, STORE_STREAMING, ahead));
}

static AVX2 uint32_t avx2_stream(uint32_t crc, void *dst, const void *src, size_t len,
				 struct crc_ahead ahead)
{
	return copy_by_lines(avx2_copy, stream_lines, crc, dst, src, len, ahead);
}

AVX2_INLINE uint32_t icrc(const uint8_t *ip, size_t len)
{
	const uint8_t *start = ip - ICRC_PREFIX;
	const uint8_t *ones = icrc_ones[icrc_is_ipv6(ip)];
	const size_t total = len + ICRC_PREFIX;
	const __m256i first = (load(start) | load(ones)) ^ seed(0);

	if (total >= ICRC_HEAD)
		return reduce(weigh_tail(NULL, start, total, STORE_NOTHING) ^
			      weigh_vectors(first, load(start + VECTOR) | load(ones + VECTOR), NULL,
					    start, total, STORE_NOTHING, NOTHING_AHEAD));

	/* The second vector ends early, so read the last one, with the ones that match it. */
	const size_t last = total - VECTOR;

	return reduce(multiply(first, load(crc_weights(total))) ^
		      multiply((load(start + last) | load(ones + last)) & last_bytes(last),
			       load(crc_weights(VECTOR))));
}

static bool avx2_usable(void)
{
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq");
}

static AVX2 void avx2_icrc_burst(const uint8_t *const ip[], const uint16_t len[], uint32_t crc[],
				 unsigned int n)
{
	for (size_t i = 0; i < n; i++)
		crc[i] = icrc(ip[i], len[i]);
}

const struct crc_kernel crc_kernel_avx2 = CRC_KERNEL("vpclmulqdq-avx2", avx2, avx2_stream);

#endif
