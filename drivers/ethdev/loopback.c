/* SPDX-License-Identifier: BSD-3-Clause */
/* The link with no port behind it: only mbufs and a clock. */

#include <stdlib.h>

#include "base/error.h"
#include "clock.h"
#include "pools.h"

struct loopback {
	struct fer_link link;
	uint64_t clock_scale;
};

static int loopback_start(struct fer_link *link, const struct link_request *request)
{
	link->mac = (struct rte_ether_addr){{RTE_ETHER_LOCAL_ADMIN_ADDR, 0, 0, 0, 0, 1}};
	link->mtu = MAX_MTU + LINK_OVERHEAD_IPV6;
	link->up = true;
	return pools_create(link, request, 0, link->mtu + LINK_L2_MAX);
}

static void loopback_close(struct fer_link *link)
{
	free(link);
}

static uint64_t loopback_now(struct fer_link *link)
{
	return clock_now(container_of(link, struct loopback, link)->clock_scale);
}

static const struct link_ops loopback_ops = {
	.start = loopback_start,
	.stop = pools_release,
	.close = loopback_close,
	.now = loopback_now,
};

int fer_link_open_loopback(struct fer_link **link)
{
	if (rte_get_tsc_hz() == 0)
		return refuse(ENODEV, "DPDK is not running; call rte_eal_init() first");

	struct loopback *loopback = malloc(sizeof(*loopback));

	if (!loopback)
		return refuse(ENOMEM, "no memory for a link");
	*loopback = (struct loopback){
		.link = {.ops = &loopback_ops,
			 .name = "loopback",
			 .driver = "loopback",
			 .socket = SOCKET_ID_ANY},
		.clock_scale = clock_scale(),
	};
	*link = &loopback->link;
	return 0;
}
