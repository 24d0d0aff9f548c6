/* SPDX-License-Identifier: BSD-3-Clause */
/* From the wire to the memory of a signature key. */
#include "mem/signature_walk.h"

/* All of the block's bytes have come. */
static __rte_always_inline void end_block(struct walk *walk, const uint8_t *whole,
					  const uint32_t *known, struct block_check *check)
{
	const struct signature *signature = walk->signature;
	const struct fer_protection *wire = &signature->wire, *memory = &signature->memory;

	if (wire->guard && likely(!check->bad.status))
		check_block(walk, wire,
			    protection_checks_guard(wire) ? guard_of_block(walk, wire, whole, known)
							  : 0,
			    check->tuple, &check->bad);
	if (!memory->guard)
		return;
	if (wire->guard)
		tuple_retag(wire, memory, check->tuple);
	else
		tuple_make(memory, walk->block, guard_of_block(walk, memory, whole, known),
			   check->tuple);
	move_tuple(walk, check->tuple, true);
}

/* place_long() would prefetch the same lines again for each short block. */
static __rte_always_inline void place(uint8_t *to, const uint8_t *from, uint32_t length,
				      uint32_t block_size)
{
	if (block_size != SHORT_BLOCK) {
		place_long(to, from, length, true);
		return;
	}
	prefetch_lines(to + PLACE_AHEAD, SHORT_BLOCK);
	memcpy(to, from, length);
}

static __rte_always_inline void write_burst(struct walk *walk, const struct block_burst *burst,
					    struct block_check *check)
{
	const struct signature *signature = walk->signature;
	const bool fuses = signature->kernel.copy_burst;
	uint32_t guards[BLOCK_BURST];

	if (fuses)
		signature->kernel.copy_burst(burst, guards);
	for (size_t i = 0; i < burst->count; i++, walk->block++) {
		const uint8_t *from = burst->from + i * burst->from_stride;

		if (!fuses)
			place(burst->to + i * burst->to_stride, from, signature->block_size,
			      SHORT_BLOCK);
		if (signature->wire.guard)
			copy_tuple(check->tuple, from + SHORT_BLOCK, signature->tuple_size);
		end_block(walk, from, fuses ? &guards[i] : NULL, check);
	}
}

/* Without a kernel that copies, `running` would be left from an earlier mapping. */
static inline const uint32_t *copied_guard(const struct walk *walk,
					   const struct running_guard *running)
{
	const struct signature *signature = walk->signature;
	const struct walk tuple = {signature, NULL, walk->block, signature->block_size};

	return signature->kernel.copy && has_reached(running, &tuple) ? &running->guard : NULL;
}

void signature_write(const struct signature *signature, uint32_t offset, const uint8_t *from,
		     uint32_t length, struct block_check *check)
{
	const uint32_t size = signature->block_size;
	struct running_guard *running = &check->running;
	struct walk walk = walk_from(signature, offset);
	/* A guard of bytes that were only just stored would wait for the stores. */
	const uint8_t *whole = walk.inside ? NULL : from;

	for (uint32_t run; length; length -= run, from += run) {
		uint8_t *to;
		const uint32_t count = count_burst(&walk, length, &to);

		if (count) {
			write_burst(&walk,
				    &(struct block_burst){to, from, RTE_PTR_ADD(to, LONG_BLOCK),
							  signature->stride, signature->wire_block,
							  count},
				    check);
			run = count * signature->wire_block;
			whole = from + run;
			continue;
		}
		if (walk.inside >= size) {
			run = RTE_MIN(length, signature->wire_block - walk.inside);
			copy_tuple(check->tuple + (walk.inside - size), from, run);
		} else {
			run = RTE_MIN(length, size - walk.inside);
			to = locate(&walk, walk.inside, &run);
			if (signature->kernel.copy && run_on(running, &walk, run))
				running->guard =
					signature->kernel.copy(running->guard, to, from, run);
			else
				place(to, from, run, size);
		}
		if (walk.inside + run == signature->wire_block) {
			end_block(&walk, whole, copied_guard(&walk, running), check);
			whole = from + run;
		}
		walk_on(&walk, run);
	}
}
