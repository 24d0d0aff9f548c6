/* SPDX-License-Identifier: BSD-3-Clause */
/* The sending side of RC and UC. */
#ifndef FERRULE_TRANSPORT_REQUESTER_H
#define FERRULE_TRANSPORT_REQUESTER_H

#include "transport/qp.h"

/* A long message asks for an ACK this often, to keep the window moving. */
enum {
	ACK_INTERVAL = 8
};

enum step {
	STEP_DONE,
	STEP_BLOCKED, /* Until a response, a timer or a control call. */
	STEP_YIELD,   /* Until the next poll. */
};

static inline void write_reth(uint8_t *at, uint64_t addr, uint32_t rkey, uint32_t length)
{
	put_be64(at, addr);
	put_be32(at + 8, rkey);
	put_be32(at + 12, length);
}

static inline bool wqe_awaits_data(const struct send_wqe *wqe)
{
	return (uint8_t)(wqe->op - FER_OP_READ) <= FER_OP_FETCH_ADD - FER_OP_READ;
}

static inline bool wqe_is_local(const struct send_wqe *wqe)
{
	return wqe->op >= FER_OP_FAST_REG;
}

/* For a request that has begun and is not local. */
static inline uint32_t wqe_first_psn(const struct fer_qp *qp, const struct send_wqe *wqe)
{
	return wqe->end_psn - packets_in(wqe->length, qp->mtu_shift);
}

static inline struct sgl wqe_sgl(const struct fer_qp *qp, const struct send_wqe *wqe)
{
	return (struct sgl){qp->pd, wqe_data(wqe), wqe->num_sge};
}

/* How many of the newest packets in flight asked for no ACK. */
static inline uint32_t requester_unasked(const struct requester *req)
{
	return RTE_MIN((uint32_t)req->unasked, req->high_psn - req->acked_psn);
}

/* requester_send.c */

/* Builds up to `budget` packets. Returns whether it would go on if it could. */
bool requester_send(struct fer_qp *qp, unsigned int budget);

/* UC: the same, but ends up to `budget` requests unsent, since the next hop does not answer. */
bool requester_drop(struct fer_qp *qp, unsigned int budget);

/* requester_ack.c */

void requester_init(struct fer_qp *qp, uint32_t psn);

/* An ACK, NAK, READ response or atomic result. */
void requester_receive(struct fer_qp *qp, const struct packet *packet);

/* Ends the requests that need no more from the peer, taking all before `psn` as delivered. */
void requester_retire(struct fer_qp *qp, uint32_t psn);

/* Follows the placing of READ data up to `psn`, in packets of `length` bytes. */
void requester_data_arrived(struct fer_qp *qp, uint32_t psn, uint32_t length);

/* Marks a request as failed. The QP fails when those before it have ended. */
void requester_reject(struct fer_qp *qp, struct send_wqe *wqe, enum fer_status status,
		      enum fer_counter cause, const struct fault *fault);

static inline void requester_stop_clocks(struct requester *req)
{
	req->timeout_at = req->resend_at = TIME_NEVER;
}

/* Starts the clocks that are not running, now that packets are out. */
void requester_start_clocks(struct fer_qp *qp);

/* Lets the retries run out while the next hop does not answer. */
void requester_wait_for_hop(struct fer_qp *qp);

void requester_check_deadlines(struct fer_qp *qp);

/* Whether a tiny packet goes out beside a large one that has timed out. */
static inline bool requester_checks_path(const struct fer_qp *qp)
{
	return qp->opts.adaptive && qp->opts.retries;
}

#endif
