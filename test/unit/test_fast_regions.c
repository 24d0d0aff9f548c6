/* SPDX-License-Identifier: BSD-3-Clause */
/* Fast registration from page lists, and both kinds of invalidation. */
#include "unit.h"

enum {
	PAGES = 8
};

static void *pages[PAGES + 1];

/* A free region, and a mapping of scattered pages for it. */
static struct fer_fast_reg new_mapping(struct fer_pd *pd)
{
	const uint32_t key = fer_mr_lkey(new_fast_region(pd, PAGES, PAGE));

	for (size_t i = 0; i < RTE_DIM(pages); i++)
		pages[i] = b.mem + (i * 14 + 3) % 23 * PAGE;
	return (struct fer_fast_reg){pages, 0x10000, PAGES * PAGE, key ^ 1, ALL_RIGHTS, PAGES, 0};
}

static struct span span_of(struct fer_fast_reg mapping, uint32_t length)
{
	return (struct span){mapping.base, length, mapping.key, NULL, pages, mapping.first_offset};
}

TEST(a_fast_region_starts_free)
{
	const uint32_t key = fer_mr_lkey(new_fast_region(b.pd, PAGES, PAGE));

	DENIED(EVERY_USE, ((struct span){0, 8, key}), KEY_STATE);
}

TEST(a_page_list_maps_any_first_offset_last_length_and_base)
{
	static const uint32_t offsets[] = {0, 1, PAGE - 1};
	static const uint32_t lengths[] = {1, PAGE - 1, PAGE, PAGE + 1, MTU + 1, 7 * PAGE + 1};
	struct fer_fast_reg mapping = new_mapping(b.pd);

	EACH(offset, offsets) {
		EACH(length, lengths) {
			mapping.first_offset = *offset;
			mapping.length = *length;
			mapping.num_pages = (*offset + *length + PAGE - 1) / PAGE;
			mapping.base = *length % 2 ? 0 : 0x123457;
			OK(try_fast_reg(mapping));
			check_bounds(ANY_SIZE, span_of(mapping, *length));
			OK(try_invalidate(mapping.key));
		}
	}
}

TEST(atomics_reach_any_page_and_results_may_straddle_two)
{
	const struct fer_fast_reg mapping = new_mapping(b.pd);
	const uint8_t *word = a.mem;

	OK(try_fast_reg(mapping));
	ALLOWED(PEER_ATOMIC, ((struct span){mapping.base + 3 * PAGE - 8, 8, mapping.key,
					    (uint8_t *)pages[2] + PAGE - 8}));
	POST(b.qp, .op = FER_OP_FETCH_ADD, SGES({mapping.base + PAGE - 3, 8, mapping.key}),
	     REMOTE(a, 0));
	success(b.cq);
	check_bytes((uint8_t *)pages[0] + PAGE - 3, word, 3);
	check_bytes(pages[1], word + 3, 5);
}

TEST(larger_pages_work_too)
{
	void *const large[] = {b.mem + 8192, b.mem};
	const uint32_t key = fer_mr_lkey(new_fast_region(b.pd, 2, 4096));

	OK(try_fast_reg((struct fer_fast_reg){large, 0, 4100, key, ALL_RIGHTS, 2, 96}));
	POST(a.qp, .op = FER_OP_WRITE, SGES(AT(a, 0, 4100)), .remote = {0, key});
	success(a.cq);
	check_bytes(b.mem + 8192 + 96, a.mem, 4000);
	check_bytes(b.mem, a.mem + 4000, 100);
}

TEST(a_mapping_sets_the_tag_and_rights)
{
	struct fer_mr *mr = new_fast_region(b.pd, PAGES, PAGE);
	struct fer_fast_reg mapping = new_mapping(b.pd);

	mapping.key = fer_mr_lkey(mr) ^ 0x5a;
	mapping.access = FER_ACCESS_REMOTE_READ;
	OK(try_fast_reg(mapping));
	assert_int_equal(fer_mr_rkey(mr), mapping.key);
	ALLOWED(SOURCE | PEER_READ, span_of(mapping, 8));
	DENIED(INTO | PEER_WRITE | PEER_ATOMIC, span_of(mapping, 8), KEY_RIGHTS);
	mapping.key ^= 0x5a;
	DENIED(EVERY_USE, span_of(mapping, 8), KEY_UNKNOWN);
}

TEST(the_page_list_is_the_callers_again_once_the_request_ends)
{
	struct fer_fast_reg mapping = new_mapping(b.pd);
	void *copy[PAGES];

	mapping.pages = memcpy(copy, pages, sizeof(copy));
	OK(try_fast_reg(mapping));
	memset(copy, 0, sizeof(copy));
	ALLOWED(ANY_SIZE, span_of(mapping, PAGES * PAGE));
}

