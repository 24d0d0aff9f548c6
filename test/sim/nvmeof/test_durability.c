/* SPDX-License-Identifier: BSD-3-Clause */
/* The example NVMe-oF target's files: what reaches the disk, and when hosts are told so. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "kernel.h"

static void begin(void)
{
	attach(0);
	memset(&kernel, 0, sizeof(kernel));
}

static void flush_and_fua_reach_the_disk(void **state __rte_unused)
{
	begin();

	struct nvme_command write = blocks(&io, NVME_WRITE, IMAGE, 0, 1);

	expect(&io, write, NVME_SUCCESS);
	assert_true(kernel.plain_writes == 1 && kernel.durable_writes + kernel.syncs == 0);
	expect(&io, keyed(&io, NVME_FLUSH, IMAGE, 0, 0), NVME_SUCCESS);
	expect(&io, keyed(&io, NVME_FLUSH, NVME_ALL_NAMESPACES, 0, 0), NVME_SUCCESS);
	expect(&io, keyed(&io, NVME_FLUSH, RAM, 0, 0), NVME_SUCCESS);
	assert_int_equal(kernel.syncs, 2);
	write.io.control |= NVME_FORCE_UNIT_ACCESS;
	expect(&io, write, NVME_SUCCESS);
	write.opcode = NVME_READ;
	expect(&io, write, NVME_SUCCESS);
	assert_true(kernel.durable_writes == 1 && kernel.syncs == 3);
	expect(&admin, feature(NVME_SET_FEATURES, NVME_WRITE_CACHE, 0), NVME_SUCCESS);
	expect(&io, blocks(&io, NVME_WRITE, IMAGE, 0, 1), NVME_SUCCESS);
	assert_true(kernel.durable_writes == 2 && kernel.syncs == 4);
	expect(&admin, property(NVME_PROPERTY_SET, NVME_CC, NVME_CC_ENABLE | 1 << 14),
	       NVME_SUCCESS);
	assert_int_equal(kernel.syncs, 5);
	expect(&admin, property(NVME_PROPERTY_GET, NVME_CSTS, 0), NVME_SUCCESS);
	assert_int_equal(admin.last.result, NVME_CSTS_READY | NVME_CSTS_SHUT_DOWN);
	detach();
}

static void a_failed_flush_is_not_forgotten(void **state __rte_unused)
{
	begin();
	kernel.broken = true;
	expect(&io, blocks(&io, NVME_READ, IMAGE, 0, 100), NVME_READ_ERROR);
	expect(&io, blocks(&io, NVME_WRITE, IMAGE, 0, 100), NVME_WRITE_FAULT);
	expect(&io, keyed(&io, NVME_FLUSH, IMAGE, 0, 0), NVME_WRITE_FAULT);
	kernel.broken = false;
	expect(&io, keyed(&io, NVME_FLUSH, IMAGE, 0, 0), NVME_WRITE_FAULT);
	detach();
	assert_false(bench_stop_target());
	bench_start_target();
}

/* Of two that overlap, the kernel tells only one about a failed write-back, whosever it was. */
static void overlapping_syncs_share_a_failure(void **state __rte_unused)
{
	for (unsigned int i = 0; i < 8; i++) {
		const bool fails = i & 4;
		struct session other;

		begin();
		session_io(&other, &admin, 2);

		struct nvme_command syncs[] = {keyed(&io, NVME_FLUSH, IMAGE, 0, 0),
					       blocks(&io, NVME_WRITE, IMAGE, 0, 1)};

		syncs[1].io.control |= NVME_FORCE_UNIT_ACCESS;
		stall(&io, syncs[i % 2]);
		syncs[1].io.lba++; /* Writes to one block would not overlap. */
		session_send(&other, syncs[i / 2 % 2], sizeof(struct nvme_command));
		bench_run(SIM_MS);
		end_stall(fails);
		assert_int_equal(session_wait(&io), fails ? NVME_WRITE_FAULT : NVME_SUCCESS);
		assert_int_equal(session_wait(&other), fails ? NVME_WRITE_FAULT : NVME_SUCCESS);
		/* A write that begins afterwards is told of its own fate. */
		expect(&io, syncs[1], NVME_SUCCESS);
		session_close(&other);
		detach();
		assert_int_equal(bench_stop_target(), !fails);
		bench_start_target();
	}
}

