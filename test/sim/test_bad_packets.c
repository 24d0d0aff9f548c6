/* SPDX-License-Identifier: BSD-3-Clause */
/* Packets that have broken other stacks, and a flood of junk. */
#include <stdlib.h>

#include "rig/rig.h"

enum {
	MTU = 256,
	MEMORY = 4096,
	HEADERS = 14 + 20 + 8,
	ICRC = 4
};

static struct rig rig;
static struct end ends[2];
static struct host *const victim = &rig.hosts[1];
static uint8_t before[MEMORY];
static const uint8_t payload[MTU + 4] = {1, 2, 3};

static struct replies {
	unsigned int count;
	struct roce last;
} replies;

/* The real peer did not send what the test injects, so it is spared the replies. */
static bool intercept(void *arg __rte_unused, unsigned int from, uint8_t *frame, uint32_t length)
{
	struct roce packet;

	if (from != victim->node || roce_decode(frame, length, &packet))
		return true;
	replies = (struct replies){replies.count + 1, packet};
	return false;
}

static int set_up(void **state __rte_unused)
{
	struct fer_connect_opts opts = connect_opts(MTU);

	opts.transport.recovery = FER_RECOVERY_STANDARD;
	rig_open_pair(&rig, MEMORY, opts, ends);
	memcpy(before, victim->mem, MEMORY);
	replies.count = 0;
	sim_set_hook(rig.sim, intercept, NULL);
	return 0;
}

static int tear_down(void **state __rte_unused)
{
	rig_close(&rig);
	return 0;
}

static void expect_unharmed(void)
{
	assert_memory_equal(victim->mem, before, MEMORY);
	assert_int_equal(replies.count, 0);
	no_completion_yet(victim->cq);
	sim_set_hook(rig.sim, NULL, NULL);
	end_post(&ends[0], FER_OP_WRITE, 0, 0, MEMORY);
	await_status(ends[0].host->cq, FER_STATUS_SUCCESS);
}

static void packets_shorter_than_their_headers_are_dropped(void **state __rte_unused)
{
	uint8_t frame[FRAME_MAX];

	end_post_recv(&ends[1], 0, MEMORY);
	for (uint32_t opcode = 0; opcode < 256; opcode++) {
		const struct roce packet = forge_next(&ends[1], opcode);
		const size_t whole = roce_encode(&packet, frame);

		/* First cut off, and then with lengths and an ICRC that agree with the cut. */
		for (size_t size = 0; size < whole; size++)
			inject_frame(victim, frame, size);
		for (size_t size = whole - 1; size >= HEADERS + 12 + ICRC; size--) {
			roce_encode(&packet, frame);
			roce_seal(frame, size);
			inject_frame(victim, frame, size);
		}
	}
	assert_int_equal(counted(victim, FER_COUNTER_RX_PACKETS), 0);
	assert_int_not_equal(counted(victim, FER_COUNTER_DROP_MALFORMED), 0);
	expect_unharmed();
}

static void opcodes_that_rc_lacks_are_dropped(void **state __rte_unused)
{
	unsigned int count = 0;

	end_post_recv(&ends[1], 0, MEMORY);
	for (uint32_t opcode = FETCH_ADD + 1; opcode < 256; opcode++) {
		const struct roce packet = forge_next(&ends[1], opcode);

		if (opcode == SEND_LAST_INV || opcode == SEND_ONLY_INV || opcode == CNP)
			continue;
		inject(victim, packet);
		count++;
	}
	/* Those of selective repeat may also lack their headers. */
	assert_in_range(counted(victim, FER_COUNTER_DROP_MALFORMED), 0, 3);
	assert_int_equal(counted(victim, FER_COUNTER_DROP_OPCODE) +
				 counted(victim, FER_COUNTER_DROP_MALFORMED),
			 count);
	expect_unharmed();
}

static void a_write_cannot_carry_more_than_it_declared(void **state __rte_unused)
{
	static const struct {
		uint32_t declared;
		struct {
			uint32_t opcode, length;
		} packets[2];
	} cases[] = {
		{0, {{WRITE_ONLY, 4}}},
		{7, {{WRITE_ONLY, 8}}},
		{7, {{WRITE_ONLY_IMM, 8}}},
		{MTU + 4, {{WRITE_ONLY, MTU + 4}}},
		{MTU - 1, {{WRITE_FIRST, MTU}}},
		{MTU + 1, {{WRITE_FIRST, MTU}, {WRITE_LAST, 2}}},
		{MTU + 1, {{WRITE_FIRST, MTU}, {WRITE_LAST_IMM, MTU}}},
		{MTU + 1, {{WRITE_FIRST, MTU}, {WRITE_MIDDLE, MTU}}},
	};

	EACH(bad, cases) {
		rig_pair(&rig.hosts[0], victim, connect_opts(MTU), ends);
		end_post_recv(&ends[1], 0, 0);
		memcpy(victim->mem, before, MEMORY);
		for (unsigned int i = 0; i < 2 && bad->packets[i].length; i++) {
			struct roce packet = forge_next(&ends[1], bad->packets[i].opcode);

			packet.dma_length = bad->declared;
			packet.payload = payload;
			packet.length = bad->packets[i].length;
			inject(victim, packet);
		}
		assert_int_equal(replies.last.syndrome, AETH_INVALID);
		assert_int_equal(qp_why(ends[1].qp).cause, FER_COUNTER_BAD_LENGTH);
		assert_memory_equal(victim->mem + bad->declared, before + bad->declared,
				    MEMORY - bad->declared);
	}
}

