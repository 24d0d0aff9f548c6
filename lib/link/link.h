/* SPDX-License-Identifier: BSD-3-Clause */
/* The contract that a driver fulfils. The engine calls it once per burst. */
#ifndef FERRULE_LINK_LINK_H
#define FERRULE_LINK_LINK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include <rte_ether.h>
#include <rte_mbuf.h>

#include <ferrule/link.h>

#include "base/limits.h"
#include "base/random.h"

enum {
	LINK_BURST = 64, /* The most frames in one call, either way. */
	/* Besides descriptors, an engine can hold this many mbufs, and twice LINK_HANDOFF_DEPTH
	 * more for each engine of the device. A smaller pool means back-pressure. */
	LINK_ENGINE_MBUFS = 8 * LINK_BURST,
	LINK_HANDOFF_DEPTH = 256,
	/* What a RoCE packet adds to its payload at most, from the IP header on. */
	LINK_OVERHEAD_IPV4 = 20 + 8 + 12 + 16 + 4 + 4,
	LINK_OVERHEAD_IPV6 = LINK_OVERHEAD_IPV4 + 20,
	LINK_LEAST_MTU = MIN_MTU + LINK_OVERHEAD_IPV6,
	LINK_L2_MAX = 18,
	LINK_LINE = RTE_CACHE_LINE_MIN_SIZE,
	LINK_LONG_FRAME = 512, /* Shorter ones have their ICRCs checked sooner in a batch. */
};

/* From a link with `checks_icrc`: the frame ends with the ICRC of all from its IP header on. */
#define LINK_ICRC_GOOD RTE_MBUF_F_RX_L4_CKSUM_GOOD

enum link_event {
	LINK_DOWN,
	LINK_UP,
	LINK_MOVED, /* Still up, but frames now take another cable. */
	LINK_RESET  /* The link stays safe to call, but moves no more frames. */
};

/* What the device asks of the link as it opens. */
struct link_request {
	unsigned int engines;
	const int *sockets; /* Each engine's NUMA node. */
	/* Engine i owns the QPs for which qpn >> qpn_shift == i. QP 1 is engine 0's. */
	unsigned int qpn_shift;
	/* Callable from any thread, outside a poll, from start() until stop() returns. */
	void (*report)(void *arg, enum link_event event);
	void *report_arg;
	/* The same, for a thread that must not wait. False if the device is busy: try again. */
	bool (*try_report)(void *arg, enum link_event event);
};

/* Where in a link's memory the frames of a burst are to be built. */
struct link_places {
	uint8_t *at[LINK_BURST];
	/* Each begins a LINK_LINE, and may be written to the end of its last. The engine asks for
	 * that when it will stream the frames, and reserve() clears it if it is not so. */
	bool own_lines;
};

struct link_ops {
	/* Fills in the rest of struct fer_link. On failure it has changed nothing. */
	int (*start)(struct fer_link *link, const struct link_request *request);
	/* Undoes start(). The engines have freed their mbufs. */
	void (*stop)(struct fer_link *link);
	/* Frees a link that is not started. */
	void (*close)(struct fer_link *link);

	/* Only engine `queue` calls these. The engine never changes a received frame's bytes, drops
	 * chained mbufs, and trusts RTE_MBUF_F_RX_IP_CKSUM_GOOD. It sends unchained, unshared mbufs
	 * with all checksums filled in, which may be from any engine's pool. */
	uint16_t (*receive)(struct fer_link *link, uint16_t queue, struct rte_mbuf **frames,
			    uint16_t max);
	uint16_t (*transmit)(struct fer_link *link, uint16_t queue, struct rte_mbuf **frames,
			     uint16_t count);
	/* Nanoseconds that never go back. Any thread. */
	uint64_t (*now)(struct fer_link *link);

	/* The rest may be NULL. */

