/* SPDX-License-Identifier: BSD-3-Clause */
/* The getopt_long() that the drop-in gives the EAL takes every command line as the C library's
 * does. */

#include "guest/options.h"
#include "verbs_rig.h"

#define LENGTH 3

static const char *const words[] = {
	"-v",	    "-vv",	 "-l",	   "-l3",	"-vl3",	      "-vl",
	"-o",	    "-ox",	 "-z",	   "-:",	"-",	      "--",
	"word",	    "--no-huge", "--no-h", "--no",	"--no-pci=",  "--vdev",
	"--vd=a=b", "--vdev=",	 "--huge", "--huge=on", "--huge-dir", "--nothing",
};
#define WORDS (sizeof(words) / sizeof(words[0]))

static const struct option names[] = {
	{"no-huge", no_argument, NULL, 256},	{"no-pci", no_argument, NULL, 257},
	{"vdev", required_argument, NULL, 258}, {"huge-dir", required_argument, NULL, 259},
	{"huge", optional_argument, NULL, 260}, {0},
};

/* The EAL gives up at the first mistake. */
static void compare(char **ours, char **theirs)
{
	int option;

	optind = opterr = option_scan.complain = 0;
	option_scan.index = 1;
	do {
		int our_index = -1, their_index = -1;

		option = getopt_long(LENGTH + 1, theirs, "vl:o::", names, &their_index);
		assert_int_equal(next_option(LENGTH + 1, ours, "vl:o::", names, &our_index),
				 option);
		assert_int_equal(our_index, their_index);
		assert_ptr_equal(option_scan.value, optarg);
	} while (option != -1 && option != '?');
}

TEST(every_short_command_line_is_read_alike)
{
	for (size_t choice = 0; choice < WORDS * WORDS * WORDS; choice++) {
		char *ours[LENGTH + 2] = {program_invocation_name}, *theirs[LENGTH + 2];

		for (size_t i = 1, rest = choice; i <= LENGTH; i++, rest /= WORDS)
			ours[i] = (char *)words[rest % WORDS];
		memcpy(theirs, ours, sizeof(ours));
		compare(ours, theirs);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_short_command_line_is_read_alike)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
