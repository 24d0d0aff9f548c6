/* SPDX-License-Identifier: BSD-3-Clause */
/* Slabs, so that the stack's objects share no page with anyone's data. */
#include "mem/heap.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include <rte_lcore.h>
#include <rte_malloc.h>

#include "base/error.h"
#include "mem/dma_map.h"

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define HEAP_POISONS
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(HEAP_POISONS)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(addr, size) ((void)(addr), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(addr, size) ((void)(addr), (void)(size))
#endif

enum {
	GRAIN = RTE_CACHE_LINE_SIZE,
	SLAB_ALIGN = 256 << 10,
	SLAB_SIZE = SLAB_ALIGN - DMA_PAGE, /* Leaves DPDK room for the next slab's header. */
	LARGEST_IN_SLAB = 32 << 10,
	CLASSES = 64,
};

struct slab {
	LIST_ENTRY(slab) entry;
	struct slab_list *list; /* It is on this list while it has room. */
	void *free;
	uint32_t untouched; /* Offset of the first object that was never handed out. */
	uint32_t object_size;
	uint32_t used;
};

LIST_HEAD(slab_list, slab);

struct arena {
	pthread_mutex_t lock;
	void *(*take_pages)(int socket, size_t size, unsigned int align);
	void (*give_pages)(void *pages, size_t size);
	struct slab_list slabs[RTE_MAX_NUMA_NODES][CLASSES];
};

static atomic_flag warned_of_spill = ATOMIC_FLAG_INIT;

/* Rounds a size up to its class: every grain at first, then eight steps per doubling. */
static unsigned int size_class(size_t *size)
{
	unsigned int grains = (unsigned int)((RTE_MAX(*size, (size_t)1) - 1) / GRAIN);
	unsigned int shift = grains < 16 ? 0 : 28U - (unsigned int)__builtin_clz(grains);

	*size = (size_t)(((grains >> shift) + 1) << shift) * GRAIN;
	return shift * 8 + (grains >> shift);
}

static void *take_dpdk_pages(int socket, size_t size, unsigned int align)
{
	if (dma_map_init())
		return NULL;

	void *pages = rte_malloc_socket("ferrule", size, align, socket);

	if (!pages && rte_socket_count() > 1) {
		pages = rte_malloc_socket("ferrule", size, align, SOCKET_ID_ANY);
		if (pages && !atomic_flag_test_and_set(&warned_of_spill))
			LOG(WARNING,
			    "NUMA node %d has no free DPDK memory, so queues go on another "
			    "node, which is slower; reserve hugepages on node %d",
			    socket, socket);
	}
	if (pages)
		dma_map_hide(pages, size);
	return pages;
}

static void give_dpdk_pages(void *pages, size_t size)
{
	ASAN_UNPOISON_MEMORY_REGION(pages, size);
	dma_map_unhide(pages, size);
	rte_free(pages);
}

/* In a program that has LeakSanitizer, which does not see pointers that lie in DPDK's memory. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__attribute__((weak, visibility("default"))) void __lsan_ignore_object(const void *object);

static void *take_ordinary_pages(__rte_unused int socket, size_t size, unsigned int align)
{
	void *pages;

	if (posix_memalign(&pages, align, size))
		return NULL;
	if (__lsan_ignore_object)
		__lsan_ignore_object(pages);
	return pages;
}

static void give_ordinary_pages(void *pages, __rte_unused size_t size)
{
	free(pages);
}

static struct arena dpdk_arena = {.lock = PTHREAD_MUTEX_INITIALIZER,
				  .take_pages = take_dpdk_pages,
				  .give_pages = give_dpdk_pages};
static struct arena ordinary_arena = {.lock = PTHREAD_MUTEX_INITIALIZER,
				      .take_pages = take_ordinary_pages,
				      .give_pages = give_ordinary_pages};

static struct arena *arena_of(const struct heap *heap)
{
	return heap->socket == HEAP_ORDINARY ? &ordinary_arena : &dpdk_arena;
}

static bool slab_full(const struct slab *slab)
{
	return !slab->free && slab->untouched + slab->object_size > SLAB_SIZE;
}

static void *slab_take(struct arena *arena, int socket, size_t size)
{
	struct slab_list *list = &arena->slabs[socket][size_class(&size)];
	struct slab *slab = LIST_FIRST(list);

	if (!slab) {
		slab = arena->take_pages(socket, SLAB_SIZE, SLAB_ALIGN);
		if (!slab)
			return NULL;
		*slab = (struct slab){.list = list, .untouched = GRAIN, .object_size = size};
		ASAN_POISON_MEMORY_REGION(RTE_PTR_ADD(slab, GRAIN), SLAB_SIZE - GRAIN);
		LIST_INSERT_HEAD(list, slab, entry);
	}

	void *object = slab->free ? slab->free : RTE_PTR_ADD(slab, slab->untouched);

	ASAN_UNPOISON_MEMORY_REGION(object, sizeof(void *));
	if (slab->free)
		slab->free = *(void **)object;
	else
		slab->untouched += slab->object_size;
	slab->used++;
	if (slab_full(slab))
		LIST_REMOVE(slab, entry);
	return object;
}

static void slab_give(struct arena *arena, void *object)
{
	struct slab *slab = RTE_PTR_ALIGN_FLOOR(object, SLAB_ALIGN);

	if (slab_full(slab))
		LIST_INSERT_HEAD(slab->list, slab, entry);
	*(void **)object = slab->free;
	slab->free = object;
	ASAN_POISON_MEMORY_REGION(object, slab->object_size);
	/* The last slab of a class stays, so that one object coming and going is cheap. */
	if (--slab->used == 0 && (LIST_FIRST(slab->list) != slab || LIST_NEXT(slab, entry))) {
		LIST_REMOVE(slab, entry);
		arena->give_pages(slab, SLAB_SIZE);
	}
}

