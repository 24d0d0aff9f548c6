/* SPDX-License-Identifier: BSD-3-Clause */
/* Uses a key of `b` in each possible way, and checks every trace that the attempt leaves. */
#include <stdio.h>

#include "pair.h"

#define ADDEND UINT64_C(0x0102030405060708)

static const uint8_t zeros[PAGE];

/* The span's bytes at `offset`; `run` is cut to how many of them are adjacent. */
static uint8_t *locate(const struct span *span, size_t offset, size_t *run)
{
	const size_t paged = span->offset + offset;

	*run = RTE_MIN(*run, PAGE - paged % PAGE);
	if (span->pages)
		return (uint8_t *)span->pages[paged / PAGE] + paged % PAGE;
	return span->bytes ? span->bytes + offset : NULL;
}

static void check_moved(const struct span *span, bool outwards)
{
	for (size_t done = 0, run; done < span->length; done += run) {
		run = span->length - done;

		const uint8_t *bytes = locate(span, done, &run);

		if (outwards)
			check_bytes(a.mem + done, bytes ? bytes : zeros, run);
		else if (bytes)
			check_bytes(bytes, a.mem + done, run);
	}
}

/* Both ends' words have changed: the target by the addend, and the result to the old value. */
static void check_atomic(const uint8_t *target, const uint8_t *result, uint64_t before)
{
	const uint64_t after = before + ADDEND;

	check_bytes(target, &after, 8);
	if (result)
		check_bytes(result, &before, 8);
}

static void start(enum use use, const struct span *span)
{
	const struct fer_sge own = {span->addr, span->length, span->key};
	const struct fer_sge others = {VA(a.mem), span->length, a.key};
	const struct fer_remote at_a = {VA(a.mem), a.key, .compare_add = ADDEND};
	const struct fer_remote at_b = {span->addr, span->key, .compare_add = ADDEND};
	const enum fer_op op = use & (SOURCE | PEER_WRITE)     ? FER_OP_WRITE
			       : use & (READ_INTO | PEER_READ) ? FER_OP_READ
							       : FER_OP_FETCH_ADD;

	if (use == RECEIVE_INTO) {
		RECEIVE(b.qp, SGES(own));
		POST(a.qp, .op = FER_OP_SEND, SGES(others));
	} else if (use & (PEER | PEER_ATOMIC)) {
		POST(a.qp, .op = op, SGES(others), .remote = at_b);
	} else {
		POST(b.qp, .op = op, SGES(own), .remote = at_a);
	}
}

/* Exactly one key counter moved, and the reason names it and the key. */
static struct fer_qp_failure key_failure(uint32_t key)
{
	const struct fer_qp_failure failure = check_failed(&b, qp_why(b.qp).cause);
	char hex[16];

	for (uint32_t other = FER_COUNTER_KEY_UNKNOWN; other <= FER_COUNTER_BAD_PAGE_LIST; other++)
		assert_int_equal(counted(&b, other), other == failure.cause);
	if (key != FER_KEY_INVALID) {
		assert_int_equal(failure.key, key);
		snprintf(hex, sizeof(hex), "%x", key);
		check_contains(failure.text, hex);
	}
	return failure;
}

static void check_nak(uint32_t syndrome, enum fer_counter sent_counter, uint32_t events)
{
	assert_int_equal(sent_count(&b), 1);
	check_reply(&b, syndrome, sent(&a, 0)->psn);
	assert_int_equal(counted(&b, sent_counter), 1);
	check_failed(&a, sent_counter + 1);
	assert_ptr_equal(check_events(&b, events).qp, b.qp);
}

static uint32_t check_refusal(enum use use, const struct span *span, enum fer_status status)
{
	const struct fer_qp_failure failure = key_failure(span->key);
	const uint32_t last_wqe = b.qp_opts.wq ? EVENT(QP_LAST_WQE) : 0;

	assert_int_equal(failure.addr, span->addr);
	if (use == RECEIVE_INTO) {
		assert_int_equal(status, FER_STATUS_REMOTE_OPERATION_ERROR);
		assert_int_equal(failure.status, FER_STATUS_LOCAL_PROTECTION_ERROR);
		completion(b.cq, FER_STATUS_LOCAL_PROTECTION_ERROR);
		check_nak(AETH_OPERATION, FER_COUNTER_NAK_OPERATION_SENT,
			  EVENT(QP_FATAL) | last_wqe);
	} else if (use & (PEER | PEER_ATOMIC)) {
		assert_int_equal(status, FER_STATUS_REMOTE_ACCESS_ERROR);
		assert_int_equal(failure.status, status);
		assert_int_equal(failure.length, span->length);
		check_nak(AETH_ACCESS, FER_COUNTER_NAK_ACCESS_SENT,
			  EVENT(QP_ACCESS_ERROR) | last_wqe);
	} else {
		assert_int_equal(status, FER_STATUS_LOCAL_PROTECTION_ERROR);
		assert_int_equal(failure.length, span->length);
		assert_int_equal(wire.count, 0);
	}
	check_memory();
	reconnect();
	return failure.cause;
}

