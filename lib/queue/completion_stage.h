/* SPDX-License-Identifier: BSD-3-Clause */
/* Showing what a poll produced: completions first, then the events that follow from them. */
#ifndef FERRULE_QUEUE_COMPLETION_STAGE_H
#define FERRULE_QUEUE_COMPLETION_STAGE_H

#include <ferrule/event.h>

#include "base/event_queue.h"
#include "mem/grace.h"

/* Lives in a QP, WQ or device. Each bit is an enum fer_event_type. */
struct event_source {
	struct event_node node;
	SLIST_ENTRY(event_source) staged_entry;
	uint16_t staged;
	uint16_t held;
	bool listed;
};

/*
 * After an invalidation, nothing shows until the other engines have left the polls that might use
 * the key. What is staged by then is *held* for that one grace period, so that a stream of later
 * invalidations cannot delay it further.
 */
struct completion_stage {
	SLIST_HEAD(, fer_cq) cqs;
	SLIST_HEAD(, event_source) sources;
	uint64_t token;	     /* That staged things wait for, or 0. */
	uint64_t held_token; /* That held things wait for, or 0. */
	struct event_queue *queue;
	struct grace *grace;
	struct grace_reader *reader;
};

void event_stage(struct completion_stage *stage, struct event_source *source,
		 enum fer_event_type type);

static inline bool stage_is_empty(const struct completion_stage *stage)
{
	return SLIST_EMPTY(&stage->cqs) && SLIST_EMPTY(&stage->sources);
}

/* Shows what may be shown. Never waits. */
void stage_publish(struct completion_stage *stage);

/* In a step: waits if need be, and leaves the stage empty. */
void stage_drain(struct completion_stage *stage);

#endif
