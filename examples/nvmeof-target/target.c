/* SPDX-License-Identifier: BSD-3-Clause */
/* The listener and the clock: which connections are admitted, and which have waited too long. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "target.h"

#define CHECK_INTERVAL (100 * MILLISECONDS)
#define CONNECT_TIMEOUT (30 * SECONDS)
#define CONNECT_TIMEOUT_WHEN_FULL (1 * SECONDS)
#define RESPONSE_TIMEOUT (30 * SECONDS)
#define KEEP_ALIVE_GRACE (1 * SECONDS)
#define PROBE_INTERVAL (10 * SECONDS)

enum {
	REPLACEMENT_QUEUES = 32
};

/* Closes the oldest queue of another host that is slow to send Connect, if there is one. */
static bool evict(struct target *target, const struct remote_host *newcomer)
{
	struct queue *queue, *oldest = NULL;

	LIST_FOREACH(queue, &target->queues, entry)
		if (!queue->controller && !queue->doomed && queue->host != newcomer)
			oldest = queue;
	if (!oldest || target->now - oldest->opened < CONNECT_TIMEOUT_WHEN_FULL)
		return false;
	queue_doom(oldest,
		   "it has sent no valid Connect command, and another host needs its place");
	return true;
}

/*
 * An evicted queue takes a while to close, so the last places are only for those that replace one.
 * Otherwise the places beyond MAX_QUEUES are for hosts that have less than one whole controller.
 */
static bool make_room(struct target *target, const struct fer_ip *ip)
{
	if (target->queue_count < MAX_QUEUES)
		return true;

	const struct remote_host *host = host_find(target, ip);

	if (target->queue_count == QUEUE_LIMIT)
		return false;
	return evict(target, host) || (target->queue_count < QUEUE_LIMIT - REPLACEMENT_QUEUES &&
				       (!host || host->queues <= MAX_IO_QUEUES));
}

/* Returns 0, or why it is refused. */
static uint16_t admit(struct target *target, const struct fer_cm_event *event)
{
	struct nvme_rdma_request request;
	struct fer_cm_info ends;

	memcpy(&request, event->private_data, sizeof(request));
	if (request.format != 0)
		return NVME_RDMA_BAD_FORMAT;
	if (request.qid > MAX_IO_QUEUES)
		return NVME_RDMA_BAD_QID;
	if (request.last_send_slot == 0 || request.last_send_slot >= MAX_QUEUE_SLOTS)
		return NVME_RDMA_BAD_SEND_SIZE;
	if (request.receive_slots < request.last_send_slot)
		return NVME_RDMA_BAD_RECEIVE_SIZE;
	if (event->peer_reads_in == 0)
		return NVME_RDMA_BAD_READ_DEPTH;
	fer_cm_query(event->id, &ends, sizeof(ends));
	if (!make_room(target, &ends.peer) || !queue_open(target, event->id, &ends, &request))
		return NVME_RDMA_NO_RESOURCES;
	return 0;
}

static void on_cm_event(struct target *target, const struct fer_cm_event *event)
{
	if (event->type == FER_CM_REQUEST) {
		const struct nvme_rdma_answer refusal = {.value = admit(target, event)};

		if (refusal.value) {
			fer_cm_reject(event->id, &refusal, sizeof(refusal));
			fer_cm_destroy(event->id);
		}
	} else if (event->type != FER_CM_ESTABLISHED) {
		queue_doom(event->context, NULL);
	}
}

/* A QP can fail with nothing posted, and then no completion tells of it. */
static void on_device_event(struct target *target, const struct fer_event *event)
{
	target->port_lost |= event->type == FER_EVENT_PORT_RESET;
	if (event->type == FER_EVENT_QP_LAST_WQE)
		queue_doom(event->context, NULL);
	else if (event->qpn == 0)
		warnx("%s", fer_event_name(event->type));
}

/* An empty WRITE needs no key, and fails the QP if nobody is there. */
static void probe(struct queue *queue)
{
	const struct fer_send_wr wr = {.op = FER_OP_WRITE, .flags = FER_SEND_SIGNALED};

	if (!queue->probing)
		queue->probing = fer_post_send(queue->qp, &wr, 1) == 1;
}

