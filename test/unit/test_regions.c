/* SPDX-License-Identifier: BSD-3-Clause */
/* Ordinary regions: how keys are drawn, what an access needs, revocation and re-registration. */
#include <stdlib.h>
#include <sys/mman.h>

#include "unit.h"

static uint32_t new_key(void *bytes, uint64_t length, uint32_t access)
{
	return fer_mr_lkey(new_region(b.pd, bytes, length, access));
}

static int compare_keys(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(uint32_t));
}

TEST(keys_are_unpredictable_and_recur_only_by_chance)
{
	static uint32_t keys[4096];
	unsigned int ones[32] = {0}, changes[32] = {0}, repeats = 0;

	for (size_t i = 0; i < RTE_DIM(keys); i++) {
		struct fer_mr *mr = new_region(b.pd, b.mem, 1, 0);

		keys[i] = fer_mr_lkey(mr);
		assert_int_not_equal(keys[i] >> 8, 0);
		OK(destroy(mr));
		for (unsigned int bit = 0; bit < 32; bit++) {
			ones[bit] += keys[i] >> bit & 1;
			changes[bit] += i && (keys[i] ^ keys[i - 1]) >> bit & 1;
		}
	}
	for (unsigned int bit = 0; bit < 32; bit++) {
		assert_in_range(ones[bit], 1700, 2400);
		assert_in_range(changes[bit], 1700, 2400);
	}
	qsort(keys, RTE_DIM(keys), sizeof(keys[0]), compare_keys);
	for (size_t i = 1; i < RTE_DIM(keys); i++)
		repeats += keys[i] == keys[i - 1];
	assert_in_range(repeats, 0, 1);
}

TEST(a_device_holds_1048576_keys_and_refuses_one_more)
{
	static struct fer_mr *regions[1 << 20];
	static uint8_t used[1 << 21];
	const struct fer_dev_info before = dev_info(&b);
	const uint32_t count = RTE_DIM(regions) - before.keys;
	struct fer_mw *window;

	assert_int_equal(before.max_keys, RTE_DIM(regions));
	assert_in_range(before.memory_bytes, 1, 2 << 20);
	for (uint32_t i = 0; i < count; i++) {
		OK(fer_mr_register_at(b.pd, b.mem + i % 999, 8, i, ALL_RIGHTS, &regions[i]));

		const uint32_t index = fer_mr_rkey(regions[i]) >> 8;

		if (index == 0 || used[index / 8] >> index % 8 & 1)
			fail_msg("index %#x was given out", index);
		used[index / 8] |= 1 << index % 8;
	}
	REFUSED(fer_mr_register(b.pd, b.mem, 8, 0, &regions[count]), ENOSPC, "max_keys");
	REFUSED(fer_mw_create(b.pd, FER_MW_TYPE_1, &window), ENOSPC, "max_keys");
	for (uint32_t i = 0; i < count; i += 30011)
		ALLOWED(PEER_WRITE,
			((struct span){i, 8, fer_mr_rkey(regions[i]), b.mem + i % 999}));
	for (uint32_t i = 0; i < count; i++)
		OK(fer_mr_deregister(regions[i]));
	assert_int_equal(dev_info(&b).keys, before.keys);
	assert_int_equal(dev_info(&b).memory_bytes, before.memory_bytes);
}

TEST(keys_1_to_255_are_invalid)
{
	for (uint32_t key = 1; key <= 255; key++)
		DENIED(SOURCE | PEER_READ, span_at(b.mem, 8, key), KEY_UNKNOWN);
}

TEST(the_whole_key_must_match)
{
	for (unsigned int bit = 0; bit < 32; bit++)
		DENIED(EVERY_USE, span_at(b.mem, 8, b.key ^ 1U << bit), KEY_UNKNOWN);
}

TEST(a_key_works_only_in_its_pd)
{
	const uint32_t key = fer_mr_lkey(new_region(new_pd(&b, 0), b.mem, MEMORY, ALL_RIGHTS));

	DENIED(EVERY_USE, span_at(b.mem, 8, key), KEY_PD);
}

TEST(a_key_works_only_on_its_device)
{
	DENIED(EVERY_USE, span_at(a.mem, 8, a.key), KEY_UNKNOWN);
}

