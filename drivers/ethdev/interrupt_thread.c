/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An EAL alarm would be simpler. But once one has been set, rte_eal_cleanup() makes the thread
 * reread its sources while their memory is being unmapped, and memif leaves one behind. For the
 * same reason the doorbell here is never unregistered.
 */

#include "interrupt_thread.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_interrupts.h>

enum {
	NAP_US = 100,
	MOST_NAPS = 10 * 1000,
};

struct job {
	void (*work)(void *arg);
	void *arg;
	atomic_bool done;
};

static pthread_mutex_t one_caller = PTHREAD_MUTEX_INITIALIZER;
static struct job *_Atomic offered;
static atomic_int doorbell = -1;

static void take_job(void)
{
	struct job *job = atomic_exchange(&offered, NULL);

	if (job) {
		job->work(job->arg);
		job->done = true;
	}
}

static void on_doorbell(void *arg __rte_unused)
{
	eventfd_t rings;

	if (eventfd_read(doorbell, &rings) == 0)
		take_job();
}

static int open_doorbell(void)
{
	struct rte_intr_handle *handle = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE);
	int fd = handle ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;

	if (fd >= 0 && (rte_intr_fd_set(handle, fd) != 0 ||
			rte_intr_type_set(handle, RTE_INTR_HANDLE_EXT) != 0 ||
			rte_intr_callback_register(handle, on_doorbell, NULL) != 0)) {
		close(fd);
		fd = -1;
	}
	rte_intr_instance_free(handle);
	return fd;
}

void run_on_interrupt_thread(void (*work)(void *arg), void *arg)
{
	struct job job = {.work = work, .arg = arg};

	pthread_mutex_lock(&one_caller);
	if (doorbell < 0)
		doorbell = open_doorbell();
	offered = &job;
	if (doorbell >= 0 && eventfd_write(doorbell, 1) == 0)
		for (unsigned int naps = 0; naps < MOST_NAPS && !job.done; naps++)
			usleep(NAP_US);
	take_job();
	while (!job.done)
		usleep(NAP_US);
	pthread_mutex_unlock(&one_caller);
}
