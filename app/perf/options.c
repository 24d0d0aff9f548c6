/* SPDX-License-Identifier: BSD-3-Clause */
/* Parses the command line, and settles the defaults that depend on other options. */
#include "options.h"

#include <err.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <bsd/stdlib.h>
#include <rte_bitops.h>
#include <rte_common.h>

#include "support/parse.h"
#include "workload.h"

#define MAX_MESSAGE (UINT64_C(1) << 31)
#define MAX_QPS 65000 /* leaves the device room for the control connection */
#define MAX_DEPTH 32768
#define MAX_IO_WINDOW 16384
#define MIN_BLOCK 16 /* two stamps */
#define MAX_READS 128
#define MAX_INLINE 256
#define FRAME_OVERHEAD 100   /* bytes on the wire, roughly */
#define ROUND_TRIPS_POSTED 8 /* a resend may be lost too, and the QP must not run dry meanwhile */
#define MAX_RING_ENGINES 16  /* net_ring has so many queues */
#define FIRST_ROW 256	     /* what getopt_long() returns for the first row of the table */

static const char *const link_names[] = {"memif", "ring", "loopback", "sim", "tcp", "port"};
static const char *const lkey_names[] = {"region", "dma", "dump-fill"};
static const char *const guard_names[] = {"crc16", "crc32c", "crc64"};
static const char *const recovery_names[] = {
	[FER_RECOVERY_SELECTIVE] = "selective", [FER_RECOVERY_STANDARD] = "standard"};

enum kind {
	FLAG,
	NUMBER,
	SIZE,
	RATE,
	REAL,
	LINK,
	LKEY,
	RECOVERY,
	GUARD,
	SERVER
};

struct row {
	const char *name, *value;
	enum kind kind;
	size_t offset;
	double min, max;
	const char *help;
};

#define AT(field) offsetof(struct options, field)

/* clang-format off */
static const struct row rows[] = {
	{"size", "BYTES", SIZE, AT(size), 1, 0x1p46, "of a message (64K; latency 64), block or region (4K)"},
	{"qps", "N", NUMBER, AT(qps), 1, MAX_QPS, "queue pairs, which take turns (1; block I/O 64)"},
	{"depth", "N", NUMBER, AT(depth), 1, MAX_DEPTH, "requests outstanding on each QP"},
	{"mtu", "BYTES", SIZE, AT(mtu), 256, 4096, "path MTU (the largest that the link allows)"},
	{"seconds", "S", REAL, AT(seconds), 1e-6, 1e6, "how long to measure (2; simulated 0.05)"},
	{"count", "N", NUMBER, AT(count), 1, 1e15, "do exactly so many, with no warm-up"},
	{"batch", "N", NUMBER, AT(batch), 1, MAX_BATCH, "requests in a turn; the last is signalled"},
	{"window", "N", NUMBER, AT(window), 1, 1e10, "requests outstanding on all QPs (block I/O 64)"},
	{"disk", "BYTES", SIZE, AT(disk), 1, 0x1p46, "block I/O: the target's memory (256M, or what fits)"},
	{"reads", "N", NUMBER, AT(reads), 1, MAX_READS, "READs on the wire for each QP"},
	{"idle-qps", "N", NUMBER, AT(idle_qps), 0, MAX_QPS, "further QPs, connected and unused"},
	{"lkey", "KIND", LKEY, 0, 0, 0, "region (the default), dma or dump-fill"},
	{"recovery", "KIND", RECOVERY, 0, 0, 0, "selective (the default) or standard"},
	{"protect", "GUARD", GUARD, 0, 0, 0, "crc16, crc32c or crc64"},
	{"block", "BYTES", SIZE, AT(block), 512, 4096, "--protect: of data for each tuple, 512 or 4096 (4096)"},
	{"by-hand", NULL, FLAG, AT(by_hand), 0, 0, "--protect: with ISA-L and a copy, in place of keys"},
	{"inline-data", NULL, FLAG, AT(inline_data), 0, 0, "copy each message into its request"},
	{"keys", "N", NUMBER, AT(keys), 0, 0xfffff, "reg-mr: other keys that are live meanwhile"},
	{"engines", "N", NUMBER, AT(engines), 1, MAX_ENGINES, "on each device, an lcore each (1)"},
	{"service", NULL, FLAG, AT(service), 0, 0, "poll each engine from an lcore of its own"},
	{"no-huge", NULL, FLAG, AT(no_huge), 0, 0, "use ordinary pages even if hugepages are free"},
	{"json", NULL, FLAG, AT(json), 0, 0, "print the result as one line of JSON"},
	{"quiet", NULL, FLAG, AT(quiet), 0, 0, "print only the line of main figures"},
	{"link", "LINK", LINK, 0, 0, 0, "memif (the default), ring, loopback, sim or, for block I/O, tcp"},
	{"floor", NULL, FLAG, AT(floor), 0, 0, "compare with bare frames: on memif; block I/O also on ring"},
	{"rate", "BITS", RATE, AT(sim.rate), 1e6, 1e13, "sim: of each link, per second (100G)"},
	{"rtt-us", "US", REAL, AT(sim.rtt_us), 0, 1e6, "sim: round trip in microseconds (10)"},
	{"loss", "P", REAL, AT(sim.loss), 0, 1, "sim: the chance that a frame is lost (0)"},
	{"reorder", "P", REAL, AT(sim.reorder), 0, 1, "sim: the chance that a frame is held back (0)"},
	{"senders", "N", NUMBER, AT(sim.senders), 1, 250, "sim: hosts whose data goes to one (1)"},
	{"waiting-qps", "N", NUMBER, AT(sim.waiting_qps), 0, MAX_QPS, "sim: further QPs whose SEND finds no receive"},
	{"buffer", "BYTES", SIZE, AT(sim.buffer), 8192, 0x1p30, "sim: of each switch port (1M)"},
	{"no-ecn", NULL, FLAG, AT(sim.no_ecn), 0, 0, "sim: the switch marks nothing"},
	{"seed", "N", NUMBER, AT(sim.seed), 0, 0x1p64, "sim: one seed replays one run (1)"},
	{"listen", NULL, FLAG, AT(listen), 0, 0, "serve one client, on the EAL options' port"},
	{"connect", "ADDRESS", SERVER, 0, 0, 0, "run against the listener there"},
	{"cm-port", "N", NUMBER, AT(cm_port), 1, 65534, "where the listener listens (18515)"},
};
/* clang-format on */

