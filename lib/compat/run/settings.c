/* SPDX-License-Identifier: BSD-3-Clause */
/* ferrule-run's options, and their way through the environment to the program's libibverbs. */

#include "settings.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/parse.h"

/* A variable for each option, holding "CODE=VALUE", so that no value needs quoting. */
#define NAME_SIZE 32

/* perftest connects a moment before its server listens, and counts on the kernel being slow. */
#define LISTENER_WAIT_MS 250

/* So that a server hears of a dead client within 15 s. */
#define KEEP_ALIVE_MS 12000

/* Without a port, the thread competes for CPUs with its peers, or with the kernel's networking. */
#define PORTLESS_SLEEP_AFTER_US 200

static const char *variable(unsigned int index, char name[NAME_SIZE])
{
	snprintf(name, NAME_SIZE, "FERRULE_RUN_%u", index);
	return name;
}

void settings_init(struct settings *settings)
{
	*settings = (struct settings){.net_count = 1,
				      .sleep_after_us = FER_NEVER_SLEEP,
				      .listener_wait_ms = LISTENER_WAIT_MS,
				      .keep_alive_ms = KEEP_ALIVE_MS};
}

static int take_time(const char *option, const char *value, const char *unit, uint32_t *time)
{
	uint64_t number;

	if (app_parse_number(value, &number) != 0 || number > INT32_MAX) {
		warnx("%s: '%s' is not a number of %s up to %d", option, value, unit, INT32_MAX);
		return -EINVAL;
	}
	*time = number;
	return 0;
}

static int take_keep_alive(struct settings *settings, const char *value)
{
	uint64_t seconds;

	if (app_parse_number(value, &seconds) != 0 || seconds > UINT32_MAX / 1000) {
		warnx("--keep-alive: '%s' is not a number of seconds, or 0 for never", value);
		return -EINVAL;
	}
	settings->keep_alive_ms = seconds * 1000;
	return 0;
}

static int take_engines(struct settings *settings, const char *value)
{
	uint64_t number;

	if (app_parse_number(value, &number) != 0 || number < 1 || number > SETTINGS_MAX_ENGINES) {
		warnx("--engines: '%s' is not a number from 1 to %d", value, SETTINGS_MAX_ENGINES);
		return -EINVAL;
	}
	settings->engines = number;
	return 0;
}

static int take_recovery(struct settings *settings, const char *value)
{
	if (strcmp(value, "selective") == 0) {
		settings->recovery = FER_RECOVERY_SELECTIVE;
	} else if (strcmp(value, "standard") == 0) {
		settings->recovery = FER_RECOVERY_STANDARD;
	} else {
		warnx("--recovery: '%s' is neither selective nor standard", value);
		return -EINVAL;
	}
	return 0;
}

/* It is for every device, wherever it stands among the ports. */
static int take_hold(struct settings *settings, const char *value)
{
	int err = 0;

	for (unsigned int i = 0; i < SETTINGS_MAX_DEVICES && err == 0; i++)
		err = app_net_option(&settings->nets[i], APP_OPTION_HOLD, value);
	return err;
}

static int take_net_option(struct settings *settings, int option, const char *value)
{
	return app_net_option(&settings->nets[settings->net_count - 1], option, value);
}

static const char *device_name(const struct app_net *net, int option)
{
	return option == APP_OPTION_PORT ? net->port : net->netdev;
}

/* Each --port, or each --netdev, after the first begins another device. */
static int take_device(struct settings *settings, int option, const char *name)
{
	const char *word = option == APP_OPTION_PORT ? "--port" : "--netdev";

	if (device_name(&settings->nets[0], option) == NULL)
		return app_net_option(&settings->nets[0], option, name);
	for (unsigned int i = 0; i < settings->net_count; i++) {
		const char *earlier = device_name(&settings->nets[i], option);

		if (earlier != NULL && strcmp(earlier, name) == 0) {
			warnx("%s: '%s' is named twice", word, name);
			return -EINVAL;
		}
	}
	if (settings->net_count == SETTINGS_MAX_DEVICES) {
		warnx("%s: there can be at most %d", word, SETTINGS_MAX_DEVICES);
		return -EINVAL;
	}
	settings->net_count++;
	return take_net_option(settings, option, name);
}

int settings_take(struct settings *settings, int option, const char *value)
{
	switch (option) {
	case SETTINGS_EAL_WORD:
		if (settings->eal_count == SETTINGS_MAX_EAL_WORDS) {
			warnx("there can be at most %d words of EAL options",
			      SETTINGS_MAX_EAL_WORDS);
			return -E2BIG;
		}
		settings->eal_words[settings->eal_count++] = (char *)value;
		return 0;
	case SETTINGS_SLEEP_AFTER:
		return take_time("--sleep-after", value, "microseconds", &settings->sleep_after_us);
	case SETTINGS_LISTENER_WAIT:
		return take_time("--listener-wait", value, "milliseconds",
				 &settings->listener_wait_ms);
	case SETTINGS_KEEP_ALIVE:
		return take_keep_alive(settings, value);
	case SETTINGS_ADAPTIVE:
		settings->adaptive = true;
		return 0;
	case SETTINGS_SRQ_ANY_ORDER:
		settings->srq_any_order = true;
		return 0;
	case SETTINGS_VERBOSE:
		settings->verbose = true;
		return 0;
	case SETTINGS_ENGINES:
		return take_engines(settings, value);
	case SETTINGS_RECOVERY:
		return take_recovery(settings, value);
	case APP_OPTION_HOLD:
		return take_hold(settings, value);
	case APP_OPTION_PORT:
	case APP_OPTION_NETDEV:
		return take_device(settings, option, value);
	default:
		return take_net_option(settings, option, value);
	}
}

int settings_export(unsigned int index, int option, const char *value)
{
	char name[NAME_SIZE];
	char *text;

	if (asprintf(&text, "%d=%s", option, value) < 0)
		return -ENOMEM;

	int err = setenv(variable(index, name), text, 1) == 0 ? 0 : -errno;

	free(text);
	return err;
}

int settings_end(unsigned int index)
{
	char name[NAME_SIZE];

	return unsetenv(variable(index, name)) == 0 ? 0 : -errno;
}

int settings_import(struct settings *settings)
{
	char name[NAME_SIZE];
	const char *text;

	settings_init(settings);
	for (unsigned int i = 0; (text = secure_getenv(variable(i, name))) != NULL; i++) {
		char *rest;
		long option = strtol(text, &rest, 10);
		int err = *rest == '=' ? settings_take(settings, option, rest + 1) : -ENOENT;

		if (err == -ENOENT)
			warnx("%s was not set by this version of ferrule-run", name);
		if (err)
			return err;
	}
	if (app_net_is_portless(&settings->nets[0]) && settings->sleep_after_us == FER_NEVER_SLEEP)
		settings->sleep_after_us = PORTLESS_SLEEP_AFTER_US;
	return 0;
}
