/* SPDX-License-Identifier: BSD-3-Clause */
/* Every operation moves the right bytes in the right packets, whatever is lost on the way. */

#include "unit.h"

#define IMMEDIATE 0x11223344U

enum {
	LOCAL_AT = 3,
	REMOTE_AT = 77
};

struct operation {
	enum fer_op op;
	uint8_t first, middle, last, only;
};

static const struct operation operations[] = {
	{FER_OP_SEND, SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_ONLY},
	{FER_OP_SEND_IMM, SEND_FIRST, SEND_MIDDLE, SEND_LAST_IMM, SEND_ONLY_IMM},
	{FER_OP_WRITE, WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, WRITE_ONLY},
	{FER_OP_WRITE_IMM, WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST_IMM, WRITE_ONLY_IMM},
	{FER_OP_SEND_INV, SEND_FIRST, SEND_MIDDLE, SEND_LAST_INV, SEND_ONLY_INV},
	{FER_OP_READ, READ_FIRST, READ_MIDDLE, READ_LAST, READ_ONLY},
};

static void check_packets(const struct operation *operation, uint32_t size, uint32_t psn)
{
	const struct host *sender = operation->op == FER_OP_READ ? &b : &a;
	const uint32_t mtu = a.connect.mtu, count = size ? (size + mtu - 1) / mtu : 1;
	const uint32_t transport = a.qp_opts.type == FER_QP_UC ? UC : 0;

	assert_int_equal(sent_count(sender), count);
	for (uint32_t i = 0; i < count; i++) {
		const struct roce *packet = sent(sender, i);
		const uint32_t opcode = count == 1	 ? operation->only
					: i == 0	 ? operation->first
					: i == count - 1 ? operation->last
							 : operation->middle;

		assert_int_equal(packet->opcode, transport + opcode);
		assert_int_equal(packet->psn, psn_after(psn, i));
		assert_int_equal(packet->length, RTE_MIN(mtu, size - i * mtu));
	}
	assert_int_equal(qp_info(a.qp).sq_psn, psn_after(psn, count));
	assert_int_equal(qp_info(b.qp).rq_psn, psn_after(psn, count));
	assert_int_equal(counted(peer_of(sender), FER_COUNTER_RX_BYTES), size);
	if (transport)
		assert_int_equal(sent_count(&b), 0);
}

static void check_receive(enum fer_op op, uint32_t size, uint32_t imm)
{
	const struct fer_wc wc = success(b.cq);

	assert_int_equal(wc.id, 2);
	assert_int_equal(wc.op, op == FER_OP_WRITE_IMM ? FER_OP_RECV_WRITE_IMM : FER_OP_RECV);
	assert_int_equal(wc.length, size);
	assert_int_equal(wc.qpn, fer_qp_number(b.qp));
	assert_ptr_equal(wc.context, &b);
	assert_int_equal(wc.flags, op == FER_OP_SEND	   ? 0
				   : op == FER_OP_SEND_INV ? FER_WC_INVALIDATED
							   : FER_WC_IMM);
	if (op != FER_OP_SEND)
		assert_int_equal(wc.imm, imm);
}

static void transfer(const struct operation *operation, uint32_t size, uint64_t drop)
{
	const enum fer_op op = operation->op;
	const bool takes_receive = op != FER_OP_WRITE && op != FER_OP_READ;
	const uint32_t psn = qp_info(a.qp).sq_psn;
	struct fer_mw *window = op == FER_OP_SEND_INV ? new_window(b.pd, FER_MW_TYPE_2) : NULL;
	const uint32_t imm = window ? fer_mw_next_rkey(window) : IMMEDIATE;

	if (window)
		OK(try_bind((struct fer_bind){VA(b.mem), 1, imm, b.key, FER_ACCESS_REMOTE_READ}));
	scramble();
	mark();
	wire.drop = drop;
	if (takes_receive)
		RECEIVE(b.qp, .id = 2,
			SGES(AT(b, op == FER_OP_WRITE_IMM ? 20000 : REMOTE_AT, size)));
	POST(a.qp, .id = 1, .op = op, .imm = imm, SGES(AT(a, LOCAL_AT, size)),
	     REMOTE(b, REMOTE_AT));

	const struct fer_wc wc = success(a.cq);

	assert_true(wc.id == 1 && wc.op == op && wc.length == size && wc.context == &a);
	if (takes_receive)
		check_receive(op, size, imm);
	if (op == FER_OP_READ)
		check_bytes(a.mem + LOCAL_AT, b.mem + REMOTE_AT, size);
	else
		check_bytes(b.mem + REMOTE_AT, a.mem + LOCAL_AT, size);
	check_memory();
	no_completion(a.cq);
	no_completion(b.cq);
	if (!drop)
		check_packets(operation, size, psn);
	if (window)
		OK(destroy(window));
}

