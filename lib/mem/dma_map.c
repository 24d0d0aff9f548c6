/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeping the DMA map in step with DPDK's memory. */
#include "mem/dma_map.h"

#include <bsd/sys/tree.h>
#include <pthread.h>
#include <stdlib.h>

#include <rte_errno.h>
#include <rte_memory.h>

#include "base/error.h"
#include "mem/grace.h"

struct external_range {
	RB_ENTRY(external_range) node;
	uint64_t start, length;
};

struct dma_leaf *_Atomic dma_leaves[1 << (DMA_ADDRESS_BITS - DMA_LEAF_SHIFT)];

static pthread_mutex_t setup_lock = PTHREAD_MUTEX_INITIALIZER;
static bool following;

/* Never held with a lock of DPDK's, so that DPDK's memory callback may take it. */
static pthread_mutex_t ranges_lock = PTHREAD_MUTEX_INITIALIZER;
static RB_HEAD(range_tree, external_range) external_ranges;

static bool in_address_space(uint64_t addr, uint64_t length)
{
	const uint64_t end = UINT64_C(1) << DMA_ADDRESS_BITS;

	return addr < end && length <= end - addr;
}

/* Returns the bits that [*addr, end) has in its first word, and steps past that word. */
static uint64_t next_mask(uint64_t *addr, uint64_t end)
{
	uint64_t stop = RTE_MIN(end, (*addr | ((UINT64_C(1) << DMA_WORD_SHIFT) - 1)) + 1);
	unsigned int first = (*addr >> DMA_PAGE_SHIFT) % 64;
	unsigned int last = ((stop - 1) >> DMA_PAGE_SHIFT) % 64;

	*addr = stop;
	return (UINT64_MAX << first) & (UINT64_MAX >> (63 - last));
}

bool dma_map_covers_slowly(uint64_t addr, uint64_t length)
{
	if (!in_address_space(addr, length))
		return false;
	for (const uint64_t end = addr + length; addr < end;) {
		uint64_t word = dma_map_word(addr);

		if (next_mask(&addr, end) & ~word)
			return false;
	}
	return true;
}

static int make_leaves(uint64_t addr, uint64_t length)
{
	if (!in_address_space(addr, length))
		return refuse(EINVAL, "DMA keys reach only the lowest 2^%d bytes",
			      DMA_ADDRESS_BITS);
	for (uint64_t i = addr >> DMA_LEAF_SHIFT; i << DMA_LEAF_SHIFT < addr + length; i++) {
		struct dma_leaf *none = NULL, *leaf;

		if (dma_leaves[i])
			continue;
		leaf = calloc(1, sizeof(*leaf));
		if (!leaf)
			return refuse(ENOMEM, "no memory for the map of DMA addresses");
		if (!atomic_compare_exchange_strong(&dma_leaves[i], &none, leaf))
			free(leaf);
	}
	return 0;
}

static void paint(uint64_t addr, uint64_t length, bool reachable)
{
	if (!in_address_space(addr, length))
		return;
	for (const uint64_t end = addr + length; addr < end;) {
		struct dma_leaf *leaf = dma_leaves[addr >> DMA_LEAF_SHIFT];
		size_t index = (addr >> DMA_WORD_SHIFT) % DMA_LEAF_WORDS;
		uint64_t mask = next_mask(&addr, end);

		if (leaf && reachable)
			leaf->words[index] |= mask;
		else if (leaf)
			leaf->words[index] &= ~mask;
	}
}

static int grant(uint64_t addr, uint64_t length)
{
	int error = make_leaves(addr, length);

	if (!error)
		paint(addr, length, true);
	return error;
}

static void withdraw(uint64_t addr, uint64_t length)
{
	paint(addr, length, false);
	grace_wait_everywhere();
}

/* DPDK reports a free while the pages are still mapped. */
static void on_memory_event(enum rte_mem_event event, const void *addr, size_t length,
			    __rte_unused void *arg)
{
	const struct rte_memseg_list *list = rte_mem_virt2memseg_list(addr);

	/* External heaps are the application's to add, whenever they were made. */
	if (event == RTE_MEM_EVENT_FREE)
		withdraw((uintptr_t)addr, length);
	else if (list && !list->external && grant((uintptr_t)addr, length))
		LOG(ERR, "DMA keys will not reach %zu new bytes at %p", length, addr);
}

