/* SPDX-License-Identifier: BSD-3-Clause */
/* The client's and the listener's halves of a test between two processes. */
#include "peer.h"

#include <err.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_eal.h>

#include "crew.h"

#define MAGIC 0x34667066 /* differs between versions, and between byte orders */
#define CONTROL UINT32_MAX
#define HANDSHAKES 32	   /* under way at once */
#define CONTROL_TIMEOUT 18 /* about a second, eight times: the other end may be filling buffers */
#define POLLS_PER_CHECK 256
/* Under LACP both ends get their carrier at once, and the server listens only after that. */
#define LISTENER_RETRIES 50

/* The private data of each request and reply. */
struct greeting {
	uint32_t magic;
	uint32_t lane;	       /* counted over all sides; or CONTROL */
	struct exposed buffer; /* of the lane's side */
	struct plan plan;
};

_Static_assert(sizeof(struct greeting) <= FER_CM_CONNECT_DATA_MAX, "a greeting fits a request");

/* Sent once each way, at the end. */
struct farewell {
	struct figures figures;
	struct tally tallies[MAX_ENGINES];
};

/* Of a lane. It is its ID's context. */
struct connection {
	struct side *side;
	struct fer_qp *qp;
	struct fer_cm_id *id;
};

struct peer {
	struct rig *rig;
	struct plan plan;
	struct side *sides;
	struct fer_cm_channel *channel;
	struct fer_cm_id *listener, *control;
	struct connection *lanes;
	uint32_t lane_count;
	struct fer_pd *pd;
	struct fer_cq *cq;
	struct fer_mr *mr;
	struct fer_qp *qp;
	struct farewell outbox, inbox;
	uint64_t next_heartbeat;
	uint32_t accepted, established; /* connections, the control one included */
	bool heartbeat_out, mail, ending;
	_Alignas(APART) atomic_bool serving; /* any of the listener's lcores may end it */
};

static int open_control_qp(struct peer *peer)
{
	const struct node *node = &peer->rig->nodes[0];
	struct fer_sge sge = {(uintptr_t)&peer->inbox, sizeof(peer->inbox)};
	struct fer_qp_opts opts;

	if (fer_pd_create(node->dev, 0, &peer->pd) != 0 ||
	    fer_cq_create(node->engines[0], NULL, &peer->cq) != 0 ||
	    fer_mr_register(peer->pd, peer, sizeof(*peer), FER_ACCESS_LOCAL_WRITE, &peer->mr) != 0)
		return -1;
	fer_qp_opts_init(&opts, sizeof(opts));
	opts.send_cq = peer->cq;
	opts.sq_depth = opts.rq_depth = 4;
	if (fer_qp_create(peer->pd, &opts, &peer->qp) != 0)
		return -1;
	sge.lkey = fer_mr_lkey(peer->mr);
	return fer_post_recv(peer->qp, &(struct fer_recv_wr){.sge = &sge, .num_sge = 1}, 1) == 1
		       ? 0
		       : -1;
}

struct peer *peer_create(struct rig *rig, bool listen)
{
	struct peer *peer = allocate(1, sizeof(*peer));
	struct fer_cm_listen_opts opts;

	peer->rig = rig;
	fer_cm_listen_opts_init(&opts, sizeof(opts));
	opts.port = rig->options->cm_port;
	if (open_control_qp(peer) == 0 &&
	    fer_cm_channel_create(rig->nodes[0].dev, &peer->channel) == 0 &&
	    (!listen || fer_cm_listen(peer->channel, &opts, &peer->listener) == 0))
		return peer;
	cannot("prepare the control connection");
	peer_close(peer);
	return NULL;
}

void peer_close(struct peer *peer)
{
	if (peer == NULL)
		return;
	if (peer->control != NULL) {
		fer_cm_destroy(peer->control);
		rig_settle(peer->rig);
	}
	for (uint32_t i = 0; i < peer->lane_count; i++)
		if (peer->lanes[i].id != NULL)
			fer_cm_destroy(peer->lanes[i].id);
	if (peer->listener != NULL)
		fer_cm_destroy(peer->listener);
	if (peer->channel != NULL)
		fer_cm_channel_destroy(peer->channel);
	if (peer->qp != NULL)
		fer_qp_destroy(peer->qp);
	if (peer->mr != NULL)
		fer_mr_deregister(peer->mr);
	if (peer->cq != NULL)
		fer_cq_destroy(peer->cq);
	if (peer->pd != NULL)
		fer_pd_destroy(peer->pd);
	free(peer->lanes);
	free(peer);
}

