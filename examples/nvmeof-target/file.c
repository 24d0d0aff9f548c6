/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading, writing and syncing a namespace's file, through the worker's io_uring. */
#include <err.h>
#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#include "target.h"

/* The ring has an entry for each request that can be active. */
static struct io_uring_sqe *disk_entry(struct request *request, request_step *next)
{
	struct worker *worker = request->queue->worker;
	struct io_uring_sqe *sqe = io_uring_get_sqe(&worker->ring);

	worker->disk_requests++;
	request->next = next;
	request->sync = 0;
	io_uring_sqe_set_data(sqe, request);
	return sqe;
}

/*
 * The kernel reports a failed write-back once, to whichever sync of the file looks first. So a
 * sync's success counts only when all that overlapped it, on any lcore, have succeeded too.
 */
static void begin_sync(struct request *request)
{
	struct disk *disk = request->disk;

	pthread_mutex_lock(&disk->lock);
	request->sync = ++disk->last_begun;
	TAILQ_INSERT_TAIL(&disk->syncs, request, syncing);
	pthread_mutex_unlock(&disk->lock);
}

static void end_sync(struct request *request)
{
	struct disk *disk = request->disk;

	pthread_mutex_lock(&disk->lock);
	request->last_overlap = disk->last_begun;
	if (request->disk_result < 0)
		disk->failed_up_to = disk->last_begun;
	TAILQ_REMOVE(&disk->syncs, request, syncing);
	disk->ended_up_to =
		TAILQ_EMPTY(&disk->syncs) ? disk->last_begun : TAILQ_FIRST(&disk->syncs)->sync - 1;
	pthread_mutex_unlock(&disk->lock);
	STAILQ_INSERT_TAIL(&request->queue->worker->settling, request, waiting);
}

static bool settle(struct worker *worker)
{
	struct request *request = STAILQ_FIRST(&worker->settling);

	if (!request)
		return false;
	STAILQ_INIT(&worker->settling);
	for (struct request *next; request; request = next) {
		next = STAILQ_NEXT(request, waiting);
		if (request->disk->ended_up_to >= request->last_overlap)
			request->next(request);
		else
			STAILQ_INSERT_TAIL(&worker->settling, request, waiting);
	}
	return true;
}

static bool reap(struct worker *worker)
{
	struct io_uring_cqe *cqe;

	if (!worker->disk_requests)
		return false;
	/* What the kernel cannot take now stays in the ring for the next poll. */
	if (io_uring_sq_ready(&worker->ring))
		io_uring_submit(&worker->ring);

	unsigned int count = io_uring_cq_ready(&worker->ring);

	/* A check for truncation vouches only for what had ended before it. */
	worker->checked_disks = 0;
	while (count-- && io_uring_peek_cqe(&worker->ring, &cqe) == 0) {
		struct request *request = io_uring_cqe_get_data(cqe);

		request->disk_result = cqe->res;
		io_uring_cqe_seen(&worker->ring, cqe);
		worker->disk_requests--;
		(request->sync ? end_sync : request->next)(request);
	}
	return true;
}

bool file_poll(struct worker *worker)
{
	bool busy = reap(worker);

	busy |= settle(worker);
	worker->checked_disks = 0;
	return busy;
}

/* The check takes system calls, so a batch of requests shares one. */
static bool truncated(const struct request *request)
{
	struct worker *worker = request->queue->worker;
	const uint32_t bit = UINT32_C(1) << (request->disk->nsid - 1);

	static_assert(MAX_NAMESPACES <= 32, "each has a bit");
	if (!(worker->checked_disks & bit))
		truncation_check(request->disk);
	worker->checked_disks |= bit;
	return request->disk->truncated;
}

/* Logs it, and returns the status for the host. */
static uint16_t disk_error(const struct request *request, const char *action, uint16_t status)
{
	const int result = request->disk_result;

	if (!request->disk->truncated)
		warnx("cannot %s namespace %u: %s", action, request->disk->nsid,
		      result < 0 ? strerror(-result) : "it has shrunk, or lost earlier writes");
	return result == -ENOSPC || result == -EDQUOT ? NVME_CAPACITY_EXCEEDED : status;
}

