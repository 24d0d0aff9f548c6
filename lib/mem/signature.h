/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The mapping of a signature key, and moving bytes between its two sides. Offsets count the wire's
 * bytes. A guard can always be taken from the whole block in memory, so any range can be sent
 * again with no state.
 */
#ifndef FERRULE_MEM_SIGNATURE_H
#define FERRULE_MEM_SIGNATURE_H

#include "mem/protection.h"
#include "wire/crc_guard.h"

struct segment {
	uint8_t *at;
	uint32_t start; /* Among the bytes of all segments, as is `end`. */
	uint32_t end;
};

struct signature {
	uint64_t id; /* Of the request that mapped it. */
	struct fer_protection memory, wire;
	struct guard_kernel kernel;
	uint8_t *metadata;
	uint64_t base;
	uint32_t key;
	uint32_t block_size;
	uint32_t tuple_size;
	uint32_t stride;     /* Of blocks among the segments. */
	uint32_t wire_block; /* With its tuple, if it has one. */
	uint32_t segment_count;
	struct segment segments[];
};

/* The guard of a block's first bytes, for a kernel to continue. It only saves reading them again.
 */
struct running_guard {
	const struct signature *signature;
	uint32_t offset; /* That it has reached. */
	uint32_t guard;
};

/* For the bytes that one transfer writes, which come in order. */
struct block_check {
	uint8_t tuple[MAX_TUPLE]; /* As much of one as has come. */
	struct bad_block bad;
	struct running_guard running;
};

static inline size_t signature_bytes(uint32_t segments)
{
	return sizeof(struct signature) + segments * sizeof(struct segment);
}

/* Returns 0, or -EINVAL with a sentence. */
int signature_validate(const struct fer_signature *given);

/* For one that is valid, and has no more entries than there is room for. */
void signature_set(struct signature *signature, const struct fer_signature *given);

static inline bool signature_at_block(const struct signature *signature, uint64_t offset)
{
	return offset % signature->wire_block == 0;
}

/* Checks the memory of the blocks that start in the range. On false, `bad` has the first. */
bool signature_verify(const struct signature *signature, uint32_t offset, uint32_t length,
		      struct bad_block *bad);

/* Checks nothing. */
void signature_read(const struct signature *signature, uint32_t offset, uint8_t *to,
		    uint32_t length);

/* The same for at most a packet's payload, as crc_copy() would. `next` is the next `to`. */
uint32_t signature_crc_copy(const struct signature *signature, uint32_t offset, uint8_t *to,
			    uint32_t length, uint32_t crc, const uint8_t *next,
			    struct running_guard *running);

/* Checks each block that it ends, until `check` has a bad one. */
void signature_write(const struct signature *signature, uint32_t offset, const uint8_t *from,
		     uint32_t length, struct block_check *check);

#endif
