/* SPDX-License-Identifier: BSD-3-Clause */
/* mr: regions, and the bytes in them. */

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "objects.h"

#define MAX_DUMP_BYTES (64 << 20)
#define MEMORY_USAGE "[memory=dpdk|process|external]"
#define BYTES_USAGE "MR [offset=N] [len=N] [byte=N] [hex=HEX] [text=TEXT] [from=RANGE] [pattern=N]"

static struct range arg_new_memory(struct call *call)
{
	uint64_t length = arg_number(call, "size", 0, UINT64_MAX);
	struct buffer *buffer =
		buffer_create(call, length, arg_choice(call, "memory", MEMORY_DPDK));

	return (struct range){buffer, buffer != NULL ? buffer->bytes : NULL, length};
}

/* Takes over the caller's hold on the memory. Without pd=, the region has no key. */
static void add_region(struct call *call, struct range memory)
{
	struct object *pd = arg_object(call, "pd", &pd_noun);
	uint32_t access = pd != NULL ? arg_access(call, FER_ACCESS_LOCAL_WRITE) : 0;
	uint64_t base = arg_number(call, "base", (uintptr_t)memory.start, UINT64_MAX);
	struct region *region = object_new(call);
	int err = 0;

	if (region != NULL) {
		region->object.domain = pd;
		region->memory = memory;
		region->base = base;
		region->access = access;
		region->old_key = FER_KEY_INVALID;
		if (pd != NULL)
			err = fer_mr_register_at(pd->pd, memory.start, memory.length, base, access,
						 &region->object.mr);
	}
	if (region == NULL || !object_keep(call, &region->object, err))
		buffer_drop(memory.buffer);
}

static void create(struct call *call)
{
	add_region(call, arg_new_memory(call));
}

static void register_range(struct call *call)
{
	struct range memory = parse_range(call, arg(call, "range"));

	if (call->failed)
		return;
	buffer_hold(memory.buffer);
	add_region(call, memory);
}

static void create_dma(struct call *call)
{
	struct object *pd = arg_object(call, "pd", &pd_noun);
	uint32_t access = arg_access(call, FER_ACCESS_LOCAL_WRITE);
	struct region *region = object_new(call);

	if (region == NULL)
		return;
	region->object.domain = pd;
	region->kind = REGION_DMA;
	region->access = access;
	object_keep(call, &region->object, fer_mr_create_dma(pd->pd, access, &region->object.mr));
}

static void create_fast(struct call *call)
{
	struct object *pd = arg_object(call, "pd", &pd_noun);
	uint32_t pages = arg_count(call, "pages", 0);
	uint32_t page_size = arg_u32(call, "page-size", PAGE_BYTES);
	struct region *region = object_new(call);

	if (region == NULL)
		return;
	region->object.domain = pd;
	region->kind = REGION_FAST;
	region->page_size = page_size;
	put_number(region->object.facts, "pages", pages);
	put_number(region->object.facts, "page_size", page_size);
	object_keep(call, &region->object,
		    fer_mr_create_fast(pd->pd, pages, page_size, &region->object.mr));
}

static void create_signature(struct call *call)
{
	struct object *pd = arg_object(call, "pd", &pd_noun);
	uint32_t entries = arg_count(call, "entries", 1);
	struct region *region = object_new(call);

	if (region == NULL)
		return;
	region->object.domain = pd;
	region->kind = REGION_SIGNATURE;
	put_number(region->object.facts, "entries", entries);
	object_keep(call, &region->object,
		    fer_mr_create_signature(pd->pd, entries, &region->object.mr));
}

void region_keep_mapped(struct region *region, struct buffer *buffer)
{
	for (size_t i = 0; i < region->mapped_count; i++)
		if (region->mapped[i] == buffer)
			return;
	region->mapped = need(
		reallocarray(region->mapped, region->mapped_count + 1, sizeof(struct buffer *)));
	region->mapped[region->mapped_count++] = buffer_hold(buffer);
}

static void describe(struct object *object, json_t *fields)
{
	static const char *const kinds[] = {"ordinary", "dma", "fast", "signature"};
	const struct region *region = (const struct region *)object;

	put_text(fields, "kind", object->mr != NULL ? kinds[region->kind] : "unregistered");
	if (region->kind != REGION_DMA) {
		put_number(fields, "addr", region->base);
		put_number(fields, "size", region->memory.length);
	}
	if (object->mr == NULL)
		return;
	put_number(fields, "lkey", fer_mr_lkey(object->mr));
	put_number(fields, "rkey", fer_mr_rkey(object->mr));
	put_access(fields, region->access);
}

static int release(struct shell *shell __rte_unused, struct object *object)
{
	struct region *region = (struct region *)object;
	int err = object->mr != NULL ? fer_mr_deregister(object->mr) : 0;

	if (err < 0)
		return err;
	buffer_drop(region->memory.buffer);
	while (region->mapped_count > 0)
		buffer_drop(region->mapped[--region->mapped_count]);
	free(region->mapped);
	return 0;
}

struct region *registered(struct call *call, struct region *region)
{
	if (region != NULL && region->object.mr == NULL)
		fail(call, "mr '%s' is not registered", region->object.name);
	return call->failed ? NULL : region;
}

static void reregister(struct call *call)
{
	struct region *region = registered(call, subject(call));

	if (region == NULL)
		return;

	struct object *pd =
		arg(call, "pd") ? arg_object(call, "pd", &pd_noun) : region->object.domain;
	bool moves = arg(call, "range") != NULL;
	struct range memory = moves ? parse_range(call, arg(call, "range")) : region->memory;
	uint64_t base = arg_number(call, "base", moves ? (uintptr_t)memory.start : region->base,
				   UINT64_MAX);
	uint32_t access = arg_access(call, region->access);

	if (call->failed ||
	    !library_ok(call, fer_mr_reregister(region->object.mr, pd->pd, memory.start,
						memory.length, base, access)))
		return;
	buffer_hold(memory.buffer);
	buffer_drop(region->memory.buffer);
	region->object.domain = pd;
	region->memory = memory;
	region->base = base;
	region->access = access;
	object_describe(&region->object, call->reply);
}

