/* SPDX-License-Identifier: BSD-3-Clause */
/* flow: what `start` runs. */

#include "flow.h"

#include <err.h>

/* In the order of the usage. */
static const enum fer_op flow_ops[] = {
	FER_OP_WRITE, FER_OP_READ, FER_OP_SEND, FER_OP_FETCH_ADD, FER_OP_RECV,
};

static struct completion_queue *completions_of(struct call *call, struct queue *queue,
					       bool receives)
{
	struct completion_queue *cq = receives ? queue->recv_cq : queue->send_cq;

	if (cq == NULL)
		fail(call, "wq '%s' can only receive, and only with a CQ of its own",
		     queue->object.name);
	return cq;
}

static void create(struct call *call)
{
	struct queue *queue = named_queue(call, arg(call, "queue"));
	struct flow plan = {.queue = queue, .request.op = flow_ops[arg_choice(call, "op", 0)]};
	struct fer_send_wr *request = &plan.request;

	if (queue == NULL)
		return;
	plan.receives = request->op == FER_OP_RECV;
	plan.cq = completions_of(call, queue, plan.receives);
	plan.depth = arg_count(call, "depth", 64);
	plan.ah = arg_object(call, "ah", &ah_noun);
	request->num_sge = arg_sges(call, queue->object.domain, false, plan.sges);
	if (plan.depth == 0)
		fail(call, "depth: it must be at least 1");
	if (arg(call, "remote") != NULL)
		parse_remote(call, arg(call, "remote"), &request->remote);
	else if (!plan.receives && request->op != FER_OP_SEND)
		mistyped(call, "missing 'remote', which says where in the peer: remote=ADDR:RKEY");
	request->remote.compare_add = 1;
	if (request->op == FER_OP_SEND && !call->failed)
		arg_datagram(call, &queue->object, request);

	struct flow *flow = object_new(call);

	if (flow == NULL)
		return;
	plan.object = flow->object;
	*flow = plan;
	flow->request.id = FLOW_ID_BIT | call->shell->flows_made++;
	flow->request.sge = flow->sges;
	flow->request.flags = FER_SEND_SIGNALED;
	for (unsigned int i = 0; i < request->num_sge; i++)
		flow->bytes_each += flow->sges[i].length;
	queue->object.flows++;
	if (flow->ah != NULL)
		flow->ah->flows++;
	object_keep(call, &flow->object, 0);
}

static void describe(struct object *object, json_t *fields)
{
	struct flow *flow = (struct flow *)object;
	const char *failure = flow->failure;

	put_text(fields, "queue", flow->queue->object.name);
	put_text(fields, "op", fer_op_name(flow->request.op));
	put_number(fields, "size", flow->bytes_each);
	put_number(fields, "depth", flow->depth);
	put_number(fields, "operations", flow->operations);
	put_number(fields, "bytes", flow->bytes);
	put_text(fields, "status", failure != NULL ? failure : "success");
}

static int release(struct shell *shell __rte_unused, struct object *object)
{
	struct flow *flow = (struct flow *)object;

	flow->queue->object.flows--;
	if (flow->ah != NULL)
		flow->ah->flows--;
	return 0;
}

static uint32_t still_posted(const struct flow *flow)
{
	const struct object *queue = &flow->queue->object;
	struct fer_wq_info info = {0};

	if (queue->noun == &qp_noun)
		return flow->receives ? qp_query(queue).receives_posted
				      : qp_query(queue).sends_posted;
	fer_wq_query(queue->wq, &info, sizeof(info));
	return info.posted;
}

void flow_rewind(struct flow *flow)
{
	/* Some may have ended since, or been discarded by a reset. */
	flow->outstanding = RTE_MIN(flow->outstanding, still_posted(flow));
	flow->operations = 0;
	flow->bytes = 0;
	flow->failure = NULL;
}

static int post_receives(struct flow *flow, unsigned int count)
{
	struct fer_recv_wr wrs[FLOW_BURST];

	for (unsigned int i = 0; i < count; i++)
		wrs[i] = (struct fer_recv_wr){
			.id = flow->request.id,
			.sge = flow->sges,
			.num_sge = flow->request.num_sge,
		};
	return queue_post_recv(flow->queue, wrs, count);
}

static int post_sends(struct flow *flow, unsigned int count)
{
	struct fer_send_wr wrs[FLOW_BURST];

	for (unsigned int i = 0; i < count; i++)
		wrs[i] = flow->request;
	return fer_post_send(flow->queue->object.qp, wrs, count);
}

void flow_top_up(struct flow *flow)
{
	uint32_t room = flow->depth - flow->outstanding;

	if (room == 0 || atomic_load_explicit(&flow->failure, memory_order_relaxed) != NULL)
		return;
	room = RTE_MIN(room, (uint32_t)FLOW_BURST);

	int posted = flow->receives ? post_receives(flow, room) : post_sends(flow, room);

	if (posted >= 0) {
		flow->outstanding += posted;
		return;
	}
	/* The sentence belongs to this thread, so it cannot go in a reply. */
	warnx("flow '%s': %s", flow->object.name, fer_last_error());
	flow->failure = "refused";
}

/* With one writer, no locked instruction is needed. */
static void add(_Atomic uint64_t *figure, uint64_t amount)
{
	atomic_store_explicit(figure, atomic_load_explicit(figure, memory_order_relaxed) + amount,
			      memory_order_relaxed);
}

void flow_complete(struct flow *flow, const struct fer_wc *wc)
{
	/* A service may have ended it just before flow_rewind() counted. */
	if (flow->outstanding > 0)
		flow->outstanding--;
	if (wc->status == FER_STATUS_SUCCESS) {
		add(&flow->operations, 1);
		add(&flow->bytes, flow->receives ? wc->length : flow->bytes_each);
	} else if (flow->failure == NULL) {
		flow->failure = fer_status_name(wc->status);
	}
}

static const struct command commands[] = {
	{"create",
	 "NAME queue=QP|WQ op=" FLOW_OPS "|recv sge=SGE... [remote=REMOTE] " DATAGRAM_USAGE
	 " [depth=N]",
	 "Describe a request, of which depth are kept posted", create},
	{"info", "FLOW", "Show what it has moved", run_info},
	{"destroy", "FLOW", "Destroy one", run_destroy},
	{0},
};

const struct noun flow_noun = {
	.name = "flow",
	.summary = "requests that 'start' repeats",
	.commands = commands,
	.object_size = sizeof(struct flow),
	.describe = describe,
	.release = release,
};
