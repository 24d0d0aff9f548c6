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
	engine_dev(engine)->cqs++;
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
	dev_lock(engine_dev(engine));

	struct fer_cq *created = create(engine, &opts);

	dev_unlock(engine_dev(engine));
	if (!created)
		return -ENOMEM;
	*cq = created;
	return 0;
}

int fer_cq_destroy(struct fer_cq *cq)
{
	if (REQUIRE(cq))
		return -EINVAL;

	struct fer_engine *engine = cq->engine;
	int error = 0;

	control_enter(engine);
	if (cq->users) {
		error = refuse(EBUSY, "queues still use the CQ; destroy its QPs and WQs first");
	} else {
		if (cq->fd >= 0)
			wakeup_close(cq->fd);
		cq_channel_leave(cq);
		heap_free(&engine->heap, cq->entries, cq_ring_bytes(cq->depth));
		heap_free(&engine->heap, cq, sizeof(*cq));
		engine_dev(engine)->cqs--;
	}
	control_leave(engine);
	return error;
}

static int resize(struct fer_cq *cq, uint32_t depth)
{
	const struct heap *heap = &cq->engine->heap;
	const size_t old_size = cq_ring_bytes(cq->depth);
	struct cqe *old = cq->entries;

	if (cq_count(cq) > depth)
		return refuse(EINVAL, "the CQ holds %u completions, more than the new depth of %u",
			      cq_count(cq), depth);

	struct cqe *entries = heap_alloc(heap, cq_ring_bytes(depth), "a CQ's ring");

	if (!entries)
		return -ENOMEM;
	cq_move(cq, entries, depth);
	heap_free(heap, old, old_size);
	return 0;
}

int fer_cq_resize(struct fer_cq *cq, uint32_t depth)
{
	if (REQUIRE(cq) || check_depth(depth))
		return -EINVAL;
	control_enter(cq->engine);

	int error = resize(cq, depth);

	control_leave(cq->engine);
	return error;
}

uint32_t fer_cq_depth(const struct fer_cq *cq)
{
	return cq->depth;
}

int fer_cq_fd(struct fer_cq *cq)
{
	control_enter(cq->engine);

	int fd = cq->fd >= 0 ? cq->fd : wakeup_create();

	if (cq->fd < 0 && fd >= 0)
		cq->fd = fd;
	control_leave(cq->engine);
	return fd;
}
