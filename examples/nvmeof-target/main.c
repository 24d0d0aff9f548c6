/* SPDX-License-Identifier: BSD-3-Clause */
/* nvmeof-target: serves RAM and files to NVMe over Fabrics hosts. */
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <bsd/libutil.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_launch.h>
#include <rte_lcore.h>

#include "network.h"
#include "target.h"

enum {
	/* Besides RAM disks. Pages that are never touched cost nothing. */
	DEFAULT_HEAP_MIB = 512,
	POLLS_PER_CONTROL = 16,
	IDLE_POLLS_BEFORE_SLEEP = 1000,
};

struct settings {
	struct subsystem subsystem;
	struct network network;
	struct {
		const char *path; /* NULL for RAM. */
		uint64_t size;
		bool is_protected;
	} disks[MAX_NAMESPACES];
	unsigned int disk_count;
};

static const char usage[] =
	"usage: nvmeof-target EAL-OPTIONS -- --ip ADDRESS/LENGTH DISKS\n"
	"       nvmeof-target [EAL-OPTIONS --] (--net NAME | --netdev INTERFACE) DISKS\n"
	"       nvmeof-target --format SIZE PATH\n"
	"DISKS: --nqn NAME (--allow-host NQN... | --allow-any-host)\n"
	"       (--ram SIZE | --file PATH | --protected-ram SIZE | --protected-file PATH)...\n"
	"\n"
	"Serves disks over NVMe-oF/RDMA, on the one port or bond and all the lcores of the EAL\n"
	"options. Without those, it has one lcore and ordinary pages.\n"
	"\n" NETWORK_USAGE "  --port NUMBER        where to listen (default 4420)\n"
	"  --nqn NAME           the subsystem's unique name, such as "
	"nqn.2026-01.com.example:disks\n"
	"  --allow-host NQN     serve the host of this name; may be repeated\n"
	"  --allow-any-host     serve every host that can reach the port\n"
	"  --ram SIZE           add a namespace in DPDK's memory, such as 1G\n"
	"  --file PATH          add a namespace in an existing raw image or block device\n"
	"  --protected-ram SIZE, --protected-file PATH\n"
	"                       the same, with protection information for each block\n"
	"  --format SIZE PATH   create a file for --protected-file, and exit\n"
	"  --sleep              let idle lcores sleep, at some cost in latency\n";

static atomic_bool stopping;
static bool may_sleep;

static uint64_t parse_size(const char *option, const char *text)
{
	uint64_t size;

	if (expand_number(text, &size) < 0)
		errx(EXIT_USAGE, "%s %s is not a size, such as 512M", option, text);
	return size;
}

static void parse_disk(struct settings *settings, bool in_ram, bool is_protected)
{
	if (settings->disk_count == MAX_NAMESPACES)
		errx(EXIT_USAGE, "there can be at most %d namespaces", MAX_NAMESPACES);
	if (in_ram)
		settings->disks[settings->disk_count].size =
			parse_size(is_protected ? "--protected-ram" : "--ram", optarg);
	else
		settings->disks[settings->disk_count].path = optarg;
	settings->disks[settings->disk_count++].is_protected = is_protected;
}

