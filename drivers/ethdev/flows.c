/* SPDX-License-Identifier: BSD-3-Clause */
/* What a flow table's rules are in DPDK. */

#include "flows.h"

#include <poll.h>

#include <rte_errno.h>
#include <rte_flow.h>

#include "base/error.h"
#include "link/flow_table.h"
#include "steering.h"

enum {
	MOST_RULES = 1024,
	IDLE_INTERVAL_MS = 100,
};

/* With `rule` NULL, only asks whether the NIC would take it. */
static bool offer_rule(const struct port *port, const struct flow *flow, uint16_t index,
		       struct rte_flow **rule)
{
	const bool ipv4 = fer_ip_is_v4(&flow->source);
	const struct rte_flow_item_udp udp = {
		.hdr = {rte_cpu_to_be_16(flow->udp_port), RTE_BE16(ROCE_PORT)}};
	struct rte_flow_item_ipv4 v4 = {0};
	struct rte_flow_item_ipv6 v6 = {0};

	memcpy(&v4.hdr.src_addr, flow->source.bytes + 12, sizeof(v4.hdr.src_addr));
	memcpy(&v4.hdr.dst_addr, flow->destination.bytes + 12, sizeof(v4.hdr.dst_addr));
	memcpy(&v6.hdr.src_addr, flow->source.bytes, sizeof(v6.hdr.src_addr));
	memcpy(&v6.hdr.dst_addr, flow->destination.bytes, sizeof(v6.hdr.dst_addr));

	/* The default masks are the addresses and the ports, but Intel's drivers want them given.
	 */
	const struct rte_flow_item pattern[] = {
		{.type = RTE_FLOW_ITEM_TYPE_ETH},
		ipv4 ? (struct rte_flow_item){RTE_FLOW_ITEM_TYPE_IPV4, &v4,
					      .mask = &rte_flow_item_ipv4_mask}
		     : (struct rte_flow_item){RTE_FLOW_ITEM_TYPE_IPV6, &v6,
					      .mask = &rte_flow_item_ipv6_mask},
		{RTE_FLOW_ITEM_TYPE_UDP, &udp, .mask = &rte_flow_item_udp_mask},
		{.type = RTE_FLOW_ITEM_TYPE_END},
	};
	const struct rte_flow_action_queue queue = {.index = port->rx_queues[index]};
	const struct rte_flow_action actions[] = {
		{.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &queue},
		{.type = RTE_FLOW_ACTION_TYPE_END},
	};
	const struct rte_flow_attr attributes = {.ingress = 1};
	struct rte_flow_error error;

	if (!rule)
		return rte_flow_validate(port->id, &attributes, pattern, actions, &error) == 0;
	*rule = rte_flow_create(port->id, &attributes, pattern, actions, &error);
	return *rule != NULL;
}

static void *add_rule(void *port, const struct flow *flow, uint16_t queue)
{
	struct rte_flow *rule;

	return offer_rule(port, flow, queue, &rule) ? rule : NULL;
}

static void remove_rule(void *arg, void *rule)
{
	const struct port *port = arg;
	struct rte_flow_error error;

	rte_flow_destroy(port->id, rule, &error);
}

/* Drivers differ in the error for a full table, but then find nothing wrong with the rule. */
static bool was_full(void *port, const struct flow *flow, uint16_t queue)
{
	return rte_errno == ENOSPC || rte_errno == ENOMEM || offer_rule(port, flow, queue, NULL);
}

static bool takes_rules(const struct port *port)
{
	struct flow sample = {.udp_port = FIRST_UDP_PORT};

	fer_ip_parse("192.0.2.1", &sample.source);
	fer_ip_parse("192.0.2.2", &sample.destination);
	return offer_rule(port, &sample, 1, NULL);
}

/* The next flow that needs the entry overwrites it, so there is no rule to remove. */
static void *set_rss_entry(void *arg, const struct flow *flow, uint16_t queue)
{
	const struct port *port = arg;
	const uint32_t entry = flow->hash % port->info.reta_size;
	struct rte_eth_rss_reta_entry64 groups[MOST_RSS_GROUPS] = {0};
	struct rte_eth_rss_reta_entry64 *group = &groups[entry / RTE_ETH_RETA_GROUP_SIZE];

	group->mask = RTE_BIT64(entry % RTE_ETH_RETA_GROUP_SIZE);
	group->reta[entry % RTE_ETH_RETA_GROUP_SIZE] = port->rx_queues[queue];
	if (flow->hash)
		rte_eth_dev_rss_reta_update(port->id, groups, port->info.reta_size);
	return NULL;
}

/* Not on the interrupt thread, which some drivers need in order to finish a rule. */
static uint32_t serve(void *arg)
{
	struct owned *owned = arg;
	struct port *port = &owned->port;
	struct pollfd stop = {owned->flow_thread.stop_fd, POLLIN};
	bool busy = false;

	while (poll(&stop, 1, busy ? FLOW_SERVE_INTERVAL / MILLISECONDS : IDLE_INTERVAL_MS) != 1) {
		if (!port_enter(port))
			continue;
		busy = flow_table_serve(port->link.flows, port_now(&port->link));
		port_leave(port);
	}
	return 0;
}

void flows_start(struct owned *owned)
{
	static const struct flow_ops by_rule = {add_rule, remove_rule, was_full};
	static const struct flow_ops by_entry = {set_rss_entry};
	struct port *port = &owned->port;
	struct flow_table_opts opts = {&by_rule, port, port->link.queues, MOST_RULES};

	if (!owned->opts.steer_flows)
		return;
	/* A bond's members come and go, and would each need the rules. */
	if (owned->has_rules || port->link.queues == 1 || port->quirks->software ||
	    port->quirks->bond)
		return;
	if (!takes_rules(port)) {
		if (!steering_has_rss_table(port) || !steering_gives_hash(port) ||
		    port->link.side_queue)
			return;
		opts.ops = &by_entry;
		opts.rules = port->info.reta_size;
		opts.by_hash = true;
	}
	port->link.flows = flow_table_create(&opts);
	if (port->link.flows &&
	    control_thread_start(&owned->flow_thread, "ferrule-flows", serve, owned) != 0) {
		LOG(WARNING, "%s; connections will not be steered", fer_last_error());
		flows_free(owned);
	}
}

void flows_stop(struct owned *owned)
{
	control_thread_stop(&owned->flow_thread);
}

void flows_free(struct owned *owned)
{
	flow_table_destroy(owned->port.link.flows);
	owned->port.link.flows = NULL;
}

void flows_remove(struct owned *owned)
{
	struct flow_table *flows = owned->port.link.flows;

	if (owned->has_rules || flows || owned->port.link.side_queue)
		steering_remove_rules(&owned->port);
	if (flows)
		flow_table_forget(flows);
	owned->has_rules = false;
}
