/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A getopt_long() for the EAL. The C library's hides its place in a cluster and the words that it
 * has yet to permute, so a program's loop cannot be saved and resumed around another.
 */
#ifndef FERRULE_COMPAT_OPTIONS_H
#define FERRULE_COMPAT_OPTIONS_H

#include <getopt.h>

/* In place of optind, optarg, optopt and opterr. */
extern struct option_scan {
	int index;
	char *value;
	int refused;
	int complain;
	/* What is left of a word such as -abc. */
	char *cluster;
} option_scan;

/* As getopt_long(), but it passes over words that are not options instead of moving them. */
int next_option(int argc, char *const *argv, const char *letters, const struct option *names,
		int *name_index);

#endif
