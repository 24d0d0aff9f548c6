/* SPDX-License-Identifier: BSD-3-Clause */
/* A link that checks ICRCs as it copies lets through exactly what the engine would. */
#include "link/store_trial.h"
#include "rig/rig.h"
#include "wire/crc.h"
#include "wire/fields.h"

enum {
	MTU = 1024,
	MEMORY = 4 * MTU,
	IP = 14,
	ICRC = 4
};

static struct rig rig;
static struct end ends[2];
static struct host *const victim = &rig.hosts[1];
static uint8_t before[MEMORY];

/* Posts a WRITE, and returns its frames in `wire` without delivering them. */
static void capture_write(bool ipv6, uint32_t length)
{
	struct fer_connect_opts opts = connect_opts(MTU);
	struct sim_node_opts node;

	sim_node_opts_init(&node);
	node.checks_icrc = true;
	rig_open(&rig, NULL);
	rig_add(&rig, &node, MEMORY);
	rig_add(&rig, &node, MEMORY);
	opts.transport.recovery = FER_RECOVERY_STANDARD;
	if (ipv6)
		opts.path.peer = sim_ip6(1);
	rig_pair(&rig.hosts[0], victim, opts, ends);
	memcpy(before, victim->mem, MEMORY);
	tap_start(ROCE_ONLY);
	wire.cut = true;
	end_post(&ends[0], FER_OP_WRITE, 0, 0, length);
	sim_settle(rig.sim);
	sim_pause(rig.sim, 0, true);
	mark_counters(victim);
}

static void a_flipped_bit_is_caught_anywhere(void **state __rte_unused)
{
	for (int ipv6 = 0; ipv6 <= 1; ipv6++) {
		capture_write(ipv6, MTU);

		struct frame frame = wire.log[0];
		const uint32_t payload = frame.length - ICRC - MTU;

		for (uint32_t at = payload - 16; at < frame.length; at++) {
			frame.bytes[at] ^= 1 << at % 8;
			inject_frame(victim, frame.bytes, frame.length);
			frame.bytes[at] ^= 1 << at % 8;
		}
		assert_int_equal(counted(victim, FER_COUNTER_DROP_ICRC), 16 + MTU + ICRC);
		assert_memory_equal(victim->mem, before, MEMORY);
		inject_frame(victim, frame.bytes, frame.length);
		assert_memory_equal(victim->mem, rig.hosts[0].mem, MTU);
		rig_close(&rig);
	}
}

static void one_bad_frame_of_a_train_is_caught(void **state __rte_unused)
{
	capture_write(false, MEMORY);
	wire.log[2].bytes[500] ^= 1;
	for (unsigned int i = 0; i < 4; i++)
		sim_inject(rig.sim, victim->node, wire.log[i].bytes, wire.log[i].length, 0);
	sim_settle(rig.sim);
	assert_int_equal(counted(victim, FER_COUNTER_DROP_ICRC), 1);
	assert_memory_equal(victim->mem, rig.hosts[0].mem, MEMORY / 2);
	assert_memory_equal(victim->mem + MEMORY / 2, before + MEMORY / 2, MEMORY / 2);
	rig_close(&rig);
}

static void a_trailer_is_not_taken_for_the_icrc(void **state __rte_unused)
{
	capture_write(false, MTU);

	struct frame frame = wire.log[0];
	const uint8_t *const ip = frame.bytes + IP;
	const uint16_t all = frame.length - IP;
	uint32_t crc;

	frame.bytes[500] ^= 1;
	icrc_compute_burst(&ip, &all, &crc, 1);
	put_le32(frame.bytes + frame.length, crc);
	inject_frame(victim, frame.bytes, frame.length + ICRC);
	assert_int_equal(counted(victim, FER_COUNTER_DROP_ICRC), 1);
	frame.bytes[500] ^= 1;
	inject_frame(victim, frame.bytes, frame.length + ICRC);
	assert_memory_equal(victim->mem, rig.hosts[0].mem, MTU);
	rig_close(&rig);
}

/* Runs a period in which each kind of store costs so much. Returns how many bursts streamed. */
static unsigned int streamed(struct store_trial *trial, uint64_t cached, uint64_t streaming)
{
	unsigned int count = 0;

	for (uint32_t i = 0; i < TRIAL_PERIOD; i++) {
		const bool streams = store_trial_streams(trial);
		const uint32_t kib = 16 << i % 3;

		count += streams;
		store_trial_end(trial, (streams ? streaming : cached) * kib, kib << 10);
	}
	return count;
}

static void stores_stream_only_while_that_is_clearly_faster(void **state __rte_unused)
{
	struct store_trial trial = {0};

	for (int i = 0; i < 10; i++)
		assert_int_equal(streamed(&trial, 140, 130), 1);
	assert_int_equal(streamed(&trial, 9000, 130), 1);
	for (int i = 0; i < 10; i++)
		streamed(&trial, 500, 190);
	assert_int_equal(streamed(&trial, 500, 9000), TRIAL_PERIOD - 1);
	streamed(&trial, 130, 140);
	assert_int_equal(streamed(&trial, 130, 140), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flipped_bit_is_caught_anywhere),
		cmocka_unit_test(one_bad_frame_of_a_train_is_caught),
		cmocka_unit_test(a_trailer_is_not_taken_for_the_icrc),
		cmocka_unit_test(stores_stream_only_while_that_is_clearly_faster),
	};

	sim_eal_init(64);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
