/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The example NVMe-oF target let a stalled write land on top of a later one that it had
 * acknowledged. These stall a write in every place where it can wait.
 */
#include <string.h>

#include "kernel.h"

static const unsigned int both_hosts[] = {1, 2};
static uint8_t model[DISK_BYTES];

/* A second controller. From host 1 it is a reconnection, and from host 2 another path. */
static struct session new_admin, new_io;

static void begin(unsigned int node)
{
	attach(0);
	session_admin(&new_admin, node, NQN, 0);
	session_io(&new_io, &new_admin, 2);
	memset(model, 0, sizeof(model));
}

static void end(uint32_t nsid)
{
	expect_disk(nsid, model);
	for (unsigned int lba = 0; lba < DISK_BLOCKS; lba += 256) {
		memset(new_io.host->mem + lba * 512, 0, MAX_TRANSFER);
		expect(&new_io, blocks(&new_io, NVME_WRITE, nsid, lba, 256), NVME_SUCCESS);
	}
	session_close(&new_io);
	session_close(&new_admin);
	detach();
	bench_run(SIM_MS);
}

struct range {
	uint32_t lba, count;
};

/* The model takes writes in the order of these calls. Each has data of its own. */
static struct nvme_command write_of(const struct session *session, uint32_t nsid,
				    struct range range, uint32_t flags)
{
	static struct dice dice;
	static unsigned int made;
	struct nvme_command command = blocks(session, NVME_WRITE, nsid, range.lba, range.count);

	command.io.control |= flags;
	command.sgl.address = (1 + made++ % 12) * MAX_TRANSFER;

	uint8_t *data = session->host->mem + command.sgl.address;

	dice_fill(&dice, data, range.count * 512);
	memcpy(model + range.lba * 512, data, range.count * 512);
	return command;
}

static void submit(struct session *session, struct nvme_command command)
{
	session_send(session, command, sizeof(command));
	bench_run(SIM_MS);
}

/* An old write and a later one. Block 256 starts the second 128 KiB. */
static const struct range pairs[][2] = {
	{{0, 1}, {0, 1}},      {{8, 256}, {8, 256}}, {{0, 256}, {100, 7}},   {{100, 7}, {0, 256}},
	{{250, 12}, {261, 9}}, {{256, 8}, {1, 256}}, {{200, 100}, {255, 1}}, {{8, 8}, {16, 8}},
};

static void a_write_that_is_stalled_in_the_disk_lands_first(void **state __rte_unused)
{
	EACH(node, both_hosts) {
		for (unsigned int i = 0; i < RTE_DIM(pairs); i++) {
			begin(*node);
			stall(&io, write_of(&io, IMAGE, pairs[i][0], 0));
			submit(&new_io, write_of(&new_io, IMAGE, pairs[i][1], 0));
			end_stall(false);
			assert_int_equal(session_wait(&new_io), NVME_SUCCESS);
			assert_int_equal(session_wait(&io), NVME_SUCCESS);
			end(IMAGE);
		}
	}
}

/* The write is not cancelled with its queue, and the host may have gone on to newer data. */
static void so_does_one_whose_queue_has_closed(void **state __rte_unused)
{
	EACH(node, both_hosts) {
		begin(*node);
		stall(&io, write_of(&io, IMAGE, (struct range){0, 16}, 0));
		detach();
		attach(0);
		submit(&new_io,
		       write_of(&new_io, IMAGE, (struct range){4, 4}, NVME_FORCE_UNIT_ACCESS));
		submit(&io, write_of(&io, IMAGE, (struct range){6, 4}, NVME_FORCE_UNIT_ACCESS));
		end_stall(false);
		assert_int_equal(session_wait(&new_io), NVME_SUCCESS);
		assert_int_equal(session_wait(&io), NVME_SUCCESS);
		end(IMAGE);
	}
}

static void other_blocks_do_not_wait_for_it(void **state __rte_unused)
{
	begin(2);
	stall(&io, write_of(&io, IMAGE, (struct range){8, 8}, 0));
	expect(&new_io, write_of(&new_io, IMAGE, (struct range){0, 8}, 0), NVME_SUCCESS);
	expect(&new_io, write_of(&new_io, IMAGE, (struct range){16, 8}, 0), NVME_SUCCESS);
	expect(&new_io, blocks(&new_io, NVME_WRITE, RAM, 8, 8), NVME_SUCCESS);
	end_stall(false);
	assert_int_equal(session_wait(&io), NVME_SUCCESS);
	end(IMAGE);
}

