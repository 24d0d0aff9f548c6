/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * io-read and io-write: block I/O as NVMe over Fabrics shapes it. The host SENDs each command in a
 * post of its own, on a random QP. The target WRITEs the block and SENDs a response, or READs the
 * block and then SENDs the response. The QPs of each end receive from one WQ.
 */
#include <err.h>

#include "io.h"
#include "side.h"

struct block_io {
	struct io_end end;
	struct io_capsule *inbox; /* a receive's ID indexes it */
	struct fer_wq *wq;
	struct buffer capsules, data;
};

static int post_receive(struct block_io *io, uint64_t id)
{
	const struct fer_sge sge = {(uintptr_t)&io->inbox[id], IO_COMMAND_BYTES, io->capsules.lkey};
	const struct fer_recv_wr wr = {.id = id, .sge = &sge, .num_sge = 1};

	return likely(fer_wq_post(io->wq, &wr, 1) == 1) ? 0 : cannot("post a receive");
}

static int post(const struct lane *lane, const struct fer_send_wr *wrs, int count)
{
	int taken = fer_post_send(lane->qp, wrs, count);

	if (likely(taken == count))
		return 0;
	if (taken < 0)
		return cannot("post a request");
	warnx("a send queue is full of requests that were answered but never acknowledged");
	return -1;
}

static int open_queues(struct side *side, struct block_io *io)
{
	struct fer_wq_opts wq_opts;
	struct fer_qp_opts opts;

	if (side_create_cq(side, RTE_MAX(4 * side->plan.depth, 1024U)) != 0)
		return -1;
	fer_wq_opts_init(&wq_opts, sizeof(wq_opts));
	wq_opts.cq = side->cq;
	wq_opts.depth = RTE_MAX(wq_opts.depth, side->plan.depth);
	if (fer_wq_create(side->pd, &wq_opts, &io->wq) != 0)
		return cannot("create a WQ");
	fer_qp_opts_init(&opts, sizeof(opts));
	opts.wq = io->wq;
	opts.sq_depth = plan_io_sq_depth(&side->plan);
	opts.max_send_sge = 1;
	opts.max_inline = 0;
	return side_create_lanes(side, &opts);
}

/* The disk comes last, as it may take what memory is left. */
static int io_side_open(struct side *side)
{
	struct block_io *io = side->state = allocate(1, sizeof(*io));
	const bool host = side_is_initiator(side);
	struct io_end *end = side->io = &io->end;
	uint32_t access = FER_ACCESS_LOCAL_WRITE;

	if (open_queues(side, io) != 0 ||
	    io_open(end, &side->plan, host, side->workload == &io_write,
		    fer_engine_numa_node(side->engine)) != 0)
		return -1;
	io->inbox = host ? end->responses : end->commands;
	io->capsules.bytes = (uint8_t *)end->commands;
	io->data.bytes = end->data;
	if (side_register(side, &io->capsules, sizeof(*io->inbox) * 2 * end->window, access) != 0)
		return -1;
	if (host)
		access |= end->writing ? FER_ACCESS_REMOTE_READ : FER_ACCESS_REMOTE_WRITE;
	if (side_register(side, &io->data, io_data_bytes(end), access) != 0)
		return -1;
	side->exposed.blocks = end->blocks;
	for (uint32_t id = 0; id < end->window; id++)
		if (post_receive(io, id) != 0)
			return -1;
	return 0;
}

static void io_side_stop(struct side *side)
{
	struct block_io *io = side->state;

	if (io->wq != NULL)
		fer_wq_destroy(io->wq);
	side_deregister(&io->capsules);
	side_deregister(&io->data);
	io_close(&io->end);
}

static bool io_side_verify(struct side *side, const struct tally *tally)
{
	return side_counts_agree(side, tally) && io_verify(side->io);
}

static int host_start(struct side *side)
{
	struct block_io *io = side->state;

	io_aim(&io->end, side->remote.blocks, side->flow);
	for (uint32_t slot = 0; slot < io->end.window; slot++)
		io->end.commands[slot].rkey = fer_mr_rkey(io->data.mr);
	return 0;
}

