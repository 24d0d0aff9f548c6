/* SPDX-License-Identifier: BSD-3-Clause */
/* The DMA keys follow memory as it comes and goes: hugepages, or else external memory. */
#include <sys/mman.h>

#include <rte_eal.h>
#include <rte_malloc.h>
#include <rte_memory.h>

#include "unit.h"

enum {
	BLOCK = 40 << 20, /* More than DPDK took at the start, which it never gives back. */
	SMALL_PAGE = 4096
};

static uint8_t *map(size_t size)
{
	void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(mapped, MAP_FAILED);
	return mapped;
}

/* Memory that DPDK did not have before. */
static uint8_t *grow(void)
{
	uint8_t *block = rte_eal_has_hugepages() ? rte_malloc(NULL, BLOCK, 0) : NULL;

	if (block)
		return block;
	print_message("too few hugepages are free; using external memory\n");
	block = map(BLOCK);
	OK(fer_dma_memory_add(block, BLOCK));
	return block;
}

static void shrink(uint8_t *block)
{
	if (rte_mem_virt2memseg_list(block)) {
		rte_free(block);
		return;
	}
	OK(fer_dma_memory_remove(block, BLOCK));
	OK(munmap(block, BLOCK));
}

TEST(dma_keys_follow_memory_as_it_is_added_and_freed)
{
	move_to_new_pd(FER_PD_PRIVILEGED | FER_PD_UNSAFE_GLOBAL_RKEY);

	const uint32_t keys[] = {0,
				 fer_mr_lkey(new_dma_region(b.pd, ALL_RIGHTS & ~FER_ACCESS_BIND))};

	EACH(key, keys) {
		uint8_t *block = grow();
		uint8_t *boundary = RTE_PTR_ALIGN(block + BLOCK / 2, 2 << 20);
		const struct span span = span_at(boundary - MTU, 3 * MTU, *key);

		ALLOWED(ANY_SIZE, span);
		shrink(block);
		DENIED(ANY_SIZE, span, KEY_RANGE);
	}
}

TEST(memory_from_before_the_device_opened_is_followed_too)
{
	uint8_t *block = grow();
	const struct span span = span_at(block + BLOCK / 2, 8, 0);

	pair_reopen(1, FER_DMA_KEY_DEVICE);
	move_to_new_pd(FER_PD_PRIVILEGED);
	ALLOWED(LOCAL, span);
	shrink(block);
	DENIED(LOCAL, span, KEY_RANGE);
}

TEST(freeing_memory_in_mid_message_is_an_error_and_not_a_fault)
{
	move_to_new_pd(FER_PD_PRIVILEGED);

	uint8_t *block = grow();

	RECEIVE(a.qp, SGES({0, BLOCK, a.dump_key}));
	POST(b.qp, .op = FER_OP_SEND, SGES({VA(block + BLOCK / 4), BLOCK / 2, 0}));
	sim_run(sim, 50 * SIM_US);
	assert_int_not_equal(wire.count, 0);
	shrink(block);
	completion(b.cq, FER_STATUS_LOCAL_PROTECTION_ERROR);
	check_failed(&b, FER_COUNTER_KEY_RANGE);
}

TEST(address_space_that_dpdk_has_not_backed_is_an_error_and_not_a_fault)
{
	const struct rte_memseg_list *list = rte_mem_virt2memseg_list(b.mem);
	uint8_t *end = (uint8_t *)list->base_va + list->len;

	move_to_new_pd(FER_PD_PRIVILEGED);
	DENIED(LOCAL, span_at(rte_eal_has_hugepages() ? end - 8 : end, 8, 0), KEY_RANGE);
	DENIED(LOCAL, span_at((uint8_t *)list->base_va - 4, 8, 0), KEY_RANGE);
}

