/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The network targets read their input as a script for two simulated hosts. Real traffic is taped,
 * and the script can hold it back and play it again, changed and with its checksums repaired. So
 * every input starts from frames that are valid for the live state, and no corpus is needed.
 */
#ifndef FERRULE_FUZZ_HARNESS_H
#define FERRULE_FUZZ_HARNESS_H

#include "rig/rig.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
	TAPE_FRAMES = 16,
	HOST_MEMORY = 8192
};

struct taped {
	unsigned int from;
	uint32_t length;
	uint8_t bytes[FRAME_MAX];
};

struct script {
	const uint8_t *data;
	size_t left;
	unsigned int steps;
	struct rig rig;
	uint32_t withheld; /* A bit for each of the next frames: taped, but not delivered. */
	unsigned int taped;
	struct taped tape[TAPE_FRAMES];
};

/* Opens the two hosts. The result lasts until the next call. */
struct script *script_open(const uint8_t *data, size_t size);

/* The next bytes, big-endian. Past the end they are zeros. */
uint64_t script_take(struct script *script, unsigned int bytes);

/*
 * Runs the network's steps that come next: waiting, withholding and playing back. Changes start
 * `focus` bytes into a frame and wrap round. Returns true where the target has a step of its own.
 */
bool script_next(struct script *script, uint32_t focus);

/* Adds a frame to the tape, as if that host had sent it. */
void script_tape(struct script *script, unsigned int from, const uint8_t *frame, uint32_t length);

#endif
