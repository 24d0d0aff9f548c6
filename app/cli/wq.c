/* SPDX-License-Identifier: BSD-3-Clause */
/* wq: receive queues that stand alone. */

#include "objects.h"

static void create(struct call *call)
{
	struct object *pd = arg_object(call, "pd", &pd_noun);
	struct completion_queue *cq = arg_object(call, "cq", &cq_noun);
	struct fer_wq_opts opts;

	fer_wq_opts_init(&opts, sizeof(opts));
	opts.depth = arg_count(call, "depth", opts.depth);
	opts.max_sge = arg_u32(call, "sges", opts.max_sge);
	opts.state = arg_choice(call, "state", opts.state);
	if (cq == NULL || arg(call, "engine") != NULL)
		opts.engine = arg_engine(call, "engine");

	struct queue *wq = object_new(call);

	if (wq == NULL)
		return;
	if (cq != NULL) {
		opts.cq = cq->object.cq;
		put_text(wq->object.facts, "cq", cq->object.name);
	}
	opts.context = wq;
	wq->object.domain = pd;
	wq->recv_cq = cq;
	object_keep(call, &wq->object, fer_wq_create(pd->pd, &opts, &wq->object.wq));
}

static void describe(struct object *wq, json_t *fields)
{
	struct fer_wq_info info = {0};

	fer_wq_query(wq->wq, &info, sizeof(info));
	put_text(fields, "state", fer_wq_state_name(info.state));
	put_number(fields, "depth", info.depth);
	put_number(fields, "sges", info.max_sge);
	put_number(fields, "posted", info.posted);
	put_number(fields, "low_water", info.low_water);
	put_number(fields, "users", info.users);
}

static int release(struct shell *shell, struct object *wq)
{
	int err = fer_wq_destroy(wq->wq);

	if (err == 0)
		cqs_forget(shell, wq);
	return err;
}

static void set_state(struct call *call)
{
	struct object *wq = subject(call);
	enum fer_wq_state state = arg_choice(call, "state", FER_WQ_READY);

	if (call->failed || (state == FER_WQ_RESET && !traffic_stopped(call)))
		return;
	if (library_ok(call, fer_wq_set_state(wq->wq, state)) && state == FER_WQ_RESET)
		cqs_forget(call->shell, wq);
}

static void arm(struct call *call)
{
	struct object *wq = subject(call);
	uint32_t mark = arg_u32(call, "low-water", 0);

	if (!call->failed)
		library_ok(call, fer_wq_arm_low_water(wq->wq, mark));
}

static const struct command commands[] = {
	{"create", "NAME pd=PD [cq=CQ] [depth=N] [sges=N] [state=reset|ready] [engine=N]",
	 "Create one, left ready. Without a CQ it is a verbs SRQ", create},
	{"state", "WQ reset|ready|error", "Move it to another state", set_state},
	{"arm", "WQ low-water=N", "Ask for one event when fewer receives remain", arm},
	{"info", "WQ", "Show one", run_info},
	{"destroy", "WQ", "Destroy one that nothing uses", run_destroy_queue},
	{0},
};

const struct noun wq_noun = {
	.name = "wq",
	.summary = "work queues: receive queues that QPs share",
	.commands = commands,
	.object_size = sizeof(struct queue),
	.describe = describe,
	.release = release,
};
