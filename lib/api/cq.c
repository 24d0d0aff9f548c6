/* SPDX-License-Identifier: BSD-3-Clause */
/* Creating, resizing and destroying completion queues. */
#include "api/device.h"

static int check_depth(uint32_t depth)
{
	return check_range("depth (max_cq_depth)", depth, 1, MAX_CQ_DEPTH);
}

void fer_cq_opts_init(struct fer_cq_opts *opts, size_t size)
{
	const struct fer_cq_opts defaults = {.depth = 1024};

	options_init(opts, size, &defaults, sizeof(defaults));
}

static struct fer_cq *create(struct fer_engine *engine, const struct fer_cq_opts *opts)
{
	struct fer_cq *cq = heap_alloc(&engine->heap, sizeof(*cq), "a CQ");
	struct cqe *entries =
		cq ? heap_alloc(&engine->heap, cq_ring_bytes(opts->depth), "a CQ's ring") : NULL;

	if (!entries) {
		heap_free(&engine->heap, cq, sizeof(*cq));
		return NULL;
	}
	cq->fd = -1;
	cq_channel_join(cq, opts->channel, opts->context);
	cq->engine = engine;
	cq->doorbell = &engine->transport.doorbell;
	TAILQ_INIT(&cq->waiters);
	cq->stage = &engine->transport.stage;
	cq_move(cq, entries, opts->depth);
	dev_lock(engine_dev(engine));
	engine_dev(engine)->cqs++;
	dev_unlock(engine_dev(engine));
	return cq;
}

int fer_cq_create(struct fer_engine *engine, const struct fer_cq_opts *given, struct fer_cq **cq)
{
	struct fer_cq_opts opts;
	int error = OPTIONS_LOAD(fer_cq_opts, &opts, given);

	if (error)
		return error;
	if (REQUIRE(engine) || REQUIRE(cq) || check_depth(opts.depth))
		return -EINVAL;

	struct fer_cq *created = create(engine, &opts);

	if (!created)
		return -ENOMEM;
	*cq = created;
	return 0;
}

static void empty_step(__rte_unused void *arg)
{
}

static int detach(struct fer_cq *cq)
{
	if (cq->users)
		return refuse(EBUSY, "queues still use the CQ; destroy its QPs and WQs first");
	/* Any step takes the CQ off the engine's doorbell and stage. */
	engine_run_step(cq->engine, empty_step, NULL);
	return 0;
}

int fer_cq_destroy(struct fer_cq *cq)
{
	if (REQUIRE(cq))
		return -EINVAL;

	struct fer_engine *engine = cq->engine;
	struct fer_dev *dev = engine_dev(engine);

	dev_lock(dev);

	const int error = detach(cq);

	dev_unlock(dev);
	if (error)
		return error;
	if (cq->fd >= 0)
		wakeup_close(cq->fd);
	cq_channel_leave(cq);
	heap_free(&engine->heap, cq->entries, cq_ring_bytes(cq->depth));
	heap_free(&engine->heap, cq, sizeof(*cq));
	/* Last, since another thread may then close the device. */
	dev_lock(dev);
	dev->cqs--;
	dev_unlock(dev);
	return 0;
}

/* A ring for the CQ. After the step, it is the one to free. */
struct resizing {
	struct fer_cq *cq;
	struct cqe *entries;
	uint32_t depth;
	uint32_t count; /* Of the completions that the CQ held. */
};

static void resize_step(void *arg)
{
	struct resizing *resizing = arg;
	const struct resizing given = *resizing;
	struct fer_cq *cq = given.cq;

	resizing->count = cq_count(cq);
	if (resizing->count > given.depth)
		return;
	resizing->entries = cq->entries;
	resizing->depth = cq->depth;
	cq_move(cq, given.entries, given.depth);
}

int fer_cq_resize(struct fer_cq *cq, uint32_t depth)
{
	if (REQUIRE(cq) || check_depth(depth))
		return -EINVAL;

	const struct heap *heap = &cq->engine->heap;
	struct resizing resizing = {cq, heap_alloc(heap, cq_ring_bytes(depth), "a CQ's ring"),
				    .depth = depth};

	if (!resizing.entries)
		return -ENOMEM;
	control_run(cq->engine, resize_step, &resizing);
	heap_free(heap, resizing.entries, cq_ring_bytes(resizing.depth));
	if (resizing.count > depth)
		return refuse(EINVAL, "the CQ holds %u completions, more than the new depth of %u",
			      resizing.count, depth);
	return 0;
}

uint32_t fer_cq_depth(const struct fer_cq *cq)
{
	return cq->depth;
}

struct descriptor {
	struct fer_cq *cq;
	int fd;
};

static void descriptor_step(void *arg)
{
	const struct descriptor *descriptor = arg;

	descriptor->cq->fd = descriptor->fd;
}

int fer_cq_fd(struct fer_cq *cq)
{
	dev_lock(engine_dev(cq->engine));

	int fd = cq->fd >= 0 ? cq->fd : wakeup_create();

	if (cq->fd < 0 && fd >= 0)
		engine_run_step(cq->engine, descriptor_step, &(struct descriptor){cq, fd});
	dev_unlock(engine_dev(cq->engine));
	return fd;
}
