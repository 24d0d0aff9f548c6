/* SPDX-License-Identifier: BSD-3-Clause */
/* When a standby leaves an engine to the program. */
#ifndef FERRULE_ENGINE_TRUST_H
#define FERRULE_ENGINE_TRUST_H

#include <rte_common.h>

#include "base/timer.h"

/*
 * A program that is back so soon after the standby's work was probably waiting for that work. It
 * allows for a CPU that the two share.
 */
#define PROMPT_RETURN (500 * MICROSECONDS)

/* Periods of steady polling after which a program that has stopped is trusted again. */
#define SHORT_PROBATION 2U

struct trust {
	uint32_t probation; /* Periods that are left. The program is trusted at 0. */
	/*
	 * For a program that spins on memory between its polls, as ib_write_lat does. It polls
	 * steadily only while it is served, and each time that it is trusted it stalls.
	 */
	uint32_t long_probation;
	uint64_t lapsed_at;
	uint64_t helped_at; /* When the standby first had work after that, or 0. */
	bool awaited;	    /* The program has not polled since the lapse. */
	bool suspected;	    /* It returned promptly last time. Once may be chance. */
};

static inline struct trust trust_at_first(uint32_t long_probation)
{
	return (struct trust){.probation = RTE_MAX(long_probation / 8, SHORT_PROBATION),
			      .long_probation = long_probation,
			      .awaited = long_probation == 0,
			      .suspected = true};
}

static inline bool trusted(const struct trust *trust)
{
	return trust->probation == 0;
}

static inline void trust_earn(struct trust *trust, uint64_t periods)
{
	trust->probation -= RTE_MIN(periods, (uint64_t)trust->probation);
}

/* The program has said that it will sleep. */
static inline void trust_suspend(struct trust *trust)
{
	trust->probation = RTE_MAX(trust->probation, SHORT_PROBATION);
}

/* The program has left the engine alone for a period. */
static inline void trust_lapse(struct trust *trust, uint64_t now)
{
	if (trusted(trust)) {
		trust->lapsed_at = now;
		trust->awaited = true;
		trust->helped_at = 0;
	}
	trust_suspend(trust);
}

static inline void trust_help(struct trust *trust, uint64_t now)
{
	if (!trust->helped_at)
		trust->helped_at = now;
}

/*
 * The standby has seen a poll by the program. If that is `steady` already, it is trusted again at
 * once: a standby that went on spinning could displace another program's reactor, whose standby
 * would then do the same to this one.
 */
static inline void trust_return(struct trust *trust, uint64_t now, bool steady)
{
	if (!trust->awaited)
		return;

	const bool prompt = trust->helped_at && now - trust->helped_at <= PROMPT_RETURN;

	if (prompt && trust->suspected)
		trust->probation = trust->long_probation;
	else if (steady)
		trust->probation = 0;
	if (trust->helped_at)
		trust->suspected = prompt;
	trust->awaited = false;
}

#endif
