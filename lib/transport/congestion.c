/* SPDX-License-Identifier: BSD-3-Clause */
/* How the window reacts. doc/reliability.md gives the reasons and the results. */
#include "transport/congestion.h"

enum {
	CNP_INTERVAL_NS = 10000,
	MIN_CUT_INTERVAL_NS = 20000,
	SPARE_PACKETS = 6, /* For those that wait for the next ACK request. */
};

void congestion_init(struct congestion *cc)
{
	*cc = (struct congestion){
		.window = INITIAL_WINDOW,
		.threshold = MAX_WINDOW,
		.min_rtt = UINT32_MAX,
	};
}

/* The effect of one cut takes a round trip to show, so there is no second until then. */
static void cut_window(struct congestion *cc, uint64_t now, uint32_t window)
{
	if (cc->last_cut && now - cc->last_cut < RTE_MAX(cc->rtt, (uint32_t)MIN_CUT_INTERVAL_NS))
		return;
	cc->last_cut = now;
	cc->window = cc->threshold = (uint16_t)RTE_MAX(window, (uint32_t)MIN_WINDOW);
	cc->growth = 0;
}

/* Gives up only the share of the window that sits in queues, so random loss costs little. */
void congestion_lost(struct congestion *cc, uint64_t now)
{
	const uint32_t window = cc->window;
	const uint32_t useful = cc->rtt ? (uint32_t)((uint64_t)window * cc->min_rtt / cc->rtt) : 0;
	const uint32_t spare = useful > window / 2 ? SPARE_PACKETS : 0;

	cut_window(cc, now, RTE_MIN(RTE_MAX(useful + spare, window / 2), window));
}

void congestion_collapsed(struct congestion *cc, uint64_t now)
{
	const uint16_t half = cc->window / 2;

	cc->last_cut = 0;
	cut_window(cc, now, half / 2U);
	cc->threshold = RTE_MAX(half, cc->window);
}

void congestion_notified(struct congestion *cc, uint64_t now)
{
	cut_window(cc, now, cc->window * 2U / 3);
}

bool congestion_marked(struct congestion *cc, uint64_t now)
{
	if (now < cc->next_cnp)
		return false;
	cc->next_cnp = now + CNP_INTERVAL_NS;
	return true;
}
