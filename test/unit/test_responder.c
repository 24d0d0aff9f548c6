/* SPDX-License-Identifier: BSD-3-Clause */
/* What an RC responder makes of each kind of request, mostly forged. */
#include "unit.h"

static void check_invalid(struct roce packet, enum fer_counter cause)
{
	wire.cut = true;
	inject(&b, packet);
	check_reply(&b, AETH_INVALID, packet.psn);
	check_failed(&b, cause);
	assert_int_equal(counted(&b, FER_COUNTER_NAK_INVALID_SENT), 1);
	check_events(&b, EVENT(QP_INVALID_REQUEST));
	check_memory();
	reconnect();
}

/* Queues a packet for the next poll, `ahead` of the expected PSN. */
static void enqueue(struct roce packet, int32_t ahead)
{
	uint8_t frame[FRAME_MAX];

	packet.psn = psn_after(packet.psn, ahead);
	sim_inject(sim, b.node, frame, roce_encode(&packet, frame), 0);
}

static void begin_message(uint32_t opcode, uint32_t total)
{
	wire.cut = true;
	RECEIVE(b.qp, SGES(AT(b, 0, MEMORY)));
	inject(&b, forge_rdma(&b, opcode, MTU, total));
	check_bytes(b.mem, a.mem, MTU);
}

TEST(a_psn_ahead_gets_one_nak_with_the_expected_psn)
{
	const struct roce expected = forge_rdma(&b, WRITE_ONLY, 8, 8);
	struct roce ahead = expected;

	wire.cut = true;
	for (int32_t gap = 1; gap <= 3; gap++) {
		ahead.psn = psn_after(expected.psn, gap == 3 ? PSN_SPACE / 2 - 1 : gap);
		inject(&b, ahead);
	}
	assert_int_equal(sent_count(&b), 1);
	check_reply(&b, AETH_SEQUENCE, expected.psn);
	assert_int_equal(counted(&b, FER_COUNTER_OUT_OF_SEQUENCE), 3);
	assert_int_equal(counted(&b, FER_COUNTER_NAK_SEQUENCE_SENT), 1);
	check_memory();

	inject(&b, expected);
	check_reply(&b, AETH_ACK, expected.psn);
	check_bytes(b.mem, a.mem, 8);
	ahead.psn = psn_after(expected.psn, 2);
	inject(&b, ahead);
	check_reply(&b, AETH_SEQUENCE, psn_after(expected.psn, 1));
}

TEST(a_duplicate_send_or_write_is_acknowledged_and_not_executed)
{
	static const uint32_t opcodes[] = {SEND_ONLY, WRITE_ONLY, WRITE_ONLY_IMM};

	EACH(opcode, opcodes) {
		const struct roce packet = forge_rdma(&b, *opcode, 8, 8);

		RECEIVE(b.qp, SGES(AT(b, 0, 8)));
		RECEIVE(b.qp, SGES(AT(b, 0, 8)));
		inject(&b, packet);
		check_bytes(b.mem, a.mem, 8);
		if (*opcode != WRITE_ONLY)
			success(b.cq);
		scramble();
		mark();
		inject(&b, packet);
		check_reply(&b, AETH_ACK, packet.psn);
		assert_int_equal(counted(&b, FER_COUNTER_DUPLICATES), 1);
		no_completion(b.cq);
		check_memory();
		reconnect();
	}
}

/* rxe takes an ACK of a READ's PSN as the READ's completion, and leaves its buffer untouched. */
TEST(the_ack_of_a_duplicate_never_names_a_read_or_atomic)
{
	static const uint32_t opcodes[] = {READ_REQUEST, FETCH_ADD, READ_REQUEST};
	const struct roce write = forge_rdma(&b, WRITE_ONLY, 0, 0);
	uint32_t length = 8;

	wire.cut = true;
	inject(&b, write);
	EACH(opcode, opcodes) {
		struct roce request = forge_rdma(&b, *opcode, 0, length);

		inject(&b, request);
		inject(&b, write);
		check_reply(&b, AETH_ACK, write.psn);
		length = 3 * MTU;
	}
	assert_int_equal(counted(&b, FER_COUNTER_DUPLICATES), RTE_DIM(opcodes));
}

