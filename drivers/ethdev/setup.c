/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One order suits every driver: configure, set up the queues, set the MTU, start; and only then
 * filters, flow rules and flow control, which starting resets on some.
 */

#include "setup.h"

#include <string.h>

#include "base/error.h"
#include "bond.h"
#include "flows.h"
#include "interface.h"
#include "pause.h"
#include "pools.h"
#include "rx_interrupts.h"
#include "side_queue.h"
#include "steering.h"
#include "timers.h"

enum {
	/* Vector RX paths and default free thresholds need some room. */
	FEWEST_DESCRIPTORS = 2 * LINK_BURST,
	MOST_DRAINED_BURSTS = 1 << 16,
};

int setup_find_nics(struct port *port)
{
	port->nic_count = 0;
	if (port->quirks->bond)
		return bond_gather(port);
	if (!nic_describe(&port->nics[0], port->id, false))
		return port_refuse(port, -ENODEV, "describe itself", NULL);
	port->nic_count = 1;
	return 0;
}

static int choose_queues(struct owned *owned, unsigned int engines)
{
	struct port *port = &owned->port;
	unsigned int offered = RTE_MIN(port->info.max_rx_queues, port->info.max_tx_queues);

	if (port->quirks->one_queue)
		offered = 1;
	if (offered == 0)
		return refuse(ENOTSUP, "%s (%s) cannot both receive and transmit", port->link.name,
			      port->link.driver);
	if (port->quirks->every_queue && offered > engines)
		return refuse(EINVAL,
			      "%s spreads frames over %u queues, but only %u would be polled; open "
			      "more engines, or give the port fewer queues",
			      port->link.name, offered, engines);
	port->link.queues = RTE_MIN(offered, engines);
	if (port->quirks->binary_queues)
		port->link.queues = rte_align32prevpow2(port->link.queues);
	side_queue_place(port, side_queue_fits(owned));
	return 0;
}

static int configure(const struct owned *owned)
{
	const struct port *port = &owned->port;
	const struct rte_eth_dev_info *info = &port->info;
	struct rte_eth_conf conf = {
		.rxmode.mtu = owned->port_mtu,
		.intr_conf.lsc =
			(*info->dev_flags & RTE_ETH_DEV_INTR_LSC) && !port->quirks->no_interrupts,
		.intr_conf.rmv = !!(*info->dev_flags & RTE_ETH_DEV_INTR_RMV),
		.intr_conf.rxq = owned->rx_interrupts,
	};

	if (port->quirks->fixed_mtu)
		conf.rxmode.mtu = RTE_MIN(port->link.mtu, (uint32_t)RTE_ETHER_MTU);
	/*
	 * RoCE has no UDP checksum, and a TX offload would cost the vector path for the sake of an
	 * IP checksum that is prebuilt.
	 */
	if (!port->quirks->software) {
		conf.rxmode.offloads = info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_IPV4_CKSUM;
		if (pools_are_one(&port->link))
			conf.txmode.offloads =
				info->tx_offload_capa & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
	}
	if (filter_needs_vlans(port))
		conf.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
	steering_add_rss(port, &conf);

	/* Some drivers want as many TX queues, though the side queue's stays idle. */
	const uint16_t pairs = link_rx_queues(&port->link);
	int err = rte_eth_dev_configure(port->id, pairs, pairs, &conf);

	if (err == -EBUSY)
		return port_refuse(port, err, "be configured",
				   "stop it first, or lend its queues with fer_link_open_queues()");
	/* mlx5 sets its interface's MTU here already. */
	return err ? port_refuse(port, err, "be configured",
				 port->quirks->kernel_mtu ? port->quirks->mtu_remedy : NULL)
		   : 0;
}

static int set_up_queues(const struct owned *owned)
{
	const struct port *port = &owned->port;

	for (uint16_t i = 0; i < link_rx_queues(&port->link); i++) {
		const uint16_t engine = link_engine_of(&port->link, i);
		const int socket = owned->sockets[engine];
		struct rte_eth_rxconf conf = port->info.default_rxconf;

		/* Else a full side queue would hold up the others, on ixgbe and igb. */
		conf.rx_drop_en |= i == port->link.queues;

		int err =
			rte_eth_rx_queue_setup(port->id, port->rx_queues[i], owned->rx_descriptors,
					       socket, &conf, port->link.pools[engine]);

		if (err)
			return port_refuse(port, err, "set up an RX queue", NULL);
		err = rte_eth_tx_queue_setup(port->id, i, owned->tx_descriptors, socket, NULL);
		if (err)
			return port_refuse(port, err, "set up a TX queue", NULL);
	}
	return 0;
}

