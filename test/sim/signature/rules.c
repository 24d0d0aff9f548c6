/* SPDX-License-Identifier: BSD-3-Clause */
/* Known vectors, the rules of keys, and what follows a bad block. */
#include "ends.h"

enum {
	MEMORY = 1 << 20,
	BLOCK = 512,
	WIRE_BLOCK = 520,
	BLOCKS = 8,
	LENGTH = BLOCKS * WIRE_BLOCK,
};

static const struct fer_protection t10 = {.guard = FER_GUARD_CRC16, .type = 1, .ref_tag = 1000};

#define NEAR (ends[0].host)
#define FAR (ends[1].host)

static int open_rc(void **state __rte_unused)
{
	open_ends(FER_QP_RC, MEMORY, connect_opts(1024));
	return 0;
}

static int close_ends(void **state __rte_unused)
{
	rig_close(&rig);
	return 0;
}

static void reopen(void)
{
	close_ends(NULL);
	open_rc(NULL);
}

/* The host's first blocks get tuples, and the one at `bad`, if any, a flipped bit. */
static struct image protect(const struct host *host, uint32_t blocks, uint32_t bad)
{
	const struct image image = {t10, BLOCK, blocks, host->mem};

	image_protect(&image);
	if (bad < blocks)
		image.bytes[(size_t)bad * WIRE_BLOCK] ^= 1;
	return image;
}

/* Over the host's first blocks, at address 0, with tuples on both sides. */
static uint32_t pass_key(const struct end *end, uint32_t blocks)
{
	const struct iovec data = {end->host->mem, (size_t)blocks * WIRE_BLOCK};

	return map_signature(
		end, &(struct fer_signature){&data, 1, BLOCK, .memory = t10, .wire = t10}, 0);
}

TEST(guards_match_the_published_vectors)
{
	static const struct {
		enum fer_guard kind;
		uint8_t fill;
		uint64_t guard;
	} vectors[] = {
		{FER_GUARD_CRC16, 0, 0},
		{FER_GUARD_CRC32C, 0, 0x98f94189},
		{FER_GUARD_CRC32C, 0xff, 0x25c1fe13},
		{FER_GUARD_CRC64, 0, 0x6482d367eb22b64e},
		{FER_GUARD_CRC64, 0xff, 0xc0ddba7302eca3ac},
	};
	const struct iovec data = {NEAR->mem, 4096};

	assert_int_equal(model_guard(FER_GUARD_CRC16, 0, (const uint8_t *)"123456789", 9), 0xd0db);
	for (size_t i = 0; i < RTE_DIM(vectors); i++) {
		const struct fer_signature signature = {
			&data, 1, 4096, .wire = {.guard = vectors[i].kind, .type = 1}};
		const struct field field = model_field(vectors[i].kind, FER_FIELD_GUARD);
		uint64_t guard = 0;

		memset(NEAR->mem, vectors[i].fill, 4096);
		assert_int_equal(model_guard(vectors[i].kind, 0, NEAR->mem, 4096),
				 vectors[i].guard);
		if (!(dev_info(NEAR).guards >> vectors[i].kind & 1)) {
			REFUSED(fer_post_send(ends[0].qp,
					      &(struct fer_send_wr){.op = FER_OP_SIG_REG,
								    .sig_reg = {&signature}},
					      1),
				EINVAL, "not offered");
			continue;
		}

		const uint32_t key = map_signature(&ends[0], &signature, 0);

		POST(ends[0].qp, .op = FER_OP_WRITE,
		     SGES({0, 4096 + fer_tuple_size(vectors[i].kind), key}), REMOTE(*FAR, 0));
		success(NEAR->cq);
		for (uint32_t at = 0; at < field.size; at++)
			guard = guard << 8 | FAR->mem[4096 + at];
		assert_int_equal(guard, vectors[i].guard);
	}
}

