/* SPDX-License-Identifier: BSD-3-Clause */
/* The linker sends Ferrule's ethdev calls here. Those for other ports pass through. */

#include "stand_in.h"

#include <errno.h>
#include <net/if.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <rte_errno.h>
#include <rte_interrupts.h>
#include <rte_string_fns.h>

#include "base/dpdk_compat.h"

struct stand_in stand_in = {.port = UINT16_MAX};

static struct hardware *const hardware = &stand_in.hardware;
static const struct model *const model = &stand_in.model;

static struct listener {
	rte_eth_dev_cb_fn callback;
	void *arg;
} listeners[RTE_MAX_ETHPORTS][RTE_ETH_EVENT_MAX];

#define ONLY_OURS(call, ...)       \
	if (port != stand_in.port) \
	return __real_##call(__VA_ARGS__)

static uint32_t ask_interface(const char *name, unsigned long command, uint32_t mtu)
{
	struct ifreq request = {.ifr_mtu = (int)mtu};
	const int fd = socket(AF_INET, SOCK_DGRAM, 0);

	rte_strlcpy(request.ifr_name, name, sizeof(request.ifr_name));
	assert_int_equal(ioctl(fd, command, &request), 0);
	close(fd);
	return request.ifr_mtu;
}

bool is_readable(int fd)
{
	return poll(&(struct pollfd){fd, POLLIN}, 1, 0) == 1;
}

uint32_t mtu_of(const char *interface)
{
	return ask_interface(interface, SIOCGIFMTU, 0);
}

static int set_interface_mtu(uint32_t mtu)
{
	if (model->unprivileged)
		return -EPERM;
	ask_interface(model->interface, SIOCSIFMTU, mtu);
	return 0;
}

static void wipe(void)
{
	*hardware = (struct hardware){
		.pause = {.high_water = 96, .low_water = 64, .mode = RTE_ETH_FC_RX_PAUSE}};
}

static void renew_interrupts(bool open)
{
	for (int i = 0; i < STAND_IN_QUEUES; i++) {
		if (stand_in.interrupts[i] > 0)
			close(stand_in.interrupts[i]);
		stand_in.interrupts[i] = open ? eventfd(0, EFD_NONBLOCK) : 0;
	}
}

void stand_in_add(const struct model *played, uint16_t queues)
{
	uint16_t ports[2];

	add_ring_ports(queues, ports);
	stand_in = (struct stand_in){
		.model = *played, .port = ports[0], .peer = ports[1], .mac = {{2, [5] = 1}}};
	wipe();
	renew_interrupts(true);
}

int stand_in_remove(void **state)
{
	renew_interrupts(false);
	stand_in.port = UINT16_MAX;
	return remove_ports(state);
}

void raise_event(uint16_t port, enum rte_eth_event_type event)
{
	const struct listener *listener = &listeners[port][event];

	assert_non_null(listener->callback);
	if (listener->callback)
		listener->callback(port, event, listener->arg, NULL);
}

void stand_in_break(void)
{
	wipe();
	stand_in.broken = true;
	raise_event(stand_in.port, RTE_ETH_EVENT_INTR_RESET);
}

bool stand_in_takes(uint32_t length, int vlan)
{
	const bool filters = model->always_filters_vlans ||
			     (hardware->conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_VLAN_FILTER);

	return hardware->started && length <= hardware->mtu + LINK_L2_MAX &&
	       length <= hardware->buffer && (vlan < 0 || !filters || hardware->vlans[vlan]);
}

WRAP(rte_eth_dev_callback_register, uint16_t port, enum rte_eth_event_type event,
     rte_eth_dev_cb_fn callback, void *arg)
{
	if (port < RTE_MAX_ETHPORTS)
		listeners[port][event] = (struct listener){callback, arg};
	return __real_rte_eth_dev_callback_register(port, event, callback, arg);
}

