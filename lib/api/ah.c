/* SPDX-License-Identifier: BSD-3-Clause */
/* Address handles. */
#include "transport/ah.h"

#include "api/device.h"

static int create(struct fer_pd *pd, const struct fer_path *path, struct fer_ah **created)
{
	struct fer_dev *dev = pd_dev(pd);
	struct fer_ah *ah = heap_alloc(&dev->heap, sizeof(*ah), "an address handle");

	if (!ah)
		return -ENOMEM;

	int error = net_route_open(dev->shared.net, path, false, &ah->route);

	if (error) {
		heap_free(&dev->heap, ah, sizeof(*ah));
		return error;
	}
	ah->pd = pd;
	ah->mtu = dev_max_mtu(dev, fer_ip_is_v4(&path->peer));
	pd->users++;
	dev->ahs++;
	*created = ah;
	return 0;
}

int fer_ah_create(struct fer_pd *pd, const struct fer_path *path, struct fer_ah **ah)
{
	if (REQUIRE(pd) || REQUIRE(path) || REQUIRE(ah))
		return -EINVAL;
	dev_lock(pd_dev(pd));

	int error = create(pd, path, ah);

	dev_unlock(pd_dev(pd));
	return error;
}

int fer_ah_destroy(struct fer_ah *ah)
{
	if (REQUIRE(ah))
		return -EINVAL;
	if (ah->users)
		return refuse(EBUSY, "posted sends name the address handle; let them end first");

	struct fer_dev *dev = pd_dev(ah->pd);

	dev_lock(dev);
	net_route_close(dev->shared.net, &ah->route);
	ah->pd->users--;
	dev->ahs--;
	heap_free(&dev->heap, ah, sizeof(*ah));
	dev_unlock(dev);
	return 0;
}

int fer_path_from_grh(const void *grh, struct fer_path *path)
{
	if (REQUIRE(grh) || REQUIRE(path))
		return -EINVAL;

	struct packet view = {.ip = grh};

	if (view.ip[0] >> 4 != 6)
		view.ip += FER_GRH_SIZE - IPV4_SIZE;
	if (view.ip != grh && !packet_is_ipv4(&view))
		return refuse(EINVAL, "these %d bytes hold no IP header", FER_GRH_SIZE);
	*path = (struct fer_path){.peer = packet_source(&view),
				  .source = packet_destination(&view)};
	path_read_marks(path, view.ip);
	path->hop_limit = 0;
	return 0;
}
