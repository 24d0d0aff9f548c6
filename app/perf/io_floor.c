/* SPDX-License-Identifier: BSD-3-Clause */
/* Block I/O as bare frames. They arrive in order, so slots take turns and no frame names one. */
#include "io_floor.h"

#include "rig.h"

/* The frames of one burst on their way from one end to the other. */
struct passage {
	struct bare_port *port;
	uint16_t count;
	struct {
		const uint8_t *from;
		uint8_t *to;
		size_t length;
	} frames[BARE_BURST];
};

static void pass_burst(struct passage *passage)
{
	struct bare_port *port = passage->port;
	const uint16_t count = passage->count;
	struct rte_mbuf *burst[BARE_BURST];
	uint16_t received;

	passage->count = 0;
	if (count == 0 || !bare_allocate(port, burst, count))
		return;
	for (uint16_t i = 0; i < count; i++)
		bare_fill(burst[i], passage->frames[i].from, passage->frames[i].length);
	rte_eth_tx_burst(port->id, 0, burst, count);
	received = rte_eth_rx_burst(port->id, 0, burst, count);
	port->broken |= received != count;
	for (uint16_t i = 0; i < received; i++)
		bare_place(port, burst[i], passage->frames[i].to, passage->frames[i].length);
	rte_pktmbuf_free_bulk(burst, received);
}

static void pass(struct passage *passage, void *to, const void *from, size_t length, size_t mtu)
{
	for (size_t at = 0; at < length; at += mtu) {
		passage->frames[passage->count].from = (const uint8_t *)from + at;
		passage->frames[passage->count].to = (uint8_t *)to + at;
		passage->frames[passage->count].length = RTE_MIN(length - at, mtu);
		if (++passage->count == BARE_BURST)
			pass_burst(passage);
	}
}

uint64_t io_floor_pass(struct bare_port *port, struct io_end *host, struct io_end *target,
		       uint32_t mtu, uint64_t until)
{
	struct io_end *source = host->writing ? host : target,
		      *sink = host->writing ? target : host;
	struct passage passage = {.port = port};
	uint64_t ios = 0;

	do {
		for (uint32_t slot = 0; slot < host->window; slot++) {
			const struct io_capsule *command = io_prepare(host, slot, 0);

			pass(&passage, &target->commands[slot], command, IO_COMMAND_BYTES, mtu);
			pass(&passage, io_block(sink, command), io_block(source, command),
			     host->size, mtu);
			pass(&passage, &host->responses[slot], &target->responses[slot],
			     IO_RESPONSE_BYTES, mtu);
		}
		pass_burst(&passage);
		ios += host->window;
	} while (rte_rdtsc() < until && !port->broken);
	return ios;
}

/* How far the frames in one direction have got. */
struct cursor {
	struct io_message message;
	enum io_part part;
	uint32_t slot, offset;
	uint64_t ios;
};

/* One end of two processes. It never waits for room, as the other end may be doing the same. */
struct exchange {
	struct bare_port *port;
	struct io_end *end;
	uint32_t mtu;
	struct cursor in, out;
	struct rte_mbuf *unsent[BARE_BURST];
	uint16_t sent, built;
};

static struct exchange exchange_begin(struct bare_port *port, struct io_end *end, uint32_t mtu)
{
	const struct io_message in = io_message(end, false), out = io_message(end, true);

	return (struct exchange){port, end, mtu, {in, in.first}, {out, out.first}};
}

static struct iovec next_frame(const struct exchange *exchange, struct cursor *cursor)
{
	const struct iovec part = io_part(exchange->end, cursor->slot, cursor->part);
	const struct iovec frame = {(uint8_t *)part.iov_base + cursor->offset,
				    RTE_MIN(part.iov_len - cursor->offset, (size_t)exchange->mtu)};

	cursor->offset += frame.iov_len;
	if (cursor->offset < part.iov_len)
		return frame;
	cursor->offset = 0;
	if (cursor->part++ == cursor->message.last) {
		cursor->part = cursor->message.first;
		cursor->slot = cursor->slot + 1 < exchange->end->window ? cursor->slot + 1 : 0;
		cursor->ios++;
	}
	return frame;
}

static void receive(struct exchange *exchange)
{
	struct rte_mbuf *burst[BARE_BURST];
	uint16_t count = rte_eth_rx_burst(exchange->port->id, 0, burst, BARE_BURST);

	for (uint16_t i = 0; i < count && !exchange->port->broken; i++) {
		const struct iovec frame = next_frame(exchange, &exchange->in);

		bare_place(exchange->port, burst[i], frame.iov_base, frame.iov_len);
	}
	if (count > 0)
		rte_pktmbuf_free_bulk(burst, count);
}

static void build_burst(struct exchange *exchange, uint64_t ios, uint64_t now)
{
	struct iovec frames[BARE_BURST];
	uint16_t count = 0;

	for (; count < BARE_BURST && exchange->out.ios < ios; count++) {
		if (exchange->out.part == IO_COMMAND)
			io_prepare(exchange->end, exchange->out.slot, now);
		frames[count] = next_frame(exchange, &exchange->out);
	}
	if (count == 0 || !bare_allocate(exchange->port, exchange->unsent, count))
		return;
	for (uint16_t i = 0; i < count; i++)
		bare_fill(exchange->unsent[i], frames[i].iov_base, frames[i].iov_len);
	exchange->sent = 0;
	exchange->built = count;
}

/* Sends at most a burst of this end's part in the first `ios` I/Os. */
static void transmit(struct exchange *exchange, uint64_t ios, uint64_t now)
{
	if (exchange->sent == exchange->built)
		build_burst(exchange, ios, now);
	if (exchange->sent < exchange->built)
		exchange->sent +=
			rte_eth_tx_burst(exchange->port->id, 0, exchange->unsent + exchange->sent,
					 exchange->built - exchange->sent);
}

uint64_t io_floor_ask(struct bare_port *port, struct io_end *host, uint32_t mtu, uint64_t until,
		      struct histogram *latency)
{
	struct exchange exchange = exchange_begin(port, host, mtu);
	uint64_t now = rte_rdtsc(), limit = host->window, timed = 0;

	/* Ctrl-C lets the slice end, or slots would be left half read. */
	while (exchange.in.ios < limit && !port->broken && !second_ended) {
		transmit(&exchange, limit, now);
		receive(&exchange);
		now = rte_rdtsc();
		for (; timed < exchange.in.ios; timed++)
			histogram_add(latency, now - host->issued_at[timed % host->window]);
		if (now < until)
			limit = exchange.in.ios + host->window;
	}
	return exchange.in.ios;
}

void io_floor_serve(struct bare_port *port, struct io_end *target, const atomic_uint_least32_t *mtu)
{
	struct exchange exchange = exchange_begin(port, target, atomic_load(mtu));

	while (atomic_load_explicit(mtu, memory_order_relaxed) != 0 && !port->broken) {
		receive(&exchange);
		transmit(&exchange, exchange.in.ios, 0);
	}
}