TEST(a_duplicate_read_reads_again_from_where_it_asks)
{
	struct roce read = forge_rdma(&b, READ_REQUEST, 0, 2 * MTU + 9);

	inject(&b, read);
	for (uint32_t skipped = 0; skipped < 3; skipped++) {
		scramble();
		mark();
		inject(&b, read);
		assert_int_equal(sent_count(&b), 3 - skipped);
		assert_int_equal(sent(&b, 0)->opcode, skipped == 2 ? READ_ONLY : READ_FIRST);
		assert_int_equal(sent(&b, 0)->psn, read.psn);
		assert_memory_equal(sent(&b, 0)->payload, b.mem + skipped * MTU, 9);
		assert_int_equal(counted(&b, FER_COUNTER_DUPLICATES), 1);
		read.psn = psn_after(read.psn, 1);
		read.addr += MTU;
		read.dma_length -= MTU;
	}
	assert_int_equal(qp_info(b.qp).rq_psn, read.psn);
}

TEST(a_duplicate_atomic_gets_its_saved_result)
{
	struct roce adds[16];
	uint64_t value = *(uint64_t *)b.mem;
	const uint64_t first = value;

	EACH(add, adds) {
		*add = forge_rdma(&b, FETCH_ADD, 0, 0);
		add->swap_add = 1;
		inject(&b, *add);
		value++;
	}
	EACH(add, adds) {
		mark();
		inject(&b, *add);
		assert_int_equal(sent(&b, 0)->opcode, ATOMIC_ACKNOWLEDGE);
		assert_int_equal(sent(&b, 0)->psn, add->psn);
		assert_int_equal(sent(&b, 0)->original, first + (add - adds));
	}
	check_bytes(b.mem, &value, 8);
}

TEST(an_atomic_at_an_old_psn_that_was_no_atomic_is_not_executed)
{
	struct roce add = forge_rdma(&b, FETCH_ADD, 0, 0);

	inject(&b, forge_rdma(&b, READ_REQUEST, 0, 8));
	mark();
	add.swap_add = 1;
	inject(&b, add);
	assert_int_equal(wire.count, 0);
}

TEST(no_receive_gets_an_rnr_nak_with_the_delay_code)
{
	static const uint32_t opcodes[] = {SEND_ONLY, SEND_FIRST, WRITE_ONLY_IMM};

	b.connect.transport.rnr_delay = 13;
	EACH(opcode, opcodes) {
		reconnect();

		struct roce packet = forge_rdma(&b, *opcode, MTU, MTU);

		inject(&b, packet);
		check_reply(&b, AETH_RNR + 13, packet.psn);
		assert_int_equal(counted(&b, FER_COUNTER_NAK_RNR_SENT), 1);
		assert_int_equal(qp_info(b.qp).rq_psn, packet.psn);

		/* The packets that were already on their way must not cut the wait short. */
		packet.psn = psn_after(packet.psn, 1);
		inject(&b, packet);
		assert_int_equal(sent_count(&b), 1);
	}
}

TEST(only_a_first_or_only_opcode_may_begin_a_message)
{
	static const uint32_t opcodes[] = {SEND_MIDDLE,	 SEND_LAST,  SEND_LAST_IMM, SEND_LAST_INV,
					   WRITE_MIDDLE, WRITE_LAST, WRITE_LAST_IMM};

	EACH(opcode, opcodes) {
		RECEIVE(b.qp, SGES(AT(b, 0, MEMORY)));
		check_invalid(forge(&b, *opcode, MTU), FER_COUNTER_BAD_SEQUENCE);
	}
}

TEST(a_message_may_only_be_continued_by_its_own_kind)
{
	for (uint32_t opcode = SEND_FIRST; opcode <= FETCH_ADD; opcode++) {
		const uint32_t length = opcode < READ_REQUEST ? MTU : 0;

		if (opcode >= READ_FIRST && opcode <= ATOMIC_ACKNOWLEDGE)
			continue;
		if (opcode < SEND_MIDDLE || opcode > SEND_LAST_IMM) {
			begin_message(SEND_FIRST, 0);
			check_invalid(forge_rdma(&b, opcode, length, MTU),
				      FER_COUNTER_BAD_SEQUENCE);
		}
		if (opcode < WRITE_MIDDLE || opcode > WRITE_LAST_IMM) {
			begin_message(WRITE_FIRST, 3 * MTU);
			check_invalid(forge_rdma(&b, opcode, length, MTU),
				      FER_COUNTER_BAD_SEQUENCE);
		}
	}
}

