/* SPDX-License-Identifier: BSD-3-Clause */
/* Key 0, DMA regions, and the per-PD mode. */
#include <stdio.h>
#include <stdlib.h>

#include <rte_log.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>
#include <rte_memzone.h>

#include "unit.h"

enum {
	UNSAFE = FER_PD_PRIVILEGED | FER_PD_UNSAFE_GLOBAL_RKEY,
	READ_WRITE = FER_ACCESS_LOCAL_WRITE | FER_ACCESS_REMOTE_READ | FER_ACCESS_REMOTE_WRITE
};

static void check_reaches_dpdk_memory_only(uint32_t uses, uint32_t key)
{
	const struct rte_memzone *zone = rte_memzone_reserve("test", 4096, SOCKET_ID_ANY, 0);
	struct rte_mbuf *mbuf = rte_pktmbuf_alloc(sim_pool(sim, b.node));
	static uint64_t global;
	uint64_t stack = 0;
	void *const inside[] = {b.mem, zone->addr, rte_pktmbuf_mtod(mbuf, void *)};
	void *const outside[] = {NULL,
				 &global,
				 &stack,
				 test_malloc(8),
				 (void *)(UINTPTR_MAX - 7),
				 (void *)(VA(b.mem) | UINT64_C(1) << 48),
				 (void *)(VA(b.mem) | UINT64_C(1) << 63)};

	EACH(place, inside)
		ALLOWED(uses, span_at(*place, MTU + 1, key));
	EACH(place, outside)
		DENIED(uses, span_at(*place, 16, key), KEY_RANGE);
	test_free(outside[3]);
	rte_pktmbuf_free(mbuf);
	OK(rte_memzone_free(zone));
}

TEST(key_0_reaches_heaps_memzones_and_mbufs_and_nothing_else)
{
	move_to_new_pd(FER_PD_PRIVILEGED);
	assert_int_equal(dev_info(&b).local_dma_lkey, 0);
	assert_int_equal(fer_pd_local_dma_lkey(b.pd), 0);
	check_reaches_dpdk_memory_only(LOCAL, 0);
	ALLOWED(ATOMIC_INTO, span_at(b.mem, 8, 0));
}

TEST(key_0_belongs_to_no_pd_and_needs_no_table_entry)
{
	const uint32_t keys = dev_info(&b).keys;

	for (int i = 0; i < 3; i++) {
		b.pd = new_pd(&b, FER_PD_PRIVILEGED);
		new_pair(FER_QP_RC);
		ALLOWED(LOCAL, span_at(b.mem, 8, 0));
	}
	assert_int_equal(dev_info(&b).keys, keys);
}

TEST(dma_keys_cannot_reach_the_stacks_own_tables_and_rings)
{
	move_to_new_pd(UNSAFE);

	const uint32_t keys[] = {0, fer_mr_lkey(new_dma_region(b.pd, READ_WRITE))};
	void *const objects[] = {b.dev,
				 b.engine,
				 b.pd,
				 b.cq,
				 b.qp,
				 a.qp,
				 new_wq(b.pd, b.cq),
				 new_cq(&b, 1 << 16),
				 new_fast_region(b.pd, 1 << 16, PAGE)};

	EACH(key, keys)
		EACH(object, objects)
			DENIED(ANY_SIZE, span_at(*object, 8, *key), KEY_RANGE);
}

TEST(a_range_that_only_crosses_the_stacks_memory_is_refused)
{
	const size_t size = 8 << 20;
	uint8_t *above = rte_malloc(NULL, size, 0);

	move_to_new_pd(FER_PD_PRIVILEGED);

	const uint8_t *object = (uint8_t *)new_cq(&b, 1 << 18);
	uint8_t *below = rte_malloc(NULL, size, 0);
	const uint64_t low = RTE_MIN(VA(below), VA(object)), high = RTE_MAX(VA(above), VA(object));

	DENIED(SOURCE, ((struct span){low, high - low + 8, 0}), KEY_RANGE);
	rte_free(above);
	rte_free(below);
}

TEST(key_0_needs_a_privileged_pd_which_catches_a_forgotten_sge)
{
	assert_int_equal(fer_pd_local_dma_lkey(b.pd), FER_KEY_INVALID);
	new_pd(&b, UNSAFE);
	DENIED(ANY_SIZE | ATOMIC_INTO, span_at(b.mem, 8, 0), KEY_PRIVILEGE);
	DENIED(LOCAL, ((struct span){.length = 8}), KEY_PRIVILEGE);
}

TEST(privilege_applies_to_key_0_alone)
{
	const uint32_t foreign = b.key;

	move_to_new_pd(UNSAFE);
	DENIED(EVERY_USE, span_at(b.mem, 8, foreign), KEY_PD);
	DENIED(EVERY_USE, span_at(b.mem, 8, 1), KEY_UNKNOWN);
	DENIED(EVERY_USE, span_at(b.mem + MEMORY, 8, b.key), KEY_RANGE);
	DENIED(EVERY_USE & ~SOURCE, span_at(b.mem, 8, fer_mr_lkey(new_region(b.pd, b.mem, 8, 0))),
	       KEY_RIGHTS);
}

