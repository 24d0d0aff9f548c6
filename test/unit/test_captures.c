/* SPDX-License-Identifier: BSD-3-Clause */
/* Packets that Linux made: the stack's parser and ICRC, and the tests' codec, must all agree. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <pcap/pcap.h>

#include "rig/check.h"
#include "rig/roce.h"
#include "wire/crc.h"
#include "wire/packet.h"

typedef void frame_check(const uint8_t *frame, uint32_t size);

static unsigned int check_capture(const char *path, frame_check *check)
{
	char error[PCAP_ERRBUF_SIZE];
	pcap_t *capture = pcap_open_offline(path, error);
	struct pcap_pkthdr *header;
	const uint8_t *frame;
	unsigned int count = 0;

	assert_non_null(capture);
	while (pcap_next_ex(capture, &header, &frame) == 1) {
		/* One capture kept only the start of its long frames. */
		if (header->caplen == header->len) {
			check(frame, header->len);
			count++;
		}
	}
	pcap_close(capture);
	return count;
}

static void check_captures(const char *names, unsigned int expected, frame_check *check)
{
	char pattern[4096];
	unsigned int count = 0;
	glob_t found;

	assert_non_null(getenv("FERRULE_SOURCE"));
	snprintf(pattern, sizeof(pattern), "%s/test/captures/%s", getenv("FERRULE_SOURCE"), names);
	assert_int_equal(glob(pattern, 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++)
		count += check_capture(found.gl_pathv[i], check);
	globfree(&found);
	assert_in_range(count, expected, UINT32_MAX);
}

static bool stack_accepts(const uint8_t *frame, uint32_t size, struct packet *packet)
{
	uint32_t icrc;

	if (packet_parse(packet, frame, size, false) != PARSE_OK)
		return false;
	icrc_compute_burst(&packet->ip, &packet->covered, &icrc, 1);
	return icrc == packet_icrc(packet);
}

static void check_agreement(const uint8_t *frame, uint32_t size)
{
	uint8_t again[FRAME_MAX];
	struct packet packet = {0};
	struct roce fields;

	assert_null(roce_decode(frame, size, &fields));
	assert_int_equal(roce_encode(&fields, again), size);
	assert_memory_equal(again, frame, size);

	if (!stack_accepts(frame, size, &packet)) {
		fail_msg("the stack refuses opcode %#x", fields.opcode);
		return;
	}
	assert_int_equal(packet_opcode(&packet), fields.opcode);
	assert_int_equal(packet_qpn(&packet), fields.qpn);
	assert_int_equal(packet_psn(&packet), fields.psn);
	assert_int_equal(packet.vlan, fields.vlan);
	assert_ptr_equal(packet.payload, fields.payload);
	assert_int_equal(packet.length, fields.length);
}

static void every_packet_parses_and_has_a_valid_icrc(void **state)
{
	(void)state;
	check_captures("*.pcap", 948, check_agreement);
}

/* Each copy is exactly as long as it claims, so that ASan sees any read past the end. */
static void check_truncations(const uint8_t *frame, uint32_t size)
{
	for (uint32_t cut = 1; cut < size; cut++) {
		uint8_t *exact = malloc(cut);
		struct packet packet;

		assert_false(exact && stack_accepts(memcpy(exact, frame, cut), cut, &packet));
		free(exact);
	}
}

static void a_truncated_packet_is_refused(void **state)
{
	(void)state;
	check_captures("*rping.pcap", 164, check_truncations);
}

static bool is_variant(bool ipv4, uint32_t offset)
{
	const uint32_t udp = ipv4 ? 20 : 40;

	return offset == udp + 6 || offset == udp + 7 || offset == udp + 12 ||
	       (!ipv4 && (offset < 4 || offset == 7));
}

/* On IPv4, the header checksum covers the variant fields that the ICRC leaves out. */
static void check_bit_flips(const uint8_t *frame, uint32_t size)
{
	const uint32_t ip = frame[12] == 0x81 ? 18 : 14;
	uint8_t copy[FRAME_MAX];
	struct packet packet;

	for (uint32_t at = ip; at < size; at++) {
		memcpy(copy, frame, size);
		copy[at] ^= 1 << at % 4;
		assert_int_equal(stack_accepts(copy, size, &packet),
				 is_variant(frame[ip] == 0x45, at - ip));
	}
}

static void only_variant_fields_may_change_on_the_way(void **state)
{
	(void)state;
	check_captures("*rping.pcap", 164, check_bit_flips);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_packet_parses_and_has_a_valid_icrc),
		cmocka_unit_test(a_truncated_packet_is_refused),
		cmocka_unit_test(only_variant_fields_may_change_on_the_way),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
