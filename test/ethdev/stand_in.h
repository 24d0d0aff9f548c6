/* SPDX-License-Identifier: BSD-3-Clause */
/* A ring port that answers as a NIC's driver does, according to that driver's source. */
#ifndef FERRULE_TEST_ETHDEV_STAND_IN_H
#define FERRULE_TEST_ETHDEV_STAND_IN_H

#include <stdatomic.h>

#include <rte_dev.h>
#include <rte_flow.h>

#include "links.h"

enum {
	STAND_IN_QUEUES = 8,
	STAND_IN_RULES = 32,
};

/* How the driver behaves. All zeros, but for the name, is a NIC with no surprises. */
struct model {
	const char *driver;
	/* The size of its RX buffers, once the queues are set up and then once the MTU is. */
	uint32_t (*buffer)(uint32_t mtu, uint32_t room, bool in_set_mtu);
	uint32_t max_rx_bufsize;
	unsigned int rx_rings;
	const char *interface; /* Setting the MTU changes this kernel interface. */
	bool hides_interface;
	bool sets_mtu_in_configure;
	bool unprivileged;
	bool no_set_mtu; /* And so it carries 1500 bytes. */
	bool set_mtu_needs_queues;
	bool binary_queues;
	bool always_filters_vlans;
	bool refuses_vlan_0;
	bool no_multicast_calls;
	bool one_interrupt;
	bool no_bth;
	bool udp_rules; /* It takes rules on the UDP source port. */
	bool no_ipv6_rules;
	bool no_rules;
	bool no_priorities;
	bool no_rss_rules;
	bool blind_rss_rules; /* It ignores their pattern, and rewrites its RSS table. */
	bool fills_rss_table; /* When it is configured. */
	int full_error;	      /* For a rule too many. */
	uint16_t rss_entries;
	bool no_reset;
	bool no_pause;
	int pfc_error;
	void (*on_start)(void);
	void (*on_stop)(void);
	void (*on_filter)(void);
	void (*on_rule)(void);
};

struct rule {
	struct rte_flow_attr place;
	enum rte_flow_action_type action;
	enum rte_flow_item_type ip;
	uint16_t udp_port, source_port, ether_type;
	uint32_t qpn, qpn_mask, target;
};

/* What a reset wipes. */
struct hardware {
	struct rte_eth_conf conf;
	bool configured, started;
	uint32_t mtu, room, buffer, descriptors;
	struct rte_mempool *pool;
	bool drops[STAND_IN_QUEUES];
	uint32_t groups;
	bool vlans[RTE_ETHER_MAX_VLAN_ID + 1];
	struct rte_eth_fc_conf pause;
	uint8_t pfc;
	struct rule rules[STAND_IN_RULES];
	unsigned int rule_count, rules_destroyed;
	uint16_t rss_table[RTE_ETH_RSS_RETA_SIZE_512];
};

extern struct stand_in {
	struct model model;
	uint16_t port;
	uint16_t peer; /* A plain ring port at the other end. */
	struct hardware hardware;
	struct rte_ether_addr mac;
	int interrupts[STAND_IN_QUEUES];
	atomic_bool interrupt_on[STAND_IN_QUEUES];
	uint64_t queue_offloads[STAND_IN_QUEUES];
	atomic_bool broken;	 /* From its event until its reset. */
	atomic_bool reset_fails; /* As a VF's does while its PF is down. */
	atomic_int starts, resets, bursts_while_broken, resets_on_interrupt_thread;
} stand_in;

void stand_in_add(const struct model *model, uint16_t queues);

/* A teardown, which also removes every port. */
int stand_in_remove(void **state);

/* Calls those who listen to this event of any port, as its driver would. */
void raise_event(uint16_t port, enum rte_eth_event_type event);

/* What the PCI bus calls when VFIO asks for a device back. Its header may mark it as internal. */
void ask_for_device(const char *name,
		    enum rte_dev_event_type event) __asm__("rte_dev_event_callback_process");

/* The hardware forgets everything, and the driver announces a reset. */
void stand_in_break(void);

/* Whether a frame of `length` bytes would arrive, in one mbuf. `vlan` is -1 for no tag. */
bool stand_in_takes(uint32_t length, int vlan);

uint32_t mtu_of(const char *interface);
bool is_readable(int fd);

#define AWAIT(condition)                                                    \
	do {                                                                \
		for (int naps_ = 0; naps_ < 60000 && !(condition); naps_++) \
			usleep(1000);                                       \
		assert_true(condition);                                     \
	} while (0)

#endif
