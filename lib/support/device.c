/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens a device on the port that the EAL options name, with the addresses that the user gave. */

#include "device.h"

#include <err.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <rte_ethdev.h>

#include "../base/dpdk_compat.h"
#include "host.h"
#include "parse.h"

#define MAX_VLAN 4094
#define MAX_HOLD (UINT64_C(4) << 30)
#define MAX_PRIORITY 7
#define CARRIER_WAIT_MS 9000
#define CARRIER_POLL_MS 5

static int take_address(struct app_net *net, const char *value)
{
	struct fer_address address;

	if (net->count == APP_MAX_ADDRESSES) {
		warnx("--ip: there can be at most %d", APP_MAX_ADDRESSES);
		return -EINVAL;
	}
	if (fer_address_parse(value, &address) != 0) {
		warnx("--ip: %s", fer_last_error());
		return -EINVAL;
	}
	address.gateway = net->gateway[fer_ip_is_v4(&address.ip)];
	address.vlan = net->vlan;
	net->addresses[net->count++] = address;
	return 0;
}

static int take_gateway(struct app_net *net, const char *value)
{
	struct fer_ip gateway;

	if (fer_ip_parse(value, &gateway) != 0) {
		warnx("--gateway: %s", fer_last_error());
		return -EINVAL;
	}

	bool v4 = fer_ip_is_v4(&gateway);

	for (unsigned int i = net->gateway_settled[v4]; i < net->count; i++)
		if (fer_ip_is_v4(&net->addresses[i].ip) == v4)
			net->addresses[i].gateway = gateway;
	net->gateway[v4] = gateway;
	net->gateway_settled[v4] = net->count;
	return 0;
}

static int take_vlan(struct app_net *net, const char *value)
{
	uint64_t vlan;

	if (app_parse_number(value, &vlan) != 0 || vlan > MAX_VLAN) {
		warnx("--vlan: '%s' is not an ID from 1 to %d, or 0 for none", value, MAX_VLAN);
		return -EINVAL;
	}
	while (net->vlan_settled < net->count)
		net->addresses[net->vlan_settled++].vlan = vlan;
	net->vlan = vlan;
	return 0;
}

static int take_hold(struct app_net *net, const char *value)
{
	uint64_t bytes;

	if (app_parse_size(value, &bytes) != 0 || bytes > MAX_HOLD || bytes % 1024 != 0) {
		warnx("--hold: '%s' is not a whole number of KiB from 0 to 4G, such as 64M", value);
		return -EINVAL;
	}
	net->has_hold = true;
	net->hold_kib = bytes / 1024;
	return 0;
}

static int take_pause(struct app_net *net, const char *value)
{
	static const char *const names[] = {[FER_PAUSE_OFF] = "off",
					    [FER_PAUSE_RX] = "rx",
					    [FER_PAUSE_TX] = "tx",
					    [FER_PAUSE_ON] = "on"};

	for (unsigned int pause = FER_PAUSE_OFF; pause < RTE_DIM(names); pause++) {
		if (strcmp(value, names[pause]) == 0) {
			net->pause = pause;
			return 0;
		}
	}
	warnx("--pause: '%s' is not off, rx, tx or on", value);
	return -EINVAL;
}

static int take_pfc(struct app_net *net, const char *value)
{
	for (const char *at = value; at[0] >= '0' && at[0] <= '0' + MAX_PRIORITY; at += 2) {
		net->pfc |= 1U << (at[0] - '0');
		if (at[1] == '\0')
			return 0;
		if (at[1] != ',')
			break;
	}
	warnx("--pfc: '%s' is not a list of priorities from 0 to %d, such as 3,4", value,
	      MAX_PRIORITY);
	return -EINVAL;
}

int app_net_option(struct app_net *net, int option, const char *value)
{
	switch (option) {
	case APP_OPTION_IP:
		return take_address(net, value);
	case APP_OPTION_GATEWAY:
		return take_gateway(net, value);
	case APP_OPTION_VLAN:
		return take_vlan(net, value);
	case APP_OPTION_PORT:
		net->port = value;
		return 0;
	case APP_OPTION_KERNEL_INTERFACE:
		net->kernel_interface = value;
		return 0;
	case APP_OPTION_NET:
		net->network = value;
		return 0;
	case APP_OPTION_NETDEV:
		net->netdev = value;
		return 0;
	case APP_OPTION_HOLD:
		return take_hold(net, value);
	case APP_OPTION_PAUSE:
		return take_pause(net, value);
	case APP_OPTION_PFC:
		return take_pfc(net, value);
	case APP_OPTION_CNP_DSCP:
		return app_take_cnp_dscp(&net->classes, value);
	case APP_OPTION_DSCP_PRIORITY:
		return app_take_priorities(&net->classes, value);
	default:
		return -ENOENT;
	}
}

