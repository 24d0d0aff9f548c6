/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * The monitor, which lets `ferrule-stat` read a running process.
 *
 * It is one thread that answers read-only queries about all the process's open devices, on a Unix
 * socket that has no file. It does not depend on DPDK's telemetry, and may start before the EAL.
 * Both calls are control calls.
 */
#ifndef FERRULE_MONITOR_H
#define FERRULE_MONITOR_H

#include <ferrule/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Starts the monitor. It answers only the user who is the caller's effective user now.
 *
 * Its thread blocks every signal, and inherits the caller's CPU affinity and scheduling policy.
 * Its descriptors close on exec, and the child of a fork() has no monitor.
 * @return 0, or -EBUSY if it is running, among others.
 */
int fer_monitor_start(void);

/**
 * Disconnects the clients and ends the thread. It waits for a query that is reading a device, but
 * never for a client. Call it before rte_eal_cleanup() if any device is still open then.
 * @return 0, or -ESRCH if it is not running.
 */
int fer_monitor_stop(void);

#ifdef __cplusplus
}
#endif

#endif
