/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Engines: nothing moves unless they are polled.
 *
 * Either call fer_engine_poll() from your own loop (*inline*), or give the engine a thread
 * (*service*). Posting and reaping work the same in both, from any thread. Every engine of a device
 * must be polled, since frames can arrive on the queue of any of them.
 */
#ifndef FERRULE_ENGINE_H
#define FERRULE_ENGINE_H

#include <ferrule/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Does a bounded amount of work: receives, runs timers, transmits and completes. Before you stop
 * polling for long, poll until it returns 0, so that the last acknowledgements are out. Data.
 * Several threads may call it at once, unless the engine has a service or is armed: one does the
 * work, and the others return.
 * @return 0 if the engine is idle. More than 0 if there was work, if an answer has yet to leave, or
 * if another thread had the engine.
 */
unsigned int fer_engine_poll(struct fer_engine *engine);

/** How a service runs. */
struct fer_service_opts {
	uint32_t size;		 /**< Set by the init call. */
	uint32_t sleep_after_us; /**< Sleep once idle for so long. Default FER_NEVER_SLEEP. */
};

/** For fer_service_opts::sleep_after_us: busy-poll. */
#define FER_NEVER_SLEEP UINT32_MAX

/** Fills in the defaults. */
void fer_service_opts_init(struct fer_service_opts *opts, size_t size);

/** Launches the engine as a service on an idle worker lcore. Control. */
int fer_engine_start(struct fer_engine *engine, unsigned int lcore,
		     const struct fer_service_opts *opts);

/**
 * Makes the calling thread the engine's service, until another thread calls fer_engine_stop().
 * @return 0 once stopped, or -EBUSY if the engine has a service already.
 */
int fer_engine_run(struct fer_engine *engine, const struct fer_service_opts *opts);

/**
 * Stops the service and waits until it has left the engine. Control.
 * @return 0, or -ESRCH if none is running.
 */
int fer_engine_stop(struct fer_engine *engine);

/**
 * A descriptor that becomes readable when an armed engine has work. The engine owns it; only wait
 * on it. Call it from the thread that polls.
 * @return the descriptor, or a negative errno value.
 */
int fer_engine_fd(struct fer_engine *engine);

/**
 * Prepares an inline engine to sleep on fer_engine_fd(), which must have been called. Posts, frames
 * and control calls that concern it then wake it, at the cost of a system call to whoever does. The
 * next poll disarms it. Call it from the thread that polls.
 * @return the most nanoseconds to sleep: 0 if there is work, UINT64_MAX for no limit. On a port
 * without RX interrupts it is short, since only a poll can find frames there.
 */
uint64_t fer_engine_arm(struct fer_engine *engine);

/** Arms the engine and sleeps until it may have work, or for `timeout_ns`. Same thread. */
int fer_engine_wait(struct fer_engine *engine, uint64_t timeout_ns);

/** The engine's position in its device. Getter. */
unsigned int fer_engine_index(const struct fer_engine *engine);

/** The NUMA node that holds the engine's memory. Getter. */
int fer_engine_numa_node(const struct fer_engine *engine);

#ifdef __cplusplus
}
#endif

#endif
