/* SPDX-License-Identifier: BSD-3-Clause */
/* Objects by an address and a number, in trees: no allocation, and O(log n) for any key. */
#ifndef FERRULE_CM_INDEX_H
#define FERRULE_CM_INDEX_H

#include <bsd/sys/tree.h>

#include <ferrule/addr.h>

/* Lives in the object. Zeros make one that is in no index. */
struct index_entry {
	RB_ENTRY(index_entry) node;
	struct fer_ip ip;
	uint32_t number;
	bool listed;
};

/* Zeros make an empty one. */
RB_HEAD(index, index_entry);

/* Wherever there is no address to give, `ip` may be NULL. */
struct index_entry *index_find(struct index *index, const struct fer_ip *ip, uint32_t number);

/* Any entry with this number, or NULL. */
struct index_entry *index_find_number(struct index *index, uint32_t number);

/* Returns false, and does nothing, if the key is taken. */
bool index_insert(struct index *index, struct index_entry *entry, const struct fer_ip *ip,
		  uint32_t number);

/* Harmless on an entry that is not in it. */
void index_remove(struct index *index, struct index_entry *entry);

#endif
