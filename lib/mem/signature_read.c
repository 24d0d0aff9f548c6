/* SPDX-License-Identifier: BSD-3-Clause */
/* From the memory of a signature key to the wire. */
#include "mem/signature_walk.h"

__rte_noinline uint64_t guard_of_pieces(struct walk walk, const struct fer_protection *side)
{
	const uint32_t size = walk.signature->block_size;
	uint64_t guard = side->seed;

	for (uint32_t done = 0, run; done < size; done += run) {
		run = size - done;

		const uint8_t *data = locate(&walk, done, &run);

		guard = guard_update(side->guard, guard, data, run);
	}
	return guard;
}

bool signature_verify(const struct signature *signature, uint32_t offset, uint32_t length,
		      struct bad_block *bad)
{
	const uint32_t end = offset + length;
	struct walk walk = walk_from(signature, offset);
	uint8_t tuple[MAX_TUPLE];

	if (!protection_checks(&signature->memory))
		return true;
	for (walk.block += walk.inside != 0; walk.block * signature->wire_block < end;
	     walk.block++) {
		move_tuple(&walk, tuple, false);
		if (!check_block(&walk, &signature->memory,
				 protection_checks_guard(&signature->memory)
					 ? guard_of_block(&walk, &signature->memory, NULL, NULL)
					 : 0,
				 tuple, bad))
			return false;
	}
	return true;
}

static __rte_always_inline void wire_tuple(struct walk *walk, uint8_t *tuple, const uint8_t *whole,
					   const uint32_t *known)
{
	const struct signature *signature = walk->signature;

	if (signature->memory.guard) {
		move_tuple(walk, tuple, false);
		tuple_retag(&signature->memory, &signature->wire, tuple);
	} else {
		tuple_make(&signature->wire, walk->block,
			   guard_of_block(walk, &signature->wire, whole, known), tuple);
	}
}

static __rte_always_inline void read_burst(struct walk *walk, const struct block_burst *burst)
{
	const struct signature *signature = walk->signature;
	const bool fuses = signature->kernel.copy_burst && !signature->memory.guard;
	uint32_t guards[BLOCK_BURST];

	if (fuses)
		signature->kernel.copy_burst(burst, guards);
	for (size_t i = 0; i < burst->count; i++, walk->block++) {
		const uint8_t *from = burst->from + i * burst->from_stride;
		uint8_t *to = burst->to + i * burst->to_stride;

		if (!fuses)
			memcpy(to, from, signature->block_size);
		if (signature->wire.guard)
			wire_tuple(walk, to + SHORT_BLOCK, from, fuses ? &guards[i] : NULL);
	}
}

/* Returns where its reading of memory ended, for prefetching. */
static const uint8_t *read_blocks(const struct signature *signature, uint32_t offset, uint8_t *to,
				  uint32_t length)
{
	const uint32_t size = signature->block_size;
	struct walk walk = walk_from(signature, offset);
	uint8_t *from = NULL;
	uint8_t tuple[MAX_TUPLE];

	for (uint32_t run; length; length -= run, to += run) {
		const uint32_t count = count_burst(&walk, length, &from);

		if (count) {
			read_burst(&walk, &(struct block_burst){to, from, to, signature->wire_block,
								signature->stride, count});
			from += (size_t)count * signature->stride;
			run = count * signature->wire_block;
			continue;
		}
		if (walk.inside < size) {
			run = RTE_MIN(length, size - walk.inside);
			from = locate(&walk, walk.inside, &run);
			memcpy(to, from, run);
			from += run;
		} else {
			run = RTE_MIN(length, signature->wire_block - walk.inside);
			wire_tuple(&walk, tuple, NULL, NULL);
			copy_tuple(to, tuple + (walk.inside - size), run);
		}
		walk_on(&walk, run);
	}
	return from;
}

void signature_read(const struct signature *signature, uint32_t offset, uint8_t *to,
		    uint32_t length)
{
	read_blocks(signature, offset, to, length);
}

/* For short blocks. A pass for each, and for its tuple, would cost more than a copy in L1. */
static __rte_noinline uint32_t crc_copy_staged(const struct signature *signature, uint32_t offset,
					       uint8_t *to, uint32_t length, uint32_t crc,
					       const uint8_t *next)
{
	alignas(RTE_CACHE_LINE_SIZE) uint8_t payload[MAX_MTU];
	const uint8_t *more = read_blocks(signature, offset, payload, length);

	return crc_copy(crc, to, payload, length, (struct crc_ahead){next, more});
}

uint32_t signature_crc_copy(const struct signature *signature, uint32_t offset, uint8_t *to,
			    uint32_t length, uint32_t crc, const uint8_t *next,
			    struct running_guard *running)
{
	const uint32_t size = signature->block_size;

	if (size == SHORT_BLOCK)
		return crc_copy_staged(signature, offset, to, length, crc, next);

	const bool fuses = signature->kernel.crc_copy && !signature->memory.guard;
	struct walk walk = walk_from(signature, offset);
	uint8_t tuple[MAX_TUPLE];

	for (uint32_t run, done = 0; done < length; done += run) {
		const uint8_t *from;

		if (walk.inside < size) {
			run = RTE_MIN(length - done, size - walk.inside);
			from = locate(&walk, walk.inside, &run);
		} else {
			run = RTE_MIN(length - done, signature->wire_block - walk.inside);
			from = tuple + (walk.inside - size);
			wire_tuple(&walk, tuple, NULL,
				   has_reached(running, &walk) ? &running->guard : NULL);
		}

		const struct crc_ahead ahead = {next + done, from + length};

		if (fuses && walk.inside < size && run_on(running, &walk, run))
			running->guard = signature->kernel.crc_copy(running->guard, &crc, to + done,
								    from, run, ahead);
		else
			crc = crc_copy(crc, to + done, from, run, ahead);
		walk_on(&walk, run);
	}
	return crc;
}
