/* SPDX-License-Identifier: BSD-3-Clause */
/* The example NVMe-oF target's protected namespaces. The file's format is spelt out again here. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <isa-l/crc.h>
#include <rte_byteorder.h>

#include "kernel.h"

enum {
	BLOCK = 512,
	EXTENDED = 520,
	CHECK_ALL = NVME_CHECK_GUARD | NVME_CHECK_APP_TAG | NVME_CHECK_REF_TAG,
	APP_TAG = 0x1234,
	FILE_PAGES = (DISK_BLOCKS + 6) / 7,
	LABEL_AT = FILE_PAGES * 4096,
};

static const uint32_t protected_disks[] = {PROTECTED_RAM, PROTECTED_IMAGE};
static char path[64];
static int fd;

static int set_up(void **state)
{
	snprintf(path, sizeof(path), "/tmp/ferrule-protected-%d", getpid());
	assert_true(image_create(path, DISK_BYTES));
	fd = open(path, O_RDWR);
	bench.protected_image = path;
	bench_open(state);
	attach(0);
	return 0;
}

static int tear_down(void **state)
{
	close(fd);
	unlink(path);
	detach();
	return bench_close(state);
}

static off_t place_of(uint32_t lba)
{
	return (off_t)(lba / 7) * 4096 + (off_t)(lba % 7) * 528;
}

/* Its data is at `at` in the host's memory, with tuples unless `flags` has PRACT. */
static struct nvme_command command_at(uint8_t opcode, uint32_t nsid, uint32_t lba, uint32_t count,
				      uint32_t flags, uint32_t at)
{
	struct nvme_command command =
		keyed(&io, opcode, nsid, at, count * (flags & NVME_PRACT ? BLOCK : EXTENDED));

	command.io.lba = command.io.ref_tag = lba;
	command.io.control = (count - 1) | flags;
	command.io.app_tag = APP_TAG;
	command.io.app_tag_mask = UINT16_MAX;
	return command;
}

static uint16_t run(uint8_t opcode, uint32_t nsid, uint32_t lba, uint32_t count, uint32_t flags)
{
	return session_run(&io, command_at(opcode, nsid, lba, count, flags, 0));
}

static void add_tuple(uint8_t *block, uint32_t lba)
{
	const rte_be64_t tuple = rte_cpu_to_be_64((uint64_t)crc16_t10dif(0, block, BLOCK) << 48 |
						  (uint64_t)APP_TAG << 32 | lba);

	memcpy(block + BLOCK, &tuple, sizeof(tuple));
}

static void transfers_agree_with_a_model(void **state __rte_unused)
{
	static uint8_t model[DISK_BLOCKS][EXTENDED];
	struct dice dice = {1};

	EACH(nsid, protected_disks) {
		for (uint32_t lba = 0; lba < DISK_BLOCKS; lba++)
			memset((uint8_t *)memset(model[lba], 0, BLOCK) + BLOCK, 0xff, 8);
		for (int i = 0; i < 400; i++) {
			const uint32_t count = 1 + dice_below(&dice, i % 8 ? 16 : 256);
			const uint32_t lba = i < 4 ? i % 2 * (DISK_BLOCKS - count)
						   : dice_below(&dice, DISK_BLOCKS - count);
			const uint32_t flags = CHECK_ALL | (dice_below(&dice, 2) ? NVME_PRACT : 0);
			const size_t size = flags & NVME_PRACT ? BLOCK : EXTENDED;
			const bool writes = dice_below(&dice, 2);

			for (uint32_t j = 0; j < count && writes; j++) {
				dice_fill(&dice, model[lba + j], BLOCK);
				add_tuple(model[lba + j], lba + j);
				memcpy(memory + j * size, model[lba + j], size);
			}
			assert_int_equal(
				run(writes ? NVME_WRITE : NVME_READ, *nsid, lba, count, flags), 0);
			for (uint32_t j = 0; j < count; j++)
				assert_memory_equal(memory + j * size, model[lba + j], size);
		}
	}

	/* Each block shares a page with its tuple, and nothing else reaches the file. */
	static uint8_t wanted[LABEL_AT], found[LABEL_AT];

	for (uint32_t lba = 0; lba < DISK_BLOCKS; lba++)
		if (model[lba][BLOCK + 2] != 0xff)
			((uint8_t *)memcpy(wanted + place_of(lba), model[lba],
					   EXTENDED))[EXTENDED] = 1;
	assert_int_equal(pread(fd, found, sizeof(found), 0), sizeof(found));
	assert_memory_equal(found, wanted, sizeof(found));
}

