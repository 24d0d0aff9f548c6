/* SPDX-License-Identifier: BSD-3-Clause */
/* Ferrule's memif link against DPDK's driver, which the test runs as an application would. */

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../../drivers/ethdev/interrupt_thread.h"
#include "links.h"

enum {
	FRAMES = 600,
};

struct meeting {
	const char *ours, *drivers;
	uint16_t queues;  /* The driver's. */
	uint32_t longest; /* Frame. */
	bool spans; /* Every frame takes several slots. The driver then overruns a full ring. */
};

static struct rte_mbuf *numbered(struct rte_mempool *pool, uint32_t number, uint32_t longest)
{
	struct rte_mbuf *frame = rte_pktmbuf_alloc(pool);
	const uint32_t length = longest - number * 97 % (longest / 2);
	char *bytes = rte_pktmbuf_append(frame, length);

	for (uint32_t i = 0; bytes && i < length; i++)
		bytes[i] = (char)(number + i % 251);
	return frame;
}

static void assert_numbered(struct rte_mbuf *frame, uint32_t number, uint32_t longest)
{
	struct rte_mbuf *model = numbered(frame->pool, number, longest);
	char whole[RTE_MBUF_DEFAULT_DATAROOM];

	assert_int_equal(frame->pkt_len, model->pkt_len);
	assert_memory_equal(rte_pktmbuf_read(frame, 0, frame->pkt_len, whole),
			    rte_pktmbuf_mtod(model, char *), model->pkt_len);
	rte_pktmbuf_free(model);
	rte_pktmbuf_free(frame);
}

/* Sends up to `count` frames in one reservation. Returns how many. */
static uint16_t offer_in_place(struct fer_link *link, uint32_t first, uint16_t count,
			       uint32_t longest)
{
	struct rte_mbuf *frames[LINK_BURST];
	struct link_places places = {.own_lines = true};

	for (uint16_t i = 0; i < count; i++)
		frames[i] = numbered(link->pools[0], first + i, longest);

	const uint16_t placed = link->ops->reserve(link, 0, frames, &places, count);

	for (uint16_t i = 0; i < placed; i++)
		memcpy(places.at[i], rte_pktmbuf_mtod(frames[i], void *), frames[i]->data_len);
	if (placed)
		link->ops->commit(link, 0, placed);
	rte_pktmbuf_free_bulk(frames, count);
	return placed;
}

/* From an odd number on, a few in place if the link can do that. Returns how many it sent. */
static uint16_t offer(struct fer_link *link, uint32_t number, uint32_t longest)
{
	const uint16_t burst = RTE_MIN(1 + number % 7, FRAMES - number);
	const uint16_t placed = number % 2 ? offer_in_place(link, number, burst, longest) : 0;

	if (placed)
		return placed;

	struct rte_mbuf *frame = numbered(link->pools[0], number, longest);

	if (link->ops->transmit(link, 0, &frame, 1))
		return 1;
	rte_pktmbuf_free(frame);
	return 0;
}

static void send_to_driver(struct fer_link *link, uint16_t port, uint32_t longest)
{
	struct rte_mbuf *frame;

	for (uint32_t sent = 0, received = 0; received < FRAMES;) {
		for (uint16_t count = 1; sent < FRAMES && count; sent += count)
			count = offer(link, sent, longest);
		while (rte_eth_rx_burst(port, 0, &frame, 1))
			assert_numbered(frame, received++, longest);
	}
}

static void send_from_driver(struct fer_link *link, uint16_t port, uint16_t queue,
			     struct rte_mempool *pool, const struct meeting *meeting)
{
	const uint32_t longest = meeting->longest;
	struct rte_mbuf *frames[LINK_BURST];

	for (uint32_t sent = 0, received = 0; received < FRAMES;) {
		for (; sent < (meeting->spans ? received + 1 : FRAMES); sent++) {
			frames[0] = numbered(pool, sent, longest);
			if (rte_eth_tx_burst(port, queue, frames, 1) == 0) {
				rte_pktmbuf_free(frames[0]);
				break;
			}
		}
		for (uint16_t i = 0, count = link->ops->receive(link, 0, frames, LINK_BURST);
		     i < count; i++)
			assert_numbered(frames[i], received++, longest);
	}
}

static void stop_driver(void *port)
{
	rte_eth_dev_stop(*(uint16_t *)port);
}

static void stop_as_application(uint16_t port, struct rte_mempool *pool)
{
	run_on_interrupt_thread(stop_driver, &port);
	rte_mempool_free(pool);
}