static void an_empty_read_needs_no_region_first_or_replayed(void **state __rte_unused)
{
	struct roce read = forge_next(&ends[1], READ_REQUEST);

	read.rkey = FER_KEY_INVALID;
	read.addr = UINT64_MAX;
	for (unsigned int count = 1; count <= 3; count++) {
		inject(victim, read);
		assert_int_equal(replies.count, count);
		assert_int_equal(replies.last.opcode, READ_ONLY);
		assert_int_equal(replies.last.length, 0);
	}
}

static void more_reads_than_were_agreed_are_refused(void **state __rte_unused)
{
	struct roce read = forge_next(&ends[1], READ_REQUEST);
	const unsigned int agreed = qp_info(ends[1].qp).transport.reads_in;

	/* With nothing leaving, the READs pile up once the outbox is full. */
	sim_stall_tx(rig.sim, victim->node, true);
	read.dma_length = MEMORY;
	for (unsigned int count = 0; count < 2 * agreed; count++) {
		if (count == agreed)
			assert_int_equal(counted(victim, FER_COUNTER_TOO_MANY_READS), 0);
		inject(victim, read);
		read.psn = (read.psn + MEMORY / MTU) % PSN_SPACE;
	}
	sim_stall_tx(rig.sim, victim->node, false);
	sim_settle(rig.sim);
	assert_int_equal(replies.last.syndrome, AETH_INVALID);
	assert_int_equal(qp_why(ends[1].qp).cause, FER_COUNTER_TOO_MANY_READS);
}

/* A valid WRITE, but for the one field that says that it is something else. */
static void other_protocols_are_not_parsed_as_transport(void **state __rte_unused)
{
	static const struct {
		size_t offset;
		uint8_t bytes[2];
	} disguises[] = {
		{12, {0x08, 0x06}},	/* ARP */
		{12, {0x88, 0xcc}},	/* LLDP */
		{14 + 8, {64, 6}},	/* TCP */
		{14 + 6, {0x20, 0}},	/* A first fragment */
		{14 + 6, {0, 1}},	/* A later one */
		{14 + 20 + 2, {0, 67}}, /* DHCP */
		{14 + 20 + 2, {0, 68}},
	};
	struct roce write = forge_next(&ends[1], WRITE_ONLY);
	uint8_t frame[FRAME_MAX];

	write.udp_port = 4791;
	write.payload = payload;
	write.length = write.dma_length = MTU;
	EACH(disguise, disguises) {
		const size_t size = roce_encode(&write, frame);
		const uint8_t type[2] = {frame[12], frame[13]};

		memcpy(frame + disguise->offset, disguise->bytes, 2);
		if (!memcmp(frame + 12, type, 2))
			roce_seal(frame, size);
		inject_frame(victim, frame, size);
	}
	assert_int_equal(counted(victim, FER_COUNTER_RX_PACKETS), 0);
	expect_unharmed();
}

static size_t make_junk(struct dice *dice, uint8_t frame[FRAME_MAX])
{
	struct roce packet = forge_next(&ends[1], dice_below(dice, 256));
	const uint32_t kind = dice_below(dice, 4);

	if (kind == 0)
		packet.qpn = dice_below(dice, 2) ? 1 : packet.qpn ^ (1 + dice_below(dice, 0xffff));
	if (kind == 1)
		packet.from = sim_ip(2 + dice_below(dice, 60000));

	size_t size = roce_encode(&packet, frame);

	if (kind == 2)
		frame[size - 1] ^= 1;
	if (kind == 3) {
		size = 14 + dice_below(dice, 300);
		dice_fill(dice, frame + 14, size - 14);
	}
	return size;
}

static void a_flood_of_junk_costs_no_memory_and_stops_nothing(void **state __rte_unused)
{
	const uint64_t memory = dev_info(victim).memory_bytes;
	struct dice dice = {1};
	uint8_t frame[FRAME_MAX];
	unsigned int writes = 0;
	struct fer_wc wc;

	sim_set_hook(rig.sim, NULL, NULL);
	end_post(&ends[0], FER_OP_WRITE, 0, 0, MEMORY);
	/* More than the engine takes in a poll, so its RX ring stays full and real frames are lost.
	 */
	for (unsigned int step = 0; step < 4000; step++) {
		for (unsigned int i = 0; i < (step % 1000 >= 990 ? 800 : 80); i++)
			sim_inject(rig.sim, victim->node, frame, make_junk(&dice, frame), 0);
		sim_run(rig.sim, 250);
		if (fer_cq_poll(ends[0].host->cq, &wc, 1) == 1) {
			assert_int_equal(wc.status, FER_STATUS_SUCCESS);
			end_post(&ends[0], FER_OP_WRITE, 0, 0, MEMORY);
			writes++;
		}
	}
	assert_int_not_equal(sim_stats(rig.sim)->overflowed, 0);
	assert_in_range(writes, 20, 100);
	assert_int_equal(dev_info(victim).memory_bytes, memory);
	assert_memory_equal(victim->mem, ends[0].host->mem, MEMORY);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(packets_shorter_than_their_headers_are_dropped),
		TEST(opcodes_that_rc_lacks_are_dropped),
		TEST(a_write_cannot_carry_more_than_it_declared),
		TEST(an_empty_read_needs_no_region_first_or_replayed),
		TEST(more_reads_than_were_agreed_are_refused),
		TEST(other_protocols_are_not_parsed_as_transport),
		TEST(a_flood_of_junk_costs_no_memory_and_stops_nothing),
	};

	sim_eal_init(64);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
