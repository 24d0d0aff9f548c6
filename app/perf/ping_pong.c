/* SPDX-License-Identifier: BSD-3-Clause */
/* write-lat and send-lat: the target answers each message with another of the same kind. */
#include "side.h"

struct ping_pong {
	struct fer_send_wr wr;
	struct fer_sge sge;
	uint64_t sent_at;
	uint64_t awaited; /* offset of the last byte of the next WRITE to arrive */
	uint32_t next_lane;
};

static int write_start(struct side *side)
{
	struct ping_pong *game = side->state = allocate(1, sizeof(*game));

	side_build_request(side, &game->wr, &game->sge);
	game->awaited = side->plan.size - 1;
	return 0;
}

static int send_start(struct side *side)
{
	return write_start(side) != 0 ? -1 : receives_start(side);
}

/* Spins on a WRITE's last byte, which lands last, and spoils it again for the next lap. */
static int await_write(struct side *side, struct ping_pong *game)
{
	uint8_t *last = &side->sink.bytes[game->awaited];
	uint8_t expected = side->source.bytes[game->awaited];
	struct fer_wc wcs[REAP_BURST];

	if (__atomic_load_n(last, __ATOMIC_ACQUIRE) != expected)
		return side_reap(side, wcs); /* only failures complete */
	*last = ~expected;
	game->awaited += side->plan.size;
	if (game->awaited >= side->span)
		game->awaited -= side->span;
	side->completed++;
	return 1;
}

static int await(struct side *side, uint64_t now)
{
	return side->receives != NULL ? receives_reap(side, now) : await_write(side, side->state);
}

static int hit(struct side *side, struct ping_pong *game)
{
	struct lane *lane = &side->lanes[game->next_lane];
	int taken;

	game->sge.addr = (uintptr_t)side->source.bytes + lane->send_at;
	game->wr.remote.addr = side->remote.addr + lane->send_at;
	taken = fer_post_send(lane->qp, &game->wr, 1);
	if (unlikely(taken <= 0))
		return taken < 0 ? cannot("post a request") : 0;
	lane->send_at = side_next_turn(side, lane->send_at);
	lane->completed = ++lane->posted;
	side->posted++;
	if (++game->next_lane == side->plan.qps)
		game->next_lane = 0;
	return 0;
}

static int ping(struct side *side, uint64_t now)
{
	struct ping_pong *game = side->state;
	int arrived = await(side, now);

	if (arrived > 0)
		histogram_add(side->latency, now - game->sent_at);
	if (arrived < 0 || side->posted > side->completed || side->posted >= side->limit)
		return arrived;
	game->sent_at = now;
	return hit(side, game) != 0 ? -1 : arrived;
}

static int pong(struct side *side, uint64_t now)
{
	int arrived = await(side, now);

	if (arrived < 0 || side->posted == side->completed)
		return arrived;
	return hit(side, side->state) != 0 ? -1 : arrived;
}

static bool write_verify(struct side *side, const struct tally *tally)
{
	uint64_t length = RTE_MIN(side->completed * side->plan.size, side->span);

	for (uint64_t last = side->plan.size - 1; last < length; last += side->plan.size)
		side->sink.bytes[last] ^= 0xff;
	return side->completed == tally->messages && side_verify(side, tally);
}

const struct workload write_lat = {
	.name = "write-lat",
	.summary = "the round trip of a WRITE that is answered by a WRITE",
	.op = FER_OP_WRITE,
	.size = 64,
	.latency = true,
	.initiator = {write_start, ping, write_verify, .source = true, .sink = true},
	.target = {write_start, pong, write_verify, .source = true, .sink = true},
};

const struct workload send_lat = {
	.name = "send-lat",
	.summary = "the round trip of a SEND that is answered by a SEND",
	.op = FER_OP_SEND,
	.size = 64,
	.latency = true,
	.initiator = {send_start, ping, receives_verify, .source = true, .sink = true},
	.target = {send_start, pong, receives_verify, .source = true, .sink = true},
};