/*
 * Some drivers program the hardware only here; others have no such call and need none. It follows
 * the queues, as netvsc uses them.
 */
static int set_mtu(const struct owned *owned)
{
	const struct port *port = &owned->port;
	const struct quirks *quirks = port->quirks;

	/* A bond sets its members' as it starts them. */
	if (quirks->fixed_mtu || quirks->bond ||
	    interface_mtu(port->nics[0].interface) == owned->port_mtu)
		return 0;

	const int err = rte_eth_dev_set_mtu(port->id, owned->port_mtu);

	if (err == 0 || err == -ENOTSUP)
		return 0;
	return port_refuse(port, err, "take that MTU",
			   quirks->kernel_mtu
				   ? quirks->mtu_remedy
				   : "a virtual function is held to its physical function's");
}

static int start_port(const struct owned *owned)
{
	const struct port *port = &owned->port;
	int err = configure(owned);

	if (err == 0)
		err = set_up_queues(owned);
	if (err == 0)
		err = set_mtu(owned);
	if (err)
		return err;

	const unsigned int lcore = timers_begin(port->quirks->timers);

	err = rte_eth_dev_start(port->id);
	timers_end(lcore);
	return err ? port_refuse(port, err, "start", port->quirks->start_remedy) : 0;
}

static int choose_descriptors(struct owned *owned)
{
	const uint32_t fewest = FEWEST_DESCRIPTORS;

	/* Many drivers take only powers of two, and do not say so. */
	owned->rx_descriptors = rte_align32pow2(RTE_MAX(owned->opts.rx_descriptors, fewest));
	owned->tx_descriptors = rte_align32pow2(RTE_MAX(owned->opts.tx_descriptors, fewest));

	const int err = rte_eth_dev_adjust_nb_rx_tx_desc(owned->port.id, &owned->rx_descriptors,
							 &owned->tx_descriptors);

	return err ? port_refuse(&owned->port, err, "tell its descriptor limits", NULL) : 0;
}

/* The kernel goes on using its interface, so a larger MTU there stays, and mbufs must hold it. */
static uint32_t choose_port_mtu(struct port *port)
{
	uint32_t mtu = port->link.mtu;

	FOR_EACH_NIC(nic, port)
		if (nic->quirks->kernel_mtu)
			mtu = RTE_MAX(mtu, nic->interface_mtu);
	FOR_EACH_NIC(nic, port)
		mtu = quirks_port_mtu(nic->quirks, mtu);
	return RTE_MIN(mtu, port_max_mtu(port));
}

/* Each NIC fills rings of its own. */
static int create_pools(struct owned *owned, const struct link_request *request)
{
	struct port *port = &owned->port;
	uint32_t held = 0, size = 0;

	FOR_EACH_NIC(nic, port) {
		held += quirks_mbufs_held(nic->quirks,
					  owned->rx_descriptors + owned->tx_descriptors);
		size = RTE_MAX(size, quirks_buffer_size(nic->quirks, &nic->info, owned->port_mtu));
	}
	return pools_create(&port->link, request, held, size);
}

static int try_start(struct owned *owned, const struct link_request *request)
{
	owned->port_mtu = choose_port_mtu(&owned->port);

	int err = create_pools(owned, request);

	if (err)
		return err;
	err = start_port(owned);
	if (err)
		pools_release(&owned->port.link);
	return err;
}

/* A port tells whether it has RX interrupts, or the MTU that it claims, only by failing. */
static bool worth_retrying(const struct port *port, int err)
{
	return err && err != -EBUSY && err != -ENOMEM && !port->quirks->software;
}

static int start_at_mtu(struct owned *owned, const struct link_request *request)
{
	const struct quirks *quirks = owned->port.quirks;

	owned->rx_interrupts =
		owned->opts.rx_interrupts && !quirks->software && !quirks->no_interrupts;

	int err = try_start(owned, request);

	if (!owned->rx_interrupts || !worth_retrying(&owned->port, err))
		return err;
	LOG(NOTICE, "%s; trying without RX interrupts", fer_last_error());
	owned->rx_interrupts = false;
	return try_start(owned, request);
}

