/* SPDX-License-Identifier: BSD-3-Clause */
/* Congestion control: a window for requests, a pacer for READ responses, and the RTT. */
#ifndef FERRULE_TRANSPORT_CONGESTION_H
#define FERRULE_TRANSPORT_CONGESTION_H

#include <stdbool.h>
#include <stdint.h>

enum {
	MIN_WINDOW = 1,
	INITIAL_WINDOW = 32,
	MAX_WINDOW = 1024
};

struct congestion {
	uint16_t window;    /* Packets in flight. */
	uint16_t threshold; /* The window doubles each round trip below this. */
	uint32_t growth;    /* Packets acknowledged since it last grew. */
	uint32_t rtt;	    /* Nanoseconds, smoothed; 0 until measured. */
	uint32_t rtt_spread;
	uint32_t min_rtt;
	uint32_t pace; /* Nanoseconds per KiB of READ responses; 0 for no limit. */
	uint64_t last_cut;
	uint64_t next_response;
	uint64_t next_cnp;
};

void congestion_init(struct congestion *cc);
void congestion_measure(struct congestion *cc, uint64_t rtt);

/* `in_flight` is from before the acknowledgement. */
static inline void congestion_acked(struct congestion *cc, uint32_t packets, uint32_t in_flight)
{
	/* A window that is not being used proves nothing. */
	if (in_flight < cc->window / 2U || cc->window >= MAX_WINDOW)
		return;
	if (cc->window < cc->threshold) {
		cc->window += packets < (uint32_t)(cc->threshold - cc->window)
				      ? packets
				      : (uint32_t)(cc->threshold - cc->window);
	} else if ((cc->growth += packets) >= cc->window) {
		cc->growth = 0;
		cc->window++;
	}
}

/* The peer reported a gap. */
void congestion_lost(struct congestion *cc, uint64_t now);

/* Nothing came back in time. */
void congestion_silent(struct congestion *cc, uint64_t now);

/* A CNP arrived. */
void congestion_notified(struct congestion *cc, uint64_t now);

/* The peer asked for a READ again. */
void congestion_response_lost(struct congestion *cc, uint64_t now);

/* Accounts for a READ response. The next one is due at `next_response`. */
void congestion_responded(struct congestion *cc, uint64_t now, uint32_t bytes);

/* A marked packet arrived: returns whether a CNP is due. */
bool congestion_marked(struct congestion *cc, uint64_t now);

/* How long silence may last before an early resend. */
static inline uint64_t congestion_patience(const struct congestion *cc)
{
	enum {
		UNMEASURED_NS = 1000000,
		SLACK_NS = 20000
	};

	return cc->rtt ? 2ULL * cc->rtt + 4ULL * cc->rtt_spread + SLACK_NS : UNMEASURED_NS;
}

#endif
