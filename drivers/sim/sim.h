/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Devices that run the real stack on a simulated switch, in virtual time. One seed and one sequence
 * of calls replay one run exactly. A simulation belongs to one thread. Errors are as in the API.
 */
#ifndef FERRULE_SIM_SIM_H
#define FERRULE_SIM_SIM_H

#include <ferrule/ferrule.h>

#define SIM_US UINT64_C(1000)
#define SIM_MS (1000 * SIM_US)
#define SIM_S (1000 * SIM_MS)
#define SIM_FOREVER UINT64_MAX

struct sim;

/* What the switch does to frames, in either direction. Chances run from 0 to 1. */
struct sim_faults {
	double loss;
	double duplicate;
	double corrupt; /* One bit flips past the Ethernet header, as in a switch's memory. */
	double reorder; /* Held back for up to `reorder_ns`. */
	uint64_t reorder_ns;
	uint32_t max_frame; /* Longer frames vanish. 0: none do. */
};

struct sim_opts {
	uint64_t seed;		/* Default 1. */
	uint32_t rate_mbps;	/* Of each link, preamble, gap and FCS included. Default 100,000. */
	uint32_t round_trip_ns; /* Propagation between two nodes and back. Default 10,000. */
	uint32_t buffer_bytes;	/* At each of the switch's outputs. Default 1 MiB. */
	/* The chance of an ECN mark rises from 0 to 1 between these queue lengths. */
	uint32_t ecn_min_bytes; /* Default 100 KiB. UINT32_MAX: the switch never marks. */
	uint32_t ecn_max_bytes; /* Default 400 KiB. */
	uint32_t poll_ns;	/* The time that a round of polls takes; at least 1. Default 250. */
	struct sim_faults faults; /* Default none. */
};

#define SIM_FLOW_RULES 1024 /* Of a usual NIC. */

struct sim_node_opts {
	uint32_t engines;      /* Default 1. */
	uint32_t queues;       /* Frames are spread by UDP source port. Default 1. */
	uint32_t mtu;	       /* Largest IP packet. Default 4200. */
	uint32_t tx_ring;      /* Frames that each queue holds for the wire. Default 512. */
	uint32_t rx_ring;      /* Frames that each queue holds for its engine. Default 1024. */
	uint32_t rate_mbps;    /* Default 0: the simulation's. */
	uint32_t rx_mbps;      /* How fast its engines get through frames. Default 0: at once. */
	bool hides_backlog;    /* The NIC cannot tell how full an RX ring is. */
	bool checks_icrc;      /* It does so as it copies frames in, like memif. */
	bool side_queue;       /* What is not RoCE has an RX ring of its own. */
	bool rules_miss;       /* RoCE comes by that ring too. */
	uint32_t flow_rules;   /* How many UDP flows the NIC can steer. Default 0. */
	uint32_t dma_key_mode; /* As in struct fer_dev_opts, like the next five. */
	uint32_t ecn;
	uint32_t rx_burst;
	uint32_t hold_kib;
	uint32_t cnp_dscp;
	uint8_t dscp_priority[64];
	bool addresses; /* Default true: node n has sim_ip(n)/16 and sim_ip6(n)/64. */
};

struct sim_stats {
	uint64_t sent;	     /* Frames that nodes transmitted. */
	uint64_t delivered;  /* Frames that reached an RX ring. */
	uint64_t lost;	     /* To `loss`, `max_frame`, a partition, a dead link or the hook. */
	uint64_t overflowed; /* A switch buffer or an RX ring was full. */
	uint64_t marked;
	uint64_t duplicated;
	uint64_t corrupted;
	uint64_t reordered;
	uint64_t peak_queue_bytes;
	uint64_t leaked_mbufs; /* Missing from their pools when devices closed. */
	uint64_t digest;       /* Of every frame sent: its time, its sender and its bytes. */
};

/* Starts an EAL with one lcore and that much ordinary memory, or exits. For tests. */
void sim_eal_init(unsigned int megabytes);

void sim_opts_init(struct sim_opts *opts);
void sim_node_opts_init(struct sim_node_opts *opts);

/* NULL options mean the defaults. */
int sim_create(const struct sim_opts *opts, struct sim **created);

/* Close the devices first. */
void sim_destroy(struct sim *sim);

/*
 * Opens a device on a new port of the switch. Close it with fer_dev_close(). It takes 2.5 MB of
 * DPDK's memory for one engine, or about 2.5 MB * engines * (engines + 1) for more.
 * @return the node's number, counted from 0.
 */
int sim_add_node(struct sim *sim, const struct sim_node_opts *opts, struct fer_dev **dev);

struct fer_ip sim_ip(unsigned int node);  /* 10.0.0.1 for node 0. */
struct fer_ip sim_ip6(unsigned int node); /* fd00::1 for node 0. */
void sim_mac(unsigned int node, uint8_t mac[6]);

/* Virtual nanoseconds since the start. */
uint64_t sim_now(const struct sim *sim);

/*
 * Polls every engine once and moves the clock: by `poll_ns` if any had work, otherwise to the next
 * frame or timer, but not past `deadline`. Post and reap between steps.
 * @return false once the deadline is reached, or with SIM_FOREVER, once nothing more can happen.
 */
bool sim_step(struct sim *sim, uint64_t deadline);

/* Steps for so long. */
void sim_run(struct sim *sim, uint64_t duration_ns);

/* Steps until no engine has work and no frame is on its way. Timers may still be pending. */
void sim_settle(struct sim *sim);

void sim_set_faults(struct sim *sim, const struct sim_faults *faults);

/* Frames pass only between nodes on the same side. All start on side 0. */
void sim_set_side(struct sim *sim, unsigned int node, unsigned int side);

/* Pulls or restores the cable, which the device hears of. */
void sim_set_carrier(struct sim *sim, unsigned int node, bool up);

/* Tells the device that its port was reset. */
void sim_reset_port(struct sim *sim, unsigned int node);

/* While stalled, the node's TX rings take nothing. */
void sim_stall_tx(struct sim *sim, unsigned int node, bool stalled);

/* While paused, the node's engines are not polled, as when its process is descheduled. */
void sim_pause(struct sim *sim, unsigned int node, bool paused);

/* The pool of the node's mbufs. */
struct rte_mempool *sim_pool(struct sim *sim, unsigned int node);

/*
 * Sees each Ethernet frame as a node transmits it, may change its bytes, and returns false to drop
 * it. It runs inside a poll, where it may call sim_inject() but no control call.
 */
typedef bool sim_hook_fn(void *arg, unsigned int from, uint8_t *frame, uint32_t length);

/* NULL removes the hook. */
void sim_set_hook(struct sim *sim, sim_hook_fn *hook, void *arg);

/* Has a copy of a frame arrive at a node after `delay_ns`, past the switch and its faults. */
void sim_inject(struct sim *sim, unsigned int to, const void *frame, uint32_t length,
		uint64_t delay_ns);

const struct sim_stats *sim_stats(const struct sim *sim);

#endif
