/* SPDX-License-Identifier: BSD-3-Clause */
/* The poll loop. */
#include <rte_cycles.h>

#include "engine/capture.h"
#include "engine/engine.h"
#include "engine/intake.h"
#include "engine/kernel_path.h"

/* After this long, frames that the link will not take are dropped, so that QPs can time out. */
#define STALL_LIMIT SECONDS

/* To a standby, so many frames show as much attention as one poll does. */
#define WORK_PER_EFFORT 8

/* The link owns what it takes, so frames are captured before, and only the first time offered. */
static __rte_noinline unsigned int transmit_captured(struct fer_engine *engine,
						     struct rte_mbuf **frames, unsigned int count)
{
	struct fer_link *link = engine->shared->link;

	capture_burst(engine->shared->capture, frames + engine->captured, count - engine->captured,
		      ctx_of(engine)->now);

	const unsigned int sent = link->ops->transmit(link, engine->index, frames, count);

	engine->captured = count - sent;
	return sent;
}

/* An engine with no queue sends through one that has. */
static unsigned int relay_out(struct fer_engine *engine, struct rte_mbuf **frames,
			      unsigned int count)
{
	const struct dev_shared *shared = engine->shared;

	if (shared->link->queues == 0) {
		rte_pktmbuf_free_bulk(frames, count);
		return count;
	}

	struct fer_engine *carrier = shared->engines[engine->index % shared->link->queues];
	const unsigned int taken = handoff_send(&carrier->relay, engine->index, frames, count);

	if (taken)
		doorbell_wake(&carrier->transport.doorbell);
	return taken;
}

static void relay_in(struct fer_engine *engine)
{
	struct outbox *out = &ctx_of(engine)->out;
	const unsigned int count = handoff_collect(
		&engine->relay, out->frames[LANE_WIRE] + out->count[LANE_WIRE], out->room);

	out->count[LANE_WIRE] += count;
	out->room -= count;
}

static __rte_noinline void on_link_full(struct fer_engine *engine, bool took_some)
{
	struct poll_ctx *ctx = ctx_of(engine);
	const unsigned int waiting = ctx->out.count[LANE_WIRE];

	ctx_count(ctx, FER_COUNTER_TX_FULL);
	if (took_some || !engine->stalled_since) {
		engine->stalled_since = ctx->now | 1;
	} else if (ctx->now >= engine->stalled_since + STALL_LIMIT) {
		rte_pktmbuf_free_bulk(ctx->out.frames[LANE_WIRE], waiting);
		outbox_shift(&ctx->out, LANE_WIRE, waiting);
		engine->captured = 0;
		ctx_add(ctx, FER_COUNTER_DROP_TX_STALLED, waiting);
	}
}

static inline unsigned int transmit(struct fer_engine *engine, struct rte_mbuf **frames,
				    unsigned int count)
{
	struct fer_link *link = engine->shared->link;

	if (unlikely(!engine->has_queue))
		return relay_out(engine, frames, count);

	const unsigned int sent = unlikely(engine->shared->capture != NULL)
					  ? transmit_captured(engine, frames, count)
					  : link->ops->transmit(link, engine->index, frames, count);

	ctx_add(ctx_of(engine), FER_COUNTER_TX_FRAMES, sent);
	return sent;
}

/* Copies payloads straight into the link's memory. Returns how many frames it had places for. */
static unsigned int transmit_in_place(struct fer_engine *engine, unsigned int count)
{
	struct fer_link *link = engine->shared->link;
	struct outbox *out = &ctx_of(engine)->out;
	const uint32_t bytes = out->copy_bytes;
	const bool would_stream =
		bytes >= STREAM_LEAST_BYTES && store_trial_streams(&engine->stores);
	struct link_places places;

	places.own_lines = would_stream;
	count = link->ops->reserve(link, engine->index, out->frames[LANE_WIRE], &places, count);

	const bool bulk = bytes >= STREAM_LEAST_BYTES && count == out->count[LANE_WIRE];
	const bool streaming = bulk && would_stream;
	const bool timed = bulk && store_trial_is_timed(&engine->stores);
	const uint64_t start = timed ? rte_rdtsc() : 0;

	outbox_divert(out, &places, count, streaming);
	for (unsigned int sent = 0, ready; sent < count; sent = ready) {
		ready = RTE_MIN(outbox_finish_slice(out), count);
		if (streaming)
			rte_wmb();
		link->ops->commit(link, engine->index, ready - sent);
	}
	if (bulk)
		store_trial_end(&engine->stores, timed ? rte_rdtsc() - start : 0, bytes);
	outbox_recycle(out, out->frames[LANE_WIRE], count);
	ctx_add(ctx_of(engine), FER_COUNTER_TX_FRAMES, count);
	return count;
}

