/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the lcores beyond the main one. */
#include "crew.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <rte_launch.h>

struct worker {
	_Alignas(APART) _Atomic(crew_job *) job; /* NULL again once it is done */
	void *context;
	atomic_bool dismissed;
	struct rig *rig;
	unsigned int engine;
};

static int work(void *arg)
{
	struct worker *worker = arg;

	while (!atomic_load_explicit(&worker->dismissed, memory_order_relaxed)) {
		/* Pairs with the release in crew_assign(). */
		crew_job *job = atomic_load_explicit(&worker->job, memory_order_acquire);

		if (job != NULL) {
			job(worker->context, worker->engine);
			atomic_store_explicit(&worker->job, NULL, memory_order_release);
		} else if (rig_poll_engine(worker->rig, worker->engine) == 0) {
			sched_yield(); /* there may be more lcores than CPUs */
		}
	}
	return 0;
}

void crew_start(struct rig *rig)
{
	rig->workers = allocate(rig->pollers, sizeof(*rig->workers));
	for (unsigned int i = 1; i < rig->pollers; i++) {
		rig->workers[i].rig = rig;
		rig->workers[i].engine = i;
		rte_eal_remote_launch(work, &rig->workers[i], rig_lcore(i));
	}
}

void crew_stop(struct rig *rig)
{
	for (unsigned int i = 1; rig->workers != NULL && i < rig->pollers; i++) {
		atomic_store_explicit(&rig->workers[i].dismissed, true, memory_order_relaxed);
		rte_eal_wait_lcore(rig_lcore(i));
	}
	free(rig->workers);
	rig->workers = NULL;
}

void crew_assign(struct rig *rig, crew_job *job, void *context)
{
	for (unsigned int i = 1; i < rig->pollers; i++) {
		rig->workers[i].context = context;
		atomic_store_explicit(&rig->workers[i].job, job, memory_order_release);
	}
}

bool crew_busy(const struct rig *rig)
{
	/* Pairs with the release in work(). */
	for (unsigned int i = 1; i < rig->pollers; i++)
		if (atomic_load_explicit(&rig->workers[i].job, memory_order_acquire) != NULL)
			return true;
	return false;
}
