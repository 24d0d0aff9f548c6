/* SPDX-License-Identifier: BSD-3-Clause */
/* How the window and the pace react. */
#include "transport/congestion.h"

#include <rte_common.h>

enum {
	CNP_INTERVAL_NS = 10000,
	MIN_CUT_INTERVAL_NS = 20000,
	FASTEST_PACE = 40,     /* About 200 Gb/s: any faster is no limit. */
	SLOWEST_PACE = 100000, /* About 80 Mb/s. */
	PACER_BURST_NS = 2000,
};

void congestion_init(struct congestion *cc)
{
	*cc = (struct congestion){
		.window = INITIAL_WINDOW, .threshold = MAX_WINDOW, .min_rtt = UINT32_MAX};
}

void congestion_measure(struct congestion *cc, uint64_t rtt)
{
	const uint32_t sample = (uint32_t)RTE_MIN(rtt + 1, (uint64_t)UINT32_MAX / 8);
	const uint32_t error = sample > cc->rtt ? sample - cc->rtt : cc->rtt - sample;

	cc->rtt_spread = cc->rtt ? (3 * cc->rtt_spread + error) / 4 : sample / 2;
	cc->rtt = cc->rtt ? (7 * cc->rtt + sample) / 8 : sample;
	cc->min_rtt = RTE_MIN(cc->min_rtt, sample);
}

/* The effect of one cut takes a round trip to show. */
static bool may_cut(struct congestion *cc, uint64_t now)
{
	if (cc->last_cut && now - cc->last_cut < RTE_MAX(cc->rtt, (uint32_t)MIN_CUT_INTERVAL_NS))
		return false;
	cc->last_cut = now;
	return true;
}

static void cut_window(struct congestion *cc, uint32_t window)
{
	cc->window = cc->threshold = (uint16_t)RTE_MAX(window, (uint32_t)MIN_WINDOW);
	cc->growth = 0;
}

static void slow_pace(struct congestion *cc, uint32_t eighths)
{
	uint32_t pace = RTE_MAX(cc->pace, 2U * FASTEST_PACE);

	cc->pace = RTE_MIN(pace + pace * eighths / 8, (uint32_t)SLOWEST_PACE);
}

void congestion_lost(struct congestion *cc, uint64_t now)
{
	/* Give up only the share of the window that sits in queues: random loss then costs little.
	 */
	if (!may_cut(cc, now))
		return;

	uint32_t useful =
		cc->rtt ? (uint32_t)((uint64_t)cc->window * cc->min_rtt / cc->rtt) + 2 : 0;

	cut_window(cc, RTE_MIN(RTE_MAX(useful, cc->window / 2U), (uint32_t)cc->window));
}

void congestion_silent(struct congestion *cc, uint64_t now)
{
	const uint16_t threshold = RTE_MAX(cc->window, cc->threshold);

	cc->last_cut = now;
	cut_window(cc, cc->window / 4U);
	cc->threshold = RTE_MAX((uint16_t)(threshold / 2), cc->window);
}

void congestion_notified(struct congestion *cc, uint64_t now)
{
	if (!may_cut(cc, now))
		return;
	cut_window(cc, cc->window * 2U / 3);
	slow_pace(cc, 8);
}

void congestion_response_lost(struct congestion *cc, uint64_t now)
{
	if (may_cut(cc, now))
		slow_pace(cc, 1);
}

void congestion_responded(struct congestion *cc, uint64_t now, uint32_t bytes)
{
	if (!cc->pace)
		return;
	if (cc->next_response + PACER_BURST_NS < now)
		cc->next_response = now - PACER_BURST_NS;
	cc->next_response += (uint64_t)cc->pace * bytes / 1024;
	cc->pace -= cc->pace / 64 + 1;
	if (cc->pace < FASTEST_PACE)
		cc->pace = 0;
}

bool congestion_marked(struct congestion *cc, uint64_t now)
{
	if (now < cc->next_cnp)
		return false;
	cc->next_cnp = now + CNP_INTERVAL_NS;
	return true;
}
