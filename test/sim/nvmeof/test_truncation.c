/* SPDX-License-Identifier: BSD-3-Clause */
/* The example NVMe-oF target served zeros, with success, from an image that had been truncated. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel.h"

static void begin(void)
{
	attach(0);
	expect(&io, blocks(&io, NVME_WRITE, IMAGE, 1024, 256), NVME_SUCCESS);
}

static void resize(off_t size)
{
	assert_int_equal(truncate(bench.image, size), 0);
}

static void expect_errors(void)
{
	expect(&io, blocks(&io, NVME_READ, IMAGE, 1024, 8), NVME_READ_ERROR);
	expect(&io, blocks(&io, NVME_WRITE, IMAGE, 1024, 8), NVME_WRITE_FAULT);
	expect(&io, keyed(&io, NVME_FLUSH, IMAGE, 0, 0), NVME_WRITE_FAULT);
	expect(&io, blocks(&io, NVME_READ, RAM, 1024, 8), NVME_SUCCESS);
	detach();
	assert_false(bench_stop_target());
	resize(DISK_BYTES);
	bench_start_target();
}

static void a_write_does_not_regrow_the_image(void **state __rte_unused)
{
	static const off_t sizes[] = {0, 4096, DISK_BYTES - 1};

	EACH(size, sizes) {
		struct stat status;

		begin();
		resize(*size);
		expect(&io, blocks(&io, NVME_WRITE, IMAGE, DISK_BLOCKS - 1, 1), NVME_WRITE_FAULT);
		assert_int_equal(stat(bench.image, &status), 0);
		assert_int_equal(status.st_size, *size);
		expect_errors();
	}
}

/* After a write of the last block, the size is as it was. */
static void a_write_that_the_kernel_had_hides_nothing(void **state __rte_unused)
{
	static const uint32_t lbas[] = {1500, DISK_BLOCKS - 1};

	EACH(lba, lbas) {
		begin();
		stall(&io, blocks(&io, NVME_WRITE, IMAGE, *lba, 1));
		resize(4096);
		end_stall(false);
		assert_int_equal(session_wait(&io), NVME_WRITE_FAULT);
		expect_errors();
	}
}

static void nor_does_another_program_that_restores_the_size(void **state __rte_unused)
{
	begin();
	stall(&io, blocks(&io, NVME_READ, IMAGE, 1024, 8));
	resize(0);
	resize(DISK_BYTES);
	end_stall(false);
	assert_int_equal(session_wait(&io), NVME_READ_ERROR);
	expect_errors();
}

/* Such a cut discards no page. Here the size is back before the target looks. */
static void nor_does_a_cut_within_the_last_page(void **state __rte_unused)
{
	static const off_t cuts[] = {1, 512, 700, 4095};

	for (unsigned int i = 0; i < 2 * RTE_DIM(cuts); i++) {
		begin();
		memset(memory + DISK_BYTES - 8192, 0xee, 8192);
		expect(&io, blocks(&io, NVME_WRITE, IMAGE, DISK_BLOCKS - 16, 16), NVME_SUCCESS);
		if (i % 2) {
			detach();
			assert_true(bench_stop_target());
			bench_start_target();
			attach(0);
		}
		resize(DISK_BYTES - cuts[i / 2]);
		resize(DISK_BYTES);
		expect(&io, blocks(&io, NVME_READ, IMAGE, DISK_BLOCKS - 9, 9), NVME_READ_ERROR);
		expect_errors();
	}
}

static void even_if_the_targets_own_write_regrows_it(void **state __rte_unused)
{
	begin();
	memset(memory + DISK_BYTES - 4096, 0xee, 4096);
	expect(&io, blocks(&io, NVME_WRITE, IMAGE, DISK_BLOCKS - 8, 8), NVME_SUCCESS);
	stall(&io, blocks(&io, NVME_WRITE, IMAGE, DISK_BLOCKS - 1, 1));
	resize(DISK_BYTES - 1024);
	end_stall(false);
	session_wait(&io);
	expect(&io, blocks(&io, NVME_READ, IMAGE, DISK_BLOCKS - 2, 1), NVME_READ_ERROR);
	expect_errors();
}

/* The kernel takes the read or the write first, and the other's data is not a sign of a cut. */
static void a_host_may_write_zeros_to_the_last_page(void **state __rte_unused)
{
	begin();
	for (unsigned int i = 0; i < 8; i++) {
		struct nvme_command write = blocks(&io, NVME_WRITE, IMAGE, DISK_BLOCKS - 9, 9);
		const struct nvme_command read = blocks(&io, NVME_READ, IMAGE, DISK_BLOCKS - 9, 9);

		write.sgl.address = 0;
		memset(memory, i % 2 ? 0 : 0xee, 9 * 512);
		stall(&io, i & 2 ? read : write);
		expect(&io, i & 2 ? write : read, NVME_SUCCESS);
		end_stall(false);
		assert_int_equal(session_wait(&io), NVME_SUCCESS);
		expect(&io, read, NVME_SUCCESS);
	}
	detach();
}

static void the_other_images_are_still_flushed(void **state __rte_unused)
{
	char other[] = "/tmp/ferrule-disk-XXXXXX";
	const int fd = mkstemp(other);

	require(fd >= 0 && ftruncate(fd, DISK_BYTES) == 0 && close(fd) == 0, "no scratch file");
	assert_true(namespace_add_file(&bench.subsystem, other, false));
	unlink(other);
	begin();
	resize(0);
	kernel.syncs = 0;
	expect(&io, keyed(&io, NVME_FLUSH, NVME_ALL_NAMESPACES, 0, 0), NVME_WRITE_FAULT);
	assert_int_equal(kernel.syncs, 2);
	expect(&admin, property(NVME_PROPERTY_SET, NVME_CC, NVME_CC_ENABLE | 1 << 14),
	       NVME_WRITE_FAULT);
	assert_int_equal(kernel.syncs, 4);
	detach();
	assert_false(bench_stop_target());
	resize(DISK_BYTES);
	bench_start_target();
}

static void the_exit_status_tells_of_it(void **state __rte_unused)
{
	resize(512);
	assert_false(bench_stop_target());
	bench_start_target();
}

static void an_image_may_grow(void **state __rte_unused)
{
	begin();
	resize(2 * DISK_BYTES);
	expect(&io, blocks(&io, NVME_WRITE, IMAGE, DISK_BLOCKS - 8, 8), NVME_SUCCESS);
	expect(&io, keyed(&io, NVME_FLUSH, IMAGE, 0, 0), NVME_SUCCESS);
	resize(DISK_BYTES);
	expect(&io, blocks(&io, NVME_READ, IMAGE, DISK_BLOCKS - 8, 8), NVME_SUCCESS);
	detach();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_write_does_not_regrow_the_image),
		TEST(a_write_that_the_kernel_had_hides_nothing),
		TEST(nor_does_another_program_that_restores_the_size),
		TEST(nor_does_a_cut_within_the_last_page),
		TEST(even_if_the_targets_own_write_regrows_it),
		TEST(a_host_may_write_zeros_to_the_last_page),
		TEST(the_other_images_are_still_flushed),
		TEST(the_exit_status_tells_of_it),
		TEST(an_image_may_grow),
	};

	sim_eal_init(192);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
