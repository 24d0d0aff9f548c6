/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether the program has a DPDK of its own, and on which CPUs its lcores run. */
#ifndef FERRULE_COMPAT_REACTORS_H
#define FERRULE_COMPAT_REACTORS_H

#include <sched.h>
#include <stdbool.h>

#include <rte_config.h>

enum program_dpdk {
	DPDK_NONE,
	DPDK_SHARED,  /* It has started the EAL of the libraries that we use too. */
	DPDK_PRIVATE, /* Static, or another release: we cannot call it, and start a second EAL. */
};

struct reactors {
	enum program_dpdk dpdk;
	unsigned int count;
	/* Each one's lcore under DPDK_SHARED, and its CPU under DPDK_PRIVATE. */
	unsigned int ids[RTE_MAX_LCORE];
	cpu_set_t cpus;
};

/* Call it on a thread of the program, before any EAL of ours starts. */
void reactors_find(struct reactors *reactors);

/* The calling thread's place among them, or -1. */
int reactors_rank(const struct reactors *reactors);

/* Moves the calling thread to the CPUs that have no reactor, or to all if there is none such. */
void reactors_avoid(const struct reactors *reactors);

/* Whether the calling thread may run on a reactor's CPU. */
bool reactors_disturbed(const struct reactors *reactors);

#endif
