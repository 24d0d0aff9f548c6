/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Queue pairs.
 */
#ifndef FERRULE_QP_H
#define FERRULE_QP_H

#include <ferrule/addr.h>
#include <ferrule/wr.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Transports. */
enum fer_qp_type {
	FER_QP_RC,  /**< Reliable and connected. */
	FER_QP_UC,  /**< Unreliable and connected. */
	FER_QP_UD,  /**< Datagrams of up to one MTU. */
	FER_QP_RAW, /**< Whole Ethernet frames; receives those that the stack has no use for. */
};

/** States of a QP. */
enum fer_qp_state {
	FER_QP_RESET, /**< Empty; posting is refused. */
	FER_QP_INIT,  /**< Receives may be posted. */
	FER_QP_RTR,   /**< Ready to receive. */
	FER_QP_RTS,   /**< Ready to send too. */
	FER_QP_SQD,   /**< Finishes the requests that it has begun, and begins no more. */
	FER_QP_ERROR, /**< Everything posted is flushed. */
};

/** How to create a QP. Its CQs and WQ belong to one engine, which becomes the QP's. */
struct fer_qp_opts {
	uint32_t size;			 /**< Set by the init call. */
	uint32_t type;			 /**< An enum fer_qp_type. Default FER_QP_RC. */
	struct fer_cq *send_cq;		 /**< Required. */
	struct fer_cq *recv_cq;		 /**< Default NULL: the same as `send_cq`. */
	struct fer_wq *wq;		 /**< Receive from this, not from a queue of its own. */
	struct fer_ind_table *ind_table; /**< Raw only: receive from these WQs. */
	void *context;			 /**< Returned in its completions and events. */
	uint32_t sq_depth;		 /**< Default 128. */
	uint32_t rq_depth;		 /**< Default 128; unused with a WQ or table. */
	uint32_t max_send_sge;		 /**< Default 4. */
	uint32_t max_recv_sge;		 /**< Default 4. */
	uint32_t max_inline;		 /**< Bytes. Default 64. */
	uint32_t access;		 /**< Remote operations allowed. Default: all three. */
	uint32_t qkey;			 /**< UD. Default 0x01234567, as the CM's datagrams use. */
	uint16_t ethertype;  /**< Raw: the type that it receives. Default 0: the rest. */
	uint16_t signal_all; /**< Nonzero: every send completes. Default 0. */
	uint32_t signatures; /**< RC and UC. Nonzero: it may use signature keys. Default 0. */
	uint32_t reserved;   /**< Must be zero. */
};

/** Fills in the defaults. */
void fer_qp_opts_init(struct fer_qp_opts *opts, size_t size);

/** Creates a QP: an RC or UC one in FER_QP_INIT, a UD or raw one in FER_QP_RTS. Control. */
int fer_qp_create(struct fer_pd *pd, const struct fer_qp_opts *opts, struct fer_qp **qp);

/**
 * Destroys a QP in any state. Its requests, unreaped completions and unread events are discarded,
 * and all their buffers are the caller's again. Those include receives that it took from a WQ: to
 * learn which, move it to error and empty the CQ first. Control.
 */
int fer_qp_destroy(struct fer_qp *qp);

/** The QP's number. Getter. */
uint32_t fer_qp_number(const struct fer_qp *qp);

/** The PSN that the QP sends first: random, until fer_qp_connect() sets another. Getter. */
uint32_t fer_qp_first_psn(const struct fer_qp *qp);

/** For fer_connect_opts::sq_psn: fer_qp_first_psn(). */
#define FER_PSN_OWN UINT32_MAX
/** For fer_connect_opts::mtu: the largest that the link allows. */
#define FER_MTU_AUTO UINT32_MAX
/** For fer_transport_opts::rnr_retries: never give up. */
#define FER_RNR_UNLIMITED 7

