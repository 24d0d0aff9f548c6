/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one way into and out of the application's memory. Opening a cursor checks the keys, and is
 * all that can fail. It may then be used until the poll ends or invalidates a key.
 */
#ifndef FERRULE_MEM_CURSOR_H
#define FERRULE_MEM_CURSOR_H

#include <string.h>

#include <rte_atomic.h>

#include <ferrule/wr.h>

#include "mem/key.h"

struct sgl {
	const struct fer_pd *pd;
	const struct fer_sge *sge;
	unsigned int count;
};

#define WHOLE_LIST UINT64_MAX /* As a length. */

struct cursor_piece {
	struct span span;
	uint32_t length;
};

struct cursor {
	uint8_t *at; /* The next byte if all are contiguous; or NULL, and `next` has it. */
	const struct key_entry *memo; /* For key_check(). */
	/* For what is written under a signature key. NULL refuses such keys. */
	struct block_check *check;
	bool is_signed; /* These three are for when `at` is NULL. */
	struct cursor_piece *next, *end;
	struct cursor_piece pieces[MAX_SGE];
};

/*
 * Comes before the first opening. A run of packets may then open it again and again, for one QP and
 * with the same rights, and a key that repeats is not looked up again.
 */
static inline void cursor_init(struct cursor *cursor)
{
	cursor->memo = NULL;
	cursor->check = NULL;
	cursor->is_signed = false;
}

/* A range under one key. `length` may be 0, which needs no key. */
struct key_range {
	const struct fer_pd *pd;
	uint64_t qp_incarnation;
	uint64_t addr;
	uint32_t length;
	uint32_t key;
};

/* The general cases of the calls below. */
enum cause cursor_open_span(struct cursor *cursor, const struct key_range *range, uint32_t need,
			    struct fault *fault);
enum cause cursor_open_pieces(struct cursor *cursor, const struct sgl *list, uint32_t offset,
			      uint64_t length, uint32_t need, struct fault *fault);
const uint8_t *cursor_borrow_tail(struct cursor *cursor, uint8_t *to, uint32_t *length,
				  uint32_t least);
/* If the next `length` bytes are under one signature, steps over them and says where they are. */
const struct signature *cursor_borrow_signed(struct cursor *cursor, uint32_t length,
					     uint32_t *offset);
void cursor_gather(struct cursor *cursor, uint8_t *to, uint32_t length);
void cursor_scatter(struct cursor *cursor, const uint8_t *from, uint32_t length);
void cursor_scatter_last(struct cursor *cursor, const uint8_t *from, uint32_t length);
uint8_t *cursor_address(struct cursor *cursor);
void place_long(uint8_t *to, const uint8_t *from, uint32_t length, bool more);

static __rte_always_inline bool cursor_open_contiguous(struct cursor *cursor,
						       struct key_range range, uint32_t need)
{
	struct span span;

	if (unlikely(range.length == 0 ||
		     key_check(range.pd, range.qp_incarnation, range.key, range.addr, range.length,
			       need, &span, &cursor->memo)))
		return false;
	cursor->at = span.at;
	return span.at != NULL;
}

static __rte_always_inline struct key_range whole_element(struct sgl list, unsigned int index)
{
	const struct fer_sge *sge = &list.sge[index];

	return (struct key_range){list.pd, 0, sge->addr, sge->length, sge->lkey};
}

/* Each of these three fills `fault` when it refuses. */

static __rte_always_inline enum cause
cursor_open_range(struct cursor *cursor, struct key_range range, uint32_t need, struct fault *fault)
{
	if (likely(cursor_open_contiguous(cursor, range, need)))
		return CAUSE_NONE;

	const struct key_range copy = range; /* Lets the caller's stay in registers. */

	return cursor_open_span(cursor, &copy, need, fault);
}

/*
 * Checks every element of the list in full, for the use of at most its first `length` bytes. A
 * receive often has an element for a command and one for data, and the command comes alone.
 */
static __rte_always_inline enum cause cursor_open_list(struct cursor *cursor, struct sgl list,
						       uint64_t length, uint32_t need,
						       struct fault *fault)
{
	/* The first element is opened last, which leaves the cursor there. */
	if (likely((list.count == 1 ||
		    (list.count == 2 && length <= list.sge->length &&
		     cursor_open_contiguous(cursor, whole_element(list, 1), need))) &&
		   cursor_open_contiguous(cursor, whole_element(list, 0), need)))
		return CAUSE_NONE;
	return cursor_open_pieces(cursor, &(struct sgl){list.pd, list.sge, list.count}, 0,
				  WHOLE_LIST, need, fault);
}

/* Checks only `length` bytes from `offset`, which the list has. */
static __rte_always_inline enum cause cursor_open_part(struct cursor *cursor, struct sgl list,
						       uint32_t offset, uint32_t length,
						       uint32_t need, struct fault *fault)
{
	if (likely(list.count == 1 &&
		   cursor_open_contiguous(cursor,
					  (struct key_range){list.pd, 0, list.sge->addr + offset,
							     length, list.sge->lkey},
					  need)))
		return CAUSE_NONE;
	return cursor_open_pieces(cursor, &(struct sgl){list.pd, list.sge, list.count}, offset,
				  length, need, fault);
}