	/*
	 * For a link that would copy frames into memory of its own. reserve() gives a place of
	 * `data_len` bytes for each of the first few frames, which stay the engine's. The engine
	 * fills all those in order, and sends each few with commit(), before any other call. The
	 * peer may be able to change a place, so nothing that is read back from it is trusted.
	 */
	uint16_t (*reserve)(struct fer_link *link, uint16_t queue, struct rte_mbuf *const *frames,
			    struct link_places *places, uint16_t count);
	void (*commit)(struct fer_link *link, uint16_t queue, uint16_t count);

	/* Whether more than `frames` wait in the RX ring: 1, 0, or -1 if the NIC cannot tell. Only
	 * engine `queue` calls it, and only if `rx_ring` is set. */
	int (*rx_waiting)(struct fer_link *link, uint16_t queue, uint32_t frames);

	/* After a poll that found no work: a moment for housekeeping, which takes under 1 us. */
	void (*idle)(struct fer_link *link, uint16_t queue);

	/* Replaces the system's random source, so that a simulation replays. Gets the link. */
	random_fill_fn *random;
	/* Starts or stops taking frames for a multicast address. Calls are counted per address. */
	int (*multicast)(struct fer_link *link, const struct rte_ether_addr *mac, bool join);
	/* Takes the frames of a VLAN, from now until stop(). */
	int (*admit_vlan)(struct fer_link *link, uint16_t vlan);
	/* A descriptor that a frame makes readable while rx_arm() is on, or -1. */
	int (*rx_fd)(struct fer_link *link, uint16_t queue);
	/* Turning it off also clears the descriptor. The engine polls once more after turning it
	 * on. */
	void (*rx_arm)(struct fer_link *link, uint16_t queue, bool on);

	/* After LINK_RESET: let go of the port, and start it again with the same pools and address.
	 * Either may be repeated, and reopen() does not need release() first. */
	void (*release)(struct fer_link *link);
	int (*reopen)(struct fer_link *link);
};

/* A driver embeds this in its own struct. */
struct fer_link {
	/* From the constructor. */
	const struct link_ops *ops;
	char name[64];
	char driver[32];
	bool nominal_speed; /* A virtual port carries more or less than it reports. */
	bool checks_icrc;   /* It receives with rx_copy(). */
	int socket;	    /* The NIC's NUMA node, or SOCKET_ID_ANY. */
	/* Of an interface that the kernel keeps, or 0. The device then follows that, and changes
	 * `mac` while the engines are paused. */
	int kernel_index;

	/* From start(). */
	struct rte_ether_addr mac;
	uint16_t queues; /* Pairs, at most one per engine. 0: nothing is behind this link. */
	/* One more RX queue, numbered `queues`, gets what is not RoCE. Engine 0 receives from it,
	 * and its rx_fd() and rx_arm() cover both. */
	bool side_queue;
	uint32_t mtu;		     /* Largest IP packet. An mbuf holds this and LINK_L2_MAX. */
	_Atomic uint32_t speed_mbps; /* 0 if unknown. */
	bool up;		     /* At the start; report() tells of changes. */
	struct rte_mempool *pools[MAX_ENGINES]; /* Per engine; they may be the same. */

	uint32_t rx_ring; /* Frames that a queue holds before it drops. 0: the sender waits instead.
			   */
	struct flow_table *flows; /* NULL unless the NIC steers UDP flows, and needs to. */

	bool taken; /* By a device. */
};

static inline uint16_t link_rx_queues(const struct fer_link *link)
{
	return link->queues + link->side_queue;
}

static inline uint16_t link_engine_of(const struct fer_link *link, uint16_t rx_queue)
{
	return rx_queue < link->queues ? rx_queue : 0;
}

static inline bool link_knows_rate(const struct fer_link *link)
{
	return !link->nominal_speed &&
	       atomic_load_explicit(&link->speed_mbps, memory_order_relaxed);
}

/* The most that the link can carry. One that cannot tell is taken for a fast one. */
static inline uint32_t link_rate(const struct fer_link *link)
{
	const uint32_t mbps = atomic_load_explicit(&link->speed_mbps, memory_order_relaxed);

	return mbps && !link->nominal_speed ? mbps : 100000;
}

#endif
