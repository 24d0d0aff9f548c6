/* SPDX-License-Identifier: BSD-3-Clause */
/* start and stop: flows on worker lcores, one for each engine that has any. */

#include <stdlib.h>
#include <string.h>

#include <rte_launch.h>
#include <rte_lcore.h>

#include "flow.h"

#define DRAIN_NS (5 * NS_PER_SECOND)
#define SELF_TEST "self-test"
#define MAX_SELF_TEST_QPS 4096

enum phase {
	PHASE_RUN,
	PHASE_DRAIN, /* Only receives are posted, so that the sends of any lcore can end. */
	PHASE_LEAVE,
};

struct worker {
	struct traffic *traffic;
	struct engine *engine;
	bool polls; /* The engine has no service. */
	unsigned int lcore;
	struct flow **flows; /* By rising ID. */
	unsigned int flow_count;
	struct completion_queue **cqs;
	unsigned int cq_count;
	atomic_bool drained;
};

struct traffic {
	_Atomic int phase;
	uint64_t start_ns;
	bool self_test;
	unsigned int worker_count;
	struct worker workers[];
};

static int compare_id(const void *id, const void *flow)
{
	uint64_t a = *(const uint64_t *)id, b = (*(struct flow *const *)flow)->request.id;

	return (a > b) - (a < b);
}

static void reap(struct worker *worker, struct completion_queue *cq)
{
	struct fer_wc wcs[2 * FLOW_BURST];
	int count = fer_cq_poll(cq->object.cq, wcs, RTE_DIM(wcs));

	for (int i = 0; i < count; i++) {
		struct flow **flow = bsearch(&wcs[i].id, worker->flows, worker->flow_count,
					     sizeof(struct flow *), compare_id);

		if (flow != NULL)
			flow_complete(*flow, &wcs[i]);
		else
			cq_hold(cq, &wcs[i]);
	}
}

static int work(void *arg)
{
	struct worker *worker = arg;

	/* However soon it is stopped, each flow runs once: a self-test needs data to compare. */
	for (int phase = PHASE_RUN; phase != PHASE_LEAVE; phase = worker->traffic->phase) {
		bool sending = false;

		for (unsigned int i = 0; i < worker->flow_count; i++) {
			struct flow *flow = worker->flows[i];

			if (phase == PHASE_RUN || flow->receives)
				flow_top_up(flow);
			sending |= !flow->receives && flow->outstanding > 0;
		}
		if (worker->polls)
			fer_engine_poll(worker->engine->handle);
		for (unsigned int i = 0; i < worker->cq_count; i++)
			reap(worker, worker->cqs[i]);
		if (phase == PHASE_DRAIN && !sending)
			worker->drained = true;
	}
	return 0;
}

static void lend(struct flow *flow, bool lent)
{
	flow->object.lent = lent;
	flow->queue->object.lent = lent;
	flow->cq->object.lent = lent;
}

static void assign(struct call *call, struct traffic *traffic, struct flow *flow)
{
	struct worker *worker = &traffic->workers[flow->cq->engine];

	if (worker->flows == NULL) {
		worker->flows = zeroed(call->shell->object_count, sizeof(struct flow *));
		worker->cqs = zeroed(call->shell->object_count, sizeof(struct completion_queue *));
	}
	if (!flow->cq->object.lent) {
		worker->cqs[worker->cq_count++] = flow->cq;
		flow->cq->promised = 0;
		/* What ended before this run is no part of it. */
		for (struct fer_wc wc; fer_cq_poll(flow->cq->object.cq, &wc, 1) > 0;)
			cq_hold(flow->cq, &wc);
	}
	flow->cq->promised += flow->depth;
	if (flow->cq->promised > fer_cq_depth(flow->cq->object.cq))
		fail(call, "the flows' depths add up to more than cq '%s' holds",
		     flow->cq->object.name);
	flow_rewind(flow);
	worker->flows[worker->flow_count++] = flow;
	lend(flow, true);
}

static void launch(struct call *call, struct worker *worker)
{
	unsigned int lcore = idle_lcore(call);

	if (call->failed)
		return;
	worker->polls = worker->engine->poller == POLLER_SHELL;
	if (rte_eal_remote_launch(work, worker, lcore) != 0) {
		fail(call, "lcore %u would not start", lcore);
		return;
	}
	worker->lcore = lcore;
	if (worker->polls) {
		worker->engine->poller = POLLER_TRAFFIC;
		worker->engine->lcore = lcore;
	}
}

