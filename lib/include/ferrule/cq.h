/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Completion queues.
 *
 * A CQ never overflows. While it is full, requests that have ended stay in their queues, RC
 * messages are answered with an RNR NAK, and other messages are dropped and counted. What was held
 * back, a flush included, goes on in the engine's first poll after the program has reaped.
 */
#ifndef FERRULE_CQ_H
#define FERRULE_CQ_H

#include <ferrule/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/** How a work request ended. */
enum fer_status {
	FER_STATUS_SUCCESS,		   /**< Done. */
	FER_STATUS_FLUSHED,		   /**< Its queue was in error. */
	FER_STATUS_LOCAL_LENGTH_ERROR,	   /**< The message did not fit. */
	FER_STATUS_LOCAL_PROTECTION_ERROR, /**< A local key refused the access. */
	FER_STATUS_LOCAL_OPERATION_ERROR,  /**< A fast registration or invalidation was refused. */
	FER_STATUS_BIND_ERROR,		   /**< A bind was refused. */
	FER_STATUS_BAD_RESPONSE,	   /**< The peer's reply did not match the request. */
	FER_STATUS_REMOTE_INVALID_REQUEST, /**< The peer sent NAK 0x61. */
	FER_STATUS_REMOTE_ACCESS_ERROR, /**< NAK 0x62, from the peer or for a receive's message. */
	FER_STATUS_REMOTE_OPERATION_ERROR, /**< The peer sent NAK 0x63. */
	FER_STATUS_RETRY_EXCEEDED,	   /**< The peer did not acknowledge it. */
	FER_STATUS_RNR_RETRY_EXCEEDED,	   /**< The peer had no receive posted. */
	/* After the rest, the QP stays up. */
	FER_STATUS_BAD_GUARD,	/**< A block failed the check of its guard. */
	FER_STATUS_BAD_APP_TAG, /**< Or of its application tag. */
	FER_STATUS_BAD_REF_TAG, /**< Or of its reference tag. */
	FER_STATUS_CANCELLED,	/**< Unsent, behind a bad block; see FER_SEND_RESUME. */
};

/** Whether a completion with this status names a bad block. */
static inline bool fer_status_is_bad_block(enum fer_status status)
{
	return status >= FER_STATUS_BAD_GUARD && status <= FER_STATUS_BAD_REF_TAG;
}

/** A status's name, such as "remote-access-error". Any thread. */
const char *fer_status_name(enum fer_status status);

/** Flags of a completion. */
enum fer_wc_flags {
	FER_WC_IMM = 1 << 0,	     /**< `imm` is set. */
	FER_WC_INVALIDATED = 1 << 1, /**< `invalidated_key` is set. */
	FER_WC_GRH = 1 << 2,	     /**< UD: the buffer starts with FER_GRH_SIZE bytes. */
	FER_WC_SOLICITED = 1 << 3,   /**< The sender asked for a wake-up. */
	FER_WC_IPV4 = 1 << 4,	     /**< UD: the last 20 of those GRH bytes are an IPv4 header. */
};

/** A completion. Its size is fixed for good. */
struct fer_wc {
	uint64_t id;	 /**< The request's. */
	void *context;	 /**< The QP's; the WQ's when a WQ is flushed. */
	uint32_t qpn;	 /**< The QP's number; 0 when a WQ is flushed. */
	uint32_t length; /**< Bytes moved, with the GRH on a UD receive; 0 on failure. */
	uint8_t status;	 /**< An enum fer_status. */
	uint8_t op;	 /**< An enum fer_op; valid on failure too. */
	uint16_t flags;	 /**< From enum fer_wc_flags. */
	union {
		uint32_t imm;		  /**< In host order. */
		uint32_t invalidated_key; /**< No lcore uses it any more. */
	};
	union {
		uint32_t source_qpn; /**< UD receives: the sender's QP. */
		uint32_t bad_key;    /**< With a bad block: the signature key. */
	};
	union {
		uint32_t hash;	     /**< Raw receives through an indirection table. */
		uint32_t bad_offset; /**< Of the first bad block, from the key's base. */
	};
	union {
		uint64_t reserved[2]; /**< Zero, on a CQ that has never had a bad block. */
		__extension__ struct {
			uint64_t expected; /**< With a bad block: the data's guard, or the key's
					      tag. */
			uint64_t actual;   /**< What its tuple has. */
		};
	};
};

