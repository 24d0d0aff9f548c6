/* SPDX-License-Identifier: BSD-3-Clause */
/* Growing and shrinking ID tables. */
#include "mem/id_table.h"

#include <errno.h>

static uintptr_t first_slots(struct id_table *table)
{
	return (uintptr_t)table->first | ID_TABLE_FIRST_BITS;
}

void id_table_init(struct id_table *table, const struct heap *heap, struct grace *grace,
		   struct grace_reader *reader)
{
	*table = (struct id_table){.heap = heap, .grace = grace, .reader = reader};
	table->slots = first_slots(table);
}

static void clear_first(struct id_table *table)
{
	for (uint32_t i = 0; i < 1U << ID_TABLE_FIRST_BITS; i++)
		table->first[i] = NULL;
}

static void replace_slots(struct id_table *table, uintptr_t slots)
{
	const uint32_t old_size = id_table_size(table);
	id_slot *old = id_table_slot(table->slots, 0);

	table->slots = slots;
	if (table->reader)
		grace_wait_reader(table->reader, grace_start(table->grace));
	else
		grace_wait(table->grace, grace_start(table->grace));
	if (old != table->first)
		heap_free(table->heap, (void *)old, old_size * sizeof(id_slot));
	else
		clear_first(table);
}

int id_table_reserve(struct id_table *table)
{
	const uint32_t size = id_table_size(table);

	if (table->count < size / 2)
		return 0;

	void *grown = heap_alloc(table->heap, 2 * sizeof(id_slot) * size, "a larger table");

	if (!grown)
		return -ENOMEM;

	uintptr_t slots = (uintptr_t)grown | ((table->slots & ID_TABLE_BITS_MASK) + 1);

	for (uint32_t i = 0; i < size; i++) {
		uint32_t *object = id_table_peek(table, i);

		if (object)
			atomic_init(id_table_slot(slots, *object), object);
	}
	replace_slots(table, slots);
	table->trim_below = ID_TABLE_FEW + 1;
	return 0;
}

void id_table_replace(struct id_table *table, void *object)
{
	/* Acquired in id_table_peek(). */
	atomic_store_explicit(id_table_slot(table->slots, *(uint32_t *)object), object,
			      memory_order_release);
}

void id_table_insert(struct id_table *table, void *object)
{
	id_table_replace(table, object);
	table->count++;
}

void id_table_remove(struct id_table *table, uint32_t id)
{
	/* Ordered by the grace_start() that follows. */
	atomic_store_explicit(id_table_slot(table->slots, id), NULL, memory_order_release);
	table->count--;
}

void id_table_trim(struct id_table *table)
{
	const uintptr_t first = first_slots(table);

	if (table->slots == first || table->count >= table->trim_below)
		return;
	for (uint32_t i = 0, moved = 0; moved < table->count; i++) {
		uint32_t *object = id_table_peek(table, i);

		if (!object)
			continue;
		if (*id_table_slot(first, *object)) {
			clear_first(table);
			table->trim_below = table->count; /* So that searches stay few. */
			return;
		}
		atomic_init(id_table_slot(first, *object), object);
		moved++;
	}
	replace_slots(table, first);
}
