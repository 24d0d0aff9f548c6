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
	const uint8_t bits =
		likely(packet->ip[0] == IPV4_NO_OPTIONS) ? ECN_CONGESTED : ECN_CONGESTED << 4;

	return (packet->ip[1] & bits) == bits;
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
static __rte_always_inline uint16_t frame_type(const uint8_t *frame, uint32_t length,
					       uint32_t *offset, uint16_t *vlan)
{
	*offset = ETH_SIZE;
	*vlan = 0;
	if (unlikely(length < ETH_SIZE))
		return 0;

	if (likely(get_be16(frame + 12) == RTE_ETHER_TYPE_IPV4))
		return RTE_ETHER_TYPE_IPV4;
	if (get_be16(frame + 12) != RTE_ETHER_TYPE_VLAN)
		return get_be16(frame + 12);
	if (length < ETH_SIZE + VLAN_SIZE)
		return 0;
	*offset += VLAN_SIZE;
	*vlan = get_be16(frame + ETH_SIZE) & 0xfff;
	return get_be16(frame + ETH_SIZE + 2);
}

/* `size` is what the IP header gives for its payload; `available` is what the frame has. */
static __rte_always_inline enum parse_result packet_parse_udp(struct packet *packet,
							      const uint8_t *ip, uint32_t ip_size,
							      uint32_t size, uint32_t available)
{
	const uint8_t *udp = ip + ip_size, *bth = udp + UDP_SIZE;

	/* The destination port and the length, in one comparison. */
	if (unlikely(get_be32(udp + 2) - ((uint32_t)ROCE_PORT << 16) != size || size > available ||
		     size < UDP_SIZE + BTH_SIZE + ICRC_SIZE || size % 4))
		return get_be16(udp + 2) == ROCE_PORT ? PARSE_MALFORMED : PARSE_NOT_ROCE;

	const struct opcode_info info = opcode_table[bth_opcode(bth)];
	const int32_t length =
		(int32_t)(size - (UDP_SIZE + BTH_SIZE + ICRC_SIZE) - info.headers - bth_pad(bth));

	/* A limited member's P_Key differs from a full one's in the top bit. */
	if (unlikely((get_le32(bth) & __builtin_bswap32(BTH_VERSION_MASK | 0x7fff)) !=
		     __builtin_bswap32(0x7fff)))
		return get_be32(bth) & BTH_VERSION_MASK ? PARSE_MALFORMED : PARSE_BAD_PKEY;
	if (unlikely(!info.flags))
		return PARSE_BAD_OPCODE;
	if (unlikely(length < 0))
		return PARSE_MALFORMED;
	packet->ip = ip;
	packet->bth = bth;
	packet->payload = bth + BTH_SIZE + info.headers;
	packet->length = (uint16_t)length;
	packet->covered = (uint16_t)(ip_size + size - ICRC_SIZE);
	packet->flags = info.flags;
	return PARSE_OK;
}

static __rte_always_inline enum parse_result
packet_parse_ipv4(struct packet *packet, const uint8_t *ip, uint32_t length, bool ip_checked)
{
	/* RoCE has no IP options and no fragments. The word has those, the TTL and the protocol. */
	if (unlikely(length < IPV4_SIZE + UDP_SIZE || ip[0] != IPV4_NO_OPTIONS ||
		     (get_le32(ip + 6) & __builtin_bswap32(0x3fff00ff)) !=
			     __builtin_bswap32(IPPROTO_UDP)))
		return PARSE_NOT_ROCE;

	const enum parse_result result = packet_parse_udp(
		packet, ip, IPV4_SIZE, get_be16(ip + 2) - IPV4_SIZE, length - IPV4_SIZE);

	return likely(result != PARSE_OK || ip_checked || ipv4_checksum_good(ip)) ? result
										  : PARSE_MALFORMED;
}

/* Checks everything but the ICRC. `ip_checked` says that the NIC verified the IPv4 checksum. */
static __rte_always_inline enum parse_result
packet_parse(struct packet *packet, const uint8_t *frame, uint32_t length, bool ip_checked)
{
	uint32_t offset;
	const uint16_t type = frame_type(frame, length, &offset, &packet->vlan);
	const uint8_t *ip = frame + offset;

	length -= offset;
	if (likely(type == RTE_ETHER_TYPE_IPV4))
		return packet_parse_ipv4(packet, ip, length, ip_checked);
	if (type != RTE_ETHER_TYPE_IPV6 || length < IPV6_SIZE + UDP_SIZE || ip[0] >> 4 != 6 ||
	    ip[6] != IPPROTO_UDP)
		return PARSE_NOT_ROCE;
	return packet_parse_udp(packet, ip, IPV6_SIZE, get_be16(ip + 4), length - IPV6_SIZE);
}

#endif
