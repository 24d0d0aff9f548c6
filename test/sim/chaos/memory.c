/* SPDX-License-Identifier: BSD-3-Clause */
/* Buffers that show any byte written out of place or out of time. */
#include <stdlib.h>

#include "chaos.h"
#include <isa-l/crc.h>

enum {
	GUARD = 32,
	GUARD_PATTERN = 1
};

struct buffer *buffer_create(struct world *world, uint32_t length, uint64_t pattern)
{
	struct buffer *buffer = malloc(sizeof(*buffer) + GUARD + length + GUARD);

	require(buffer, "out of memory");
	*buffer = (struct buffer){
		.next = world->buffers,
		.length = length,
		.bytes = (uint8_t *)(buffer + 1) + GUARD,
	};
	dice_fill(&(struct dice){GUARD_PATTERN}, buffer->bytes - GUARD, GUARD);
	dice_fill(&(struct dice){pattern}, buffer->bytes, length);
	dice_fill(&(struct dice){GUARD_PATTERN}, buffer->bytes + length, GUARD);
	world->buffers = buffer;
	return buffer;
}

/* The key covers the second guard, so that the stack's care is tested and not the key's range. */
void buffer_register(struct buffer *buffer, const struct node *node)
{
	OK(fer_mr_register_at(node->host->pd, buffer->bytes, buffer->length + GUARD, 0, ALL_RIGHTS,
			      &buffer->mr));
	buffer->key = fer_mr_lkey(buffer->mr);
}

void buffer_deregister(struct buffer *buffer)
{
	if (buffer->mr)
		OK(fer_mr_deregister(buffer->mr));
	buffer->mr = NULL;
}

static void check_frozen(const struct buffer *buffer)
{
	require(!buffer->frozen || buffer->crc == crc32_gzip_refl(0, buffer->bytes, buffer->length),
		"a buffer changed after the stack had given it back");
}

void buffer_freeze(struct buffer *buffer, bool scribble)
{
	check_frozen(buffer);
	if (scribble)
		memset(buffer->bytes, 0x5a, buffer->length);
	buffer->frozen = true;
	buffer->crc = crc32_gzip_refl(0, buffer->bytes, buffer->length);
}

bool holds_pattern(const uint8_t *bytes, uint32_t length, uint64_t pattern)
{
	uint8_t expected[MAX_LENGTH];

	dice_fill(&(struct dice){pattern}, expected, length);
	return memcmp(bytes, expected, length) == 0;
}

void buffers_check_and_free(struct world *world)
{
	while (world->buffers) {
		struct buffer *buffer = world->buffers;

		require(holds_pattern(buffer->bytes - GUARD, GUARD, GUARD_PATTERN) &&
				holds_pattern(buffer->bytes + buffer->length, GUARD, GUARD_PATTERN),
			"guard bytes changed");
		check_frozen(buffer);
		buffer_deregister(buffer);
		world->buffers = buffer->next;
		free(buffer);
	}
}
