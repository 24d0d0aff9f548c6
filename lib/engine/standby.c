/* SPDX-License-Identifier: BSD-3-Clause */
/* A thread that polls the engines which the program leaves alone. */
#include "engine/standby.h"

#include <sys/epoll.h>

/* A program that has just polled will likely poll again, and has the engine in its cache. */
#define RIGHT_OF_WAY (MICROSECONDS / 2)

/* A poll that lasts longer may have lost its CPU to us. */
#define LONG_POLL (20 * MICROSECONDS)

/* The least effort in a period for which other engines can wait their turn. */
#define ADOPTER_EFFORT 64

#define FOR_EACH_ENGINE(standby, entry)                            \
	for (struct standby_engine * (entry) = (standby)->engines; \
	     (entry) < (standby)->engines + (standby)->count; (entry)++)

static uint64_t clock_of(const struct fer_standby *standby)
{
	struct fer_link *link = standby->engines[0].engine->shared->link;

	return link->ops->now(link);
}

static uint32_t effort_of(const struct standby_engine *entry)
{
	return atomic_load_explicit(&entry->engine->attendance.effort, memory_order_relaxed);
}

static void judge(struct standby_engine *entry, uint32_t min_polls, uint64_t periods, uint64_t now)
{
	const uint32_t effort = effort_of(entry);

	/* A poll that is long, or preempted, leaves the standby nothing to do either. */
	if (effort - entry->effort_reviewed >= min_polls) {
		trust_return(&entry->trust, now, true);
		trust_earn(&entry->trust, periods);
	} else if (!trusted(&entry->trust) || !grace_inside(&entry->engine->reader)) {
		trust_lapse(&entry->trust, now);
	}
	entry->lively = effort - entry->effort_reviewed >= ADOPTER_EFFORT;
	entry->effort_reviewed = entry->effort_seen = effort;
}

/* Tells the doorbell whether a summons has to wake the standby, and heeds one that has come. */
static void heed_summons(struct standby_engine *entry)
{
	_Atomic uint8_t *attention = &entry->engine->transport.doorbell.attention;
	const uint8_t wanted = trusted(&entry->trust) ? DOORBELL_DOZING : DOORBELL_WATCHED;

	if (*attention != wanted && atomic_exchange(attention, wanted) == DOORBELL_SUMMONED) {
		trust_suspend(&entry->trust);
		*attention = DOORBELL_WATCHED;
	}
}

/* Shares one device's engines that are left alone among the others, if there are any. */
static void assign(struct standby_engine *entries, unsigned int count, uint64_t lapsed_by)
{
	unsigned int polled[MAX_ENGINES], pollers = 0, next = 0;
	uint64_t adopted[MAX_ENGINES] = {0};

	for (unsigned int i = 0; i < count; i++) {
		heed_summons(&entries[i]);
		if (trusted(&entries[i].trust) && entries[i].lively)
			polled[pollers++] = i;
	}
	for (unsigned int i = 0; i < count; i++) {
		const struct trust *trust = &entries[i].trust;
		/* The standby keeps a new one for a period, to see why it was left. */
		const bool adoptable = pollers && trust->lapsed_at <= lapsed_by;

		entries[i].covered = !trusted(trust) && !adoptable;
		if (!trusted(trust) && adoptable)
			adopted[polled[next++ % pollers]] |= RTE_BIT64(i);
	}
	for (unsigned int i = 0; i < count; i++)
		engine_adopt(entries[i].engine, adopted[i]);
}

static void assign_all(struct fer_standby *standby, uint64_t now)
{
	for (unsigned int first = 0, count; first < standby->count; first += count) {
		count = standby->engines[first].engine->shared->num_engines;
		assign(&standby->engines[first], count, now - standby->period);
	}
}

/* On a CPU that the two share, the program polls only while the standby is late. */
static void review(struct fer_standby *standby, uint64_t now)
{
	const uint64_t periods = 1 + (now - standby->review_at) / standby->period;

	FOR_EACH_ENGINE(standby, entry)
		judge(entry, standby->min_polls, periods, now);
	assign_all(standby, now);
	standby->review_at = now + standby->period;
}

/* Returns whether the engine is in use, by the program or by us. */
static bool cover(struct fer_standby *standby, struct standby_engine *entry, uint64_t now)
{
	if (now < entry->polled_at + RIGHT_OF_WAY)
		return true;

	const uint32_t effort = effort_of(entry);

	if (effort != entry->effort_seen) {
		entry->effort_seen = effort;
		entry->polled_at = now;
		trust_return(&entry->trust, now,
			     effort - entry->effort_reviewed >= standby->min_polls);
		if (trusted(&entry->trust))
			assign_all(standby, now);
		return true;
	}
	if (grace_inside(&entry->engine->reader)) {
		if (now - RTE_MAX(entry->free_at, entry->polled_at) > LONG_POLL)
			sleep_on(-1, LONG_POLL);
		return true;
	}
	entry->free_at = now;
	if (!engine_poll(entry->engine))
		return false;
	trust_help(&entry->trust, now);
	return true;
}

static void clear_summonses(const struct fer_standby *standby)
{
	struct epoll_event ready[MAX_ENGINES];
	const int count = epoll_wait(standby->epoll, ready, RTE_DIM(ready), 0);

	for (int i = 0; i < count; i++)
		engine_disarm(ready[i].data.ptr);
}

/* Until a covered engine has work; and until the next review, if the program polls at all. */
static void sleep_once(struct fer_standby *standby, uint64_t now)
{
	uint64_t time = UINT64_MAX;
	bool program_polls = false;

	FOR_EACH_ENGINE(standby, entry) {
		const uint64_t limit = entry->covered ? engine_arm(entry->engine) : UINT64_MAX;

		time = RTE_MIN(time, limit);
		program_polls |= !entry->covered || now < entry->polled_at + standby->period;
	}
	if (program_polls)
		time = RTE_MIN(time, standby->review_at - now);

	const bool woken = !standby->stopping && sleep_on(standby->epoll, time);

	FOR_EACH_ENGINE(standby, entry)
		if (entry->covered)
			engine_disarm(entry->engine);
	now = clock_of(standby);
	if (woken && program_polls) {
		clear_summonses(standby);
		assign_all(standby, now);
	}
	/* Time in which nobody polled earns no trust. */
	if (!program_polls && now > standby->review_at)
		standby->review_at = now;
}

void fer_standby_run(struct fer_standby *standby)
{
	uint64_t busy_at = clock_of(standby);

	FOR_EACH_ENGINE(standby, entry)
		entry->effort_reviewed = entry->effort_seen = effort_of(entry);
	standby->review_at = busy_at + standby->period;
	assign_all(standby, busy_at);
	while (!standby->stopping) {
		const uint64_t now = clock_of(standby);
		bool covering = false;

		if (now >= standby->review_at)
			review(standby, now);
		FOR_EACH_ENGINE(standby, entry) {
			covering |= entry->covered;
			if (entry->covered && cover(standby, entry, now))
				busy_at = now;
		}
		if (!covering || now - busy_at > standby->sleep_after)
			sleep_once(standby, now);
	}
	/* Backwards, since later engines may send through earlier ones. */
	for (unsigned int i = standby->count; i-- > 0;) {
		engine_adopt(standby->engines[i].engine, 0);
		engine_poll_last(standby->engines[i].engine);
	}
}

void fer_standby_stop(struct fer_standby *standby)
{
	standby->stopping = true;
	wakeup_raise(standby->engines[0].engine->transport.doorbell.fd);
}
