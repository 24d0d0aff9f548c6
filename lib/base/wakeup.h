/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Descriptors that wake sleepers. They are used with locks held and polls in progress, so none of
 * these calls is a point at which a thread can be cancelled.
 */
#ifndef FERRULE_BASE_WAKEUP_H
#define FERRULE_BASE_WAKEUP_H

#include <stdbool.h>

/* A non-blocking eventfd, or a negative errno value with its sentence. */
int wakeup_create(void);
void wakeup_close(int fd);

/* Makes the descriptor readable, until it is cleared. */
void wakeup_raise(int fd);
void wakeup_clear(int fd);

/* As wakeup_create(), but each raise adds a token, and it is readable while it holds any. */
int wakeup_create_tokens(void);

/* Returns whether there was one. One thread at a time; it never waits, even without O_NONBLOCK. */
bool wakeup_take_token(int fd);

#endif
