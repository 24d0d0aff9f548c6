/* SPDX-License-Identifier: BSD-3-Clause */
/* The neighbour table: resolution, ageing and static entries, for both IP versions. */
#include <rte_jhash.h>

#include "base/error.h"
#include "base/options.h"
#include "net/tables.h"

/* Solicitations back off from a short interval, since a connection may be waiting. */
#define FIRST_INTERVAL (1 * MILLISECONDS)
#define RECHECK_INTERVAL (125 * MILLISECONDS)
#define LAST_INTERVAL (1 * SECONDS)
#define FAIL_AFTER (3 * SECONDS)
#define REACHABLE_FOR (30 * SECONDS)

enum {
	INTERVAL_GROWTH = 8
};

static uint32_t addr_hash(const struct net *net, const struct vlan_ip *addr)
{
	const uint8_t *bytes = addr->ip.bytes;

	return rte_jhash_3words(get_le32(bytes) ^ get_le32(bytes + 4), get_le32(bytes + 8),
				get_le32(bytes + 12), net->seed + addr->vlan);
}

static bool addr_equal(const struct vlan_ip *a, const struct vlan_ip *b)
{
	return a->vlan == b->vlan && ip_equal(&a->ip, &b->ip);
}

static struct neighbour_list *bucket_of(struct net *net, const struct vlan_ip *addr)
{
	return &net->buckets[addr_hash(net, addr) % NEIGHBOUR_BUCKETS];
}

static struct neighbour *find_neighbour(struct net *net, const struct vlan_ip *addr)
{
	struct neighbour *neighbour;

	LIST_FOREACH(neighbour, bucket_of(net, addr), entry)
		if (addr_equal(&neighbour->addr, addr))
			break;
	return neighbour;
}

static struct neighbour_cache_entry *cache_slot(struct net *net, const struct vlan_ip *addr)
{
	return &net->cache[addr_hash(net, addr) % CACHE_ENTRIES];
}

static struct neighbour_cache_entry *find_cached(struct net *net, const struct vlan_ip *addr)
{
	struct neighbour_cache_entry *cached = cache_slot(net, addr);

	return cached->expires > net->ctx->now && addr_equal(&cached->addr, addr) ? cached : NULL;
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

static void start_resend_timer(struct neighbour *neighbour)
{
	wake_at(neighbour, neighbour->net->ctx->now + neighbour->interval);
	neighbour->interval = RTE_MIN(INTERVAL_GROWTH * neighbour->interval, LAST_INTERVAL);
}

/*
 * An unresolved neighbour's timer runs even while its solicitation is queued: traffic is waiting.
 */
static void solicit(struct neighbour *neighbour, bool first)
{
	if (is_known(neighbour)) {
		solicit_queue(neighbour, SOLICIT_PROBE);
		return;
	}
	start_resend_timer(neighbour);
	solicit_queue(neighbour, first					    ? SOLICIT_FIRST
				 : neighbour->state == FER_NEIGHBOUR_FAILED ? SOLICIT_FAILED
									    : SOLICIT_INCOMPLETE);
	if (neighbour->solicit_queued && neighbour->priority == SOLICIT_INCOMPLETE)
		neighbour->hop.word = HOP_POSTPONED;
}

void neighbour_solicited(struct neighbour *neighbour)
{
	neighbour->last_solicited = neighbour->net->ctx->now;
	if (is_known(neighbour))
		start_resend_timer(neighbour);
}

/* A known MAC address stays in use while it is probed, since the peer may only be busy. */
static void start_soliciting(struct neighbour *neighbour, uint64_t interval, bool first)
{
	neighbour->since = neighbour->net->ctx->now;
	neighbour->interval = interval;
	neighbour->state = is_known(neighbour) ? FER_NEIGHBOUR_STALE : FER_NEIGHBOUR_RESOLVING;
	if (first)
		neighbour->hop.asked_at = neighbour->since;
	if (!is_known(neighbour))
		neighbour->hop.word = 0;
	timer_stop(&neighbour->timer);
	solicit(neighbour, first);
}

/*
 * FAIL_AFTER alone is not enough: a pause in polling, or the rate limit, may have kept most of the
 * solicitations from being sent.
 */
static bool resolution_failed(const struct neighbour *neighbour)
{
	const uint64_t now = neighbour->net->ctx->now;

	if (now - neighbour->since < FAIL_AFTER || neighbour->interval != LAST_INTERVAL)
		return false;
	return !hop_postponed(&neighbour->hop, now) ||
	       (neighbour->last_solicited >= neighbour->since + FAIL_AFTER - LAST_INTERVAL &&
		now >= neighbour->last_solicited + RECHECK_INTERVAL);
}

static void on_timer(struct timer *timer)
{
	struct neighbour *neighbour = container_of(timer, struct neighbour, timer);
	const bool wanted = in_use(neighbour);

	if (wanted && neighbour->state == FER_NEIGHBOUR_REACHABLE) {
		start_soliciting(neighbour, RECHECK_INTERVAL, false);
		return;
	}
	if (!wanted || resolution_failed(neighbour)) {
		if (!is_known(neighbour))
			neighbour->hop.word = HOP_FAILED;
		neighbour->state = FER_NEIGHBOUR_FAILED;
	}
	if (wanted)
		solicit(neighbour, false);
}

static void confirm(struct neighbour *neighbour, const struct rte_ether_addr *mac, uint64_t when)
{
	neighbour->hop.word = hop_word(mac);
	neighbour->state = FER_NEIGHBOUR_REACHABLE;
	neighbour->since = when;
	solicit_answered(neighbour);
	wake_at(neighbour, when + REACHABLE_FOR);
}

void neighbour_update(struct net *net, const struct vlan_ip *addr, const struct rte_ether_addr *mac,
		      enum update_rule rule)
{
	struct neighbour *neighbour = find_neighbour(net, addr);

