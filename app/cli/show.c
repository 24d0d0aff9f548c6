/* SPDX-License-Identifier: BSD-3-Clause */
/* show and counters: what exists, and what has happened to it. */

#include <stdlib.h>
#include <string.h>

#include "objects.h"

static json_t *list_objects(struct call *call, const struct noun *noun, const char *key)
{
	json_t *list = put_list(call->reply, key);
	struct object *object;

	OBJECT_FOREACH(object, call->shell, noun)
		object_describe(object, append_fields(list));
	return list;
}

static void show_kind(struct call *call, const struct noun *noun, bool even_if_empty)
{
	char key[32];

	snprintf(key, sizeof(key), "%ss", noun == &let_noun ? "variable" : noun->name);
	if (json_array_size(list_objects(call, noun, key)) == 0 && !even_if_empty)
		json_object_del(call->reply, key);
}

/* The command that lists what a noun without named objects stands for. */
static const struct command *lister(const struct noun *noun)
{
	const struct command *command = command_find(noun, noun == &dev_noun ? "info" : "list");

	return command != NULL && command->verb != NULL ? command : NULL;
}

bool can_show(const struct noun *noun)
{
	return noun->object_size > 0 || lister(noun) != NULL;
}

/* "qp" and "qps", "address" and "addresses" are all the same. */
static const struct noun *find_kind(const char *word)
{
	char singular[32];

	for (int cut = 0; cut <= 2 && cut < (int)strlen(word); cut++) {
		const char *ending = word + strlen(word) - cut;

		snprintf(singular, sizeof(singular), "%.*s", (int)(ending - word), word);

		const struct noun *noun = noun_find(singular);

		if (noun != NULL && can_show(noun) && strcasecmp(ending, &"es"[2 - cut]) == 0)
			return noun;
	}
	return NULL;
}

static void show(struct call *call)
{
	const char *word = arg(call, "KIND");

	if (word == NULL) {
		for (const struct noun *const *noun = nouns; *noun != NULL; noun++)
			if ((*noun)->object_size > 0)
				show_kind(call, *noun, false);
		return;
	}

	const struct noun *noun = find_kind(word);

	if (noun == NULL)
		mistyped(call, "'%s' is not a kind of object; 'help show' lists them", word);
	else if (noun->object_size > 0)
		show_kind(call, noun, true);
	else
		lister(noun)->run(call);
}

/* People want to see what moved; scripts, every counter. */
static void print_counters(json_t *reply, FILE *out)
{
	bool any = false;
	const char *name;
	json_t *value;

	json_object_foreach(reply, name, value) {
		if (json_integer_value(value) != 0) {
			fprintf(out, "%-24s%lld\n", name, json_integer_value(value));
			any = true;
		}
	}
	if (!any)
		fputs("every counter is 0\n", out);
}

static void counters(struct call *call)
{
	struct object *qp = arg_object(call, "qp", &qp_noun);
	struct fer_engine *engine = arg(call, "engine") ? arg_engine(call, "engine") : NULL;
	unsigned int max = fer_counter_count();

	if (qp != NULL && engine != NULL)
		mistyped(call, "give qp= or engine=, not both");
	if (call->failed)
		return;

	uint64_t *values = zeroed(max, sizeof(*values));
	int count = qp != NULL	     ? fer_qp_counters(qp->qp, values, max)
		    : engine != NULL ? fer_engine_counters(engine, values, max)
				     : fer_dev_counters(call->dev, values, max);

	library_ok(call, count);
	for (int i = 0; i < count; i++)
		put_number(call->reply, fer_counter_name(i), values[i]);
	call->print = print_counters;
	free(values);
}

const struct noun show_noun =
	SOLE_COMMAND("show", "[KIND]", "List the objects of one kind, or of all", show);
const struct noun counters_noun =
	SOLE_COMMAND("counters", "[qp=QP] [engine=N]",
		     "Show the counters of the device, a QP or an engine", counters);
