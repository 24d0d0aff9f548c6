/* SPDX-License-Identifier: BSD-3-Clause */
/* cq: completion queues. */

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/eventfd.h>

#include <rte_bitops.h>

#include "objects.h"

static void create(struct call *call)
{
	struct fer_engine *engine = arg_engine(call, "engine");
	struct fer_cq_opts opts;

	fer_cq_opts_init(&opts, sizeof(opts));
	opts.depth = arg_count(call, "depth", opts.depth);

	struct completion_queue *cq = object_new(call);

	if (cq == NULL)
		return;
	opts.context = cq;
	cq->engine = fer_engine_index(engine);
	object_keep(call, &cq->object, fer_cq_create(engine, &opts, &cq->object.cq));
}

static void describe(struct object *cq, json_t *fields)
{
	put_number(fields, "depth", fer_cq_depth(cq->cq));
	put_number(fields, "engine", ((struct completion_queue *)cq)->engine);
}

static int release(struct shell *shell __rte_unused, struct object *object)
{
	struct completion_queue *cq = (struct completion_queue *)object;
	int err = fer_cq_destroy(object->cq);

	if (err < 0)
		return err;
	if (cq->listed)
		LIST_REMOVE(cq, entry);
	free(cq->held);
	return 0;
}

static void describe_completion(const struct fer_wc *wc, json_t *fields)
{
	const struct object *queue = wc->context;

	put_text(fields, "status", fer_status_name(wc->status));
	put_number(fields, "len", wc->length);
	put_number(fields, "qpn", wc->qpn);
	put_text(fields, queue->noun->name, queue->name);
	put_text(fields, "op", fer_op_name(wc->op));
	put_number(fields, "id", wc->id);
	if (wc->flags & FER_WC_IMM)
		put_number(fields, "imm", wc->imm);
	if (wc->flags & FER_WC_INVALIDATED)
		put_number(fields, "invalidated_key", wc->invalidated_key);
	if (wc->flags & FER_WC_GRH)
		put_number(fields, "source_qpn", wc->source_qpn);
	if (wc->flags & FER_WC_SOLICITED)
		put_bool(fields, "solicited", true);
	if (fer_status_is_bad_block(wc->status)) {
		put_number(fields, "bad_key", wc->bad_key);
		put_number(fields, "bad_offset", wc->bad_offset);
		put_number(fields, "expected", wc->expected);
		put_number(fields, "actual", wc->actual);
	} else if (wc->hash != 0) {
		put_number(fields, "hash", wc->hash);
	}
}

void cq_hold(struct completion_queue *cq, const struct fer_wc *wc)
{
	if (rte_is_power_of_2(cq->held_count + 1))
		cq->held = need(reallocarray(cq->held, 2 * cq->held_count + 1, sizeof(*wc)));
	cq->held[cq->held_count++] = *wc;
}

void cq_reclaim(struct shell *shell, struct completion_queue *cq)
{
	if (cq->held_count > 0 && !cq->listed) {
		LIST_INSERT_HEAD(&shell->holders, cq, entry);
		cq->listed = true;
	}
}

void cqs_forget(struct shell *shell, const struct object *queue)
{
	struct completion_queue *cq;

	LIST_FOREACH(cq, &shell->holders, entry) {
		size_t kept = 0;

		for (size_t i = cq->held_next; i < cq->held_count; i++)
			if (cq->held[i].context != queue)
				cq->held[kept++] = cq->held[i];
		cq->held_next = 0;
		cq->held_count = kept;
	}
}

/* Returns as fer_cq_poll() does. */
static int reap(struct completion_queue *cq, struct fer_wc *wc)
{
	if (cq->held_next == cq->held_count)
		return fer_cq_poll(cq->object.cq, wc, 1);
	*wc = cq->held[cq->held_next++];
	return 1;
}

static void collect(struct call *call, json_t *list, size_t least, size_t most)
{
	struct completion_queue *cq = subject(call);
	uint64_t deadline = arg_deadline(call);
	struct fer_wc wc;
	int count = 0;

	if (cq == NULL || !available(call, &cq->object))
		return;
	do {
		while (json_array_size(list) < most && (count = reap(cq, &wc)) > 0)
			describe_completion(&wc, append_fields(list));
	} while (count == 0 && json_array_size(list) < least && keep_waiting(call, deadline));
}

static void poll_cq(struct call *call)
{
	size_t count = arg_u32(call, "count", 1);

	collect(call, put_list(call->reply, "completions"), count,
		arg(call, "count") != NULL ? count : SIZE_MAX);
}

static bool checks_status(const struct call *call)
{
	size_t index = 0;

	for (const char *check; (check = arg_next(call, "CHECK", &index)) != NULL;)
		if (strncasecmp(check, "status", strlen("status")) == 0)
			return true;
	return false;
}

static void expect(struct call *call)
{
	json_t *list = need(json_array());

	collect(call, list, 1, 1);

	json_t *completion = json_array_get(list, 0);

	if (completion == NULL) {
		fail(call, "no completion came to cq '%s'", first_name(call));
	} else {
		json_object_update(call->reply, completion);
		if (!checks_status(call) &&
		    strcmp(field_text(completion, "status"), "success") != 0)
			fail(call, "expected status=success, but status is %s",
			     field_text(completion, "status"));
		check_fields(call, completion);
	}
	json_decref(list);
}

static void resize(struct call *call)
{
	struct object *cq = subject(call);
	uint32_t depth = arg_count(call, "depth", 0);

	if (available(call, cq) && library_ok(call, fer_cq_resize(cq->cq, depth)))
		object_describe(cq, call->reply);
}

static void arm(struct call *call)
{
	struct object *cq = subject(call);

	if (available(call, cq) && library_ok(call, fer_cq_fd(cq->cq)))
		library_ok(call, fer_cq_arm(cq->cq, arg(call, "solicited") != NULL));
}

static void wait_for_notification(struct call *call)
{
	struct object *cq = subject(call);
	uint64_t deadline = arg_deadline(call);
	int fd = call->failed ? -1 : fer_cq_fd(cq->cq);
	eventfd_t count = 0;

	if (!library_ok(call, fd))
		return;
	while (eventfd_read(fd, &count) != 0 && keep_waiting(call, deadline))
		continue;
	put_number(call->reply, "notifications", count);
}

static const struct command commands[] = {
	{"create", "NAME [depth=N] [engine=N]", "Create one", create},
	{"poll", "CQ [count=N] [timeout-ms=N]",
	 "Reap up to count completions, or all that come with the first", poll_cq},
	{"expect", "CQ [CHECK...] [timeout-ms=N]",
	 "Reap one, and fail unless it passes; by default, status=success", expect},
	{"resize", "CQ depth=N", "Change its depth", resize},
	{"arm", "CQ [solicited]", "Ask for one notification", arm},
	{"wait", "CQ [timeout-ms=N]", "Wait for notifications, and count them",
	 wait_for_notification},
	{"info", "CQ", "Show one", run_info},
	{"destroy", "CQ", "Destroy one that no queue uses", run_destroy},
	{0},
};

const struct noun cq_noun = {
	.name = "cq",
	.summary = "completion queues",
	.commands = commands,
	.object_size = sizeof(struct completion_queue),
	.describe = describe,
	.release = release,
};