TEST(contradictions_are_refused_at_the_post)
{
	const struct iovec data = {NEAR->mem, LENGTH}, none = {NULL, LENGTH},
			   huge = {NEAR->mem, (size_t)WIRE_BLOCK << 23};
	const struct fer_signature good = {&data, 1, BLOCK, .memory = t10, .wire = t10};
	struct fer_signature signature;
	const struct fer_send_wr wr = {.op = FER_OP_SIG_REG, .sig_reg = {&signature}};

#define WRONG(change, word)                  \
	(signature = good, signature.change, \
	 REFUSED(fer_post_send(ends[0].qp, &wr, 1), EINVAL, word))
	WRONG(block_size = 1024, "block_size");
	WRONG(block_size = 4096, "whole blocks");
	WRONG(data = &none, "NULL");
	WRONG(data = &huge, "2 GiB");
	WRONG(data_count = 0, "data_count");
	WRONG(wire.guard = FER_GUARD_NONE, "no guard");
	WRONG(wire.guard = FER_GUARD_CRC32C, "same kind");
	WRONG(wire.guard = 9, "not offered");
	WRONG(wire.seed = 1, "seed");
	WRONG(wire.seed = 1 << 16, "too wide");
	WRONG(wire.ref_tag = UINT64_C(1) << 32, "too wide");
	WRONG(memory.type = 0, "type");
	WRONG(memory.type = 3, "only one");
	WRONG(memory.unchecked = 8, "unknown");
	WRONG(reserved[1] = 1, "reserved");
#undef WRONG
	signature = (struct fer_signature){
		&(struct iovec){NEAR->mem, 1024}, 1, BLOCK, {NEAR->mem, 15}, t10};
	REFUSED(fer_post_send(ends[0].qp, &wr, 1), EINVAL, "need 16");
	signature.wire = t10;
	signature.memory = (struct fer_protection){0};
	REFUSED(fer_post_send(ends[0].qp, &wr, 1), EINVAL, "buffer for metadata");
	signature.wire = signature.memory;
	REFUSED(fer_post_send(ends[0].qp, &wr, 1), EINVAL, "neither side");
	no_completion(NEAR->cq);
}

/* Nothing moves, and the side that refused says why. */
static void check_refusal(struct fer_send_wr wr, enum fer_status status, unsigned int side,
			  enum fer_counter cause, const char *words)
{
	static uint8_t before[2][MEMORY];

	for (unsigned int i = 0; i < 2; i++)
		memcpy(before[i], ends[i].host->mem, MEMORY);
	OK(fer_post_send(ends[0].qp, &wr, 1) - 1);
	completion(NEAR->cq, status);
	assert_int_equal(qp_why(ends[side].qp).cause, cause);
	check_contains(qp_why(ends[side].qp).text, words);
	for (unsigned int i = 0; i < 2; i++)
		assert_memory_equal(before[i], ends[i].host->mem, MEMORY);
	reopen();
}

TEST(a_transfer_is_whole_blocks_inside_the_wire_side)
{
	static const struct {
		uint32_t offset, length, cause;
	} ranges[] = {
		{0, BLOCK, FER_COUNTER_KEY_BLOCKS},
		{8, WIRE_BLOCK, FER_COUNTER_KEY_BLOCKS},
		{8, 500 * WIRE_BLOCK - 8, FER_COUNTER_KEY_BLOCKS},
		{0, 256 << 10, FER_COUNTER_KEY_BLOCKS},
		{WIRE_BLOCK, 600 * WIRE_BLOCK, FER_COUNTER_KEY_RANGE},
	};

	for (size_t i = 0; i < RTE_DIM(ranges) * 4; i++) {
		const uint32_t offset = ranges[i / 4].offset, length = ranges[i / 4].length,
			       cause = ranges[i / 4].cause;
		const unsigned int side = i & 1;
		const uint32_t key = pass_key(&ends[side], 600);
		const bool blocks = cause == FER_COUNTER_KEY_BLOCKS;

		check_refusal((struct fer_send_wr){.op = i & 2 ? FER_OP_READ : FER_OP_WRITE,
						   SGES({offset, length, side ? NEAR->key : key}),
						   .remote = {offset, side ? key : FAR->key}},
			      side     ? FER_STATUS_REMOTE_ACCESS_ERROR
			      : blocks ? FER_STATUS_LOCAL_LENGTH_ERROR
				       : FER_STATUS_LOCAL_PROTECTION_ERROR,
			      side, cause, blocks ? "whole blocks" : "out of bounds");
	}
}

TEST(so_is_a_receive_and_its_message)
{
	uint32_t key = pass_key(&ends[1], BLOCKS);

	RECEIVE(ends[1].qp, SGES({0, LENGTH, key}));
	check_refusal((struct fer_send_wr){.op = FER_OP_SEND, SGES(AT(*NEAR, 0, BLOCK))},
		      FER_STATUS_REMOTE_INVALID_REQUEST, 1, FER_COUNTER_KEY_BLOCKS,
		      "inside a block");
	key = pass_key(&ends[1], BLOCKS);
	RECEIVE(ends[1].qp, SGES({0, LENGTH - 1, key}));
	check_refusal((struct fer_send_wr){.op = FER_OP_SEND, SGES(AT(*NEAR, 0, WIRE_BLOCK))},
		      FER_STATUS_REMOTE_OPERATION_ERROR, 1, FER_COUNTER_KEY_BLOCKS, "whole blocks");
}

