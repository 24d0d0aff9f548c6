/* SPDX-License-Identifier: BSD-3-Clause */
/* One connection to the monitor: a query on a line, and its answer as a line of JSON. */
#ifndef FERRULE_API_MONITOR_CLIENT_H
#define FERRULE_API_MONITOR_CLIENT_H

#include <stdbool.h>
#include <stddef.h>

/* All zeros but `fd` to begin with. */
struct monitor_client {
	int fd;
	char input[128];
	size_t received;
	char *output; /* The answer that is being sent, from malloc(), or NULL. */
	size_t length, sent;
};

/* The events to poll its socket for. */
short monitor_client_events(const struct monitor_client *client);

/* Answers at most one query, and never waits for the socket. Returns false to disconnect. */
bool monitor_client_serve(struct monitor_client *client);

#endif
