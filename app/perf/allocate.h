/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory for the program's own books, laid out so that lcores share no cache line. */
#ifndef FERRULE_PERF_ALLOCATE_H
#define FERRULE_PERF_ALLOCATE_H

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "support/args.h"

/* What different lcores write lies so far apart, as some CPUs fetch cache lines in pairs. */
#define APART 128

/* As calloc(), but on cache lines of its own, and it exits if it fails. */
static inline void *allocate(size_t count, size_t size)
{
	size_t bytes = (count * size / APART + 1) * APART;
	void *memory = aligned_alloc(APART, bytes);

	if (memory == NULL)
		err(APP_EXIT_FAILURE, "cannot allocate %zu objects of %zu bytes", count, size);
	return memset(memory, 0, bytes);
}

#endif
