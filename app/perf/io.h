/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The memory of block I/O at one end, whatever carries it: Ferrule, bare frames or TCP.
 *
 * A host has a slot for each command that it may have outstanding, and a target has a disk. Every
 * block holds the test's pattern between two stamps, which give its number. The end that receives a
 * block compares the stamps at once, and the rest when the test is over.
 */
#ifndef FERRULE_PERF_IO_H
#define FERRULE_PERF_IO_H

#include <string.h>
#include <sys/uio.h>

#include <rte_branch_prediction.h>

#include "histogram.h"
#include "options.h"

#define IO_COMMAND_BYTES 64
#define IO_RESPONSE_BYTES 16

/* A command. A response is the start of one, and only its slot counts. */
struct io_capsule {
	uint32_t slot, block;
	uint64_t addr; /* of the host's buffer */
	uint32_t rkey;
	uint8_t padding[44];
};

_Static_assert(sizeof(struct io_capsule) == IO_COMMAND_BYTES, "NVMe's commands have 64 bytes");

/* In the order in which they move. */
enum io_part {
	IO_COMMAND,
	IO_BLOCK,
	IO_RESPONSE
};

struct io_end {
	struct io_capsule *commands, *responses; /* `window` of each, in one allocation */
	uint8_t *data;				 /* the host's slots, or the disk */
	uint32_t size, window, pattern;
	uint32_t blocks; /* on the disk; the target tells the host */
	bool host, writing;

	/* The host's. */
	uint32_t idle_count, *idle;
	uint64_t *issued_at;
	uint64_t random;
};

/* Takes one engine's share of a plan. io_close() follows, even after a failure. */
int io_open(struct io_end *end, const struct plan *plan, bool host, bool writing, int numa_node);
void io_close(struct io_end *end);

/* Gives a host the size of its target's disk. Each flow draws a sequence of its own. */
void io_aim(struct io_end *host, uint32_t blocks, unsigned int flow);

uint64_t io_data_bytes(const struct io_end *end);

/* Compares every byte of the blocks that this end has received. */
bool io_verify(const struct io_end *end);

/* Each prints what is wrong, and returns false. */
bool io_bad_capsule(const struct io_capsule *capsule);
bool io_bad_stamps(uint32_t block);

/* A linear congruential generator: one seed gives one sequence, as the simulator needs. */
static inline uint32_t io_random(struct io_end *host, uint32_t limit)
{
	host->random = host->random * UINT64_C(0xd1342543de82ef95) + 1;
	return (host->random >> 32) * limit >> 32;
}

/* This end's copy of the block that a command names. */
static inline uint8_t *io_block(const struct io_end *end, const struct io_capsule *command)
{
	return end->data + (uint64_t)(end->host ? command->slot : command->block) * end->size;
}

static inline void io_stamp(const struct io_end *end, uint8_t *data, uint64_t block)
{
	memcpy(data, &block, sizeof(block));
	memcpy(data + end->size - sizeof(block), &block, sizeof(block));
}

static inline bool io_check_stamps(const struct io_end *end, const struct io_capsule *command)
{
	const uint8_t *data = io_block(end, command);
	uint64_t first, last;

	memcpy(&first, data, sizeof(first));
	memcpy(&last, data + end->size - sizeof(last), sizeof(last));
	return likely(first == command->block && last == first) || io_bad_stamps(command->block);
}

/* Capsules come from the other end, and index this end's memory. */
static inline bool io_check_capsule(const struct io_end *end, const struct io_capsule *capsule)
{
	return likely(capsule->slot < end->window && (end->host || capsule->block < end->blocks)) ||
	       io_bad_capsule(capsule);
}

/* Makes the slot's command name a random block, and readies the data of a write. */
static inline struct io_capsule *io_prepare(struct io_end *host, uint32_t slot, uint64_t now)
{
	struct io_capsule *command = &host->commands[slot];

	command->block = io_random(host, host->blocks);
	if (host->writing)
		io_stamp(host, io_block(host, command), command->block);
	host->issued_at[slot] = now;
	return command;
}

/* Checks a response and the data of a read, and frees the slot. */
static inline bool io_finish(struct io_end *host, const struct io_capsule *response, uint64_t now,
			     struct histogram *latency)
{
	if (!io_check_capsule(host, response) ||
	    (!host->writing && !io_check_stamps(host, &host->commands[response->slot])))
		return false;
	if (unlikely(host->idle_count == host->window))
		return io_bad_capsule(response);
	histogram_add(latency, now - host->issued_at[response->slot]);
	host->idle[host->idle_count++] = response->slot;
	return true;
}

/* The parts that an end sends or receives for each I/O, where no READ request asks for the block.
 */
struct io_message {
	enum io_part first, last;
};

static inline struct io_message io_message(const struct io_end *end, bool outgoing)
{
	if (end->host == outgoing)
		return (struct io_message){IO_COMMAND, end->writing ? IO_BLOCK : IO_COMMAND};
	return (struct io_message){end->writing ? IO_RESPONSE : IO_BLOCK, IO_RESPONSE};
}

/* Where a part lies, for an end that keeps each command in its slot. */
static inline struct iovec io_part(const struct io_end *end, uint32_t slot, enum io_part part)
{
	if (part == IO_BLOCK)
		return (struct iovec){io_block(end, &end->commands[slot]), end->size};
	return part == IO_COMMAND ? (struct iovec){&end->commands[slot], IO_COMMAND_BYTES}
				  : (struct iovec){&end->responses[slot], IO_RESPONSE_BYTES};
}

#endif
