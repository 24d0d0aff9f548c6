/* SPDX-License-Identifier: BSD-3-Clause */
/* Showing what a poll produced: completions first, then the events that follow from them. */
#ifndef FERRULE_QUEUE_PUBLISHER_H
#define FERRULE_QUEUE_PUBLISHER_H

#include <ferrule/event.h>

#include "base/mailbox.h"
#include "mem/grace.h"

/* Lives in a QP, WQ or device. Each bit is an enum fer_event_type. */
struct event_source {
	struct notice notice;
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
struct publisher {
	SLIST_HEAD(, fer_cq) cqs;
	SLIST_HEAD(, event_source) sources;
	uint64_t token;	     /* That staged things wait for, or 0. */
	uint64_t held_token; /* That held things wait for, or 0. */
	struct mailbox *mailbox;
	struct grace *grace;
	struct grace_reader *reader;
};

void event_stage(struct publisher *publisher, struct event_source *source,
		 enum fer_event_type type);

static inline bool publisher_idle(const struct publisher *publisher)
{
	return SLIST_EMPTY(&publisher->cqs) && SLIST_EMPTY(&publisher->sources);
}

/* Shows what may be shown. Never waits. */
void publisher_run(struct publisher *publisher);

/* From a control call: waits if need be, and leaves the publisher idle. */
void publisher_finish(struct publisher *publisher);

#endif
