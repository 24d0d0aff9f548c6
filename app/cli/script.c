/* SPDX-License-Identifier: BSD-3-Clause */
/* expect, fails, let, sleep, echo and quit: what scripts need besides RDMA. */

#include <stdlib.h>
#include <string.h>

#include "objects.h"

static json_t *previous_reply(struct call *call)
{
	call->aside = true;
	if (call->shell->last_reply == NULL)
		fail(call, "there is no reply yet to look at");
	return call->shell->last_reply;
}

static void expect(struct call *call)
{
	check_fields(call, previous_reply(call));
}

static void fails(struct call *call)
{
	char **words = zeroed(call->arg_count, sizeof(*words));
	struct call inner;

	for (size_t i = 0; i < call->arg_count; i++)
		words[i] = call->args[i].value;
	if (noun_find(arg(call, "COMMAND")) == call->noun) {
		fail(call, "'fails' cannot be applied to itself");
		free(words);
		return;
	}

	json_t *reply = run_words(call->shell, words, call->arg_count, &inner);

	/* A mistyped command would otherwise pass for the refusal that the script is after. */
	if (inner.mistyped)
		fail(call, "%s", field_text(reply, "error"));
	else if (!inner.failed)
		fail(call, "the command succeeded, but was expected to fail");
	else
		put_text(call->reply, "refusal", field_text(reply, "error"));
	call->aside = inner.aside;
	json_decref(reply);
	free(words);
}

static void let(struct call *call)
{
	const char *path = arg(call, "FIELD");
	uint64_t value = 0;

	if (!as_number(field_at(previous_reply(call), path), &value))
		fail(call, "the last reply has no whole number at '%s'", path);
	if (call->failed)
		return;

	struct object *old = object_find(call->shell, call->noun, first_name(call));

	if (old != NULL)
		object_destroy(call->shell, old);

	struct variable *variable = object_new(call);

	if (variable == NULL)
		return;
	variable->value = value;
	put_number(variable->object.facts, "value", value);
	object_keep(call, &variable->object, 0);
}

static void sleep_for(struct call *call)
{
	uint64_t deadline = deadline_after(call->shell, arg_duration(call, "SECONDS", 0));

	call->aside = true;
	while (keep_waiting(call, deadline))
		continue;
}

static void print_echo(json_t *reply, FILE *out)
{
	fprintf(out, "%s\n", field_text(reply, "text"));
}

static void echo(struct call *call)
{
	char *text = zeroed(SHELL_LINE_MAX + 1, 1), *end = text;

	for (size_t i = 0; i < call->arg_count; i++)
		end = stpcpy(stpcpy(end, i > 0 ? " " : ""), unquote(call->args[i].value));
	put_text(call->reply, "text", text);
	call->print = print_echo;
	call->aside = true;
	free(text);
}

static void quit(struct call *call)
{
	call->shell->quit = true;
}

const struct noun expect_noun =
	SOLE_COMMAND("expect", "CHECK...", "Fail unless the last reply passes", expect);
const struct noun fails_noun =
	SOLE_COMMAND("fails", "COMMAND...", "Run a command that must be refused", fails);
const struct noun sleep_noun =
	SOLE_COMMAND("sleep", "SECONDS", "Wait, while the device is polled", sleep_for);
const struct noun echo_noun = SOLE_COMMAND("echo", "[TEXT...]", "Reply with the text", echo);
const struct noun quit_noun = SOLE_COMMAND("quit", "", "Leave, as Ctrl-C and Ctrl-D do", quit);
const struct noun exit_noun = SOLE_COMMAND("exit", "", "The same as quit", quit);

static const struct command let_commands[] = {
	{NULL, "NAME FIELD", "Keep a number of the last reply, for use as $NAME", let},
	{0},
};

const struct noun let_noun = {
	.name = "let",
	.commands = let_commands,
	.object_size = sizeof(struct variable),
};
