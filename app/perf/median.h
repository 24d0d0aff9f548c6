/* SPDX-License-Identifier: BSD-3-Clause */
/* The median of the slices of a measurement. */
#ifndef FERRULE_PERF_MEDIAN_H
#define FERRULE_PERF_MEDIAN_H

#include <stdlib.h>

static inline int by_value(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

/* Sorts the values, of which there is at least one. */
static inline double median(double *values, unsigned int count)
{
	qsort(values, count, sizeof(*values), by_value);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

#endif
