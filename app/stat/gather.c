/* SPDX-License-Identifier: BSD-3-Clause */
/* Putting a report together from the monitor's answers. */
#include <stdlib.h>

#include "report.h"

static uint32_t number_at(const json_t *list, size_t index)
{
	return json_integer_value(json_array_get(list, index));
}

/* Takes both. Returns NULL if either is, because the object has gone between two queries. */
static json_t *with(json_t *object, const char *name, json_t *value)
{
	if (json_object_set_new(object, name, value) == 0)
		return object;
	json_decref(object);
	return NULL;
}

static json_t *gather_engines(struct process *process, uint32_t dev)
{
	json_t *engines = json_array(), *engine;

	for (uint32_t i = 0; (engine = process_ask(process, "engine,%u,%u", dev, i)); i++)
		json_array_append_new(engines,
				      with(engine, "counters",
					   process_ask(process, "engine_counters,%u,%u", dev, i)));
	return engines;
}

static json_t *gather_qp(struct process *process, uint32_t dev, uint32_t qpn)
{
	json_t *qp = process_ask(process, "qp,%u,%u", dev, qpn);

	if (!json_integer_value(json_object_get(qp, "failed")))
		return qp;
	return with(qp, "why", process_ask(process, "qp_why,%u,%u", dev, qpn));
}

static int compare_numbers(const void *a, const void *b)
{
	const uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;

	return (left > right) - (left < right);
}

static json_t *gather_qps(struct process *process, uint32_t dev)
{
	json_t *list = process_ask(process, "qps,%u", dev);
	const size_t count = json_array_size(list);
	uint32_t *numbers = calloc(count + 1, sizeof(*numbers));
	json_t *qps = json_array();

	if (numbers) {
		for (size_t i = 0; i < count; i++)
			numbers[i] = number_at(list, i);
		qsort(numbers, count, sizeof(*numbers), compare_numbers);
		for (size_t i = 0; i < count; i++)
			json_array_append_new(qps, gather_qp(process, dev, numbers[i]));
	} else {
		process->problem = "has more QPs than there is memory to list";
	}
	free(numbers);
	json_decref(list);
	return qps;
}

static json_t *gather_one_qp(struct process *process, uint32_t dev, uint32_t qpn)
{
	json_t *qps = json_array(), *qp = gather_qp(process, dev, qpn);

	json_array_append_new(
		qps, with(qp, "counters", process_ask(process, "qp_counters,%u,%u", dev, qpn)));
	return qps;
}

/* `qpn` is 0 for all. */
static json_t *gather_destroyed_qps(struct process *process, uint32_t dev, uint32_t qpn)
{
	json_t *list = process_ask(process, "failures,%u", dev), *qps = json_array();

	for (size_t i = 0; i < json_array_size(list); i++) {
		const uint32_t number = number_at(list, i);
		json_t *qp = process_ask(process, "failure,%u,%u", dev, number);

		qp = with(qp, "why", process_ask(process, "failure_why,%u,%u", dev, number));
		if (!qpn || json_integer_value(json_object_get(qp, "qpn")) == qpn)
			json_array_append(qps, qp);
		json_decref(qp);
	}
	json_decref(list);
	return qps;
}

static json_t *gather_device(struct process *process, uint32_t dev, enum detail detail,
			     uint32_t qpn)
{
	json_t *facts = process_ask(process, "device,%u", dev);
	json_t *device =
		json_pack("{sIsO}", "id", (json_int_t)dev, "name", json_object_get(facts, "name"));

	if (detail == DETAIL_ALL) {
		json_object_update(device, facts);
		device = with(device, "counters", process_ask(process, "counters,%u", dev));
		device = with(device, "engines", gather_engines(process, dev));
		device = with(device, "qps", gather_qps(process, dev));
	} else if (detail == DETAIL_ONE_QP) {
		device = with(device, "qps", gather_one_qp(process, dev, qpn));
	}
	if (detail != DETAIL_NAMES)
		device = with(device, "destroyed_qps", gather_destroyed_qps(process, dev, qpn));
	json_decref(facts);
	if (detail != DETAIL_ONE_QP || json_array_size(json_object_get(device, "qps")) ||
	    json_array_size(json_object_get(device, "destroyed_qps")))
		return device;
	json_decref(device);
	return NULL;
}

json_t *gather(struct process *process, enum detail detail, uint32_t qpn)
{
	json_t *list = process_ask(process, "devices"), *devices = json_array();

	for (size_t i = 0; i < json_array_size(list); i++)
		json_array_append_new(devices,
				      gather_device(process, number_at(list, i), detail, qpn));
	json_decref(list);
	return json_pack("{sisoso}", "pid", process->pid, "command", process_command(process),
			 "devices", devices);
}