static void transfer_every_size(size_t operation_count, uint64_t drop)
{
	static const uint32_t first_psns[] = {0, PSN_SPACE / 2 - 1, PSN_SPACE - 2, PSN_SPACE - 1};

	for (uint32_t mtu = 256; mtu <= 4096; mtu *= 2) {
		const uint32_t sizes[] = {0, 1, mtu - 1, mtu, mtu + 1, 2 * mtu, 2 * mtu + 2};

		a.connect.mtu = b.connect.mtu = mtu;
		EACH(psn, first_psns) {
			a.connect.sq_psn = *psn;
			for (size_t i = 0; i < operation_count * RTE_DIM(sizes); i++) {
				reconnect();
				transfer(&operations[i % operation_count],
					 sizes[i / operation_count], drop);
			}
		}
	}
}

TEST(rc_at_every_size_mtu_and_psn)
{
	transfer_every_size(RTE_DIM(operations), 0);
}

TEST(uc_at_every_size_mtu_and_psn)
{
	new_pair(FER_QP_UC);
	transfer_every_size(4, 0);
}

TEST(rc_at_every_size_mtu_and_psn_with_a_packet_dropped)
{
	for (unsigned int lost = 0; lost < 4; lost++)
		transfer_every_size(RTE_DIM(operations), 1U << lost);
}

TEST(every_pattern_of_loss_is_recovered)
{
	a.connect.sq_psn = PSN_SPACE - 2;
	for (uint64_t pattern = 0; pattern < 256; pattern++) {
		a.connect.transport.adaptive = pattern >> 7;
		EACH(operation, operations) {
			reconnect();
			transfer(operation, 2 * MTU + 1, pattern & 127);
		}
	}
}

TEST(ipv6_carries_every_operation)
{
	a.ip = sim_ip6(a.node);
	b.ip = sim_ip6(b.node);
	a.connect.mtu = b.connect.mtu = 4096;
	reconnect();
	EACH(operation, operations)
		for (uint32_t size = 4095; size <= 4097; size++)
			transfer(operation, size, 0);
}

static void check_atomic(enum fer_op op, uint64_t compare_add, uint64_t after, uint64_t drop)
{
	const uint64_t before = *(uint64_t *)(b.mem + 8);

	mark();
	wire.drop = drop;
	POST(a.qp, .op = op, SGES(AT(a, 1, 8)), REMOTE(b, 8), .remote.compare_add = compare_add,
	     .remote.swap = 42);
	assert_int_equal(success(a.cq).length, 8);
	assert_int_equal(sent(&a, 0)->opcode, op == FER_OP_FETCH_ADD ? FETCH_ADD : COMPARE_SWAP);
	assert_int_equal(sent(&a, 0)->swap_add, op == FER_OP_FETCH_ADD ? compare_add : 42);
	assert_int_equal(sent(&b, 0)->original, before);
	check_bytes(a.mem + 1, &before, 8);
	check_bytes(b.mem + 8, &after, 8);
	check_memory();
	scramble();
}

TEST(atomics_run_once_whatever_is_dropped)
{
	const uint64_t *word = (uint64_t *)(b.mem + 8);

	a.connect.sq_psn = PSN_SPACE - 2;
	for (uint64_t drop = 0; drop < 32; drop++) {
		reconnect();
		check_atomic(FER_OP_FETCH_ADD, UINT64_MAX - 1, *word - 2, drop);
		check_atomic(FER_OP_COMPARE_SWAP, *word, 42, drop);
		check_atomic(FER_OP_COMPARE_SWAP, *word + 1, *word, drop);
	}
}

