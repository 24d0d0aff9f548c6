/* SPDX-License-Identifier: BSD-3-Clause */
/* A flow keeps a queue supplied with one request, over and over, while traffic runs. */
#ifndef FERRULE_CLI_FLOW_H
#define FERRULE_CLI_FLOW_H

#include <stdatomic.h>

#include "objects.h"

#define FLOW_BURST 32
#define FLOW_OPS "write|read|send|fetch-add"

struct flow {
	struct object object;
	struct queue *queue;
	struct completion_queue *cq;
	struct object *ah;
	bool receives;
	uint32_t depth;
	uint64_t bytes_each;
	struct fer_send_wr request; /* Receives use only its ID and SGEs. */
	struct fer_sge sges[MAX_SGES];

	/* The traffic lcore writes these, and the shell reads the atomic ones meanwhile. */
	uint32_t outstanding;
	_Atomic uint64_t operations, bytes;
	_Atomic(const char *) failure; /* NULL, or the status that ended it. */
};

struct totals {
	uint64_t operations, bytes;
};

/* Of the flows that send; or if none does, of those that receive. */
struct totals flow_totals(struct shell *shell);

/* Clears the figures of the last run. What that left posted counts towards the depth. */
void flow_rewind(struct flow *flow);

/* On the traffic lcore. */
void flow_top_up(struct flow *flow);
void flow_complete(struct flow *flow, const struct fer_wc *wc);

#endif
