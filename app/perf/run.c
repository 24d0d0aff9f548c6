/* SPDX-License-Identifier: BSD-3-Clause */
/* The measuring loop, and what comes before and after it. */
#include "run.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_eal.h>

#include "crew.h"

#define WARM_UP_SECONDS 0.1
#define SLICE_SECONDS 0.02
#define MAX_SLICES 4096
#define POLLS_PER_CHORE 1024
#define ERASE_LINE "\r\033[K"

/* One lcore's part of a run. No other lcore writes to it, or to its sides, while it steps. */
struct loop {
	_Alignas(APART) struct side *initiators;
	struct side *targets;
	unsigned int flows, engine;
	uint64_t stopped;		/* the clock, after its last step */
	atomic_uint_least64_t progress; /* messages completed, for the live line */
	struct histogram latency;
};

struct run {
	struct rig *rig;
	const struct options *options;
	struct side *initiators, *targets; /* no targets if there is a peer */
	unsigned int flows;
	struct peer *peer;
	struct floor *floor;
	struct loop *loops; /* one for each of the rig's pollers */
	uint64_t end;	    /* when they stop posting */
	atomic_bool failed;

	/* What has been measured. */
	_Alignas(APART) uint64_t messages;
	uint64_t ticks;
	double fairness;
	struct histogram latency, slice_latency;
	struct {
		double ratios[MAX_SLICES], rates[MAX_SLICES];
		unsigned int slices;
		struct histogram latency;
	} bare;

	/* The live line: when it was last drawn, and the progress then. */
	struct {
		bool on, drawn;
		uint64_t tsc, now, messages;
	} live;
};

static uint64_t completed(const struct side *sides, unsigned int count)
{
	uint64_t sum = 0;

	for (unsigned int i = 0; i < count; i++)
		sum += sides[i].completed;
	return sum;
}

static uint64_t payload_size(const struct plan *plan)
{
	return workloads[plan->workload]->connects ? 0 : plan->size;
}

static void draw_live_line(struct run *run, uint64_t now)
{
	uint64_t messages = 0;
	double rate;

	if (!run->live.on || rte_rdtsc() - run->live.tsc < rte_get_tsc_hz() / 4 ||
	    now <= run->live.now)
		return;
	for (unsigned int i = 0; i < run->rig->pollers; i++)
		messages += atomic_load_explicit(&run->loops[i].progress, memory_order_relaxed);
	rate = (double)(messages - run->live.messages) * run->rig->ticks_per_second /
	       (double)(now - run->live.now);
	fprintf(stderr, ERASE_LINE "%s: %.2f Gb/s, %.3f M/s\r", run->options->workload->name,
		rate * (double)payload_size(&run->options->plan) * 8 / 1e9, rate / 1e6);
	run->live.tsc = rte_rdtsc();
	run->live.now = now;
	run->live.messages = messages;
	run->live.drawn = true;
}

/* Jain's index of the messages that each QP has completed. */
static double fairness(const struct run *run)
{
	double sum = 0, squares = 0, count = 0;

	for (unsigned int i = 0; i < run->flows; i++) {
		for (uint32_t q = 0; q < run->initiators[i].plan.qps; q++) {
			double share = (double)run->initiators[i].lanes[q].completed;

			sum += share;
			squares += share * share;
			count++;
		}
	}
	return squares > 0 ? sum * sum / (count * squares) : 0;
}

/* One turn of every end. Returns 1 while messages are left, 0 when none are, or -1. */
static inline int step(struct rig *rig, struct loop *loop, uint64_t *now)
{
	bool unfinished = false;

	for (struct side *side = loop->initiators; side < loop->initiators + loop->flows; side++) {
		if (unlikely(side->role->poll(side, *now) < 0))
			return -1;
		unfinished |= side->completed < side->limit;
	}
	rig_poll_engine(rig, loop->engine);
	for (unsigned int i = 0; loop->targets != NULL && i < loop->flows; i++)
		if (unlikely(side_poll(&loop->targets[i], *now) < 0))
			return -1;
	if (unfinished)
		*now = rig_now(rig);
	return unfinished;
}

