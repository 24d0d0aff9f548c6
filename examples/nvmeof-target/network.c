/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens the device on a DPDK port, a local network or an interface of the kernel's. */
#include "network.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include <bsd/libutil.h>
#include <bsd/stdlib.h>
#include <rte_ethdev.h>
#include <rte_lcore.h>

enum {
	MAX_VLAN = 4094,
	MAX_DSCP = 63,
	MAX_PRIORITY = 7,
};

unsigned int parse_number(const char *option, const char *text, unsigned int min, unsigned int max)
{
	const char *problem;
	const long long number = strtonum(text, min, max, &problem);

	if (problem)
		errx(EXIT_USAGE, "%s %s is %s; it must be %u to %u", option, text, problem, min,
		     max);
	return (unsigned int)number;
}

void network_init(struct network *network)
{
	*network = (struct network){0};
	fer_port_opts_init(&network->port, sizeof(network->port));
	network->port.steer_flows = 1;
	fer_dev_opts_init(&network->dev, sizeof(network->dev));
}

static struct fer_address *latest_address(struct network *network)
{
	if (network->address_count == 0)
		errx(EXIT_USAGE, "--gateway and --vlan follow the --ip that they are for");
	return &network->addresses[network->address_count - 1];
}

static uint32_t parse_hold_kib(void)
{
	uint64_t bytes;

	if (expand_number(optarg, &bytes) < 0 || bytes % 1024 || bytes > UINT64_C(4) << 30)
		errx(EXIT_USAGE, "--hold %s is not a whole number of KiB from 0 to 4G", optarg);
	return bytes / 1024;
}

static enum fer_pause parse_pause(void)
{
	static const char *const names[] = {[FER_PAUSE_OFF] = "off",
					    [FER_PAUSE_RX] = "rx",
					    [FER_PAUSE_TX] = "tx",
					    [FER_PAUSE_ON] = "on"};

	for (unsigned int pause = FER_PAUSE_OFF; pause < RTE_DIM(names); pause++)
		if (strcmp(optarg, names[pause]) == 0)
			return pause;
	errx(EXIT_USAGE, "--pause %s is not off, rx, tx or on", optarg);
}

static void parse_priorities(struct fer_dev_opts *opts)
{
	for (char *list = optarg, *pair; (pair = strsep(&list, ","));) {
		const unsigned int dscp =
			parse_number("--dscp-priority: DSCP", strsep(&pair, ":"), 0, MAX_DSCP);

		if (!pair)
			errx(EXIT_USAGE, "--dscp-priority takes DSCP:PRIORITY, such as 26:3,48:6");
		opts->dscp_priority[dscp] =
			parse_number("--dscp-priority: priority", pair, 0, MAX_PRIORITY);
	}
}

void network_option(struct network *network, int option)
{
	switch (option) {
	case 'i':
		if (network->address_count == MAX_ADDRESSES)
			errx(EXIT_USAGE, "there can be at most %d addresses", MAX_ADDRESSES);
		if (fer_address_parse(optarg, &network->addresses[network->address_count++]) < 0)
			errx(EXIT_USAGE, "--ip: %s", fer_last_error());
		break;
	case 'g':
		if (fer_ip_parse(optarg, &latest_address(network)->gateway) < 0)
			errx(EXIT_USAGE, "--gateway: %s", fer_last_error());
		break;
	case 'v':
		latest_address(network)->vlan = parse_number("--vlan", optarg, 1, MAX_VLAN);
		break;
	case 'k':
		network->kernel_interface = optarg;
		network->port.isolate_roce = 1;
		break;
	case 'N':
		network->local_network = optarg;
		break;
	case 'D':
		network->netdev = optarg;
		break;
	case 'P':
		network->port.pause = parse_pause();
		break;
	case 'F':
		for (char *list = optarg, *item; (item = strsep(&list, ","));)
			network->port.pfc |= 1U << parse_number("--pfc", item, 0, MAX_PRIORITY);
		break;
	case 'C':
		network->dev.cnp_dscp = parse_number("--cnp-dscp", optarg, 0, MAX_DSCP);
		break;
	case 'Q':
		parse_priorities(&network->dev);
		break;
	case 'H':
		network->dev.hold_kib = parse_hold_kib();
		break;
	default:
		errx(EXIT_USAGE, "see --help");
	}
}

