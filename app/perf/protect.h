/* SPDX-License-Identifier: BSD-3-Clause */
/* --protect: the source of the data inserts tuples, and its sink checks and strips them. */
#ifndef FERRULE_PERF_PROTECT_H
#define FERRULE_PERF_PROTECT_H

#include "side.h"

/* Makes requests reach the buffer through a signature key or, with --by-hand, a staging copy. */
int protect_buffer(struct side *side, struct buffer *buffer, uint32_t access);

/* --by-hand, for `length` bytes of the wire from `offset`. The second prints a bad block. */
void protect_stage(const struct side *side, uint64_t offset, uint64_t length);
int protect_unstage(const struct side *side, uint64_t offset, uint64_t length);

#endif