/** One descriptor for the notifications of many CQs, of any engines and devices. */
struct fer_cq_channel;

/** How to create a CQ. */
struct fer_cq_opts {
	uint32_t size;			/**< Set by the init call. */
	uint32_t depth;			/**< Completions that it holds. Default 1024. */
	void *context;			/**< Comes back with each notification on `channel`. */
	struct fer_cq_channel *channel; /**< Where it notifies. Default none. */
};

/** Fills in the defaults. */
void fer_cq_opts_init(struct fer_cq_opts *opts, size_t size);

/** Creates a CQ, which any number of the engine's QPs and WQs may share. Control. */
int fer_cq_create(struct fer_engine *engine, const struct fer_cq_opts *opts, struct fer_cq **cq);

/**
 * Destroys a CQ, and its unread notifications on its channel. Control.
 * @return 0, or -EBUSY while a QP or WQ uses it.
 */
int fer_cq_destroy(struct fer_cq *cq);

/**
 * Reaps up to `max` completions into the caller's array. It does not poll the engine. Data, except
 * that it waits while another thread's destroy or reset takes completions out of this CQ.
 * @return how many.
 */
int fer_cq_poll(struct fer_cq *cq, struct fer_wc *wcs, unsigned int max);

/**
 * Changes the depth, keeping what is in the CQ. Control, but it must not overlap fer_cq_poll() on
 * this CQ. @return 0, or -EINVAL if the CQ holds more than `depth` completions.
 */
int fer_cq_resize(struct fer_cq *cq, uint32_t depth);

/** The CQ's depth. Getter. */
uint32_t fer_cq_depth(const struct fer_cq *cq);

/**
 * A non-blocking eventfd that counts the CQ's notifications; read 8 bytes to clear it. The CQ owns
 * it. Control. @return the descriptor, or a negative errno value.
 */
int fer_cq_fd(struct fer_cq *cq);

/**
 * Asks for one notification, at the next completion; or, with `solicited_only`, at the next
 * solicited or failed one, or when the CQ is found full. It goes to fer_cq_fd() and to the CQ's
 * channel, whichever exist. To lose no wake-up: arm, reap until empty, then sleep. Data.
 * @return 0, or -EINVAL if the CQ has no channel and fer_cq_fd() was never called.
 */
int fer_cq_arm(struct fer_cq *cq, bool solicited_only);

/** A notification from a channel. Its size is fixed for good. */
struct fer_cq_event {
	struct fer_cq *cq; /**< The CQ, which that notification has disarmed. */
	void *context;	   /**< From its options. */
};

/** Creates a channel, which belongs to no device and holds one descriptor. Control. */
int fer_cq_channel_create(struct fer_cq_channel **channel);

/** Destroys a channel. Control. @return 0, or -EBUSY while a CQ uses it. */
int fer_cq_channel_destroy(struct fer_cq_channel *channel);

/**
 * A descriptor that is readable exactly while a notification waits. Poll it, and do not read it.
 * The channel owns it, and works whether or not you set O_NONBLOCK on it. Getter.
 */
int fer_cq_channel_fd(const struct fer_cq_channel *channel);

/**
 * Takes up to `max` notifications, without waiting for one. CQs come in the order in which they
 * notified, and those that have several take turns. Control, but it holds up no engine.
 * @return how many.
 */
int fer_cq_channel_poll(struct fer_cq_channel *channel, struct fer_cq_event *events,
			unsigned int max);

#ifdef __cplusplus
}
#endif

#endif