static void a_write_whose_data_is_late_keeps_off_newer_blocks(void **state __rte_unused)
{
	for (unsigned int i = 0; i < 4 * RTE_DIM(pairs); i++) {
		const uint32_t nsid = disks[i % 2];
		const struct range *pair = pairs[i / 4];

		begin(both_hosts[i / 2 % 2]);
		freeze(&io);
		submit(&io, write_of(&io, nsid, pair[0], 0));
		expect(&new_io, write_of(&new_io, nsid, pair[1], NVME_FORCE_UNIT_ACCESS),
		       NVME_SUCCESS);
		thaw();
		assert_int_equal(session_wait(&io), NVME_SUCCESS);
		end(nsid);
	}
}

static void so_does_one_that_waits_for_a_buffer(void **state __rte_unused)
{
	EACH(nsid, disks) {
		begin(2);
		freeze(&io);
		for (unsigned int i = 0; i < SLOTS - 2; i++)
			submit(&io, blocks(&io, NVME_READ, IMAGE, 0, 16));
		submit(&io, write_of(&io, *nsid, (struct range){0, 64}, 0));
		expect(&new_io, write_of(&new_io, *nsid, (struct range){3, 1}, 0), NVME_SUCCESS);
		expect(&new_io, write_of(&new_io, *nsid, (struct range){9, 30}, 0), NVME_SUCCESS);
		thaw();
		for (unsigned int i = 0; i < SLOTS - 1; i++)
			assert_int_equal(session_wait(&io), NVME_SUCCESS);
		end(*nsid);
	}
}

/* The later write has not been acknowledged, and may yet fail: then the old one must be whole. */
static void late_data_waits_for_the_fate_of_a_later_write(void **state __rte_unused)
{
	for (unsigned int fails = 0; fails < 2; fails++) {
		static uint8_t old[DISK_BYTES];

		begin(2);
		freeze(&io);
		submit(&io, write_of(&io, IMAGE, (struct range){0, 32}, 0));
		memcpy(old, model, sizeof(old));
		stall(&new_io, write_of(&new_io, IMAGE, (struct range){8, 8}, 0));
		thaw();
		bench_run(SIM_S);
		end_stall(fails);
		assert_int_equal(session_wait(&new_io), fails ? NVME_WRITE_FAULT : NVME_SUCCESS);
		assert_int_equal(session_wait(&io), NVME_SUCCESS);
		if (fails)
			memcpy(model, old, sizeof(old));
		end(IMAGE);
	}
}

/* FUA promises that its blocks are durable, and what replaced them is only in the cache. */
static void a_superseded_fua_write_syncs_the_newer_data(void **state __rte_unused)
{
	for (uint32_t count = 8; count <= 16; count += 8) {
		begin(2);
		freeze(&io);
		submit(&io, write_of(&io, IMAGE, (struct range){0, count}, NVME_FORCE_UNIT_ACCESS));
		expect(&new_io, write_of(&new_io, IMAGE, (struct range){0, 8}, 0), NVME_SUCCESS);
		kernel.syncs = 0;
		thaw();
		assert_int_equal(session_wait(&io), NVME_SUCCESS);
		assert_int_equal(kernel.syncs, 1);
		end(IMAGE);
	}
}

static struct {
	uint8_t frame[1024];
	uint32_t length;
	bool cut;
	unsigned int probes;
} network;

/* While host 1 is cut off, its first command stays in the network and the rest is lost. */
static bool watch_network(void *arg __rte_unused, unsigned int from, uint8_t *frame,
			  uint32_t length)
{
	struct roce packet;

	network.probes +=
		from == 0 && !roce_decode(frame, length, &packet) && packet.opcode == WRITE_ONLY;
	if (from != 1 || !network.cut)
		return true;
	if (!network.length && length <= sizeof(network.frame)) {
		memcpy(network.frame, frame, length);
		network.length = length;
	}
	return false;
}

/* It writes the first block. */
static void send_in_capsule(struct session *session, uint32_t nsid, uint8_t value)
{
	memset(session->host->mem, value, 512);
	session_send(session, in_capsule(nsid, 0, 1), sizeof(struct nvme_command) + 512);
}

/* The host closes the queue to give the command up, and the target does not hear of that. */
static void abandon_write_in_network(uint32_t nsid)
{
	memset(&network, 0, sizeof(network));
	sim_set_hook(bench.rig.sim, watch_network, NULL);
	network.cut = true;
	send_in_capsule(&io, nsid, 0xee);
	bench_run(SIM_MS);
	session_close(&io);
	bench_run(SIM_MS);
	network.cut = false;
}

static void deliver_abandoned_write(void)
{
	const uint64_t before = bench.target->workers[0]->writes.commands +
				bench.target->workers[1]->writes.commands;

	sim_inject(bench.rig.sim, 0, network.frame, network.length, 0);
	bench_run(SIM_MS);
	assert_int_equal(bench.target->workers[0]->writes.commands +
				 bench.target->workers[1]->writes.commands,
			 before + 1);
}