static void it_is_described_as_type_1_with_extended_blocks(void **state __rte_unused)
{
	expect(&admin, identify(NVME_ID_NAMESPACE, PROTECTED_IMAGE), NVME_SUCCESS);
	assert_memory_equal(memory + 26, "\x10\x01\x11\x01", 4);
	assert_memory_equal(memory + 128, "\x08\x00\x09", 3);
	expect(&admin, identify(NVME_ID_NAMESPACE, IMAGE), NVME_SUCCESS);
	assert_memory_equal(memory + 26, "\0\0\0\0", 4);
	expect(&admin, identify(NVME_ID_CONTROLLER, 0), NVME_SUCCESS);
	assert_memory_equal(memory + 1792, "\4\0\0", 4); /* Capsules have no room for data. */
	expect(&io, in_capsule(PROTECTED_RAM, 0, 1), NVME_SGL_TYPE_INVALID);
	expect(&io, blocks(&io, NVME_READ, PROTECTED_RAM, 0, 1), NVME_SGL_LENGTH_INVALID);

	struct nvme_command shifted = command_at(NVME_WRITE, PROTECTED_RAM, 5, 1, CHECK_ALL, 0);

	shifted.io.ref_tag++;
	expect(&io, shifted, NVME_INVALID_PROTECTION);
	assert_true(io.last.status >> 1 & NVME_DO_NOT_RETRY);
}

static void flip(off_t at)
{
	uint8_t byte;

	assert_int_equal(pread(fd, &byte, 1, at), 1);
	byte ^= 4;
	assert_int_equal(pwrite(fd, &byte, 1, at), 1);
}

static const struct {
	uint32_t at, check;
	uint16_t status;
} faults[] = {
	{100, NVME_CHECK_GUARD, NVME_GUARD_ERROR},
	{BLOCK, NVME_CHECK_GUARD, NVME_GUARD_ERROR},
	{BLOCK + 3, NVME_CHECK_APP_TAG, NVME_APP_TAG_ERROR},
	{BLOCK + 7, NVME_CHECK_REF_TAG, NVME_REF_TAG_ERROR},
};

static void damage_on_the_disk_is_named_and_never_sent(void **state __rte_unused)
{
	static const uint8_t zeros[20 * EXTENDED];
	uint8_t slot[528];

	assert_int_equal(run(NVME_WRITE, PROTECTED_IMAGE, 10, 20, NVME_PRACT), 0);
	EACH(fault, faults) {
		flip(place_of(29) + fault->at);
		memset(memory, 0, sizeof(zeros));
		assert_int_equal(run(NVME_READ, PROTECTED_IMAGE, 10, 20, CHECK_ALL), fault->status);
		assert_int_equal(run(NVME_READ, PROTECTED_IMAGE, 10, 20, CHECK_ALL | NVME_PRACT),
				 fault->status);
		assert_memory_equal(memory, zeros, sizeof(zeros));
		assert_int_equal(run(NVME_READ, PROTECTED_IMAGE, 10, 20, CHECK_ALL & ~fault->check),
				 0);
		flip(place_of(29) + fault->at);
	}
	assert_int_equal(pread(fd, slot, sizeof(slot), place_of(11)), sizeof(slot));
	assert_int_equal(pwrite(fd, slot, sizeof(slot), place_of(12)), sizeof(slot));
	assert_int_equal(run(NVME_READ, PROTECTED_IMAGE, 12, 1, CHECK_ALL), NVME_REF_TAG_ERROR);
	memset(slot, 0xff, sizeof(slot));
	assert_int_equal(pwrite(fd, slot, sizeof(slot), place_of(12)), sizeof(slot));
	assert_int_equal(run(NVME_READ, PROTECTED_IMAGE, 12, 1, CHECK_ALL), NVME_GUARD_ERROR);
	/* Also in a block that was never written. */
	flip(place_of(500));
	assert_int_equal(run(NVME_READ, PROTECTED_IMAGE, 500, 1, CHECK_ALL), NVME_GUARD_ERROR);
}

static void a_write_with_a_bad_block_changes_nothing(void **state __rte_unused)
{
	static const uint8_t zeros[3 * BLOCK];

	EACH(nsid, protected_disks) {
		EACH(fault, faults) {
			memset(memory, 7, sizeof(zeros));
			for (size_t i = 0; i < 3; i++)
				add_tuple(memory + i * EXTENDED, 6 + i);
			memory[2 * EXTENDED + fault->at] ^= 1;
			assert_int_equal(run(NVME_WRITE, *nsid, 6, 3, CHECK_ALL), fault->status);
			assert_int_equal(run(NVME_READ, *nsid, 6, 3, CHECK_ALL | NVME_PRACT), 0);
			assert_memory_equal(memory, zeros, sizeof(zeros));
		}
	}
}

