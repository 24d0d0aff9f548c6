/* SPDX-License-Identifier: BSD-3-Clause */
/* How many frames a poll takes, and from where. It is inlined into poll.c. */
#ifndef FERRULE_ENGINE_INTAKE_H
#define FERRULE_ENGINE_INTAKE_H

#include "engine/capture.h"
#include "engine/overload.h"

enum {
	MOST_DUG = 512, /* Frames in one poll. */
	SIDE_BURST = 8, /* Vector drivers take no fewer. */
};

static inline struct poll_ctx *ctx_of(struct fer_engine *engine)
{
	return &engine->transport.ctx;
}

static inline void make_room(struct poll_ctx *ctx, unsigned int level)
{
	if (unlikely(!outbox_open(&ctx->out, level)))
		ctx_count(ctx, FER_COUNTER_NO_MBUFS);
}

static inline void capture_arrivals(struct fer_engine *engine, struct rte_mbuf **frames,
				    unsigned int count)
{
	if (unlikely(engine->shared->capture != NULL))
		capture_burst(engine->shared->capture, frames, count, ctx_of(engine)->now);
}

/*
 * A program answers a whole burst before its next poll. If that burst was all that the peer had in
 * flight, the two take turns to idle. So bursts grow only when frames have long been left waiting:
 * growth ends by emptying the queue, and that has to be rare.
 */
static void adapt_burst(struct fer_engine *engine, bool full)
{
	if (!full) {
		engine->rx_burst = RTE_MAX(engine->rx_burst / 2, (int)engine->least_rx_burst);
		engine->full_bursts = 0;
	} else if (engine->full_bursts != UINT8_MAX) {
		engine->full_bursts++;
	} else if (engine->rx_burst != LINK_BURST) {
		engine->rx_burst++;
	}
}

static inline unsigned int receive_burst(struct fer_engine *engine, struct rte_mbuf **frames)
{
	struct fer_link *link = engine->shared->link;
	struct transport *transport = &engine->transport;
	const unsigned int most =
		RTE_MIN(engine->rx_burst + transport->uncounted, (unsigned int)LINK_BURST);
	const unsigned int count = link->ops->receive(link, engine->index, frames, most);

	transport->uncounted = 0;
	if (engine->least_rx_burst != LINK_BURST) {
		adapt_burst(engine, count == most);
		/* A long frame is mostly data for a request that ends in a later one. */
		for (unsigned int i = 0; i < count; i++)
			transport->uncounted += frames[i]->data_len > link->mtu / 2;
	}
	transport->behind = link_has_backlog(engine, count, most);
	return count;
}

/* Takes over the frames, which an engine that is behind treats as marked by a switch. */
static inline unsigned int receive_arrivals(struct fer_engine *engine, struct rte_mbuf **frames,
					    unsigned int count, bool handed)
{
	const unsigned int flood = engine_receive(engine, frames, count, handed);

	if (unlikely(engine->transport.behind)) {
		ctx_add(ctx_of(engine), FER_COUNTER_RX_BEHIND, count);
		engine->transport.behind = false;
	}
	return flood;
}

static __rte_always_inline unsigned int take_from_link(struct fer_engine *engine,
						       struct rte_mbuf **frames, unsigned int count)
{
	capture_arrivals(engine, frames, count);
	ctx_add(ctx_of(engine), FER_COUNTER_RX_FRAMES, count);
	return receive_arrivals(engine, frames, count, false);
}

/*
 * A flood costs little to drop, but would use up the bursts of an engine that is polled seldom. So
 * the poll goes on while the flood does, until it has `wanted` frames that are of use.
 */
static __rte_noinline unsigned int dig_through_flood(struct fer_engine *engine, uint16_t queue,
						     struct rte_mbuf **frames, int *wanted)
{
	struct fer_link *link = engine->shared->link;
	unsigned int total = 0;

	while (*wanted > 0 && total < MOST_DUG) {
		const unsigned int count = link->ops->receive(link, queue, frames, FULL_BURST);
		const unsigned int flood = count ? take_from_link(engine, frames, count) : 0;

		total += count;
		*wanted -= (int)(count - flood);
		if (flood <= FULL_BURST / 2)
			break;
	}
	return total;
}

/* RoCE that no rule matches comes this way too, and is then dug for as on any other queue. */
static __rte_noinline unsigned int receive_side(struct fer_engine *engine, struct rte_mbuf **frames)
{
	struct fer_link *link = engine->shared->link;
	unsigned int count;
	bool has_roce;

	if (engine->side_has_roce) {
		int wanted = engine->rx_burst;

		count = dig_through_flood(engine, link->queues, frames, &wanted);
		has_roce = wanted != engine->rx_burst;
		engine->side_has_roce -= count != 0;
	} else {
		count = link->ops->receive(link, link->queues, frames, SIDE_BURST);
		has_roce = count && take_from_link(engine, frames, count) != count;
	}
	if (has_roce)
		engine->side_has_roce = UINT8_MAX;
	return count;
}

static unsigned int receive_all(struct fer_engine *engine)
{
	struct poll_ctx *ctx = ctx_of(engine);
	struct rte_mbuf *frames[LINK_BURST];
	unsigned int count, total = 0;

	if (unlikely(ctx->out.count[LANE_LOCAL])) {
		total = RTE_MIN(ctx->out.count[LANE_LOCAL], (unsigned int)LINK_BURST);
		memcpy(frames, ctx->out.frames[LANE_LOCAL], total * sizeof(struct rte_mbuf *));
		outbox_shift(&ctx->out, LANE_LOCAL, total);
		make_room(ctx, LINK_BURST);
		capture_arrivals(engine, frames, total);
		ctx_add(ctx, FER_COUNTER_TX_FRAMES, total);
		ctx_add(ctx, FER_COUNTER_RX_FRAMES, total);
		engine_receive(engine, frames, total, false);
	}
	if (likely(engine->has_queue) && (count = receive_burst(engine, frames)) != 0) {
		const unsigned int flood = take_from_link(engine, frames, count);

		total += count;
		if (unlikely(flood > count / 2) &&
		    count >= RTE_MIN((unsigned int)engine->rx_burst, (unsigned int)FULL_BURST))
			total += dig_through_flood(engine, engine->index, frames,
						   &(int){engine->rx_burst - (int)(count - flood)});
	}
	if (unlikely(engine->shared->link->side_queue) && engine->index == 0)
		total += receive_side(engine, frames);
	if (unlikely(handoff_waiting(&engine->inbox))) {
		count = handoff_collect(&engine->inbox, frames, LINK_BURST);
		engine->transport.behind = inbox_has_backlog(engine, count);
		receive_arrivals(engine, frames, count, true);
		total += count;
	}
	return total;
}

#endif
