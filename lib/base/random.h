/* SPDX-License-Identifier: BSD-3-Clause */
/* Unpredictable numbers, drawn in bulk. For control calls: a refill may enter the kernel. */
#ifndef FERRULE_BASE_RANDOM_H
#define FERRULE_BASE_RANDOM_H

#include <stddef.h>
#include <stdint.h>

#include <rte_common.h>

typedef void random_fill_fn(void *arg, void *bytes, size_t size);

struct random {
	random_fill_fn *fill;
	void *arg;
	unsigned int left;
	uint32_t words[1024];
};

/* Refills now if need be, so that the next `count` draws do not. */
static inline void random_reserve(struct random *random, unsigned int count)
{
	if (random->left >= count)
		return;
	random->fill(random->arg, random->words, sizeof(random->words));
	random->left = RTE_DIM(random->words);
}

static inline uint32_t random_draw(struct random *random)
{
	random_reserve(random, 1);
	return random->words[--random->left];
}

#endif
