/* SPDX-License-Identifier: BSD-3-Clause */
/* A test is a small plug-in. To add one, write its file and list it in main.c. */
#ifndef FERRULE_PERF_WORKLOAD_H
#define FERRULE_PERF_WORKLOAD_H

#include <stdbool.h>
#include <stdint.h>

#include <ferrule/ferrule.h>

struct options;
struct side;

/* What the initiator did, for both ends to check their memory against. */
struct tally {
	uint64_t messages;
	uint64_t covered; /* every slot before this one has had a message */
};

/* One end's part in a workload. Any member may be NULL. Failures print their cause and give -1. */
struct role {
	/* Once the QPs exist. It may leave a block from allocate() in side->state. */
	int (*start)(struct side *side);
	/* Never waits. Returns how many completions it took. */
	int (*poll)(struct side *side, uint64_t now);
	/* The default is side_verify(). */
	bool (*verify)(struct side *side, const struct tally *tally);
	/* If there is a state, once the lanes' QPs are gone. */
	void (*stop)(struct side *side);
	/* Makes the buffers, the CQ and the lanes. The default has rows of slots, as side.h says.
	 */
	int (*open)(struct side *side);
	bool source, sink; /* the rows that it needs */
};

struct workload {
	const char *name, *summary;
	enum fer_op op;
	uint32_t size, qps; /* defaults */
	bool latency;	    /* one message at a time */
	bool connects;	    /* counts connections, not messages */
	bool storage; /* block I/O: the initiator is the host, and `op` is how it sees the I/O */
	struct role initiator, target;
	/* For a test that has no peer: does all of it, and returns the exit status. */
	int (*run_alone)(const struct options *options);
};

extern const struct workload write_bw, read_bw, send_bw, read_lat, write_lat, send_lat, atomic_lat;
extern const struct workload reg_mr, conn_rate, qp_memory, io_read, io_write;

/* A plan names its workload by the index here, so new ones go at the end. */
extern const struct workload *const workloads[];
extern const unsigned int workload_count;

#endif