TEST(a_payload_must_agree_with_its_opcode_and_header)
{
	static const struct {
		uint32_t opcode, length, total;
	} cases[] = {
		{SEND_FIRST, MTU - 4, 0},
		{SEND_FIRST, MTU + 4, 0},
		{SEND_FIRST, 0, 0},
		{SEND_ONLY, MTU + 1, 0},
		{WRITE_ONLY, 9, 8},
		{WRITE_ONLY, 7, 8},
		{WRITE_ONLY, 8, 0},
		{WRITE_ONLY, 0, 8},
		{WRITE_ONLY_IMM, 9, 8},
		{WRITE_ONLY, MTU + 1, MTU + 1},
		{WRITE_FIRST, MTU, 8},
		{WRITE_FIRST, MTU, 0},
		{WRITE_FIRST, MTU, MTU},
		{WRITE_FIRST, MTU - 4, 2 * MTU},
		{WRITE_FIRST, MTU, 1U << 31 | 1},
		{READ_REQUEST, 0, 1U << 31 | 1},
		{READ_REQUEST, 4, 8},
		{FETCH_ADD, 4, 0},
	};

	EACH(bad, cases) {
		RECEIVE(b.qp, SGES(AT(b, 0, MEMORY)));
		check_invalid(forge_rdma(&b, bad->opcode, bad->length, bad->total),
			      FER_COUNTER_BAD_LENGTH);
	}
}

TEST(a_write_may_not_carry_more_or_less_than_it_declared)
{
	static const struct {
		uint32_t opcode, length, total;
	} cases[] = {
		{WRITE_LAST, 9, MTU + 8},     {WRITE_LAST, 7, MTU + 8},
		{WRITE_LAST, 0, MTU + 8},     {WRITE_LAST_IMM, 9, MTU + 8},
		{WRITE_MIDDLE, MTU, MTU + 8}, {WRITE_MIDDLE, MTU, 2 * MTU},
		{WRITE_MIDDLE, 8, 3 * MTU},   {WRITE_LAST, MTU + 8, 2 * MTU + 8},
	};

	EACH(bad, cases) {
		begin_message(WRITE_FIRST, bad->total);
		check_invalid(forge(&b, bad->opcode, bad->length), FER_COUNTER_BAD_LENGTH);
	}
}

TEST(a_send_has_full_middles_and_a_last_that_is_not_empty)
{
	begin_message(SEND_FIRST, 0);
	check_invalid(forge(&b, SEND_MIDDLE, MTU - 4), FER_COUNTER_BAD_LENGTH);
	begin_message(SEND_FIRST, 0);
	check_invalid(forge(&b, SEND_LAST, 0), FER_COUNTER_BAD_LENGTH);
}

TEST(a_misaligned_atomic_is_invalid)
{
	for (uint32_t offset = 1; offset < 8; offset++) {
		struct roce packet = forge_rdma(&b, offset % 2 ? FETCH_ADD : COMPARE_SWAP, 0, 0);

		packet.addr += offset;
		check_invalid(packet, FER_COUNTER_BAD_ALIGNMENT);
	}
}

TEST(an_atomic_on_memory_that_only_looks_aligned_is_invalid)
{
	struct roce packet = forge(&b, FETCH_ADD, 0);

	packet.rkey = fer_mr_rkey(new_region_at(b.pd, b.mem + 60, 64, 0));
	check_invalid(packet, FER_COUNTER_BAD_ALIGNMENT);

	/* And the reverse. */
	packet.psn = qp_info(b.qp).rq_psn;
	packet.addr = 4;
	check_invalid(packet, FER_COUNTER_BAD_ALIGNMENT);
}

TEST(a_send_longer_than_its_receive_is_invalid)
{
	static const uint32_t rooms[] = {0, 7, MTU, 2 * MTU + 3};

	EACH(room, rooms) {
		RECEIVE(b.qp, SGES(AT(b, 0, *room)));
		POST(a.qp, .op = FER_OP_SEND, SGES(AT(a, 0, *room + 1)));
		completion(a.cq, FER_STATUS_REMOTE_INVALID_REQUEST);
		completion(b.cq, FER_STATUS_LOCAL_LENGTH_ERROR);
		check_reply(&b, AETH_INVALID, sent(&a, *room / MTU)->psn);
		check_failed(&a, FER_COUNTER_NAK_INVALID_RECEIVED);
		check_failed(&b, FER_COUNTER_RECV_TOO_SHORT);
		check_bytes(b.mem, a.mem, *room / MTU * MTU);
		check_memory();
		reconnect();
	}
}