TEST(it_has_a_pd_a_state_and_rights)
{
	const struct fer_sge block = AT(*NEAR, 0, WIRE_BLOCK);
	struct fer_send_wr write = {.op = FER_OP_WRITE, .sge = &block, .num_sge = 1};

	write.remote.rkey = fer_mr_rkey(new_signature_key(FAR->pd, 1));
	check_refusal(write, FER_STATUS_REMOTE_ACCESS_ERROR, 1, FER_COUNTER_KEY_STATE, "state");

	write.remote.rkey = pass_key(&ends[1], BLOCKS);
	POST(ends[1].qp, .op = FER_OP_LOCAL_INV, .invalidate_key = write.remote.rkey);
	success(FAR->cq);
	check_refusal(write, FER_STATUS_REMOTE_ACCESS_ERROR, 1, FER_COUNTER_KEY_STATE, "state");

	write.remote.rkey = pass_key(&ends[1], BLOCKS);
	RECEIVE(ends[1].qp, .id = 0);
	POST(ends[0].qp, .op = FER_OP_SEND_INV, .invalidate_key = write.remote.rkey);
	success(NEAR->cq);
	check_refusal(write, FER_STATUS_REMOTE_ACCESS_ERROR, 1, FER_COUNTER_KEY_STATE, "state");

	write.remote.rkey = pass_key(&ends[1], BLOCKS);
	FAR->pd = new_pd(FAR, 0);
	rig_pair(NEAR, FAR, connect_opts(1024), ends);
	check_refusal(write, FER_STATUS_REMOTE_ACCESS_ERROR, 1, FER_COUNTER_KEY_PD, "another PD");

	write.remote.rkey = pass_key(&ends[1], BLOCKS);
	FAR->qp_opts.signatures = 0;
	rig_pair(NEAR, FAR, connect_opts(1024), ends);
	check_refusal(write, FER_STATUS_REMOTE_ACCESS_ERROR, 1, FER_COUNTER_KEY_KIND,
		      "without `signatures`");

	const uint32_t key = pass_key(&ends[1], BLOCKS);

	check_refusal((struct fer_send_wr){.op = FER_OP_FETCH_ADD,
					   SGES(AT(*NEAR, 0, 8)),
					   .remote.rkey = key},
		      FER_STATUS_REMOTE_ACCESS_ERROR, 1, FER_COUNTER_KEY_RIGHTS, "remote-atomic");
}

TEST(only_a_free_signature_key_with_room_can_be_mapped)
{
	const struct iovec data[] = {{NEAR->mem, WIRE_BLOCK}, {NEAR->mem, WIRE_BLOCK}};
	const struct fer_signature signature = {data, 2, BLOCK, .memory = t10};
	struct fer_send_wr wr = {.op = FER_OP_SIG_REG, .sig_reg = {&signature}};
	const enum fer_status refused = FER_STATUS_LOCAL_OPERATION_ERROR;

	wr.sig_reg.key = pass_key(&ends[0], BLOCKS);
	check_refusal(wr, refused, 0, FER_COUNTER_KEY_STATE, "still valid");
	wr.sig_reg.key = fer_mr_lkey(new_fast_region(NEAR->pd, 2, 512));
	check_refusal(wr, refused, 0, FER_COUNTER_KEY_KIND, "kind");
	wr.sig_reg.key = fer_mr_lkey(new_signature_key(NEAR->pd, 1));
	check_refusal(wr, refused, 0, FER_COUNTER_BAD_PAGE_LIST, "more entries");
	wr.sig_reg.key = fer_mr_lkey(new_signature_key(NEAR->pd, 2));
	wr.sig_reg.access = FER_ACCESS_BIND;
	check_refusal(wr, refused, 0, FER_COUNTER_KEY_RIGHTS, "cannot be given");
}

