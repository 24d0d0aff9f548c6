/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps the device polled whenever the shell waits, and sleeps while nothing happens. */

#include <poll.h>
#include <time.h>

#include "objects.h"

#define SETTLE_POLLS 1024
/* A peer that has just been heard will probably be heard again. */
#define SPIN_NS (NS_PER_MS / 2)
/* Bounds the wait for a signal that came just before the sleep. */
#define LONGEST_SLEEP_NS (100 * NS_PER_MS)
/* What other lcores complete does not wake the shell. */
#define NAP_NS NS_PER_MS
#define CONFINED_WAIT_NS (NS_PER_MS / 10)

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

bool shell_interrupted(const struct shell *shell)
{
	return shell->opts.interrupted != NULL && *shell->opts.interrupted;
}

/* Returns whether there was work. */
static bool pump(struct shell *shell)
{
	bool busy = false;

	for (unsigned int i = 0; i < shell->engine_count; i++)
		if (shell->engines[i].poller == POLLER_SHELL)
			busy |= fer_engine_poll(shell->engines[i].handle) > 0;
	busy |= channels_serve(shell);
	pings_serve(shell);

	uint64_t now = now_ns();

	capture_serve(shell, now);
	if (busy)
		shell->last_work_ns = now;
	return busy;
}

void pump_settle(struct shell *shell)
{
	/* An idle poll may yet have passed frames to an engine that was polled before it. */
	for (unsigned int polls = 0, idle = 0; polls < SETTLE_POLLS && idle < 2; polls++)
		idle = pump(shell) ? 0 : idle + 1;
}

/* Sleeps for at most `ns`, and not at all while the device is busy. True if `fd` is readable. */
static bool doze(struct shell *shell, int fd, uint64_t ns)
{
	nfds_t count = 0;

	shell->fds[count++] = (struct pollfd){.fd = fd, .events = POLLIN};
	ns = now_ns() - shell->last_work_ns < SPIN_NS ? 0 : RTE_MIN(ns, LONGEST_SLEEP_NS);
	for (unsigned int i = 0; i < shell->engine_count && ns > 0; i++) {
		struct engine *engine = &shell->engines[i];
		uint64_t allowed = NAP_NS;

		if (engine->poller == POLLER_SHELL && engine->fd >= 0) {
			allowed = fer_engine_arm(engine->handle);
			shell->fds[count++] = (struct pollfd){.fd = engine->fd, .events = POLLIN};
		}
		ns = RTE_MIN(ns, allowed);
	}
	if (ns == 0 && fd < 0)
		return false;
	return ppoll(shell->fds, count, &(struct timespec){.tv_nsec = (long)ns}, NULL) > 0 &&
	       shell->fds[0].revents != 0;
}

bool shell_await_input(struct shell *shell, int fd)
{
	while (!shell_interrupted(shell)) {
		pump(shell);
		if (doze(shell, fd, UINT64_MAX))
			return true;
	}
	return false;
}

uint64_t deadline_after(const struct shell *shell, uint64_t ns)
{
	return now_ns() + (shell->opts.confined ? RTE_MIN(ns, CONFINED_WAIT_NS) : ns);
}

uint64_t arg_deadline(struct call *call)
{
	return deadline_after(call->shell, arg_duration(call, "timeout-ms", NS_PER_SECOND));
}

bool keep_waiting(struct call *call, uint64_t deadline)
{
	uint64_t now = now_ns();

	if (shell_interrupted(call->shell))
		fail(call, "interrupted");
	if (call->failed || now >= deadline)
		return false;
	if (!pump(call->shell)) {
		doze(call->shell, -1, deadline - now);
		pump(call->shell);
	}
	return true;
}
