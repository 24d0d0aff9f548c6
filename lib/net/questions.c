/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sending ARP requests and neighbour solicitations, within one limit for the device. Switches that
 * inspect ARP shut a port that sends more than 15 requests in a second.
 */
#include "net/tables.h"

/* Each repeat costs this much time, and the more urgent may run further into debt. */
#define REPEAT_COST (250 * MILLISECONDS)
#define DOUBT_INTERVAL (50 * MILLISECONDS)
/* Each urgency gets a turn at least this often, however many questions are more urgent. */
#define LONGEST_WAIT (2 * SECONDS)

/* Returns 0, having charged for the question, or else the time from which it may be sent. */
static uint64_t charge(struct net *net, uint64_t now, enum urgency urgency)
{
	const uint64_t credit = urgency * REPEAT_COST;
	uint64_t paid_at = net->repeats_paid_at;

	if (urgency == URGENCY_FIRST)
		return 0;
	do {
		if (paid_at > now + credit)
			return paid_at - credit;
	} while (!atomic_compare_exchange_weak(&net->repeats_paid_at, &paid_at,
					       RTE_MAX(paid_at, now) + REPEAT_COST));
	return 0;
}

static void send_question(struct neighbour *neighbour, struct outbox *out)
{
	const struct own_address *own = address_facing(neighbour->net, &neighbour->station);
	const struct fer_ip *ip = &neighbour->station.ip;

	if (own)
		(fer_ip_is_v4(ip) ? arp_ask : nd_ask)(neighbour->net, out, &own->config, ip);
}

/* The answer corrects our entry, and the question corrects the neighbour's entry for us. */
void net_route_doubt(const struct route *route, struct poll_ctx *ctx)
{
	if (!route->hop || route->lane == LANE_LOCAL || !ctx->out.room)
		return;

	struct neighbour *neighbour = container_of(route->hop, struct neighbour, hop);

	if (!(route->hop->word & HOP_KNOWN) || neighbour->state == FER_NEIGHBOUR_STATIC ||
	    ctx->now < neighbour->next_doubt || charge(neighbour->net, ctx->now, URGENCY_NEEDED))
		return;
	neighbour->next_doubt = ctx->now + DOUBT_INTERVAL;
	send_question(neighbour, &ctx->out);
}

/* Whose question gets the turn that has been paid for at this urgency. */
static struct neighbour *take_turn(struct net *net, enum urgency paid_for)
{
	const uint64_t now = net->ctx->now;
	enum urgency urgency = paid_for == URGENCY_FIRST ? paid_for : URGENCY_RECHECK;

	while (urgency < paid_for &&
	       (TAILQ_EMPTY(&net->questions[urgency]) || now < net->turn_due[urgency]))
		urgency++;
	net->turn_due[urgency] = now + LONGEST_WAIT;
	return TAILQ_FIRST(&net->questions[urgency]);
}

static void send_questions(struct timer *timer)
{
	struct net *net = container_of(timer, struct net, questioner);
	struct poll_ctx *ctx = net->ctx;

	for (unsigned int urgency = URGENCIES; urgency--;) {
		while (!TAILQ_EMPTY(&net->questions[urgency])) {
			const uint64_t later = ctx->out.room ? charge(net, ctx->now, urgency)
							     : ctx->now + NO_ROOM_DELAY;

			if (later) {
				timer_start(&ctx->timers, timer, later);
				return;
			}

			struct neighbour *neighbour = take_turn(net, urgency);

			question_cancel(neighbour);
			neighbour->refundable = neighbour->urgency == URGENCY_NEEDED ||
						neighbour->urgency == URGENCY_FAILED;
			send_question(neighbour, &ctx->out);
			neighbour_asked(neighbour);
		}
	}
	timer_stop(timer);
}

void question_cancel(struct neighbour *neighbour)
{
	if (neighbour->has_question)
		TAILQ_REMOVE(&neighbour->net->questions[neighbour->urgency], neighbour,
			     question_entry);
	neighbour->has_question = false;
}

/*
 * A repeat that finds a host is as free as a first question. Otherwise, after an outage, hosts
 * would wait for their turns for longer than their QPs have retries.
 */
void question_answered(struct neighbour *neighbour)
{
	struct net *net = neighbour->net;

	question_cancel(neighbour);
	if (!neighbour->refundable)
		return;
	neighbour->refundable = false;
	net->repeats_paid_at -= REPEAT_COST;
	timer_start(&net->ctx->timers, &net->questioner, net->ctx->now);
}

void question_queue(struct neighbour *neighbour, enum urgency urgency)
{
	if (neighbour->has_question && neighbour->urgency == urgency)
		return;
	question_cancel(neighbour);
	neighbour->has_question = true;
	neighbour->urgency = urgency;
	TAILQ_INSERT_TAIL(&neighbour->net->questions[urgency], neighbour, question_entry);
	send_questions(&neighbour->net->questioner);
}

void questions_init(struct net *net)
{
	for (unsigned int urgency = 0; urgency < URGENCIES; urgency++)
		TAILQ_INIT(&net->questions[urgency]);
	net->questioner.fire = send_questions;
}