/* The later write comes by a reconnection, another path, or another queue of the controller. */
static void a_command_that_is_late_itself_does_not_land(void **state __rte_unused)
{
	for (unsigned int i = 0; i < 6; i++) {
		const uint32_t nsid = disks[i % 2];
		struct session later;

		begin(2);
		abandon_write_in_network(nsid);
		if (i / 2 == 0) {
			session_close(&new_io);
			session_close(&new_admin);
			session_admin(&new_admin, 1, NQN, 0);
			session_io(&new_io, &new_admin, 2);
		}
		session_io(&later, i / 2 == 2 ? &admin : &new_admin, 3);
		expect(&later, write_of(&later, nsid, (struct range){0, 8}, NVME_FORCE_UNIT_ACCESS),
		       NVME_SUCCESS);
		session_close(&later);
		deliver_abandoned_write();
		bench_run(10 * SIM_S);
		session_io(&io, &admin, 1);
		end(nsid);
	}
}

static void nor_does_it_replace_a_write_that_awaits_its_data(void **state __rte_unused)
{
	EACH(nsid, disks) {
		begin(2);
		abandon_write_in_network(*nsid);
		sim_set_hook(bench.rig.sim, NULL, NULL);
		session_send(&new_io, write_of(&new_io, *nsid, (struct range){0, 8}, 0),
			     sizeof(struct nvme_command));
		bench_run(2 * SIM_US);
		sim_pause(bench.rig.sim, 2, true);
		bench_run(SIM_MS);
		deliver_abandoned_write();
		sim_pause(bench.rig.sim, 2, false);
		assert_int_equal(session_wait(&new_io), NVME_SUCCESS);
		bench_run(10 * SIM_S);
		session_io(&io, &admin, 1);
		end(*nsid);
	}
}

static void only_a_change_of_queue_costs_a_round_trip(void **state __rte_unused)
{
	EACH(nsid, disks) {
		begin(2);
		memset(&network, 0, sizeof(network));
		sim_set_hook(bench.rig.sim, watch_network, NULL);
		for (uint8_t i = 0; i < 40; i++) {
			struct session *session = i / 10 % 2 ? &new_io : &io;

			send_in_capsule(session, *nsid, i);
			assert_int_equal(session_wait(session), NVME_SUCCESS);
			memset(model, i, 512);
			expect_disk(*nsid, model);
		}
		assert_in_range(network.probes, 3, 4);
		end(*nsid);
	}
}

static void random_stalls_leave_the_order_of_arrival(void **state __rte_unused)
{
	uint64_t seed = 3;

	for (unsigned int round = 0; round < 60; round++) {
		const uint32_t nsid = disks[round % 3 != 0];
		struct session third, *const sessions[] = {&io, &new_io, &third};
		unsigned int sent[RTE_DIM(sessions)] = {0};

		begin(2);
		session_io(&third, &admin, 3);
		for (unsigned int i = 0; i < 12; i++) {
			const unsigned int who = draw(&seed) % RTE_DIM(sessions);
			const struct range range = {200 + draw(&seed) % 100, 1 + draw(&seed) % 60};

			if (draw(&seed) % 3 == 0)
				freeze(sessions[who]);
			kernel.stalls = draw(&seed) % 3 == 0;
			submit(sessions[who], write_of(sessions[who], nsid, range,
						       i % 4 ? 0 : NVME_FORCE_UNIT_ACCESS));
			sent[who]++;
			if (draw(&seed) % 4 == 0)
				thaw();
			if (draw(&seed) % 4 == 0)
				end_stall(false);
		}
		thaw();
		end_stall(false);
		for (unsigned int who = 0; who < RTE_DIM(sessions); who++)
			while (sent[who]--)
				assert_int_equal(session_wait(sessions[who]), NVME_SUCCESS);
		session_close(&third);
		end(nsid);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_write_that_is_stalled_in_the_disk_lands_first),
		TEST(so_does_one_whose_queue_has_closed),
		TEST(other_blocks_do_not_wait_for_it),
		TEST(a_write_whose_data_is_late_keeps_off_newer_blocks),
		TEST(so_does_one_that_waits_for_a_buffer),
		TEST(late_data_waits_for_the_fate_of_a_later_write),
		TEST(a_superseded_fua_write_syncs_the_newer_data),
		TEST(a_command_that_is_late_itself_does_not_land),
		TEST(nor_does_it_replace_a_write_that_awaits_its_data),
		TEST(only_a_change_of_queue_costs_a_round_trip),
		TEST(random_stalls_leave_the_order_of_arrival),
	};

	sim_eal_init(192);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
