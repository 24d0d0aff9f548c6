/* SPDX-License-Identifier: BSD-3-Clause */
/* Creating, describing and destroying queue pairs. */
#include "api/device.h"
#include "transport/completion.h"
#include "transport/peer.h"
#include "transport/raw.h"
#include "transport/repair.h"
#include "transport/reporter.h"
#include "transport/responder.h"

static const uint8_t opcode_bases[] = {
	[FER_QP_RC] = OP_RC, [FER_QP_UC] = OP_UC, [FER_QP_UD] = OP_UD, [FER_QP_RAW] = 0};

void fer_qp_opts_init(struct fer_qp_opts *opts, size_t size)
{
	const struct fer_qp_opts defaults = {.sq_depth = 128,
					     .rq_depth = 128,
					     .max_send_sge = 4,
					     .max_recv_sge = 4,
					     .max_inline = 64,
					     .access = ACCESS_REMOTE,
					     .qkey = CM_DATAGRAM_QKEY};

	options_init(opts, size, &defaults, sizeof(defaults));
}

static bool receives_raw_frames(const struct fer_qp *qp)
{
	return qp->type == FER_QP_RAW && (qp->rq || qp->ind_table);
}

void qp_run_step(struct fer_qp *qp, step_fn *step, void *arg)
{
	struct fer_dev *dev = pd_dev(qp->pd);

	if (!receives_raw_frames(qp)) {
		engine_run_step(qp_engine(qp), step, arg);
		return;
	}
	/* Any engine may be steering a frame by it. */
	dev_pause(dev);
	step(arg);
	dev_resume(dev);
}

static int check_opts(const struct fer_pd *pd, const struct fer_qp_opts *opts)
{
	if (REQUIRE(opts->send_cq) || check_range("type", opts->type, FER_QP_RC, FER_QP_RAW) ||
	    check_range("sq_depth (max_queue_depth)", opts->sq_depth, 0, MAX_QUEUE_DEPTH) ||
	    check_range("rq_depth (max_queue_depth)", opts->rq_depth, 0, MAX_QUEUE_DEPTH) ||
	    check_range("max_send_sge (max_sge)", opts->max_send_sge, 0, MAX_SGE) ||
	    check_range("max_recv_sge (max_sge)", opts->max_recv_sge, 0, MAX_SGE) ||
	    check_range("max_inline", opts->max_inline, 0, MAX_INLINE) ||
	    check_qp_access(opts->access))
		return -EINVAL;
	if (opts->ind_table && (opts->type != FER_QP_RAW || opts->wq))
		return refuse(EINVAL, "an indirection table is for a raw QP that has no WQ");
	if (check_reserved("fer_qp_opts", &opts->reserved, sizeof(opts->reserved)))
		return -EINVAL;
	if (opts->signatures && !is_connected_type(opts->type))
		return refuse(EINVAL, "only RC and UC QPs can use signature keys");
	if (opts->ethertype && opts->type != FER_QP_RAW)
		return refuse(EINVAL, "only a raw QP has an ethertype");

	const struct fer_engine *engine = opts->send_cq->engine;

	if (engine_dev(engine) != pd_dev(pd) ||
	    (opts->ind_table && opts->ind_table->dev != pd_dev(pd)))
		return refuse(EXDEV, "the QP's PD, CQs and table are not all of one device");
	if (opts->recv_cq->engine != engine || (opts->wq && opts->wq->engine != engine))
		return refuse(EXDEV, "a QP's CQs and WQ must all belong to one engine");
	return 0;
}

static int check_room(const struct fer_dev *dev, const struct fer_qp *qp)
{
	const struct dev_shared *shared = &dev->shared;

	if (dev->port_lost)
		return refuse(ENODEV,
			      "the port was reset or removed; close the device and reopen it");
	if (dev->qps >= MAX_QPS)
		return refuse(ENOSPC, "the device has its max_qps of %d QPs", MAX_QPS);
	if (!receives_raw_frames(qp))
		return 0;
	if (shared->num_raw_qps == MAX_RAW_QPS)
		return refuse(ENOSPC, "the device has its limit of %d raw QPs that receive",
			      MAX_RAW_QPS);
	for (unsigned int i = 0; i < shared->num_raw_qps; i++)
		if (shared->raw_qps[i]->ethertype == qp->ethertype)
			return refuse(
				EADDRINUSE,
				"another raw QP receives ethertype 0x%04x; choose another, or "
				"set rq_depth to 0 to send only",
				qp->ethertype);
	return 0;
}

