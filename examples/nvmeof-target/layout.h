/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where blocks lie in a protected namespace. A kill can end a write between any two pages of a
 * file, so no block shares its tuple with another page. doc/nvmeof.md has the format.
 */
#ifndef NVMEOF_LAYOUT_H
#define NVMEOF_LAYOUT_H

#include "nvme.h"

enum {
	BLOCK_SHIFT = 9,
	TUPLE_SIZE = 8,
};

struct slot {
	uint8_t data[1 << BLOCK_SHIFT];
	uint8_t tuple[TUPLE_SIZE];
	uint64_t written; /* 1, so that a written slot is never all zeros. */
};

enum {
	PAGE_SLOTS = NVME_PAGE / sizeof(struct slot),
	PAGE_PADDING = NVME_PAGE % sizeof(struct slot),
};

#define IMAGE_MAGIC "Ferrule PI image"
#define IMAGE_VERSION 1

/* It follows a file's pages. So the size is not whole blocks, as every plain image's is. */
struct image_label {
	char magic[sizeof(IMAGE_MAGIC) - 1];
	uint64_t version;
	uint64_t blocks;
	uint8_t identity[16];
};

static inline uint64_t slot_offset(uint64_t lba)
{
	return lba / PAGE_SLOTS * NVME_PAGE + lba % PAGE_SLOTS * sizeof(struct slot);
}

/* Of the pages that hold so many blocks. */
static inline uint64_t slots_size(uint64_t blocks)
{
	return (blocks + PAGE_SLOTS - 1) / PAGE_SLOTS * NVME_PAGE;
}

#endif
