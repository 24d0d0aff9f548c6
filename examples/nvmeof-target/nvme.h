/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of NVMe 1.4 and NVMe over Fabrics 1.1 that this target speaks. */
#ifndef NVMEOF_NVME_H
#define NVMEOF_NVME_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "NVMe's fields are used as they are");

#define NVME_DISCOVERY_NQN "nqn.2014-08.org.nvmexpress.discovery"
#define NVME_ALL_NAMESPACES UINT32_MAX

enum {
	NVME_PORT = 4420,
	NVME_VERSION = 0x10400,
	NVME_PAGE = 4096,
	NVME_NQN_MAX = 223,
	NVME_NQN_FIELD = 256,
	NVME_ANY_CONTROLLER = 0xffff,
	NVME_LAST_CONTROLLER = 0xffef,
};

enum nvme_opcode {
	NVME_FLUSH = 0x00,
	NVME_WRITE = 0x01,
	NVME_READ = 0x02,

	NVME_GET_LOG_PAGE = 0x02,
	NVME_IDENTIFY = 0x06,
	NVME_ABORT = 0x08,
	NVME_SET_FEATURES = 0x09,
	NVME_GET_FEATURES = 0x0a,
	NVME_ASYNC_EVENT = 0x0c,
	NVME_KEEP_ALIVE = 0x18,

	NVME_FABRICS = 0x7f,
};

enum nvme_fabrics_type {
	NVME_PROPERTY_SET = 0,
	NVME_CONNECT = 1,
	NVME_PROPERTY_GET = 4,
};

/* The status code with its type above it. */
enum nvme_status {
	NVME_SUCCESS = 0x000,
	NVME_INVALID_OPCODE = 0x001,
	NVME_INVALID_FIELD = 0x002,
	NVME_INVALID_NAMESPACE = 0x00b,
	NVME_SEQUENCE_ERROR = 0x00c,
	NVME_SGL_LENGTH_INVALID = 0x00f,
	NVME_SGL_TYPE_INVALID = 0x011,
	NVME_SGL_OFFSET_INVALID = 0x016,
	NVME_LBA_OUT_OF_RANGE = 0x080,
	NVME_CAPACITY_EXCEEDED = 0x081,
	NVME_TOO_MANY_ASYNC_EVENTS = 0x105,
	NVME_INVALID_LOG_PAGE = 0x109,
	NVME_FEATURE_NOT_SAVEABLE = 0x10d,
	NVME_FEATURE_NOT_CHANGEABLE = 0x10e,
	NVME_CONNECT_BAD_FORMAT = 0x180,
	NVME_CONNECT_BUSY = 0x181,
	NVME_INVALID_PROTECTION = 0x181, /* For a Read or Write. */
	NVME_CONNECT_BAD_PARAMETER = 0x182,
	NVME_CONNECT_BAD_HOST = 0x184,
	NVME_WRITE_FAULT = 0x280,
	NVME_READ_ERROR = 0x281,
	NVME_GUARD_ERROR = 0x282,
	NVME_APP_TAG_ERROR = 0x283,
	NVME_REF_TAG_ERROR = 0x284,
	NVME_DO_NOT_RETRY = 0x4000,
};

enum nvme_command_flags {
	NVME_FUSED = 0x03,
	NVME_POINTER_KIND = 0xc0,
	NVME_POINTER_SGL = 0x40,
};

enum nvme_sgl_type {
	NVME_SGL_IN_CAPSULE = 0x01,
	NVME_SGL_KEYED = 0x40,
	NVME_SGL_KEYED_INVALIDATE = 0x4f,
};

struct nvme_sgl {
	uint64_t address; /* In a capsule, the offset. */
	uint64_t length : 24;
	uint64_t key : 32; /* In a capsule, its low byte continues the length. */
	uint64_t type : 8;
};

#define NVME_CHECK_REF_TAG (1U << 26)
#define NVME_CHECK_APP_TAG (1U << 27)
#define NVME_CHECK_GUARD (1U << 28)
#define NVME_PRACT                                                                    \
	(1U << 29) /* The host has no tuples: the controller inserts and strips them. \
		    */
#define NVME_FORCE_UNIT_ACCESS (1U << 30)

struct nvme_command {
	uint8_t opcode;
	uint8_t flags;
	uint16_t id;
	union {
		uint32_t nsid;
		uint8_t fabrics_type;
	};
	uint64_t unused[2];
	struct nvme_sgl sgl;
	union {
		uint32_t dwords[6];
		struct {
			uint64_t lba;
			uint32_t control; /* The low half counts the blocks after the first. */
			uint32_t hints;
			uint32_t ref_tag;
			uint16_t app_tag, app_tag_mask;
		} io;
		struct {
			uint16_t format;
			uint16_t qid;
			uint16_t last_slot;
			uint16_t attributes;
			uint32_t keep_alive_ms;
		} connect;
		struct {
			uint32_t size; /* 0: four bytes. 1: eight. */
			uint32_t offset;
			uint64_t value;
		} property;
		struct {
			uint8_t structure;
			uint8_t unused[6];
			uint8_t command_set;
		} identify;
		struct {
			uint8_t page;
			uint8_t flags;
			uint16_t last_dword[2]; /* Low half, high half. */
			uint16_t unused;
			uint64_t offset;
		} log;
		struct {
			uint8_t id;
			uint8_t select;
			uint16_t save; /* In the top bit. */
			uint32_t value;
		} feature;
	};
};

struct nvme_completion {
	uint64_t result;
	uint16_t sq_head;
	uint16_t qid;
	uint16_t id;
	uint16_t status; /* Above one unused bit. */
};

