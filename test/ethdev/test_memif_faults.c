/* SPDX-License-Identifier: BSD-3-Clause */
/* Ferrule's memif link against a peer that breaks the protocol, which the test plays. */

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../drivers/ethdev/interrupt_thread.h"
#include "../../drivers/memif/arguments.h"
#include "../../drivers/memif/channel.h"
#include "links.h"

enum {
	LOG2_SLOTS = 3,
	SLOTS = 1 << LOG2_SLOTS,
	/* The region has two rings, and then buffers. */
	TO_CLIENT = 1024,
	BUFFERS = 4096,
	REGION = 16384,
	MBUF_ROOM = 2048,
};

static struct end end;
static struct memif_arguments arguments;
static struct {
	int channel, memory, interrupt;
	uint8_t *base;
	size_t size;
	struct memif_ring *out, *in;
} peer;

/* What a client sends, with a descriptor each. A test may spoil it first. */
static struct memif_message script[5];
static int attached[RTE_DIM(script)];
enum {
	INIT,
	ADD_REGION,
	ADD_OUT,
	ADD_IN,
	CONNECT
};

static struct memif_message hear(int channel, int *fd)
{
	struct memif_message message;
	int unwanted;

	assert_int_equal(poll(&(struct pollfd){.fd = channel, .events = POLLIN}, 1, -1), 1);
	assert_true(memif_receive(channel, &message, fd ? fd : &unwanted));
	if (!fd && unwanted >= 0)
		close(unwanted);
	return message;
}

static int dial(void)
{
	const int channel = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	assert_int_equal(connect(channel, &arguments.address.un, arguments.address.size), 0);
	assert_int_equal(hear(channel, NULL).type, MEMIF_HELLO);
	return channel;
}

static void map_peer(size_t size)
{
	peer.size = size;
	peer.base = mmap(NULL, peer.size, PROT_READ | PROT_WRITE, MAP_SHARED, peer.memory, 0);
	assert_ptr_not_equal(peer.base, MAP_FAILED);
}

static void prepare_client(bool sealed)
{
	peer.memory = memfd_create("peer", MFD_ALLOW_SEALING);
	peer.interrupt = eventfd(0, 0);
	assert_int_equal(ftruncate(peer.memory, REGION), 0);
	assert_int_equal(fcntl(peer.memory, F_ADD_SEALS, sealed ? F_SEAL_SHRINK : 0), 0);
	map_peer(REGION);
	peer.out = (void *)peer.base;
	peer.in = (void *)(peer.base + TO_CLIENT);
	peer.out->cookie = peer.in->cookie = MEMIF_COOKIE;
	peer.in->flags = MEMIF_RING_POLLED;

	script[INIT] =
		(struct memif_message){MEMIF_INIT, .init = {MEMIF_VERSION, .secret = "word"}};
	script[ADD_REGION] = (struct memif_message){MEMIF_ADD_REGION, .region.size = REGION};
	script[ADD_OUT] = (struct memif_message){
		MEMIF_ADD_RING, .ring = {MEMIF_RING_FROM_CLIENT, .log2_slots = LOG2_SLOTS}};
	script[ADD_IN] = (struct memif_message){
		MEMIF_ADD_RING, .ring = {.offset = TO_CLIENT, .log2_slots = LOG2_SLOTS}};
	script[CONNECT] = (struct memif_message){MEMIF_CONNECT};
	attached[INIT] = attached[CONNECT] = -1;
	attached[ADD_REGION] = peer.memory;
	attached[ADD_OUT] = attached[ADD_IN] = peer.interrupt;
}

/* Returns the server's last answer. */
static struct memif_message play(int channel)
{
	struct memif_message answer = {MEMIF_ACK};

	for (size_t i = 0; i < RTE_DIM(script) && answer.type == MEMIF_ACK; i++) {
		assert_true(memif_send(channel, &script[i], attached[i]));
		answer = hear(channel, NULL);
	}
	return answer;
}

static void connect_client(void)
{
	const int ups = end.reports[LINK_UP];

	prepare_client(true);
	peer.channel = dial();
	assert_int_equal(play(peer.channel).type, MEMIF_CONNECTED);
	await_report(&end, LINK_UP, ups + 1);
}

static void close_peer(void)
{
	munmap(peer.base, peer.size);
	close(peer.channel);
	close(peer.memory);
	close(peer.interrupt);
}

