/* SPDX-License-Identifier: BSD-3-Clause */
/* The pair's memory, and a shadow copy that shows stray writes. */
#include <rte_malloc.h>

#include "pair.h"

enum {
	GUARD = 4096,
	ARENA = 2 * MEMORY + 3 * GUARD
};

static uint64_t *arena;
static uint64_t shadow[ARENA / 8];

uint8_t *guarded_memory(unsigned int index)
{
	if (!arena)
		arena = rte_malloc("test", ARENA, GUARD);
	assert_non_null(arena);
	return (uint8_t *)arena + GUARD + (size_t)index * (MEMORY + GUARD);
}

void scramble(void)
{
	static uint64_t seed;
	const uint64_t salt = draw(&seed) | 1;

	for (size_t i = 0; i < RTE_DIM(shadow); i++)
		shadow[i] = (salt * (i + 1)) ^ (salt * (i + 1)) >> 29;
	memcpy(arena, shadow, ARENA);
}

void check_bytes(const void *to, const void *from, size_t length)
{
	const uint64_t offset = VA(to) - VA(arena);

	if (memcmp(to, from, length) != 0)
		assert_memory_equal(to, from, length);
	if (offset < ARENA)
		memcpy((uint8_t *)shadow + offset, from, length);
}

void check_memory(void)
{
	const uint8_t *byte = (const uint8_t *)arena;

	if (memcmp(arena, shadow, ARENA) == 0)
		return;
	for (const uint8_t *expected = (const uint8_t *)shadow; *byte == *expected; expected++)
		byte++;
	fail_msg("a stray write, at a.mem%+td or b.mem%+td", byte - a.mem, byte - b.mem);
}
