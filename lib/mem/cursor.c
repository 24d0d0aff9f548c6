/* SPDX-License-Identifier: BSD-3-Clause */
/* Cursors over page lists, scatter-gather lists, signature keys and the dump-and-fill key. */
#include "mem/cursor.h"

static void open_empty(struct cursor *cursor)
{
	cursor->at = NULL;
	cursor->is_signed = false;
	cursor->next = cursor->end = cursor->pieces;
}

static enum cause add_piece(struct cursor *cursor, const struct key_range *range, uint32_t need,
			    struct fault *fault)
{
	struct cursor_piece *piece = cursor->end++;
	enum cause cause = key_check(range->pd, range->qp_incarnation, range->key, range->addr,
				     range->length, need, &piece->span, &cursor->memo);

	if (likely(!cause) && unlikely(span_signature(&piece->span))) {
		cursor->is_signed = true;
		cause = cursor->check ? CAUSE_NONE : CAUSE_KEY_SIGNED;
	}
	if (unlikely(cause))
		*fault = (struct fault){range->addr, range->length, range->key, need};
	piece->length = range->length;
	return cause;
}

enum cause cursor_open_span(struct cursor *cursor, const struct key_range *range, uint32_t need,
			    struct fault *fault)
{
	open_empty(cursor);
	return range->length ? add_piece(cursor, range, need, fault) : CAUSE_NONE;
}

enum cause cursor_open_pieces(struct cursor *cursor, const struct sgl *list, uint32_t offset,
			      uint64_t length, uint32_t need, struct fault *fault)
{
	open_empty(cursor);
	for (const struct fer_sge *sge = list->sge; sge < list->sge + list->count && length;
	     sge++) {
		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}

		const struct key_range range = {list->pd, 0, sge->addr + offset,
						RTE_MIN(length, (uint64_t)sge->length - offset),
						sge->lkey};
		const enum cause cause = add_piece(cursor, &range, need, fault);

		if (cause)
			return cause;
		length -= range.length;
		offset = 0;
	}
	return CAUSE_NONE;
}

/* How many of the next `length` bytes are contiguous, or under one signature. `length` is not 0. */
static uint32_t contiguous(const struct cursor *cursor, uint32_t length)
{
	const struct span *span = &cursor->next->span;
	const uint64_t page_size = UINT64_C(1) << span->page_shift;

	length = RTE_MIN(length, cursor->next->length);
	if (span->at || !span->page_shift)
		return length;
	return (uint32_t)RTE_MIN((uint64_t)length, page_size - span->offset % page_size);
}

/* NULL for dump-and-fill, and under a signature. */
uint8_t *cursor_address(struct cursor *cursor)
{
	if (cursor->at)
		return cursor->at;

	const struct span *span = &cursor->next->span;

	if (span->at || !span->page_shift)
		return span->at;
	return ((uint8_t *const *)span->map)[span->offset >> span->page_shift] +
	       (span->offset & ((UINT64_C(1) << span->page_shift) - 1));
}

/* Steps over contiguous bytes, and returns where they are. */
static uint8_t *step(struct cursor *cursor, uint32_t length)
{
	struct cursor_piece *piece = cursor->next;
	uint8_t *at = cursor_address(cursor);

	span_skip(&piece->span, length);
	piece->length -= length;
	cursor->next += piece->length == 0;
	return at;
}

void cursor_gather(struct cursor *cursor, uint8_t *to, uint32_t length)
{
	for (uint32_t run; length; length -= run, to += run) {
		run = contiguous(cursor, length);

		const struct signature *signature = span_signature(&cursor->next->span);
		const uint32_t offset = (uint32_t)cursor->next->span.offset;
		const uint8_t *from = step(cursor, run);

		if (from)
			memcpy(to, from, run);
		else if (signature)
			signature_read(signature, offset, to, run);
		else
			memset(to, 0, run);
	}
}

const uint8_t *cursor_borrow_tail(struct cursor *cursor, uint8_t *to, uint32_t *length,
				  uint32_t least)
{
	uint32_t head = 0, run;

	for (; (run = contiguous(cursor, *length - head)) != *length - head; head += run)
		cursor_gather(cursor, to + head, run);

	const uint32_t odd = -head & 3;
	const bool lends = run >= least + odd && cursor_address(cursor);

	cursor_gather(cursor, to + head, lends ? odd : run);
	*length = run - odd;
	return lends ? step(cursor, *length) : NULL;
}

const struct signature *cursor_borrow_signed(struct cursor *cursor, uint32_t length,
					     uint32_t *offset)
{
	const struct signature *signature = span_signature(&cursor->next->span);

	if (!signature || length > cursor->next->length)
		return NULL;
	*offset = (uint32_t)cursor->next->span.offset;
	step(cursor, length);
	return signature;
}

void cursor_scatter(struct cursor *cursor, const uint8_t *from, uint32_t length)
{
	for (uint32_t run; length; length -= run, from += run) {
		run = contiguous(cursor, length);

		const struct signature *signature = span_signature(&cursor->next->span);
		const uint32_t offset = (uint32_t)cursor->next->span.offset;
		uint8_t *to = step(cursor, run);

		if (to)
			place_long(to, from, run, false);
		else if (signature)
			signature_write(signature, offset, from, run, cursor->check);
	}
}

/* Under a signature key a program must wait for the verdict, and not spin on the last byte. */
void cursor_scatter_last(struct cursor *cursor, const uint8_t *from, uint32_t length)
{
	cursor_scatter(cursor, from, length - !cursor->is_signed);
	if (!cursor->is_signed)
		__atomic_store_n(cursor_address(cursor), from[length - 1], __ATOMIC_RELEASE);
}

/*
 * Stores leave the CPU in order, so a copy into cold memory waits for each line in turn, and the
 * CPU's own prefetcher stops at every 4 KiB. Prefetches run side by side.
 */
void place_long(uint8_t *to, const uint8_t *from, uint32_t length, bool more)
{
	enum {
		LEAST = 256,	     /* A shorter copy fits the store buffer, and does not wait. */
		PIECE = PLACE_AHEAD, /* Into warm memory, smaller ones cost more than they gain. */
	};
	const size_t known = length + (more ? PLACE_AHEAD : 0);
	size_t piece = PIECE, done = 0;

	__asm__("" : "+r"(piece)); /* libc copies with wider vectors than the compiler may */
	if (length >= LEAST)
		prefetch_lines(to, RTE_MIN(known, (size_t)PLACE_AHEAD));
	for (; done + PIECE <= length && done + PLACE_AHEAD + LEAST <= known; done += PIECE) {
		prefetch_lines(to + done + PLACE_AHEAD, PIECE);
		memcpy(to + done, from + done, piece);
	}
	memcpy(to + done, from + done, length - done);
}
