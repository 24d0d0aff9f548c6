/* SPDX-License-Identifier: BSD-3-Clause */
/* Lines cut into words, and words matched against a command's usage. */

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "command.h"

/* ASCII's, and the no-break space that comes with commands copied from a web page. */
static size_t space_length(const char *text)
{
	if (text[0] == '\xc2' && text[1] == '\xa0')
		return 2;
	return *text != '\0' && strchr(" \t\r\n\v\f", *text) != NULL;
}

/* Double quotes let a word, or the value of an option or check, hold spaces. */
static char *word_end(char *word)
{
	char *end = word;

	while (*end != '\0' && space_length(end) == 0) {
		bool opens = *end == '"' && (end == word || end[-1] == '=' || end[-1] == '~');
		char *close = opens ? strchr(end + 1, '"') : NULL;

		if (close != NULL && (close[1] == '\0' || space_length(close + 1) > 0))
			return close + 1;
		end++;
	}
	return end;
}

char **split_words(char *line, size_t *count)
{
	char **words = zeroed(strlen(line) / 2 + 1, sizeof(*words));

	for (*count = 0;;) {
		for (size_t space; (space = space_length(line)) > 0; line += space)
			*line = '\0';
		if (*line == '\0' || *line == '#')
			return words;
		words[(*count)++] = line;
		line = word_end(line);
	}
}

char *next_piece(char **list, char separator)
{
	return strsep(list, (char[]){separator, '\0'});
}

static void param_parse(const char *word, int length, struct param *param)
{
	*param = (struct param){.optional = word[0] == '['};
	if (param->optional) {
		word++;
		length -= 2;
	}
	param->repeats = length > 3 && strncmp(word + length - 3, "...", 3) == 0;
	if (param->repeats)
		length -= 3;

	const char *equals = memchr(word, '=', length);
	const char *hint = equals != NULL ? equals + 1 : word;

	snprintf(param->key, sizeof(param->key), "%.*s", equals ? (int)(equals - word) : length,
		 word);
	snprintf(param->hint, sizeof(param->hint), "%.*s", (int)(word + length - hint), hint);
	if (equals != NULL)
		param->form = PARAM_OPTION;
	else if (isupper((unsigned char)word[0]) || strchr(param->hint, '|') != NULL)
		param->form = PARAM_POSITIONAL;
	else
		param->form = PARAM_FLAG;
	if (equals == NULL && islower((unsigned char)word[0]) && param->form == PARAM_POSITIONAL)
		snprintf(param->key, sizeof(param->key), "state");
}

unsigned int usage_parse(const char *usage, struct param params[MAX_PARAMS])
{
	unsigned int count = 0;

	while (*usage != '\0' && count < MAX_PARAMS) {
		size_t length = strcspn(usage, " ");

		param_parse(usage, (int)length, &params[count++]);
		usage += length + strspn(usage + length, " ");
	}
	return count;
}

static void refuse_word(struct call *call, const char *problem, const char *word)
{
	const struct command *command = call->command;

	mistyped(call, "%s '%s'; usage: %s%s%s%s%s", problem, word, call->noun->name,
		 command->verb ? " " : "", command->verb ? command->verb : "",
		 *command->usage ? " " : "", command->usage);
}

/* Which parameter takes a word: an option by its key, then a free position, a flag or the rest. */
static int find_param(const struct param *params, unsigned int count, const bool *seen,
		      const char *word)
{
	size_t key_length = strcspn(word, "=");
	bool has_value = word[key_length] == '=';
	int rest = -1;

	for (unsigned int i = 0; i < count; i++) {
		const struct param *param = &params[i];
		bool named = strlen(param->key) == key_length &&
			     strncasecmp(param->key, word, key_length) == 0;

		if (param->form == PARAM_POSITIONAL && param->repeats)
			rest = (int)i;
		else if (param->form == PARAM_POSITIONAL
				 ? !has_value && !seen[i]
				 : named && has_value == (param->form == PARAM_OPTION))
			return (int)i;
	}
	return rest;
}

void match_usage(struct call *call, const struct param *params, unsigned int param_count,
		 char **words, size_t count)
{
	bool seen[MAX_PARAMS] = {false};

	for (size_t i = 0; i < count; i++) {
		int found = find_param(params, param_count, seen, words[i]);

		if (found < 0) {
			refuse_word(call, strchr(words[i], '=') ? "unknown option" : "unexpected",
				    words[i]);
			return;
		}

		const struct param *param = &params[found];
		size_t skipped = param->form == PARAM_OPTION ? strlen(param->key) + 1 : 0;

		if (seen[found] && !param->repeats)
			mistyped(call, "'%s' is given twice", param->key);
		seen[found] = true;
		call->args[call->arg_count++] = (struct argument){param, words[i] + skipped};
	}
	for (unsigned int i = 0; i < param_count; i++)
		if (!seen[i] && !params[i].optional)
			refuse_word(call, "missing", params[i].key);
}