const char *link_name(enum link_kind link)
{
	return link_names[link];
}

const char *recovery_name(enum fer_recovery recovery)
{
	return recovery_names[recovery];
}

__attribute__((noreturn, format(printf, 1, 2))) static void misuse(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vwarnx(format, values);
	va_end(values);
	fputs("Try 'ferrule-perf --help'.\n", stderr);
	exit(APP_EXIT_USAGE);
}

static void print_help(void)
{
	puts("usage: ferrule-perf [EAL options --] TEST [options]\n\nTests:");
	for (unsigned int i = 0; i < workload_count; i++)
		printf("  %-20s %s\n", workloads[i]->name, workloads[i]->summary);
	puts("\nOptions:");
	for (const struct row *row = rows; row < rows + RTE_DIM(rows); row++)
		printf("  --%s %-*s %s\n", row->name, 17 - (int)strlen(row->name),
		       row->value != NULL ? row->value : "", row->help);
	fputs(APP_NET_USAGE, stdout);
	puts("  --help, --version");
}

static unsigned int choose(const struct row *row, const char *text, const char *const names[],
			   unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		if (strcmp(text, names[i]) == 0)
			return i;
	misuse("--%s takes %s, not '%s'", row->name, row->help, text);
}

static void take_number(const struct row *row, const char *text, void *field)
{
	static int (*const parsers[])(const char *, uint64_t *) = {
		[NUMBER] = app_parse_number,
		[SIZE] = app_parse_size,
		[RATE] = app_parse_rate,
	};
	int err = row->kind == REAL ? app_parse_real(text, field) : parsers[row->kind](text, field);
	double value = row->kind == REAL ? *(double *)field : (double)*(uint64_t *)field;

	if (err != 0 || value < row->min || value > row->max)
		misuse("--%s takes a number from %.15g to %.15g, not '%s'", row->name, row->min,
		       row->max, text);
}