static uint16_t add_own_port(const char *more)
{
	static unsigned int serial;
	char text[96];

	snprintf(text, sizeof(text), "socket=faults-%d-%u,%s", getpid(), serial++, more);

	const uint16_t port = add_port("net_memif0", text);

	assert_true(memif_read_arguments(port, &arguments));
	return port;
}

static int open_server(void **state __rte_unused)
{
	return open_end(&end, add_own_port("role=server,secret=word"), NULL, 1);
}

static int close_all(void **state)
{
	close_peer();
	close_end(&end);
	return remove_ports(state);
}

/* Opens Ferrule's client, and takes its call. */
static void answer_client(void)
{
	const uint16_t port = add_own_port("rsize=3");
	const int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	assert_int_equal(bind(listener, &arguments.address.un, arguments.address.size), 0);
	assert_int_equal(listen(listener, 1), 0);
	assert_int_equal(open_end(&end, port, NULL, 1), 0);
	memset(&peer, 0, sizeof(peer));
	peer.memory = peer.interrupt = -1;
	peer.channel = accept(listener, NULL, NULL);
	close(listener);
}

static struct memif_message ask(struct memif_message message, int *fd)
{
	assert_true(memif_send(peer.channel, &message, -1));
	return hear(peer.channel, fd);
}

static void serve_client(void)
{
	const struct memif_message ack = {MEMIF_ACK}, connected = {MEMIF_CONNECTED};
	const struct memif_message hello = {MEMIF_HELLO, .hello = {.min_version = MEMIF_VERSION,
								   .max_version = MEMIF_VERSION,
								   .max_log2_slots = 10}};

	answer_client();
	assert_int_equal(ask(hello, NULL).type, MEMIF_INIT);
	map_peer(ask(ack, &peer.memory).region.size);
	peer.in = (void *)(peer.base + ask(ack, NULL).ring.offset);
	peer.out = (void *)(peer.base + ask(ack, NULL).ring.offset);
	assert_int_equal(ask(ack, NULL).type, MEMIF_CONNECT);
	assert_true(memif_send(peer.channel, &connected, -1));
	await_report(&end, LINK_UP, 1);
}

static void put(struct memif_ring *ring, struct memif_desc desc)
{
	ring->descs[ring->head % SLOTS] = desc;
	ring->head++;
}

/* The next frame's length, or -1 if there is none. */
static int next_length(void)
{
	struct rte_mbuf *frame;

	if (end.link->ops->receive(end.link, 0, &frame, 1) == 0)
		return -1;

	const int length = frame->data_len;

	rte_pktmbuf_free(frame);
	return length;
}

static bool transmit(uint16_t length, bool in_place)
{
	struct fer_link *link = end.link;
	struct rte_mbuf *frame = rte_pktmbuf_alloc(link->pools[0]);
	struct link_places places = {.own_lines = true};

	memset(rte_pktmbuf_mtod(frame, void *), 'x', length);
	frame->pkt_len = frame->data_len = length;
	if (!in_place && link->ops->transmit(link, 0, &frame, 1))
		return true;

	const bool placed = in_place && link->ops->reserve(link, 0, &frame, &places, 1);

	if (placed) {
		memset(places.at[0], 'x', length);
		link->ops->commit(link, 0, 1);
	}
	rte_pktmbuf_free(frame);
	return placed;
}

static const struct memif_desc good = {.length = 60, .offset = REGION - 60};
static const struct memif_desc outside[] = {
	{.length = 60, .offset = REGION - 59},
	{.length = 60, .offset = UINT32_MAX - 10},
	{.length = 60, .region = 1},
	{.length = 60, .region = UINT16_MAX},
	{.length = 0},
};

static void bad_frames_come_out_empty(void **state __rte_unused)
{
	const struct memif_desc start = {MEMIF_DESC_NEXT, .length = 1000, .offset = BUFFERS};

	connect_client();
	for (size_t i = 0; i < RTE_DIM(outside); i++) {
		put(peer.out, outside[i]);
		put(peer.out, start);
		put(peer.out, outside[i]);
		put(peer.out, good);
		assert_int_equal(next_length(), 0);
		assert_int_equal(next_length(), 0);
		assert_int_equal(next_length(), 60);
	}
	for (uint32_t length = MBUF_ROOM; length <= MBUF_ROOM + 1; length++) {
		put(peer.out, (struct memif_desc){.length = length});
		put(peer.out, start);
		put(peer.out, (struct memif_desc){.length = length - start.length});
		for (int i = 0; i < 2; i++)
			assert_int_equal(next_length(), length == MBUF_ROOM ? length : 0);
	}
	/* A frame that never ends. */
	for (int i = 0; i < SLOTS; i++)
		put(peer.out, start);
	assert_int_equal(next_length(), 0);
	assert_int_equal(next_length(), -1);
	assert_int_equal(peer.out->tail, peer.out->head);
}

