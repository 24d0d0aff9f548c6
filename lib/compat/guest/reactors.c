/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether the program has a DPDK of its own, and on which CPUs its lcores run. */

#include "reactors.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rte_lcore.h>

#define TASKS "/proc/self/task/"

/* What the process was given, before an EAL pinned its threads. */
static cpu_set_t process_cpus;

__attribute__((constructor)) static void note_process_cpus(void)
{
	sched_getaffinity(0, sizeof(process_cpus), &process_cpus);
}

static void find_lcores(struct reactors *reactors)
{
	unsigned int lcore;

	reactors->dpdk = DPDK_SHARED;
	RTE_LCORE_FOREACH(lcore) {
		const cpu_set_t cpus = rte_lcore_cpuset(lcore);

		CPU_OR(&reactors->cpus, &reactors->cpus, &cpus);
		reactors->ids[reactors->count++] = lcore;
	}
}

static pid_t task_of(const char *path)
{
	return (pid_t)strtol(path + strlen(TASKS), NULL, 10);
}

/* Every EAL has an interrupt thread, which DPDK renamed in 23.11. */
static bool is_interrupt_thread(const char *comm_path)
{
	FILE *comm = fopen(comm_path, "re");
	char name[32];

	if (comm == NULL)
		return false;

	const bool is =
		fgets(name, sizeof(name), comm) != NULL &&
		(strcmp(name, "eal-intr-thread\n") == 0 || strcmp(name, "dpdk-intr\n") == 0);

	fclose(comm);
	return is;
}

/*
 * An lcore is pinned to one CPU. DPDK gives its control threads the CPUs that are left, which may
 * be one too, and the main lcore's if none is.
 */
static void find_pinned(struct reactors *reactors, const glob_t *tasks, const cpu_set_t *control)
{
	reactors->dpdk = DPDK_PRIVATE;
	for (size_t i = 0; i < tasks->gl_pathc; i++) {
		const pid_t task = task_of(tasks->gl_pathv[i]);
		cpu_set_t cpus;

		if (sched_getaffinity(task, sizeof(cpus), &cpus) == 0 && CPU_COUNT(&cpus) == 1 &&
		    (task == getpid() || task == gettid() || !CPU_EQUAL(&cpus, control)))
			CPU_OR(&reactors->cpus, &reactors->cpus, &cpus);
	}
	for (unsigned int cpu = 0; cpu < CPU_SETSIZE && reactors->count < RTE_MAX_LCORE; cpu++)
		if (CPU_ISSET(cpu, &reactors->cpus))
			reactors->ids[reactors->count++] = cpu;
}

void reactors_find(struct reactors *reactors)
{
	cpu_set_t control;
	glob_t tasks;

	*reactors = (struct reactors){.dpdk = DPDK_NONE};
	if (rte_lcore_count() != 0) {
		find_lcores(reactors);
		return;
	}
	if (glob(TASKS "*/comm", GLOB_NOSORT, NULL, &tasks) != 0)
		return;
	for (size_t i = 0; i < tasks.gl_pathc && reactors->dpdk == DPDK_NONE; i++)
		if (is_interrupt_thread(tasks.gl_pathv[i]) &&
		    sched_getaffinity(task_of(tasks.gl_pathv[i]), sizeof(control), &control) == 0)
			find_pinned(reactors, &tasks, &control);
	globfree(&tasks);
}

int reactors_rank(const struct reactors *reactors)
{
	const unsigned int id =
		reactors->dpdk == DPDK_SHARED ? rte_lcore_id() : (unsigned int)sched_getcpu();

	for (unsigned int i = 0; i < reactors->count; i++)
		if (reactors->ids[i] == id)
			return (int)i;
	return -1;
}

void reactors_avoid(const struct reactors *reactors)
{
	cpu_set_t all, spare;

	CPU_OR(&all, &process_cpus, &reactors->cpus);
	CPU_XOR(&spare, &all, &reactors->cpus);
	sched_setaffinity(0, sizeof(all), CPU_COUNT(&spare) ? &spare : &all);
}

bool reactors_disturbed(const struct reactors *reactors)
{
	cpu_set_t shared;

	sched_getaffinity(0, sizeof(shared), &shared);
	CPU_AND(&shared, &shared, &reactors->cpus);
	return CPU_COUNT(&shared) != 0;
}
