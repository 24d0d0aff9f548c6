/* SPDX-License-Identifier: BSD-3-Clause */
/* ah: address handles. */

#include "objects.h"

static void arg_sender(struct call *call, struct fer_path *path)
{
	struct range grh = parse_range(call, arg(call, "grh"));

	if (arg(call, "peer") != NULL)
		mistyped(call, "give peer= or grh=, not both");
	if (grh.length < FER_GRH_SIZE)
		fail(call, "grh: the range is shorter than %d bytes", FER_GRH_SIZE);
	if (!call->failed)
		library_ok(call, fer_path_from_grh(grh.start, path));
}

static void create(struct call *call)
{
	struct object *pd = arg_object(call, "pd", &pd_noun);
	struct fer_path path = {0};

	arg_peer(call, &path);
	if (arg(call, "grh") != NULL)
		arg_sender(call, &path);

	struct object *ah = object_new(call);

	if (ah == NULL)
		return;
	ah->domain = pd;
	put_ip(ah->facts, "peer", &path.peer);
	object_keep(call, ah, fer_ah_create(pd->pd, &path, &ah->ah));
}

static int release(struct shell *shell __rte_unused, struct object *ah)
{
	return fer_ah_destroy(ah->ah);
}

static const struct command commands[] = {
	{"create", "NAME pd=PD [peer=ADDRESS] [grh=RANGE] " PATH_USAGE,
	 "Create one to a peer, to the sender of a datagram, or to this device", create},
	{"info", "AH", "Show one", run_info},
	{"destroy", "AH", "Destroy one", run_destroy},
	{0},
};

const struct noun ah_noun = {
	.name = "ah",
	.summary = "address handles, for UD sends",
	.commands = commands,
	.object_size = sizeof(struct object),
	.release = release,
};
