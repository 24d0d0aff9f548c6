/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A server with four engines and a client with one, each engine on a thread, and a connection to
 * each of the server's. The test's own thread posts and reaps. Any failure ends the process.
 */
#ifndef FERRULE_TEST_CREW_H
#define FERRULE_TEST_CREW_H

#include <pthread.h>

#include <ferrule/ferrule.h>

#include "../rig/check.h"
#include "cable.h"

enum {
	ENGINES = 4,
	SLICE = 8192,
	RIGHTS = FER_ACCESS_LOCAL_WRITE | FER_ACCESS_REMOTE_WRITE | FER_ACCESS_REMOTE_READ |
		 FER_ACCESS_REMOTE_ATOMIC | FER_ACCESS_BIND
};

enum polling {
	YIELDING, /* Inline, and never asleep. */
	WAITING,  /* Inline, with fer_engine_wait() whenever it is idle. */
	SERVING,  /* As a service that sleeps at once. */
};

struct worker {
	struct fer_engine *engine;
	void (*chore)(struct worker *worker); /* Done between inline polls. */
	enum polling polling;
	pthread_t thread;
	atomic_bool running;
	_Atomic unsigned int chores;
};

struct side {
	_Alignas(4096) uint8_t mem[ENGINES][SLICE];
	struct fer_dev *dev;
	struct fer_pd *pd;
	struct fer_mr *mr;
	uint32_t key;
	struct fer_ip ip;
	struct fer_cq *cqs[ENGINES];
	int cq_fds[ENGINES];
	struct fer_qp *qps[ENGINES];
	struct worker workers[ENGINES];
};

extern struct side server, client;
extern struct cable_end cable[2]; /* The server's, then the client's. */

#define VA(pointer) ((uint64_t)(uintptr_t)(pointer))
#define OK(call) assert_string_equal((call) < 0 ? fer_last_error() : "", "")

/* Starts an EAL with a worker lcore. An argument picks tests by pattern. */
void crew_init(int argc, char **argv);

void crew_open(uint16_t server_queues, enum polling polling);
void crew_close(void);

void start_worker(struct worker *worker);
void stop_worker(struct worker *worker);

struct fer_qp *create_qp(struct side *side, unsigned int lane);

/* Joins two QPs. What the client sends arrives on the queue after the lane's own. */
void connect_qps(struct fer_qp *at_client, struct fer_qp *at_server, unsigned int lane);
void reconnect(unsigned int lane);

/* A signalled request on the lane's slice of the client's memory. */
void client_post(unsigned int lane, enum fer_op op, uint32_t length, struct fer_remote remote);
void server_receive(unsigned int lane, uint32_t length);

static inline struct fer_remote slice_of(unsigned int lane, uint32_t rkey)
{
	return (struct fer_remote){VA(server.mem[lane]), rkey};
}

/* These sleep on descriptors, so a lost wake-up is a failure. */
void await_readable(int fd);
struct fer_wc reap(struct fer_cq *cq);
struct fer_wc success(struct fer_cq *cq);

uint64_t server_count(enum fer_counter counter);

/* As crew_open(), but the server's last engine never sleeps, so that its poll can be held. */
void open_with_a_restless_engine(void);

/* Keeps that engine inside a poll, until the gate is set to GATE_OPEN. */
_Atomic int *hold_a_poll(void);

#endif