static int grant_segment(const struct rte_memseg_list *list, const struct rte_memseg *segment,
			 __rte_unused void *arg)
{
	return !list->external && grant((uintptr_t)segment->addr, segment->len) ? -1 : 0;
}

static int follow_dpdk(void)
{
	/* Without hugepages, or in legacy mode, memory is fixed and there are no events. */
	if (rte_mem_event_callback_register("ferrule", on_memory_event, NULL) &&
	    rte_errno != ENOTSUP && rte_errno != EEXIST)
		return refuse(ENOMEM, "cannot follow DPDK's memory: %s", rte_strerror(rte_errno));
	return rte_memseg_walk(grant_segment, NULL) ? -ENOMEM : 0;
}

int dma_map_init(void)
{
	pthread_mutex_lock(&setup_lock);

	int error = following ? 0 : follow_dpdk();

	following = !error;
	pthread_mutex_unlock(&setup_lock);
	return error;
}

void dma_map_hide(void *addr, size_t length)
{
	paint((uintptr_t)addr, length, false);
}

void dma_map_unhide(void *addr, size_t length)
{
	paint((uintptr_t)addr, length, true);
}

/* Ranges that overlap are equal, and the tree holds no two such. */
static int compare_ranges(const struct external_range *a, const struct external_range *b)
{
	return (a->start >= b->start + b->length) - (b->start >= a->start + a->length);
}

RB_GENERATE_INTERNAL(range_tree, external_range, node, compare_ranges, __rte_unused static)

static struct external_range *find_overlap(uint64_t start, uint64_t length)
{
	struct external_range wanted = {.start = start, .length = length};

	return RB_FIND(range_tree, &external_ranges, &wanted);
}

static int overlaps_list(const struct rte_memseg_list *list, void *arg)
{
	const struct external_range *range = arg;
	const uint64_t base = (uintptr_t)list->base_va;

	return !list->external && range->start < base + list->len &&
	       base < range->start + range->length;
}

static int add_range(void *addr, size_t length)
{
	struct external_range wanted = {.start = (uintptr_t)addr, .length = length}, *range;

	if (!addr || !length || (wanted.start | length) % DMA_PAGE ||
	    !in_address_space(wanted.start, length))
		return refuse(EINVAL, "%zu bytes at %p are not whole pages of 4 KiB", length, addr);
	/* DPDK's own lists are fixed at the start, and its callback holds their lock. */
	if (rte_memseg_list_walk_thread_unsafe(overlaps_list, &wanted))
		return refuse(EINVAL, "%p is DPDK's own memory, which needs no adding", addr);
	range = malloc(sizeof(*range));
	if (!range)
		return refuse(ENOMEM, "no memory to record external memory");
	*range = wanted;
	if (RB_INSERT(range_tree, &external_ranges, range)) {
		free(range);
		return refuse(EEXIST, "%zu bytes at %p overlap memory that was added", length,
			      addr);
	}

	const int error = grant(wanted.start, length);

	if (error) {
		RB_REMOVE(range_tree, &external_ranges, range);
		free(range);
	}
	return error;
}

int dma_map_add(void *addr, size_t length)
{
	pthread_mutex_lock(&ranges_lock);

	int error = add_range(addr, length);

	pthread_mutex_unlock(&ranges_lock);
	return error;
}

int dma_map_remove(void *addr, size_t length)
{
	int error = 0;

	pthread_mutex_lock(&ranges_lock);

	struct external_range *range = find_overlap((uintptr_t)addr, length);

	if (range && range->start == (uintptr_t)addr && range->length == length) {
		withdraw(range->start, length);
		RB_REMOVE(range_tree, &external_ranges, range);
		free(range);
	} else {
		error = refuse(ENOENT, "%zu bytes at %p were not added as one range", length, addr);
	}
	pthread_mutex_unlock(&ranges_lock);
	return error;
}
