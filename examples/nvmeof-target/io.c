/* SPDX-License-Identifier: BSD-3-Clause */
/* Read, Write and Flush. */
#include <err.h>
#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#include <rte_common.h>

#include "target.h"

static uint64_t byte_offset(const struct request *request)
{
	return request->command.io.lba << BLOCK_SHIFT;
}

static void succeed(struct request *request)
{
	request_finish(request, NVME_SUCCESS);
}

/* RAM. The data moves straight between the namespace and the wire. */

/*
 * Pages that were never written go out through the dump-and-fill key, which reads no memory. They
 * do hold zeros, so once the SGEs run out the last one can take all the rest from memory.
 */
static void ram_read(struct request *request)
{
	const struct disk *disk = request->disk;
	const uint64_t end = byte_offset(request) + request->length;
	const uint32_t zero_lkey = request->queue->worker->target->zero_lkey;
	struct fer_sge sges[MAX_READ_SGES];
	unsigned int count = 0;

	for (uint64_t at = byte_offset(request), stop; at < end; at = stop) {
		const uint32_t lkey = disk->written[at / NVME_PAGE] ? LKEY : zero_lkey;

		stop = RTE_MIN(end, (at / NVME_PAGE + 1) * NVME_PAGE);
		if (count == 0 || (sges[count - 1].lkey != lkey && count < MAX_READ_SGES))
			sges[count++] = (struct fer_sge){(uintptr_t)(disk->ram + at), 0, lkey};
		else if (lkey == LKEY)
			sges[count - 1].lkey = LKEY;
		sges[count - 1].length += (uint32_t)(stop - at);
	}
	request_reply(request, sges, count);
}

static void ram_write(struct request *request)
{
	const struct disk *disk = request->disk;
	const uint64_t first = byte_offset(request), last = first + request->length - 1;

	for (uint64_t page = first / NVME_PAGE; page <= last / NVME_PAGE; page++)
		if (!disk->written[page])
			disk->written[page] = true;
	request->data = disk->ram + first;
	request_fetch(request, succeed);
}

/* Files. */

/* The ring has an entry for each of the worker's requests. */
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

void io_disk_done(struct request *request)
{
	(request->sync ? end_sync : request->next)(request);
}

bool io_settle(struct worker *worker)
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

static void disk_failed(struct request *request, const char *action, uint16_t status)
{
	const int result = request->disk_result;

	warnx("cannot %s namespace %td: %s", action,
	      request->disk - request_subsystem(request)->namespaces + 1,
	      result < 0 ? strerror(-result) : "it has shrunk, or lost earlier writes");
	request_finish(request,
		       result == -ENOSPC || result == -EDQUOT ? NVME_CAPACITY_EXCEEDED : status);
}

static void file_read_done(struct request *request)
{
	const struct fer_sge sge = {(uintptr_t)request->data, request->length, LKEY};

	if (request->disk_result == (int32_t)request->length)
		request_reply(request, &sge, 1);
	else
		disk_failed(request, "read", NVME_READ_ERROR);
}

static void file_read(struct request *request)
{
	io_uring_prep_read(disk_entry(request, file_read_done), request->disk->fd, request->data,
			   request->length, byte_offset(request));
}

static void file_sync(struct request *request, request_step *next)
{
	io_uring_prep_fsync(disk_entry(request, next), request->disk->fd, IORING_FSYNC_DATASYNC);
	begin_sync(request);
}

static void file_sync_done(struct request *request, request_step *next)
{
	if (request->disk->failed_up_to)
		disk_failed(request, "flush", NVME_WRITE_FAULT);
	else
		next(request);
}

static void flush_done(struct request *request)
{
	file_sync_done(request, succeed);
}

static bool must_be_durable(const struct request *request)
{
	return request->command.io.control & NVME_FORCE_UNIT_ACCESS ||
	       request->queue->controller->write_through;
}