static void a_block_of_zeros_keeps_its_tuple_of_zeros(void **state __rte_unused)
{
	static const uint8_t zeros[EXTENDED];

	memset(memory, 0, EXTENDED);
	assert_int_equal(run(NVME_WRITE, PROTECTED_IMAGE, 0, 1, NVME_CHECK_GUARD), 0);
	assert_int_equal(run(NVME_READ, PROTECTED_IMAGE, 0, 1, NVME_CHECK_GUARD), 0);
	assert_memory_equal(memory, zeros, EXTENDED);
}

/* Each bad block cancels what the others have posted behind it. */
static void other_commands_outlive_bad_blocks_even_with_loss(void **state __rte_unused)
{
	enum {
		COMMANDS = 100,
		AREA = 8 * EXTENDED
	};
	struct dice dice = {2};
	uint16_t wanted[COMMANDS];

	memset(memory, 0x5a, 8 * (size_t)BLOCK);
	assert_int_equal(run(NVME_WRITE, PROTECTED_IMAGE, 0, 8, NVME_PRACT), 0);
	assert_int_equal(run(NVME_WRITE, PROTECTED_IMAGE, 8, 8, NVME_PRACT), 0);
	flip(place_of(15));
	for (int round = 0; round < 20; round++) {
		memset(memory, 0, (size_t)COMMANDS * AREA);
		sim_set_faults(bench.rig.sim, &(struct sim_faults){.loss = round % 2 * 0.02});
		for (uint32_t id = 0; id < COMMANDS; id++) {
			const uint32_t at = id * AREA, strip = CHECK_ALL | NVME_PRACT;
			struct nvme_command kinds[] = {
				command_at(NVME_READ, PROTECTED_IMAGE, 8, 8, strip, at),
				command_at(NVME_WRITE, PROTECTED_RAM, 16, 8, CHECK_ALL, at),
				command_at(NVME_READ, PROTECTED_IMAGE, 0, 8, strip, at),
				command_at(NVME_WRITE, PROTECTED_RAM, 0, 8, strip, at),
				keyed(&io, NVME_FLUSH, RAM, 0, 0),
			};
			const uint32_t kind = dice_below(&dice, RTE_DIM(kinds));

			wanted[id] = kind == 0	 ? NVME_GUARD_ERROR
				     : kind == 1 ? NVME_APP_TAG_ERROR
						 : 0;
			memory[at + AREA - 1] = kind == 2;
			kinds[kind].id = id;
			session_send(&io, kinds[kind], sizeof(kinds[kind]));
		}
		for (int i = 0; i < COMMANDS; i++) {
			const uint16_t status = session_wait(&io);
			const uint8_t *area = memory + (size_t)io.last.id * AREA;

			assert_int_equal(status, wanted[io.last.id]);
			assert_int_equal(area[8 * BLOCK - 1], area[AREA - 1] ? 0x5a : 0);
			wanted[io.last.id] = UINT16_MAX;
		}
	}
	sim_set_faults(bench.rig.sim, &(struct sim_faults){0});
}

static void a_read_waits_for_a_write_that_the_kernel_has(void **state __rte_unused)
{
	memset(memory, 9, BLOCK);
	stall(&io, command_at(NVME_WRITE, PROTECTED_IMAGE, 3, 1, NVME_PRACT, 0));
	flip(place_of(3)); /* As that write would leave it, half done. */
	session_send(&io,
		     command_at(NVME_READ, PROTECTED_IMAGE, 3, 1, CHECK_ALL | NVME_PRACT, BLOCK),
		     sizeof(struct nvme_command));
	bench_run(SIM_MS);
	end_stall(false);
	assert_int_equal(session_wait(&io), 0);
	assert_int_equal(session_wait(&io), 0);
	assert_memory_equal(memory + BLOCK, memory, BLOCK);
}

static void a_write_waits_for_each_read_and_reads_for_none(void **state __rte_unused)
{
	struct nvme_command command = command_at(NVME_READ, PROTECTED_IMAGE, 3, 1, NVME_PRACT, 0);

	stall(&io, command);
	expect(&io, command, NVME_SUCCESS);
	command.opcode = NVME_WRITE;
	kernel.plain_writes = 0;
	session_send(&io, command, sizeof(command));
	bench_run(SIM_MS);
	assert_int_equal(kernel.plain_writes, 0);
	end_stall(false);
	assert_int_equal(session_wait(&io) | session_wait(&io), 0);
}

