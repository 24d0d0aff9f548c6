/* SPDX-License-Identifier: BSD-3-Clause */
/* Where the shell's lines come from. Each loop runs until the input ends, and gives an exit status.
 */
#ifndef FERRULE_CLI_INPUT_H
#define FERRULE_CLI_INPUT_H

#include "shell.h"

/* A script, or a pipe. `name` is for messages. Unless `keep_going`, a failure ends it. */
enum app_exit run_stream(struct shell *shell, int fd, const char *name, bool keep_going);

/* A prompt on standard input and `out`, with editing, history and completion. */
enum app_exit run_terminal(struct shell *shell, FILE *out);

#endif
