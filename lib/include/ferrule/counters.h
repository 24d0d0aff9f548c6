/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Counters, as arrays indexed by enum fer_counter.
 *
 * Reading them takes no lock and stops no engine. So each value is exact, but a poll in progress
 * may have added to some and not yet to others.
 */
#ifndef FERRULE_COUNTERS_H
#define FERRULE_COUNTERS_H

#include <ferrule/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What is counted. Later releases add to the end. */
enum fer_counter {
	FER_COUNTER_RX_PACKETS,	       /**< Valid RoCE packets that reached a QP. */
	FER_COUNTER_RX_BYTES,	       /**< Their payload. */
	FER_COUNTER_TX_PACKETS,	       /**< Packets that QPs sent, repeats included. */
	FER_COUNTER_TX_BYTES,	       /**< Their payload. */
	FER_COUNTER_RETRANSMITS,       /**< Packets sent again. */
	FER_COUNTER_TIMEOUTS,	       /**< ACK timeouts, each of which spends a retry. */
	FER_COUNTER_EARLY_RESENDS,     /**< Resends after a few round trips, which do not. */
	FER_COUNTER_DUPLICATES,	       /**< Requests that had already been executed. */
	FER_COUNTER_OUT_OF_SEQUENCE,   /**< Packets dropped because an earlier one is missing. */
	FER_COUNTER_STALE_RESPONSES,   /**< Replies outside the PSNs in flight. */
	FER_COUNTER_NAK_SEQUENCE_SENT, /**< NAK 0x60. */
	FER_COUNTER_NAK_SEQUENCE_RECEIVED,  /**< NAK 0x60. */
	FER_COUNTER_NAK_RNR_SENT,	    /**< No receive was posted, or the CQ was full. */
	FER_COUNTER_NAK_RNR_RECEIVED,	    /**< The peer had no receive posted. */
	FER_COUNTER_NAK_INVALID_SENT,	    /**< NAK 0x61. */
	FER_COUNTER_NAK_INVALID_RECEIVED,   /**< NAK 0x61. */
	FER_COUNTER_NAK_ACCESS_SENT,	    /**< NAK 0x62. */
	FER_COUNTER_NAK_ACCESS_RECEIVED,    /**< NAK 0x62. */
	FER_COUNTER_NAK_OPERATION_SENT,	    /**< NAK 0x63. */
	FER_COUNTER_NAK_OPERATION_RECEIVED, /**< NAK 0x63. */
	FER_COUNTER_ECN_MARKS,		    /**< Packets that arrived marked as congested. */
	FER_COUNTER_CNP_SENT,		    /**< Congestion notifications. */
	FER_COUNTER_CNP_RECEIVED,	    /**< Congestion notifications. */
	FER_COUNTER_KEY_UNKNOWN,	    /**< No such key, or another tag. */
	FER_COUNTER_KEY_STATE,	    /**< The key is free, or not in the state that is needed. */
	FER_COUNTER_KEY_PD,	    /**< The key is another PD's. */
	FER_COUNTER_KEY_QP,	    /**< The window was bound by another QP, or before a reset. */
	FER_COUNTER_KEY_RIGHTS,	    /**< The key lacks a right. */
	FER_COUNTER_KEY_RANGE,	    /**< Outside the region or window, or not DPDK memory. */
	FER_COUNTER_KEY_PRIVILEGE,  /**< Key 0 on a PD without the flag for it. */
	FER_COUNTER_KEY_KIND,	    /**< This kind of key cannot be used so. */
	FER_COUNTER_KEY_BUSY,	    /**< Windows are bound to the region. */
	FER_COUNTER_BAD_PAGE_LIST,  /**< A page list was too long, too short or unaligned. */
	FER_COUNTER_BAD_SEQUENCE,   /**< An opcode that may not follow the one before. */
	FER_COUNTER_BAD_LENGTH,	    /**< A payload that disagrees with its header or the MTU. */
	FER_COUNTER_BAD_ALIGNMENT,  /**< An atomic that is not 8-aligned. */
	FER_COUNTER_BAD_RESPONSE,   /**< A reply of the wrong kind or size. */
	FER_COUNTER_QP_RIGHTS,	    /**< An operation that the QP does not allow. */
	FER_COUNTER_TOO_MANY_READS, /**< More READs and atomics than were agreed. */
	FER_COUNTER_RECV_TOO_SHORT, /**< A message longer than its receive. */
	FER_COUNTER_RETRY_EXCEEDED, /**< QPs that ran out of retries. */
	FER_COUNTER_RNR_RETRY_EXCEEDED, /**< QPs that ran out of RNR retries. */
	FER_COUNTER_WQ_WITHDRAWN,	/**< A WQ left the ready state in mid-message. */
	FER_COUNTER_CQ_OVERFLOWS,	/**< Always 0: see FER_COUNTER_CQ_FULL. */
	FER_COUNTER_PORT_RESETS,	/**< QPs lost to a port reset. */
	FER_COUNTER_FLUSH_REQUESTS,	/**< QPs that the application moved to error. */
	FER_COUNTER_DROP_OPCODE,	/**< An unknown opcode, or one of another transport. */
	FER_COUNTER_DROP_QP_STATE,	/**< The QP cannot receive in its state. */
	FER_COUNTER_DROP_WRONG_PEER,	/**< Not from the QP's peer, or not to its address. */
	FER_COUNTER_DROP_QKEY,		/**< A UD packet with another Q_Key. */
	FER_COUNTER_DROP_NO_RECEIVE,	/**< UC, UD or raw, with no receive posted. */
	FER_COUNTER_DROP_NO_NEIGHBOUR,	/**< A UC or UD message whose next hop does not answer. */
	FER_COUNTER_DROP_MALFORMED,  /**< Truncated, or with a bad IP, UDP or transport header. */
	FER_COUNTER_DROP_ICRC,	     /**< A wrong ICRC. */
	FER_COUNTER_DROP_PKEY,	     /**< Another partition's. */
	FER_COUNTER_DROP_UNKNOWN_QP, /**< No QP has that number. */
	FER_COUNTER_DROP_NOT_OURS,   /**< Neither for the stack nor for a raw QP. */
	FER_COUNTER_DROP_HANDOFF,    /**< Another engine's ring was full. */
	FER_COUNTER_DROP_TX_STALLED, /**< The port took no frame for a second. */
	FER_COUNTER_RX_FRAMES,	     /**< Frames from the link or turned round, of any kind. */
	FER_COUNTER_TX_FRAMES,	     /**< Frames to the link or turned round, of any kind. */
	FER_COUNTER_HANDOFFS,	     /**< Frames passed to another engine. */
	FER_COUNTER_TX_FULL,	     /**< Times that the link took fewer frames than offered. */
	FER_COUNTER_NO_MBUFS,	     /**< Times that the mbuf pool was empty. */
	FER_COUNTER_QP_ERRORS,	     /**< QPs that moved to error. */
	FER_COUNTER_BUSY_POLLS,	     /**< Polls that found work. */
	FER_COUNTER_IDLE_POLLS,	     /**< Polls that found none. */
	FER_COUNTER_CQ_FULL,	  /**< Times that a full CQ held back a queue or an RC message. */
	FER_COUNTER_DROP_CQ_FULL, /**< UC, UD or raw, with no room in the CQ. */
	FER_COUNTER_BACKLOG_FULL, /**< Connection requests that were left to be sent again. */
	FER_COUNTER_HELD,	  /**< Packets that came early and were kept. */
	FER_COUNTER_NEEDLESS_RESENDS, /**< Selective repeats of packets that had arrived. */
	FER_COUNTER_DROP_HOLD_FULL,   /**< Early packets that the budget had no room for. */
	FER_COUNTER_REPORTS_SENT,     /**< Reports of what is held. */
	FER_COUNTER_REPORTS_RECEIVED, /**< Reports of what the peer holds. */
	FER_COUNTER_PATH_CHANGES,     /**< Times that a QP tried another UDP source port. */
	FER_COUNTER_TO_KERNEL,	      /**< Frames passed to the kernel interface. */
	FER_COUNTER_FROM_KERNEL,      /**< Frames sent for it. */
	FER_COUNTER_DROP_KERNEL,     /**< Frames that it had no room for, or too long either way. */
	FER_COUNTER_ADDRESS_REMOVED, /**< QPs lost with their address. */
	FER_COUNTER_RX_BEHIND,	     /**< Frames taken while so many waited that CNPs were due. */
	FER_COUNTER_PEER_SILENT,     /**< Connections whose peer answered no keep-alive. */
	FER_COUNTER_KEY_BLOCKS, /**< Transfers on a signature key that were not whole blocks. */
	FER_COUNTER_BAD_BLOCKS, /**< Transfers that had a bad block. */
};

/** How many counters this library has. Any thread. */
unsigned int fer_counter_count(void);

/** A counter's name, such as "drop_icrc", or NULL past the last. Any thread. */
const char *fer_counter_name(enum fer_counter counter);

/** Copies up to `max` counters, summed over the engines. Any thread. @return how many. */
int fer_dev_counters(struct fer_dev *dev, uint64_t *values, unsigned int max);

/** Copies up to `max` of an engine's counters. Any thread. @return how many. */
int fer_engine_counters(struct fer_engine *engine, uint64_t *values, unsigned int max);

/**
 * Copies up to `max` of a QP's counters. Those from FER_COUNTER_DROP_MALFORMED on are kept only by
 * engines, and read 0, but for FER_COUNTER_HELD and FER_COUNTER_NEEDLESS_RESENDS.
 * To keep QPs small, those from FER_COUNTER_RETRANSMITS on wrap at 2^32.
 * Any thread. @return how many.
 */
int fer_qp_counters(struct fer_qp *qp, uint64_t *values, unsigned int max);

#ifdef __cplusplus
}
#endif

#endif
