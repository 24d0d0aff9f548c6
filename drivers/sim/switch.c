/* SPDX-License-Identifier: BSD-3-Clause */
/* Frames on their way: cables, the switch's queues, and everything that can go wrong there. */
#include <stdlib.h>

#include <isa-l/crc.h>

#include "sim/network.h"
#include "wire/packet.h"

enum {
	MIN_FRAME = 60,
	FRAMING = 8 + 4 + 12, /* Preamble, FCS and gap. */
	HOPS_PER_ROUND_TRIP = 4,
};

static bool earlier(const struct arrival *a, const struct arrival *b)
{
	return a->when != b->when ? a->when < b->when : a->serial < b->serial;
}

static bool grow_arrivals(struct sim *sim)
{
	const size_t room = 2 * sim->arrival_room + 256;
	struct arrival *arrivals = reallocarray(sim->arrivals, room, sizeof(*arrivals));

	if (!arrivals)
		return false;
	sim->arrivals = arrivals;
	sim->arrival_room = room;
	return true;
}

/* Without memory, as with a NULL frame, the network is merely congested. */
static void schedule(struct sim *sim, struct frame *frame, uint64_t when)
{
	const struct arrival arrival = {when, sim->next_serial++, frame};

	if (!frame || (sim->arrival_count == sim->arrival_room && !grow_arrivals(sim))) {
		sim->stats.overflowed++;
		free(frame);
		return;
	}

	size_t at = sim->arrival_count++;

	for (; at && earlier(&arrival, &sim->arrivals[(at - 1) / 2]); at = (at - 1) / 2)
		sim->arrivals[at] = sim->arrivals[(at - 1) / 2];
	sim->arrivals[at] = arrival;
}

static struct arrival take_earliest(struct sim *sim)
{
	struct arrival *heap = sim->arrivals;
	const struct arrival first = heap[0], last = heap[--sim->arrival_count];
	size_t at = 0;

	for (size_t child = 1; child < sim->arrival_count; child = 2 * at + 1) {
		if (child + 1 < sim->arrival_count && earlier(&heap[child + 1], &heap[child]))
			child++;
		if (!earlier(&heap[child], &last))
			break;
		heap[at] = heap[child];
		at = child;
	}
	heap[at] = last;
	return first;
}

static struct frame *frame_create(const uint8_t *bytes, uint32_t length, struct node *from,
				  struct node *to)
{
	struct frame *frame = malloc(sizeof(*frame) + RTE_MAX(length, (uint32_t)MIN_FRAME));

	if (frame) {
		*frame = (struct frame){.from = from, .to = to, .length = length};
		memcpy(frame->bytes, bytes, length);
	}
	return frame;
}

static struct frame *frame_copy(const struct frame *frame, struct node *to)
{
	return frame_create(frame->bytes, frame->length, frame->from, to);
}

/* Queues a frame behind those on the cable. Returns when its last bit has left. */
static uint64_t cable_send(struct cable *cable, uint64_t now, uint32_t length)
{
	const uint64_t bits = 8 * ((uint64_t)RTE_MAX(length, (uint32_t)MIN_FRAME) + FRAMING);

	cable->free_at_ps =
		RTE_MAX(cable->free_at_ps, now * 1000) + bits * 1000000 / cable->rate_mbps;
	return (cable->free_at_ps + 999) / 1000;
}

static uint64_t cable_backlog(const struct cable *cable, uint64_t now)
{
	if (cable->free_at_ps <= now * 1000)
		return 0;
	return (cable->free_at_ps - now * 1000) * cable->rate_mbps / 8000000;
}

uint64_t switch_send(struct node *from, const uint8_t *bytes, uint32_t length)
{
	struct sim *sim = from->sim;
	const uint64_t gone = cable_send(&from->uplink, sim->now, length);
	struct frame *frame = frame_create(bytes, length, from, NULL);

	sim->stats.sent++;
	sim->stats.digest = dice_mix(sim->stats.digest + sim->now) ^
			    ((uint64_t)from->index << 32 | crc32_gzip_refl(0, bytes, length));
	if (frame && length < MIN_FRAME) {
		memset(frame->bytes + length, 0, MIN_FRAME - length);
		frame->length = MIN_FRAME;
	}
	if (frame && ((sim->hook && !sim->hook(sim->hook_arg, from->index, frame->bytes, length)) ||
		      !from->carrier)) {
		sim->stats.lost++;
		free(frame);
	} else {
		schedule(sim, frame, gone + sim->opts.round_trip_ns / HOPS_PER_ROUND_TRIP);
	}
	return gone;
}