static int check_netdev(const struct app_net *net)
{
	if (net->network != NULL)
		warnx("give either --net or --netdev");
	else if (net->kernel_interface != NULL)
		warnx("--kernel-interface: with --netdev, the kernel keeps %s", net->netdev);
	else if (net->count != 0)
		warnx("--ip: with --netdev, the addresses are those of %s; see 'ip address'",
		      net->netdev);
	else
		return 0;
	return -EINVAL;
}

int app_net_check(const struct app_net *net)
{
	bool has_family[2] = {false, false};

	if (net->netdev != NULL && check_netdev(net) != 0)
		return -EINVAL;
	for (unsigned int i = 0; i < net->count; i++)
		has_family[fer_ip_is_v4(&net->addresses[i].ip)] = true;
	for (int v4 = 0; v4 < 2; v4++) {
		if (!has_family[v4] &&
		    memcmp(&net->gateway[v4], &(struct fer_ip){0}, sizeof(struct fer_ip)) != 0) {
			warnx("--gateway: no --ip is an IPv%d address", v4 ? 4 : 6);
			return -EINVAL;
		}
	}
	if (net->vlan != 0 && net->count == 0) {
		warnx("--vlan: there is no --ip to put on it");
		return -EINVAL;
	}
	return 0;
}

void app_net_set_hold(const struct app_net *net, uint32_t *hold_kib)
{
	if (net->has_hold)
		*hold_kib = net->hold_kib;
}

bool app_names_port(const struct app_args *args)
{
	return app_names_pci(args) || app_eal_has(args, 0, "vdev");
}

bool app_has_peers(const struct app_args *args, const struct app_net *net)
{
	return app_names_port(args) || net->port != NULL || app_net_is_portless(net);
}

static void list_ports(void)
{
	char name[RTE_ETH_NAME_MAX_LEN];
	uint16_t port;

	RTE_ETH_FOREACH_DEV(port)
		if (dpdk_port_name(port, name) == 0)
			warnx("  --port %s", name);
}

static bool is_bond(uint16_t port)
{
	struct rte_eth_dev_info info;

	return rte_eth_dev_info_get(port, &info) == 0 &&
	       strcmp(info.driver_name, "net_bonding") == 0;
}

/* A bond's members are ports too, but are not what the user means. */
static bool find_lone_bond(uint16_t *bond)
{
	unsigned int count = 0;
	uint16_t port;

	RTE_ETH_FOREACH_DEV(port) {
		if (is_bond(port)) {
			*bond = port;
			count++;
		}
	}
	return count == 1;
}

static int find_port(const struct app_args *args, const char *name, uint16_t *port)
{
	uint16_t count = rte_eth_dev_count_avail();

	if (rte_eth_dev_count_total() == 0) {
		warnx("the EAL options gave no port that DPDK can drive");
		host_explain_failure(args);
		return -ENODEV;
	}
	if (name == NULL && count == 1) {
		*port = rte_eth_find_next_owned_by(0, RTE_ETH_DEV_NO_OWNER);
		return 0;
	}
	if (name == NULL && find_lone_bond(port))
		return 0;
	if (name == NULL)
		warnx("the EAL options name %u ports; choose one:", count);
	else if (rte_eth_dev_get_port_by_name(name, port) != 0)
		warnx("there is no port '%s'%s", name, count ? "; choose one:" : "");
	else
		return 0;
	list_ports();
	return -ENODEV;
}

static int add_addresses(struct fer_dev *dev, const struct app_net *net)
{
	for (unsigned int i = 0; i < net->count; i++) {
		int err = fer_dev_add_address(dev, &net->addresses[i]);

		if (err) {
			warnx("--ip: %s", fer_last_error());
			return err;
		}
	}
	return 0;
}

static int add_kernel_interface(struct fer_dev *dev, const char *name)
{
	const int err = fer_dev_add_kernel_interface(dev, name);

	if (err)
		warnx("--kernel-interface: %s", fer_last_error());
	return err;
}

