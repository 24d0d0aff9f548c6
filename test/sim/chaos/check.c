/* SPDX-License-Identifier: BSD-3-Clause */
/* Holds each completion against the model. */
#include "chaos.h"

static uint64_t read_word(const struct buffer *buffer)
{
	uint64_t word;

	memcpy(&word, buffer->bytes, sizeof(word));
	return word;
}

static bool is_atomic(enum fer_op op)
{
	return op == FER_OP_COMPARE_SWAP || op == FER_OP_FETCH_ADD;
}

static bool takes_receive(enum fer_op op)
{
	return op <= FER_OP_SEND_INV || op == FER_OP_WRITE_IMM;
}

void grant_revoked(struct grant *grant)
{
	grant->revoked = true;
	buffer_freeze(grant->buffer, grant->user->op == FER_OP_READ);
}

/* A connection may fail only in a way that the run has given it a reason for. */
static void check_excuse(const struct side *side, enum fer_status status)
{
	const struct connection *connection = side->connection;
	bool excused = false;

	if (status == FER_STATUS_FLUSHED || status == FER_STATUS_RETRY_EXCEEDED)
		excused = connection->fragile || connection->doomed;
	else if (status == FER_STATUS_RNR_RETRY_EXCEEDED)
		excused = connection->fragile;
	else if (status == FER_STATUS_REMOTE_ACCESS_ERROR ||
		 status == FER_STATUS_LOCAL_PROTECTION_ERROR)
		excused = connection->revoked;
	require(excused, "%s without a reason: %s The peer: %s", fer_status_name(status),
		qp_why(side->qp).text, side->peer->qp ? qp_why(side->peer->qp).text : "destroyed");
}

static void check_written(const struct request *request)
{
	require(holds_pattern(request->grant->buffer->bytes, request->length, request->pattern),
		"a WRITE's bytes are not there");
}

static void check_success(struct world *world, const struct side *side, struct request *request)
{
	const bool reliable = side->connection->type == FER_QP_RC;
	struct grant *grant = request->grant;

	request->succeeded = true;
	world->tally->succeeded[request->op]++;
	if (is_atomic(request->op)) {
		require(read_word(request->local) == request->counter_before,
			"an atomic saw a value that an earlier one did not leave");
	} else if (!grant || request->op == FER_OP_SEND_INV) {
		return; /* The receiver checks these. */
	} else if (request->op == FER_OP_READ) {
		require(holds_pattern(request->local->bytes, request->length, grant->pattern),
			"a READ brought the wrong bytes");
		buffer_freeze(grant->buffer, true);
	} else if ((request->op == FER_OP_WRITE || request->op == FER_OP_WRITE_IMM) && reliable) {
		check_written(request);
		buffer_freeze(grant->buffer, true);
	} else if (request->op == FER_OP_FAST_REG || request->op == FER_OP_BIND) {
		grant->changing = false;
	} else if (request->op == FER_OP_LOCAL_INV) {
		grant_revoked(grant);
	}
}

static void end_request(struct world *world, struct side *side, enum fer_status status)
{
	struct request *request = &side->requests[side->ended++];

	require(!side->failed || status == FER_STATUS_FLUSHED, "%s ended as %s after a failure",
		fer_op_name(request->op), fer_status_name(status));
	request->ended = true;
	if (status == FER_STATUS_SUCCESS) {
		check_success(world, side, request);
	} else {
		check_excuse(side, status);
		side->failed = true;
		world->tally->failed[status]++;
	}
	if (request->local)
		buffer_freeze(request->local, true);
}

static void on_send(struct world *world, struct side *side, const struct fer_wc *wc)
{
	require(wc->id >= side->ended && wc->id < side->posted,
		"a request ended twice or out of order");
	while (side->ended < wc->id) {
		require(!side->requests[side->ended].signaled, "a request's completion is missing");
		end_request(world, side, FER_STATUS_SUCCESS);
	}
	assert_int_equal(wc->op, side->requests[wc->id].op);
	require(wc->status || side->requests[wc->id].signaled, "an unsignalled success completed");
	end_request(world, side, wc->status);
}

/* The request that a successful receive must have come from. */
static struct request *find_origin(struct side *sender, const struct fer_wc *wc)
{
	if (sender->connection->type != FER_QP_RC) {
		require(wc->flags & FER_WC_IMM && wc->imm < sender->posted,
			"nobody sent this message");
		return &sender->requests[wc->imm];
	}
	while (sender->delivered < sender->posted)
		if (takes_receive(sender->requests[sender->delivered++].op))
			return &sender->requests[sender->delivered - 1];
	FAILED("a message arrived twice");
}

