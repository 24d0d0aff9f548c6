/* SPDX-License-Identifier: BSD-3-Clause */
/* The connection manager plays each end of captures between two Linux hosts. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <pcap/pcap.h>

#include "rig/duo.h"
#include "wire/headers.h"

/* Ferrule's node. What it sends to Linux's MAC addresses is only tapped. */
#define US SERVER

struct span {
	unsigned int at, length;
};

static const char *const conversations[] = {"cm_rping", "ipv6_rping", "vlan100_rping",
					    "linux612_server_rping"};

static struct duo duo;
static struct host *const us = &duo.rig.hosts[US];
static struct wire capture;
static struct fer_ip linux_ip;

static void load(const char *name)
{
	char path[PATH_MAX], problem[PCAP_ERRBUF_SIZE];
	struct pcap_pkthdr *header;
	const uint8_t *bytes;

	snprintf(path, sizeof(path), "%s/test/captures/%s.pcap", getenv("FERRULE_SOURCE"), name);

	pcap_t *file = pcap_open_offline(path, problem);

	require(file, "%s", problem);
	for (capture.count = 0;
	     capture.count < WIRE_LOG && pcap_next_ex(file, &header, &bytes) == 1;
	     capture.count++) {
		capture.log[capture.count].length = header->caplen;
		memcpy(capture.log[capture.count].bytes, bytes, header->caplen);
	}
	pcap_close(file);
}

static struct roce decode(const struct frame *frame)
{
	struct roce packet;
	const char *problem = roce_decode(frame->bytes, frame->length, &packet);

	require(!problem, "%s", problem);
	return packet;
}

/* Takes the place of the host that sent the capture's first frame, or of the one that got it. */
static void take_part(const char *name, bool as_client, uint32_t link_mtu)
{
	struct sim_node_opts node;

	load(name);
	sim_node_opts_init(&node);
	node.mtu = link_mtu;
	duo_open(&duo, NULL, &node);

	const struct roce first = decode(&capture.log[0]);
	const struct fer_address own = {
		.ip = as_client ? first.from : first.to, .vlan = first.vlan, .prefix_len = 25};
	struct fer_neighbour peer = {.ip = as_client ? first.to : first.from, .vlan = first.vlan};

	memcpy(peer.mac, as_client ? first.to_mac : first.from_mac, sizeof(peer.mac));
	OK(fer_dev_add_address(us->dev, &own));
	OK(fer_dev_add_neighbour(us->dev, &peer));
	duo.idle_bytes[US] = dev_info(us).memory_bytes;
	linux_ip = peer.ip;
}

static struct frame from_linux(enum mad_kind kind)
{
	return *latest_mad(&capture, kind);
}

static uint8_t *our_body(enum mad_kind kind)
{
	sim_settle(duo.sim);
	return frame_body(latest_mad(&wire, kind));
}

/* Puts our own ID where Linux's peer had its. */
static struct frame addressed(enum mad_kind kind, const uint8_t *our_id)
{
	struct frame frame = from_linux(kind);

	memcpy(frame_body(&frame) + (kind == SIDR_REP ? 0 : 4), our_id, 4);
	return frame;
}

/* What we sent is what Linux sent in our place, but for the spans of the body that may differ. */
static void expect_as_linux(enum mad_kind kind, bool same_transaction, const struct span *free)
{
	struct frame theirs = from_linux(kind);
	const uint8_t *body = our_body(kind);
	const struct roce sent = decode(latest_mad(&wire, kind)), wanted = decode(&theirs);

	for (; free->length; free++)
		memcpy(frame_body(&theirs) + free->at, body + free->at, free->length);
	if (!same_transaction)
		memcpy(frame_body(&theirs) - 16, body - 16, 8);
	assert_memory_equal(sent.payload, wanted.payload, MAD_BYTES);
	assert_memory_equal(sent.to_mac, wanted.to_mac, sizeof(sent.to_mac));
	assert_memory_equal(&sent.from, &wanted.from, sizeof(sent.from));
	assert_memory_equal(&sent.to, &wanted.to, sizeof(sent.to));
	assert_int_equal(sent.vlan, wanted.vlan);
	assert_int_equal(sent.opcode, wanted.opcode);
	assert_int_equal(sent.qpn, wanted.qpn);
	assert_int_equal(sent.qkey, wanted.qkey);
	assert_int_equal(sent.source_qpn, wanted.source_qpn);
}

#define FREE(...) ((const struct span[]){__VA_ARGS__, {0}})
#define SAME ((const struct span[]){{0}})

/* The first RC request that was sent from our place. */
static struct roce first_request(void)
{
	for (unsigned int i = 0; i < capture.count; i++) {
		const struct roce packet = decode(&capture.log[i]);

		if (packet.opcode <= READ_REQUEST &&
		    memcmp(&packet.to, &linux_ip, sizeof(linux_ip)) == 0)
			return packet;
	}
	FAILED("the capture has no request");
}