void traffic_abandon(struct shell *shell)
{
	struct traffic *traffic = shell->traffic;

	if (traffic == NULL)
		return;
	traffic->phase = PHASE_LEAVE;
	for (unsigned int i = 0; i < traffic->worker_count; i++) {
		struct worker *worker = &traffic->workers[i];

		if (worker->lcore != RTE_MAX_LCORE)
			rte_eal_wait_lcore(worker->lcore);
		if (worker->engine->poller == POLLER_TRAFFIC)
			worker->engine->poller = POLLER_SHELL;
		for (unsigned int j = 0; j < worker->flow_count; j++)
			lend(worker->flows[j], false);
		for (unsigned int j = 0; j < worker->cq_count; j++)
			cq_reclaim(shell, worker->cqs[j]);
		free(worker->flows);
		free(worker->cqs);
	}
	free(traffic);
	shell->traffic = NULL;
}

static void run_flows(struct call *call)
{
	struct shell *shell = call->shell;
	struct traffic *traffic =
		zeroed(1, sizeof(*traffic) + shell->engine_count * sizeof(struct worker));
	struct object *flow;
	unsigned int lcores = 0;

	shell->traffic = traffic;
	traffic->worker_count = shell->engine_count;
	for (unsigned int i = 0; i < traffic->worker_count; i++) {
		traffic->workers[i].traffic = traffic;
		traffic->workers[i].engine = &shell->engines[i];
		traffic->workers[i].lcore = RTE_MAX_LCORE;
	}
	OBJECT_FOREACH(flow, shell, &flow_noun)
		assign(call, traffic, (struct flow *)flow);
	traffic->start_ns = now_ns();
	for (unsigned int i = 0; i < traffic->worker_count; i++) {
		if (traffic->workers[i].flow_count > 0) {
			launch(call, &traffic->workers[i]);
			lcores++;
		}
	}
	if (call->failed)
		traffic_abandon(shell);
	else
		put_number(call->reply, "lcores", lcores);
}

/* Pairs of the device's own QPs, spread over its engines, which move `from` to `to`. */
static void self_test_create(struct call *call, unsigned int qps)
{
	static const char *const ops[] = {"write", "read", "send", "fetch-add"};
	const char *op = ops[arg_choice(call, "op", 0)];
	bool atomic = op == ops[3], reads = op == ops[1];
	uint32_t size = arg_u32(call, "size", atomic ? 8 : 65536);
	uint32_t depth = arg_number(call, "depth", 64, 65536);

	run_within(call, "pd create " SELF_TEST);
	for (int i = 0; i < 2; i++)
		run_within(call,
			   "mr create " SELF_TEST ".%s pd=" SELF_TEST " size=%u "
			   "access=local-write,remote-write,remote-read,remote-atomic",
			   i ? "to" : "from", size);
	run_within(call, "mr fill " SELF_TEST ".from pattern=1");
	for (unsigned int i = 0; i < qps && !call->failed; i++) {
		char n[32];

		snprintf(n, sizeof(n), SELF_TEST ".%u", i);
		run_within(call, "cq create %s depth=%u engine=%u", n, 2 * depth,
			   i % call->shell->engine_count);
		for (const char *end = "ab"; *end != '\0'; end++)
			run_within(call,
				   "qp create %s%c pd=" SELF_TEST " cq=%s sq-depth=%u rq-depth=%u",
				   n, *end, n, depth, depth);
		run_within(call, "qp pair %sa %sb", n, n);
		if (op == ops[2])
			run_within(call,
				   "flow create %sb queue=%sb op=recv sge=" SELF_TEST
				   ".to depth=%u",
				   n, n, depth);
		run_within(call,
			   "flow create %sa queue=%sa op=%s sge=" SELF_TEST ".%s remote=" SELF_TEST
			   ".%s depth=%u",
			   n, n, op, reads ? "to" : "from", reads ? "from" : "to", depth);
	}
}

static bool is_self_test(const struct object *object)
{
	return strncmp(object->name, SELF_TEST, strlen(SELF_TEST)) == 0;
}

static struct object *first_such(struct shell *shell, bool (*matches)(const struct object *))
{
	struct object *object;

	TAILQ_FOREACH(object, &shell->objects, entry)
		if (matches(object))
			return object;
	return NULL;
}

static bool is_flow(const struct object *object)
{
	return object->noun == &flow_noun;
}

/* Newest first, so that nothing is in use. */
static void self_test_destroy(struct shell *shell)
{
	struct object *previous;

	for (struct object *object = TAILQ_LAST(&shell->objects, object_list); object != NULL;
	     object = previous) {
		previous = TAILQ_PREV(object, object_list, entry);
		if (is_self_test(object) && object->flows == 0)
			object_destroy(shell, object);
	}
}

