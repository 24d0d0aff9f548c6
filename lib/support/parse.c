/* SPDX-License-Identifier: BSD-3-Clause */
/* Numbers, sizes, rates and times as the command lines spell them. */

#include "parse.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The C library would skip spaces and accept signs, "inf" and "nan". */
static int check_start(const char *text)
{
	const char *digits = text + (text[0] == '-');

	if (!isdigit((unsigned char)digits[digits[0] == '.']))
		return -EINVAL;
	return digits == text ? 0 : -ERANGE;
}

static int leading_integer(const char *text, uint64_t *value, char **rest)
{
	int err = check_start(text);

	if (err)
		return err;
	errno = 0;
	*value = strtoull(text, rest, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	return errno == ERANGE ? -ERANGE : 0;
}

static int leading_real(const char *text, double *value, char **rest)
{
	int err = check_start(text);

	if (err)
		return err;
	*value = strtod(text, rest);
	return isfinite(*value) ? 0 : -ERANGE;
}

/* Steps over K, M, G or T and gives its power, 1 to 4; 0 if there is none. */
static unsigned int take_prefix(char **rest)
{
	static const char prefixes[] = "KMGT";
	const char *found = memchr(prefixes, toupper((unsigned char)**rest), strlen(prefixes));

	if (found == NULL)
		return 0;
	++*rest;
	return found - prefixes + 1;
}

int app_parse_number(const char *text, uint64_t *value)
{
	uint64_t number;
	char *rest;
	int err = leading_integer(text, &number, &rest);

	if (err)
		return err;
	if (*rest != '\0')
		return -EINVAL;
	*value = number;
	return 0;
}

/* Not expand_number(): it reads 010 as eight and ignores whatever follows the prefix. */
int app_parse_size(const char *text, uint64_t *value)
{
	uint64_t number;
	char *rest;
	int err = leading_integer(text, &number, &rest);

	if (err)
		return err;

	unsigned int shift = 10 * take_prefix(&rest);

	if (*rest != '\0' && strcasecmp(rest, "B") != 0 &&
	    (shift == 0 || strcasecmp(rest, "iB") != 0))
		return -EINVAL;
	if (number > UINT64_MAX >> shift)
		return -ERANGE;
	*value = number << shift;
	return 0;
}

int app_parse_rate(const char *text, uint64_t *value)
{
	double rate;
	char *rest;
	int err = leading_real(text, &rate, &rest);

	if (err)
		return err;
	rate = round(rate * pow(1000, take_prefix(&rest)));
	if (*rest != '\0')
		return -EINVAL;
	if (rate >= 0x1p64)
		return -ERANGE;
	*value = (uint64_t)rate;
	return 0;
}

int app_parse_real(const char *text, double *value)
{
	double real;
	char *rest;
	int err = leading_real(text, &real, &rest);

	if (err)
		return err;
	if (*rest != '\0')
		return -EINVAL;
	*value = real;
	return 0;
}