	if (!rte_is_valid_assigned_ether_addr(mac) || !ip_is_unicast(&addr->ip) ||
	    net_is_local(net, &addr->ip, addr->vlan))
		return;
	if (!neighbour) {
		if (rule == UPDATE_OR_ADD || (rule == UPDATE_OVERRIDE && find_cached(net, addr)))
			*cache_slot(net, addr) = (struct neighbour_cache_entry){
				.addr = *addr,
				.mac = *mac,
				.expires = net->ctx->now + REACHABLE_FOR};
		return;
	}

	const uint64_t word = neighbour->hop.word;
	const bool contradicts = word & HOP_KNOWN && word != hop_word(mac);

	if (neighbour->state != FER_NEIGHBOUR_STATIC &&
	    !(contradicts && rule == UPDATE_NO_OVERRIDE))
		confirm(neighbour, mac, net->ctx->now);
}

/* A new one is in no list yet. */
static struct neighbour *find_or_create(struct net *net, const struct vlan_ip *addr)
{
	struct neighbour *neighbour = find_neighbour(net, addr);

	if (neighbour)
		return neighbour;
	neighbour = heap_alloc(&net->heap, sizeof(*neighbour), "a neighbour");
	if (!neighbour)
		return NULL;
	neighbour->net = net;
	neighbour->addr = *addr;
	neighbour->state = FER_NEIGHBOUR_FAILED;
	neighbour->timer.fire = on_timer;
	return neighbour;
}

/* Puts a new neighbour in the table, and moves any cache entry into it. */
static void list_if_new(struct neighbour *neighbour)
{
	struct neighbour_cache_entry *cached = find_cached(neighbour->net, &neighbour->addr);

	if (neighbour->entry.le_prev)
		return;
	LIST_INSERT_HEAD(bucket_of(neighbour->net, &neighbour->addr), neighbour, entry);
	if (!cached)
		return;
	if (rte_is_zero_ether_addr(&cached->mac)) {
		neighbour->hop.word = HOP_FAILED;
		neighbour->hop.asked_at = cached->asked_at;
	} else {
		confirm(neighbour, &cached->mac, cached->expires - REACHABLE_FOR);
	}
	cached->expires = 0;
}

static void stop_soliciting(struct neighbour *neighbour)
{
	timer_stop(&neighbour->timer);
	solicit_cancel(neighbour);
}

static void set_unrouted(struct neighbour *neighbour, bool is_unrouted)
{
	if (is_unrouted && !neighbour->is_unrouted)
		LIST_INSERT_HEAD(&neighbour->net->unrouted, neighbour, unrouted_entry);
	else if (!is_unrouted && neighbour->is_unrouted)
		LIST_REMOVE(neighbour, unrouted_entry);
	neighbour->is_unrouted = is_unrouted;
}

static void retire(struct neighbour *neighbour)
{
	stop_soliciting(neighbour);
	set_unrouted(neighbour, false);
	LIST_REMOVE(neighbour, entry);
	LIST_INSERT_HEAD(&neighbour->net->retired, neighbour, entry);
}

static void free_retired(struct net *net)
{
	for (struct neighbour *neighbour = LIST_FIRST(&net->retired), *next; neighbour;
	     neighbour = next) {
		next = LIST_NEXT(neighbour, entry);
		heap_free(&net->heap, neighbour, sizeof(*neighbour));
	}
	LIST_INIT(&net->retired);
}

static void run_step(struct net *net, step_fn *step, void *arg)
{
	ctx_run_step(net->ctx, step, arg);
	free_retired(net);
}

/* Failures are cached too, or each new route to a dead host would bypass the rate limit. */
static void cache_neighbour(const struct neighbour *neighbour)
{
	struct neighbour_cache_entry *cached = cache_slot(neighbour->net, &neighbour->addr);
	const uint64_t now = neighbour->net->ctx->now;

	if (neighbour->state == FER_NEIGHBOUR_REACHABLE) {
		cached->addr = neighbour->addr;
		cached->expires = neighbour->since + REACHABLE_FOR;
		read_mac(neighbour, &cached->mac);
	} else if (!is_known(neighbour) && cached->expires <= now) {
		*cached = (struct neighbour_cache_entry){.addr = neighbour->addr,
							 .expires = now + LAST_INTERVAL,
							 .asked_at = neighbour->hop.asked_at};
	}
}

static void retire_if_unused(struct neighbour *neighbour)
{
	const bool held = neighbour->routes || neighbour->state == FER_NEIGHBOUR_STATIC;

	set_unrouted(neighbour, !held);
	if (held || neighbour->hop.parked)
		return;
	cache_neighbour(neighbour);
	retire(neighbour);
}

static void retire_unrouted(struct net *net)
{
	for (struct neighbour *neighbour = LIST_FIRST(&net->unrouted), *next; neighbour;
	     neighbour = next) {
		next = LIST_NEXT(neighbour, unrouted_entry);
		retire_if_unused(neighbour);
	}
}

static void hold_step(void *arg)
{
	struct neighbour *neighbour = arg;

	list_if_new(neighbour);
	neighbour->routes++;
	if (neighbour->state == FER_NEIGHBOUR_FAILED)
		start_soliciting(neighbour, FIRST_INTERVAL, !hop_failed(&neighbour->hop));
}

struct neighbour *neighbour_hold(struct net *net, const struct vlan_ip *addr)
{
	struct neighbour *neighbour = find_or_create(net, addr);