static void start(struct call *call)
{
	bool self_test = first_such(call->shell, is_flow) == NULL;
	struct object *clash = first_such(call->shell, is_self_test);
	unsigned int qps = arg_number(call, "qps", call->shell->engine_count, MAX_SELF_TEST_QPS);

	if (call->shell->traffic != NULL)
		fail(call, "traffic is running already");
	if (!self_test && call->arg_count > 0)
		fail(call, "options are for the self-test, which runs only if there are no flows");
	if (self_test && clash != NULL)
		fail(call, "the self-test needs the name of %s '%s'", clash->noun->name,
		     clash->name);
	if (qps == 0)
		fail(call, "qps: it must be at least 1");
	if (!unconfined(call))
		return;
	if (self_test)
		self_test_create(call, qps);
	if (!call->failed)
		run_flows(call);
	if (!call->failed) {
		call->shell->traffic->self_test = self_test;
		put_bool(call->reply, "self_test", self_test);
	} else if (self_test) {
		self_test_destroy(call->shell);
	}
}

struct totals flow_totals(struct shell *shell)
{
	struct totals totals[2] = {{0}};
	struct object *object;
	bool sends = false;

	OBJECT_FOREACH(object, shell, &flow_noun) {
		const struct flow *flow = (const struct flow *)object;

		totals[flow->receives].operations += flow->operations;
		totals[flow->receives].bytes += flow->bytes;
		sends |= !flow->receives;
	}
	return totals[!sends];
}

static bool drained(const struct traffic *traffic)
{
	for (unsigned int i = 0; i < traffic->worker_count; i++)
		if (traffic->workers[i].flow_count > 0 && !traffic->workers[i].drained)
			return false;
	return true;
}

static bool self_test_verified(struct shell *shell, const struct totals *totals)
{
	const struct flow *flow = (struct flow *)object_find(shell, &flow_noun, SELF_TEST ".0a");
	const struct region *from =
		(struct region *)object_find(shell, &mr_noun, SELF_TEST ".from");
	const struct region *to = (struct region *)object_find(shell, &mr_noun, SELF_TEST ".to");

	if (flow == NULL || from == NULL || to == NULL ||
	    from->memory.length != to->memory.length || from->memory.start == NULL ||
	    to->memory.start == NULL || totals->operations == 0)
		return false;
	if (flow->request.op == FER_OP_FETCH_ADD)
		return memcmp(to->memory.start, &totals->operations, sizeof(uint64_t)) == 0;
	return memcmp(to->memory.start, from->memory.start, to->memory.length) == 0;
}

static void stop(struct call *call)
{
	struct shell *shell = call->shell;
	struct traffic *traffic = shell->traffic;
	uint64_t deadline = deadline_after(shell, DRAIN_NS);
	struct object *object;

	if (traffic == NULL) {
		fail(call, "no traffic is running");
		return;
	}
	traffic->phase = PHASE_DRAIN;
	while (!drained(traffic) && keep_waiting(call, deadline))
		continue;

	double ns = (double)(now_ns() - traffic->start_ns);
	bool self_test = traffic->self_test;

	put_bool(call->reply, "drained", drained(traffic));
	traffic_abandon(shell);

	struct totals totals = flow_totals(shell);

	put_real(call->reply, "seconds", ns / NS_PER_SECOND);
	put_number(call->reply, "operations", totals.operations);
	put_number(call->reply, "bytes", totals.bytes);
	put_real(call->reply, "gbps", 8 * (double)totals.bytes / ns);
	put_real(call->reply, "mops", 1e3 * (double)totals.operations / ns);
	OBJECT_FOREACH(object, shell, &flow_noun) {
		const struct flow *flow = (const struct flow *)object;

		if (flow->failure != NULL)
			fail(call, "flow '%s' ended with %s on %s '%s'", object->name,
			     (const char *)flow->failure, flow->queue->object.noun->name,
			     flow->queue->object.name);
	}
	if (!self_test)
		return;

	bool verified = self_test_verified(shell, &totals);

	put_bool(call->reply, "verified", verified);
	if (!verified)
		fail(call, "the self-test's data did not arrive as it was sent");
	self_test_destroy(shell);
}

const struct noun start_noun =
	SOLE_COMMAND("start", "[op=" FLOW_OPS "] [size=N] [depth=N] [qps=N]",
		     "Run the flows on worker lcores, or with none, a self-test", start);
const struct noun stop_noun =
	SOLE_COMMAND("stop", "", "Stop the traffic, and show its totals", stop);