static int send_command(struct side *side, struct block_io *io, uint64_t now)
{
	struct io_end *host = &io->end;
	const struct io_capsule *command = io_prepare(host, host->idle[--host->idle_count], now);
	const struct fer_sge sge = {(uintptr_t)command, IO_COMMAND_BYTES, io->capsules.lkey};
	const struct fer_send_wr wr = {
		.op = FER_OP_SEND, .flags = FER_SEND_SIGNALED, .sge = &sge, .num_sge = 1};

	side->posted++;
	return post(&side->lanes[io_random(host, side->plan.qps)], &wr, 1);
}

static int take_response(struct side *side, struct block_io *io, const struct fer_wc *wc,
			 uint64_t now)
{
	struct lane *lane = wc->context;

	if (!io_finish(&io->end, &io->inbox[wc->id], now, side->latency))
		return -1;
	lane->completed++;
	side->completed++;
	return post_receive(io, wc->id);
}

static int host_poll(struct side *side, uint64_t now)
{
	struct block_io *io = side->state;
	struct fer_wc wcs[REAP_BURST];
	int count = side_reap(side, wcs);

	for (int i = 0; i < count; i++)
		if (wcs[i].op == FER_OP_RECV && take_response(side, io, &wcs[i], now) != 0)
			return -1;
	while (count >= 0 && io->end.idle_count > 0 && side->posted < side->limit)
		if (send_command(side, io, now) != 0)
			return -1;
	return count;
}

/* Acts on a command, or on the end of its READ, which has the same ID. */
static int serve(struct side *side, struct block_io *io, const struct fer_wc *wc)
{
	const struct io_end *target = &io->end;
	const struct io_capsule *command = &io->inbox[wc->id];

	if (!io_check_capsule(target, command))
		return -1;

	struct io_capsule *response = &target->responses[command->slot];
	const struct fer_sge block = {(uintptr_t)io_block(target, command), target->size,
				      io->data.lkey};
	const struct fer_sge reply = {(uintptr_t)response, IO_RESPONSE_BYTES, io->capsules.lkey};
	const struct fer_send_wr wrs[] = {
		{
			.id = wc->id,
			.op = target->writing ? FER_OP_READ : FER_OP_WRITE,
			.flags = target->writing ? FER_SEND_SIGNALED : 0,
			.sge = &block,
			.num_sge = 1,
			.remote = {.addr = command->addr, .rkey = command->rkey},
		},
		{.op = FER_OP_SEND, .flags = FER_SEND_SIGNALED, .sge = &reply, .num_sge = 1},
	};

	if (target->writing && wc->op == FER_OP_RECV)
		return post(wc->context, &wrs[0], 1);
	if (target->writing && !io_check_stamps(target, command))
		return -1;
	response->slot = command->slot;
	side->completed++;
	if (post_receive(io, wc->id) != 0)
		return -1;
	return target->writing ? post(wc->context, &wrs[1], 1) : post(wc->context, wrs, 2);
}

static int target_poll(struct side *side, uint64_t now __rte_unused)
{
	struct fer_wc wcs[REAP_BURST];
	int count = side_reap(side, wcs);

	for (int i = 0; i < count; i++)
		if (wcs[i].op != FER_OP_SEND && serve(side, side->state, &wcs[i]) != 0)
			return -1;
	return count;
}

const struct workload io_read = {
	.name = "io-read",
	.summary = "random reads of blocks, as in NVMe over Fabrics",
	.op = FER_OP_READ,
	.size = 4096,
	.qps = 64,
	.storage = true,
	.initiator = {host_start, host_poll, io_side_verify, io_side_stop, io_side_open},
	.target = {NULL, target_poll, io_side_verify, io_side_stop, io_side_open},
};

const struct workload io_write = {
	.name = "io-write",
	.summary = "random writes of blocks, as in NVMe over Fabrics",
	.op = FER_OP_WRITE,
	.size = 4096,
	.qps = 64,
	.storage = true,
	.initiator = {host_start, host_poll, io_side_verify, io_side_stop, io_side_open},
	.target = {NULL, target_poll, io_side_verify, io_side_stop, io_side_open},
};
