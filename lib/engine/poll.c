/* SPDX-License-Identifier: BSD-3-Clause */
/* The poll loop, and pausing it for control calls. */
#include "engine/capture.h"
#include "engine/engine.h"

/* After this long, frames that the link will not take are dropped, so that QPs can time out. */
#define STALL_LIMIT SECONDS

static inline struct site *site_of(struct fer_engine *engine)
{
	return &engine->transport.site;
}

static inline void make_room(struct site *site, unsigned int level)
{
	if (unlikely(!outbox_open(&site->out, level)))
		site->counters[FER_COUNTER_NO_MBUFS]++;
}

static inline void capture_arrivals(struct fer_engine *engine, struct rte_mbuf **frames,
				    unsigned int count)
{
	if (unlikely(engine->fabric->capture != NULL))
		capture_burst(engine->fabric->capture, frames, count, site_of(engine)->now);
}

/* The link owns what it takes, so frames are captured before, and only the first time offered. */
static __rte_noinline unsigned int transmit_captured(struct fer_engine *engine,
						     struct rte_mbuf **frames, unsigned int count)
{
	struct fer_link *link = engine->fabric->link;

	capture_burst(engine->fabric->capture, frames + engine->captured, count - engine->captured,
		      site_of(engine)->now);

	const unsigned int sent = link->ops->transmit(link, engine->index, frames, count);

	engine->captured = count - sent;
	return sent;
}

static unsigned int receive_all(struct fer_engine *engine)
{
	struct fer_link *link = engine->fabric->link;
	struct site *site = site_of(engine);
	struct rte_mbuf *frames[LINK_BURST];
	unsigned int count, total = 0;

	if (unlikely(site->out.count[LANE_LOCAL])) {
		total = RTE_MIN(site->out.count[LANE_LOCAL], (unsigned int)LINK_BURST);
		memcpy(frames, site->out.frames[LANE_LOCAL], total * sizeof(struct rte_mbuf *));
		outbox_shift(&site->out, LANE_LOCAL, total);
		make_room(site, LINK_BURST);
		capture_arrivals(engine, frames, total);
		site->counters[FER_COUNTER_TX_FRAMES] += total;
		site->counters[FER_COUNTER_RX_FRAMES] += total;
		engine_receive(engine, frames, total, false);
	}
	if (likely(engine->has_queue) &&
	    (count = link->ops->receive(link, engine->index, frames, LINK_BURST)) != 0) {
		capture_arrivals(engine, frames, count);
		site->counters[FER_COUNTER_RX_FRAMES] += count;
		engine_receive(engine, frames, count, false);
		total += count;
	}
	if (unlikely(mail_waiting(&engine->inbox))) {
		count = mail_collect(&engine->inbox, frames, LINK_BURST);
		engine_receive(engine, frames, count, true);
		total += count;
	}
	return total;
}

/* An engine with no queue sends through one that has. */
static unsigned int relay_out(struct fer_engine *engine, struct rte_mbuf **frames,
			      unsigned int count)
{
	const struct fabric *fabric = engine->fabric;

	if (fabric->link->queues == 0) {
		rte_pktmbuf_free_bulk(frames, count);
		return count;
	}

	struct fer_engine *carrier = fabric->engines[engine->index % fabric->link->queues];
	unsigned int taken = 0;

	while (taken < count && mail_put(&carrier->relay, engine->index, frames[taken]))
		taken++;
	if (taken) {
		mail_send(&carrier->relay, engine->index);
		doorbell_wake(&carrier->transport.doorbell);
	}
	return taken;
}

static void relay_in(struct fer_engine *engine)
{
	struct outbox *out = &site_of(engine)->out;
	const unsigned int count = mail_collect(
		&engine->relay, out->frames[LANE_WIRE] + out->count[LANE_WIRE], out->room);

	out->count[LANE_WIRE] += count;
	out->room -= count;
}

static __rte_noinline void on_link_full(struct fer_engine *engine, bool took_some)
{
	struct site *site = site_of(engine);
	const unsigned int waiting = site->out.count[LANE_WIRE];

	site->counters[FER_COUNTER_TX_FULL]++;
	if (took_some || !engine->stalled_since) {
		engine->stalled_since = site->now | 1;
	} else if (site->now >= engine->stalled_since + STALL_LIMIT) {
		rte_pktmbuf_free_bulk(site->out.frames[LANE_WIRE], waiting);
		outbox_shift(&site->out, LANE_WIRE, waiting);
		engine->captured = 0;
		site->counters[FER_COUNTER_DROP_TX_STALLED] += waiting;
	}
}

/* Returns how many frames left or are about to turn round. */
static unsigned int flush(struct fer_engine *engine)
{
	struct fer_link *link = engine->fabric->link;
	struct site *site = site_of(engine);
	struct rte_mbuf **frames = site->out.frames[LANE_WIRE];
	const unsigned int count = RTE_MIN(site->out.count[LANE_WIRE], (unsigned int)LINK_BURST);
	unsigned int sent;

	if (site->out.unsealed)
		outbox_seal(&site->out);
	if (count == 0)
		return site->out.count[LANE_LOCAL];
	if (likely(engine->has_queue)) {
		sent = unlikely(engine->fabric->capture != NULL)
			       ? transmit_captured(engine, frames, count)
			       : link->ops->transmit(link, engine->index, frames, count);
		site->counters[FER_COUNTER_TX_FRAMES] += sent;
	} else {
		sent = relay_out(engine, frames, count);
	}
	outbox_shift(&site->out, LANE_WIRE, sent);
	if (likely(sent == count))
		engine->stalled_since = 0;
	else
		on_link_full(engine, sent != 0);
	return sent + site->out.count[LANE_LOCAL];
}