	if (!neighbour)
		return NULL;
	if (neighbour->state == FER_NEIGHBOUR_STATIC ||
	    (neighbour->routes && neighbour->state != FER_NEIGHBOUR_FAILED))
		neighbour->routes++;
	else
		run_step(net, hold_step, neighbour);
	return neighbour;
}

static void release_step(void *arg)
{
	struct neighbour *neighbour = arg;

	neighbour->routes--;
	set_unrouted(neighbour, true);
	retire_unrouted(neighbour->net);
}

void neighbour_release(struct neighbour *neighbour)
{
	if (neighbour->state == FER_NEIGHBOUR_STATIC || neighbour->routes > 1)
		neighbour->routes--;
	else
		run_step(neighbour->net, release_step, neighbour);
}

void neighbours_recheck(struct net *net)
{
	struct neighbour *neighbour;

	memset(net->cache, 0, sizeof(net->cache));
	for (unsigned int i = 0; i < NEIGHBOUR_BUCKETS; i++)
		LIST_FOREACH(neighbour, &net->buckets[i], entry)
			if (neighbour->state != FER_NEIGHBOUR_STATIC)
				start_soliciting(neighbour, FIRST_INTERVAL, true);
}

void neighbours_fini(struct net *net)
{
	timer_stop(&net->solicit_timer);
	for (unsigned int i = 0; i < NEIGHBOUR_BUCKETS; i++)
		while (!LIST_EMPTY(&net->buckets[i]))
			retire(LIST_FIRST(&net->buckets[i]));
	free_retired(net);
}

static void describe(struct fer_neighbour *entry, const struct vlan_ip *addr, uint8_t state)
{
	*entry = (struct fer_neighbour){.ip = addr->ip, .vlan = addr->vlan, .state = state};
}

struct listing {
	struct net *net;
	struct fer_neighbour *neighbours;
	unsigned int max, count;
};

static void list_step(void *arg)
{
	struct listing *listing = arg;
	struct net *net = listing->net;
	struct fer_neighbour *neighbours = listing->neighbours;
	const unsigned int max = listing->max;
	const struct neighbour *neighbour;
	unsigned int count = 0;

	retire_unrouted(net);
	for (unsigned int i = 0; i < NEIGHBOUR_BUCKETS; i++) {
		LIST_FOREACH(neighbour, &net->buckets[i], entry) {
			if (count++ >= max)
				continue;
			describe(neighbours, &neighbour->addr, neighbour->state);
			read_mac(neighbour, neighbours++->mac);
		}
	}
	for (const struct neighbour_cache_entry *cached = net->cache;
	     cached < net->cache + CACHE_ENTRIES; cached++) {
		if (cached->expires <= net->ctx->now || rte_is_zero_ether_addr(&cached->mac) ||
		    count++ >= max)
			continue;
		describe(neighbours, &cached->addr, FER_NEIGHBOUR_REACHABLE);
		memcpy(neighbours++->mac, &cached->mac, sizeof(cached->mac));
	}
	listing->count = count;
}

unsigned int net_neighbours(struct net *net, struct fer_neighbour *neighbours, unsigned int max)
{
	struct listing listing = {.net = net, .neighbours = neighbours, .max = max};

	run_step(net, list_step, &listing);
	return listing.count;
}

struct addition {
	struct neighbour *neighbour;
	uint64_t word;
};

static void add_step(void *arg)
{
	const struct addition *addition = arg;
	struct neighbour *neighbour = addition->neighbour;

	list_if_new(neighbour);
	stop_soliciting(neighbour);
	neighbour->state = FER_NEIGHBOUR_STATIC;
	neighbour->hop.word = addition->word;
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
		find_or_create(net, &(struct vlan_ip){entry->ip, entry->vlan});

	if (!neighbour)
		return -ENOMEM;
	run_step(net, add_step, &(struct addition){neighbour, hop_word(&mac)});
	return 0;
}

struct removal {
	struct net *net;
	struct vlan_ip addr;
	bool unknown;
};

static void remove_step(void *arg)
{
	struct removal *removal = arg;
	struct neighbour *neighbour = find_neighbour(removal->net, &removal->addr);
	struct neighbour_cache_entry *cached = find_cached(removal->net, &removal->addr);

	if (cached && !rte_is_zero_ether_addr(&cached->mac)) {
		cached->expires = 0;
	} else if (!neighbour) {
		removal->unknown = true;
	} else if (in_use(neighbour)) {
		neighbour->hop.word = 0;
		start_soliciting(neighbour, FIRST_INTERVAL, true);
		retire_if_unused(neighbour);
	} else {
		retire(neighbour);
	}
}

int net_remove_neighbour(struct net *net, const struct fer_ip *ip, uint16_t vlan)
{
	struct removal removal = {.net = net, .addr = {*ip, vlan}};

	run_step(net, remove_step, &removal);
	if (removal.unknown)
		return refuse(ENOENT, "%s is not a neighbour on VLAN %u", IP_TEXT(ip), vlan);
	return 0;
}
