/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding the processes that have a monitor, and asking them. */
#ifndef FERRULE_STAT_PROCESS_H
#define FERRULE_STAT_PROCESS_H

#include <stdio.h>
#include <sys/types.h>

#include <jansson.h>

struct process {
	pid_t pid;
	FILE *socket;
	const char *problem; /* Why it gives no more answers, or NULL. */
};

/* Connects to each monitor of this user in turn. */
void process_visit_all(void (*visit)(struct process *process, void *arg), void *arg);

/* The same for one process. Exits with the reason if it cannot be read. */
void process_visit(pid_t pid, void (*visit)(struct process *process, void *arg), void *arg);

/* The answer to a query such as "device,0". NULL if there is no such thing, or a `problem`. */
__attribute__((format(printf, 2, 3))) json_t *process_ask(struct process *process,
							  const char *format, ...);

/* Its command's name, as a JSON string. */
json_t *process_command(const struct process *process);

#endif
