/* SPDX-License-Identifier: BSD-3-Clause */
/* One lcore's poll loop, and how a command's data and response travel. */
#include <err.h>
#include <string.h>

#include <rte_malloc.h>

#include "target.h"

enum {
	BURST = 32,
	/* Each request can fail a WRITE and a SEND, and each queue a probe. */
	CQ_DEPTH = 2 * WORKER_REQUESTS + MAX_QUEUES,
};

static void await_command(struct worker *worker, struct request *request)
{
	const struct fer_sge sge = {(uintptr_t)&request->command,
				    sizeof(request->command) + sizeof(request->page), LKEY};
	const struct fer_recv_wr wr = {.id = (uintptr_t)request, .sge = &sge, .num_sge = 1};

	if (fer_wq_post(worker->wq, &wr, 1) != 1)
		warnx("a receive buffer is lost: %s", fer_last_error());
}

void request_release(struct request *request)
{
	struct worker *worker = request->queue->worker;

	if (request->buffer)
		worker->free_buffers[worker->free_count++] = request->buffer;
	request->queue->requests--;
	await_command(worker, request);
}

/* The send queue has room for all that its requests can post. The last of `wrs` is signalled. */
static void post(struct request *request, const struct fer_send_wr *wrs, unsigned int count)
{
	if (request->queue->doomed || fer_post_send(request->queue->qp, wrs, count) != (int)count) {
		queue_doom(request->queue, fer_last_error());
		request_release(request);
	}
}

static void respond(struct request *request, uint16_t status, const struct fer_sge *sges,
		    unsigned int count)
{
	const struct nvme_sgl *sgl = &request->command.sgl;
	const bool may_pass = status == NVME_SUCCESS || status == NVME_CONNECT_BUSY;
	const struct nvme_completion completion = {
		.result = request->result,
		.sq_head = request->queue->head,
		.qid = request->queue->qid,
		.id = request->command.id,
		.status = (uint16_t)((may_pass ? status : status | NVME_DO_NOT_RETRY) << 1),
	};
	const struct fer_send_wr wrs[] = {
		{
			.op = FER_OP_WRITE,
			.sge = sges,
			.num_sge = (uint8_t)count,
			.remote = {.addr = sgl->address, .rkey = sgl->key},
		},
		{
			.id = (uintptr_t)request,
			/* This saves the host a request of its own to retire the key. */
			.op = sgl->type == NVME_SGL_KEYED_INVALIDATE ? FER_OP_SEND_INV
								     : FER_OP_SEND,
			.invalidate_key = sgl->key,
			.sge = &(struct fer_sge){(uintptr_t)&completion, sizeof(completion)},
			.num_sge = 1,
			.flags = FER_SEND_SIGNALED | FER_SEND_INLINE,
		},
	};

	request->next = request_release;
	post(request, count ? wrs : wrs + 1, count ? 2 : 1);
}

void request_reply(struct request *request, const struct fer_sge *sges, unsigned int count)
{
	respond(request, NVME_SUCCESS, sges, count);
}

void request_finish(struct request *request, uint16_t status)
{
	respond(request, status, NULL, 0);
}

void request_succeed(struct request *request)
{
	request_finish(request, NVME_SUCCESS);
}

static bool in_capsule(const struct request *request)
{
	return request->command.sgl.type == NVME_SGL_IN_CAPSULE;
}

uint16_t request_map(struct request *request, uint32_t length, bool to_host)
{
	const struct nvme_sgl *sgl = &request->command.sgl;

	if ((request->command.flags & NVME_POINTER_KIND) != NVME_POINTER_SGL)
		return NVME_INVALID_FIELD;
	if (in_capsule(request)
		    ? to_host
		    : sgl->type != NVME_SGL_KEYED && sgl->type != NVME_SGL_KEYED_INVALIDATE)
		return NVME_SGL_TYPE_INVALID;
	if (sgl->length != length)
		return NVME_SGL_LENGTH_INVALID;
	request->length = length;
	if (!in_capsule(request))
		return NVME_SUCCESS;
	if (sgl->address > request->received)
		return NVME_SGL_OFFSET_INVALID;
	if (sgl->key & UINT8_MAX || length > request->received - sgl->address)
		return NVME_SGL_LENGTH_INVALID;
	request->data += sgl->address;
	return NVME_SUCCESS;
}

void request_borrow(struct request *request, request_step *next)
{
	if (request->length <= sizeof(request->page)) {
		next(request);
		return;
	}
	request->next = next;
	STAILQ_INSERT_TAIL(&request->queue->worker->waiting, request, waiting);
}

