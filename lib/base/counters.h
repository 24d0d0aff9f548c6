/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of counters: each one's name, and where it is kept. */
#ifndef FERRULE_BASE_COUNTERS_H
#define FERRULE_BASE_COUNTERS_H

#include <stdatomic.h>

#include <rte_common.h>

#include <ferrule/counters.h>

/* An engine keeps them all. A QP also keeps the WIDE ones in 64 bits, and the NARROW ones in 32. */
/* clang-format off */
#define COUNTER_TABLE(WIDE, NARROW, ENGINE) \
	WIDE(RX_PACKETS, "rx_packets") \
	WIDE(RX_BYTES, "rx_bytes") \
	WIDE(TX_PACKETS, "tx_packets") \
	WIDE(TX_BYTES, "tx_bytes") \
	NARROW(RETRANSMITS, "retransmits") \
	NARROW(TIMEOUTS, "timeouts") \
	NARROW(EARLY_RESENDS, "early_resends") \
	NARROW(DUPLICATES, "duplicates") \
	NARROW(OUT_OF_SEQUENCE, "out_of_sequence") \
	NARROW(STALE_RESPONSES, "stale_responses") \
	NARROW(NAK_SEQUENCE_SENT, "nak_sequence_sent") \
	NARROW(NAK_SEQUENCE_RECEIVED, "nak_sequence_received") \
	NARROW(NAK_RNR_SENT, "nak_rnr_sent") \
	NARROW(NAK_RNR_RECEIVED, "nak_rnr_received") \
	NARROW(NAK_INVALID_SENT, "nak_invalid_sent") \
	NARROW(NAK_INVALID_RECEIVED, "nak_invalid_received") \
	NARROW(NAK_ACCESS_SENT, "nak_access_sent") \
	NARROW(NAK_ACCESS_RECEIVED, "nak_access_received") \
	NARROW(NAK_OPERATION_SENT, "nak_operation_sent") \
	NARROW(NAK_OPERATION_RECEIVED, "nak_operation_received") \
	NARROW(ECN_MARKS, "ecn_marks") \
	NARROW(CNP_SENT, "cnp_sent") \
	NARROW(CNP_RECEIVED, "cnp_received") \
	NARROW(KEY_UNKNOWN, "key_unknown") \
	NARROW(KEY_STATE, "key_state") \
	NARROW(KEY_PD, "key_pd") \
	NARROW(KEY_QP, "key_qp") \
	NARROW(KEY_RIGHTS, "key_rights") \
	NARROW(KEY_RANGE, "key_range") \
	NARROW(KEY_PRIVILEGE, "key_privilege") \
	NARROW(KEY_KIND, "key_kind") \
	NARROW(KEY_BUSY, "key_busy") \
	NARROW(BAD_PAGE_LIST, "bad_page_list") \
	NARROW(BAD_SEQUENCE, "bad_sequence") \
	NARROW(BAD_LENGTH, "bad_length") \
	NARROW(BAD_ALIGNMENT, "bad_alignment") \
	NARROW(BAD_RESPONSE, "bad_response") \
	NARROW(QP_RIGHTS, "qp_rights") \
	NARROW(TOO_MANY_READS, "too_many_reads") \
	NARROW(RECV_TOO_SHORT, "recv_too_short") \
	NARROW(RETRY_EXCEEDED, "retry_exceeded") \
	NARROW(RNR_RETRY_EXCEEDED, "rnr_retry_exceeded") \
	NARROW(WQ_WITHDRAWN, "wq_withdrawn") \
	ENGINE(CQ_OVERFLOWS, "cq_overflows") \
	NARROW(PORT_RESETS, "port_resets") \
	NARROW(FLUSH_REQUESTS, "flush_requests") \
	NARROW(DROP_OPCODE, "drop_opcode") \
	NARROW(DROP_QP_STATE, "drop_qp_state") \
	NARROW(DROP_WRONG_PEER, "drop_wrong_peer") \
	NARROW(DROP_QKEY, "drop_qkey") \
	NARROW(DROP_NO_RECEIVE, "drop_no_receive") \
	NARROW(DROP_NO_NEIGHBOUR, "drop_no_neighbour") \
	ENGINE(DROP_MALFORMED, "drop_malformed") \
	ENGINE(DROP_ICRC, "drop_icrc") \
	ENGINE(DROP_PKEY, "drop_pkey") \
	ENGINE(DROP_UNKNOWN_QP, "drop_unknown_qp") \
	ENGINE(DROP_NOT_OURS, "drop_not_ours") \
	ENGINE(DROP_HANDOFF, "drop_handoff") \
	ENGINE(DROP_TX_STALLED, "drop_tx_stalled") \
	ENGINE(RX_FRAMES, "rx_frames") \
	ENGINE(TX_FRAMES, "tx_frames") \
	ENGINE(HANDOFFS, "handoffs") \
	ENGINE(TX_FULL, "tx_full") \
	ENGINE(NO_MBUFS, "no_mbufs") \
	ENGINE(QP_ERRORS, "qp_errors") \
	ENGINE(BUSY_POLLS, "busy_polls") \
	ENGINE(IDLE_POLLS, "idle_polls") \
	ENGINE(CQ_FULL, "cq_full") \
	ENGINE(DROP_CQ_FULL, "drop_cq_full") \
	ENGINE(BACKLOG_FULL, "backlog_full") \
	NARROW(HELD, "held") \
	NARROW(NEEDLESS_RESENDS, "needless_resends") \
	ENGINE(DROP_HOLD_FULL, "drop_hold_full") \
	ENGINE(REPORTS_SENT, "reports_sent") \
	ENGINE(REPORTS_RECEIVED, "reports_received") \
	ENGINE(PATH_CHANGES, "path_changes") \
	ENGINE(TO_KERNEL, "to_kernel") \
	ENGINE(FROM_KERNEL, "from_kernel") \
	ENGINE(DROP_KERNEL, "drop_kernel") \
	ENGINE(ADDRESS_REMOVED, "address_removed") \
	ENGINE(RX_BEHIND, "rx_behind") \
	ENGINE(PEER_SILENT, "peer_silent") \
	ENGINE(KEY_BLOCKS, "key_blocks") \
	ENGINE(BAD_BLOCKS, "bad_blocks")
