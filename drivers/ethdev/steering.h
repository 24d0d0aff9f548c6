/* SPDX-License-Identifier: BSD-3-Clause */
/* Getting frames to the queue of the engine that owns their QP. Engines hand over the rest. */
#ifndef FERRULE_ETHDEV_STEERING_H
#define FERRULE_ETHDEV_STEERING_H

#include <rte_flow.h>

#include "port.h"

enum {
	MOST_RSS_GROUPS = RTE_ETH_RSS_RETA_SIZE_512 * 4 / RTE_ETH_RETA_GROUP_SIZE /* As on ice. */
};

/* Spreads connections over the queues by hash, if the port can. */
void steering_add_rss(const struct port *port, struct rte_eth_conf *conf);

/* Whether frames then carry their hash. */
bool steering_gives_hash(const struct port *port);

/* Whether its redirection table can be changed under traffic. */
bool steering_has_rss_table(const struct port *port);

/* These are for a started port, and return whether it obeyed. */
bool steering_add_rule(const struct port *port, const struct rte_flow_attr *place,
		       const struct rte_flow_item *pattern, enum rte_flow_action_type action,
		       const void *conf);
/* Sends RoCE over that IP version to the engines' queues. */
bool steering_spread_roce(const struct port *port, enum rte_flow_item_type ip);
/* Sends what no rule takes to the port's queue 0. */
bool steering_rest_to_first(const struct port *port);

/* Adds a rule per engine to a started port. Returns false, leaving none, if it cannot. */
bool steering_add_rules(const struct port *port, unsigned int qpn_shift);

void steering_remove_rules(const struct port *port);

#endif
