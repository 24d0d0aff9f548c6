/* SPDX-License-Identifier: BSD-3-Clause */
/* The receiving side of RC and UC. */
#ifndef FERRULE_TRANSPORT_RESPONDER_H
#define FERRULE_TRANSPORT_RESPONDER_H

#include "transport/scheduler.h"
#include "transport/signing.h"
#include "wire/train.h"

/* Why a packet was not executed. */
struct refusal {
	uint8_t syndrome; /* That RC answers with. SYNDROME_RNR lacks its delay. */
	enum cause cause;
	struct fault fault;
};

/* These two return false, for the check that calls them. The first leaves the fault as it is. */
static inline bool refuse_packet(struct refusal *refusal, uint8_t syndrome, enum cause cause)
{
	refusal->syndrome = syndrome;
	refusal->cause = cause;
	return false;
}

static inline bool refuse_range(struct refusal *refusal, uint8_t syndrome, enum cause cause,
				struct fault fault)
{
	refusal->fault = fault;
	return refuse_packet(refusal, syndrome, cause);
}

/* The QP's own right to an operation. Without it, the opcode counts as unsupported. */
static __rte_always_inline bool check_qp_right(const struct fer_qp *qp, struct fault access,
					       struct refusal *refusal)
{
	return likely(qp->access & access.need) ||
	       refuse_range(refusal, NAK_INVALID, CAUSE_QP_RIGHTS, access);
}

/* The rkey's right to a range. */
static __rte_always_inline bool open_remote(const struct fer_qp *qp, struct fault access,
					    struct cursor *cursor, struct refusal *refusal)
{
	const enum cause cause = cursor_open_range(
		cursor,
		(struct key_range){qp->pd, qp->incarnation, access.addr, access.length, access.key},
		access.need, &refusal->fault);

	return likely(!cause) || refuse_packet(refusal, NAK_ACCESS, cause);
}

static inline bool responder_has_replies(const struct fer_qp *qp)
{
	return qp->responder.serving != qp->responder.accepted;
}

/* responder.c */

/* For a packet that is not the next in sequence. Returns true if UC takes it all the same. */
bool responder_resequence(struct fer_qp *qp, const struct packet *packet);

void responder_count_duplicate(struct fer_qp *qp, const struct packet *packet);

/* For the expected PSN. RC answers with a NAK, after which all but RNR fail the QP. */
void responder_refuse(struct fer_qp *qp, const struct refusal *refusal);

/* What UC, UD and raw QPs do in place of a NAK. */
void responder_drop(struct fer_qp *qp, const struct refusal *refusal);

/* Sends the ACK, NAK and CNP that are pending. The outbox has room for them. */
void responder_send_ack(struct fer_qp *qp);

/* Sends a NAK at once. */
void responder_send_nak(struct fer_qp *qp, uint8_t syndrome, uint32_t psn);

/*
 * Follows the execution of SEND or WRITE packets on RC. `ended`: the last completed its message. If
 * `message` told that, one load would fetch it with `syndrome`, and wait for the payload's stores.
 */
static inline void responder_acknowledge(struct fer_qp *qp, bool asked, bool ended)
{
	struct responder *resp = &qp->responder;

	resp->nak_sent = false;
	resp->reply_psns = 0;
	/* A NAK that has not left yet is out of date. */
	if (asked || resp->syndrome > SYNDROME_ACK) {
		resp->syndrome = SYNDROME_ACK;
		qp_queue_ack(qp);
	} else if (!resp->syndrome && ended) {
		resp->syndrome = SYNDROME_ACK;
		qp_delay_ack(qp);
	}
}

/* Checks and executes a packet that is in sequence, and steps over its PSNs; or returns false. */
typedef bool execute_fn(struct fer_qp *qp, const struct packet *packet, struct cursor *cursor,
			struct refusal *refusal);

/*
 * What every class of request has in common: the checks of PSN and opcode sequence before
 * `execute`, and the answer after it. `flags` are the train's, as a constant where that pays.
 * Returns how many packets it has dealt with.
 */