/* Up to 32 pieces, some empty, that run backwards through a host's memory. */
static unsigned int random_sges(const struct host *host, struct fer_sge *sges, uint32_t total,
				uint64_t *seed)
{
	const unsigned int count = 1 + draw(seed) % 32;
	uint32_t offset = MEMORY;

	for (unsigned int i = 0; i < count; i++) {
		uint32_t length = draw(seed) % 4 ? draw(seed) % (2 * total / (count - i) + 1) : 0;

		length = i == count - 1 ? total : length;
		total -= length;
		offset -= length + draw(seed) % 9;
		sges[i] = AT(*host, offset, length);
	}
	return count;
}

static void gather(uint8_t *flat, const struct fer_sge *sges, unsigned int count)
{
	for (unsigned int i = 0; i < count; flat += sges[i++].length)
		memcpy(flat, (void *)(uintptr_t)sges[i].addr, sges[i].length);
}

static void check_scattered(const uint8_t *flat, const struct fer_sge *sges, unsigned int count)
{
	for (unsigned int i = 0; i < count; flat += sges[i++].length)
		check_bytes((void *)(uintptr_t)sges[i].addr, flat, sges[i].length);
	check_memory();
	scramble();
}

TEST(scatter_and_gather_at_any_boundaries)
{
	struct fer_sge ours[32], theirs[32];
	uint8_t flat[5 * MTU];

	a.qp_opts.max_send_sge = b.qp_opts.max_recv_sge = 32;
	new_pair(FER_QP_RC);
	for (uint64_t round = 0, seed = 1; round < 300; round++) {
		const uint32_t total = draw(&seed) % sizeof(flat);
		const unsigned int count = random_sges(&a, ours, total, &seed);
		const unsigned int their_count = random_sges(&b, theirs, total, &seed);

		mark();
		wire.drop = round % 2 ? 1U << draw(&seed) % 8 : 0;
		RECEIVE(b.qp, .sge = theirs, .num_sge = their_count);
		POST(a.qp, .op = FER_OP_SEND, .sge = ours, .num_sge = count);
		success(a.cq);
		assert_int_equal(success(b.cq).length, total);
		gather(flat, ours, count);
		check_scattered(flat, theirs, their_count);

		wire.count = 0;
		POST(a.qp, .op = FER_OP_READ, .sge = ours, .num_sge = count, REMOTE(b, 5));
		success(a.cq);
		check_scattered(b.mem + 5, ours, count);
	}
}

TEST(a_message_crosses_into_the_second_element_only_when_the_first_is_full)
{
	enum {
		FIRST = 64,
		SECOND_AT = 1000
	};

	b.qp_opts.max_recv_sge = 2;
	new_pair(FER_QP_RC);
	for (uint32_t length = FIRST - 1; length <= FIRST + 1; length++) {
		const uint32_t head = RTE_MIN(length, (uint32_t)FIRST);

		scramble();
		RECEIVE(b.qp, SGES(AT(b, 0, FIRST), AT(b, SECOND_AT, FIRST)));
		POST(a.qp, .op = FER_OP_SEND, SGES(AT(a, 0, length)));
		success(a.cq);
		assert_int_equal(success(b.cq).length, length);
		check_bytes(b.mem, a.mem, head);
		check_bytes(b.mem + SECOND_AT, a.mem + FIRST, length - head);
		check_memory();
	}
}

TEST(a_bad_element_fails_a_receive_even_if_the_message_ends_before_it)
{
	b.qp_opts.max_recv_sge = 2;
	new_pair(FER_QP_RC);
	for (unsigned int bad = 0; bad < 2; bad++) {
		struct fer_sge list[] = {AT(b, 0, 64), AT(b, 64, 64)};

		list[bad] = AT(b, MEMORY - 63, 64);
		RECEIVE(b.qp, .sge = list, .num_sge = 2);
		POST(a.qp, .op = FER_OP_SEND, SGES(AT(a, 0, 8)));
		completion(a.cq, FER_STATUS_REMOTE_OPERATION_ERROR);
		completion(b.cq, FER_STATUS_LOCAL_PROTECTION_ERROR);
		check_memory();
		reconnect();
	}
}

