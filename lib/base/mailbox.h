/* SPDX-License-Identifier: BSD-3-Clause */
/* Event queues that cannot overflow: engines raise bits on objects, and control calls read them. */
#ifndef FERRULE_BASE_MAILBOX_H
#define FERRULE_BASE_MAILBOX_H

#include <sys/queue.h>

#include "base/bell.h"

/* Lives in the object that the events are about. Zeros make one. */
struct notice {
	struct bell bell;
	TAILQ_ENTRY(notice) entry;
	uint32_t unread;
};

struct mailbox {
	struct bell_board board;
	_Atomic int fd;	     /* -1 until somebody wants to sleep. */
	atomic_bool backlog; /* `unread`, or the descriptor, may need a reader. */
	TAILQ_HEAD(, notice) unread;
};

void mailbox_init(struct mailbox *mailbox);
void mailbox_fini(struct mailbox *mailbox);

/* Any thread, in a poll too. Enters the kernel only if mailbox_fd() was called. */
void mailbox_raise(struct mailbox *mailbox, struct notice *notice, uint32_t bits);

/* Any thread, without the lock. */
static inline bool mailbox_empty(struct mailbox *mailbox)
{
	return bell_board_empty(&mailbox->board) && !atomic_load(&mailbox->backlog);
}

/* The rest need the device's lock. */

/* Takes the lowest unread bit, by its position, of the oldest notice. NULL if there is none. */
struct notice *mailbox_take(struct mailbox *mailbox, unsigned int *bit);

/* Removes and returns a notice's unread bits. Whoever raises it must be paused. */
uint32_t mailbox_cancel(struct mailbox *mailbox, struct notice *notice);

/* A descriptor that is readable while the mailbox is not empty, or a negative errno value. */
int mailbox_fd(struct mailbox *mailbox);

#endif
