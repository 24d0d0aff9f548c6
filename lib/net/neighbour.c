/* SPDX-License-Identifier: BSD-3-Clause */
/* The neighbour table: asking, ageing and static entries, for both IP versions. */
#include <rte_jhash.h>

#include "base/error.h"
#include "base/options.h"
#include "net/tables.h"

/* Questions start quickly, since a connection may be waiting, and then slow down. */
#define FIRST_INTERVAL (1 * MILLISECONDS)
#define RECHECK_INTERVAL (125 * MILLISECONDS)
#define DOUBT_INTERVAL (50 * MILLISECONDS)
#define LAST_INTERVAL (1 * SECONDS)
#define FAIL_AFTER (3 * SECONDS)
#define REACHABLE_FOR (30 * SECONDS)

static uint32_t station_hash(const struct net *net, const struct station *station)
{
	const uint8_t *bytes = station->ip.bytes;

	return rte_jhash_3words(get_le32(bytes) ^ get_le32(bytes + 4), get_le32(bytes + 8),
				get_le32(bytes + 12), net->seed + station->vlan);
}

static bool station_equal(const struct station *a, const struct station *b)
{
	return a->vlan == b->vlan && ip_equal(&a->ip, &b->ip);
}

static struct neighbour_list *bucket_of(struct net *net, const struct station *station)
{
	return &net->buckets[station_hash(net, station) % NEIGHBOUR_BUCKETS];
}

static struct neighbour *find_neighbour(struct net *net, const struct station *station)
{
	struct neighbour *neighbour;

	LIST_FOREACH(neighbour, bucket_of(net, station), entry)
		if (station_equal(&neighbour->station, station))
			break;
	return neighbour;
}

static struct sighting *place_of(struct net *net, const struct station *station)
{
	return &net->sightings[station_hash(net, station) % SIGHTINGS];
}

static struct sighting *find_sighting(struct net *net, const struct station *station)
{
	struct sighting *seen = place_of(net, station);

	return seen->expires > net->site->now && station_equal(&seen->station, station) ? seen
											: NULL;
}

static void read_mac(const struct neighbour *neighbour, void *mac)
{
	const uint64_t word = htole64(neighbour->hop.word);

	memcpy(mac, &word, RTE_ETHER_ADDR_LEN);
}

static void wake_at(struct neighbour *neighbour, uint64_t when)
{
	timer_start(&neighbour->net->site->timers, &neighbour->timer, when);
}

static void send_question(struct neighbour *neighbour, struct outbox *out)
{
	const struct fer_address *own =
		&address_facing(neighbour->net, &neighbour->station)->config;
	const struct fer_ip *ip = &neighbour->station.ip;

	(fer_ip_is_v4(ip) ? arp_ask : nd_ask)(neighbour->net, out, own, ip);
}

/* The answer corrects our entry, and the question corrects the neighbour's entry for us. */
void net_route_doubt(const struct route *route, struct site *site)
{
	if (!route->hop || route->lane == LANE_LOCAL || !site->out.room)
		return;

	struct neighbour *neighbour = container_of(route->hop, struct neighbour, hop);

	if (neighbour->state != FER_NEIGHBOUR_REACHABLE || site->now < neighbour->next_doubt)
		return;
	neighbour->next_doubt = site->now + DOUBT_INTERVAL;
	send_question(neighbour, &site->out);
}

static void ask(struct neighbour *neighbour)
{
	struct net *net = neighbour->net;

	if (!net->site->out.room) {
		wake_at(neighbour, net->site->now + NO_ROOM_DELAY);
		return;
	}
	send_question(neighbour, &net->site->out);
	wake_at(neighbour, net->site->now + neighbour->interval);
	neighbour->interval = RTE_MIN(2 * neighbour->interval, LAST_INTERVAL);
}