static void a_host_that_leaves_in_mid_transfer_leaves_no_key(void **state __rte_unused)
{
	freeze(&io);
	for (uint32_t i = 0; i < SLOTS; i++)
		session_send(&io,
			     command_at(i % 2 ? NVME_READ : NVME_WRITE, protected_disks[i / 2 % 2],
					i, 1 + i, NVME_PRACT, 0),
			     sizeof(struct nvme_command));
	bench_run(SIM_MS);
	assert_true(dev_info(&bench.rig.hosts[0]).keys > 8);
}

static bool opens(const char *name, bool is_protected)
{
	static struct subsystem subsystem = {.nqn = NQN};
	const bool opened = namespace_add_file(&subsystem, name, is_protected);

	namespaces_close(&subsystem);
	return opened;
}

static void neither_kind_of_file_passes_for_the_other(void **state __rte_unused)
{
	uint8_t label[48], uuid[16];

	memcpy(uuid, bench.subsystem.namespaces[PROTECTED_IMAGE - 1].uuid, sizeof(uuid));
	assert_int_equal(pread(fd, label, sizeof(label), LABEL_AT), sizeof(label));
	assert_memory_equal(label, "Ferrule PI image\1\0\0\0\0\0\0\0\0\x08\0\0\0\0\0\0", 32);
	/* A host can write anything into a plain image. */
	for (size_t at = 0; at + sizeof(label) <= BLOCK; at += BLOCK - sizeof(label))
		memcpy(memory + at, label, sizeof(label));
	expect(&io, blocks(&io, NVME_WRITE, IMAGE, 0, 1), NVME_SUCCESS);
	memcpy(memory + DISK_BYTES - BLOCK, memory, BLOCK);
	expect(&io, blocks(&io, NVME_WRITE, IMAGE, DISK_BLOCKS - 1, 1), NVME_SUCCESS);
	detach();
	assert_true(bench_stop_target());

	assert_true(opens(bench.image, false) && !opens(bench.image, true));
	assert_true(opens(path, true) && !opens(path, false));
	assert_false(image_create(path, DISK_BYTES) || image_create(bench.image, DISK_BYTES));
	for (off_t at = 0; at < 32; at += 8) {
		flip(LABEL_AT + at + 1);
		assert_false(opens(path, true) || opens(path, false));
		flip(LABEL_AT + at + 1);
	}
	if (fsetxattr(fd, "user.probe", "", 0, 0) == 0) {
		assert_int_equal(ftruncate(fd, LABEL_AT + 4096), 0);
		assert_false(opens(path, true) || opens(path, false));
		assert_int_equal(ftruncate(fd, LABEL_AT + sizeof(label)), 0);
	}
	bench_start_target();
	assert_memory_equal(bench.subsystem.namespaces[PROTECTED_IMAGE - 1].uuid, uuid,
			    sizeof(uuid));
	attach(0);
}

static void truncation_is_noticed(void **state __rte_unused)
{
	uint8_t label[48];

	assert_int_equal(pread(fd, label, sizeof(label), LABEL_AT), sizeof(label));
	assert_int_equal(ftruncate(fd, LABEL_AT - 100), 0);
	assert_int_equal(pwrite(fd, label, sizeof(label), LABEL_AT), sizeof(label));
	assert_int_equal(run(NVME_READ, PROTECTED_IMAGE, 0, 1, 0), NVME_READ_ERROR);
	detach();
	assert_false(bench_stop_target());
	bench_start_target();
	attach(0);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(transfers_agree_with_a_model),
		CASE(it_is_described_as_type_1_with_extended_blocks),
		CASE(damage_on_the_disk_is_named_and_never_sent),
		CASE(a_write_with_a_bad_block_changes_nothing),
		CASE(a_block_of_zeros_keeps_its_tuple_of_zeros),
		CASE(other_commands_outlive_bad_blocks_even_with_loss),
		CASE(a_read_waits_for_a_write_that_the_kernel_has),
		CASE(a_write_waits_for_each_read_and_reads_for_none),
		CASE(a_host_that_leaves_in_mid_transfer_leaves_no_key),
		CASE(neither_kind_of_file_passes_for_the_other),
		CASE(truncation_is_noticed),
	};

	sim_eal_init(256);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
