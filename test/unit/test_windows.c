/* SPDX-License-Identifier: BSD-3-Clause */
/* Windows of both types. */
#include "unit.h"

static const enum fer_mw_type types[] = {FER_MW_TYPE_1, FER_MW_TYPE_2};

static struct fer_bind binding(struct fer_mw *window, uint32_t lkey)
{
	return (struct fer_bind){VA(b.mem + 64), 128, fer_mw_next_rkey(window), lkey,
				 REMOTE_RIGHTS};
}

static struct span span_of(struct fer_bind bind, uint32_t length)
{
	return span_at((void *)(uintptr_t)bind.addr, length, bind.rkey);
}

static uint32_t revoke(struct fer_mw *window, enum fer_mw_type type)
{
	return type == FER_MW_TYPE_1 ? try_bind((struct fer_bind){.rkey = fer_mw_rkey(window)})
				     : try_invalidate(fer_mw_rkey(window));
}

/* Binds a new window, and tries its key. */
static uint32_t use_once(enum fer_mw_type type, struct fer_bind bind, enum use use,
			 struct span span)
{
	struct fer_mw *window = new_window(b.pd, type);

	span.key = bind.rkey = fer_mw_next_rkey(window);
	OK(try_bind(bind));
	assert_int_equal(fer_mw_rkey(window), bind.rkey);

	const uint32_t cause = try_use(use, span);

	OK(destroy(window));
	return cause;
}

TEST(an_unbound_window_grants_nothing)
{
	EACH(type, types)
		DENIED(PEER | PEER_ATOMIC, span_at(b.mem, 8, fer_mw_rkey(new_window(b.pd, *type))),
		       KEY_STATE);
}

TEST(the_windows_own_bounds_apply)
{
	const struct fer_bind bind = {VA(b.mem + 64), 128, 0, b.key, REMOTE_RIGHTS};

	EACH(type, types) {
		for (enum use use = PEER_READ; use <= PEER_ATOMIC; use <<= 1) {
			const uint32_t step = use == PEER_ATOMIC ? 8 : 1;

			OK(use_once(*type, bind, use, span_at(b.mem + 64, 8, 0)));
			OK(use_once(*type, bind, use, span_at(b.mem + 184, 8, 0)));
			CAUSE(use_once(*type, bind, use, span_at(b.mem + 64 - step, 8, 0)),
			      KEY_RANGE);
			CAUSE(use_once(*type, bind, use, span_at(b.mem + 184 + step, 8, 0)),
			      KEY_RANGE);
		}
	}
}

TEST(the_windows_own_rights_apply)
{
	static const uint32_t rights[] = {FER_ACCESS_REMOTE_READ, FER_ACCESS_REMOTE_WRITE,
					  FER_ACCESS_REMOTE_ATOMIC};
	const uint32_t local_only =
		fer_mr_lkey(new_region(b.pd, b.mem, 8, FER_ACCESS_LOCAL_WRITE | FER_ACCESS_BIND));

	EACH(type, types) {
		for (unsigned int i = 0; i < 9; i++) {
			const struct fer_bind bind = {VA(b.mem), 8, 0,
						      i / 3 == i % 3 ? local_only : b.key,
						      rights[i / 3]};

			assert_int_equal(
				use_once(*type, bind, PEER_READ << i % 3, span_at(b.mem, 8, 0)),
				i / 3 == i % 3 ? 0 : FER_COUNTER_KEY_RIGHTS);
		}
	}
}

TEST(a_window_is_no_lkey)
{
	const struct fer_bind bind = {VA(b.mem), 8, 0, b.key, REMOTE_RIGHTS};

	EACH(type, types)
		for (enum use use = SOURCE; use <= ATOMIC_INTO; use <<= 1)
			CAUSE(use_once(*type, bind, use, span_at(b.mem, 8, 0)), KEY_KIND);
}

TEST(a_window_may_be_zero_based_and_follows_its_regions_base)
{
	struct fer_bind bind = binding(new_window(b.pd, FER_MW_TYPE_1),
				       fer_mr_lkey(new_region_at(b.pd, b.mem + 9, 500, 7000)));

	bind.addr = 7100;
	OK(try_bind(bind));
	check_bounds(PEER, (struct span){7100, 128, bind.rkey, b.mem + 109});
	bind.access |= FER_ACCESS_ZERO_BASED;
	OK(try_bind(bind));
	check_bounds(PEER, (struct span){0, 128, bind.rkey, b.mem + 109});
}