static void read_done(struct request *request)
{
	const bool whole =
		request->disk_result == (int32_t)stored_length(request, 0, request->blocks);

	if (request->extent_count)
		order_leave(request, false);
	if (whole)
		truncation_check_read(request);
	if (!truncated(request) && whole)
		request_reply_blocks(request);
	else
		request_finish(request, disk_error(request, "read", NVME_READ_ERROR));
}

static void read_blocks(struct request *request)
{
	if (request->disk->is_protected && !order_claim_to_read(request, read_blocks))
		return;
	request->tail_writes = request->disk->tail_writes;
	io_uring_prep_read(disk_entry(request, read_done), request->disk->fd, request->data,
			   stored_length(request, 0, request->blocks), disk_offset(request, 0));
}

static void start_sync(struct request *request, request_step *next)
{
	io_uring_prep_fsync(disk_entry(request, next), request->disk->fd, IORING_FSYNC_DATASYNC);
	begin_sync(request);
}

static uint16_t sync_status(const struct request *request)
{
	if (truncated(request) || request->disk->failed_up_to)
		return disk_error(request, "flush", NVME_WRITE_FAULT);
	return NVME_SUCCESS;
}

static void flush_done(struct request *request)
{
	request_finish(request, sync_status(request));
}

void file_flush(struct request *request)
{
	start_sync(request, flush_done);
}

static bool must_be_durable(const struct request *request)
{
	return request->command.io.control & NVME_FORCE_UNIT_ACCESS ||
	       request->queue->controller->write_through;
}

static void write_next_run(struct request *request);

static void run_done(struct request *request)
{
	if (request->disk_result ==
		    (int32_t)stored_length(request, request->run_start, request->run_end) &&
	    !(request->sync && request->sync <= request->disk->failed_up_to)) {
		truncation_note_run(request, true);
		write_next_run(request);
		return;
	}
	order_leave(request, false);
	request_finish(request, disk_error(request, "write", NVME_WRITE_FAULT));
}

static void submit_run(struct request *request)
{
	struct io_uring_sqe *sqe = disk_entry(request, run_done);

	truncation_note_run(request, false);
	io_uring_prep_write(sqe, request->disk->fd,
			    request->data + buffer_offset(request, request->run_start),
			    stored_length(request, request->run_start, request->run_end),
			    disk_offset(request, request->run_start));
	if (must_be_durable(request) && !order_is_superseded(request)) {
		sqe->rw_flags = RWF_DSYNC;
		begin_sync(request);
	}
}

static void write_next_run(struct request *request)
{
	/* Before a run too: the kernel would regrow the file, with zeros in place of what was lost.
	 */
	if (truncated(request)) {
		order_leave(request, false);
		request_finish(request, NVME_WRITE_FAULT);
		return;
	}
	if (order_next_run(request)) {
		submit_run(request);
		return;
	}
	order_leave(request, true);
	/* The cache was turned off meanwhile, or some of its blocks hold a later write's data. */
	if (!request->sync && must_be_durable(request))
		file_flush(request);
	else
		request_succeed(request);
}

static void claim_blocks(struct request *request)
{
	if (order_claim(request, claim_blocks))
		write_next_run(request);
}

void file_write(struct request *request)
{
	request_fetch(request, claim_blocks);
}

/* One file's failure must not leave the others unflushed. */
static void flush_all_step(struct request *request)
{
	const uint16_t status = sync_status(request);

	if (status)
		request->status = status;
	file_flush_all(request);
}

/* Goes on from the namespace that it flushed last. */
void file_flush_all(struct request *request)
{
	struct subsystem *subsystem = request_subsystem(request);
	struct disk *next = request->disk ? request->disk + 1 : subsystem->namespaces;

	for (; next < subsystem->namespaces + subsystem->namespace_count; next++) {
		if (!next->ram) {
			request->disk = next;
			start_sync(request, flush_all_step);
			return;
		}
	}
	request_finish(request, request->status);
}

/* A Read with FUA first makes its blocks durable. */
static void read_when_synced(struct request *request)
{
	const uint16_t status = sync_status(request);

	if (status)
		request_finish(request, status);
	else
		read_blocks(request);
}

void file_read(struct request *request)
{
	if (request->command.io.control & NVME_FORCE_UNIT_ACCESS)
		start_sync(request, read_when_synced);
	else
		read_blocks(request);
}
