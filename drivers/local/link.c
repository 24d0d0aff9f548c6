/* SPDX-License-Identifier: BSD-3-Clause */
/* The link to a local network of one user's processes. */

#include <stdlib.h>

#include "../ethdev/clock.h"
#include "../ethdev/pools.h"
#include "base/error.h"
#include "switch.h"

struct local_link {
	struct fer_link link;
	struct seat seat;
	struct members members;
	struct local_switch sw;
};

static struct local_link *local_of(struct fer_link *link)
{
	return container_of(link, struct local_link, link);
}

static int local_start(struct fer_link *link, const struct link_request *request)
{
	struct local_link *local = local_of(link);

	link->mac = member_mac(local->seat.number);
	link->mtu = MAX_MTU + LINK_OVERHEAD_IPV6;
	link->queues = 1;
	link->up = true;

	int err = pools_create(link, request, 0, link->mtu + LINK_L2_MAX);

	if (err)
		return err;
	switch_init(&local->sw, &local->members, link->pools[0]);
	err = members_start(&local->members, &local->seat);
	if (err)
		pools_release(link);
	return err;
}

static void local_stop(struct fer_link *link)
{
	members_stop(&local_of(link)->members);
	pools_release(link);
}

static void local_close(struct fer_link *link)
{
	seat_leave(&local_of(link)->seat);
	free(local_of(link));
}

static uint16_t local_receive(struct fer_link *link, uint16_t queue __rte_unused,
			      struct rte_mbuf **frames, uint16_t max)
{
	return switch_receive(&local_of(link)->sw, frames, max);
}

static uint16_t local_transmit(struct fer_link *link, uint16_t queue __rte_unused,
			       struct rte_mbuf **frames, uint16_t count)
{
	return switch_transmit(&local_of(link)->sw, frames, count);
}

static uint16_t local_reserve(struct fer_link *link, uint16_t queue __rte_unused,
			      struct rte_mbuf *const *frames, struct link_places *places,
			      uint16_t count)
{
	return switch_reserve(&local_of(link)->sw, frames, places, count);
}

static void local_commit(struct fer_link *link, uint16_t queue __rte_unused, uint16_t count)
{
	switch_commit(&local_of(link)->sw, count);
}

static uint64_t local_now(struct fer_link *link)
{
	return clock_now(local_of(link)->sw.clock_scale);
}

static int local_rx_fd(struct fer_link *link, uint16_t queue)
{
	return queue == 0 ? local_of(link)->members.wake_ups : -1;
}

static void local_rx_arm(struct fer_link *link, uint16_t queue __rte_unused, bool on)
{
	members_arm(&local_of(link)->members, on);
}

static const struct link_ops local_ops = {
	.start = local_start,
	.stop = local_stop,
	.close = local_close,
	.receive = local_receive,
	.transmit = local_transmit,
	.reserve = local_reserve,
	.commit = local_commit,
	.now = local_now,
	.rx_fd = local_rx_fd,
	.rx_arm = local_rx_arm,
};

int fer_link_open_network(const char *name, struct fer_address *address, struct fer_link **link)
{
	if (!name || !address || !link)
		return refuse(EINVAL, "%s is NULL", !name ? "name" : !address ? "address" : "link");
	if (rte_get_tsc_hz() == 0)
		return refuse(ENODEV, "DPDK is not running; call rte_eal_init() first");

	struct local_link *local = calloc(1, sizeof(*local));

	if (!local)
		return refuse(ENOMEM, "no memory for a link");

	const int err = seat_take(&local->seat, name, address);

	if (err) {
		free(local);
		return err;
	}
	local->link = (struct fer_link){.ops = &local_ops,
					.driver = "local",
					.nominal_speed = true,
					.checks_icrc = true,
					.socket = SOCKET_ID_ANY};
	snprintf(local->link.name, sizeof(local->link.name), "%s", name);
	*link = &local->link;
	return 0;
}
