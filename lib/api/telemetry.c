/* SPDX-License-Identifier: BSD-3-Clause */
/* The /ferrule commands of DPDK's telemetry. They run on its threads, as control calls. */
#include "api/telemetry.h"

#include <ctype.h>
#include <stdlib.h>

#include "api/device.h"
#include "base/dpdk_compat.h"

/* Held for the whole of a query, so that its device stays open. Taken before a device's lock. */
static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, fer_dev) devices = TAILQ_HEAD_INITIALIZER(devices);
static uint32_t next_id;

void telemetry_add(struct fer_dev *dev)
{
	pthread_mutex_lock(&devices_lock);
	dev->telemetry_id = next_id++;
	TAILQ_INSERT_TAIL(&devices, dev, telemetry_entry);
	pthread_mutex_unlock(&devices_lock);
}

void telemetry_remove(struct fer_dev *dev)
{
	pthread_mutex_lock(&devices_lock);
	TAILQ_REMOVE(&devices, dev, telemetry_entry);
	pthread_mutex_unlock(&devices_lock);
}

/* What a query's parameters name. */
struct target {
	struct fer_dev *dev;
	uint32_t number;
	struct fer_engine *engine;
	struct fer_qp *qp;
};

#define ADD_FIELD(data, from, name) rte_tel_data_add_dict_uint(data, #name, (from).name)

static void add_counters(struct rte_tel_data *data, const uint64_t *values, int count)
{
	for (int i = 0; i < count; i++)
		rte_tel_data_add_dict_uint(data, fer_counter_name(i), values[i]);
}

static void tell_device(const struct target *target, struct rte_tel_data *data)
{
	char mac[RTE_ETHER_ADDR_FMT_SIZE];
	struct fer_dev_info info = {0};

	fer_dev_query(target->dev, &info, sizeof(info));
	rte_ether_format_addr(mac, sizeof(mac), &target->dev->shared.link->mac);
	rte_tel_data_add_dict_string(data, "name", info.name);
	rte_tel_data_add_dict_string(data, "driver", info.driver);
	rte_tel_data_add_dict_string(data, "mac", mac);
	rte_tel_data_add_dict_int(data, "numa_node", info.numa_node);
	ADD_FIELD(data, info, link_up);
	ADD_FIELD(data, info, speed_mbps);
	ADD_FIELD(data, info, link_mtu);
	ADD_FIELD(data, info, engines);
	ADD_FIELD(data, info, pds);
	ADD_FIELD(data, info, keys);
	ADD_FIELD(data, info, cqs);
	ADD_FIELD(data, info, wqs);
	ADD_FIELD(data, info, qps);
	ADD_FIELD(data, info, cm_objects);
	ADD_FIELD(data, info, memory_bytes);
}

static void tell_counters(const struct target *target, struct rte_tel_data *data)
{
	uint64_t values[COUNTERS];

	add_counters(data, values, fer_dev_counters(target->dev, values, COUNTERS));
}

static void tell_engine(const struct target *target, struct rte_tel_data *data)
{
	const struct fer_engine *engine = target->engine;

	rte_tel_data_add_dict_int(data, "numa_node", fer_engine_numa_node(engine));
	rte_tel_data_add_dict_uint(data, "service", engine->service != SERVICE_NONE);
	rte_tel_data_add_dict_uint(data, "has_queue", engine->has_queue);
	rte_tel_data_add_dict_uint(data, "qps", engine->transport.qps.count);
}

static void tell_engine_counters(const struct target *target, struct rte_tel_data *data)
{
	uint64_t values[COUNTERS];

	add_counters(data, values, fer_engine_counters(target->engine, values, COUNTERS));
}

/* A reply holds a limited number, so `number` says how many to skip. */
static void tell_qps(const struct target *target, struct rte_tel_data *data)
{
	const struct dev_shared *shared = &target->dev->shared;
	uint32_t seen = 0;

	rte_tel_data_start_array(data, RTE_TEL_UINT_VAL);
	for (unsigned int i = 0; i < shared->num_engines; i++) {
		const struct id_table *table = &shared->engines[i]->transport.qps;

		for (uint32_t slot = 0; slot < id_table_size(table); slot++) {
			const struct fer_qp *qp = id_table_peek(table, slot);

			if (qp && seen++ >= target->number &&
			    rte_tel_data_add_array_uint(data, qp->qpn))
				return;
		}
	}
}

static void tell_qp(const struct target *target, struct rte_tel_data *data)
{
	struct fer_qp_failure failure = {0};
	struct fer_qp_info info = {0};
	char peer[FER_IP_TEXT_MAX];

	fer_qp_query(target->qp, &info, sizeof(info));
	fer_qp_why(target->qp, &failure, sizeof(failure));
	ADD_FIELD(data, info, qpn);
	rte_tel_data_add_dict_string(data, "type", fer_qp_type_name(info.type));
	rte_tel_data_add_dict_string(data, "state", fer_qp_state_name(info.state));
	rte_tel_data_add_dict_string(data, "peer", fer_ip_format(&info.path.peer, peer));
	ADD_FIELD(data, info, peer_qpn);
	ADD_FIELD(data, info, engine);
	ADD_FIELD(data, info, mtu);
	ADD_FIELD(data, info, sq_psn);
	ADD_FIELD(data, info, rq_psn);
	ADD_FIELD(data, info, sends_posted);
	ADD_FIELD(data, info, receives_posted);
	ADD_FIELD(data, info, window);
	ADD_FIELD(data, info, rtt_ns);
	ADD_FIELD(data, failure, failed);
	if (!failure.failed)
		return;
	rte_tel_data_add_dict_string(data, "status", fer_status_name(failure.status));
	rte_tel_data_add_dict_string(data, "cause", fer_counter_name(failure.cause));
}

