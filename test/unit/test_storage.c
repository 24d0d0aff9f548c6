/* SPDX-License-Identifier: BSD-3-Clause */
/* Traffic as storage makes it: short mixed bursts, with no packet more than it needs. */
#include "unit.h"

enum {
	SLOT = 4 * MTU,
	SLOTS = MEMORY / SLOT
};

static void use_unsignalled_requests(void)
{
	a.qp_opts.signal_all = 0;
	a.connect.transport.adaptive = 1;
	new_pair(FER_QP_RC);
}

/*
 * A train of READ responses ended only its first READ, and the rest were asked for again. Recovery
 * hides such a fault from any test that only looks at the data.
 */
TEST(a_lossless_link_sees_no_recovery)
{
	static const uint8_t ops[] = {FER_OP_READ, FER_OP_WRITE, FER_OP_SEND};
	static const uint32_t lengths[] = {0, 16, 64, 300, MTU, MTU + 1, SLOT};
	static const enum fer_counter signs[] = {
		FER_COUNTER_RETRANSMITS, FER_COUNTER_DUPLICATES, FER_COUNTER_OUT_OF_SEQUENCE,
		FER_COUNTER_STALE_RESPONSES, FER_COUNTER_EARLY_RESENDS};
	uint64_t seed = 1;

	use_unsignalled_requests();
	for (int round = 0; round < 500; round++) {
		const uint32_t count = 1 + draw(&seed) % SLOTS;
		struct fer_send_wr wrs[SLOTS];
		struct fer_sge sges[SLOTS];
		uint32_t op = 0, length = 0;

		scramble();
		for (uint32_t i = 0; i < count; i++) {
			/* Half are like the one before, and so form runs and trains. */
			if (i == 0 || draw(&seed) % 2) {
				op = ops[draw(&seed) % RTE_DIM(ops)];
				length = lengths[draw(&seed) % RTE_DIM(lengths)];
			}
			sges[i] = AT(a, i * SLOT, length);
			wrs[i] = (struct fer_send_wr){.op = op,
						      .sge = &sges[i],
						      .num_sge = 1,
						      .flags = i + 1 == count ? FER_SEND_SIGNALED
									      : 0,
						      REMOTE(b, i * SLOT)};
			if (op == FER_OP_SEND)
				RECEIVE(b.qp, SGES(AT(b, i * SLOT, SLOT)));
		}
		assert_int_equal(fer_post_send(a.qp, wrs, count), count);
		success(a.cq);
		for (size_t i = 0; i < count; i++) {
			uint8_t *ours = a.mem + i * SLOT, *theirs = b.mem + i * SLOT;

			if (wrs[i].op == FER_OP_SEND)
				assert_int_equal(success(b.cq).length, sges[i].length);
			if (wrs[i].op == FER_OP_READ)
				check_bytes(ours, theirs, sges[i].length);
			else
				check_bytes(theirs, ours, sges[i].length);
		}
		check_memory();
	}
	EACH(sign, signs) {
		assert_int_equal(counted(&a, *sign), 0);
		assert_int_equal(counted(&b, *sign), 0);
	}
}

TEST(a_block_and_its_response_share_one_ack)
{
	a.connect.sq_psn = 1;
	use_unsignalled_requests();
	RECEIVE(b.qp, .id = 0);
	POST(a.qp, .op = FER_OP_WRITE, SGES(AT(a, 0, MTU)), REMOTE(b, 0));
	POST(a.qp, .op = FER_OP_SEND, .flags = FER_SEND_SIGNALED);
	success(a.cq);
	success(b.cq);
	sim_run(sim, SIM_MS);
	check_bytes(b.mem, a.mem, MTU);
	assert_false(sent(&a, 0)->ack_request);
	assert_true(sent(&a, 1)->ack_request);
	assert_int_equal(sent_count(&b), 1);
}

/* An invalidation waits for the requests before it, so the last of those must ask. */
TEST(the_last_packet_before_a_request_that_waits_has_ackreq)
{
	a.connect.sq_psn = 1;
	use_unsignalled_requests();
	wire.cut = true;
	POST(a.qp, .op = FER_OP_WRITE);
	POST(a.qp, .op = FER_OP_LOCAL_INV);
	sim_run(sim, 10 * SIM_US);
	assert_int_equal(sent_count(&a), 1);
	assert_true(sent(&a, 0)->ack_request);
}

TEST(an_acknowledged_request_leaves_no_timer_to_fire)
{
	use_unsignalled_requests();
	POST(a.qp, .op = FER_OP_WRITE, .flags = FER_SEND_SIGNALED);
	success(a.cq);
	mark();
	sim_run(sim, 100 * SIM_MS);
	assert_int_equal(counted(&a, FER_COUNTER_BUSY_POLLS), 0);
}

