/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two links back to back, for engines on threads. Nothing here orders one engine after another
 * unless a frame passes between them, so ThreadSanitizer sees the stack's own ordering alone.
 */
#ifndef FERRULE_TEST_CABLE_H
#define FERRULE_TEST_CABLE_H

#include <stdatomic.h>

#include "link/link.h"

enum {
	CABLE_QUEUES = 4,
	CABLE_DEPTH = 1024
};

struct lane_ring {
	_Atomic uint32_t head, tail;
	struct rte_mbuf *frames[CABLE_DEPTH];
};

enum gate {
	GATE_OPEN,
	GATE_SHUT,
	GATE_HOLDING /* An engine is kept inside its poll until the gate is opened. */
};

struct cable_queue {
	struct lane_ring from[CABLE_QUEUES];
	atomic_bool armed;
	_Atomic int gate;
	int fd;
};

struct cable_end {
	struct fer_link link;
	struct cable_end *peer;
	_Atomic int drops; /* Frames that it will lose next. */
	struct cable_queue queues[CABLE_QUEUES];
};

/* Frames are spread over an end's queues by UDP source port. */
void cable_create(struct cable_end ends[2], uint16_t first_queues, uint16_t second_queues);

/* Once both devices are closed. Returns how many mbufs are missing. */
unsigned int cable_destroy(struct cable_end ends[2]);

#endif
