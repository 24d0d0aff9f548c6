/* SPDX-License-Identifier: BSD-3-Clause */
/* What the target asks of io_uring, and ways to make that fail or wait. */
#ifndef FERRULE_TEST_NVMEOF_KERNEL_H
#define FERRULE_TEST_NVMEOF_KERNEL_H

#include "bench.h"

extern struct kernel {
	unsigned int syncs, plain_writes, durable_writes;
	bool broken;
	unsigned int stalls; /* So many more requests are kept from the kernel. */
} kernel;

/* How many of a ring's requests are being kept. */
unsigned int kernel_stalled(const struct io_uring *ring);
/* Sends a command, and keeps its first request from the kernel. */
void stall(struct session *session, struct nvme_command command);
/* Hands over all that were kept. */
void end_stall(bool fails);

#endif