static void an_index_beyond_the_ring_is_ignored(void **state __rte_unused)
{
	connect_client();
	for (int i = 0; i < SLOTS; i++)
		peer.out->descs[i] = peer.in->descs[i] = good;
	for (int i = 0; i < 2; i++) {
		peer.out->head = peer.in->head = i ? UINT16_MAX : SLOTS + 1;
		assert_int_equal(next_length(), -1);
		assert_false(transmit(60, i));
	}
	peer.out->head = peer.in->head = 1;
	peer.out->tail = peer.in->tail = 5;
	assert_int_equal(next_length(), 60);
	assert_true(transmit(60, true));
	assert_int_equal(peer.in->tail, 1);
}

static void nothing_is_written_outside_a_buffer(void **state __rte_unused)
{
	connect_client();
	peer.in->head = 1;
	for (size_t i = 0; i < 2 * RTE_DIM(outside); i++) {
		peer.in->descs[0] = outside[i / 2];
		assert_false(transmit(60, i % 2));
	}
	peer.in->descs[0] = (struct memif_desc){.length = 40, .offset = BUFFERS};
	assert_false(transmit(60, false));
	put(peer.in, (struct memif_desc){.length = 40, .offset = BUFFERS + 100});
	assert_false(transmit(60, true));
	assert_true(transmit(60, false));
	for (int i = 0; i < 200; i++)
		assert_int_equal(peer.base[BUFFERS + i], i < 40 || (i >= 100 && i < 120) ? 'x' : 0);
	assert_int_equal(peer.in->descs[0].flags, MEMIF_DESC_NEXT);
	assert_int_equal(peer.in->descs[1].flags, 0);
	assert_int_equal(peer.in->descs[1].length, 20);
}

static void a_peer_gets_interrupts_only_if_it_asks(void **state __rte_unused)
{
	eventfd_t count;

	connect_client();
	assert_int_equal(peer.out->flags, MEMIF_RING_POLLED);
	for (int i = 0; i < 3; i++) {
		put(peer.in, good);
		assert_true(transmit(60, i % 2));
		peer.in->flags = 0;
	}
	assert_int_equal(eventfd_read(peer.interrupt, &count), 0);
	assert_int_equal(count, 2);
	/* One that can count no further does not block the sender. */
	assert_int_equal(eventfd_write(peer.interrupt, UINT64_MAX - 1), 0);
	put(peer.in, good);
	assert_true(transmit(60, true));
}

static void a_place_outlives_the_peer(void **state __rte_unused)
{
	struct rte_mbuf frame = {.data_len = 60}, *frames = &frame;
	struct link_places places = {.own_lines = true};

	connect_client();
	put(peer.in, good);
	assert_int_equal(end.link->ops->reserve(end.link, 0, &frames, &places, 1), 1);
	assert_int_equal(ftruncate(peer.memory, 0), -1);
	close_peer();
	/* Time for the interrupt thread to unmap it, if nothing keeps it from that. */
	usleep(50 * 1000);
	memset(places.at[0], 0, 60);
	end.link->ops->commit(end.link, 0, 1);
	await_report(&end, LINK_DOWN, 1);
	assert_false(transmit(60, true));
	connect_client();
}

static atomic_bool scribbling;

/* Mostly values that nearly pass, so that a check and a second read would often disagree. */
static void *scribble(void *arg __rte_unused)
{
	const uint32_t size = peer.size;

	for (uint64_t dice = 1; scribbling;) {
		dice = dice * 6364136223846793005U + 1442695040888963407U;

		const uint32_t wild = dice >> 32, kind = dice >> 24 & 0xff;
		struct memif_ring *ring = kind & 1 ? peer.in : peer.out;
		volatile struct memif_desc *desc = &ring->descs[(kind >> 1) % SLOTS];

		desc->flags = wild % 5 == 0;
		desc->region = wild % 7 ? 0 : wild;
		desc->length = wild % 11 ? wild % (MBUF_ROOM + 100) : wild;
		desc->offset = wild % 13 ? size - wild % (2 * MBUF_ROOM) : wild;
		if (arguments.server)
			ring->head = ring->tail + wild % (SLOTS + 3);
		else
			ring->tail = ring->head - wild % (SLOTS + 3);
	}
	return NULL;
}

