/* SPDX-License-Identifier: BSD-3-Clause */
/* Numbers, sizes, rates and times as the command lines spell them. */
#ifndef FERRULE_COMMON_PARSE_H
#define FERRULE_COMMON_PARSE_H

#include <stdint.h>

/*
 * Each takes the whole text and returns 0, -EINVAL if it is malformed, or -ERANGE if it is negative
 * or too large. They print nothing, and leave *value alone on failure.
 */

/* Decimal, or hexadecimal after 0x. A leading zero does not mean octal. */
int app_parse_number(const char *text, uint64_t *value);

/* A number with an optional binary K, M, G or T, in either case: 64K, 64kB, 64KiB. */
int app_parse_size(const char *text, uint64_t *value);

/* A real number with an optional decimal K, M, G or T, in either case: 2.5G. */
int app_parse_rate(const char *text, uint64_t *value);

/* A finite real number, such as seconds or a probability: 2, 0.25, 1e-3. */
int app_parse_real(const char *text, double *value);

#endif