TEST(a_bind_must_lie_inside_the_region_without_overflow)
{
	const struct {
		uint64_t addr, length;
	} ranges[] = {{VA(b.mem) - 1, 8},	   {VA(b.mem), MEMORY + 1},
		      {VA(b.mem) + MEMORY, 1},	   {VA(b.mem) + 8, UINT64_MAX - 3},
		      {UINT64_MAX, VA(b.mem) + 9}, {VA(b.mem), (UINT64_C(1) << 32) + 8}};

	EACH(type, types) {
		struct fer_bind bind = binding(new_window(b.pd, *type), b.key);

		EACH(range, ranges) {
			bind.addr = range->addr;
			bind.length = range->length;
			CAUSE(try_bind(bind), KEY_RANGE);
		}
		bind.addr = VA(b.mem);
		bind.length = MEMORY;
		OK(try_bind(bind));
	}
}

TEST(the_region_must_allow_binding_and_local_write_for_remote_writes)
{
	const uint32_t no_bind =
		fer_mr_lkey(new_region(b.pd, b.mem, MEMORY, ALL_RIGHTS & ~FER_ACCESS_BIND));
	const uint32_t read_only = fer_mr_lkey(new_region(b.pd, b.mem, MEMORY, FER_ACCESS_BIND));

	EACH(type, types) {
		struct fer_bind bind = binding(new_window(b.pd, *type), no_bind);

		CAUSE(try_bind(bind), KEY_RIGHTS);
		bind.lkey = read_only;
		bind.access = FER_ACCESS_REMOTE_WRITE;
		CAUSE(try_bind(bind), KEY_RIGHTS);
		bind.access = FER_ACCESS_REMOTE_ATOMIC;
		CAUSE(try_bind(bind), KEY_RIGHTS);
		bind.access = FER_ACCESS_REMOTE_READ;
		OK(try_bind(bind));
	}
}

TEST(region_window_and_qp_share_a_pd)
{
	struct fer_pd *other = new_pd(&b, 0);
	const uint32_t others = fer_mr_lkey(new_region(other, b.mem, MEMORY, ALL_RIGHTS));

	EACH(type, types) {
		CAUSE(try_bind(binding(new_window(b.pd, *type), others)), KEY_PD);
		CAUSE(try_bind(binding(new_window(other, *type), b.key)), KEY_PD);
		CAUSE(try_bind(binding(new_window(other, *type), others)), KEY_PD);
	}
}

TEST(only_a_window_can_be_bound_and_only_to_a_valid_region)
{
	move_to_new_pd(FER_PD_PRIVILEGED | FER_PD_UNSAFE_GLOBAL_RKEY);

	struct fer_mw *window = new_window(b.pd, FER_MW_TYPE_1);
	struct fer_bind bound = binding(new_window(b.pd, FER_MW_TYPE_1), b.key);

	OK(try_bind(bound));
	CAUSE(try_bind(binding(window, bound.rkey)), KEY_KIND);
	CAUSE(try_bind(binding(window, 0)), KEY_KIND);
	CAUSE(try_bind(binding(window, b.dump_key)), KEY_KIND);
	CAUSE(try_bind(binding(window, b.key ^ 1)), KEY_UNKNOWN);
	CAUSE(try_bind(binding(window, fer_mr_lkey(new_fast_region(b.pd, 1, PAGE)))), KEY_STATE);
	bound.rkey = b.key;
	CAUSE(try_bind(bound), KEY_KIND);
	bound.rkey = b.dump_key;
	CAUSE(try_bind(bound), KEY_KIND);
}

TEST(type_1_is_pd_wide_and_revoked_by_a_zero_length_bind)
{
	struct fer_mw *window = new_window(b.pd, FER_MW_TYPE_1);
	const struct fer_bind bind = binding(window, b.key);
	struct fer_qp *binder = b.qp;

	OK(try_bind(bind));
	new_pair(FER_QP_RC);
	OK(destroy(binder));
	CAUSE(try_invalidate(bind.rkey), KEY_KIND);
	CAUSE(try_send_invalidate(bind.rkey), KEY_KIND);
	ALLOWED(PEER | PEER_ATOMIC, span_of(bind, 8));
	OK(revoke(window, FER_MW_TYPE_1));
	DENIED(PEER | PEER_ATOMIC, span_of(bind, 8), KEY_STATE);
	OK(try_bind(bind));
	move_to_new_pd(0);
	DENIED(PEER | PEER_ATOMIC, span_of(bind, 8), KEY_PD);
}

