/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets up one end of a test, and checks its memory afterwards. */
#include "side.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include <rte_malloc.h>

#include "pattern.h"

/* Ping-pong requests are never signalled, so their acknowledgements may lag. */
#define PING_PONG_DEPTH 64

static bool is_initiator(const struct side *side)
{
	return side->role == &side->workload->initiator;
}

/* Dump-and-fill stands for a WRITE's source, and for the sink of a READ or SEND. */
static bool is_dumped(const struct side *side, const struct buffer *buffer)
{
	return side->plan.lkey == LKEY_DUMP_FILL &&
	       (buffer == &side->source) == (side->workload->op == FER_OP_WRITE);
}

static int open_buffer(struct side *side, struct buffer *buffer, struct pattern pattern,
		       uint32_t access)
{
	struct fer_dev_info info;

	buffer->bytes = rte_malloc_socket(NULL, RTE_ALIGN_CEIL(side->span, 8), 4096,
					  fer_engine_numa_node(side->engine));
	if (buffer->bytes == NULL) {
		warnx("DPDK has no room for a buffer of %" PRIu64 " bytes; give it more memory",
		      side->span);
		return -1;
	}
	pattern_fill(pattern, buffer->bytes, side->span);
	if (fer_mr_register(side->pd, buffer->bytes, side->span, access, &buffer->mr) != 0)
		return cannot("register a buffer");
	fer_dev_query(side->node->dev, &info, sizeof(info));
	if (is_dumped(side, buffer))
		buffer->lkey = info.dump_fill_lkey;
	else if (side->plan.lkey == LKEY_DMA)
		buffer->lkey = fer_pd_local_dma_lkey(side->pd);
	else
		buffer->lkey = fer_mr_lkey(buffer->mr);
	return 0;
}

static int open_lanes(struct side *side)
{
	const struct plan *plan = &side->plan;
	bool receives = side->workload->op == FER_OP_SEND && side->role->sink;
	bool ping_pong = side->role->source && side->role->sink;
	uint64_t turn = (uint64_t)plan->batch * plan->size;
	struct fer_cq_opts cq_opts;
	struct fer_qp_opts opts;

	fer_qp_opts_init(&opts, sizeof(opts));
	opts.sq_depth = ping_pong ? PING_PONG_DEPTH : is_initiator(side) ? plan->depth : 1;
	opts.rq_depth = receives ? receives_depth(plan) : 1;
	opts.max_send_sge = opts.max_recv_sge = 1;
	opts.max_inline = plan->inline_data ? plan->size : 0;

	/* Room for every signalled request and receive, and for one QP's flush. */
	fer_cq_opts_init(&cq_opts, sizeof(cq_opts));
	cq_opts.depth =
		plan->qps * (receives ? opts.rq_depth : plan->depth / plan->batch) + opts.sq_depth;
	if (fer_cq_create(side->engine, &cq_opts, &side->cq) != 0)
		return cannot("create a CQ for so many requests");
	opts.send_cq = side->cq;

	side->lanes = allocate(plan->qps + plan->idle_qps, sizeof(*side->lanes));
	for (; side->lane_count < plan->qps + plan->idle_qps; side->lane_count++) {
		struct lane *lane = opts.context = &side->lanes[side->lane_count];

		lane->send_at = lane->receive_at = side->lane_count * turn % side->span;
		if (side->lane_count == plan->qps)
			opts.sq_depth = opts.rq_depth = 1;
		if (fer_qp_create(side->pd, &opts, &lane->qp) != 0)
			return cannot("create a QP");
	}
	side->stride = plan->qps * turn % side->span;
	return 0;
}

int side_open(struct side *side, struct rig *rig, struct node *node, unsigned int engine,
	      const struct plan *plan, bool initiator)
{
	const uint32_t writable =
		FER_ACCESS_LOCAL_WRITE | FER_ACCESS_REMOTE_WRITE | FER_ACCESS_REMOTE_ATOMIC;
	const struct workload *workload = workloads[plan->workload];

	*side = (struct side){
		.plan = *plan,
		.workload = workload,
		.role = initiator ? &workload->initiator : &workload->target,
		.rig = rig,
		.node = node,
		.engine = node->engines[engine],
		.engine_index = engine,
		.span = plan_span(plan),
	};
	side->plan.pattern += engine;
	side->plan.qps = plan_share(plan, plan->qps, engine);
	side->plan.idle_qps = plan_share(plan, plan->idle_qps, engine);
	if (fer_pd_create(node->dev, plan->lkey == LKEY_DMA ? FER_PD_PRIVILEGED : 0, &side->pd) !=
	    0)
		return cannot("create a PD");
	if (side->role->source && open_buffer(side, &side->source, PATTERN_DATA(side->plan.pattern),
					      FER_ACCESS_REMOTE_READ) != 0)
		return -1;
	if (side->role->sink &&
	    open_buffer(side, &side->sink, PATTERN_UNWRITTEN(side->plan.pattern), writable) != 0)
		return -1;
	return open_lanes(side);
}

