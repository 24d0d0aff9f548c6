/* SPDX-License-Identifier: BSD-3-Clause */
/* The checksums that guard blocks. They are ISA-L's, except where a kernel of ours is faster. */
#ifndef FERRULE_WIRE_CRC_GUARD_H
#define FERRULE_WIRE_CRC_GUARD_H

#include <ferrule/signature.h>

#include "wire/crc.h"

enum {
	SHORT_BLOCK = 512,
	LONG_BLOCK = 4096,
	BLOCK_BURST = 8,
};

/* Short blocks to copy, up to BLOCK_BURST of them. */
struct block_burst {
	uint8_t *to;
	const uint8_t *from;
	const uint8_t *ahead; /* As many bytes are prefetched here. It may be any address. */
	uint32_t to_stride, from_stride;
	uint32_t count;
};

/*
 * For one kind of guard, from a seed of 0, and one size of block. Any may be NULL. Unlike the ICRC,
 * a guard need not cover the bytes that were stored if the source changes during the copy.
 */
struct guard_kernel {
	uint32_t (*block)(const uint8_t *block);
	/* Continues a guard over a multiple of 8 bytes of a block, as it copies them. */
	uint32_t (*copy)(uint32_t guard, uint8_t *to, const uint8_t *from, size_t length);
	/* The same, as crc_copy() does on `*crc`. */
	uint32_t (*crc_copy)(uint32_t guard, uint32_t *crc, uint8_t *to, const uint8_t *from,
			     size_t length, struct crc_ahead ahead);
	/* Copies short blocks, and gives their guards. */
	void (*copy_burst)(const struct block_burst *burst, uint32_t guards[BLOCK_BURST]);
};

/* A bit for each enum fer_guard. */
uint32_t guards_offered(void);

/* Continues a guard, which starts at the side's seed. */
uint64_t guard_update(enum fer_guard kind, uint64_t guard, const uint8_t *data, uint32_t length);

/* For blocks of 512 or 4096 bytes. It is empty if guard_update() is as fast on this CPU. */
struct guard_kernel guard_choose_kernel(enum fer_guard kind, uint32_t size);

/* On x86-64. Each is empty if the CPU cannot run it. */
struct guard_kernel guard_narrow_kernel(enum fer_guard kind, uint32_t size);
struct guard_kernel guard_avx2_kernel(enum fer_guard kind, uint32_t size);
struct guard_kernel guard_avx512_kernel(enum fer_guard kind, uint32_t size);

#endif
