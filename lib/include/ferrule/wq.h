/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Work queues: receive queues with a PD and CQ of their own, which QPs of any PD can share.
 */
#ifndef FERRULE_WQ_H
#define FERRULE_WQ_H

#include <ferrule/wr.h>

#ifdef __cplusplus
extern "C" {
#endif

/** States of a WQ: reset, then ready, then error, then reset. */
enum fer_wq_state {
	FER_WQ_RESET, /**< Empty; posting is refused. */
	FER_WQ_READY, /**< In use. */
	FER_WQ_ERROR, /**< Everything posted is flushed. */
};

/** Flags of a WQ. */
enum fer_wq_flags {
	/**
	 * Receives need not be taken in the order of their posting. A deep WQ then prefers those
	 * that were posted lately, whose buffers may still be in the cache. The others may wait for
	 * ever.
	 */
	FER_WQ_ANY_ORDER = 1 << 0,
};

/** How to create a WQ. */
struct fer_wq_opts {
	uint32_t size;	  /**< Set by the init call. */
	uint32_t depth;	  /**< Default 256. */
	uint32_t max_sge; /**< Default 4. */
	uint32_t state;	  /**< FER_WQ_READY, the default, or FER_WQ_RESET. */
	/**
	 * Takes the completions, and sets the engine. NULL, with `engine` set, makes a verbs SRQ:
	 * each completion goes to the receiving QP's `recv_cq`, and there is no error state.
	 */
	struct fer_cq *cq;
	struct fer_engine *engine; /**< Needed only without a CQ. */
	void *context;		   /**< Returned in its events. */
	uint64_t flags;		   /**< From enum fer_wq_flags. Default 0. */
};

/** Fills in the defaults. */
void fer_wq_opts_init(struct fer_wq_opts *opts, size_t size);

/** Creates a WQ. Its receives are checked against `pd`, whichever QP takes them. Control. */
int fer_wq_create(struct fer_pd *pd, const struct fer_wq_opts *opts, struct fer_wq **wq);

/** Destroys a WQ and its unreaped completions. Control. @return 0, or -EBUSY while attached. */
int fer_wq_destroy(struct fer_wq *wq);

/**
 * Moves a WQ to another state. Reset discards what is posted or unreaped. Once the WQ has left the
 * ready state none of its buffers is written, and a QP that was filling one fails. Control.
 */
int fer_wq_set_state(struct fer_wq *wq, enum fer_wq_state state);

/** Arms one FER_EVENT_WQ_LOW_WATER for when fewer than `mark` remain; 0 disarms. Control. */
int fer_wq_arm_low_water(struct fer_wq *wq, uint32_t mark);

/** A WQ at one moment. */
struct fer_wq_info {
	uint32_t state;	    /**< An enum fer_wq_state. */
	uint32_t depth;	    /**< As created. */
	uint32_t max_sge;   /**< As created. */
	uint32_t posted;    /**< Receives that wait for a message. */
	uint32_t low_water; /**< The armed mark, or 0. */
	uint32_t users;	    /**< QPs and table entries that name it. */
};

/** Fills the first `size` bytes of `info`. Control. */
int fer_wq_query(struct fer_wq *wq, struct fer_wq_info *info, size_t size);

/** Posts a burst of receives, and returns as fer_post_send() does. Data. */
int fer_wq_post(struct fer_wq *wq, const struct fer_recv_wr *wrs, unsigned int count);

/** A state's name, such as "ready". Any thread. */
const char *fer_wq_state_name(enum fer_wq_state state);

/** Bytes in a Toeplitz key. */
#define FER_HASH_KEY_SIZE 40

/**
 * Creates a table that spreads a raw QP's frames over WQs of any engines. A frame goes to entry
 * `hash % count`. The Toeplitz hash covers the IP addresses, and the ports of unfragmented TCP and
 * UDP; other frames hash to 0. Control.
 * @param dev The WQs' device.
 * @param wqs Copied. Each has a CQ; one may appear many times.
 * @param count A power of two.
 * @param hash_key FER_HASH_KEY_SIZE bytes, copied; NULL for the usual RSS key.
 * @param table Receives the table.
 */
int fer_ind_table_create(struct fer_dev *dev, struct fer_wq *const *wqs, unsigned int count,
			 const uint8_t *hash_key, struct fer_ind_table **table);

/** Destroys a table. Control. @return 0, or -EBUSY while a QP uses it. */
int fer_ind_table_destroy(struct fer_ind_table *table);

#ifdef __cplusplus
}
#endif

#endif
