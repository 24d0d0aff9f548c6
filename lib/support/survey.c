/* SPDX-License-Identifier: BSD-3-Clause */
/* What the host checks share: reading under the host's root, and reporting. */

#include "survey.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <bsd/string.h>

const char *survey_format(char text[HOST_TEXT_SIZE], const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vsnprintf(text, HOST_TEXT_SIZE, format, values);
	va_end(values);
	return text;
}

void survey_report(struct survey *survey, enum host_level level, const char *text,
		   const char *remedy)
{
	struct host_finding finding = {survey->check, level, text, remedy};

	survey->worst = RTE_MAX(survey->worst, level);
	survey->report(&finding, survey->arg);
}

FILE *host_open(const struct host *host, const char *path)
{
	return fopen(TEXT("%s%s", host->root, path), "re");
}

long host_read_number(const struct host *host, const char *path, long fallback)
{
	FILE *file = host_open(host, path);
	char line[32];

	if (file == NULL)
		return fallback;

	long number = fgets(line, sizeof(line), file) ? strtol(line, NULL, 0) : fallback;

	fclose(file);
	return number;
}

bool host_allows(const struct host *host, const char *path, int mode)
{
	return eaccess(TEXT("%s%s", host->root, path), mode) == 0;
}

void host_link_name(const struct host *host, const char *path, char name[NAME_MAX + 1])
{
	char target[PATH_MAX];
	ssize_t length = readlink(TEXT("%s%s", host->root, path), target, sizeof(target) - 1);

	target[length > 0 ? length : 0] = '\0';
	strlcpy(name, basename(target), NAME_MAX + 1);
}

glob_t host_list(const struct host *host, const char *pattern)
{
	glob_t found = {0};

	glob(TEXT("%s%s", host->root, pattern), 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *name = basename(found.gl_pathv[i]);

		memmove(found.gl_pathv[i], name, strlen(name) + 1);
	}
	return found;
}

char *host_read_field(const struct host *host, const char *path, const char *key)
{
	FILE *file = host_open(host, path);
	char *line = NULL, *value = NULL;
	size_t size = 0;

	if (file == NULL)
		return NULL;
	while (value == NULL && getline(&line, &size, file) > 0) {
		char *rest = line;
		const char *name = strsep(&rest, ":");

		if (rest != NULL && strncmp(name, key, strlen(key)) == 0)
			value = strndup(rest, strcspn(rest, "\n"));
	}
	free(line);
	fclose(file);
	return value;
}

int host_cpu_node(const struct host *host, unsigned int cpu)
{
	glob_t nodes = host_list(host, TEXT("/sys/devices/system/cpu/cpu%u/node[0-9]*", cpu));
	long node = nodes.gl_pathc ? strtol(nodes.gl_pathv[0] + strlen("node"), NULL, 10) : NO_NODE;

	globfree(&nodes);
	return node;
}