static void withstand_scribbling(void)
{
	unsigned int received = 0, sent = 0;
	pthread_t thread;

	scribbling = true;
	assert_int_equal(pthread_create(&thread, NULL, scribble, NULL), 0);
	for (unsigned int i = 0; i < 300 * 1000 || !received || !sent; i++) {
		const int length = next_length();

		assert_true(length <= MBUF_ROOM);
		received += length > 0;
		sent += transmit(1 + i % MBUF_ROOM, i % 2);
		end.link->ops->idle(end.link, 0);
	}
	scribbling = false;
	pthread_join(thread, NULL);
}

static void a_client_may_change_its_rings_at_any_time(void **state __rte_unused)
{
	connect_client();
	withstand_scribbling();
}

static void a_server_may_change_the_rings_at_any_time(void **state __rte_unused)
{
	serve_client();
	assert_int_equal(ftruncate(peer.memory, 0), -1);
	withstand_scribbling();
}

static void a_client_hangs_up_on_a_confused_server(void **state __rte_unused)
{
	answer_client();
	assert_int_equal(ask((struct memif_message){MEMIF_CONNECTED}, NULL).type, MEMIF_DISCONNECT);
	assert_int_equal(next_length(), -1);
	assert_int_equal(end.reports[LINK_UP], 0);
}

static void assert_hung_up(int channel, struct memif_message answer, const char *words)
{
	char byte;

	assert_int_equal(answer.type, MEMIF_DISCONNECT);
	if (!strstr(answer.disconnect.reason, words))
		fail_msg("'%s' is not in '%s'", words, answer.disconnect.reason);
	assert_int_equal(read(channel, &byte, 1), 0);
}

static void assert_script_refused(const char *words)
{
	peer.channel = dial();
	assert_hung_up(peer.channel, play(peer.channel), words);
	close_peer();
}

#define REFUSED_IF(change, words) (prepare_client(true), (change), assert_script_refused(words))

static void bad_handshakes_are_refused(void **state __rte_unused)
{
	const int descriptors = count_descriptors();
	int pipe_ends[2];

	REFUSED_IF(script[INIT].init.version++, "version");
	REFUSED_IF(script[INIT].init.mode++, "Ethernet");
	REFUSED_IF(script[INIT].init.id++, "ID");
	REFUSED_IF(script[INIT].init.secret[4] = 's', "secret");
	REFUSED_IF(script[ADD_REGION].region.index = MEMIF_MAX_REGIONS, "region index");
	REFUSED_IF(script[ADD_REGION].region.size++, "size");
	REFUSED_IF(attached[ADD_REGION] = -1, "sealed");
	REFUSED_IF(script[ADD_OUT] = script[ADD_REGION], "region index");
	REFUSED_IF(script[ADD_OUT].ring.index++, "ring index");
	REFUSED_IF(script[ADD_OUT].ring.region++, "no ring");
	REFUSED_IF(script[ADD_OUT].ring.log2_slots = 10, "no ring");
	REFUSED_IF(script[ADD_OUT].ring.log2_slots = 200, "layout");
	REFUSED_IF(script[ADD_OUT].ring.offset++, "layout");
	REFUSED_IF(peer.in->cookie++, "no ring");
	REFUSED_IF(script[ADD_IN] = script[CONNECT], "each direction");
	REFUSED_IF(script[CONNECT] = script[INIT], "unexpected");
	assert_int_equal(pipe(pipe_ends), 0);
	REFUSED_IF(attached[ADD_IN] = pipe_ends[1], "eventfd");
	close(pipe_ends[0]);
	close(pipe_ends[1]);
	prepare_client(false);
	assert_script_refused("sealed");

	interrupt_thread_settle();
	/* The EAL may have been replacing its epoll descriptor. */
	assert_in_range(count_descriptors(), 1, descriptors + 1);
	assert_int_equal(end.reports[LINK_UP], 0);
	connect_client();
}