TEST(more_reads_than_were_agreed_are_invalid)
{
	b.connect.transport.reads_in = 2;
	reconnect();
	wire.cut = true;

	struct roce read = forge_rdma(&b, READ_REQUEST, 0, 4 * MTU);

	for (int i = 0; i < 3; i++, read.psn = psn_after(read.psn, 4))
		enqueue(read, 0);
	sim_settle(sim);
	check_reply(&b, AETH_INVALID, psn_after(read.psn, -4));
	check_failed(&b, FER_COUNTER_TOO_MANY_READS);

	b.connect.transport.reads_in = 0;
	reconnect();
	check_invalid(forge_rdma(&b, READ_REQUEST, 0, 8), FER_COUNTER_TOO_MANY_READS);
	check_invalid(forge_rdma(&b, FETCH_ADD, 0, 0), FER_COUNTER_TOO_MANY_READS);
}

TEST(a_peer_may_round_the_read_depth_up_to_a_power_of_two)
{
	static const uint8_t depths[][2] = {{1, 1}, {3, 4}, {5, 8}, {9, 16}, {17, 32}};

	EACH(depth, depths) {
		b.connect.transport.reads_in = (*depth)[0];
		for (int excess = 0; excess < 2; excess++) {
			reconnect();
			wire.cut = true;
			for (int i = 0; i < (*depth)[1] + excess; i++)
				enqueue(forge_rdma(&b, READ_REQUEST, 0, 8), i);
			sim_settle(sim);
			assert_int_equal(counted(&b, FER_COUNTER_TOO_MANY_READS), excess);
			assert_int_equal(sent_count(&b), (*depth)[1] + excess);
		}
	}
}

TEST(the_qp_has_rights_of_its_own)
{
	static const struct {
		enum fer_op op;
		uint32_t right;
	} needs[] = {{FER_OP_WRITE, FER_ACCESS_REMOTE_WRITE},
		     {FER_OP_READ, FER_ACCESS_REMOTE_READ},
		     {FER_OP_FETCH_ADD, FER_ACCESS_REMOTE_ATOMIC},
		     {FER_OP_COMPARE_SWAP, FER_ACCESS_REMOTE_ATOMIC}};

	EACH(need, needs) {
		OK(fer_qp_set_access(b.qp, REMOTE_RIGHTS & ~need->right));
		POST(a.qp, .op = need->op, SGES(AT(a, 0, 8)), REMOTE(b, 0));
		completion(a.cq, FER_STATUS_REMOTE_INVALID_REQUEST);
		check_reply(&b, AETH_INVALID, sent(&a, 0)->psn);
		check_failed(&b, FER_COUNTER_QP_RIGHTS);
		reconnect();
	}
}

TEST(checks_run_in_the_documented_order)
{
	struct roce packet = forge_rdma(&b, WRITE_ONLY, 9, 8);

	packet.rkey = FER_KEY_INVALID;
	packet.psn = psn_after(packet.psn, 1);
	inject(&b, packet);
	check_reply(&b, AETH_SEQUENCE, psn_after(packet.psn, -1));
	packet.psn = psn_after(packet.psn, -1);
	check_invalid(packet, FER_COUNTER_BAD_LENGTH);

	inject(&b, forge_rdma(&b, WRITE_ONLY_IMM, 9, 8));
	assert_int_equal(sent(&b, 0)->syndrome & 0xe0, AETH_RNR);
	OK(fer_qp_set_access(b.qp, 0));
	inject(&b, forge_rdma(&b, WRITE_ONLY_IMM, 9, 8));
	check_failed(&b, FER_COUNTER_QP_RIGHTS);
	reconnect();
	check_invalid(forge(&b, WRITE_LAST, 8), FER_COUNTER_BAD_SEQUENCE);
}

TEST(replies_keep_the_order_of_requests_and_a_nak_comes_last)
{
	POST(a.qp, .op = FER_OP_READ, SGES(AT(a, 0, 8 * MTU)), REMOTE(b, 0));
	POST(a.qp, .op = FER_OP_WRITE, SGES(AT(a, 20000, 8)), REMOTE(b, 20000));
	POST(a.qp, .op = FER_OP_WRITE, SGES(AT(a, 20000, 8)), REMOTE(b, MEMORY));
	success(a.cq);
	success(a.cq);
	completion(a.cq, FER_STATUS_REMOTE_ACCESS_ERROR);
	check_bytes(a.mem, b.mem, 8 * MTU);
	check_bytes(b.mem + 20000, a.mem + 20000, 8);
	for (unsigned int i = 0; i < 8; i++)
		assert_int_equal(sent(&b, i)->psn, psn_after(sent(&a, 0)->psn, i));
	check_reply(&b, AETH_ACCESS, sent(&a, 2)->psn);
}

