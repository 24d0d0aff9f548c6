/* SPDX-License-Identifier: BSD-3-Clause */
/* Fills the memory of block I/O, and compares it afterwards. */
#include "io.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include <rte_malloc.h>

#include "allocate.h"
#include "pattern.h"

#define STAMP sizeof(uint64_t)
#define SPARE_BYTES (8 << 20) /* that a disk leaves for connections and the other engines */

static bool is_sink(const struct io_end *end)
{
	return end->host != end->writing;
}

static uint32_t block_count(const struct io_end *end)
{
	return end->host ? end->window : end->blocks;
}

uint64_t io_data_bytes(const struct io_end *end)
{
	return (uint64_t)block_count(end) * end->size;
}

static uint8_t *model_block(const struct io_end *end, struct pattern pattern)
{
	uint8_t *block = allocate(1, RTE_ALIGN_CEIL(end->size, STAMP));

	pattern_fill(pattern, block, end->size);
	return block;
}

static void *allocate_data(const struct io_end *end, int numa_node)
{
	return rte_malloc_socket(NULL, io_data_bytes(end), 4096, numa_node);
}

/* Halves the default disk until DPDK has room for it. */
static void fit_disk(struct io_end *end, unsigned int engines, int numa_node)
{
	void *spare = rte_malloc_socket(NULL, (size_t)engines * SPARE_BYTES, 0, numa_node);

	end->blocks = RTE_MAX(DEFAULT_DISK / engines / end->size, UINT64_C(1));
	while ((end->data = allocate_data(end, numa_node)) == NULL && end->blocks > 1)
		end->blocks /= 2;
	rte_free(spare);
}

static void fill(struct io_end *end)
{
	uint8_t *model = model_block(end, is_sink(end) ? PATTERN_UNWRITTEN(end->pattern)
						       : PATTERN_DATA(end->pattern));
	uint8_t *data = end->data;

	for (uint32_t block = 0; block < block_count(end); block++, data += end->size) {
		memcpy(data, model, end->size);
		if (!is_sink(end))
			io_stamp(end, data, block);
	}
	free(model);
}

static void open_slots(struct io_end *host)
{
	host->idle = allocate(host->window, sizeof(*host->idle));
	host->issued_at = allocate(host->window, sizeof(*host->issued_at));
	for (uint32_t slot = 0; slot < host->window; slot++) {
		host->commands[slot].slot = slot;
		host->commands[slot].addr = (uintptr_t)io_block(host, &host->commands[slot]);
		host->idle[host->idle_count++] = slot;
	}
}

int io_open(struct io_end *end, const struct plan *plan, bool host, bool writing, int numa_node)
{
	*end = (struct io_end){
		.commands = rte_zmalloc_socket(NULL, sizeof(struct io_capsule) * 2 * plan->depth,
					       4096, numa_node),
		.size = plan->size,
		.window = plan->depth,
		.pattern = plan->pattern,
		.blocks = plan->blocks,
		.host = host,
		.writing = writing,
	};
	if (!host && plan->blocks == 0)
		fit_disk(end, plan->engines, numa_node);
	else
		end->data = allocate_data(end, numa_node);
	if (end->commands == NULL || end->data == NULL) {
		warnx("DPDK has no room for %" PRIu64
		      " bytes of blocks; give it more memory, or ask "
		      "for a smaller %s",
		      io_data_bytes(end), host ? "--window" : "--disk");
		return -1;
	}
	end->responses = end->commands + end->window;
	fill(end);
	if (host)
		open_slots(end);
	return 0;
}

void io_aim(struct io_end *host, uint32_t blocks, unsigned int flow)
{
	host->blocks = blocks;
	host->random = (uint64_t)(flow + 1) << 32;
}

void io_close(struct io_end *end)
{
	rte_free(end->commands);
	rte_free(end->data);
	free(end->idle);
	free(end->issued_at);
}

/* A block that no command has named is as it began. */
bool io_verify(const struct io_end *end)
{
	uint8_t *written, *unwritten;
	uint32_t block = 0, arrived = 0;

	if (!is_sink(end))
		return true;
	written = model_block(end, PATTERN_DATA(end->pattern));
	unwritten = model_block(end, PATTERN_UNWRITTEN(end->pattern));
	for (uint8_t *data = end->data; block < block_count(end); block++, data += end->size) {
		if (memcmp(data, unwritten, end->size) == 0)
			continue;
		io_stamp(end, written, end->host ? end->commands[block].block : block);
		if (memcmp(data, written, end->size) != 0)
			break;
		arrived++;
	}
	free(written);
	free(unwritten);
	if (block < block_count(end))
		warnx("the data is wrong in %s %u", end->host ? "slot" : "block", block);
	return block == block_count(end) && arrived > 0;
}

bool io_bad_capsule(const struct io_capsule *capsule)
{
	warnx("the other end named slot %u and block %u, which are out of place", capsule->slot,
	      capsule->block);
	return false;
}

bool io_bad_stamps(uint32_t block)
{
	warnx("block %u arrived with the wrong stamps", block);
	return false;
}
