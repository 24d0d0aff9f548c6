/* SPDX-License-Identifier: BSD-3-Clause */
/* Every opcode in each encapsulation, with the path's marks. test_tshark.py decodes them too. */
#include "unit.h"

static void use_address(struct host *host, const char *text, uint16_t vlan)
{
	struct fer_address address;

	OK(fer_address_parse(text, &address));
	address.vlan = vlan;
	OK(fer_dev_add_address(host->dev, &address));
	host->ip = address.ip;
}

static void check_marks(uint32_t vlan)
{
	uint8_t mac[6];

	sim_mac(b.node, mac);
	for (unsigned int i = 0; i < sent_count(&a); i++) {
		const struct roce *packet = sent(&a, i);

		assert_memory_equal(packet->to_mac, mac, 6);
		assert_memory_equal(&packet->from, &a.ip, sizeof(a.ip));
		assert_memory_equal(&packet->to, &b.ip, sizeof(b.ip));
		assert_int_equal(packet->tagged, vlan != 0);
		assert_int_equal(packet->vlan, vlan);
		assert_int_equal(packet->priority, a.connect.path.priority);
		assert_int_equal(packet->traffic_class >> 2, 26);
		assert_int_equal(packet->hop_limit, 9);
		if (fer_ip_is_v4(&a.ip))
			assert_int_equal(packet->ip_flags, 2);
		else
			assert_int_equal(packet->flow_label, 0x12345);
		assert_in_range(packet->udp_port, 0xc000, 0xffff);
		if (a.qp_opts.type != FER_QP_UD)
			assert_int_equal(packet->udp_port, sent(&a, 0)->udp_port);
		assert_int_equal(packet->udp_checksum, 0);
		assert_true(packet->migrated && packet->pkey == 0xffff && !packet->version);
		assert_int_equal(packet->qpn, fer_qp_number(b.qp));
	}
}

static void send_one(enum fer_op op, uint32_t size)
{
	struct fer_send_wr wr = {.op = op, .imm = 7, SGES(AT(a, 0, size)), REMOTE(b, 0)};

	if (a.qp_opts.type == FER_QP_UD)
		wr.ud = (struct fer_datagram){new_ah(&a, b.ip), fer_qp_number(b.qp), 1U << 31};
	if (op == FER_OP_SEND_INV) {
		wr.invalidate_key = fer_mw_next_rkey(new_window(b.pd, FER_MW_TYPE_2));
		POST(b.qp, .op = FER_OP_BIND, .bind = {VA(b.mem), 1, wr.invalidate_key, b.key});
	}
	RECEIVE(b.qp, SGES(AT(b, 0, MEMORY)));
	assert_int_equal(fer_post_send(a.qp, &wr, 1), 1);
	success(a.cq);
}

static void send_every_opcode(uint32_t vlan)
{
	static const enum fer_op last_op[] = {[FER_QP_RC] = FER_OP_FETCH_ADD,
					      [FER_QP_UC] = FER_OP_WRITE_IMM,
					      [FER_QP_UD] = FER_OP_SEND_IMM};

	a.connect.path.dscp = 26;
	a.connect.path.hop_limit = 9;
	a.connect.path.priority = vlan ? 3 : 0;
	a.connect.path.flow_label = fer_ip_is_v4(&a.ip) ? 0 : 0x12345;
	for (enum fer_qp_type type = FER_QP_RC; type <= FER_QP_UD; type++) {
		new_pair(type);
		for (enum fer_op op = FER_OP_SEND; op <= last_op[type]; op++) {
			if (op == FER_OP_SEND_INV && type != FER_QP_RC)
				continue;
			send_one(op, op > FER_OP_READ ? 8 : 61);
			if (op <= FER_OP_READ && type != FER_QP_UD)
				send_one(op, 2 * MTU + 62);
		}
		check_marks(vlan);
	}
	scramble();
}

TEST(ipv4)
{
	send_every_opcode(0);
}

TEST(ipv6)
{
	a.ip = sim_ip6(a.node);
	b.ip = sim_ip6(b.node);
	send_every_opcode(0);
}

TEST(ipv4_in_a_vlan)
{
	use_address(&a, "192.0.2.1/24", 100);
	use_address(&b, "192.0.2.2/24", 100);
	send_every_opcode(100);
}

TEST(ipv6_in_a_vlan)
{
	use_address(&a, "2001:db8::1/64", 4094);
	use_address(&b, "2001:db8::2/64", 4094);
	send_every_opcode(4094);
}

TEST(a_congestion_mark_is_answered_with_a_cnp)
{
	static const uint8_t zeros[16];
	struct roce packet = forge(&b, WRITE_ONLY, 0);

	packet.traffic_class = 3;
	packet.ack_request = 0;
	inject(&b, packet);

	const struct roce *cnp = sent(&b, sent(&b, 0)->opcode != CNP);

	assert_true(cnp->opcode == CNP && cnp->congestion == 1 && cnp->psn == 0);
	assert_int_equal(cnp->migrated, 0);
	assert_int_equal(cnp->length, 16);
	assert_memory_equal(cnp->payload, zeros, 16);
	assert_int_equal(counted(&b, FER_COUNTER_ECN_MARKS), 1);
	assert_int_equal(counted(&a, FER_COUNTER_CNP_RECEIVED), 1);
}
