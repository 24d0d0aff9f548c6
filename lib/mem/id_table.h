/* SPDX-License-Identifier: BSD-3-Clause */
/* Objects under random IDs: one load to look up, no collisions, no lock for readers. */
#ifndef FERRULE_MEM_ID_TABLE_H
#define FERRULE_MEM_ID_TABLE_H

#include <stdalign.h>

#include "mem/grace.h"
#include "mem/heap.h"

/*
 * An object starts with its uint32_t ID and sits in slot `id & mask`. IDs are drawn until that slot
 * is free, so they stay apart when the table doubles. At most half of the slots are used.
 */
enum {
	ID_TABLE_FIRST_BITS = 4,
	ID_TABLE_FEW = 1 << (ID_TABLE_FIRST_BITS - 2),
	ID_TABLE_BITS_MASK = 63
};

typedef void *_Atomic id_slot;

struct id_table {
	alignas(ID_TABLE_BITS_MASK + 1) id_slot first[1 << ID_TABLE_FIRST_BITS];
	_Atomic uintptr_t slots; /* Their address, plus log2 of their number. */
	uint32_t count;
	uint32_t trim_below;
	const struct heap *heap;
	struct grace *grace;
	struct grace_reader *reader; /* The only one that looks at it, or NULL if all do. */
};

static inline id_slot *id_table_slot(uintptr_t slots, uint32_t id)
{
	return (id_slot *)(slots & ~(uintptr_t)ID_TABLE_BITS_MASK) +
	       (id & ((UINT64_C(1) << (slots & ID_TABLE_BITS_MASK)) - 1));
}

/* The only object that can have this ID, or NULL. The caller compares the ID. */
static inline void *id_table_peek(const struct id_table *table, uint32_t id)
{
	return atomic_load(id_table_slot(table->slots, id));
}

static inline uint32_t id_table_size(const struct id_table *table)
{
	return 1U << (table->slots & ID_TABLE_BITS_MASK);
}

void id_table_init(struct id_table *table, const struct heap *heap, struct grace *grace,
		   struct grace_reader *reader);

/* Makes room for one more object. Growing waits for polls in progress. */
int id_table_reserve(struct id_table *table);

/* Whether an object could be inserted under this ID. */
static inline bool id_table_vacant(const struct id_table *table, uint32_t id)
{
	return id_table_peek(table, id) == NULL;
}

void id_table_insert(struct id_table *table, void *object);

/* Puts an object in the place of the one with its ID. */
void id_table_replace(struct id_table *table, void *object);

/* Readers may hold the object until a grace period has passed. */
void id_table_remove(struct id_table *table, uint32_t id);

/*
 * Gives back the table's memory if only a few objects are left, and they fit the first slots, as
 * those from before it grew do. That waits for polls in progress.
 */
void id_table_trim(struct id_table *table);

#endif