TEST(a_response_follows_a_good_write_with_no_round_trip)
{
	protect(NEAR, BLOCKS, BLOCKS);

	const uint32_t key = pass_key(&ends[0], BLOCKS);

	POST(ends[0].qp, .op = FER_OP_WRITE);
	success(NEAR->cq);
	RECEIVE(ends[1].qp, .id = 0);
	sim_stall_tx(rig.sim, FAR->node, true);
	POST(ends[0].qp, .op = FER_OP_WRITE, SGES({0, LENGTH, key}), REMOTE(*FAR, 0));
	POST(ends[0].qp, .op = FER_OP_SEND);
	await_status(FAR->cq, FER_STATUS_SUCCESS);
	no_completion_yet(NEAR->cq);
	sim_stall_tx(rig.sim, FAR->node, false);
}

TEST(invalidation_waits_only_for_requests_that_use_the_key)
{
	protect(NEAR, BLOCKS, BLOCKS);

	const uint32_t keys[] = {pass_key(&ends[0], BLOCKS), pass_key(&ends[0], BLOCKS)};

	POST(ends[0].qp, .op = FER_OP_WRITE);
	success(NEAR->cq);
	sim_stall_tx(rig.sim, FAR->node, true);
	POST(ends[0].qp, .op = FER_OP_WRITE, SGES({0, LENGTH, keys[1]}), REMOTE(*FAR, 0));
	for (size_t i = 0; i < RTE_DIM(keys); i++) {
		RECEIVE(ends[1].qp, .id = i);
		POST(ends[0].qp, .op = FER_OP_LOCAL_INV, .invalidate_key = keys[i]);
		POST(ends[0].qp, .op = FER_OP_SEND);
	}
	await_status(FAR->cq, FER_STATUS_SUCCESS);
	sim_run(rig.sim, 100 * SIM_US);
	no_completion_yet(FAR->cq);
	sim_stall_tx(rig.sim, FAR->node, false);
	await_status(FAR->cq, FER_STATUS_SUCCESS);
}

TEST(a_bad_block_late_in_a_long_message_holds_back_all_of_it)
{
	const struct image image = protect(NEAR, 2000, 1999);
	const uint32_t key = pass_key(&ends[0], 2000);

	POST(ends[0].qp, .op = FER_OP_WRITE, SGES({0, 2000 * WIRE_BLOCK, key}), REMOTE(*FAR, 0));
	check_finding(next_completion(NEAR->cq), image_check(&image), key, WIRE_BLOCK);
	assert_int_equal(counted(FAR, FER_COUNTER_RX_PACKETS), 0);
	assert_int_equal(counted(NEAR, FER_COUNTER_BAD_BLOCKS), 1);
}

TEST(each_failure_needs_its_own_answer)
{
	protect(FAR, BLOCKS, 3);

	const uint32_t key = pass_key(&ends[0], BLOCKS);

	for (int i = 0; i < 2; i++)
		POST(ends[0].qp, .op = FER_OP_READ, SGES({0, LENGTH, key}), REMOTE(*FAR, 0));
	for (int answers = 0; answers < 2; answers++)
		completion(NEAR->cq, FER_STATUS_BAD_GUARD);
	for (int answers = 0; answers < 2; answers++) {
		POST(ends[0].qp, .op = FER_OP_WRITE, .flags = FER_SEND_INLINE,
		     SGES({VA(NEAR->mem), 8}), REMOTE(*FAR, 0));
		assert_int_equal(completion(NEAR->cq, FER_STATUS_CANCELLED).op, FER_OP_WRITE);
		POST(ends[0].qp, .op = FER_OP_WRITE, .flags = FER_SEND_RESUME);
		success(NEAR->cq);
	}
	POST(ends[0].qp, .op = FER_OP_WRITE);
	success(NEAR->cq);
}

TEST(a_full_cq_loses_no_report)
{
	static const enum fer_op ops[] = {FER_OP_WRITE, FER_OP_READ, FER_OP_SEND, FER_OP_WRITE_IMM};
	const struct image image = protect(NEAR, BLOCKS, 5);

	FAR->cq = new_cq(FAR, 1);
	rig_pair(NEAR, FAR, connect_opts(1024), ends);

	const uint32_t key = pass_key(&ends[1], BLOCKS);

	RECEIVE(ends[1].qp, SGES({0, LENGTH, key}));
	RECEIVE(ends[1].qp, .id = 0);
	for (size_t i = 0; i < RTE_DIM(ops); i++) {
		POST(ends[0].qp, .op = ops[i], SGES(AT(*NEAR, 0, LENGTH)), .remote.rkey = key);
		POST(ends[1].qp, .op = FER_OP_WRITE);
		sim_run(rig.sim, SIM_MS);
	}
	for (size_t reports = 0, all = 0; all < 2 * RTE_DIM(ops); all++) {
		const struct fer_wc wc = await_completion(FAR->cq);

		if (wc.op != FER_OP_WRITE)
			check_finding(wc, image_check(&image), key, WIRE_BLOCK);
		reports += wc.op != FER_OP_WRITE;
		assert_true(reports <= RTE_DIM(ops));
		sim_run(rig.sim, 100 * SIM_US);
	}
	for (size_t i = 0; i < RTE_DIM(ops); i++)
		success(NEAR->cq);
}