static void close_buffer(struct buffer *buffer)
{
	if (buffer->mr != NULL)
		fer_mr_deregister(buffer->mr);
	rte_free(buffer->bytes);
}

static void side_close(struct side *side)
{
	if (side->state != NULL && side->role->stop != NULL)
		side->role->stop(side);
	for (uint32_t i = 0; i < side->lane_count; i++)
		fer_qp_destroy(side->lanes[i].qp);
	if (side->cq != NULL)
		fer_cq_destroy(side->cq);
	close_buffer(&side->source);
	close_buffer(&side->sink);
	if (side->pd != NULL)
		fer_pd_destroy(side->pd);
	free(side->lanes);
	free(side->receives);
	free(side->state);
	*side = (struct side){0};
}

void sides_close(struct side *sides, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		side_close(&sides[i]);
}

struct exposed side_expose(const struct side *side)
{
	const struct buffer *buffer = side->role->sink ? &side->sink : &side->source;

	return (struct exposed){(uintptr_t)buffer->bytes,
				buffer->mr != NULL ? fer_mr_rkey(buffer->mr) : FER_KEY_INVALID};
}

static uint32_t path_mtu(const struct side *side)
{
	return side->plan.mtu != 0 ? side->plan.mtu : FER_MTU_AUTO;
}

static int connect_to(struct side *side, const struct side *other)
{
	struct fer_connect_opts opts;

	side->remote = side_expose(other);
	side->peer = other->node->ip;
	fer_connect_opts_init(&opts, sizeof(opts));
	opts.path.peer = side->peer;
	opts.mtu = path_mtu(side);
	opts.transport.reads_in = opts.transport.reads_out = side->plan.reads;
	for (uint32_t i = 0; i < side->lane_count; i++) {
		opts.qpn = fer_qp_number(other->lanes[i].qp);
		opts.rq_psn = fer_qp_first_psn(other->lanes[i].qp);
		if (fer_qp_connect(side->lanes[i].qp, &opts) != 0)
			return cannot("connect a QP");
	}
	return 0;
}

int side_join(struct side *a, struct side *b)
{
	return connect_to(a, b) != 0 ? -1 : connect_to(b, a);
}

void side_cm_opts(const struct side *side, struct fer_cm_opts *opts)
{
	fer_cm_opts_init(opts, sizeof(*opts));
	opts->path.peer = side->peer;
	opts->port = side->rig->options->cm_port;
	opts->mtu = path_mtu(side);
	opts->transport.reads_in = opts->transport.reads_out = side->plan.reads;
}

int side_start(struct side *side)
{
	return side->role->start != NULL ? side->role->start(side) : 0;
}

void side_build_request(const struct side *side, struct fer_send_wr *wr, struct fer_sge *sge)
{
	const struct buffer *local = side->role->source ? &side->source : &side->sink;

	*sge = (struct fer_sge){(uintptr_t)local->bytes, side->plan.size, local->lkey};
	*wr = (struct fer_send_wr){
		.op = side->workload->op,
		.sge = sge,
		.num_sge = 1,
		.flags = side->plan.inline_data ? FER_SEND_INLINE : 0,
		.remote = {.addr = side->remote.addr, .rkey = side->remote.rkey},
	};
}

int side_failed(const struct fer_wc *wc)
{
	const struct lane *lane = wc->context;
	struct fer_qp_failure failure = {0};

	fer_qp_why(lane->qp, &failure, sizeof(failure));
	warnx("a %s ended with %s: %s", fer_op_name(wc->op), fer_status_name(wc->status),
	      failure.text);
	return -1;
}

struct tally side_tally(const struct side *initiator)
{
	const struct plan *plan = &initiator->plan;
	struct tally tally = {initiator->completed, initiator->span / plan->size};

	for (uint32_t q = 0; q < plan->qps; q++) {
		uint64_t posted = initiator->lanes[q].posted;
		uint64_t next =
			(posted / plan->batch * plan->qps + q) * plan->batch + posted % plan->batch;

		tally.covered = RTE_MIN(tally.covered, next);
	}
	return tally;
}

bool side_check(struct side *side, const struct tally *tally)
{
	return (side->role->verify != NULL ? side->role->verify : side_verify)(side, tally);
}

bool side_verify(struct side *side, const struct tally *tally)
{
	uint64_t length = RTE_MIN(tally->covered, side->span / side->plan.size) * side->plan.size;
	struct pattern expected = PATTERN_DATA(side->plan.pattern);
	uint64_t wrong;

	if (!side->role->sink)
		return true;
	if (is_dumped(side, &side->sink))
		expected = PATTERN_UNWRITTEN(side->plan.pattern);
	else if (side->plan.lkey == LKEY_DUMP_FILL)
		expected = PATTERN_ZEROS;
	wrong = pattern_mismatch(expected, side->sink.bytes, length);
	if (wrong < length)
		warnx("the data is wrong at byte %" PRIu64 " of %" PRIu64, wrong, length);
	return wrong == length && length > 0;
}
