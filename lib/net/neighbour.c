/* SPDX-License-Identifier: BSD-3-Clause */
/* The neighbour table: asking, ageing and static entries, for both IP versions. */
#include <rte_jhash.h>

#include "base/error.h"
#include "base/options.h"
#include "net/tables.h"

/* Questions start quickly, since a connection may be waiting, and then slow down. */
#define FIRST_INTERVAL (1 * MILLISECONDS)
#define RECHECK_INTERVAL (125 * MILLISECONDS)
#define LAST_INTERVAL (1 * SECONDS)
#define FAIL_AFTER (3 * SECONDS)
#define REACHABLE_FOR (30 * SECONDS)

enum {
	INTERVAL_GROWTH = 8
};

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

static struct neighbour_cache_entry *place_of(struct net *net, const struct station *station)
{
	return &net->cache[station_hash(net, station) % CACHE_ENTRIES];
}

static struct neighbour_cache_entry *find_cached(struct net *net, const struct station *station)
{
	struct neighbour_cache_entry *seen = place_of(net, station);

	return seen->expires > net->ctx->now && station_equal(&seen->station, station) ? seen
										       : NULL;
}

static void read_mac(const struct neighbour *neighbour, void *mac)
{
	const uint64_t word = htole64(neighbour->hop.word);

	memcpy(mac, &word, RTE_ETHER_ADDR_LEN);
}

static void wake_at(struct neighbour *neighbour, uint64_t when)
{
	timer_start(&neighbour->net->ctx->timers, &neighbour->timer, when);
}

static bool is_known(const struct neighbour *neighbour)
{
	return neighbour->hop.word & HOP_KNOWN;
}

static bool in_use(const struct neighbour *neighbour)
{
	return neighbour->routes || neighbour->hop.parked;
}

static void await_answer(struct neighbour *neighbour)
{
	wake_at(neighbour, neighbour->net->ctx->now + neighbour->interval);
	neighbour->interval = RTE_MIN(INTERVAL_GROWTH * neighbour->interval, LAST_INTERVAL);
}

/* Traffic waits for an unknown host, so its time runs even while its question waits too. */
static void ask(struct neighbour *neighbour, bool first)
{
	if (is_known(neighbour)) {
		question_queue(neighbour, URGENCY_RECHECK);
		return;
	}
	await_answer(neighbour);
	question_queue(neighbour, first					     ? URGENCY_FIRST
				  : neighbour->state == FER_NEIGHBOUR_FAILED ? URGENCY_FAILED
									     : URGENCY_NEEDED);
	if (neighbour->has_question && neighbour->urgency == URGENCY_NEEDED)
		neighbour->hop.word = HOP_POSTPONED;
}

void neighbour_asked(struct neighbour *neighbour)
{
	neighbour->last_asked = neighbour->net->ctx->now;
	if (is_known(neighbour))
		await_answer(neighbour);
}

/* A MAC address that is known stays in use: silence may only mean that the peer is busy. */
static void start_asking(struct neighbour *neighbour, uint64_t interval, bool first)
{
	neighbour->since = neighbour->net->ctx->now;
	neighbour->interval = interval;
	neighbour->state = is_known(neighbour) ? FER_NEIGHBOUR_STALE : FER_NEIGHBOUR_RESOLVING;
	if (first)
		neighbour->hop.asked_at = neighbour->since;
	if (!is_known(neighbour))
		neighbour->hop.word = 0;
	timer_stop(&neighbour->timer);
	ask(neighbour, first);
}

/* A pause in polling, or a crowd of silent hosts, must not fail one that was hardly asked. */
static bool asked_in_vain(const struct neighbour *neighbour)
{
	const uint64_t now = neighbour->net->ctx->now;

	if (now - neighbour->since < FAIL_AFTER || neighbour->interval != LAST_INTERVAL)
		return false;
	return !hop_postponed(&neighbour->hop, now) ||
	       (neighbour->last_asked >= neighbour->since + FAIL_AFTER - LAST_INTERVAL &&
		now >= neighbour->last_asked + RECHECK_INTERVAL);
}

