/* SPDX-License-Identifier: BSD-3-Clause */
/* Bursts, ownership and the way into the PMD, for any DPDK port. */

#include "port.h"

#include <stdlib.h>
#include <string.h>

#include <rte_dev.h>
#include <rte_errno.h>
#include <rte_string_fns.h>

#include "base/dpdk_compat.h"
#include "base/error.h"
#include "bond.h"
#include "clock.h"
#include "events.h"
#include "rx_interrupts.h"

uint16_t port_receive(struct fer_link *link, uint16_t queue, struct rte_mbuf **frames, uint16_t max)
{
	struct port *port = port_of(link);

	if (!gate_enter(&port->gate, queue))
		return 0;
	/* LACPDUs leave only from a transmit call, and an idle engine makes none. */
	if (unlikely(port->lacp) && queue == 0)
		bond_send_lacp(port);

	const uint16_t count = rte_eth_rx_burst(port->id, port->rx_queues[queue], frames, max);

	gate_leave(&port->gate, queue);
	return count;
}

uint16_t port_transmit(struct fer_link *link, uint16_t queue, struct rte_mbuf **frames,
		       uint16_t count)
{
	struct port *port = port_of(link);

	if (!gate_enter(&port->gate, queue))
		return 0;

	const uint16_t sent = rte_eth_tx_burst(port->id, port->tx_queues[queue], frames, count);

	gate_leave(&port->gate, queue);
	return sent;
}

static bool enter_or_unlock(struct port *port)
{
	if (gate_enter(&port->gate, GATE_CONTROL))
		return true;
	pthread_mutex_unlock(&port->lock);
	return false;
}

int port_rx_waiting(struct fer_link *link, uint16_t queue, uint32_t frames)
{
	struct port *port = port_of(link);

	if (!gate_enter(&port->gate, queue))
		return 0;

	/* One descriptor tells, where counting them would take a walk. */
	const int status =
		rte_eth_rx_descriptor_status(port->id, port->rx_queues[queue], (uint16_t)frames);
	const int count = status < 0 ? rte_eth_rx_queue_count(port->id, port->rx_queues[queue]) : 0;

	gate_leave(&port->gate, queue);
	if (status >= 0)
		return status == RTE_ETH_RX_DESC_DONE;
	return count < 0 ? -1 : (uint32_t)count > frames;
}

bool port_enter(struct port *port)
{
	pthread_mutex_lock(&port->lock);
	return enter_or_unlock(port);
}

bool port_try_enter(struct port *port)
{
	return pthread_mutex_trylock(&port->lock) == 0 && enter_or_unlock(port);
}

static void leave_and_unlock(struct port *port)
{
	gate_leave(&port->gate, GATE_CONTROL);
	pthread_mutex_unlock(&port->lock);
}

void port_quiet_interrupts(struct port *port)
{
	while (port->unwanted_interrupts && port_try_enter(port)) {
		uint64_t queues = atomic_exchange(&port->unwanted_interrupts, 0);

		for (; queues; queues &= queues - 1)
			rte_eth_dev_rx_intr_disable(port->id, port->rx_queues[rte_bsf64(queues)]);
		leave_and_unlock(port);
	}
}

void port_leave(struct port *port)
{
	leave_and_unlock(port);
	port_quiet_interrupts(port);
}

uint64_t port_now(struct fer_link *link)
{
	return clock_now(port_of(link)->clock_scale);
}

static void choose_mac(struct port *port)
{
	struct rte_ether_addr *mac = &port->link.mac;

	if (rte_eth_macaddr_get(port->id, mac) != 0 || rte_is_zero_ether_addr(mac))
		rte_eth_random_addr(mac->addr_bytes);
	else if (port->quirks->shares_mac)
		mac->addr_bytes[1] ^= 0x80;
}

int port_attach(struct port *port, const struct link_request *request)
{
	struct rte_eth_conf conf;
	int err = rte_eth_dev_conf_get(port->id, &conf);

	if (err)
		return port_refuse(port, err, "read its configuration", NULL);
	choose_mac(port);
	rx_interrupts_open(port, conf.intr_conf.rxq);

	port->report = request->try_report;
	port->report_arg = request->report_arg;
	port->carrier_interrupts = (conf.intr_conf.lsc && !port->quirks->bond) || port->bypassed;
	err = events_start(port);
	if (err) {
		rx_interrupts_close(port);
		return port_refuse(port, err, "watch its carrier", NULL);
	}
	return 0;
}

void port_detach(struct port *port)
{
	events_stop(port);
	rx_interrupts_close(port);
}