/* The same for a flow whose ends are timed. The host's turn comes first, as it sends first. */
static inline int timed_step(struct loop *loop, uint64_t *now)
{
	if (unlikely(side_timed_turn(loop->initiators, now) < 0 ||
		     (loop->targets != NULL && side_timed_turn(loop->targets, now) < 0)))
		return -1;
	return loop->initiators->completed < loop->initiators->limit;
}

static void fail(struct run *run)
{
	atomic_store_explicit(&run->failed, true, memory_order_relaxed);
}

static bool has_failed(const struct run *run)
{
	return atomic_load_explicit(&run->failed, memory_order_relaxed);
}

/* The main lcore's duties between steps. */
static void do_chores(struct run *run, uint64_t now)
{
	if (run->peer != NULL && !has_failed(run) && peer_check(run->peer) != 0)
		fail(run);
	draw_live_line(run, now);
}

/*
 * Steps until the clock reaches run->end, every initiator its limit, or any lcore a failure.
 * The benchmark has callgrind count what runs under this name.
 */
static __rte_noinline void step_until(void *context, unsigned int engine)
{
	struct run *run = context;
	struct rig *rig = run->rig;
	struct loop *loop = &run->loops[engine];
	const bool timed = loop->initiators->timed;
	const uint64_t end = run->end;
	uint64_t now = rig_now(rig);
	int state;

	for (unsigned int polls = 1;; polls++) {
		state = timed ? timed_step(loop, &now) : step(rig, loop, &now);
		if (unlikely(state <= 0 || now >= end))
			break;
		if (likely(polls % POLLS_PER_CHORE != 0))
			continue;
		atomic_store_explicit(&loop->progress, completed(loop->initiators, loop->flows),
				      memory_order_relaxed);
		if (engine == 0)
			do_chores(run, now);
		if (has_failed(run) || (interrupted && end != UINT64_MAX))
			break;
	}
	loop->stopped = now;
	if (state < 0)
		fail(run);
}

/* Has every lcore step. The time is that of the last to stop. */
static int step_all(struct run *run, uint64_t end)
{
	const uint64_t start = rig_now(run->rig), before = completed(run->initiators, run->flows);
	uint64_t stopped = start;

	run->end = end;
	crew_assign(run->rig, step_until, run);
	step_until(run, 0);
	while (crew_busy(run->rig)) {
		rig_poll(run->rig);
		do_chores(run, rig_now(run->rig));
	}
	for (unsigned int i = 0; i < run->rig->pollers; i++)
		stopped = RTE_MAX(stopped, run->loops[i].stopped);
	run->messages += completed(run->initiators, run->flows) - before;
	run->ticks += stopped - start;
	return has_failed(run) ? -1 : 0;
}

/* Adds the lcores' samples to the histogram. It is too slow to do between two steps. */
static void collect_latency(struct run *run, struct histogram *into)
{
	for (unsigned int i = 0; i < run->rig->pollers; i++)
		histogram_move(into, &run->loops[i].latency);
}

/* Lets what has been posted finish. */
static int drain(struct run *run)
{
	for (unsigned int i = 0; i < run->flows; i++)
		run->initiators[i].limit = run->initiators[i].posted;
	return step_all(run, UINT64_MAX);
}

/* Posts for so long, or with --count so many, and leaves the rest in flight. */
static int post_for(struct run *run, double seconds)
{
	uint64_t count = run->options->count;

	for (struct side *side = run->initiators; side < run->initiators + run->flows; side++)
		side->limit = count != 0 ? plan_share(&side->plan, count, side->engine_index)
					 : UINT64_MAX;
	return step_all(run, count != 0 ? UINT64_MAX - 1 : rig_after(run->rig, seconds));
}