/* Each side sends from the PSN that the other advertised. */
static void expect_connected_as_linux(struct fer_qp *qp, const uint8_t *our_qpn,
				      const uint8_t *our_psn)
{
	const struct fer_qp_info info = qp_info(qp);

	assert_int_equal(info.peer_qpn, first_request().qpn);
	assert_int_equal(info.sq_psn, first_request().psn);
	assert_int_equal(info.qpn, get_be32(our_qpn) >> 8);
	assert_int_equal(info.rq_psn, get_be32(our_psn) >> 8);
	assert_int_equal(info.mtu, 1024);
	assert_int_equal(info.transport.reads_in, 1);
	assert_int_equal(info.transport.reads_out, 1);
}

static void as_the_server(void **state __rte_unused)
{
	EACH(name, conversations) {
		take_part(*name, false, 4200);
		inject_resealed(us, from_linux(REQ));
		duo_expect(&duo, US, FER_CM_REQUEST);
		duo_accept(&duo, NULL);
		/* Our ID, QP, PSN, ACK delay and GUID. */
		expect_as_linux(REP, true, FREE({0, 4}, {12, 3}, {20, 3}, {26, 1}, {28, 8}));

		const uint8_t *rep = our_body(REP);
		struct frame dreq = addressed(DREQ, rep);

		assert_int_equal(get_be64(rep + 28), dev_info(us).guid);
		expect_connected_as_linux(duo.ends[US].qp, rep + 12, rep + 20);
		inject_resealed(us, addressed(RTU, rep));
		duo_expect(&duo, US, FER_CM_ESTABLISHED);
		memcpy(frame_body(&dreq) + 8, rep + 12, 3);
		inject_resealed(us, dreq);
		duo_expect(&duo, US, FER_CM_DISCONNECTED);
		expect_as_linux(DREP, true, FREE({0, 4}));
		assert_memory_equal(our_body(DREP), rep, 4);
		duo_close(&duo);
	}
}

/* Some RNICs promise a depth of 6, and keep room for 4. */
static void a_strangers_read_depth_is_rounded_down(void **state __rte_unused)
{
	take_part("cm_rping", false, 4200);

	struct frame req = from_linux(REQ);

	frame_body(&req)[35] = frame_body(&req)[39] = 6;
	inject_resealed(us, req);
	duo_expect(&duo, US, FER_CM_REQUEST);
	duo_accept(&duo, NULL);
	assert_int_equal(qp_info(duo.ends[US].qp).transport.reads_out, 4);
	assert_int_equal(qp_info(duo.ends[US].qp).transport.reads_in, 6);
	duo_close(&duo);
}

static struct fer_cm_opts like_linux(void)
{
	struct fer_cm_opts opts = duo_opts();

	opts.path.peer = linux_ip;
	opts.cm_timeout = 20;
	opts.transport.timeout = 19;
	opts.transport.reads_in = opts.transport.reads_out = 1;
	return opts;
}

static struct fer_qp *connect_to_linux(const struct fer_cm_opts *opts)
{
	struct fer_qp *qp = new_qp(us);

	OK(fer_cm_connect(duo.channels[US], qp, opts, &duo.ids[US]));
	return qp;
}

static void as_the_client(void **state __rte_unused)
{
	EACH(name, conversations) {
		take_part(*name, true, 1500);

		struct fer_cm_opts opts = like_linux();
		struct frame theirs = from_linux(REQ);

		opts.source_port = get_be16(frame_body(&theirs) + 142);
		opts.path.flow_label = get_be32(frame_body(&theirs) + 88) >> 12;

		struct fer_qp *qp = connect_to_linux(&opts);
		const uint8_t *req = our_body(REQ);

		/* Our ID, GUID, QP and PSN, and over IPv4 we have no flow label. */
		expect_as_linux(REQ, false,
				FREE({0, 4}, {16, 8}, {32, 3}, {44, 3},
				     {88, fer_ip_is_v4(&linux_ip) ? 3 : 0}));
		inject_resealed(us, addressed(REP, req));
		duo_expect(&duo, US, FER_CM_ESTABLISHED);
		expect_as_linux(RTU, false, FREE({0, 4}));
		expect_connected_as_linux(qp, req + 32, req + 44);
		OK(fer_cm_disconnect(duo.ids[US]));
		expect_as_linux(DREQ, false, FREE({0, 4}));
		inject_resealed(us, addressed(DREP, req));
		duo_expect(&duo, US, FER_CM_DISCONNECTED);
		assert_int_equal(mad_count(DREQ), 1);
		duo_close(&duo);
	}
}

static void nobody_listens(void **state __rte_unused)
{
	take_part("cm_rej_no_listener", false, 4200);
	inject_resealed(us, from_linux(REQ));
	expect_as_linux(REJ, true, SAME);
	duo_close(&duo);

	take_part("cm_rej_no_listener", true, 4200);

	const struct fer_cm_opts opts = like_linux();

	connect_to_linux(&opts);
	inject_resealed(us, addressed(REJ, our_body(REQ)));
	duo_expect_rejection(&duo, US, FER_CM_REJECT_NO_LISTENER);
	duo_close(&duo);
}

