/* SPDX-License-Identifier: BSD-3-Clause */
/* An engine, and what a device's engines share. */
#ifndef FERRULE_ENGINE_ENGINE_H
#define FERRULE_ENGINE_ENGINE_H

#include <pthread.h>

#include <ferrule/engine.h>

#include "cm/cm.h"
#include "engine/handoff.h"
#include "link/store_trial.h"
#include "transport/scheduler.h"

enum {
	MAX_RAW_QPS = 16
};

/* Apart from the keys, the events and new raw QPs, it changes only with every engine paused. */
struct dev_shared {
	struct fer_link *link;
	struct net *net;
	struct cm *cm;
	struct capture *capture;    /* NULL while off. */
	struct kernel_path *kernel; /* NULL without a kernel interface. */
	unsigned int num_engines;
	unsigned int qpn_shift; /* The bits of a QP number above this name its engine. */
	struct fer_engine *engines[MAX_ENGINES];
	_Atomic unsigned int num_raw_qps;
	struct fer_qp *raw_qps[MAX_RAW_QPS];
	struct keys keys;
	alignas(RTE_CACHE_LINE_SIZE) struct event_queue events;
};

enum service_state {
	SERVICE_NONE,
	SERVICE_RUNNING,
	SERVICE_STOPPING,
	SERVICE_STANDBY
};

/* What fer_engine_poll() and a standby tell each other. All are hints, so all are relaxed. */
struct attendance {
	_Atomic uint32_t effort; /* Grows with each of the program's polls, and with their work. */
	_Atomic uint32_t turn;	 /* Which idle one of the adopted engines is polled next. */
	/* A bit for each engine that is left alone, and is polled along with this one. */
	_Atomic uint64_t adopted;
	_Atomic uint64_t adopted_busy;
};

struct fer_engine {
	struct grace_reader reader;
	const struct posted_step *_Atomic step; /* That a control call waits for. */
	_Atomic pthread_t poller; /* Of the latest poll, or 0 if it is not expected back. A hint. */
	atomic_bool paused;	  /* A control call is acting as the engine. */
	bool armed;		  /* To sleep; the next poll undoes it. */
	bool has_queue;		  /* On the link, with the engine's index. */
	bool ack_put_off;
	uint8_t rx_burst; /* Frames that the next poll takes, besides transport::uncounted. */
	uint8_t least_rx_burst;
	uint8_t side_has_roce; /* For so many more of its bursts, the side queue gets RoCE's share.
				*/
	uint8_t full_bursts;   /* In a row, up to UINT8_MAX. */
	unsigned int index;
	struct dev_shared *shared;
	struct attendance attendance;
	uint32_t rx_run;	/* Frames since a burst from the link was last short. */
	uint32_t least_backlog; /* Since the RX ring was last under its mark, or 0. */
	uint32_t handed_frames; /* Since the engine last asked to have a flow steered. */
	uint64_t stalled_since; /* When the link stopped taking frames, or 0. */
	struct store_trial stores;
	struct handoff inbox; /* Frames that arrived on another engine's queue. */
	struct handoff relay; /* Frames to transmit for engines that have no queue. */
	struct transport transport;

	struct heap heap;
	bool held; /* By a step or a pause. Only the control call in progress looks at it. */
	unsigned int captured; /* Frames that wait for the link, and are in the capture already. */
	int sleep_fd;	       /* An epoll descriptor, or -1. */
	_Atomic int service;
	unsigned int service_lcore;
	uint32_t sleep_after_us;
};

/* Begins a poll. Returns false if another thread is in one, or the engine is paused. */
static inline bool engine_enter(struct fer_engine *engine)
{
	if (unlikely(!grace_enter(&engine->shared->keys.grace, &engine->reader)))
		return false;
	if (likely(!engine->paused))
		return true;
	grace_leave(&engine->reader);
	return false;
}

static inline void engine_note_poller(struct fer_engine *engine, pthread_t thread)
{
	atomic_store_explicit(&engine->poller, thread, memory_order_relaxed);
}

/* Has the program's polls of this engine serve those others too, a bit for each. */
static inline void engine_adopt(struct fer_engine *engine, uint64_t others)
{
	/* A store would take the line from the thread that polls. */
	if (atomic_load_explicit(&engine->attendance.adopted, memory_order_relaxed) != others)
		atomic_store_explicit(&engine->attendance.adopted, others, memory_order_relaxed);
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

/* Sends the frames that a step has built. */
void engine_flush(struct fer_engine *engine);

/* step.c. These need the device's lock, apart from the last. */

/*
 * Returns once the step has run between two rounds of work, its completions show, and the link has
 * been offered its frames. Whoever polls the engine runs it, or else the caller does. A step may
 * run another on the same engine, but none on any other.
 */
void engine_run_step(struct fer_engine *engine, step_fn *step, void *arg);

/* Between these, polls return at once and the caller acts as the engine, as if in a step. */
void engine_pause(struct fer_engine *engine);
void engine_resume(struct fer_engine *engine);

/* Runs the step that waits, if any. For whoever has the engine. */
void engine_take_step(struct fer_engine *engine);

/* receive.c */

/*
 * Takes over the mbufs. `handed` frames come from another engine, which has sorted them. Returns
 * how many ended here without reaching a QP or the CM, as those of a flood do.
 */
unsigned int engine_receive(struct fer_engine *engine, struct rte_mbuf **frames, unsigned int count,
			    bool handed);

/* sleep.c */

/* Creates the descriptor of fer_engine_fd(). Returns it, or a negative errno value. */
int engine_open_fd(struct fer_engine *engine);

/* As fer_engine_arm(), but it lasts until engine_disarm(), whoever polls meanwhile. */
uint64_t engine_arm(struct fer_engine *engine);

/* Also clears the descriptor. */
void engine_disarm(struct fer_engine *engine);

/* Sleeps for at most `time` ns, or without limit for UINT64_MAX. Returns whether `fd` woke it. */
bool sleep_on(int fd, uint64_t time);

/* Polls for a moment, so that the last acknowledgements leave before nobody polls any more. */
void engine_poll_last(struct fer_engine *engine);

#endif
