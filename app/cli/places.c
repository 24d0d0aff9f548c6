/* SPDX-License-Identifier: BSD-3-Clause */
/* Addresses and keys, by number or by name. A word that reads as a number is one. */

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "objects.h"
#include "support/parse.h"

/* Where an ADDR[+OFFSET] or NAME[+OFFSET] points. */
struct place {
	struct object *object; /* A region or window; NULL for a number. */
	uint64_t offset;
};

bool is_number(const char *text)
{
	return text[0] == '$' || app_parse_size(text, &(uint64_t){0}) != -EINVAL;
}

uint32_t region_key(const struct region *region)
{
	return region->object.mr != NULL ? fer_mr_lkey(region->object.mr) : region->old_key;
}

static uint32_t object_key(const struct object *object)
{
	return object->noun == &mw_noun ? fer_mw_rkey(object->mw)
					: region_key((const struct region *)object);
}

static uint32_t dump_fill_key(struct call *call)
{
	struct fer_dev_info info = {0};

	library_ok(call, fer_dev_query(call->dev, &info, sizeof(info)));
	return info.dump_fill_lkey;
}

static struct object *find_keyed(struct call *call, const char *name)
{
	struct object *region = object_find(call->shell, &mr_noun, name);

	return region != NULL ? region : object_find(call->shell, &mw_noun, name);
}

/* Sets *virtual for a key whose addresses are the process's own. */
static uint32_t plain_key(struct call *call, const char *text, const struct object *domain,
			  bool *virtual)
{
	struct object *keyed = find_keyed(call, text);
	const struct object *pd = object_find(call->shell, &pd_noun, text);

	if (is_number(text)) {
		uint32_t key = parse_number(call, "key", text, UINT32_MAX);

		*virtual = key == 0;
		return key;
	}
	if (keyed != NULL) {
		*virtual = keyed->noun == &mr_noun && ((struct region *)keyed)->kind == REGION_DMA;
		return object_key(keyed);
	}
	if (pd == NULL && strcasecmp(text, "dma") == 0)
		pd = domain;
	*virtual = true;
	if (pd != NULL)
		return fer_pd_local_dma_lkey(pd->pd);
	if (strcasecmp(text, "dump-fill") == 0)
		return dump_fill_key(call);
	mistyped(call, "'%s' is not a key, nor the name of an mr, mw or pd", text);
	return FER_KEY_INVALID;
}

static uint32_t flipped_key(struct call *call, char *text, const struct object *domain,
			    bool *virtual)
{
	uint32_t key = plain_key(call, next_piece(&text, '^'), domain, virtual);

	return text != NULL ? key ^ parse_number(call, "key", text, UINT32_MAX) : key;
}

uint32_t parse_key(struct call *call, char *text, const struct object *domain)
{
	return flipped_key(call, text, domain, &(bool){false});
}

static struct place parse_place(struct call *call, char *text, bool may_be_number)
{
	const char *name = next_piece(&text, '+');
	struct place place = {.offset = text ? parse_number(call, "offset", text, UINT64_MAX) : 0};

	if (may_be_number && is_number(name)) {
		place.offset += parse_number(call, "address", name, UINT64_MAX);
		return place;
	}
	place.object = find_keyed(call, name);
	if (place.object == NULL)
		mistyped(call, "'%s' is not an address, nor the name of an mr or mw", name);
	return place;
}

static uint64_t place_address(const struct place *place, bool virtual)
{
	if (place->object == NULL)
		return place->offset;
	if (place->object->noun == &mw_noun)
		return ((const struct window *)place->object)->base + place->offset;

	const struct region *region = (const struct region *)place->object;

	return place->offset + (virtual && region->memory.buffer != NULL
					? (uintptr_t)region->memory.start
					: region->base);
}

/* What is left of a region after the place. */
static uint64_t place_rest(const struct place *place)
{
	uint64_t length = place->object->noun == &mw_noun
				  ? ((const struct window *)place->object)->length
				  : ((const struct region *)place->object)->memory.length;

	return place->offset < length ? length - place->offset : 0;
}

struct region *parse_slice(struct call *call, char *text, uint64_t *offset, uint64_t *length)
{
	char *start = next_piece(&text, ':');
	struct region *region = named_object(call, &mr_noun, next_piece(&start, '+'));

	*offset = start != NULL ? parse_number(call, "offset", start, UINT64_MAX) : 0;
	if (text != NULL)
		*length = parse_number(call, "length", text, UINT64_MAX - 1);
	else if (region != NULL)
		*length = place_rest(&(struct place){&region->object, *offset});
	return region;
}

struct range parse_range(struct call *call, char *text)
{
	uint64_t offset = 0, length = 0;
	struct region *region = parse_slice(call, text, &offset, &length);

	return region_range(call, region, offset, length);
}

void parse_remote(struct call *call, char *text, struct fer_remote *remote)
{
	char *start = next_piece(&text, ':');
	struct place place = parse_place(call, start, text != NULL || !find_keyed(call, start));
	bool virtual = false;

	if (text != NULL)
		remote->rkey = flipped_key(call, text, NULL, &virtual);
	else if (place.object != NULL)
		remote->rkey = object_key(place.object);
	else
		mistyped(call, "remote: '%s' needs a key, as in ADDR:RKEY", start);
	remote->addr = place_address(&place, virtual);
}

static void parse_sge(struct call *call, char *text, const struct object *domain, bool virtual,
		      struct fer_sge *sge)
{
	char *start = next_piece(&text, ':'), *length = next_piece(&text, ':'), *key = text;
	bool keyless = virtual;

	*sge = (struct fer_sge){0};
	if (length != NULL)
		sge->length = parse_number(call, "sge length", length, UINT32_MAX);
	if (length != NULL && key == NULL && strcasecmp(start, "dump-fill") == 0) {
		sge->lkey = dump_fill_key(call);
		return;
	}

	struct place place = parse_place(call, start, key != NULL || !find_keyed(call, start));

	if (key != NULL)
		sge->lkey = flipped_key(call, key, domain, &virtual);
	else if (place.object != NULL)
		sge->lkey = object_key(place.object);
	else
		mistyped(call, "sge: '%s' needs a length and a key, as in ADDR:LEN:LKEY", start);
	if (length == NULL && place.object != NULL) {
		if (place_rest(&place) > UINT32_MAX)
			mistyped(call, "sge: '%s' is too long for one element; give a length",
				 start);
		sge->length = place_rest(&place);
	}
	sge->addr = place_address(&place, virtual || keyless);
}

unsigned int arg_sges(struct call *call, const struct object *domain, bool is_inline,
		      struct fer_sge sges[MAX_SGES])
{
	unsigned int count = 0;
	size_t index = 0;
	char *text;

	while (!call->failed && (text = arg_next(call, "sge", &index)) != NULL) {
		if (count == MAX_SGES) {
			mistyped(call, "sge: there are more than the device's max_sge");
			break;
		}

		struct fer_sge *sge = &sges[count++];

		parse_sge(call, text, domain, is_inline, sge);
		/* No key guards inline data. */
		if (is_inline && sge->length > 0 &&
		    !shell_owns(call->shell, sge->addr, sge->length))
			mistyped(call,
				 "sge: inline data at %#" PRIx64 " is not in the memory of any mr",
				 sge->addr);
		if (sge->length > CONFINED_BYTES)
			unconfined(call);
	}
	return count;
}
