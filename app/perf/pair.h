/* SPDX-License-Identifier: BSD-3-Clause */
/* A second process for the other end of a test. It never outlives the first. */
#ifndef FERRULE_PERF_PAIR_H
#define FERRULE_PERF_PAIR_H

#include <stddef.h>
#include <sys/types.h>

/* Zeroed memory that both will share. This and pair_fork() exit if they fail. */
void *pair_share(size_t bytes);

/* As fork(), before the EAL starts. The second process's exit sets `interrupted` in the first. */
pid_t pair_fork(void);

/* For a second process that has done its work. Its exit would interrupt the first, so it waits. */
__attribute__((noreturn)) void pair_rest(void);

void pair_end(pid_t second);

#endif