void request_fetch(struct request *request, request_step *next)
{
	const struct nvme_sgl *sgl = &request->command.sgl;

	if (in_capsule(request)) {
		if (request->data != request->page + sgl->address)
			memcpy(request->data, request->page + sgl->address, request->length);
		next(request);
		return;
	}

	const struct fer_send_wr wr = {
		.id = (uintptr_t)request,
		.op = FER_OP_READ,
		.sge = &(struct fer_sge){(uintptr_t)request->data, request->length, LKEY},
		.num_sge = 1,
		.flags = FER_SEND_SIGNALED,
		.remote = {.addr = sgl->address, .rkey = sgl->key},
	};

	request->next = next;
	post(request, &wr, 1);
}

static void execute(struct request *request)
{
	struct queue *queue = request->queue;
	struct controller *controller = queue->controller;

	if (++queue->head == queue->slots)
		queue->head = 0;
	if (controller && !controller->heard)
		controller->heard = true;
	if (request->command.flags & NVME_FUSED)
		request_finish(request, NVME_INVALID_FIELD);
	else if (request->command.opcode == NVME_FABRICS)
		fabrics_execute(request);
	else if (!controller || controller->status != NVME_CSTS_READY)
		request_finish(request, NVME_SEQUENCE_ERROR);
	else if (queue->qid)
		io_execute(request);
	else
		admin_execute(request);
}

static void begin(struct request *request, struct queue *queue, const struct fer_wc *wc)
{
	request->queue = queue;
	request->next = execute;
	request->data = request->page;
	request->buffer = NULL;
	request->disk = NULL;
	request->result = 0;
	request->received = wc->length - (uint32_t)sizeof(request->command);
	if (++queue->requests > QUEUE_REQUESTS)
		queue_doom(queue, "it sent more commands than its queue holds");
	if (wc->status == FER_STATUS_SUCCESS && wc->length < sizeof(request->command))
		queue_doom(queue, "it sent a capsule shorter than a command");
}

static void proceed(struct request *request)
{
	(request->queue->doomed ? request_release : request->next)(request);
}

static void on_completion(const struct fer_wc *wc)
{
	struct queue *queue = wc->context;
	struct request *request = (struct request *)(uintptr_t)wc->id;

	if (wc->status != FER_STATUS_SUCCESS)
		queue_doom(queue, NULL);
	if (!request) {
		queue->probing = false;
		return;
	}
	if (wc->op & FER_OP_RECV)
		begin(request, queue, wc);
	proceed(request);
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

static void lend_buffers(struct worker *worker)
{
	while (worker->free_count && !STAILQ_EMPTY(&worker->waiting)) {
		struct request *request = STAILQ_FIRST(&worker->waiting);

		STAILQ_REMOVE_HEAD(&worker->waiting, waiting);
		request->data = request->buffer = worker->free_buffers[--worker->free_count];
		proceed(request);
	}
}

bool worker_poll(struct worker *worker)
{
	bool busy = poll_network(worker);

	lend_buffers(worker);
	busy |= file_poll(worker);
	if (worker->has_doomed) {
		target_close_doomed(worker);
		busy = true;
	}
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
		wq.depth = WORKER_REQUESTS;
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

static bool prepare_for_files(struct worker *worker)
{
	const struct subsystem *subsystem = worker->target->subsystem;
	bool needed = false;

	for (unsigned int i = 0; i < subsystem->namespace_count; i++)
		needed |= !subsystem->namespaces[i].ram;
	if (!needed)
		return true;

	const int err = io_uring_queue_init(WORKER_REQUESTS, &worker->ring, 0);

	if (err < 0) {
		warnx("cannot set up io_uring, which files need: %s", strerror(-err));
		return false;
	}
	worker->has_ring = true;
	worker->buffers = allocate(worker->engine, (size_t)WORKER_BUFFERS * MAX_TRANSFER);
	for (size_t i = 0; worker->buffers && i < WORKER_BUFFERS; i++)
		worker->free_buffers[worker->free_count++] = worker->buffers + i * MAX_TRANSFER;
	return worker->buffers != NULL;
}

struct worker *worker_create(struct target *target, struct fer_engine *engine)
{
	struct worker *worker = allocate(engine, sizeof(*worker));

	if (!worker)
		return NULL;
	worker->target = target;
	worker->engine = engine;
	STAILQ_INIT(&worker->waiting);
	STAILQ_INIT(&worker->settling);
	worker->requests = allocate(engine, WORKER_REQUESTS * sizeof(struct request));
	if (!worker->requests || !prepare_for_files(worker) || !create_queues(worker)) {
		worker_destroy(worker);
		return NULL;
	}
	for (unsigned int i = 0; i < WORKER_REQUESTS; i++)
		await_command(worker, &worker->requests[i]);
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
	rte_free(worker->buffers);
	rte_free(worker->requests);
	rte_free(worker);
}