TEST(rebinding_type_1_ends_the_old_key_unless_it_is_refused)
{
	struct fer_mw *window = new_window(b.pd, FER_MW_TYPE_1);
	struct fer_mr *first_region = new_region(b.pd, b.mem, MEMORY, ALL_RIGHTS);
	const struct fer_bind first = binding(window, fer_mr_lkey(first_region));

	OK(try_bind(first));

	struct fer_bind second = binding(window, b.key);

	assert_int_not_equal(second.rkey, first.rkey);
	second.length = MEMORY;
	CAUSE(try_bind(second), KEY_RANGE);
	ALLOWED(PEER, span_of(first, 128));
	second.length = 8;
	OK(try_bind(second));
	DENIED(PEER, span_of(first, 8), KEY_UNKNOWN);
	check_bounds(PEER, span_of(second, 8));
	OK(destroy(first_region));
}

TEST(type_2_works_only_through_the_qp_that_bound_it)
{
	const struct fer_bind bind = binding(new_window(b.pd, FER_MW_TYPE_2), b.key);
	const struct host own_a = a, own_b = b;

	OK(try_bind(bind));
	new_pair(FER_QP_RC);
	DENIED(PEER | PEER_ATOMIC, span_of(bind, 8), KEY_QP);
	CAUSE(try_bind(bind), KEY_STATE);
	a = own_a;
	b = own_b;
	ALLOWED(PEER | PEER_ATOMIC, span_of(bind, 8));

	/* The next QP may well have the same address. */
	OK(destroy(b.qp));
	b.qp = new_qp(&b);
	reconnect();
	DENIED(PEER, span_of(bind, 8), KEY_QP);
}

/* The window used to outlive the connection, so the QP's next peer could read through it. */
TEST(type_2_grants_nothing_once_its_qp_has_been_reset)
{
	for (enum use use = PEER_READ; use <= PEER_ATOMIC; use <<= 1) {
		for (int new_peer = 0; new_peer < 2; new_peer++) {
			const struct fer_bind bind =
				binding(new_window(b.pd, FER_MW_TYPE_2), b.key);

			OK(try_bind(bind));
			ALLOWED(use, span_of(bind, 8));
			if (new_peer)
				a.qp = new_qp(&a);
			reconnect();
			DENIED(use, span_of(bind, 8), KEY_QP);
		}
	}
}

TEST(a_reset_leaves_type_1_and_the_windows_of_other_qps_alone)
{
	const struct fer_bind others = binding(new_window(b.pd, FER_MW_TYPE_2), b.key);
	const struct fer_bind pd_wide = binding(new_window(b.pd, FER_MW_TYPE_1), b.key);
	struct fer_qp *const other_pair[] = {a.qp, b.qp};

	OK(try_bind(others));
	new_pair(FER_QP_RC);
	OK(try_bind(pd_wide));
	reconnect();
	ALLOWED(PEER | PEER_ATOMIC, span_of(pd_wide, 8));
	a.qp = other_pair[0];
	b.qp = other_pair[1];
	ALLOWED(PEER | PEER_ATOMIC, span_of(others, 8));
}

TEST(type_2_stays_bound_after_a_reset_until_it_is_invalidated_or_destroyed)
{
	struct fer_mr *mr = new_region(b.pd, b.mem, MEMORY, ALL_RIGHTS);
	struct fer_mw *window = new_window(b.pd, FER_MW_TYPE_2);
	const struct fer_bind bind = binding(window, fer_mr_lkey(mr));

	OK(try_bind(bind));
	for (int remotely = 0; remotely < 2; remotely++) {
		reconnect();
		DENIED(PEER_READ, span_of(bind, 8), KEY_QP);
		CAUSE(try_bind(bind), KEY_STATE);
		REFUSED(destroy(mr), EBUSY, "window");
		OK(remotely ? try_send_invalidate(bind.rkey) : try_invalidate(bind.rkey));
		OK(try_bind(bind));
		ALLOWED(PEER | PEER_ATOMIC, span_of(bind, 8));
	}
	reconnect();
	OK(destroy(window));
	OK(destroy(mr));
}

