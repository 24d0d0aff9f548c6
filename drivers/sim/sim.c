/* SPDX-License-Identifier: BSD-3-Clause */
/* A simulation's nodes, its clock and its controls. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_string_fns.h>

#include "base/error.h"
#include "engine/engine.h"
#include "sim/network.h"
#include "wire/headers.h"

void sim_eal_init(unsigned int megabytes)
{
	char words[160], *argv[16];
	cpu_set_t cpus;

	snprintf(
		words, sizeof(words),
		"sim --no-huge -m %u --no-pci --no-shconf --no-telemetry --log-level=*:error -l %d",
		megabytes, sched_getcpu());

	const int argc = rte_strsplit(words, sizeof(words), argv, RTE_DIM(argv), ' ');

	/* The EAL pins this thread, which would make parallel tests queue for one CPU. */
	sched_getaffinity(0, sizeof(cpus), &cpus);
	if (rte_eal_init(argc, argv) < 0)
		errx(EXIT_FAILURE, "cannot start DPDK: %s", rte_strerror(rte_errno));
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

void sim_opts_init(struct sim_opts *opts)
{
	*opts = (struct sim_opts){
		.seed = 1,
		.rate_mbps = 100000,
		.round_trip_ns = 10000,
		.buffer_bytes = 1 << 20,
		.ecn_min_bytes = 100 << 10,
		.ecn_max_bytes = 400 << 10,
		.poll_ns = 250,
	};
}

void sim_node_opts_init(struct sim_node_opts *opts)
{
	*opts = (struct sim_node_opts){
		.engines = 1,
		.queues = 1,
		.mtu = 4200,
		.rx_burst = LINK_BURST,
		.hold_kib = DEFAULT_HOLD_KIB,
		.cnp_dscp = FER_CNP_DSCP_SAME,
		.tx_ring = 512,
		.rx_ring = 1024,
		.ecn = 1,
		.addresses = true,
	};
}

int sim_create(const struct sim_opts *opts, struct sim **created)
{
	if (opts && (opts->rate_mbps == 0 || opts->poll_ns == 0))
		return refuse(EINVAL, "a simulation's rate and poll time must not be 0");

	struct sim *sim = calloc(1, sizeof(*sim));

	if (!sim)
		return refuse(ENOMEM, "no memory for a simulation");
	if (opts)
		sim->opts = *opts;
	else
		sim_opts_init(&sim->opts);
	sim->dice.state = dice_mix(sim->opts.seed);
	*created = sim;
	return 0;
}

void sim_destroy(struct sim *sim)
{
	for (size_t i = 0; i < sim->arrival_count; i++)
		free(sim->arrivals[i].frame);
	for (unsigned int i = 0; i < sim->node_count; i++)
		nic_destroy(sim->nodes[i]);
	free(sim->arrivals);
	free((void *)sim->nodes);
	free(sim);
}

struct fer_ip sim_ip(unsigned int node)
{
	struct fer_ip ip = {.bytes = {[10] = 0xff, 0xff, 10}};

	put_be16(ip.bytes + 14, (uint16_t)(node + 1));
	return ip;
}

struct fer_ip sim_ip6(unsigned int node)
{
	struct fer_ip ip = {.bytes = {0xfd}};

	put_be16(ip.bytes + 14, (uint16_t)(node + 1));
	return ip;
}

void sim_mac(unsigned int node, uint8_t mac[6])
{
	put_be32(mac, RTE_ETHER_LOCAL_ADMIN_ADDR << 24);
	put_be16(mac + 4, (uint16_t)(node + 1));
}

static int open_device(struct node *node)
{
	const struct fer_address addresses[] = {
		{.ip = sim_ip(node->index), .prefix_len = 16},
		{.ip = sim_ip6(node->index), .prefix_len = 64},
	};
	struct fer_dev_opts opts;

	fer_dev_opts_init(&opts, sizeof(opts));
	opts.engines = node->opts.engines;
	opts.dma_key_mode = node->opts.dma_key_mode;
	opts.ecn = node->opts.ecn;
	opts.rx_burst = node->opts.rx_burst;
	opts.hold_kib = node->opts.hold_kib;
	opts.cnp_dscp = node->opts.cnp_dscp;
	memcpy(opts.dscp_priority, node->opts.dscp_priority, sizeof(opts.dscp_priority));

	int status = fer_dev_open(&node->link, &opts, &node->dev);

	for (size_t i = 0; i < RTE_DIM(addresses) && node->opts.addresses && status == 0; i++) {
		status = fer_dev_add_address(node->dev, &addresses[i]);
		if (status < 0)
			fer_dev_close(node->dev);
	}
	return status;
}

