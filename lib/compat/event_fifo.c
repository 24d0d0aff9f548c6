/* SPDX-License-Identifier: BSD-3-Clause */
/* Events behind a descriptor that behaves as the kernel's do: readable exactly while one waits. */

#include "event_fifo.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int event_fifo_open(struct event_fifo *queue)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return errno;
	queue->fd = ends[0];
	queue->writer = ends[1];
	TAILQ_INIT(&queue->events);
	return 0;
}

void event_fifo_close(struct event_fifo *queue)
{
	struct queued_event *next;

	for (struct queued_event *event = TAILQ_FIRST(&queue->events); event; event = next) {
		next = TAILQ_NEXT(event, link);
		if (event->siblings != NULL)
			TAILQ_INIT(event->siblings);
		free(event);
	}
	TAILQ_INIT(&queue->events);
	close(atomic_exchange(&queue->fd, -1));
	close(queue->writer);
}

/* The caller holds a lock, so this must not be where its thread is cancelled. */
static void set_readable(struct event_fifo *queue, bool readable)
{
	char byte = 0;
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	if (readable)
		send(queue->writer, &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
	else
		recv(queue->fd, &byte, 1, MSG_DONTWAIT);
	pthread_setcancelstate(state, NULL);
}

static void append(struct event_fifo *queue, struct queued_event *event)
{
	if (TAILQ_EMPTY(&queue->events))
		set_readable(queue, true);
	TAILQ_INSERT_TAIL(&queue->events, event, link);
}

static void unlink_event(struct event_fifo *queue, struct queued_event *event)
{
	TAILQ_REMOVE(&queue->events, event, link);
	if (TAILQ_EMPTY(&queue->events))
		set_readable(queue, false);
}

void event_fifo_add(struct event_fifo *queue, struct queued_event *event,
		    struct event_list *siblings)
{
	append(queue, event);
	event->siblings = siblings;
	if (siblings != NULL)
		TAILQ_INSERT_TAIL(siblings, event, sibling);
}

void event_fifo_move(struct event_fifo *from, struct event_list *events, struct event_fifo *to)
{
	struct queued_event *next;

	for (struct queued_event *event = TAILQ_FIRST(events); event && from != to; event = next) {
		next = TAILQ_NEXT(event, sibling);
		unlink_event(from, event);
		if (to != NULL)
			append(to, event);
		else
			free(event);
	}
	if (to == NULL)
		TAILQ_INIT(events);
}

struct queued_event *event_fifo_take(struct event_fifo *queue, pthread_mutex_t *lock)
{
	for (;;) {
		char byte;
		ssize_t got = recv(queue->fd, &byte, 1, MSG_PEEK);

		/*
		 * Programs such as rping destroy a channel under a thread that waits on it, and the
		 * kernel lets that thread sleep on.
		 */
		while (got == 0 || (got < 0 && queue->fd < 0))
			pause();
		if (got < 0)
			return NULL;
		pthread_mutex_lock(lock);

		struct queued_event *event = TAILQ_FIRST(&queue->events);

		if (event != NULL) {
			unlink_event(queue, event);
			if (event->siblings != NULL)
				TAILQ_REMOVE(event->siblings, event, sibling);
			return event;
		}
		pthread_mutex_unlock(lock);
	}
}

int start_quiet_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *arg)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int err = pthread_create(thread, NULL, run, arg);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (err == 0)
		pthread_setname_np(*thread, name);
	return err;
}