/* As DPDK 22.11.4 does, it takes the callbacks of other devices too. */
WRAP(rte_dev_event_callback_unregister, const char *name __rte_unused, rte_dev_event_cb_fn callback,
     void *arg __rte_unused)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): DPDK's word for any argument. */
	return __real_rte_dev_event_callback_unregister(NULL, callback, (void *)-1);
}

WRAP(rte_eth_dev_info_get, uint16_t port, struct rte_eth_dev_info *info)
{
	const int err = __real_rte_eth_dev_info_get(port, info);

	if (port != stand_in.port)
		return err;
	info->driver_name = model->driver;
	info->max_mtu = 9600;
	info->rx_offload_capa = RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
	info->flow_type_rss_offloads = RTE_ETH_RSS_IPV4;
	info->reta_size = model->rss_entries;
	if (model->rss_entries)
		info->rx_offload_capa |= RTE_ETH_RX_OFFLOAD_RSS_HASH;
	if (model->interface && !model->hides_interface)
		info->if_index = if_nametoindex(model->interface);
#if DPDK_HAS_MAX_RX_BUFSIZE
	if (model->max_rx_bufsize)
		info->max_rx_bufsize = model->max_rx_bufsize;
#endif
	return err;
}

WRAP(rte_eth_macaddr_get, uint16_t port, struct rte_ether_addr *mac)
{
	ONLY_OURS(rte_eth_macaddr_get, port, mac);
	*mac = stand_in.mac;
	return 0;
}

WRAP(rte_eth_dev_default_mac_addr_set, uint16_t port, struct rte_ether_addr *mac)
{
	ONLY_OURS(rte_eth_dev_default_mac_addr_set, port, mac);
	stand_in.mac = *mac;
	return 0;
}

WRAP(rte_eth_dev_configure, uint16_t port, uint16_t rx, uint16_t tx,
     const struct rte_eth_conf *conf)
{
	ONLY_OURS(rte_eth_dev_configure, port, rx, tx, conf);
	if (model->binary_queues && !rte_is_power_of_2(rx))
		return -EINVAL;
	if (stand_in.broken && !model->no_reset)
		return -EIO;
	if (model->sets_mtu_in_configure && mtu_of(model->interface) != conf->rxmode.mtu &&
	    set_interface_mtu(conf->rxmode.mtu) != 0)
		return -EPERM;
	hardware->conf = *conf;
	for (size_t i = 0; i < model->rss_entries && model->fills_rss_table; i++)
		hardware->rss_table[i] = i % rx;
	hardware->configured = true;
	hardware->mtu = model->no_set_mtu ? RTE_ETHER_MTU : conf->rxmode.mtu;
	hardware->pool = NULL;
	hardware->descriptors = 0;
	return __real_rte_eth_dev_configure(
		port, rx, tx, &(struct rte_eth_conf){.intr_conf.rxq = conf->intr_conf.rxq});
}

static void size_buffers(bool in_set_mtu)
{
	hardware->buffer = model->buffer ? model->buffer(hardware->mtu, hardware->room, in_set_mtu)
					 : hardware->room;
}

WRAP(rte_eth_rx_queue_setup, uint16_t port, uint16_t queue, uint16_t descriptors,
     unsigned int socket, const struct rte_eth_rxconf *conf, struct rte_mempool *pool)
{
	if (port == stand_in.port) {
		hardware->pool = pool;
		hardware->drops[queue] = conf && conf->rx_drop_en;
		hardware->room = rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM;
		hardware->descriptors += descriptors * RTE_MAX(model->rx_rings, 1U);
		size_buffers(false);
	}
	return __real_rte_eth_rx_queue_setup(port, queue, descriptors, socket, conf, pool);
}

