/* SPDX-License-Identifier: BSD-3-Clause */
/* The example NVMe-oF target served zeros, with success, from an image that had been truncated. */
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
		TEST(the_exit_status_tells_of_it),
		TEST(an_image_may_grow),
	};

	sim_eal_init(192);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
