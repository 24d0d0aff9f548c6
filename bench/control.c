/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What one thread's control calls cost an engine that another thread polls.
 * usage: control-cost SECONDS
 *
 * The device is a loopback one, so its only engine has both ends of every connection, and the CM.
 * First the engine is idle, so that any poll that reports work is one that a control call has held.
 * Then it READs blocks, in slices with and without connections coming and going.
 */

#include <err.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include <ferrule/ferrule.h>
#include <rte_cycles.h>
#include <rte_launch.h>
#include <rte_malloc.h>

#include "perf/median.h"
#include "support/eal.h"
#include "support/parse.h"

#define BLOCK 4096
#define WINDOW 32
#define STREAMS 64 /* connections that carry the READs */
#define SLICES 41
#define REPEATS 9
#define TICK_NS 1000000 /* a connection in each */
#define PORT 4420

enum task {
	READING,
	DRAINING, /* Until the engine's thread has reaped its last READ, and goes on to IDLING. */
	IDLING,
	STOPPING
};

/* The client's end, and then the server's. */
struct connection {
	struct fer_qp *qps[2];
	struct fer_cm_id *ids[2];
};

static struct {
	struct fer_dev *dev;
	struct fer_dev_info info;
	struct fer_engine *engine;
	struct fer_ip ip;
	struct fer_pd *pd;
	struct fer_cq *cq, *spare_cq;
	struct fer_mr *mr;
	uint8_t *blocks;
	struct fer_cm_channel *channels[2];
	struct fer_cm_id *listener;
	struct connection streams[STREAMS];
	struct fer_qp *deepest;
} bench;

static _Atomic enum task task;
static _Alignas(RTE_CACHE_LINE_SIZE) _Atomic uint64_t reads, held_ticks;

static void check(bool ok, const char *what)
{
	if (!ok)
		errx(APP_EXIT_FAILURE, "cannot %s: %s", what, fer_last_error());
}

static double seconds_of(uint64_t ticks)
{
	return (double)ticks / (double)rte_get_tsc_hz();
}

static void post_read(uint64_t number)
{
	const uintptr_t to = (uintptr_t)bench.blocks + number % STREAMS * 2 * BLOCK;
	const struct fer_sge sge = {to, BLOCK, fer_mr_lkey(bench.mr)};
	const struct fer_send_wr wr = {.op = FER_OP_READ,
				       .flags = FER_SEND_SIGNALED,
				       .sge = &sge,
				       .num_sge = 1,
				       .remote = {to + BLOCK, fer_mr_rkey(bench.mr)}};

	check(fer_post_send(bench.streams[number % STREAMS].qps[0], &wr, 1) == 1, "post");
}

static void read_blocks(void)
{
	uint64_t posted = 0, completed = 0;
	struct fer_wc wcs[WINDOW];

	while (task == READING || completed < posted) {
		while (posted - completed < WINDOW && task == READING)
			post_read(posted++);
		fer_engine_poll(bench.engine);
		for (int i = fer_cq_poll(bench.cq, wcs, WINDOW); i-- > 0; completed++)
			if (wcs[i].status != FER_STATUS_SUCCESS)
				errx(APP_EXIT_FAILURE, "a READ ended with %s",
				     fer_status_name(wcs[i].status));
		atomic_store_explicit(&reads, completed, memory_order_relaxed);
	}
}

static int poll_engine(__rte_unused void *arg)
{
	uint64_t held = 0;

	while (task != STOPPING) {
		read_blocks();
		atomic_compare_exchange_strong(&task, &(enum task){DRAINING}, IDLING);
		for (uint64_t before = rte_rdtsc(), now; task == IDLING; before = now) {
			const bool worked = fer_engine_poll(bench.engine);

			now = rte_rdtsc();
			held += worked ? now - before : 0;
			atomic_store_explicit(&held_ticks, held, memory_order_relaxed);
		}
	}
	return 0;
}

static struct fer_cm_id *await(unsigned int end, enum fer_cm_event_type type)
{
	struct fer_cm_event event;

	for (;;) {
		if (fer_cm_poll(bench.channels[end], &event, 1) == 0)
			sched_yield();
		else if (event.type == type)
			return event.id;
		else if (event.type != FER_CM_TIMEWAIT_EXIT)
			errx(APP_EXIT_FAILURE, "a connection got the event '%s'",
			     fer_cm_event_name(event.type));
	}
}

