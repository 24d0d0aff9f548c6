/* SPDX-License-Identifier: BSD-3-Clause */
#include "net_frames.h"

#include <string.h>

#include "wire/headers.h"

struct fer_ip ip(const char *text)
{
	struct fer_ip parsed;

	OK(fer_ip_parse(text, &parsed));
	return parsed;
}

void append(struct frame *frame, const void *bytes, size_t length)
{
	memcpy(frame->bytes + frame->length, bytes, length);
	frame->length += length;
}

static void append_ip(struct frame *frame, const char *text)
{
	const struct fer_ip address = ip(text);
	const size_t skip = strchr(text, ':') ? 0 : 12;

	append(frame, address.bytes + skip, sizeof(address) - skip);
}

static struct frame ethernet(struct party from, struct party to, uint16_t type)
{
	struct frame frame = {0};

	append(&frame, to.mac, 6);
	append(&frame, from.mac, 6);
	APPEND(&frame, type >> 8, type & 0xff);
	return frame;
}

struct frame tagged(struct frame frame, uint8_t vlan)
{
	memmove(frame.bytes + 16, frame.bytes + 12, frame.length - 12);
	put_be32(frame.bytes + 12, 0x81000000 | vlan);
	frame.length += 4;
	return frame;
}

struct frame arp(uint8_t operation, struct party from, struct party to)
{
	struct frame frame = ethernet(from, to, 0x0806);

	APPEND(&frame, 0, 1, 8, 0, 6, 4, 0, operation);
	append(&frame, from.mac, 6);
	append_ip(&frame, from.ip);
	append(&frame, operation == 2 ? to.mac : (uint8_t[6]){0}, 6);
	append_ip(&frame, to.ip);
	return frame;
}

static uint16_t checksum(const uint8_t *bytes, size_t length, uint32_t sum)
{
	for (size_t i = 0; i < length; i++)
		sum += i % 2 ? bytes[i] : bytes[i] << 8;
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t)~sum;
}

struct frame icmp(struct party from, struct party to, uint8_t hops, const struct frame *message)
{
	const bool v6 = strchr(from.ip, ':');
	const uint32_t length = message->length, total = length + 20;
	struct frame frame = ethernet(from, to, v6 ? 0x86dd : 0x0800);

	if (v6)
		APPEND(&frame, 0x60, 0, 0, 0, length >> 8, length & 0xff, 58, hops);
	else
		APPEND(&frame, 0x45, 0, total >> 8, total & 0xff, 0x12, 0x34, 0, 0, hops, 1, 0, 0);
	append_ip(&frame, from.ip);
	append_ip(&frame, to.ip);

	uint8_t *start = frame.bytes + frame.length;

	append(&frame, message->bytes, length);
	put_be16(start + 2,
		 v6 ? checksum(start - 32, length + 32, length + 58) : checksum(start, length, 0));
	if (!v6)
		put_be16(start - 10, checksum(start - 20, 20, 0));
	return frame;
}

struct frame echo(uint8_t type, struct party from, struct party to, uint32_t data)
{
	struct frame message = {0};

	APPEND(&message, type, 0, 0, 0, 0xab, 0xcd, 0, 1);
	for (uint32_t i = 0; i < data; i++)
		APPEND(&message, (uint8_t)(i * 7));
	return icmp(from, to, 64, &message);
}

struct frame nd_message(uint8_t type, uint8_t flags, const char *target, const uint8_t *mac)
{
	struct frame message = {0};

	APPEND(&message, type, 0, 0, 0, flags, 0, 0, 0);
	append_ip(&message, target);
	if (mac) {
		APPEND(&message, type == SOLICIT ? 1 : 2, 1);
		append(&message, mac, 6);
	}
	return message;
}

struct frame nd(uint8_t type, uint8_t flags, struct party from, struct party to, const char *target)
{
	const struct frame message =
		nd_message(type, flags, target, strcmp(from.ip, "::") ? from.mac : NULL);

	return icmp(from, to, 255, &message);
}

struct frame mld(uint8_t type, struct party from, struct party to, const char *group,
		 uint16_t max_delay, unsigned int version)
{
	struct frame message = {0};

	APPEND(&message, type, 0, 0, 0, max_delay >> 8, max_delay & 0xff, 0, 0);
	append_ip(&message, group);
	if (version == 2)
		APPEND(&message, 2, 125, 0, 0);

	const struct frame plain = icmp(from, to, 1, &message);
	struct frame frame = {0};

	append(&frame, plain.bytes, 54);
	frame.bytes[19] += 8;
	frame.bytes[20] = 0;
	APPEND(&frame, 58, 0, 5, 2, 0, 0, 1, 0);
	append(&frame, plain.bytes + 54, message.length);
	return frame;
}
