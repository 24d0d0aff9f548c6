/* SPDX-License-Identifier: BSD-3-Clause */
/* The peer decides how much it READs, so responses have a rate where requests have a window. */
#ifndef FERRULE_TRANSPORT_PACER_H
#define FERRULE_TRANSPORT_PACER_H

#include <stdbool.h>
#include <stdint.h>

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

void pacer_init(struct pacer *pacer);

/* `link_mbps` is 0 if the link's speed is unknown. */

/* A CNP arrived. */
void pacer_notified(struct pacer *pacer, uint64_t now, uint32_t link_mbps);

/* The peer asked again for responses that had been sent, from `psn` up to `end_psn`. */
void pacer_repeated(struct pacer *pacer, uint64_t now, uint32_t link_mbps, uint32_t psn,
		    uint32_t end_psn);

/* Accounts for a response while there is a limit. The next one is due at `next_response`. */
void pacer_sent(struct pacer *pacer, uint64_t now, uint32_t link_mbps, uint32_t payload);

#endif
