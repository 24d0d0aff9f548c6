/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads percentiles out of a histogram. */
#include "histogram.h"

void histogram_move(struct histogram *into, struct histogram *from)
{
	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++) {
		into->counts[i] += from->counts[i];
		from->counts[i] = 0;
	}
}

static double bucket_middle(unsigned int bucket)
{
	unsigned int power = bucket >> HISTOGRAM_BITS;
	unsigned int shift = power > 0 ? power - 1 : 0;
	uint64_t lowest = (uint64_t)(bucket - (shift << HISTOGRAM_BITS)) << shift;

	return (double)lowest + (double)((UINT64_C(1) << shift) - 1) / 2;
}

double histogram_quantile(const struct histogram *histogram, double fraction)
{
	uint64_t total = 0, seen = 0;

	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++)
		total += histogram->counts[i];
	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++) {
		seen += histogram->counts[i];
		if (seen > 0 && (double)seen >= fraction * (double)total)
			return bucket_middle(i);
	}
	return 0;
}
