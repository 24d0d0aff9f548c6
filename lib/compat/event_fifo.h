/* SPDX-License-Identifier: BSD-3-Clause */
/* Events behind a descriptor that behaves as the kernel's do: readable exactly while one waits. */
#ifndef FERRULE_COMPAT_EVENT_FIFO_H
#define FERRULE_COMPAT_EVENT_FIFO_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

TAILQ_HEAD(event_list, queued_event);

struct queued_event {
	TAILQ_ENTRY(queued_event) link;
	/* The unread events of its object, which finds them there when it goes. May be NULL. */
	struct event_list *siblings;
	TAILQ_ENTRY(queued_event) sibling;
};

/* Its user's lock guards it. The socket holds one byte while the list is not empty. */
struct event_fifo {
	struct event_list events;
	/* -1 once closed. */
	atomic_int fd;
	int writer;
};

/* Returns 0 or an errno value. */
int event_fifo_open(struct event_fifo *queue);

/* Frees the events that are left, each of which must open a block from malloc(). */
void event_fifo_close(struct event_fifo *queue);

void event_fifo_add(struct event_fifo *queue, struct queued_event *event,
		    struct event_list *siblings);

/* Moves an object's events to the end of another queue, or frees them if `to` is NULL. */
void event_fifo_move(struct event_fifo *from, struct event_list *events, struct event_fifo *to);

/*
 * Waits as read() would, so O_NONBLOCK, signals and cancellation work as the program expects. Call
 * it without the lock. Returns the oldest event with the lock held, or NULL and errno without.
 */
struct queued_event *event_fifo_take(struct event_fifo *queue, pthread_mutex_t *lock);

/* Starts a thread that takes none of the program's signals. Returns 0 or an errno value. */
int start_quiet_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *arg);

#endif
