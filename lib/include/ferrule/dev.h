/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Devices.
 */
#ifndef FERRULE_DEV_H
#define FERRULE_DEV_H

#include <ferrule/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What the local DMA lkey is. */
enum fer_dma_key_mode {
	FER_DMA_KEY_DEVICE, /**< Key 0, which belongs to no PD. */
	FER_DMA_KEY_PER_PD, /**< A random key for each privileged PD; 0 is invalid. */
};

/** CNPs go in the class of the connection that they slow. */
#define FER_CNP_DSCP_SAME UINT32_MAX

/** How to open a device. */
struct fer_dev_opts {
	uint32_t size;	       /**< Set by the init call. */
	uint32_t engines;      /**< Default 1. */
	uint32_t dma_key_mode; /**< An enum fer_dma_key_mode. Default FER_DMA_KEY_DEVICE. */
	uint32_t ecn;	       /**< Nonzero: RC packets are ECN-capable. Default 1. */
	/**
	 * The lcore that will poll each engine, whose NUMA node then holds that engine's memory.
	 * Default NULL: the NIC's node, or for a virtual port the caller's.
	 */
	const unsigned int *lcores;
	/**
	 * How many frames a poll takes, until they stay queued; then it takes more, up to 64. A
	 * program that does a microsecond's work or more for each message keeps its peers busier
	 * with 8. It takes one more for each frame of the last poll that was an ACK or filled half
	 * the MTU. The frames of a flood are not counted. Default 64.
	 */
	uint32_t rx_burst;
	/**
	 * Each engine's budget in KiB for packets that selective repeat holds. It is ordinary
	 * memory, and untouched until frames are lost. 0 leaves only go-back-N. Default 8192.
	 */
	uint32_t hold_kib;
	/** The DSCP of CNPs, from 0 to 63. Default FER_CNP_DSCP_SAME. */
	uint32_t cnp_dscp;
	/** The VLAN priority, 0 to 7, for each DSCP of a path that has none. Default zeros. */
	uint8_t dscp_priority[64];
	uint32_t reserved; /**< Must be zero. */
};

/** Fills in the defaults. */
void fer_dev_opts_init(struct fer_dev_opts *opts, size_t size);

/**
 * Opens a device, which takes over `link`. After a failure the caller still owns the link. The
 * device has no address until fer_dev_add_address(). Control.
 */
int fer_dev_open(struct fer_link *link, const struct fer_dev_opts *opts, struct fer_dev **dev);

/**
 * Closes a device and its link. No thread may be polling it. Datagrams whose next hop was asked
 * for less than 250 ms ago get the rest of that time to leave. Control.
 * @return 0, or -EBUSY while it has objects, a running service or a standby.
 */
int fer_dev_close(struct fer_dev *dev);

/**
 * Stops a device and closes its link, whatever objects it still has, so that rte_eal_cleanup() can
 * follow. It frees none of them, and no call may use them afterwards. Control.
 * @return 0, or -EBUSY while it has a running service or a standby.
 */
int fer_dev_abandon(struct fer_dev *dev);

/** What a device is, its limits, and how much of it is in use. */
struct fer_dev_info {
	char name[64];		 /**< The link's, such as a PCI address. */
	char driver[32];	 /**< Such as "net_ice". */
	uint8_t mac[6];		 /**< Its Ethernet address. */
	uint8_t link_up;	 /**< Nonzero while there is a carrier. */
	uint8_t dma_key_mode;	 /**< An enum fer_dma_key_mode. */
	uint64_t guid;		 /**< The EUI-64 made from the MAC address. */
	uint32_t speed_mbps;	 /**< 0 if unknown. */
	int32_t numa_node;	 /**< The NIC's, or -1. */
	uint32_t engines;	 /**< As opened. */
	uint32_t link_queues;	 /**< Engines beyond this many share the others' queues. */
	uint32_t link_mtu;	 /**< Largest IP packet. */
	uint32_t max_mtu;	 /**< Largest path MTU that fits the link over IPv4. */
	uint32_t local_dma_lkey; /**< 0, or FER_KEY_INVALID in the per-PD mode. */
	uint32_t dump_fill_lkey; /**< Drops what is written to it, and reads as zeros. */

	uint32_t max_keys;	     /**< Regions and windows together. */
	uint32_t max_qps;	     /**< Over all engines. */
	uint32_t max_queue_depth;    /**< Of a send queue, receive queue or WQ. */
	uint32_t max_cq_depth;	     /**< Entries. */
	uint32_t max_sge;	     /**< In one work request. */
	uint32_t max_inline;	     /**< Bytes. */
	uint32_t max_reads;	     /**< Outstanding READs and atomics per QP, each way. */
	uint32_t max_fast_reg_pages; /**< In one page list. */
	uint32_t max_ind_table;	     /**< WQs in one table. */
	uint32_t max_engines;	     /**< That a device can be opened with. */
	uint64_t max_message;	     /**< Bytes. */

	uint32_t pds;	       /**< Now existing, as are the counts that follow. */
	uint32_t keys;	       /**< Regions and windows. */
	uint32_t cqs;	       /**< Completion queues. */
	uint32_t wqs;	       /**< Stand-alone WQs. */
	uint32_t qps;	       /**< Queue pairs. */
	uint32_t ahs;	       /**< Address handles. */
	uint32_t ind_tables;   /**< Indirection tables. */
	uint32_t cm_objects;   /**< Channels, listeners and connections, time-wait included. */
	uint64_t memory_bytes; /**< Held by the device's objects and tables, mbufs apart. */

	uint32_t guards;   /**< A bit, 1 << guard, for each enum fer_guard that is offered. */
	uint32_t reserved; /**< Zero. */
};

/** Fills the first `size` bytes of `info`. Control. */
int fer_dev_query(struct fer_dev *dev, struct fer_dev_info *info, size_t size);

/** One of the device's engines, or NULL past the last. Engine 0 also serves ARP and the CM. */
struct fer_engine *fer_dev_engine(struct fer_dev *dev, unsigned int index);

#ifdef __cplusplus
}
#endif

#endif
