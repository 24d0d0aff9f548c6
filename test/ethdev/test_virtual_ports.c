/* SPDX-License-Identifier: BSD-3-Clause */
/* Links on DPDK's virtual ports, on lent queues, and with no port. Run it under with_veths.sh. */

#include <errno.h>
#include <time.h>
#include <unistd.h>

#include "links.h"

static struct fer_port_opts with_mtu(uint32_t mtu)
{
	struct fer_port_opts opts;

	fer_port_opts_init(&opts, sizeof(opts));
	opts.mtu = mtu;
	return opts;
}

static void assert_connected(struct end ends[2], uint32_t mtu)
{
	assert_false(rte_is_same_ether_addr(&ends[0].link->mac, &ends[1].link->mac));
	for (int i = 0; i < 2; i++) {
		assert_true(rte_is_valid_assigned_ether_addr(&ends[i].link->mac));
		assert_int_equal(ends[i].link->mtu, mtu);
		for (uint16_t queue = 0; queue < ends[i].link->queues; queue++) {
			assert_carries(&ends[i], &ends[!i], queue, 64);
			assert_carries(&ends[i], &ends[!i], queue, mtu + LINK_L2_MAX);
		}
	}
}

static void open_pair(struct end ends[2], const uint16_t ports[2], unsigned int engines)
{
	for (int i = 0; i < 2; i++)
		assert_int_equal(open_end(&ends[i], ports[i], NULL, engines), 0);
}

static void close_pair(struct end ends[2])
{
	close_end(&ends[0]);
	close_end(&ends[1]);
}

static void ring_gives_engines_what_queues_it_has(void **state __rte_unused)
{
	struct end ends[2];
	uint16_t ports[2];

	add_ring_ports(2, ports);
	for (unsigned int engines = 1; engines <= 3; engines++) {
		open_pair(ends, ports, engines);
		assert_int_equal(ends[0].link->queues, RTE_MIN(engines, 2U));
		assert_non_null(ends[0].link->pools[engines - 1]);
		assert_connected(ends, JUMBO_MTU);
		close_pair(ends);
	}
}

static void pool_outlives_its_link_while_frames_are_in_the_ring(void **state __rte_unused)
{
	struct end ends[2];
	uint16_t ports[2];

	add_ring_ports(1, ports);
	open_pair(ends, ports, 1);
	send_frame(&ends[0], 0, 100);

	struct rte_mempool *pool = ends[0].link->pools[0];
	char name[RTE_MEMPOOL_NAMESIZE];

	memcpy(name, pool->name, sizeof(name));
	close_end(&ends[0]);
	assert_ptr_equal(rte_mempool_lookup(name), pool);
	close_end(&ends[1]);
	assert_null(rte_mempool_lookup(name));
}

static void carrier_changes_are_reported(void **state __rte_unused)
{
	uint16_t port = add_port("net_ring0", "");
	struct end end;

	assert_int_equal(open_end(&end, port, NULL, 1), 0);
	assert_true(end.link->up);
	rte_eth_dev_set_link_down(port);
	await_report(&end, LINK_DOWN, 1);
	rte_eth_dev_set_link_up(port);
	await_report(&end, LINK_UP, 1);
	close_end(&end);
	assert_int_equal(end.reports[LINK_DOWN] + end.reports[LINK_RESET], 1);
}

static void memif_carries_what_fits_one_slot(void **state)
{
	bool jumbo = *state != NULL;
	const uint16_t ports[2] = {
		add_port("net_memif0",
			 jumbo ? "role=server,socket=a,bsize=4224" : "role=server,socket=b"),
		add_port("net_memif1",
			 jumbo ? "role=client,socket=a,bsize=4224" : "role=client,socket=b"),
	};
	struct fer_port_opts opts = with_mtu(4300);
	struct end ends[2];

	assert_refused(open_end(&ends[0], ports[0], &opts, 1), EINVAL, "raise bsize=");
	open_pair(ends, ports, 2);
	assert_int_equal(ends[0].link->queues, 1);
	for (int i = 0; i < 2; i++)
		await_report(&ends[i], LINK_UP, !ends[i].link->up);
	assert_connected(ends, jumbo ? JUMBO_MTU : 2048 - LINK_L2_MAX);
	close_end(&ends[1]);
	close_end(&ends[0]);
}

