/* SPDX-License-Identifier: BSD-3-Clause */
/* cmocka, the headers that it needs, and a seeded source of numbers. */
#ifndef FERRULE_TEST_CHECK_H
#define FERRULE_TEST_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* SplitMix64: any seed is good. */
static inline uint64_t draw(uint64_t *seed)
{
	uint64_t z = *seed += UINT64_C(0x9e3779b97f4a7c15);

	z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
	return z ^ z >> 31;
}

/* A loop whose variable points at each element of an array. */
#define EACH(element, array)                              \
	for (__typeof__ (&(array)[0])(element) = (array); \
	     (element) < (array) + sizeof(array) / sizeof((array)[0]); (element)++)

#endif