/* The send ring, followed by the rare state, the receiver, the receive that it holds, and signing.
 */
static size_t send_area_size(const struct fer_qp *qp)
{
	return ring_bytes(&qp->sq) + signing_offset(qp) + (qp->signs ? sizeof(struct signing) : 0);
}

static void free_rings(struct fer_engine *engine, struct fer_qp *qp)
{
	heap_free(&engine->heap, qp->sq.slots, send_area_size(qp));
	qp->sq.slots = NULL;
	if (qp->rq && !qp->rq->shared) {
		wq_free(qp->rq);
		qp->rq = NULL;
	}
}

static void free_qp(struct fer_engine *engine, struct fer_qp *qp)
{
	free_rings(engine, qp);
	heap_free(&engine->heap, qp, sizeof(*qp));
}

static int allocate_rings(struct fer_engine *engine, struct fer_qp *qp,
			  const struct fer_qp_opts *opts)
{
	const size_t data =
		RTE_MAX(opts->max_send_sge * sizeof(struct fer_sge), (size_t)opts->max_inline);

	qp->sq.mask = rte_align32pow2(RTE_MAX(opts->sq_depth, 1U)) - 1;
	qp->sq.stride = RTE_ALIGN_CEIL(WQE_DATA_OFFSET + data, sizeof(struct send_wqe));
	qp->sq.depth = opts->sq_depth;
	qp->sq.max_sge = opts->max_send_sge;
	qp->sq.max_inline = opts->max_inline;
	qp->rq = opts->wq;
	if (!opts->wq && !opts->ind_table && opts->rq_depth) {
		qp->rq = wq_allocate(engine, qp->pd, opts->rq_depth, opts->max_recv_sge);
		if (!qp->rq)
			return -ENOMEM;
		qp->rq->owner = qp;
	}
	qp->sq.slots = heap_alloc(&engine->heap, send_area_size(qp), "a send ring");
	if (!qp->sq.slots)
		return -ENOMEM;
	qp->rare = RTE_PTR_ADD(qp->sq.slots, ring_bytes(&qp->sq));
	return 0;
}

static uint32_t draw_qpn(struct fer_engine *engine)
{
	const unsigned int shift = engine->shared->qpn_shift;

	for (;;) {
		const uint32_t qpn =
			engine->index << shift |
			(random_draw(&engine_dev(engine)->random) & ((1U << shift) - 1));

		/* The last number is multicast's. */
		if (qpn > CM_QPN && qpn != QPN_MASK &&
		    id_table_vacant(&engine->transport.qps, qpn) &&
		    !cm_holds_qpn(engine->shared->cm, qpn))
			return qpn;
	}
}

static void count_users(struct fer_qp *qp, int change)
{
	qp->pd->users += change;
	qp->send_cq->users += change;
	qp->recv_cq->users += change;
	if (qp->rq)
		qp->rq->users += change;
	if (qp->ind_table)
		qp->ind_table->users += change;
	pd_dev(qp->pd)->qps += change;
}

static struct fer_qp *allocate(struct fer_engine *engine, struct fer_pd *pd,
			       const struct fer_qp_opts *opts)
{
	struct fer_qp *qp = heap_alloc(&engine->heap, sizeof(*qp), "a QP");

	if (!qp)
		return NULL;
	qp->pd = pd;
	qp->signs = opts->signatures != 0;
	if (allocate_rings(engine, qp, opts)) {
		free_qp(engine, qp);
		return NULL;
	}
	qp->type = opts->type;
	qp->opcode_base = opcode_bases[opts->type];
	qp->access = opts->access & ACCESS_REMOTE;
	qp->send_flags = opts->signal_all ? FER_SEND_SIGNALED : 0;
	qp->qkey = opts->qkey;
	qp->ethertype = opts->ethertype;
	qp->transport = &engine->transport;
	qp->send_cq = opts->send_cq;
	qp->recv_cq = opts->recv_cq;
	qp->ind_table = opts->ind_table;
	qp->context = opts->context;
	return qp;
}

