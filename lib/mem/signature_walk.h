/* SPDX-License-Identifier: BSD-3-Clause */
/* Stepping through the blocks of a signature key, in either direction of transfer. */
#ifndef FERRULE_MEM_SIGNATURE_WALK_H
#define FERRULE_MEM_SIGNATURE_WALK_H

#include <string.h>

#include "mem/cursor.h"
#include "mem/signature.h"
#include "mem/tuple.h"

/* A position on the wire side. */
struct walk {
	const struct signature *signature;
	const struct segment *segment; /* The one that was used last. */
	uint32_t block;
	uint32_t inside; /* The block, or beyond it its tuple. */
};

static inline struct walk walk_from(const struct signature *signature, uint32_t offset)
{
	struct walk walk = {signature, signature->segments, offset / signature->wire_block,
			    offset % signature->wire_block};
	const uint32_t start = walk.block * signature->stride;

	for (uint32_t count = signature->segment_count; count > 1;) {
		const bool later = walk.segment[count / 2].start <= start;

		walk.segment += later ? count / 2 : 0;
		count = later ? count - count / 2 : count / 2;
	}
	return walk;
}

/* Where that byte of the block is in memory. Cuts `*length` down to what is contiguous there. */
static __rte_always_inline uint8_t *locate(struct walk *walk, uint32_t inside, uint32_t *length)
{
	const uint32_t position = walk->block * walk->signature->stride + inside;

	while (unlikely(position < walk->segment->start))
		walk->segment--;
	while (unlikely(position >= walk->segment->end))
		walk->segment++;
	*length = RTE_MIN(*length, walk->segment->end - position);
	return walk->segment->at + (position - walk->segment->start);
}

uint64_t guard_of_pieces(struct walk walk, const struct fer_protection *side);

/* `whole` is the block's data in one piece, and `known` its guard. Either may be NULL. */
static __rte_always_inline uint64_t guard_of_block(struct walk *walk,
						   const struct fer_protection *side,
						   const uint8_t *whole, const uint32_t *known)
{
	const struct signature *signature = walk->signature;
	uint32_t run = signature->block_size;

	if (known)
		return *known;
	if (!whole)
		whole = locate(walk, 0, &run);
	if (unlikely(run != signature->block_size))
		return guard_of_pieces(*walk, side);
	return signature->kernel.block ? signature->kernel.block(whole)
				       : guard_update(side->guard, side->seed, whole, run);
}

/* A size that the compiler does not know would cost a call. */
static __rte_always_inline void copy_tuple(uint8_t *to, const uint8_t *from, uint32_t length)
{
	if (likely(length >= sizeof(uint64_t)))
		COPY_BOTH_ENDS(to, from, length, sizeof(uint64_t));
	else
		memcpy(to, from, length);
}

/* Copies between `tuple` and the block's tuple in memory. */
static __rte_always_inline void move_tuple(struct walk *walk, uint8_t *tuple, bool store)
{
	const struct signature *signature = walk->signature;
	const uint32_t size = signature->tuple_size;

	for (uint32_t done = 0, run; done < size; done += run) {
		run = size - done;

		uint8_t *at = signature->metadata
				      ? signature->metadata + (size_t)walk->block * size
				      : locate(walk, signature->block_size + done, &run);

		copy_tuple(store ? at : tuple + done, store ? tuple + done : at, run);
	}
}

static __rte_always_inline bool check_block(const struct walk *walk,
					    const struct fer_protection *side, uint64_t guard,
					    const uint8_t *tuple, struct bad_block *bad)
{
	if (likely(tuple_check(side, walk->block, guard, tuple, bad)))
		return true;
	bad->key = walk->signature->key;
	bad->offset = walk->block * walk->signature->wire_block;
	return false;
}

/* Steps over `run` bytes of one block. */
static inline void walk_on(struct walk *walk, uint32_t run)
{
	walk->inside += run;
	if (walk->inside == walk->signature->wire_block) {
		walk->block++;
		walk->inside = 0;
	}
}

static inline uint32_t walk_offset(const struct walk *walk)
{
	return walk->block * walk->signature->wire_block + walk->inside;
}

static inline bool has_reached(const struct running_guard *running, const struct walk *walk)
{
	return running->signature == walk->signature && running->offset == walk_offset(walk);
}

/* Whether a kernel can take `running` over the next `run` bytes of data. If so, it must. */
static inline bool run_on(struct running_guard *running, const struct walk *walk, uint32_t run)
{
	if (walk->inside == 0)
		*running = (struct running_guard){walk->signature, walk_offset(walk)};
	if (!has_reached(running, walk) || run % sizeof(uint64_t))
		return false;
	running->offset += run;
	return true;
}

/* How many short blocks start here and are whole, both among `length` bytes and in one segment. */
static __rte_always_inline uint32_t count_burst(struct walk *walk, uint32_t length,
						uint8_t **memory)
{
	const struct signature *signature = walk->signature;

	if (walk->inside || signature->block_size != SHORT_BLOCK || length < signature->wire_block)
		return 0;

	uint32_t bytes =
		RTE_MIN(length / signature->wire_block, (uint32_t)BLOCK_BURST) * signature->stride;

	*memory = locate(walk, 0, &bytes);
	return bytes / signature->stride;
}

#endif
