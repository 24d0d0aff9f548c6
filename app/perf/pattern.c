/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes and compares the test data. */
#include "pattern.h"

#include <string.h>

void pattern_fill(struct pattern pattern, uint8_t *buffer, uint64_t length)
{
	for (uint64_t at = 0; at < length; at += sizeof(uint64_t)) {
		uint64_t word = pattern_word(pattern, at / sizeof(word));

		memcpy(buffer + at, &word, sizeof(word));
	}
}

uint64_t pattern_mismatch(struct pattern pattern, const uint8_t *buffer, uint64_t length)
{
	for (uint64_t at = 0; at < length; at += sizeof(uint64_t)) {
		uint64_t word = pattern_word(pattern, at / sizeof(word));

		if (memcmp(buffer + at, &word, sizeof(word)) == 0)
			continue;
		for (uint64_t i = 0; i < sizeof(word) && at + i < length; i++)
			if (buffer[at + i] != ((const uint8_t *)&word)[i])
				return at + i;
	}
	return length;
}
