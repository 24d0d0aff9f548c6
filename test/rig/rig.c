/* SPDX-License-Identifier: BSD-3-Clause */
/* The simulation, its hosts, and the checks for leaks. */
#include "rig.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "mem/heap.h"

struct heap_watch heap_watch;

static struct sim *open_sim;

__typeof__(heap_alloc) __real_heap_alloc, __wrap_heap_alloc;
__typeof__(heap_free) __real_heap_free, __wrap_heap_free;

void *__wrap_heap_alloc(const struct heap *heap, size_t size, const char *what)
{
	require(!hold_watch.depth, "%s is allocated while an engine is held", what);
	if (heap_watch.fail_in && --heap_watch.fail_in == 0) {
		error_describe("no DPDK memory for %s", what);
		return NULL;
	}

	void *object = __real_heap_alloc(heap, size, what);

	heap_watch.objects += object != NULL;
	return object;
}

void __wrap_heap_free(const struct heap *heap, void *object, size_t size)
{
	require(!hold_watch.depth, "memory is freed while an engine is held");
	heap_watch.objects -= object != NULL;
	__real_heap_free(heap, object, size);
}

void rig_fail(const char *file, int line, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	_fail(file, line);
	abort();
}

void rig_open(struct rig *rig, const struct sim_opts *opts)
{
	rig->count = 0;
	heap_watch.objects = 0;
	hold_watch = (struct hold_watch){0};
	/* A test that failed before rig_close() has left its objects behind. */
	forget_objects();
	OK(sim_create(opts, &rig->sim));
	open_sim = rig->sim;
}

struct sim *rig_sim(void)
{
	return open_sim;
}

void rig_attach(struct rig *rig, struct host *host, const struct sim_node_opts *opts, uint8_t *mem,
		size_t size, uint64_t base)
{
	*host = (struct host){.sim = rig->sim, .mem = mem, .base = base};

	const int node = sim_add_node(rig->sim, opts, &host->dev);

	require(node >= 0, "no node: %s", fer_last_error());
	rig->attached[rig->count++] = host;
	host->node = node;
	host->ip = sim_ip(node);
	host->engine = fer_dev_engine(host->dev, 0);
	host->dump_key = dev_info(host).dump_fill_lkey;
	host->pd = new_pd(host, 0);
	host->cq = new_cq(host, 1024);
	host->mr = new_region_at(host->pd, mem, size, base);
	host->key = fer_mr_lkey(host->mr);
	fer_qp_opts_init(&host->qp_opts, sizeof(host->qp_opts));
	host->qp_opts.signal_all = 1;
}

struct host *rig_add(struct rig *rig, const struct sim_node_opts *opts, size_t size)
{
	struct host *host = &rig->hosts[rig->count];
	uint8_t *mem = malloc(size);

	require(mem, "out of memory");
	dice_fill(&(struct dice){rig->count}, mem, size);
	rig_attach(rig, host, opts, mem, size, 0);
	return host;
}

void rig_close(struct rig *rig)
{
	assert_int_equal(destroy_all(), 0);
	for (unsigned int i = 0; i < rig->count; i++) {
		struct host *host = rig->attached[i];

		OK(fer_dev_close(host->dev));
		if (host == &rig->hosts[i])
			free(host->mem);
	}
	assert_int_equal(sim_stats(rig->sim)->leaked_mbufs, 0);
	assert_int_equal(heap_watch.objects, 0);
	sim_destroy(rig->sim);
	open_sim = NULL;
	tap_check();
}
