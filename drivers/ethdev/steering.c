/* SPDX-License-Identifier: BSD-3-Clause */
/* RSS, and flow rules on the destination QP where DPDK and the NIC have them. */

#include "steering.h"

#include "base/dpdk_compat.h"
#include "wire/headers.h"

static uint64_t hashed_fields(const struct port *port)
{
	const uint64_t wanted = RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_UDP | RTE_ETH_RSS_IPV6 |
				RTE_ETH_RSS_NONFRAG_IPV6_UDP;

	return wanted & port->info.flow_type_rss_offloads;
}

bool steering_has_rss_table(const struct port *port)
{
	return port->info.reta_size &&
	       port->info.reta_size <= MOST_RSS_GROUPS * RTE_ETH_RETA_GROUP_SIZE &&
	       !port->quirks->fixed_rss;
}

/* Beside a side queue, only rules spread frames. Intel's NICs hash for them only with RSS on. */
static bool uses_rss(const struct port *port)
{
	return port->link.queues > 1 && hashed_fields(port) && !port->quirks->software &&
	       (!port->link.side_queue || steering_has_rss_table(port));
}

bool steering_rest_to_first(const struct port *port)
{
	struct rte_eth_rss_reta_entry64 groups[MOST_RSS_GROUPS] = {0};

	for (size_t i = 0; i < RTE_DIM(groups); i++)
		groups[i].mask = UINT64_MAX;
	if (!uses_rss(port))
		return true;
	/* ixgbe and igb ignore an RSS rule's pattern, and write its queues into this very table. */
	if (rte_eth_dev_rss_reta_query(port->id, groups, port->info.reta_size) != 0 ||
	    groups[0].reta[0] != 0)
		return false;
	for (size_t i = 0; i < RTE_DIM(groups); i++)
		memset(groups[i].reta, 0, sizeof(groups[i].reta));
	return rte_eth_dev_rss_reta_update(port->id, groups, port->info.reta_size) == 0;
}

void steering_add_rss(const struct port *port, struct rte_eth_conf *conf)
{
	if (uses_rss(port)) {
		conf->rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
		conf->rx_adv_conf.rss_conf.rss_hf = hashed_fields(port);
		conf->rxmode.offloads |= port->info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_RSS_HASH;
	}
}

bool steering_gives_hash(const struct port *port)
{
	return hashed_fields(port) && port->info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_RSS_HASH;
}

void steering_remove_rules(const struct port *port)
{
	struct rte_flow_error error;

	rte_flow_flush(port->id, &error);
}

bool steering_add_rule(const struct port *port, const struct rte_flow_attr *place,
		       const struct rte_flow_item *pattern, enum rte_flow_action_type action,
		       const void *conf)
{
	const struct rte_flow_action actions[] = {{action, conf}, {RTE_FLOW_ACTION_TYPE_END}};
	struct rte_flow_error error;

	return rte_flow_validate(port->id, place, pattern, actions, &error) == 0 &&
	       rte_flow_create(port->id, place, pattern, actions, &error) != NULL;
}

static bool add_roce_rule(const struct port *port, const struct rte_flow_attr *place,
			  enum rte_flow_item_type ip, enum rte_flow_action_type action,
			  const void *conf)
{
	const struct rte_flow_item_udp spec = {.hdr.dst_port = RTE_BE16(ROCE_PORT)};
	const struct rte_flow_item_udp mask = {.hdr.dst_port = UINT16_MAX};
	const struct rte_flow_item pattern[] = {
		{.type = RTE_FLOW_ITEM_TYPE_ETH},
		{.type = ip},
		{.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &spec, .mask = &mask},
		{.type = RTE_FLOW_ITEM_TYPE_END},
	};

	return steering_add_rule(port, place, pattern, action, conf);
}

static struct rte_flow_action_rss over_engines(const struct port *port)
{
	return (struct rte_flow_action_rss){.types = hashed_fields(port),
					    .queue_num = port->link.queues,
					    .queue = port->rx_queues};
}

bool steering_spread_roce(const struct port *port, enum rte_flow_item_type ip)
{
	const struct rte_flow_action_rss rss = over_engines(port);
	const struct rte_flow_action_queue queue = {.index = port->rx_queues[0]};

	/* Below the rules of single connections, if the NIC has priorities. */
	for (int priority = 1; priority >= 0; priority--) {
		const struct rte_flow_attr place = {.priority = priority, .ingress = 1};

		if (port->link.queues == 1
			    ? add_roce_rule(port, &place, ip, RTE_FLOW_ACTION_TYPE_QUEUE, &queue)
			    : add_roce_rule(port, &place, ip, RTE_FLOW_ACTION_TYPE_RSS, &rss))
			return true;
	}
	return false;
}

#if DPDK_HAS_BTH_FLOW_ITEM

/* mlx5, the one driver that matches a BTH, does so only outside the root group. */
static const struct rte_flow_attr root = {.ingress = 1};
static const struct rte_flow_attr by_qpn = {.group = 1, .ingress = 1};
static const struct rte_flow_attr the_rest = {.group = 1, .priority = 1, .ingress = 1};

static bool add_engine(const struct port *port, enum rte_flow_item_type ip, uint16_t engine,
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

	return steering_add_rule(port, &by_qpn, pattern, RTE_FLOW_ACTION_TYPE_QUEUE,
				 &(struct rte_flow_action_queue){.index = port->rx_queues[engine]});
}

/* For engines with no queue. A frame that matches no rule of the group would be lost. */
static bool add_the_rest(const struct port *port)
{
	const struct rte_flow_item pattern[] = {{.type = RTE_FLOW_ITEM_TYPE_ETH},
						{.type = RTE_FLOW_ITEM_TYPE_END}};
	const struct rte_flow_action_rss rss = over_engines(port);

	return steering_add_rule(port, &the_rest, pattern, RTE_FLOW_ACTION_TYPE_RSS, &rss);
}

static bool add_jump(const struct port *port, enum rte_flow_item_type ip)
{
	return add_roce_rule(port, &root, ip, RTE_FLOW_ACTION_TYPE_JUMP,
			     &(struct rte_flow_action_jump){.group = by_qpn.group});
}

bool steering_add_rules(const struct port *port, unsigned int qpn_shift)
{
	bool added = true;

	if (port->link.queues == 1 || port->quirks->software)
		return false;
	for (uint16_t engine = 0; engine < port->link.queues && added; engine++)
		added = add_engine(port, RTE_FLOW_ITEM_TYPE_IPV4, engine, qpn_shift) &&
			add_engine(port, RTE_FLOW_ITEM_TYPE_IPV6, engine, qpn_shift);
	/* The jumps come last, so that no frame finds the group half filled. */
	added = added && add_the_rest(port) && add_jump(port, RTE_FLOW_ITEM_TYPE_IPV4) &&
		add_jump(port, RTE_FLOW_ITEM_TYPE_IPV6);
	if (!added)
		steering_remove_rules(port);
	return added;
}

#else

bool steering_add_rules(const struct port *port __rte_unused, unsigned int qpn_shift __rte_unused)
{
	return false;
}

#endif
