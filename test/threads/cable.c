/* SPDX-License-Identifier: BSD-3-Clause */
/* A ring for each pair of queues, and an mbuf pool whose reuse ThreadSanitizer can follow. */
#include "cable.h"

#include <err.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

enum {
	MBUFS = 8191,
	CABLE_MTU = 1500,
	UDP_SOURCE_LOW = 14 + 20 + 1
};

static const struct rte_mempool_ops *ring_ops;
static struct rte_mempool *pool;

/* DPDK's ring is not instrumented, so each mbuf carries the ordering of its own free and reuse. */
static int pool_put(struct rte_mempool *mp, void *const *objects, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		__atomic_store_n(((struct rte_mbuf *)objects[i])->dynfield1, 0, __ATOMIC_RELEASE);
	return ring_ops->enqueue(mp, objects, count);
}

static int pool_get(struct rte_mempool *mp, void **objects, unsigned int count)
{
	const int error = ring_ops->dequeue(mp, objects, count);

	for (unsigned int i = 0; i < count && !error; i++)
		__atomic_load_n(((struct rte_mbuf *)objects[i])->dynfield1, __ATOMIC_ACQUIRE);
	return error;
}

static void create_pool(void)
{
	for (ring_ops = rte_mempool_ops_table.ops; strcmp(ring_ops->name, "ring_mp_mc") != 0;)
		ring_ops++;

	struct rte_mempool_ops ops = *ring_ops;

	snprintf(ops.name, sizeof(ops.name), "cable");
	ops.enqueue = pool_put;
	ops.dequeue = pool_get;
	rte_mempool_register_ops(&ops);
	pool = rte_pktmbuf_pool_create_by_ops("cable", MBUFS, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
					      SOCKET_ID_ANY, ops.name);
	if (!pool)
		errx(1, "no memory for mbufs");
}

static struct cable_end *end_of(struct fer_link *link)
{
	return container_of(link, struct cable_end, link);
}

static int start(struct fer_link *link, const struct link_request *request)
{
	for (unsigned int i = 0; i < request->engines; i++)
		link->pools[i] = pool;
	return 0;
}

static void do_nothing(__rte_unused struct fer_link *link)
{
}

static uint16_t take(struct cable_queue *queue, struct rte_mbuf **frames, uint16_t max)
{
	uint16_t count = 0;

	for (struct lane_ring *ring = queue->from; ring < queue->from + CABLE_QUEUES; ring++) {
		const uint32_t head = ring->head;
		uint32_t tail = ring->tail;

		for (; tail != head && count < max; ring->tail = ++tail)
			frames[count++] = ring->frames[tail % CABLE_DEPTH];
	}
	return count;
}

static uint16_t receive(struct fer_link *link, uint16_t index, struct rte_mbuf **frames,
			uint16_t max)
{
	struct cable_queue *queue = &end_of(link)->queues[index];
	int shut = GATE_SHUT;

	if (queue->gate == GATE_SHUT &&
	    atomic_compare_exchange_strong(&queue->gate, &shut, GATE_HOLDING))
		while (queue->gate == GATE_HOLDING)
			usleep(100);
	return take(queue, frames, max);
}

static uint16_t transmit(struct fer_link *link, uint16_t index, struct rte_mbuf **frames,
			 uint16_t count)
{
	struct cable_end *end = end_of(link);

	for (uint16_t i = 0; i < count; i++) {
		const uint8_t port = *rte_pktmbuf_mtod_offset(frames[i], uint8_t *, UDP_SOURCE_LOW);
		struct cable_queue *queue = &end->peer->queues[port % end->peer->link.queues];
		struct lane_ring *ring = &queue->from[index];

		if (end->drops > 0 && end->drops-- > 0) {
			rte_pktmbuf_free(frames[i]);
			continue;
		}
		if (ring->head - ring->tail == CABLE_DEPTH)
			return i;
		ring->frames[ring->head % CABLE_DEPTH] = frames[i];
		ring->head++;
		if (queue->armed && atomic_exchange(&queue->armed, false))
			eventfd_write(queue->fd, 1);
	}
	return count;
}

static uint64_t now(__rte_unused struct fer_link *link)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static int rx_fd(struct fer_link *link, uint16_t index)
{
	return end_of(link)->queues[index].fd;
}

static void rx_arm(struct fer_link *link, uint16_t index, bool on)
{
	eventfd_t count;

	end_of(link)->queues[index].armed = on;
	if (!on)
		eventfd_read(rx_fd(link, index), &count);
}

void cable_create(struct cable_end ends[2], uint16_t first_queues, uint16_t second_queues)
{
	static const struct link_ops ops = {start,    do_nothing, do_nothing,	  receive,
					    transmit, now,	  .rx_fd = rx_fd, .rx_arm = rx_arm};

	if (!pool)
		create_pool();
	memset(ends, 0, 2 * sizeof(*ends));
	for (uint8_t i = 0; i < 2; i++) {
		ends[i].link = (struct fer_link){.ops = &ops,
						 .name = "cable",
						 .socket = SOCKET_ID_ANY,
						 .mac = {{2, 0, 0, 0, 0, i + 1}},
						 .queues = i ? second_queues : first_queues,
						 .mtu = CABLE_MTU,
						 .up = true};
		ends[i].peer = &ends[!i];
		for (size_t q = 0; q < CABLE_QUEUES; q++)
			ends[i].queues[q].fd = eventfd(0, EFD_NONBLOCK);
	}
}

unsigned int cable_destroy(struct cable_end ends[2])
{
	for (size_t i = 0; i < 2 * CABLE_QUEUES; i++) {
		struct cable_queue *queue = &ends[i % 2].queues[i / 2];
		struct rte_mbuf *frame;

		while (take(queue, &frame, 1))
			rte_pktmbuf_free(frame);
		close(queue->fd);
	}
	return rte_mempool_in_use_count(pool);
}
