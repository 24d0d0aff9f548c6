/* SPDX-License-Identifier: BSD-3-Clause */
/* The floor's port and slices, and its streams and round trips over memif. */
#include "floor.h"

#include <err.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include <rte_alarm.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>

#include "io_floor.h"

enum {
	MBUFS = 1023,
	MBUF_CACHE = 256,
	MBUF_ROOM = 4480,
	DESCRIPTORS = 256
};

struct floor {
	struct floor_signals *signals;
	struct bare_port port;
	uint8_t *source, *sink;
	size_t from, to;
	uint32_t size, payload; /* of a message, and of a frame */
	bool latency;
};

static sem_t held, released;

static void await(sem_t *semaphore)
{
	while (sem_wait(semaphore) != 0)
		continue;
}

static void be_held(void *arg __rte_unused)
{
	sem_post(&held);
	await(&released);
}

/* That thread unmaps the rings if the other process ends. Ferrule guards only its own ports. */
static void hold_interrupt_thread(void)
{
	if (rte_eal_alarm_set(1, be_held, NULL) != 0)
		errx(APP_EXIT_FAILURE, "cannot set an alarm");
	await(&held);
}

static void release_interrupt_thread(void)
{
	sem_post(&released);
}

struct floor *floor_open(uint16_t port, const struct plan *plan, struct floor_signals *signals)
{
	struct floor *floor = allocate(1, sizeof(*floor));
	const struct rte_eth_conf conf = {0};
	int node = (int)rte_socket_id();

	sem_init(&held, 0, 0);
	sem_init(&released, 0, 0);
	*floor = (struct floor){
		.signals = signals,
		.port.pool =
			rte_pktmbuf_pool_create("floor", MBUFS, MBUF_CACHE, 0, MBUF_ROOM, node),
		.source = rte_malloc(NULL, MIN_SPAN, 4096),
		.sink = rte_malloc(NULL, MIN_SPAN, 4096),
		.size = plan->size,
		.port.id = port,
		.latency = workloads[plan->workload]->latency,
	};
	if (floor->port.pool == NULL || floor->source == NULL || floor->sink == NULL ||
	    rte_eth_dev_configure(port, 1, 1, &conf) != 0 ||
	    rte_eth_rx_queue_setup(port, 0, DESCRIPTORS, node, NULL, floor->port.pool) != 0 ||
	    rte_eth_tx_queue_setup(port, 0, DESCRIPTORS, node, NULL) != 0 ||
	    rte_eth_dev_start(port) != 0) {
		warnx("cannot set up the floor's port");
		floor_close(floor);
		return NULL;
	}
	memset(floor->source, 0x5a, MIN_SPAN);
	memset(floor->sink, 0, MIN_SPAN);
	return floor;
}

void floor_close(struct floor *floor)
{
	if (floor == NULL)
		return;
	hold_interrupt_thread();
	rte_eth_dev_stop(floor->port.id);
	release_interrupt_thread();
	rte_mempool_free(floor->port.pool);
	rte_free(floor->source);
	rte_free(floor->sink);
	free(floor);
}

static size_t advance(size_t offset, size_t payload)
{
	offset += payload;
	return offset + payload > MIN_SPAN ? 0 : offset;
}

static bool running(const struct floor *floor)
{
	return atomic_load_explicit(&floor->signals->payload, memory_order_relaxed) != 0 &&
	       !floor->port.broken && !interrupted;
}

static void transmit(struct floor *floor, uint16_t count)
{
	const size_t payload = floor->payload;
	struct rte_mbuf *burst[BARE_BURST];
	uint16_t sent = 0;

	if (!bare_allocate(&floor->port, burst, count))
		return;
	for (uint16_t i = 0; i < count; i++, floor->from = advance(floor->from, payload))
		bare_fill(burst[i], floor->source + floor->from, payload);
	do
		sent += rte_eth_tx_burst(floor->port.id, 0, burst + sent, count - sent);
	while (sent < count && running(floor));
	if (sent < count)
		rte_pktmbuf_free_bulk(burst + sent, count - sent);
}

static uint16_t receive(struct floor *floor)
{
	const size_t payload = floor->payload;
	struct rte_mbuf *burst[BARE_BURST];
	uint16_t count = rte_eth_rx_burst(floor->port.id, 0, burst, BARE_BURST);

	for (uint16_t i = 0; i < count; i++, floor->to = advance(floor->to, payload))
		bare_place(&floor->port, burst[i], floor->sink + floor->to, payload);
	if (count > 0)
		rte_pktmbuf_free_bulk(burst, count);
	return count;
}

