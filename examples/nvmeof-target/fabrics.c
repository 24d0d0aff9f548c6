/* SPDX-License-Identifier: BSD-3-Clause */
/* The Fabrics commands: Connect, which makes controllers, and their properties. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "target.h"

/* Its queues' last slot; contiguous queues; ready within 7.5 s; the NVM command set. */
#define CAPABILITIES ((MAX_QUEUE_SLOTS - 1) | 1 << 16 | 15 << 24 | UINT64_C(1) << 37)

#define IN_COMMAND(field) offsetof(struct nvme_command, field)
#define IN_DATA(field) (NVME_IN_CONNECT_DATA | offsetof(struct nvme_connect_data, field))

static uint16_t bad_parameter(struct request *request, uint32_t where)
{
	request->result = where;
	return NVME_CONNECT_BAD_PARAMETER;
}

static struct queue *find_queue(struct target *target, uint16_t controller, uint16_t qid)
{
	struct queue *queue;

	LIST_FOREACH(queue, &target->queues, entry)
		if (queue->controller && queue->controller->id == controller && queue->qid == qid &&
		    !queue->doomed)
			break;
	return queue;
}

static uint16_t attach(struct request *request, struct controller *controller)
{
	struct queue *queue = request->queue;

	LIST_INSERT_HEAD(&controller->queues, queue, in_controller);
	queue->controller = controller;
	queue->slots = request->command.connect.last_slot + 1;
	queue->head = 1;
	request->result = controller->id;
	return NVME_SUCCESS;
}

static uint16_t create_controller(struct request *request, const struct nvme_connect_data *data)
{
	struct queue *queue = request->queue;
	struct target *target = queue->worker->target;
	char ip[FER_IP_TEXT_MAX];

	if (data->controller != NVME_ANY_CONTROLLER)
		return bad_parameter(request, IN_DATA(controller));

	struct controller *controller = calloc(1, sizeof(*controller));

	if (!controller)
		return NVME_CONNECT_BUSY;
	do {
		target->last_controller = target->last_controller % NVME_LAST_CONTROLLER + 1;
	} while (find_queue(target, target->last_controller, 0));
	controller->identity = *data;
	controller->id = target->last_controller;
	controller->discovery = strcmp(data->subsystem_nqn, NVME_DISCOVERY_NQN) == 0;
	controller->keep_alive_ms = request->command.connect.keep_alive_ms;
	controller->heard = true;
	warnx("controller %u of %s is for %s at %s", controller->id, data->subsystem_nqn,
	      data->host_nqn, fer_ip_format(&queue->host->ip, ip));
	return attach(request, controller);
}

static uint16_t join_controller(struct request *request, const struct nvme_connect_data *data)
{
	struct queue *queue = request->queue;
	struct target *target = queue->worker->target;
	const struct queue *admin = find_queue(target, data->controller, 0);

	if (!admin)
		return bad_parameter(request, IN_DATA(controller));

	const struct nvme_connect_data *owner = &admin->controller->identity;

	if (admin->controller->discovery || strcmp(owner->subsystem_nqn, data->subsystem_nqn) != 0)
		return bad_parameter(request, IN_DATA(subsystem_nqn));
	if (admin->host != queue->host || strcmp(owner->host_nqn, data->host_nqn) != 0 ||
	    memcmp(owner->host_id, data->host_id, sizeof(data->host_id)) != 0)
		return NVME_CONNECT_BAD_HOST;
	if (admin->controller->status != NVME_CSTS_READY ||
	    find_queue(target, data->controller, queue->qid))
		return NVME_SEQUENCE_ERROR;
	if (!reserve_create(queue, BUFFER_LARGE))
		return NVME_CONNECT_BUSY;
	return attach(request, admin->controller);
}

static bool host_is_allowed(const struct subsystem *subsystem, const char *nqn)
{
	for (unsigned int i = 0; i < subsystem->allowed_host_count; i++)
		if (strcmp(subsystem->allowed_hosts[i], nqn) == 0)
			return true;
	return subsystem->allow_any_host;
}

static uint16_t refuse_host(struct queue *queue, const char *nqn)
{
	char ip[FER_IP_TEXT_MAX];

	if (!queue->refusal_logged)
		warnx("%s at %s is refused: no --allow-host names it", nqn,
		      fer_ip_format(&queue->host->ip, ip));
	queue->refusal_logged = true;
	return NVME_CONNECT_BAD_HOST;
}

