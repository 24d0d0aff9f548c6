/* SPDX-License-Identifier: BSD-3-Clause */
/* Borrows DPDK's interrupt thread, for work that must not overlap a driver's handlers. */
#ifndef FERRULE_ETHDEV_INTERRUPT_THREAD_H
#define FERRULE_ETHDEV_INTERRUPT_THREAD_H

/*
 * Runs `work` once, and returns when it is done. It runs on the caller's thread instead if the
 * interrupt thread does not take it within a second: the caller may be that thread, or a forked
 * child without one.
 */
void run_on_interrupt_thread(void (*work)(void *arg), void *arg);

#endif
