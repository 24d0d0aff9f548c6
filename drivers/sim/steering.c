/* SPDX-License-Identifier: BSD-3-Clause */
/* Which queue of a simulated NIC gets a frame. */
#include <stdlib.h>

#include "sim/network.h"
#include "wire/packet.h"

static void *add_rule(void *arg, const struct flow *flow, uint16_t queue)
{
	struct node *node = arg;

	for (struct flow_rule *rule = node->rules; rule != node->rules + node->opts.flow_rules;
	     rule++) {
		if (!rule->queue) {
			*rule = (struct flow_rule){*flow, &node->queues[queue]};
			return rule;
		}
	}
	return NULL;
}

static void remove_rule(void *arg __rte_unused, void *rule)
{
	((struct flow_rule *)rule)->queue = NULL;
}

bool nic_open_flows(struct node *node)
{
	static const struct flow_ops ops = {add_rule, remove_rule};

	if (!node->opts.flow_rules || node->link.queues == 1)
		return true;
	node->rules = calloc(node->opts.flow_rules, sizeof(*node->rules));
	if (node->rules)
		node->link.flows = flow_table_create(
			&(struct flow_table_opts){&ops, node, node->link.queues, SIM_FLOW_RULES});
	if (!node->link.flows)
		nic_close_flows(node);
	return node->link.flows != NULL;
}

void nic_close_flows(struct node *node)
{
	flow_table_destroy(node->link.flows);
	free(node->rules);
	node->link.flows = NULL;
	node->rules = NULL;
}

void nic_serve_flows(struct node *node)
{
	if (!node->link.flows || node->sim->now < node->serve_flows_at)
		return;
	flow_table_serve(node->link.flows, node->sim->now);
	node->serve_flows_at = node->sim->now + FLOW_SERVE_INTERVAL;
}

/* Without a rule, as with RSS, a connection stays on a queue that the receiver does not choose. */
struct nic_queue *nic_steer(struct node *node, const struct frame *frame)
{
	struct packet packet;

	if (link_rx_queues(&node->link) == 1 || node->opts.rules_miss)
		return &node->queues[link_rx_queues(&node->link) - 1];

	const enum parse_result result = packet_parse(&packet, frame->bytes, frame->length, true);

	if (result != PARSE_OK)
		return &node->queues[node->link.side_queue && result == PARSE_NOT_ROCE
					     ? node->link.queues
					     : 0];

	const struct flow flow = flow_of(&packet, 0);

	for (uint32_t i = 0; node->rules && i < node->opts.flow_rules; i++) {
		const struct flow_rule *rule = &node->rules[i];

		if (rule->queue && rule->flow.udp_port == flow.udp_port &&
		    memcmp(&rule->flow, &flow, sizeof(flow)) == 0)
			return rule->queue;
	}
	return &node->queues[flow.udp_port % node->link.queues];
}
