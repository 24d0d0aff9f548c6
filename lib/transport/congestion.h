/* SPDX-License-Identifier: BSD-3-Clause */
/* Congestion control: a window for requests, a pacer for READ responses, and the RTT. */
#ifndef FERRULE_TRANSPORT_CONGESTION_H
#define FERRULE_TRANSPORT_CONGESTION_H

#include <stdbool.h>
#include <stdint.h>

#include <rte_common.h>

enum {
	MIN_WINDOW = 1,
	INITIAL_WINDOW = 32,
	MAX_WINDOW = 1024,
	/* A crowd of tiny windows that each grew every round trip would overrun any switch. */
	LEAST_GROWTH_INTERVAL = 32,
};

/* The peer decides how much it READs, so responses have a rate where requests have a window. */
struct pacer {
	uint32_t rate;	     /* Mb/s at `slowed_at`, from which it climbs; 0 for no limit. */
	uint16_t clean_run;  /* Responses that get through between repeats, smoothed. */
	bool notified;	     /* The path marks congestion. */
	uint32_t repeat_psn; /* Where the peer last went back to. */
	uint32_t sequel_psn; /* The READ that it will ask for next, as part of that. */
	uint32_t climb_ns;   /* Time spent sending since then. */
	uint64_t slowed_at;
	uint64_t next_response;
};

struct congestion {
	uint16_t window;    /* Packets in flight. */
	uint16_t threshold; /* The window doubles each round trip below this. */
	uint16_t growth;    /* Packets acknowledged since it last grew. */
	uint8_t backoff;    /* Silences since the last measurement. */
	uint32_t rtt;	    /* Nanoseconds, smoothed; 0 until measured. */
	uint32_t rtt_spread;
	uint32_t min_rtt;
	uint64_t last_cut;
	uint64_t next_cnp;
	struct pacer pacer;
};

void congestion_init(struct congestion *cc);
void congestion_measure(struct congestion *cc, uint64_t rtt);

/* A window that is hardly used neither proves itself nor is to blame. */
static inline bool congestion_limits(const struct congestion *cc, uint32_t in_flight)
{
	return in_flight >= cc->window / 2U;
}

/* `in_flight` is from before the acknowledgement. */
static inline void congestion_acked(struct congestion *cc, uint32_t packets, uint32_t in_flight)
{
	if (!congestion_limits(cc, in_flight) || cc->window >= MAX_WINDOW)
		return;
	if (cc->window < cc->threshold) {
		cc->window += packets < (uint32_t)(cc->threshold - cc->window)
				      ? packets
				      : (uint32_t)(cc->threshold - cc->window);
	} else if (cc->growth + packets <
		   RTE_MAX((uint32_t)cc->window, (uint32_t)LEAST_GROWTH_INTERVAL)) {
		cc->growth += packets;
	} else {
		cc->growth = 0;
		cc->window++;
	}
}

/* One packet, or a few together, went missing. */
void congestion_lost(struct congestion *cc, uint64_t now);

/* Even a resend went unanswered. */
void congestion_collapsed(struct congestion *cc, uint64_t now);

/* A switch marked what this window put in flight. */
void congestion_notified(struct congestion *cc, uint64_t now);

/* A marked packet arrived: returns whether a CNP is due. */
bool congestion_marked(struct congestion *cc, uint64_t now);

/* How long silence may last before an early resend. */
static inline uint64_t congestion_probe_timeout(const struct congestion *cc)
{
	enum {
		UNMEASURED_NS = 1000000,
		SLACK_NS = 20000
	};

	return (cc->rtt ? 2ULL * cc->rtt + 4ULL * cc->rtt_spread + SLACK_NS : UNMEASURED_NS)
	       << cc->backoff;
}

/* It lasted longer. Stay more patient until the next measurement, or a slow path gets none. */
static inline void congestion_back_off(struct congestion *cc)
{
	enum {
		MAX_BACKOFF = 20
	};

	cc->backoff += cc->backoff < MAX_BACKOFF;
}

/* `link_mbps` is 0 if the link's speed is unknown. */

/* A CNP arrived. */
void pacer_notified(struct pacer *pacer, uint64_t now, uint32_t link_mbps);

/* The peer asked again for responses that had been sent, from `psn` up to `end_psn`. */
void pacer_repeated(struct pacer *pacer, uint64_t now, uint32_t link_mbps, uint32_t psn,
		    uint32_t end_psn);

/* Accounts for a response while there is a limit. The next one is due at `next_response`. */
void pacer_sent(struct pacer *pacer, uint64_t now, uint32_t link_mbps, uint32_t payload);

#endif
