/* SPDX-License-Identifier: BSD-3-Clause */
/* The connection manager and messages that are stale, late, or from the wrong host. */
#include <string.h>

#include "rig/duo.h"
#include "wire/headers.h"

static struct duo duo;

static int set_up(void **state __rte_unused)
{
	duo_open(&duo, NULL, NULL);
	return 0;
}

static int tear_down(void **state __rte_unused)
{
	duo_close(&duo);
	return 0;
}

/* The client's QP is reset and connects again, while the server still has the old connection. */
static void a_stale_connection_gives_way(void **state __rte_unused)
{
	const struct fer_cm_opts opts = duo_opts();
	struct fer_cm_id *again;

	duo_establish(&duo, NULL, NULL);

	struct fer_qp *qp = duo.ends[CLIENT].qp;
	struct fer_cm_id *old = duo.ids[CLIENT];

	OK(fer_qp_set_state(qp, FER_QP_RESET));
	OK(fer_qp_set_state(qp, FER_QP_INIT));
	OK(fer_cm_connect(duo.channels[CLIENT], qp, &opts, &again));
	duo_expect(&duo, CLIENT, FER_CM_DISCONNECTED);
	assert_int_equal(cm_expect(duo.sim, duo.channels[CLIENT], FER_CM_REJECTED).reason,
			 FER_CM_REJECT_STALE);
	duo_expect(&duo, SERVER, FER_CM_DISCONNECTED);
	assert_int_equal(qp_info(duo.ends[SERVER].qp).state, FER_QP_ERROR);
	OK(fer_cm_destroy(again));

	/* Neither time-wait, nor the old ID's end, harms the next connection of that QP. */
	OK(fer_cm_destroy(duo.ids[SERVER]));
	duo.ids[SERVER] = NULL;
	OK(fer_cm_connect(duo.channels[CLIENT], qp, &opts, &duo.ids[CLIENT]));
	duo_expect(&duo, SERVER, FER_CM_REQUEST);
	duo_accept(&duo, NULL);
	duo_expect(&duo, CLIENT, FER_CM_ESTABLISHED);
	OK(fer_cm_destroy(old));
	duo_check_data(&duo);
}

/* A host on one VLAN could end connections on another, by naming a peer's address and QP. */
static void another_vlan_cannot_make_a_connection_stale(void **state __rte_unused)
{
	struct fer_address tenant = {.ip = sim_ip(9), .prefix_len = 16, .vlan = 7};

	OK(fer_dev_add_address(duo.hosts[SERVER].dev, &tenant));
	duo_establish(&duo, NULL, NULL);

	struct frame req = *latest_mad(&wire, REQ);

	frame_body(&req)[0] ^= 0x40;
	memcpy(req.bytes + ETH_SIZE + IPV4_SOURCE + 4, tenant.ip.bytes + 12, 4);
	memmove(req.bytes + 16, req.bytes + 12, req.length - 12);
	put_be32(req.bytes + 12, 0x81000000 | tenant.vlan);
	req.length += VLAN_SIZE;
	inject_resealed(&duo.hosts[SERVER], req);
	OK(fer_cm_destroy(cm_expect(duo.sim, duo.channels[SERVER], FER_CM_REQUEST).id));
	duo_expect_silence(&duo, SIM_S);
	duo_check_data(&duo);
}

/* Such a request reached the IPv4 address's listener, which could not accept it. */
static void an_ipv6_packet_cannot_name_an_ipv4_address(void **state __rte_unused)
{
	const struct fer_ip mapped = sim_ip(SERVER);
	struct fer_cm_opts opts = duo_opts();
	uint64_t strays;

	opts.path.peer = sim_ip6(SERVER);
	duo_establish(&duo, &opts, NULL);

	struct frame req = *latest_mad(&wire, REQ);

	frame_body(&req)[0] ^= 0x40;
	frame_body(&req)[32] ^= 0x40;
	memcpy(req.bytes + ETH_SIZE + IPV6_SOURCE + sizeof(mapped), &mapped, sizeof(mapped));
	strays = counted(&duo.hosts[SERVER], FER_COUNTER_DROP_NOT_OURS);
	inject_resealed(&duo.hosts[SERVER], req);
	duo_expect_silence(&duo, SIM_MS);
	assert_int_equal(counted(&duo.hosts[SERVER], FER_COUNTER_DROP_NOT_OURS), strays + 1);
}

static void a_late_copy_of_the_req_starts_nothing(void **state __rte_unused)
{
	duo_establish(&duo, NULL, NULL);

	const struct frame req = *latest_mad(&wire, REQ);

	inject_resealed(&duo.hosts[SERVER], req);
	duo_expect_silence(&duo, SIM_MS);
	duo_check_data(&duo);
	OK(fer_cm_destroy(duo.ids[SERVER]));
	duo.ids[SERVER] = NULL;
	duo_expect(&duo, CLIENT, FER_CM_DISCONNECTED);
	sim_run(duo.sim, 100 * SIM_MS);
	inject_resealed(&duo.hosts[SERVER], req);
	duo_expect_silence(&duo, SIM_MS);
}

static void only_the_peer_can_end_a_connection(void **state __rte_unused)
{
	static const struct {
		bool in_body;
		unsigned int at;
	} changes[] = {{false, 29}, {true, 0}, {true, 4}, {true, 8}}; /* Source, both IDs, QP. */

	duo_establish(&duo, NULL, NULL);
	wire.drop_kinds = 1 << DREQ | 1 << DREP;
	OK(fer_cm_disconnect(duo.ids[CLIENT]));
	sim_settle(duo.sim);
	EACH(change, changes) {
		struct frame dreq = *latest_mad(&wire, DREQ);

		(change->in_body ? frame_body(&dreq) : dreq.bytes)[change->at] ^= 0x40;
		inject_resealed(&duo.hosts[SERVER], dreq);
		duo_expect_silence(&duo, SIM_MS);
	}
	inject_resealed(&duo.hosts[SERVER], *latest_mad(&wire, DREQ));
	duo_expect(&duo, SERVER, FER_CM_DISCONNECTED);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_stale_connection_gives_way),
		TEST(another_vlan_cannot_make_a_connection_stale),
		TEST(an_ipv6_packet_cannot_name_an_ipv4_address),
		TEST(a_late_copy_of_the_req_starts_nothing),
		TEST(only_the_peer_can_end_a_connection),
	};

	sim_eal_init(128);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
