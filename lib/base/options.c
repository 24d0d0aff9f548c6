/* SPDX-License-Identifier: BSD-3-Clause */
/* Sized structs and argument checks. */
#include "base/options.h"

#include <stdint.h>
#include <string.h>

#include "base/error.h"

enum {
	SMALLEST_OPTIONS = 8,
	LARGEST_OPTIONS = 4096
};

void copy_out(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
	memset(theirs, 0, their_size);
	memcpy(theirs, ours, RTE_MIN(their_size, our_size));
}

void options_init(void *opts, size_t size, const void *defaults, size_t our_size)
{
	uint32_t field = (uint32_t)size;

	copy_out(opts, size, defaults, our_size);
	if (size >= sizeof(field))
		memcpy(opts, &field, sizeof(field));
}

int options_merge(void *ours, size_t our_size, const void *theirs, const char *init_call)
{
	uint32_t size;

	if (!theirs)
		return 0;
	memcpy(&size, theirs, sizeof(size));
	if (size < SMALLEST_OPTIONS || size > LARGEST_OPTIONS)
		return refuse(EINVAL, "the options give their size as %u; call %s() on them first",
			      size, init_call);
	if (size > our_size &&
	    check_reserved("options", (const uint8_t *)theirs + our_size, size - our_size))
		return refuse(ENOTSUP, "the options set a field that this library is too old for");
	memcpy(ours, theirs, RTE_MIN((size_t)size, our_size));
	return 0;
}

int check_range(const char *name, unsigned long value, unsigned long min, unsigned long max)
{
	if (value < min || value > max)
		return refuse(EINVAL, "%s is %lu, but must be from %lu to %lu", name, value, min,
			      max);
	return 0;
}

int check_reserved(const char *name, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (((const uint8_t *)bytes)[i])
			return refuse(EINVAL, "the reserved bytes of %s must be zero", name);
	return 0;
}
