/* SPDX-License-Identifier: BSD-3-Clause */
/* Congestion control: the window of requests, and the RTT. */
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

struct congestion {
	uint16_t window;    /* Packets in flight. */
	uint16_t threshold; /* The window doubles each round trip below this. */
	uint16_t growth;    /* Packets acknowledged since it last grew. */
	uint8_t backoff;    /* Probes since the last measurement. */
	uint32_t rtt;	    /* Nanoseconds, smoothed; 0 until measured. */
	uint32_t rtt_spread;
	uint32_t min_rtt;
	uint64_t last_cut;
	uint64_t next_cnp;
};

void congestion_init(struct congestion *cc);

static inline void congestion_measure(struct congestion *cc, uint64_t rtt)
{
	const uint32_t sample = (uint32_t)RTE_MIN(rtt + 1, (uint64_t)UINT32_MAX / 8);
	const uint32_t error = sample > cc->rtt ? sample - cc->rtt : cc->rtt - sample;

	cc->rtt_spread = cc->rtt ? (3 * cc->rtt_spread + error) / 4 : sample / 2;
	cc->rtt = cc->rtt ? (7 * cc->rtt + sample) / 8 : sample;
	cc->min_rtt = RTE_MIN(cc->min_rtt, sample);
	cc->backoff = 0;
}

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

/* How long to wait for an ACK before an early resend. */
static inline uint64_t congestion_probe_timeout(const struct congestion *cc)
{
	enum {
		UNMEASURED_NS = 1000000,
		SLACK_NS = 20000
	};

	return (cc->rtt ? 2ULL * cc->rtt + 4ULL * cc->rtt_spread + SLACK_NS : UNMEASURED_NS)
	       << cc->backoff;
}

/* Doubles that wait until the next RTT sample, which a slow path would otherwise never give. */
static inline void congestion_back_off(struct congestion *cc)
{
	enum {
		MAX_BACKOFF = 20
	};

	cc->backoff += cc->backoff < MAX_BACKOFF;
}

#endif
