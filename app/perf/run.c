/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets a test up, measures it in slices, and reports. */
#include "run.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>

#include <rte_eal.h>

#include "crew.h"
#include "loop.h"
#include "median.h"

#define WARM_UP_SECONDS 0.1
#define SLICE_SECONDS 0.02
#define MAX_SLICES 4096

struct run {
	struct traffic traffic;
	const struct options *options;
	struct floor *floor;

	/* What has been measured, beyond the traffic's count and time. */
	double fairness;
	struct histogram latency, slice_latency;
	struct {
		double ratios[MAX_SLICES], rates[MAX_SLICES];
		unsigned int slices;
		struct histogram latency;
	} bare;
};

/* Jain's index of the messages that each QP has completed. */
static double fairness(const struct run *run)
{
	double sum = 0, squares = 0, count = 0;

	for (unsigned int i = 0; i < run->traffic.flows; i++) {
		for (uint32_t q = 0; q < run->traffic.initiators[i].plan.qps; q++) {
			double share = (double)run->traffic.initiators[i].lanes[q].completed;

			sum += share;
			squares += share * share;
			count++;
		}
	}
	return squares > 0 ? sum * sum / (count * squares) : 0;
}

/* The time includes draining, so only what has been acknowledged counts. */
static int slice(struct run *run, double seconds)
{
	return loop_post_for(&run->traffic, seconds) < 0 ? -1 : loop_drain(&run->traffic);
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
	const uint32_t mtu = path_mtu(run->traffic.initiators);

	while (run->bare.slices < slices && !interrupted) {
		uint64_t messages = run->traffic.messages, ticks = run->traffic.ticks;
		double our_time, our_rate, bare_rate;

		if (slice(run, half / slices) != 0)
			return -1;
		our_rate = (double)(run->traffic.messages - messages) * run->options->plan.size /
			   (double)(run->traffic.ticks - ticks);
		loop_collect_latency(&run->traffic, &run->slice_latency);
		our_time = histogram_quantile(&run->slice_latency, 0.5);
		histogram_move(&run->latency, &run->slice_latency);
		rig_settle(run->traffic.rig);
		bare_rate =
			floor_slice(run->floor, run->traffic.initiators, run->traffic.targets, mtu,
				    (uint64_t)(half / slices * run->traffic.rig->ticks_per_second),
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
	int state = loop_post_for(&run->traffic, run->options->seconds);
	uint64_t messages = run->traffic.messages, ticks = run->traffic.ticks;

	run->fairness = fairness(run);
	if (state < 0 || loop_drain(&run->traffic) != 0)
		return -1;
	if (messages > 0) {
		run->traffic.messages = messages;
		run->traffic.ticks = ticks;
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

	if (run->traffic.rig->sim != NULL)
		return simulate(run);
	if (options->count == 0) {
		if (slice(run, warm_up_seconds(options)) != 0)
			return -1;
		run->traffic.messages = run->traffic.ticks = 0;
		loop_collect_latency(&run->traffic, &run->slice_latency);
		run->slice_latency = (struct histogram){0};
	}
	return run->floor != NULL ? alternate_with_floor(run) : slice(run, options->seconds);
}

static json_t *describe(const struct plan *plan, const struct side *side,
			const struct figures *figures)
{
	const uint64_t waiting = side->rig->options->sim.waiting_qps;
	json_t *result = result_new(side->workload->name, side->rig->options->link,
				    plan_payload(plan), figures);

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
	result_add_text(result, "recovery",
			recovery_name(figures->selective_qps > 0 ? FER_RECOVERY_SELECTIVE
								 : FER_RECOVERY_STANDARD));
	result_add_count(result, "selective_qps", figures->selective_qps);
	if (plan->guard) {
		result_add_text(result, "protect", fer_guard_name(plan->guard));
		result_add_count(result, "block", plan_block(plan));
	}
	if (plan->idle_qps > waiting)
		result_add_count(result, "idle_qps", plan->idle_qps - waiting);
	if (waiting > 0)
		result_add_count(result, "waiting_qps", waiting);
	return result;
}

static void add_floor(json_t *result, struct run *run)
{
	const struct workload *workload = run->options->workload;
	const double ticks_per_ns = run->traffic.rig->ticks_per_second / 1e9;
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
	json_t *result = describe(&run->options->plan, run->traffic.initiators, figures);

	if (run->traffic.rig->sim != NULL) {
		result_add_count(result, "senders", run->options->sim.senders);
		result_add_real(result, "fairness", run->fairness);
		result_add_count(result, "overflowed", simulation_overflowed(run->traffic.rig));
		result_add_count(result, "needless_resends",
				 rig_counter(run->traffic.rig, FER_COUNTER_NEEDLESS_RESENDS));
		if (!run->options->workload->connects) /* disconnecting moves a QP to error */
			result_add_count(result, "qp_errors",
					 rig_counter(run->traffic.rig, FER_COUNTER_QP_ERRORS));
	}
	if (run->bare.slices > 0)
		add_floor(result, run);
	return result_print(result, run->options);
}

/* A target has its first poll before anything is sent to it. */
static int start_sides(struct run *run)
{
	for (unsigned int i = 0; i < run->traffic.flows; i++) {
		if (run->traffic.targets != NULL && (side_start(&run->traffic.targets[i]) != 0 ||
						     side_poll(&run->traffic.targets[i], 0) < 0))
			return -1;
		if (side_start(&run->traffic.initiators[i]) != 0)
			return -1;
	}
	return 0;
}

static void add_io_figures(struct figures *figures, const struct run *run)
{
	for (unsigned int i = 0; i < run->options->engines; i++)
		figures->disk += (uint64_t)run->traffic.initiators[i].remote.blocks *
				 run->options->plan.size;
	figures->host_ns = sides_busy_ns(run->traffic.initiators, run->traffic.flows);
	if (run->traffic.targets != NULL)
		figures->target_ns = sides_busy_ns(run->traffic.targets, run->traffic.flows);
}

/* With the QPs connected: measures, compares the data, and prints the result even of a failure. */
static int measure_and_report(struct run *run)
{
	struct figures figures = {.hugepages = rte_eal_has_hugepages()};
	bool finished;

	if (start_sides(run) != 0)
		return APP_EXIT_FAILURE;
	loop_begin(&run->traffic);
	figures.verified = finished = measure(run) == 0;
	loop_collect_latency(&run->traffic, &run->latency);
	loop_end(&run->traffic);
	figures.messages = run->traffic.messages;
	figures.bytes = run->traffic.messages * plan_payload(&run->options->plan);
	figures_time(&figures, run->traffic.ticks, &run->latency,
		     run->traffic.rig->ticks_per_second);
	add_io_figures(&figures, run);
	figures.selective_qps = sides_selective(run->traffic.initiators, run->traffic.flows);
	for (unsigned int i = 0; finished && i < run->traffic.flows; i++) {
		struct tally tally = side_tally(&run->traffic.initiators[i]);

		figures.verified &= side_check(&run->traffic.initiators[i], &tally);
		if (run->traffic.targets != NULL)
			figures.verified &= side_check(&run->traffic.targets[i], &tally);
	}
	if (finished && run->traffic.peer != NULL && peer_finish(run->traffic.peer, &figures) != 0)
		figures.verified = false;
	return report(run, &figures);
}

static struct run *run_new(struct rig *rig, unsigned int flows)
{
	struct run *run = allocate(1, sizeof(*run));

	run->traffic.rig = rig;
	run->options = rig->options;
	run->traffic.flows = flows;
	run->traffic.initiators = allocate(flows, sizeof(*run->traffic.initiators));
	return run;
}

static void run_free(struct run *run)
{
	peer_close(run->traffic.peer);
	sides_close(run->traffic.initiators, run->traffic.flows);
	sides_close(run->traffic.targets, run->traffic.targets != NULL ? run->traffic.flows : 0);
	free(run->traffic.initiators);
	free(run->traffic.targets);
	free(run);
}

/* Data flows into the first node, so that is the initiator of READs and the target of the rest. */
static int open_flow(struct run *run, unsigned int index)
{
	struct rig *rig = run->traffic.rig;
	const struct plan *plan = &run->options->plan;
	struct node *hub = rig->nodes,
		    *sender = &rig->nodes[(index / plan->engines + 1) % rig->node_count];
	bool pulls = run->options->workload->op == FER_OP_READ;

	if (side_open(&run->traffic.initiators[index], rig, pulls ? hub : sender, index, plan,
		      true) != 0 ||
	    side_open(&run->traffic.targets[index], rig, pulls ? sender : hub, index, plan,
		      false) != 0)
		return -1;
	return side_join(&run->traffic.initiators[index], &run->traffic.targets[index]);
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

	run->traffic.targets = allocate(run->traffic.flows, sizeof(*run->traffic.targets));
	for (unsigned int i = 0; ready && i < run->traffic.flows; i++)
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
	run->traffic.peer = peer_create(rig, false);
	while (run->traffic.peer != NULL && opened < run->traffic.flows &&
	       side_open(&run->traffic.initiators[opened], rig, rig->nodes, opened,
			 &rig->options->plan, true) == 0)
		run->traffic.initiators[opened++].peer = *server;
	crew_start(rig);
	if (opened == run->traffic.flows &&
	    peer_connect(run->traffic.peer, run->traffic.initiators) == 0)
		status = measure_and_report(run);
	run_free(run);
	return status;
}

int run_listener(struct rig *rig)
{
	struct peer *peer = peer_create(rig, true);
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
