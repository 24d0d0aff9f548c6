/* SPDX-License-Identifier: BSD-3-Clause */
/* Moving checked bytes between frames and spans or scatter-gather lists. */
#ifndef FERRULE_MEM_SGL_H
#define FERRULE_MEM_SGL_H

#include <string.h>

#include <ferrule/wr.h>

#include "mem/key.h"

struct sgl {
	const struct fer_pd *pd;
	const struct fer_sge *sge;
	unsigned int count;
};

void span_write_pieces(const struct span *span, const uint8_t *from, uint32_t length);

/* With `crc`, also continues it over what was copied. */
void span_read(const struct span *span, uint8_t *to, uint32_t length, uint32_t *crc);

/* Short copies stay inline: a call into libc would cost as much as the bytes. */
static __rte_always_inline void copy_bytes(uint8_t *to, const uint8_t *from, size_t length)
{
	if (length - 32 <= 32) {
		memcpy(to, from, 32);
		memcpy(to + length - 32, from + length - 32, 32);
	} else {
		memcpy(to, from, length);
	}
}

static __rte_always_inline void span_write(const struct span *span, const uint8_t *from,
					   uint32_t length)
{
	if (likely(span->at)) {
		copy_bytes(span->at, from, length);
	} else if (span->pages) {
		const struct span pieces = *span; /* Lets the caller's stay in registers. */

		span_write_pieces(&pieces, from, length);
	}
}

/* The address of a span's first byte. Not for dump-and-fill. */
static inline uint8_t *span_address(const struct span *span)
{
	if (likely(span->at))
		return span->at;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a span without `at` has pages. */
	return (uint8_t *)span->pages[span->offset >> span->page_shift] +
	       (span->offset & ((UINT64_C(1) << span->page_shift) - 1));
}

/* For the end of a WRITE, on whose last byte programs spin. `length` is not 0. */
static __rte_always_inline void span_write_last(const struct span *span, const uint8_t *from,
						uint32_t length)
{
	const struct span last = span_advance(span, length - 1);

	span_write(span, from, length - 1);
	__atomic_store_n(span_address(&last), from[length - 1], __ATOMIC_RELEASE);
}

/* Checks every element in full. Each of these fills `fault` when it refuses. */
enum fer_counter sgl_check(const struct sgl *list, uint32_t need, struct fault *fault);

/* These check each piece as they go. The list holds at least `offset + length` bytes. */
enum fer_counter sgl_read(const struct sgl *list, uint32_t offset, uint8_t *to, uint32_t length,
			  uint32_t *crc, struct fault *fault);
enum fer_counter sgl_write_pieces(const struct sgl *list, uint32_t offset, const uint8_t *from,
				  uint32_t length, struct fault *fault);

/* The address of some bytes of a one-element list, or NULL if they need the general calls. */
static __rte_always_inline uint8_t *sgl_direct(const struct sgl *list, uint32_t offset,
					       uint32_t length, uint32_t need)
{
	struct span span;

	if (unlikely(list->count != 1 || length == 0) ||
	    unlikely(key_check(list->pd, 0, list->sge->lkey, list->sge->addr + offset, length, need,
			       &span)))
		return NULL;
	return span.at;
}

static __rte_always_inline enum fer_counter sgl_write(const struct sgl *list, uint32_t offset,
						      const uint8_t *from, uint32_t length,
						      struct fault *fault)
{
	uint8_t *to = sgl_direct(list, offset, length, ACCESS_LOCAL_WRITE);

	if (unlikely(!to))
		return sgl_write_pieces(list, offset, from, length, fault);
	copy_bytes(to, from, length);
	return KEY_OK;
}

#endif