/*
 * Hands the link each slice of the burst as soon as its payloads are copied, so that the link and
 * the peer work on it meanwhile. Returns how many frames left or are about to turn round.
 */
static unsigned int flush(struct fer_engine *engine)
{
	struct outbox *out = &ctx_of(engine)->out;
	const unsigned int count = RTE_MIN(out->count[LANE_WIRE], (unsigned int)LINK_BURST);
	unsigned int sent = 0;

	/* A capture needs whole frames in their mbufs. */
	if (count && engine->shared->link->ops->reserve && engine->has_queue &&
	    !engine->shared->capture)
		sent = transmit_in_place(engine, count);
	for (unsigned int ready = sent; sent == ready && sent < count;) {
		ready = RTE_MIN(outbox_finish_slice(out), count);
		if (ready != sent)
			sent += transmit(engine, out->frames[LANE_WIRE] + sent, ready - sent);
	}
	outbox_finish(out);
	if (count == 0)
		return out->count[LANE_LOCAL];
	outbox_shift(out, LANE_WIRE, sent);
	if (likely(sent == count))
		engine->stalled_since = 0;
	else
		on_link_full(engine, sent != 0);
	return sent + out->count[LANE_LOCAL];
}

/*
 * A program may be spinning on a lone WRITE. Its ACK waits for the next poll, so that the program
 * sees the data sooner, and the ACK shares a burst with any answer. An ACK never waits behind a
 * completion, after which a program might stop polling.
 */
static inline bool ack_can_wait(const struct fer_engine *engine, unsigned int received)
{
	return received - 1 < 2 && !engine->ack_put_off && TAILQ_EMPTY(&engine->transport.ready) &&
	       stage_is_empty(&engine->transport.stage);
}

unsigned int engine_work(struct fer_engine *engine)
{
	struct transport *transport = &engine->transport;
	struct fer_link *link = engine->shared->link;
	struct poll_ctx *ctx = &transport->ctx;
	unsigned int work = 0, received = 0;

	if (unlikely(atomic_load_explicit(&engine->step, memory_order_relaxed) != NULL)) {
		engine_take_step(engine);
		work++;
	}
	ctx->now = link->ops->now(link);
	if (ctx->out.room < LINK_BURST)
		make_room(ctx, LINK_BURST);

	const unsigned int room = ctx->out.room;

	if (!bell_board_empty(&transport->doorbell.board))
		work += transport_answer_doorbell(transport);
	/*
	 * A post just after a lone WRITE is likely its answer, and does not wait for a look at the
	 * link. Timers run only after such a look, which may find the ACK that they wait for.
	 */
	if (!(work && engine->ack_put_off)) {
		received = receive_all(engine);
		work += received;
		if (ctx->now >= ctx->timers.next)
			work += timer_wheel_run(&ctx->timers, ctx->now);
	}
	if (unlikely(handoff_waiting(&engine->relay)))
		relay_in(engine);
	if (kernel_path_waiting(engine))
		work += kernel_path_transmit(engine);
	engine->ack_put_off = ack_can_wait(engine, received);
	if (transport_has_output(transport) && !engine->ack_put_off) {
		/* What pings, the CM, relaying and the kernel took is not the QPs' loss. */
		if (unlikely(ctx->out.room < room))
			make_room(ctx, LINK_BURST + room - ctx->out.room);
		work += ctx->out.room != 0;
		transport_transmit(transport);
	}
	work += flush(engine);
	if (!stage_is_empty(&transport->stage)) {
		stage_publish(&transport->stage);
		work++;
	}
	if (!work && link->ops->idle && engine->has_queue)
		link->ops->idle(link, engine->index);
	return work;
}

