/* SPDX-License-Identifier: BSD-3-Clause */
/* Identify and Get Log Page. Each page is built in the request's own zeroed buffer. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <bsd/string.h>
#include <rte_common.h>

#include "target.h"

enum {
	EFFECT_SUPPORTED = 1,
	EFFECT_CHANGES_BLOCKS = 2,
	BLOCKS_PER_UNIT = 1000,
	ERROR_LOG_SIZE = 64,
	SHORT_LOG_SIZE = 512,
};

/* NVMe pads text with spaces, and has no terminator. */
static void put_text(char *field, size_t size, const char *text)
{
	memset(field, ' ', size);
	memcpy(field, text, strnlen(text, size));
}

/* Whatever the host asks for beyond the page comes from the dump-and-fill key. */
static void send_page(struct request *request, uint32_t offset)
{
	const uint32_t length = RTE_MIN(request->length, NVME_PAGE - offset);
	const struct fer_sge sges[] = {
		{(uintptr_t)(request->data + offset), length, LKEY},
		{0, request->length - length, request->queue->worker->target->zero_lkey},
	};

	request_reply(request, sges, RTE_DIM(sges));
}

static void describe_controller(const struct request *request, struct nvme_id_controller *id)
{
	const struct controller *controller = request->queue->controller;
	const struct subsystem *subsystem = request_subsystem(request);
	char serial[sizeof(id->sn) + 1];
	uint64_t words[2];

	digest((uint8_t *)words, subsystem->nqn, "");
	snprintf(serial, sizeof(serial), "%016" PRIx64, words[0]);
	put_text(id->sn, sizeof(id->sn), serial);
	put_text(id->mn, sizeof(id->mn), "Ferrule nvmeof-target");
	put_text(id->fr, sizeof(id->fr), fer_version());
	strlcpy(id->subnqn, controller->identity.subsystem_nqn, sizeof(id->subnqn));
	id->mdts = (uint8_t)__builtin_ctz(MAX_TRANSFER / NVME_PAGE);
	id->cntlid = controller->id;
	id->ver = NVME_VERSION;
	id->cntrltype = controller->discovery ? 2 : 1;
	id->aerl = MAX_ASYNC_EVENTS - 1;
	id->lpa = 1 << 2; /* Log pages take offsets. */
	id->kas = 10;	  /* Tenths of a second. */
	id->maxcmd = MAX_QUEUE_SLOTS;
	id->sgls = 1 | 1 << 2 | 1 << 20; /* Plain, keyed, and by offset. */
	if (controller->discovery)
		return;
	id->cmic = 1 << 1; /* Several controllers. */
	id->ctratt = 1;	   /* Host IDs of 128 bits. */
	id->frmw = 3;	   /* One slot, read-only. */
	id->lpa |= 1 << 1; /* The log of effects. */
	id->sqes = 0x66;
	id->cqes = 0x44;
	id->nn = subsystem->namespace_count;
	id->vwc = 1 | 3 << 1; /* A write cache, and Flush of all namespaces. */
	/* A capsule has arrived before its command can say which key its data needs. */
	id->ioccsz =
		(sizeof(struct nvme_command) + (subsystem->has_protection ? 0 : IN_CAPSULE_DATA)) /
		16;
	id->iorcsz = sizeof(struct nvme_completion) / 16;
	id->msdbd = 1;
}

static void put_descriptor(struct nvme_id_descriptor *descriptor, uint8_t type, const uint8_t *id)
{
	descriptor->nidt = type;
	descriptor->nidl = sizeof(descriptor->nid);
	memcpy(descriptor->nid, id, sizeof(descriptor->nid));
}

static void describe_protection(struct nvme_id_namespace *id)
{
	id->ms = TUPLE_SIZE;
	id->mc = 1;	      /* Metadata can follow each block, */
	id->flbas = 1 << 4;   /* and does. */
	id->dpc = 1 | 1 << 4; /* Type 1, at the end of the metadata. */
	id->dps = 1;
}

/* The NGUID has the UUID's bytes, so it lasts exactly as long. */
static uint16_t describe_namespace(struct request *request, void *page)
{
	const struct disk *disk = namespace_find(request_subsystem(request), request->command.nsid);
	const uint8_t structure = request->command.identify.structure;

	if (!disk)
		return NVME_INVALID_NAMESPACE;
	if (structure == NVME_ID_NAMESPACE) {
		struct nvme_id_namespace *id = page;

		id->nsze = id->ncap = id->nuse = disk->blocks;
		id->nmic = 1; /* Shared by the controllers. */
		memcpy(id->nguid, disk->uuid, sizeof(id->nguid));
		id->lbads = BLOCK_SHIFT;
		if (disk->is_protected)
			describe_protection(id);
	} else if (structure == NVME_ID_DESCRIPTORS) {
		struct nvme_id_descriptor *list = page;

		put_descriptor(&list[0], NVME_NIDT_UUID, disk->uuid);
		put_descriptor(&list[1], NVME_NIDT_NGUID, disk->uuid);
	}
	return NVME_SUCCESS;
}

static uint16_t list_namespaces(const struct request *request, uint32_t *list)
{
	if (request->command.nsid >= NVME_ALL_NAMESPACES - 1)
		return NVME_INVALID_NAMESPACE;
	for (uint32_t nsid = request->command.nsid + 1;
	     nsid <= request_subsystem(request)->namespace_count; nsid++)
		*list++ = nsid;
	return NVME_SUCCESS;
}