/* As a command with its data behind it. The long piece is copied late, with its checksum. */
TEST(a_packet_may_be_cut_anywhere_among_its_pieces)
{
	static const uint32_t tails[] = {0, 255, 256, 257, 258, 259, 700, MTU, 2 * MTU + 1};

	for (uint32_t head = 0; head < 70; head += head < 8 ? 1 : 31) {
		EACH(tail, tails) {
			scramble();
			POST(a.qp, .op = FER_OP_WRITE,
			     SGES(AT(a, SLOT, head), AT(a, 0, 3), AT(a, 2 * SLOT, *tail)),
			     REMOTE(b, 0));
			completion(a.cq, FER_STATUS_SUCCESS);
			check_bytes(b.mem, a.mem + SLOT, head);
			check_bytes(b.mem + head, a.mem, 3);
			check_bytes(b.mem + head + 3, a.mem + 2 * SLOT, *tail);
			check_memory();
		}
	}
	assert_int_equal(counted(&a, FER_COUNTER_RETRANSMITS), 0);
}

static uint64_t frames_in_one_poll(void)
{
	const uint64_t before = counted(&b, FER_COUNTER_RX_FRAMES);

	fer_engine_poll(fer_dev_engine(b.dev, 0));
	return counted(&b, FER_COUNTER_RX_FRAMES) - before;
}

/* With a raw QP, stray frames are traffic like any other, and not a flood to dig through. */
static void open_with_short_bursts(void)
{
	struct sim_node_opts opts;

	sim_node_opts_init(&opts);
	opts.rx_burst = 2;
	pair_close();
	pair_open(&opts);

	const struct fer_qp_opts raw = host_qp_opts(&b, FER_QP_RAW);

	new_qp_with(&b, &raw);
}

TEST(long_frames_do_not_count_towards_a_short_burst)
{
	static const uint8_t stray[4000];
	static const uint64_t bursts[] = {2, 4, 6, 4, 2, 2};

	open_with_short_bursts();
	sim_settle(sim);
	sim_pause(sim, 1, true);
	for (int i = 0; i < 20; i++)
		sim_inject(sim, 1, stray, i < 8 ? sizeof(stray) : 60, 0);
	sim_run(sim, 100 * SIM_US);
	for (size_t i = 0; i < RTE_DIM(bursts); i++)
		assert_int_equal(frames_in_one_poll(), bursts[i]);
	sim_pause(sim, 1, false);
}

TEST(acks_do_not_count_towards_a_short_burst)
{
	static const uint8_t stray[60];
	static const uint64_t bursts[] = {2, 3, 2};

	open_with_short_bursts();
	new_pair(FER_QP_RC);
	POST(b.qp, .op = FER_OP_WRITE, SGES(AT(b, 0, 8)), REMOTE(a, 0));
	sim_pause(sim, 1, true);
	frames_in_one_poll();
	sim_run(sim, 20 * SIM_US);
	for (int i = 0; i < 10; i++)
		sim_inject(sim, 1, stray, sizeof(stray), 0);
	sim_run(sim, 20 * SIM_US);
	for (size_t i = 0; i < RTE_DIM(bursts); i++)
		assert_int_equal(frames_in_one_poll(), bursts[i]);
	sim_pause(sim, 1, false);
	success(b.cq);
	check_bytes(a.mem, b.mem, 8);
}

TEST(short_bursts_grow_when_frames_keep_waiting)
{
	static const uint8_t stray[60];

	open_with_short_bursts();
	new_pair(FER_QP_RC);
	for (int round = 0; round < 2; round++) {
		sim_pause(sim, 1, true);
		for (int i = 0; i < 2 * UINT8_MAX; i++)
			sim_inject(sim, 1, stray, sizeof(stray), 0);
		POST(a.qp, .op = FER_OP_WRITE, SGES(AT(a, 0, 10 * MTU)), REMOTE(b, 0));
		sim_run(sim, 100 * SIM_US);
		for (int i = 0; i < UINT8_MAX; i++)
			assert_int_equal(frames_in_one_poll(), 2);
		for (uint64_t burst = 2; burst < 5; burst++)
			assert_int_equal(frames_in_one_poll(), burst);
		assert_int_equal(frames_in_one_poll(), 1);
		sim_pause(sim, 1, false);
		completion(a.cq, FER_STATUS_SUCCESS);
		check_bytes(b.mem, a.mem, 10 * MTU);
	}
}