/* With a CQ of one entry, which is full. */
static uint32_t far_key_with_full_cq(enum fer_qp_type type, struct fer_connect_opts opts)
{
	FAR->cq = new_cq(FAR, 1);
	for (unsigned int side = 0; side < 2; side++) {
		ends[side].host->qp_opts.type = type;
		ends[side].qp = new_qp(ends[side].host);
	}
	rig_connect(ends, opts);

	const uint32_t key = pass_key(&ends[1], BLOCKS);

	POST(ends[1].qp, .op = FER_OP_WRITE);
	sim_run(rig.sim, SIM_MS);
	return key;
}

TEST(a_full_cq_costs_a_peer_nothing_until_a_report_waits)
{
	struct fer_connect_opts opts = connect_opts(1024);

	opts.transport.rnr_retries = 0;

	const uint32_t key = far_key_with_full_cq(FER_QP_RC, opts);

	protect(NEAR, BLOCKS, BLOCKS);
	POST(ends[0].qp, .op = FER_OP_WRITE, SGES(AT(*NEAR, 0, LENGTH)), .remote.rkey = key);
	success(NEAR->cq);

	const struct image image = protect(FAR, BLOCKS, 2);

	sim_pause(rig.sim, FAR->node, true);
	for (int i = 0; i < 3; i++)
		POST(ends[0].qp, .op = FER_OP_READ, SGES(AT(*NEAR, 0, 3 * WIRE_BLOCK)),
		     .remote.rkey = key);
	sim_run(rig.sim, 50 * SIM_US);
	sim_pause(rig.sim, FAR->node, false);
	for (int i = 0; i < 3; i++)
		success(NEAR->cq);
	success(FAR->cq);
	for (int i = 0; i < 2; i++)
		check_finding(next_completion(FAR->cq), image_check(&image), key, WIRE_BLOCK);
	/* The QP may go with a report that still waits. */
	POST(ends[0].qp, .op = FER_OP_READ, SGES(AT(*NEAR, 0, LENGTH)), .remote.rkey = key);
	sim_run(rig.sim, SIM_MS);
	OK(destroy(ends[1].qp));
	no_completion(FAR->cq);
}

TEST(uc_reports_with_a_full_cq_and_when_the_end_is_lost)
{
	const uint32_t key = far_key_with_full_cq(FER_QP_UC, connect_opts(1024));
	const struct image image = protect(NEAR, BLOCKS, 0);

	RECEIVE(ends[1].qp, .id = 0);
	POST(ends[0].qp, .op = FER_OP_WRITE, SGES(AT(*NEAR, 0, LENGTH)), .remote.rkey = key);
	sim_run(rig.sim, SIM_MS);
	success(FAR->cq);
	check_finding(next_completion(FAR->cq), image_check(&image), key, WIRE_BLOCK);

	tap_start(ROCE_ONLY);
	wire.drop = 1 << LENGTH / 1024;
	POST(ends[0].qp, .op = FER_OP_WRITE, SGES(AT(*NEAR, 0, LENGTH)), .remote.rkey = key);
	POST(ends[0].qp, .op = FER_OP_SEND);
	check_finding(next_completion(FAR->cq), image_check(&image), key, WIRE_BLOCK);
}

TEST(a_fence_holds_the_check_back_too)
{
	const uint32_t key = pass_key(&ends[0], BLOCKS);

	protect(FAR, BLOCKS, BLOCKS);
	POST(ends[0].qp, .op = FER_OP_READ, SGES(AT(*NEAR, 0, LENGTH)), REMOTE(*FAR, 0));
	POST(ends[0].qp, .op = FER_OP_WRITE, .flags = FER_SEND_FENCE, SGES({0, LENGTH, key}),
	     REMOTE(*FAR, LENGTH));
	success(NEAR->cq);
	success(NEAR->cq);
}

