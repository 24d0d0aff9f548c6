/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks, logs, drops and forges packets. FERRULE_CAPTURE names a pcap file that gets them all. */
#include <stdlib.h>

#include <pcap/pcap.h>

#include "rig.h"

struct wire wire;

/* The hook runs inside a poll, which a failed assertion must not jump out of. */
static const char *complaint;
static pcap_dumper_t *capture;

static bool is_for_roce_port(const uint8_t *frame, uint32_t length)
{
	const uint32_t ip = frame[12] == 0x81 ? 18 : 14;
	const uint32_t type = frame[ip - 2] << 8 | frame[ip - 1];
	const uint32_t udp = ip + (type == 0x0800 ? 20 : 40);

	return (type == 0x0800 || type == 0x86dd) && length > udp + 3 &&
	       frame[ip + (type == 0x0800 ? 9 : 6)] == 17 &&
	       (frame[udp + 2] << 8 | frame[udp + 3]) == 4791;
}

static bool watch(__rte_unused void *arg, unsigned int from, uint8_t *frame, uint32_t length)
{
	if (capture) {
		const struct pcap_pkthdr header = {
			{sim_now(sim) / SIM_S, sim_now(sim) % SIM_S / SIM_US}, length, length};

		pcap_dump((uint8_t *)capture, &header, frame);
	}
	if (!is_for_roce_port(frame, length))
		return true;

	const unsigned int n = wire.count++;
	struct logged *entry = &wire.log[RTE_MIN(n, WIRE_LOG - 1U)];

	entry->sender = from == a.node ? &a : &b;
	entry->time = sim_now(sim);
	memcpy(entry->frame, frame, length);

	const char *fault = roce_decode(entry->frame, length, &entry->packet);

	if (fault)
		complaint = fault;
	return !wire.cut && !(n < 64 && wire.drop >> n & 1);
}

void wire_attach(void)
{
	const char *path = getenv("FERRULE_CAPTURE");

	if (path && !capture) {
		pcap_t *ethernet = pcap_open_dead(DLT_EN10MB, FRAME_MAX);

		capture = pcap_dump_open(ethernet, path);
		pcap_close(ethernet);
		assert_non_null(capture);
	}
	complaint = NULL;
	sim_set_hook(sim, watch, NULL);
}

void wire_check(void)
{
	if (complaint)
		fail_msg("a device sent a bad packet: %s", complaint);
}

unsigned int sent_count(const struct end *end)
{
	unsigned int count = 0;

	assert_in_range(wire.count, 0, WIRE_LOG);
	for (unsigned int i = 0; i < wire.count; i++)
		count += wire.log[i].sender == end;
	return count;
}

const struct roce *sent(const struct end *end, unsigned int n)
{
	const struct logged *entry = wire.log;

	assert_true(n < sent_count(end));
	while (entry->sender != end || n--)
		entry++;
	return &entry->packet;
}

void check_reply(const struct end *end, uint32_t syndrome, uint32_t psn)
{
	const struct roce *reply = sent(end, sent_count(end) - 1);

	assert_int_equal(reply->opcode, ACKNOWLEDGE);
	assert_int_equal(reply->syndrome, syndrome);
	assert_int_equal(reply->psn, psn);
}

struct roce forge(struct end *to, uint32_t opcode, uint32_t length)
{
	const struct end *from = peer_of(to);
	struct roce packet = {
		.from = from->ip,
		.to = to->ip,
		.hop_limit = 64,
		.udp_port = 0xc000,
		.opcode = opcode,
		.pkey = 0xffff,
		.qpn = fer_qp_number(to->qp),
		.ack_request = 1,
		.psn = qp_info(to->qp).rq_psn,
		.qkey = to->qp_opts.qkey,
		.syndrome = AETH_ACK,
		.payload = from->mem,
		.length = length,
	};

	sim_mac(from->node, packet.from_mac);
	sim_mac(to->node, packet.to_mac);
	return packet;
}

struct roce forge_rdma(struct end *to, uint32_t opcode, uint32_t length, uint32_t total)
{
	struct roce packet = forge(to, opcode, length);

	packet.addr = VA(to->mem);
	packet.rkey = to->key;
	packet.dma_length = total;
	return packet;
}

void inject_frame(const struct end *to, const uint8_t *frame, size_t size)
{
	sim_inject(sim, to->node, frame, size, 0);
	sim_settle(sim);
}

void inject(const struct end *to, struct roce packet)
{
	uint8_t frame[FRAME_MAX];

	inject_frame(to, frame, roce_encode(&packet, frame));
}
