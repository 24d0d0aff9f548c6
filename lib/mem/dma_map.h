/* SPDX-License-Identifier: BSD-3-Clause */
/* Which addresses the DMA keys reach: a bit for each 4 KiB of the process. */
#ifndef FERRULE_MEM_DMA_MAP_H
#define FERRULE_MEM_DMA_MAP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_branch_prediction.h>

/*
 * Two levels, a leaf per GiB. The map is in ordinary memory, because it grows inside DPDK's memory
 * callback, where DPDK's allocator would deadlock. Leaves are never freed, so readers need no lock.
 */
enum {
	DMA_PAGE_SHIFT = 12,
	DMA_PAGE = 1 << DMA_PAGE_SHIFT,
	DMA_WORD_SHIFT = DMA_PAGE_SHIFT + 6,
	DMA_LEAF_SHIFT = 30,
	DMA_LEAF_WORDS = 1 << (DMA_LEAF_SHIFT - DMA_WORD_SHIFT),
	DMA_ADDRESS_BITS = 48,
};

struct dma_leaf {
	_Atomic uint64_t words[DMA_LEAF_WORDS];
};

extern struct dma_leaf *_Atomic dma_leaves[1 << (DMA_ADDRESS_BITS - DMA_LEAF_SHIFT)];

/* The bits of the 64 pages around an address. */
static inline uint64_t dma_map_word(uint64_t addr)
{
	struct dma_leaf *leaf =
		addr >> DMA_ADDRESS_BITS ? NULL : dma_leaves[addr >> DMA_LEAF_SHIFT];

	return leaf ? leaf->words[(addr >> DMA_WORD_SHIFT) % DMA_LEAF_WORDS] : 0;
}

bool dma_map_covers_slowly(uint64_t addr, uint64_t length);

/* `length` is not 0. */
static inline bool dma_map_covers(uint64_t addr, uint64_t length)
{
	/* Nearly always, all of the surrounding 256 KiB is reachable. */
	const uint64_t span = UINT64_C(1) << DMA_WORD_SHIFT;

	return likely(length <= span - addr % span && dma_map_word(addr) == UINT64_MAX) ||
	       dma_map_covers_slowly(addr, length);
}

/* Starts to follow DPDK's memory. Later calls do nothing. */
int dma_map_init(void);

/* For page-aligned DPDK memory that the stack takes for itself, and gives back. */
void dma_map_hide(void *addr, size_t length);
void dma_map_unhide(void *addr, size_t length);

/* For the application's external memory. */
int dma_map_add(void *addr, size_t length);
int dma_map_remove(void *addr, size_t length);

#endif
