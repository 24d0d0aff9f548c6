/* SPDX-License-Identifier: BSD-3-Clause */
/* The simulator keeps to its own figures, as seen by raw QPs and the RoCE counters. */
#include "rig/rig.h"

enum {
	FRAME = 1226,
	ON_WIRE_NS = 100,
	FRAMES = 1000,
	ETHERTYPE = 0x88b5
};

static struct rig rig;
static struct end raw[3];

/* Every host can send one kind of frame to host 0, from the start of its memory. */
static void open_raw(const struct sim_opts *opts, const struct sim_node_opts *node)
{
	rig_open(&rig, opts);
	EACH(end, raw) {
		struct host *host = rig_add(&rig, node, 2 * FRAME);
		struct fer_qp_opts qp = host_qp_opts(host, FER_QP_RAW);

		qp.sq_depth = qp.rq_depth = FRAMES;
		qp.ethertype = ETHERTYPE;
		qp.signal_all = 0;
		*end = (struct end){host, new_qp_with(host, &qp), &rig.hosts[0]};
		sim_mac(0, host->mem);
		sim_mac(host->node, host->mem + 6);
		host->mem[12] = ETHERTYPE >> 8;
		host->mem[13] = ETHERTYPE & 0xff;
	}
	sim_run(rig.sim, 10 * SIM_S);
	for (unsigned int i = 0; i < FRAMES; i++)
		end_post_recv(&raw[0], FRAME, FRAME);
}

static void send_frames(unsigned int from, unsigned int count)
{
	while (count--)
		end_post(&raw[from], FER_OP_SEND, 0, 0, FRAME);
}

static unsigned int frames_received(void)
{
	unsigned int count = 0;
	struct fer_wc wc;

	sim_settle(rig.sim);
	while (fer_cq_poll(rig.hosts[0].cq, &wc, 1) == 1)
		count++;
	return count;
}

static void frames_take_the_time_that_ethernet_needs(void **state __rte_unused)
{
	struct sim_node_opts node;
	struct sim_opts opts;

	sim_opts_init(&opts);
	opts.poll_ns = 1;
	sim_node_opts_init(&node);
	node.tx_ring = 4;
	open_raw(&opts, &node);

	const uint64_t start = sim_now(rig.sim);

	send_frames(1, FRAMES);
	for (unsigned int i = 0; i < FRAMES; i++)
		await_status(rig.hosts[0].cq, FER_STATUS_SUCCESS);

	/* The switch stores and forwards, which costs one more frame time. */
	const uint64_t expected = opts.round_trip_ns / 2 + (FRAMES + 1) * ON_WIRE_NS;

	assert_in_range(sim_now(rig.sim) - start, expected, expected + 10);
	assert_int_not_equal(counted(&rig.hosts[1], FER_COUNTER_TX_FULL), 0);
	rig_close(&rig);
}

static void a_full_buffer_drops_the_excess(void **state __rte_unused)
{
	struct sim_opts opts;

	sim_opts_init(&opts);
	opts.buffer_bytes = 100 * FRAME;
	open_raw(&opts, NULL);
	send_frames(1, 400);
	send_frames(2, 400);

	const unsigned int received = frames_received();

	assert_in_range(received, 400 + 95, 400 + 100);
	assert_int_equal(sim_stats(rig.sim)->overflowed, 800 - received);
	assert_int_equal(sim_stats(rig.sim)->marked, 0);
	rig_close(&rig);
}

static void faults_strike_as_often_as_asked(void **state __rte_unused)
{
	open_raw(NULL, NULL);
	sim_set_faults(rig.sim, &(struct sim_faults){.loss = 0.5});
	send_frames(1, 600);
	assert_in_range(frames_received(), 250, 350);
	sim_set_faults(rig.sim, &(struct sim_faults){.duplicate = 1});
	send_frames(1, 50);
	assert_int_equal(frames_received(), 100);
	sim_set_faults(rig.sim, &(struct sim_faults){.max_frame = FRAME - 1});
	send_frames(1, 1);
	assert_int_equal(frames_received(), 0);
	sim_set_faults(rig.sim, &(struct sim_faults){.max_frame = FRAME, .corrupt = 1});
	send_frames(1, 1);
	assert_int_equal(frames_received(), 1);

	unsigned int flipped = 0;

	for (unsigned int i = 0; i < FRAME; i++)
		flipped += __builtin_popcount(rig.hosts[0].mem[FRAME + i] ^ rig.hosts[1].mem[i]);
	assert_int_equal(flipped, 1);
	rig_close(&rig);
}

static void a_partition_separates_only_its_sides(void **state __rte_unused)
{
	open_raw(NULL, NULL);
	sim_set_side(rig.sim, 1, 1);
	send_frames(1, 3);
	send_frames(2, 5);
	assert_int_equal(frames_received(), 5);
	sim_set_side(rig.sim, 1, 0);
	send_frames(1, 3);
	assert_int_equal(frames_received(), 3);
	rig_close(&rig);
}

static void reordering_and_marks_reach_the_stack(void **state __rte_unused)
{
	struct sim_opts opts;
	struct end ends[2];

	sim_opts_init(&opts);
	opts.ecn_min_bytes = opts.ecn_max_bytes = 0;
	opts.faults = (struct sim_faults){.reorder = 0.2, .reorder_ns = 20 * SIM_US};
	for (unsigned int ipv6 = 0; ipv6 < 2; ipv6++) {
		struct fer_connect_opts connect = connect_opts(1024);

		connect.path.peer = ipv6 ? sim_ip6(0) : sim_ip(0);
		rig_open(&rig, &opts);
		rig_add(&rig, NULL, 1 << 16);
		rig_add(&rig,
			&(struct sim_node_opts){1, 1, 4200, 512, 1024, .rate_mbps = 1000,
						.rx_burst = 64, .addresses = true},
			1 << 16);
		rig_pair(&rig.hosts[0], &rig.hosts[1], connect, ends);
		end_post(&ends[0], FER_OP_WRITE, 0, 0, 1 << 16);
		await_status(rig.hosts[0].cq, FER_STATUS_SUCCESS);
		assert_int_not_equal(counted(&rig.hosts[1], FER_COUNTER_OUT_OF_SEQUENCE), 0);
		assert_int_not_equal(counted(&rig.hosts[1], FER_COUNTER_ECN_MARKS), 0);
		assert_int_equal(counted(&rig.hosts[1], FER_COUNTER_DROP_MALFORMED), 0);
		assert_int_equal(counted(&rig.hosts[1], FER_COUNTER_DROP_ICRC), 0);
		rig_close(&rig);
	}
}

static void idle_time_is_skipped(void **state __rte_unused)
{
	open_raw(NULL, NULL);

	const uint64_t polls = counted(&rig.hosts[0], FER_COUNTER_IDLE_POLLS);

	sim_run(rig.sim, 3600 * SIM_S);
	assert_in_range(counted(&rig.hosts[0], FER_COUNTER_IDLE_POLLS) - polls, 1, 10000);
	rig_close(&rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_take_the_time_that_ethernet_needs),
		cmocka_unit_test(a_full_buffer_drops_the_excess),
		cmocka_unit_test(faults_strike_as_often_as_asked),
		cmocka_unit_test(a_partition_separates_only_its_sides),
		cmocka_unit_test(reordering_and_marks_reach_the_stack),
		cmocka_unit_test(idle_time_is_skipped),
	};

	sim_eal_init(128);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
