/* SPDX-License-Identifier: BSD-3-Clause */
/* ferrule-run's options, and their way through the environment to the program's libibverbs. */
#ifndef FERRULE_COMPAT_SETTINGS_H
#define FERRULE_COMPAT_SETTINGS_H

#include "support/device.h"

#define SETTINGS_MAX_EAL_WORDS 256
#define SETTINGS_MAX_DEVICES 16
/* As `max_engines` from fer_dev_query(), which ferrule-run has no device to ask for. */
#define SETTINGS_MAX_ENGINES 64

enum settings_option {
	SETTINGS_EAL_WORD = 256,
	SETTINGS_SLEEP_AFTER,
	SETTINGS_LISTENER_WAIT,
	SETTINGS_KEEP_ALIVE,
	SETTINGS_ADAPTIVE,
	SETTINGS_VERBOSE,
	SETTINGS_ENGINES,
	SETTINGS_RECOVERY,
	SETTINGS_SRQ_ANY_ORDER,
};

struct settings {
	char *eal_words[SETTINGS_MAX_EAL_WORDS];
	int eal_count;
	/* One for each --port or --netdev, and at least one. Earlier options are the first's. */
	struct app_net nets[SETTINGS_MAX_DEVICES];
	unsigned int net_count;
	/* On each device. 0 unless the user chose. */
	unsigned int engines;
	uint32_t sleep_after_us;
	uint32_t listener_wait_ms;
	uint32_t keep_alive_ms;
	enum fer_recovery recovery;
	bool adaptive;
	bool srq_any_order;
	bool verbose;
};

void settings_init(struct settings *settings);

/*
 * Takes a settings_option or an app_net_option, whose value has to outlive the settings. Returns 0,
 * or a negative errno value after printing what is wrong.
 */
int settings_take(struct settings *settings, int option, const char *value);

/* Leaves an option in the environment, as number `index` of a list. */
int settings_export(unsigned int index, int option, const char *value);

/* Ends the list before `index`, which hides what an outer ferrule-run has left. */
int settings_end(unsigned int index);

/* Takes every exported option. Returns as settings_take() does. */
int settings_import(struct settings *settings);

#endif
