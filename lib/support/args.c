/* SPDX-License-Identifier: BSD-3-Clause */
/* The two halves of `PROGRAM [EAL options --] options`. */

#include "args.h"

#include <string.h>

void app_split_args(int argc, char **argv, struct app_args *args)
{
	*args = (struct app_args){.eal_argv = argv + 1, .argc = argc, .argv = argv};
	if (argc < 2 || argv[1][0] != '-')
		return;
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "--") == 0) {
			argv[i] = argv[0];
			args->eal_argc = i - 1;
			args->argc = argc - i;
			args->argv = argv + i;
			return;
		}
	}
}

/* What follows the option within its own word, or NULL if the word is something else. */
static const char *after_option(const char *word, char letter, const char *name)
{
	if (word[0] != '-')
		return NULL;
	if (letter != 0 && word[1] == letter)
		return word + 2;
	if (name == NULL || word[1] != '-' || strncmp(word + 2, name, strlen(name)) != 0)
		return NULL;

	const char *rest = word + 2 + strlen(name);

	if (*rest == '=')
		return rest + 1;
	return *rest == '\0' ? rest : NULL;
}

const char *app_eal_option(const struct app_args *args, char letter, const char *name, int *index)
{
	while (*index < args->eal_argc) {
		const char *value = after_option(args->eal_argv[(*index)++], letter, name);

		if (value == NULL)
			continue;
		if (*value == '\0' && *index < args->eal_argc)
			return args->eal_argv[(*index)++];
		return value;
	}
	return NULL;
}

bool app_eal_has(const struct app_args *args, char letter, const char *name)
{
	for (int i = 0; i < args->eal_argc; i++)
		if (after_option(args->eal_argv[i], letter, name) != NULL)
			return true;
	return false;
}

bool app_names_pci(const struct app_args *args)
{
	return app_eal_has(args, 'a', "allow") || app_eal_has(args, 'b', "block");
}