TEST(acknowledgements_are_coalesced_and_count_messages)
{
	struct roce write = forge_rdma(&b, WRITE_ONLY, 0, 0);

	for (int i = 0; i < 16; i++, write.psn = psn_after(write.psn, 1))
		enqueue(write, 0);
	sim_settle(sim);
	assert_int_equal(sent_count(&b), 1);
	check_reply(&b, AETH_ACK, psn_after(write.psn, -1));
	assert_int_equal(sent(&b, 0)->msn, 16);
}

TEST(a_message_that_does_not_ask_is_acknowledged_only_once_it_has_ended)
{
	struct roce packet = forge_rdma(&b, WRITE_FIRST, MTU, 2 * MTU);

	wire.cut = true;
	packet.ack_request = 0;
	inject(&b, packet);
	sim_run(sim, 1000000);
	assert_int_equal(sent_count(&b), 0);
	packet.opcode = WRITE_LAST;
	packet.psn = psn_after(packet.psn, 1);
	inject(&b, packet);
	sim_run(sim, 1000000);
	assert_int_equal(sent_count(&b), 1);
	check_reply(&b, AETH_ACK, packet.psn);
	check_bytes(b.mem, a.mem, MTU);
	check_bytes(b.mem + MTU, a.mem, MTU);
}

TEST(a_replayed_read_is_checked_like_a_first_one)
{
	static const struct {
		int64_t offset;
		uint32_t length;
	} ranges[] = {{-1, 8}, {MEMORY - 7, 8}, {INT64_MAX, 8}, {MEMORY - 1, 2 * MTU}};

	EACH(range, ranges) {
		struct roce read = forge_rdma(&b, READ_REQUEST, 0, 2 * MTU);

		inject(&b, read);
		mark();
		read.addr += range->offset;
		read.dma_length = range->length;
		inject(&b, read);
		assert_int_equal(sent_count(&b), 1);
		check_reply(&b, AETH_ACCESS, read.psn);
		check_failed(&b, FER_COUNTER_KEY_RANGE);
		reconnect();
	}
}

TEST(a_replayed_read_needs_the_qps_right_still)
{
	const struct roce read = forge_rdma(&b, READ_REQUEST, 0, 8);

	inject(&b, read);
	OK(fer_qp_set_access(b.qp, 0));
	mark();
	inject(&b, read);
	assert_int_equal(sent_count(&b), 1);
	check_reply(&b, AETH_INVALID, read.psn);
	check_failed(&b, FER_COUNTER_QP_RIGHTS);
}

TEST(a_zero_length_read_needs_no_region_first_or_replayed)
{
	struct roce read = forge(&b, READ_REQUEST, 0);

	read.rkey = 0x12345678;
	read.addr = UINT64_MAX;
	for (unsigned int i = 0; i < 2; i++) {
		inject(&b, read);
		assert_int_equal(sent(&b, i)->opcode, READ_ONLY);
		assert_int_equal(sent(&b, i)->length, 0);
	}

	/* It does not open the way for a replay that has a length. */
	read.dma_length = 8;
	inject(&b, read);
	assert_int_equal(counted(&b, FER_COUNTER_TX_BYTES), 0);
}

TEST(a_replayed_read_may_not_outgrow_its_psns)
{
	struct roce read = forge_rdma(&b, READ_REQUEST, 0, MTU);

	inject(&b, read);
	mark();
	read.dma_length++;
	inject(&b, read);
	assert_int_equal(wire.count, 0);
}

static void check_refused_harmlessly(struct roce duplicate)
{
	mark();
	inject(&b, duplicate);
	check_reply(&b, AETH_ACCESS, duplicate.psn);
	assert_int_equal(counted(&b, FER_COUNTER_TX_BYTES), 0);
	assert_int_equal(qp_info(b.qp).state, FER_QP_RTS);
}

TEST(a_late_duplicate_of_a_read_whose_key_has_ended_does_not_cost_the_qp)
{
	for (int later_requests = 0; later_requests < 2; later_requests++) {
		struct fer_mr *mr = new_region(b.pd, b.mem, 8, ALL_RIGHTS);
		struct roce read = forge_rdma(&b, READ_REQUEST, 0, 8);

		read.rkey = fer_mr_rkey(mr);
		inject(&b, read);
		if (later_requests)
			inject(&b, forge(&b, WRITE_ONLY, 0));
		OK(destroy(mr));
		check_refused_harmlessly(read);
	}
}