static void check_message(struct side *side, const struct fer_wc *wc, const struct buffer *buffer)
{
	const struct request *request = find_origin(side->peer, wc);
	const uint32_t header = side->connection->type == FER_QP_UD ? FER_GRH_SIZE : 0;
	const bool has_imm = request->op == FER_OP_SEND_IMM || request->op == FER_OP_WRITE_IMM;

	assert_int_equal(wc->op,
			 request->op == FER_OP_WRITE_IMM ? FER_OP_RECV_WRITE_IMM : FER_OP_RECV);
	assert_int_equal(wc->length, header + request->length);
	assert_int_equal(!!(wc->flags & FER_WC_IMM), has_imm);
	assert_int_equal(!!(wc->flags & FER_WC_INVALIDATED), request->op == FER_OP_SEND_INV);
	if (has_imm)
		assert_int_equal(wc->imm, request - side->peer->requests);
	if (request->op == FER_OP_SEND_INV) {
		assert_int_equal(wc->invalidated_key, request->grant->rkey);
		grant_revoked(request->grant);
	}
	if (request->op != FER_OP_WRITE_IMM)
		require(holds_pattern(buffer->bytes + header, request->length, request->pattern),
			"a message arrived with the wrong bytes");
	else if (!request->succeeded || side->connection->type != FER_QP_RC)
		check_written(request);
}

static struct buffer *end_receive(struct receives *receives, uint64_t id)
{
	require(id < receives->posted && !receives->ended[id], "a receive ended twice");
	receives->ended[id] = true;
	receives->ended_count++;
	buffer_freeze(receives->buffers[id], false);
	return receives->buffers[id];
}

static void on_receive(struct world *world, struct side *side, const struct fer_wc *wc)
{
	require(side->shares_wq || wc->id == side->receives.ended_count,
		"a receive ended out of order");

	const struct buffer *buffer =
		end_receive(side->shares_wq ? &side->node->shared : &side->receives, wc->id);

	if (wc->status == FER_STATUS_SUCCESS) {
		check_message(side, wc, buffer);
		world->tally->received++;
	} else {
		check_excuse(side, wc->status);
	}
}

static void on_completion(struct world *world, struct node *node, const struct fer_wc *wc)
{
	struct side *side = wc->context;

	if (wc->qpn == 0) {
		assert_int_equal(wc->status, FER_STATUS_FLUSHED);
		end_receive(&node->shared, wc->id);
		return;
	}
	require(side->qp && side->qpn == wc->qpn, "a completion names a destroyed QP");
	if (wc->op >= FER_OP_RECV)
		on_receive(world, side, wc);
	else
		on_send(world, side, wc);
}

static void on_event(const struct fer_event *event)
{
	const struct side *side = event->context;

	/* The crowd's QPs have no side. */
	if (event->type > FER_EVENT_QP_LAST_WQE || (!side && event->type == FER_EVENT_QP_LAST_WQE))
		return;
	require(side && side->qp == event->qp, "an event names a destroyed QP");
	if (event->type == FER_EVENT_QP_ACCESS_ERROR)
		check_excuse(side, FER_STATUS_REMOTE_ACCESS_ERROR);
	require(event->type != FER_EVENT_QP_INVALID_REQUEST && event->type != FER_EVENT_QP_FATAL,
		"%s: %s", fer_event_name(event->type), qp_why(side->qp).text);
}

unsigned int reap(struct world *world, struct node *node)
{
	static struct fer_event events[BURST];
	static struct fer_wc wcs[BURST];
	unsigned int total = 0;
	int count;

	for (unsigned int i = 0; i < node->engines; i++) {
		while ((count = fer_cq_poll(node->cqs[i], wcs, burst_size(world))) != 0) {
			assert_in_range(count, 1, fer_cq_depth(node->cqs[i]));
			world->tally->long_reaps += count > BURST / 2;
			for (int j = 0; j < count; j++)
				on_completion(world, node, &wcs[j]);
			total += count;
		}
	}
	while ((count = fer_dev_poll_events(node->host->dev, events, burst_size(world))) > 0) {
		world->tally->long_event_polls += count > BURST / 2;
		for (int j = 0; j < count; j++)
			on_event(&events[j]);
	}
	return total;
}

/* Those that did not succeed may have run too, but only once each, and in order. */
static void check_counter(const struct side *side)
{
	const uint64_t actual = read_word(side->counter);
	bool possible = holds_pattern(side->counter->bytes, sizeof(actual), 0);

	for (const struct request *r = side->requests; r < side->requests + side->posted; r++)
		if (is_atomic(r->op))
			possible = r->counter_after == actual || (possible && !r->succeeded);
	require(possible, "atomics did not each happen once");
}

void check_side_at_end(const struct side *side)
{
	check_counter(side);
	if (side->qp) {
		assert_int_equal(side->ended, side->posted);
		assert_int_equal(side->receives.ended_count, side->receives.posted);
	}
	if (side->connection->type == FER_QP_RC && side->peer->qp)
		for (unsigned int i = side->delivered; i < side->posted; i++)
			require(!side->requests[i].succeeded ||
					!takes_receive(side->requests[i].op),
				"a message succeeded and never arrived");
}