static void meet(const struct meeting *meeting)
{
	const bool serving = strstr(meeting->ours, "server");
	const uint16_t server = add_port("net_memif0", serving ? meeting->ours : meeting->drivers);
	const uint16_t client = add_port("net_memif1", serving ? meeting->drivers : meeting->ours);
	const uint16_t port = serving ? client : server;
	struct rte_mempool *pool = serving ? NULL : start_as_application(port, meeting->queues);
	struct end end;

	assert_int_equal(open_end(&end, serving ? server : client, NULL, 1), 0);
	assert_non_null(end.link->ops->reserve);
	if (serving)
		pool = start_as_application(port, meeting->queues);
	await_report(&end, LINK_UP, 1);
	await_carrier(port, true);
	send_to_driver(end.link, port, meeting->longest);
	for (int queue = 0; queue < (serving ? meeting->queues : 1); queue++)
		send_from_driver(end.link, port, queue, pool, meeting);
	stop_as_application(port, pool);
	await_report(&end, LINK_DOWN, 1);
	close_end(&end);
	assert_int_equal(remove_ports(NULL), 0);
}

static void frames_cross_whatever_the_arguments(void **state __rte_unused)
{
	static const struct meeting meetings[] = {
		{"role=server", "", 1, 2048},
		{"", "role=server", 1, 2048},
		{"role=server,socket=a,id=7,secret=word", "socket=a,id=7,secret=word,rsize=1", 1,
		 99},
		{"socket=b,id=7,secret=word,rsize=1", "role=server,socket=b,id=7,secret=word", 1,
		 99},
		{"role=server,socket=c,bsize=4224", "socket=c,rsize=4", 3, 2048},
		{"role=slave,socket=d,bsize=2100,rsize=14", "role=master,socket=d", 3, 2048},
		{"role=server,socket=e", "socket=e,bsize=500,rsize=4", 1, 2048, true},
	};

	for (size_t i = 0; i < RTE_DIM(meetings); i++)
		meet(&meetings[i]);
}

static void a_socket_may_be_a_file(void **state __rte_unused)
{
	char directory[] = "/tmp/ferrule-memif-XXXXXX", client[96], server[128];

	assert_non_null(mkdtemp(directory));
	for (int serving = 0; serving < 2; serving++) {
		snprintf(client, sizeof(client), "socket-abstract=no,socket=%s/socket", directory);
		snprintf(server, sizeof(server), "role=server,%s", client);
		meet(&(struct meeting){serving ? server : client, serving ? client : server, 1,
				       99});
	}
	assert_int_equal(rmdir(directory), 0);
}

static void the_driver_gets_its_socket_back(void **state __rte_unused)
{
	const uint16_t server = add_port("net_memif0", "role=server,socket=back");
	struct end end;

	assert_int_equal(open_end(&end, server, NULL, 1), 0);
	close_end(&end);

	struct rte_mempool *pool = start_as_application(server, 1);

	assert_refused(open_end(&end, server, NULL, 1), EBUSY, "stop it first");
	assert_int_equal(open_end(&end, add_port("net_memif1", "socket=back"), NULL, 1), 0);
	await_report(&end, LINK_UP, 1);
	close_end(&end);
	stop_as_application(server, pool);
}

static void a_socket_that_the_application_uses_stays_the_drivers(void **state __rte_unused)
{
	const uint16_t theirs = add_port("net_memif0", "role=server,socket=both,id=1");
	struct rte_mempool *pool = start_as_application(theirs, 1);
	struct end ends[3];

	assert_int_equal(
		open_end(&ends[0], add_port("net_memif1", "role=server,socket=both"), NULL, 1), 0);
	assert_int_equal(open_end(&ends[1], add_port("net_memif2", "socket=both"), NULL, 1), 0);
	assert_int_equal(open_end(&ends[2], add_port("net_memif3", "socket=both,id=1"), NULL, 1),
			 0);
	for (int i = 0; i < 3; i++)
		await_report(&ends[i], LINK_UP, 1);
	assert_carries(&ends[1], &ends[0], 0, 1000);
	for (int i = 0; i < 3; i++)
		close_end(&ends[i]);
	stop_as_application(theirs, pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_cross_whatever_the_arguments),
		cmocka_unit_test(a_socket_may_be_a_file),
		cmocka_unit_test_teardown(the_driver_gets_its_socket_back, remove_ports),
		cmocka_unit_test_teardown(a_socket_that_the_application_uses_stays_the_drivers,
					  remove_ports),
	};

	start_eal();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