WRAP(rte_eth_dev_set_mtu, uint16_t port, uint16_t mtu)
{
	ONLY_OURS(rte_eth_dev_set_mtu, port, mtu);
	if (model->no_set_mtu)
		return -ENOTSUP;
	if (model->set_mtu_needs_queues)
		assert_non_null(hardware->pool);
	if (model->interface && set_interface_mtu(mtu) != 0)
		return -EPERM;
	hardware->mtu = mtu;
	if (hardware->pool)
		size_buffers(true);
	return 0;
}

WRAP(rte_eth_dev_start, uint16_t port)
{
	ONLY_OURS(rte_eth_dev_start, port);
	if (!hardware->configured)
		return -EINVAL;
	if (model->on_start)
		model->on_start();
	stand_in.starts++;
	hardware->started = true;
	hardware->pause.mode = RTE_ETH_FC_RX_PAUSE;
	stand_in.broken = false;
	return __real_rte_eth_dev_start(port);
}

WRAP(rte_eth_dev_stop, uint16_t port)
{
	ONLY_OURS(rte_eth_dev_stop, port);
	if (model->on_stop)
		model->on_stop();
	hardware->started = false;
	return __real_rte_eth_dev_stop(port);
}

/* For any port, so that a bond's member can be one that fails. */
WRAP(rte_eth_dev_reset, uint16_t port)
{
	stand_in.resets_on_interrupt_thread += rte_thread_is_intr();
	stand_in.resets++;
	if (stand_in.reset_fails)
		return -EAGAIN;
	ONLY_OURS(rte_eth_dev_reset, port);
	if (model->no_reset)
		return -ENOTSUP;
	wipe();
	renew_interrupts(true);
	stand_in.mac.addr_bytes[5]++;
	stand_in.broken = false;
	return 0;
}

WRAP(rte_eth_dev_vlan_filter, uint16_t port, uint16_t vlan, int on)
{
	ONLY_OURS(rte_eth_dev_vlan_filter, port, vlan, on);
	if (model->on_filter)
		model->on_filter();
	if (!(hardware->conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_VLAN_FILTER))
		return -ENOSYS;
	if (vlan == 0 && model->refuses_vlan_0)
		return -1;
	hardware->vlans[vlan] = on;
	return 0;
}

WRAP(rte_eth_dev_set_mc_addr_list, uint16_t port, struct rte_ether_addr *list, uint32_t count)
{
	ONLY_OURS(rte_eth_dev_set_mc_addr_list, port, list, count);
	if (model->no_multicast_calls)
		return -ENOTSUP;
	hardware->groups = count;
	return 0;
}

WRAP(rte_eth_allmulticast_enable, uint16_t port)
{
	ONLY_OURS(rte_eth_allmulticast_enable, port);
	return -ENOTSUP;
}

WRAP(rte_eth_promiscuous_enable, uint16_t port)
{
	ONLY_OURS(rte_eth_promiscuous_enable, port);
	return -ENOTSUP;
}

WRAP(rte_eth_promiscuous_get, uint16_t port)
{
	ONLY_OURS(rte_eth_promiscuous_get, port);
	return 0;
}

WRAP(rte_eth_dev_rx_intr_enable, uint16_t port, uint16_t queue)
{
	ONLY_OURS(rte_eth_dev_rx_intr_enable, port, queue);
	stand_in.interrupt_on[queue] = true;
	return 0;
}

WRAP(rte_eth_dev_rx_intr_disable, uint16_t port, uint16_t queue)
{
	ONLY_OURS(rte_eth_dev_rx_intr_disable, port, queue);
	stand_in.interrupt_on[queue] = false;
	return 0;
}

WRAP(rte_eth_dev_rx_intr_ctl_q_get_fd, uint16_t port, uint16_t queue)
{
	ONLY_OURS(rte_eth_dev_rx_intr_ctl_q_get_fd, port, queue);
	return stand_in.interrupts[model->one_interrupt ? 0 : queue];
}