/* Needs no step: an engine first sees the QP in a table, and by then it is complete. */
static int publish(struct fer_engine *engine, struct fer_qp *qp)
{
	struct fer_dev *dev = engine_dev(engine);
	struct dev_shared *shared = &dev->shared;
	const int error = check_room(dev, qp);

	if (error)
		return error;
	if (id_table_reserve(&engine->transport.qps))
		return -ENOMEM;
	qp->qpn = draw_qpn(engine);
	qp->serial = ++dev->next_qp_serial ? dev->next_qp_serial : ++dev->next_qp_serial;
	qp->incarnation = ++dev->qp_incarnations;
	qp->first_psn = random_draw(&dev->random) & PSN_MASK;
	completion_attach(qp);
	qp_reset(qp);
	qp_move(qp, is_connected_type(qp->type) ? FER_QP_INIT : FER_QP_RTS);
	count_users(qp, 1);
	id_table_insert(&engine->transport.qps, qp);
	if (receives_raw_frames(qp)) {
		shared->raw_qps[shared->num_raw_qps] = qp;
		shared->num_raw_qps++;
	}
	return 0;
}

int fer_qp_create(struct fer_pd *pd, const struct fer_qp_opts *given, struct fer_qp **qp)
{
	struct fer_qp_opts opts;
	int error = OPTIONS_LOAD(fer_qp_opts, &opts, given);

	if (error)
		return error;
	if (REQUIRE(pd) || REQUIRE(qp))
		return -EINVAL;
	if (!opts.recv_cq)
		opts.recv_cq = opts.send_cq;
	error = check_opts(pd, &opts);
	if (error)
		return error;

	struct fer_engine *engine = opts.send_cq->engine;
	struct fer_qp *created = allocate(engine, pd, &opts);

	if (!created)
		return -ENOMEM;
	dev_lock(pd_dev(pd));
	error = publish(engine, created);
	dev_unlock(pd_dev(pd));
	if (error)
		free_qp(engine, created);
	else
		*qp = created;
	return error;
}

static void discard_completions(struct fer_qp *qp)
{
	cq_discard(qp->send_cq, OWNER_QP, qp->qpn);
	if (qp->rq && qp_receive_cq(qp, qp->rq) != qp->send_cq)
		cq_discard(qp_receive_cq(qp, qp->rq), OWNER_QP, qp->qpn);
	for (uint32_t i = 0; qp->ind_table && i < qp->ind_table->count; i++)
		cq_discard(qp->ind_table->wqs[i]->cq, OWNER_QP, qp->qpn);
}

/* A reset or a destruction, and what its step leaves to be given back. */
struct clearing {
	struct fer_qp *qp;
	uint32_t first_psn;
	struct route route;
	struct peer *peer;
	struct reply *replies;
	uint32_t reply_slots;
};

static void reset_step(void *arg)
{
	struct clearing *clearing = arg;
	struct fer_qp *qp = clearing->qp;
	const struct responder *resp = &qp->responder;

	/* The peer still waits for its last acknowledgement. */
	if (resp->syndrome && qp_ctx(qp)->out.room > resp->cnp_pending)
		responder_send_ack(qp);
	stage_drain(&qp->transport->stage);
	discard_completions(qp);
	clearing->replies = resp->replies;
	clearing->reply_slots = resp->reply_mask + 1U;
	clearing->route = qp->route;
	clearing->peer = qp->peer;
	qp->route.hop = NULL;
	qp->first_psn = clearing->first_psn;
	/* The next peer must not inherit the type 2 windows that were bound for this one. */
	qp->incarnation = ++pd_dev(qp->pd)->qp_incarnations;
	qp->peer_qpn = qp->mtu_shift = 0;
	qp->opts = (struct fer_transport_opts){0};
	qp_reset(qp);
}

static void remove_step(void *clearing)
{
	struct fer_qp *qp = ((struct clearing *)clearing)->qp;
	struct dev_shared *shared = qp_engine(qp)->shared;

	reset_step(clearing);
	for (unsigned int i = 0; i < shared->num_raw_qps; i++)
		if (shared->raw_qps[i] == qp)
			shared->raw_qps[i] = shared->raw_qps[--shared->num_raw_qps];
	id_table_remove(&qp->transport->qps, qp->qpn);
}

