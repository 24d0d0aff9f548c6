/* SPDX-License-Identifier: BSD-3-Clause */
/* Questions about the blocks under a cursor that has met a signature key, and has not moved. */
#include "mem/cursor.h"

#define FOR_EACH_PIECE(cursor, piece)                                                         \
	for (const struct cursor_piece *(piece) = (cursor)->pieces; (piece) != (cursor)->end; \
	     (piece)++)

static bool continues(const struct cursor_piece *piece, const struct cursor_piece *next)
{
	return span_signature(&next->span) == span_signature(&piece->span) &&
	       next->span.offset == piece->span.offset + piece->length;
}

bool cursor_has_whole_blocks(const struct cursor *cursor, struct fault *fault)
{
	FOR_EACH_PIECE(cursor, piece)
	{
		const struct signature *signature = span_signature(&piece->span);
		const uint64_t start = piece->span.offset;

		if (!signature)
			continue;
		while (piece + 1 != cursor->end && continues(piece, piece + 1))
			piece++;

		const uint64_t length = piece->span.offset + piece->length - start;

		if (!signature_at_block(signature, start) ||
		    !signature_at_block(signature, length)) {
			*fault = (struct fault){signature->base + start, length, signature->key};
			return false;
		}
	}
	return true;
}

bool cursor_ends_block(const struct cursor *cursor, uint32_t length)
{
	FOR_EACH_PIECE(cursor, piece)
	{
		const struct signature *signature = span_signature(&piece->span);

		if (length <= piece->length)
			return !signature ||
			       signature_at_block(signature, piece->span.offset + length);
		length -= piece->length;
	}
	return true;
}

bool cursor_checks(const struct cursor *cursor, bool writing)
{
	FOR_EACH_PIECE(cursor, piece)
	{
		const struct signature *signature = span_signature(&piece->span);

		if (signature && protection_checks(writing ? &signature->wire : &signature->memory))
			return true;
	}
	return false;
}

bool cursor_verify(const struct cursor *cursor, uint32_t offset, uint32_t length,
		   struct bad_block *bad)
{
	FOR_EACH_PIECE(cursor, piece)
	{
		const struct signature *signature = span_signature(&piece->span);
		const uint32_t skip = RTE_MIN(offset, piece->length);
		const uint32_t run = RTE_MIN(length, piece->length - skip);

		if (signature && run &&
		    !signature_verify(signature, (uint32_t)piece->span.offset + skip, run, bad))
			return false;
		offset -= skip;
		length -= run;
	}
	return true;
}
