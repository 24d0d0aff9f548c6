/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * A safety net for inline engines: whichever the program leaves alone is polled all the same.
 *
 * A standby looks at its engines once a period, and sleeps while the program polls them. An engine
 * that was left alone, or one of whose CQs is armed, is taken over. If the program polls
 * another engine of that device without rest, those calls of fer_engine_poll() serve it too;
 * otherwise the standby's thread does. The program may poll at any time, and gets the engine back
 * by going on.
 */
#ifndef FERRULE_STANDBY_H
#define FERRULE_STANDBY_H

#include <ferrule/common.h>

#ifdef __cplusplus
extern "C" {
#endif

struct fer_standby; /**< Watches over the engines of some devices. */

/** When a standby takes over, and how it polls. */
struct fer_standby_opts {
	uint32_t size;	    /**< Set by the init call. */
	uint32_t period_us; /**< An engine is left alone for at most two. Default 1000. */
	/**
	 * With fewer polls in a period, an engine counts as left alone. A poll counts once more for
	 * every eight frames that it moves. Default 1.
	 */
	uint32_t min_polls;
	/** Having taken over, sleep once idle for so long, or FER_NEVER_SLEEP. Default 20. */
	uint32_t sleep_after_us;
	/**
	 * For programs that may spin on memory between their polls: one that seems to have waited
	 * for the standby is served for so many more periods, and for an eighth of them at the
	 * start. Default 0, which suits a reactor.
	 */
	uint32_t probation;
};

/** Fills in the defaults. */
void fer_standby_opts_init(struct fer_standby_opts *opts, size_t size);

/**
 * Creates a standby for every engine of `count` devices. While it exists they cannot be closed,
 * have a service, or be slept on with fer_engine_fd(). Control.
 * @return 0, or -EBUSY if an engine has a service or a standby already.
 */
int fer_standby_create(struct fer_dev *const *devs, unsigned int count,
		       const struct fer_standby_opts *opts, struct fer_standby **standby);

/**
 * Makes the calling thread the standby, until fer_standby_stop(). Keep that thread off the CPUs of
 * busy-polling lcores if there is another, as DPDK does with its control threads.
 */
void fer_standby_run(struct fer_standby *standby);

/** Has fer_standby_run() send the last acknowledgements and return, even if it has yet to begin. */
void fer_standby_stop(struct fer_standby *standby);

/** Destroys a standby that is not running. Control. */
void fer_standby_destroy(struct fer_standby *standby);

#ifdef __cplusplus
}
#endif

#endif