TEST(uc_has_them_too_and_ud_does_not)
{
	struct fer_qp_opts opts = host_qp_opts(NEAR, FER_QP_UD);
	struct fer_qp *qp;

	REFUSED(fer_qp_create(NEAR->pd, &opts, &qp), EINVAL, "RC and UC");
	close_ends(NULL);
	open_ends(FER_QP_UC, MEMORY, connect_opts(1024));

	const uint32_t key = pass_key(&ends[1], BLOCKS);

	for (uint32_t bad = BLOCKS - 1; bad <= BLOCKS; bad++) {
		const struct image image = protect(NEAR, BLOCKS, bad);

		RECEIVE(ends[1].qp, SGES({0, LENGTH, key}));
		POST(ends[0].qp, .op = FER_OP_SEND, SGES(AT(*NEAR, 0, LENGTH)));
		check_finding(next_completion(FAR->cq), image_check(&image), key, WIRE_BLOCK);
	}
}

/* On UC a request ends at once, so the key is mapped again while its packets are being built. */
TEST(a_new_mapping_does_not_reach_earlier_requests)
{
	close_ends(NULL);
	open_ends(FER_QP_UC, MEMORY, connect_opts(1024));
	protect(NEAR, BLOCKS, BLOCKS);

	const uint32_t key = pass_key(&ends[0], BLOCKS);
	const struct fer_signature other = {&(struct iovec){NEAR->mem + LENGTH, LENGTH}, 1, BLOCK,
					    .memory = t10, .wire = t10};

	POST(ends[0].qp, .op = FER_OP_WRITE);
	success(NEAR->cq);
	POST(ends[0].qp, .op = FER_OP_WRITE, SGES({0, LENGTH, key}), REMOTE(*FAR, 0));
	POST(ends[0].qp, .op = FER_OP_LOCAL_INV, .invalidate_key = key);
	POST(ends[0].qp, .op = FER_OP_SIG_REG, .sig_reg = {&other, 0, key});
	for (int i = 0; i < 3; i++)
		success(NEAR->cq);
	assert_memory_equal(FAR->mem, NEAR->mem, LENGTH);
}

TEST(a_key_that_is_mapped_again_forgets_its_last_guard)
{
	const uint32_t key = fer_mr_lkey(new_signature_key(NEAR->pd, 1));

	for (enum fer_guard kind = FER_GUARD_CRC32C; kind >= FER_GUARD_CRC16; kind--) {
		const struct image image = {{.guard = kind, .type = 1}, 4096, 1, FAR->mem};
		const struct fer_signature signature = {&(struct iovec){NEAR->mem, 4096}, 1, 4096,
							.wire = image.side};

		image_protect(&image);
		POST(ends[0].qp, .op = FER_OP_SIG_REG,
		     .sig_reg = {&signature, 0, key, SIGNATURE_RIGHTS});
		POST(ends[0].qp, .op = FER_OP_READ, SGES({0, image_size(&image), key}),
		     REMOTE(*FAR, 0));
		POST(ends[0].qp, .op = FER_OP_LOCAL_INV, .invalidate_key = key);
		for (int i = 0; i < 3; i++)
			success(NEAR->cq);
	}
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, open_rc, close_ends)

int run_rule_tests(void)
{
	const struct CMUnitTest tests[] = {
		CASE(guards_match_the_published_vectors),
		CASE(contradictions_are_refused_at_the_post),
		CASE(a_transfer_is_whole_blocks_inside_the_wire_side),
		CASE(so_is_a_receive_and_its_message),
		CASE(it_has_a_pd_a_state_and_rights),
		CASE(only_a_free_signature_key_with_room_can_be_mapped),
		CASE(a_response_follows_a_good_write_with_no_round_trip),
		CASE(invalidation_waits_only_for_requests_that_use_the_key),
		CASE(a_bad_block_late_in_a_long_message_holds_back_all_of_it),
		CASE(each_failure_needs_its_own_answer),
		CASE(a_full_cq_loses_no_report),
		CASE(a_key_that_is_mapped_again_forgets_its_last_guard),
		CASE(a_full_cq_costs_a_peer_nothing_until_a_report_waits),
		CASE(uc_reports_with_a_full_cq_and_when_the_end_is_lost),
		CASE(a_fence_holds_the_check_back_too),
		CASE(uc_has_them_too_and_ud_does_not),
		CASE(a_new_mapping_does_not_reach_earlier_requests),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
