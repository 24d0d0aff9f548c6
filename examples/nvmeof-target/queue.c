/* SPDX-License-Identifier: BSD-3-Clause */
/* A queue's life: opening it on a worker, and closing it once nothing refers to it. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "target.h"

enum {
	CLOSE_BURST = 8 /* I/O goes on between bursts. */
};

struct remote_host *host_find(const struct target *target, const struct fer_ip *ip)
{
	struct remote_host *host;

	LIST_FOREACH(host, &target->hosts, entry)
		if (memcmp(&host->ip, ip, sizeof(*ip)) == 0)
			break;
	return host;
}

static struct remote_host *hold_host(struct target *target, const struct fer_ip *ip)
{
	struct remote_host *host = host_find(target, ip);

	if (!host) {
		host = aligned_alloc(_Alignof(struct remote_host),
				     sizeof(*host) +
					     target->worker_count * sizeof(host->shares[0]));
		/* Privilege is for our own use of key 0. It gives the host nothing. */
		if (!host || fer_pd_create(target->dev, FER_PD_PRIVILEGED, &host->pd) < 0) {
			free(host);
			return NULL;
		}
		host->ip = *ip;
		host->queues = 0;
		for (unsigned int i = 0; i < target->worker_count; i++)
			shares_init(host->shares[i]);
		LIST_INSERT_HEAD(&target->hosts, host, entry);
	}
	host->queues++;
	return host;
}

static void release_host(const struct target *target, struct remote_host *host)
{
	if (--host->queues)
		return;
	LIST_REMOVE(host, entry);
	for (unsigned int i = 0; i < target->worker_count; i++)
		for (unsigned int kind = 0; kind < BUFFER_CLASSES; kind++)
			protection_free_keys(&host->shares[i][kind]);
	fer_pd_destroy(host->pd);
	free(host);
}

/* Admin queues stay with the thread that keeps time. Among equals, spare that one. */
static struct worker *choose_worker(struct target *target, uint16_t qid)
{
	struct worker *best = target->workers[0];

	for (unsigned int i = 1; qid && i < target->worker_count; i++)
		if (target->workers[i]->io_queues <= best->io_queues)
			best = target->workers[i];
	return best;
}

static bool create_qp(struct queue *queue)
{
	struct fer_qp_opts opts;

	fer_qp_opts_init(&opts, sizeof(opts));
	opts.send_cq = queue->worker->cq;
	opts.wq = queue->worker->wq;
	opts.context = queue;
	opts.signatures = queue->worker->target->subsystem->has_protection;
	opts.sq_depth = (opts.signatures ? MAX_POSTED : 2) * QUEUE_REQUESTS + 1;
	opts.max_send_sge = MAX_READ_SGES;
	opts.max_inline = sizeof(struct nvme_completion);
	opts.access = 0; /* A host never reaches into the target's memory. */
	return fer_qp_create(queue->host->pd, &opts, &queue->qp) == 0;
}

static bool accept_queue(struct queue *queue)
{
	const struct nvme_rdma_answer answer = {.value = queue->slots};
	struct fer_cm_opts opts;

	fer_cm_opts_init(&opts, sizeof(opts));
	opts.transport.reads_out = MAX_QUEUE_SLOTS;
	opts.private_data = &answer;
	opts.private_len = sizeof(answer);
	opts.context = queue;
	return fer_cm_accept(queue->id, queue->qp, &opts) == 0;
}

static void free_queue(struct queue *queue)
{
	if (queue->qp)
		fer_qp_destroy(queue->qp);
	if (queue->host)
		release_host(queue->worker->target, queue->host);
	reserves_destroy(queue);
	free(queue);
}