/** How an RC connection repairs a loss. */
enum fer_recovery {
	/** Selective repeat, once the peer has proved to be a Ferrule that wants it too. */
	FER_RECOVERY_SELECTIVE,
	FER_RECOVERY_STANDARD, /**< Go-back-N, which every RoCE peer has. */
};

/** How an RC connection recovers, and how much it may ask. Its size is fixed for good. */
struct fer_transport_opts {
	uint8_t timeout; /**< Wait 4.096 us * 2^timeout for an ACK; 0 is for ever. Default 12. */
	/**
	 * Nonzero, the default: also resend after a few measured round trips, which spends no
	 * retry, and double the timeout each time that it expires. Zero: `timeout` is exact.
	 */
	uint8_t adaptive;
	uint8_t retries;     /**< 0 to 7. Default 7. */
	uint8_t rnr_retries; /**< 0 to 6, or the default, FER_RNR_UNLIMITED. */
	uint8_t rnr_delay;   /**< The code, 0 to 31, in our RNR NAKs. Default 6: 0.08 ms. */
	uint8_t reads_out;   /**< READs and atomics that we keep outstanding. Default 16. */
	uint8_t reads_in;    /**< Those that the peer may, rounded up to 2^n. Default 16. */
	/** Nonzero: the early resends of `adaptive`, with a `timeout` that does not double. */
	uint8_t early_resends;
	uint8_t recovery;    /**< An enum fer_recovery. Default FER_RECOVERY_SELECTIVE. */
	uint8_t reserved[7]; /**< Must be zero. */
};

/** How to connect a QP. */
struct fer_connect_opts {
	uint32_t size;	       /**< Set by the init call. */
	uint32_t qpn;	       /**< The peer's QP. */
	uint32_t rq_psn;       /**< The first PSN that the peer sends. */
	uint32_t sq_psn;       /**< The first that we send. Default FER_PSN_OWN. */
	uint32_t mtu;	       /**< 256 to 4096, the same at both ends. Default auto. */
	uint32_t receive_only; /**< Nonzero: stop at FER_QP_RTR. Default 0. */
	struct fer_path path;  /**< The peer. */
	struct fer_transport_opts transport; /**< RC only. */
};

/** Fills in the defaults. */
void fer_connect_opts_init(struct fer_connect_opts *opts, size_t size);

/**
 * Takes an RC or UC QP from reset or init to FER_QP_RTS. It does not wait for the next hop to be
 * resolved; sends do. On a QP in FER_QP_RTR it only starts the sending side, from `sq_psn`,
 * `timeout`, `adaptive`, `early_resends`, the retries and `reads_out`. Control.
 */
int fer_qp_connect(struct fer_qp *qp, const struct fer_connect_opts *opts);

/**
 * Moves a QP to another state. Control.
 * - Error, from any state, flushes it. On return the CQs hold all that it had, receives from a WQ
 *   included, unless they fill up. Then the rest follows as the program reaps.
 * - Reset, from any state, discards as fer_qp_destroy() does; the QP can then be used again. The
 *   type 2 windows that it bound grant nothing any more. It must not overlap a post on this QP.
 * - Init follows reset.
 * - SQD follows RTS and raises FER_EVENT_QP_DRAINED once it has drained; RTS resumes.
 * - UD and raw QPs, which are never connected, also reach RTR and RTS this way.
 */
int fer_qp_set_state(struct fer_qp *qp, enum fer_qp_state state);

/** Changes which remote operations the QP allows. Control. */
int fer_qp_set_access(struct fer_qp *qp, uint32_t access);

/** Changes a UD QP's Q_Key. Control. */
int fer_qp_set_qkey(struct fer_qp *qp, uint32_t qkey);

/**
 * Changes a connected QP's timers and retries. The READ depths and `recovery` must be unchanged.
 * Control.
 */
int fer_qp_set_transport(struct fer_qp *qp, const struct fer_transport_opts *transport);

