/* SPDX-License-Identifier: BSD-3-Clause */
/* When a standby leaves an engine to the program. */
#ifndef FERRULE_ENGINE_TRUST_H
#define FERRULE_ENGINE_TRUST_H

#include <rte_common.h>

#include "base/timer.h"

/* A program that is back so soon after the standby's work was probably waiting for that work. */
#define PROMPT_RETURN (50 * MICROSECONDS)

/* Periods of steady polling after which the program is trusted. */
enum {
	PROBATION_FIRST = 64,
	PROBATION_AFTER_LAPSE = 2,
	/*
	 * For a program that spins on memory between its polls, as ib_write_lat does. It polls
	 * steadily only while it is served, and each time that it is trusted it stalls.
	 */
	PROBATION_DEPENDENT = 512,
};

struct trust {
	uint32_t probation; /* Periods that are left. The program is trusted at 0. */
	uint64_t lapsed_at;
	bool awaited;	/* The program has not polled since the lapse. */
	bool helped;	/* The standby has had work since the lapse. */
	bool suspected; /* It returned promptly last time. Once may be chance. */
};

#define TRUST_AT_FIRST ((struct trust){.probation = PROBATION_FIRST, .suspected = true})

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
	trust->probation = RTE_MAX(trust->probation, (uint32_t)PROBATION_AFTER_LAPSE);
}

/* The program has left the engine alone for a period. */
static inline void trust_lapse(struct trust *trust, uint64_t now)
{
	if (trusted(trust)) {
		trust->lapsed_at = now;
		trust->awaited = true;
		trust->helped = false;
	}
	trust_suspend(trust);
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

	const bool prompt = trust->helped && now - trust->lapsed_at <= PROMPT_RETURN;

	if (prompt && trust->suspected)
		trust->probation = PROBATION_DEPENDENT;
	else if (steady)
		trust->probation = 0;
	trust->suspected = prompt;
	trust->awaited = false;
}

#endif