static bool needs_port(const struct network *network)
{
	return !network->local_network && !network->netdev;
}

void network_check(const struct network *network, bool has_eal_options)
{
	const bool addressed = network->address_count || network->kernel_interface;

	if (needs_port(network) && !(has_eal_options && addressed))
		errx(EXIT_USAGE, "give EAL options, then -- and --ip; or --net NAME; or --netdev "
				 "INTERFACE; see --help");
	if (network->netdev && (addressed || network->local_network))
		errx(EXIT_USAGE, "--netdev takes the place of --ip, --kernel-interface and --net");
	if (!needs_port(network) &&
	    (network->port.pause != FER_PAUSE_UNCHANGED || network->port.pfc))
		errx(EXIT_USAGE, "--pause and --pfc need a port; name one in the EAL options");
}

/* A bond's members are ports too, but are not what the user means. */
static bool find_port(uint16_t *found)
{
	struct rte_eth_dev_info info;
	unsigned int bonds = 0;
	uint16_t port;

	RTE_ETH_FOREACH_DEV(port) {
		const bool bond = rte_eth_dev_info_get(port, &info) == 0 &&
				  strcmp(info.driver_name, "net_bonding") == 0;

		if (bond || !bonds)
			*found = port;
		bonds += bond;
	}
	if (bonds == 1 || rte_eth_dev_count_avail() == 1)
		return true;
	warnx("the EAL found %u ports; name just one, or one bond, with -a or --vdev",
	      rte_eth_dev_count_avail());
	return false;
}

/* A local network gives an address to a member that brings none. */
static int open_link(struct network *network, uint16_t port, struct fer_link **link)
{
	if (network->netdev)
		return fer_link_open_netdev(network->netdev, link);
	if (!network->local_network)
		return fer_link_open_port(port, &network->port, link);
	network->address_count = RTE_MAX(network->address_count, 1U);
	return fer_link_open_network(network->local_network, &network->addresses[0], link);
}

static bool add_addresses(struct fer_dev *dev, const struct network *network)
{
	for (unsigned int i = 0; i < network->address_count; i++)
		if (fer_dev_add_address(dev, &network->addresses[i]) < 0)
			return false;
	return !network->kernel_interface ||
	       fer_dev_add_kernel_interface(dev, network->kernel_interface) == 0;
}

static void print_addresses(struct fer_dev *dev)
{
	struct fer_address addresses[FER_MAX_ADDRESSES];
	const int count = fer_dev_addresses(dev, addresses, FER_MAX_ADDRESSES);
	char text[FER_IP_TEXT_MAX];

	for (int i = 0; i < count; i++)
		warnx("address %s", fer_ip_format(&addresses[i].ip, text));
}

struct fer_dev *network_open(const struct network *given, const unsigned int *lcores)
{
	struct network network = *given;
	struct fer_link *link = NULL;
	struct fer_dev *dev;
	uint16_t port = 0;

	if (needs_port(&network) && !find_port(&port))
		return NULL;
	if (!needs_port(&network) && rte_eth_dev_count_avail()) {
		warnx("--net and --netdev take the place of a port; give the EAL --no-pci");
		return NULL;
	}
	network.dev.engines = rte_lcore_count();
	network.dev.lcores = lcores;
	if (open_link(&network, port, &link) < 0 || fer_dev_open(link, &network.dev, &dev) < 0) {
		warnx("%s", fer_last_error());
		fer_link_close(link);
		return NULL;
	}
	if (!add_addresses(dev, &network)) {
		warnx("%s", fer_last_error());
		fer_dev_close(dev);
		return NULL;
	}
	if (!needs_port(&network))
		print_addresses(dev);
	return dev;
}