/* A MAC address that is known stays in use: silence may only mean that the peer is busy. */
static void start_asking(struct neighbour *neighbour, uint64_t interval)
{
	const bool known = neighbour->hop.word & HOP_KNOWN;

	if (!known)
		neighbour->hop.word = 0;
	neighbour->state = known ? FER_NEIGHBOUR_STALE : FER_NEIGHBOUR_RESOLVING;
	neighbour->since = neighbour->net->site->now;
	neighbour->interval = interval;
	ask(neighbour);
}

static void on_timer(struct timer *timer)
{
	struct neighbour *neighbour = container_of(timer, struct neighbour, timer);

	if (neighbour->state == FER_NEIGHBOUR_REACHABLE) {
		start_asking(neighbour, RECHECK_INTERVAL);
		return;
	}
	/* A pause in polling must not fail a host that was hardly asked. */
	if (neighbour->net->site->now - neighbour->since >= FAIL_AFTER &&
	    neighbour->interval == LAST_INTERVAL) {
		if (neighbour->state == FER_NEIGHBOUR_RESOLVING)
			neighbour->hop.word = HOP_FAILED;
		neighbour->state = FER_NEIGHBOUR_FAILED;
	}
	ask(neighbour);
}

static void confirm(struct neighbour *neighbour, const struct rte_ether_addr *mac, uint64_t when)
{
	neighbour->hop.word = hop_word(mac);
	neighbour->state = FER_NEIGHBOUR_REACHABLE;
	neighbour->since = when;
	wake_at(neighbour, when + REACHABLE_FOR);
}

void neighbour_heard(struct net *net, const struct station *station,
		     const struct rte_ether_addr *mac, enum news news)
{
	struct neighbour *neighbour = find_neighbour(net, station);

	if (!rte_is_valid_assigned_ether_addr(mac) || !ip_is_unicast(&station->ip) ||
	    net_is_local(net, &station->ip, station->vlan))
		return;
	if (!neighbour) {
		if (news == NEWS_INTRODUCTION ||
		    (news == NEWS_UPDATE && find_sighting(net, station)))
			*place_of(net, station) =
				(struct sighting){*station, *mac, net->site->now + REACHABLE_FOR};
		return;
	}

	const uint64_t word = neighbour->hop.word;
	const bool contradicts = word & HOP_KNOWN && word != hop_word(mac);

	if (neighbour->state != FER_NEIGHBOUR_STATIC && !(contradicts && news == NEWS_TENTATIVE))
		confirm(neighbour, mac, net->site->now);
}

/* The new entry takes over from any sighting. */
static struct neighbour *create_neighbour(struct net *net, const struct station *station)
{
	struct neighbour *neighbour = heap_alloc(&net->heap, sizeof(*neighbour), "a neighbour");
	struct sighting *seen = find_sighting(net, station);

	if (!neighbour)
		return NULL;
	neighbour->net = net;
	neighbour->station = *station;
	neighbour->state = FER_NEIGHBOUR_FAILED;
	neighbour->timer.fire = on_timer;
	LIST_INSERT_HEAD(bucket_of(net, station), neighbour, entry);
	if (seen) {
		confirm(neighbour, &seen->mac, seen->expires - REACHABLE_FOR);
		seen->expires = 0;
	}
	return neighbour;
}

static void free_neighbour(struct neighbour *neighbour)
{
	timer_stop(&neighbour->timer);
	LIST_REMOVE(neighbour, entry);
	heap_free(&neighbour->net->heap, neighbour, sizeof(*neighbour));
}

static struct neighbour *find_or_create(struct net *net, const struct station *station)
{
	struct neighbour *neighbour = find_neighbour(net, station);

	return neighbour ? neighbour : create_neighbour(net, station);
}

struct neighbour *neighbour_hold(struct net *net, const struct station *station)
{
	struct neighbour *neighbour = find_or_create(net, station);

	if (!neighbour)
		return NULL;
	neighbour->routes++;
	if (neighbour->state == FER_NEIGHBOUR_FAILED)
		start_asking(neighbour, FIRST_INTERVAL);
	return neighbour;
}

