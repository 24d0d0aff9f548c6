/* SPDX-License-Identifier: BSD-3-Clause */
/* Which frames a port that Ferrule owns lets in. */
#ifndef FERRULE_ETHDEV_FILTER_H
#define FERRULE_ETHDEV_FILTER_H

#include "port.h"

enum {
	FILTER_GROUPS = 32
};

struct filter {
	struct rte_ether_addr groups[FILTER_GROUPS];
	unsigned int joins[FILTER_GROUPS];
	unsigned int count;
	/* What we turned on, and so turn off. Either makes the list needless. */
	bool all_multicast;
	bool promiscuous;
};

int filter_take_all(struct filter *filter, const struct port *port);

/* Falls back from a list to all multicast, and from there to promiscuous mode. */
int filter_join(struct filter *filter, const struct port *port, const struct rte_ether_addr *mac);
void filter_leave(struct filter *filter, const struct port *port, const struct rte_ether_addr *mac);

/* Undoes all of the above. */
void filter_clear(struct filter *filter, const struct port *port);

/* Whether tagged frames need the VLAN filter offload, and then an entry each. */
bool filter_needs_vlans(const struct port *port);
int filter_admit_vlan(const struct port *port, uint16_t vlan);

#endif
