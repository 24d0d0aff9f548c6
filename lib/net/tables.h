/* SPDX-License-Identifier: BSD-3-Clause */
/* The tables behind struct net, shared by the files of this directory. */
#ifndef FERRULE_NET_TABLES_H
#define FERRULE_NET_TABLES_H

#include "net/ip.h"
#include "net/net.h"

enum {
	MAX_ADDRESSES = 64,
	MAX_VLAN = 4094,
	NEIGHBOUR_BUCKETS = 1024,
	CACHE_ENTRIES = 256,
	DEFAULT_HOP_LIMIT = 64,
};

/* How soon to try again when the outbox has no room. */
#define NO_ROOM_DELAY (50 * MICROSECONDS)

/* A host on a VLAN. */
struct station {
	struct fer_ip ip;
	uint16_t vlan;
};

struct own_address {
	struct fer_address config;
	uint32_t routes;
	uint8_t announcements; /* Still to send. */
	bool report_due;       /* Of its solicited-node group. */
};

/* Why a neighbour is asked for, from the least urgent up. */
enum urgency {
	URGENCY_RECHECK, /* Its MAC address is in use meanwhile. */
	URGENCY_FAILED,
	URGENCY_NEEDED, /* Traffic waits for it. */
	URGENCY_FIRST,	/* The same, and it has not been asked yet. */
	URGENCIES
};

/*
 * A next hop that routes or parked frames use, or a static one.
 * Only control calls make and free these.
 */
struct neighbour {
	struct next_hop hop;
	LIST_ENTRY(neighbour) entry;
	LIST_ENTRY(neighbour) lingering_entry;
	TAILQ_ENTRY(neighbour) question_entry;
	bool lingers;
	bool has_question; /* That waits for its turn, with this urgency. */
	uint8_t urgency;
	uint64_t last_asked;
	bool refundable; /* Its latest question was a repeat, while its address was unknown. */
	struct net *net;
	struct station station;
	_Atomic uint8_t state;
	uint32_t routes;
	struct timer timer;
	_Atomic uint64_t next_doubt; /* Any engine may ask again from then on. */
	uint64_t since;		     /* When it last answered, or when the asking began. */
	uint64_t interval;	     /* Until the question after the next. */
};

/* A host that no route uses. These share fixed places, so the wire cannot make memory grow. */
struct neighbour_cache_entry {
	struct station station;
	struct rte_ether_addr mac; /* Zeros if it did not answer. */
	uint64_t expires;
	uint64_t asked_at; /* If it did not answer. */
};

struct net {
	unsigned int address_count;
	struct own_address addresses[MAX_ADDRESSES];
	struct next_hop self;
	struct heap heap;
	struct fer_link *link;
	struct poll_ctx *ctx;
	struct random *random;
	uint32_t seed;
	struct timer announcer;
	struct timer reporter;
	LIST_HEAD(neighbour_list, neighbour) buckets[NEIGHBOUR_BUCKETS];
	struct neighbour_list lingering; /* No route uses them, but parked frames did. */
	TAILQ_HEAD(, neighbour) questions[URGENCIES];
	uint64_t turn_due[URGENCIES];
	struct timer questioner;
	_Atomic uint64_t repeats_paid_at; /* When the repeats so far will have had their time. */
	struct neighbour_cache_entry cache[CACHE_ENTRIES];
};

/* A received frame, with its Ethernet header read. */
struct arrival {
	const struct rte_ether_addr *sender;
	const uint8_t *body;
	uint32_t length; /* Of the body, with any padding. */
	uint16_t vlan;
};

static inline uint64_t hop_word(const struct rte_ether_addr *mac)
{
	uint8_t bytes[sizeof(uint64_t)] = {0};

	memcpy(bytes, mac, sizeof(*mac));
	return get_le64(bytes) | HOP_KNOWN;
}

/* net.c */

/* Writes an Ethernet header in the outbox, which must have room, and returns what follows it. */
uint8_t *frame_begin(struct net *net, struct outbox *out, const struct rte_ether_addr *to,
		     uint16_t vlan, uint16_t type);
void frame_send(struct outbox *out, uint8_t *end);

/* address.c */

struct own_address *address_find(struct net *net, const struct fer_ip *ip);
/* A querier has asked who listens to `group`, or with none to any, and waits `max_delay`. */
void addresses_queried(struct net *net, uint16_t vlan, const struct fer_ip *group,
		       uint64_t max_delay);
void addresses_init(struct net *net);
void addresses_fini(struct net *net);

/* route.c */

/* The address from which to ask for a neighbour. Never NULL while a route uses that neighbour. */
const struct own_address *address_facing(struct net *net, const struct station *station);

/* questions.c */

void questions_init(struct net *net);
/* Asks for the neighbour as soon as the device's limit allows, and then calls neighbour_asked(). */
void question_queue(struct neighbour *neighbour, enum urgency urgency);
void question_cancel(struct neighbour *neighbour);
void question_answered(struct neighbour *neighbour);

/* neighbour.c */

enum news {
	NEWS_INTRODUCTION, /* It asks for us, so it is worth remembering. */
	NEWS_UPDATE,	   /* Only of interest if it is known already. */
	NEWS_TENTATIVE,	   /* The same, but it does not replace another MAC address. */
};

void neighbour_heard(struct net *net, const struct station *station,
		     const struct rte_ether_addr *mac, enum news news);
void neighbour_asked(struct neighbour *neighbour);
struct neighbour *neighbour_hold(struct net *net, const struct station *station);
void neighbour_release(struct neighbour *neighbour);
void neighbours_recheck(struct net *net);
void neighbours_fini(struct net *net);

/* ipv4.c and ipv6.c. Asking, announcing and reporting need room in the outbox. */

void arp_ask(struct net *net, struct outbox *out, const struct fer_address *own,
	     const struct fer_ip *target);
bool arp_receive(struct net *net, const struct arrival *arrival);
bool icmp4_receive(struct net *net, const struct arrival *arrival);

void nd_ask(struct net *net, struct outbox *out, const struct fer_address *own,
	    const struct fer_ip *target);
void nd_announce(struct net *net, const struct fer_address *own);
/* The multicast group at which others ask for this address. */
struct fer_ip solicited_node(const struct fer_ip *ip);
int nd_join(struct net *net, const struct fer_ip *ip);
void nd_leave(struct net *net, const struct fer_ip *ip);
void mld_report(struct net *net, const struct fer_address *own);
/* The message, if the IPv6 packet's headers are those of an MLD query. Otherwise NULL. */
const uint8_t *mld_query_in(const uint8_t *ip, uint32_t length);
bool icmp6_receive(struct net *net, const struct arrival *arrival);

#endif