/* The host will send no Flush for it, and the one that emptied the cache came too early. */
static void a_write_that_outlasts_the_cache_is_made_durable(void **state __rte_unused)
{
	begin();
	stall(&io, blocks(&io, NVME_WRITE, IMAGE, 0, 1));
	expect(&admin, feature(NVME_SET_FEATURES, NVME_WRITE_CACHE, 0), NVME_SUCCESS);
	end_stall(false);
	assert_int_equal(session_wait(&io), NVME_SUCCESS);
	assert_true(kernel.plain_writes == 1 && kernel.syncs == 2);
	detach();
}

static void a_file_is_the_same_disk_after_a_restart_and_ram_is_not(void **state __rte_unused)
{
	const struct subsystem before = bench.subsystem;
	uint8_t uuid[16];

	assert_true(bench_stop_target());
	assert_int_equal(truncate(bench.image, 1000), 0);
	assert_false(namespace_add_file(&bench.subsystem, bench.image, false));
	assert_int_equal(truncate(bench.image, DISK_BYTES), 0);
	bench_start_target();
	assert_false(namespace_add_file(&bench.subsystem, bench.image, false));
	assert_memory_not_equal(before.namespaces[0].uuid, bench.subsystem.namespaces[0].uuid, 16);
	assert_memory_equal(before.namespaces[1].uuid, bench.subsystem.namespaces[1].uuid, 16);
	digest(uuid, NQN, "/srv/disk.img");
	assert_memory_equal(uuid,
			    "\xc8\x6f\x67\xfb\xd2\x45\x87\xb8\xc2\xd5\x15\xcf\x18\xc7\x9a\x54", 16);
}

static void a_link_is_the_same_disk_wherever_it_points(void **state __rte_unused)
{
	struct subsystem subsystem = {.nqn = NQN};
	char link[64], roundabout[64];
	uint8_t uuid[16];

	assert_true(bench_stop_target());
	snprintf(link, sizeof(link), "%s.link", bench.image);
	snprintf(roundabout, sizeof(roundabout), "/.%s.link", bench.image);
	assert_int_equal(symlink(bench.image, link), 0);
	assert_true(namespace_add_file(&subsystem, roundabout, false));
	assert_int_equal(unlink(link), 0);
	digest(uuid, NQN, link);
	assert_memory_equal(subsystem.namespaces[0].uuid, uuid, 6);
	assert_true(namespaces_close(&subsystem));
	bench_start_target();
}

/* As two namespaces, its writes would have no common order. */
static void a_file_is_not_served_under_a_second_name(void **state __rte_unused)
{
	char name[64];

	snprintf(name, sizeof(name), "%s.link", bench.image);
	assert_int_equal(link(bench.image, name), 0);

	const bool added = namespace_add_file(&bench.subsystem, name, false);

	assert_int_equal(unlink(name), 0);
	assert_false(added);
}

/* Hosts find their disks by this value. The name is one that every run can have. */
static void the_uuid_of_a_file_never_changes(void **state __rte_unused)
{
	static const char name[] = "/tmp/ferrule-known-disk.img";
	const int turn = open("/tmp", O_RDONLY);
	struct subsystem subsystem = {.nqn = NQN};

	assert_true(bench_stop_target());
	assert_int_equal(flock(turn, LOCK_EX), 0);
	unlink(name);
	assert_int_equal(symlink(bench.image, name), 0);
	assert_true(namespace_add_file(&subsystem, name, false));
	assert_int_equal(unlink(name), 0);
	close(turn);
	assert_memory_equal(subsystem.namespaces[0].uuid,
			    "\xa6\xc8\x00\x32\x37\x4d\x84\xc1\xa3\xaf\x63\xe9\xe2\x3d\x2f\xe4", 16);
	assert_true(namespaces_close(&subsystem));
	bench_start_target();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(flush_and_fua_reach_the_disk),
		TEST(a_failed_flush_is_not_forgotten),
		TEST(overlapping_syncs_share_a_failure),
		TEST(a_write_that_outlasts_the_cache_is_made_durable),
		TEST(a_file_is_the_same_disk_after_a_restart_and_ram_is_not),
		TEST(a_link_is_the_same_disk_wherever_it_points),
		TEST(a_file_is_not_served_under_a_second_name),
		TEST(the_uuid_of_a_file_never_changes),
	};

	sim_eal_init(192);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
