/* SPDX-License-Identifier: BSD-3-Clause */
/* Which frames the engines give the kernel, and what its floods cost. The test plays the kernel. */
#include <stdio.h>

#include "api/device.h"
#include "engine/kernel_path.h"
#include "rig/net_frames.h"

enum {
	ENGINES = 4,
	WRITE_SIZE = 64 << 10,
	OUTSTANDING = 8,
	FLOOD_FRAME = 4000,
	RATE_MBPS = 10000,
	POLL_NS = 250,
};

static const uint8_t our_mac[6] = {2, 0, 0, 0, 0, 1}, stranger_mac[6] = {2, 0, 0, 0, 9, 9};
static const uint8_t broadcast[6] = {255, 255, 255, 255, 255, 255};

static struct rig rig;
static struct host *const us = &rig.hosts[0], *const peer = &rig.hosts[1];
static struct kernel_path *path;

static void open_rig_with(const struct sim_node_opts *node, uint32_t poll_ns)
{
	struct sim_opts opts;

	sim_opts_init(&opts);
	opts.rate_mbps = RATE_MBPS;
	opts.poll_ns = poll_ns;
	rig_open(&rig, &opts);
	rig_add(&rig, node, WRITE_SIZE);
	rig_add(&rig, NULL, WRITE_SIZE);
	sim_run(rig.sim, 2 * SIM_S);
	mark_counters(us);
	path = kernel_path_create(&us->dev->shared, &us->dev->heap);
	us->dev->shared.kernel = path;
	net_share_with_kernel(us->dev->shared.net, true);
}

static void open_rig(uint32_t engines)
{
	struct sim_node_opts node;

	sim_node_opts_init(&node);
	node.engines = node.queues = engines;
	open_rig_with(&node, POLL_NS);
}

static int tear_down(void **state __rte_unused)
{
	us->dev->shared.kernel = NULL;
	kernel_path_destroy(path);
	rig_close(&rig);
	return 0;
}

/* An IPv4 UDP datagram for 10.0.0.1, in a frame of that length. */
static struct frame datagram(uint32_t length)
{
	struct frame frame = {0};

	append(&frame, our_mac, sizeof(our_mac));
	append(&frame, stranger_mac, sizeof(stranger_mac));
	APPEND(&frame, 8, 0, 0x45, 0, 0, 28, 0, 0, 0, 0, 64, 17, 0, 0, 10, 0, 9, 9, 10, 0, 0, 1);
	APPEND(&frame, 0, 53, 0, 53, 0, 8, 0, 0);
	frame.length = length;
	return frame;
}

/* Injects the frame. Returns how many copies the kernel gets. */
static unsigned int copies_of(struct frame frame)
{
	unsigned int count = 0;

	tap_start(ALL_FRAMES);
	inject_frame(us, frame.bytes, frame.length);
	for (unsigned int i = 0; i < path->engines; i++) {
		for (const struct frame_slot *slot; (slot = frame_ring_front(&path->to_kernel[i]));
		     count++) {
			assert_int_equal(slot->length, frame.length);
			assert_memory_equal(slot->bytes, frame.bytes, frame.length);
			frame_ring_pop(&path->to_kernel[i]);
		}
	}
	return count;
}

static void each_request_gets_one_answer_and_both_stacks_hear_replies(void **state __rte_unused)
{
	const struct party us4 = {our_mac, "10.0.0.1"}, them4 = {stranger_mac, "10.0.9.9"};
	const struct party us6 = {our_mac, "fd00::1"}, them6 = {stranger_mac, "fd00::99"};
	const struct {
		struct frame frame;
		bool ours;
	} cases[] = {
		{arp(1, them4, us4), true},
		{nd(SOLICIT, 0, them6, us6, "fd00::1"), true},
		{arp(1, them4, (struct party){broadcast, "10.0.0.77"}), false},
		{tagged(arp(1, them4, us4), 5), false},
		{nd(SOLICIT, 0, them6, us6, "fd00::77"), false},
		{echo(8, them4, us4, 100), false},
		{echo(128, them6, us6, 100), false},
	};
	struct fer_neighbour neighbours[2];

	open_rig(ENGINES);
	new_ah(us, ip(them4.ip));
	new_ah(us, ip(them6.ip));
	sim_settle(rig.sim);
	assert_int_equal(copies_of(arp(2, them4, us4)), 1);
	assert_int_equal(copies_of(nd(ADVERTISE, SOLICITED | OVERRIDE, them6, us6, them6.ip)), 1);
	assert_int_equal(fer_dev_neighbours(us->dev, neighbours, 2), 2);
	assert_memory_equal(neighbours[0].mac, stranger_mac, sizeof(stranger_mac));
	assert_memory_equal(neighbours[1].mac, stranger_mac, sizeof(stranger_mac));
	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		assert_int_equal(copies_of(cases[i].frame), !cases[i].ours);
		assert_int_equal(sent_count(us), cases[i].ours);
	}
}

