/* SPDX-License-Identifier: BSD-3-Clause */
/* RSS, and flow rules on the destination QP where DPDK and the NIC have them. */

#include "steering.h"

#include <rte_flow.h>

#include "base/dpdk_compat.h"

void steering_add_rss(const struct port *port, struct rte_eth_conf *conf)
{
	const uint64_t wanted = RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_UDP | RTE_ETH_RSS_IPV6 |
				RTE_ETH_RSS_NONFRAG_IPV6_UDP;
	uint64_t hashed = wanted & port->info.flow_type_rss_offloads;

	if (port->link.queues > 1 && hashed && !port->quirks->software) {
		conf->rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
		conf->rx_adv_conf.rss_conf.rss_hf = hashed;
	}
}

void steering_remove_rules(const struct port *port)
{
	struct rte_flow_error error;

	rte_flow_flush(port->id, &error);
}

#if DPDK_HAS_BTH_FLOW_ITEM

static bool add_rule(const struct port *port, enum rte_flow_item_type ip, uint16_t engine,
		     unsigned int qpn_shift)
{
	const uint32_t qpn = (uint32_t)engine << qpn_shift;
	const uint32_t bits = UINT32_MAX << qpn_shift;
	const struct rte_flow_item_ib_bth spec = {.hdr.dst_qp = {qpn >> 16, qpn >> 8, qpn}};
	const struct rte_flow_item_ib_bth mask = {.hdr.dst_qp = {bits >> 16, bits >> 8, bits}};
	const struct rte_flow_item pattern[] = {
		{.type = RTE_FLOW_ITEM_TYPE_ETH},
		{.type = ip},
		/* The BTH item implies RoCE's port. */
		{.type = RTE_FLOW_ITEM_TYPE_UDP},
		{.type = RTE_FLOW_ITEM_TYPE_IB_BTH, .spec = &spec, .mask = &mask},
		{.type = RTE_FLOW_ITEM_TYPE_END},
	};
	const struct rte_flow_action_queue queue = {.index = engine};
	const struct rte_flow_action actions[] = {
		{.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &queue},
		{.type = RTE_FLOW_ACTION_TYPE_END},
	};
	const struct rte_flow_attr attributes = {.ingress = 1};
	struct rte_flow_error error;

	return rte_flow_validate(port->id, &attributes, pattern, actions, &error) == 0 &&
	       rte_flow_create(port->id, &attributes, pattern, actions, &error) != NULL;
}

bool steering_add_rules(const struct port *port, unsigned int qpn_shift)
{
	if (port->link.queues == 1 || port->quirks->software)
		return false;
	for (uint16_t engine = 0; engine < port->link.queues; engine++) {
		if (!add_rule(port, RTE_FLOW_ITEM_TYPE_IPV4, engine, qpn_shift) ||
		    !add_rule(port, RTE_FLOW_ITEM_TYPE_IPV6, engine, qpn_shift)) {
			steering_remove_rules(port);
			return false;
		}
	}
	return true;
}

#else

bool steering_add_rules(const struct port *port __rte_unused, unsigned int qpn_shift __rte_unused)
{
	return false;
}

#endif
