/* SPDX-License-Identifier: BSD-3-Clause */
/* engine: who polls each engine. */

#include <rte_launch.h>
#include <rte_lcore.h>

#include "objects.h"

unsigned int idle_lcore(struct call *call)
{
	unsigned int lcore;

	if (!unconfined(call))
		return RTE_MAX_LCORE;
	RTE_LCORE_FOREACH_WORKER(lcore)
		if (rte_eal_get_lcore_state(lcore) == WAIT)
			return lcore;
	fail(call, "no worker lcore is free; give the EAL more, as in '-l 0-%u'",
	     rte_lcore_count());
	return RTE_MAX_LCORE;
}

static void list(struct call *call)
{
	static const char *const pollers[] = {"shell", "service", "traffic"};
	json_t *engines = put_list(call->reply, "engines");

	for (unsigned int i = 0; i < call->shell->engine_count; i++) {
		const struct engine *engine = &call->shell->engines[i];
		json_t *fields = append_fields(engines);

		put_number(fields, "engine", fer_engine_index(engine->handle));
		put_text(fields, "polled_by", pollers[engine->poller]);
		if (engine->poller != POLLER_SHELL)
			put_number(fields, "lcore", engine->lcore);
		json_object_set_new(fields, "numa_node",
				    json_integer(fer_engine_numa_node(engine->handle)));
	}
}

static struct engine *chosen_engine(struct call *call)
{
	traffic_stopped(call);
	return &call->shell->engines[fer_engine_index(arg_engine(call, "N"))];
}

static void start(struct call *call)
{
	struct engine *engine = chosen_engine(call);
	struct fer_service_opts opts;

	if (engine->poller != POLLER_SHELL)
		fail(call, "that engine is a service already");

	unsigned int lcore = arg(call, "lcore") ? arg_number(call, "lcore", 0, RTE_MAX_LCORE - 1)
						: idle_lcore(call);

	fer_service_opts_init(&opts, sizeof(opts));
	opts.sleep_after_us = arg_u32(call, "sleep-after-us", opts.sleep_after_us);
	if (!unconfined(call) || !library_ok(call, fer_engine_start(engine->handle, lcore, &opts)))
		return;
	engine->poller = POLLER_SERVICE;
	engine->lcore = lcore;
	put_number(call->reply, "lcore", lcore);
}

static int stop_service(struct engine *engine)
{
	int err = fer_engine_stop(engine->handle);

	if (err == 0)
		engine->poller = POLLER_SHELL;
	return err;
}

static void stop(struct call *call)
{
	struct engine *engine = chosen_engine(call);

	if (!call->failed)
		library_ok(call, stop_service(engine));
}

void services_stop(struct shell *shell)
{
	for (unsigned int i = 0; i < shell->engine_count; i++)
		if (shell->engines[i].poller == POLLER_SERVICE)
			stop_service(&shell->engines[i]);
}

static const struct command commands[] = {
	{"list", "", "Show who polls each engine", list},
	{"start", "[N] [lcore=N] [sleep-after-us=N]",
	 "Run an engine as a service on a worker lcore", start},
	{"stop", "[N]", "Let the shell poll it again", stop},
	{0},
};

const struct noun engine_noun = {
	.name = "engine",
	.summary = "engines, and the lcores that poll them",
	.commands = commands,
};