static void the_kernel_and_a_raw_qp_on_another_engine_get_one_copy_each(void **state __rte_unused)
{
	const struct frame frames[] = {
		datagram(100),
		arp(1, (struct party){stranger_mac, "10.0.9.9"},
		    (struct party){broadcast, "10.0.0.77"}),
	};

	open_rig(ENGINES);
	us->engine = fer_dev_engine(us->dev, 2);
	us->cq = new_cq(us, 8);

	const struct fer_qp_opts opts = host_qp_opts(us, FER_QP_RAW);
	struct fer_qp *raw = new_qp_with(us, &opts);

	for (size_t i = 0; i < RTE_DIM(frames); i++) {
		RECEIVE(raw, SGES(AT(*us, 0, 100)));
		assert_int_equal(copies_of(frames[i]), 1);
		assert_int_equal(success(us->cq).length, frames[i].length);
	}
	assert_int_equal(counted(us, FER_COUNTER_HANDOFFS), RTE_DIM(frames));
	assert_int_equal(counted(us, FER_COUNTER_DROP_NOT_OURS), 0);
}

static bool kernel_sends(uint32_t length)
{
	struct frame_slot *slot = frame_ring_back(&path->from_kernel);

	if (!slot)
		return false;
	memset(slot->bytes, 0xaa, length);
	/* For the peer, which has no use for it. */
	sim_mac(peer->node, slot->bytes);
	slot->length = length;
	frame_ring_push(&path->from_kernel);
	return true;
}

static void a_short_frame_is_padded_and_a_long_one_dropped(void **state __rte_unused)
{
	static const uint8_t zeros[18];

	open_rig(1);
	kernel_sends(100);
	sim_settle(rig.sim);
	tap_start(ALL_FRAMES);
	kernel_sends(path->max_frame + 1);
	kernel_sends(42);
	sim_settle(rig.sim);
	assert_int_equal(wire.count, 1);
	assert_int_equal(wire.log[0].length, 60);
	assert_memory_equal(wire.log[0].bytes + 42, zeros, sizeof(zeros));
	assert_int_equal(counted(us, FER_COUNTER_DROP_KERNEL), 1);
}

static void flood_out(void)
{
	while (kernel_sends(FLOOD_FRAME))
		continue;
}

/* A frame in each poll, for a kernel that never reads. */
static void flood_in(void)
{
	const struct frame frame = datagram(64);

	sim_inject(rig.sim, us->node, frame.bytes, frame.length, 0);
}

#define TRIAL (30 * SIM_MS)

static uint64_t percent_of_link(uint64_t bytes)
{
	return 100 * bytes * CHAR_BIT / (RATE_MBPS * (TRIAL / SIM_US));
}

/* The share of the link that WRITEs get during a flood. */
static uint64_t write_during(const struct end *end, void (*flood)(void))
{
	const uint64_t until = sim_now(rig.sim) + TRIAL;
	uint64_t done = 0;
	struct fer_wc wc;

	mark_counters(us);
	for (unsigned int i = 0; i < OUTSTANDING; i++)
		end_post(end, FER_OP_WRITE, 0, 0, WRITE_SIZE);
	do {
		flood();
		for (; fer_cq_poll(end->host->cq, &wc, 1) == 1; done++) {
			assert_int_equal(wc.status, FER_STATUS_SUCCESS);
			end_post(end, FER_OP_WRITE, 0, 0, WRITE_SIZE);
		}
	} while (sim_step(rig.sim, until));
	return percent_of_link(done * WRITE_SIZE);
}

static void a_flood_from_the_kernel_shares_the_link(void **state __rte_unused)
{
	struct end ends[2];

	open_rig(1);
	rig_pair(us, peer, connect_opts(4096), ends);
	assert_in_range(write_during(&ends[0], flood_out), 40, 60);
	assert_in_range(percent_of_link(counted(us, FER_COUNTER_FROM_KERNEL) * FLOOD_FRAME), 40,
			60);

	/* Once the QPs rest, it has all of it. */
	sim_run(rig.sim, TRIAL);
	mark_counters(us);
	flood_out();
	for (const uint64_t until = sim_now(rig.sim) + TRIAL; sim_step(rig.sim, until);)
		flood_out();
	assert_true(percent_of_link(counted(us, FER_COUNTER_FROM_KERNEL) * FLOOD_FRAME) > 90);
}

static void a_flood_for_a_stuck_kernel_is_dropped(void **state __rte_unused)
{
	const struct party us4 = {our_mac, "10.0.0.1"}, them4 = {stranger_mac, "10.0.9.9"};
	const struct frame request = arp(1, them4, us4);
	struct end ends[2];

	open_rig(1);
	rig_pair(us, peer, connect_opts(4096), ends);
	assert_true(write_during(&ends[1], flood_in) > 90);
	assert_true(counted(us, FER_COUNTER_DROP_KERNEL) > 1000);
	assert_int_equal(counted(us, FER_COUNTER_NO_MBUFS), 0);

	sim_settle(rig.sim);
	tap_start(ALL_FRAMES);
	inject_frame(us, request.bytes, request.length);
	assert_int_equal(sent_count(us), 1);
}