/* The time includes draining, so only what has been acknowledged counts. */
static int slice(struct run *run, double seconds)
{
	return post_for(run, seconds) < 0 ? -1 : drain(run);
}

static uint32_t path_mtu(const struct side *side)
{
	struct fer_qp_info info = {0};

	fer_qp_query(side->lanes[0].qp, &info, sizeof(info));
	return info.mtu;
}

/* Rates between two cores drift, so each slice is compared with the bare one that follows it. */
static int alternate_with_floor(struct run *run)
{
	const double half = run->options->seconds / 2;
	const unsigned int slices = (unsigned int)fmin(ceil(half / SLICE_SECONDS), MAX_SLICES);
	const uint32_t mtu = path_mtu(run->initiators);

	while (run->bare.slices < slices && !interrupted) {
		uint64_t messages = run->messages, ticks = run->ticks;
		double our_time, our_rate, bare_rate;

		if (slice(run, half / slices) != 0)
			return -1;
		our_rate = (double)(run->messages - messages) * run->options->plan.size /
			   (double)(run->ticks - ticks);
		collect_latency(run, &run->slice_latency);
		our_time = histogram_quantile(&run->slice_latency, 0.5);
		histogram_move(&run->latency, &run->slice_latency);
		rig_settle(run->rig);
		bare_rate = floor_slice(run->floor, run->initiators, run->targets, mtu,
					(uint64_t)(half / slices * run->rig->ticks_per_second),
					&run->slice_latency);
		if (bare_rate < 0)
			return -1;
		run->bare.rates[run->bare.slices] = bare_rate;
		run->bare.ratios[run->bare.slices] =
			run->options->workload->latency
				? our_time / histogram_quantile(&run->slice_latency, 0.5)
				: our_rate / bare_rate;
		run->bare.slices += !interrupted;
		histogram_move(&run->bare.latency, &run->slice_latency);
	}
	return 0;
}

/* Virtual time starts cold, and stops at the deadline: what is in flight then does not count. */
static int simulate(struct run *run)
{
	int state = post_for(run, run->options->seconds);
	uint64_t messages = run->messages, ticks = run->ticks;

	run->fairness = fairness(run);
	if (state < 0 || drain(run) != 0)
		return -1;
	if (messages > 0) {
		run->messages = messages;
		run->ticks = ticks;
	}
	return 0;
}

double warm_up_seconds(const struct options *options)
{
	return fmin(options->seconds / 5, WARM_UP_SECONDS);
}

static int measure(struct run *run)
{
	const struct options *options = run->options;

	if (run->rig->sim != NULL)
		return simulate(run);
	if (options->count == 0) {
		if (slice(run, warm_up_seconds(options)) != 0)
			return -1;
		run->messages = run->ticks = 0;
		collect_latency(run, &run->slice_latency);
		run->slice_latency = (struct histogram){0};
	}
	return run->floor != NULL ? alternate_with_floor(run) : slice(run, options->seconds);
}

