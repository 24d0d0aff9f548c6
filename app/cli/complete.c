/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion, worked out from the usages in the command table. */

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "objects.h"

struct completer {
	struct shell *shell;
	const char *typed; /* The part of the last word that a completion replaces. */
	shell_offer_fn *offer;
	void *arg;
};

static void propose(const struct completer *completer, const char *word, const char *ending)
{
	size_t typed = strlen(completer->typed);

	if (strncasecmp(word, completer->typed, typed) != 0)
		return;

	char *completion = zeroed(strlen(word) + strlen(ending) + 1, 1);

	stpcpy(stpcpy(completion, word), ending);
	completer->offer(completion, typed, completer->arg);
	free(completion);
}

static void propose_nouns(const struct completer *completer, bool kinds_only)
{
	for (const struct noun *const *noun = nouns; *noun != NULL; noun++)
		if (!kinds_only || can_show(*noun))
			propose(completer, (*noun)->name, " ");
}

static void propose_verbs(const struct completer *completer, const struct noun *noun)
{
	for (const struct command *command = noun->commands; command->verb != NULL; command++)
		propose(completer, command->verb, " ");
}

/* A hint lists literal words and the upper-case names of kinds of object. */
static void propose_values(const struct completer *completer, const char *hint)
{
	const char *ending = strchr(hint, ',') != NULL ? "" : " ";

	if (strcmp(hint, "KIND") == 0)
		propose_nouns(completer, true);
	for (const struct term *term = glossary; term->name != NULL; term++) {
		if (strcmp(term->name, hint) == 0 && term->completes_as != NULL) {
			hint = term->completes_as;
			ending = "";
		}
	}

	char *copy = need(strdup(hint)), *rest = copy, *choice;

	while ((choice = strsep(&rest, "|,")) != NULL) {
		const struct noun *noun = noun_find(choice);
		struct object *object;

		if (!isupper((unsigned char)choice[0]))
			propose(completer, choice, ending);
		else if (noun != NULL)
			OBJECT_FOREACH(object, completer->shell, noun)
				propose(completer, object->name, ending);
	}
	free(copy);
}

static bool is_for(const struct param *param, const char *word)
{
	size_t length = strlen(param->key);

	return param->form != PARAM_POSITIONAL && strncasecmp(word, param->key, length) == 0 &&
	       word[length] == (param->form == PARAM_OPTION ? '=' : '\0');
}

static bool was_given(const struct param *param, char **words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (is_for(param, words[i]))
			return true;
	return false;
}

static void propose_arguments(struct completer *completer, const char *usage, char **words,
			      size_t count)
{
	struct param params[MAX_PARAMS];
	unsigned int param_count = usage_parse(usage, params);
	const char *word = completer->typed;

	if (count < param_count && params[count].form == PARAM_POSITIONAL &&
	    !params[count].repeats) {
		propose_values(completer, params[count].hint);
		if (!params[count].optional)
			return;
	}
	for (const struct param *param = params; param < params + param_count; param++) {
		if (param->form == PARAM_OPTION && is_for(param, word)) {
			completer->typed = word + strlen(word);
			while (strchr("=,:", completer->typed[-1]) == NULL)
				completer->typed--;
			propose_values(completer, param->hint);
			completer->typed = word;
		} else if (param->form != PARAM_POSITIONAL &&
			   (param->repeats || !was_given(param, words, count))) {
			propose(completer, param->key, param->form == PARAM_OPTION ? "=" : " ");
		}
	}
}

/* `words` are those before the one being typed. */
static void propose_next(struct completer *completer, char **words, size_t count)
{
	bool helping = count > 0 && noun_find(words[0]) == &help_noun;

	if (helping || (count > 0 && noun_find(words[0]) == &fails_noun)) {
		words++;
		count--;
	}
	if (count == 0) {
		propose_nouns(completer, false);
		return;
	}

	const struct noun *noun = noun_find(words[0]);
	const struct command *command =
		noun ? command_find(noun, count > 1 ? words[1] : NULL) : NULL;
	size_t skipped = command != NULL && command->verb != NULL ? 2 : 1;

	if (command != NULL && !helping)
		propose_arguments(completer, command->usage, words + skipped, count - skipped);
	else if (noun != NULL && count == 1)
		propose_verbs(completer, noun);
}

void shell_complete(struct shell *shell, const char *line, shell_offer_fn *offer, void *arg)
{
	const char *typed = line + strlen(line);
	size_t count;

	while (typed > line && typed[-1] != ' ' && typed[-1] != '\t')
		typed--;

	struct completer completer = {.shell = shell, .typed = typed, .offer = offer, .arg = arg};
	char *before = need(strndup(line, typed - line));
	char **words = split_words(before, &count);

	propose_next(&completer, words, count);
	free(words);
	free(before);
}
