/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One end of a test on one engine: its buffers, QPs and progress.
 *
 * A buffer is a row of slots of one message each, and a message goes from a slot of the source to
 * the same slot of the sink. Turn t of QP q takes batch t * qps + q of the row, wrapping round. So
 * both ends know where each message belongs, in whatever order the QPs deliver.
 */
#ifndef FERRULE_PERF_SIDE_H
#define FERRULE_PERF_SIDE_H

#include "histogram.h"
#include "rig.h"
#include "workload.h"

#define REAP_BURST 64

/* A QP, which is its completions' context. */
struct lane {
	struct fer_qp *qp;
	uint64_t send_at, receive_at; /* offsets of its next batches */
	uint64_t posted, completed;
	uint32_t received; /* since receives were last posted */
};

struct buffer {
	uint8_t *bytes;
	struct fer_mr *mr;
	uint32_t lkey;
};

/* The buffer that the other end may reach. */
struct exposed {
	uint64_t addr;
	uint32_t rkey, reserved;
};

struct side {
	/* The initiator runs until `limit` messages have completed. */
	_Alignas(APART) uint64_t posted;
	uint64_t completed, limit;
	struct histogram *latency;
	void *state; /* the workload's */
	struct receives *receives;

	struct plan plan; /* with this engine's share of the QPs */
	const struct workload *workload;
	const struct role *role;
	struct rig *rig;
	struct node *node;
	struct fer_engine *engine;
	unsigned int engine_index;
	struct fer_pd *pd;
	struct fer_cq *cq;
	struct lane *lanes; /* the busy ones, then the idle ones */
	uint32_t lane_count;
	struct buffer source, sink;
	uint64_t span, stride;
	struct exposed remote;
	struct fer_ip peer;
};

/* sides_close() follows, even after a failure. It also takes sides that are all zeros. */
int side_open(struct side *side, struct rig *rig, struct node *node, unsigned int engine,
	      const struct plan *plan, bool initiator);
void sides_close(struct side *sides, unsigned int count);

struct exposed side_expose(const struct side *side);

/* Connects the QPs of two sides of this process. */
int side_join(struct side *a, struct side *b);

/* The options for connecting a QP of this side through the connection manager. */
void side_cm_opts(const struct side *side, struct fer_cm_opts *opts);

int side_start(struct side *side);

/* Fills in a request to move slot 0, as the plan has it. */
void side_build_request(const struct side *side, struct fer_send_wr *wr, struct fer_sge *sge);

/* Prints why a completion failed. Returns -1. */
int side_failed(const struct fer_wc *wc);

/* Takes completions into wcs[REAP_BURST]; all that it returns have succeeded. */
static inline int side_reap(struct side *side, struct fer_wc *wcs)
{
	int count = fer_cq_poll(side->cq, wcs, REAP_BURST);

	for (int i = 0; i < count; i++)
		if (unlikely(wcs[i].status != FER_STATUS_SUCCESS))
			return side_failed(&wcs[i]);
	return unlikely(count < 0) ? cannot("reap completions") : count;
}

/* Where a lane's batch after the one at `offset` starts. */
static inline uint64_t side_next_turn(const struct side *side, uint64_t offset)
{
	offset += side->stride;
	return offset >= side->span ? offset - side->span : offset;
}

static inline int side_poll(struct side *side, uint64_t now)
{
	return side->role->poll != NULL ? side->role->poll(side, now) : 0;
}

struct tally side_tally(const struct side *initiator);

/* The role's own check, or side_verify(). */
bool side_check(struct side *side, const struct tally *tally);

/* Compares the sink with what should have arrived. */
bool side_verify(struct side *side, const struct tally *tally);

/* Keeps the receive queues full, for SENDs. Reaping adds to side->completed. */
int receives_start(struct side *side);
int receives_reap(struct side *side, uint64_t now);
bool receives_verify(struct side *side, const struct tally *tally);

/* Receives that each QP holds: enough that a sender never finds none. */
static inline uint32_t receives_depth(const struct plan *plan)
{
	return 2 * plan->depth;
}

#endif
