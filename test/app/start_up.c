/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts as the programs do and prints what it got, for test_start_up.py. */

#include <stdio.h>

#include <rte_eal.h>
#include <rte_lcore.h>

#include "support/device.h"
#include "support/eal.h"

static void print_lcores(void)
{
	unsigned int lcore;

	RTE_LCORE_FOREACH(lcore) {
		rte_cpuset_t cpus = rte_lcore_cpuset(lcore);

		printf("lcore");
		for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
			if (CPU_ISSET(cpu, &cpus))
				printf(" %d", cpu);
		printf("\n");
	}
}

static void print_device(struct fer_dev *dev)
{
	struct fer_address addresses[APP_MAX_ADDRESSES];
	char ip[FER_IP_TEXT_MAX], gateway[FER_IP_TEXT_MAX];
	int count = fer_dev_addresses(dev, addresses, APP_MAX_ADDRESSES);
	struct fer_dev_info info;

	fer_dev_query(dev, &info, sizeof(info));
	printf("port %s\n", info.name);
	for (int i = 0; i < count; i++)
		printf("address %s/%u via %s vlan %u\n", fer_ip_format(&addresses[i].ip, ip),
		       addresses[i].prefix_len, fer_ip_format(&addresses[i].gateway, gateway),
		       addresses[i].vlan);
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		APP_NET_OPTIONS, {"pin", no_argument, NULL, 'p'}, {0}};
	struct app_eal_defaults defaults = {.headroom = 256 << 20, .lcores = 3, .first_cpu = 1};
	struct app_net net = {0};
	struct app_args args;
	struct fer_dev *dev;
	int option;

	app_split_args(argc, argv, &args);
	while ((option = getopt_long(args.argc, args.argv, "", options, NULL)) != -1) {
		if (option == 'p')
			defaults.pin = true;
		else if (app_net_option(&net, option, optarg) != 0)
			return APP_EXIT_USAGE;
	}
	if (app_eal_init(&args, &defaults) != 0)
		return APP_EXIT_FAILURE;

	int err = app_device_open(&args, &net, NULL, NULL, &dev);

	if (err == 0) {
		printf("pages %s\n", rte_eal_has_hugepages() ? "huge" : "ordinary");
		print_lcores();
		print_device(dev);
		err = fer_dev_close(dev);
	}
	rte_eal_cleanup();
	return err ? APP_EXIT_FAILURE : APP_EXIT_SUCCESS;
}