static void set_up(struct connection *connection)
{
	struct fer_qp_opts qp_opts;
	struct fer_cm_opts opts;

	fer_qp_opts_init(&qp_opts, sizeof(qp_opts));
	qp_opts.send_cq = bench.cq;
	for (unsigned int end = 0; end < 2; end++)
		check(fer_qp_create(bench.pd, &qp_opts, &connection->qps[end]) == 0, "create a QP");
	fer_cm_opts_init(&opts, sizeof(opts));
	opts.path.peer = bench.ip;
	opts.port = PORT;
	check(fer_cm_connect(bench.channels[0], connection->qps[0], &opts, &connection->ids[0]) ==
		      0,
	      "connect");
	connection->ids[1] = await(1, FER_CM_REQUEST);
	check(fer_cm_accept(connection->ids[1], connection->qps[1], NULL) == 0, "accept");
	for (unsigned int end = 0; end < 2; end++)
		await(end, FER_CM_ESTABLISHED);
}

static void tear_down(struct connection *connection)
{
	check(fer_cm_disconnect(connection->ids[0]) == 0, "disconnect");
	for (unsigned int end = 2; end-- > 0;) {
		await(end, FER_CM_DISCONNECTED);
		check(fer_cm_destroy(connection->ids[end]) == 0 &&
			      fer_qp_destroy(connection->qps[end]) == 0,
		      "destroy a connection");
	}
}

static void cycle_connection(void)
{
	struct connection connection;

	set_up(&connection);
	tear_down(&connection);
}

static void sleep_a_tick(struct timespec *since)
{
	since->tv_nsec += TICK_NS;
	since->tv_sec += since->tv_nsec / NS_PER_S;
	since->tv_nsec %= NS_PER_S;
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, since, NULL);
}

struct rates {
	double reads, ticks;
};

static struct rates slice(bool connecting, unsigned int ticks)
{
	const uint64_t start = rte_rdtsc(), first = reads;
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	for (unsigned int i = 0; i < ticks; i++) {
		if (connecting)
			cycle_connection();
		sleep_a_tick(&time);
	}

	const double seconds = seconds_of(rte_rdtsc() - start);

	return (struct rates){(double)(reads - first) / seconds, ticks / seconds};
}

static void measure_rates(double seconds)
{
	const unsigned int ticks = 1 + (unsigned int)(seconds * NS_PER_S / TICK_NS / SLICES / 2);
	double alone[SLICES], beside[SLICES], ratios[SLICES], connections[SLICES];

	for (unsigned int i = 0; i < SLICES; i++) {
		struct rates rates[2];

		/* The two take turns to go first. */
		for (unsigned int turn = i; turn < i + 2; turn++)
			rates[turn % 2] = slice(turn % 2, ticks);
		alone[i] = rates[0].reads;
		beside[i] = rates[1].reads;
		ratios[i] = beside[i] / RTE_MAX(alone[i], 1.0);
		connections[i] = rates[1].ticks;
	}
	printf("\"alone_iops\": %.6g, \"iops\": %.6g, \"ratio\": %.4g, "
	       "\"connections_per_second\": %.4g",
	       median(alone, SLICES), median(beside, SLICES), median(ratios, SLICES),
	       median(connections, SLICES));
}

static void create_deepest(void)
{
	struct fer_qp_opts opts;

	fer_qp_opts_init(&opts, sizeof(opts));
	opts.send_cq = bench.cq;
	opts.sq_depth = opts.rq_depth = bench.info.max_queue_depth;
	opts.max_send_sge = opts.max_recv_sge = bench.info.max_sge;
	opts.max_inline = bench.info.max_inline;
	check(fer_qp_create(bench.pd, &opts, &bench.deepest) == 0, "create the deepest QP");
}

static void destroy_deepest(void)
{
	check(fer_qp_destroy(bench.deepest) == 0, "destroy the deepest QP");
}

static void resize_cq(void)
{
	check(fer_cq_resize(bench.spare_cq, bench.info.max_cq_depth) == 0 &&
		      fer_cq_resize(bench.spare_cq, 1) == 0,
	      "resize a CQ");
}

static void read_counters(void)
{
	uint64_t values[128];

	check(fer_dev_counters(bench.dev, values, RTE_DIM(values)) > 0 &&
		      fer_engine_counters(bench.engine, values, RTE_DIM(values)) > 0 &&
		      fer_qp_counters(bench.streams[0].qps[0], values, RTE_DIM(values)) > 0,
	      "read counters");
}

struct call {
	const char *name;
	void (*make)(void);
	double took[REPEATS], held[REPEATS];
};

