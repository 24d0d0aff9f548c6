/* SPDX-License-Identifier: BSD-3-Clause */
/* Stands between the target and io_uring_submit(), through the linker's --wrap. */
#include "kernel.h"

#include <sys/uio.h>

struct kernel kernel;

static struct {
	struct io_uring *ring;
	struct io_uring_sqe sqe;
} kept[4096];
static unsigned int kept_count;

__typeof__(io_uring_submit) __real_io_uring_submit, __wrap_io_uring_submit;

int __wrap_io_uring_submit(struct io_uring *ring)
{
	for (; kernel.stalls && ring->sq.sqe_tail != ring->sq.sqe_head; kernel.stalls--) {
		require(kept_count < RTE_DIM(kept), "too many requests are stalled");
		kept[kept_count].ring = ring;
		kept[kept_count++].sqe = ring->sq.sqes[--ring->sq.sqe_tail & *ring->sq.kring_mask];
	}
	for (unsigned int i = ring->sq.sqe_head; i != ring->sq.sqe_tail; i++) {
		struct io_uring_sqe *sqe = &ring->sq.sqes[i & *ring->sq.kring_mask];

		kernel.syncs += sqe->opcode == IORING_OP_FSYNC;
		if (sqe->opcode == IORING_OP_WRITE)
			++*(sqe->rw_flags & RWF_DSYNC ? &kernel.durable_writes
						      : &kernel.plain_writes);
		if (kernel.broken)
			sqe->fd = -1;
	}
	return __real_io_uring_submit(ring);
}

unsigned int kernel_stalled(const struct io_uring *ring)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < kept_count; i++)
		count += kept[i].ring == ring;
	return count;
}

void stall(struct session *session, struct nvme_command command)
{
	kernel.stalls = 1;
	session_send(session, command, sizeof(command));
	bench_run(SIM_MS);
	assert_int_equal(kernel.stalls, 0);
}

void end_stall(bool fails)
{
	for (unsigned int i = 0; i < kept_count; i++) {
		if (fails)
			kept[i].sqe.fd = -1;
		*io_uring_get_sqe(kept[i].ring) = kept[i].sqe;
	}
	kept_count = kernel.stalls = 0;
}