TEST(each_use_needs_its_right_and_local_read_is_implied)
{
	for (uint32_t access = 0; access < 2 * FER_ACCESS_BIND; access++) {
		struct fer_mr *mr;

		if (access & (FER_ACCESS_REMOTE_WRITE | FER_ACCESS_REMOTE_ATOMIC) &&
		    !(access & FER_ACCESS_LOCAL_WRITE)) {
			REFUSED(fer_mr_register(b.pd, b.mem, 8, access, &mr), EINVAL, "local");
			continue;
		}

		const struct span span = span_at(b.mem, 8, new_key(b.mem, 8, access));
		const uint32_t uses = SOURCE |
				      (access & FER_ACCESS_LOCAL_WRITE ? INTO | ATOMIC_INTO : 0) |
				      (access & FER_ACCESS_REMOTE_READ ? PEER_READ : 0) |
				      (access & FER_ACCESS_REMOTE_WRITE ? PEER_WRITE : 0) |
				      (access & FER_ACCESS_REMOTE_ATOMIC ? PEER_ATOMIC : 0);

		ALLOWED(uses, span);
		DENIED(EVERY_USE & ~uses, span, KEY_RIGHTS);
	}
}

TEST(a_range_must_lie_inside_the_region)
{
	static const uint32_t lengths[] = {1, 100, MTU};

	EACH(length, lengths)
		check_bounds(ANY_SIZE, span_at(b.mem + 99, *length,
					       new_key(b.mem + 99, *length, ALL_RIGHTS)));
}

TEST(the_whole_range_is_checked_before_any_byte_moves)
{
	check_bounds(ANY_SIZE, span_at(b.mem, 3 * MTU, new_key(b.mem, 3 * MTU, ALL_RIGHTS)));
}

TEST(an_atomic_needs_all_of_its_8_bytes)
{
	const uint32_t key = new_key(b.mem + 1, 22, ALL_RIGHTS);

	ALLOWED(PEER_ATOMIC | ATOMIC_INTO, span_at(b.mem + 8, 8, key));
	DENIED(PEER_ATOMIC | ATOMIC_INTO, span_at(b.mem, 8, key), KEY_RANGE);
	DENIED(PEER_ATOMIC | ATOMIC_INTO, span_at(b.mem + 16, 8, key), KEY_RANGE);
}

TEST(range_checks_do_not_overflow)
{
	const uint32_t at_zero = fer_mr_lkey(new_region_at(b.pd, b.mem, 64, 0));
	const uint32_t at_top = fer_mr_lkey(new_region_at(b.pd, b.mem, 64, UINT64_MAX - 64));
	const struct span spans[] = {
		{UINT64_MAX - 7, 16, b.key},   {VA(b.mem) + (UINT64_C(1) << 32), 8, b.key},
		{UINT64_MAX - 7, 16, at_zero}, {UINT64_MAX, 1, at_zero},
		{UINT64_MAX - 7, 16, at_top},  {0, 8, at_top},
	};

	EACH(span, spans)
		DENIED(ANY_SIZE, *span, KEY_RANGE);
	DENIED(PEER_ATOMIC, ((struct span){UINT64_MAX - 7, 8, at_zero}), KEY_RANGE);
}

TEST(a_region_may_have_its_own_base_zero_included)
{
	static const uint64_t bases[] = {0, 5, UINT64_C(1) << 63, UINT64_MAX - 300};

	EACH(base, bases) {
		const uint32_t key = fer_mr_lkey(new_region_at(b.pd, b.mem + 7, 300, *base));

		check_bounds(ANY_SIZE, (struct span){*base, 300, key, b.mem + 7});
		DENIED(ANY_SIZE, span_at(b.mem + 7, 8, key), KEY_RANGE);
	}
}

TEST(zero_lengths_skip_the_key_check)
{
	static const uint32_t keys[] = {0, 1, FER_KEY_INVALID, 0x12345678};

	EACH(key, keys) {
		ALLOWED(ANY_SIZE, ((struct span){UINT64_MAX, 0, *key}));
		POST(a.qp, .op = FER_OP_WRITE, SGES({1, 0, *key}, AT(a, 0, 8), {1, 0, *key}),
		     REMOTE(b, 0));
		success(a.cq);
		check_bytes(b.mem, a.mem, 8);
	}
}