const struct plan *peer_plan(const struct peer *peer)
{
	return &peer->plan;
}

static void list_lanes(struct peer *peer)
{
	peer->lanes = allocate(peer->plan.qps + peer->plan.idle_qps, sizeof(*peer->lanes));
	for (struct side *side = peer->sides; side < peer->sides + peer->plan.engines; side++)
		for (uint32_t i = 0; i < side->lane_count; i++)
			peer->lanes[peer->lane_count++] =
				(struct connection){side, side->lanes[i].qp};
}

/* Connects a lane, or accepts `request` with it. */
static int greet(struct peer *peer, uint32_t lane, struct fer_cm_id *request)
{
	struct connection *connection = lane == CONTROL ? NULL : &peer->lanes[lane];
	const struct side *side = lane == CONTROL ? peer->sides : connection->side;
	const struct greeting greeting = {MAGIC, lane, side->exposed, peer->plan};
	struct fer_cm_id **id = lane == CONTROL ? &peer->control : &connection->id;
	struct fer_qp *qp = lane == CONTROL ? peer->qp : connection->qp;
	struct fer_cm_opts opts;

	side_cm_opts(side, &opts);
	opts.context = connection;
	opts.private_data = &greeting;
	opts.private_len = sizeof(greeting);
	if (lane == CONTROL) {
		opts.transport.timeout = CONTROL_TIMEOUT;
		opts.transport.adaptive = false;
		opts.listener_retries = LISTENER_RETRIES;
	}
	if (request == NULL)
		return fer_cm_connect(peer->channel, qp, &opts, id) != 0 ? cannot("connect") : 0;
	*id = request;
	return fer_cm_accept(request, qp, &opts) != 0 ? cannot("accept") : 0;
}

/* Opens the sides as a client asks. Returns why not, or NULL. */
static const char *take_client(struct peer *peer, const struct greeting *greeting)
{
	struct rig *rig = peer->rig;
	const struct workload *wanted = rig->options->workload;
	const char *fault = plan_fault(&greeting->plan);
	struct plan plan = greeting->plan;

	/* The disk is this end's memory, so this end's option comes first. */
	if (fault == NULL && workloads[plan.workload]->storage && rig->options->disk != 0)
		fault = plan_set_disk(&plan, rig->options->disk);
	if (fault != NULL)
		return fault;
	if (rig->options->plan.recovery == FER_RECOVERY_STANDARD)
		plan.recovery = FER_RECOVERY_STANDARD;
	if (wanted != NULL && wanted != workloads[plan.workload])
		return "the listener was started for another test";
	if (plan.by_hand)
		return "--by-hand needs both ends in one process";
	if (plan.engines != rig->options->engines)
		return "both ends need the same --engines";
	for (unsigned int i = 0; i < plan.engines; i++) {
		if (side_open(&peer->sides[i], rig, rig->nodes, i, &plan, false) != 0) {
			sides_close(peer->sides, i + 1);
			return "the listener could not set the test up; it may need more memory";
		}
	}
	peer->plan = plan;
	list_lanes(peer);
	return NULL;
}

/* The client starts as soon as its last QP is accepted, so the sides start just before. */
static int admit(struct peer *peer, const struct greeting *greeting, struct fer_cm_id *request)
{
	bool last = peer->accepted++ == peer->lane_count;

	if (greeting->lane != CONTROL)
		peer->lanes[greeting->lane].side->remote = greeting->buffer;
	for (unsigned int i = 0; last && i < peer->plan.engines; i++) {
		if (side_start(&peer->sides[i]) != 0) {
			fer_cm_destroy(request);
			return -1;
		}
	}
	if (greet(peer, greeting->lane, request) != 0)
		return -1;
	return last && side_poll(peer->sides, 0) < 0 ? -1 : 0;
}