/** A QP at one moment. */
struct fer_qp_info {
	uint32_t qpn;		  /**< Its number. */
	uint32_t type;		  /**< An enum fer_qp_type. */
	uint32_t state;		  /**< An enum fer_qp_state. */
	uint32_t engine;	  /**< Its engine's index. */
	uint32_t sq_depth;	  /**< As created, like the next four. */
	uint32_t rq_depth;	  /**< 0 with a WQ or table. */
	uint32_t max_send_sge;	  /**< Per request. */
	uint32_t max_recv_sge;	  /**< Per request. */
	uint32_t max_inline;	  /**< Bytes. */
	uint32_t access;	  /**< Remote operations allowed. */
	uint32_t qkey;		  /**< UD. */
	uint32_t sends_posted;	  /**< Not yet ended, or waiting for room in the CQ. */
	uint32_t receives_posted; /**< On its own queue. */
	uint32_t draining;	  /**< Nonzero in SQD, until it has drained. */
	uint32_t mtu;		  /**< Path MTU. */
	uint32_t peer_qpn;	  /**< Once connected. */
	uint32_t sq_psn;	  /**< The next new PSN to send. */
	uint32_t rq_psn;	  /**< The next to receive. */
	uint32_t window;      /**< Packets that the engine's QPs may have in flight to the peer. */
	uint32_t rtt_ns;      /**< Smoothed round trip; 0 until measured. */
	struct fer_path path; /**< With the source and port that were chosen. */
	struct fer_transport_opts transport; /**< In force. */
	uint32_t recovery;		     /**< The enum fer_recovery that is in use. */
	uint32_t held; /**< Packets that came early, and wait for a missing one. */
};

/** Fills the first `size` bytes of `info`. Control. */
int fer_qp_query(struct fer_qp *qp, struct fer_qp_info *info, size_t size);

/** Why a QP failed. */
struct fer_qp_failure {
	uint32_t failed;     /**< Zero if it has not; then only `text` is set. */
	uint32_t status;     /**< The enum fer_status that stands for it. */
	uint32_t cause;	     /**< The enum fer_counter that counted it, which names the check. */
	uint32_t psn;	     /**< Of the packet concerned. */
	uint32_t key;	     /**< The key concerned, if any. */
	uint32_t mtu_likely; /**< Nonzero if only large packets vanished. */
	uint64_t addr;	     /**< The range that was asked for. */
	uint64_t length;     /**< Its bytes. */
	char text[FER_TEXT_MAX]; /**< All of it in a sentence, for people. */
};

/** Fills the first `size` bytes of `failure`. The reason lasts until the QP is reset. Control. */
int fer_qp_why(struct fer_qp *qp, struct fer_qp_failure *failure, size_t size);

/**
 * Posts a burst of requests, in order. Each one taken ends exactly once: done, failed or flushed.
 * Its place in the queue is free once it has ended, and any completion has found room in the CQ.
 * Data.
 * @return how many were taken, which is fewer than `count` if the queue fills or a request is
 * invalid; or a negative errno value if the first is invalid or the QP's state forbids posting.
 */
int fer_post_send(struct fer_qp *qp, const struct fer_send_wr *wrs, unsigned int count);

/**
 * Posts all of the requests or none, for a chain that is no use in part. Data.
 * @return `count`; 0 if the queue has no room for all yet; or a negative errno value if one is
 * invalid, the QP's state forbids posting, or `count` exceeds the queue's depth.
 */
int fer_post_send_bulk(struct fer_qp *qp, const struct fer_send_wr *wrs, unsigned int count);

/** Posts a burst of receives to the QP's own queue, and returns as fer_post_send() does. Data. */
int fer_post_recv(struct fer_qp *qp, const struct fer_recv_wr *wrs, unsigned int count);

/** A type's name, such as "rc". Any thread. */
const char *fer_qp_type_name(enum fer_qp_type type);

/** A state's name, such as "rts". Any thread. */
const char *fer_qp_state_name(enum fer_qp_state state);

/** "selective" or "standard". Any thread. */
const char *fer_recovery_name(enum fer_recovery recovery);

#ifdef __cplusplus
}
#endif

#endif
