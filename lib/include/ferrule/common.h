/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Handles, errors, and the conventions that every other header follows.
 *
 * **Errors.** A call that fails returns a negative errno value, changes nothing, and leaves a
 * sentence for fer_last_error().
 *
 * **Options.** Fill an option struct with its init call, passing `sizeof` the struct, then change
 * what you need. Every value is literal, zero included. A NULL options pointer means the defaults.
 * Options are copied; the caller keeps the struct.
 *
 * **Threads.** Each call belongs to one class:
 * - *Control*: any thread, at any time outside a poll. It may lock, allocate, and wait for polls
 *   in progress, but never for an engine that is not being polled.
 * - *Data*: no lock, allocation or waiting. One thread at a time for each queue or engine.
 * - *Getter*: any thread; reads a value that only the caller's own control calls change.
 *
 * Destroying an object must not overlap another call on that object.
 */
#ifndef FERRULE_COMMON_H
#define FERRULE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct fer_link;      /**< What carries a device's frames. */
struct fer_dev;	      /**< An RDMA device. */
struct fer_engine;    /**< One lcore's share of a device. */
struct fer_pd;	      /**< A protection domain. */
struct fer_mr;	      /**< A memory region. */
struct fer_mw;	      /**< A memory window. */
struct fer_cq;	      /**< A completion queue. */
struct fer_wq;	      /**< A receive queue that stands alone. */
struct fer_ind_table; /**< An indirection table of WQs. */
struct fer_qp;	      /**< A queue pair. */
struct fer_ah;	      /**< An address handle. */

/** Room for any sentence that the library writes, with its terminator. */
#define FER_TEXT_MAX 512

/**
 * Why this thread's latest failed call failed, and what to do about it. The library owns the text,
 * which lasts until this thread's next failure. Never NULL.
 */
const char *fer_last_error(void);

/** The library's version, such as "1.2.3". Getter. */
const char *fer_version(void);

#ifdef __cplusplus
}
#endif

#endif
