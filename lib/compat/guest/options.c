/* SPDX-License-Identifier: BSD-3-Clause */
/* A getopt_long() for the EAL, with state of its own. */

#include "options.h"

#include <err.h>
#include <stdbool.h>
#include <string.h>

struct option_scan option_scan = {.index = 1, .complain = 1};

static int refuse(const char *word, const char *fault)
{
	if (option_scan.complain)
		warnx("the EAL option '%s' %s", word, fault);
	option_scan.cluster = NULL;
	return '?';
}

static bool take_next_word(int argc, char *const *argv)
{
	if (option_scan.index >= argc)
		return false;
	option_scan.value = argv[option_scan.index++];
	return true;
}

/* The option of that name, or else the only one that starts with it. */
static const struct option *find_name(const struct option *names, const char *name, size_t length)
{
	const struct option *found = NULL;
	int matches = 0;

	for (; names->name != NULL; names++) {
		if (strncmp(names->name, name, length) != 0)
			continue;
		if (names->name[length] == '\0')
			return names;
		found = names;
		matches++;
	}
	return matches == 1 ? found : NULL;
}

static int take_name(int argc, char *const *argv, const struct option *names, int *name_index)
{
	char *word = argv[option_scan.index - 1], *equals = strchrnul(word, '=');
	const struct option *option = find_name(names, word + 2, equals - (word + 2));

	option_scan.refused = option != NULL ? option->val : 0;
	if (option == NULL)
		return refuse(word, "is unknown or ambiguous");
	if (*equals == '=' && option->has_arg == no_argument)
		return refuse(word, "takes no value");
	if (*equals == '=')
		option_scan.value = equals + 1;
	else if (option->has_arg == required_argument && !take_next_word(argc, argv))
		return refuse(word, "needs a value");
	if (name_index != NULL)
		*name_index = option - names;
	if (option->flag == NULL)
		return option->val;
	*option->flag = option->val;
	return 0;
}

static int take_letter(int argc, char *const *argv, const char *letters)
{
	const char word[] = {'-', *option_scan.cluster, '\0'};
	const char *letter = word[1] != ':' ? strchr(letters, word[1]) : NULL;
	char *rest = option_scan.cluster[1] != '\0' ? option_scan.cluster + 1 : NULL;

	option_scan.refused = (unsigned char)word[1];
	if (letter == NULL)
		return refuse(word, "is unknown");
	option_scan.cluster = letter[1] == ':' ? NULL : rest;
	if (letter[1] == ':') {
		option_scan.value = rest;
		if (rest == NULL && letter[2] != ':' && !take_next_word(argc, argv))
			return refuse(word, "needs a value");
	}
	return *letter;
}

int next_option(int argc, char *const *argv, const char *letters, const struct option *names,
		int *name_index)
{
	option_scan.value = NULL;
	while (option_scan.cluster == NULL) {
		if (option_scan.index >= argc)
			return -1;

		char *word = argv[option_scan.index++];

		if (strcmp(word, "--") == 0)
			return -1;
		if (strncmp(word, "--", 2) == 0)
			return take_name(argc, argv, names, name_index);
		if (word[0] == '-' && word[1] != '\0')
			option_scan.cluster = word + 1;
	}
	return take_letter(argc, argv, letters);
}
