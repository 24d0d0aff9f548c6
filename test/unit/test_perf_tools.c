/* SPDX-License-Identifier: BSD-3-Clause */
/* What ferrule-perf's figures and verdicts rest on: its percentiles and its comparison of data. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <math.h>

#include <cmocka.h>
#include <rte_common.h>

#include "perf/histogram.h"
#include "perf/io.h"
#include "perf/pattern.h"
#include "support/eal.h"

static void a_value_of_any_size_comes_back_within_the_stated_error(void **state __rte_unused)
{
	static struct histogram one, all;

	assert_true(histogram_quantile(&one, 0.5) == 0);
	for (uint64_t value = 0; value < UINT64_MAX / 8 * 7; value += value / 8 + 1) {
		histogram_add(&one, value);
		assert_true(fabs(histogram_quantile(&one, 0.5) - (double)value) <=
			    0.004 * (double)value);
		histogram_move(&all, &one);
	}
	histogram_add(&one, UINT64_MAX);
	assert_true(histogram_quantile(&one, 0.5) > 0.996 * 0x1p64);
}

static void percentiles_are_ranks(void **state __rte_unused)
{
	static struct histogram histogram;

	for (uint64_t value = 1; value <= 200; value++)
		histogram_add(&histogram, value);
	assert_true(histogram_quantile(&histogram, 0.5) == 100);
	assert_true(histogram_quantile(&histogram, 0.99) == 198);
}

static void every_unwritten_or_damaged_byte_is_found(void **state __rte_unused)
{
	enum {
		LENGTH = 101
	};
	_Alignas(8) uint8_t data[LENGTH + 8], unwritten[LENGTH + 8];

	pattern_fill(PATTERN_UNWRITTEN(7), unwritten, LENGTH);
	for (unsigned int i = 0; i <= LENGTH; i++) {
		pattern_fill(PATTERN_DATA(7), data, LENGTH);
		data[i] = unwritten[i];
		assert_int_equal(pattern_mismatch(PATTERN_DATA(7), data, LENGTH), i);
	}
	assert_int_equal(pattern_mismatch(PATTERN_DATA(7), data + 8, 8), 0);
	assert_int_equal(pattern_mismatch(PATTERN_DATA(8), data, LENGTH), 0);
	assert_int_equal(pattern_mismatch(PATTERN_ZEROS, data, LENGTH), 0);
}

/* One I/O between two ends, with a copy for a link. */
static void check_damaged_io(bool writing)
{
	const struct plan plan = {.pattern = 7, .size = 27, .depth = 2, .blocks = 5, .engines = 1};
	struct io_end host, target;
	struct io_end *source = writing ? &host : &target, *sink = writing ? &target : &host;
	const struct io_capsule *command;
	uint8_t *arrived;

	assert_int_equal(io_open(&host, &plan, true, writing, -1), 0);
	assert_int_equal(io_open(&target, &plan, false, writing, -1), 0);
	io_aim(&host, target.blocks, 0);
	command = io_prepare(&host, 1, 0);
	assert_false(io_check_stamps(sink, command) || io_verify(sink));
	arrived = memcpy(io_block(sink, command), io_block(source, command), plan.size);
	assert_true(io_check_stamps(sink, command) && io_verify(sink));
	for (unsigned int i = 0; i < plan.size; i++) {
		arrived[i] ^= 1;
		assert_int_equal(io_check_stamps(sink, command), i >= 8 && i < plan.size - 8);
		assert_false(io_verify(sink));
		arrived[i] ^= 1;
	}
	io_close(&host);
	io_close(&target);
}

static void a_missing_or_damaged_block_is_found(void **state __rte_unused)
{
	check_damaged_io(false);
	check_damaged_io(true);
}

static void a_capsule_cannot_name_what_is_not_there(void **state __rte_unused)
{
	const struct io_end target = {.window = 2, .blocks = 5};

	assert_true(io_check_capsule(&target, &(struct io_capsule){.slot = 1, .block = 4}));
	assert_false(io_check_capsule(&target, &(struct io_capsule){.slot = 2, .block = 4}));
	assert_false(io_check_capsule(&target, &(struct io_capsule){.slot = 1, .block = 5}));
}

int main(int argc __rte_unused, char **argv)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_value_of_any_size_comes_back_within_the_stated_error),
		cmocka_unit_test(percentiles_are_ranks),
		cmocka_unit_test(every_unwritten_or_damaged_byte_is_found),
		cmocka_unit_test(a_missing_or_damaged_block_is_found),
		cmocka_unit_test(a_capsule_cannot_name_what_is_not_there),
	};
	struct app_args args;

	app_split_args(1, argv, &args);
	if (app_eal_init(&args, &(struct app_eal_defaults){.ordinary_pages = true}) != 0)
		return 1;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
