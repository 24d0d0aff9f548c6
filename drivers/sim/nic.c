/* SPDX-License-Identifier: BSD-3-Clause */
/* A simulated NIC: the link contract, over finite rings. */
#include <stdio.h>
#include <stdlib.h>

#include <rte_errno.h>

#include "base/error.h"
#include "link/rx_copy.h"
#include "sim/network.h"

/* Making a pool takes longer than a short simulation, so a thread keeps a few for its next. */
static _Thread_local struct rte_mempool *idle_pools[8];

static struct rte_mempool *take_pool(unsigned int mbufs, uint16_t room)
{
	static _Atomic unsigned int serial;
	char name[RTE_MEMPOOL_NAMESIZE];

	for (unsigned int i = 0; i < RTE_DIM(idle_pools); i++) {
		struct rte_mempool *pool = idle_pools[i];

		if (pool && pool->size == mbufs && rte_pktmbuf_data_room_size(pool) == room) {
			idle_pools[i] = NULL;
			return pool;
		}
	}
	snprintf(name, sizeof(name), "sim%u", serial++);
	return rte_pktmbuf_pool_create(name, mbufs, 0, 0, room, SOCKET_ID_ANY);
}

static void give_pool(struct rte_mempool *pool)
{
	for (unsigned int i = 0; i < RTE_DIM(idle_pools) && rte_mempool_full(pool); i++) {
		if (!idle_pools[i]) {
			idle_pools[i] = pool;
			return;
		}
	}
	rte_mempool_free(pool);
}

static struct node *node_of(struct fer_link *link)
{
	return container_of(link, struct node, link);
}

static int nic_start(struct fer_link *link, const struct link_request *request)
{
	struct node *node = node_of(link);
	const unsigned int engines = request->engines;
	const unsigned int handoffs = engines > 1 ? 2 * LINK_HANDOFF_DEPTH * engines : 0;
	struct rte_mempool *pool = take_pool(engines * (LINK_ENGINE_MBUFS + handoffs),
					     RTE_PKTMBUF_HEADROOM + LINK_L2_MAX + node->opts.mtu);

	if (!pool)
		return refuse(ENOMEM, "no mbufs for simulated node %u (%s); give DPDK more memory",
			      node->index, rte_strerror(rte_errno));
	for (unsigned int i = 0; i < engines; i++)
		link->pools[i] = pool;
	link->queues = (uint16_t)RTE_MIN(node->opts.queues, engines);
	link->side_queue = node->opts.side_queue;
	if (!nic_open_flows(node)) {
		give_pool(pool);
		return refuse(ENOMEM, "no memory for the flow rules of node %u", node->index);
	}
	link->rx_ring = node->opts.rx_ring;
	link->mtu = node->opts.mtu;
	link->speed_mbps = node->uplink.rate_mbps;
	link->up = node->carrier;
	node->request = *request;
	return 0;
}

static struct frame *take_received(struct nic_queue *queue)
{
	struct frame *frame = STAILQ_FIRST(&queue->received);

	STAILQ_REMOVE_HEAD(&queue->received, entry);
	queue->rx_used--;
	return frame;
}

static void nic_stop(struct fer_link *link)
{
	struct node *node = node_of(link);

	for (unsigned int i = 0; i < link_rx_queues(link); i++)
		while (node->queues[i].rx_used)
			free(take_received(&node->queues[i]));
	node->sim->stats.leaked_mbufs += rte_mempool_in_use_count(link->pools[0]);
	give_pool(link->pools[0]);
	nic_close_flows(node);
	node->dev = NULL;
}

/* Frames on their way still name the node, so it lasts as long as the simulation. */
static void nic_close(struct fer_link *link __rte_unused)
{
}

static uint16_t nic_receive(struct fer_link *link, uint16_t index, struct rte_mbuf **frames,
			    uint16_t max)
{
	struct node *node = node_of(link);
	struct nic_queue *queue = &node->queues[index];
	const uint16_t engine = link_engine_of(link, index);
	uint64_t *busy_until = &node->queues[engine].busy_until;
	uint64_t bytes = 0;
	uint16_t count = 0;

	while (count < max && queue->rx_used) {
		struct rte_mbuf *mbuf = rte_pktmbuf_alloc(link->pools[engine]);

		if (!mbuf)
			break;

		struct frame *frame = take_received(queue);
		char *to = rte_pktmbuf_append(mbuf, (uint16_t)frame->length);

		if (link->checks_icrc)
			rx_copy(mbuf, frame->bytes, frame->length, frame->bytes);
		else
			memcpy(to, frame->bytes, frame->length);
		bytes += frame->length;
		free(frame);
		frames[count++] = mbuf;
	}
	if (node->opts.rx_mbps)
		*busy_until =
			RTE_MAX(*busy_until, node->sim->now) + bytes * 8000 / node->opts.rx_mbps;
	return count;
}

