/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sending solicitations, which here means ARP requests and Neighbor Solicitations, under one rate
 * limit for the device. Switches that inspect ARP shut a port that sends more than 15 requests in a
 * second.
 */
#include "net/tables.h"

/* The average spacing of resends. Priority n may also send a burst of n more. */
#define RESEND_SPACING (250 * MILLISECONDS)
#define MIN_PROBE_SPACING (50 * MILLISECONDS)
/* Each priority is served at least this often, so that higher ones cannot starve it. */
#define LONGEST_WAIT (2 * SECONDS)

/*
 * A token bucket kept as a time: each resend moves `limit_time` on by RESEND_SPACING. Returns 0 and
 * counts the solicitation, or else returns the time from which it may be sent.
 */
static uint64_t rate_limit(struct net *net, uint64_t now, enum solicit_priority priority)
{
	const uint64_t burst = priority * RESEND_SPACING;
	uint64_t limit_time = net->limit_time;

	if (priority == SOLICIT_FIRST)
		return 0;
	do {
		if (limit_time > now + burst)
			return limit_time - burst;
	} while (!atomic_compare_exchange_weak(&net->limit_time, &limit_time,
					       RTE_MAX(limit_time, now) + RESEND_SPACING));
	return 0;
}

static void send_solicitation(struct neighbour *neighbour, struct outbox *out)
{
	const struct own_address *own = solicit_source(neighbour->net, &neighbour->addr);
	const struct fer_ip *ip = &neighbour->addr.ip;

	if (own)
		(fer_ip_is_v4(ip) ? arp_request : nd_solicit)(neighbour->net, out, &own->config,
							      ip);
}

/* The reply updates our entry, and the solicitation updates the neighbour's entry for us. */
void net_route_doubt(const struct route *route, struct poll_ctx *ctx)
{
	if (!route->hop || route->lane == LANE_LOCAL || !ctx->out.room)
		return;

	struct neighbour *neighbour = container_of(route->hop, struct neighbour, hop);

	if (!(route->hop->word & HOP_KNOWN) || neighbour->state == FER_NEIGHBOUR_STATIC ||
	    ctx->now < neighbour->next_probe_at ||
	    rate_limit(neighbour->net, ctx->now, SOLICIT_INCOMPLETE))
		return;
	neighbour->next_probe_at = ctx->now + MIN_PROBE_SPACING;
	send_solicitation(neighbour, &ctx->out);
}

/* The head of the `allowed` queue, unless a lower priority has waited for LONGEST_WAIT. */
static struct neighbour *next_to_solicit(struct net *net, enum solicit_priority allowed)
{
	const uint64_t now = net->ctx->now;
	enum solicit_priority priority = allowed == SOLICIT_FIRST ? allowed : SOLICIT_PROBE;

	while (priority < allowed &&
	       (TAILQ_EMPTY(&net->solicit_queues[priority]) || now < net->serve_by[priority]))
		priority++;
	net->serve_by[priority] = now + LONGEST_WAIT;
	return TAILQ_FIRST(&net->solicit_queues[priority]);
}

static void send_queued(struct timer *timer)
{
	struct net *net = container_of(timer, struct net, solicit_timer);
	struct poll_ctx *ctx = net->ctx;

	for (unsigned int priority = SOLICIT_PRIORITIES; priority--;) {
		while (!TAILQ_EMPTY(&net->solicit_queues[priority])) {
			const uint64_t later = ctx->out.room ? rate_limit(net, ctx->now, priority)
							     : ctx->now + NO_ROOM_DELAY;

			if (later) {
				timer_start(&ctx->timers, timer, later);
				return;
			}

			struct neighbour *neighbour = next_to_solicit(net, priority);

			solicit_cancel(neighbour);
			neighbour->counted_in_limit = neighbour->priority == SOLICIT_INCOMPLETE ||
						      neighbour->priority == SOLICIT_FAILED;
			send_solicitation(neighbour, &ctx->out);
			neighbour_solicited(neighbour);
		}
	}
	timer_stop(timer);
}

void solicit_cancel(struct neighbour *neighbour)
{
	if (neighbour->solicit_queued)
		TAILQ_REMOVE(&neighbour->net->solicit_queues[neighbour->priority], neighbour,
			     solicit_entry);
	neighbour->solicit_queued = false;
}

/*
 * A resend that resolves its neighbour is taken off the rate limit. Otherwise, after an outage, QPs
 * would exhaust their retries while their solicitations were queued.
 */
void solicit_answered(struct neighbour *neighbour)
{
	struct net *net = neighbour->net;

	solicit_cancel(neighbour);
	if (!neighbour->counted_in_limit)
		return;
	neighbour->counted_in_limit = false;
	net->limit_time -= RESEND_SPACING;
	timer_start(&net->ctx->timers, &net->solicit_timer, net->ctx->now);
}

void solicit_queue(struct neighbour *neighbour, enum solicit_priority priority)
{
	if (neighbour->solicit_queued && neighbour->priority == priority)
		return;
	solicit_cancel(neighbour);
	neighbour->solicit_queued = true;
	neighbour->priority = priority;
	TAILQ_INSERT_TAIL(&neighbour->net->solicit_queues[priority], neighbour, solicit_entry);
	send_queued(&neighbour->net->solicit_timer);
}

void solicit_init(struct net *net)
{
	for (unsigned int priority = 0; priority < SOLICIT_PRIORITIES; priority++)
		TAILQ_INIT(&net->solicit_queues[priority]);
	net->solicit_timer.fire = send_queued;
}
