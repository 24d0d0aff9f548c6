/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * write-bw, read-bw and send-bw: QPs take turns to post a batch, of which only the last request is
 * signalled. read-lat is the same with one request outstanding.
 */
#include <sys/queue.h>

#include "protect.h"

/* A QP's right to have one batch outstanding. */
struct turn {
	STAILQ_ENTRY(turn) next;
	struct lane *lane;
	uint64_t posted_at, offset;
	uint32_t count;
};

struct stream {
	STAILQ_HEAD(, turn) waiting;
	uint64_t local, room; /* another batch fits while at most `room` requests are outstanding */
	struct fer_send_wr wrs[MAX_BATCH];
	struct fer_sge sges[MAX_BATCH];
	struct turn turns[];
};

static int stream_start(struct side *side)
{
	const struct plan *plan = &side->plan;
	size_t turns = (size_t)plan->qps * (plan->depth / plan->batch);
	struct stream *stream = side->state =
		allocate(1, sizeof(*stream) + turns * sizeof(struct turn));

	for (unsigned int i = 0; i < plan->batch; i++)
		side_build_request(side, &stream->wrs[i], &stream->sges[i]);
	stream->wrs[plan->batch - 1].flags |= FER_SEND_SIGNALED;
	stream->local = stream->sges[0].addr;
	stream->room =
		plan_share(plan, side->rig->options->window, side->engine_index) - plan->batch;
	STAILQ_INIT(&stream->waiting);
	for (size_t i = 0; i < turns; i++) {
		stream->turns[i].lane = &side->lanes[i % plan->qps];
		STAILQ_INSERT_TAIL(&stream->waiting, &stream->turns[i], next);
	}
	return 0;
}

/* The requests are prebuilt; only their addresses change. A short batch uses the last of them. */
static int post_turn(struct side *side, struct stream *stream, struct turn *turn)
{
	struct lane *lane = turn->lane;
	const size_t batch = side->plan.batch, first = batch - turn->count;
	const uint64_t size = side->size;
	uint64_t local = stream->local + lane->send_at, remote = side->remote.addr + lane->send_at;

#pragma GCC unroll 4
	for (size_t i = first; i < batch; i++, local += size, remote += size) {
		stream->sges[i].addr = local;
		stream->wrs[i].remote.addr = remote;
	}
	stream->wrs[batch - 1].id = (uintptr_t)turn;
	turn->offset = lane->send_at;
	if (unlikely(side->plan.by_hand))
		protect_stage(side, turn->offset, turn->count * size);
	if (unlikely(fer_post_send(lane->qp, &stream->wrs[first], turn->count) != (int)turn->count))
		return cannot("post requests");
	lane->send_at = side_next_turn(side, lane->send_at);
	lane->posted += turn->count;
	side->posted += turn->count;
	return 0;
}

static int stream_poll(struct side *side, uint64_t now)
{
	struct stream *stream = side->state;
	struct fer_wc wcs[REAP_BURST];
	int count = side_reap(side, wcs);
	struct turn *turn;

	if (unlikely(count < 0))
		return -1;
	for (int i = 0; i < count; i++) {
		turn = (struct turn *)(uintptr_t)wcs[i].id;
		if (unlikely(side->plan.by_hand) &&
		    protect_unstage(side->other, turn->offset, turn->count * side->size) != 0)
			return -1;
		histogram_add(side->latency, now - turn->posted_at);
		turn->lane->completed += turn->count;
		side->completed += turn->count;
		STAILQ_INSERT_TAIL(&stream->waiting, turn, next);
	}
	while ((turn = STAILQ_FIRST(&stream->waiting)) != NULL && side->posted < side->limit &&
	       side->posted - side->completed <= stream->room) {
		STAILQ_REMOVE_HEAD(&stream->waiting, next);
		turn->count = RTE_MIN(side->limit - side->posted, (uint64_t)side->plan.batch);
		turn->posted_at = now;
		if (post_turn(side, stream, turn) != 0)
			return -1;
	}
	return count;
}

/* A WRITE completes at its target only to report a bad block. Unreaped, those stop the QP. */
static int reap_reports(struct side *side, uint64_t now __rte_unused)
{
	struct fer_wc wcs[REAP_BURST];

	return side->plan.guard ? side_reap(side, wcs) : 0;
}

const struct workload write_bw = {
	.name = "write-bw",
	.summary = "a stream of WRITEs",
	.op = FER_OP_WRITE,
	.size = 65536,
	.initiator = {stream_start, stream_poll, .source = true},
	.target = {.poll = reap_reports, .sink = true},
};

const struct workload read_bw = {
	.name = "read-bw",
	.summary = "a stream of READs",
	.op = FER_OP_READ,
	.size = 65536,
	.initiator = {stream_start, stream_poll, .sink = true},
	.target = {.source = true},
};

const struct workload send_bw = {
	.name = "send-bw",
	.summary = "a stream of SENDs",
	.op = FER_OP_SEND,
	.size = 65536,
	.initiator = {stream_start, stream_poll, .source = true},
	.target = {receives_start, receives_reap, receives_verify, .sink = true},
};

const struct workload read_lat = {
	.name = "read-lat",
	.summary = "the round trip of a READ",
	.op = FER_OP_READ,
	.size = 64,
	.latency = true,
	.initiator = {stream_start, stream_poll, .sink = true},
	.target = {.source = true},
};