/*
 * A PHY negotiates for seconds after its port starts, longer than a first connection would wait. So
 * does LACP, and only while engines poll.
 */
static void await_carrier(struct fer_dev *dev, bool bond)
{
	struct fer_dev_info info;

	for (unsigned int waited = 0; waited < CARRIER_WAIT_MS; waited += CARRIER_POLL_MS) {
		if (fer_dev_query(dev, &info, sizeof(info)) != 0 || info.link_up)
			return;
		for (unsigned int i = 0; bond && i < info.engines; i++)
			fer_engine_poll(fer_dev_engine(dev, i));
		if (usleep(CARRIER_POLL_MS * 1000) != 0)
			return;
	}
	warnx("the port has no carrier after %d s; check its cable and the switch",
	      CARRIER_WAIT_MS / 1000);
}

/* Either may come later, so neither is an error. */
static void check_interface(struct fer_dev *dev, const char *name)
{
	struct fer_dev_info info;

	if (fer_dev_query(dev, &info, sizeof(info)) == 0 && !info.link_up)
		warnx("%s has no carrier yet; check its cable and the switch", name);
	if (fer_dev_addresses(dev, NULL, 0) == 0)
		warnx("%s has no address yet; give it one with 'ip address add'", name);
}

static int open_port(uint16_t port, const struct app_net *net, const struct fer_port_opts *given,
		     struct fer_link **link)
{
	struct fer_port_opts opts;

	if (given)
		opts = *given;
	else
		fer_port_opts_init(&opts, sizeof(opts));
	opts.steer_flows = 1;
	opts.isolate_roce = net->kernel_interface != NULL;
	if (app_net_has_flow_control(net)) {
		opts.pause = net->pause;
		opts.pfc = net->pfc;
	}
	return fer_link_open_port(port, &opts, link);
}

int app_device_open(const struct app_args *args, const struct app_net *net,
		    const struct fer_port_opts *port_opts, const struct fer_dev_opts *dev_opts,
		    struct fer_dev **dev)
{
	const bool loopback = !app_has_peers(args, net),
		   has_port = !loopback && !app_net_is_portless(net);
	struct app_net settled = *net;
	struct fer_link *link = NULL;
	struct fer_dev_opts opts;
	uint16_t port = 0;
	int err = app_net_check(net);

	if (err == 0 && !has_port && app_net_has_flow_control(net)) {
		warnx("--pause and --pfc need a port; name one in the EAL options");
		err = -EINVAL;
	}
	if (err == 0 && app_net_is_portless(net) && (net->port || app_names_port(args))) {
		warnx("--%s takes the place of a port; give one or the other",
		      net->network ? "net" : "netdev");
		err = -EINVAL;
	}
	if (err == 0 && has_port)
		err = find_port(args, net->port, &port);
	if (err == 0 && loopback && net->count == 0)
		err = take_address(&settled, APP_LOOPBACK_ADDRESS);
	if (err)
		return err;

	if (dev_opts)
		opts = *dev_opts;
	else
		fer_dev_opts_init(&opts, sizeof(opts));
	app_net_set_hold(net, &opts.hold_kib);
	app_set_classes(&net->classes, &opts);
	if (net->network) {
		err = fer_link_open_network(net->network, &settled.addresses[0], &link);
		settled.count = RTE_MAX(settled.count, 1U);
	} else if (net->netdev) {
		err = fer_link_open_netdev(net->netdev, &link);
	} else {
		err = loopback ? fer_link_open_loopback(&link)
			       : open_port(port, net, port_opts, &link);
	}
	if (err == 0)
		err = fer_dev_open(link, &opts, dev);
	if (err) {
		warnx("cannot open the device: %s", fer_last_error());
		fer_link_close(link);
		if (!app_net_is_portless(net))
			host_explain_failure(args);
		return err;
	}
	err = add_addresses(*dev, &settled);
	if (err == 0 && has_port && (is_bond(port) || !app_eal_has(args, 0, "vdev")))
		await_carrier(*dev, is_bond(port));
	if (err == 0 && net->netdev)
		check_interface(*dev, net->netdev);
	if (err == 0 && net->kernel_interface != NULL)
		err = add_kernel_interface(*dev, net->kernel_interface);
	if (err) {
		fer_dev_close(*dev);
		*dev = NULL;
	}
	return err;
}
