/* SPDX-License-Identifier: BSD-3-Clause */
/* The dump-and-fill key. */
#include "unit.h"

static const uint8_t zeros[2 * MTU];

TEST(the_key_is_reserved_and_works_on_any_queue_in_either_mode)
{
	for (int mode = FER_DMA_KEY_DEVICE; mode <= FER_DMA_KEY_PER_PD; mode++) {
		pair_reopen(1, mode);
		assert_int_not_equal(b.dump_key, 0);
		ALLOWED(LOCAL | ATOMIC_INTO, ((struct span){0, 8, b.dump_key}));
		move_to_new_pd(FER_PD_PRIVILEGED);
		ALLOWED(LOCAL | ATOMIC_INTO, ((struct span){0, 8, b.dump_key}));
	}
}

TEST(the_address_is_ignored_and_never_dereferenced)
{
	const uint64_t addresses[] = {0, 1, VA(b.mem), UINT64_MAX};

	EACH(addr, addresses) {
		ALLOWED(LOCAL, ((struct span){*addr, 3 * MTU + 1, b.dump_key}));
		ALLOWED(ATOMIC_INTO, ((struct span){*addr, 8, b.dump_key}));
	}
}

/* A long SEND prefetches the next receive's buffers, before their keys are checked. */
TEST(a_waiting_receive_may_have_any_address)
{
	const uint64_t addresses[] = {0, INT64_MAX, UINT64_MAX};

	a.connect.mtu = b.connect.mtu = 4096;
	reconnect();
	RECEIVE(b.qp, SGES(AT(b, 0, 4096)));
	EACH(addr, addresses)
		RECEIVE(b.qp, SGES({*addr, 4096, b.dump_key}));
	for (size_t i = 0; i <= RTE_DIM(addresses); i++) {
		POST(a.qp, .op = FER_OP_SEND, SGES(AT(a, 0, 4096)));
		success(a.cq);
		assert_int_equal(success(b.cq).length, 4096);
	}
	check_bytes(b.mem, a.mem, 4096);
}

TEST(a_source_yields_zeros_and_never_an_mbufs_old_contents)
{
	for (uint32_t size = 1; size < 3 * MTU; size += 211) {
		ALLOWED(SOURCE | PEER_WRITE, span_at(b.mem, 16 * MTU, b.key));
		ALLOWED(SOURCE, ((struct span){VA(b.mem), size, b.dump_key}));
	}
}

TEST(its_length_counts)
{
	RECEIVE(b.qp, SGES({0, 99, b.dump_key}));
	POST(a.qp, .op = FER_OP_SEND, SGES({0, 100, a.dump_key}));
	completion(b.cq, FER_STATUS_LOCAL_LENGTH_ERROR);
}

TEST(it_mixes_freely_with_other_sges)
{
	RECEIVE(b.qp,
		SGES({0, 5, b.dump_key}, AT(b, 0, 2 * MTU), {0, 3, b.dump_key}, AT(b, 4000, 9)));
	POST(a.qp, .op = FER_OP_SEND,
	     SGES(AT(a, 0, 50), {0, MTU, a.dump_key}, AT(a, 100, MTU - 33)));
	success(a.cq);
	assert_int_equal(success(b.cq).length, 2 * MTU + 17);
	check_bytes(b.mem, a.mem + 5, 45);
	check_bytes(b.mem + 45, zeros, MTU);
	check_bytes(b.mem + 45 + MTU, a.mem + 100, MTU - 45);
	check_bytes(b.mem + 4000, a.mem + 100 + MTU - 42, 9);

	POST(a.qp, .op = FER_OP_READ, SGES({0, MTU + 1, a.dump_key}, AT(a, 9000, 7)),
	     REMOTE(b, 8000));
	success(a.cq);
	check_bytes(a.mem + 9000, b.mem + 8000 + MTU + 1, 7);
}

TEST(it_is_never_an_rkey)
{
	DENIED(PEER | PEER_ATOMIC, span_at(b.mem, 8, b.dump_key), KEY_KIND);
	move_to_new_pd(FER_PD_PRIVILEGED | FER_PD_UNSAFE_GLOBAL_RKEY);
	DENIED(PEER | PEER_ATOMIC, span_at(b.mem, 8, b.dump_key), KEY_KIND);
}

TEST(it_cannot_be_mapped_and_has_one_tag)
{
	void *const page = b.mem;

	CAUSE(try_fast_reg((struct fer_fast_reg){&page, 0, PAGE, b.dump_key, 0, 1, 0}), KEY_KIND);
	DENIED(LOCAL, span_at(b.mem, 8, b.dump_key ^ 1), KEY_UNKNOWN);
	ALLOWED(LOCAL, ((struct span){0, 8, b.dump_key}));
}
