/* SPDX-License-Identifier: BSD-3-Clause */
/* How the window and the pace react. doc/reliability.md gives the reasons and the results. */
#include "transport/congestion.h"

#include "base/timer.h"

enum {
	CNP_INTERVAL_NS = 10000,
	MIN_CUT_INTERVAL_NS = 20000,
	SPARE_PACKETS = 6, /* For those that wait for the next ACK request. */

	MADE_UP_MBPS = 10000, /* What DPDK's virtual ports report, however fast they are. */
	ASSUMED_LINK_MBPS = 100000,
	MIN_RATE_MBPS = 100,
	SLOWING_INTERVAL_NS = 50000,
	PACER_BURST_NS = 2000,
	RESPONSE_OVERHEAD = 82, /* Over IPv4, with Ethernet's preamble, FCS and gap. */
	/* Shorter runs mean more loss than a bad cable causes. */
	CONGESTED_RUN = 32,
	LONGEST_RUN = 256,
};

/* With no signal for this long, responses are no longer paced. */
#define PACER_MEMORY (10 * MILLISECONDS)

void congestion_init(struct congestion *cc)
{
	*cc = (struct congestion){
		.window = INITIAL_WINDOW,
		.threshold = MAX_WINDOW,
		.min_rtt = UINT32_MAX,
		.pacer.clean_run = CONGESTED_RUN,
	};
}

void congestion_measure(struct congestion *cc, uint64_t rtt)
{
	const uint32_t sample = (uint32_t)RTE_MIN(rtt + 1, (uint64_t)UINT32_MAX / 8);
	const uint32_t error = sample > cc->rtt ? sample - cc->rtt : cc->rtt - sample;

	cc->rtt_spread = cc->rtt ? (3 * cc->rtt_spread + error) / 4 : sample / 2;
	cc->rtt = cc->rtt ? (7 * cc->rtt + sample) / 8 : sample;
	cc->min_rtt = RTE_MIN(cc->min_rtt, sample);
	cc->backoff = 0;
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

/*
 * The climb depends on the time spent sending alone, so that slow flows gain as much as fast ones
 * and all converge. It is gentle at first, for a crowd, and regains 100 Gb/s within 2 ms once the
 * signals stop.
 */
static uint32_t current_rate(const struct pacer *pacer, uint32_t link_mbps)
{
	const uint64_t limit = link_mbps > MADE_UP_MBPS ? link_mbps : ASSUMED_LINK_MBPS;
	const uint64_t us = pacer->climb_ns / MICROSECONDS;

	if (!pacer->rate)
		return (uint32_t)limit;
	return (uint32_t)RTE_MIN(pacer->rate + 3 * us + us * us * us / 80000, limit);
}

static void set_rate(struct pacer *pacer, uint64_t now, uint32_t rate)
{
	pacer->rate = RTE_MAX(rate, (uint32_t)MIN_RATE_MBPS);
	pacer->slowed_at = now;
	pacer->climb_ns = 0;
}

void pacer_notified(struct pacer *pacer, uint64_t now, uint32_t link_mbps)
{
	pacer->notified = true;
	if (!pacer->rate || now - pacer->slowed_at >= SLOWING_INTERVAL_NS)
		set_rate(pacer, now, current_rate(pacer, link_mbps) / 16 * 13);
}

void pacer_repeated(struct pacer *pacer, uint64_t now, uint32_t link_mbps, uint32_t psn,
		    uint32_t end_psn)
{
	const bool sequel = psn == pacer->sequel_psn;

	pacer->sequel_psn = end_psn;
	if (sequel)
		return;

	const uint32_t run = RTE_MIN(psn - pacer->repeat_psn, (uint32_t)LONGEST_RUN);

	pacer->clean_run = (7 * pacer->clean_run + run) / 8;
	pacer->repeat_psn = psn;
	if (pacer->clean_run < CONGESTED_RUN) {
		set_rate(pacer, now, current_rate(pacer, link_mbps) / 2);
	} else if (run < LONGEST_RUN &&
		   (!pacer->rate || now - pacer->slowed_at > PACER_MEMORY / 2)) {
		/* Even the link's own rate helps: what waits in the TX ring is wasted by a loss. */
		set_rate(pacer, now, current_rate(pacer, link_mbps));
	}
}

void pacer_sent(struct pacer *pacer, uint64_t now, uint32_t link_mbps, uint32_t payload)
{
	const uint32_t rate = current_rate(pacer, link_mbps);
	const uint32_t ns = (payload + RESPONSE_OVERHEAD) * 8 * 1000 / rate;

	if (pacer->next_response + PACER_BURST_NS < now)
		pacer->next_response = now - PACER_BURST_NS;
	pacer->next_response += ns;
	/* Where loss is the only signal, do not hurry back to it. */
	pacer->climb_ns += !pacer->notified && pacer->clean_run < 2 * CONGESTED_RUN ? ns / 8 : ns;
	if (now - pacer->slowed_at > PACER_MEMORY)
		pacer->rate = 0;
}