static void other_callers_do_not_disturb_a_client(void **state __rte_unused)
{
	int silent[40];

	for (size_t i = 0; i < RTE_DIM(silent); i++)
		silent[i] = dial();
	connect_client();

	const int second = dial();

	assert_hung_up(second, play(second), "already");
	close(second);
	for (size_t i = 0; i < RTE_DIM(silent); i++)
		close(silent[i]);
	put(peer.out, good);
	assert_int_equal(next_length(), 60);

	/* The client itself may not change what the bursts use. */
	assert_hung_up(peer.channel, ask(script[ADD_OUT], NULL), "unexpected");
	await_report(&end, LINK_DOWN, 1);
}

#define SERVER_TEST(name) cmocka_unit_test_setup_teardown(name, open_server, close_all)
#define CLIENT_TEST(name) cmocka_unit_test_teardown(name, close_all)

static bool owns_its_lines(uint32_t offset, uint32_t room, uint16_t length)
{
	struct rte_mbuf frame = {.data_len = length}, *frames[] = {&frame, &frame};
	struct link_places places = {.own_lines = true};

	put(peer.in, (struct memif_desc){.length = room, .offset = BUFFERS + offset});
	put(peer.in, (struct memif_desc){.length = 2048, .offset = BUFFERS + 4096});
	assert_int_equal(end.link->ops->reserve(end.link, 0, frames, &places, 2), 2);
	end.link->ops->commit(end.link, 0, 2);
	return places.own_lines;
}

static void no_line_is_claimed_that_leaves_its_buffer(void **state __rte_unused)
{
	connect_client();
	assert_true(owns_its_lines(64, 128, 65));
	assert_false(owns_its_lines(64, 127, 65));
	assert_true(owns_its_lines(64, 127, 64));
	assert_false(owns_its_lines(32, 2048, 64));
}

/* The server reads late and a few at a time, so that the ring is often full. */
static void packed_frames_last_until_their_slots_are_returned(void **state __rte_unused)
{
	static const uint16_t sizes[] = {60, 64, 65, 700, 2047, 2048};
	struct rte_mbuf mbufs[SLOTS], *frames[SLOTS];
	unsigned int seed = 1, adjacent = 0;
	uint16_t sent = 0, lengths[SLOTS];
	struct link_places places = {.own_lines = true};

	serve_client();
	while (sent < 5000) {
		for (int i = 0; i < SLOTS; i++) {
			mbufs[i].data_len = sizes[rand_r(&seed) % RTE_DIM(sizes)];
			frames[i] = &mbufs[i];
		}

		const uint16_t count = end.link->ops->reserve(end.link, 0, frames, &places, SLOTS);

		for (uint16_t i = 0; i < count; i++, sent++) {
			const size_t lines = RTE_ALIGN_CEIL(mbufs[i].data_len, LINK_LINE);

			assert_true(places.own_lines);
			memset(places.at[i], sent, lines);
			lengths[sent % SLOTS] = mbufs[i].data_len;
			adjacent +=
				lines < 1024 && i + 1 < count &&
				places.at[i + 1] == places.at[i] + RTE_CACHE_LINE_ROUNDUP(lines);
		}
		if (count)
			end.link->ops->commit(end.link, 0, count);
		for (int n = rand_r(&seed) % SLOTS; n >= 0 && peer.in->tail != sent; n--) {
			const uint16_t slot = peer.in->tail++;
			const struct memif_desc desc = peer.in->descs[slot % SLOTS];
			uint8_t model[MBUF_ROOM];

			assert_int_equal(desc.length, lengths[slot % SLOTS]);
			memset(model, slot, desc.length);
			assert_memory_equal(peer.base + desc.offset, model, desc.length);
		}
	}
	assert_in_range(adjacent, 1000, sent);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SERVER_TEST(bad_frames_come_out_empty),
		SERVER_TEST(an_index_beyond_the_ring_is_ignored),
		SERVER_TEST(nothing_is_written_outside_a_buffer),
		SERVER_TEST(no_line_is_claimed_that_leaves_its_buffer),
		CLIENT_TEST(packed_frames_last_until_their_slots_are_returned),
		SERVER_TEST(a_peer_gets_interrupts_only_if_it_asks),
		SERVER_TEST(a_place_outlives_the_peer),
		SERVER_TEST(a_client_may_change_its_rings_at_any_time),
		CLIENT_TEST(a_server_may_change_the_rings_at_any_time),
		CLIENT_TEST(a_client_hangs_up_on_a_confused_server),
		SERVER_TEST(bad_handshakes_are_refused),
		SERVER_TEST(other_callers_do_not_disturb_a_client),
	};

	start_eal();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