/* A request that is refused leaves the listener as it was. */
static int answer(struct peer *peer, const struct fer_cm_event *event)
{
	const char *refusal = "the listener is busy with another client";
	struct greeting greeting;

	memcpy(&greeting, event->private_data, sizeof(greeting));
	if (greeting.magic != MAGIC)
		refusal = "the two ends are not the same version of ferrule-perf";
	else if (greeting.lane == CONTROL && peer->control == NULL)
		refusal = take_client(peer, &greeting);
	else if (greeting.lane < peer->lane_count && peer->lanes[greeting.lane].id == NULL &&
		 greeting.plan.pattern == peer->plan.pattern)
		refusal = NULL;
	if (refusal == NULL)
		return admit(peer, &greeting, event->id);
	warnx("refused a client: %s", refusal);
	fer_cm_reject(event->id, refusal, strlen(refusal));
	return fer_cm_destroy(event->id);
}

static int explain_rejection(const struct fer_cm_event *event)
{
	int length = 0;

	/* The text comes from the network, so only printable ASCII reaches the terminal. */
	while (length < event->private_len && event->private_data[length] >= ' ' &&
	       event->private_data[length] <= '~')
		length++;
	if (event->reason == FER_CM_REJECT_NO_LISTENER)
		warnx("nobody listens there; start ferrule-perf --listen first");
	else
		warnx("the connection was refused (reason %u): %.*s", event->reason, length,
		      (const char *)event->private_data);
	return -1;
}

static int take_event(struct peer *peer, const struct fer_cm_event *event)
{
	struct connection *connection = event->context;
	struct greeting greeting;

	switch (event->type) {
	case FER_CM_REQUEST:
		return answer(peer, event);
	case FER_CM_ESTABLISHED:
		memcpy(&greeting, event->private_data, sizeof(greeting));
		if (peer->listener == NULL && connection != NULL)
			connection->side->remote = greeting.buffer;
		peer->established++;
		return 0;
	case FER_CM_REJECTED:
		return explain_rejection(event);
	case FER_CM_UNREACHABLE:
		warnx("the other end does not answer; check the address, the link and that it "
		      "listens");
		return -1;
	default:
		if (!peer->ending)
			warnx("the other end has left");
		return -1;
	}
}

static int take_completion(struct peer *peer, const struct fer_wc *wc)
{
	struct fer_qp_failure failure = {0};

	if (wc->status == FER_STATUS_SUCCESS) {
		peer->mail |= wc->op == FER_OP_RECV;
		peer->heartbeat_out &= wc->op != FER_OP_WRITE;
		return 0;
	}
	fer_qp_why(peer->qp, &failure, sizeof(failure));
	if (!peer->ending)
		warnx("lost the other end: %s", failure.text);
	return -1;
}

int peer_check(struct peer *peer)
{
	/* An end that only waits would never notice a death, so each sends empty WRITEs. */
	static const struct fer_send_wr heartbeat = {.op = FER_OP_WRITE,
						     .flags = FER_SEND_SIGNALED};
	struct fer_cm_event event;
	struct fer_wc wc;

	if (second_ended) {
		warnx("the other process has ended");
		return -1;
	}
	while (fer_cm_poll(peer->channel, &event, 1) == 1)
		if (take_event(peer, &event) != 0)
			return -1;
	while (fer_cq_poll(peer->cq, &wc, 1) == 1)
		if (take_completion(peer, &wc) != 0)
			return -1;
	if (peer->established > 0 && !peer->heartbeat_out &&
	    rig_now(peer->rig) >= peer->next_heartbeat) {
		peer->heartbeat_out = fer_post_send(peer->qp, &heartbeat, 1) == 1;
		peer->next_heartbeat = rig_after(peer->rig, 1);
	}
	return 0;
}

static int await_connections(struct peer *peer, uint32_t count)
{
	while (peer->established < count) {
		rig_poll(peer->rig);
		if (peer_check(peer) != 0 || interrupted)
			return -1;
	}
	return 0;
}

int peer_connect(struct peer *peer, struct side *sides)
{
	peer->plan = peer->rig->options->plan;
	peer->sides = sides;
	list_lanes(peer);
	if (greet(peer, CONTROL, NULL) != 0)
		return -1;
	for (uint32_t lane = 0; lane < peer->lane_count; lane++)
		if (await_connections(peer, lane < HANDSHAKES ? 1 : lane - HANDSHAKES + 2) != 0 ||
		    greet(peer, lane, NULL) != 0)
			return -1;
	return await_connections(peer, 1 + peer->lane_count);
}

