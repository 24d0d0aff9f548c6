/* SPDX-License-Identifier: BSD-3-Clause */
/* The measuring loop, and what comes before and after it. */
#include "run.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_eal.h>

#define WARM_UP_SECONDS 0.1
#define SLICE_SECONDS 0.02
#define MAX_SLICES 4096
#define POLLS_PER_CHORE 1024
#define ERASE_LINE "\r\033[K"

struct run {
	struct rig *rig;
	const struct options *options;
	struct side *initiators, *targets; /* no targets if there is a peer */
	unsigned int flows;
	struct peer *peer;
	struct floor *floor;

	/* What has been measured. */
	uint64_t messages, ticks;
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
		uint64_t tsc, ticks, messages;
	} live;
};

static uint64_t completed(const struct run *run)
{
	uint64_t sum = 0;

	for (unsigned int i = 0; i < run->flows; i++)
		sum += run->initiators[i].completed;
	return sum;
}

static uint64_t payload_size(const struct plan *plan)
{
	return workloads[plan->workload]->connects ? 0 : plan->size;
}

static void draw_live_line(struct run *run, uint64_t messages, uint64_t ticks)
{
	double seconds = (double)(ticks - run->live.ticks) / run->rig->ticks_per_second;
	double rate = (double)(messages - run->live.messages) / seconds;

	if (!run->live.on || rte_rdtsc() - run->live.tsc < rte_get_tsc_hz() / 4 || seconds <= 0)
		return;
	fprintf(stderr, ERASE_LINE "%s: %.2f Gb/s, %.3f M/s\r", run->options->workload->name,
		rate * (double)payload_size(&run->options->plan) * 8 / 1e9, rate / 1e6);
	run->live.tsc = rte_rdtsc();
	run->live.ticks = ticks;
	run->live.messages = messages;
	run->live.drawn = true;
}

/* Jain's index of the messages that each QP has completed. */
static double fairness(const struct run *run)
{
	double sum = 0, squares = 0, count = 0;

	for (unsigned int i = 0; i < run->flows; i++) {
		for (uint32_t q = 0; q < run->options->plan.qps; q++) {
			double share = (double)run->initiators[i].lanes[q].completed;

			sum += share;
			squares += share * share;
			count++;
		}
	}
	return squares > 0 ? sum * sum / (count * squares) : 0;
}

/* One turn of every end. Returns 1 while messages are left, 0 when none are, or -1. */
static inline int step(struct run *run, uint64_t now)
{
	bool unfinished = false;

	for (struct side *side = run->initiators; side < run->initiators + run->flows; side++) {
		if (unlikely(side->role->poll(side, now) < 0))
			return -1;
		unfinished |= side->completed < side->limit;
	}
	rig_poll(run->rig);
	for (unsigned int i = 0; run->targets != NULL && i < run->flows; i++)
		if (unlikely(side_poll(&run->targets[i], now) < 0))
			return -1;
	return unfinished;
}

/*
 * Steps until the clock reaches `end` (1), or every initiator its limit (0), or a failure (-1).
 * The benchmark has callgrind count what runs under this name.
 */
static __rte_noinline int step_until(struct run *run, uint64_t end)
{
	const uint64_t start = rig_now(run->rig), before = completed(run);
	uint64_t now = start;
	int state;

	for (unsigned int polls = 1; (state = step(run, now)) > 0; polls++) {
		now = rig_now(run->rig);
		if (unlikely(now >= end))
			break;
		if (likely(polls % POLLS_PER_CHORE != 0))
			continue;
		if (run->peer != NULL && peer_check(run->peer) != 0)
			state = -1;
		if (state < 0 || (interrupted && end != UINT64_MAX))
			break;
		draw_live_line(run, run->messages + completed(run) - before,
			       run->ticks + now - start);
	}
	run->messages += completed(run) - before;
	run->ticks += now - start;
	return state;
}

/* Lets what has been posted finish. */
static int drain(struct run *run)
{
	for (unsigned int i = 0; i < run->flows; i++)
		run->initiators[i].limit = run->initiators[i].posted;
	return step_until(run, UINT64_MAX);
}