/* Stopping a port while the interrupt thread saw its peer leave freed its regions twice. */
static void memif_stops_while_its_peer_leaves(void **state __rte_unused)
{
	const uint16_t ports[2] = {add_port("net_memif0", "role=server,socket=c"),
				   add_port("net_memif1", "role=client,socket=c")};
	struct end ends[2];

	for (unsigned int round = 0; round < 40; round++) {
		open_pair(ends, ports, 1);
		for (int i = 0; i < 2; i++)
			await_report(&ends[i], LINK_UP, !ends[i].link->up);
		close_end(&ends[round % 2]);
		close_end(&ends[!(round % 2)]);
	}
}

static void memif_client_says_that_it_needs_a_server(void **state __rte_unused)
{
	uint16_t port = add_port("net_memif0", "role=client,socket=nobody");
	struct end end;

	assert_refused(open_end(&end, port, NULL, 1), EIO, "needs its server to be running");
}

static void af_packet_carries_jumbo_frames_and_restarts(void **state __rte_unused)
{
	const uint16_t ports[2] = {
		add_port("net_af_packet0", "iface=jumbo0,blocksz=8192,framesz=8192"),
		add_port("net_af_packet1", "iface=jumbo1,blocksz=8192,framesz=8192"),
	};
	struct end ends[2];

	for (int round = 0; round < 2; round++) {
		open_pair(ends, ports, 1);
		assert_connected(ends, JUMBO_MTU);
		close_pair(ends);
	}
}

static void af_packet_keeps_to_its_slots(void **state __rte_unused)
{
	const uint16_t ports[2] = {add_port("net_af_packet0", "iface=jumbo0"),
				   add_port("net_af_packet1", "iface=jumbo1")};
	struct end ends[2];

	open_pair(ends, ports, 1);
	assert_in_range(ends[0].link->mtu, RTE_ETHER_MTU, 2048);
	assert_connected(ends, ends[0].link->mtu);
	close_pair(ends);
}

static void af_packet_keeps_to_its_interface(void **state __rte_unused)
{
	const uint16_t ports[2] = {
		add_port("net_af_packet0", "iface=plain0,blocksz=8192,framesz=8192"),
		add_port("net_af_packet1", "iface=plain1,blocksz=8192,framesz=8192"),
	};
	struct fer_port_opts opts = with_mtu(JUMBO_MTU);
	struct end ends[2];

	assert_refused(open_end(&ends[0], ports[0], &opts, 1), EINVAL, "at most 1500, not 4180");
	open_pair(ends, ports, 1);
	assert_connected(ends, RTE_ETHER_MTU);
	close_pair(ends);
}

static void af_packet_needs_an_engine_for_each_queue(void **state __rte_unused)
{
	uint16_t port = add_port("net_af_packet0", "iface=plain0,qpairs=2");
	struct end end;

	assert_refused(open_end(&end, port, NULL, 1), EINVAL, "only 1 would be polled");
}

static void bad_requests_are_refused(void **state __rte_unused)
{
	uint16_t port = add_port("net_ring0", "");
	struct fer_port_opts opts = with_mtu(300);
	struct end end, second;

	assert_refused(open_end(&end, port + 1, NULL, 1), ENODEV, "has no port");
	assert_refused(open_end(&end, port, &opts, 1), EINVAL, "RoCE needs at least 340");
	opts = with_mtu(FER_PORT_MTU_AUTO);
	opts.rx_descriptors = 0;
	assert_refused(open_end(&end, port, &opts, 1), EINVAL, "rx_descriptors");
	assert_refused(open_end(&end, port, NULL, MAX_ENGINES), ENOMEM, "raise the EAL's -m");
	assert_int_equal(open_end(&end, port, NULL, 1), 0);
	assert_refused(open_end(&second, port, NULL, 1), EBUSY, "already owned by ferrule");
	close_end(&end);
}

