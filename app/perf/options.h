/* SPDX-License-Identifier: BSD-3-Clause */
/* What the command line asks for. */
#ifndef FERRULE_PERF_OPTIONS_H
#define FERRULE_PERF_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "support/args.h"
#include "support/device.h"

#define MIN_SPAN (UINT64_C(1) << 20) /* bytes that every buffer cycles through */
#define DEFAULT_DISK (UINT64_C(256) << 20)
#define MAX_BATCH 64
#define MAX_ENGINES 64

enum link_kind {
	LINK_MEMIF,
	LINK_RING,
	LINK_LOOPBACK,
	LINK_SIM,
	LINK_TCP,
	LINK_PORT
};

enum lkey_kind {
	LKEY_REGION,
	LKEY_DMA,
	LKEY_DUMP_FILL
};

/* What both ends must agree on. It crosses the wire as it is. */
struct plan {
	uint32_t pattern; /* seeds the data */
	uint32_t size;
	uint32_t blocks; /* on the disk; 0 for DEFAULT_DISK, or what fits */
	uint16_t qps;
	uint16_t idle_qps;
	uint16_t depth; /* of each QP, and a multiple of batch; for block I/O, the window */
	uint16_t mtu;	/* 0 for the largest */
	uint8_t batch;	/* requests in one post, of which the last is signalled */
	uint8_t engines;
	uint8_t workload;
	uint8_t lkey; /* an enum lkey_kind */
	uint8_t inline_data;
	uint8_t reads;	   /* outstanding READs of each QP */
	uint8_t recovery;  /* an enum fer_recovery */
	uint8_t guard : 2; /* an enum fer_guard */
	uint8_t short_blocks : 1;
	uint8_t by_hand : 1;
};

/* A number that was not given, and has no default, is 0. */
struct options {
	struct app_args args;
	struct app_net net;
	struct plan plan;
	const struct workload *workload; /* NULL if a listener takes any */
	enum link_kind link;
	struct fer_ip server;
	double seconds;
	uint64_t size, qps, idle_qps, depth, batch, window, mtu, reads, count, keys, cm_port;
	uint64_t engines, disk, block;
	bool listen, connect, json, quiet, floor, service, no_huge, inline_data, by_hand;
	struct {
		uint64_t rate, senders, seed, buffer, waiting_qps;
		double rtt_us, loss, reorder;
		bool no_ecn;
	} sim;
};

/* Exits after --help, --version or a usage error. */
void options_parse(int argc, char **argv, struct options *options);

/* Why the plan cannot be run, or NULL. A listener also asks this of what its peer sends. */
const char *plan_fault(const struct plan *plan);

/* An engine's part of something that is spread over them all. */
static inline uint64_t plan_share(const struct plan *plan, uint64_t total, unsigned int engine)
{
	return total / plan->engines + (engine < total % plan->engines);
}

/* Sets the size of the disk. Returns why that cannot be, or NULL. */
const char *plan_set_disk(struct plan *plan, uint64_t bytes);

/* Block I/O: the whole window may fall on one QP, and acknowledgements may lag behind responses. */
static inline uint32_t plan_io_sq_depth(const struct plan *plan)
{
	return 2 * plan->depth + 128;
}

/* The bytes of each message that count towards Gb/s. */
uint64_t plan_payload(const struct plan *plan);

/* Bytes in each buffer: a whole number of batches. */
uint64_t plan_span(const struct plan *plan);

static inline uint32_t plan_block(const struct plan *plan)
{
	return plan->short_blocks ? 512 : 4096;
}

/* What so many bytes of data come to in requests and on the wire, with their tuples. */
static inline uint64_t plan_on_wire(const struct plan *plan, uint64_t bytes)
{
	return bytes + bytes / plan_block(plan) * fer_tuple_size(plan->guard);
}

/* Whether the program starts a second process for the other end. */
static inline bool link_forks(enum link_kind link)
{
	return link == LINK_MEMIF || link == LINK_TCP;
}

const char *link_name(enum link_kind link);
const char *recovery_name(enum fer_recovery recovery);

#endif