static __rte_always_inline bool cursor_is_signed(const struct cursor *cursor)
{
	return unlikely(!cursor->at) && cursor->is_signed;
}

/* cursor_blocks.c, for a cursor that is signed and has not moved. */

/* Adjacent ranges of one key count as one. On false, `fault` has that range. */
bool cursor_has_whole_blocks(const struct cursor *cursor, struct fault *fault);
/* Whether its first `length` bytes end outside any block. */
bool cursor_ends_block(const struct cursor *cursor, uint32_t length);
/* Whether a block can be found bad. */
bool cursor_checks(const struct cursor *cursor, bool writing);
/* Checks the memory of the blocks that start in the range. On false, `bad` has the first. */
bool cursor_verify(const struct cursor *cursor, uint32_t offset, uint32_t length,
		   struct bad_block *bad);

/* These take any address, even NULL or one that wraps, so they add to it as an integer. */

static __rte_always_inline void prefetch_lines(const uint8_t *at, size_t length)
{
	for (size_t done = 0; done < length; done += RTE_CACHE_LINE_SIZE)
		__builtin_prefetch(RTE_PTR_ADD(at, done));
}

/* A plain prefetch would leave the lines shared with a core that has read them. */
static __rte_always_inline void prefetch_for_writing(const uint8_t *at, size_t length)
{
	for (size_t done = 0; done < length; done += RTE_CACHE_LINE_SIZE)
		__builtin_prefetch(RTE_PTR_ADD(at, done), 1);
}

/* For a buffer that is used later: its page's translation and first lines load meanwhile. */
static __rte_always_inline void prefetch_start(const uint8_t *at, uint32_t length)
{
	prefetch_lines(at, 256);
	if (length > 256)
		prefetch_lines(RTE_PTR_ADD(at, 256), 256);
}

#define COPY_BOTH_ENDS(to, from, length, size) \
	(memcpy(to, from, size), memcpy((to) + (length) - (size), (from) + (length) - (size), size))

enum {
	SHORT_COPY = 64,
	PLACE_AHEAD = 1024, /* How far ahead of itself a long placement prefetches. */
};

/* Short copies stay inline: a call into libc would cost as much as the bytes. */
static __rte_always_inline void copy_bytes(uint8_t *to, const uint8_t *from, size_t length)
{
	if (length - 32 <= SHORT_COPY - 32)
		COPY_BOTH_ENDS(to, from, length, 32);
	else if (length - 16 < 16)
		COPY_BOTH_ENDS(to, from, length, 16);
	else
		memcpy(to, from, length);
}

/* The rest step over `length` bytes, which the cursor has. */

/*
 * Returns where the last contiguous ones are, and sets `*length` to their number. Those before
 * them, whole words, are copied to `to`. If fewer than `least` remain, copies all and returns NULL.
 */
static __rte_always_inline const uint8_t *cursor_borrow(struct cursor *cursor, uint8_t *to,
							uint32_t *length, uint32_t least)
{
	const uint8_t *at = cursor->at;

	if (unlikely(!at)) {
		uint32_t tail = *length; /* Lets the caller's stay in a register. */

		at = cursor_borrow_tail(cursor, to, &tail, least);
		*length = tail;
		return at;
	}
	cursor->at += *length;
	return at;
}

static __rte_always_inline void cursor_read(struct cursor *cursor, uint8_t *to, uint32_t length)
{
	const uint8_t *at = cursor->at;

	if (unlikely(!at)) {
		cursor_gather(cursor, to, length);
		return;
	}
	cursor->at += length;
	copy_bytes(to, at, length);
}

/* `more`: the next packet goes on where this one ends. */
static __rte_always_inline void cursor_write(struct cursor *cursor, const uint8_t *from,
					     uint32_t length, bool more)
{
	uint8_t *at = cursor->at;

	if (unlikely(!at)) {
		cursor_scatter(cursor, from, length);
		return;
	}
	cursor->at += length;
	if (length <= SHORT_COPY)
		copy_bytes(at, from, length);
	else
		place_long(at, from, length, more);
}

/*
 * Programs WRITE data and then a flag word, or READ a flag and then data, and other cores must see
 * that order. On x86 these take no instruction.
 */
static __rte_always_inline void order_write_after_earlier(void)
{
	rte_atomic_thread_fence(__ATOMIC_RELEASE);
}

static __rte_always_inline void order_read_after_earlier(void)
{
	rte_atomic_thread_fence(__ATOMIC_ACQUIRE);
}

/* For the end of a WRITE, on whose last byte programs spin. Not for dump-and-fill. */
static __rte_always_inline void cursor_write_last(struct cursor *cursor, const uint8_t *from,
						  uint32_t length)
{
	if (unlikely(length == 0))
		return;

	uint8_t *at = cursor->at;

	if (unlikely(!at)) {
		cursor_scatter_last(cursor, from, length);
		return;
	}
	cursor_write(cursor, from, length - 1, false);
	__atomic_store_n(at + length - 1, from[length - 1], __ATOMIC_RELEASE);
}

#endif
