/* SPDX-License-Identifier: BSD-3-Clause */
/* Percentiles of any number of samples in constant space, exact to within 0.4%. */
#ifndef FERRULE_PERF_HISTOGRAM_H
#define FERRULE_PERF_HISTOGRAM_H

#include <stdint.h>

#define HISTOGRAM_BITS 7 /* each power of two has 2^7 buckets */
#define HISTOGRAM_BUCKETS ((64 - HISTOGRAM_BITS + 1) << HISTOGRAM_BITS)

struct histogram {
	uint64_t counts[HISTOGRAM_BUCKETS];
};

static inline void histogram_add(struct histogram *histogram, uint64_t value)
{
	unsigned int shift = 63 - HISTOGRAM_BITS - __builtin_clzll(value | 1U << HISTOGRAM_BITS);

	histogram->counts[(shift << HISTOGRAM_BITS) + (value >> shift)]++;
}

/* Moves every sample of `from` into `into`. */
void histogram_move(struct histogram *into, struct histogram *from);

/* The value that this fraction of the samples does not exceed; 0 if there are none. */
double histogram_quantile(const struct histogram *histogram, double fraction);

#endif
