/* SPDX-License-Identifier: BSD-3-Clause */
/* The headers that every packet on a path starts with, built once and copied per packet. */
#ifndef FERRULE_WIRE_PREFIX_H
#define FERRULE_WIRE_PREFIX_H

#include "wire/packet.h"

enum {
	PREFIX_SIZE = ETH_SIZE + VLAN_SIZE + IPV6_SIZE + UDP_SIZE,
	PREFIX_IPV4_COPY = 48,
	/* How far before the BTH each IP header starts. */
	IPV4_TO_BTH = IPV4_SIZE + UDP_SIZE,
	IPV6_TO_BTH = IPV6_SIZE + UDP_SIZE,
};

struct prefix {
	/*
	 * Ethernet to UDP, but for the lengths and the checksum. They end with the array, so that a
	 * VLAN tag moves no other field.
	 */
	uint8_t bytes[PREFIX_SIZE];
	uint8_t length;
	bool ipv4;
	uint16_t checksum; /* Of the IPv4 header, if the packet ended before the BTH. */
	uint16_t vlan;
};

static inline uint8_t *prefix_frame(struct prefix *prefix)
{
	return prefix->bytes + PREFIX_SIZE - prefix->length;
}

/* `path` has its source, port and hop limit filled in. The destination MAC is left zero. */
void prefix_init(struct prefix *prefix, const struct rte_ether_addr *source,
		 const struct fer_path *path, uint16_t vlan, bool ecn);

/* The reverse. */
void prefix_path(const struct prefix *prefix, struct fer_path *path);

/*
 * Writes the headers before `bth`, for a packet with `size` bytes from there to the end. It may
 * write up to PREFIX_SIZE bytes. Returns how far before `bth` the IP header starts.
 */
static __rte_always_inline uint32_t prefix_write(const struct prefix *prefix, uint8_t *bth,
						 uint32_t size)
{
	const bool ipv4 = prefix->ipv4;
	/* Ones' complement subtraction borrows from the bottom. */
	const int32_t checksum = prefix->checksum - (int32_t)size;

	memcpy(bth - PREFIX_IPV4_COPY, prefix->bytes + PREFIX_SIZE - PREFIX_IPV4_COPY,
	       PREFIX_IPV4_COPY);
	put_be16(bth - UDP_SIZE + 4, (uint16_t)(UDP_SIZE + size));
	if (likely(ipv4)) {
		put_be16(bth - IPV4_TO_BTH + 2, (uint16_t)(IPV4_TO_BTH + size));
		put_be16(bth - IPV4_TO_BTH + 10, (uint16_t)(checksum - (checksum < 0)));
		return IPV4_TO_BTH;
	}
	memcpy(bth - PREFIX_SIZE, prefix->bytes, PREFIX_SIZE - PREFIX_IPV4_COPY);
	put_be16(bth - IPV6_TO_BTH + 4, (uint16_t)(UDP_SIZE + size));
	return IPV6_TO_BTH;
}

/* Whether a packet came from the path's peer, to its source, on its VLAN. */
static __rte_always_inline bool prefix_matches(const struct prefix *prefix,
					       const struct packet *packet)
{
	const uint8_t *end = prefix->bytes + PREFIX_SIZE, *ip = packet->ip;

	if (unlikely(packet->vlan != prefix->vlan))
		return false;
	if (likely(prefix->ipv4)) {
		const uint64_t pair = get_le64(end - IPV4_TO_BTH + IPV4_SOURCE);

		return ip[0] == IPV4_NO_OPTIONS &&
		       get_le64(ip + IPV4_SOURCE) == (pair << 32 | pair >> 32);
	}
	return !packet_is_ipv4(packet) &&
	       memcmp(ip + IPV6_SOURCE, end - IPV6_TO_BTH + IPV6_SOURCE + 16, 16) == 0 &&
	       memcmp(ip + IPV6_SOURCE + 16, end - IPV6_TO_BTH + IPV6_SOURCE, 16) == 0;
}

/* Reads the class, flow label and hop limit of an IP header into a path. */
void path_read_marks(struct fer_path *path, const uint8_t *ip);

#endif
