/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs one group of the rig's tests: unit GROUP [PATTERN]. */
#include <err.h>
#include <stdio.h>

#include "support/eal.h"
#include "unit.h"

static struct CMUnitTest tests[512];
static const char *files[RTE_DIM(tests)];
static size_t test_count;

static int set_up(__rte_unused void **state)
{
	pair_open(NULL);
	return 0;
}

static int tear_down(__rte_unused void **state)
{
	pair_close();
	return 0;
}

void add_test(const char *file, const char *name, CMUnitTestFunction test)
{
	if (test_count == RTE_DIM(tests))
		errx(1, "too many tests");
	files[test_count] = file;
	tests[test_count++] = (struct CMUnitTest){name, test, set_up, tear_down, NULL};
}

/* Only one group needs hugepages; it takes them if some are free. */
static void start_eal(char **argv)
{
	const struct app_eal_defaults defaults = {.memory = 32 << 20};
	const struct app_args args = {.argc = 1, .argv = argv};

	if (strcmp(argv[1], "dpdk_memory") != 0)
		sim_eal_init(512);
	else if (app_eal_init(&args, &defaults) < 0)
		errx(1, "DPDK does not start");
}

int main(int argc, char **argv)
{
	char file[64];
	size_t count = 0;

	if (argc < 2)
		errx(2, "usage: %s GROUP [PATTERN]", argv[0]);
	snprintf(file, sizeof(file), "test_%s.c", argv[1]);
	for (size_t i = 0; i < test_count; i++)
		if (strstr(files[i], file))
			tests[count++] = tests[i];
	if (count == 0)
		errx(2, "there is no %s", file);
	cmocka_set_test_filter(argv[2]);
	start_eal(argv);
	return _cmocka_run_group_tests(argv[1], tests, count, NULL, NULL) != 0;
}
