/* SPDX-License-Identifier: BSD-3-Clause */
/* rping: the protocol of Linux's rping, in both roles. */

#include "objects.h"
#include "support/rping.h"

#define DEFAULT_PINGS 10

struct ping {
	struct object object;
	LIST_ENTRY(ping) entry;
	struct rping *machine;
	enum rping_state state;
};

static void note_end(void *arg, const struct fer_ip *peer, const char *error)
{
	struct ping *ping = arg;

	put_ip(ping->object.facts, "last_peer", peer);
	if (error != NULL)
		put_text(ping->object.facts, "last_error", error);
}

static void step(struct ping *ping)
{
	if (ping->state == RPING_RUNNING)
		ping->state = rping_step(ping->machine);
}

/* A step may post, and the next poll counts that as work. */
void pings_serve(struct shell *shell)
{
	struct ping *ping;

	LIST_FOREACH(ping, &shell->pings, entry)
		step(ping);
}

static void serve(struct call *call)
{
	struct rping_opts opts = {
		.server = true,
		.persistent = arg(call, "once") == NULL,
		.port = arg_number(call, "port", RPING_PORT, UINT16_MAX),
		.on_end = note_end,
	};

	arg_ip(call, "address", &opts.ip);

	struct ping *ping = object_new(call);

	if (ping == NULL)
		return;
	opts.arg = ping;
	ping->machine = need(rping_create(call->dev, &opts));
	ping->state = RPING_RUNNING;
	put_number(ping->object.facts, "port", opts.port);
	LIST_INSERT_HEAD(&call->shell->pings, ping, entry);
	object_insert(call->shell, &ping->object);
	step(ping);
	if (ping->state == RPING_FAILED) {
		fail(call, "%s", rping_error(ping->machine));
		object_destroy(call->shell, &ping->object);
	} else {
		object_describe(&ping->object, call->reply);
	}
}

static void describe(struct object *object, json_t *fields)
{
	static const char *const states[] = {
		[RPING_RUNNING] = "running",
		[RPING_DONE] = "done",
		[RPING_FAILED] = "failed",
	};
	const struct ping *ping = (const struct ping *)object;

	put_text(fields, "state", states[ping->state]);
	put_number(fields, "pings", rping_count(ping->machine));
}

static int release(struct shell *shell __rte_unused, struct object *object)
{
	struct ping *ping = (struct ping *)object;

	LIST_REMOVE(ping, entry);
	rping_destroy(ping->machine);
	return 0;
}

static void run_client(struct call *call)
{
	uint64_t timeout = arg_duration(call, "timeout-ms", 30 * NS_PER_SECOND), seen = 0;
	struct rping_opts opts = {
		.validate = true,
		.port = arg_number(call, "port", RPING_PORT, UINT16_MAX),
		.size = arg_number(call, "size", RPING_DEFAULT_SIZE, RPING_MAX_SIZE),
		.count = arg_count(call, "count", DEFAULT_PINGS),
	};
	struct fer_path path = {0};

	arg_peer(call, &path);
	if (opts.count == 0)
		fail(call, "count: it must be at least 1");
	if (call->failed)
		return;
	opts.ip = path.peer;
	opts.source = path.source;

	uint64_t start = now_ns(), deadline = deadline_after(call->shell, timeout);
	struct ping ping = {.machine = need(rping_create(call->dev, &opts)),
			    .state = RPING_RUNNING};

	LIST_INSERT_HEAD(&call->shell->pings, &ping, entry);
	while (ping.state == RPING_RUNNING && keep_waiting(call, deadline)) {
		if (rping_count(ping.machine) != seen)
			deadline = deadline_after(call->shell, timeout);
		seen = rping_count(ping.machine);
	}
	if (ping.state == RPING_FAILED)
		fail(call, "%s", rping_error(ping.machine));
	else if (ping.state == RPING_RUNNING)
		fail(call, "the server did not answer within timeout-ms");
	put_number(call->reply, "pings", rping_count(ping.machine));
	put_real(call->reply, "seconds", (double)(now_ns() - start) / NS_PER_SECOND);
	release(call->shell, &ping.object);
}

static const struct command commands[] = {
	{"serve", "NAME [port=N] [address=ADDRESS] [once]", "Answer clients in the background",
	 serve},
	{"run", "[peer=ADDRESS] [port=N] [count=N] [size=N] [source=ADDRESS] [timeout-ms=N]",
	 "Ping a server, and validate what comes back", run_client},
	{"info", "RPING", "Show how many pings a server has answered", run_info},
	{"destroy", "RPING", "Stop a server", run_destroy},
	{0},
};

const struct noun rping_noun = {
	.name = "rping",
	.summary = "the protocol of Linux's rping",
	.commands = commands,
	.object_size = sizeof(struct ping),
	.describe = describe,
	.release = release,
};
