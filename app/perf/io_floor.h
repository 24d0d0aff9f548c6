/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The floor of block I/O: each command, block and response as bare frames, from and to the test's
 * own memory. There are no READ requests, keys, sequence numbers, acknowledgements or completions.
 */
#ifndef FERRULE_PERF_IO_FLOOR_H
#define FERRULE_PERF_IO_FLOOR_H

#include <stdatomic.h>

#include "bare.h"
#include "io.h"

/* Both ends on this lcore, over a port that receives what it sends. Returns the I/Os done. */
uint64_t io_floor_pass(struct bare_port *port, struct io_end *host, struct io_end *target,
		       uint32_t mtu, uint64_t until);

/* A host that keeps its window full until then. Returns the I/Os done. */
uint64_t io_floor_ask(struct bare_port *port, struct io_end *host, uint32_t mtu, uint64_t until,
		      struct histogram *latency);

/* Its target, in the other process. It serves until `mtu` turns 0. */
void io_floor_serve(struct bare_port *port, struct io_end *target,
		    const atomic_uint_least32_t *mtu);

#endif