static void clear(struct fer_qp *qp, step_fn *step)
{
	struct fer_dev *dev = pd_dev(qp->pd);
	struct clearing clearing = {.qp = qp, .first_psn = random_draw(&dev->random) & PSN_MASK};

	qp_run_step(qp, step, &clearing);
	event_queue_cancel(&dev->shared.events, &qp->events.node);
	heap_free(&qp_engine(qp)->heap, clearing.replies,
		  clearing.reply_slots * sizeof(struct reply));
	peer_release(clearing.peer, &qp_engine(qp)->heap);
	net_route_close(dev->shared.net, &clearing.route);
}

void qp_clear(struct fer_qp *qp)
{
	clear(qp, reset_step);
}

int fer_qp_destroy(struct fer_qp *qp)
{
	if (REQUIRE(qp))
		return -EINVAL;

	struct fer_engine *engine = qp_engine(qp);

	dev_lock(engine_dev(engine));
	failure_log_add(&engine_dev(engine)->failures, qp);
	clear(qp, remove_step);
	id_table_trim(&engine->transport.qps);
	completion_detach(qp);
	dev_unlock(engine_dev(engine));
	free_rings(engine, qp);
	/* Last, since another thread may then close the device. */
	dev_lock(engine_dev(engine));
	count_users(qp, -1);
	free_qp(engine, qp);
	dev_unlock(engine_dev(engine));
	return 0;
}

struct fer_qp *dev_find_qp(struct fer_dev *dev, uint32_t qpn)
{
	const struct fer_engine *engine = fer_dev_engine(dev, qpn >> dev->shared.qpn_shift);

	return engine ? transport_find(&engine->transport, qpn) : NULL;
}

uint32_t fer_qp_number(const struct fer_qp *qp)
{
	return qp->qpn;
}

uint32_t fer_qp_first_psn(const struct fer_qp *qp)
{
	return qp->first_psn;
}

struct query {
	const struct fer_qp *qp;
	struct fer_qp_info info;
};

static void query_step(void *arg)
{
	struct query *query = arg;
	const struct fer_qp *qp = query->qp;
	const struct fer_wq *own = qp->rq && !qp->rq->shared ? qp->rq : NULL;

	query->info = (struct fer_qp_info){
		.qpn = qp->qpn,
		.type = qp->type,
		.state = qp->state,
		.engine = qp_engine(qp)->index,
		.sq_depth = qp->sq.depth,
		.rq_depth = own ? own->ring.depth : 0,
		.max_send_sge = qp->sq.max_sge,
		.max_recv_sge = own ? own->ring.max_sge : 0,
		.max_inline = qp->sq.max_inline,
		.access = qp->access,
		.qkey = qp->qkey,
		.sends_posted = ring_head(&qp->sq) - ring_tail(&qp->sq),
		.receives_posted = own ? wq_posted(own) : 0,
		.draining = qp->requester.draining,
		.mtu = qp->route.hop ? qp_mtu(qp) : dev_max_mtu(pd_dev(qp->pd), true),
		.peer_qpn = qp->peer_qpn,
		.sq_psn = qp->requester.high_psn & PSN_MASK,
		.rq_psn = qp->responder.psn & PSN_MASK,
		.window = qp->peer ? congestion_packets(&qp->peer->cc) : 0,
		.rtt_ns = qp->peer ? qp->peer->cc.rtt : 0,
		.held = reporter_held(qp) +
			(qp->repairing ? qp->rare->repair->early_responses.packets : 0),
		.transport = qp->opts,
		.recovery = qp->selective ? FER_RECOVERY_SELECTIVE : FER_RECOVERY_STANDARD,
	};
	if (qp->route.hop)
		prefix_path(&qp->route.prefix, &query->info.path);
}

int fer_qp_query(struct fer_qp *qp, struct fer_qp_info *info, size_t size)
{
	struct query query = {.qp = qp};

	if (REQUIRE(qp) || REQUIRE(info))
		return -EINVAL;
	control_run(qp_engine(qp), query_step, &query);
	copy_out(info, size, &query.info, sizeof(query.info));
	return 0;
}