TEST(rkey_0_needs_its_own_flag_and_never_allows_atomics)
{
	move_to_new_pd(FER_PD_PRIVILEGED);
	DENIED(PEER, span_at(b.mem, 8, 0), KEY_PRIVILEGE);
	DENIED(PEER_ATOMIC, span_at(b.mem, 8, 0), KEY_RIGHTS);
	move_to_new_pd(FER_PD_UNSAFE_GLOBAL_RKEY);
	check_reaches_dpdk_memory_only(PEER, 0);
	DENIED(PEER_ATOMIC, span_at(b.mem, 8, 0), KEY_RIGHTS);
	DENIED(LOCAL, span_at(b.mem, 8, 0), KEY_PRIVILEGE);
}

TEST(creating_an_unsafe_pd_logs_a_warning)
{
	char text[1024] = "";
	FILE *previous = rte_log_get_stream(), *log = fmemopen(text, sizeof(text), "w");

	rte_openlog_stream(log);
	rte_log_set_level_pattern("*ferrule*", RTE_LOG_WARNING);
	new_pd(&b, FER_PD_PRIVILEGED);

	const long quiet = ftell(log);

	new_pd(&b, FER_PD_UNSAFE_GLOBAL_RKEY);
	rte_log_set_level_pattern("*ferrule*", RTE_LOG_ERR);
	rte_openlog_stream(previous);
	fclose(log);
	assert_int_equal(quiet, 0);
	check_contains(text, "all");
	check_contains(text, "memory");
}

TEST(a_dma_region_is_key_0_with_a_random_key_tied_to_its_pd)
{
	struct fer_mr *mr;

	REFUSED(fer_mr_create_dma(b.pd, 0, &mr), EPERM, "privileged");
	move_to_new_pd(FER_PD_PRIVILEGED);
	mr = new_dma_region(b.pd, FER_ACCESS_LOCAL_WRITE);

	const struct span span = span_at(b.mem, 8, fer_mr_lkey(mr));

	assert_int_not_equal(span.key >> 8, 0);
	check_reaches_dpdk_memory_only(LOCAL, span.key);
	DENIED(PEER | PEER_ATOMIC, span, KEY_RIGHTS);
	DENIED(INTO, span_at(b.mem, 8, fer_mr_lkey(new_dma_region(b.pd, 0))), KEY_RIGHTS);
	move_to_new_pd(UNSAFE);
	DENIED(LOCAL, span, KEY_PD);
	OK(destroy(mr));
	DENIED(LOCAL, span, KEY_UNKNOWN);
}

TEST(remote_rights_on_a_dma_region_need_the_unsafe_flag)
{
	struct fer_mr *mr;

	move_to_new_pd(FER_PD_PRIVILEGED);
	for (uint32_t right = FER_ACCESS_REMOTE_WRITE; right <= FER_ACCESS_REMOTE_ATOMIC;
	     right <<= 1)
		REFUSED(fer_mr_create_dma(b.pd, FER_ACCESS_LOCAL_WRITE | right, &mr), EPERM,
			"unsafe");
	move_to_new_pd(UNSAFE);
	check_reaches_dpdk_memory_only(PEER, fer_mr_rkey(new_dma_region(b.pd, READ_WRITE)));
}

TEST(a_window_is_no_way_round_the_unsafe_flag)
{
	struct fer_mr *mr;

	move_to_new_pd(FER_PD_PRIVILEGED);
	REFUSED(fer_mr_create_dma(b.pd, FER_ACCESS_BIND, &mr), EINVAL, "access");
	mr = new_dma_region(b.pd, FER_ACCESS_LOCAL_WRITE);

	const uint32_t cause = try_bind(
		(struct fer_bind){VA(b.mem), 8, fer_mw_next_rkey(new_window(b.pd, FER_MW_TYPE_1)),
				  fer_mr_lkey(mr), FER_ACCESS_REMOTE_READ});

	CAUSE(cause, KEY_RIGHTS);
}

TEST(per_pd_mode_has_no_key_0)
{
	pair_reopen(1, FER_DMA_KEY_PER_PD);
	assert_int_equal(dev_info(&b).local_dma_lkey, FER_KEY_INVALID);
	assert_int_equal(fer_pd_local_dma_lkey(b.pd), FER_KEY_INVALID);
	move_to_new_pd(FER_PD_PRIVILEGED);
	DENIED(EVERY_USE, span_at(b.mem, 8, 0), KEY_UNKNOWN);
	move_to_new_pd(UNSAFE);
	DENIED(EVERY_USE, span_at(b.mem, 8, 0), KEY_UNKNOWN);
}

TEST(per_pd_mode_gives_each_privileged_pd_a_key_that_dies_with_it)
{
	struct fer_pd *pds[300];

	pair_reopen(1, FER_DMA_KEY_PER_PD);
	EACH(pd, pds)
		*pd = new_pd(&b, FER_PD_PRIVILEGED);
	move_to_new_pd(FER_PD_PRIVILEGED);
	check_reaches_dpdk_memory_only(LOCAL, fer_pd_local_dma_lkey(b.pd));
	DENIED(PEER | PEER_ATOMIC, span_at(b.mem, 8, fer_pd_local_dma_lkey(b.pd)), KEY_RIGHTS);
	CAUSE(try_invalidate(fer_pd_local_dma_lkey(b.pd)), KEY_KIND);
	EACH(pd, pds) {
		const struct span leaked = span_at(b.mem, 8, fer_pd_local_dma_lkey(*pd));

		DENIED(SOURCE, leaked, KEY_PD);
		OK(destroy(*pd));
		DENIED(SOURCE, leaked, KEY_UNKNOWN);
	}
}
