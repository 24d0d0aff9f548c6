/* SPDX-License-Identifier: BSD-3-Clause */
/* The link made of a whole port, which Ferrule configures, starts and stops. */

#include "owned.h"

#include <stdlib.h>
#include <unistd.h>

#include "../memif/link.h"
#include "base/error.h"
#include "base/options.h"
#include "flows.h"
#include "pause.h"
#include "pools.h"
#include "release.h"
#include "replug.h"
#include "restart.h"
#include "rx_interrupts.h"
#include "setup.h"

enum {
	MOST_DESCRIPTORS = 1 << 15,
	RECOVERY_NAP_US = 1000,
	MOST_RECOVERY_NAPS = 30 * 1000,
};

static int owned_start(struct fer_link *link, const struct link_request *request)
{
	struct owned *owned = owned_of(link);
	struct port *port = &owned->port;
	int err = setup_first(owned, request);

	if (err)
		return err;
	owned->unplugged = false;
	link->rx_ring = port->quirks->software ? 0 : owned->rx_descriptors;
	restart_allow(owned);
	flows_start(owned);
	err = port_attach(port, request);
	if (err) {
		flows_stop(owned);
		setup_undo(owned);
		flows_free(owned);
		pools_release(link);
		return err;
	}
	LOG(DEBUG, "%s (%s): MTU %u, %u queues%s, %s flow rules, %s RX interrupts", link->name,
	    link->driver, link->mtu, link->queues, link->side_queue ? " and a side queue" : "",
	    owned->has_rules ? "with" : "no", port_rx_fd(link, 0) >= 0 ? "with" : "no");
	return 0;
}

/* A driver takes no control call while it recovers, not even to stop. */
static void await_recovery(struct gate *gate)
{
	for (unsigned int naps = 0; naps < MOST_RECOVERY_NAPS; naps++) {
		if (!gate_is_closed(gate, GATE_RECOVERING) || gate_is_closed(gate, GATE_LOST))
			return;
		usleep(RECOVERY_NAP_US);
	}
}

/* DPDK wants a port stopped after a reset or removal too, for as long as it has the port. */
static void owned_stop(struct fer_link *link)
{
	struct owned *owned = owned_of(link);
	struct port *port = &owned->port;

	flows_stop(owned);
	if (owned->unplugged) {
		rx_interrupts_close(port);
	} else {
		await_recovery(&port->gate);
		restart_cancel(owned);
		port_detach(port);
		if (!port->released)
			setup_undo(owned);
	}
	flows_free(owned);
	pools_release(link);
}

static void owned_close(struct fer_link *link)
{
	struct owned *owned = owned_of(link);

	free(owned->devargs);
	for (unsigned int i = 0; i < MAX_NICS; i++)
		free(owned->member_devargs[i]);
	pthread_mutex_destroy(&owned->restart.lock);
	port_close(link);
}

static int refuse_closed(struct port *port)
{
	if (gate_is_closed(&port->gate, GATE_LOST))
		return refuse(ENODEV, "%s was reset or removed; close the device", port->link.name);
	return refuse(EAGAIN, "%s is recovering from an error; try again", port->link.name);
}

static int owned_multicast(struct fer_link *link, const struct rte_ether_addr *mac, bool join)
{
	struct owned *owned = owned_of(link);
	struct port *port = &owned->port;
	int err = 0;

	/* A group that cannot be left only lets in frames that nobody wants. */
	if (!port_enter(port))
		return join ? refuse_closed(port) : 0;
	if (join)
		err = filter_join(&owned->filter, port, mac);
	else
		filter_leave(&owned->filter, port, mac);
	port_leave(port);
	return err;
}

static int owned_admit_vlan(struct fer_link *link, uint16_t vlan)
{
	struct port *port = port_of(link);

	if (!port_enter(port))
		return refuse_closed(port);

	int err = filter_admit_vlan(&owned_of(link)->filter, port, vlan);

	port_leave(port);
	return err;
}

static const struct link_ops owned_ops = {
	.start = owned_start,
	.stop = owned_stop,
	.close = owned_close,
	.receive = port_receive,
	.transmit = port_transmit,
	.now = port_now,
	.rx_waiting = port_rx_waiting,
	.multicast = owned_multicast,
	.admit_vlan = owned_admit_vlan,
	.rx_fd = port_rx_fd,
	.rx_arm = port_rx_arm,
	.release = replug_release,
	.reopen = replug_reopen,
};

void fer_port_opts_init(struct fer_port_opts *opts, size_t size)
{
	static const struct fer_port_opts defaults = {
		.mtu = FER_PORT_MTU_AUTO,
		.rx_descriptors = 1024,
		.tx_descriptors = 512,
		.restart_ms = 30 * 1000,
	};

	options_init(opts, size, &defaults, sizeof(defaults));
}

int fer_link_open_port(uint16_t port_id, const struct fer_port_opts *opts, struct fer_link **link)
{
	struct fer_port_opts ours;
	struct port *port;
	int err = OPTIONS_LOAD(fer_port_opts, &ours, opts);

	if (err == 0)
		err = check_range("rx_descriptors", ours.rx_descriptors, 1, MOST_DESCRIPTORS);
	if (err == 0)
		err = check_range("tx_descriptors", ours.tx_descriptors, 1, MOST_DESCRIPTORS);
	if (err == 0)
		err = pause_check(&ours);
	if (err)
		return err;
	/* On DPDK's memif driver, flow control is refused as on any port that lacks it. */
	if (memif_link_suits(port_id) && !pause_is_asked(&ours))
		return memif_link_open(port_id, ours.mtu, link);
	err = port_claim(port_id, &owned_ops, sizeof(struct owned), &port);
	if (err)
		return err;

	struct owned *owned = owned_of(&port->link);

	owned->opts = ours;
	owned->devargs = release_devargs(port->info.device);
	pthread_mutex_init(&owned->restart.lock, NULL);
	*link = &port->link;
	return 0;
}
