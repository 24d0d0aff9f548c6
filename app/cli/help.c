/* SPDX-License-Identifier: BSD-3-Clause */
/* help: the command table, shown. */

#include <string.h>

#include "objects.h"

#define COLUMNS 80

static void print_wrapped(const char *text, int first_indent, int indent, FILE *out)
{
	int column = fprintf(out, "%*s", first_indent, "");

	for (bool first = true; *text != '\0'; first = false) {
		int length = (int)strcspn(text, " ");

		if (!first && column + 1 + length >= COLUMNS)
			column = fprintf(out, "\n%*s", indent, "") - 1;
		else if (!first)
			column += fprintf(out, " ");
		column += fprintf(out, "%.*s", length, text);
		text += length + strspn(text + length, " ");
	}
	fputc('\n', out);
}

static void print_help(json_t *reply, FILE *out)
{
	json_t *item;
	size_t index;

	json_array_foreach(json_object_get(reply, "topics"), index, item)
		fprintf(out, "  %-10s %s\n", field_text(item, "name"), field_text(item, "summary"));
	if (json_object_get(reply, "topics") != NULL)
		fputs("Try 'help qp' or 'help qp connect'. Tab completes commands and names.\n",
		      out);
	json_array_foreach(json_object_get(reply, "commands"), index, item) {
		print_wrapped(field_text(item, "usage"), 0, 8, out);
		print_wrapped(field_text(item, "summary"), 4, 4, out);
	}
	json_array_foreach(json_object_get(reply, "terms"), index, item) {
		fprintf(out, "%s%s:\n", index == 0 ? "\n" : "", field_text(item, "name"));
		print_wrapped(field_text(item, "meaning"), 4, 4, out);
	}
}

static void list_topics(struct call *call)
{
	json_t *topics = put_list(call->reply, "topics");

	for (const struct noun *const *each = nouns; *each != NULL; each++) {
		const struct noun *noun = *each;
		json_t *topic = append_fields(topics);

		put_text(topic, "name", noun->name);
		put_text(topic, "summary", noun->summary ? noun->summary : noun->commands->summary);
	}
}

static void describe_command(const struct noun *noun, const struct command *command, json_t *fields)
{
	json_object_set_new(fields, "usage",
			    json_sprintf("%s%s%s%s%s", noun->name, command->verb ? " " : "",
					 command->verb ? command->verb : "",
					 *command->usage ? " " : "", command->usage));
	put_text(fields, "summary", command->summary);
}

static bool mentions(json_t *commands, const char *term)
{
	json_t *command;
	size_t index;

	json_array_foreach(commands, index, command)
		if (strstr(field_text(command, "usage"), term) != NULL)
			return true;
	return false;
}

static void explain(json_t *terms, const char *name, const char *meaning)
{
	json_t *term = append_fields(terms);

	put_text(term, "name", name);
	put_text(term, "meaning", meaning);
}

static void explain_terms(struct call *call, json_t *commands)
{
	json_t *terms = put_list(call->reply, "terms");
	bool takes_keys = mentions(commands, "SGE") || mentions(commands, "REMOTE");
	char kinds[256] = "", *end = kinds;

	for (const struct term *term = glossary; term->name != NULL; term++)
		if (mentions(commands, term->name) ||
		    (takes_keys && strcmp(term->name, "KEY") == 0))
			explain(terms, term->name, term->meaning);
	if (!mentions(commands, "KIND"))
		return;
	for (const struct noun *const *noun = nouns; *noun != NULL; noun++)
		if (can_show(*noun))
			end = stpcpy(stpcpy(end, end > kinds ? ", " : ""), (*noun)->name);
	explain(terms, "KIND", kinds);
}

static void help(struct call *call)
{
	const char *word = arg(call, "COMMAND"), *verb = arg(call, "VERB");
	const struct noun *noun = word != NULL ? noun_find(word) : NULL;
	const struct command *only = noun != NULL ? command_find(noun, verb) : NULL;

	call->print = print_help;
	call->aside = true;
	if (word == NULL) {
		list_topics(call);
	} else if (noun == NULL || (verb != NULL && only == NULL)) {
		mistyped(call, "unknown command '%s%s%s'; 'help' lists them", word, verb ? " " : "",
			 verb ? verb : "");
	} else {
		json_t *commands = put_list(call->reply, "commands");

		for (const struct command *command = noun->commands; command->run; command++)
			if (only == NULL || command == only)
				describe_command(noun, command, append_fields(commands));
		explain_terms(call, commands);
	}
}

const struct noun help_noun =
	SOLE_COMMAND("help", "[COMMAND] [VERB]", "Explain the commands", help);