static void take(struct options *options, const struct row *row, const char *text)
{
	void *field = (char *)options + row->offset;

	switch (row->kind) {
	case FLAG:
		*(bool *)field = true;
		break;
	case LINK:
		options->link = choose(row, text, link_names, LINK_PORT);
		break;
	case LKEY:
		options->plan.lkey = choose(row, text, lkey_names, RTE_DIM(lkey_names));
		break;
	case RECOVERY:
		options->plan.recovery = choose(row, text, recovery_names, RTE_DIM(recovery_names));
		break;
	case GUARD:
		options->plan.guard =
			FER_GUARD_CRC16 + choose(row, text, guard_names, RTE_DIM(guard_names));
		break;
	case SERVER:
		if (fer_ip_parse(text, &options->server) != 0)
			misuse("--connect: %s", fer_last_error());
		options->connect = true;
		break;
	default:
		take_number(row, text, field);
	}
}

/* Returns the name of an option that only the simulator takes, if one was given. */
static const char *take_all(struct options *options)
{
	static const struct option shared[] = {
		APP_NET_OPTIONS,
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'V'},
		{NULL},
	};
	struct option table[RTE_DIM(rows) + RTE_DIM(shared)];
	const char *simulated = NULL;
	int found;

	for (unsigned int i = 0; i < RTE_DIM(rows); i++)
		table[i] =
			(struct option){rows[i].name, rows[i].value != NULL, NULL, FIRST_ROW + i};
	memcpy(table + RTE_DIM(rows), shared, sizeof(shared));
	while ((found = getopt_long(options->args.argc, options->args.argv, "h", table, NULL)) !=
	       -1) {
		if (found == 'h' || found == 'V') {
			if (found == 'h')
				print_help();
			else
				printf("ferrule-perf %s\n", fer_version());
			exit(APP_EXIT_SUCCESS);
		} else if (found >= FIRST_ROW && found < FIRST_ROW + (int)RTE_DIM(rows)) {
			const struct row *row = &rows[found - FIRST_ROW];

			take(options, row, optarg);
			if (row->offset >= AT(sim))
				simulated = row->name;
		} else if (app_net_option(&options->net, found, optarg) != 0) {
			exit(APP_EXIT_USAGE);
		}
	}
	if (app_net_check(&options->net) != 0)
		exit(APP_EXIT_USAGE);
	return simulated;
}

static void take_test(struct options *options, int count, char **words)
{
	if (count > 1)
		misuse("'%s' is one test too many", words[1]);
	if (count == 0 && options->listen)
		return;
	if (count == 0)
		misuse("name a test, such as write-bw");
	for (unsigned int i = 0; i < workload_count; i++) {
		if (strcmp(words[0], workloads[i]->name) == 0) {
			options->workload = workloads[i];
			options->plan.workload = i;
			return;
		}
	}
	misuse("there is no test '%s'", words[0]);
}

static bool has_floor(const struct options *options)
{
	if (options->count != 0 || options->service)
		return false;
	return options->link == LINK_MEMIF
		       ? !options->workload->connects
		       : options->link == LINK_RING && options->workload->storage;
}

/* LINK_PORT stands for "not given" until here. */
static void settle_link(struct options *options)
{
	const struct workload *workload = options->workload;
	bool eal = options->args.eal_argc > 0;

	if (options->listen || options->connect) {
		if (options->link != LINK_PORT || (options->listen && options->connect))
			misuse("give only one of --link, --listen and --connect");
		if (!app_net_is_portless(&options->net) &&
		    (!app_names_port(&options->args) || options->net.count == 0))
			misuse("--listen and --connect need EAL options that name a port, and "
			       "--ip; or --net NAME; or --netdev INTERFACE");
		if (workload != NULL && workload->run_alone != NULL)
			misuse("%s has no peer", workload->name);
	} else if (workload->run_alone != NULL) {
		options->link = LINK_LOOPBACK;
	} else if (options->net.count > 0 || app_has_peers(&options->args, &options->net)) {
		misuse("--net, --netdev, a port or --ip needs --listen or --connect ADDRESS");
	} else if (app_net_has_flow_control(&options->net)) {
		misuse("--pause and --pfc need a port, and --listen or --connect ADDRESS");
	} else if (options->link == LINK_PORT) {
		options->link = LINK_MEMIF;
	}
	if (options->net.kernel_interface != NULL && options->link != LINK_PORT)
		misuse("--kernel-interface needs a port, with --listen or --connect ADDRESS");
	if (link_forks(options->link) && eal)
		misuse("the two processes of %s cannot share EAL options; choose another --link",
		       link_name(options->link));
	if (options->no_huge && eal)
		misuse("with EAL options, --no-huge goes among them");
	if (options->floor && !has_floor(options))
		misuse("--floor is for timed transfers on --link memif, or block I/O on ring, "
		       "without --service");
	if (options->service && workload == &qp_memory)
		misuse("qp-memory polls nothing, so it takes no --service");
	if (options->service && options->link == LINK_SIM)
		misuse("the simulator polls its own engines, so it takes no --service");
}

