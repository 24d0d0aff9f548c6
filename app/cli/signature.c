/* SPDX-License-Identifier: BSD-3-Clause */
/* The words of `post sig-reg`: a signature key's memory, and its two sides. */

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "objects.h"

static bool is_word(const char *text, const char *word)
{
	return strcasecmp(text, word) == 0;
}

static void parse_setting(struct call *call, const char *key, char *value,
			  struct fer_protection *side)
{
	const char *name = next_piece(&value, ':');

	if (value == NULL && is_word(name, "escapes"))
		side->escapes = 1;
	else if (value == NULL && is_word(name, "skip-guard"))
		side->unchecked |= FER_FIELD_GUARD;
	else if (value == NULL && is_word(name, "skip-app-tag"))
		side->unchecked |= FER_FIELD_APP_TAG;
	else if (value == NULL && is_word(name, "skip-ref-tag"))
		side->unchecked |= FER_FIELD_REF_TAG;
	else if (value != NULL && is_word(name, "type"))
		side->type = parse_number(call, name, value, UINT8_MAX);
	else if (value != NULL && is_word(name, "seed"))
		side->seed = parse_number(call, name, value, UINT64_MAX);
	else if (value != NULL && is_word(name, "ref-tag"))
		side->ref_tag = parse_number(call, name, value, UINT64_MAX);
	else if (value != NULL && is_word(name, "app-tag"))
		side->app_tag = parse_number(call, name, value, UINT16_MAX);
	else if (value != NULL && is_word(name, "app-mask"))
		side->app_tag_mask = parse_number(call, name, value, UINT16_MAX);
	else
		mistyped(call, "%s: '%s' is not a setting; 'help post sig-reg' lists them", key,
			 name);
}

static struct fer_protection arg_side(struct call *call, const char *key)
{
	struct fer_protection side = {0};
	char *list = arg(call, key), *text;

	if (list == NULL)
		return side;

	const char *guard = next_piece(&list, ',');

	while (side.guard <= FER_GUARD_CRC64 && !is_word(guard, fer_guard_name(side.guard)))
		side.guard++;
	if (side.guard > FER_GUARD_CRC64)
		mistyped(call, "%s: '%s' is not none, crc16, crc32c or crc64", key, guard);
	if (side.guard != FER_GUARD_NONE) {
		side.type = 1;
		side.app_tag_mask = UINT16_MAX;
	}
	while (!call->failed && (text = next_piece(&list, ',')) != NULL)
		parse_setting(call, key, text, &side);
	return side;
}

/* The library trusts these addresses, so each must be the shell's, and stay so. */
static struct iovec parse_memory(struct call *call, struct region *key, char *text)
{
	const struct range range = parse_range(call, text);

	if (!call->failed)
		region_keep_mapped(key, range.buffer);
	return (struct iovec){range.start, range.length};
}

struct fer_signature *arg_signature(struct call *call, struct region *key)
{
	char *list = arg(call, "data"), *text;
	struct fer_signature *signature =
		zeroed(1, sizeof(*signature) + (strlen(list) + 1) * sizeof(struct iovec));
	struct iovec *data = (struct iovec *)(signature + 1);

	signature->data = data;
	while (!call->failed && (text = next_piece(&list, ',')) != NULL)
		data[signature->data_count++] = parse_memory(call, key, text);
	if (arg(call, "metadata") != NULL)
		signature->metadata = parse_memory(call, key, arg(call, "metadata"));
	signature->block_size = arg_u32(call, "block", 512);
	signature->memory = arg_side(call, "memory");
	signature->wire = arg_side(call, "wire");
	return signature;
}
