/* SPDX-License-Identifier: BSD-3-Clause */
/* Publishing completions and events. */
#include "queue/completion_stage.h"

#include "queue/cq.h"

void event_stage(struct completion_stage *stage, struct event_source *source,
		 enum fer_event_type type)
{
	source->staged |= 1U << type;
	if (!source->listed)
		SLIST_INSERT_HEAD(&stage->sources, source, staged_entry);
	source->listed = true;
}

static void hold_staged(struct completion_stage *stage)
{
	struct event_source *source;
	struct fer_cq *cq;

	SLIST_FOREACH(cq, &stage->cqs, staged_entry)
	cq->held = cq->written;
	SLIST_FOREACH(source, &stage->sources, staged_entry)
	{
		source->held = source->staged;
		source->staged = 0;
	}
	stage->held_token = stage->token;
	stage->token = 0;
}

static void publish_held(struct completion_stage *stage)
{
	struct event_source *source;
	struct fer_cq *cq;

	SLIST_FOREACH(cq, &stage->cqs, staged_entry)
	if (cq->held != cq->published)
		cq_publish(cq, cq->held);
	SLIST_FOREACH(source, &stage->sources, staged_entry)
	{
		if (source->held)
			event_queue_raise(stage->queue, &source->node, source->held);
		source->held = 0;
	}
	stage->held_token = 0;
}

static void publish_staged(struct completion_stage *stage)
{
	struct event_source *source;
	struct fer_cq *cq;

	SLIST_FOREACH(cq, &stage->cqs, staged_entry)
	{
		if (cq->held != cq->written || cq->urgent)
			cq_publish(cq, cq->written);
		cq->staged = false;
	}
	SLIST_FOREACH(source, &stage->sources, staged_entry)
	{
		if (source->staged)
			event_queue_raise(stage->queue, &source->node, source->staged);
		source->staged = 0;
		source->listed = false;
	}
	SLIST_INIT(&stage->cqs);
	SLIST_INIT(&stage->sources);
	stage->token = 0;
}

void stage_publish(struct completion_stage *stage)
{
	if (unlikely(stage->held_token)) {
		if (!grace_over(stage->grace, stage->held_token, stage->reader))
			return;
		publish_held(stage);
	}
	if (unlikely(stage->token) && !grace_over(stage->grace, stage->token, stage->reader))
		hold_staged(stage);
	else
		publish_staged(stage);
}

void stage_drain(struct completion_stage *stage)
{
	const uint64_t token = RTE_MAX(stage->token, stage->held_token);

	/* The engine itself holds no key, and may be the caller. */
	for (unsigned int i = 0; token && i < stage->grace->count; i++)
		if (stage->grace->readers[i] != stage->reader)
			grace_wait_reader(stage->grace->readers[i], token);
	if (stage->held_token)
		publish_held(stage);
	publish_staged(stage);
}
