/* SPDX-License-Identifier: BSD-3-Clause */
/* One descriptor for many CQs: engines count notifications, and readers take them under a lock. */
#ifndef FERRULE_QUEUE_CQ_CHANNEL_H
#define FERRULE_QUEUE_CQ_CHANNEL_H

#include <pthread.h>
#include <sys/queue.h>

#include <ferrule/cq.h>

#include "base/bell.h"

/* A CQ's part in its channel. */
struct cq_member {
	/* Its `reasons` counts the notifications that no reader has collected. */
	struct bell bell;
	void *context;
	/* The rest need the channel's lock. */
	TAILQ_ENTRY(cq_member) entry;
	uint32_t unread;
};

struct fer_cq_channel {
	struct bell_board board;
	/* Holds a token for each notification, added once that is on the board. */
	int fd;
	/* Notifications that may be on the board without their token. */
	_Atomic uint32_t arriving;

	/* No poll takes it. */
	pthread_mutex_t lock;
	TAILQ_HEAD(, cq_member) unread;
	uint32_t members;
};

/* Before the CQ's engine knows of it. Does nothing without a channel. */
void cq_channel_join(struct fer_cq *cq, struct fer_cq_channel *channel, void *context);

/* Once its engine is done with the CQ: drops its unread notifications, if it has a channel. */
void cq_channel_leave(struct fer_cq *cq);

/* By the CQ's engine. */
void cq_channel_notify(struct fer_cq *cq);

/* Returns whether there was a notification to take. */
bool cq_channel_take(struct fer_cq_channel *channel, struct fer_cq_event *event);

#endif
