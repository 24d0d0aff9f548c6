/* SPDX-License-Identifier: BSD-3-Clause */
/* The image of a pcap file in memory, to which any number of engines append without waiting. */
#ifndef FERRULE_ENGINE_CAPTURE_H
#define FERRULE_ENGINE_CAPTURE_H

#include <stdatomic.h>
#include <stdint.h>

#include <rte_mbuf.h>

#include "mem/grace.h"

enum {
	CAPTURE_FILE_HEADER = 24,
	CAPTURE_RECORD_HEADER = 16,
};

struct capture {
	uint8_t *image;
	uint64_t limit;
	uint32_t snap_length;
	uint64_t epoch_ns; /* Turns the link's clock into the time of day. */

	/* Bytes handed out. It passes `limit` once, and whoever takes it past sets `end`. */
	_Atomic uint64_t claimed;
	uint64_t end;
	_Atomic uint64_t frames, missed;

	/* For control calls. */
	int fd;
	uint64_t written;
	char path[];
};

/* Writes the file header into a new image. */
void capture_begin(struct capture *capture);

/* In a poll. `now` is the link's clock. */
void capture_burst(struct capture *capture, struct rte_mbuf *const *frames, unsigned int count,
		   uint64_t now);

/* How much of the image is whole records. Needs the device's lock, and waits for polls. */
uint64_t capture_length(struct capture *capture, struct grace *grace);

#endif
