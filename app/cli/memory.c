/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory behind the shell's regions. */

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <rte_malloc.h>

#include "objects.h"

#define MAX_BYTES (UINT64_C(1) << 46)

static void *dpdk_pages(struct call *call, size_t length)
{
	void *bytes = rte_malloc("ferrule-cli", length, PAGE_BYTES);

	if (bytes == NULL) {
		fail(call, "DPDK has no %zu free bytes; start with more --memory, or EAL's -m",
		     length);
		return NULL;
	}
	/* rte_zmalloc() trusts free memory to be clean, but key 0 may have written there. */
	return memset(bytes, 0, length);
}

static void *process_pages(struct call *call, size_t length, bool external)
{
	void *bytes =
		mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (bytes == MAP_FAILED) {
		fail(call, "cannot map %zu bytes: %s", length, strerror(errno));
		return NULL;
	}
	if (external && !library_ok(call, fer_dma_memory_add(bytes, length))) {
		munmap(bytes, length);
		return NULL;
	}
	return bytes;
}

struct buffer *buffer_create(struct call *call, uint64_t length, unsigned int source)
{
	if (length > MAX_BYTES)
		fail(call, "size: %" PRIu64 " bytes are more than a process can map", length);
	if (length > CONFINED_BYTES)
		unconfined(call);
	if (call->failed)
		return NULL;

	size_t capacity = RTE_ALIGN_CEIL(length ? length : 1, PAGE_BYTES);
	void *bytes = source == MEMORY_DPDK
			      ? dpdk_pages(call, capacity)
			      : process_pages(call, capacity, source == MEMORY_EXTERNAL);

	if (bytes == NULL)
		return NULL;

	struct buffer *buffer = zeroed(1, sizeof(*buffer));

	*buffer =
		(struct buffer){.bytes = bytes, .capacity = capacity, .users = 1, .source = source};
	return buffer;
}

struct buffer *buffer_hold(struct buffer *buffer)
{
	buffer->users++;
	return buffer;
}

void buffer_drop(struct buffer *buffer)
{
	if (buffer == NULL || --buffer->users > 0)
		return;
	if (buffer->source == MEMORY_EXTERNAL)
		fer_dma_memory_remove(buffer->bytes, buffer->capacity);
	if (buffer->source == MEMORY_DPDK)
		rte_free(buffer->bytes);
	else
		munmap(buffer->bytes, buffer->capacity);
	free(buffer);
}

bool buffer_holds(const struct buffer *buffer, uint64_t addr, uint64_t length)
{
	uint64_t offset = addr - (uintptr_t)buffer->bytes;

	return offset <= buffer->capacity && length <= buffer->capacity - offset;
}

bool shell_owns(struct shell *shell, uint64_t addr, uint64_t length)
{
	struct object *object;

	OBJECT_FOREACH(object, shell, &mr_noun) {
		const struct buffer *buffer = ((struct region *)object)->memory.buffer;

		if (buffer != NULL && buffer_holds(buffer, addr, length))
			return true;
	}
	return false;
}

struct range region_range(struct call *call, struct region *region, uint64_t offset,
			  uint64_t length)
{
	if (region == NULL)
		return (struct range){0};

	const struct range *whole = &region->memory;

	if (length == REST)
		length = offset < whole->length ? whole->length - offset : 0;
	if (whole->buffer == NULL)
		fail(call, "mr '%s' has no memory of its own; name the region that it maps",
		     region->object.name);
	else if (offset > whole->length || length > whole->length - offset)
		fail(call,
		     "%" PRIu64 " bytes at offset %" PRIu64
		     " do not fit in mr '%s', which has %" PRIu64,
		     length, offset, region->object.name, whole->length);
	else
		return (struct range){whole->buffer, whole->start + offset, length};
	return (struct range){0};
}