void sim_inject(struct sim *sim, unsigned int to, const void *frame, uint32_t length,
		uint64_t delay_ns)
{
	schedule(sim, frame_create(frame, length, NULL, sim->nodes[to]), sim->now + delay_ns);
}

/* Returns false if the frame is not ECN-capable. */
static bool mark_congested(struct frame *frame)
{
	uint32_t offset;
	uint16_t vlan;
	const uint16_t type = frame_type(frame->bytes, frame->length, &offset, &vlan);
	uint8_t *ip = frame->bytes + offset;

	if (type == RTE_ETHER_TYPE_IPV6 && ip[1] >> 4 & ECN_CONGESTED) {
		ip[1] |= ECN_CONGESTED << 4;
		return true;
	}
	if (type != RTE_ETHER_TYPE_IPV4 || !(ip[1] & ECN_CONGESTED))
		return false;

	/* Incrementally (RFC 1624), so that a corrupt header stays detectably so. */
	const uint32_t sum = (uint16_t)~get_be16(ip + 10) + (~ip[1] & ECN_CONGESTED);

	ip[1] |= ECN_CONGESTED;
	put_be16(ip + 10, (uint16_t) ~(sum + (sum >> 16)));
	return true;
}

static bool should_mark(struct sim *sim, uint64_t backlog)
{
	const uint32_t min = sim->opts.ecn_min_bytes, max = sim->opts.ecn_max_bytes;

	return backlog > min &&
	       (backlog >= max || dice_chance(&sim->dice, (double)(backlog - min) / (max - min)));
}

static void enqueue(struct sim *sim, struct frame *frame, uint64_t now)
{
	const struct sim_faults *faults = &sim->opts.faults;

	if (!frame ||
	    cable_backlog(&frame->to->downlink, now) + frame->length > sim->opts.buffer_bytes) {
		sim->stats.overflowed++;
		free(frame);
		return;
	}

	const uint64_t backlog = cable_backlog(&frame->to->downlink, now);
	uint64_t when = cable_send(&frame->to->downlink, now, frame->length) +
			sim->opts.round_trip_ns / HOPS_PER_ROUND_TRIP;

	sim->stats.peak_queue_bytes = RTE_MAX(sim->stats.peak_queue_bytes, backlog + frame->length);
	if (should_mark(sim, backlog))
		sim->stats.marked += mark_congested(frame);
	if (dice_chance(&sim->dice, faults->corrupt)) {
		const uint32_t bit = dice_below(&sim->dice, 8 * (frame->length - ETH_SIZE));

		frame->bytes[ETH_SIZE + bit / 8] ^= 1U << bit % 8;
		sim->stats.corrupted++;
	}
	if (dice_chance(&sim->dice, faults->reorder)) {
		when += dice_roll(&sim->dice) % (faults->reorder_ns + 1);
		sim->stats.reordered++;
	}
	schedule(sim, frame, when);
}

static void forward_to(struct sim *sim, struct frame *frame, uint64_t now)
{
	const struct sim_faults *faults = &sim->opts.faults;

	if (!frame->to || frame->to->side != frame->from->side ||
	    (faults->max_frame && frame->length > faults->max_frame) ||
	    dice_chance(&sim->dice, faults->loss)) {
		sim->stats.lost++;
		free(frame);
		return;
	}
	if (dice_chance(&sim->dice, faults->duplicate)) {
		sim->stats.duplicated++;
		enqueue(sim, frame_copy(frame, frame->to), now);
	}
	enqueue(sim, frame, now);
}

static void forward(struct sim *sim, struct frame *frame, uint64_t now)
{
	if (!(frame->bytes[0] & RTE_ETHER_GROUP_ADDR)) {
		const unsigned int index = get_be16(frame->bytes + 4) - 1U;

		if (index < sim->node_count &&
		    !memcmp(frame->bytes, &sim->nodes[index]->link.mac, RTE_ETHER_ADDR_LEN))
			frame->to = sim->nodes[index];
		forward_to(sim, frame, now);
		return;
	}
	for (unsigned int i = 0; i < sim->node_count; i++) {
		struct node *to = sim->nodes[i];
		struct frame *copy = to != frame->from ? frame_copy(frame, to) : NULL;

		if (copy)
			forward_to(sim, copy, now);
	}
	free(frame);
}

void switch_run(struct sim *sim)
{
	while (sim->arrival_count && sim->arrivals[0].when <= sim->now) {
		const struct arrival arrival = take_earliest(sim);

		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a frame is in the heap only once. */
		if (arrival.frame->to)
			nic_arrive(arrival.frame->to, arrival.frame);
		else
			forward(sim, arrival.frame, arrival.when);
	}
}