static int by_value(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

static double median(double *values, unsigned int count)
{
	qsort(values, count, sizeof(*values), by_value);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static json_t *describe(const struct plan *plan, const struct side *side,
			const struct figures *figures)
{
	json_t *result = result_new(side->workload->name, side->rig->options->link,
				    payload_size(plan), figures);

	if (side->workload->connects) {
		result_add_real(result, "connections_per_second",
				(double)figures->messages * 1e9 / (double)figures->elapsed_ns);
		return result;
	}
	if (side->workload->storage)
		result_add_io(result, plan, figures);
	result_add_count(result, "qps", plan->qps);
	result_add_count(result, "depth", plan->depth);
	result_add_count(result, "batch", plan->batch);
	result_add_count(result, "engines", plan->engines);
	result_add_count(result, "mtu", path_mtu(side));
	result_add_count(result, "retransmits", rig_counter(side->rig, FER_COUNTER_RETRANSMITS));
	if (plan->idle_qps > 0)
		result_add_count(result, "idle_qps", plan->idle_qps);
	return result;
}

static void add_floor(json_t *result, struct run *run)
{
	const struct workload *workload = run->options->workload;
	const double ticks_per_ns = run->rig->ticks_per_second / 1e9;
	const double bytes_per_ns = median(run->bare.rates, run->bare.slices) * ticks_per_ns;
	const double p50_ns = histogram_quantile(&run->bare.latency, 0.5) / ticks_per_ns;

	result_add_real(result, "floor_ratio", median(run->bare.ratios, run->bare.slices));
	if (workload->storage)
		result_add_real(result, "floor_iops", bytes_per_ns * 1e9 / run->options->plan.size);
	if (!workload->latency)
		result_add_real(result, "floor_gbps", bytes_per_ns * 8);
	if (p50_ns > 0)
		result_add_real(result, "floor_p50_ns", p50_ns);
}

static int report(struct run *run, const struct figures *figures)
{
	json_t *result = describe(&run->options->plan, run->initiators, figures);

	if (run->rig->sim != NULL) {
		result_add_count(result, "senders", run->options->sim.senders);
		result_add_real(result, "fairness", run->fairness);
		if (!run->options->workload->connects) /* disconnecting moves a QP to error */
			result_add_count(result, "qp_errors",
					 rig_counter(run->rig, FER_COUNTER_QP_ERRORS));
	}
	if (run->bare.slices > 0)
		add_floor(result, run);
	return result_print(result, run->options);
}

/* A target has its first poll before anything is sent to it. */
static int start_sides(struct run *run)
{
	for (unsigned int i = 0; i < run->flows; i++) {
		if (run->targets != NULL &&
		    (side_start(&run->targets[i]) != 0 || side_poll(&run->targets[i], 0) < 0))
			return -1;
		if (side_start(&run->initiators[i]) != 0)
			return -1;
	}
	return 0;
}

/* One lcore drives every flow, or each lcore the flow of its engine. */
static void share_flows(struct run *run)
{
	for (unsigned int i = 0; i < run->rig->pollers; i++) {
		struct loop *loop = &run->loops[i];

		loop->engine = i;
		loop->flows = run->flows / run->rig->pollers;
		loop->initiators = &run->initiators[i];
		loop->targets = run->targets != NULL ? &run->targets[i] : NULL;
		for (unsigned int flow = 0; flow < loop->flows; flow++)
			loop->initiators[flow].latency = &loop->latency;
	}
}

static void add_io_figures(struct figures *figures, const struct run *run)
{
	for (unsigned int i = 0; i < run->options->engines; i++)
		figures->disk +=
			(uint64_t)run->initiators[i].remote.blocks * run->options->plan.size;
	figures->host_ns = sides_busy_ns(run->initiators, run->flows);
	if (run->targets != NULL)
		figures->target_ns = sides_busy_ns(run->targets, run->flows);
}

/* With the QPs connected: measures, compares the data, and prints the result even of a failure. */
static int measure_and_report(struct run *run)
{
	struct figures figures = {.hugepages = rte_eal_has_hugepages()};
	bool finished;

	if (start_sides(run) != 0)
		return APP_EXIT_FAILURE;
	share_flows(run);
	run->live.tsc = rte_rdtsc();
	run->live.now = rig_now(run->rig);
	run->live.on = isatty(STDERR_FILENO);
	figures.verified = finished = measure(run) == 0;
	if (run->live.drawn)
		fputs(ERASE_LINE, stderr);
	collect_latency(run, &run->latency);
	figures.messages = run->messages;
	figures.bytes = run->messages * payload_size(&run->options->plan);
	figures_time(&figures, run->ticks, &run->latency, run->rig->ticks_per_second);
	add_io_figures(&figures, run);
	for (unsigned int i = 0; finished && i < run->flows; i++) {
		struct tally tally = side_tally(&run->initiators[i]);

		figures.verified &= side_check(&run->initiators[i], &tally);
		if (run->targets != NULL)
			figures.verified &= side_check(&run->targets[i], &tally);
	}
	if (finished && run->peer != NULL && peer_finish(run->peer, &figures) != 0)
		figures.verified = false;
	return report(run, &figures);
}

static struct run *run_new(struct rig *rig, unsigned int flows)
{
	struct run *run = allocate(1, sizeof(*run));

	run->rig = rig;
	run->options = rig->options;
	run->flows = flows;
	run->loops = allocate(rig->pollers, sizeof(*run->loops));
	run->initiators = allocate(flows, sizeof(*run->initiators));
	return run;
}

static void run_free(struct run *run)
{
	peer_close(run->peer);
	sides_close(run->initiators, run->flows);
	sides_close(run->targets, run->targets != NULL ? run->flows : 0);
	free(run->loops);
	free(run->initiators);
	free(run->targets);
	free(run);
}

/* Data flows into the first node, so that is the initiator of READs and the target of the rest. */
static int open_flow(struct run *run, unsigned int index)
{
	struct rig *rig = run->rig;
	const struct plan *plan = &run->options->plan;
	struct node *hub = rig->nodes,
		    *sender = &rig->nodes[(index / plan->engines + 1) % rig->node_count];
	bool pulls = run->options->workload->op == FER_OP_READ;

	if (side_open(&run->initiators[index], rig, pulls ? hub : sender, index, plan, true) != 0 ||
	    side_open(&run->targets[index], rig, pulls ? sender : hub, index, plan, false) != 0)
		return -1;
	return side_join(&run->initiators[index], &run->targets[index]);
}

/* Before the flows, as a disk may take what memory is left. */
static int open_ring_floor(struct run *run)
{
	int port = ring_mirror_create("floor");

	if (port >= 0)
		run->floor = floor_open(port, &run->options->plan, NULL);
	return run->floor != NULL ? 0 : -1;
}

int run_local(struct rig *rig)
{
	struct run *run = run_new(rig, rig->options->sim.senders * rig->options->engines);
	bool ready = !rig->options->floor || open_ring_floor(run) == 0;
	int status;

	run->targets = allocate(run->flows, sizeof(*run->targets));
	for (unsigned int i = 0; ready && i < run->flows; i++)
		ready = open_flow(run, i) == 0;
	crew_start(rig);
	status = ready ? measure_and_report(run) : APP_EXIT_FAILURE;
	floor_close(run->floor);
	run_free(run);
	return status;
}

int run_client(struct rig *rig, const struct fer_ip *server, struct floor *floor)
{
	struct run *run = run_new(rig, rig->options->engines);
	int status = APP_EXIT_FAILURE;
	unsigned int opened = 0;

	run->floor = floor;
	run->peer = peer_open(rig, false);
	while (run->peer != NULL && opened < run->flows &&
	       side_open(&run->initiators[opened], rig, rig->nodes, opened, &rig->options->plan,
			 true) == 0)
		run->initiators[opened++].peer = *server;
	crew_start(rig);
	if (opened == run->flows && peer_connect(run->peer, run->initiators) == 0)
		status = measure_and_report(run);
	run_free(run);
	return status;
}

int run_listener(struct rig *rig)
{
	struct peer *peer = peer_open(rig, true);
	int status = APP_EXIT_FAILURE;
	char ip[FER_IP_TEXT_MAX];
	struct figures figures;
	struct side *sides;

	if (peer == NULL)
		return status;
	warnx("listening on %s, port %u", fer_ip_format(&rig->nodes[0].ip, ip),
	      (unsigned int)rig->options->cm_port);
	sides = allocate(rig->options->engines, sizeof(*sides));
	if (peer_serve(peer, sides, &figures, NULL, NULL) == 0)
		status = result_print(describe(peer_plan(peer), sides, &figures), rig->options);
	peer_close(peer);
	sides_close(sides, rig->options->engines);
	free(sides);
	return status;
}
