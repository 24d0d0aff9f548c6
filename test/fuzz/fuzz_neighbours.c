/* SPDX-License-Identifier: BSD-3-Clause */
/* ARP, neighbour discovery and ping, while addresses and paths come and go. */
#include "harness.h"

enum {
	PATHS = 8,
	ETHERNET = 14
};

/* The hosts never ping, so the tape starts with a request of each kind. Playing it repairs it. */
static void tape_pings(struct script *script)
{
	uint8_t ping[64] = {[12] = 0x08, 0, 0x45, [22] = 64, 1, [34] = 8};
	uint8_t ping6[80] = {[12] = 0x86, 0xdd, 0x60, [20] = 58, 64, [54] = 128};

	for (size_t node = 0; node < 2; node++) {
		sim_mac(node, ping + 6 * !node);
		sim_mac(node, ping6 + 6 * !node);
		memcpy(ping + ETHERNET + 12 + 4 * node, sim_ip(node).bytes + 12, 4);
		memcpy(ping6 + ETHERNET + 8 + 16 * node, sim_ip6(node).bytes, 16);
	}
	script_tape(script, 0, ping, sizeof(ping));
	script_tape(script, 0, ping6, sizeof(ping6));
}

static void act(struct script *script, struct fer_ah *ahs[PATHS])
{
	const unsigned int choice = script_take(script, 1), action = script_take(script, 1) % 8;
	const struct host *host = &script->rig.hosts[choice % 2];
	const struct fer_ip ip = choice & 2 ? sim_ip6(choice / 4 % 4) : sim_ip(choice / 4 % 4);
	const uint16_t vlan = choice & 16 ? 5 : 0;
	struct fer_ah **ah = &ahs[choice / 32];
	struct fer_neighbour neighbours[4];

	if (action < 3 && *ah) {
		OK(fer_ah_destroy(*ah));
		*ah = NULL;
	}
	if (action < 2)
		fer_ah_create(host->pd, &(struct fer_path){.peer = ip}, ah);
	else if (action == 3)
		fer_dev_add_address(
			host->dev, &(struct fer_address){.ip = ip, .vlan = vlan, .prefix_len = 24});
	else if (action == 4)
		fer_dev_remove_address(host->dev, &ip);
	else if (action == 5)
		fer_dev_add_neighbour(host->dev,
				      &(struct fer_neighbour){.ip = ip, .mac = {2}, .vlan = vlan});
	else if (action == 6)
		fer_dev_remove_neighbour(host->dev, &ip, vlan);
	else if (action == 7)
		fer_dev_announce(host->dev);
	assert_true(fer_dev_neighbours(host->dev, neighbours, RTE_DIM(neighbours)) >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct script *script = script_open(data, size);
	struct fer_ah *ahs[PATHS] = {0};

	tape_pings(script);
	while (script_next(script, ETHERNET))
		act(script, ahs);
	EACH(ah, ahs)
		if (*ah)
			OK(fer_ah_destroy(*ah));
	rig_close(&script->rig);
	return 0;
}
