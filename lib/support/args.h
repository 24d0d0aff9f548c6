/* SPDX-License-Identifier: BSD-3-Clause */
/* The two halves of `PROGRAM [EAL options --] options`. */
#ifndef FERRULE_COMMON_ARGS_H
#define FERRULE_COMMON_ARGS_H

#include <stdbool.h>

enum app_exit {
	APP_EXIT_SUCCESS,
	APP_EXIT_FAILURE,
	APP_EXIT_USAGE,
};

struct app_args {
	/* The EAL options alone, without the program's name. None means the defaults. */
	int eal_argc;
	char **eal_argv;
	/* The program's name and its own options, ready for getopt_long(). */
	int argc;
	char **argv;
};

/*
 * Splits at the first "--", which is overwritten with the program's name. A command line that
 * opens with anything but an option has no EAL half.
 */
void app_split_args(int argc, char **argv, struct app_args *args);

/*
 * Gives the value of the next EAL option at or after *index that is `-LETTER` or `--NAME`, in any
 * of getopt's spellings, or NULL. LETTER may be 0 and NAME may be NULL. Start with *index at 0.
 */
const char *app_eal_option(const struct app_args *args, char letter, const char *name, int *index);

/* Whether there is such an EAL option. */
bool app_eal_has(const struct app_args *args, char letter, const char *name);

/* Whether the EAL options ask for PCI devices, with -a or -b. */
bool app_names_pci(const struct app_args *args);

#endif
