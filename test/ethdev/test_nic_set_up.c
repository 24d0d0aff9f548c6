/* SPDX-License-Identifier: BSD-3-Clause */
/* Set-up on NICs that no test can have: a null port, with DPDK's answers changed to play each. */

#include <errno.h>
#include <string.h>

#include "links.h"

static struct nic {
	bool no_rx_interrupts, no_jumbo, no_list, no_all_multicast, no_promiscuous;

	struct rte_eth_conf conf;
	uint32_t listed;
	bool all_multicast, promiscuous;
} nic;

WRAP(rte_eth_dev_info_get, uint16_t port, struct rte_eth_dev_info *info)
{
	int err = __real_rte_eth_dev_info_get(port, info);

	info->max_rx_queues = 4;
	info->rx_offload_capa = RTE_ETH_RX_OFFLOAD_CHECKSUM | RTE_ETH_RX_OFFLOAD_SCATTER;
	info->tx_offload_capa = RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE | RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
	info->flow_type_rss_offloads = RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_UDP;
	return err;
}

WRAP(rte_eth_dev_configure, uint16_t port, uint16_t rx, uint16_t tx,
     const struct rte_eth_conf *conf)
{
	nic.conf = *conf;
	if (nic.no_rx_interrupts && conf->intr_conf.rxq)
		return -ENOTSUP;
	return __real_rte_eth_dev_configure(port, rx, tx, &(struct rte_eth_conf){0});
}

WRAP(rte_eth_dev_set_mtu, uint16_t port __rte_unused, uint16_t mtu)
{
	return nic.no_jumbo && mtu > RTE_ETHER_MTU ? -EINVAL : 0;
}

WRAP(rte_eth_dev_set_mc_addr_list, uint16_t port __rte_unused,
     struct rte_ether_addr *list __rte_unused, uint32_t count)
{
	nic.listed = nic.no_list ? 0 : count;
	return nic.no_list ? -ENOTSUP : 0;
}

WRAP(rte_eth_allmulticast_enable, uint16_t port __rte_unused)
{
	nic.all_multicast = !nic.no_all_multicast;
	return nic.all_multicast ? 0 : -ENOTSUP;
}

WRAP(rte_eth_promiscuous_enable, uint16_t port __rte_unused)
{
	nic.promiscuous = !nic.no_promiscuous;
	return nic.promiscuous ? 0 : -ENOTSUP;
}

WRAP(rte_eth_promiscuous_disable, uint16_t port __rte_unused)
{
	nic.promiscuous = false;
	return 0;
}

WRAP(rte_eth_promiscuous_get, uint16_t port __rte_unused)
{
	return nic.promiscuous;
}

static uint16_t port;
static struct fer_port_opts opts;
static struct end end;

static int add_nic(void **state __rte_unused)
{
	nic = (struct nic){0};
	port = add_port("net_null0", "");
	fer_port_opts_init(&opts, sizeof(opts));
	return 0;
}

static int multicast(uint8_t group, bool join)
{
	return end.link->ops->multicast(end.link,
					&(struct rte_ether_addr){{0x33, 0x33, [5] = group}}, join);
}

static void takes_the_offloads_that_help_and_spreads_queues(void **state __rte_unused)
{
	assert_int_equal(open_end(&end, port, &opts, 6), 0);
	assert_int_equal(end.link->queues, 4);
	assert_int_equal(nic.conf.rxmode.mtu, JUMBO_MTU);
	assert_int_equal(nic.conf.rxmode.offloads, RTE_ETH_RX_OFFLOAD_IPV4_CKSUM);
	assert_int_equal(nic.conf.txmode.offloads, RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE);
	assert_int_equal(nic.conf.rxmode.mq_mode, RTE_ETH_MQ_RX_RSS);
	assert_int_equal(nic.conf.rx_adv_conf.rss_conf.rss_hf,
			 RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_UDP);
	/* A NIC that counts its buffers in KiB must still take a frame in one. */
	assert_int_equal(rte_pktmbuf_data_room_size(end.link->pools[0]),
			 RTE_PKTMBUF_HEADROOM + 5120);
	close_end(&end);
}

static void does_without_rx_interrupts(void **state __rte_unused)
{
	nic.no_rx_interrupts = true;
	opts.rx_interrupts = 1;
	assert_int_equal(open_end(&end, port, &opts, 1), 0);
	assert_int_equal(end.link->mtu, JUMBO_MTU);
	assert_int_equal(end.link->ops->rx_fd(end.link, 0), -1);
	close_end(&end);
}

static void does_without_jumbo_frames_unless_asked_for_them(void **state __rte_unused)
{
	nic.no_jumbo = true;
	assert_int_equal(open_end(&end, port, &opts, 1), 0);
	assert_int_equal(end.link->mtu, RTE_ETHER_MTU);
	close_end(&end);
	opts.mtu = JUMBO_MTU;
	assert_refused(open_end(&end, port, &opts, 1), EINVAL, "cannot take that MTU");
}

/* The retry with a smaller MTU used to give up RX interrupts too. */
static void keeps_rx_interrupts_without_jumbo_frames(void **state __rte_unused)
{
	nic.no_jumbo = true;
	opts.rx_interrupts = 1;
	for (int lacking = 0; lacking < 2; lacking++) {
		nic.no_rx_interrupts = lacking;
		assert_int_equal(open_end(&end, port, &opts, 1), 0);
		assert_int_equal(end.link->mtu, RTE_ETHER_MTU);
		assert_int_equal(nic.conf.intr_conf.rxq, !lacking);
		close_end(&end);
	}
}

static void counts_joins_and_overflows_into_all_multicast(void **state __rte_unused)
{
	assert_int_equal(open_end(&end, port, &opts, 1), 0);
	assert_int_equal(multicast(1, true) | multicast(1, true) | multicast(2, true), 0);
	assert_int_equal(nic.listed, 2);
	multicast(1, false);
	assert_int_equal(nic.listed, 2);
	multicast(1, false);
	assert_int_equal(nic.listed, 1);
	assert_false(nic.all_multicast);
	for (int group = 3; group < 100; group++)
		assert_int_equal(multicast(group, true), 0);
	assert_true(nic.all_multicast);
	close_end(&end);
	assert_int_equal(nic.listed, 0);
}

static void falls_back_to_promiscuous_mode_and_undoes_it(void **state __rte_unused)
{
	nic.no_list = nic.no_all_multicast = nic.no_promiscuous = true;
	assert_int_equal(open_end(&end, port, &opts, 1), 0);
	assert_refused(multicast(1, true), ENOTSUP, "IPv6 neighbour discovery");
	nic.no_promiscuous = false;
	assert_int_equal(multicast(1, true), 0);
	assert_true(nic.promiscuous);
	close_end(&end);
	assert_false(nic.promiscuous);
}

static void says_when_promiscuous_mode_is_refused(void **state __rte_unused)
{
	nic.no_promiscuous = true;
	opts.promiscuous = 1;
	assert_refused(open_end(&end, port, &opts, 1), ENOTSUP, "has to be trusted");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, add_nic, remove_ports)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(takes_the_offloads_that_help_and_spreads_queues),
		TEST(does_without_rx_interrupts),
		TEST(does_without_jumbo_frames_unless_asked_for_them),
		TEST(keeps_rx_interrupts_without_jumbo_frames),
		TEST(counts_joins_and_overflows_into_all_multicast),
		TEST(falls_back_to_promiscuous_mode_and_undoes_it),
		TEST(says_when_promiscuous_mode_is_refused),
	};

	start_eal();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
