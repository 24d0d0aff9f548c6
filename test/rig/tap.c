/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks, logs, drops, forges and injects frames. */
#include <stdlib.h>

#include <pcap/pcap.h>

#include "rig.h"
#include "wire/headers.h"

struct wire wire;

static enum tap_filter tap_filter;
static pcap_dumper_t *capture;

/* The hook runs inside a poll, which a failed assertion must not jump out of. */
static const char *decode_error;

static bool is_for_roce_port(const uint8_t *frame, uint32_t length)
{
	const uint32_t ip = frame[12] == 0x81 ? 18 : 14;
	const uint32_t type = frame[ip - 2] << 8 | frame[ip - 1];
	const uint32_t udp = ip + (type == 0x0800 ? 20 : 40);

	return (type == 0x0800 || type == 0x86dd) && length > udp + 3 &&
	       frame[ip + (type == 0x0800 ? 9 : 6)] == 17 &&
	       (frame[udp + 2] << 8 | frame[udp + 3]) == 4791;
}

static enum mad_kind kind_of(const uint8_t *bytes, uint32_t length)
{
	if (length < ETH_SIZE + MAD_BYTES + ICRC_SIZE)
		return NOT_MAD;

	const uint8_t *mad = bytes + length - ICRC_SIZE - MAD_BYTES;

	return get_be32(mad) == 0x01070203 ? get_be16(mad + 16) : NOT_MAD;
}

enum mad_kind frame_kind(const struct frame *frame)
{
	return kind_of(frame->bytes, frame->length);
}

uint8_t *frame_body(struct frame *frame)
{
	return frame->bytes + frame->length - ICRC_SIZE - MAD_BYTES + MAD_HEADER;
}

static void log_frame(unsigned int index, unsigned int from, const uint8_t *bytes, uint32_t length)
{
	static struct frame unkept;
	struct frame *frame = index < WIRE_LOG ? &wire.log[index] : &unkept;

	frame->from = from;
	frame->length = length;
	frame->time = sim_now(rig_sim());
	frame->packet = (struct roce){0};
	memcpy(frame->bytes, bytes, length);
	if (!is_for_roce_port(bytes, length))
		return;

	const char *error = roce_decode(frame->bytes, length, &frame->packet);

	if (error)
		decode_error = error;
}

static bool has_bit(uint64_t mask, unsigned int bit)
{
	return bit < 64 && mask >> bit & 1;
}

static bool mad_passes(unsigned int from, const uint8_t *bytes, uint32_t length)
{
	const enum mad_kind kind = kind_of(bytes, length);

	if (kind == NOT_MAD)
		return true;
	if (has_bit(wire.drop_mads, wire.mads++) || has_bit(wire.drop_kinds, kind))
		return false;
	if (wire.repeat_mads)
		sim_inject(rig_sim(), !from, bytes, length, wire.repeat_after);
	return true;
}

static bool on_frame(__rte_unused void *arg, unsigned int from, uint8_t *bytes, uint32_t length)
{
	if (capture) {
		const uint64_t now = sim_now(rig_sim());
		const struct pcap_pkthdr header = {
			{now / SIM_S, now % SIM_S / SIM_US}, length, length};

		pcap_dump((uint8_t *)capture, &header, bytes);
	}
	if (tap_filter == ROCE_ONLY && !is_for_roce_port(bytes, length))
		return true;

	const unsigned int index = wire.count++;

	log_frame(index, from, bytes, length);
	return !wire.cut && !has_bit(wire.drop, index) && mad_passes(from, bytes, length);
}

void tap_start(enum tap_filter filter)
{
	const char *path = getenv("FERRULE_CAPTURE");

	if (path && !capture) {
		pcap_t *ethernet = pcap_open_dead(DLT_EN10MB, FRAME_MAX);

		capture = pcap_dump_open(ethernet, path);
		pcap_close(ethernet);
		assert_non_null(capture);
	}
	memset(&wire, 0, offsetof(struct wire, log));
	tap_filter = filter;
	sim_set_hook(rig_sim(), on_frame, NULL);
}

void tap_check(void)
{
	const char *error = decode_error;

	decode_error = NULL;
	require(!error, "a device sent a bad packet: %s", error);
}

unsigned int sent_count(const struct host *host)
{
	unsigned int count = 0;

	assert_in_range(wire.count, 0, WIRE_LOG);
	for (unsigned int i = 0; i < wire.count; i++)
		count += wire.log[i].from == host->node;
	return count;
}

const struct roce *sent(const struct host *host, unsigned int n)
{
	const struct frame *entry = wire.log;

	assert_true(n < sent_count(host));
	while (entry->from != host->node || n--)
		entry++;
	return &entry->packet;
}

void check_reply(const struct host *host, uint32_t syndrome, uint32_t psn)
{
	const struct roce *reply = sent(host, sent_count(host) - 1);

	assert_int_equal(reply->opcode, ACKNOWLEDGE);
	assert_int_equal(reply->syndrome, syndrome);
	assert_int_equal(reply->psn, psn);
}

struct frame *latest_mad(struct wire *frames, enum mad_kind kind)
{
	for (unsigned int i = RTE_MIN(frames->count, WIRE_LOG + 0U); i-- > 0;)
		if (frame_kind(&frames->log[i]) == kind)
			return &frames->log[i];
	FAILED("no CM message %#x was sent", kind);
}

unsigned int mad_count(enum mad_kind kind)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < wire.count && i < WIRE_LOG; i++)
		count += frame_kind(&wire.log[i]) == kind;
	return count;
}

struct roce forge_next(const struct end *end, uint32_t opcode)
{
	static const uint8_t zeros[16];
	const struct fer_qp_info info = qp_info(end->qp);
	struct roce packet = {
		.from = end->peer->ip,
		.to = end->host->ip,
		.hop_limit = 64,
		.udp_port = 0xc000,
		.opcode = opcode,
		.pkey = 0xffff,
		.qpn = info.qpn,
		.ack_request = 1,
		.psn = info.rq_psn,
		.rkey = end->host->key,
	};

	if (opcode == CNP) {
		packet.payload = zeros;
		packet.length = sizeof(zeros);
	}
	sim_mac(end->host->node, packet.to_mac);
	sim_mac(end->peer->node, packet.from_mac);
	return packet;
}

void inject_frame(const struct host *to, const uint8_t *frame, size_t size)
{
	sim_inject(to->sim, to->node, frame, size, 0);
	sim_settle(to->sim);
}

void inject(const struct host *to, struct roce packet)
{
	uint8_t frame[FRAME_MAX];

	inject_frame(to, frame, roce_encode(&packet, frame));
}

void inject_resealed(const struct host *to, struct frame frame)
{
	sim_mac(to->node, frame.bytes);
	roce_seal(frame.bytes, frame.length);
	inject_frame(to, frame.bytes, frame.length);
}
