/* SPDX-License-Identifier: BSD-3-Clause */
/* Waiting for polls in progress. */
#include "mem/grace.h"

#include <pthread.h>
#include <sched.h>

#include <rte_pause.h>

enum {
	SPINS_BEFORE_YIELD = 512
};

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, grace) registry;

bool grace_over(const struct grace *grace, uint64_t token, const struct grace_reader *self)
{
	for (unsigned int i = 0; i < grace->count; i++)
		if (grace->readers[i] != self && !grace_reader_past(grace->readers[i], token))
			return false;
	return true;
}

void grace_relax(unsigned int spins)
{
	/* A poll that lasts longer has been preempted, perhaps by us. */
	if (spins < SPINS_BEFORE_YIELD)
		rte_pause();
	else
		sched_yield();
}

void grace_wait_reader(struct grace_reader *reader, uint64_t token)
{
	for (unsigned int spins = 0; !grace_reader_past(reader, token); spins++)
		grace_relax(spins);
}

void grace_wait(const struct grace *grace, uint64_t token)
{
	for (unsigned int i = 0; i < grace->count; i++)
		grace_wait_reader(grace->readers[i], token);
}

void grace_register(struct grace *grace)
{
	pthread_mutex_lock(&registry_lock);
	LIST_INSERT_HEAD(&registry, grace, entry);
	pthread_mutex_unlock(&registry_lock);
}

void grace_unregister(struct grace *grace)
{
	pthread_mutex_lock(&registry_lock);
	LIST_REMOVE(grace, entry);
	pthread_mutex_unlock(&registry_lock);
}

void grace_wait_everywhere(void)
{
	struct grace *grace;

	pthread_mutex_lock(&registry_lock);
	LIST_FOREACH(grace, &registry, entry)
		grace_wait(grace, grace_start(grace));
	pthread_mutex_unlock(&registry_lock);
}