static void look_ups(void **state __rte_unused)
{
	take_part("cm_sidr_udaddy", false, 4200);
	duo_listen(&duo, 1, FER_QP_UD);

	const struct fer_qp_opts ud = host_qp_opts(us, FER_QP_UD);
	struct fer_qp *qp = new_qp_with(us, &ud);

	inject_resealed(us, from_linux(SIDR_REQ));
	OK(fer_cm_accept(duo_expect(&duo, US, FER_CM_REQUEST).id, qp, NULL));
	expect_as_linux(SIDR_REP, true, FREE({8, 3}));
	assert_int_equal(get_be32(our_body(SIDR_REP) + 8) >> 8, fer_qp_number(qp));
	duo_close(&duo);

	take_part("cm_sidr_udaddy", true, 4200);

	struct fer_cm_opts opts = like_linux();

	opts.source_port = 0xe44a;
	OK(fer_cm_lookup(duo.channels[US], &opts, &duo.ids[US]));
	expect_as_linux(SIDR_REQ, false, FREE({0, 4}));
	inject_resealed(us, addressed(SIDR_REP, our_body(SIDR_REQ)));

	const struct fer_cm_event event = duo_expect(&duo, US, FER_CM_ESTABLISHED);

	assert_int_equal(event.peer_qpn, 0x1a);
	assert_int_equal(event.peer_qkey, 0x01234567);
	duo_close(&duo);
}

static void requests_that_cannot_be_served_are_refused(void **state __rte_unused)
{
	static const struct {
		unsigned int at;
		uint8_t value;
		uint16_t reason;
	} changes[] = {
		{13, 0x3f, 8},	/* Another port space. */
		{34, 0x01, 5},	/* QP 1. */
		{43, 0xa2, 9},	/* UC. */
		{140, 0x10, 5}, /* A later version of the IP header. */
		{50, 0x07, 26}, /* No MTU. */
		{50, 0x67, 26}, /* An MTU of 8192. */
		{50, 0x57, 26}, /* 4096, which this link cannot carry. */
	};

	take_part("cm_rping", false, 1500);
	EACH(change, changes) {
		struct frame req = from_linux(REQ);

		tap_start(ALL_FRAMES);
		frame_body(&req)[change->at] = change->value;
		inject_resealed(us, req);
		assert_int_equal(get_be16(our_body(REJ) + 10), change->reason);
		duo_expect_silence(&duo, SIM_MS);
	}
	/* One byte of further information: 1024 would do. */
	assert_int_equal(our_body(REJ)[9], 1 << 1);
	assert_int_equal(our_body(REJ)[12], 0x30);
	duo_close(&duo);
}

/* Linux does not try again with a smaller MTU. */
static void accepting_with_a_smaller_mtu_than_linux_offers_fails(void **state __rte_unused)
{
	struct fer_cm_opts opts = duo_opts();

	take_part("cm_rping", false, 4200);
	inject_resealed(us, from_linux(REQ));
	duo_expect(&duo, US, FER_CM_REQUEST);
	opts.mtu = 512;
	duo_accept(&duo, &opts);
	duo_expect_rejection(&duo, US, FER_CM_REJECT_MTU);
	assert_int_equal(mad_count(REP), 0);
	assert_int_equal(qp_info(duo.ends[US].qp).state, FER_QP_ERROR);
	duo_close(&duo);
}

static void a_refused_mtu_is_halved_when_no_other_is_suggested(void **state __rte_unused)
{
	take_part("cm_rej_no_listener", true, 4200);

	const struct fer_cm_opts opts = like_linux();

	connect_to_linux(&opts);
	for (unsigned int code = 5; code >= 1; code--) {
		const uint8_t *req = our_body(REQ);
		struct frame rej = addressed(REJ, req);

		assert_int_equal(req[50] >> 4, code);
		memcpy(frame_body(&rej) - 16, req - 16, 8);
		put_be16(frame_body(&rej) + 10, FER_CM_REJECT_MTU);
		inject_resealed(us, rej);
		inject_resealed(us, rej);
	}
	duo_expect_rejection(&duo, US, FER_CM_REJECT_MTU);
	assert_int_equal(mad_count(REQ), 5);
	duo_close(&duo);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(as_the_server),
		cmocka_unit_test(as_the_client),
		cmocka_unit_test(a_strangers_read_depth_is_rounded_down),
		cmocka_unit_test(nobody_listens),
		cmocka_unit_test(look_ups),
		cmocka_unit_test(requests_that_cannot_be_served_are_refused),
		cmocka_unit_test(accepting_with_a_smaller_mtu_than_linux_offers_fails),
		cmocka_unit_test(a_refused_mtu_is_halved_when_no_other_is_suggested),
	};

	sim_eal_init(64);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
