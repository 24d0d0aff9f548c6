/* SPDX-License-Identifier: BSD-3-Clause */
/* Parsing: from hostile bytes to a packet whose every header is known to be there. */
#ifndef FERRULE_WIRE_PACKET_H
#define FERRULE_WIRE_PACKET_H

#include <netinet/in.h>
#include <stdbool.h>

#include <rte_branch_prediction.h>
#include <rte_ether.h>

#include <ferrule/addr.h>

#include "wire/fields.h"
#include "wire/opcode.h"

struct packet {
	const uint8_t *ip;
	const uint8_t *bth;
	const uint8_t *payload;
	uint16_t length;  /* Of the payload, without the pad. */
	uint16_t covered; /* From the IP header up to the ICRC. */
	uint16_t flags;	  /* From the opcode table. */
	uint16_t vlan;	  /* The ID; 0 if untagged. */
};

enum parse_result {
	PARSE_OK,
	PARSE_NOT_ROCE,
	PARSE_MALFORMED,
	PARSE_BAD_OPCODE,
	PARSE_BAD_PKEY
};

static inline bool packet_is_ipv4(const struct packet *packet)
{
	return packet->ip[0] >> 4 == 4;
}

static inline uint8_t packet_opcode(const struct packet *packet)
{
	return bth_opcode(packet->bth);
}

static inline uint32_t packet_qpn(const struct packet *packet)
{
	return bth_qpn(packet->bth);
}

static inline uint32_t packet_psn(const struct packet *packet)
{
	return bth_psn(packet->bth);
}

static inline bool packet_is_congested(const struct packet *packet)
{
	unsigned int ecn = packet_is_ipv4(packet) ? packet->ip[1] : packet->ip[1] >> 4;

	return (ecn & ECN_CONGESTED) == ECN_CONGESTED;
}

/* The header that follows the BTH. */
static inline const uint8_t *packet_extension(const struct packet *packet)
{
	return packet->bth + BTH_SIZE;
}

static inline uint32_t packet_icrc(const struct packet *packet)
{
	return get_le32(packet->ip + packet->covered);
}

/* The address at `bytes` in an IP header. */
static inline struct fer_ip ip_from_wire(const uint8_t *bytes, bool ipv4)
{
	struct fer_ip ip = {.bytes = {[10] = 0xff, [11] = 0xff}};

	if (ipv4)
		memcpy(ip.bytes + 12, bytes, 4);
	else
		memcpy(ip.bytes, bytes, 16);
	return ip;
}

static inline struct fer_ip packet_source(const struct packet *packet)
{
	bool ipv4 = packet_is_ipv4(packet);

	return ip_from_wire(packet->ip + (ipv4 ? IPV4_SOURCE : IPV6_SOURCE), ipv4);
}

static inline struct fer_ip packet_destination(const struct packet *packet)
{
	bool ipv4 = packet_is_ipv4(packet);

	return ip_from_wire(packet->ip + (ipv4 ? IPV4_SOURCE + 4 : IPV6_SOURCE + 16), ipv4);
}

/* For a header without options. A ones' complement sum is a remainder, in any byte order. */
static __rte_always_inline bool ipv4_checksum_good(const uint8_t *ip)
{
	const uint64_t sum = (uint64_t)get_le32(ip) + get_le32(ip + 4) + get_le32(ip + 8) +
			     get_le32(ip + 12) + get_le32(ip + 16);

	return sum % 0xffff == 0;
}

/* Returns the EtherType behind any VLAN tag, or 0 for a runt, and where that layer starts. */
static inline uint16_t frame_type(const uint8_t *frame, uint32_t length, uint32_t *offset,
				  uint16_t *vlan)
{
	*offset = ETH_SIZE;
	*vlan = 0;
	if (unlikely(length < ETH_SIZE))
		return 0;

	uint16_t type = get_be16(frame + 12);

	if (likely(type != RTE_ETHER_TYPE_VLAN))
		return type;
	if (length < ETH_SIZE + VLAN_SIZE)
		return 0;
	*offset += VLAN_SIZE;
	*vlan = get_be16(frame + ETH_SIZE) & 0xfff;
	return get_be16(frame + ETH_SIZE + 2);
}

/* `size` is what the IP header gives for its payload; `available` is what the frame has. */
static __rte_always_inline enum parse_result
packet_parse_udp(struct packet *packet, const uint8_t *udp, uint32_t size, uint32_t available)
{
	if (unlikely(get_be16(udp + 2) != ROCE_PORT))
		return PARSE_NOT_ROCE;
	if (unlikely(size > available || size < UDP_SIZE + BTH_SIZE + ICRC_SIZE || size % 4 ||
		     get_be16(udp + 4) != size))
		return PARSE_MALFORMED;

	const uint8_t *bth = udp + UDP_SIZE;
	const uint32_t word = get_be32(bth);
	const struct opcode_info info = opcode_table[word >> BTH_OPCODE_SHIFT];
	const int32_t length = (int32_t)(size - (UDP_SIZE + BTH_SIZE + ICRC_SIZE) - info.headers -
					 (word >> BTH_PAD_SHIFT & 3));

	/* A limited member differs from a full one in the top bit. */
	if (unlikely((word & (BTH_VERSION_MASK | 0x7fff)) != 0x7fff))
		return word & BTH_VERSION_MASK ? PARSE_MALFORMED : PARSE_BAD_PKEY;
	if (unlikely(!info.flags))
		return PARSE_BAD_OPCODE;
	if (unlikely(length < 0))
		return PARSE_MALFORMED;
	packet->bth = bth;
	packet->payload = bth + BTH_SIZE + info.headers;
	packet->length = (uint16_t)length;
	packet->covered = (uint16_t)(udp - packet->ip + size - ICRC_SIZE);
	packet->flags = info.flags;
	return PARSE_OK;
}

/* Checks everything but the ICRC. `ip_checked` says that the NIC verified the IPv4 checksum. */
static __rte_always_inline enum parse_result
packet_parse(struct packet *packet, const uint8_t *frame, uint32_t length, bool ip_checked)
{
	uint32_t offset;
	const uint16_t type = frame_type(frame, length, &offset, &packet->vlan);
	const uint8_t *ip = frame + offset;

	packet->ip = ip;
	length -= offset;
	if (likely(type == RTE_ETHER_TYPE_IPV4)) {
		/* RoCE has no IP options and no fragments. */
		if (unlikely(length < IPV4_SIZE + UDP_SIZE || ip[0] != 0x45 ||
			     ip[9] != IPPROTO_UDP || get_be16(ip + 6) & 0x3fff))
			return PARSE_NOT_ROCE;

		enum parse_result result = packet_parse_udp(
			packet, ip + IPV4_SIZE, get_be16(ip + 2) - IPV4_SIZE, length - IPV4_SIZE);

		if (likely(result == PARSE_OK) && !ip_checked && unlikely(!ipv4_checksum_good(ip)))
			return PARSE_MALFORMED;
		return result;
	}
	if (type != RTE_ETHER_TYPE_IPV6 || length < IPV6_SIZE + UDP_SIZE || ip[0] >> 4 != 6 ||
	    ip[6] != IPPROTO_UDP)
		return PARSE_NOT_ROCE;
	return packet_parse_udp(packet, ip + IPV6_SIZE, get_be16(ip + 4), length - IPV6_SIZE);
}

#endif