/* The private data of the connection request, and of its answers. */
struct nvme_rdma_request {
	uint16_t format;
	uint16_t qid;
	uint16_t receive_slots;
	uint16_t last_send_slot;
};

struct nvme_rdma_answer {
	uint16_t format;
	uint16_t value; /* The queue's size, or why it is refused. */
};

enum nvme_rdma_refusal {
	NVME_RDMA_BAD_FORMAT = 2,
	NVME_RDMA_BAD_QID = 3,
	NVME_RDMA_BAD_SEND_SIZE = 4,
	NVME_RDMA_BAD_RECEIVE_SIZE = 5,
	NVME_RDMA_NO_RESOURCES = 6,
	NVME_RDMA_BAD_READ_DEPTH = 7,
};

struct nvme_connect_data {
	uint8_t host_id[16];
	uint16_t controller;
	uint8_t reserved18[238];
	char subsystem_nqn[NVME_NQN_FIELD];
	char host_nqn[NVME_NQN_FIELD];
	uint8_t reserved768[256];
};

/* With an offset, in the result of a Connect: the bad parameter is in the data. */
#define NVME_IN_CONNECT_DATA (1U << 16)

enum nvme_property {
	NVME_CAP = 0x00,
	NVME_VS = 0x08,
	NVME_CC = 0x14,
	NVME_CSTS = 0x1c,
};

enum nvme_property_bits {
	NVME_CC_ENABLE = 1,
	NVME_CC_CHOICES = 0x3ff0, /* Command set, page size and arbitration. */
	NVME_CC_SHUTDOWN = 3 << 14,
	NVME_CSTS_READY = 1,
	NVME_CSTS_FATAL = 2,
	NVME_CSTS_SHUT_DOWN = 2 << 2,
};

enum nvme_structure {
	NVME_ID_NAMESPACE = 0,
	NVME_ID_CONTROLLER = 1,
	NVME_ID_ACTIVE_LIST = 2,
	NVME_ID_DESCRIPTORS = 3,
	NVME_ID_SET_NAMESPACE = 5,
	NVME_ID_SET_CONTROLLER = 6,
};

enum nvme_log {
	NVME_LOG_ERRORS = 0x01,
	NVME_LOG_HEALTH = 0x02,
	NVME_LOG_FIRMWARE = 0x03,
	NVME_LOG_EFFECTS = 0x05,
	NVME_LOG_DISCOVERY = 0x70,
};

enum nvme_feature {
	NVME_ARBITRATION = 0x01,
	NVME_POWER_STATE = 0x02,
	NVME_TEMPERATURE_LIMIT = 0x04,
	NVME_ERROR_RECOVERY = 0x05,
	NVME_WRITE_CACHE = 0x06,
	NVME_QUEUE_COUNT = 0x07,
	NVME_WRITE_ATOMICITY = 0x0a,
	NVME_EVENT_MASK = 0x0b,
	NVME_KEEP_ALIVE_TIMER = 0x0f,
};

/* The pages that follow keep the specification's names, and end with the last field in use. */

struct nvme_id_controller {
	uint16_t vid, ssvid;
	char sn[20], mn[40], fr[8];
	uint8_t rab, ieee[3], cmic, mdts;
	uint16_t cntlid;
	uint32_t ver, rtd3r, rtd3e, oaes, ctratt;
	uint8_t reserved100[11], cntrltype, reserved112[146];
	uint8_t acl, aerl, frmw, lpa, reserved262[58];
	uint16_t kas;
	uint8_t reserved322[190], sqes, cqes;
	uint16_t maxcmd;
	uint32_t nn;
	uint8_t reserved520[5], vwc, reserved526[10];
	uint32_t sgls;
	uint8_t reserved540[228];
	char subnqn[NVME_NQN_FIELD];
	uint8_t reserved1024[768];
	uint32_t ioccsz, iorcsz;
	uint16_t icdoff;
	uint8_t fcatt, msdbd;
};

struct nvme_id_namespace {
	uint64_t nsze, ncap, nuse;
	uint8_t reserved24[2], flbas, mc, dpc, dps, nmic, reserved31[73], nguid[16], reserved120[8];
	uint16_t ms;
	uint8_t lbads;
};

/* With either of these types, the identifier has 16 bytes. */
enum nvme_id_type {
	NVME_NIDT_NGUID = 2,
	NVME_NIDT_UUID = 3,
};

struct nvme_id_descriptor {
	uint8_t nidt, nidl, reserved2[2], nid[16];
};

struct nvme_health_log {
	uint8_t warning, temperature[2], spare, reserved4[28];
	/* Of 128 bits each. */
	uint64_t units_read[2], units_written[2], reads[2], writes[2];
};

struct nvme_firmware_log {
	uint8_t afi, reserved1[7];
	char frs1[8];
};

struct nvme_effects_log {
	uint32_t admin[256], io[256];
};

struct nvme_discovery_entry {
	uint8_t trtype, adrfam, subtype, treq;
	uint16_t portid, cntlid, asqsz;
	uint8_t reserved10[22];
	char trsvcid[32];
	uint8_t reserved64[192];
	char subnqn[NVME_NQN_FIELD], traddr[256];
	uint8_t qptype, prtype, cms, reserved771[253];
};

struct nvme_discovery_log {
	uint64_t genctr, numrec;
	uint8_t reserved16[1008];
	struct nvme_discovery_entry entry;
};

static_assert(sizeof(struct nvme_command) == 64, "layout");
static_assert(sizeof(struct nvme_connect_data) == 1024, "layout");
static_assert(offsetof(struct nvme_id_controller, msdbd) == 1803, "layout");
static_assert(offsetof(struct nvme_id_namespace, lbads) == 130, "layout");
static_assert(sizeof(struct nvme_discovery_log) == 2048, "layout");

#endif
