/* SPDX-License-Identifier: BSD-3-Clause */
/* Random work requests, each recorded in the model as it is posted. */
#include <stdlib.h>

#include "chaos.h"

enum {
	PAGE = 512,
	INLINE_MAX = 64,
	QKEY = 0x01234567
};

/* Requests of one side that the model has, and that will be posted in one call. */
static struct {
	bool open;
	unsigned int count;
	struct fer_send_wr wrs[BURST];
	struct fer_sge sges[BURST][SGES];
} batch;

static uint32_t longest_message(const struct connection *connection)
{
	return connection->type == FER_QP_UD
		       ? connection->opts.mtu
		       : RTE_MIN(9 * connection->opts.mtu, (uint32_t)MAX_LENGTH);
}

/* Favours the lengths around multiples of the MTU. */
static uint32_t pick_length(struct world *world, const struct connection *connection)
{
	const uint32_t longest = longest_message(connection);

	if (one_in(world, 3))
		return below(world, INLINE_MAX) * !one_in(world, 8);
	if (one_in(world, 2))
		return below(world, longest + 1);

	const uint32_t length = (1 + below(world, 3)) * connection->opts.mtu + below(world, 3) - 1;

	return RTE_MIN(length, longest);
}

/* Cuts a buffer into up to SGES pieces, some of which may be empty. */
static unsigned int scatter(struct world *world, const struct buffer *buffer, struct fer_sge *sges)
{
	const unsigned int count = one_in(world, 2) ? 1 : 1 + below(world, SGES);
	uint32_t at = 0;

	for (unsigned int i = 0; i < count; i++) {
		const uint32_t left = buffer->length - at;

		sges[i] = (struct fer_sge){at, i + 1 < count ? below(world, left + 1) : left,
					   buffer->key};
		at += sges[i].length;
	}
	return count;
}

/* One place is kept for the barrier at the end. */
static bool can_post(const struct side *side)
{
	return side->qp && side->ready && side->posted < REQUESTS - 1 &&
	       side->posted - side->ended < side->connection->depth - 1;
}

static void post_batch(struct side *side, bool bulk)
{
	const int count =
		(bulk ? fer_post_send_bulk : fer_post_send)(side->qp, batch.wrs, batch.count);

	require(count == (int)batch.count, "%d of %u were posted: %s", count, batch.count,
		fer_last_error());
	for (const struct fer_send_wr *wr = batch.wrs; wr < batch.wrs + count; wr++)
		if (wr->flags & FER_SEND_INLINE)
			buffer_freeze(side->requests[wr->id].local, true);
	batch.count = 0;
}

static void submit(struct side *side, struct fer_send_wr *wr, const struct request *model)
{
	struct request *request = &side->requests[side->posted];

	wr->id = side->posted++;
	*request = *model;
	request->op = wr->op;
	request->signaled = wr->flags & FER_SEND_SIGNALED;
	if (side->connection->type == FER_QP_UD)
		wr->ud = (struct fer_datagram){side->ah, side->peer->qpn, QKEY};
	for (unsigned int i = 0; i < wr->num_sge; i++)
		batch.sges[batch.count][i] = wr->sge[i];
	wr->sge = batch.sges[batch.count];
	batch.wrs[batch.count++] = *wr;
	if (!batch.open)
		post_batch(side, false);
}

void post_barrier(struct side *side)
{
	struct fer_send_wr wr = {
		.op = side->connection->type == FER_QP_UD ? FER_OP_SEND_IMM : FER_OP_WRITE,
		.flags = FER_SEND_SIGNALED,
		.imm = side->posted,
	};

	if (side->qp && side->ready)
		submit(side, &wr, &(struct request){0});
}

static void post_message(struct world *world, struct side *side, struct fer_send_wr wr,
			 struct request request)
{
	struct fer_sge sges[SGES];

	request.pattern = dice_roll(&world->dice) + side->posted;
	request.local = buffer_create(world, request.length, request.pattern);
	buffer_register(request.local, side->node);
	wr.sge = sges;
	wr.num_sge = scatter(world, request.local, sges);
	wr.flags |= one_in(world, 3) ? 0 : FER_SEND_SIGNALED;
	if (side->connection->type == FER_QP_RC && one_in(world, 8))
		wr.flags |= FER_SEND_FENCE;
	if (wr.op != FER_OP_READ && request.length <= INLINE_MAX && one_in(world, 2)) {
		wr.flags |= FER_SEND_INLINE;
		for (unsigned int i = 0; i < wr.num_sge; i++)
			sges[i].addr += (uintptr_t)request.local->bytes;
	}
	submit(side, &wr, &request);
}

