/* SPDX-License-Identifier: BSD-3-Clause */
/* The names of statuses, states, events and counters. Scripts depend on them. */
#include <stddef.h>

#include <rte_common.h>

#include <ferrule/ferrule.h>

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
		[FER_OP_RECV] = "recv",
		[FER_OP_RECV_WRITE_IMM] = "recv-write-imm",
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
	};

	return NAME_IN(names, status);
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

const char *fer_event_name(enum fer_event_type type)
{
	static const char *const names[] = {
		[FER_EVENT_QP_ESTABLISHED] = "qp-established",
		[FER_EVENT_QP_DRAINED] = "qp-drained",
		[FER_EVENT_QP_ACCESS_ERROR] = "qp-access-error",
		[FER_EVENT_QP_INVALID_REQUEST] = "qp-invalid-request",
		[FER_EVENT_QP_FATAL] = "qp-fatal",
		[FER_EVENT_QP_LAST_WQE] = "qp-last-wqe",
		[FER_EVENT_WQ_LOW_WATER] = "wq-low-water",
		[FER_EVENT_WQ_FATAL] = "wq-fatal",
		[FER_EVENT_CQ_OVERFLOW] = "cq-overflow",
		[FER_EVENT_LINK_DOWN] = "link-down",
		[FER_EVENT_LINK_UP] = "link-up",
		[FER_EVENT_PORT_RESET] = "port-reset",
	};

	return NAME_IN(names, type);
}

const char *fer_counter_name(enum fer_counter counter)
{
	static const char *const names[COUNTERS] = {
		[FER_COUNTER_RX_PACKETS] = "rx_packets",
		[FER_COUNTER_RX_BYTES] = "rx_bytes",
		[FER_COUNTER_TX_PACKETS] = "tx_packets",
		[FER_COUNTER_TX_BYTES] = "tx_bytes",
		[FER_COUNTER_RETRANSMITS] = "retransmits",
		[FER_COUNTER_TIMEOUTS] = "timeouts",
		[FER_COUNTER_EARLY_RESENDS] = "early_resends",
		[FER_COUNTER_DUPLICATES] = "duplicates",
		[FER_COUNTER_OUT_OF_SEQUENCE] = "out_of_sequence",
		[FER_COUNTER_STALE_RESPONSES] = "stale_responses",
		[FER_COUNTER_NAK_SEQUENCE_SENT] = "nak_sequence_sent",
		[FER_COUNTER_NAK_SEQUENCE_RECEIVED] = "nak_sequence_received",
		[FER_COUNTER_NAK_RNR_SENT] = "nak_rnr_sent",
		[FER_COUNTER_NAK_RNR_RECEIVED] = "nak_rnr_received",
		[FER_COUNTER_NAK_INVALID_SENT] = "nak_invalid_sent",
		[FER_COUNTER_NAK_INVALID_RECEIVED] = "nak_invalid_received",
		[FER_COUNTER_NAK_ACCESS_SENT] = "nak_access_sent",
		[FER_COUNTER_NAK_ACCESS_RECEIVED] = "nak_access_received",
		[FER_COUNTER_NAK_OPERATION_SENT] = "nak_operation_sent",
		[FER_COUNTER_NAK_OPERATION_RECEIVED] = "nak_operation_received",
		[FER_COUNTER_ECN_MARKS] = "ecn_marks",
		[FER_COUNTER_CNP_SENT] = "cnp_sent",
		[FER_COUNTER_CNP_RECEIVED] = "cnp_received",
		[FER_COUNTER_KEY_UNKNOWN] = "key_unknown",
		[FER_COUNTER_KEY_STATE] = "key_state",
		[FER_COUNTER_KEY_PD] = "key_pd",
		[FER_COUNTER_KEY_QP] = "key_qp",
		[FER_COUNTER_KEY_RIGHTS] = "key_rights",
		[FER_COUNTER_KEY_RANGE] = "key_range",
		[FER_COUNTER_KEY_PRIVILEGE] = "key_privilege",
		[FER_COUNTER_KEY_KIND] = "key_kind",
		[FER_COUNTER_KEY_BUSY] = "key_busy",
		[FER_COUNTER_BAD_PAGE_LIST] = "bad_page_list",
		[FER_COUNTER_BAD_SEQUENCE] = "bad_sequence",
		[FER_COUNTER_BAD_LENGTH] = "bad_length",
		[FER_COUNTER_BAD_ALIGNMENT] = "bad_alignment",
		[FER_COUNTER_BAD_RESPONSE] = "bad_response",
		[FER_COUNTER_QP_RIGHTS] = "qp_rights",
		[FER_COUNTER_TOO_MANY_READS] = "too_many_reads",
		[FER_COUNTER_RECV_TOO_SHORT] = "recv_too_short",
		[FER_COUNTER_RETRY_EXCEEDED] = "retry_exceeded",
		[FER_COUNTER_RNR_RETRY_EXCEEDED] = "rnr_retry_exceeded",
		[FER_COUNTER_WQ_WITHDRAWN] = "wq_withdrawn",
		[FER_COUNTER_CQ_OVERFLOWS] = "cq_overflows",
		[FER_COUNTER_PORT_RESETS] = "port_resets",
		[FER_COUNTER_FLUSH_REQUESTS] = "flush_requests",
		[FER_COUNTER_DROP_OPCODE] = "drop_opcode",
		[FER_COUNTER_DROP_QP_STATE] = "drop_qp_state",
		[FER_COUNTER_DROP_WRONG_PEER] = "drop_wrong_peer",
		[FER_COUNTER_DROP_QKEY] = "drop_qkey",
		[FER_COUNTER_DROP_NO_RECEIVE] = "drop_no_receive",
		[FER_COUNTER_DROP_NO_NEIGHBOUR] = "drop_no_neighbour",
		[FER_COUNTER_DROP_MALFORMED] = "drop_malformed",
		[FER_COUNTER_DROP_ICRC] = "drop_icrc",
		[FER_COUNTER_DROP_PKEY] = "drop_pkey",
		[FER_COUNTER_DROP_UNKNOWN_QP] = "drop_unknown_qp",
		[FER_COUNTER_DROP_NOT_OURS] = "drop_not_ours",
		[FER_COUNTER_DROP_HANDOFF] = "drop_handoff",
		[FER_COUNTER_DROP_TX_STALLED] = "drop_tx_stalled",
		[FER_COUNTER_RX_FRAMES] = "rx_frames",
		[FER_COUNTER_TX_FRAMES] = "tx_frames",
		[FER_COUNTER_HANDOFFS] = "handoffs",
		[FER_COUNTER_TX_FULL] = "tx_full",
		[FER_COUNTER_NO_MBUFS] = "no_mbufs",
		[FER_COUNTER_QP_ERRORS] = "qp_errors",
		[FER_COUNTER_BUSY_POLLS] = "busy_polls",
		[FER_COUNTER_IDLE_POLLS] = "idle_polls",
		[FER_COUNTER_CQ_FULL] = "cq_full",
		[FER_COUNTER_DROP_CQ_FULL] = "drop_cq_full",
		[FER_COUNTER_BACKLOG_FULL] = "backlog_full",
	};

	return (size_t)counter < RTE_DIM(names) ? names[counter] : NULL;
}
