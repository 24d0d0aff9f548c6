/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The protocol of Linux's rping, in both roles, as a machine that never blocks, prints or polls an
 * engine. For each ping the client offers a buffer, which the server READs, and then another, into
 * which the server WRITEs the same text back.
 */
#ifndef FERRULE_SUPPORT_RPING_H
#define FERRULE_SUPPORT_RPING_H

#include <stdbool.h>
#include <stdint.h>

#include <ferrule/ferrule.h>

/* As in Linux's rping. */
enum {
	RPING_PORT = 7174,
	RPING_DEFAULT_SIZE = 64,
	RPING_MIN_SIZE = 23,
	RPING_MAX_SIZE = 65535,
};

struct rping;

struct rping_opts {
	bool server;
	bool persistent; /* A server takes any number of clients, and outlives their failures. */
	bool validate;	 /* A client compares what comes back. */
	struct fer_ip
		ip; /* The server's address. A server may leave it zero, for all of its own. */
	struct fer_ip source; /* A client's own address, or zero. */
	uint16_t port;
	uint32_t mtu;	/* The largest path MTU to agree on; 0 is what the port allows. */
	uint32_t size;	/* A client's bytes per ping. */
	uint64_t count; /* A client's pings; 0 is without end. */

	/* Both may be NULL. `error` is NULL for a connection that ended in order. */
	void (*on_ping)(void *arg, const char *text);
	void (*on_end)(void *arg, const struct fer_ip *peer, const char *error);
	void *arg;
};

enum rping_state {
	RPING_RUNNING,
	RPING_DONE,
	RPING_FAILED,
};

/* Starts to listen or to connect. NULL only without memory: other failures show in the state. */
struct rping *rping_create(struct fer_dev *dev, const struct rping_opts *opts);

/* Acts on what has happened. Someone has to poll the device's engines between calls. */
enum rping_state rping_step(struct rping *rping);

/* Pings completed, over all connections. */
uint64_t rping_count(const struct rping *rping);

/* Why the state is RPING_FAILED. */
const char *rping_error(const struct rping *rping);

/* Disconnects, and frees everything that it made on the device. NULL is allowed. */
void rping_destroy(struct rping *rping);

#endif
