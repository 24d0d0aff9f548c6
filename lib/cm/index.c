/* SPDX-License-Identifier: BSD-3-Clause */
/* The indexes, as red-black trees. */
#include "cm/index.h"

#include <string.h>

static int compare(const struct index_entry *a, const struct index_entry *b)
{
	if (a->number != b->number)
		return a->number < b->number ? -1 : 1;
	return memcmp(&a->ip, &b->ip, sizeof(a->ip));
}

RB_GENERATE_INTERNAL(index, index_entry, node, compare, __attribute__((unused)) static)

static struct index_entry make_key(const struct fer_ip *ip, uint32_t number)
{
	return (struct index_entry){.ip = ip ? *ip : (struct fer_ip){{0}}, .number = number};
}

struct index_entry *index_find(struct index *index, const struct fer_ip *ip, uint32_t number)
{
	struct index_entry key = make_key(ip, number);

	return RB_FIND(index, index, &key);
}

struct index_entry *index_find_number(struct index *index, uint32_t number)
{
	struct index_entry key = make_key(NULL, number), *next = RB_NFIND(index, index, &key);

	return next && next->number == number ? next : NULL;
}

bool index_insert(struct index *index, struct index_entry *entry, const struct fer_ip *ip,
		  uint32_t number)
{
	*entry = make_key(ip, number);
	entry->listed = RB_INSERT(index, index, entry) == NULL;
	return entry->listed;
}

void index_remove(struct index *index, struct index_entry *entry)
{
	if (entry->listed)
		RB_REMOVE(index, index, entry);
	entry->listed = false;
}
