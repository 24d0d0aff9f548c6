/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory for the stack itself, which the DMA keys cannot reach. Never from a poll. */
#ifndef FERRULE_MEM_HEAP_H
#define FERRULE_MEM_HEAP_H

#include <stddef.h>
#include <stdint.h>

/* In place of a NUMA node: libc's memory. It shares no lock with DPDK's allocator. */
enum {
	HEAP_ORDINARY = -2
};

/* Where one owner's memory comes from, and whose bill it goes on. */
struct heap {
	int socket;
	_Atomic uint64_t *bytes; /* May be NULL. */
};

/* Zeroed and cache-aligned. On failure, NULL, with a sentence that names `what`. */
void *heap_alloc(const struct heap *heap, size_t size, const char *what);

/* `size` is what was asked for. NULL is allowed. */
void heap_free(const struct heap *heap, void *object, size_t size);

/* Gives idle slabs back. */
void heap_trim(void);

#endif
