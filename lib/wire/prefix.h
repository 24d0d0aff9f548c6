/* SPDX-License-Identifier: BSD-3-Clause */
/* The headers that every packet on a path starts with, built once and copied per packet. */
#ifndef FERRULE_WIRE_PREFIX_H
#define FERRULE_WIRE_PREFIX_H

#include "wire/packet.h"

enum {
	PREFIX_SIZE = ETH_SIZE + VLAN_SIZE + IPV6_SIZE + UDP_SIZE,
	PREFIX_IPV4_COPY = 48
};

struct prefix {
	uint8_t ip_offset;
	uint8_t bth_offset;
	uint16_t checksum; /* Of the IPv4 header, if it ended with the BTH's offset. */
	uint16_t vlan;
	uint8_t bytes[PREFIX_SIZE]; /* Ethernet to UDP, but for the lengths and the checksum. */
};

/* `path` has its source, port and hop limit filled in. The destination MAC is left zero. */
void prefix_init(struct prefix *prefix, const struct rte_ether_addr *source,
		 const struct fer_path *path, uint16_t vlan, bool ecn);

/* The reverse. */
void prefix_path(const struct prefix *prefix, struct fer_path *path);

static inline bool prefix_is_ipv4(const struct prefix *prefix)
{
	return prefix->bth_offset - prefix->ip_offset == IPV4_SIZE + UDP_SIZE;
}

/* Writes the headers up to the BTH, for a packet with `size` bytes from the BTH to the end. */
static __rte_always_inline void prefix_write(const struct prefix *prefix, uint8_t *frame,
					     uint32_t size)
{
	uint8_t *ip = frame + prefix->ip_offset, *udp = frame + prefix->bth_offset - UDP_SIZE;

	if (likely(prefix_is_ipv4(prefix))) {
		/* Ones' complement subtraction borrows from the bottom. */
		int32_t checksum = prefix->checksum - (int32_t)size;

		memcpy(frame, prefix->bytes, PREFIX_IPV4_COPY);
		put_be16(ip + 2, (uint16_t)(IPV4_SIZE + UDP_SIZE + size));
		put_be16(ip + 10, (uint16_t)(checksum - (checksum < 0)));
	} else {
		memcpy(frame, prefix->bytes, PREFIX_SIZE);
		put_be16(ip + 4, (uint16_t)(UDP_SIZE + size));
	}
	put_be16(udp + 4, (uint16_t)(UDP_SIZE + size));
}

/* Whether a packet came from the path's peer, to its source, on its VLAN. */
static __rte_always_inline bool prefix_matches(const struct prefix *prefix,
					       const struct packet *packet)
{
	const uint8_t *ours = prefix->bytes + prefix->ip_offset;

	if (unlikely(packet->vlan != prefix->vlan || (packet->ip[0] ^ ours[0]) >> 4))
		return false;
	if (likely(packet_is_ipv4(packet))) {
		uint64_t pair = get_le64(ours + IPV4_SOURCE);

		return get_le64(packet->ip + IPV4_SOURCE) == (pair << 32 | pair >> 32);
	}
	return memcmp(packet->ip + IPV6_SOURCE, ours + IPV6_SOURCE + 16, 16) == 0 &&
	       memcmp(packet->ip + IPV6_SOURCE + 16, ours + IPV6_SOURCE, 16) == 0;
}

/* Reads the class, flow label and hop limit of an IP header into a path. */
void path_read_marks(struct fer_path *path, const uint8_t *ip);

#endif
