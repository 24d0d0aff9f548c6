/* SPDX-License-Identifier: BSD-3-Clause */
/* Frames are checked and parsed only in a private copy. */

#include "switch.h"

#include "../ethdev/clock.h"
#include "base/timer.h"
#include "link/rx_copy.h"
#include "mem/cursor.h"

/* A member whose ring stays full so long may be stopped. It must not hold up frames to the rest. */
#define PATIENCE (10 * MILLISECONDS)

enum {
	BURST_BYTES = 32 << 10, /* So that a burst's copies are still in L1 when they are placed. */
	SEND_AHEAD = 512,
};

void switch_init(struct local_switch *sw, struct members *members, struct rte_mempool *pool)
{
	*sw = (struct local_switch){.members = members, .pool = pool, .clock_scale = clock_scale()};
	TAILQ_INIT(&sw->turns);
}

/* Frames keep to one channel while it lasts, and so keep their order. */
static void offer_route(struct local_switch *sw, struct channel *channel)
{
	struct channel **to = &sw->to[channel->member];

	if (!*to || (*to)->hung_up)
		*to = channel;
}

static inline void adopt_newcomers(struct local_switch *sw)
{
	if (likely(!sw->members->newcomers))
		return;
	for (struct channel *channel = atomic_exchange(&sw->members->newcomers, NULL); channel;
	     channel = channel->next_new) {
		TAILQ_INSERT_TAIL(&sw->turns, channel, turn);
		offer_route(sw, channel);
	}
}

/* A new process may have the same number by now. */
static __rte_cold void retire(struct local_switch *sw, struct channel *channel)
{
	struct channel *other;

	TAILQ_REMOVE(&sw->turns, channel, turn);
	if (sw->to[channel->member] == channel)
		sw->to[channel->member] = NULL;
	TAILQ_FOREACH(other, &sw->turns, turn)
		offer_route(sw, other);
	channel->retired = true;
}

/* Returns how many frames it took, and lessens `*bytes` by their size. */
static uint16_t receive_from(struct local_switch *sw, struct ring_end *in, struct rte_mbuf **frames,
			     uint16_t max, int32_t *bytes)
{
	uint16_t count = 0;

	while (count<max && * bytes> 0 && in->next != in->seen) {
		struct rte_mbuf *mbuf = rte_pktmbuf_alloc(sw->pool);
		uint16_t length;

		if (unlikely(!mbuf))
			break;

		const uint8_t *frame = ring_take(in, &length);

		*bytes -= RECORD_ALIGN + length;
		if (unlikely(!frame || length > rte_pktmbuf_tailroom(mbuf))) {
			rte_pktmbuf_free(mbuf);
			continue;
		}
		__builtin_prefetch(record_frame(in));
		rx_copy(mbuf, frame, length, record_frame(in));
		mbuf->pkt_len = mbuf->data_len = length;
		frames[count++] = mbuf;
	}
	ring_release(in);
	return count;
}

uint16_t switch_receive(struct local_switch *sw, struct rte_mbuf **frames, uint16_t max)
{
	int32_t bytes = BURST_BYTES;
	uint16_t count = 0;

	adopt_newcomers(sw);
	for (struct channel *channel = TAILQ_FIRST(&sw->turns), *next; channel; channel = next) {
		/* Read first, so that an empty ring then means that no more will come. */
		const bool hung_up = channel->hung_up;

		next = TAILQ_NEXT(channel, turn);
		if (ring_has_frames(&channel->in))
			count +=
				receive_from(sw, &channel->in, frames + count, max - count, &bytes);
		else if (unlikely(hung_up))
			retire(sw, channel);
		if (count == max || bytes <= 0) {
			TAILQ_REMOVE(&sw->turns, channel, turn);
			TAILQ_INSERT_TAIL(&sw->turns, channel, turn);
			break;
		}
	}
	return count;
}

static inline void publish(const struct channel *channel, uint32_t position)
{
	if (ring_publish(&channel->out, position))
		channel_wake(channel);
}

/* Returns false if the ring is full. */
static bool send_to(struct channel *channel, const struct rte_mbuf *frame)
{
	uint8_t *place = ring_reserve(&channel->out, frame->data_len);

	if (!place)
		return false;
	memcpy(place, rte_pktmbuf_mtod(frame, const uint8_t *), frame->data_len);
	channel->full_since = 0;
	publish(channel, channel->out.next);
	return true;
}

static bool is_worth_waiting_for(const struct local_switch *sw, struct channel *channel)
{
	const uint64_t now = clock_now(sw->clock_scale);

	if (!channel->full_since)
		channel->full_since = now | 1;
	return !channel->hung_up && now < channel->full_since + PATIENCE;
}

/* Returns false if the frame must be offered again. One that has nowhere to go is lost. */
static bool forward(struct local_switch *sw, const struct rte_mbuf *frame)
{
	const uint8_t *mac = rte_pktmbuf_mtod(frame, const uint8_t *);
	struct channel *channel = sw->to[member_of(mac)];

	if (!(mac[0] & RTE_ETHER_GROUP_ADDR))
		return !channel || send_to(channel, frame) || !is_worth_waiting_for(sw, channel);
	TAILQ_FOREACH(channel, &sw->turns, turn)
		if (sw->to[channel->member] == channel)
			send_to(channel, frame);
	return true;
}

uint16_t switch_transmit(struct local_switch *sw, struct rte_mbuf **frames, uint16_t count)
{
	uint16_t sent = 0;

	adopt_newcomers(sw);
	while (sent < count && forward(sw, frames[sent]))
		sent++;
	rte_pktmbuf_free_bulk(frames, sent);
	return sent;
}

uint16_t switch_reserve(struct local_switch *sw, struct rte_mbuf *const *frames,
			struct link_places *places, uint16_t count)
{
	uint16_t i;

	for (i = 0; i < count; i++) {
		const uint16_t length = frames[i]->data_len;
		struct channel *channel =
			sw->to[member_of(rte_pktmbuf_mtod(frames[i], const uint8_t *))];

		places->at[i] = likely(channel) ? ring_reserve(&channel->out, length) : NULL;
		if (unlikely(!places->at[i]))
			break;
		prefetch_for_writing(places->at[i], RTE_MIN(length, (uint16_t)SEND_AHEAD));
		channel->full_since = 0;
		sw->reserved[i] = (struct reservation){channel, channel->out.next};
	}
	places->own_lines = false; /* A frame shares a line with its length. */
	sw->committed = 0;
	return i;
}

void switch_commit(struct local_switch *sw, uint16_t count)
{
	const struct reservation *at = &sw->reserved[sw->committed], *const end = at + count;

	for (; at != end; at++)
		if (at + 1 == end || at[1].channel != at->channel)
			publish(at->channel, at->end);
	sw->committed += count;
}
