/* SPDX-License-Identifier: BSD-3-Clause */
/* Borrows DPDK's interrupt thread, for work that must not overlap a driver's handlers. */
#ifndef FERRULE_ETHDEV_INTERRUPT_THREAD_H
#define FERRULE_ETHDEV_INTERRUPT_THREAD_H

#include <stdbool.h>

/* Its `run` is called on the interrupt thread while a descriptor is readable or hung up. */
struct handler {
	void (*run)(struct handler *handler);
};

/* Returns 0 or a negative errno value. A handler may have several descriptors. */
int interrupt_thread_watch(int fd, struct handler *handler);

/* Waits for a handler that is running, unless that is the caller. */
void interrupt_thread_unwatch(int fd);

/*
 * Runs `work` once, and returns when it is done. It never overlaps other work or a handler. It runs
 * on the caller's thread instead in a forked child, or if the interrupt thread does not take it
 * within a second.
 */
void run_on_interrupt_thread(void (*work)(void *arg), void *arg);

/* Returns once the thread has caught up with earlier changes to the EAL's interrupt sources. */
void interrupt_thread_settle(void);

/* True in a forked child: it has no such thread, and shares its descriptors with the parent. */
bool interrupt_thread_is_parents(void);

#endif