static void tell_qp_counters(const struct target *target, struct rte_tel_data *data)
{
	uint64_t values[COUNTERS];
	const int count = fer_qp_counters(target->qp, values, COUNTERS);

	for (int i = 0; i < count; i++)
		if (counter_info(i).kept != KEPT_BY_ENGINE)
			rte_tel_data_add_dict_uint(data, fer_counter_name(i), values[i]);
}

/* A command of its own, since telemetry cuts the strings in a dictionary short. */
static void tell_qp_why(const struct target *target, struct rte_tel_data *data)
{
	struct fer_qp_failure failure = {0};

	fer_qp_why(target->qp, &failure, sizeof(failure));
	rte_tel_data_string(data, failure.text);
}

static const struct query {
	const char *command;
	enum {
		OF_DEVICE,
		OF_DEVICE_FROM,
		OF_ENGINE,
		OF_QP
	} scope;
	void (*tell)(const struct target *target, struct rte_tel_data *data);
	const char *help;
} queries[] = {
	{"/ferrule/device", OF_DEVICE, tell_device, "A device. Parameters: DEVICE"},
	{"/ferrule/counters", OF_DEVICE, tell_counters, "Its counters. Parameters: DEVICE"},
	{"/ferrule/engine", OF_ENGINE, tell_engine, "An engine. Parameters: DEVICE,ENGINE"},
	{"/ferrule/engine_counters", OF_ENGINE, tell_engine_counters,
	 "An engine's counters. Parameters: DEVICE,ENGINE"},
	{"/ferrule/qps", OF_DEVICE_FROM, tell_qps,
	 "Up to 512 QP numbers. Parameters: DEVICE[,SKIP]"},
	{"/ferrule/qp", OF_QP, tell_qp, "A QP. Parameters: DEVICE,QPN"},
	{"/ferrule/qp_counters", OF_QP, tell_qp_counters,
	 "A QP's counters. Parameters: DEVICE,QPN"},
	{"/ferrule/qp_why", OF_QP, tell_qp_why, "Why a QP failed. Parameters: DEVICE,QPN"},
};

/* Reads "N" or "N,N". Returns how many there were, or 0 for anything else. */
static unsigned int parse_numbers(const char *text, uint32_t numbers[2])
{
	for (unsigned int count = 0; count < 2 && text && isdigit((unsigned char)*text);) {
		char *end;
		const unsigned long long value = strtoull(text, &end, 0);

		if (value > UINT32_MAX || (*end != '\0' && *end != ','))
			break;
		numbers[count++] = (uint32_t)value;
		if (*end == '\0')
			return count;
		text = end + 1;
	}
	return 0;
}

static int answer(const struct query *query, struct target *target, struct rte_tel_data *data)
{
	if (query->scope == OF_ENGINE)
		target->engine = fer_dev_engine(target->dev, target->number);
	if (query->scope == OF_QP)
		target->qp = dev_find_qp(target->dev, target->number);
	if (query->scope >= OF_ENGINE && !target->engine && !target->qp)
		return -ENOENT;
	rte_tel_data_start_dict(data);
	query->tell(target, data);
	return 0;
}

static int on_query(const char *command, const char *params, struct rte_tel_data *data)
{
	const struct query *query = queries;
	uint32_t numbers[2] = {0};
	const unsigned int count = parse_numbers(params, numbers);
	struct target target = {.number = numbers[1]};
	int error = -ENODEV;

	while (strcmp(query->command, command) != 0)
		query++;
	if (count < (query->scope >= OF_ENGINE ? 2 : 1) || (query->scope == OF_DEVICE && count > 1))
		return -EINVAL;
	pthread_mutex_lock(&devices_lock);
	TAILQ_FOREACH(target.dev, &devices, telemetry_entry) {
		if (target.dev->telemetry_id == numbers[0]) {
			dev_lock(target.dev);
			error = answer(query, &target, data);
			dev_unlock(target.dev);
		}
	}
	pthread_mutex_unlock(&devices_lock);
	return error;
}

static int on_devices(__rte_unused const char *command, __rte_unused const char *params,
		      struct rte_tel_data *data)
{
	const struct fer_dev *dev;

	rte_tel_data_start_array(data, RTE_TEL_UINT_VAL);
	pthread_mutex_lock(&devices_lock);
	TAILQ_FOREACH(dev, &devices, telemetry_entry)
		rte_tel_data_add_array_uint(data, dev->telemetry_id);
	pthread_mutex_unlock(&devices_lock);
	return 0;
}

RTE_INIT(register_telemetry)
{
	rte_telemetry_register_cmd("/ferrule/devices", on_devices,
				   "The open devices. No parameters");
	for (size_t i = 0; i < RTE_DIM(queries); i++)
		rte_telemetry_register_cmd(queries[i].command, on_query, queries[i].help);
}
