/* SPDX-License-Identifier: BSD-3-Clause */
/* Walking page lists and scatter-gather lists. */
#include "mem/sgl.h"

#include "wire/crc.h"

/* How many of `length` bytes are contiguous at the start of a span. */
static uint32_t span_run(const struct span *span, uint32_t length)
{
	const uint64_t page_size = UINT64_C(1) << span->page_shift;

	if (span->at)
		return length;
	return (uint32_t)RTE_MIN((uint64_t)length, page_size - span->offset % page_size);
}

void span_write_pieces(const struct span *span, const uint8_t *from, uint32_t length)
{
	for (uint32_t done = 0, run; done < length; done += run) {
		const struct span rest = span_advance(span, done);

		run = span_run(&rest, length - done);
		memcpy(span_address(&rest), from + done, run);
	}
}

void span_read(const struct span *span, uint8_t *to, uint32_t length, uint32_t *crc)
{
	if (!span->at && !span->pages) {
		memset(to, 0, length);
		if (crc)
			*crc = crc_extend(*crc, to, length);
		return;
	}
	for (uint32_t done = 0, run; done < length; done += run) {
		const struct span rest = span_advance(span, done);

		run = span_run(&rest, length - done);
		if (crc)
			*crc = crc_copy(*crc, to + done, span_address(&rest), run);
		else
			memcpy(to + done, span_address(&rest), run);
	}
}

static enum fer_counter check_piece(const struct sgl *list, const struct fer_sge *sge,
				    uint32_t offset, uint32_t length, uint32_t need,
				    struct span *span, struct fault *fault)
{
	enum fer_counter cause =
		key_check(list->pd, 0, sge->lkey, sge->addr + offset, length, need, span);

	if (unlikely(cause))
		*fault = (struct fault){sge->addr + offset, length, sge->lkey, need};
	return cause;
}

enum fer_counter sgl_check(const struct sgl *list, uint32_t need, struct fault *fault)
{
	enum fer_counter cause = KEY_OK;
	struct span span;

	for (const struct fer_sge *sge = list->sge; sge < list->sge + list->count && !cause; sge++)
		if (sge->length)
			cause = check_piece(list, sge, 0, sge->length, need, &span, fault);
	return cause;
}

/* Copies into `to` if reading, and else out of `from`. */
static __rte_always_inline enum fer_counter walk(const struct sgl *list, uint32_t offset,
						 bool reading, uint8_t *to, const uint8_t *from,
						 uint32_t length, uint32_t *crc,
						 struct fault *fault)
{
	uint32_t done = 0;

	for (const struct fer_sge *sge = list->sge; done < length; sge++) {
		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}

		const uint32_t run = RTE_MIN(length - done, sge->length - offset);
		struct span span;
		enum fer_counter cause =
			check_piece(list, sge, offset, run,
				    reading ? ACCESS_LOCAL_READ : ACCESS_LOCAL_WRITE, &span, fault);

		if (cause)
			return cause;
		if (reading)
			span_read(&span, to + done, run, crc);
		else
			span_write(&span, from + done, run);
		done += run;
		offset = 0;
	}
	return KEY_OK;
}

enum fer_counter sgl_read(const struct sgl *list, uint32_t offset, uint8_t *to, uint32_t length,
			  uint32_t *crc, struct fault *fault)
{
	return walk(list, offset, true, to, NULL, length, crc, fault);
}

enum fer_counter sgl_write_pieces(const struct sgl *list, uint32_t offset, const uint8_t *from,
				  uint32_t length, struct fault *fault)
{
	return walk(list, offset, false, NULL, from, length, NULL, fault);
}