static void post_atomic(struct world *world, struct side *side, enum fer_op op)
{
	struct request request = {
		.local = buffer_create(world, 8, 0),
		.length = 8,
		.counter_before = side->counter_value,
	};

	buffer_register(request.local, side->node);

	const struct fer_sge sge = {0, 8, request.local->key};
	struct fer_send_wr wr = {
		.op = op,
		.sge = &sge,
		.num_sge = 1,
		.flags = one_in(world, 4) ? 0 : FER_SEND_SIGNALED,
		.remote.rkey = side->counter->key,
	};

	wr.remote.compare_add = dice_roll(&world->dice);
	if (op == FER_OP_FETCH_ADD) {
		side->counter_value += wr.remote.compare_add;
	} else if (!one_in(world, 4)) {
		wr.remote.compare_add = side->counter_value;
		wr.remote.swap = side->counter_value = dice_roll(&world->dice);
	}
	request.counter_after = side->counter_value;
	submit(side, &wr, &request);
}

static struct fer_send_wr map_fast_region(struct world *world, struct side *side,
					  struct grant *grant)
{
	struct buffer *buffer = grant->buffer;
	const uint32_t offset = (uintptr_t)buffer->bytes % PAGE;
	const uint32_t pages = (offset + buffer->length + PAGE - 1) / PAGE;

	OK(fer_mr_create_fast(side->node->host->pd, RTE_DIM(grant->pages), PAGE, &buffer->mr));
	for (size_t i = 0; i < pages; i++)
		grant->pages[i] = (void *)((uintptr_t)buffer->bytes - offset + i * PAGE);
	grant->rkey = fer_key_with_tag(fer_mr_rkey(buffer->mr), below(world, 256));
	return (struct fer_send_wr){
		.op = FER_OP_FAST_REG,
		.fast_reg = {grant->pages, 0, buffer->length, grant->rkey, DATA_RIGHTS, pages,
			     offset},
	};
}

static struct fer_send_wr bind_window(struct side *side, struct grant *grant)
{
	buffer_register(grant->buffer, side->node);
	OK(fer_mw_create(side->node->host->pd,
			 grant->kind == WINDOW_1 ? FER_MW_TYPE_1 : FER_MW_TYPE_2, &grant->window));
	grant->rkey = fer_mw_next_rkey(grant->window);
	return (struct fer_send_wr){
		.op = FER_OP_BIND,
		.bind = {0, grant->buffer->length, grant->rkey, grant->buffer->key,
			 FER_ACCESS_REMOTE_READ | FER_ACCESS_REMOTE_WRITE},
	};
}

/* One that is not `mapped` by a request can be used at once. */
static bool add_grant(struct world *world, struct side *side, bool mapped)
{
	if (side->connection->type == FER_QP_UD || side->grant_count == REQUESTS)
		return false;

	const uint32_t length = pick_length(world, side->connection);
	struct grant *grant = calloc(1, sizeof(*grant));

	require(grant, "out of memory");
	side->grants[side->grant_count++] = grant;
	grant->pattern = dice_roll(&world->dice) + side->grant_count;
	grant->buffer = buffer_create(world, length, grant->pattern);
	grant->kind = mapped && length && can_post(side) ? FAST + below(world, GRANT_KINDS - FAST)
							 : PLAIN;
	if (grant->kind == PLAIN) {
		buffer_register(grant->buffer, side->node);
		grant->rkey = fer_mr_rkey(grant->buffer->mr);
		return true;
	}

	struct fer_send_wr wr = grant->kind == FAST ? map_fast_region(world, side, grant)
						    : bind_window(side, grant);

	wr.flags = FER_SEND_SIGNALED;
	grant->changing = true;
	submit(side, &wr, &(struct request){.grant = grant});
	return true;
}

void offer_grant(struct world *world, struct side *side)
{
	add_grant(world, side, true);
}

static struct grant *find_grant(struct world *world, const struct side *owner,
				bool (*suits)(const struct grant *))
{
	const unsigned int start = below(world, owner->grant_count);

	for (unsigned int i = 0; i < owner->grant_count; i++) {
		struct grant *grant = owner->grants[(start + i) % owner->grant_count];

		if (!grant->changing && !grant->revoked && suits(grant))
			return grant;
	}
	return NULL;
}

static bool is_unused(const struct grant *grant)
{
	return !grant->user;
}

static bool is_in_use(const struct grant *grant)
{
	return grant->user && !grant->user->ended;
}

static bool is_spent(const struct grant *grant)
{
	return grant->user && grant->user->ended;
}

static bool can_be_invalidated(const struct grant *grant)
{
	return grant->kind == FAST || grant->kind == WINDOW_2;
}

/* A SEND follows the WRITE or READ on the same queue, so with a fence it need not wait for it. */
static bool suits_send_with_invalidate(const struct grant *grant)
{
	return grant->user && can_be_invalidated(grant);
}

static void post_access(struct world *world, struct side *side, enum fer_op op)
{
	const unsigned int count = side->peer->grant_count;
	const bool fresh = one_in(world, 2) && add_grant(world, side->peer, false);
	struct grant *grant =
		fresh ? side->peer->grants[count] : find_grant(world, side->peer, is_unused);

	if (!grant)
		return;
	grant->user = &side->requests[side->posted];
	post_message(
		world, side,
		(struct fer_send_wr){.op = op, .imm = side->posted, .remote.rkey = grant->rkey},
		(struct request){.grant = grant, .length = grant->buffer->length});
}

