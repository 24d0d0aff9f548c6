/* SPDX-License-Identifier: BSD-3-Clause */
/* Read, Write and Flush: checking them, and carrying them out in RAM. */
#include <string.h>

#include <rte_common.h>

#include "target.h"

/* RAM. A read goes straight from the namespace to the wire. */

/*
 * Pages that were never written go out through the dump-and-fill key, which reads no memory. They
 * do hold zeros, so once the SGEs run out the last one can take all the rest from memory.
 */
static void ram_read(struct request *request)
{
	const struct disk *disk = request->disk;
	const uint64_t end = disk_offset(request, 0) + request->length;
	const uint32_t zero_lkey = request->queue->worker->target->zero_lkey;
	struct fer_sge sges[MAX_READ_SGES];
	unsigned int count = 0;

	for (uint64_t at = disk_offset(request, 0), stop; at < end; at = stop) {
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

/* Tuples are checked before any block leaves, so the blocks must not change meanwhile. */
static void ram_read_protected(struct request *request)
{
	if (!order_claim_to_read(request, ram_read_protected))
		return;
	memcpy(request->data, request->disk->ram + disk_offset(request, 0),
	       stored_length(request, 0, request->blocks));
	order_leave(request, false);
	request_reply_blocks(request);
}

static void ram_store(struct request *request)
{
	const struct disk *disk = request->disk;
	const uint64_t first = disk_offset(request, 0), last = first + request->length - 1;

	if (!order_claim(request, ram_store))
		return;
	for (uint64_t page = first / NVME_PAGE; disk->written && page <= last / NVME_PAGE; page++)
		if (!disk->written[page])
			disk->written[page] = true;
	while (order_next_run(request))
		memcpy(disk->ram + disk_offset(request, request->run_start),
		       request->data + buffer_offset(request, request->run_start),
		       stored_length(request, request->run_start, request->run_end));
	order_leave(request, true);
	request_succeed(request);
}

/* An RDMA READ into the namespace could not be kept off newer data, so it goes to a buffer. */
static void ram_write(struct request *request)
{
	request_fetch(request, ram_store);
}

/* Commands. */

static uint16_t check_transfer(struct request *request, bool reads)
{
	const struct nvme_command *command = &request->command;
	const uint32_t blocks = (command->io.control & UINT16_MAX) + 1;
	const uint64_t size = request->disk->blocks;

	if (blocks > MAX_TRANSFER >> BLOCK_SHIFT)
		return NVME_INVALID_FIELD;
	if (command->io.lba >= size || blocks > size - command->io.lba)
		return NVME_LBA_OUT_OF_RANGE;
	request->blocks = blocks;
	if (!request->disk->is_protected)
		return request_map(request, blocks << BLOCK_SHIFT, reads);

	const uint16_t status = protection_check_command(request);

	return status ? status
		      : request_map(request, blocks * protection_wire_block(request), reads);
}

static void transfer(struct request *request)
{
	struct worker *worker = request->queue->worker;
	const bool reads = request->command.opcode == NVME_READ;
	struct traffic *traffic = reads ? &worker->reads : &worker->writes;
	const uint16_t status = check_transfer(request, reads);

	if (status) {
		request_finish(request, status);
		return;
	}
	counter_add(&traffic->commands, 1);
	counter_add(&traffic->blocks, request->blocks);
	if (!reads)
		order_enter(request);

	const uint32_t size = request->blocks << BLOCK_SHIFT;

	if (!request->disk->ram)
		request_borrow(request, size, reads ? file_read : file_write);
	else if (reads && request->disk->is_protected)
		request_borrow(request, size, ram_read_protected);
	else if (reads)
		request_borrow(request, 0, ram_read);
	else
		request_borrow(request, size, ram_write);
}

void io_execute(struct request *request)
{
	const struct nvme_command *command = &request->command;

	request->disk = namespace_find(request_subsystem(request), command->nsid);
	if (command->opcode > NVME_READ)
		request_finish(request, NVME_INVALID_OPCODE);
	else if (command->opcode == NVME_FLUSH && command->nsid == NVME_ALL_NAMESPACES)
		request_borrow(request, 0, file_flush_all);
	else if (!request->disk)
		request_finish(request, NVME_INVALID_NAMESPACE);
	else if (command->opcode != NVME_FLUSH)
		transfer(request);
	else if (request->disk->ram)
		request_succeed(request);
	else
		request_borrow(request, 0, file_flush);
}
