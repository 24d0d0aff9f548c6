/* SPDX-License-Identifier: BSD-3-Clause */
/* reg-mr: registers and deregisters address space that any access would fault on. */
#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <rte_eal.h>

#include "result.h"
#include "rig.h"
#include "workload.h"

#define ACCESS (FER_ACCESS_LOCAL_WRITE | FER_ACCESS_REMOTE_WRITE | FER_ACCESS_REMOTE_READ)

static uint32_t live_keys(struct rig *rig)
{
	struct fer_dev_info info;

	fer_dev_query(rig->nodes[0].dev, &info, sizeof(info));
	return info.keys;
}

/* Each sample is the time between two readings of the clock, so it includes one of them. */
static int measure(struct rig *rig, struct fer_pd *pd, void *space)
{
	static struct histogram latency;
	const struct options *options = rig->options;
	const uint64_t limit = options->count != 0 ? options->count : UINT64_MAX;
	const uint64_t end = options->count != 0 ? UINT64_MAX : rig_after(rig, options->seconds);
	struct figures figures = {.hugepages = rte_eal_has_hugepages()};
	uint64_t start = rte_rdtsc(), now = start;
	json_t *result;

	do {
		uint64_t before = now;
		struct fer_mr *mr;

		if (fer_mr_register(pd, space, options->size, ACCESS, &mr) != 0 ||
		    fer_mr_deregister(mr) != 0)
			return cannot("register and deregister");
		now = rte_rdtsc();
		histogram_add(&latency, now - before);
	} while (++figures.messages < limit && now < end && !interrupted);
	figures_time(&figures, now - start, &latency, rig->ticks_per_second);
	figures.verified = live_keys(rig) == options->keys;
	result = result_new(reg_mr.name, options->link, options->size, &figures);
	result_add_count(result, "keys", options->keys);
	return result_print(result, options);
}

static int measure_among_keys(struct rig *rig, void *space)
{
	const struct options *options = rig->options;
	int status = APP_EXIT_FAILURE;
	struct fer_mr **others;
	struct fer_pd *pd;
	size_t live = 0;

	if (fer_pd_create(rig->nodes[0].dev, 0, &pd) != 0) {
		cannot("create a PD");
		return status;
	}
	others = allocate(options->keys + 1, sizeof(struct fer_mr *));
	while (live < options->keys &&
	       fer_mr_register(pd, space, options->size, ACCESS, &others[live]) == 0)
		live++;
	if (live < options->keys)
		cannot("register the other keys");
	else
		status = measure(rig, pd, space) == 0 ? APP_EXIT_SUCCESS : APP_EXIT_FAILURE;
	while (live > 0)
		fer_mr_deregister(others[--live]);
	free(others);
	fer_pd_destroy(pd);
	return status;
}

static int reg_mr_run(const struct options *options)
{
	void *space = mmap(NULL, options->size, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	int status = APP_EXIT_FAILURE;
	struct rig rig;

	if (space == MAP_FAILED) {
		warn("cannot reserve so much address space");
		return status;
	}
	if (loopback_open(&rig, options) == 0)
		status = measure_among_keys(&rig, space);
	rig_close(&rig);
	munmap(space, options->size);
	return status;
}

const struct workload reg_mr = {
	.name = "reg-mr",
	.summary = "registering and deregistering a region",
	.size = 4096,
	.run_alone = reg_mr_run,
};