WRAP(rte_eth_tx_queue_info_get, uint16_t port, uint16_t queue, struct rte_eth_txq_info *info)
{
	ONLY_OURS(rte_eth_tx_queue_info_get, port, queue, info);
	*info = (struct rte_eth_txq_info){.conf.offloads = stand_in.queue_offloads[queue]};
	return 0;
}

WRAP(rte_eth_dev_flow_ctrl_get, uint16_t port, struct rte_eth_fc_conf *conf)
{
	ONLY_OURS(rte_eth_dev_flow_ctrl_get, port, conf);
	*conf = hardware->pause;
	return model->no_pause ? -ENOTSUP : 0;
}

/* As ixgbe checks its thresholds, and as hns3 keeps pause frames and PFC apart. */
WRAP(rte_eth_dev_flow_ctrl_set, uint16_t port, struct rte_eth_fc_conf *conf)
{
	ONLY_OURS(rte_eth_dev_flow_ctrl_set, port, conf);
	if (conf->high_water <= conf->low_water || hardware->pfc)
		return -EINVAL;
	hardware->pause = *conf;
	return 0;
}

WRAP(rte_eth_dev_priority_flow_ctrl_set, uint16_t port, struct rte_eth_pfc_conf *conf)
{
	ONLY_OURS(rte_eth_dev_priority_flow_ctrl_set, port, conf);
	if (model->pfc_error)
		return model->pfc_error;
	if (conf->fc.high_water <= conf->fc.low_water || hardware->pause.mode != RTE_ETH_FC_NONE)
		return -EINVAL;
	hardware->pfc &= ~(1U << conf->priority);
	hardware->pfc |= (conf->fc.mode == RTE_ETH_FC_FULL) << conf->priority;
	return 0;
}

WRAP(rte_flow_flush, uint16_t port, struct rte_flow_error *error)
{
	ONLY_OURS(rte_flow_flush, port, error);
	if (model->no_rules)
		return -ENOSYS;
	memset(hardware->rules, 0, sizeof(hardware->rules));
	hardware->rule_count = 0;
	return 0;
}

WRAP(rte_flow_destroy, uint16_t port, struct rte_flow *rule, struct rte_flow_error *error)
{
	ONLY_OURS(rte_flow_destroy, port, rule, error);
	*(struct rule *)rule = (struct rule){0};
	hardware->rule_count--;
	hardware->rules_destroyed++;
	return 0;
}

#if DPDK_HAS_BTH_FLOW_ITEM

static uint32_t qpn_of(const struct rte_flow_item_ib_bth *bth)
{
	return bth->hdr.dst_qp[0] << 16 | bth->hdr.dst_qp[1] << 8 | bth->hdr.dst_qp[2];
}

#endif

WRAP(rte_eth_dev_rss_reta_update, uint16_t port, struct rte_eth_rss_reta_entry64 *groups,
     uint16_t size)
{
	ONLY_OURS(rte_eth_dev_rss_reta_update, port, groups, size);
	for (uint16_t i = 0; i < size && size == model->rss_entries; i++)
		if (groups[i / 64].mask >> i % 64 & 1)
			hardware->rss_table[i] = groups[i / 64].reta[i % 64];
	return 0;
}

WRAP(rte_eth_dev_rss_reta_query, uint16_t port, struct rte_eth_rss_reta_entry64 *groups,
     uint16_t size)
{
	ONLY_OURS(rte_eth_dev_rss_reta_query, port, groups, size);
	for (uint16_t i = 0; i < size; i++)
		groups[i / 64].reta[i % 64] = hardware->rss_table[i];
	return 0;
}

static uint16_t source_port_of(const struct rte_flow_item *item)
{
	const struct rte_flow_item_udp *udp = item->spec;

	return item->type == RTE_FLOW_ITEM_TYPE_UDP && udp ? rte_be_to_cpu_16(udp->hdr.src_port)
							   : 0;
}