static int send_farewell(struct peer *peer, const struct figures *figures)
{
	struct fer_sge sge = {(uintptr_t)&peer->outbox, sizeof(peer->outbox),
			      fer_mr_lkey(peer->mr)};
	struct fer_send_wr wr = {.op = FER_OP_SEND, .sge = &sge, .num_sge = 1};

	peer->outbox.figures = *figures;
	return fer_post_send(peer->qp, &wr, 1) == 1 ? 0 : cannot("reach the other end");
}

int peer_finish(struct peer *peer, struct figures *figures)
{
	for (unsigned int i = 0; i < peer->plan.engines; i++)
		peer->outbox.tallies[i] = side_tally(&peer->sides[i]);
	if (send_farewell(peer, figures) != 0)
		return -1;
	while (!peer->mail) {
		rig_poll(peer->rig);
		if (peer_check(peer) != 0)
			return -1;
	}
	figures->verified &= peer->inbox.figures.verified;
	figures->target_ns = peer->inbox.figures.target_ns;
	figures->hugepages &= peer->inbox.figures.hugepages;
	peer->ending = true;
	fer_cm_disconnect(peer->control);
	for (uint64_t end = rig_after(peer->rig, 2); rig_now(peer->rig) < end;) {
		struct fer_cm_event event;

		rig_poll(peer->rig);
		if (fer_cm_poll(peer->channel, &event, 1) == 1 && take_event(peer, &event) != 0)
			break;
	}
	return 0;
}

/* One turn of the sides that an lcore drives. */
static int serve_turn(struct peer *peer, unsigned int engine, uint64_t *now)
{
	struct side *sides = &peer->sides[engine];

	if (sides->timed)
		return side_timed_turn(sides, now);
	rig_poll_engine(peer->rig, engine);
	for (unsigned int i = 0; i * peer->rig->pollers < peer->plan.engines; i++)
		if (unlikely(side_poll(&sides[i], *now) < 0))
			return -1;
	return 0;
}

/* Returns whether to go on. */
static bool serve_awhile(struct peer *peer, unsigned int engine)
{
	uint64_t now = rte_rdtsc();

	for (unsigned int i = 0; i < POLLS_PER_CHECK; i++) {
		if (unlikely(serve_turn(peer, engine, &now) < 0)) {
			atomic_store_explicit(&peer->serving, false, memory_order_relaxed);
			return false;
		}
	}
	return atomic_load_explicit(&peer->serving, memory_order_relaxed);
}

static void serve_on_worker(void *peer, unsigned int engine)
{
	while (serve_awhile(peer, engine))
		continue;
}

static int serve_until_farewell(struct peer *peer, void (*aside)(void *, struct side *),
				void *context)
{
	bool well = true;

	atomic_store_explicit(&peer->serving, true, memory_order_relaxed);
	crew_assign(peer->rig, serve_on_worker, peer);
	while (well && !peer->mail) {
		if (aside != NULL)
			aside(context, peer->sides);
		well = serve_awhile(peer, 0) && peer_check(peer) == 0 && !interrupted;
	}
	well &= atomic_exchange_explicit(&peer->serving, false, memory_order_relaxed);
	while (crew_busy(peer->rig))
		rig_poll(peer->rig);
	return well ? 0 : -1;
}

int peer_serve(struct peer *peer, struct side *sides, struct figures *figures,
	       void (*aside)(void *, struct side *), void *context)
{
	peer->sides = sides;
	crew_start(peer->rig);
	if (await_connections(peer, 1) != 0 || await_connections(peer, 1 + peer->lane_count) != 0 ||
	    serve_until_farewell(peer, aside, context) != 0)
		return -1;
	*figures = peer->inbox.figures;
	figures->target_ns = sides_busy_ns(sides, peer->plan.engines);
	for (unsigned int i = 0; i < peer->plan.engines; i++)
		figures->verified &= side_check(&sides[i], &peer->inbox.tallies[i]);
	figures->hugepages &= rte_eal_has_hugepages();
	if (send_farewell(peer, figures) != 0)
		return -1;
	for (peer->ending = true; peer_check(peer) == 0 && !interrupted;)
		rig_poll(peer->rig);
	return 0;
}
