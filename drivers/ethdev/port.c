/* SPDX-License-Identifier: BSD-3-Clause */
/* Bursts, RX interrupts, and reports of the carrier and of resets, for any DPDK port. */

#include "port.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include <rte_alarm.h>
#include <rte_errno.h>
#include <rte_string_fns.h>

#include "base/error.h"
#include "clock.h"

enum {
	/* For ports with no link interrupt. Someone is likely to be waiting for one that is down.
	 */
	WATCH_UP_US = 100 * 1000,
	WATCH_DOWN_US = 10 * 1000,
};

static const enum rte_eth_event_type watched_events[] = {
	RTE_ETH_EVENT_INTR_LSC,
	RTE_ETH_EVENT_INTR_RESET,
	RTE_ETH_EVENT_INTR_RMV,
	RTE_ETH_EVENT_RECOVERY_FAILED,
};

uint16_t port_receive(struct fer_link *link, uint16_t queue, struct rte_mbuf **frames, uint16_t max)
{
	const struct port *port = port_of(link);

	return rte_eth_rx_burst(port->id, port->rx_queues[queue], frames, max);
}

uint16_t port_transmit(struct fer_link *link, uint16_t queue, struct rte_mbuf **frames,
		       uint16_t count)
{
	const struct port *port = port_of(link);

	return rte_eth_tx_burst(port->id, port->tx_queues[queue], frames, count);
}

uint64_t port_now(struct fer_link *link)
{
	return clock_now(port_of(link)->clock_scale);
}

int port_rx_fd(struct fer_link *link, uint16_t queue)
{
	return queue < link->queues ? port_of(link)->rx_fds[queue] : -1;
}

void port_rx_arm(struct fer_link *link, uint16_t queue, bool on)
{
	struct port *port = port_of(link);
	eventfd_t interrupts;

	if (port_rx_fd(link, queue) < 0)
		return;
	/* Queues share the mask register on many NICs. */
	pthread_mutex_lock(&port->lock);
	if (on) {
		rte_eth_dev_rx_intr_enable(port->id, port->rx_queues[queue]);
	} else {
		rte_eth_dev_rx_intr_disable(port->id, port->rx_queues[queue]);
		eventfd_read(port->rx_fds[queue], &interrupts);
	}
	pthread_mutex_unlock(&port->lock);
}

static int find_rx_fd(const struct port *port, uint16_t rx_queue)
{
	if (port->quirks->software || rte_eth_dev_rx_intr_enable(port->id, rx_queue) != 0)
		return -1;
	rte_eth_dev_rx_intr_disable(port->id, rx_queue);
	return rte_eth_dev_rx_intr_ctl_q_get_fd(port->id, rx_queue);
}

/* A driver that cannot tell is taken to have a carrier. */
static bool read_carrier(struct port *port)
{
	struct rte_eth_link state = {0};

	if (rte_eth_link_get_nowait(port->id, &state) != 0)
		return !rte_eth_dev_is_removed(port->id);
	port->link.speed_mbps =
		state.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN ? 0 : state.link_speed;
	return state.link_status == RTE_ETH_LINK_UP;
}

/* Runs only on the EAL's interrupt thread, so reports keep their order. */
static void watch_carrier(void *arg)
{
	struct port *port = arg;

	pthread_mutex_lock(&port->lock);
	bool up = read_carrier(port);
	pthread_mutex_unlock(&port->lock);

	if (up != port->carrier) {
		port->carrier = up;
		port->report(port->report_arg, up ? LINK_UP : LINK_DOWN);
	}
	if (!port->carrier_interrupts)
		rte_eal_alarm_set(up ? WATCH_UP_US : WATCH_DOWN_US, watch_carrier, port);
}

static void report_reset(void *arg)
{
	struct port *port = arg;

	port->report(port->report_arg, LINK_RESET);
}

/* Drivers call this from anywhere, a burst included, so the work is put off to an alarm. */
static int on_event(uint16_t id __rte_unused, enum rte_eth_event_type event, void *arg,
		    void *result __rte_unused)
{
	const struct port *port = arg;

	if (event != RTE_ETH_EVENT_INTR_LSC)
		rte_eal_alarm_set(1, report_reset, arg);
	else if (port->carrier_interrupts)
		rte_eal_alarm_set(1, watch_carrier, arg);
	return 0;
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
	for (uint16_t i = 0; i < port->link.queues; i++)
		port->rx_fds[i] = conf.intr_conf.rxq ? find_rx_fd(port, port->rx_queues[i]) : -1;

	port->report = request->report;
	port->report_arg = request->report_arg;
	port->carrier_interrupts = conf.intr_conf.lsc;
	port->link.up = port->carrier = read_carrier(port);
	for (size_t i = 0; i < RTE_DIM(watched_events) && err == 0; i++)
		err = rte_eth_dev_callback_register(port->id, watched_events[i], on_event, port);
	/* With an interrupt this runs once, for a change that came before the callback. */
	if (err == 0)
		err = rte_eal_alarm_set(WATCH_DOWN_US, watch_carrier, port);
	if (err) {
		port_detach(port);
		return port_refuse(port, err, "watch its carrier", NULL);
	}
	return 0;
}

void port_detach(struct port *port)
{
	for (size_t i = 0; i < RTE_DIM(watched_events); i++)
		while (rte_eth_dev_callback_unregister(port->id, watched_events[i], on_event,
						       port) == -EAGAIN)
			sched_yield();
	/* These wait for an alarm that is running. */
	rte_eal_alarm_cancel(watch_carrier, port);
	rte_eal_alarm_cancel(report_reset, port);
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
	const uint32_t least = MIN_MTU + LINK_OVERHEAD_IPV6;

	if (mtu >= least)
		return 0;
	return refuse(EINVAL, "%s: an MTU of %u is too small; RoCE needs at least %u",
		      port->link.name, mtu, least);
}

int port_create(uint16_t id, const struct link_ops *ops, size_t size, struct port **port)
{
	struct rte_eth_dev_info info;
	char name[RTE_ETH_NAME_MAX_LEN];

	if (!rte_eth_dev_is_valid_port(id))
		return refuse(ENODEV, "DPDK has no port %u; it found %u in all", id,
			      rte_eth_dev_count_total());
	if (rte_eth_dev_info_get(id, &info) != 0 || rte_eth_dev_get_name_by_port(id, name) != 0)
		return refuse(EIO, "port %u does not describe itself; was it removed?", id);

	struct port *made = calloc(1, size);

	if (!made)
		return refuse(ENOMEM, "no memory for a link");
	made->link.ops = ops;
	rte_strlcpy(made->link.name, name, sizeof(made->link.name));
	rte_strlcpy(made->link.driver, info.driver_name, sizeof(made->link.driver));
	made->id = id;
	made->clock_scale = clock_scale();
	made->quirks = quirks_find(info.driver_name);
	made->link.socket = made->quirks->software ? SOCKET_ID_ANY : rte_eth_dev_socket_id(id);
	made->info = info;
	pthread_mutex_init(&made->lock, NULL);
	*port = made;
	return 0;
}

void port_close(struct fer_link *link)
{
	struct port *port = port_of(link);

	pthread_mutex_destroy(&port->lock);
	free(port);
}