/* It matches a BTH as mlx5 does. */
WRAP(rte_flow_validate, uint16_t port, const struct rte_flow_attr *place,
     const struct rte_flow_item *pattern, const struct rte_flow_action *actions,
     struct rte_flow_error *error)
{
	ONLY_OURS(rte_flow_validate, port, place, pattern, actions, error);
	if (model->no_rules)
		return -ENOSYS;
	if ((place->priority && model->no_priorities) ||
	    (actions->type == RTE_FLOW_ACTION_TYPE_RSS && model->no_rss_rules))
		return -EINVAL;
	for (; pattern->type != RTE_FLOW_ITEM_TYPE_END; pattern++) {
		if (source_port_of(pattern) && !model->udp_rules)
			return -ENOTSUP;
		if (pattern->type == RTE_FLOW_ITEM_TYPE_IPV6 && model->no_ipv6_rules)
			return -EINVAL;
#if DPDK_HAS_BTH_FLOW_ITEM
		if (pattern->type == RTE_FLOW_ITEM_TYPE_IB_BTH && (!place->group || model->no_bth))
			return -EINVAL;
#endif
	}
	return 0;
}

struct rte_flow *__wrap_rte_flow_create(uint16_t port, const struct rte_flow_attr *place,
					const struct rte_flow_item *pattern,
					const struct rte_flow_action *actions,
					struct rte_flow_error *error);

struct rte_flow *__wrap_rte_flow_create(uint16_t port, const struct rte_flow_attr *place,
					const struct rte_flow_item *pattern,
					const struct rte_flow_action *actions,
					struct rte_flow_error *error)
{
	struct rule *rule = hardware->rules;

	if (model->on_rule)
		model->on_rule();
	rte_errno = -__wrap_rte_flow_validate(port, place, pattern, actions, error);
	if (rte_errno)
		return NULL;
	if (hardware->rule_count == STAND_IN_RULES) {
		rte_errno = model->full_error;
		return NULL;
	}
	while (rule->action != RTE_FLOW_ACTION_TYPE_END)
		rule++;
	hardware->rule_count++;
	*rule = (struct rule){.place = *place, .action = actions->type};
	if (actions->type == RTE_FLOW_ACTION_TYPE_JUMP)
		rule->target = ((const struct rte_flow_action_jump *)actions->conf)->group;
	if (actions->type == RTE_FLOW_ACTION_TYPE_QUEUE)
		rule->target = ((const struct rte_flow_action_queue *)actions->conf)->index;
	if (actions->type == RTE_FLOW_ACTION_TYPE_RSS)
		rule->target = ((const struct rte_flow_action_rss *)actions->conf)->queue[0];
	if (actions->type == RTE_FLOW_ACTION_TYPE_RSS && model->blind_rss_rules)
		for (size_t i = 0; i < model->rss_entries; i++)
			hardware->rss_table[i] = rule->target + i % 2;
	if (pattern->spec)
		rule->ether_type = rte_be_to_cpu_16(
			((const struct rte_flow_item_eth *)pattern->spec)->hdr.ether_type);
	for (; pattern->type != RTE_FLOW_ITEM_TYPE_END; pattern++) {
		const struct rte_flow_item_udp *udp = pattern->spec;

		if (pattern->type == RTE_FLOW_ITEM_TYPE_IPV4 ||
		    pattern->type == RTE_FLOW_ITEM_TYPE_IPV6)
			rule->ip = pattern->type;
		if (pattern->type == RTE_FLOW_ITEM_TYPE_UDP && udp)
			rule->udp_port = rte_be_to_cpu_16(udp->hdr.dst_port);
		rule->source_port |= source_port_of(pattern);
#if DPDK_HAS_BTH_FLOW_ITEM
		if (pattern->type == RTE_FLOW_ITEM_TYPE_IB_BTH) {
			rule->qpn = qpn_of(pattern->spec);
			rule->qpn_mask = qpn_of(pattern->mask);
		}
#endif
	}
	return (struct rte_flow *)rule;
}
