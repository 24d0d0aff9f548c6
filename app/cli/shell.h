/* SPDX-License-Identifier: BSD-3-Clause */
/* The shell's interpreter: lines in, replies out. It knows nothing of terminals or options. */
#ifndef FERRULE_CLI_SHELL_H
#define FERRULE_CLI_SHELL_H

#include <signal.h>
#include <stdio.h>

#include <ferrule/ferrule.h>

#include "support/args.h"

#define SHELL_LINE_MAX 65536

struct shell;

struct shell_opts {
	struct fer_dev *dev; /* Stays the caller's. The shell polls it. */
	FILE *out;
	bool json;
	bool terminal; /* Somebody is watching standard input and `out`. */
	/* For fuzzing: no files, lcores, all-address keys, long waits or large allocations. */
	bool confined;
	const struct app_args *args;		  /* For `doctor`; may be NULL. */
	const volatile sig_atomic_t *interrupted; /* Ends any wait once set; may be NULL. */
};

enum shell_result {
	SHELL_OK,
	SHELL_FAILED,
	SHELL_QUIT,
};

struct shell *shell_create(const struct shell_opts *opts);

/* Stops traffic and capture, and destroys every object. False if a capture could not be saved. */
bool shell_destroy(struct shell *shell);

/* Runs any bytes as one line, without its end. Each line but a blank one gets one flushed reply. */
enum shell_result shell_run_line(struct shell *shell, const char *line, size_t length);

/* Why the latest failed line failed. */
const char *shell_error(const struct shell *shell);

bool shell_interrupted(const struct shell *shell);

/* Polls the device until `fd` is readable. False if interrupted first. */
bool shell_await_input(struct shell *shell, int fd);

/*
 * Reports each way to finish the last word of `line`, which is empty after a space. A completion
 * replaces the last `replaced` bytes of the line, and ends in a space if nothing may follow it.
 */
typedef void shell_offer_fn(const char *completion, size_t replaced, void *arg);
void shell_complete(struct shell *shell, const char *line, shell_offer_fn *offer, void *arg);

/* Prints the host's findings without a device or an EAL. False if one is a problem. */
bool shell_doctor(const struct app_args *args, bool json, FILE *out);

#endif
