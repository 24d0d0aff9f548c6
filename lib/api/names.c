/* SPDX-License-Identifier: BSD-3-Clause */
/* The names of statuses, states, events and counters. Scripts depend on them. */
#include <stddef.h>

#include <rte_common.h>

#include <ferrule/ferrule.h>

#include "api/names.h"
#include "base/counters.h"

#define NAME_IN(names, value) \
	((size_t)(value) < RTE_DIM(names) && (names)[value] ? (names)[value] : "unknown")

const char *fer_op_name(enum fer_op op)
{
	static const char *const names[] = {
		[FER_OP_SEND] = "send",
		[FER_OP_SEND_IMM] = "send-imm",
		[FER_OP_SEND_INV] = "send-inv",
		[FER_OP_WRITE] = "write",
		[FER_OP_WRITE_IMM] = "write-imm",
		[FER_OP_READ] = "read",
		[FER_OP_COMPARE_SWAP] = "compare-swap",
		[FER_OP_FETCH_ADD] = "fetch-add",
		[FER_OP_FAST_REG] = "fast-reg",
		[FER_OP_BIND] = "bind",
		[FER_OP_LOCAL_INV] = "local-inv",
		[FER_OP_SIG_REG] = "sig-reg",
		[FER_OP_RECV] = "recv",
		[FER_OP_RECV_WRITE_IMM] = "recv-write-imm",
		[FER_OP_PEER_WRITE] = "peer-write",
		[FER_OP_PEER_READ] = "peer-read",
	};

	return NAME_IN(names, op);
}

const char *fer_status_name(enum fer_status status)
{
	static const char *const names[] = {
		[FER_STATUS_SUCCESS] = "success",
		[FER_STATUS_FLUSHED] = "flushed",
		[FER_STATUS_LOCAL_LENGTH_ERROR] = "local-length-error",
		[FER_STATUS_LOCAL_PROTECTION_ERROR] = "local-protection-error",
		[FER_STATUS_LOCAL_OPERATION_ERROR] = "local-operation-error",
		[FER_STATUS_BIND_ERROR] = "bind-error",
		[FER_STATUS_BAD_RESPONSE] = "bad-response",
		[FER_STATUS_REMOTE_INVALID_REQUEST] = "remote-invalid-request",
		[FER_STATUS_REMOTE_ACCESS_ERROR] = "remote-access-error",
		[FER_STATUS_REMOTE_OPERATION_ERROR] = "remote-operation-error",
		[FER_STATUS_RETRY_EXCEEDED] = "retry-exceeded",
		[FER_STATUS_RNR_RETRY_EXCEEDED] = "rnr-retry-exceeded",
		[FER_STATUS_BAD_GUARD] = "bad-guard",
		[FER_STATUS_BAD_APP_TAG] = "bad-app-tag",
		[FER_STATUS_BAD_REF_TAG] = "bad-ref-tag",
		[FER_STATUS_CANCELLED] = "cancelled",
	};

	return NAME_IN(names, status);
}

const char *fer_recovery_name(enum fer_recovery recovery)
{
	static const char *const names[] = {
		[FER_RECOVERY_SELECTIVE] = "selective",
		[FER_RECOVERY_STANDARD] = "standard",
	};

	return NAME_IN(names, recovery);
}

const char *fer_qp_type_name(enum fer_qp_type type)
{
	static const char *const names[] = {
		[FER_QP_RC] = "rc",
		[FER_QP_UC] = "uc",
		[FER_QP_UD] = "ud",
		[FER_QP_RAW] = "raw",
	};

	return NAME_IN(names, type);
}

const char *fer_qp_state_name(enum fer_qp_state state)
{
	static const char *const names[] = {
		[FER_QP_RESET] = "reset", [FER_QP_INIT] = "init", [FER_QP_RTR] = "rtr",
		[FER_QP_RTS] = "rts",	  [FER_QP_SQD] = "sqd",	  [FER_QP_ERROR] = "error",
	};

	return NAME_IN(names, state);
}

const char *fer_wq_state_name(enum fer_wq_state state)
{
	static const char *const names[] = {
		[FER_WQ_RESET] = "reset",
		[FER_WQ_READY] = "ready",
		[FER_WQ_ERROR] = "error",
	};

	return NAME_IN(names, state);
}

static const struct {
	const char *name;
	enum event_object object;
} events[] = {
	[FER_EVENT_QP_ESTABLISHED] = {"qp-established", EVENT_OBJECT_QP},
	[FER_EVENT_QP_DRAINED] = {"qp-drained", EVENT_OBJECT_QP},
	[FER_EVENT_QP_ACCESS_ERROR] = {"qp-access-error", EVENT_OBJECT_QP},
	[FER_EVENT_QP_INVALID_REQUEST] = {"qp-invalid-request", EVENT_OBJECT_QP},
	[FER_EVENT_QP_FATAL] = {"qp-fatal", EVENT_OBJECT_QP},
	[FER_EVENT_QP_LAST_WQE] = {"qp-last-wqe", EVENT_OBJECT_QP},
	[FER_EVENT_WQ_LOW_WATER] = {"wq-low-water", EVENT_OBJECT_WQ},
	[FER_EVENT_WQ_FATAL] = {"wq-fatal", EVENT_OBJECT_WQ},
	[FER_EVENT_CQ_OVERFLOW] = {"cq-overflow", EVENT_OBJECT_CQ},
	[FER_EVENT_LINK_DOWN] = {"link-down", EVENT_OBJECT_DEVICE},
	[FER_EVENT_LINK_UP] = {"link-up", EVENT_OBJECT_DEVICE},
	[FER_EVENT_PORT_RESET] = {"port-reset", EVENT_OBJECT_DEVICE},
	[FER_EVENT_ADDRESS_CHANGE] = {"address-change", EVENT_OBJECT_DEVICE},
};

_Static_assert(RTE_DIM(events) <= 32, "each event is a bit of event_node::unread");

const char *fer_event_name(enum fer_event_type type)
{
	return (size_t)type < RTE_DIM(events) && events[type].name ? events[type].name : "unknown";
}

enum event_object event_object_of(enum fer_event_type type)
{
	return (size_t)type < RTE_DIM(events) ? events[type].object : EVENT_OBJECT_UNKNOWN;
}

const char *fer_counter_name(enum fer_counter counter)
{
	return counter_info(counter).name;
}
