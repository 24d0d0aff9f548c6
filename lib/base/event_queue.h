/* SPDX-License-Identifier: BSD-3-Clause */
/* Event queues that cannot overflow: engines raise bits on objects, and control calls read them. */
#ifndef FERRULE_BASE_EVENT_QUEUE_H
#define FERRULE_BASE_EVENT_QUEUE_H

#include <sys/queue.h>

#include "base/bell.h"

/* Lives in the object that the events are about. Zeros make one. */
struct event_node {
	struct bell bell;
	TAILQ_ENTRY(event_node) entry;
	uint32_t unread;
};

struct event_queue {
	struct bell_board board;
	_Atomic int fd;	     /* -1 until somebody wants to sleep. */
	atomic_bool backlog; /* `unread`, or the descriptor, may need a reader. */
	TAILQ_HEAD(, event_node) unread;
};

void event_queue_init(struct event_queue *queue);
void event_queue_fini(struct event_queue *queue);

/* Any thread, in a poll too. Enters the kernel only if event_queue_fd() was called. */
void event_queue_raise(struct event_queue *queue, struct event_node *node, uint32_t bits);

/* Any thread, without the lock. */
static inline bool event_queue_empty(struct event_queue *queue)
{
	return bell_board_empty(&queue->board) && !atomic_load(&queue->backlog);
}

/* The rest need the device's lock. */

/* Takes the lowest unread bit, by its position, of the oldest node. NULL if there is none. */
struct event_node *event_queue_take(struct event_queue *queue, unsigned int *bit);

/* Removes and returns a node's unread bits. Nothing may be raising it. */
uint32_t event_queue_cancel(struct event_queue *queue, struct event_node *node);

/* A descriptor that is readable while the queue is not empty, or a negative errno value. */
int event_queue_fd(struct event_queue *queue);

#endif