static int format(int argc, char **argv)
{
	if (argc != 4 || argv[3][0] == '-')
		errx(EXIT_USAGE, "give --format SIZE PATH, and nothing else");
	return image_create(argv[3], parse_size("--format", argv[2])) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void allow_host(struct subsystem *subsystem)
{
	if (!nqn_is_valid(optarg))
		errx(EXIT_USAGE,
		     "--allow-host takes a host's name, as in its /etc/nvme/hostnqn, which starts "
		     "with \"nqn.\" and has at most %d bytes",
		     NVME_NQN_MAX);
	subsystem->allowed_hosts = reallocarray(subsystem->allowed_hosts,
						subsystem->allowed_host_count + 1, sizeof(char *));
	if (!subsystem->allowed_hosts)
		err(EXIT_FAILURE, "--allow-host");
	subsystem->allowed_hosts[subsystem->allowed_host_count++] = optarg;
}

static void parse_option(struct settings *settings, int option)
{
	switch (option) {
	case 'p':
		settings->subsystem.port = parse_number("--port", optarg, 1, UINT16_MAX);
		break;
	case 'n':
		if (!nqn_is_valid(optarg) || strcmp(optarg, NVME_DISCOVERY_NQN) == 0)
			errx(EXIT_USAGE,
			     "--nqn takes a name of your own that starts with \"nqn.\" and has at "
			     "most %d bytes",
			     NVME_NQN_MAX);
		settings->subsystem.nqn = optarg;
		break;
	case 'a':
		allow_host(&settings->subsystem);
		break;
	case 'A':
		settings->subsystem.allow_any_host = true;
		break;
	case 'r':
	case 'f':
		parse_disk(settings, option == 'r', false);
		break;
	case 'R':
	case 'I':
		parse_disk(settings, option == 'R', true);
		break;
	case 's':
		may_sleep = true;
		break;
	case 'h':
		fputs(usage, stdout);
		exit(EXIT_SUCCESS);
	default:
		network_option(&settings->network, option);
	}
}

/* Returns how many of the arguments, with the program's name, are the EAL's. */
static int parse_arguments(struct settings *settings, int argc, char **argv)
{
	static const struct option options[] = {
		NETWORK_OPTIONS,
		{"port", required_argument, NULL, 'p'},
		{"nqn", required_argument, NULL, 'n'},
		{"ram", required_argument, NULL, 'r'},
		{"file", required_argument, NULL, 'f'},
		{"protected-ram", required_argument, NULL, 'R'},
		{"protected-file", required_argument, NULL, 'I'},
		{"sleep", no_argument, NULL, 's'},
		{"allow-host", required_argument, NULL, 'a'},
		{"allow-any-host", no_argument, NULL, 'A'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	int eal_count = 1;

	network_init(&settings->network);
	while (eal_count < argc && strcmp(argv[eal_count], "--") != 0)
		eal_count++;
	optind = eal_count < argc ? eal_count + 1 : 1;
	for (int option; (option = getopt_long(argc, argv, "+h", options, NULL)) != -1;)
		parse_option(settings, option);
	if (optind < argc)
		errx(EXIT_USAGE, "unexpected argument %s", argv[optind]);
	if (eal_count >= argc)
		eal_count = 1;
	network_check(&settings->network, eal_count > 1);
	if (!settings->subsystem.nqn || !settings->disk_count)
		errx(EXIT_USAGE, "give --nqn, --allow-host or --allow-any-host, and --ram or "
				 "--file; see --help");
	if (settings->subsystem.allow_any_host == (settings->subsystem.allowed_host_count > 0))
		errx(EXIT_USAGE, "give either --allow-host NQN for each host that may connect, or "
				 "--allow-any-host");
	return eal_count;
}

/* Ordinary pages, no files, and one lcore that may run on any of our CPUs. */
static int start_default_eal(const struct settings *settings, const char *program)
{
	uint64_t mebibytes = DEFAULT_HEAP_MIB;
	char memory[32], lcore[32];
	const char *words[] = {program,
			       memory,
			       lcore,
			       "--no-huge",
			       "--no-pci",
			       "--no-shconf",
			       "--no-telemetry",
			       "--log-level=lib.eal:error"};
	cpu_set_t allowed;

	for (unsigned int i = 0; i < settings->disk_count; i++)
		mebibytes += PROTECTED_SIZE(settings->disks[i].size >> 20) + 2;
	snprintf(memory, sizeof(memory), "-m%" PRIu64, mebibytes);
	snprintf(lcore, sizeof(lcore), "--lcores=0@%d", sched_getcpu());
	if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
		err(EXIT_FAILURE, "cannot list the CPUs that this process may use");

	/* The EAL reorders the words and never writes into them. */
	const int result = rte_eal_init(RTE_DIM(words), (char **)words);

	sched_setaffinity(0, sizeof(allowed), &allowed);
	return result;
}

static bool open_disks(struct settings *settings)
{
	for (unsigned int i = 0; i < settings->disk_count; i++) {
		const char *path = settings->disks[i].path;
		const bool is_protected = settings->disks[i].is_protected;

		if (path ? !namespace_add_file(&settings->subsystem, path, is_protected)
			 : !namespace_add_ram(&settings->subsystem, settings->disks[i].size,
					      is_protected))
			return false;
	}
	return true;
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SECONDS + (uint64_t)now.tv_nsec;
}

static int run_worker(void *arg)
{
	struct worker *worker = arg;
	const bool first = worker == worker->target->workers[0];

	for (uint64_t polls = 0, idle = 0; !stopping; polls++) {
		idle = worker_poll(worker) ? 0 : idle + 1;

		const bool sleeps = may_sleep && idle > IDLE_POLLS_BEFORE_SLEEP;

		if (first && (sleeps || polls % POLLS_PER_CONTROL == 0)) {
			target_poll(worker->target, now_ns());
			if (worker->target->port_lost)
				stopping = true;
		}
		if (sleeps)
			fer_engine_wait(worker->engine, MILLISECONDS);
	}
	return 0;
}

static void stop(int signal_number)
{
	(void)signal_number;
	stopping = true;
}

static bool serve(struct settings *settings)
{
	unsigned int lcores[RTE_MAX_LCORE] = {rte_get_main_lcore()}, count = 1, lcore;

	RTE_LCORE_FOREACH_WORKER(lcore)
		lcores[count++] = lcore;

	struct fer_dev *dev = network_open(&settings->network, lcores);

	if (!dev)
		return false;

	struct target *target = target_create(dev, &settings->subsystem);
	bool served = false;

	if (target) {
		signal(SIGINT, stop);
		signal(SIGTERM, stop);
		warnx("serving %s on port %u, with %u lcores", settings->subsystem.nqn,
		      settings->subsystem.port, count);
		for (unsigned int i = 1; i < count; i++)
			rte_eal_remote_launch(run_worker, target->workers[i], lcores[i]);
		run_worker(target->workers[0]);
		rte_eal_mp_wait_lcore();
		served = !target->port_lost;
		target_destroy(target);
	}
	if (fer_dev_close(dev) == 0)
		return served;
	warnx("%s", fer_last_error());
	return false;
}

int main(int argc, char **argv)
{
	static struct settings settings = {.subsystem.port = NVME_PORT};

	if (argc > 1 && strcmp(argv[1], "--format") == 0)
		return format(argc, argv);

	const int eal_count = parse_arguments(&settings, argc, argv);

	if ((eal_count > 1 ? rte_eal_init(eal_count, argv)
			   : start_default_eal(&settings, argv[0])) < 0)
		errx(EXIT_FAILURE, "cannot start DPDK: %s", rte_strerror(rte_errno));

	const bool served = open_disks(&settings) && serve(&settings);
	const bool durable = namespaces_close(&settings.subsystem);

	rte_eal_cleanup();
	return served && durable ? EXIT_SUCCESS : EXIT_FAILURE;
}