/* Whether a peer still waits for something that has been put off, or that the link refuses. */
static inline bool answers_pending(struct fer_engine *engine)
{
	const struct transport *transport = &engine->transport;
	const struct poll_ctx *ctx = &transport->ctx;

	return ctx->now < transport->answers_due + TIMER_TICK || ctx->out.count[LANE_WIRE] ||
	       !TAILQ_EMPTY(&transport->acks) ||
	       (engine->index == 0 && cm_has_unsent(engine->shared->cm)) ||
	       parking_expects(&transport->parking, ctx->now);
}

static __rte_always_inline unsigned int poll_once(struct fer_engine *engine, bool until_answered)
{
	if (unlikely(engine->armed)) {
		engine->armed = false;
		engine_disarm(engine);
	}
	/* There may be work, which only the thread inside can see. */
	if (unlikely(!engine_enter(engine)))
		return 1;
	engine_note_poller(engine, pthread_self());

	unsigned int work = engine_work(engine);

	ctx_count(ctx_of(engine), work ? FER_COUNTER_BUSY_POLLS : FER_COUNTER_IDLE_POLLS);
	if (!work && until_answered)
		work = answers_pending(engine);
	grace_leave(&engine->reader);
	return work;
}

unsigned int engine_poll(struct fer_engine *engine)
{
	return poll_once(engine, false);
}

/* Polls those that had work last time, and one other in turn, so that idle ones cost little. */
static __rte_noinline unsigned int poll_adopted(struct fer_engine *engine, uint64_t adopted)
{
	struct attendance *attendance = &engine->attendance;
	const uint64_t later = adopted & ~UINT64_C(1) << atomic_load_explicit(&attendance->turn,
									      memory_order_relaxed);
	const uint32_t turn = rte_bsf64(later ? later : adopted);
	uint64_t due = atomic_load_explicit(&attendance->adopted_busy, memory_order_relaxed);
	uint64_t busy = 0;
	unsigned int total = 0;

	for (due = (due & adopted) | RTE_BIT64(turn); due; due &= due - 1) {
		const unsigned int work = engine_poll(engine->shared->engines[rte_bsf64(due)]);

		busy |= work ? due & -due : 0;
		total += work;
	}
	atomic_store_explicit(&attendance->turn, turn, memory_order_relaxed);
	atomic_store_explicit(&attendance->adopted_busy, busy, memory_order_relaxed);
	return total;
}

unsigned int fer_engine_poll(struct fer_engine *engine)
{
	struct attendance *attendance = &engine->attendance;
	const unsigned int work = poll_once(engine, true);
	const uint64_t adopted = atomic_load_explicit(&attendance->adopted, memory_order_relaxed);
	const uint32_t effort = atomic_load_explicit(&attendance->effort, memory_order_relaxed);

	atomic_store_explicit(&attendance->effort, effort + 1 + work / WORK_PER_EFFORT,
			      memory_order_relaxed);
	return unlikely(adopted != 0) ? work + poll_adopted(engine, adopted) : work;
}

bool engine_expects_neighbour(struct fer_engine *engine)
{
	/* The control call that has paused it may be parking frames or sending them. */
	if (!engine_enter(engine))
		return true;

	const bool expects = parking_expects(&engine->transport.parking, ctx_of(engine)->now);

	grace_leave(&engine->reader);
	return expects;
}

uint64_t engine_next_deadline(struct fer_engine *engine)
{
	const struct poll_ctx *ctx = ctx_of(engine);
	uint64_t deadline = ctx->timers.next;

	if (kernel_path_waiting(engine) && engine->shared->kernel->paid_until > ctx->now)
		deadline = RTE_MIN(deadline, engine->shared->kernel->paid_until);
	if (engine->stalled_since && ctx->out.count[LANE_WIRE])
		return RTE_MIN(deadline, engine->stalled_since + STALL_LIMIT);
	return deadline;
}

void engine_flush(struct fer_engine *engine)
{
	flush(engine);
}
