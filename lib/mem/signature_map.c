/* SPDX-License-Identifier: BSD-3-Clause */
/* Checking what a signature key is to be mapped with, and taking it over. */
#include <inttypes.h>

#include "base/error.h"
#include "base/limits.h"
#include "base/options.h"
#include "mem/signature.h"

static uint32_t stride_of(const struct fer_signature *given)
{
	return given->block_size +
	       (given->metadata.iov_base ? 0 : fer_tuple_size(given->memory.guard));
}

static uint32_t wire_block_of(const struct fer_signature *given)
{
	return given->block_size + fer_tuple_size(given->wire.guard);
}

/* Stops counting beyond what any key has. */
static uint64_t data_bytes(const struct fer_signature *given)
{
	uint64_t total = 0;

	for (uint32_t i = 0; i < given->data_count; i++)
		total += RTE_MIN(given->data[i].iov_len, 2 * MAX_MESSAGE);
	return total;
}

static int validate_sides(const struct fer_protection *memory, const struct fer_protection *wire)
{
	if (protection_validate(memory, "memory") || protection_validate(wire, "wire"))
		return -EINVAL;
	if (!memory->guard && !wire->guard)
		return refuse(EINVAL, "neither side has a guard; use a fast region");
	if (!memory->guard || !wire->guard)
		return 0;
	if (memory->guard != wire->guard || memory->seed != wire->seed)
		return refuse(EINVAL,
			      "a guard passes between the sides unchanged, so they need the "
			      "same kind and seed");
	if ((memory->type == 3) != (wire->type == 3))
		return refuse(EINVAL, "the reference tag counts up on only one of the sides");
	return 0;
}

static int validate_memory(const struct fer_signature *given)
{
	const uint64_t bytes = data_bytes(given), blocks = bytes / stride_of(given);
	const uint64_t tuples = blocks * fer_tuple_size(given->memory.guard);

	for (uint32_t i = 0; i < given->data_count; i++)
		if (given->data[i].iov_len && !given->data[i].iov_base)
			return refuse(EINVAL, "entry %u of the data is at address NULL", i);
	if (blocks * wire_block_of(given) > MAX_MESSAGE)
		return refuse(EINVAL,
			      "a signature key has at most max_message, 2 GiB, on the wire");
	if (blocks == 0 || bytes % stride_of(given))
		return refuse(EINVAL,
			      "the data has %" PRIu64 " bytes, which is not whole blocks of %u",
			      bytes, stride_of(given));
	if (!given->metadata.iov_base && given->metadata.iov_len)
		return refuse(EINVAL, "the metadata is at address NULL");
	if (given->metadata.iov_base && !given->memory.guard)
		return refuse(EINVAL,
			      "there is a buffer for metadata, but the memory side has no guard");
	if (given->metadata.iov_base && given->metadata.iov_len < tuples)
		return refuse(EINVAL,
			      "the metadata has %zu bytes, but %" PRIu64 " blocks need %" PRIu64,
			      given->metadata.iov_len, blocks, tuples);
	return 0;
}

int signature_validate(const struct fer_signature *given)
{
	if (REQUIRE(given) || REQUIRE(given->data) ||
	    check_reserved("fer_signature", given->reserved, sizeof(given->reserved)) ||
	    check_range("data_count (max_fast_reg_pages)", given->data_count, 1,
			MAX_FAST_REG_PAGES))
		return -EINVAL;
	if (given->block_size != SHORT_BLOCK && given->block_size != LONG_BLOCK)
		return refuse(EINVAL, "block_size is %u, not 512 or 4096", given->block_size);
	return validate_sides(&given->memory, &given->wire) ? -EINVAL : validate_memory(given);
}

uint32_t fer_signature_length(const struct fer_signature *signature)
{
	const uint32_t stride = stride_of(signature);

	return stride ? (uint32_t)(data_bytes(signature) / stride) * wire_block_of(signature) : 0;
}

void signature_set(struct signature *signature, const struct fer_signature *given)
{
	const struct fer_protection *side = given->wire.guard ? &given->wire : &given->memory;
	uint32_t start = 0;

	*signature = (struct signature){
		.memory = given->memory,
		.wire = given->wire,
		.metadata = given->metadata.iov_base,
		.block_size = given->block_size,
		.tuple_size = fer_tuple_size(side->guard),
		.kernel = side->seed ? (struct guard_kernel){0}
				     : guard_choose_kernel(side->guard, given->block_size),
		.stride = stride_of(given),
		.wire_block = wire_block_of(given),
	};
	for (const struct iovec *entry = given->data; entry != given->data + given->data_count;
	     entry++) {
		const uint32_t end = start + (uint32_t)entry->iov_len;

		if (end != start)
			signature->segments[signature->segment_count++] =
				(struct segment){entry->iov_base, start, end};
		start = end;
	}
}
