/* SPDX-License-Identifier: BSD-3-Clause */
/* One lcore's poll loop, and the queues and memory that it works with. */
#include <err.h>
#include <string.h>

#include <rte_malloc.h>

#include "target.h"

enum {
	BURST = 32,
	/*
	 * Each active request can fail all that it has posted, and each queue a probe. A full CQ
	 * would hold a flush back, and a queue could then be destroyed with one of the WQ's
	 * capsules.
	 */
	CQ_DEPTH = WORKER_CAPSULES + MAX_POSTED * MAX_ACTIVE_REQUESTS + QUEUE_LIMIT,
};

static void await_command(struct worker *worker, struct capsule *capsule)
{
	const struct fer_sge sge = {(uintptr_t)capsule, sizeof(*capsule), LKEY};
	const struct fer_recv_wr wr = {.id = (uintptr_t)capsule, .sge = &sge, .num_sge = 1};

	if (fer_wq_post(worker->wq, &wr, 1) != 1)
		warnx("a receive buffer is lost: %s", fer_last_error());
}

static void on_completion(const struct fer_wc *wc)
{
	struct queue *queue = wc->context;
	void *owner = (void *)(uintptr_t)wc->id;

	if (wc->status != FER_STATUS_SUCCESS && wc->status != FER_STATUS_CANCELLED &&
	    !fer_status_is_bad_block(wc->status))
		queue_doom(queue, NULL);
	if (wc->op & FER_OP_RECV) {
		if (!queue->doomed)
			request_begin(queue, owner, wc->length);
		await_command(queue->worker, owner);
	} else if (owner) {
		request_complete(wc);
	} else {
		queue->probing = false;
	}
}

static bool poll_network(struct worker *worker)
{
	bool busy = fer_engine_poll(worker->engine) > 0;
	struct fer_wc wcs[BURST];
	int count;

	/* Only this thread polls the engine, so the CQ does run dry. */
	do {
		count = fer_cq_poll(worker->cq, wcs, BURST);
		for (int i = 0; i < count; i++)
			on_completion(&wcs[i]);
		busy |= count > 0;
	} while (count == BURST);
	return busy;
}

void worker_wake(struct request *request)
{
	struct worker *worker = request->queue->worker;

	pthread_mutex_lock(&worker->lock);
	STAILQ_INSERT_TAIL(&worker->woken, request, waiting);
	worker->has_woken = true;
	pthread_mutex_unlock(&worker->lock);
}

static void collect_woken(struct worker *worker)
{
	if (!worker->has_woken)
		return;
	pthread_mutex_lock(&worker->lock);
	STAILQ_CONCAT(&worker->runnable, &worker->woken);
	worker->has_woken = false;
	pthread_mutex_unlock(&worker->lock);
}

/* Those that become runnable meanwhile wait for the next poll. */
static bool run_requests(struct worker *worker)
{
	struct request *request = STAILQ_FIRST(&worker->runnable);

	if (!request)
		return false;
	STAILQ_INIT(&worker->runnable);
	for (struct request *next; request; request = next) {
		next = STAILQ_NEXT(request, waiting);
		request_proceed(request);
	}
	return true;
}

bool worker_poll(struct worker *worker)
{
	bool busy = poll_network(worker);

	collect_woken(worker);
	busy |= run_requests(worker);
	busy |= file_poll(worker);
	busy |= queues_close_doomed(worker);
	return busy;
}

static bool create_queues(struct worker *worker)
{
	struct fer_cq_opts cq;
	struct fer_wq_opts wq;

	fer_cq_opts_init(&cq, sizeof(cq));
	cq.depth = CQ_DEPTH;
	if (fer_cq_create(worker->engine, &cq, &worker->cq) == 0) {
		fer_wq_opts_init(&wq, sizeof(wq));
		wq.depth = WORKER_CAPSULES;
		wq.max_sge = 1;
		wq.cq = worker->cq;
		if (fer_wq_create(worker->target->pd, &wq, &worker->wq) == 0)
			return true;
	}
	warnx("%s", fer_last_error());
	return false;
}

static void *allocate(const struct fer_engine *engine, size_t size)
{
	void *memory = rte_zmalloc_socket("nvmeof", size, NVME_PAGE, fer_engine_numa_node(engine));

	if (!memory)
		warnx("no room for %zu bytes of buffers; reserve more hugepages", size);
	return memory;
}

void *worker_allocate(const struct worker *worker, size_t size)
{
	return allocate(worker->engine, size);
}

static bool prepare_for_files(struct worker *worker)
{
	const struct subsystem *subsystem = worker->target->subsystem;
	bool needed = false;

	for (unsigned int i = 0; i < subsystem->namespace_count; i++)
		needed |= !subsystem->namespaces[i].ram;
	if (!needed)
		return true;

	const int err = io_uring_queue_init(MAX_ACTIVE_REQUESTS, &worker->ring, 0);

	if (err < 0) {
		warnx("cannot set up io_uring, which files need: %s", strerror(-err));
		return false;
	}
	worker->has_ring = true;
	return true;
}

struct worker *worker_create(struct target *target, struct fer_engine *engine)
{
	struct worker *worker = allocate(engine, sizeof(*worker));

	if (!worker)
		return NULL;
	worker->target = target;
	worker->engine = engine;
	worker->index = fer_engine_index(engine);
	STAILQ_INIT(&worker->runnable);
	STAILQ_INIT(&worker->settling);
	STAILQ_INIT(&worker->woken);
	STAILQ_INIT(&worker->doomed);
	STAILQ_INIT(&worker->drained);
	pthread_mutex_init(&worker->lock, NULL);
	worker->capsules = allocate(engine, WORKER_CAPSULES * sizeof(struct capsule));
	if (!worker->capsules || !pools_create(worker) || !prepare_for_files(worker) ||
	    !create_queues(worker)) {
		worker_destroy(worker);
		return NULL;
	}
	for (unsigned int i = 0; i < WORKER_CAPSULES; i++)
		await_command(worker, &worker->capsules[i]);
	return worker;
}

void worker_destroy(struct worker *worker)
{
	if (worker->wq)
		fer_wq_destroy(worker->wq);
	if (worker->cq)
		fer_cq_destroy(worker->cq);
	if (worker->has_ring)
		io_uring_queue_exit(&worker->ring);
	pools_destroy(worker);
	rte_free(worker->capsules);
	pthread_mutex_destroy(&worker->lock);
	rte_free(worker);
}