int port_refuse(const struct port *port, int err, const char *what, const char *remedy)
{
	/* Many drivers return -1 for any failure, which would read as a matter of permission. */
	int code = err < -1 ? -err : EIO;

	return refuse(code, "%s (%s): cannot %s: %s%s%s", port->link.name, port->link.driver, what,
		      err < -1 ? rte_strerror(code) : "the driver refused", remedy ? "; " : "",
		      remedy ? remedy : "");
}

int port_check_mtu(const struct port *port, uint32_t mtu)
{
	if (mtu >= LINK_LEAST_MTU)
		return 0;
	return refuse(EINVAL, "%s: an MTU of %u is too small; RoCE needs at least %d",
		      port->link.name, mtu, LINK_LEAST_MTU);
}

uint32_t port_max_mtu(struct port *port)
{
	uint32_t most = quirks_max_mtu(port->quirks, &port->info);

	FOR_EACH_NIC(nic, port)
		most = RTE_MIN(most, quirks_max_mtu(nic->quirks, &nic->info));
	return most;
}

int port_choose_mtu(struct port *port, uint32_t asked)
{
	const char *remedy = port->quirks->mtu_remedy;
	const uint32_t most = port_max_mtu(port);
	const uint32_t useful = MAX_MTU + LINK_OVERHEAD_IPV6;

	port->link.mtu = asked == FER_PORT_MTU_AUTO ? RTE_MIN(most, useful) : asked;
	if (port->link.mtu > most)
		return refuse(EINVAL, "%s (%s) takes an MTU of at most %u, not %u%s%s",
			      port->link.name, port->link.driver, most, asked, remedy ? "; " : "",
			      remedy ? remedy : "");
	return port_check_mtu(port, port->link.mtu);
}

int port_describe(struct port *port, uint16_t id)
{
	char name[RTE_ETH_NAME_MAX_LEN];

	if (!rte_eth_dev_is_valid_port(id))
		return refuse(ENODEV, "DPDK has no port %u; it found %u in all", id,
			      rte_eth_dev_count_total());
	if (rte_eth_dev_info_get(id, &port->info) != 0 || dpdk_port_name(id, name) != 0)
		return refuse(EIO, "port %u does not describe itself; was it removed?", id);
	port->id = id;
	port->quirks = quirks_find(port->info.driver_name);
	rte_strlcpy(port->device, rte_dev_name(port->info.device), sizeof(port->device));
	/* Others read these without a lock once the link has a device. */
	if (port->link.name[0] == '\0') {
		rte_strlcpy(port->link.name, name, sizeof(port->link.name));
		rte_strlcpy(port->link.driver, port->info.driver_name, sizeof(port->link.driver));
	}
	if (*port->info.dev_flags & RTE_ETH_DEV_BONDING_MEMBER)
		return refuse(EBUSY, "%s is a member of a bond; use the bond", name);
	return bond_recognise(port);
}

int port_create(uint16_t id, const struct link_ops *ops, size_t size, struct port **port)
{
	struct port *made = aligned_alloc(alignof(struct port), size);

	if (!made)
		return refuse(ENOMEM, "no memory for a link");
	memset(made, 0, size);

	const int err = port_describe(made, id);

	if (err) {
		free(made);
		return err;
	}
	made->link.ops = ops;
	made->clock_scale = clock_scale();
	made->link.nominal_speed = made->quirks->software;
	made->link.socket = made->quirks->software ? SOCKET_ID_ANY : rte_eth_dev_socket_id(id);
	pthread_mutex_init(&made->lock, NULL);
	*port = made;
	return 0;
}

int port_own(struct port *port)
{
	struct rte_eth_dev_owner owner = {.name = "ferrule"};
	struct rte_eth_dev_owner present;

	if (rte_eth_dev_owner_get(port->id, &present) == 0 && present.id != RTE_ETH_DEV_NO_OWNER)
		return refuse(EBUSY, "%s is already owned by %s", port->link.name, present.name);

	int err = rte_eth_dev_owner_new(&owner.id);

	if (err == 0)
		err = rte_eth_dev_owner_set(port->id, &owner);
	if (err)
		return port_refuse(port, err, "be claimed", NULL);
	port->owner = owner.id;
	return 0;
}

int port_claim(uint16_t id, const struct link_ops *ops, size_t size, struct port **port)
{
	int err = port_create(id, ops, size, port);

	if (err)
		return err;
	err = port_own(*port);
	if (err)
		port_close(&(*port)->link);
	return err;
}

void port_close(struct fer_link *link)
{
	struct port *port = port_of(link);

	if (port->owner != RTE_ETH_DEV_NO_OWNER && !port->released)
		rte_eth_dev_owner_unset(port->id, port->owner);
	pthread_mutex_destroy(&port->lock);
	free(port);
}
