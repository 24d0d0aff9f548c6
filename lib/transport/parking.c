/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeping, sending and dropping frames that wait for their next hop. */
#include "transport/parking.h"

#include "transport/qp.h"

#define FIRST_INTERVAL (20 * MICROSECONDS)
#define LAST_INTERVAL (5 * MILLISECONDS)

/* The QP may have been destroyed since. */
static void count(struct transport *transport, uint32_t qpn, enum fer_counter counter, uint64_t n)
{
	struct fer_qp *qp = transport_find(transport, qpn);

	if (qp)
		qp_count_many(qp, counter, n);
	else
		ctx_add(&transport->ctx, counter, n);
}

static void vacate(struct parking *parking, unsigned int place)
{
	struct parked_frame *parked = &parking->frames[place];

	parked->hop->parked--;
	memmove(parked, parked + 1, (--parking->count - place) * sizeof(*parked));
}

void parking_drop(struct transport *transport, unsigned int place)
{
	const struct parked_frame *parked = &transport->parking.frames[place];

	count(transport, parked->qpn, FER_COUNTER_DROP_NO_NEIGHBOUR, 1);
	rte_pktmbuf_free(parked->frame);
	vacate(&transport->parking, place);
}

bool parking_release(struct transport *transport)
{
	struct parking *parking = &transport->parking;
	struct outbox *out = &transport->ctx.out;
	const unsigned int before = parking->count;

	for (unsigned int place = 0; place < parking->count;) {
		const struct parked_frame *parked = &parking->frames[place];

		if (hop_failed(parked->hop)) {
			parking_drop(transport, place);
		} else if (!hop_address(parked->hop, rte_pktmbuf_mtod(parked->frame, uint8_t *))) {
			place++;
		} else if (!out->room) {
			return true;
		} else {
			outbox_put(out, parked->frame);
			count(transport, parked->qpn, FER_COUNTER_TX_PACKETS, 1);
			count(transport, parked->qpn, FER_COUNTER_TX_BYTES, parked->payload);
			vacate(parking, place);
		}
	}
	return parking->count != before;
}

static void look_again(struct transport *transport, uint64_t interval)
{
	struct parking *parking = &transport->parking;

	parking->interval = RTE_MIN(interval, LAST_INTERVAL);
	timer_start(&transport->ctx.timers, &parking->timer,
		    transport->ctx.now + parking->interval);
}

/* Nothing tells an engine that a next hop has been resolved. */
static void on_timer(struct timer *timer)
{
	struct transport *transport = container_of(timer, struct transport, parking.timer);
	const bool news = parking_release(transport);

	if (transport->parking.count)
		look_again(transport, news ? FIRST_INTERVAL : 2 * transport->parking.interval);
}

void parking_add(struct transport *transport, struct parked_frame parked)
{
	struct parking *parking = &transport->parking;

	parked.hop->parked++;
	parking->frames[parking->count++] = parked;
	parking->overdue_at = RTE_MAX(parking->overdue_at, parked.hop->asked_at + HOP_OVERDUE);
	parking->timer.fire = on_timer;
	if (!timer_running(&parking->timer) || parking->interval > FIRST_INTERVAL)
		look_again(transport, FIRST_INTERVAL);
}

bool parking_holds(const struct parking *parking, const struct next_hop *hop)
{
	for (unsigned int place = 0; place < parking->count; place++)
		if (parking->frames[place].hop == hop)
			return true;
	return false;
}

unsigned int parking_least_likely(const struct parking *parking)
{
	unsigned int worst = 0;

	for (unsigned int place = 1; place < parking->count; place++)
		if (parking->frames[place].hop->asked_at <= parking->frames[worst].hop->asked_at)
			worst = place;
	return worst;
}

void parking_fini(struct parking *parking)
{
	while (parking->count)
		rte_pktmbuf_free(parking->frames[--parking->count].frame);
}
