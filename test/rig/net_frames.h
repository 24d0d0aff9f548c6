/* SPDX-License-Identifier: BSD-3-Clause */
/* ARP, ICMP and ICMPv6 frames, built without the stack's own encoders. */
#ifndef FERRULE_TEST_NET_FRAMES_H
#define FERRULE_TEST_NET_FRAMES_H

#include "rig.h"

enum icmpv6_type {
	QUERY = 130,
	REPORT = 131,
	SOLICIT = 135,
	ADVERTISE = 136
};

enum advertisement_flag {
	SOLICITED = 0x40,
	OVERRIDE = 0x20
};

struct party {
	const uint8_t *mac;
	const char *ip;
};

#define APPEND(frame, ...) append(frame, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

struct fer_ip ip(const char *text);
void append(struct frame *frame, const void *bytes, size_t length);
struct frame tagged(struct frame frame, uint8_t vlan);
struct frame arp(uint8_t operation, struct party from, struct party to);
struct frame icmp(struct party from, struct party to, uint8_t hops, const struct frame *message);
struct frame echo(uint8_t type, struct party from, struct party to, uint32_t data);
struct frame nd_message(uint8_t type, uint8_t flags, const char *target, const uint8_t *mac);
struct frame nd(uint8_t type, uint8_t flags, struct party from, struct party to,
		const char *target);

/* Version 2 of a query has four more bytes. */
struct frame mld(uint8_t type, struct party from, struct party to, const char *group,
		 uint16_t max_delay, unsigned int version);

#endif
