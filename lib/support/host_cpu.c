/* SPDX-License-Identifier: BSD-3-Clause */
/* Host checks of CPUs: where the lcores are, and which instructions they have. */

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "survey.h"

/*
 * Reads -l and --lcores: items such as 3, 0-3, (0,2), 1@5 and (0-1)@(4,6). The CPUs are what
 * follows the @, or else the lcores' own numbers. The EAL is the judge of syntax.
 */
static void parse_lcore_list(const char *text, cpu_set_t *cpus)
{
	bool grouped = false;
	cpu_set_t item;

	CPU_ZERO(&item);
	while (*text != '\0') {
		if (isdigit((unsigned char)*text)) {
			char *end;
			unsigned long first = strtoul(text, &end, 10);
			unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;

			for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
				CPU_SET(cpu, &item);
			text = end;
			continue;
		}
		if (*text == '(' || *text == ')')
			grouped = *text == '(';
		else if (*text == '@')
			CPU_ZERO(&item);
		else if (*text == ',' && !grouped)
			CPU_OR(cpus, cpus, &item);
		text++;
	}
	CPU_OR(cpus, cpus, &item);
}

static void parse_core_mask(const char *text, cpu_set_t *cpus)
{
	size_t length = strlen(text);

	for (size_t cpu = 0; cpu < 4 * length && cpu < CPU_SETSIZE; cpu++) {
		char digit[] = {text[length - 1 - cpu / 4], '\0'};

		if (strtoul(digit, NULL, 16) & (1U << cpu % 4))
			CPU_SET(cpu, cpus);
	}
}

void host_lcore_cpus(const struct app_args *args, cpu_set_t *cpus)
{
	const char *list = app_eal_option(args, 'l', "lcores", &(int){0});
	const char *mask = app_eal_option(args, 'c', NULL, &(int){0});

	if (list == NULL && mask == NULL)
		return;
	CPU_ZERO(cpus);
	if (list != NULL)
		parse_lcore_list(list, cpus);
	else
		parse_core_mask(mask, cpus);
}

/* The first of the lcores' CPUs that is known to be on another node, or -1. */
static int first_remote_cpu(const struct host *host, int node)
{
	for (int cpu = 0; cpu < CPU_SETSIZE && node != NO_NODE; cpu++) {
		int its_node = CPU_ISSET(cpu, &host->cpus) ? host_cpu_node(host, cpu) : NO_NODE;

		if (its_node != NO_NODE && its_node != node)
			return cpu;
	}
	return -1;
}

void survey_numa(struct survey *survey)
{
	bool local = true;

	for (unsigned int i = 0; i < survey->nic_count; i++) {
		const struct survey_nic *nic = &survey->nics[i];
		int cpu = first_remote_cpu(survey->host, nic->node);

		if (cpu < 0)
			continue;
		survey_report(survey, HOST_WARNING,
			      TEXT("%s is on node %d but CPU %d is on node %d; give -l the CPUs of "
				   "node %d",
				   nic->address, nic->node, cpu, host_cpu_node(survey->host, cpu),
				   nic->node),
			      TEXT("cat /sys/devices/system/node/node%d/cpulist", nic->node));
		local = false;
	}
	if (local)
		survey_report(survey, HOST_OK, "no lcore is on another node than a NIC", NULL);
}

static void check_cpus_exist(struct survey *survey)
{
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		const char *dir = TEXT("/sys/devices/system/cpu/cpu%d", cpu);

		if (!CPU_ISSET(cpu, &survey->host->cpus))
			continue;
		if (!host_allows(survey->host, dir, F_OK)) {
			survey_report(survey, HOST_PROBLEM,
				      TEXT("there is no CPU %d to put an lcore on", cpu),
				      "lscpu --extended");
			return;
		}
		if (host_read_number(survey->host, TEXT("%s/online", dir), 1) == 0)
			survey_report(survey, HOST_PROBLEM, TEXT("CPU %d is offline", cpu),
				      TEXT("sudo chcpu --enable %d", cpu));
	}
}

/* Which line of /proc/cpuinfo is there tells x86 from Arm. */
static const struct feature {
	const char *line;
	const char *flag;
	enum host_level without;
	const char *use;
} features[] = {
	{"flags", "sse4_2", HOST_PROBLEM, "DPDK needs"},
	{"flags", "pclmulqdq", HOST_WARNING, "makes the ICRC several times faster"},
	{"flags", "avx2", HOST_WARNING, "speeds up copies and NIC drivers"},
	{"flags", "vpclmulqdq", HOST_OK, "gives the fastest ICRC"},
	{"Features", "crc32", HOST_PROBLEM, "DPDK needs"},
	{"Features", "pmull", HOST_WARNING, "makes the ICRC several times faster"},
};

static bool has_word(const char *words, const char *word)
{
	size_t length = strlen(word);

	for (const char *at = words; (at = strstr(at, word)) != NULL; at += length)
		if (at > words && at[-1] == ' ' && (at[length] == ' ' || at[length] == '\0'))
			return true;
	return false;
}

static void check_feature(struct survey *survey, const struct feature *feature, const char *flags)
{
	bool present = has_word(flags, feature->flag);
	enum host_level level = present ? HOST_OK : feature->without;
	bool mendable = level != HOST_OK && has_word(flags, "hypervisor");

	survey_report(survey, level,
		      TEXT("the CPU %s %s, which %s%s", present ? "has" : "lacks", feature->flag,
			   feature->use, mendable ? "; the hypervisor may be hiding it" : ""),
		      mendable ? "virt-xml GUEST --edit --cpu host-passthrough" : NULL);
}

void survey_cpu(struct survey *survey)
{
	bool known = false;

	check_cpus_exist(survey);
	for (size_t i = 0; i < RTE_DIM(features); i++) {
		char *flags = host_read_field(survey->host, "/proc/cpuinfo", features[i].line);

		if (flags != NULL) {
			check_feature(survey, &features[i], flags);
			known = true;
		}
		free(flags);
	}
	if (!known)
		survey_report(survey, HOST_OK, "no feature is checked on this kind of CPU", NULL);
}