/* clang-format on */

#define COUNTER_SLOT(id, name) SLOT_##id,
#define COUNTER_ROW(id, name) ROW_##id,
#define COUNTER_SKIP(id, name)

/* clang-format off */
enum { COUNTER_TABLE(COUNTER_ROW, COUNTER_ROW, COUNTER_ROW) COUNTERS };
enum { COUNTER_TABLE(COUNTER_SLOT, COUNTER_SKIP, COUNTER_SKIP) WIDE_COUNTERS };
enum { COUNTER_TABLE(COUNTER_SKIP, COUNTER_SLOT, COUNTER_SKIP) NARROW_COUNTERS };
/* clang-format on */

struct counter_info {
	const char *name; /* NULL if there is no such counter. */
	enum {
		KEPT_BY_ENGINE,
		KEPT_WIDE,
		KEPT_NARROW
	} kept;
	unsigned int slot; /* In the QP's array of that width. */
};

/* A switch, so that the compiler refuses a counter that has no row. */
static __rte_always_inline struct counter_info counter_info(enum fer_counter counter)
{
#define INFO(id, ...)          \
	case FER_COUNTER_##id: \
		return (struct counter_info){__VA_ARGS__};
#define WIDE(id, name) INFO(id, name, KEPT_WIDE, SLOT_##id)
#define NARROW(id, name) INFO(id, name, KEPT_NARROW, SLOT_##id)
	switch (counter) {
		COUNTER_TABLE(WIDE, NARROW, INFO)
	}
#undef NARROW
#undef WIDE
#undef INFO
	return (struct counter_info){0};
}

/*
 * Any thread may read a counter, of either width, but only its engine writes it. So adding needs no
 * locked instruction, as `++` would use.
 */
#define COUNTER_READ(counter) atomic_load_explicit(counter, memory_order_relaxed)
#define COUNTER_ADD(counter, n) \
	atomic_store_explicit(counter, COUNTER_READ(counter) + (n), memory_order_relaxed)

#endif