/*
 * A program may be spinning on a lone WRITE. Its ACK waits for the next poll, so that the program
 * sees the data sooner, and the ACK shares a burst with any answer. An ACK never waits behind a
 * completion, after which a program might stop polling.
 */
static inline bool ack_can_wait(const struct fer_engine *engine, unsigned int received)
{
	return received - 1 < 2 && !engine->ack_put_off && TAILQ_EMPTY(&engine->transport.ready) &&
	       publisher_idle(&engine->transport.publisher);
}

unsigned int engine_work(struct fer_engine *engine)
{
	struct transport *transport = &engine->transport;
	struct fer_link *link = engine->fabric->link;
	struct site *site = &transport->site;
	unsigned int work = 0, received = 0;

	site->now = link->ops->now(link);
	if (site->out.room < LINK_BURST)
		make_room(site, LINK_BURST);

	const unsigned int room = site->out.room;

	if (!bell_board_empty(&transport->doorbell.board))
		work += transport_answer_doorbell(transport);
	/*
	 * A post just after a lone WRITE is likely its answer, and does not wait for a look at the
	 * link. Timers run only after such a look, which may find the ACK that they wait for.
	 */
	if (!(work && engine->ack_put_off)) {
		received = receive_all(engine);
		work += received;
		if (site->now >= site->timers.next)
			work += timer_wheel_run(&site->timers, site->now);
	}
	if (unlikely(mail_waiting(&engine->relay)))
		relay_in(engine);
	engine->ack_put_off = ack_can_wait(engine, received);
	if (transport_has_output(transport) && !engine->ack_put_off) {
		/* What pings, the CM and relaying took is not the QPs' loss. */
		if (unlikely(site->out.room < room))
			make_room(site, LINK_BURST + room - site->out.room);
		work += site->out.room != 0;
		transport_transmit(transport);
	}
	work += flush(engine);
	if (!publisher_idle(&transport->publisher)) {
		publisher_run(&transport->publisher);
		work++;
	}
	return work;
}

/* Whether a peer still waits for something that has been put off, or that the link refuses. */
static inline bool owes_answers(struct fer_engine *engine)
{
	const struct transport *transport = &engine->transport;
	const struct site *site = &transport->site;

	return site->now < transport->answers_due + TIMER_TICK || site->out.count[LANE_WIRE] ||
	       !TAILQ_EMPTY(&transport->owing) ||
	       (engine->index == 0 && cm_has_unsent(engine->fabric->cm)) ||
	       parking_expects(&transport->parking, site->now);
}

static __rte_always_inline unsigned int poll_once(struct fer_engine *engine, bool until_answered)
{
	if (unlikely(engine->armed))
		engine_disarm(engine);
	/* There may be work, which a paused poll cannot see. */
	if (unlikely(!engine_enter(engine)))
		return 1;

	unsigned int work = engine_work(engine);

	site_of(engine)->counters[work ? FER_COUNTER_BUSY_POLLS : FER_COUNTER_IDLE_POLLS]++;
	if (!work && until_answered)
		work = owes_answers(engine);
	grace_leave(&engine->reader);
	return work;
}

unsigned int engine_poll(struct fer_engine *engine)
{
	return poll_once(engine, false);
}

unsigned int fer_engine_poll(struct fer_engine *engine)
{
	return poll_once(engine, true);
}

bool engine_expects_neighbour(struct fer_engine *engine)
{
	/* The control call that has paused it may be parking frames or sending them. */
	if (!engine_enter(engine))
		return true;

	const bool expects = parking_expects(&engine->transport.parking, site_of(engine)->now);

	grace_leave(&engine->reader);
	return expects;
}

uint64_t engine_next_deadline(struct fer_engine *engine)
{
	const struct site *site = site_of(engine);

	if (engine->stalled_since && site->out.count[LANE_WIRE])
		return RTE_MIN(site->timers.next, engine->stalled_since + STALL_LIMIT);
	return site->timers.next;
}

void engine_pause(struct fer_engine *engine)
{
	struct fer_link *link = engine->fabric->link;

	if (engine->pause_depth++ == 0) {
		engine->paused = true;
		grace_wait_reader(&engine->reader, grace_start(&engine->fabric->keys.grace));
	}
	site_of(engine)->now = link->ops->now(link);
	outbox_open(&site_of(engine)->out, 2 * LINK_BURST);
	transport_answer_doorbell(&engine->transport);
	publisher_finish(&engine->transport.publisher);
}

void engine_resume(struct fer_engine *engine)
{
	publisher_finish(&engine->transport.publisher);
	if (--engine->pause_depth)
		return;
	flush(engine);
	site_of(engine)->out.room = 0;
	engine->paused = false;
	doorbell_wake(&engine->transport.doorbell);
}