static void file_write_done(struct request *request)
{
	request->queue->disk_writes--;
	if (request->disk_result != (int32_t)request->length ||
	    (request->sync && request->sync <= request->disk->failed_up_to))
		disk_failed(request, "write", NVME_WRITE_FAULT);
	else if (!request->sync && must_be_durable(request))
		file_sync(request, flush_done); /* The cache was turned off meanwhile. */
	else
		succeed(request);
}

static void file_write(struct request *request)
{
	struct io_uring_sqe *sqe = disk_entry(request, file_write_done);

	request->queue->disk_writes++;
	io_uring_prep_write(sqe, request->disk->fd, request->data, request->length,
			    byte_offset(request));
	if (must_be_durable(request)) {
		sqe->rw_flags = RWF_DSYNC;
		begin_sync(request);
	}
}

static void file_fetch(struct request *request)
{
	request_fetch(request, file_write);
}

static void flush_all_step(struct request *request)
{
	file_sync_done(request, io_flush_all);
}

/* Goes on from the namespace that it flushed last. */
void io_flush_all(struct request *request)
{
	struct subsystem *subsystem = request_subsystem(request);
	struct disk *next = request->disk ? request->disk + 1 : subsystem->namespaces;

	for (; next < subsystem->namespaces + subsystem->namespace_count; next++) {
		if (!next->ram) {
			request->disk = next;
			file_sync(request, flush_all_step);
			return;
		}
	}
	succeed(request);
}

/* A Read with FUA first makes its blocks durable. */
static void file_read_when_synced(struct request *request)
{
	file_sync_done(request, file_read);
}

static void file_sync_and_read(struct request *request)
{
	file_sync(request, file_read_when_synced);
}

/* Commands. */

static uint16_t check_transfer(struct request *request)
{
	const struct nvme_command *command = &request->command;
	const uint32_t blocks = (command->io.control & UINT16_MAX) + 1;
	const uint64_t size = request->disk->blocks;

	if (blocks > MAX_TRANSFER >> BLOCK_SHIFT)
		return NVME_INVALID_FIELD;
	if (command->io.lba >= size || blocks > size - command->io.lba)
		return NVME_LBA_OUT_OF_RANGE;
	return request_map(request, blocks << BLOCK_SHIFT, command->opcode == NVME_READ);
}

/* Only the worker writes its counts, so they need no locked instruction. */
static void count(_Atomic uint64_t *counter, uint64_t more)
{
	atomic_store_explicit(counter, *counter + more, memory_order_relaxed);
}

static void transfer(struct request *request)
{
	struct worker *worker = request->queue->worker;
	const bool reads = request->command.opcode == NVME_READ;
	struct traffic *traffic = reads ? &worker->reads : &worker->writes;
	const uint16_t status = check_transfer(request);

	if (status) {
		request_finish(request, status);
		return;
	}
	count(&traffic->commands, 1);
	count(&traffic->blocks, request->length >> BLOCK_SHIFT);
	if (request->disk->ram)
		(reads ? ram_read : ram_write)(request);
	else if (!reads)
		request_borrow(request, file_fetch);
	else if (request->command.io.control & NVME_FORCE_UNIT_ACCESS)
		request_borrow(request, file_sync_and_read);
	else
		request_borrow(request, file_read);
}

void io_execute(struct request *request)
{
	const struct nvme_command *command = &request->command;

	request->disk = namespace_find(request_subsystem(request), command->nsid);
	if (command->opcode > NVME_READ)
		request_finish(request, NVME_INVALID_OPCODE);
	else if (command->opcode == NVME_FLUSH && command->nsid == NVME_ALL_NAMESPACES)
		io_flush_all(request);
	else if (!request->disk)
		request_finish(request, NVME_INVALID_NAMESPACE);
	else if (command->opcode != NVME_FLUSH)
		transfer(request);
	else if (request->disk->ram)
		succeed(request);
	else
		file_sync(request, flush_done);
}
