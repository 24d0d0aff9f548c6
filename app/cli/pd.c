/* SPDX-License-Identifier: BSD-3-Clause */
/* pd: protection domains. */

#include "objects.h"

static void create(struct call *call)
{
	bool privileged = arg(call, "privileged") != NULL;
	bool unsafe = arg(call, "unsafe-global-rkey") != NULL;

	/* These keys can overwrite the DPDK heap's own records. */
	if (privileged || unsafe)
		unconfined(call);

	struct object *pd = object_new(call);
	uint32_t flags =
		(privileged ? FER_PD_PRIVILEGED : 0) | (unsafe ? FER_PD_UNSAFE_GLOBAL_RKEY : 0);

	if (pd == NULL)
		return;
	put_bool(pd->facts, "privileged", privileged);
	put_bool(pd->facts, "unsafe_global_rkey", unsafe);
	object_keep(call, pd, fer_pd_create(call->dev, flags, &pd->pd));
}

static void describe(struct object *pd, json_t *fields)
{
	if (fer_pd_local_dma_lkey(pd->pd) != FER_KEY_INVALID)
		put_number(fields, "local_dma_lkey", fer_pd_local_dma_lkey(pd->pd));
}

static int release(struct shell *shell __rte_unused, struct object *pd)
{
	return fer_pd_destroy(pd->pd);
}

static const struct command commands[] = {
	{"create", "NAME [privileged] [unsafe-global-rkey]",
	 "Create one. Privilege allows the local DMA key; the unsafe flag, rkey 0", create},
	{"info", "PD", "Show one", run_info},
	{"destroy", "PD", "Destroy one that has no objects", run_destroy},
	{0},
};

const struct noun pd_noun = {
	.name = "pd",
	.summary = "protection domains",
	.commands = commands,
	.object_size = sizeof(struct object),
	.describe = describe,
	.release = release,
};
