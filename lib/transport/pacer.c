/* SPDX-License-Identifier: BSD-3-Clause */
/* How the pace of READ responses reacts. doc/reliability.md gives the reasons and the results. */
#include "transport/pacer.h"

#include <rte_common.h>

#include "base/timer.h"

enum {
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

void pacer_init(struct pacer *pacer)
{
	*pacer = (struct pacer){.clean_run = CONGESTED_RUN};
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
