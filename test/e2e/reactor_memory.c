/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Without hugepages DPDK's heap is fixed and raises no events. Each allocation then raises one
 * here, with a lock held as DPDK's would be. With a shared DPDK, Ferrule's allocations do so too.
 */
#include "reactor_memory.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include <rte_malloc.h>
#include <rte_memory.h>

enum {
	MAX_REGIONS = 1024,
	LARGER_THAN_ANY_GAP = 4 << 20
};

static struct region {
	const void *addr;
	size_t length;
	struct ibv_mr *mrs[SIDES];
} regions[MAX_REGIONS];

static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;
static struct ibv_pd *pds[SIDES];
static atomic_bool simulating;
static _Thread_local bool taking;
static unsigned int events_from_others;

static struct region *find(const void *addr)
{
	for (struct region *region = regions; region < regions + MAX_REGIONS; region++)
		if (addr ? (uintptr_t)addr - (uintptr_t)region->addr < region->length
			 : !region->addr)
			return region;
	return NULL;
}

static void forget(struct region *region)
{
	for (unsigned int side = 0; region && region->addr && side < SIDES; side++)
		must(ibv_dereg_mr(region->mrs[side]) == 0);
	if (region)
		*region = (struct region){0};
}

static void remember(struct region *region, const void *addr, size_t length)
{
	must(region != NULL);
	*region = (struct region){.addr = addr, .length = length};
	for (unsigned int side = 0; side < SIDES; side++) {
		region->mrs[side] = ibv_reg_mr(pds[side], (void *)(uintptr_t)addr, length,
					       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
		must(region->mrs[side] != NULL);
	}
}

static void on_memory(enum rte_mem_event event, const void *addr, size_t length,
		      void *arg __rte_unused)
{
	pthread_mutex_lock(&regions_lock);
	events_from_others += !taking;
	if (event == RTE_MEM_EVENT_ALLOC)
		remember(find(NULL), addr, length);
	else
		forget(find(addr));
	pthread_mutex_unlock(&regions_lock);
}

#ifndef STATIC_DPDK
void *rte_malloc_socket(const char *type, size_t size, unsigned int align, int socket)
{
	__typeof__(rte_malloc_socket) *real = dlsym(RTLD_NEXT, "rte_malloc_socket");
	void *block = real(type, size, align, socket);

	if (block && simulating && !taking)
		on_memory(RTE_MEM_EVENT_ALLOC, block, size, NULL);
	return block;
}

void rte_free(void *block)
{
	__typeof__(rte_free) *real = dlsym(RTLD_NEXT, "rte_free");

	if (block && simulating)
		on_memory(RTE_MEM_EVENT_FREE, block, 0, NULL);
	real(block);
}
#endif

void memory_follow(struct ibv_context *const contexts[SIDES])
{
	for (unsigned int side = 0; side < SIDES; side++)
		must((pds[side] = ibv_alloc_pd(contexts[side])) != NULL);
	simulating = rte_mem_event_callback_register("reactors", on_memory, NULL) != 0;
}

void *memory_take(size_t size, unsigned int side, struct ibv_mr **mr)
{
	taking = true;

	void *block = rte_malloc(NULL, LARGER_THAN_ANY_GAP, 0);

	must(block != NULL && size <= LARGER_THAN_ANY_GAP);
	if (simulating)
		on_memory(RTE_MEM_EVENT_ALLOC, block, LARGER_THAN_ANY_GAP, NULL);
	taking = false;
	pthread_mutex_lock(&regions_lock);
	must(find(block) != NULL);
	*mr = find(block)->mrs[side];
	pthread_mutex_unlock(&regions_lock);
	return memset(block, 0, size);
}

unsigned int memory_events_from_others(void)
{
	pthread_mutex_lock(&regions_lock);

	const unsigned int count = events_from_others;

	pthread_mutex_unlock(&regions_lock);
	return count;
}

void memory_deregister(void)
{
	for (struct region *region = regions; region < regions + MAX_REGIONS; region++)
		forget(region);
}
