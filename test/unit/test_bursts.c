/* SPDX-License-Identifier: BSD-3-Clause */
/* Packets that arrive together form trains, and must fare exactly as they do one by one. */
#include "unit.h"

enum {
	PACKETS = 7,
	TOTAL = (PACKETS - 1) * MTU + 100,
	HEADERS = 14 + 20 + 8 + 12 + 16
};

enum shape {
	SHORT_WRITES,
	SHORT_SENDS,
	READ_REQUESTS,
	SHORT_READS,
	LONG_WRITE,
	LONG_SEND,
	LONG_READ,
	SHAPES
};

enum fault {
	NONE,
	FLIP,	    /* A header bit of one packet, under a good ICRC. */
	FLIP_REST,  /* The same bit of every packet from that one on. */
	DAMAGE,	    /* Any bit, under the old ICRC. */
	RESIZE,	    /* Every packet from that one on has another length. */
	GAP,	    /* In the PSNs. */
	REPEAT,	    /* A PSN. */
	SMALL_ROOM, /* The message is longer than was declared, asked for or posted. */
	SMALL_KEY,  /* The region shrinks after the first packet. */
	READ_ONLY_KEY,
	READ_ONLY_QP,
	MIDDLE_ONLY, /* The first packet is missing, but not its PSN. */
	FAULTS
};

struct trial {
	enum shape shape;
	enum fault fault;
	uint32_t victim, bit;
};

struct outcome {
	uint8_t memory[2 * TOTAL];
	uint64_t counts[FER_COUNTER_DROP_NOT_OURS + 1], out_of_sequence;
	uint32_t state, rq_psn, cause, completions;
};

static struct fer_mr *region;

static struct roce packet_for(const struct trial *trial, uint32_t i, uint32_t room)
{
	static const uint8_t opcodes[][3] = {
		{WRITE_ONLY, WRITE_ONLY, WRITE_ONLY},	    {SEND_ONLY, SEND_ONLY, SEND_ONLY},
		{READ_REQUEST, READ_REQUEST, READ_REQUEST}, {READ_ONLY, READ_ONLY, READ_ONLY},
		{WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST},    {SEND_FIRST, SEND_MIDDLE, SEND_LAST},
		{READ_FIRST, READ_MIDDLE, READ_LAST}};
	const bool last = i == PACKETS - 1, alone = trial->shape < LONG_WRITE;
	const bool struck = i >= trial->victim;
	struct roce packet =
		forge(&b, opcodes[trial->shape][(i || trial->fault == MIDDLE_ONLY) + last],
		      alone || last ? 100 : MTU);

	packet.psn = psn_after(PSN_SPACE - 3, i + (trial->fault == GAP && struck) -
						      (trial->fault == REPEAT && struck));
	packet.addr = VA(b.mem + i * MTU);
	packet.rkey = fer_mr_rkey(region);
	packet.payload += i * MTU;
	packet.dma_length = alone ? 100 : room;
	packet.ip_id = trial->bit % 5 < 2 ? (uint16_t)(0xfffd + i) : 0;
	if (trial->shape == READ_REQUESTS)
		packet.length = 0;
	if (trial->fault == RESIZE && struck) {
		packet.length = trial->bit % 3 * (MTU / 2 + 4);
		packet.dma_length = trial->bit % 2 ? packet.length : packet.dma_length;
	}
	return packet;
}

static void deliver(const struct trial *trial, uint32_t i, uint32_t room)
{
	const struct roce packet = packet_for(trial, i, room);
	uint8_t frame[FRAME_MAX];
	const size_t size = roce_encode(&packet, frame);

	if (trial->fault == DAMAGE && i == trial->victim)
		frame[trial->bit / 8 % size] ^= 1 << trial->bit % 8;
	if ((trial->fault == FLIP && i == trial->victim) ||
	    (trial->fault == FLIP_REST && i >= trial->victim)) {
		frame[RTE_MAX(trial->bit / 8 % HEADERS, 15U)] ^= 1 << trial->bit % 8;
		roce_seal(frame, size);
	}
	sim_inject(sim, b.node, frame, size, 0);
}

static void change_rights(enum fault fault)
{
	OK(fer_mr_reregister(region, b.pd, b.mem, fault == SMALL_KEY ? 3 * MTU + 50 : 2 * TOTAL,
			     VA(b.mem), fault == READ_ONLY_KEY ? 0 : ALL_RIGHTS));
	OK(fer_qp_set_access(b.qp, fault == READ_ONLY_QP ? FER_ACCESS_REMOTE_READ : REMOTE_RIGHTS));
}

static void record(struct outcome *outcome)
{
	struct fer_wc wcs[2 * PACKETS];

	memset(outcome, 0, sizeof(*outcome));
	memcpy(outcome->memory, b.mem, sizeof(outcome->memory));
	for (uint32_t i = FER_COUNTER_KEY_UNKNOWN; i < RTE_DIM(outcome->counts); i++)
		outcome->counts[i] = counted(&b, i);
	outcome->out_of_sequence = counted(&b, FER_COUNTER_OUT_OF_SEQUENCE);
	outcome->state = qp_info(b.qp).state;
	outcome->rq_psn = qp_info(b.qp).rq_psn;
	outcome->cause = qp_why(b.qp).cause;
	outcome->completions = fer_cq_poll(b.cq, wcs, RTE_DIM(wcs));
}

