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
#include "perf/pattern.h"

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

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_value_of_any_size_comes_back_within_the_stated_error),
		cmocka_unit_test(percentiles_are_ranks),
		cmocka_unit_test(every_unwritten_or_damaged_byte_is_found),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