enum {
	SLOW_MBPS = RATE_MBPS / 2,
};

static struct {
	uint32_t frame, mbps;
	bool to_roce_port;
	uint64_t next_ps;
} steady;

static void flood_steadily(void)
{
	struct frame frame = datagram(steady.frame);
	const uint64_t now = sim_now(rig.sim);

	if (steady.to_roce_port)
		put_be16(frame.bytes + ETH_SIZE + IPV4_SIZE + 2, ROCE_PORT);
	for (; steady.next_ps / 1000 < now + SIM_MS / 10;
	     steady.next_ps += 1000 * SIM_US * steady.frame * CHAR_BIT / steady.mbps)
		sim_inject(rig.sim, us->node, frame.bytes, frame.length,
			   RTE_MAX(steady.next_ps / 1000, now) - now);
}

/* The share of the link that incoming WRITEs get. */
static uint64_t write_against(const struct sim_node_opts *node, uint32_t poll_ns, uint32_t frame,
			      uint32_t mbps)
{
	struct end ends[2];

	open_rig_with(node, poll_ns);
	rig_pair(us, peer, connect_opts(4096), ends);
	steady.frame = frame;
	steady.mbps = mbps;
	steady.next_ps = 1000 * sim_now(rig.sim);
	return write_during(&ends[1], flood_steadily);
}

static void a_flood_that_fills_the_rx_ring_draws_no_cnp(void **state __rte_unused)
{
	struct sim_node_opts node;

	sim_node_opts_init(&node);
	node.rx_mbps = SLOW_MBPS;

	const uint64_t kept = write_against(&node, POLL_NS, 1000, SLOW_MBPS + SLOW_MBPS / 10) *
			      RATE_MBPS / SLOW_MBPS;

	printf("WRITEs keep %lu%% of the engine\n", kept);
	assert_true(kept > 25);
	assert_int_not_equal(sim_stats(rig.sim)->overflowed, 0);
	assert_int_equal(counted(us, FER_COUNTER_CNP_SENT), 0);
}

static void with_a_side_queue_no_flood_takes_the_engine(void **state)
{
	static const uint32_t frames[] = {64, 1000, FLOOD_FRAME}, percents[] = {110, 200, 400};
	struct sim_node_opts node;

	sim_node_opts_init(&node);
	node.rx_mbps = SLOW_MBPS;
	node.side_queue = true;
	for (size_t i = 0; i < RTE_DIM(frames) * RTE_DIM(percents); i++) {
		const uint32_t frame = frames[i / RTE_DIM(percents)],
			       percent = percents[i % RTE_DIM(percents)];

		if (i)
			tear_down(state);

		const uint64_t kept =
			write_against(&node, POLL_NS, frame, SLOW_MBPS * percent / 100) *
			RATE_MBPS / SLOW_MBPS;

		printf("%u B at %u%%: WRITEs keep %lu%% of the engine\n", frame, percent, kept);
		assert_true(kept > 70);
		assert_int_equal(counted(us, FER_COUNTER_OUT_OF_SEQUENCE), 0);
		assert_int_not_equal(counted(us, FER_COUNTER_TO_KERNEL), 0);
	}
}

/* As on a reactor that has other work: a flood of 19 million frames a second, 390 for each poll. */
static void an_engine_that_is_polled_seldom_digs_through_a_flood(void **state)
{
	enum {
		USUAL,
		TO_ROCE_PORT,
		RULES_MISS,
		CASES
	};
	struct sim_node_opts node;

	sim_node_opts_init(&node);
	node.rx_burst = 16;
	for (int which = 0; which < CASES; which++) {
		if (which)
			tear_down(state);
		steady.to_roce_port = which == TO_ROCE_PORT;
		node.side_queue = node.rules_miss = which == RULES_MISS;

		const uint64_t kept = write_against(&node, 20 * SIM_US, 64, RATE_MBPS);

		printf("WRITEs keep %lu%% of the link\n", kept);
		assert_true(kept > 90);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
#define TEST(name) cmocka_unit_test_teardown(name, tear_down)
		TEST(each_request_gets_one_answer_and_both_stacks_hear_replies),
		TEST(the_kernel_and_a_raw_qp_on_another_engine_get_one_copy_each),
		TEST(a_short_frame_is_padded_and_a_long_one_dropped),
		TEST(a_flood_from_the_kernel_shares_the_link),
		TEST(a_flood_for_a_stuck_kernel_is_dropped),
		TEST(a_flood_that_fills_the_rx_ring_draws_no_cnp),
		TEST(with_a_side_queue_no_flood_takes_the_engine),
		TEST(an_engine_that_is_polled_seldom_digs_through_a_flood),
	};

	sim_eal_init(256);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