static __rte_always_inline unsigned int responder_run(struct fer_qp *qp, const struct train *train,
						      uint16_t flags, execute_fn *execute)
{
	struct responder *resp = &qp->responder;
	const uint8_t message = flags & (IS_SEND | IS_WRITE);
	/* Only and Middle packets may follow their like. */
	const bool repeats = !(flags & IS_FIRST) == !(flags & IS_LAST);
	struct packet packet = train->first;
	struct refusal refusal;
	struct cursor cursor;
	bool asked = false, executed;
	unsigned int i = 0;

	if (unlikely(psn_distance(packet_psn(&packet), resp->psn) || resp->refusing ||
		     resp->message != (flags & IS_FIRST ? 0 : message)) &&
	    !responder_resequence(qp, &train->first))
		return 1;
	packet.flags = flags;
	qp_cursor_init(qp, &cursor);
	do {
		executed = execute(qp, &packet, &cursor, &refusal);
		if (unlikely(!executed))
			break;
		asked |= bth_ack_request(packet.bth);
	} while (train_next(train, &i, &packet) && repeats &&
		 psn_distance(packet_psn(&packet), resp->psn) == 0);
	if (likely(i)) {
		resp->message = flags & IS_LAST ? 0 : message;
		resp->msn += flags & IS_LAST ? i : 0;
		if (!message) {
			/* A response acknowledges all before it. */
			resp->syndrome = 0;
			resp->nak_sent = false;
			qp_schedule(qp);
		} else if (likely(qp->type == FER_QP_RC)) {
			responder_acknowledge(qp, asked, flags & IS_LAST);
		}
	}
	if (likely(executed))
		return i;
	responder_refuse(qp, &refusal);
	return i + 1;
}

/* message.c */

unsigned int receive_sends(struct fer_qp *qp, const struct train *train);
unsigned int receive_writes(struct fer_qp *qp, const struct train *train);

/* Opens a receive for bytes from `offset`. At first that checks all of its keys. */
static __rte_always_inline bool open_receive(const struct fer_wq *wq, const struct recv_wqe *wqe,
					     uint32_t offset, uint32_t length,
					     struct cursor *cursor, struct refusal *refusal)
{
	if (unlikely(length > wqe->length - offset))
		return refuse_range(refusal, NAK_INVALID, CAUSE_RECV_TOO_SHORT,
				    (struct fault){.length = wqe->length});

	const enum cause cause = offset ? cursor_open_part(cursor, wq_sgl(wq, wqe), offset, length,
							   ACCESS_LOCAL_WRITE, &refusal->fault)
					: cursor_open_list(cursor, wq_sgl(wq, wqe), length,
							   ACCESS_LOCAL_WRITE, &refusal->fault);

	return likely(!cause) || refuse_packet(refusal, NAK_OPERATION, cause);
}

/* On UC and UD a message that is too long is a class D fault: dropped, with its receive kept. */
static inline bool refusal_ends_receive(const struct fer_qp *qp, const struct refusal *refusal)
{
	return refusal->cause != CAUSE_RECV_TOO_SHORT || qp->type == FER_QP_RC ||
	       qp->type == FER_QP_RAW;
}

/* The completion of a receive that open_receive() refused. */
static inline struct outcome refused_receive(const struct refusal *refusal)
{
	return (struct outcome){.op = FER_OP_RECV,
				.status = refusal->syndrome == NAK_OPERATION
						  ? FER_STATUS_LOCAL_PROTECTION_ERROR
						  : FER_STATUS_LOCAL_LENGTH_ERROR};
}

/* reply.c */

/* READ requests and atomics. */
unsigned int receive_fetches(struct fer_qp *qp, const struct train *train);

/* Answers a duplicate again. */
void reply_repeat(struct fer_qp *qp, const struct packet *packet, uint32_t psn);

/*
 * Sends responses from the start of `ask` once more, and takes them off it. Returns how much of
 * `budget` that took, which is at least 1.
 */
unsigned int reply_send_again(struct fer_qp *qp, struct psn_range *ask, unsigned int budget);

/* Every response before this PSN has been sent. */
uint32_t reply_answered_psn(const struct fer_qp *qp);

/* Builds up to `budget` responses. Returns whether it would go on if it could. */
bool reply_send(struct fer_qp *qp, unsigned int budget);

#endif