uint32_t try_use(enum use use, struct span span)
{
	const bool a_asks = use & (RECEIVE_INTO | PEER | PEER_ATOMIC);
	size_t run = 8;
	uint64_t before = 0;

	check_memory();
	scramble();
	mark();

	const uint8_t *word = use & (ATOMIC_INTO | PEER_ATOMIC) ? locate(&span, 0, &run) : NULL;

	if (use == ATOMIC_INTO || word)
		memcpy(&before, use == ATOMIC_INTO ? a.mem : word, 8);
	start(use, &span);

	const struct fer_wc wc = next_completion(a_asks ? a.cq : b.cq);

	if (wc.status != FER_STATUS_SUCCESS)
		return check_refusal(use, &span, wc.status);
	if (use == RECEIVE_INTO)
		assert_int_equal(success(b.cq).length, span.length);
	if (use == ATOMIC_INTO)
		check_atomic(a.mem, word, before);
	else if (use == PEER_ATOMIC && word)
		check_atomic(word, a.mem, before);
	else
		check_moved(&span, use & (SOURCE | PEER_READ));
	check_memory();
	return 0;
}

static uint32_t try_key_request(struct fer_send_wr wr, enum fer_status failure)
{
	mark();
	assert_int_equal(fer_post_send(b.qp, &wr, 1), 1);

	const struct fer_wc wc = next_completion(b.cq);

	assert_int_equal(wc.op, wr.op);
	assert_int_equal(wire.count, 0);
	if (wc.status == FER_STATUS_SUCCESS)
		return 0;
	assert_int_equal(wc.status, failure);

	const uint32_t cause = key_failure(FER_KEY_INVALID).cause;

	reconnect();
	return cause;
}

uint32_t try_fast_reg(struct fer_fast_reg mapping)
{
	return try_key_request((struct fer_send_wr){.op = FER_OP_FAST_REG, .fast_reg = mapping},
			       FER_STATUS_LOCAL_OPERATION_ERROR);
}

uint32_t try_bind(struct fer_bind binding)
{
	return try_key_request((struct fer_send_wr){.op = FER_OP_BIND, .bind = binding},
			       FER_STATUS_BIND_ERROR);
}

uint32_t try_invalidate(uint32_t key)
{
	return try_key_request((struct fer_send_wr){.op = FER_OP_LOCAL_INV, .invalidate_key = key},
			       FER_STATUS_LOCAL_OPERATION_ERROR);
}

uint32_t try_send_invalidate(uint32_t key)
{
	mark();
	RECEIVE(b.qp, .id = 1);
	POST(a.qp, .op = FER_OP_SEND_INV, .invalidate_key = key);

	const struct fer_wc sender = next_completion(a.cq);
	const struct fer_wc receiver = next_completion(b.cq);

	if (sender.status == FER_STATUS_SUCCESS) {
		assert_int_equal(receiver.status, FER_STATUS_SUCCESS);
		assert_int_equal(receiver.flags, FER_WC_INVALIDATED);
		assert_int_equal(receiver.invalidated_key, key);
		return 0;
	}

	const uint32_t cause = key_failure(key).cause;

	assert_int_equal(sender.status, FER_STATUS_REMOTE_ACCESS_ERROR);
	assert_int_not_equal(receiver.status, FER_STATUS_SUCCESS);
	check_nak(AETH_ACCESS, FER_COUNTER_NAK_ACCESS_SENT, EVENT(QP_ACCESS_ERROR));
	reconnect();
	return cause;
}

void check_uses(uint32_t uses, struct span span, uint32_t cause, const char *file, int line)
{
	if (cause) {
		span.bytes = NULL;
		span.pages = NULL;
	}
	for (; uses; uses &= uses - 1) {
		const uint32_t outcome = try_use(uses & -uses, span);

		if (outcome == cause)
			continue;
		print_error("use %#x gave %s, not %s\n", uses & -uses,
			    outcome ? fer_counter_name(outcome) : "success",
			    cause ? fer_counter_name(cause) : "success");
		_fail(file, line);
	}
}

static struct span part(struct span span, int64_t offset, uint32_t length)
{
	span.addr += offset;
	span.length = length;
	span.offset += offset;
	if (span.bytes)
		span.bytes += offset;
	return span;
}

void check_bounds(uint32_t uses, struct span span)
{
	ALLOWED(uses, span);
	ALLOWED(uses, part(span, 0, 1));
	ALLOWED(uses, part(span, span.length - 1, 1));
	DENIED(uses, part(span, -1, 1), KEY_RANGE);
	DENIED(uses, part(span, -1, span.length), KEY_RANGE);
	DENIED(uses, part(span, span.length, 1), KEY_RANGE);
	DENIED(uses, part(span, 1, span.length), KEY_RANGE);
	DENIED(uses, part(span, 0, span.length + 1), KEY_RANGE);
}
