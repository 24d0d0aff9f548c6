/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * atomic-lat: adds 1 to each word of the target's buffer in turn. Every value that comes back is
 * checked, and so is the buffer, so an atomic that is lost or repeated shows.
 */
#include <err.h>
#include <inttypes.h>

#include "pattern.h"
#include "side.h"

struct adder {
	struct fer_send_wr wr;
	struct fer_sge sge;
	uint64_t sent_at;
};

static uint64_t word_count(const struct side *side)
{
	return side->span / sizeof(uint64_t);
}

static bool holds(const struct side *side, uint64_t word, uint64_t additions)
{
	uint64_t expected = pattern_word(PATTERN_UNWRITTEN(side->plan.pattern), word) + additions;
	uint64_t found = ((const uint64_t *)side->sink.bytes)[word];

	if (found != expected)
		warnx("word %" PRIu64 " is %#" PRIx64 ", not %#" PRIx64, word, found, expected);
	return found == expected;
}

static int adder_start(struct side *side)
{
	struct adder *adder = side->state = allocate(1, sizeof(*adder));

	side_build_request(side, &adder->wr, &adder->sge);
	adder->wr.flags |= FER_SEND_SIGNALED;
	adder->wr.remote.compare_add = 1;
	return 0;
}

static int add_next(struct side *side, struct adder *adder)
{
	struct lane *lane = &side->lanes[side->posted % side->plan.qps];
	uint64_t word = side->posted % word_count(side);
	uint64_t *result = (uint64_t *)side->sink.bytes + word;

	*result = 0;
	adder->sge.addr = (uintptr_t)result;
	adder->wr.remote.addr = side->remote.addr + word * sizeof(*result);
	if (fer_post_send(lane->qp, &adder->wr, 1) != 1)
		return cannot("post an atomic");
	lane->completed = ++lane->posted;
	side->posted++;
	return 0;
}

static int adder_poll(struct side *side, uint64_t now)
{
	struct adder *adder = side->state;
	struct fer_wc wcs[REAP_BURST];
	int count = side_reap(side, wcs);

	if (count > 0) {
		histogram_add(side->latency, now - adder->sent_at);
		if (!holds(side, side->completed % word_count(side),
			   side->completed / word_count(side)))
			return -1;
		side->completed++;
	}
	if (count < 0 || side->posted > side->completed || side->posted >= side->limit)
		return count;
	adder->sent_at = now;
	return add_next(side, adder) != 0 ? -1 : count;
}

static bool adder_verify(struct side *side, const struct tally *tally)
{
	return tally->messages > 0 && tally->messages == side->posted;
}

static bool words_verify(struct side *side, const struct tally *tally)
{
	uint64_t laps = tally->messages / word_count(side),
		 rest = tally->messages % word_count(side);

	for (uint64_t word = 0; word < word_count(side); word++)
		if (!holds(side, word, laps + (word < rest)))
			return false;
	return true;
}

const struct workload atomic_lat = {
	.name = "atomic-lat",
	.summary = "the round trip of a fetch-and-add",
	.op = FER_OP_FETCH_ADD,
	.size = sizeof(uint64_t),
	.latency = true,
	.initiator = {adder_start, adder_poll, adder_verify, .sink = true},
	.target = {.verify = words_verify, .sink = true},
};