static void on_timer(struct timer *timer)
{
	struct neighbour *neighbour = container_of(timer, struct neighbour, timer);
	const bool wanted = in_use(neighbour);

	if (wanted && neighbour->state == FER_NEIGHBOUR_REACHABLE) {
		start_asking(neighbour, RECHECK_INTERVAL, false);
		return;
	}
	if (!wanted || asked_in_vain(neighbour)) {
		if (!is_known(neighbour))
			neighbour->hop.word = HOP_FAILED;
		neighbour->state = FER_NEIGHBOUR_FAILED;
	}
	if (wanted)
		ask(neighbour, false);
}

static void confirm(struct neighbour *neighbour, const struct rte_ether_addr *mac, uint64_t when)
{
	neighbour->hop.word = hop_word(mac);
	neighbour->state = FER_NEIGHBOUR_REACHABLE;
	neighbour->since = when;
	question_answered(neighbour);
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
		if (news == NEWS_INTRODUCTION || (news == NEWS_UPDATE && find_cached(net, station)))
			*place_of(net, station) = (struct neighbour_cache_entry){
				.station = *station,
				.mac = *mac,
				.expires = net->ctx->now + REACHABLE_FOR};
		return;
	}

	const uint64_t word = neighbour->hop.word;
	const bool contradicts = word & HOP_KNOWN && word != hop_word(mac);

	if (neighbour->state != FER_NEIGHBOUR_STATIC && !(contradicts && news == NEWS_TENTATIVE))
		confirm(neighbour, mac, net->ctx->now);
}

/* The new entry takes over from any cache entry. */
static struct neighbour *create_neighbour(struct net *net, const struct station *station)
{
	struct neighbour *neighbour = heap_alloc(&net->heap, sizeof(*neighbour), "a neighbour");
	struct neighbour_cache_entry *seen = find_cached(net, station);

	if (!neighbour)
		return NULL;
	neighbour->net = net;
	neighbour->station = *station;
	neighbour->state = FER_NEIGHBOUR_FAILED;
	neighbour->timer.fire = on_timer;
	LIST_INSERT_HEAD(bucket_of(net, station), neighbour, entry);
	if (!seen)
		return neighbour;
	if (rte_is_zero_ether_addr(&seen->mac)) {
		neighbour->hop.word = HOP_FAILED;
		neighbour->hop.asked_at = seen->asked_at;
	} else {
		confirm(neighbour, &seen->mac, seen->expires - REACHABLE_FOR);
	}
	seen->expires = 0;
	return neighbour;
}

static void stop_asking(struct neighbour *neighbour)
{
	timer_stop(&neighbour->timer);
	question_cancel(neighbour);
}

static void set_lingering(struct neighbour *neighbour, bool lingers)
{
	if (lingers && !neighbour->lingers)
		LIST_INSERT_HEAD(&neighbour->net->lingering, neighbour, lingering_entry);
	else if (!lingers && neighbour->lingers)
		LIST_REMOVE(neighbour, lingering_entry);
	neighbour->lingers = lingers;
}

static void free_neighbour(struct neighbour *neighbour)
{
	stop_asking(neighbour);
	set_lingering(neighbour, false);
	LIST_REMOVE(neighbour, entry);
	heap_free(&neighbour->net->heap, neighbour, sizeof(*neighbour));
}

static struct neighbour *find_or_create(struct net *net, const struct station *station)
{
	struct neighbour *neighbour = find_neighbour(net, station);

	return neighbour ? neighbour : create_neighbour(net, station);
}

