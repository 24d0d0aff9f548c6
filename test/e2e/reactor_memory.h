/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory of reactor_app.c: all that DPDK's heap gains is registered from its callback. */
#ifndef FERRULE_TEST_REACTOR_MEMORY_H
#define FERRULE_TEST_REACTOR_MEMORY_H

#include <err.h>
#include <unistd.h>

#include <infiniband/verbs.h>

/* Without the destructors, which expect a program that has stopped. */
#define must(fact) ((fact) ? (void)0 : (warn("line %d: %s", __LINE__, #fact), _exit(1)))

enum {
	TARGET,
	HOST,
	SIDES
};

/* From now on, registers with a new PD of each context. */
void memory_follow(struct ibv_context *const contexts[SIDES]);

/* Zeroed memory that the heap had to grow for, and its region on that side. */
void *memory_take(size_t size, unsigned int side, struct ibv_mr **mr);

/* How many events came from allocations other than memory_take(). */
unsigned int memory_events_from_others(void);

void memory_deregister(void);

#endif
