/* SPDX-License-Identifier: BSD-3-Clause */
/* An engine waits on an epoll descriptor of ours, since a reset replaces the driver's own. */

#include "rx_interrupts.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* The driver's descriptor, or -1. */
static int find_source(const struct port *port, uint16_t rx_queue)
{
	struct rte_eth_dev_info info;

	if (port->quirks->software || rte_eth_dev_info_get(port->id, &info) != 0 ||
	    rte_eth_dev_rx_intr_enable(port->id, rx_queue) != 0)
		return -1;
	rte_eth_dev_rx_intr_disable(port->id, rx_queue);

	const int fd = rte_eth_dev_rx_intr_ctl_q_get_fd(port->id, rx_queue);

	/* One engine would turn a shared interrupt off, or clear it, while another sleeps. */
	for (uint16_t other = 0; other < info.nb_rx_queues; other++)
		if (other != rx_queue && rte_eth_dev_rx_intr_ctl_q_get_fd(port->id, other) == fd)
			return -1;
	return fd;
}

static int watch(const struct rx_interrupt *interrupt)
{
	struct epoll_event event = {.events = EPOLLIN};

	return epoll_ctl(interrupt->epoll, EPOLL_CTL_ADD, interrupt->source, &event);
}

static void close_one(struct rx_interrupt *interrupt)
{
	if (interrupt->source >= 0)
		close(interrupt->source);
	if (interrupt->epoll >= 0)
		close(interrupt->epoll);
	*interrupt = (struct rx_interrupt){-1, -1};
}

void rx_interrupts_open(struct port *port, bool configured)
{
	for (uint16_t i = 0; i < link_rx_queues(&port->link); i++) {
		struct rx_interrupt *interrupt = &port->interrupts[i];
		const int source = configured ? find_source(port, port->rx_queues[i]) : -1;

		*interrupt = (struct rx_interrupt){-1, -1};
		if (source < 0)
			continue;
		interrupt->source = fcntl(source, F_DUPFD_CLOEXEC, 0);
		interrupt->epoll = epoll_create1(EPOLL_CLOEXEC);
		if (watch(interrupt) != 0)
			close_one(interrupt);
	}
	/* Engine 0 sleeps on both of its queues, or on neither. */
	if (port->link.side_queue && epoll_ctl(port->interrupts[0].epoll, EPOLL_CTL_ADD,
					       port->interrupts[port->link.queues].epoll,
					       &(struct epoll_event){.events = EPOLLIN}) != 0) {
		close_one(&port->interrupts[0]);
		close_one(&port->interrupts[port->link.queues]);
	}
}

void rx_interrupts_close(struct port *port)
{
	for (uint16_t i = 0; i < link_rx_queues(&port->link); i++)
		close_one(&port->interrupts[i]);
}

int rx_interrupts_renew(struct port *port)
{
	for (uint16_t i = 0; i < link_rx_queues(&port->link); i++) {
		const struct rx_interrupt *interrupt = &port->interrupts[i];

		if (interrupt->epoll < 0)
			continue;

		const int source = find_source(port, port->rx_queues[i]);

		if (source < 0)
			return port_refuse(port, -ENOTSUP, "get its RX interrupts back", NULL);
		epoll_ctl(interrupt->epoll, EPOLL_CTL_DEL, interrupt->source, NULL);
		/* The number stays, as an engine may be about to read it. */
		if (dup3(source, interrupt->source, O_CLOEXEC) < 0 || watch(interrupt) != 0)
			return port_refuse(port, -errno, "watch its RX interrupts", NULL);
	}
	return 0;
}

void rx_interrupts_wake(const struct port *port)
{
	for (uint16_t i = 0; i < link_rx_queues(&port->link); i++)
		if (port->interrupts[i].source >= 0)
			eventfd_write(port->interrupts[i].source, 1);
}

int port_rx_fd(struct fer_link *link, uint16_t queue)
{
	return queue < link->queues ? port_of(link)->interrupts[queue].epoll : -1;
}

static void turn_on(struct port *port, uint16_t queue)
{
	port->unwanted_interrupts &= ~RTE_BIT64(queue);
	if (port_try_enter(port)) {
		rte_eth_dev_rx_intr_enable(port->id, port->rx_queues[queue]);
		port_leave(port);
	} else if (!gate_is_closed(&port->gate, ~(unsigned int)GATE_ONLY_BURSTS)) {
		/* No frame would wake the engine, so it must not sleep yet. */
		eventfd_write(port->interrupts[queue].source, 1);
	}
}

static void turn_off(struct port *port, uint16_t queue)
{
	eventfd_t interrupts;

	port->unwanted_interrupts |= RTE_BIT64(queue);
	port_quiet_interrupts(port);
	eventfd_read(port->interrupts[queue].source, &interrupts);
}

/* Queues share the mask register on many NICs, so both need the lock. Neither waits for it. */
void port_rx_arm(struct fer_link *link, uint16_t queue, bool on)
{
	if (port_rx_fd(link, queue) < 0)
		return;
	(on ? turn_on : turn_off)(port_of(link), queue);
	if (queue == 0 && link->side_queue)
		(on ? turn_on : turn_off)(port_of(link), link->queues);
}
