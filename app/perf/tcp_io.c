/* SPDX-License-Identifier: BSD-3-Clause */
/* Moves commands, blocks and responses through sockets. */
#include "tcp_io.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_memory.h>

#include "rig.h"
#include "workload.h"

#define EVENTS 64
#define IOVECS 256
#define READ_AHEAD 65536
#define CHEAP_COPY 16384 /* bytes that cost less to copy than another system call does */

struct tcp_entry {
	STAILQ_ENTRY(tcp_entry) next;
	uint32_t slot;
};

/* The messages in one direction of a connection. */
struct queue {
	STAILQ_HEAD(, tcp_entry) entries;
	size_t done; /* bytes of the first */
};

struct tcp_connection {
	int socket;
	struct queue sending, awaited; /* only the host knows what it awaits */
	struct tcp_connection *next_unsent;
	/* The target's: the command that is arriving, and how much of it and its block is there. */
	struct io_capsule command;
	size_t arrived;
};

static size_t message_bytes(const struct io_end *end, bool outgoing)
{
	const struct io_message message = io_message(end, outgoing);

	return (message.first == IO_COMMAND ? IO_COMMAND_BYTES : IO_RESPONSE_BYTES) +
	       (message.first != message.last ? end->size : 0);
}

/* Lists the memory of a queue's messages in iovecs[IOVECS]. Returns how many it took. */
static size_t list_memory(const struct io_end *end, const struct queue *queue, bool outgoing,
			  struct iovec *iovecs)
{
	const struct io_message message = io_message(end, outgoing);
	size_t count = 0, skip = queue->done;
	const struct tcp_entry *entry;

	STAILQ_FOREACH(entry, &queue->entries, next)
	{
		for (enum io_part part = message.first; part <= message.last; part++) {
			const struct iovec whole = io_part(end, entry->slot, part);

			if (skip < whole.iov_len)
				iovecs[count++] = (struct iovec){(uint8_t *)whole.iov_base + skip,
								 whole.iov_len - skip};
			skip -= RTE_MIN(skip, whole.iov_len);
			if (count == IOVECS)
				return count;
		}
	}
	return count;
}

/* Removes the first message if all of it is done. */
static struct tcp_entry *take_done(struct queue *queue, size_t bytes)
{
	struct tcp_entry *entry = STAILQ_FIRST(&queue->entries);

	if (queue->done < bytes)
		return NULL;
	queue->done -= bytes;
	STAILQ_REMOVE_HEAD(&queue->entries, next);
	return entry;
}

/* Returns the bytes moved, which are 0 if the socket is not ready, or -1. */
static ssize_t transfer(int socket, struct iovec *iovecs, size_t count, bool outgoing)
{
	struct msghdr message = {.msg_iov = iovecs, .msg_iovlen = count};
	ssize_t bytes =
		outgoing ? sendmsg(socket, &message, MSG_NOSIGNAL) : recvmsg(socket, &message, 0);

	if (likely(bytes > 0))
		return bytes;
	if (bytes < 0 && errno == EAGAIN)
		return 0;
	warnx("lost the other end: %s", bytes == 0 ? "it has left" : strerror(errno));
	return -1;
}

static void enqueue(struct tcp_io *io, struct tcp_connection *connection, uint32_t slot)
{
	if (STAILQ_EMPTY(&connection->sending.entries)) {
		connection->next_unsent = io->unsent;
		io->unsent = connection;
	}
	STAILQ_INSERT_TAIL(&connection->sending.entries, &io->sending[slot], next);
}

/* A connection whose socket is full stays on the list. Returns how many sent something, or -1. */
static int flush(struct tcp_io *io)
{
	const size_t each = message_bytes(&io->end, true);
	struct iovec iovecs[IOVECS];
	int moved = 0;

	for (struct tcp_connection **link = &io->unsent; *link != NULL;) {
		struct tcp_connection *connection = *link;
		struct queue *queue = &connection->sending;
		ssize_t bytes = transfer(connection->socket, iovecs,
					 list_memory(&io->end, queue, true, iovecs), true);

		if (bytes < 0)
			return -1;
		moved += bytes > 0;
		for (queue->done += bytes; take_done(queue, each) != NULL;)
			continue;
		if (STAILQ_EMPTY(&queue->entries))
			*link = connection->next_unsent;
		else
			link = &connection->next_unsent;
	}
	return moved;
}

static void queue_commands(struct tcp_io *io, uint64_t now)
{
	struct io_end *host = &io->end;

	for (; host->idle_count > 0 && io->posted < io->limit; io->posted++) {
		const uint32_t slot = io_prepare(host, host->idle[--host->idle_count], now)->slot;
		struct tcp_connection *connection =
			&io->connections[io_random(host, io->connection_count)];

		enqueue(io, connection, slot);
		STAILQ_INSERT_TAIL(&connection->awaited.entries, &io->awaited[slot], next);
	}
}

