/* SPDX-License-Identifier: BSD-3-Clause */
/* A tap on the simulated switch that logs and drops frames, and ways to forge and inject them. */
#ifndef FERRULE_TEST_TAP_H
#define FERRULE_TEST_TAP_H

#include "roce.h"

struct end;
struct host;

/* The attribute of a CM message. */
enum mad_kind {
	NOT_MAD,
	REQ = 0x10,
	MRA,
	REJ,
	REP,
	RTU,
	DREQ,
	DREP,
	SIDR_REQ,
	SIDR_REP
};

enum {
	MAD_BYTES = 256,
	MAD_HEADER = 24,
	WIRE_LOG = 256
};

struct frame {
	unsigned int from;
	uint32_t length;
	uint64_t time;
	struct roce packet; /* Only in the tap's log, and only for RoCE. */
	uint8_t bytes[FRAME_MAX];
};

/* The frames that hosts have sent since tap_start(), dropped or not. */
struct wire {
	unsigned int count; /* All are counted, and the first WIRE_LOG kept. */
	uint64_t drop;	    /* Bit n drops the frame that finds `count` at n. */
	bool cut;	    /* Drops every frame that is counted. */

	unsigned int mads;
	uint64_t drop_mads;  /* Bit n drops the CM message that finds `mads` at n. */
	uint32_t drop_kinds; /* Bit `kind` drops all of that kind. */
	bool repeat_mads;    /* Each also arrives a second time, `repeat_after` late. */
	uint64_t repeat_after;

	struct frame log[WIRE_LOG];
};

extern struct wire wire;

enum tap_filter {
	ALL_FRAMES,
	ROCE_ONLY /* ARP and the like pass without being counted. */
};

/* Clears `wire`, and takes the simulator's hook. FERRULE_CAPTURE names a pcap file for it all. */
void tap_start(enum tap_filter filter);

/* Fails if a RoCE packet since the last call could not be decoded. */
void tap_check(void);

/* How many frames a host has sent, and the nth of them. */
unsigned int sent_count(const struct host *host);
const struct roce *sent(const struct host *host, unsigned int n);

/* The host's latest packet is this acknowledgement. */
void check_reply(const struct host *host, uint32_t syndrome, uint32_t psn);

enum mad_kind frame_kind(const struct frame *frame);

/* What follows the header of a CM message. */
uint8_t *frame_body(struct frame *frame);

/* The latest kept CM message of a kind. Fails if there is none. */
struct frame *latest_mad(struct wire *frames, enum mad_kind kind);
unsigned int mad_count(enum mad_kind kind);

/* The next request that a QP expects from its peer, for the test to fill in. */
struct roce forge_next(const struct end *end, uint32_t opcode);

/* These have a frame arrive at a host, and run until the wire is quiet. */
void inject_frame(const struct host *to, const uint8_t *frame, size_t size);
void inject(const struct host *to, struct roce packet);
/* First addresses a RoCE frame to the host's MAC, and mends its lengths and ICRC. */
void inject_resealed(const struct host *to, struct frame frame);

static inline uint32_t psn_after(uint32_t psn, int32_t count)
{
	return (psn + count) % PSN_SPACE;
}

#endif
