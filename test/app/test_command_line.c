/* SPDX-License-Identifier: BSD-3-Clause */
/* Splitting command lines, and parsing the numbers in them. */

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <rte_common.h>

#include "support/args.h"
#include "support/parse.h"

#define UNTOUCHED 77

static void integers(void **state __rte_unused)
{
	static const struct {
		int (*parse)(const char *text, uint64_t *value);
		const char *text;
		int err;
		uint64_t value;
	} cases[] = {
		{app_parse_number, "0", 0, 0},
		{app_parse_number, "010", 0, 10},
		{app_parse_number, "0XfF", 0, 255},
		{app_parse_number, "18446744073709551615", 0, UINT64_MAX},
		{app_parse_number, "18446744073709551616", -ERANGE},
		{app_parse_number, "-1", -ERANGE},
		{app_parse_number, "", -EINVAL},
		{app_parse_number, " 1", -EINVAL},
		{app_parse_number, "0x", -EINVAL},
		{app_parse_number, "1k", -EINVAL},
		{app_parse_number, ".5", -EINVAL},
		{app_parse_size, "64k", 0, 65536},
		{app_parse_size, "64KiB", 0, 65536},
		{app_parse_size, "1mb", 0, 1048576},
		{app_parse_size, "0x10M", 0, 16777216},
		{app_parse_size, "0x1b", 0, 27},
		{app_parse_size, "2G", 0, 2147483648},
		{app_parse_size, "16777215T", 0, 0xffffff0000000000},
		{app_parse_size, "16777216T", -ERANGE},
		{app_parse_size, "1.5M", -EINVAL},
		{app_parse_size, "4iB", -EINVAL},
		{app_parse_size, "4Kx", -EINVAL},
		{app_parse_size, "K", -EINVAL},
		{app_parse_rate, "100G", 0, 100000000000},
		{app_parse_rate, "2.5g", 0, 2500000000},
		{app_parse_rate, "1.001k", 0, 1001},
		{app_parse_rate, "0x10", 0, 16},
		{app_parse_rate, "1e20", -ERANGE},
		{app_parse_rate, "10GG", -EINVAL},
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		uint64_t value = UNTOUCHED;
		int err = cases[i].parse(cases[i].text, &value);

		if (err != cases[i].err || value != (err ? UNTOUCHED : cases[i].value))
			fail_msg("'%s' gave %d and %ju", cases[i].text, err, (uintmax_t)value);
	}
}

static void reals(void **state __rte_unused)
{
	double value;

	assert_int_equal(app_parse_real(".25", &value), 0);
	assert_true(value == 0.25);
	assert_int_equal(app_parse_real("5e-1", &value), 0);
	assert_int_equal(app_parse_real("nan", &value), -EINVAL);
	assert_int_equal(app_parse_real("inf", &value), -EINVAL);
	assert_int_equal(app_parse_real("1s", &value), -EINVAL);
	assert_int_equal(app_parse_real("-0.5", &value), -ERANGE);
	assert_int_equal(app_parse_real("1e999", &value), -ERANGE);
	assert_true(value == 0.5);
}

static void splits_at_the_first_separator(void **state __rte_unused)
{
	const char *argv[] = {"run", "-l", "0", "--", "program", "--", "x", NULL};
	struct app_args args;

	app_split_args(7, (char **)argv, &args);
	assert_int_equal(args.eal_argc, 2);
	assert_string_equal(args.eal_argv[0], "-l");
	assert_int_equal(args.argc, 4);
	assert_string_equal(args.argv[0], "run");
	assert_string_equal(args.argv[1], "program");
	assert_null(args.argv[4]);
}

static void leaves_a_programs_own_separator(void **state __rte_unused)
{
	const char *argv[] = {"run", "program", "--", "x", NULL};
	struct app_args args;

	app_split_args(4, (char **)argv, &args);
	assert_int_equal(args.eal_argc, 0);
	assert_int_equal(args.argc, 4);
	assert_string_equal(args.argv[2], "--");
}

static void finds_every_spelling_of_an_option(void **state __rte_unused)
{
	const char *words[] = {"-a", "1", "--allowed", "-a2", "--allow=3", "--allow", "4", "-b5"};
	struct app_args args = {.eal_argc = RTE_DIM(words), .eal_argv = (char **)words};
	int index = 0;

	for (char expected[] = "1"; expected[0] <= '4'; expected[0]++)
		assert_string_equal(app_eal_option(&args, 'a', "allow", &index), expected);
	assert_null(app_eal_option(&args, 'a', "allow", &index));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(integers),
		cmocka_unit_test(reals),
		cmocka_unit_test(splits_at_the_first_separator),
		cmocka_unit_test(leaves_a_programs_own_separator),
		cmocka_unit_test(finds_every_spelling_of_an_option),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
