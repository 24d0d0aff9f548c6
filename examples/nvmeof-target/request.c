/* SPDX-License-Identifier: BSD-3-Clause */
/* A command's arrival, and how its data and its response travel. */
#include <stdlib.h>
#include <string.h>

#include "target.h"

void request_release(struct request *request)
{
	struct queue *queue = request->queue;

	if (request->extent_count)
		order_leave(request, false);
	if (request->key)
		protection_end(request);
	if (request->data)
		buffer_return(request);
	free(request->saved_data);
	STAILQ_INSERT_HEAD(&queue->unused, request, waiting);
	queue->requests--;
	queue_check_drained(queue);
}

/*
 * The send queue has room for all that its requests can post. The last of `wrs` is signalled.
 * `repost` posts them again.
 */
static void post(struct request *request, const struct fer_send_wr *wrs, unsigned int count,
		 request_step *repost)
{
	struct fer_send_wr all[MAX_POSTED];
	unsigned int total = 0;

	if (request->key && !request->key_posted)
		total = protection_map(request, all);
	memcpy(all + total, wrs, count * sizeof(*wrs));
	total += count;
	request->key_posted = request->key != NULL;
	request->repost = repost;
	request->post_epoch = request_order(request)->epoch;
	if (request->queue->doomed || fer_post_send(request->queue->qp, all, total) != (int)total) {
		queue_doom(request->queue, fer_last_error());
		request_release(request);
		return;
	}
	counter_add(&request->queue->posts, 1);
}

/* If a block of the data is bad, Ferrule cancels the response behind it. */
static void respond(struct request *request)
{
	const struct nvme_sgl *sgl = &request->command.sgl;
	const uint16_t status = request->status;
	const bool may_pass = status == NVME_SUCCESS || (status == NVME_CONNECT_BUSY &&
							 request->command.opcode == NVME_FABRICS);
	const struct nvme_completion completion = {
		.result = request->result,
		.sq_head = request->queue->head,
		.qid = request->queue->qid,
		.id = request->command.id,
		.status = (uint16_t)((may_pass ? status : status | NVME_DO_NOT_RETRY) << 1),
	};
	const struct fer_send_wr wrs[] = {
		{
			.id = step_id(request),
			.op = FER_OP_WRITE,
			.sge = request->sges,
			.num_sge = request->sge_count,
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
			.flags = FER_SEND_SIGNALED | FER_SEND_INLINE |
				 (request->resumes ? FER_SEND_RESUME : 0),
		},
	};

	request->next = request_release;
	post(request, request->sge_count ? wrs : wrs + 1, request->sge_count ? 2 : 1, respond);
}

void request_reply(struct request *request, const struct fer_sge *sges, unsigned int count)
{
	memcpy(request->sges, sges, count * sizeof(*sges));
	request->sge_count = (uint8_t)count;
	respond(request);
}

/* Points its one SGE at its buffer. On false, it has been released. */
static bool expose_buffer(struct request *request)
{
	request->sges[0] = (struct fer_sge){(uintptr_t)request->data, request->length, LKEY};
	request->sge_count = 1;
	if (!request->disk || !request->disk->is_protected || protection_begin(request))
		return true;
	request_release(request);
	return false;
}

void request_reply_blocks(struct request *request)
{
	const uint16_t status =
		request->disk->is_protected ? protection_check_slots(request) : NVME_SUCCESS;

	if (status)
		request_finish(request, status);
	else if (expose_buffer(request))
		respond(request);
}

void request_finish(struct request *request, uint16_t status)
{
	request->status = status;
	request->received = request->sge_count = 0;
	if (request->data)
		respond(request);
	else
		request_borrow(request, 0, respond);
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
	return NVME_SUCCESS;
}

/* The capsule cannot wait with the request, since every queue on the worker needs those. */
static void save_capsule_data(struct request *request)
{
	request->saved_data = malloc(request->received);
	if (request->saved_data)
		request->capsule_data =
			memcpy(request->saved_data, request->capsule_data, request->received);
	else
		queue_doom(request->queue, "there is no memory for its data");
}

