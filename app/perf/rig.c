/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts the EAL and opens devices; the links that need no more than that. */
#include "rig.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_eth_ring.h>
#include <rte_lcore.h>
#include <rte_ring.h>

#include "support/eal.h"
#include "workload.h"

#define MIB ((size_t)1 << 20)

volatile sig_atomic_t interrupted;

static void note_interruption(int signal __rte_unused)
{
	interrupted = 1;
}

void interrupt_on(int signal)
{
	const struct sigaction action = {
		.sa_handler = note_interruption,
		.sa_flags = SA_RESETHAND | SA_RESTART | SA_NOCLDSTOP,
	};

	sigaction(signal, &action, NULL);
}

int cannot(const char *what)
{
	warnx("cannot %s: %s", what, fer_last_error());
	return -1;
}

void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (memory == NULL)
		err(APP_EXIT_FAILURE, "cannot allocate %zu objects of %zu bytes", count, size);
	return memory;
}

/* A generous guess, which decides whether the free hugepages will do. */
static size_t memory_needed(const struct options *options, unsigned int nodes)
{
	const struct workload *workload = options->workload;
	size_t sides = options->link == LINK_MEMIF ? 1 : 2 * options->sim.senders;
	size_t qps = options->qps;
	size_t bytes =
		(32 + (options->link == LINK_SIM ? 4 : 16) * nodes) * MIB + options->keys * 256;

	bytes += sides * options->idle_qps * 4096;
	if (options->listen || workload->run_alone != NULL)
		return bytes + qps * 4096;
	if (workload->connects)
		qps += options->count;
	bytes += sides * qps *
		 (2048 +
		  RTE_MAX(options->depth, UINT64_C(4)) * (workload->op == FER_OP_SEND ? 512 : 192));
	return bytes + sides * (workload->latency ? 2 : 1) * plan_span(&options->plan);
}

int rig_init(struct rig *rig, const struct options *options, unsigned int nodes, bool child)
{
	size_t memory = memory_needed(options, nodes);
	unsigned int lcores = 1 + (options->service ? nodes : 0);
	const struct app_eal_defaults defaults = {
		.memory = memory,
		.headroom = 256 * MIB + memory / 2,
		.ordinary_pages = options->no_huge,
		.lcores = lcores,
		.pin = options->link == LINK_MEMIF || options->service,
		.first_cpu = child ? lcores : 0,
		.quiet = child || options->quiet,
	};

	*rig = (struct rig){.options = options};
	if (app_eal_init(&options->args, &defaults) != 0)
		return -1;
	rig->nodes = allocate(nodes, sizeof(*rig->nodes));
	rig->ticks_per_second = (double)rte_get_tsc_hz();
	return 0;
}

static int start_service(struct node *node, unsigned int rank)
{
	unsigned int lcore;

	RTE_LCORE_FOREACH_WORKER(lcore) {
		if (rank-- > 0)
			continue;
		node->service = fer_engine_start(node->engine, lcore, NULL) == 0;
		return node->service ? 0 : cannot("start a service");
	}
	warnx("--service needs a worker lcore for each device; list more in the EAL option -l");
	return -1;
}

int rig_add_device(struct rig *rig, struct fer_dev *dev)
{
	struct node *node = &rig->nodes[rig->node_count++];
	struct fer_address address = {0};

	fer_dev_addresses(dev, &address, 1);
	*node = (struct node){.dev = dev, .engine = fer_dev_engine(dev, 0), .ip = address.ip};
	if (rig->options->service)
		return start_service(node, rig->node_count - 1);
	rig->polled += rig->sim == NULL;
	return 0;
}

struct fer_address rig_address(unsigned int host)
{
	struct fer_address address = {0};
	char text[FER_IP_TEXT_MAX];

	snprintf(text, sizeof(text), "198.18.0.%u/24", host + 1); /* reserved for benchmarks */
	fer_address_parse(text, &address);
	return address;
}

int rig_add_link(struct rig *rig, struct fer_link *link, unsigned int host)
{
	struct fer_address address = rig_address(host);
	struct fer_dev *dev;

	if (fer_dev_open(link, NULL, &dev) != 0) {
		cannot("open a device");
		fer_link_close(link);
		return -1;
	}
	if (fer_dev_add_address(dev, &address) != 0) {
		cannot("give a device its address");
		fer_dev_close(dev);
		return -1;
	}
	return rig_add_device(rig, dev);
}

int rig_add_port(struct rig *rig, uint16_t port, unsigned int host)
{
	struct fer_link *link;

	if (fer_link_open_port(port, NULL, &link) != 0)
		return cannot("use a port");
	return rig_add_link(rig, link, host);
}

void rig_stop_services(struct rig *rig)
{
	for (unsigned int i = 0; i < rig->node_count; i++)
		if (rig->nodes[i].service)
			fer_engine_stop(rig->nodes[i].engine);
}

void rig_close(struct rig *rig)
{
	if (rig->nodes == NULL)
		return;
	rig_stop_services(rig);
	for (unsigned int i = 0; i < rig->node_count; i++)
		if (fer_dev_close(rig->nodes[i].dev) != 0)
			cannot("close a device");
	if (rig->sim != NULL)
		simulation_close(rig);
	free(rig->nodes);
	rte_eal_cleanup();
}

uint64_t rig_counter(const struct rig *rig, enum fer_counter counter)
{
	uint64_t *values = allocate(counter + 1, sizeof(*values));
	uint64_t sum = 0;

	for (unsigned int i = 0; i < rig->node_count; i++) {
		fer_dev_counters(rig->nodes[i].dev, values, counter + 1);
		sum += values[counter];
	}
	free(values);
	return sum;
}

void rig_settle(struct rig *rig)
{
	for (uint64_t end = rig_after(rig, 200e-6); rig_now(rig) < end;)
		rig_poll(rig);
}

int ring_open(struct rig *rig, const struct options *options)
{
	static const char *const names[] = {"forth", "back"};
	struct rte_ring *rings[2];

	if (rig_init(rig, options, 2, false) != 0)
		return -1;
	for (unsigned int i = 0; i < 2; i++)
		rings[i] = rte_ring_create(names[i], 256, (int)rte_socket_id(),
					   RING_F_SP_ENQ | RING_F_SC_DEQ);
	for (unsigned int i = 0; i < 2; i++) {
		int port = -1;

		if (rings[0] != NULL && rings[1] != NULL)
			port = rte_eth_from_rings(names[i], &rings[i], 1, &rings[!i], 1,
						  rte_socket_id());
		if (port < 0) {
			warnx("cannot create a ring port: %s", rte_strerror(rte_errno));
			return -1;
		}
		if (rig_add_port(rig, port, i) != 0)
			return -1;
	}
	return 0;
}

int rig_add_loopback(struct rig *rig)
{
	struct fer_link *link;

	if (fer_link_open_loopback(&link) != 0)
		return cannot("open a loopback link");
	return rig_add_link(rig, link, 0);
}

int loopback_open(struct rig *rig, const struct options *options)
{
	return rig_init(rig, options, 1, false) != 0 ? -1 : rig_add_loopback(rig);
}

int port_open(struct rig *rig, const struct options *options)
{
	struct fer_dev *dev;

	if (rig_init(rig, options, 1, false) != 0 ||
	    app_device_open(&options->args, &options->net, NULL, NULL, &dev) != 0)
		return -1;
	return rig_add_device(rig, dev);
}