TEST(later_requests_on_the_queue_may_use_the_mapping)
{
	struct fer_fast_reg mapping = new_mapping(b.pd);

	wire.drop = 0x25;
	for (uint32_t i = 0; i < 4; i++) {
		mapping.key = fer_key_with_tag(mapping.key, i);
		mapping.pages = &pages[i];
		mapping.num_pages = 1;
		mapping.length = PAGE;
		POST(b.qp, .op = FER_OP_FAST_REG, .fast_reg = mapping);
		POST(b.qp, .op = FER_OP_WRITE, SGES({mapping.base, PAGE, mapping.key}),
		     REMOTE(a, i * PAGE));
		POST(b.qp, .op = FER_OP_LOCAL_INV, .invalidate_key = mapping.key);
	}
	for (uint32_t i = 0; i < 12; i++)
		success(b.cq);
	for (uint32_t i = 0; i < 4; i++)
		check_bytes(a.mem + i * PAGE, pages[i], PAGE);
}

TEST(going_back_does_not_repeat_a_mapping)
{
	const struct fer_fast_reg mapping = new_mapping(b.pd);

	wire.drop = 1;
	POST(b.qp, .op = FER_OP_WRITE);
	POST(b.qp, .op = FER_OP_FAST_REG, .fast_reg = mapping);
	POST(b.qp, .op = FER_OP_WRITE);
	assert_int_equal(success(b.cq).op, FER_OP_WRITE);
	assert_int_equal(success(b.cq).op, FER_OP_FAST_REG);
	assert_int_equal(success(b.cq).op, FER_OP_WRITE);
}

TEST(only_a_free_fast_region_of_the_qps_pd_can_be_mapped)
{
	const struct fer_fast_reg first = new_mapping(b.pd);
	struct fer_fast_reg second = first;

	CAUSE(try_fast_reg(new_mapping(new_pd(&b, 0))), KEY_PD);
	OK(try_fast_reg(first));
	second.base = 0;
	second.key ^= 2;
	CAUSE(try_fast_reg(second), KEY_STATE);
	check_bounds(ANY_SIZE, span_of(first, first.length));
	second.key = b.key;
	CAUSE(try_fast_reg(second), KEY_KIND);
	second.key = fer_mw_rkey(new_window(b.pd, FER_MW_TYPE_2));
	CAUSE(try_fast_reg(second), KEY_KIND);
	second.key = 0x12345678;
	CAUSE(try_fast_reg(second), KEY_UNKNOWN);
}

static void check_never_mapped(struct fer_fast_reg mapping, enum fer_counter cause)
{
	assert_int_equal(try_fast_reg(mapping), cause);
	assert_int_not_equal(try_use(SOURCE, span_of(mapping, 1)), 0);
}

TEST(a_bad_page_list_leaves_the_region_free)
{
	const struct fer_fast_reg good = new_mapping(b.pd);
	struct fer_fast_reg bad[] = {good, good, good, good, good, good, good};

	bad[0].num_pages++;
	bad[1].num_pages--;
	bad[2].first_offset = 1;
	bad[3].first_offset = PAGE;
	bad[3].length = 1;
	bad[4].first_offset = 8;
	bad[4].length = UINT64_MAX - 3;
	bad[4].base = 0;
	bad[5].num_pages = 0;
	bad[5].first_offset = 8;
	bad[6].pages = (void *[PAGES]){NULL};
	EACH(mapping, bad)
		check_never_mapped(*mapping, FER_COUNTER_BAD_PAGE_LIST);
	for (size_t i = 0; i < PAGES; i += PAGES - 1) {
		pages[i] = (uint8_t *)pages[i] + 8;
		check_never_mapped(good, FER_COUNTER_BAD_PAGE_LIST);
		pages[i] = (uint8_t *)pages[i] - 8;
	}
	OK(try_fast_reg(good));
}

TEST(a_mapping_may_not_wrap_or_grant_remote_write_alone)
{
	struct fer_fast_reg mapping = new_mapping(b.pd);

	mapping.access = FER_ACCESS_REMOTE_WRITE;
	check_never_mapped(mapping, FER_COUNTER_KEY_RIGHTS);
	mapping.access = FER_ACCESS_ZERO_BASED;
	check_never_mapped(mapping, FER_COUNTER_KEY_RIGHTS);
	mapping.access = ALL_RIGHTS;
	mapping.base = UINT64_MAX - 8;
	check_never_mapped(mapping, FER_COUNTER_KEY_RANGE);
}

