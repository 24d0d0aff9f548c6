/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Links: what a device sends and receives its frames on.
 *
 * The EAL must be running. All calls here are control calls.
 */
#ifndef FERRULE_LINK_H
#define FERRULE_LINK_H

#include <ferrule/addr.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rte_mempool;

/** For fer_port_opts::mtu: the largest that RoCE can use and the port takes. */
#define FER_PORT_MTU_AUTO UINT32_MAX

/** What a port does about IEEE 802.3x pause frames. */
enum fer_pause {
	FER_PAUSE_UNCHANGED, /**< Whatever its driver does by default. */
	FER_PAUSE_OFF,	     /**< Neither obeys nor sends them. */
	FER_PAUSE_RX,	     /**< Obeys them. */
	FER_PAUSE_TX,	     /**< Sends them when its buffer fills. */
	FER_PAUSE_ON,	     /**< Both. */
};

/** How to set up a port that Ferrule owns. */
struct fer_port_opts {
	uint32_t size;		 /**< Set by the init call. */
	uint32_t mtu;		 /**< Largest IP packet. Default FER_PORT_MTU_AUTO. */
	uint32_t rx_descriptors; /**< Per queue; fitted to the port's limits. Default 1024. */
	uint32_t tx_descriptors; /**< Per queue; fitted to the port's limits. Default 512. */
	uint32_t promiscuous;	 /**< Nonzero: take frames for any MAC address. Default 0. */
	uint32_t rx_interrupts;	 /**< Nonzero: let frames wake a sleeping engine. Default 0. */
	uint32_t pause;		 /**< An enum fer_pause. Default FER_PAUSE_UNCHANGED. */
	uint32_t pfc; /**< Bit N: send and obey PFC for priority N, and no pause frames. Default 0.
		       */
	/**
	 * How long to try to restart the port after a reset, on a thread that lasts only that long.
	 * With 0 there is no such thread, and a reset is FER_EVENT_PORT_RESET. Default 30000.
	 */
	uint32_t restart_ms;
	/**
	 * Nonzero: steer busy connections to their engines by UDP port. On a NIC with several
	 * queues this takes a thread, and the port's flow rules and RSS table. Default 0.
	 */
	uint32_t steer_flows;
	/**
	 * Nonzero: if the NIC can, give what is not RoCE an RX queue of its own, so that a flood of
	 * it takes no place from RoCE. This takes the port's flow rules and RSS table. Default 0.
	 */
	uint32_t isolate_roce;
};

/** Fills in the defaults. */
void fer_port_opts_init(struct fer_port_opts *opts, size_t size);

/**
 * Makes a link of a stopped DPDK port. Opening the device configures and starts the port, and
 * closing the device stops it.
 */
int fer_link_open_port(uint16_t port_id, const struct fer_port_opts *opts, struct fer_link **link);

/** An RX and a TX queue that the application has set up, and lends to one engine. */
struct fer_port_queue {
	struct rte_mempool *pool; /**< Where that engine takes mbufs; each must hold a frame. */
	uint16_t rx_queue;	  /**< Only Ferrule may receive from it. */
	uint16_t tx_queue;	  /**< Only Ferrule may transmit on it. */
	uint32_t reserved[3];	  /**< Must be zero. */
};

/**
 * Makes a link of some queues of a port that the application configures, starts and stops. The
 * application steers RoCE, ARP and neighbour discovery to them; other frames that arrive there go
 * to a raw QP. The array is copied. The port and the pools must outlive the link.
 */
int fer_link_open_queues(uint16_t port_id, const struct fer_port_queue *queues, unsigned int count,
			 struct fer_link **link);

/** Makes a link with no port behind it, for a device whose QPs talk only to each other. */
int fer_link_open_loopback(struct fer_link **link);

/**
 * After FER_EVENT_PORT_RESET, closes the device's port and removes it from DPDK. The kernel waits
 * for that before it unplugs or unbinds a VFIO device. -EBUSY if the port is not lost; -ENOTSUP
 * unless Ferrule ran DPDK's driver for the whole port.
 */
int fer_dev_release_port(struct fer_dev *dev);

/**
 * After FER_EVENT_PORT_RESET, releases the port, probes it again and starts it. The device keeps
 * its addresses, keys and queues; QPs that failed have to be reset or replaced. After a failure,
 * such as -ENODEV while the port is away, it may be called again.
 * @return 1 if the port is back, 0 if it was not lost, or a negative errno value.
 */
int fer_dev_reopen_port(struct fer_dev *dev);

/** The longest name of a local network. */
#define FER_NETWORK_NAME_MAX 32

/**
 * Makes a link to the calling user's local network of that name, which exists while it has members.
 * It needs no root, daemon or hugepages. No other member may have `address`; if that is all zeros,
 * a free one is written there. Either way, give it to the device with fer_dev_add_address().
 * @return 0, -EADDRINUSE, -ENOSPC past 1,022 members, or another negative errno value.
 */
int fer_link_open_network(const char *name, struct fer_address *address, struct fer_link **link);

/**
 * Makes a link on an Ethernet interface that the kernel keeps and goes on using. It changes nothing
 * there, and needs no hugepages. A poll that sends makes a system call.
 *
 * The device follows the interface's addresses, VLANs, routes, MTU and carrier, on a thread of its
 * own, and refuses calls that would change them. Opening it needs libmnl. That gives -EPERM without
 * CAP_NET_RAW, and -EADDRINUSE if another device or rxe has UDP port 4791 on the interface.
 * @return 0, -ENODEV, -ENETDOWN, -EINVAL if it is not Ethernet, or another negative errno value.
 */
int fer_link_open_netdev(const char *interface, struct fer_link **link);

/** Closes a link that no device has taken. NULL is allowed. */
void fer_link_close(struct fer_link *link);

#ifdef __cplusplus
}
#endif

#endif