void neighbour_release(struct neighbour *neighbour)
{
	if (--neighbour->routes || neighbour->state == FER_NEIGHBOUR_STATIC)
		return;
	if (neighbour->state == FER_NEIGHBOUR_REACHABLE) {
		struct sighting *seen = place_of(neighbour->net, &neighbour->station);

		seen->station = neighbour->station;
		seen->expires = neighbour->since + REACHABLE_FOR;
		read_mac(neighbour, &seen->mac);
	}
	free_neighbour(neighbour);
}

void neighbours_recheck(struct net *net)
{
	struct neighbour *neighbour;

	memset(net->sightings, 0, sizeof(net->sightings));
	for (unsigned int i = 0; i < NEIGHBOUR_BUCKETS; i++)
		LIST_FOREACH(neighbour, &net->buckets[i], entry)
			if (neighbour->state != FER_NEIGHBOUR_STATIC)
				start_asking(neighbour, FIRST_INTERVAL);
}

void neighbours_fini(struct net *net)
{
	for (unsigned int i = 0; i < NEIGHBOUR_BUCKETS; i++)
		while (!LIST_EMPTY(&net->buckets[i]))
			free_neighbour(LIST_FIRST(&net->buckets[i]));
}

static void describe(struct fer_neighbour *entry, const struct station *station, uint8_t state)
{
	*entry = (struct fer_neighbour){.ip = station->ip, .vlan = station->vlan, .state = state};
}

unsigned int net_neighbours(struct net *net, struct fer_neighbour *neighbours, unsigned int max)
{
	const struct neighbour *neighbour;
	unsigned int count = 0;

	for (unsigned int i = 0; i < NEIGHBOUR_BUCKETS; i++) {
		LIST_FOREACH(neighbour, &net->buckets[i], entry) {
			if (count++ >= max)
				continue;
			describe(neighbours, &neighbour->station, neighbour->state);
			read_mac(neighbour, neighbours++->mac);
		}
	}
	for (const struct sighting *seen = net->sightings; seen < net->sightings + SIGHTINGS;
	     seen++) {
		if (seen->expires <= net->site->now || count++ >= max)
			continue;
		describe(neighbours, &seen->station, FER_NEIGHBOUR_REACHABLE);
		memcpy(neighbours++->mac, &seen->mac, sizeof(seen->mac));
	}
	return count;
}

int net_add_neighbour(struct net *net, const struct fer_neighbour *entry)
{
	struct rte_ether_addr mac;

	memcpy(&mac, entry->mac, sizeof(mac));
	if (!ip_is_unicast(&entry->ip) || !rte_is_valid_assigned_ether_addr(&mac))
		return refuse(EINVAL, "the neighbour %s needs unicast IP and MAC addresses",
			      IP_TEXT(&entry->ip));
	if (check_range("vlan", entry->vlan, 0, MAX_VLAN) < 0 ||
	    check_reserved("fer_neighbour", entry->reserved, sizeof(entry->reserved)) < 0)
		return -EINVAL;

	struct neighbour *neighbour =
		find_or_create(net, &(struct station){entry->ip, entry->vlan});

	if (!neighbour)
		return -ENOMEM;
	timer_stop(&neighbour->timer);
	neighbour->state = FER_NEIGHBOUR_STATIC;
	neighbour->hop.word = hop_word(&mac);
	return 0;
}

int net_remove_neighbour(struct net *net, const struct fer_ip *ip, uint16_t vlan)
{
	const struct station station = {*ip, vlan};
	struct neighbour *neighbour = find_neighbour(net, &station);
	struct sighting *seen = find_sighting(net, &station);

	if (seen) {
		seen->expires = 0;
	} else if (!neighbour) {
		return refuse(ENOENT, "%s is not a neighbour on VLAN %u", IP_TEXT(ip), vlan);
	} else if (neighbour->routes) {
		neighbour->hop.word = 0;
		start_asking(neighbour, FIRST_INTERVAL);
	} else {
		free_neighbour(neighbour);
	}
	return 0;
}
