/* SPDX-License-Identifier: BSD-3-Clause */
/* Running an engine on a thread of its own. */
#include <numa.h>
#include <sched.h>

#include <rte_launch.h>
#include <rte_lcore.h>

#include "api/device.h"

void fer_service_opts_init(struct fer_service_opts *opts, size_t size)
{
	const struct fer_service_opts defaults = {.sleep_after_us = FER_NEVER_SLEEP};

	options_init(opts, size, &defaults, sizeof(defaults));
}

unsigned int fer_engine_index(const struct fer_engine *engine)
{
	return engine->index;
}

int fer_engine_numa_node(const struct fer_engine *engine)
{
	return engine->heap.socket;
}

static void warn_if_remote(const struct fer_engine *engine)
{
	/* libnuma fills a cache on first use, without a lock, and services start together. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&lock);

	const int node = numa_available() < 0 ? -1 : numa_node_of_cpu(sched_getcpu());

	pthread_mutex_unlock(&lock);
	if (node >= 0 && node != engine->heap.socket)
		LOG(WARNING,
		    "engine %u runs on NUMA node %d but its memory is on node %d, which is slower; "
		    "choose an lcore of node %d",
		    engine->index, node, engine->heap.socket, engine->heap.socket);
}

static int serve(void *arg)
{
	struct fer_engine *engine = arg;
	struct fer_link *link = engine->shared->link;
	const uint32_t sleep_after_us = engine->sleep_after_us;
	uint64_t sleep_at = TIME_NEVER;

	warn_if_remote(engine);
	while (engine->service == SERVICE_RUNNING) {
		if (engine_poll(engine) || sleep_after_us == FER_NEVER_SLEEP)
			sleep_at = TIME_NEVER;
		else if (sleep_at == TIME_NEVER)
			sleep_at = link->ops->now(link) + sleep_after_us * MICROSECONDS;
		else if (link->ops->now(link) >= sleep_at)
			fer_engine_wait(engine, UINT64_MAX);
	}
	engine_poll_last(engine);
	engine->service = SERVICE_NONE;
	return 0;
}

/* Needs the device's lock. */
static int claim(struct fer_engine *engine, unsigned int lcore,
		 const struct fer_service_opts *given)
{
	struct fer_service_opts opts;
	int error = OPTIONS_LOAD(fer_service_opts, &opts, given);

	if (error)
		return error;
	if (engine->service != SERVICE_NONE)
		return refuse(EBUSY, "engine %u has a service or a standby already", engine->index);
	if (opts.sleep_after_us != FER_NEVER_SLEEP && (error = fer_engine_fd(engine)) < 0)
		return error;
	engine->sleep_after_us = opts.sleep_after_us;
	engine->service_lcore = lcore;
	engine->service = SERVICE_RUNNING;
	return 0;
}

int fer_engine_start(struct fer_engine *engine, unsigned int lcore,
		     const struct fer_service_opts *opts)
{
	if (lcore >= RTE_MAX_LCORE || !rte_lcore_is_enabled(lcore) || lcore == rte_get_main_lcore())
		return refuse(EINVAL,
			      "lcore %u is not a worker; name more lcores with the EAL's -l",
			      lcore);
	dev_lock(engine_dev(engine));

	int error = claim(engine, lcore, opts);

	if (!error && rte_eal_remote_launch(serve, engine, lcore)) {
		engine->service = SERVICE_NONE;
		error = refuse(EBUSY, "lcore %u is running something else", lcore);
	}
	dev_unlock(engine_dev(engine));
	return error;
}

int fer_engine_run(struct fer_engine *engine, const struct fer_service_opts *opts)
{
	dev_lock(engine_dev(engine));

	int error = claim(engine, LCORE_ID_ANY, opts);

	dev_unlock(engine_dev(engine));
	return error ? error : serve(engine);
}

int fer_engine_stop(struct fer_engine *engine)
{
	int error = 0;

	dev_lock(engine_dev(engine));
	if (engine->service == SERVICE_RUNNING) {
		engine->service = SERVICE_STOPPING;
		doorbell_wake(&engine->transport.doorbell);
		while (engine->service != SERVICE_NONE)
			sched_yield();
		if (engine->service_lcore != LCORE_ID_ANY)
			rte_eal_wait_lcore(engine->service_lcore);
	} else {
		error = refuse(ESRCH, "engine %u has no service to stop", engine->index);
	}
	dev_unlock(engine_dev(engine));
	return error;
}