static int receive_responses(struct tcp_io *io, struct tcp_connection *connection)
{
	const size_t each = message_bytes(&io->end, false);
	struct queue *queue = &connection->awaited;
	struct iovec iovecs[IOVECS];
	ssize_t bytes = transfer(connection->socket, iovecs,
				 list_memory(&io->end, queue, false, iovecs), false);
	const uint64_t now = rte_rdtsc();
	const struct tcp_entry *entry;

	if (bytes < 0)
		return -1;
	for (queue->done += bytes; (entry = take_done(queue, each)) != NULL; io->completed++)
		if (!io_finish(&io->end, &io->end.responses[entry->slot], now, &io->latency))
			return -1;
	return 0;
}

/* Where the target's next bytes belong: in the command, or in the block that it names. */
static struct iovec destination(const struct io_end *target, struct tcp_connection *connection)
{
	const size_t at = connection->arrived;

	if (at < IO_COMMAND_BYTES)
		return (struct iovec){(uint8_t *)&connection->command + at, IO_COMMAND_BYTES - at};
	return (struct iovec){io_block(target, &connection->command) + at - IO_COMMAND_BYTES,
			      IO_COMMAND_BYTES + target->size - at};
}

/* So many bytes have reached their destination. Queues the answer to a whole message. */
static bool advance(struct tcp_io *io, struct tcp_connection *connection, size_t bytes)
{
	const struct io_capsule *command = &connection->command;
	struct io_end *target = &io->end;

	connection->arrived += bytes;
	if (connection->arrived == IO_COMMAND_BYTES && !io_check_capsule(target, command))
		return false;
	if (connection->arrived < message_bytes(target, false))
		return true;
	if (target->writing && !io_check_stamps(target, command))
		return false;
	connection->arrived = 0;
	target->commands[command->slot] = *command;
	target->responses[command->slot].slot = command->slot;
	enqueue(io, connection, command->slot);
	io->completed++;
	return true;
}

/*
 * A block's place is unknown until its command is in. So the same call reads ahead into a buffer,
 * except that long blocks are left for the next call to put in place.
 */
static int receive_commands(struct tcp_io *io, struct tcp_connection *connection)
{
	static uint8_t ahead[READ_AHEAD];
	const bool long_blocks = io->end.writing && io->end.size > CHEAP_COPY;
	struct iovec iovecs[] = {destination(&io->end, connection),
				 {ahead, long_blocks ? IO_COMMAND_BYTES : READ_AHEAD}};
	ssize_t bytes = transfer(connection->socket, iovecs, RTE_DIM(iovecs), false);
	size_t length = RTE_MIN((size_t)bytes, iovecs[0].iov_len);

	if (bytes < 0 || !advance(io, connection, length))
		return -1;
	for (size_t at = 0, end = bytes - length; at < end; at += length) {
		const struct iovec place = destination(&io->end, connection);

		length = RTE_MIN(end - at, place.iov_len);
		memcpy(place.iov_base, ahead + at, length);
		if (!advance(io, connection, length))
			return -1;
	}
	/* Answering each connection at once keeps the host busy meanwhile. */
	return flush(io) < 0 ? -1 : 0;
}

int tcp_io_turn(struct tcp_io *io, uint64_t *now)
{
	const uint64_t start = *now;
	struct epoll_event events[EVENTS];
	int sent, ready;

	if (io->end.host)
		queue_commands(io, start);
	sent = flush(io);
	if (sent < 0)
		return -1;
	ready = epoll_wait(io->epoll, events, EVENTS, 0);
	for (int i = 0; i < ready; i++)
		if ((io->end.host ? receive_responses : receive_commands)(io, events[i].data.ptr) !=
		    0)
			return -1;
	*now = rte_rdtsc();
	if (sent == 0 && ready <= 0)
		return 0;
	io->busy += *now - start;
	return 1;
}

static int watch(struct tcp_io *io, struct tcp_connection *connection, int socket)
{
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = connection};

	connection->socket = socket;
	STAILQ_INIT(&connection->sending.entries);
	STAILQ_INIT(&connection->awaited.entries);
	if (io->epoll >= 0 && epoll_ctl(io->epoll, EPOLL_CTL_ADD, socket, &event) == 0)
		return 0;
	warn("cannot watch a socket");
	return -1;
}

struct tcp_io *tcp_io_open(const struct plan *plan, bool host, const int *sockets)
{
	struct tcp_io *io = allocate(1, sizeof(*io));
	bool ready = io_open(&io->end, plan, host, workloads[plan->workload] == &io_write,
			     SOCKET_ID_ANY) == 0;

	io->sending = allocate(plan->depth, sizeof(*io->sending));
	io->awaited = allocate(plan->depth, sizeof(*io->awaited));
	for (uint32_t slot = 0; slot < plan->depth; slot++)
		io->sending[slot].slot = io->awaited[slot].slot = slot;
	io->connections = allocate(plan->qps, sizeof(*io->connections));
	io->connection_count = plan->qps;
	io->epoll = epoll_create1(EPOLL_CLOEXEC);
	for (uint32_t i = 0; ready && i < plan->qps; i++)
		ready = watch(io, &io->connections[i], sockets[i]) == 0;
	if (ready)
		return io;
	tcp_io_close(io);
	return NULL;
}

void tcp_io_close(struct tcp_io *io)
{
	if (io->epoll >= 0)
		close(io->epoll);
	io_close(&io->end);
	free(io->connections);
	free(io->sending);
	free(io->awaited);
	free(io);
}
