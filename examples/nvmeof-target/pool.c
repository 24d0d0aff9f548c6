/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who gets a buffer, and when.
 *
 * A host decides how long its requests keep their buffers, so sharing alone would let it stall the
 * others. Each queue therefore has a buffer of its own, which guarantees progress. For depth it
 * borrows from its worker's pool, but only while its host holds fewer than remain there.
 */
#include <rte_malloc.h>

#include "target.h"

static const struct {
	size_t size;
	unsigned int shared;
} classes[BUFFER_CLASSES] = {
	[BUFFER_PAGE] = {NVME_PAGE, SHARED_PAGES},
	[BUFFER_LARGE] = {MAX_TRANSFER, SHARED_LARGE_BUFFERS},
};

static size_t buffer_size(const struct worker *worker, enum buffer_class kind)
{
	const size_t size = classes[kind].size;

	return worker->target->subsystem->has_protection ? PROTECTED_SIZE(size) : size;
}

bool pools_create(struct worker *worker)
{
	static_assert(SHARED_LARGE_BUFFERS <= SHARED_PAGES, "they fit `free_buffers`");
	for (unsigned int kind = 0; kind < BUFFER_CLASSES; kind++) {
		struct pool *pool = &worker->pools[kind];

		TAILQ_INIT(&pool->waiting);
		pool->memory =
			worker_allocate(worker, classes[kind].shared * buffer_size(worker, kind));
		if (!pool->memory)
			return false;
		for (size_t i = 0; i < classes[kind].shared; i++)
			pool->free_buffers[pool->free_count++] =
				pool->memory + i * buffer_size(worker, kind);
	}
	return true;
}

void pools_destroy(struct worker *worker)
{
	for (unsigned int kind = 0; kind < BUFFER_CLASSES; kind++)
		rte_free(worker->pools[kind].memory);
}

void shares_init(struct share shares[BUFFER_CLASSES])
{
	for (unsigned int kind = 0; kind < BUFFER_CLASSES; kind++) {
		shares[kind].held = 0;
		TAILQ_INIT(&shares[kind].waiting);
		SLIST_INIT(&shares[kind].keys);
	}
}

bool reserve_create(struct queue *queue, enum buffer_class kind)
{
	struct reserve *reserve = &queue->reserves[kind];

	TAILQ_INIT(&reserve->waiting);
	reserve->buffer = worker_allocate(queue->worker, buffer_size(queue->worker, kind));
	return reserve->buffer != NULL;
}

void reserves_destroy(struct queue *queue)
{
	for (unsigned int kind = 0; kind < BUFFER_CLASSES; kind++)
		rte_free(queue->reserves[kind].buffer);
}

/* The three places that a request's buffer concerns. */
struct lenders {
	struct reserve *reserve;
	struct share *share;
	struct pool *pool;
};

struct share *request_share(const struct request *request)
{
	const struct queue *queue = request->queue;

	return &queue->host->shares[queue->worker->index][request->buffer_class];
}

static struct lenders lenders_of(const struct request *request)
{
	struct queue *queue = request->queue;

	return (struct lenders){
		&queue->reserves[request->buffer_class],
		request_share(request),
		&queue->worker->pools[request->buffer_class],
	};
}

static bool may_borrow(const struct share *share, const struct pool *pool)
{
	return share->held < pool->free_count;
}

static uint8_t *borrow(struct share *share, struct pool *pool)
{
	share->held++;
	return pool->free_buffers[--pool->free_count];
}

bool buffer_take(struct request *request, enum buffer_class kind)
{
	request->buffer_class = kind;

	const struct lenders from = lenders_of(request);

	if (!from.reserve->in_use) {
		from.reserve->in_use = true;
		request->data = from.reserve->buffer;
		return true;
	}
	if (TAILQ_EMPTY(&from.share->waiting)) {
		if (may_borrow(from.share, from.pool)) {
			request->data = borrow(from.share, from.pool);
			return true;
		}
		TAILQ_INSERT_TAIL(&from.pool->waiting, from.share, entry);
	}
	TAILQ_INSERT_TAIL(&from.share->waiting, request, in_share);
	TAILQ_INSERT_TAIL(&from.reserve->waiting, request, in_reserve);
	return false;
}

static void end_wait(struct request *request, uint8_t *buffer)
{
	const struct lenders from = lenders_of(request);

	TAILQ_REMOVE(&from.reserve->waiting, request, in_reserve);
	TAILQ_REMOVE(&from.share->waiting, request, in_share);
	/* Hosts take turns. */
	TAILQ_REMOVE(&from.pool->waiting, from.share, entry);
	if (!TAILQ_EMPTY(&from.share->waiting))
		TAILQ_INSERT_TAIL(&from.pool->waiting, from.share, entry);
	request->data = buffer;
	STAILQ_INSERT_TAIL(&request->queue->worker->runnable, request, waiting);
}

/* A host that is passed over holds a buffer, so the search is no longer than the pool. */
static void lend(struct pool *pool)
{
	struct share *share = TAILQ_FIRST(&pool->waiting);

	for (struct share *next; share && pool->free_count; share = next) {
		next = TAILQ_NEXT(share, entry);
		if (may_borrow(share, pool))
			end_wait(TAILQ_FIRST(&share->waiting), borrow(share, pool));
	}
}

void buffer_return(struct request *request)
{
	const struct lenders to = lenders_of(request);

	if (request->data != to.reserve->buffer) {
		to.share->held--;
		to.pool->free_buffers[to.pool->free_count++] = request->data;
		lend(to.pool);
	} else if (TAILQ_EMPTY(&to.reserve->waiting)) {
		to.reserve->in_use = false;
	} else {
		end_wait(TAILQ_FIRST(&to.reserve->waiting), request->data);
	}
}
