/* SPDX-License-Identifier: BSD-3-Clause */
/* Predicates on IP addresses. */
#ifndef FERRULE_NET_IP_H
#define FERRULE_NET_IP_H

#include <string.h>

#include <ferrule/addr.h>

enum {
	IPV4_MAPPED_AT = 12, /* Where struct fer_ip holds an IPv4 address. */
	IPV4_ADDRESS_SIZE = 4
};

/* An address as text that lasts to the end of the block, for messages. */
#define IP_TEXT(ip) fer_ip_format(ip, (char[FER_IP_TEXT_MAX]){0})

static inline bool ip_equal(const struct fer_ip *a, const struct fer_ip *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool ip_same_version(const struct fer_ip *a, const struct fer_ip *b)
{
	return fer_ip_is_v4(a) == fer_ip_is_v4(b);
}

/* fe80::/10. */
static inline bool ip_is_link_local(const struct fer_ip *ip)
{
	return ip->bytes[0] == 0xfe && (ip->bytes[1] & 0xc0) == 0x80;
}

/* All zeros, or 0.0.0.0. */
bool ip_is_none(const struct fer_ip *ip);

/* Whether one host can have it: not none, multicast or broadcast. */
bool ip_is_unicast(const struct fer_ip *ip);

bool ip_in_prefix(const struct fer_ip *ip, const struct fer_address *address);

#endif
