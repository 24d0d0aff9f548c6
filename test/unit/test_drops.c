/* SPDX-License-Identifier: BSD-3-Clause */
/* Frames that are dropped, each under its own counter, and odd ones that must be accepted. */
#include "unit.h"

enum {
	IP = 14,
	UDP = IP + 20,
	BTH = UDP + 8
};

static struct roce valid_write(void)
{
	return forge_rdma(&b, WRITE_ONLY, 8, 8);
}

/* Returns the one drop counter that the frame moves. Nothing else may come of it. */
static uint32_t frame_drop(const uint8_t *frame, size_t size)
{
	const struct fer_qp_info before = qp_info(b.qp);
	uint32_t cause = 0, total = 0;

	mark();
	inject_frame(&b, frame, size);
	for (uint32_t i = FER_COUNTER_DROP_OPCODE; i <= FER_COUNTER_DROP_TX_STALLED; i++) {
		total += counted(&b, i);
		cause = counted(&b, i) ? i : cause;
	}
	assert_int_equal(total, 1);
	assert_int_equal(wire.count, 0);
	assert_int_equal(qp_info(b.qp).rq_psn, before.rq_psn);
	assert_int_equal(qp_info(b.qp).state, before.state);
	check_memory();
	return cause;
}

static uint32_t drop(struct roce packet)
{
	uint8_t frame[FRAME_MAX];

	return frame_drop(frame, roce_encode(&packet, frame));
}

static void check_accepted(const uint8_t *frame, size_t size)
{
	const uint32_t psn = qp_info(b.qp).rq_psn;

	mark();
	inject_frame(&b, frame, size);
	check_reply(&b, AETH_ACK, psn);
	check_bytes(b.mem, a.mem, 8);
}

TEST(a_wrong_icrc)
{
	const struct roce packet = valid_write();
	uint8_t frame[FRAME_MAX];
	const size_t size = roce_encode(&packet, frame);

	for (size_t at = BTH + 9; at < size; at++) {
		frame[at] ^= 0x10;
		CAUSE(frame_drop(frame, size), DROP_ICRC);
		frame[at] ^= 0x10;
	}
}

TEST(an_unknown_or_destroyed_qp)
{
	struct roce packet = valid_write();
	struct fer_qp *gone = new_qp(&b);

	for (unsigned int bit = 0; bit < 24; bit++) {
		packet.qpn = fer_qp_number(b.qp) ^ 1U << bit;
		CAUSE(drop(packet), DROP_UNKNOWN_QP);
	}
	packet.qpn = fer_qp_number(gone);
	OK(destroy(gone));
	CAUSE(drop(packet), DROP_UNKNOWN_QP);
	packet.qpn = 0;
	CAUSE(drop(packet), DROP_UNKNOWN_QP);
}

TEST(a_source_that_is_not_the_peer)
{
	struct roce packet = valid_write();

	packet.from = sim_ip(7);
	CAUSE(drop(packet), DROP_WRONG_PEER);
	packet.from = sim_ip6(a.node);
	packet.to = sim_ip6(b.node);
	CAUSE(drop(packet), DROP_WRONG_PEER);

	a.ip = packet.from;
	b.ip = packet.to;
	reconnect();
	for (size_t i = 1; i < 16; i++) {
		packet = valid_write();
		packet.from.bytes[i] ^= 4;
		CAUSE(drop(packet), DROP_WRONG_PEER);
	}
}

TEST(another_destination_or_vlan)
{
	struct roce packet = valid_write();

	packet.to = sim_ip(7);
	drop(packet);
	packet = valid_write();
	packet.tagged = true;
	packet.vlan = 5;
	drop(packet);
}

TEST(another_partition_or_header_version)
{
	struct roce packet = valid_write();

	packet.pkey = 0xfffe;
	CAUSE(drop(packet), DROP_PKEY);
	packet.pkey = 0;
	CAUSE(drop(packet), DROP_PKEY);
	packet = valid_write();
	packet.version = 1;
	CAUSE(drop(packet), DROP_MALFORMED);
}

TEST(every_opcode_that_is_not_rc)
{
	for (uint32_t opcode = FETCH_ADD + 1; opcode < 256; opcode++)
		if (opcode != SEND_LAST_INV && opcode != SEND_ONLY_INV && opcode != CNP)
			CAUSE(drop(forge_rdma(&b, opcode, 32, 32)), DROP_OPCODE);
}

TEST(a_packet_shorter_than_its_headers)
{
	uint8_t frame[FRAME_MAX];

	for (uint32_t opcode = 0; opcode <= SEND_ONLY_INV; opcode++) {
		const struct roce packet = forge_rdma(&b, opcode, 0, 0);

		for (size_t size = roce_encode(&packet, frame) - 1; size >= BTH + 8; size--) {
			roce_encode(&packet, frame);
			roce_seal(frame, size);
			CAUSE(frame_drop(frame, size), DROP_MALFORMED);
		}
	}
}