bool queue_open(struct target *target, struct fer_cm_id *id, const struct fer_cm_info *ends,
		const struct nvme_rdma_request *request)
{
	struct queue *queue = calloc(1, sizeof(*queue));

	if (!queue)
		return false;
	queue->worker = choose_worker(target, request->qid);
	queue->host = hold_host(target, &ends->peer);
	queue->id = id;
	queue->local_ip = ends->local;
	queue->opened = queue->last_progress = target->now;
	queue->qid = request->qid;
	queue->slots = request->last_send_slot + 1;
	STAILQ_INIT(&queue->unused);
	for (unsigned int i = 0; i < QUEUE_REQUESTS; i++)
		STAILQ_INSERT_TAIL(&queue->unused, &queue->request_store[i], waiting);
	if (!reserve_create(queue, BUFFER_PAGE)) {
		free_queue(queue);
		return false;
	}
	if (!queue->host || !create_qp(queue) || !accept_queue(queue)) {
		warnx("cannot accept a connection: %s", fer_last_error());
		free_queue(queue);
		return false;
	}
	LIST_INSERT_HEAD(&target->queues, queue, entry);
	target->queue_count++;
	queue->worker->io_queues += queue->qid != 0;
	return true;
}

static void report(const struct queue *queue, const char *what)
{
	char ip[FER_IP_TEXT_MAX];

	warnx("%s, controller %u, queue %u: %s", fer_ip_format(&queue->host->ip, ip),
	      queue->controller ? queue->controller->id : 0, queue->qid, what);
}

void queue_doom(struct queue *queue, const char *why)
{
	struct worker *worker = queue->worker;
	struct fer_qp_failure failure;

	if (atomic_exchange(&queue->doomed, true))
		return;
	if (!why && fer_qp_why(queue->qp, &failure, sizeof(failure)) == 0 && failure.failed &&
	    failure.cause != FER_COUNTER_FLUSH_REQUESTS)
		why = failure.text;
	if (why)
		report(queue, why);
	pthread_mutex_lock(&worker->lock);
	STAILQ_INSERT_TAIL(&worker->doomed, queue, closing);
	worker->has_doomed = true;
	pthread_mutex_unlock(&worker->lock);
}

void controller_doom_io_queues(const struct controller *controller)
{
	struct queue *queue;

	LIST_FOREACH(queue, &controller->queues, in_controller)
		if (queue->qid)
			queue_doom(queue, NULL);
}

void queue_check_drained(struct queue *queue)
{
	if (!queue->id && queue->requests == 0)
		STAILQ_INSERT_TAIL(&queue->worker->drained, queue, closing);
}

/* The CQ is never full, so on return it has all that the QP held, the WQ's buffers included. */
static void start_closing(struct queue *queue)
{
	fer_qp_set_state(queue->qp, FER_QP_ERROR);
	fer_cm_destroy(queue->id);
	queue->id = NULL;
	if (queue->controller && queue->qid == 0)
		controller_doom_io_queues(queue->controller);
	queue_check_drained(queue);
}

static void leave_controller(struct queue *queue)
{
	LIST_REMOVE(queue, in_controller);
	if (!LIST_EMPTY(&queue->controller->queues))
		return;
	warnx("controller %u has ended", queue->controller->id);
	free(queue->controller);
}

static void finish_closing(struct target *target, struct queue *queue)
{
	if (queue->controller)
		leave_controller(queue);
	LIST_REMOVE(queue, entry);
	target->queue_count--;
	queue->worker->io_queues -= queue->qid != 0;
	free_queue(queue);
}

static struct queue *pop(struct queue_list *list)
{
	struct queue *queue = STAILQ_FIRST(list);

	if (queue)
		STAILQ_REMOVE_HEAD(list, closing);
	return queue;
}

static struct queue *pop_doomed(struct worker *worker)
{
	pthread_mutex_lock(&worker->lock);

	struct queue *queue = pop(&worker->doomed);

	worker->has_doomed = !STAILQ_EMPTY(&worker->doomed);
	pthread_mutex_unlock(&worker->lock);
	return queue;
}

bool queues_close_doomed(struct worker *worker)
{
	struct target *target = worker->target;
	struct queue *queue;

	if (!worker->has_doomed && STAILQ_EMPTY(&worker->drained))
		return false;
	pthread_mutex_lock(&target->lock);
	/* In this order, so that the CQ is emptied between a QP's flush and its end. */
	for (unsigned int i = 0; i < CLOSE_BURST && (queue = pop(&worker->drained)); i++)
		finish_closing(target, queue);
	for (unsigned int i = 0; i < CLOSE_BURST && (queue = pop_doomed(worker)); i++)
		start_closing(queue);
	pthread_mutex_unlock(&target->lock);
	return true;
}