/* Silence is remembered too, or each new route to a dead host would count as its first. */
static void remember(const struct neighbour *neighbour)
{
	struct neighbour_cache_entry *seen = place_of(neighbour->net, &neighbour->station);
	const uint64_t now = neighbour->net->ctx->now;

	if (neighbour->state == FER_NEIGHBOUR_REACHABLE) {
		seen->station = neighbour->station;
		seen->expires = neighbour->since + REACHABLE_FOR;
		read_mac(neighbour, &seen->mac);
	} else if (!is_known(neighbour) && seen->expires <= now) {
		*seen = (struct neighbour_cache_entry){.station = neighbour->station,
						       .expires = now + LAST_INTERVAL,
						       .asked_at = neighbour->hop.asked_at};
	}
}

static void free_if_unused(struct neighbour *neighbour)
{
	const bool held = neighbour->routes || neighbour->state == FER_NEIGHBOUR_STATIC;

	set_lingering(neighbour, !held);
	if (held || neighbour->hop.parked)
		return;
	remember(neighbour);
	free_neighbour(neighbour);
}

static void free_lingering(struct net *net)
{
	for (struct neighbour *neighbour = LIST_FIRST(&net->lingering), *next; neighbour;
	     neighbour = next) {
		next = LIST_NEXT(neighbour, lingering_entry);
		free_if_unused(neighbour);
	}
}

struct neighbour *neighbour_hold(struct net *net, const struct station *station)
{
	struct neighbour *neighbour = find_or_create(net, station);

	if (!neighbour)
		return NULL;
	neighbour->routes++;
	if (neighbour->state == FER_NEIGHBOUR_FAILED)
		start_asking(neighbour, FIRST_INTERVAL, !hop_failed(&neighbour->hop));
	return neighbour;
}

void neighbour_release(struct neighbour *neighbour)
{
	neighbour->routes--;
	set_lingering(neighbour, true);
	free_lingering(neighbour->net);
}

void neighbours_recheck(struct net *net)
{
	struct neighbour *neighbour;

	memset(net->cache, 0, sizeof(net->cache));
	for (unsigned int i = 0; i < NEIGHBOUR_BUCKETS; i++)
		LIST_FOREACH(neighbour, &net->buckets[i], entry)
			if (neighbour->state != FER_NEIGHBOUR_STATIC)
				start_asking(neighbour, FIRST_INTERVAL, true);
}

void neighbours_fini(struct net *net)
{
	timer_stop(&net->questioner);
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

	free_lingering(net);
	for (unsigned int i = 0; i < NEIGHBOUR_BUCKETS; i++) {
		LIST_FOREACH(neighbour, &net->buckets[i], entry) {
			if (count++ >= max)
				continue;
			describe(neighbours, &neighbour->station, neighbour->state);
			read_mac(neighbour, neighbours++->mac);
		}
	}
	for (const struct neighbour_cache_entry *seen = net->cache;
	     seen < net->cache + CACHE_ENTRIES; seen++) {
		if (seen->expires <= net->ctx->now || rte_is_zero_ether_addr(&seen->mac) ||
		    count++ >= max)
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
	stop_asking(neighbour);
	neighbour->state = FER_NEIGHBOUR_STATIC;
	neighbour->hop.word = hop_word(&mac);
	return 0;
}

int net_remove_neighbour(struct net *net, const struct fer_ip *ip, uint16_t vlan)
{
	const struct station station = {*ip, vlan};
	struct neighbour *neighbour = find_neighbour(net, &station);
	struct neighbour_cache_entry *seen = find_cached(net, &station);

	if (seen && !rte_is_zero_ether_addr(&seen->mac)) {
		seen->expires = 0;
	} else if (!neighbour) {
		return refuse(ENOENT, "%s is not a neighbour on VLAN %u", IP_TEXT(ip), vlan);
	} else if (in_use(neighbour)) {
		neighbour->hop.word = 0;
		start_asking(neighbour, FIRST_INTERVAL, true);
		free_if_unused(neighbour);
	} else {
		free_neighbour(neighbour);
	}
	return 0;
}
