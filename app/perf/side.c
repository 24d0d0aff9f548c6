/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets up one end of a test, and checks its memory afterwards. */
#include "side.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include <rte_malloc.h>

#include "pattern.h"
#include "protect.h"

/* Ping-pong requests are never signalled, so their acknowledgements may lag. */
#define PING_PONG_DEPTH 64

/* Dump-and-fill stands for a WRITE's source, and for the sink of a READ or SEND. */
static bool is_dumped(const struct side *side, const struct buffer *buffer)
{
	return side->plan.lkey == LKEY_DUMP_FILL &&
	       (buffer == &side->source) == (side->workload->op == FER_OP_WRITE);
}

int side_register(struct side *side, struct buffer *buffer, uint64_t length, uint32_t access)
{
	if (fer_mr_register(side->pd, buffer->bytes, length, access, &buffer->mr) != 0)
		return cannot("register a buffer");
	buffer->addr = (uintptr_t)buffer->bytes;
	buffer->lkey = side->plan.lkey == LKEY_DMA ? fer_pd_local_dma_lkey(side->pd)
						   : fer_mr_lkey(buffer->mr);
	return 0;
}

void side_deregister(struct buffer *buffer)
{
	if (buffer->mr != NULL)
		fer_mr_deregister(buffer->mr);
}

/* The other end reaches the buffer that is opened last. */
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
	pattern_fill(pattern, buffer->bytes, plan_span(&side->plan));
	if (side->plan.guard ? protect_buffer(side, buffer, access) != 0
			     : side_register(side, buffer, side->span, access) != 0)
		return -1;
	fer_dev_query(side->node->dev, &info, sizeof(info));
	if (is_dumped(side, buffer))
		buffer->lkey = info.dump_fill_lkey;
	side->exposed = (struct exposed){buffer->addr, fer_mr_rkey(buffer->mr)};
	return 0;
}

int side_create_cq(struct side *side, uint32_t depth)
{
	struct fer_cq_opts opts;

	fer_cq_opts_init(&opts, sizeof(opts));
	opts.depth = depth;
	if (fer_cq_create(side->engine, &opts, &side->cq) != 0)
		return cannot("create a CQ for so many requests");
	return 0;
}

int side_create_lanes(struct side *side, struct fer_qp_opts *opts)
{
	const struct plan *plan = &side->plan;

	opts->send_cq = side->cq;
	side->lanes = allocate(plan->qps + plan->idle_qps, sizeof(*side->lanes));
	for (; side->lane_count < plan->qps + plan->idle_qps; side->lane_count++) {
		struct lane *lane = opts->context = &side->lanes[side->lane_count];

		if (side->lane_count == plan->qps)
			opts->sq_depth = opts->rq_depth = 1;
		if (fer_qp_create(side->pd, opts, &lane->qp) != 0)
			return cannot("create a QP");
	}
	return 0;
}

static int open_lanes(struct side *side)
{
	const struct plan *plan = &side->plan;
	bool receives = side->workload->op == FER_OP_SEND && side->role->sink;
	bool ping_pong = side->role->source && side->role->sink;
	uint64_t turn = plan->batch * side->size;
	struct fer_qp_opts opts;
	uint32_t completions;

	fer_qp_opts_init(&opts, sizeof(opts));
	opts.sq_depth = ping_pong ? PING_PONG_DEPTH : side_is_initiator(side) ? plan->depth : 1;
	opts.rq_depth = receives ? receives_depth(plan) : 1;
	opts.max_send_sge = opts.max_recv_sge = 1;
	opts.signatures = plan->guard && !plan->by_hand;
	opts.max_inline = plan->inline_data ? plan->size : 0;

	/* Room for every signalled request and receive, and for one QP's flush. */
	completions =
		plan->qps * (receives ? opts.rq_depth : plan->depth / plan->batch) + opts.sq_depth;
	if (side_create_cq(side, completions) != 0 || side_create_lanes(side, &opts) != 0)
		return -1;
	for (uint32_t i = 0; i < plan->qps; i++)
		side->lanes[i].send_at = side->lanes[i].receive_at = i * turn % side->span;
	side->stride = plan->qps * turn % side->span;
	return 0;
}

static int open_rows(struct side *side)
{
	const uint32_t writable =
		FER_ACCESS_LOCAL_WRITE | FER_ACCESS_REMOTE_WRITE | FER_ACCESS_REMOTE_ATOMIC;
	const uint32_t seed = side->plan.pattern;

	if (side->role->source &&
	    open_buffer(side, &side->source, PATTERN_DATA(seed), FER_ACCESS_REMOTE_READ) != 0)
		return -1;
	if (side->role->sink &&
	    open_buffer(side, &side->sink, PATTERN_UNWRITTEN(seed), writable) != 0)
		return -1;
	return open_lanes(side);
}

static struct plan flow_plan(const struct plan *whole, unsigned int flow)
{
	const unsigned int engine = flow % whole->engines;
	struct plan plan = *whole;

	plan.pattern += flow;
	plan.qps = plan_share(whole, whole->qps, engine);
	plan.idle_qps = plan_share(whole, whole->idle_qps, engine);
	plan.blocks = plan_share(whole, whole->blocks, engine);
	if (workloads[whole->workload]->storage)
		plan.depth = plan_share(whole, whole->depth, engine);
	return plan;
}