static size_t real_size(size_t size)
{
	if (size > LARGEST_IN_SLAB)
		return RTE_ALIGN_CEIL(size, DMA_PAGE);
	size_class(&size);
	return size;
}

void *heap_alloc(const struct heap *heap, size_t size, const char *what)
{
	struct arena *arena = arena_of(heap);
	int socket = heap->socket >= 0 ? heap->socket : rte_socket_id_by_idx(0);
	void *object;

	if (size > LARGEST_IN_SLAB) {
		object = arena->take_pages(socket, real_size(size), DMA_PAGE);
	} else {
		pthread_mutex_lock(&arena->lock);
		object = slab_take(arena, socket, size);
		pthread_mutex_unlock(&arena->lock);
	}
	if (!object && arena == &ordinary_arena) {
		error_describe("no memory for %s (%zu bytes)", what, size);
		return NULL;
	}
	if (!object) {
		error_describe("no DPDK memory on NUMA node %d for %s (%zu bytes); reserve more "
			       "hugepages, or raise the EAL's -m",
			       socket, what, size);
		return NULL;
	}
	ASAN_UNPOISON_MEMORY_REGION(object, size);
	if (heap->bytes)
		*heap->bytes += real_size(size);
	return memset(object, 0, size);
}

void heap_free(const struct heap *heap, void *object, size_t size)
{
	struct arena *arena = arena_of(heap);

	if (!object)
		return;
	if (heap->bytes)
		*heap->bytes -= real_size(size);
	if (size > LARGEST_IN_SLAB) {
		arena->give_pages(object, real_size(size));
		return;
	}
	pthread_mutex_lock(&arena->lock);
	slab_give(arena, object);
	pthread_mutex_unlock(&arena->lock);
}

static void trim(struct arena *arena)
{
	pthread_mutex_lock(&arena->lock);
	for (unsigned int i = 0; i < RTE_MAX_NUMA_NODES * CLASSES; i++) {
		struct slab *slab = LIST_FIRST(&arena->slabs[i / CLASSES][i % CLASSES]), *next;

		for (; slab; slab = next) {
			next = LIST_NEXT(slab, entry);
			if (slab->used)
				continue;
			LIST_REMOVE(slab, entry);
			arena->give_pages(slab, SLAB_SIZE);
		}
	}
	pthread_mutex_unlock(&arena->lock);
}

void heap_trim(void)
{
	trim(&dpdk_arena);
	trim(&ordinary_arena);
}
