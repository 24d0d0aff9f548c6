/* SPDX-License-Identifier: BSD-3-Clause */
/* The rules that leave a side queue only what is not RoCE. */

#include "side_queue.h"

#include <netinet/icmp6.h>

#include "steering.h"

bool side_queue_fits(const struct owned *owned)
{
	const struct port *port = &owned->port;
	const struct quirks *quirks = port->quirks;
	const unsigned int total = port->link.queues + 1U;

	/* A bond's members come and go, and would each need the rules. */
	return owned->opts.isolate_roce && !quirks->software && !quirks->bond &&
	       !quirks->one_queue && total <= MAX_ENGINES && total <= port->info.max_rx_queues &&
	       total <= port->info.max_tx_queues &&
	       (!quirks->binary_queues || rte_is_power_of_2(total)) &&
	       rte_flow_flush(port->id, &(struct rte_flow_error){0}) != -ENOSYS;
}

void side_queue_place(struct port *port, bool wanted)
{
	port->link.side_queue = wanted;
	for (uint16_t i = 0; i < port->link.queues; i++) {
		port->rx_queues[i] = i + wanted;
		port->tx_queues[i] = i;
	}
	if (wanted)
		port->rx_queues[port->link.queues] = 0;
}

/* Without them, a flood would in time cost a peer our MAC address. Broadcasts can be the flood. */
static void keep_neighbours(const struct port *port)
{
	static const uint8_t kinds[] = {ND_NEIGHBOR_SOLICIT, ND_NEIGHBOR_ADVERT};
	const struct rte_flow_attr place = {.ingress = 1};
	const struct rte_flow_action_queue first = {.index = port->rx_queues[0]};
	struct rte_flow_item_eth ours = {.hdr.ether_type = RTE_BE16(RTE_ETHER_TYPE_ARP)};
	struct rte_flow_item_eth mask = {.hdr.ether_type = UINT16_MAX};
	struct rte_flow_item pattern[4] = {{RTE_FLOW_ITEM_TYPE_ETH, &ours, .mask = &mask}};

	rte_eth_macaddr_get(port->id, &ours.hdr.dst_addr);
	memset(&mask.hdr.dst_addr, 0xff, sizeof(mask.hdr.dst_addr));
	steering_add_rule(port, &place, pattern, RTE_FLOW_ACTION_TYPE_QUEUE, &first);

	ours.hdr.ether_type = mask.hdr.ether_type = 0;
	pattern[1].type = RTE_FLOW_ITEM_TYPE_IPV6;
	for (size_t i = 0; i < RTE_DIM(kinds); i++) {
		const struct rte_flow_item_icmp6 kind = {.type = kinds[i]};
		const struct rte_flow_item_icmp6 only_type = {.type = UINT8_MAX};

		pattern[2] =
			(struct rte_flow_item){RTE_FLOW_ITEM_TYPE_ICMP6, &kind, .mask = &only_type};
		steering_add_rule(port, &place, pattern, RTE_FLOW_ACTION_TYPE_QUEUE, &first);
	}
}

bool side_queue_add_rules(const struct owned *owned)
{
	const struct port *port = &owned->port;

	/* The table comes last, as a NIC that refuses the rule goes on to use it. */
	if (!(owned->has_rules || steering_spread_roce(port, RTE_FLOW_ITEM_TYPE_IPV4)) ||
	    !steering_rest_to_first(port)) {
		steering_remove_rules(port);
		return false;
	}
	/* What these fail to match still arrives, by the side queue. */
	if (!owned->has_rules)
		steering_spread_roce(port, RTE_FLOW_ITEM_TYPE_IPV6);
	keep_neighbours(port);
	return true;
}