void request_borrow(struct request *request, uint32_t length, request_step *next)
{
	request->next = next;
	if (buffer_take(request, length > NVME_PAGE ? BUFFER_LARGE : BUFFER_PAGE))
		next(request);
	else if (in_capsule(request) && request->received)
		save_capsule_data(request);
}

/* An empty WRITE needs no key. Only a host that still has the queue open acknowledges it. */
static void confirm_queue(struct request *request)
{
	const struct fer_send_wr wr = {
		.id = (uintptr_t)request,
		.op = FER_OP_WRITE,
		.flags = FER_SEND_SIGNALED,
	};

	/* The answer then clears the queue of every write that has arrived so far. */
	request_order(request)->epoch++;
	post(request, &wr, 1, confirm_queue);
}

static void read_from_host(struct request *request)
{
	const struct nvme_sgl *sgl = &request->command.sgl;
	const struct fer_send_wr wr = {
		.id = (uintptr_t)request,
		.op = FER_OP_READ,
		.sge = request->sges,
		.num_sge = 1,
		.flags = FER_SEND_SIGNALED,
		.remote = {.addr = sgl->address, .rkey = sgl->key},
	};

	post(request, &wr, 1, read_from_host);
}

void request_fetch(struct request *request, request_step *next)
{
	request->next = next;
	if (!in_capsule(request)) {
		if (expose_buffer(request))
			read_from_host(request);
		return;
	}
	memcpy(request->data, request->capsule_data + request->command.sgl.address,
	       request->length);
	if (request->may_be_abandoned)
		confirm_queue(request);
	else
		next(request);
}

/* Its response lets the queue go on. Until then, what other requests post is cancelled. */
static void refuse_bad_block(struct request *request)
{
	if (request->extent_count)
		order_leave(request, false);
	request->resumes = true;
	request_finish(request, request->status);
}

void request_complete(const struct fer_wc *wc)
{
	struct request *request = (struct request *)(uintptr_t)(wc->id & ~UINT64_C(1));
	struct queue *queue = request->queue;

	if (fer_status_is_bad_block(wc->status)) {
		request->status = protection_status(request, wc);
		request->repost = refuse_bad_block;
	}
	if (wc->id == step_id(request))
		return;
	counter_add(&queue->completions, 1);
	if (wc->status == FER_STATUS_SUCCESS)
		queue->alive_epoch = request->post_epoch;
	if (wc->status == FER_STATUS_SUCCESS || queue->doomed)
		request_proceed(request);
	else
		request->repost(request);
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
		request_borrow(request, NVME_PAGE, fabrics_execute);
	else if (!controller || controller->status != NVME_CSTS_READY)
		request_finish(request, NVME_SEQUENCE_ERROR);
	else if (queue->qid)
		io_execute(request);
	else
		request_borrow(request, NVME_PAGE, admin_execute);
}

void request_begin(struct queue *queue, const struct capsule *capsule, uint32_t length)
{
	struct request *request = STAILQ_FIRST(&queue->unused);

	if (queue->requests == (queue->controller ? QUEUE_REQUESTS : UNCONNECTED_REQUESTS)) {
		queue_doom(queue, "it sent more commands than its queue holds");
		return;
	}
	if (length < sizeof(capsule->command)) {
		queue_doom(queue, "it sent a capsule shorter than a command");
		return;
	}
	STAILQ_REMOVE_HEAD(&queue->unused, waiting);
	queue->requests++;
	*request = (struct request){
		.command = capsule->command,
		.queue = queue,
		.capsule_data = capsule->data,
		.received = length - (uint32_t)sizeof(capsule->command),
	};
	execute(request);
}

void request_proceed(struct request *request)
{
	(request->queue->doomed ? request_release : request->next)(request);
}
