/* SPDX-License-Identifier: BSD-3-Clause */
/* The admin commands that carry no data: features, keep-alive, events and abort. */
#include "target.h"

enum {
	QUEUE_COUNTS = (MAX_IO_QUEUES - 1) * 0x10001, /* Submission and completion, less one. */
	SAVE = 0x8000,
	NOT_ABORTED = 1,
};

static uint16_t get_feature(struct request *request)
{
	const struct controller *controller = request->queue->controller;

	/* Only the current value can be selected. */
	if (request->command.feature.select & 7)
		return NVME_INVALID_FIELD;
	switch (request->command.feature.id) {
	case NVME_WRITE_CACHE:
		request->result = !controller->write_through;
		return NVME_SUCCESS;
	case NVME_QUEUE_COUNT:
		request->result = QUEUE_COUNTS;
		return NVME_SUCCESS;
	case NVME_EVENT_MASK:
		request->result = controller->event_mask;
		return NVME_SUCCESS;
	case NVME_KEEP_ALIVE_TIMER:
		request->result = controller->keep_alive_ms;
		return NVME_SUCCESS;
	case NVME_ARBITRATION:
	case NVME_POWER_STATE:
	case NVME_TEMPERATURE_LIMIT:
	case NVME_ERROR_RECOVERY:
	case NVME_WRITE_ATOMICITY:
		return NVME_SUCCESS;
	default:
		return NVME_INVALID_FIELD;
	}
}

static uint16_t set_feature(struct request *request)
{
	struct controller *controller = request->queue->controller;
	const uint32_t value = request->command.feature.value;

	if (request->command.feature.save & SAVE)
		return NVME_FEATURE_NOT_SAVEABLE;
	switch (request->command.feature.id) {
	case NVME_WRITE_CACHE:
		controller->write_through = !(value & 1);
		return NVME_SUCCESS;
	case NVME_QUEUE_COUNT:
		if ((uint16_t)value == UINT16_MAX || value >> 16 == UINT16_MAX)
			return NVME_INVALID_FIELD;
		request->result = QUEUE_COUNTS;
		return NVME_SUCCESS;
	case NVME_EVENT_MASK:
		controller->event_mask = value;
		return NVME_SUCCESS;
	case NVME_KEEP_ALIVE_TIMER:
		controller->keep_alive_ms = value;
		return NVME_SUCCESS;
	default:
		return get_feature(request) ? NVME_INVALID_FIELD : NVME_FEATURE_NOT_CHANGEABLE;
	}
}

static void change_feature(struct request *request)
{
	const uint16_t status = set_feature(request);

	/* A host that turns the cache off sends no more flushes, so empty it now. */
	if (status == NVME_SUCCESS && request->command.feature.id == NVME_WRITE_CACHE &&
	    request->queue->controller->write_through)
		file_flush_all(request);
	else
		request_finish(request, status);
}

/* Nothing here ever changes, so no event comes and the command need not be kept. */
static void await_event(struct request *request)
{
	struct controller *controller = request->queue->controller;

	if (controller->async_events == MAX_ASYNC_EVENTS) {
		request_finish(request, NVME_TOO_MANY_ASYNC_EVENTS);
		return;
	}
	controller->async_events++;
	request_release(request);
}

void admin_execute(struct request *request)
{
	switch (request->command.opcode) {
	case NVME_IDENTIFY:
		identify_execute(request);
		break;
	case NVME_GET_LOG_PAGE:
		log_execute(request);
		break;
	case NVME_GET_FEATURES:
		request_finish(request, get_feature(request));
		break;
	case NVME_SET_FEATURES:
		change_feature(request);
		break;
	case NVME_ASYNC_EVENT:
		await_event(request);
		break;
	case NVME_ABORT:
		request->result = NOT_ABORTED;
		request_finish(request, NVME_SUCCESS);
		break;
	case NVME_KEEP_ALIVE:
		request_finish(request, NVME_SUCCESS);
		break;
	default:
		request_finish(request, NVME_INVALID_OPCODE);
		break;
	}
}