TEST(a_frame_shorter_than_its_ip_length)
{
	const struct roce packet = valid_write();
	uint8_t frame[FRAME_MAX];

	for (size_t size = roce_encode(&packet, frame) - 1; size > 0; size--) {
		const uint32_t cause = frame_drop(frame, size);

		if (size >= BTH)
			CAUSE(cause, DROP_MALFORMED);
	}
}

TEST(a_bad_ip_checksum_or_a_pad_without_payload)
{
	const struct roce packet = forge(&b, SEND_ONLY, 0);
	uint8_t frame[FRAME_MAX];
	const size_t size = roce_encode(&packet, frame);

	frame[IP + 10] ^= 1;
	CAUSE(frame_drop(frame, size), DROP_MALFORMED);
	frame[BTH + 1] |= 0x30;
	roce_seal(frame, size);
	CAUSE(frame_drop(frame, size), DROP_MALFORMED);
}

TEST(other_protocols_are_never_parsed_as_transport)
{
	static const struct {
		size_t at;
		uint8_t value;
	} changes[] = {{UDP + 3, 67}, {IP + 9, 6}, {IP + 6, 0x20}, {IP + 7, 1}, {12, 0x89}};
	const struct roce packet = valid_write();
	uint8_t frame[FRAME_MAX];

	EACH(change, changes) {
		const size_t size = roce_encode(&packet, frame);

		frame[change->at] = change->value;
		roce_seal(frame, size);
		CAUSE(frame_drop(frame, size), DROP_NOT_OURS);
	}
}

TEST(a_qp_that_cannot_receive)
{
	static const enum fer_qp_state states[] = {FER_QP_ERROR, FER_QP_RESET, FER_QP_INIT};
	const struct roce packet = valid_write();

	EACH(next, states) {
		OK(fer_qp_set_state(b.qp, *next));
		CAUSE(drop(packet), DROP_QP_STATE);
	}
}

TEST(a_datagram_with_another_qkey_or_no_receive)
{
	new_pair(FER_QP_UD);

	struct roce packet = forge(&b, UD + SEND_ONLY, 8);

	CAUSE(drop(packet), DROP_NO_RECEIVE);
	RECEIVE(b.qp, SGES(AT(b, 0, 100)));
	packet.qkey ^= 1U << 31;
	CAUSE(drop(packet), DROP_QKEY);
	CAUSE(drop(valid_write()), DROP_OPCODE);
	packet = forge(&b, UD + SEND_ONLY, 8);
	packet.to = sim_ip(7);
	drop(packet);
}

TEST(a_datagram_whose_next_hop_does_not_answer)
{
	new_pair(FER_QP_UD);
	POST(a.qp, .op = FER_OP_SEND, .ud = {new_ah(&a, sim_ip(7)), 5, 5});
	success(a.cq);
	sim_run(sim, 4 * SIM_S);
	assert_int_equal(counted(&a, FER_COUNTER_DROP_NO_NEIGHBOUR), 1);
	assert_int_equal(wire.count, 0);
}

TEST(a_port_that_takes_nothing)
{
	sim_stall_tx(sim, a.node, true);
	POST(a.qp, .op = FER_OP_WRITE);
	sim_step(sim, SIM_FOREVER);
	for (int i = 0; i < 4; i++) {
		sim_pause(sim, a.node, true);
		sim_run(sim, SIM_S);
		sim_pause(sim, a.node, false);
		sim_run(sim, 10 * SIM_US);
	}
	assert_int_not_equal(counted(&a, FER_COUNTER_TX_FULL), 0);
	assert_int_not_equal(counted(&a, FER_COUNTER_DROP_TX_STALLED), 0);
	sim_stall_tx(sim, a.node, false);
	success(a.cq);
}

TEST(what_peers_may_vary_is_accepted)
{
	uint8_t frame[FRAME_MAX];

	for (unsigned int variant = 0; variant < 8; variant++) {
		struct roce packet = valid_write();

		packet.pkey = variant == 0 ? 0x7fff : 0xffff;
		packet.migrated = variant == 1;
		packet.udp_port = variant == 2 ? 1 : 0xffff;
		packet.udp_checksum = variant == 3 ? 0x1234 : 0;
		packet.ip_id = variant * 0x1111;
		packet.ip_flags = variant == 4 ? 0 : 2;
		packet.tagged = variant == 5;
		packet.priority = 3;
		packet.traffic_class = variant == 6 ? 0xb8 : 0;
		check_accepted(frame, roce_encode(&packet, frame) + (variant == 7 ? 6 : 0));
	}
}

TEST(every_counter_has_a_name_of_its_own)
{
	assert_in_range(fer_counter_count(), FER_COUNTER_BACKLOG_FULL + 1, RTE_DIM(a.marked));
	assert_null(fer_counter_name(fer_counter_count()));
	assert_string_equal(fer_counter_name(FER_COUNTER_DROP_ICRC), "drop_icrc");
	for (unsigned int i = 0; i < fer_counter_count(); i++)
		for (unsigned int j = 0; j < i; j++)
			assert_string_not_equal(fer_counter_name(i), fer_counter_name(j));
}