static void lent_queue_leaves_the_rest_of_the_port_alone(void **state __rte_unused)
{
	uint16_t port = add_port("net_ring0", "");
	struct rte_mempool *pool = start_as_application(port, 2);
	struct fer_port_queue queue = {.pool = pool, .rx_queue = 1, .tx_queue = 1};
	struct rte_mbuf *own = rte_pktmbuf_alloc(pool), *back;
	struct end end = {0};

	assert_int_equal(rte_eth_tx_burst(port, 0, &own, 1), 1);
	assert_refused(open_end(&end, port, NULL, 1), EBUSY, "fer_link_open_queues()");
	assert_int_equal(fer_link_open_queues(port, &queue, 1, &end.link), 0);
	assert_int_equal(start_link(&end, 2), 0);
	assert_ptr_equal(end.link->pools[1], pool);
	assert_int_equal(end.link->mtu, RTE_ETHER_MTU);
	assert_carries(&end, &end, 0, RTE_ETHER_MTU + LINK_L2_MAX);
	close_end(&end);

	assert_int_equal(rte_eth_rx_burst(port, 0, &back, 1), 1);
	assert_ptr_equal(back, own);
	rte_eth_dev_stop(port);
	rte_mempool_free(pool);
}

static void bad_loans_are_refused(void **state __rte_unused)
{
	uint16_t port = add_port("net_ring0", "");
	struct rte_mempool *pool = start_as_application(port, 2);
	struct rte_mempool *small = rte_pktmbuf_pool_create("small", 63, 0, 0, 1024, 0);
	struct fer_port_queue queues[2] = {{.pool = pool}, {.pool = pool, .rx_queue = 1}};
	struct end end = {0};

	assert_refused(fer_link_open_queues(port, queues, 0, &end.link), EINVAL,
		       "number of queues");
	assert_refused(fer_link_open_queues(port, queues, 2, &end.link), EINVAL, "the same queue");
	queues[1].tx_queue = 2;
	assert_refused(fer_link_open_queues(port, queues, 2, &end.link), EINVAL, "TX queue 2");
	queues[1].tx_queue = 1;
	queues[1].pool = small;
	assert_refused(fer_link_open_queues(port, queues, 2, &end.link), EINVAL, "pool small");
	queues[1].pool = pool;
	assert_int_equal(fer_link_open_queues(port, queues, 2, &end.link), 0);
	assert_refused(start_link(&end, 1), EINVAL, "each needs an engine");
	end.link->ops->close(end.link);
	rte_eth_dev_stop(port);
	rte_mempool_free(small);
	rte_mempool_free(pool);
}

static uint64_t system_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void loopback_has_mbufs_and_a_clock_in_nanoseconds(void **state __rte_unused)
{
	const uint64_t nap_ns = 20 * 1000 * 1000;
	struct end end = {0};

	assert_int_equal(fer_link_open_loopback(&end.link), 0);
	assert_int_equal(start_link(&end, 2), 0);
	assert_int_equal(end.link->queues, 0);
	assert_true(rte_pktmbuf_data_room_size(end.link->pools[1]) >=
		    RTE_PKTMBUF_HEADROOM + LINK_L2_MAX + JUMBO_MTU);

	uint64_t outer = system_ns(), inner = end.link->ops->now(end.link);

	usleep(nap_ns / 1000);
	inner = end.link->ops->now(end.link) - inner;
	outer = system_ns() - outer;
	assert_in_range(inner, nap_ns * 3 / 4, outer * 5 / 4);
	close_end(&end);
}

#define TEST(name) cmocka_unit_test_teardown(name, remove_ports)

int main(void)
{
	static int jumbo;
	const struct CMUnitTest tests[] = {
		TEST(ring_gives_engines_what_queues_it_has),
		TEST(pool_outlives_its_link_while_frames_are_in_the_ring),
		TEST(carrier_changes_are_reported),
		TEST(memif_carries_what_fits_one_slot),
		cmocka_unit_test_prestate_setup_teardown(memif_carries_what_fits_one_slot, NULL,
							 remove_ports, &jumbo),
		TEST(memif_stops_while_its_peer_leaves),
		TEST(memif_client_says_that_it_needs_a_server),
		TEST(af_packet_carries_jumbo_frames_and_restarts),
		TEST(af_packet_keeps_to_its_slots),
		TEST(af_packet_keeps_to_its_interface),
		TEST(af_packet_needs_an_engine_for_each_queue),
		TEST(bad_requests_are_refused),
		TEST(lent_queue_leaves_the_rest_of_the_port_alone),
		TEST(bad_loans_are_refused),
		TEST(loopback_has_mbufs_and_a_clock_in_nanoseconds),
	};

	start_eal();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