static void check_tcp(const struct options *options)
{
	if (!options->workload->storage)
		misuse("the link 'tcp' is only for io-read and io-write");
	if (options->engines > 1 || options->service || options->mtu != 0 || options->reads != 0 ||
	    options->idle_qps != 0 || options->plan.lkey != LKEY_REGION ||
	    options->plan.recovery != FER_RECOVERY_SELECTIVE)
		misuse("the kernel's TCP has no --engines, --service, --mtu, --reads, --idle-qps, "
		       "--recovery or --lkey");
}

static void check_engines(const struct options *options)
{
	const struct workload *workload = options->workload;

	if (options->engines == 1)
		return;
	if (workload != NULL && (workload->run_alone != NULL || workload->connects))
		misuse("%s has no traffic to spread over --engines", workload->name);
	if (options->floor)
		misuse("--floor has one lcore at each end, so it takes no --engines");
	if (options->link == LINK_RING && options->engines > MAX_RING_ENGINES)
		misuse("a ring port has queues for at most %d --engines", MAX_RING_ENGINES);
	if (options->count != 0 && options->count < options->engines)
		misuse("--count is less than --engines");
}

/* Large messages need few requests to fill the link, and a long simulated path needs more. */
static uint64_t requests_in_all(const struct options *options)
{
	const uint64_t usual = RTE_MIN((4 * MIN_SPAN - 1) / options->size + 1, UINT64_C(128));
	const double path_bytes = (double)options->sim.rate / 8 * options->sim.rtt_us / 1e6;
	const double on_path = path_bytes / (double)(options->size + FRAME_OVERHEAD);

	if (options->link != LINK_SIM)
		return usual;
	return RTE_MAX(usual, (uint64_t)RTE_MIN(ROUND_TRIPS_POSTED * on_path, (double)MAX_DEPTH));
}

/* Many QPs need few requests each. */
static void settle_queues(struct options *options)
{
	uint64_t in_all = requests_in_all(options);
	bool deep_reads = options->size <= 4096 || options->link == LINK_SIM;
	uint64_t qps = (options->qps - 1) / options->engines + 1; /* of an engine */

	if (options->workload->latency) {
		if (options->depth > 1 || options->batch > 1 || options->window > 1)
			warnx("a latency test has one request outstanding, whatever --depth says");
		options->depth = options->batch = 1;
		options->window = options->engines;
	}
	if (options->batch == 0) {
		uint64_t most = options->link == LINK_SIM ? 1 : qps > 1 ? 16 : 32;

		most = RTE_MIN(most, MIN_SPAN / 4 / options->size);
		if (options->depth != 0)
			most = RTE_MIN(most, qps > 1 ? options->depth : options->depth / 2);
		if (options->window != 0)
			most = RTE_MIN(most, options->window / options->engines);
		for (options->batch = RTE_MAX(most, UINT64_C(1));
		     options->depth % options->batch != 0;)
			options->batch--;
	}
	if (options->depth == 0)
		options->depth =
			RTE_MAX(in_all / qps / options->batch, UINT64_C(1)) * options->batch;
	if (options->window == 0)
		options->window = options->engines * qps * options->depth;
	if (options->window < options->engines * options->batch)
		misuse("--window is less than --batch for each of the --engines");
	if (options->reads == 0)
		options->reads = options->workload->op == FER_OP_READ && deep_reads
					 ? RTE_MIN(options->depth, (uint64_t)MAX_READS)
					 : 16;
}