static void deregister(struct call *call)
{
	struct region *region = registered(call, subject(call));

	if (region == NULL)
		return;
	region->old_key = region_key(region);
	if (!library_ok(call, fer_mr_deregister(region->object.mr)))
		return;
	object_set_handle(call->shell, &region->object, NULL);
	region->object.domain = NULL;
}

/* What `fill` writes and `expect` looks for: some bytes repeated, or a pattern. */
struct content {
	const uint8_t *bytes;
	uint64_t length;
	bool repeats;
	uint8_t byte;
	uint64_t seed;
};

/* The pattern's period is far longer than any packet or page, so misplaced bytes show. */
static uint8_t content_at(const struct content *content, uint64_t index)
{
	if (content->bytes != NULL && content->length > 0)
		return content->bytes[index < content->length ? index : index % content->length];
	return ((index + content->seed) * UINT64_C(0x9e3779b97f4a7c15)) >> 56;
}

static void arg_content(struct call *call, struct content *content)
{
	static const char *const forms[] = {"byte", "hex", "text", "from", "pattern"};
	unsigned int given = 0;

	for (size_t i = 0; i < RTE_DIM(forms); i++)
		given += arg(call, forms[i]) != NULL;
	if (given != 1)
		mistyped(call, "give one of byte=, hex=, text=, from= and pattern=");
	*content = (struct content){
		.byte = arg_number(call, "byte", 0, UINT8_MAX),
		.seed = arg_number(call, "pattern", 0, UINT64_MAX),
		.repeats = arg(call, "byte") != NULL || arg(call, "pattern") != NULL,
	};
	content->length = arg_bytes(call, &content->bytes);
	if (arg(call, "byte") != NULL) {
		content->bytes = &content->byte;
		content->length = 1;
	} else if (arg(call, "from") != NULL) {
		struct range from = parse_range(call, arg(call, "from"));

		content->bytes = from.start;
		content->length = from.length;
	}
	if (content->length == 0 && !content->repeats)
		fail(call, "there are no bytes to use");
}

static struct range arg_range(struct call *call, uint64_t default_length)
{
	struct region *region = subject(call);
	uint64_t offset = arg_number(call, "offset", 0, UINT64_MAX);

	return region_range(call, region, offset,
			    arg_number(call, "len", default_length, REST - 1));
}

static struct range arg_range_and_content(struct call *call, struct content *content)
{
	arg_content(call, content);
	return arg_range(call, content->repeats ? REST : content->length);
}

static void fill(struct call *call)
{
	struct content content;
	struct range range = arg_range_and_content(call, &content);

	if (call->failed)
		return;
	if (content.bytes != NULL && content.length == 1)
		memset(range.start, content.bytes[0], range.length);
	else if (content.bytes != NULL && range.length <= content.length)
		memmove(range.start, content.bytes, range.length);
	else
		for (uint64_t i = 0; i < range.length; i++)
			range.start[i] = content_at(&content, i);
}

static void expect(struct call *call)
{
	struct content content;
	struct range range = arg_range_and_content(call, &content);

	for (uint64_t i = 0; i < range.length && !call->failed; i++)
		if (range.start[i] != content_at(&content, i))
			fail(call, "byte %" PRIu64 " of mr '%s' is 0x%02x, but 0x%02x was expected",
			     arg_number(call, "offset", 0, UINT64_MAX) + i, first_name(call),
			     range.start[i], content_at(&content, i));
}

static void dump(struct call *call)
{
	struct range range = arg_range(call, REST);

	if (range.length > MAX_DUMP_BYTES)
		fail(call, "len: at most 64M can be dumped at once");
	if (!call->failed)
		put_hex(call->reply, "hex", range.start, range.length);
}

static const struct command commands[] = {
	{"create", "NAME pd=PD size=N [access=RIGHTS] [base=N] " MEMORY_USAGE,
	 "Allocate zeroed memory and register it", create},
	{"alloc", "NAME size=N " MEMORY_USAGE, "Allocate zeroed memory without a key", create},
	{"register", "NAME pd=PD range=RANGE [access=RIGHTS] [base=N]",
	 "Register memory that another region has", register_range},
	{"create-dma", "NAME pd=PD [access=RIGHTS]",
	 "Create a region over all DPDK memory, in a privileged PD", create_dma},
	{"create-fast", "NAME pd=PD pages=N [page-size=N]",
	 "Create a free region for 'post fast-reg'", create_fast},
	{"create-signature", "NAME pd=PD [entries=N]",
	 "Create a free signature key for 'post sig-reg'", create_signature},
	{"reregister", "MR [pd=PD] [range=RANGE] [access=RIGHTS] [base=N]",
	 "Change a region, keeping its key", reregister},
	{"deregister", "MR", "Revoke its key, but keep its name and memory", deregister},
	{"fill", BYTES_USAGE, "Write bytes, repeating them to fill len", fill},
	{"expect", BYTES_USAGE, "Fail unless it holds what 'mr fill' would write", expect},
	{"dump", "MR [offset=N] [len=N]", "Show bytes in hex", dump},
	{"info", "MR", "Show one", run_info},
	{"destroy", "MR", "Deregister it and free its memory", run_destroy},
	{0},
};

const struct noun mr_noun = {
	.name = "mr",
	.summary = "memory regions",
	.commands = commands,
	.object_size = sizeof(struct region),
	.describe = describe,
	.release = release,
};
