/* SPDX-License-Identifier: BSD-3-Clause */
/* The thread that waits on the native event descriptors, for both libraries and every device. */

#include <sys/epoll.h>
#include <unistd.h>

#include "objects.h"

/* Each device has asynchronous events and connection events. */
#define MAX_WATCHERS (2 * SETTINGS_MAX_DEVICES)

static struct {
	/* Held across each drain. */
	pthread_mutex_t lock;
	int epoll;
	struct watcher all[MAX_WATCHERS];
	unsigned int count;
	bool stopped;
} watchers = {.lock = PTHREAD_MUTEX_INITIALIZER, .epoll = -1};

/* Returns whether to go on. */
static bool drain(uint32_t index)
{
	pthread_mutex_lock(&watchers.lock);

	bool running = !watchers.stopped;

	if (running && index < watchers.count)
		watchers.all[index].drain(watchers.all[index].arg);
	pthread_mutex_unlock(&watchers.lock);
	return running;
}

static void *watch(void *unused)
{
	for (;;) {
		struct epoll_event ready;
		int count = epoll_wait(watchers.epoll, &ready, 1, -1);

		if (count == 1 ? !drain(ready.data.u32) : errno != EINTR)
			return unused;
	}
}

static int start_thread(void)
{
	pthread_t thread;

	watchers.epoll = epoll_create1(EPOLL_CLOEXEC);
	if (watchers.epoll < 0)
		return errno;

	int err = start_quiet_thread(&thread, "ferrule-events", watch, NULL);

	if (err) {
		close(watchers.epoll);
		watchers.epoll = -1;
		return err;
	}
	pthread_detach(thread);
	return 0;
}

static int add(const struct watcher *watcher)
{
	struct epoll_event interest = {.events = EPOLLIN, .data.u32 = watchers.count};

	if (watchers.stopped)
		return ENODEV;
	if (watchers.count == MAX_WATCHERS)
		return ENOSPC;

	int err = watchers.epoll < 0 ? start_thread() : 0;

	if (err)
		return err;
	if (epoll_ctl(watchers.epoll, EPOLL_CTL_ADD, watcher->fd, &interest) != 0)
		return errno;
	watchers.all[watchers.count++] = *watcher;
	return 0;
}

int compat_watch(const struct watcher *watcher)
{
	pthread_mutex_lock(&watchers.lock);

	int err = add(watcher);

	pthread_mutex_unlock(&watchers.lock);
	return err;
}

void compat_watchers_stop(void)
{
	pthread_mutex_lock(&watchers.lock);
	for (unsigned int i = 0; i < watchers.count && !watchers.stopped; i++)
		if (watchers.all[i].finish != NULL)
			watchers.all[i].finish();
	watchers.stopped = true;
	pthread_mutex_unlock(&watchers.lock);
}