static void settle_storage(struct options *options)
{
	if (options->depth != 0 || options->batch > 1)
		misuse("block I/O posts each command alone, and takes --window, not --depth or "
		       "--batch");
	if (options->window == 0)
		options->window = 64;
	if (options->reads == 0)
		options->reads = 16;
	/* The simulator's hosts have one process's memory between them. */
	if (options->disk == 0 && options->sim.senders > 1)
		options->disk = RTE_MAX(DEFAULT_DISK / options->sim.senders,
					options->size * options->engines);
	options->depth = RTE_MIN(options->window, (uint64_t)UINT16_MAX);
	options->batch = 1;
}

static void settle_protection(struct options *options)
{
	struct plan *plan = &options->plan;

	if (!plan->guard && (options->block != 0 || options->by_hand))
		misuse("--block and --by-hand go with --protect");
	if (options->block != 0 && options->block != 512 && options->block != 4096)
		misuse("--block is 512 or 4096");
	if (plan->guard && (options->floor || options->workload->run_alone != NULL))
		misuse("--protect is for write-bw, read-bw and send-bw, without --floor");
	if (options->by_hand && (options->workload != &write_bw || plan->guard == FER_GUARD_CRC64 ||
				 (options->link != LINK_RING && options->link != LINK_LOOPBACK)))
		misuse("--by-hand is for write-bw on --link ring or loopback, with crc16 or "
		       "crc32c");
	plan->short_blocks = options->block == 512;
	plan->by_hand = options->by_hand;
}

static void settle_plan(struct options *options)
{
	const struct workload *workload = options->workload;
	struct plan *plan = &options->plan;
	const char *fault;

	if (options->size == 0)
		options->size = workload->size;
	if (workload->op == FER_OP_FETCH_ADD && options->size != workload->size) {
		warnx("an atomic has 8 bytes, whatever --size says");
		options->size = workload->size;
	}
	if (options->qps == 0)
		options->qps = RTE_MAX((uint64_t)workload->qps, options->engines);
	if (options->disk != 0 && !workload->storage)
		misuse("--disk is for io-read and io-write");
	if (options->sim.waiting_qps != 0 &&
	    (workload->storage || workload->latency || workload->connects))
		misuse("--waiting-qps is for write-bw, read-bw and send-bw");
	settle_protection(options);
	if (workload->run_alone != NULL)
		return;
	if (workload->connects) {
		if (options->link == LINK_LOOPBACK || options->sim.senders > 1)
			misuse("conn-rate needs exactly two devices");
		options->count = options->count != 0 ? options->count : options->qps;
		options->qps = 1;
		if (options->count > MAX_QPS)
			misuse("conn-rate holds its connections together, so at most %d", MAX_QPS);
	}
	if (workload->storage)
		settle_storage(options);
	else
		settle_queues(options);
	plan->pattern = arc4random();
	plan->size = RTE_MIN(options->size, MAX_MESSAGE + 1);
	plan->qps = options->qps;
	options->idle_qps += options->sim.waiting_qps;
	plan->idle_qps = RTE_MIN(options->idle_qps, (uint64_t)UINT16_MAX);
	plan->depth = options->depth;
	plan->batch = options->batch;
	plan->engines = options->engines;
	plan->mtu = options->mtu;
	plan->inline_data = options->inline_data;
	plan->reads = options->reads;
	fault = plan_fault(plan);
	if (fault == NULL && options->disk != 0)
		fault = plan_set_disk(plan, options->disk);
	if (fault != NULL)
		misuse("%s", fault);
}

void options_parse(int argc, char **argv, struct options *options)
{
	const char *simulated;

	*options = (struct options){
		.link = LINK_PORT,
		.cm_port = 18515,
		.engines = 1,
		.sim = {.rate = 100000000000,
			.rtt_us = 10,
			.senders = 1,
			.seed = 1,
			.buffer = 1 << 20},
	};
	app_split_args(argc, argv, &options->args);
	simulated = take_all(options);
	take_test(options, options->args.argc - optind, options->args.argv + optind);
	settle_link(options);
	if (options->link == LINK_TCP)
		check_tcp(options);
	check_engines(options);
	if (simulated != NULL && options->link != LINK_SIM)
		misuse("--%s is for --link sim", simulated);
	if (options->seconds == 0)
		options->seconds = options->link == LINK_SIM ? 0.05 : 2;
	if (!options->listen)
		settle_plan(options);
}