/* Makes the calls in turn, again and again. */
static void measure_holds(struct call *calls, unsigned int count)
{
	for (unsigned int i = 0; i < REPEATS; i++) {
		for (struct call *call = calls; call < calls + count; call++) {
			const uint64_t before = held_ticks, start = rte_rdtsc();

			call->make();
			call->took[i] = seconds_of(rte_rdtsc() - start);
			/* The poll that was held has yet to be counted. */
			rte_delay_us_sleep(TICK_NS / 1000);
			call->held[i] = seconds_of(held_ticks - before);
		}
	}
	for (struct call *call = calls; call < calls + count; call++)
		printf("\"%s took_ns\": %.0f, \"%s held_ns\": %.0f, ", call->name,
		       median(call->took, REPEATS) * NS_PER_S, call->name,
		       median(call->held, REPEATS) * NS_PER_S);
}

static void measure(double seconds)
{
	struct call calls[] = {{"create", create_deepest},
			       {"destroy", destroy_deepest},
			       {"resize", resize_cq},
			       {"counters", read_counters}};

	putchar('{');
	measure_holds(calls, RTE_DIM(calls));
	/* After the others, since time-wait gives the engine work later on. */
	measure_holds(&(struct call){"connection", cycle_connection}, 1);
	task = READING;
	measure_rates(seconds);
	for (task = DRAINING; task != IDLING;)
		sched_yield();
	puts("}");
}

static void open_bench(void)
{
	const size_t size = 2 * STREAMS * BLOCK;
	struct fer_cm_listen_opts opts;
	struct fer_address address;
	struct fer_link *link;

	check(fer_link_open_loopback(&link) == 0 && fer_dev_open(link, NULL, &bench.dev) == 0 &&
		      fer_dev_query(bench.dev, &bench.info, sizeof(bench.info)) == 0 &&
		      fer_address_parse("127.0.0.1/8", &address) == 0 &&
		      fer_dev_add_address(bench.dev, &address) == 0,
	      "open a device");
	bench.ip = address.ip;
	bench.engine = fer_dev_engine(bench.dev, 0);
	bench.blocks = rte_zmalloc(NULL, size, BLOCK);
	check(fer_pd_create(bench.dev, 0, &bench.pd) == 0 &&
		      fer_cq_create(bench.engine, NULL, &bench.cq) == 0 &&
		      fer_cq_create(bench.engine, NULL, &bench.spare_cq) == 0 &&
		      fer_mr_register(bench.pd, bench.blocks, size,
				      FER_ACCESS_LOCAL_WRITE | FER_ACCESS_REMOTE_READ,
				      &bench.mr) == 0,
	      "register a buffer");
	fer_cm_listen_opts_init(&opts, sizeof(opts));
	opts.port = PORT;
	check(fer_cm_channel_create(bench.dev, &bench.channels[0]) == 0 &&
		      fer_cm_channel_create(bench.dev, &bench.channels[1]) == 0 &&
		      fer_cm_listen(bench.channels[1], &opts, &bench.listener) == 0,
	      "listen");
}

static void close_bench(void)
{
	fer_cm_destroy(bench.listener);
	for (unsigned int end = 0; end < 2; end++)
		fer_cm_channel_destroy(bench.channels[end]);
	fer_mr_deregister(bench.mr);
	fer_cq_destroy(bench.spare_cq);
	fer_cq_destroy(bench.cq);
	fer_pd_destroy(bench.pd);
	check(fer_dev_close(bench.dev) == 0, "close the device");
	rte_free(bench.blocks);
}

int main(int argc, char **argv)
{
	const struct app_eal_defaults defaults = {
		.memory = 256 << 20, .lcores = 2, .pin = true, .quiet = true};
	struct app_args args;
	double seconds;

	if (argc != 2 || app_parse_real(argv[1], &seconds) != 0 || seconds < 0 || seconds > 3600)
		errx(APP_EXIT_USAGE, "usage: control-cost SECONDS");
	app_split_args(1, argv, &args);
	if (app_eal_init(&args, &defaults) != 0)
		return APP_EXIT_FAILURE;
	open_bench();
	task = IDLING;
	if (rte_eal_remote_launch(poll_engine, NULL, 1) != 0)
		errx(APP_EXIT_FAILURE, "cannot start the engine's lcore");
	for (unsigned int i = 0; i < STREAMS; i++)
		set_up(&bench.streams[i]);
	measure(seconds);
	for (unsigned int i = 0; i < STREAMS; i++)
		tear_down(&bench.streams[i]);
	task = STOPPING;
	rte_eal_wait_lcore(1);
	close_bench();
	return APP_EXIT_SUCCESS;
}
