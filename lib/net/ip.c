/* SPDX-License-Identifier: BSD-3-Clause */
/* IP addresses: their kinds, and their text. */
#include "net/ip.h"

#include <arpa/inet.h>
#include <stdlib.h>

#include "base/error.h"
#include "wire/packet.h"

bool fer_ip_is_v4(const struct fer_ip *ip)
{
	return get_le64(ip->bytes) == 0 && get_be32(ip->bytes + 8) == 0xffff;
}

bool ip_is_none(const struct fer_ip *ip)
{
	return fer_ip_is_v4(ip) ? get_be32(ip->bytes + IPV4_MAPPED_AT) == 0
				: ip_equal(ip, &(struct fer_ip){{0}});
}

bool ip_is_unicast(const struct fer_ip *ip)
{
	if (ip_is_none(ip))
		return false;
	if (!fer_ip_is_v4(ip))
		return ip->bytes[0] != 0xff;

	const uint32_t word = get_be32(ip->bytes + IPV4_MAPPED_AT);

	return !IN_MULTICAST(word) && word != INADDR_BROADCAST;
}

bool ip_in_prefix(const struct fer_ip *ip, const struct fer_address *address)
{
	const unsigned int whole =
		address->prefix_len / 8 + (fer_ip_is_v4(ip) ? IPV4_MAPPED_AT : 0);
	const unsigned int bits = address->prefix_len % 8;

	if (!ip_same_version(ip, &address->ip) || memcmp(ip, &address->ip, whole) != 0)
		return false;
	return bits == 0 || (ip->bytes[whole] ^ address->ip.bytes[whole]) >> (8 - bits) == 0;
}

int fer_ip_parse(const char *text, struct fer_ip *ip)
{
	const bool ipv4 = !strchr(text, ':');
	uint8_t bytes[sizeof(*ip)];

	if (inet_pton(ipv4 ? AF_INET : AF_INET6, text, bytes) != 1)
		return refuse(EINVAL, "\"%.80s\" is not an IPv4 or IPv6 address", text);
	*ip = ip_from_wire(bytes, ipv4);
	return 0;
}

const char *fer_ip_format(const struct fer_ip *ip, char text[FER_IP_TEXT_MAX])
{
	if (fer_ip_is_v4(ip))
		return inet_ntop(AF_INET, ip->bytes + IPV4_MAPPED_AT, text, FER_IP_TEXT_MAX);
	return inet_ntop(AF_INET6, ip->bytes, text, FER_IP_TEXT_MAX);
}

int fer_address_parse(const char *text, struct fer_address *address)
{
	const size_t length = strcspn(text, "/");
	char host[FER_IP_TEXT_MAX] = "";
	struct fer_ip ip;

	if (!text[length] || length >= sizeof(host))
		return refuse(EINVAL, "\"%.80s\" is not ADDRESS/LENGTH, such as 192.0.2.1/24",
			      text);
	memcpy(host, text, length);
	if (fer_ip_parse(host, &ip) < 0)
		return -EINVAL;

	const char *digits = text + length + 1;
	const unsigned long bits = strtoul(digits, NULL, 10), most = fer_ip_is_v4(&ip) ? 32 : 128;

	if (!*digits || digits[strspn(digits, "0123456789")] || bits > most)
		return refuse(EINVAL, "the prefix length in \"%.80s\" must be 0 to %lu", text,
			      most);
	*address = (struct fer_address){.ip = ip, .prefix_len = (uint8_t)bits};
	return 0;
}
