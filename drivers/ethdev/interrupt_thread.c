/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * EAL alarms would be simpler. But once one has been set, rte_eal_cleanup() makes the thread
 * reread its sources while their memory is being unmapped, and a memif server never unregisters its
 * listener. For the same reason the two sources here are never unregistered.
 */

#include "interrupt_thread.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_interrupts.h>

enum {
	NAP_US = 100,
	MOST_NAPS = 10 * 1000,
	MOST_HANDLERS_IN_A_ROW = 16,
};

struct job {
	void (*work)(void *arg);
	void *arg;
	atomic_bool done;
};

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t one_caller = PTHREAD_MUTEX_INITIALIZER;
/* Held while a job or a handler runs. */
static pthread_mutex_t running = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct job *_Atomic offered;
static atomic_int doorbell = -1, watched = -1;
static _Atomic pid_t process;

static void run_job(struct job *job)
{
	pthread_mutex_lock(&running);
	job->work(job->arg);
	pthread_mutex_unlock(&running);
	job->done = true;
}

static void take_job(void)
{
	struct job *job = atomic_exchange(&offered, NULL);

	if (job)
		run_job(job);
}

static void on_doorbell(void *arg __rte_unused)
{
	eventfd_t rings;

	if (eventfd_read(doorbell, &rings) == 0)
		take_job();
}

static void on_watched(void *arg __rte_unused)
{
	struct epoll_event event;

	pthread_mutex_lock(&running);
	/* One event at a time, as a handler may free another. */
	for (int i = 0; i < MOST_HANDLERS_IN_A_ROW && epoll_wait(watched, &event, 1, 0) == 1; i++) {
		struct handler *handler = event.data.ptr;

		handler->run(handler);
	}
	pthread_mutex_unlock(&running);
}

/* Takes over `fd`, and returns it or -1. */
static int add_source(int fd, rte_intr_callback_fn callback)
{
	if (fd < 0)
		return -1;

	struct rte_intr_handle *handle = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE);

	if (!handle || rte_intr_fd_set(handle, fd) != 0 ||
	    rte_intr_type_set(handle, RTE_INTR_HANDLE_EXT) != 0 ||
	    rte_intr_callback_register(handle, callback, NULL) != 0) {
		close(fd);
		fd = -1;
	}
	rte_intr_instance_free(handle);
	return fd;
}

static int open_sources(void)
{
	pthread_mutex_lock(&opening);
	process = getpid();
	if (doorbell < 0)
		doorbell = add_source(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), on_doorbell);
	if (doorbell >= 0 && watched < 0)
		watched = add_source(epoll_create1(EPOLL_CLOEXEC), on_watched);

	int err = watched < 0 ? -errno : 0;

	pthread_mutex_unlock(&opening);
	return err;
}

bool interrupt_thread_is_parents(void)
{
	return process != 0 && process != getpid();
}

int interrupt_thread_watch(int fd, struct handler *handler)
{
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = handler};

	if (interrupt_thread_is_parents())
		return 0;

	int err = open_sources();

	if (err == 0 && epoll_ctl(watched, EPOLL_CTL_ADD, fd, &event) != 0)
		err = -errno;
	return err;
}

void interrupt_thread_unwatch(int fd)
{
	if (interrupt_thread_is_parents())
		return;
	pthread_mutex_lock(&running);
	epoll_ctl(watched, EPOLL_CTL_DEL, fd, NULL);
	pthread_mutex_unlock(&running);
}

void run_on_interrupt_thread(void (*work)(void *arg), void *arg)
{
	struct job job = {.work = work, .arg = arg};

	if (interrupt_thread_is_parents()) {
		work(arg);
		return;
	}
	if (rte_thread_is_intr() || open_sources() != 0) {
		run_job(&job);
		return;
	}
	pthread_mutex_lock(&one_caller);
	offered = &job;
	if (eventfd_write(doorbell, 1) == 0)
		for (unsigned int naps = 0; naps < MOST_NAPS && !job.done; naps++)
			usleep(NAP_US);
	take_job();
	while (!job.done)
		usleep(NAP_US);
	pthread_mutex_unlock(&one_caller);
}

static void do_nothing(void *arg __rte_unused)
{
}

/*
 * Each job runs in a later round of the thread's epoll loop than the one before. The first may be
 * in a round that began before a change, and the second ahead of the change in the next.
 */
void interrupt_thread_settle(void)
{
	for (int i = 0; i < 3; i++)
		run_on_interrupt_thread(do_nothing, NULL);
}