static void watch_controller(struct queue *admin, uint64_t now)
{
	struct controller *controller = admin->controller;

	if (atomic_exchange(&controller->heard, false))
		controller->last_heard = now;

	const uint64_t silence = now - controller->last_heard;

	if (controller->keep_alive_ms) {
		if (silence > controller->keep_alive_ms * MILLISECONDS + KEEP_ALIVE_GRACE)
			queue_doom(admin, "its keep-alive has expired");
	} else if (silence > PROBE_INTERVAL) {
		controller->last_heard = now;
		probe(admin);
	}
}

/* RNR NAKs keep a QP alive for ever, and with it the buffers that its host has borrowed. */
static void watch_progress(struct queue *queue, uint64_t now)
{
	const uint64_t completions = queue->completions;

	if (completions != queue->completions_seen || completions == queue->posts) {
		queue->completions_seen = completions;
		queue->last_progress = now;
	} else if (now - queue->last_progress > RESPONSE_TIMEOUT) {
		queue_doom(queue, "it takes no responses");
	}
}

static void watch_queues(struct target *target)
{
	struct queue *queue;

	LIST_FOREACH(queue, &target->queues, entry) {
		watch_progress(queue, target->now);
		if (!queue->controller && target->now - queue->opened > CONNECT_TIMEOUT)
			queue_doom(queue, "it has sent no valid Connect command");
		else if (queue->controller && queue->qid == 0 && !queue->doomed)
			watch_controller(queue, target->now);
	}
}

void target_poll(struct target *target, uint64_t now_ns)
{
	struct fer_cm_event cm_event;
	struct fer_event event;

	/* Events name queues, which the lock keeps their workers from freeing. */
	if (pthread_mutex_trylock(&target->lock) != 0)
		return;
	target->now = now_ns;
	if (fer_cm_poll(target->channel, &cm_event, 1) == 1)
		on_cm_event(target, &cm_event);
	if (fer_dev_poll_events(target->dev, &event, 1) == 1)
		on_device_event(target, &event);
	if (now_ns >= target->next_check) {
		target->next_check = now_ns + CHECK_INTERVAL;
		watch_queues(target);
	}
	pthread_mutex_unlock(&target->lock);
}

static bool start_listening(struct target *target)
{
	struct fer_cm_listen_opts opts;

	fer_cm_listen_opts_init(&opts, sizeof(opts));
	opts.port = target->subsystem->port;
	if (fer_pd_create(target->dev, FER_PD_PRIVILEGED, &target->pd) == 0 &&
	    fer_cm_channel_create(target->dev, &target->channel) == 0 &&
	    fer_cm_listen(target->channel, &opts, &target->listener) == 0)
		return true;
	warnx("%s", fer_last_error());
	return false;
}

struct target *target_create(struct fer_dev *dev, struct subsystem *subsystem)
{
	struct fer_dev_info info;

	fer_dev_query(dev, &info, sizeof(info));

	struct target *target = calloc(1, sizeof(*target) + info.engines * sizeof(struct worker *));

	if (!target) {
		warn("cannot create the target");
		return NULL;
	}
	target->subsystem = subsystem;
	target->dev = dev;
	target->zero_lkey = info.dump_fill_lkey;
	pthread_mutex_init(&target->lock, NULL);

	bool ready = order_create(target) && start_listening(target);

	for (unsigned int i = 0; ready && i < info.engines; i++) {
		target->workers[i] = worker_create(target, fer_dev_engine(dev, i));
		ready = target->workers[i] != NULL;
		target->worker_count += ready;
	}
	if (ready)
		return target;
	target_destroy(target);
	return NULL;
}

void target_destroy(struct target *target)
{
	struct queue *queue;

	if (target->listener)
		fer_cm_destroy(target->listener);
	LIST_FOREACH(queue, &target->queues, entry)
		queue_doom(queue, NULL);
	while (target->queue_count)
		for (unsigned int i = 0; i < target->worker_count; i++)
			worker_poll(target->workers[i]);
	for (unsigned int i = 0; i < target->worker_count; i++)
		worker_destroy(target->workers[i]);
	if (target->channel)
		fer_cm_channel_destroy(target->channel);
	if (target->pd)
		fer_pd_destroy(target->pd);
	order_destroy(target);
	pthread_mutex_destroy(&target->lock);
	free(target);
}
