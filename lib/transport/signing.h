/* SPDX-License-Identifier: BSD-3-Clause */
/* What a QP does about signature keys: whole blocks, and what follows from a bad one. */
#ifndef FERRULE_TRANSPORT_SIGNING_H
#define FERRULE_TRANSPORT_SIGNING_H

#include "transport/requester.h"

struct refusal;

/* A READ that the peer asks for in pieces, as read_pieces.h describes. Offsets are in its key. */
struct peer_pieces {
	uint32_t key;
	uint32_t psn; /* Of the next piece. */
	uint32_t next;
	uint32_t end; /* 0 if there is no such READ. */
	bool begun;
};

/* The completion for a peer's request that had a bad block. */
struct peer_report {
	struct bad_block bad;
	uint64_t id;
	uint8_t op;
};

/* Those that wait for room in the CQ. Meanwhile, no request that could add to them is accepted. */
struct peer_reports {
	struct cq_waiter waiter;
	struct fer_qp *qp;
	uint32_t first, end;
	struct peer_report list[MAX_READS + 1];
};

/* Only a QP that was created for signature keys has this, at the end of its send area. */
struct signing {
	struct block_check response; /* Of the READ whose responses are coming. */
	struct block_check message;  /* Of the SEND or WRITE that is coming. */
	struct bad_block held;	     /* For the completion that waits for room in the CQ. */
	struct peer_pieces pieces;
	uint32_t verified;     /* Bytes of the next new request. */
	uint32_t reported_psn; /* The first of the latest READ in which we found a bad block. */
	bool has_reported;
	bool writing;	   /* `message` is a WRITE's, */
	uint64_t write_id; /* under the key that this request mapped. */
	struct peer_reports reports;
};

static inline size_t signing_offset(const struct fer_qp *qp)
{
	return sizeof(struct qp_rare) +
	       (qp->rq ? sizeof(struct receiver) + qp->rq->ring.stride : 0);
}

static inline struct signing *qp_signing(const struct fer_qp *qp)
{
	return RTE_PTR_ADD(qp->rare, signing_offset(qp));
}

/* For memory that the responder reads or writes, or that the requester reads. */
static __rte_always_inline void qp_cursor_init(const struct fer_qp *qp, struct cursor *cursor)
{
	cursor_init(cursor);
	if (unlikely(qp->signs))
		cursor->check = &qp_signing(qp)->message;
}

/* signing_requester.c */

/*
 * Comes before a new request begins. It may have the request wait, fail the QP for it, or turn it
 * into an OP_UNSENT.
 */
enum step signing_admit(struct fer_qp *qp, struct send_wqe *wqe);

/* Runs a FER_OP_SIG_REG. */
enum cause signing_map(struct fer_qp *qp, const struct send_wqe *wqe, struct fault *fault);

/* Whether it is a signature key that no unfinished request has among its SGEs. */
bool signing_key_is_idle(const struct fer_qp *qp, uint32_t key);

/* For a READ with WQE_CHECKS_BLOCKS, once its last response is placed. */
void signing_end_read(struct fer_qp *qp, struct send_wqe *wqe);

/* signing_responder.c. A cursor is open for the packet. */

/* Before the first packet of any SEND or WRITE. */
bool signing_admit_message(struct fer_qp *qp, struct refusal *refusal);

/* For the first packet of a WRITE under a signature key. `access` is for all of it. */
bool signing_admit_write(struct fer_qp *qp, const struct cursor *cursor, struct fault access,
			 struct refusal *refusal);

/* After the last packet of a WRITE that takes no receive. */
void signing_end_write(struct fer_qp *qp);

bool signing_admit_send(const struct cursor *cursor, uint16_t flags, uint32_t length,
			struct refusal *refusal);

/* As end_receive(), with the status of any bad block of the message. */
void signing_end_receive(struct fer_qp *qp, const struct recv_wqe *wqe, struct outcome outcome);

bool signing_admit_read(struct fer_qp *qp, const struct cursor *cursor, struct fault access,
			struct refusal *refusal);

/* Before `length` bytes of a READ leave for the first time. */
void signing_verify_reply(struct fer_qp *qp, const struct cursor *cursor, const struct reply *reply,
			  uint32_t length);

/* Drops the reports that wait. */
void signing_discard(struct fer_qp *qp);

#endif
