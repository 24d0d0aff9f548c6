/* SPDX-License-Identifier: BSD-3-Clause */
/* event: asynchronous events, and the inboxes in which any events wait for a command. */

#include <string.h>
#include <strings.h>

#include "objects.h"

void events_forget(json_t *inbox, const struct object *object)
{
	for (size_t i = json_array_size(inbox); i-- > 0;)
		if (strcmp(field_text(json_array_get(inbox, i), object->noun->name),
			   object->name) == 0)
			json_array_remove(inbox, i);
}

void inbox_poll(struct call *call, json_t *inbox, inbox_fetch_fn *fetch, void *source)
{
	size_t least = arg_u32(call, "count", 1), most = arg(call, "count") ? least : SIZE_MAX;
	uint64_t deadline = arg_deadline(call);
	json_t *events = put_list(call->reply, "events");

	if (call->failed)
		return;
	do {
		fetch(call->shell, source);
		while (json_array_size(events) < most && json_array_size(inbox) > 0) {
			json_array_append(events, json_array_get(inbox, 0));
			json_array_remove(inbox, 0);
		}
	} while (json_array_size(events) < least && keep_waiting(call, deadline));
}

void inbox_expect(struct call *call, json_t *inbox, inbox_fetch_fn *fetch, void *source)
{
	uint64_t deadline = arg_deadline(call);
	const char *type = first_name(call);
	json_t *event, *nearest = NULL;
	size_t index;

	do {
		fetch(call->shell, source);
		json_array_foreach(inbox, index, event) {
			if (strcasecmp(field_text(event, "type"), type) != 0)
				continue;
			nearest = event;
			if (fields_pass(call, event)) {
				json_object_update(call->reply, event);
				json_array_remove(inbox, index);
				return;
			}
		}
	} while (keep_waiting(call, deadline));
	if (nearest != NULL)
		check_fields(call, nearest);
	if (json_array_size(inbox) > 0)
		fail(call, "no '%s' event came; the oldest that did is '%s'", type,
		     field_text(json_array_get(inbox, 0), "type"));
	fail(call, "no '%s' event came", type);
}

static void fetch(struct shell *shell, void *source __rte_unused)
{
	struct fer_event event;

	while (fer_dev_poll_events(shell->opts.dev, &event, 1) > 0) {
		struct object *object = event.qp ? object_by_handle(shell, event.qp) : NULL;
		json_t *fields = append_fields(shell->events);

		put_text(fields, "type", fer_event_name(event.type));
		if (object != NULL)
			put_text(fields, object->noun->name, object->name);
		if (event.qpn != 0)
			put_number(fields, "qpn", event.qpn);
	}
}

static void poll_events(struct call *call)
{
	inbox_poll(call, call->shell->events, fetch, NULL);
}

static void expect(struct call *call)
{
	inbox_expect(call, call->shell->events, fetch, NULL);
}

static const struct command commands[] = {
	{"poll", "[count=N] [timeout-ms=N]",
	 "Take up to count events, or all that come with the first", poll_events},
	{"expect", "TYPE [CHECK...] [timeout-ms=N]",
	 "Take the oldest that matches, and fail if none comes", expect},
	{0},
};

const struct noun event_noun = {
	.name = "event",
	.summary = "asynchronous events",
	.commands = commands,
};
