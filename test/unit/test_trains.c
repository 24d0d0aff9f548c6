/* SPDX-License-Identifier: BSD-3-Clause */
/* A frame joins a train unparsed, so it must match the first in every bit that parsing checks. */
#include "rig/check.h"
#include "rig/roce.h"
#include "wire/train.h"

static void check_framing(bool ipv4, bool tagged)
{
	const size_t ip = ETH_SIZE + (tagged ? VLAN_SIZE : 0);
	const size_t psn = ip + (ipv4 ? IPV4_SIZE : IPV6_SIZE) + UDP_SIZE + BTH_PSN_WORD;
	struct roce packet = {.tagged = tagged, .vlan = 7, .opcode = WRITE_ONLY, .pkey = 0xffff};
	uint8_t model[FRAME_MAX], frame[FRAME_MAX];

	assert_int_equal(fer_ip_parse(ipv4 ? "192.0.2.1" : "2001:db8::1", &packet.from), 0);
	assert_int_equal(fer_ip_parse(ipv4 ? "192.0.2.2" : "2001:db8::2", &packet.to), 0);
	roce_encode(&packet, model);
	for (uint32_t id = 0; id <= UINT16_MAX; id += 0x3333) {
		packet.ip_id = id;
		packet.psn++;
		packet.ack_request ^= 1;
		roce_encode(&packet, frame);
		assert_true(frame_joins_train(frame, model, ip, ipv4));
		for (size_t bit = (size_t)8 * 2 * RTE_ETHER_ADDR_LEN; bit < 8 * psn; bit++) {
			frame[bit / 8] ^= 1 << bit % 8;
			assert_false(frame_joins_train(frame, model, ip, ipv4));
			frame[bit / 8] ^= 1 << bit % 8;
		}
	}
}

static void only_the_psn_and_a_checksummed_ipv4_id_may_differ(__rte_unused void **state)
{
	for (int i = 0; i < 4; i++)
		check_framing(i & 1, i & 2);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_psn_and_a_checksummed_ipv4_id_may_differ),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