int side_open(struct side *side, struct rig *rig, struct node *node, unsigned int flow,
	      const struct plan *plan, bool initiator)
{
	const struct workload *workload = workloads[plan->workload];

	*side = (struct side){
		.plan = flow_plan(plan, flow),
		.workload = workload,
		.role = initiator ? &workload->initiator : &workload->target,
		.rig = rig,
		.node = node,
		.engine = node->engines[flow % plan->engines],
		.flow = flow,
		.engine_index = flow % plan->engines,
		/* On a loopback device, one poll does the work of both ends. */
		.timed =
			workload->storage && rig->polled > 0 && rig->options->link != LINK_LOOPBACK,
		.size = plan_on_wire(plan, plan->size),
		.span = plan_on_wire(plan, plan_span(plan)),
	};
	if (fer_pd_create(node->dev, plan->lkey == LKEY_DMA ? FER_PD_PRIVILEGED : 0, &side->pd) !=
	    0)
		return cannot("create a PD");
	return (side->role->open != NULL ? side->role->open : open_rows)(side);
}

static void close_buffer(struct buffer *buffer)
{
	side_deregister(buffer);
	rte_free(buffer->bytes);
	rte_free(buffer->staging);
}

static void side_close(struct side *side)
{
	for (uint32_t i = 0; i < side->lane_count; i++)
		fer_qp_destroy(side->lanes[i].qp);
	if (side->state != NULL && side->role->stop != NULL)
		side->role->stop(side);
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

static uint32_t path_mtu(const struct side *side)
{
	return side->plan.mtu != 0 ? side->plan.mtu : FER_MTU_AUTO;
}

static void follow_plan(const struct side *side, struct fer_transport_opts *transport)
{
	transport->reads_in = transport->reads_out = side->plan.reads;
	transport->recovery = side->plan.recovery;
}

static int connect_to(struct side *side, const struct side *other)
{
	struct fer_connect_opts opts;

	side->other = other;
	side->remote = other->exposed;
	side->peer = other->node->ip;
	fer_connect_opts_init(&opts, sizeof(opts));
	opts.path.peer = side->peer;
	opts.mtu = path_mtu(side);
	follow_plan(side, &opts.transport);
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
	follow_plan(side, &opts->transport);
}

/* The first idle QPs of the data's source each SEND a message, for which no receive is posted. */
static int start_waiting(struct side *side)
{
	const uint64_t count =
		plan_share(&side->plan, side->rig->options->sim.waiting_qps, side->engine_index);
	const struct fer_sge sge = {side->source.addr, side->size, side->source.lkey};
	const struct fer_send_wr wr = {.op = FER_OP_SEND, .sge = &sge, .num_sge = 1};

	for (uint64_t i = 0; i < count; i++)
		if (fer_post_send(side->lanes[side->plan.qps + i].qp, &wr, 1) != 1)
			return cannot("post a SEND that waits");
	return 0;
}

int side_start(struct side *side)
{
	if (side->role->source && start_waiting(side) != 0)
		return -1;
	return side->role->start != NULL ? side->role->start(side) : 0;
}

void side_build_request(const struct side *side, struct fer_send_wr *wr, struct fer_sge *sge)
{
	const struct buffer *local = side->role->source ? &side->source : &side->sink;

	*sge = (struct fer_sge){local->addr, side->size, local->lkey};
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

	if (fer_status_is_bad_block(wc->status)) {
		warnx("a %s found %s at byte %u", fer_op_name(wc->op), fer_status_name(wc->status),
		      wc->bad_offset);
		return -1;
	}
	fer_qp_why(lane->qp, &failure, sizeof(failure));
	warnx("a %s ended with %s: %s", fer_op_name(wc->op), fer_status_name(wc->status),
	      failure.text);
	return -1;
}

uint32_t sides_selective(const struct side *sides, unsigned int count)
{
	uint32_t selective = 0;

	for (const struct side *side = sides; side < sides + count; side++) {
		for (uint32_t q = 0; q < side->plan.qps; q++) {
			struct fer_qp_info info;

			selective += fer_qp_query(side->lanes[q].qp, &info, sizeof(info)) == 0 &&
				     info.recovery == FER_RECOVERY_SELECTIVE;
		}
	}
	return selective;
}

double sides_busy_ns(const struct side *sides, unsigned int count)
{
	double ticks = 0, messages = 0;

	for (unsigned int i = 0; i < count; i++) {
		ticks += (double)sides[i].busy;
		messages += (double)sides[i].completed;
	}
	return messages > 0 ? ticks / messages * 1e9 / sides->rig->ticks_per_second : 0;
}

struct tally side_tally(const struct side *initiator)
{
	const struct plan *plan = &initiator->plan;
	struct tally tally = {initiator->completed, initiator->span / initiator->size};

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

bool side_counts_agree(const struct side *side, const struct tally *tally)
{
	if (side->completed != tally->messages)
		warnx("received %" PRIu64 " messages of %" PRIu64, side->completed,
		      tally->messages);
	return side->completed == tally->messages;
}

bool side_verify(struct side *side, const struct tally *tally)
{
	uint64_t length = RTE_MIN(tally->covered, side->span / side->size) * side->plan.size;
	struct pattern expected = PATTERN_DATA(side->plan.pattern);
	uint64_t wrong;

	if (!side->role->sink)
		return true;
	/* The last WRITE's report of a bad block may have come after the last poll. */
	if (side->plan.guard && side_reap(side, (struct fer_wc[REAP_BURST]){0}) < 0)
		return false;
	if (is_dumped(side, &side->sink))
		expected = PATTERN_UNWRITTEN(side->plan.pattern);
	else if (side->plan.lkey == LKEY_DUMP_FILL)
		expected = PATTERN_ZEROS;
	wrong = pattern_mismatch(expected, side->sink.bytes, length);
	if (wrong < length)
		warnx("the data is wrong at byte %" PRIu64 " of %" PRIu64, wrong, length);
	return wrong == length && length > 0;
}
