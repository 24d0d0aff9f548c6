/* SPDX-License-Identifier: BSD-3-Clause */
/* A thread that polls the engines which the program leaves alone. */
#ifndef FERRULE_ENGINE_STANDBY_H
#define FERRULE_ENGINE_STANDBY_H

#include <ferrule/standby.h>

#include "engine/engine.h"
#include "engine/trust.h"

/* An engine, as its standby sees it. */
struct standby_engine {
	struct fer_engine *engine;
	struct trust trust;
	uint32_t effort_reviewed;
	uint32_t effort_seen;
	uint64_t polled_at; /* When the standby last saw the program poll. */
	uint64_t free_at;   /* When it last found no other thread in a poll. */
	bool lively;	    /* It is polled often enough to serve others too. */
	bool covered;	    /* The standby's own thread polls it. */
};

struct fer_standby {
	uint64_t period;
	uint64_t sleep_after;
	uint32_t min_polls;
	int epoll; /* Of the engines' descriptors, with an engine as each one's data. */
	atomic_bool stopping;
	uint64_t review_at;
	unsigned int count;
	struct standby_engine engines[]; /* Those of each device in turn. */
};

#endif
