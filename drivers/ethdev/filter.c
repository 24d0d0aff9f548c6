/* SPDX-License-Identifier: BSD-3-Clause */
/* Multicast and VLAN filters, with the fall-backs that ports without them need. */

#include "filter.h"

#include "base/error.h"

static bool is_open(const struct filter *filter, const struct port *port)
{
	return port->quirks->unfiltered || filter->all_multicast ||
	       rte_eth_promiscuous_get(port->id) == 1;
}

static int program(struct filter *filter, const struct port *port)
{
	return rte_eth_dev_set_mc_addr_list(port->id, filter->count ? filter->groups : NULL,
					    filter->count);
}

static unsigned int find(const struct filter *filter, const struct rte_ether_addr *mac)
{
	unsigned int i = 0;

	while (i < filter->count && !rte_is_same_ether_addr(&filter->groups[i], mac))
		i++;
	return i;
}

int filter_take_all(struct filter *filter, const struct port *port)
{
	if (port->quirks->unfiltered || rte_eth_promiscuous_get(port->id) == 1)
		return 0;

	int err = rte_eth_promiscuous_enable(port->id);

	if (err)
		return port_refuse(port, err, "turn on promiscuous mode",
				   "a virtual function has to be trusted for that");
	filter->promiscuous = true;
	return 0;
}

int filter_join(struct filter *filter, const struct port *port, const struct rte_ether_addr *mac)
{
	unsigned int i = find(filter, mac);

	if (i < filter->count) {
		filter->joins[i]++;
		return 0;
	}
	if (is_open(filter, port))
		return 0;
	if (i < FILTER_GROUPS) {
		filter->groups[i] = *mac;
		filter->joins[i] = 1;
		filter->count++;
		if (program(filter, port) == 0)
			return 0;
		/* A driver may have dropped the old list before it refused the new one. */
		filter->count--;
		program(filter, port);
	}
	filter->all_multicast = rte_eth_allmulticast_enable(port->id) == 0;
	if (filter->all_multicast || filter_take_all(filter, port) == 0)
		return 0;
	return refuse(
		ENOTSUP,
		"%s (%s) takes no multicast filter and no promiscuous mode, one of which IPv6 "
		"neighbour discovery needs",
		port->link.name, port->link.driver);
}

void filter_leave(struct filter *filter, const struct port *port, const struct rte_ether_addr *mac)
{
	unsigned int i = find(filter, mac);

	if (i == filter->count || --filter->joins[i] > 0)
		return;
	filter->count--;
	filter->groups[i] = filter->groups[filter->count];
	filter->joins[i] = filter->joins[filter->count];
	program(filter, port);
}

void filter_clear(struct filter *filter, const struct port *port)
{
	if (filter->count)
		rte_eth_dev_set_mc_addr_list(port->id, NULL, 0);
	if (filter->all_multicast)
		rte_eth_allmulticast_disable(port->id);
	if (filter->promiscuous)
		rte_eth_promiscuous_disable(port->id);
	*filter = (struct filter){0};
}

bool filter_needs_vlans(const struct port *port)
{
	return port->quirks->filters_vlans &&
	       (port->info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_VLAN_FILTER);
}

int filter_admit_vlan(const struct port *port, uint16_t vlan)
{
	int err = filter_needs_vlans(port) ? rte_eth_dev_vlan_filter(port->id, vlan, 1) : 0;

	return err ? port_refuse(port, err, "add a VLAN to its filter", NULL) : 0;
}