static int nic_rx_waiting(struct fer_link *link, uint16_t index, uint32_t frames)
{
	const struct node *node = node_of(link);

	return node->opts.hides_backlog ? -1 : node->queues[index].rx_used > frames;
}

static uint16_t nic_transmit(struct fer_link *link, uint16_t index, struct rte_mbuf **frames,
			     uint16_t count)
{
	struct node *node = node_of(link);
	struct nic_queue *queue = &node->queues[index];
	uint16_t taken = 0;

	for (; taken < count && !node->stalled; taken++) {
		uint64_t *free_at = &queue->tx_free_at[queue->tx_next];

		if (*free_at > node->sim->now) {
			node->tx_wakeup = RTE_MIN(node->tx_wakeup, *free_at);
			break;
		}
		*free_at = switch_send(node, rte_pktmbuf_mtod(frames[taken], uint8_t *),
				       frames[taken]->data_len);
		queue->tx_next = (queue->tx_next + 1) % node->opts.tx_ring;
	}
	rte_pktmbuf_free_bulk(frames, taken);
	return taken;
}

static uint64_t nic_now(struct fer_link *link)
{
	return node_of(link)->sim->now;
}

static void nic_random(void *link, void *bytes, size_t size)
{
	dice_fill(&node_of(link)->dice, bytes, size);
}

static const struct link_ops nic_ops = {
	.start = nic_start,
	.stop = nic_stop,
	.close = nic_close,
	.receive = nic_receive,
	.transmit = nic_transmit,
	.now = nic_now,
	.rx_waiting = nic_rx_waiting,
	.random = nic_random,
};

void nic_arrive(struct node *node, struct frame *frame)
{
	struct sim_stats *stats = &node->sim->stats;

	if (!node->dev || !node->carrier || frame->length > node->opts.mtu + LINK_L2_MAX) {
		stats->lost++;
		free(frame);
		return;
	}

	struct nic_queue *queue = nic_steer(node, frame);

	if (queue->rx_used == node->opts.rx_ring) {
		stats->overflowed++;
		free(frame);
		return;
	}
	STAILQ_INSERT_TAIL(&queue->received, frame, entry);
	queue->rx_used++;
	stats->delivered++;
}

struct node *nic_create(struct sim *sim, const struct sim_node_opts *opts)
{
	const size_t rx_queues = opts->queues + opts->side_queue;
	struct node *node = calloc(1, sizeof(*node) + rx_queues * sizeof(node->queues[0]));
	uint64_t *descriptors = calloc((size_t)opts->queues * opts->tx_ring, sizeof(*descriptors));

	if (!node || !descriptors) {
		free(node);
		free(descriptors);
		return NULL;
	}
	node->sim = sim;
	node->opts = *opts;
	node->index = sim->node_count;
	node->dice.state = dice_roll(&sim->dice);
	node->uplink.rate_mbps = opts->rate_mbps ? opts->rate_mbps : sim->opts.rate_mbps;
	node->downlink = node->uplink;
	node->tx_wakeup = SIM_FOREVER;
	node->carrier = true;
	node->queues[0].tx_free_at = descriptors;
	for (size_t i = 0; i < rx_queues; i++)
		STAILQ_INIT(&node->queues[i].received);
	for (size_t i = 0; i < opts->queues; i++)
		node->queues[i].tx_free_at = descriptors + i * opts->tx_ring;
	node->link.ops = &nic_ops;
	node->link.checks_icrc = opts->checks_icrc;
	node->link.socket = SOCKET_ID_ANY;
	sim_mac(node->index, node->link.mac.addr_bytes);
	snprintf(node->link.name, sizeof(node->link.name), "sim%u", node->index);
	snprintf(node->link.driver, sizeof(node->link.driver), "sim");
	return node;
}

void nic_destroy(struct node *node)
{
	free(node->queues[0].tx_free_at);
	free(node);
}