static uint32_t (*const invalidations[])(uint32_t key) = {try_invalidate, try_send_invalidate};

TEST(invalidation_makes_the_region_free_again)
{
	const struct fer_fast_reg mapping = new_mapping(b.pd);

	EACH(invalidate, invalidations) {
		OK(try_fast_reg(mapping));
		ALLOWED(EVERY_USE, span_of(mapping, 8));
		OK((*invalidate)(mapping.key));
		DENIED(EVERY_USE, span_of(mapping, 8), KEY_STATE);
	}
}

TEST(invalidation_needs_the_exact_key_and_the_qps_pd)
{
	const struct fer_fast_reg mapping = new_mapping(b.pd);
	const struct host own_a = a, own_b = b;

	OK(try_fast_reg(mapping));
	EACH(invalidate, invalidations)
		CAUSE((*invalidate)(mapping.key ^ 1), KEY_UNKNOWN);
	move_to_new_pd(FER_PD_PRIVILEGED | FER_PD_UNSAFE_GLOBAL_RKEY);
	EACH(invalidate, invalidations)
		CAUSE((*invalidate)(mapping.key), KEY_PD);
	a = own_a;
	b = own_b;
	ALLOWED(EVERY_USE, span_of(mapping, 8));
}

TEST(ordinary_regions_and_reserved_keys_cannot_be_invalidated)
{
	move_to_new_pd(FER_PD_PRIVILEGED | FER_PD_UNSAFE_GLOBAL_RKEY);

	const uint32_t keys[] = {b.key, 0, b.dump_key, fer_mr_lkey(new_dma_region(b.pd, 0))};

	EACH(key, keys) {
		EACH(invalidate, invalidations)
			CAUSE((*invalidate)(*key), KEY_KIND);
		ALLOWED(SOURCE,
			((struct span){VA(b.mem), 8, *key, *key == b.dump_key ? NULL : b.mem}));
	}
}

TEST(a_send_may_invalidate_the_region_that_receives_it)
{
	const struct fer_fast_reg mapping = new_mapping(b.pd);

	OK(try_fast_reg(mapping));
	RECEIVE(b.qp, SGES({mapping.base, PAGE, mapping.key}));
	POST(a.qp, .op = FER_OP_SEND_INV, .invalidate_key = mapping.key, SGES(AT(a, 0, PAGE)));
	success(a.cq);
	assert_int_equal(success(b.cq).invalidated_key, mapping.key);
	check_bytes(pages[0], a.mem, PAGE);
}

TEST(a_read_is_answered_before_a_fenced_send_invalidates_its_key)
{
	const struct fer_fast_reg mapping = new_mapping(b.pd);

	OK(try_fast_reg(mapping));
	wire.drop = 2;
	RECEIVE(b.qp, .id = 0);
	POST(a.qp, .op = FER_OP_READ, SGES(AT(a, 0, PAGE)), .remote = {mapping.base, mapping.key});
	POST(a.qp, .op = FER_OP_SEND_INV, .flags = FER_SEND_FENCE, .invalidate_key = mapping.key);
	success(a.cq);
	success(a.cq);
	check_bytes(a.mem, pages[0], PAGE);
}

TEST(a_duplicate_send_does_not_invalidate_the_next_mapping)
{
	const struct fer_fast_reg mapping = new_mapping(b.pd);

	OK(try_fast_reg(mapping));
	OK(try_send_invalidate(mapping.key));

	const struct roce again = *sent(&a, 0);

	OK(try_fast_reg(mapping));
	RECEIVE(b.qp, .id = 0);
	inject(&b, again);
	ALLOWED(PEER, span_of(mapping, 8));
}

TEST(a_valid_fast_region_can_be_deregistered)
{
	struct fer_mr *mr = new_fast_region(b.pd, PAGES, PAGE);
	struct fer_fast_reg mapping = new_mapping(b.pd);

	mapping.key = fer_mr_lkey(mr) ^ 3;
	OK(try_fast_reg(mapping));
	OK(destroy(mr));
	DENIED(EVERY_USE, span_of(mapping, 8), KEY_UNKNOWN);
	CAUSE(try_fast_reg(mapping), KEY_UNKNOWN);
}

TEST(a_send_whose_invalidation_is_refused_writes_nothing)
{
	RECEIVE(b.qp, SGES(AT(b, 0, 8)));
	POST(a.qp, .op = FER_OP_SEND_INV, .invalidate_key = b.key, SGES(AT(a, 0, 8)));
	completion(a.cq, FER_STATUS_REMOTE_ACCESS_ERROR);
	check_memory();
}