TEST(external_memory_is_added_and_removed_by_the_application)
{
	uint8_t *mapped = map(5 * SMALL_PAGE), *added = mapped + SMALL_PAGE;
	const struct span span = span_at(added, 2 * SMALL_PAGE, 0);

	move_to_new_pd(FER_PD_PRIVILEGED);
	OK(rte_extmem_register(added, span.length, NULL, 0, SMALL_PAGE));
	DENIED(LOCAL, span, KEY_RANGE);
	OK(fer_dma_memory_add(added, span.length));
	check_bounds(LOCAL, span);

	REFUSED(fer_dma_memory_add(added + SMALL_PAGE, span.length), EEXIST, "overlap");
	REFUSED(fer_dma_memory_add(mapped + 1, SMALL_PAGE), EINVAL, "4 KiB");
	REFUSED(fer_dma_memory_add(NULL, SMALL_PAGE), EINVAL, "4 KiB");
	REFUSED(fer_dma_memory_add(mapped, 0), EINVAL, "4 KiB");
	REFUSED(fer_dma_memory_add(mapped, -(size_t)SMALL_PAGE), EINVAL, "4 KiB");
	REFUSED(fer_dma_memory_remove(added, SMALL_PAGE), ENOENT, "added");
	REFUSED(fer_dma_memory_remove(mapped, span.length), ENOENT, "added");
	REFUSED(fer_dma_memory_remove(mapped, SMALL_PAGE), ENOENT, "added");
	check_bounds(LOCAL, span);

	/* Neighbouring ranges join up, and a hole between them does not. */
	OK(fer_dma_memory_add(mapped + 4 * SMALL_PAGE, SMALL_PAGE));
	DENIED(LOCAL, span_at(added, 4 * SMALL_PAGE, 0), KEY_RANGE);
	OK(fer_dma_memory_add(mapped + 3 * SMALL_PAGE, SMALL_PAGE));
	ALLOWED(LOCAL, span_at(added, 4 * SMALL_PAGE, 0));
	OK(fer_dma_memory_remove(mapped + 3 * SMALL_PAGE, SMALL_PAGE));
	OK(fer_dma_memory_remove(mapped + 4 * SMALL_PAGE, SMALL_PAGE));

	OK(fer_dma_memory_remove(added, span.length));
	OK(rte_extmem_unregister(added, span.length));
	OK(munmap(mapped, 5 * SMALL_PAGE));
	DENIED(LOCAL, span, KEY_RANGE);
}

TEST(many_ranges_come_and_go_in_any_order)
{
	/* Steps that are odd visit every page once. */
	const size_t count = 1 << 17, adding = 40503, removing = 77777;
	uint8_t *pages = map(count * SMALL_PAGE);

	move_to_new_pd(FER_PD_PRIVILEGED);
	for (size_t i = 0; i < count; i++)
		OK(fer_dma_memory_add(pages + i * adding % count * SMALL_PAGE, SMALL_PAGE));
	for (size_t i = 0; i < count; i++) {
		uint8_t *page = pages + i * removing % count * SMALL_PAGE;
		const bool sampled = i % 9973 == 0;

		if (sampled)
			ALLOWED(SOURCE, span_at(page, 8, 0));
		REFUSED(fer_dma_memory_add(page, SMALL_PAGE), EEXIST, "overlap");
		OK(fer_dma_memory_remove(page, SMALL_PAGE));
		REFUSED(fer_dma_memory_remove(page, SMALL_PAGE), ENOENT, "added");
		if (sampled)
			DENIED(SOURCE, span_at(page, 8, 0), KEY_RANGE);
	}
	OK(munmap(pages, count * SMALL_PAGE));
}

TEST(the_stacks_own_memory_cannot_be_added)
{
	void *page = RTE_PTR_ALIGN_FLOOR((void *)b.cq, SMALL_PAGE);

	move_to_new_pd(FER_PD_PRIVILEGED);
	assert_in_range(-fer_dma_memory_add(page, SMALL_PAGE), 1, 4095);
	DENIED(LOCAL, span_at(b.cq, 8, 0), KEY_RANGE);
}

TEST(memory_below_dpdks_can_be_added)
{
	void *low = (void *)(uintptr_t)SMALL_PAGE;

	OK(fer_dma_memory_add(low, SMALL_PAGE));
	OK(fer_dma_memory_remove(low, SMALL_PAGE));
}