static uint16_t connect_queue(struct request *request, const struct nvme_connect_data *data)
{
	const struct nvme_command *command = &request->command;
	struct queue *queue = request->queue;

	if (queue->controller)
		return NVME_SEQUENCE_ERROR;
	if (command->connect.format != 0)
		return NVME_CONNECT_BAD_FORMAT;
	if (command->connect.qid != queue->qid)
		return bad_parameter(request, IN_COMMAND(connect.qid));
	if (command->connect.last_slot == 0 || command->connect.last_slot >= queue->slots)
		return bad_parameter(request, IN_COMMAND(connect.last_slot));
	if (!nqn_is_valid(data->host_nqn))
		return bad_parameter(request, IN_DATA(host_nqn));
	/* Before the subsystem's name, so that a stranger cannot test guesses at it. */
	if (!host_is_allowed(request_subsystem(request), data->host_nqn))
		return refuse_host(queue, data->host_nqn);
	if (strncmp(data->subsystem_nqn, request_subsystem(request)->nqn, NVME_NQN_FIELD) != 0 &&
	    strncmp(data->subsystem_nqn, NVME_DISCOVERY_NQN, NVME_NQN_FIELD) != 0)
		return bad_parameter(request, IN_DATA(subsystem_nqn));
	return queue->qid ? join_controller(request, data) : create_controller(request, data);
}

static void connect_with_data(struct request *request)
{
	struct target *target = request->queue->worker->target;
	struct nvme_connect_data data;

	memcpy(&data, request->data, sizeof(data));
	pthread_mutex_lock(&target->lock);

	const uint16_t status = connect_queue(request, &data);

	pthread_mutex_unlock(&target->lock);
	request_finish(request, status);
}

static uint16_t get_property(struct request *request)
{
	const struct controller *controller = request->queue->controller;
	const uint32_t offset = request->command.property.offset;

	if ((request->command.property.size & 7) != (offset == NVME_CAP))
		return NVME_INVALID_FIELD;
	switch (offset) {
	case NVME_CAP:
		request->result = CAPABILITIES;
		return NVME_SUCCESS;
	case NVME_VS:
		request->result = NVME_VERSION;
		return NVME_SUCCESS;
	case NVME_CC:
		request->result = controller->config;
		return NVME_SUCCESS;
	case NVME_CSTS:
		request->result = controller->status;
		return NVME_SUCCESS;
	default:
		return NVME_INVALID_FIELD;
	}
}

static void reset_controller(struct target *target, struct controller *controller)
{
	pthread_mutex_lock(&target->lock);
	controller->status = 0;
	controller->async_events = 0;
	controller_doom_io_queues(controller);
	pthread_mutex_unlock(&target->lock);
}

static void set_property(struct request *request)
{
	struct controller *controller = request->queue->controller;
	const uint32_t config = (uint32_t)request->command.property.value;
	const uint32_t newly_set = config & ~controller->config;

	if (request->command.property.offset != NVME_CC || request->command.property.size & 7) {
		request_finish(request, NVME_INVALID_FIELD);
		return;
	}
	controller->config = config;
	if (!(config & NVME_CC_ENABLE))
		reset_controller(request->queue->worker->target, controller);
	else if (newly_set & NVME_CC_ENABLE)
		controller->status = config & NVME_CC_CHOICES ? NVME_CSTS_FATAL : NVME_CSTS_READY;
	if (newly_set & NVME_CC_SHUTDOWN)
		controller->status |= NVME_CSTS_SHUT_DOWN;
	/* The host looks at the status only after this response, by when its writes are durable. */
	if (newly_set & NVME_CC_SHUTDOWN && !controller->discovery)
		file_flush_all(request);
	else
		request_finish(request, NVME_SUCCESS);
}

void fabrics_execute(struct request *request)
{
	const uint8_t type = request->command.fabrics_type;

	if (type == NVME_CONNECT) {
		const uint16_t status =
			request_map(request, sizeof(struct nvme_connect_data), false);

		if (status)
			request_finish(request, status);
		else
			request_fetch(request, connect_with_data);
	} else if (!request->queue->controller) {
		request_finish(request, NVME_SEQUENCE_ERROR);
	} else if (type == NVME_PROPERTY_GET && request->queue->qid == 0) {
		request_finish(request, get_property(request));
	} else if (type == NVME_PROPERTY_SET && request->queue->qid == 0) {
		set_property(request);
	} else {
		request_finish(request, NVME_INVALID_OPCODE);
	}
}
