/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts DPDK's EAL from the user's options, or from defaults that need no NIC and no root. */

#include "eal.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <linux/mman.h>

#include <rte_common.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>

#include "host.h"

#define MIB ((size_t)1 << 20)
#define DEFAULT_MEMORY (64 * MIB)
#define MAX_ADDED_WORDS 16

struct command {
	int argc;
	char **argv;
	bool keep_stdout;
};

static void add(struct command *command, const char *word)
{
	/* The EAL reorders the words and never writes into them. */
	command->argv[command->argc++] = (char *)word;
}

static int start_eal(struct command *command)
{
	if (rte_eal_init(command->argc, command->argv) >= 0)
		return 0;
	return rte_errno ? rte_errno : EINVAL;
}

/* The EAL prints its usage on standard output, which is for results. */
static int start_eal_diverted(struct command *command)
{
	int results = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	fflush(stdout);
	dup2(STDERR_FILENO, STDOUT_FILENO);

	int err = start_eal(command);

	fflush(stdout);
	dup2(results, STDOUT_FILENO);
	close(results);
	return err;
}

static int run_eal(const struct app_args *args, struct command *command)
{
	int err = command->keep_stdout ? start_eal(command) : start_eal_diverted(command);

	if (err == 0)
		return 0;

	warnx("cannot start DPDK: %s%s", rte_strerror(err),
	      err == ENOMEM ? "; ask for less, or reserve more hugepages" : "");
	host_explain_failure(args);
	return -err;
}

static int init_from_options(const struct app_args *args, struct command *command)
{
	if (!app_names_pci(args))
		add(command, "--no-pci");
	for (int i = 0; i < args->eal_argc; i++)
		add(command, args->eal_argv[i]);
	return run_eal(args, command);
}

/* The value of --lcores, within the CPUs that this process may use. The caller frees it. */
static char *lcore_map(const struct app_eal_defaults *defaults)
{
	unsigned int lcores = RTE_MAX(defaults->lcores, 1U);
	unsigned int cpus[CPU_SETSIZE], count = 0;
	cpu_set_t allowed;
	char *map = NULL;
	size_t length;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
		return NULL;
	for (unsigned int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			cpus[count++] = cpu;

	FILE *text = count > 0 ? open_memstream(&map, &length) : NULL;

	if (text == NULL)
		return NULL;
	if (defaults->pin) {
		for (unsigned int i = 0; i < lcores; i++)
			fprintf(text, "%s%u@%u", i ? "," : "", i,
				cpus[(defaults->first_cpu + i) % count]);
	} else {
		fprintf(text, "(0-%u)@(", lcores - 1);
		for (unsigned int i = 0; i < count; i++)
			fprintf(text, "%u%c", cpus[i], i + 1 < count ? ',' : ')');
	}
	fclose(text);
	return map;
}

/*
 * The EAL cannot be started twice, so try the pages first. The counts in sysfs would not show a
 * control group's limit, which bites only when a page is touched.
 */
static bool hugepages_usable(size_t memory)
{
	static const unsigned int page_shifts[] = {21, 25, 29, 30};

	for (size_t i = 0; i < RTE_DIM(page_shifts); i++) {
		size_t length = RTE_ALIGN_CEIL(memory, (size_t)1 << page_shifts[i]);
		int kind = MAP_HUGETLB | (int)(page_shifts[i] << MAP_HUGE_SHIFT);
		void *pages = mmap(NULL, length, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | kind, -1, 0);

		if (pages == MAP_FAILED)
			continue;

		/* EINVAL is a kernel before 5.14, where the reservation has to do. */
		bool usable = madvise(pages, length, MADV_POPULATE_WRITE) == 0 || errno == EINVAL;

		munmap(pages, length);
		if (usable)
			return true;
	}
	return false;
}

/* Closing alone would leave the lock with a child that another thread has forked meanwhile. */
static void end_turn(int turn)
{
	flock(turn, LOCK_UN);
	close(turn);
}

/*
 * Instances that start together would all count the same free pages, so they take turns from the
 * trial until the EAL holds its share. Returns the turn to end, or -1 for ordinary pages.
 */
static int claim_hugepages(size_t memory)
{
	int turn = open("/sys/kernel/mm/hugepages", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (turn >= 0 && (flock(turn, LOCK_EX) != 0 || !hugepages_usable(memory))) {
		end_turn(turn);
		return -1;
	}
	return turn;
}

static void announce_pages(bool huge, size_t memory)
{
	char remedy[HOST_TEXT_SIZE];
	struct host host;

	if (huge) {
		warnx("using hugepages");
		return;
	}
	host_init(&host, NULL);
	host_hugepage_remedy(&host, memory, remedy);
	warnx("using ordinary pages, as %zu MiB of hugepages are not free; to reserve them: %s",
	      memory / MIB, remedy);
}

static int init_from_defaults(const struct app_args *args, const struct app_eal_defaults *defaults,
			      struct command *command)
{
	size_t memory =
		RTE_ALIGN_CEIL(defaults->memory ? defaults->memory : DEFAULT_MEMORY, 2 * MIB);
	char *lcores = lcore_map(defaults);
	char megabytes[32];

	if (lcores == NULL) {
		int err = errno;

		warn("cannot list the CPUs that this process may use");
		return -err;
	}

	int turn = defaults->ordinary_pages ? -1 : claim_hugepages(memory);
	bool huge = turn >= 0;

	snprintf(megabytes, sizeof(megabytes), "-m%zu",
		 memory / MIB + (huge ? 0 : defaults->headroom / MIB));
	add(command, megabytes);
	add(command, huge ? "--in-memory" : "--no-huge");
	if (!huge)
		add(command, "--no-shconf");
	add(command, "--no-pci");
	add(command, "--iova-mode=va");
	add(command, "--lcores");
	add(command, lcores);
	add(command, "--log-level=lib.eal:error");
	add(command, "--log-level=lib.telemetry:error");
	if (!defaults->telemetry)
		add(command, "--no-telemetry");

	int err = run_eal(args, command);

	if (huge)
		end_turn(turn);
	free(lcores);
	if (err == 0 && !defaults->quiet && !defaults->ordinary_pages)
		announce_pages(huge, memory);
	return err;
}

int app_eal_init(const struct app_args *args, const struct app_eal_defaults *defaults)
{
	struct command command = {
		.argv = calloc(args->eal_argc + MAX_ADDED_WORDS, sizeof(char *)),
		.keep_stdout = defaults->keep_stdout,
	};

	if (command.argv == NULL) {
		warn("cannot start DPDK");
		return -ENOMEM;
	}
	rte_openlog_stream(stderr);
	add(&command, args->argv[0]);

	int err = args->eal_argc > 0 ? init_from_options(args, &command)
				     : init_from_defaults(args, defaults, &command);

	free(command.argv);
	return err;
}