static void run(const struct trial *trial, bool together, struct outcome *outcome)
{
	const uint32_t room =
		trial->fault == SMALL_ROOM ? trial->victim * MTU + trial->bit % 2 : TOTAL;
	const struct fer_sge sge = {VA(b.mem), room, fer_mr_lkey(region)};

	reconnect();
	change_rights(NONE);
	memset(b.mem, 0, MEMORY);
	wire.cut = true;
	if (trial->shape == LONG_READ)
		POST(b.qp, .op = FER_OP_READ, SGES(sge), REMOTE(a, 0));
	if (trial->shape == LONG_SEND)
		RECEIVE(b.qp, SGES(sge));
	for (uint32_t i = 0; i < PACKETS; i++) {
		const struct fer_sge own = {
			VA(b.mem + i * MTU),
			trial->fault == SMALL_ROOM && i == trial->victim ? 99 : 100, sge.lkey};

		if (trial->shape == SHORT_READS)
			POST(b.qp, .op = FER_OP_READ, SGES(own), REMOTE(a, 0));
		if (trial->shape == SHORT_SENDS)
			RECEIVE(b.qp, SGES(own));
	}
	for (uint32_t i = 0; i < PACKETS; i++) {
		if (!together || i < 2)
			sim_settle(sim);
		if (i == 1)
			change_rights(trial->fault);
		deliver(trial, i, room);
	}
	sim_settle(sim);
	record(outcome);
}

TEST(a_burst_fares_as_its_packets_do_one_by_one)
{
	static struct outcome apart, together;
	uint64_t seed = 1;

	a.connect.sq_psn = b.connect.sq_psn = PSN_SPACE - 3;
	region = new_region(b.pd, b.mem, MEMORY, ALL_RIGHTS);
	for (uint32_t i = 0; i < 40 * SHAPES * FAULTS; i++) {
		const struct trial trial = {i % SHAPES, i / SHAPES % FAULTS,
					    1 + draw(&seed) % (PACKETS - 1), draw(&seed) % 9999};

		run(&trial, false, &apart);
		run(&trial, true, &together);
		if (memcmp(&apart, &together, sizeof(apart)) != 0)
			fail_msg("shape %d, fault %d, packet %u, bit %u", trial.shape, trial.fault,
				 trial.victim, trial.bit);
		if (trial.fault == NONE && trial.shape != READ_REQUESTS)
			assert_memory_equal(b.mem + (PACKETS - 1) * MTU,
					    a.mem + (PACKETS - 1) * MTU, 100);
	}
	scramble();
}

/* The second SEND's receive lies under the key that the first one invalidates. */
TEST(a_key_that_a_train_invalidates_is_dead_for_the_rest_of_it)
{
	void *const page = b.mem;
	uint32_t keys[2];

	for (size_t i = 0; i < RTE_DIM(keys); i++) {
		keys[i] = fer_mr_lkey(new_fast_region(b.pd, 1, PAGE)) ^ 1;
		OK(try_fast_reg((struct fer_fast_reg){&page, 0, PAGE, keys[i], ALL_RIGHTS, 1, 0}));
	}
	for (size_t i = 0; i < RTE_DIM(keys); i++) {
		struct roce packet = forge(&b, SEND_ONLY_INV, 8);
		uint8_t frame[FRAME_MAX];

		RECEIVE(b.qp, SGES({8 * i, 8, keys[0]}));
		packet.psn = psn_after(packet.psn, (int32_t)i);
		packet.imm = keys[i];
		sim_inject(sim, b.node, frame, roce_encode(&packet, frame), 0);
	}
	wire.cut = true;
	success(b.cq);
	completion(b.cq, FER_STATUS_LOCAL_PROTECTION_ERROR);
	check_bytes(b.mem, a.mem, 8);
	check_memory();
}

TEST(each_request_of_a_posted_burst_is_checked)
{
	for (uint32_t bad = 0; bad < PACKETS; bad++) {
		for (uint32_t i = 0; i < PACKETS; i++)
			POST(a.qp, .op = FER_OP_WRITE,
			     SGES(AT(a, i == bad ? MEMORY - 63 : 64 * i, 64)), REMOTE(b, 64 * i));
		for (uint32_t i = 0; i < bad; i++)
			success(a.cq);
		completion(a.cq, FER_STATUS_LOCAL_PROTECTION_ERROR);
		assert_int_equal(sent_count(&a), bad);
		check_bytes(b.mem, a.mem, 64 * bad);
		check_memory();
		reconnect();
	}
}

/* Such a request asks for no acknowledgement, yet it must end, and free its place. */
TEST(lone_unsignalled_requests_end_with_no_retransmission)
{
	a.qp_opts.signal_all = 0;
	a.connect.transport.adaptive = 1;
	new_pair(FER_QP_RC);
	for (uint32_t i = 0; i < 20; i++) {
		POST(a.qp, .op = FER_OP_WRITE, SGES(AT(a, i, 1)), REMOTE(b, i));
		sim_run(sim, SIM_MS);
		assert_int_equal(qp_info(a.qp).sends_posted, 0);
	}
	assert_int_equal(counted(&a, FER_COUNTER_RETRANSMITS), 0);
	check_bytes(b.mem, a.mem, 20);
}
