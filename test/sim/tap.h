/* SPDX-License-Identifier: BSD-3-Clause */
/* A tap on the simulated switch, which keeps the frames that hosts send and can lose some. */
#ifndef FERRULE_TEST_TAP_H
#define FERRULE_TEST_TAP_H

#include "rig.h"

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
	TAP_FRAMES = 256
};

struct frame {
	unsigned int from;
	uint32_t length;
	uint64_t time;
	uint8_t bytes[FRAME_MAX];
};

struct tap {
	struct sim *sim;
	unsigned int count; /* All are counted, and the first TAP_FRAMES kept. */
	unsigned int mads;
	uint64_t lose_mads;  /* Bit n loses the CM message that finds `mads` at n. */
	uint32_t lose_kinds; /* Bit `kind` loses all of that kind. */
	bool repeat_mads;    /* Each also arrives a second time, `repeat_after` late. */
	uint64_t repeat_after;
	struct frame frames[TAP_FRAMES];
};

/* Starts afresh. There is one tap. */
struct tap *tap_start(struct sim *sim);

enum mad_kind frame_kind(const struct frame *frame);

/* What follows the header of a CM message. */
uint8_t *frame_body(struct frame *frame);

/* The latest kept message of a kind. Fails if there is none. */
struct frame *tap_latest(struct tap *tap, enum mad_kind kind);
unsigned int tap_count(const struct tap *tap, enum mad_kind kind);

/* Mends the ICRC of a RoCE frame, addresses it to the host's MAC, and has it arrive. */
void frame_inject(const struct host *host, struct frame frame);

#endif