static const char *storage_fault(const struct plan *plan)
{
	if (plan->size < MIN_BLOCK)
		return "a block has at least " RTE_STR(MIN_BLOCK) " bytes";
	if (plan->depth < plan->engines || plan->depth > MAX_IO_WINDOW)
		return "block I/O takes a --window from 1 for each engine to " RTE_STR(
			MAX_IO_WINDOW);
	if (plan->blocks != 0 && plan->blocks < plan->engines)
		return "--disk has no block for each engine";
	if (plan->inline_data || plan->lkey == LKEY_DUMP_FILL)
		return "block I/O takes neither --inline-data nor --lkey dump-fill";
	return NULL;
}

static const char *protection_fault(const struct plan *plan)
{
	const struct workload *workload = workloads[plan->workload];

	if (workload->latency || workload->storage || workload->connects || plan->inline_data ||
	    plan->lkey != LKEY_REGION)
		return "--protect is for write-bw, read-bw and send-bw, with no --lkey or "
		       "--inline-data";
	if (plan->size % plan_block(plan) != 0)
		return "with --protect, --size is a multiple of --block";
	if (plan_on_wire(plan, plan_span(plan)) > MAX_MESSAGE)
		return "with --protect, a batch and its tuples come to at most 2G";
	return NULL;
}

const char *plan_set_disk(struct plan *plan, uint64_t bytes)
{
	if (bytes / plan->size < plan->engines || bytes / plan->size > UINT32_MAX)
		return "--disk holds from 1 block for each engine to 2^32 - 1 blocks";
	plan->blocks = bytes / plan->size;
	return NULL;
}

const char *plan_fault(const struct plan *plan)
{
	const struct workload *workload =
		plan->workload < workload_count ? workloads[plan->workload] : NULL;

	if (workload == NULL || workload->run_alone != NULL || plan->lkey > LKEY_DUMP_FILL ||
	    plan->recovery > FER_RECOVERY_STANDARD)
		return "the test, the kind of lkey or the recovery is unknown";
	if (plan->size == 0 || plan->size > MAX_MESSAGE)
		return "a message holds from 1 byte to 2G";
	if (workload->op == FER_OP_FETCH_ADD && plan->size != workload->size)
		return "an atomic has 8 bytes";
	if (plan->qps == 0 || (uint64_t)plan->qps + plan->idle_qps > MAX_QPS)
		return "--qps and --idle-qps come to more than " RTE_STR(MAX_QPS);
	if (plan->engines == 0 || plan->qps < plan->engines)
		return "--qps is less than --engines";
	if (workload->storage && storage_fault(plan) != NULL)
		return storage_fault(plan);
	if (plan->batch == 0 || plan->batch > (workload->latency ? 1 : MAX_BATCH) ||
	    plan->depth == 0 || plan->depth > MAX_DEPTH || plan->depth % plan->batch != 0)
		return "--depth must be a multiple of --batch";
	if (plan->mtu != 0 && !rte_is_power_of_2(plan->mtu))
		return "--mtu takes 256, 512, 1024, 2048 or 4096";
	if (plan->inline_data && (plan->size > MAX_INLINE || plan->lkey != LKEY_REGION ||
				  (workload->op != FER_OP_WRITE && workload->op != FER_OP_SEND)))
		return "--inline-data is for WRITEs and SENDs of up to " RTE_STR(
			MAX_INLINE) " bytes, with no --lkey";
	if (plan->lkey == LKEY_DUMP_FILL && workload->latency)
		return "--lkey dump-fill is for bandwidth tests";
	return plan->guard ? protection_fault(plan) : NULL;
}

uint64_t plan_payload(const struct plan *plan)
{
	return workloads[plan->workload]->connects ? 0 : plan->size;
}

uint64_t plan_span(const struct plan *plan)
{
	uint64_t turn = (uint64_t)plan->batch * plan->size;

	return (MIN_SPAN + turn - 1) / turn * turn;
}