/* Posts for so long, or with --count so many, and leaves the rest in flight. */
static int post_for(struct run *run, double seconds)
{
	uint64_t count = run->options->count;

	for (unsigned int i = 0; i < run->flows; i++) {
		run->initiators[i].limit = count != 0 ? count : UINT64_MAX;
		run->initiators[i].latency = &run->slice_latency;
	}
	return step_until(run, count != 0 ? UINT64_MAX - 1 : rig_after(run->rig, seconds));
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
		our_time = histogram_quantile(&run->slice_latency, 0.5);
		histogram_move(&run->latency, &run->slice_latency);
		rig_settle(run->rig);
		bare_rate = floor_slice(run->floor, mtu,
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

static int measure(struct run *run)
{
	const struct options *options = run->options;

	if (run->rig->sim != NULL)
		return simulate(run);
	if (options->count == 0) {
		if (slice(run, fmin(options->seconds / 5, WARM_UP_SECONDS)) != 0)
			return -1;
		run->messages = run->ticks = 0;
		run->slice_latency = (struct histogram){0};
	}
	run->live.on = isatty(STDERR_FILENO);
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

static json_t *describe(const struct side *side, const struct figures *figures)
{
	const struct plan *plan = &side->plan;
	json_t *result = result_new(side->workload->name, side->rig->options->link,
				    payload_size(plan), figures);

	if (side->workload->connects) {
		result_add_real(result, "connections_per_second",
				(double)figures->messages * 1e9 / (double)figures->elapsed_ns);
		return result;
	}
	result_add_count(result, "qps", plan->qps);
	result_add_count(result, "depth", plan->depth);
	result_add_count(result, "batch", plan->batch);
	result_add_count(result, "mtu", path_mtu(side));
	result_add_count(result, "retransmits", rig_counter(side->rig, FER_COUNTER_RETRANSMITS));
	if (plan->idle_qps > 0)
		result_add_count(result, "idle_qps", plan->idle_qps);
	return result;
}

static int report(struct run *run, const struct figures *figures)
{
	json_t *result = describe(run->initiators, figures);
	double ticks_per_ns = run->rig->ticks_per_second / 1e9;

	if (run->rig->sim != NULL) {
		result_add_count(result, "senders", run->flows);
		result_add_real(result, "fairness", run->fairness);
		if (!run->options->workload->connects) /* disconnecting moves a QP to error */
			result_add_count(result, "qp_errors",
					 rig_counter(run->rig, FER_COUNTER_QP_ERRORS));
	}
	if (run->bare.slices > 0) {
		result_add_real(result, "floor_ratio", median(run->bare.ratios, run->bare.slices));
		if (run->options->workload->latency)
			result_add_real(result, "floor_p50_ns",
					histogram_quantile(&run->bare.latency, 0.5) / ticks_per_ns);
		else
			result_add_real(result, "floor_gbps",
					median(run->bare.rates, run->bare.slices) * 8 *
						ticks_per_ns);
	}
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

/* With the QPs connected: measures, compares the data, and prints the result even of a failure. */
static int measure_and_report(struct run *run)
{
	struct figures figures = {.hugepages = rte_eal_has_hugepages()};
	bool finished;

	if (start_sides(run) != 0)
		return APP_EXIT_FAILURE;
	run->live.tsc = rte_rdtsc();
	run->live.on = run->rig->sim != NULL && isatty(STDERR_FILENO);
	figures.verified = finished = measure(run) == 0;
	if (run->live.drawn)
		fputs(ERASE_LINE, stderr);
	histogram_move(&run->latency, &run->slice_latency);
	figures.messages = run->messages;
	figures.bytes = run->messages * payload_size(&run->options->plan);
	figures_time(&figures, run->ticks, &run->latency, run->rig->ticks_per_second);
	for (unsigned int i = 0; finished && i < run->flows; i++) {
		struct tally tally = side_tally(&run->initiators[i]);

		figures.verified &= side_check(&run->initiators[i], &tally);
		if (run->targets != NULL)
			figures.verified &= side_check(&run->targets[i], &tally);
		else if (peer_finish(run->peer, &tally, &figures) != 0)
			figures.verified = false;
	}
	return report(run, &figures);
}

static struct run *run_new(struct rig *rig, unsigned int flows)
{
	struct run *run = allocate(1, sizeof(*run));

	run->rig = rig;
	run->options = rig->options;
	run->flows = flows;
	run->initiators = allocate(flows, sizeof(*run->initiators));
	return run;
}

static void run_free(struct run *run)
{
	peer_close(run->peer);
	for (unsigned int i = 0; i < run->flows; i++) {
		side_close(&run->initiators[i]);
		if (run->targets != NULL)
			side_close(&run->targets[i]);
	}
	free(run->initiators);
	free(run->targets);
	free(run);
}

/* Data flows into the first node, so that is the initiator of READs and the target of the rest. */
static int open_flow(struct run *run, unsigned int index)
{
	struct rig *rig = run->rig;
	struct node *hub = rig->nodes, *sender = &rig->nodes[(index + 1) % rig->node_count];
	bool pulls = run->options->workload->op == FER_OP_READ;
	struct plan plan = run->options->plan;

	plan.pattern += index;
	if (side_open(&run->initiators[index], rig, pulls ? hub : sender, &plan, true) != 0 ||
	    side_open(&run->targets[index], rig, pulls ? sender : hub, &plan, false) != 0)
		return -1;
	return side_join(&run->initiators[index], &run->targets[index]);
}

int run_local(struct rig *rig)
{
	struct run *run = run_new(rig, rig->options->sim.senders);
	unsigned int opened = 0;
	int status;

	run->targets = allocate(run->flows, sizeof(*run->targets));
	while (opened < run->flows && open_flow(run, opened) == 0)
		opened++;
	status = opened == run->flows ? measure_and_report(run) : APP_EXIT_FAILURE;
	run_free(run);
	return status;
}

int run_client(struct rig *rig, const struct fer_ip *server, struct floor *floor)
{
	struct run *run = run_new(rig, 1);
	int status = APP_EXIT_FAILURE;

	run->floor = floor;
	run->peer = peer_open(rig, false);
	if (run->peer != NULL &&
	    side_open(run->initiators, rig, rig->nodes, &rig->options->plan, true) == 0) {
		run->initiators->peer = *server;
		if (peer_connect(run->peer, run->initiators) == 0)
			status = measure_and_report(run);
	}
	run_free(run);
	return status;
}

int run_listener(struct rig *rig)
{
	struct peer *peer = peer_open(rig, true);
	int status = APP_EXIT_FAILURE;
	char ip[FER_IP_TEXT_MAX];
	struct side side = {0};
	struct figures figures;

	if (peer == NULL)
		return status;
	warnx("listening on %s, port %u", fer_ip_format(&rig->nodes[0].ip, ip),
	      (unsigned int)rig->options->cm_port);
	if (peer_serve(peer, &side, &figures, NULL, NULL) == 0)
		status = result_print(describe(&side, &figures), rig->options);
	peer_close(peer);
	side_close(&side);
	return status;
}
