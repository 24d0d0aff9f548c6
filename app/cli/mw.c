/* SPDX-License-Identifier: BSD-3-Clause */
/* mw: memory windows. */

#include "objects.h"

static void create(struct call *call)
{
	struct object *pd = arg_object(call, "pd", &pd_noun);
	enum fer_mw_type type = FER_MW_TYPE_1 + arg_choice(call, "type", 0);
	struct object *mw = object_new(call);

	if (mw == NULL)
		return;
	mw->domain = pd;
	put_number(mw->facts, "type", type);
	object_keep(call, mw, fer_mw_create(pd->pd, type, &mw->mw));
}

static void describe(struct object *mw, json_t *fields)
{
	put_number(fields, "addr", ((struct window *)mw)->base);
	put_number(fields, "size", ((struct window *)mw)->length);
	put_number(fields, "rkey", fer_mw_rkey(mw->mw));
}

static int release(struct shell *shell __rte_unused, struct object *mw)
{
	return fer_mw_destroy(mw->mw);
}

static const struct command commands[] = {
	{"create", "NAME pd=PD type=1|2", "Create one for 'post bind'", create},
	{"info", "MW", "Show one", run_info},
	{"destroy", "MW", "Destroy one, bound or not", run_destroy},
	{0},
};

const struct noun mw_noun = {
	.name = "mw",
	.summary = "memory windows",
	.commands = commands,
	.object_size = sizeof(struct window),
	.describe = describe,
	.release = release,
};