static uint16_t identify(struct request *request, void *page)
{
	const uint8_t structure = request->command.identify.structure;

	if (request->command.identify.command_set != 0 ||
	    (request->queue->controller->discovery && structure != NVME_ID_CONTROLLER))
		return NVME_INVALID_FIELD;
	switch (structure) {
	case NVME_ID_CONTROLLER:
		describe_controller(request, page);
		return NVME_SUCCESS;
	case NVME_ID_NAMESPACE:
	case NVME_ID_DESCRIPTORS:
	case NVME_ID_SET_NAMESPACE:
		return describe_namespace(request, page);
	case NVME_ID_ACTIVE_LIST:
		return list_namespaces(request, page);
	case NVME_ID_SET_CONTROLLER:
		return NVME_SUCCESS;
	default:
		return NVME_INVALID_FIELD;
	}
}

void identify_execute(struct request *request)
{
	uint16_t status = request_map(request, NVME_PAGE, true);

	if (status == NVME_SUCCESS)
		status = identify(request, memset(request->data, 0, NVME_PAGE));
	if (status == NVME_SUCCESS)
		send_page(request, 0);
	else
		request_finish(request, status);
}

/* The one subsystem, at the address through which the host came. */
static void describe_subsystem(const struct request *request, struct nvme_discovery_log *log)
{
	const struct subsystem *subsystem = request_subsystem(request);
	const struct fer_ip *ip = &request->queue->local_ip;
	struct nvme_discovery_entry *entry = &log->entry;
	char text[FER_IP_TEXT_MAX];

	log->genctr = log->numrec = 1;
	*entry = (struct nvme_discovery_entry){
		.trtype = 1, /* RDMA. */
		.adrfam = fer_ip_is_v4(ip) ? 1 : 2,
		.subtype = 2, /* It has storage. */
		.portid = 1,
		.cntlid = NVME_ANY_CONTROLLER,
		.asqsz = MAX_QUEUE_SLOTS,
		.qptype = 1, /* Reliable and connected. */
		.prtype = 4, /* RoCEv2. */
		.cms = 1,    /* rdma_cm. */
	};
	strlcpy(entry->subnqn, subsystem->nqn, sizeof(entry->subnqn));
	put_text(entry->traddr, sizeof(entry->traddr), fer_ip_format(ip, text));
	snprintf(text, sizeof(text), "%u", subsystem->port);
	put_text(entry->trsvcid, sizeof(entry->trsvcid), text);
}

static void describe_health(const struct target *target, struct nvme_health_log *log)
{
	uint64_t blocks_read = 0, blocks_written = 0;

	for (unsigned int i = 0; i < target->worker_count; i++) {
		const struct worker *worker = target->workers[i];

		log->reads[0] += worker->reads.commands;
		log->writes[0] += worker->writes.commands;
		blocks_read += worker->reads.blocks;
		blocks_written += worker->writes.blocks;
	}
	log->spare = 100;
	log->units_read[0] = (blocks_read + BLOCKS_PER_UNIT - 1) / BLOCKS_PER_UNIT;
	log->units_written[0] = (blocks_written + BLOCKS_PER_UNIT - 1) / BLOCKS_PER_UNIT;
}

static void describe_firmware(struct nvme_firmware_log *log)
{
	log->afi = 1;
	put_text(log->frs1, sizeof(log->frs1), fer_version());
}

static void describe_effects(struct nvme_effects_log *log)
{
	static const uint8_t admin[] = {NVME_GET_LOG_PAGE, NVME_IDENTIFY,     NVME_ABORT,
					NVME_SET_FEATURES, NVME_GET_FEATURES, NVME_ASYNC_EVENT,
					NVME_KEEP_ALIVE};

	for (size_t i = 0; i < RTE_DIM(admin); i++)
		log->admin[admin[i]] = EFFECT_SUPPORTED;
	log->io[NVME_READ] = log->io[NVME_FLUSH] = EFFECT_SUPPORTED;
	log->io[NVME_WRITE] = EFFECT_SUPPORTED | EFFECT_CHANGES_BLOCKS;
}

/* Returns the log's size, or 0 if the controller has no such log. */
static uint32_t build_log(const struct request *request, void *page)
{
	const uint8_t log = request->command.log.page;

	if (request->queue->controller->discovery != (log == NVME_LOG_DISCOVERY))
		return 0;
	switch (log) {
	case NVME_LOG_DISCOVERY:
		describe_subsystem(request, page);
		return sizeof(struct nvme_discovery_log);
	case NVME_LOG_ERRORS:
		return ERROR_LOG_SIZE;
	case NVME_LOG_HEALTH:
		describe_health(request->queue->worker->target, page);
		return SHORT_LOG_SIZE;
	case NVME_LOG_FIRMWARE:
		describe_firmware(page);
		return SHORT_LOG_SIZE;
	case NVME_LOG_EFFECTS:
		describe_effects(page);
		return NVME_PAGE;
	default:
		return 0;
	}
}

void log_execute(struct request *request)
{
	const struct nvme_command *command = &request->command;
	const uint64_t dwords =
		((uint64_t)command->log.last_dword[1] << 16) + command->log.last_dword[0] + 1;
	const uint32_t size = build_log(request, memset(request->data, 0, NVME_PAGE));
	uint16_t status;

	if (size == 0)
		status = NVME_INVALID_LOG_PAGE;
	else if (dwords * 4 > MAX_TRANSFER || command->log.offset > size || command->log.offset % 4)
		status = NVME_INVALID_FIELD;
	else
		status = request_map(request, (uint32_t)dwords * 4, true);
	if (status == NVME_SUCCESS)
		send_page(request, (uint32_t)command->log.offset);
	else
		request_finish(request, status);
}