TEST(any_memory_can_be_registered_without_being_touched)
{
	const size_t huge = (size_t)64 << 30;
	uint8_t *mapped = mmap(NULL, huge, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	static uint64_t global[8];
	uint64_t stack[8] = {0};
	void *const places[] = {global, stack, test_calloc(1, 64)};

	EACH(place, places)
		ALLOWED(EVERY_USE, span_at(*place, 8, new_key(*place, 64, ALL_RIGHTS)));
	test_free(places[2]);

	assert_ptr_not_equal(mapped, MAP_FAILED);

	struct fer_mr *mr = new_region(b.pd, mapped, huge, ALL_RIGHTS);

	OK(mprotect(mapped + huge - 65536, 65536, PROT_READ | PROT_WRITE));
	ALLOWED(EVERY_USE, span_at(mapped + huge - 8, 8, fer_mr_lkey(mr)));
	DENIED(EVERY_USE, span_at(mapped + huge, 8, fer_mr_lkey(mr)), KEY_RANGE);
	OK(destroy(mr));
	OK(munmap(mapped, huge));
}

TEST(a_deregistered_key_is_unknown)
{
	struct fer_mr *mr;

	for (int waits = 0; waits < 2; waits++) {
		OK(fer_mr_register(b.pd, b.mem, 8, ALL_RIGHTS, &mr));

		const struct span span = span_at(b.mem, 8, fer_mr_lkey(mr));

		ALLOWED(EVERY_USE, span);
		OK(waits ? fer_mr_deregister(mr) : fer_mr_try_deregister(mr));
		DENIED(EVERY_USE, span, KEY_UNKNOWN);
	}
}

TEST(revocation_in_mid_message_stops_further_bytes)
{
	for (int is_send = 0; is_send < 2; is_send++) {
		struct fer_mr *mr = new_region(b.pd, b.mem, MEMORY, ALL_RIGHTS);
		struct roce first =
			forge_rdma(&b, is_send ? SEND_FIRST : WRITE_FIRST, MTU, 2 * MTU);

		scramble();
		first.rkey = fer_mr_rkey(mr);
		RECEIVE(b.qp, SGES({VA(b.mem), MEMORY, first.rkey}));
		inject(&b, first);
		OK(destroy(mr));
		inject(&b, forge(&b, is_send ? SEND_LAST : WRITE_LAST, MTU));
		check_reply(&b, is_send ? AETH_OPERATION : AETH_ACCESS, psn_after(first.psn, 1));
		check_failed(&b, FER_COUNTER_KEY_UNKNOWN);
		check_bytes(b.mem, a.mem, MTU);
		check_memory();
		reconnect();
	}
}

/* The memory is unmapped as soon as the key is gone, so any later touch is a crash. */
static void revoke_in_flight(enum fer_op op, struct host *owner, enum fer_status status)
{
	const size_t size = 16 << 20;
	void *big = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *other = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct fer_mr *mr = new_region(owner->pd, big, size, ALL_RIGHTS);
	struct fer_mr *others = new_region(peer_of(owner)->pd, other, size, ALL_RIGHTS);
	const bool local = owner == &a;

	POST(a.qp, .op = op,
	     SGES({VA(local ? big : other), size, fer_mr_lkey(local ? mr : others)}),
	     .remote = {VA(local ? other : big), fer_mr_rkey(local ? others : mr)});
	sim_run(sim, 50 * SIM_US);
	assert_int_not_equal(counted(op == FER_OP_READ ? &a : &b, FER_COUNTER_RX_BYTES), 0);
	OK(destroy(mr));
	OK(munmap(big, size));
	completion(a.cq, status);
	check_failed(owner, FER_COUNTER_KEY_UNKNOWN);
	OK(destroy(others));
	OK(munmap(other, size));
	reconnect();
}

TEST(a_transfer_in_flight_does_not_outlive_its_key)
{
	revoke_in_flight(FER_OP_READ, &b, FER_STATUS_REMOTE_ACCESS_ERROR);
	revoke_in_flight(FER_OP_WRITE, &b, FER_STATUS_REMOTE_ACCESS_ERROR);
	revoke_in_flight(FER_OP_READ, &a, FER_STATUS_LOCAL_PROTECTION_ERROR);
	revoke_in_flight(FER_OP_WRITE, &a, FER_STATUS_LOCAL_PROTECTION_ERROR);
}

TEST(a_resend_or_a_late_reply_checks_the_local_key_again)
{
	static const enum fer_op ops[] = {FER_OP_WRITE, FER_OP_READ, FER_OP_FETCH_ADD};

	EACH(op, ops) {
		struct fer_mr *mr = new_region(a.pd, a.mem, 8, ALL_RIGHTS);

		wire.drop = *op == FER_OP_WRITE;
		POST(a.qp, .op = *op, SGES({VA(a.mem), 8, fer_mr_lkey(mr)}), REMOTE(b, 0));
		while (wire.count == 0)
			sim_step(sim, SIM_FOREVER);
		OK(destroy(mr));
		completion(a.cq, FER_STATUS_LOCAL_PROTECTION_ERROR);
		assert_int_equal(sent_count(&a), 1);
		check_memory();
		reconnect();
	}
}

TEST(a_replayed_read_checks_its_key_again)
{
	struct fer_mr *mr = new_region(b.pd, b.mem, 8, ALL_RIGHTS);

	wire.drop = 2;
	POST(a.qp, .op = FER_OP_READ, SGES(AT(a, 0, 8)), .remote = {VA(b.mem), fer_mr_rkey(mr)});
	sim_settle(sim);
	OK(destroy(mr));
	completion(a.cq, FER_STATUS_REMOTE_ACCESS_ERROR);
	check_reply(&b, AETH_ACCESS, sent(&a, 0)->psn);
}

TEST(reregistration_changes_range_rights_and_pd)
{
	struct fer_mr *mr = new_region(b.pd, b.mem, 64, ALL_RIGHTS);
	const uint32_t key = fer_mr_lkey(mr);
	const struct span moved = {4000, 200, key, b.mem + 1000};
	struct fer_pd *old = new_pd(&b, 0);

	OK(fer_mr_reregister(mr, b.pd, moved.bytes, 200, 4000, ALL_RIGHTS));
	assert_int_equal(fer_mr_lkey(mr), key);
	check_bounds(ANY_SIZE, moved);
	DENIED(ANY_SIZE, span_at(b.mem, 8, key), KEY_RANGE);

	OK(fer_mr_reregister(mr, b.pd, moved.bytes, 200, 4000, FER_ACCESS_REMOTE_READ));
	ALLOWED(SOURCE | PEER_READ, moved);
	DENIED(INTO | PEER_WRITE, moved, KEY_RIGHTS);

	OK(fer_mr_reregister(mr, old, moved.bytes, 200, 4000, ALL_RIGHTS));
	DENIED(ANY_SIZE, moved, KEY_PD);
	assert_int_equal(destroy(old), -EBUSY);
	OK(fer_mr_reregister(mr, b.pd, moved.bytes, 200, 4000, ALL_RIGHTS));
	OK(destroy(old));
	ALLOWED(ANY_SIZE, moved);
}

TEST(a_refused_reregistration_leaves_the_region_as_it_was)
{
	struct fer_mr *mr = new_region(b.pd, b.mem, 64, ALL_RIGHTS);
	struct fer_pd *other = new_pd(&b, FER_PD_PRIVILEGED);

	REFUSED(fer_mr_reregister(mr, other, b.mem, 8, 0, FER_ACCESS_REMOTE_WRITE), EINVAL,
		"local");
	REFUSED(fer_mr_reregister(mr, other, b.mem, 8, UINT64_MAX - 3, 0), EINVAL, "past the end");
	REFUSED(fer_mr_reregister(mr, a.pd, b.mem, 8, 0, 0), EXDEV, "device");
	check_bounds(ANY_SIZE, span_at(b.mem, 64, fer_mr_lkey(mr)));
	REFUSED(fer_mr_reregister(new_fast_region(b.pd, 1, PAGE), b.pd, b.mem, 8, 0, 0), EINVAL,
		"ordinary");
	REFUSED(fer_mr_reregister(new_dma_region(other, 0), b.pd, b.mem, 8, 0, 0), EINVAL,
		"ordinary");
}

TEST(an_empty_region_grants_nothing)
{
	DENIED(ANY_SIZE, span_at(NULL, 1, new_key(NULL, 0, ALL_RIGHTS)), KEY_RANGE);
	DENIED(ANY_SIZE, span_at(b.mem, 1, new_key(b.mem, 0, ALL_RIGHTS)), KEY_RANGE);
}

TEST(a_read_in_flight_stops_when_its_region_changes)
{
	const size_t size = 4 << 20;
	void *big = test_calloc(1, size);
	struct fer_mr *mr = new_region(b.pd, big, size, ALL_RIGHTS);

	POST(a.qp, .op = FER_OP_READ, SGES({0, size, a.dump_key}),
	     .remote = {VA(big), fer_mr_rkey(mr)});
	sim_run(sim, 50 * SIM_US);
	assert_int_not_equal(counted(&b, FER_COUNTER_TX_BYTES), 0);
	OK(fer_mr_reregister(mr, b.pd, big, size, VA(big), FER_ACCESS_LOCAL_WRITE));
	mark();
	completion(a.cq, FER_STATUS_REMOTE_ACCESS_ERROR);
	assert_int_equal(counted(&b, FER_COUNTER_TX_BYTES), 0);
	test_free(big);
}