static void post_send(struct world *world, struct side *side, enum fer_op op)
{
	struct request request = {.length = pick_length(world, side->connection)};
	struct fer_send_wr wr = {.op = op, .imm = side->posted};

	if (op == FER_OP_SEND_INV) {
		request.grant = find_grant(world, side->peer, suits_send_with_invalidate);
		if (!request.grant)
			return;
		request.grant->changing = true;
		wr.invalidate_key = request.grant->rkey;
		wr.flags = request.grant->user->op == FER_OP_READ ? FER_SEND_FENCE : 0;
	}
	post_message(world, side, wr, request);
}

void post_transfer(struct world *world, struct side *side)
{
	/* Where messages can be lost, the immediate says which one has arrived. */
	static const enum fer_op unreliable[] = {FER_OP_SEND_IMM, FER_OP_WRITE_IMM, FER_OP_WRITE};
	const enum fer_qp_type type = side->connection->type;
	const enum fer_op op = type == FER_QP_RC
				       ? below(world, FER_OP_FETCH_ADD + 1)
				       : unreliable[below(world, type == FER_QP_UC ? 3 : 1)];

	if (!can_post(side))
		return;
	if (op == FER_OP_COMPARE_SWAP || op == FER_OP_FETCH_ADD)
		post_atomic(world, side, op);
	else if (op == FER_OP_WRITE || op == FER_OP_WRITE_IMM || op == FER_OP_READ)
		post_access(world, side, op);
	else
		post_send(world, side, op);
}

/* The same dice give requests that are alike, which the stack handles in runs. */
void post_burst(struct world *world, struct side *side)
{
	const unsigned int count = 2 + below(world, side->connection->depth == BURST ? BURST : 8);
	const bool alike = !one_in(world, 4), bulk = one_in(world, 2);
	const struct dice dice = world->dice;

	batch.open = true;
	for (unsigned int i = 0; i < count; i++) {
		if (alike)
			world->dice = dice;
		post_transfer(world, side);
	}
	batch.open = false;
	world->tally->long_posts += batch.count > BURST / 2;
	if (batch.count)
		post_batch(side, bulk);
}

void post_receives(struct world *world, struct side *side, unsigned int count)
{
	static struct fer_recv_wr wrs[BURST];
	static struct fer_sge sges[BURST][SGES];
	struct node *node = side->node;
	struct receives *receives = side->shares_wq ? &node->shared : &side->receives;
	const uint32_t length = side->shares_wq ? MAX_LENGTH : longest_message(side->connection);
	const unsigned int limit =
		RTE_MIN(receives->ended_count + side->connection->depth, RECEIVES + 0U);
	unsigned int i = 0;

	if (!side->qp)
		return;
	for (; i < count && receives->posted < limit; i++) {
		struct buffer *buffer = buffer_create(world, length + FER_GRH_SIZE, 0);

		buffer_register(buffer, node);
		wrs[i] = (struct fer_recv_wr){.id = receives->posted,
					      .sge = sges[i],
					      .num_sge = scatter(world, buffer, sges[i])};
		receives->buffers[receives->posted++] = buffer;
	}
	require((side->shares_wq ? fer_wq_post(node->wq, wrs, i)
				 : fer_post_recv(side->qp, wrs, i)) == (int)i,
		"receives were not posted: %s", fer_last_error());
}

void revoke_grant(struct world *world, struct side *side)
{
	const bool early = one_in(world, 16);
	struct grant *grant = find_grant(world, side, early ? is_in_use : is_spent);

	if (!grant)
		return;
	/* The packets of a request that failed may still be on their way. */
	if (!grant->user->succeeded)
		side->connection->doomed = side->connection->revoked = true;
	world->tally->revocations += early;
	if (can_be_invalidated(grant) && can_post(side) && !one_in(world, 3)) {
		struct fer_send_wr wr = {
			.op = FER_OP_LOCAL_INV,
			.flags = FER_SEND_SIGNALED,
			.invalidate_key = grant->rkey,
		};

		grant->changing = true;
		submit(side, &wr, &(struct request){.grant = grant});
		return;
	}
	if (grant->window)
		OK(fer_mw_destroy(grant->window));
	else
		buffer_deregister(grant->buffer);
	grant->window = NULL;
	grant_revoked(grant);
}

void revoke_local_key(struct world *world, struct side *side)
{
	if (side->posted == side->ended)
		return;

	const struct request *request =
		&side->requests[side->ended + below(world, side->posted - side->ended)];
	const bool is_source = request->op < FER_OP_READ;

	if (!request->local)
		return;
	side->connection->doomed = side->connection->revoked = true;
	world->tally->revocations++;
	buffer_deregister(request->local);
	buffer_freeze(request->local, is_source);
}
