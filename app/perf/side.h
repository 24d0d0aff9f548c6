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
	uint8_t *staging; /* only with --by-hand */
	uint64_t addr;	  /* by which requests name it */
	struct fer_mr *mr;
	uint32_t lkey;
};

/* The buffer that the other end may reach. */
struct exposed {
	uint64_t addr;
	uint32_t rkey;
	uint32_t blocks; /* block I/O: on the target's disk */
};

struct side {
	/* The initiator runs until `limit` messages have completed. */
	_Alignas(APART) uint64_t posted;
	uint64_t completed, limit;
	uint64_t busy; /* ticks spent in timed turns that found work */
	struct histogram *latency;
	void *state; /* the workload's */
	struct receives *receives;
	struct io_end *io; /* only for block I/O */

	struct plan plan; /* with this engine's share of the QPs */
	const struct workload *workload;
	const struct role *role;
	struct rig *rig;
	struct node *node;
	struct fer_engine *engine;
	unsigned int flow, engine_index;
	bool timed; /* side_timed_turn() drives it */
	struct fer_pd *pd;
	struct fer_cq *cq;
	struct lane *lanes; /* the busy ones, then the idle ones */
	uint32_t lane_count;
	struct buffer source, sink;
	uint64_t size, span,
		stride;		  /* of a message, a row and a round of turns, as requests count */
	const struct side *other; /* the other end, if it is in this process */
	struct exposed exposed, remote;
	struct fer_ip peer;
};

/*
 * Flows go round the engines, and each has data of its own. sides_close() follows, even after a
 * failure. It also takes sides that are all zeros.
 */
int side_open(struct side *side, struct rig *rig, struct node *node, unsigned int flow,
	      const struct plan *plan, bool initiator);
void sides_close(struct side *sides, unsigned int count);

/* For a role's open(). A buffer's bytes stay the caller's. */
int side_register(struct side *side, struct buffer *buffer, uint64_t length, uint32_t access);
void side_deregister(struct buffer *buffer);
int side_create_cq(struct side *side, uint32_t depth);
int side_create_lanes(struct side *side, struct fer_qp_opts *opts);

static inline bool side_is_initiator(const struct side *side)
{
	return side->role == &side->workload->initiator;
}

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

/* A turn of a side and of the engine that it has to itself. It reads the clock into *now. */
static inline int side_timed_turn(struct side *side, uint64_t *now)
{
	const bool initiator = side_is_initiator(side);
	const uint64_t start = *now;
	unsigned int work = initiator ? 0 : fer_engine_poll(side->engine);
	int count = side->role->poll(side, start);

	if (initiator)
		work = fer_engine_poll(side->engine);
	*now = rte_rdtsc();
	if (work > 0 || count > 0)
		side->busy += *now - start;
	return count;
}

/* How many of the sides' busy QPs use selective repeat. */
uint32_t sides_selective(const struct side *sides, unsigned int count);

/* What the sides' timed turns took for each message, or 0 if there were none. */
double sides_busy_ns(const struct side *sides, unsigned int count);

struct tally side_tally(const struct side *initiator);

/* The role's own check, or side_verify(). */
bool side_check(struct side *side, const struct tally *tally);

/* Whether this side has seen as many messages as the initiator. */
bool side_counts_agree(const struct side *side, const struct tally *tally);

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
