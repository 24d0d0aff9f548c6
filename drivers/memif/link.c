/* SPDX-License-Identifier: BSD-3-Clause */
/* Joins a session to the link's contract. The port supplies the name, the MAC address and events.
 */

#include "link.h"

#include <unistd.h>

#include "../ethdev/events.h"
#include "../ethdev/pools.h"
#include "base/error.h"
#include "listener.h"

struct memif_link {
	struct port port;
	uint16_t reserved; /* Frames that are yet to be committed. The gate is held meanwhile. */
	uint16_t rx_turn;
	bool untidy; /* Frames have left since memif_queue_tidy() last had nothing to do. */
	struct memif_session session;
	uint32_t asked_mtu;
	int result; /* Of work on the interrupt thread. */
};

static struct memif_link *memif_of(struct fer_link *link)
{
	return container_of(link, struct memif_link, port.link);
}

static uint16_t memif_link_receive(struct fer_link *link, uint16_t queue, struct rte_mbuf **frames,
				   uint16_t max)
{
	struct memif_link *memif = memif_of(link);
	struct memif_session *session = &memif->session;
	uint16_t count = 0;

	if (!gate_enter(&memif->port.gate, queue))
		return 0;
	for (uint16_t tried = 0; tried < session->rx_count && count == 0; tried++) {
		if (++memif->rx_turn >= session->rx_count)
			memif->rx_turn = 0;
		count = memif_queue_receive(&session->rx[memif->rx_turn], link->pools[queue],
					    frames, max);
	}
	gate_leave(&memif->port.gate, queue);
	return count;
}

static uint16_t memif_link_transmit(struct fer_link *link, uint16_t queue, struct rte_mbuf **frames,
				    uint16_t count)
{
	struct memif_link *memif = memif_of(link);

	if (!gate_enter(&memif->port.gate, queue))
		return 0;

	const uint16_t sent = memif_queue_send(&memif->session.tx, frames, count);

	gate_leave(&memif->port.gate, queue);
	rte_pktmbuf_free_bulk(frames, sent);
	return sent;
}

static uint16_t memif_link_reserve(struct fer_link *link, uint16_t queue,
				   struct rte_mbuf *const *frames, struct link_places *places,
				   uint16_t count)
{
	struct memif_link *memif = memif_of(link);

	if (!gate_enter(&memif->port.gate, queue))
		return 0;
	count = memif->reserved = memif_queue_reserve(&memif->session.tx, frames, places, count);
	if (count == 0)
		gate_leave(&memif->port.gate, queue);
	return count;
}

static void memif_link_commit(struct fer_link *link, uint16_t queue, uint16_t count)
{
	struct memif_link *memif = memif_of(link);

	memif_queue_commit(&memif->session.tx, count);
	memif->reserved -= count;
	memif->untidy = true;
	if (memif->reserved == 0)
		gate_leave(&memif->port.gate, queue);
}

static void memif_link_idle(struct fer_link *link, uint16_t queue)
{
	struct memif_link *memif = memif_of(link);

	if (!memif->untidy || !gate_enter(&memif->port.gate, queue))
		return;
	memif->untidy = memif_queue_tidy(&memif->session.tx);
	gate_leave(&memif->port.gate, queue);
}

static void on_change(struct memif_session *session, bool up)
{
	struct port *port = &container_of(session, struct memif_link, session)->port;

	if (up)
		gate_open(&port->gate, GATE_NO_PEER);
	else
		gate_close(&port->gate, GATE_NO_PEER);
	events_check_soon(port);
}

static void listen_for_clients(void *arg)
{
	struct memif_link *memif = arg;

	memif->result = memif_listen(&memif->session);
}

static void greet_server(void *arg)
{
	struct memif_link *memif = arg;

	memif_session_dial(&memif->session, memif->result);
}

static int start_server(struct memif_link *memif)
{
	run_on_interrupt_thread(listen_for_clients, memif);
	return memif->result ? port_refuse(&memif->port, memif->result, "listen", NULL) : 0;
}

static int start_client(struct memif_link *memif)
{
	const struct memif_address *server = &memif->session.arguments.address;
	const int channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (channel < 0)
		return port_refuse(&memif->port, -errno, "create a socket", NULL);
	/* Not on the interrupt thread: this may wait for a server in the same process. */
	if (connect(channel, &server->un, server->size) != 0) {
		const int cause = errno;

		close(channel);
		return refuse(EIO, "%s cannot connect: %s; %s", memif->port.link.name,
			      strerror(cause), memif->port.quirks->start_remedy);
	}
	memif->result = channel;
	run_on_interrupt_thread(greet_server, memif);
	return 0;
}

static int memif_link_start(struct fer_link *link, const struct link_request *request)
{
	struct memif_link *memif = memif_of(link);
	struct port *port = &memif->port;
	int err = port_choose_mtu(port, memif->asked_mtu);

	link->queues = 1;
	if (err == 0)
		err = pools_create(link, request, 0, memif->session.arguments.buffer_size);
	if (err)
		return err;
	err = port_attach(port, request);
	if (err == 0) {
		err = memif->session.arguments.server ? start_server(memif) : start_client(memif);
		if (err)
			port_detach(port);
	}
	if (err)
		pools_release(link);
	return err;
}

static void leave(void *arg)
{
	struct memif_link *memif = arg;

	memif_session_end(&memif->session, "the port has stopped");
	if (memif->session.arguments.server)
		memif_unlisten(&memif->session, memif->port.released);
}

static void memif_link_stop(struct fer_link *link)
{
	run_on_interrupt_thread(leave, memif_of(link));
	port_detach(port_of(link));
	pools_release(link);
}

static const struct link_ops memif_ops = {
	.start = memif_link_start,
	.stop = memif_link_stop,
	.close = port_close,
	.receive = memif_link_receive,
	.transmit = memif_link_transmit,
	.now = port_now,
	.reserve = memif_link_reserve,
	.commit = memif_link_commit,
	.idle = memif_link_idle,
};

bool memif_link_suits(uint16_t port_id)
{
	struct memif_arguments ours, other;
	struct rte_eth_dev_info info;

	if (!memif_read_arguments(port_id, &ours))
		return false;
	for (uint16_t id = 0; id < RTE_MAX_ETHPORTS; id++) {
		if (!quirks_is_memif(id, &info) || info.nb_rx_queues + info.nb_tx_queues == 0)
			continue;
		if (id == port_id ||
		    (memif_read_arguments(id, &other) && ours.server && other.server &&
		     memif_same_address(&ours.address, &other.address)))
			return false;
	}
	return true;
}

int memif_link_open(uint16_t port_id, uint32_t mtu, struct fer_link **link)
{
	struct port *port;
	const int err = port_claim(port_id, &memif_ops, sizeof(struct memif_link), &port);

	if (err)
		return err;

	struct memif_link *memif = memif_of(&port->link);

	port->bypassed = true;
	port->link.checks_icrc = true;
	gate_close(&port->gate, GATE_NO_PEER);
	memif->asked_mtu = mtu;
	memif->session.name = port->link.name;
	memif->session.changed = on_change;
	memif_read_arguments(port_id, &memif->session.arguments);
	*link = &port->link;
	return 0;
}