TEST(a_bad_duplicate_of_a_read_does_not_cost_a_qp_that_has_moved_on)
{
	struct roce read = forge_rdma(&b, READ_REQUEST, 0, 8);

	inject(&b, read);
	inject(&b, forge(&b, WRITE_ONLY, 0));
	read.addr--;
	check_refused_harmlessly(read);
}

TEST(duplicates_of_a_read_are_no_way_to_guess_keys)
{
	struct roce read = forge_rdma(&b, READ_REQUEST, 0, 8);

	inject(&b, read);
	inject(&b, forge(&b, WRITE_ONLY, 0));
	mark();
	read.rkey ^= 1;
	inject(&b, read);
	check_reply(&b, AETH_ACCESS, read.psn);
	check_failed(&b, FER_COUNTER_KEY_UNKNOWN);
}

TEST(a_first_answer_whose_key_has_ended_does_cost_the_qp)
{
	struct fer_mw *window = new_window(b.pd, FER_MW_TYPE_2);
	const uint32_t key = fer_mw_next_rkey(window);

	OK(try_bind((struct fer_bind){VA(b.mem), 8, key, b.key, FER_ACCESS_REMOTE_READ}));

	struct roce read = forge_rdma(&b, READ_REQUEST, 0, 8), send = forge(&b, SEND_ONLY_INV, 0);

	read.rkey = send.imm = key;
	RECEIVE(b.qp, .id = 0);
	enqueue(read, 0);
	enqueue(send, 1);
	sim_settle(sim);
	check_reply(&b, AETH_ACCESS, read.psn);
	check_failed(&b, FER_COUNTER_KEY_STATE);
}

TEST(a_new_read_may_take_the_place_of_one_that_was_asked_for_twice)
{
	b.connect.transport.reads_in = 1;
	reconnect();
	inject(&b, forge_rdma(&b, READ_REQUEST, 0, 8));
	for (int i = 0; i < 3; i++) {
		mark();
		enqueue(forge_rdma(&b, READ_REQUEST, 0, 8), -1);
		inject(&b, forge_rdma(&b, READ_REQUEST, 0, 8));
		assert_int_equal(sent(&b, sent_count(&b) - 1)->psn,
				 psn_after(qp_info(b.qp).rq_psn, -1));
		assert_int_equal(qp_info(b.qp).state, FER_QP_RTS);
	}
}

TEST(nothing_is_executed_while_a_nak_waits_behind_a_long_read)
{
	struct roce bad = forge_rdma(&b, WRITE_ONLY, 8, 8);

	bad.rkey = FER_KEY_INVALID;
	b.connect.mtu = 256;
	a.connect.sq_psn = bad.psn;
	reconnect();
	enqueue(forge_rdma(&b, READ_REQUEST, 0, MEMORY), 0);
	enqueue(bad, MEMORY / 256);
	enqueue(forge_rdma(&b, WRITE_ONLY, 16, 16), MEMORY / 256);
	sim_settle(sim);
	assert_int_equal(counted(&b, FER_COUNTER_TX_BYTES), MEMORY);
	check_reply(&b, AETH_ACCESS, psn_after(bad.psn, MEMORY / 256));
}

TEST(a_qp_with_no_receive_queue_is_never_ready)
{
	b.qp_opts.rq_depth = 0;
	new_pair(FER_QP_RC);
	inject(&b, forge(&b, SEND_ONLY, 0));
	assert_int_equal(counted(&b, FER_COUNTER_NAK_RNR_SENT), 1);
}

TEST(a_write_stops_when_the_qp_loses_its_right)
{
	begin_message(WRITE_FIRST, 3 * MTU);
	OK(fer_qp_set_access(b.qp, 0));
	inject(&b, forge(&b, WRITE_MIDDLE, MTU));
	check_failed(&b, FER_COUNTER_QP_RIGHTS);
}

TEST(a_refused_write_is_not_continued_while_its_nak_waits)
{
	struct roce first = forge_rdma(&b, WRITE_FIRST, MTU, 3 * MTU);

	first.payload = b.mem;
	enqueue(forge_rdma(&b, READ_REQUEST, 0, 8), 0);
	enqueue(first, 1);
	enqueue(forge(&b, WRITE_MIDDLE, 8), 2);
	enqueue(forge(&b, WRITE_MIDDLE, MTU), 2);
	sim_settle(sim);
	check_failed(&b, FER_COUNTER_BAD_LENGTH);
}
