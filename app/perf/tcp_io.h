/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One end of block I/O over the kernel's TCP, written to be as fast as sockets allow.
 *
 * It never sleeps, and sends all that a connection has ready in one call, straight from the blocks.
 * A write's block follows its command at once, as NVMe/TCP's in-capsule data does, which saves the
 * round trip of a READ. Each connection answers in order, so the host receives straight into its
 * slots. There are no headers beyond the command and the response, and no digests.
 */
#ifndef FERRULE_PERF_TCP_IO_H
#define FERRULE_PERF_TCP_IO_H

#include "io.h"

struct tcp_io {
	struct io_end end;
	uint64_t posted, completed, limit; /* the host posts up to the limit */
	uint64_t busy;			   /* ticks spent in turns that found work */
	struct histogram latency;

	struct tcp_connection *connections;
	uint32_t connection_count;
	struct tcp_connection *unsent;	     /* a list of those that have something to send */
	struct tcp_entry *sending, *awaited; /* each slot's place in those queues */
	int epoll;
};

/* Takes connected, non-blocking sockets. NULL after a failure. */
struct tcp_io *tcp_io_open(const struct plan *plan, bool host, const int *sockets);
void tcp_io_close(struct tcp_io *io);

/* Never waits, and reads the clock into *now. Returns 1 if it found work, 0 if not, or -1. */
int tcp_io_turn(struct tcp_io *io, uint64_t *now);

#endif