TEST(inline_data_is_copied_at_post_and_needs_no_key)
{
	uint8_t data[1024];

	a.qp_opts.max_inline = sizeof(data);
	a.connect.mtu = b.connect.mtu = 256;
	new_pair(FER_QP_RC);
	for (uint32_t size = 0; size <= sizeof(data); size += size < 70 ? 1 : 53) {
		scramble();
		mark();
		wire.drop = size % 4;
		memcpy(data, a.mem, size);
		POST(a.qp, .op = FER_OP_WRITE, .flags = FER_SEND_INLINE, REMOTE(b, 0),
		     SGES({VA(data), size / 3, FER_KEY_INVALID},
			  {VA(data + size / 3), size - size / 3, 0}));
		memset(data, 0, sizeof(data));
		assert_int_equal(success(a.cq).length, size);
		check_bytes(b.mem, a.mem, size);
		check_memory();
	}
}

TEST(a_mixed_burst_completes_in_order_through_loss)
{
	const struct sim_faults faults = {.loss = 0.1, .duplicate = 0.05};

	a.connect.sq_psn = PSN_SPACE - 30;
	a.connect.transport.adaptive = 1;
	reconnect();
	sim_set_faults(sim, &faults);
	for (uint32_t i = 0; i < 24; i++) {
		static const enum fer_op ops[] = {FER_OP_WRITE, FER_OP_READ, FER_OP_SEND};

		if (ops[i % 3] == FER_OP_SEND)
			RECEIVE(b.qp, .id = i, SGES(AT(b, i * 1300, 1300)));
		POST(a.qp, .id = i, .op = ops[i % 3], SGES(AT(a, i * 1300, 1300)),
		     REMOTE(b, i * 1300));
	}
	for (uint32_t i = 0; i < 24; i++) {
		const uint8_t *ours = a.mem + i * 1300, *theirs = b.mem + i * 1300;

		assert_int_equal(success(a.cq).id, i);
		if (i % 3 == 2)
			assert_int_equal(success(b.cq).id, i);
		check_bytes(i % 3 == 1 ? ours : theirs, i % 3 == 1 ? theirs : ours, 1300);
	}
}

TEST(two_qps_of_one_device_can_talk)
{
	struct fer_qp *qps[] = {new_qp(&a), new_qp(&a)};

	a.connect.path.peer = a.ip;
	for (size_t i = 0; i < 2; i++) {
		a.connect.qpn = fer_qp_number(qps[!i]);
		a.connect.rq_psn = fer_qp_first_psn(qps[!i]);
		OK(fer_qp_connect(qps[i], &a.connect));
	}
	POST(qps[0], .op = FER_OP_WRITE, SGES(AT(a, 0, 5000)), REMOTE(a, 8000));
	success(a.cq);
	check_bytes(a.mem + 8000, a.mem, 5000);
	POST(qps[1], .op = FER_OP_WRITE, SGES(AT(a, 0, 2)), REMOTE(a, MEMORY - 1));
	completion(a.cq, FER_STATUS_REMOTE_ACCESS_ERROR);
	assert_int_equal(wire.count, 0);
}

/* Dump-and-fill supplies all but the ends of the message, so that it needs no memory. */
TEST(a_message_may_be_2_gib)
{
	const uint32_t size = 1U << 31;

	a.connect.mtu = b.connect.mtu = 4096;
	reconnect();
	sim_set_hook(sim, NULL, NULL);
	RECEIVE(b.qp, SGES(AT(b, 0, 8), {0, size - 16, b.dump_key}, AT(b, 8, 8)));
	POST(a.qp, .op = FER_OP_SEND, SGES(AT(a, 0, 8), {0, size - 16, a.dump_key}, AT(a, 8, 8)));
	assert_int_equal(success(a.cq).length, size);
	assert_int_equal(success(b.cq).length, size);
	check_bytes(b.mem, a.mem, 16);
}
