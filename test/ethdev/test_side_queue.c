/* SPDX-License-Identifier: BSD-3-Clause */
/* A NIC that can keeps RoCE apart from other traffic, and any other works as it did. */

#include <sys/eventfd.h>
#include <unistd.h>

#include "base/dpdk_compat.h"
#include "hosts.h"
#include "link/flow_table.h"
#include "stand_in.h"

enum {
	PORT_QUEUES = 6
};

static struct hardware *const hardware = &stand_in.hardware;
static struct end end;

static struct fer_port_opts isolating(void)
{
	struct fer_port_opts opts;

	fer_port_opts_init(&opts, sizeof(opts));
	opts.isolate_roce = opts.steer_flows = opts.rx_interrupts = 1;
	return opts;
}

static void open_as(const struct model *model, unsigned int engines)
{
	const struct fer_port_opts opts = isolating();

	stand_in_add(model, PORT_QUEUES);
	stand_in.model.fills_rss_table = true;
	assert_int_equal(open_end(&end, stand_in.port, &opts, engines), 0);
}

static unsigned int count_rules(enum rte_flow_action_type action, uint16_t udp_port,
				uint32_t target)
{
	unsigned int count = 0;

	for (const struct rule *rule = hardware->rules; rule != hardware->rules + STAND_IN_RULES;
	     rule++)
		count += rule->action == action && rule->udp_port == udp_port &&
			 rule->target == target;
	return count;
}

static void roce_and_neighbours_leave_queue_0_even_after_a_reset(void **state __rte_unused)
{
	open_as(&(struct model){"net_i40e", .no_priorities = true, .no_rss_rules = true}, 1);
	for (int round = 0; round < 2; round++) {
		assert_true(end.link->side_queue && hardware->drops[0] && !hardware->drops[1]);
		assert_int_equal(hardware->conf.rxmode.mq_mode, RTE_ETH_MQ_RX_NONE);
		assert_int_equal(hardware->descriptors, 2 * end.link->rx_ring);
		assert_int_equal(count_rules(RTE_FLOW_ACTION_TYPE_QUEUE, 4791, 1), 2);
		assert_int_equal(count_rules(RTE_FLOW_ACTION_TYPE_QUEUE, 0, 1), 3);
		assert_int_equal(hardware->rules[2].ether_type, RTE_ETHER_TYPE_ARP);
		stand_in_break();
		await_report(&end, LINK_UP, round + 1);
	}
	/* A NIC that has stopped taking the rules still comes back. */
	stand_in.model.no_rules = true;
	stand_in_break();
	await_report(&end, LINK_UP, 3);
	close_end(&end);
	assert_int_equal(hardware->rule_count, 0);
}

static void several_engines_share_roce_by_a_rule(void **state __rte_unused)
{
	struct flow flow = {.udp_port = 50000};

	open_as(&(struct model){"net_ice", .no_bth = true, .udp_rules = true, .rss_entries = 512},
		4);
	assert_int_equal(end.link->queues, 4);
	assert_int_equal(count_rules(RTE_FLOW_ACTION_TYPE_RSS, 4791, 1), 2);
	assert_int_equal(hardware->rules[0].place.priority, 1);
	for (size_t i = 0; i < RTE_DIM(hardware->rss_table); i++)
		assert_int_equal(hardware->rss_table[i], 0);
	assert_int_equal(fer_ip_parse("192.0.2.1", &flow.source), 0);
	flow.destination = flow.source;
	flow_table_request(end.link->flows, 3, &flow);
	AWAIT(count_rules(RTE_FLOW_ACTION_TYPE_QUEUE, 4791, 4) == 1);
	close_end(&end);
}

static void connectx_spreads_nothing_else(void **state __rte_unused)
{
	open_as(&(struct model){"mlx5_pci", .rss_entries = 512}, 2);
	assert_true(end.link->side_queue);
	assert_int_equal(hardware->conf.rxmode.mq_mode, RTE_ETH_MQ_RX_NONE);
	assert_int_equal(count_rules(RTE_FLOW_ACTION_TYPE_QUEUE, 0, 0), 0);
	assert_int_equal(DPDK_HAS_BTH_FLOW_ITEM ? count_rules(RTE_FLOW_ACTION_TYPE_QUEUE, 0, 2)
						: count_rules(RTE_FLOW_ACTION_TYPE_RSS, 4791, 1),
			 2);
	close_end(&end);
}

static void a_nic_that_cannot_is_set_up_as_usual(void **state __rte_unused)
{
	static const struct {
		struct model model;
		unsigned int engines, starts;
	} cases[] = {
		{{"net_ena", .no_rules = true}, 1, 1},
		{{"net_i40e", .no_bth = true, .no_rss_rules = true, .rss_entries = 512}, 2, 2},
		{{"net_ixgbe", .no_bth = true, .blind_rss_rules = true, .rss_entries = 128}, 2, 2},
		{{"net_ice", .no_bth = true}, PORT_QUEUES, 1},
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		struct end peer = {0};

		open_as(&cases[i].model, cases[i].engines);
		assert_false(end.link->side_queue);
		assert_int_equal(end.link->mtu, JUMBO_MTU);
		assert_int_equal(hardware->rule_count, 0);
		assert_int_equal(hardware->descriptors, cases[i].engines * end.link->rx_ring);
		assert_int_equal(hardware->rss_table[1], cases[i].model.rss_entries != 0);
		assert_int_equal(stand_in.starts, cases[i].starts);
		assert_int_equal(open_end(&peer, stand_in.peer, NULL, 1), 0);
		assert_carries(&peer, &end, 0, 1000);
		close_end(&peer);
		close_end(&end);
		stand_in_remove(NULL);
	}
}

static void either_queue_wakes_engine_0(void **state __rte_unused)
{
	open_as(&(struct model){"net_ice"}, 1);

	const struct link_ops *ops = end.link->ops;

	for (int queue = 0; queue < 2; queue++) {
		AWAIT((ops->rx_arm(end.link, 0, true), stand_in.interrupt_on[queue]));
		eventfd_write(stand_in.interrupts[queue], 1);
		assert_true(is_readable(ops->rx_fd(end.link, 0)));
		ops->rx_arm(end.link, 0, false);
		assert_false(is_readable(ops->rx_fd(end.link, 0)));
	}
	close_end(&end);
}

/* The stand-in records rules but does not follow them, so everything comes by queue 0. */
static void roce_that_no_rule_matches_still_arrives(void **state __rte_unused)
{
	const struct fer_port_opts opts = isolating();

	stand_in_add(&(struct model){"net_ice"}, PORT_QUEUES);
	hosts_open(stand_in.port, stand_in.peer, &opts);
	assert_int_equal(count_rules(RTE_FLOW_ACTION_TYPE_QUEUE, 4791, 1), 2);
	hosts_connect();
	hosts_exchange();
	hosts_close();
}

#define TEST(name) cmocka_unit_test_teardown(name, stand_in_remove)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(roce_and_neighbours_leave_queue_0_even_after_a_reset),
		TEST(several_engines_share_roce_by_a_rule),
		TEST(connectx_spreads_nothing_else),
		TEST(a_nic_that_cannot_is_set_up_as_usual),
		TEST(either_queue_wakes_engine_0),
		TEST(roce_that_no_rule_matches_still_arrives),
	};

	start_eal();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