TEST(type_2_is_invalidated_like_a_fast_region)
{
	struct fer_mw *window = new_window(b.pd, FER_MW_TYPE_2);

	for (int remotely = 0; remotely < 2; remotely++) {
		const struct fer_bind bind = binding(window, b.key);

		OK(try_bind(bind));
		OK(remotely ? try_send_invalidate(bind.rkey) : try_invalidate(bind.rkey));
		DENIED(PEER | PEER_ATOMIC, span_of(bind, 8), KEY_STATE);
	}
	OK(try_bind(binding(window, b.key)));
	CAUSE(try_invalidate(fer_mw_rkey(window) ^ 1), KEY_UNKNOWN);
}

TEST(a_region_with_bound_windows_cannot_be_deregistered_or_changed)
{
	EACH(type, types) {
		struct fer_mr *mr = new_region(b.pd, b.mem, MEMORY, ALL_RIGHTS);
		struct fer_mw *revoked = new_window(b.pd, *type),
			      *destroyed = new_window(b.pd, *type);
		const struct fer_bind bind = binding(destroyed, fer_mr_lkey(mr));

		OK(try_bind(binding(revoked, fer_mr_lkey(mr))));
		OK(try_bind(bind));
		REFUSED(fer_mr_try_deregister(mr), EBUSY, "window");
		REFUSED(fer_mr_reregister(mr, b.pd, b.mem, 8, 0, 0), EBUSY, "window");
		OK(revoke(revoked, *type));
		REFUSED(destroy(mr), EBUSY, "window");
		ALLOWED(PEER, span_of(bind, 128));
		OK(destroy(destroyed));
		OK(destroy(mr));
		DENIED(PEER, span_of(bind, 8), KEY_UNKNOWN);
	}
}

TEST(a_region_counts_very_many_windows_and_their_memory_comes_back)
{
	static struct fer_mw *windows[100000];
	const uint64_t bytes = dev_info(&b).memory_bytes;
	struct fer_mr *mr = new_region(b.pd, b.mem, MEMORY, ALL_RIGHTS);

	EACH(window, windows) {
		OK(fer_mw_create(b.pd, types[(window - windows) % 2], window));
		POST(b.qp, .op = FER_OP_BIND, .bind = binding(*window, fer_mr_lkey(mr)));
		success(b.cq);
	}
	EACH(window, windows) {
		REFUSED(fer_mr_try_deregister(mr), EBUSY, "window");
		OK(fer_mw_destroy(*window));
	}
	OK(destroy(mr));
	assert_int_equal(dev_info(&b).memory_bytes, bytes);
}

TEST(a_window_on_a_fast_region_follows_its_pages_and_holds_it_valid)
{
	void *const pages[] = {b.mem + 4 * PAGE, b.mem, b.mem + 2 * PAGE};
	const uint32_t key = fer_mr_lkey(new_fast_region(b.pd, 3, PAGE));
	struct fer_mw *window = new_window(b.pd, FER_MW_TYPE_1);
	const struct fer_bind bind = {1600, 700, fer_mw_next_rkey(window), key, REMOTE_RIGHTS};

	OK(try_fast_reg((struct fer_fast_reg){pages, 1000, 1400, key, ALL_RIGHTS, 3, 33}));
	OK(try_bind(bind));
	CAUSE(try_invalidate(key), KEY_BUSY);
	CAUSE(try_send_invalidate(key), KEY_BUSY);
	check_bounds(PEER, (struct span){1600, 700, bind.rkey, NULL, pages, 633});
	OK(revoke(window, FER_MW_TYPE_1));
	OK(try_invalidate(key));
}

TEST(a_window_takes_only_remote_rights_and_type_2_needs_a_length)
{
	struct fer_bind bind = binding(new_window(b.pd, FER_MW_TYPE_2), b.key);

	bind.access = FER_ACCESS_LOCAL_WRITE;
	CAUSE(try_bind(bind), KEY_RIGHTS);
	bind.access = REMOTE_RIGHTS;
	bind.length = 0;
	CAUSE(try_bind(bind), KEY_RANGE);
}