static int start_with_fallbacks(struct owned *owned, const struct link_request *request)
{
	struct fer_link *link = &owned->port.link;
	int err = start_at_mtu(owned, request);

	if (!worth_retrying(&owned->port, err) || owned->opts.mtu != FER_PORT_MTU_AUTO ||
	    link->mtu <= RTE_ETHER_MTU)
		return err;
	LOG(WARNING, "%s; trying without jumbo frames", fer_last_error());
	link->mtu = RTE_ETHER_MTU;
	return start_at_mtu(owned, request);
}

static int apply_settings(struct owned *owned)
{
	struct port *port = &owned->port;
	int err = filter_apply(&owned->filter, port);

	if (err == 0 && owned->opts.promiscuous)
		err = filter_take_all(&owned->filter, port);
	/* LACP mode drops broadcasts too, unless it takes all multicast. */
	if (err == 0 && port->lacp)
		err = filter_take_multicast(&owned->filter, port);
	FOR_EACH_NIC(nic, port)
		if (err == 0)
			err = pause_apply(nic, &owned->opts);
	return err;
}

static int add_rules(struct owned *owned)
{
	struct port *port = &owned->port;

	owned->has_rules = steering_add_rules(port, owned->qpn_shift);
	if (port->link.side_queue && !side_queue_add_rules(owned))
		return port_refuse(port, -ENOTSUP, "steer RoCE by its UDP port", NULL);
	return 0;
}

static int start_with_settings(struct owned *owned, const struct link_request *request)
{
	struct port *port = &owned->port;
	int err = start_with_fallbacks(owned, request);

	if (err) {
		FOR_EACH_NIC(nic, port)
			nic_restore_interface(nic, interface_mtu(nic->interface));
		return err;
	}
	err = apply_settings(owned);
	if (err == 0)
		err = add_rules(owned);
	if (err) {
		setup_undo(owned);
		pools_release(&port->link);
	}
	return err;
}

int setup_first(struct owned *owned, const struct link_request *request)
{
	struct port *port = &owned->port;
	int err = setup_find_nics(port);

	memcpy(owned->sockets, request->sockets, request->engines * sizeof(int));
	owned->qpn_shift = request->qpn_shift;
	owned->filter = (struct filter){0};
	if (err == 0)
		err = port_choose_mtu(port, owned->opts.mtu);
	if (err == 0)
		err = choose_queues(owned, request->engines);
	if (err == 0)
		err = choose_descriptors(owned);
	if (err)
		return err;

	const uint32_t mtu = port->link.mtu;

	err = start_with_settings(owned, request);
	if (!port->link.side_queue || err == 0 || err == -EBUSY)
		return err;
	LOG(NOTICE, "%s; RoCE will share its queues with other traffic", fer_last_error());
	side_queue_place(port, false);
	port->link.mtu = mtu;
	owned->filter = (struct filter){0};
	return start_with_settings(owned, request);
}

int setup_again(struct owned *owned)
{
	int err = start_port(owned);

	if (err == 0)
		err = filter_keep_mac(&owned->filter, &owned->port);
	if (err == 0)
		err = apply_settings(owned);
	/* RoCE then arrives by the side queue, which is better than a lost port. */
	if (err == 0 && add_rules(owned) != 0)
		LOG(WARNING, "%s", fer_last_error());
	return err ? err : rx_interrupts_renew(&owned->port);
}

/* Sends home the mbufs that the other end left in a ring, so that their pool can be freed. */
static void drain(struct fer_link *link)
{
	struct rte_mbuf *frames[LINK_BURST];

	for (uint16_t queue = 0; queue < link->queues; queue++) {
		uint16_t count = 1;

		for (unsigned int i = 0; i < MOST_DRAINED_BURSTS && count > 0; i++) {
			count = port_receive(link, queue, frames, LINK_BURST);
			rte_pktmbuf_free_bulk(frames, count);
		}
	}
}

static void stop_driver(void *arg)
{
	struct owned *owned = arg;

	if (rte_eth_dev_stop(owned->port.id) != 0)
		LOG(WARNING, "%s did not stop", owned->port.link.name);
}

void setup_undo(struct owned *owned)
{
	struct port *port = &owned->port;

	flows_remove(owned);
	filter_undo(&owned->filter, port);
	FOR_EACH_NIC(nic, port)
		if (!nic->outside)
			pause_undo(nic, &owned->opts);
	if (port->quirks->passes_mbufs)
		drain(&port->link);
	if (port->quirks->memif)
		run_on_interrupt_thread(stop_driver, owned);
	else
		stop_driver(owned);
	FOR_EACH_NIC(nic, port)
		nic_restore_interface(nic, owned->port_mtu);
}