static uint32_t frames_per_message(const struct floor *floor)
{
	return (floor->size + floor->payload - 1) / floor->payload;
}

static void transmit_message(struct floor *floor)
{
	for (uint32_t left = frames_per_message(floor); left > 0;
	     left -= RTE_MIN(left, (uint32_t)BARE_BURST))
		transmit(floor, RTE_MIN(left, (uint32_t)BARE_BURST));
}

static bool receive_message(struct floor *floor)
{
	for (uint32_t left = frames_per_message(floor); left > 0; left -= receive(floor))
		if (!running(floor))
			return false;
	return true;
}

void floor_serve(void *context, struct side *target)
{
	struct floor *floor = context;
	struct floor_signals *signals = floor->signals;
	uint64_t received = 0;

	floor->payload = atomic_load(&signals->payload);
	if (floor->payload == 0)
		return;
	floor->to = floor->from = 0;
	hold_interrupt_thread();
	atomic_store(&signals->serving, true);
	if (target->io != NULL)
		io_floor_serve(&floor->port, target->io, &signals->payload);
	while (floor->latency && receive_message(floor))
		transmit_message(floor);
	while (running(floor)) {
		uint16_t count = receive(floor);

		if (count == 0 &&
		    atomic_load_explicit(&signals->received, memory_order_relaxed) != received)
			atomic_store(&signals->received, received);
		received += count;
	}
	release_interrupt_thread();
	if (floor->port.broken)
		exit(APP_EXIT_FAILURE);
	atomic_store(&signals->serving, false);
}

static uint64_t stream(struct floor *floor, uint64_t end)
{
	uint64_t frames = 0;

	do {
		transmit(floor, BARE_BURST);
		frames += BARE_BURST;
	} while (rte_rdtsc() < end && running(floor));
	while (atomic_load(&floor->signals->received) < frames && running(floor))
		rte_pause();
	return frames;
}

static uint64_t ping(struct floor *floor, uint64_t end, struct histogram *latency)
{
	uint64_t now = rte_rdtsc(), frames = 0;

	do {
		uint64_t before = now;

		transmit_message(floor);
		if (!receive_message(floor))
			break;
		now = rte_rdtsc();
		histogram_add(latency, now - before);
		frames += frames_per_message(floor);
	} while (now < end);
	return frames;
}

/* Returns the bytes of payload that were moved. */
static uint64_t move(struct floor *floor, const struct side *initiator, const struct side *target,
		     uint64_t end, struct histogram *latency)
{
	if (initiator->io == NULL)
		return floor->payload *
		       (floor->latency ? ping(floor, end, latency) : stream(floor, end));
	if (target != NULL)
		return floor->size *
		       io_floor_pass(&floor->port, initiator->io, target->io, floor->payload, end);
	return floor->size *
	       io_floor_ask(&floor->port, initiator->io, floor->payload, end, latency);
}

static void wake_other_end(struct floor *floor)
{
	hold_interrupt_thread();
	atomic_store(&floor->signals->received, 0);
	atomic_store(&floor->signals->payload, floor->payload);
	while (!atomic_load(&floor->signals->serving) && !interrupted)
		rte_pause();
}

static void dismiss_other_end(struct floor *floor)
{
	atomic_store(&floor->signals->payload, 0);
	release_interrupt_thread();
	while (atomic_load(&floor->signals->serving) && !interrupted)
		rte_pause();
}

double floor_slice(struct floor *floor, const struct side *initiator, const struct side *target,
		   uint32_t mtu, uint64_t ticks, struct histogram *latency)
{
	uint64_t start, bytes;
	double rate;

	floor->payload = initiator->io != NULL ? mtu : RTE_MIN(floor->size, mtu);
	floor->to = floor->from = 0;
	if (floor->signals != NULL)
		wake_other_end(floor);
	start = rte_rdtsc();
	bytes = move(floor, initiator, target, start + ticks, latency);
	rate = (double)bytes / (double)(rte_rdtsc() - start);
	if (floor->signals != NULL)
		dismiss_other_end(floor);
	return floor->port.broken ? -1 : rate;
}