int sim_add_node(struct sim *sim, const struct sim_node_opts *opts, struct fer_dev **dev)
{
	struct sim_node_opts defaults;

	sim_node_opts_init(&defaults);
	opts = opts ? opts : &defaults;
	if (opts->queues == 0 || opts->tx_ring == 0 || opts->rx_ring == 0)
		return refuse(EINVAL, "a simulated node needs a queue, and room in its rings");
	if (opts->mtu < LINK_LEAST_MTU || opts->mtu > MAX_LINK_MTU)
		return refuse(EINVAL, "a simulated link's MTU is from %d to %d", LINK_LEAST_MTU,
			      MAX_LINK_MTU);
	if (sim->node_count == MAX_NODES)
		return refuse(ENOSPC, "a simulation has at most %d nodes", MAX_NODES);

	struct node **nodes = (struct node **)reallocarray((void *)sim->nodes, sim->node_count + 1,
							   sizeof(struct node *));

	if (nodes)
		sim->nodes = nodes;

	struct node *node = nodes ? nic_create(sim, opts) : NULL;

	if (!node)
		return refuse(ENOMEM, "no memory for a simulated node");
	/* Listed even if it fails to open, since it may have sent frames by then. */
	nodes[sim->node_count++] = node;

	const int status = open_device(node);

	if (status < 0)
		return status;
	*dev = node->dev;
	return (int)node->index;
}

uint64_t sim_now(const struct sim *sim)
{
	return sim->now;
}

static bool is_polled(const struct node *node)
{
	return node->dev && !node->paused;
}

static bool poll_engines(struct sim *sim)
{
	unsigned int work = 0;

	for (unsigned int n = 0; n < sim->node_count; n++) {
		struct node *node = sim->nodes[n];

		node->tx_wakeup = SIM_FOREVER;
		if (!is_polled(node))
			continue;
		for (unsigned int i = 0; i < node->opts.engines; i++)
			work |= nic_is_busy(node, i) || engine_poll(fer_dev_engine(node->dev, i));
		nic_serve_flows(node);
	}
	return work != 0;
}

static uint64_t next_event(const struct sim *sim)
{
	uint64_t next = sim->arrival_count ? sim->arrivals[0].when : SIM_FOREVER;

	for (unsigned int n = 0; n < sim->node_count && next > sim->now + sim->opts.poll_ns; n++) {
		const struct node *node = sim->nodes[n];

		next = RTE_MIN(next, node->tx_wakeup);
		for (unsigned int i = 0; i < node->opts.engines && is_polled(node); i++)
			next = RTE_MIN(next, engine_next_deadline(fer_dev_engine(node->dev, i)));
	}
	return next;
}

static void advance(struct sim *sim, uint64_t next, uint64_t deadline)
{
	next = RTE_MAX(next, sim->now + sim->opts.poll_ns);
	sim->now = RTE_MAX(sim->now, RTE_MIN(next, deadline));
	switch_run(sim);
}

bool sim_step(struct sim *sim, uint64_t deadline)
{
	const uint64_t next = poll_engines(sim) ? sim->now : next_event(sim);

	if (next == SIM_FOREVER && deadline == SIM_FOREVER)
		return false;
	advance(sim, next, deadline);
	return sim->now < deadline;
}

void sim_run(struct sim *sim, uint64_t duration_ns)
{
	const uint64_t deadline = sim->now + duration_ns;

	while (sim_step(sim, deadline))
		;
}

void sim_settle(struct sim *sim)
{
	for (;;) {
		const bool busy = poll_engines(sim);

		if (!busy && sim->arrival_count == 0)
			return;
		advance(sim, busy ? sim->now : next_event(sim), SIM_FOREVER);
	}
}

void sim_set_faults(struct sim *sim, const struct sim_faults *faults)
{
	sim->opts.faults = *faults;
}

void sim_set_side(struct sim *sim, unsigned int node, unsigned int side)
{
	sim->nodes[node]->side = side;
}

static void report(const struct node *node, enum link_event event)
{
	if (node->dev)
		node->request.report(node->request.report_arg, event);
}

void sim_set_carrier(struct sim *sim, unsigned int node, bool up)
{
	sim->nodes[node]->carrier = up;
	report(sim->nodes[node], up ? LINK_UP : LINK_DOWN);
}

void sim_reset_port(struct sim *sim, unsigned int node)
{
	report(sim->nodes[node], LINK_RESET);
}

void sim_stall_tx(struct sim *sim, unsigned int node, bool stalled)
{
	sim->nodes[node]->stalled = stalled;
}

void sim_pause(struct sim *sim, unsigned int node, bool paused)
{
	sim->nodes[node]->paused = paused;
}

struct rte_mempool *sim_pool(struct sim *sim, unsigned int node)
{
	return sim->nodes[node]->link.pools[0];
}

void sim_set_hook(struct sim *sim, sim_hook_fn *hook, void *arg)
{
	sim->hook = hook;
	sim->hook_arg = arg;
}

const struct sim_stats *sim_stats(const struct sim *sim)
{
	return &sim->stats;
}
