/* SPDX-License-Identifier: BSD-3-Clause */
/* Publishing completions and events. */
#include "queue/publisher.h"

#include "queue/cq.h"

void event_stage(struct publisher *publisher, struct event_source *source, enum fer_event_type type)
{
	source->staged |= 1U << type;
	if (!source->listed)
		SLIST_INSERT_HEAD(&publisher->sources, source, staged_entry);
	source->listed = true;
}

static void hold_staged(struct publisher *publisher)
{
	struct event_source *source;
	struct fer_cq *cq;

	SLIST_FOREACH(cq, &publisher->cqs, staged_entry)
	cq->held = cq->written;
	SLIST_FOREACH(source, &publisher->sources, staged_entry)
	{
		source->held = source->staged;
		source->staged = 0;
	}
	publisher->held_token = publisher->token;
	publisher->token = 0;
}

static void publish_held(struct publisher *publisher)
{
	struct event_source *source;
	struct fer_cq *cq;

	SLIST_FOREACH(cq, &publisher->cqs, staged_entry)
	if (cq->held != cq->published)
		cq_publish(cq, cq->held);
	SLIST_FOREACH(source, &publisher->sources, staged_entry)
	{
		if (source->held)
			mailbox_raise(publisher->mailbox, &source->notice, source->held);
		source->held = 0;
	}
	publisher->held_token = 0;
}

static void publish_staged(struct publisher *publisher)
{
	struct event_source *source;
	struct fer_cq *cq;

	SLIST_FOREACH(cq, &publisher->cqs, staged_entry)
	{
		if (cq->held != cq->written || cq->urgent)
			cq_publish(cq, cq->written);
		cq->staged = false;
	}
	SLIST_FOREACH(source, &publisher->sources, staged_entry)
	{
		if (source->staged)
			mailbox_raise(publisher->mailbox, &source->notice, source->staged);
		source->staged = 0;
		source->listed = false;
	}
	SLIST_INIT(&publisher->cqs);
	SLIST_INIT(&publisher->sources);
	publisher->token = 0;
}

void publisher_run(struct publisher *publisher)
{
	if (unlikely(publisher->held_token)) {
		if (!grace_over(publisher->grace, publisher->held_token, publisher->reader))
			return;
		publish_held(publisher);
	}
	if (unlikely(publisher->token) &&
	    !grace_over(publisher->grace, publisher->token, publisher->reader))
		hold_staged(publisher);
	else
		publish_staged(publisher);
}

void publisher_finish(struct publisher *publisher)
{
	const uint64_t token = RTE_MAX(publisher->token, publisher->held_token);

	if (token)
		grace_wait(publisher->grace, token);
	if (publisher->held_token)
		publish_held(publisher);
	publish_staged(publisher);
}
