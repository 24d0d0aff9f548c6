/* SPDX-License-Identifier: BSD-3-Clause */
/* An engine, and what a device's engines share. */
#ifndef FERRULE_ENGINE_ENGINE_H
#define FERRULE_ENGINE_ENGINE_H

#include <ferrule/engine.h>

#include "cm/cm.h"
#include "engine/handoff.h"
#include "transport/scheduler.h"

enum {
	MAX_RAW_QPS = 16
};

/* Apart from the keys and the events, it changes only while every engine is paused. */
struct dev_shared {
	struct fer_link *link;
	struct net *net;
	struct cm *cm;
	struct capture *capture; /* NULL while off. */
	unsigned int num_engines;
	unsigned int qpn_shift; /* The bits of a QP number above this name its engine. */
	struct fer_engine *engines[MAX_ENGINES];
	unsigned int num_raw_qps;
	struct fer_qp *raw_qps[MAX_RAW_QPS];
	struct keys keys;
	alignas(RTE_CACHE_LINE_SIZE) struct event_queue events;
};

enum service_state {
	SERVICE_NONE,
	SERVICE_RUNNING,
	SERVICE_STOPPING
};

struct fer_engine {
	struct grace_reader reader;
	atomic_bool paused; /* A control call is acting as the engine. */
	bool armed;	    /* To sleep; the next poll undoes it. */
	bool has_queue;	    /* On the link, with the engine's index. */
	bool ack_put_off;
	unsigned int index;
	struct dev_shared *shared;
	uint64_t stalled_since; /* When the link stopped taking frames, or 0. */
	struct handoff inbox;	/* Frames that arrived on another engine's queue. */
	struct handoff relay;	/* Frames to transmit for engines that have no queue. */
	struct transport transport;

	struct heap heap;
	unsigned int pause_depth;
	unsigned int captured; /* Frames that wait for the link, and are in the capture already. */
	int sleep_fd;	       /* An epoll descriptor, or -1. */
	_Atomic int service;
	unsigned int service_lcore;
	uint32_t sleep_after_us;
};

/* Announces a poll. Returns false, having withdrawn, if the engine is paused. */
static inline bool engine_enter(struct fer_engine *engine)
{
	grace_enter(&engine->shared->keys.grace, &engine->reader);
	if (likely(!engine->paused))
		return true;
	grace_leave(&engine->reader);
	return false;
}

/* poll.c */

/* One round of work, between engine_enter() and grace_leave(). */
unsigned int engine_work(struct fer_engine *engine);

/* As fer_engine_poll(), but idle while it only waits. For callers that keep to its deadlines. */
unsigned int engine_poll(struct fer_engine *engine);

/* Whether datagrams that have completed still wait for a likely answer. For the polling thread. */
bool engine_expects_neighbour(struct fer_engine *engine);

/* When an idle engine next needs a poll, if no frame comes and nothing is posted. */
uint64_t engine_next_deadline(struct fer_engine *engine);

/* Between these, the caller acts as the engine. They need the device's lock, and they nest. */
void engine_pause(struct fer_engine *engine);
void engine_resume(struct fer_engine *engine);

/* receive.c */

/* Takes over the mbufs. `handed` frames come from another engine, which has sorted them. */
void engine_receive(struct fer_engine *engine, struct rte_mbuf **frames, unsigned int count,
		    bool handed);

/* sleep.c */

void engine_disarm(struct fer_engine *engine);

#endif
