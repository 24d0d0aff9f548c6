/* SPDX-License-Identifier: BSD-3-Clause */
/* A queue pair, and what an engine's QPs share. */
#ifndef FERRULE_TRANSPORT_QP_H
#define FERRULE_TRANSPORT_QP_H

#include <ferrule/qp.h>

#include "link/poll_ctx.h"
#include "net/route.h"
#include "queue/wq.h"
#include "transport/congestion.h"
#include "transport/parking.h"

/* A message that asks for no ACK gets one after this long, before its sender would resend it. */
#define UNASKED_ACK_DELAY (10 * MICROSECONDS)

TAILQ_HEAD(qp_list, fer_qp);

struct transport {
	struct doorbell doorbell;
	struct id_table qps;
	struct qp_list ready; /* Have packets to send; they take turns. */
	struct qp_list acks;  /* Owe an ACK, a NAK or a CNP, which go first. */
	struct completion_stage stage;
	uint64_t answers_due; /* When the last ACK or response that waits for a timer is due. */
	const struct fer_link *link;
	struct poll_ctx ctx;
	struct parking parking;
};

/*
 * Positions in the send ring run: tail <= oldest <= next <= fresh <= head.
 * PSNs run: acked <= send <= high.
 */
struct requester {
	uint32_t oldest; /* The first that has not ended. Earlier ones wait for the CQ. */
	uint32_t next;	 /* The request that `send_psn` lies in. */
	uint32_t fresh;	 /* The first that has not begun. */
	uint32_t acked_psn;
	uint32_t send_psn;
	uint32_t high_psn;
	uint32_t timed_psn; /* Its round trip is being measured, if `timed_at` is set. */
	uint8_t reads;	    /* READs and atomics that have begun but not ended. */
	uint8_t retries;    /* Spent since the last progress, like the next three. */
	uint8_t rnr_retries;
	uint8_t probe_count; /* Early resends and timeouts. */
	uint8_t gap_asks;    /* For missing responses. */
	bool probing;	     /* One packet at a time, until the peer answers. */
	bool check_path;     /* Send a tiny packet too, to learn whether only large ones vanish. */
	bool draining;
	uint8_t unasked;      /* How many of the newest packets asked for no ACK. */
	uint8_t must_ask;     /* For so many more turns, every WRITE asks. */
	uint16_t restart_lag; /* Responses before the peer went back; 0 if it won't. */
	uint64_t timed_at;
	uint64_t timeout_at; /* TIME_NEVER unless packets are out, like the next. */
	uint64_t resend_at;
	uint64_t resume_at;  /* Nonzero while waiting out an RNR delay. */
	uint64_t stalled_at; /* When the first timeout since the last progress fired. */
	uint32_t largest_acked;
	uint32_t silent_next; /* `next` and `send_psn` as they were at the first silence. */
	uint32_t silent_psn;
	union {
		uint32_t gap_psn; /* Of the latest response beyond the gap. */
		uint32_t run_end; /* UD: requests from `next` up to here have one next hop. */
	};
	uint32_t gap_asked_psn; /* The same, when the gap was last asked for. */
};

/* A READ or atomic, kept so that it can be answered again. */
struct reply {
	uint64_t addr; /* Of the next byte to send; for an atomic, the old value. */
	uint32_t rkey;
	uint32_t length; /* Still to send. */
	uint32_t psn;	 /* Of the next packet. */
	uint32_t first_psn;
	uint32_t end_psn;
	bool atomic;
	bool pending;
	bool started;
	bool rekeyed; /* A duplicate has named another key than the original did. */
};

enum holding {
	HOLDS_NOTHING,
	HOLDS_RECEIVE,	  /* That a message is filling. */
	HOLDS_COMPLETION, /* That waits for room in the CQ. */
};

/*
 * What a QP needs only if it has a receive queue. Messages on a shared WQ interleave, so each takes
 * its receive out of the ring, and keeps it just behind this.
 */
struct receiver {
	struct fer_qp *qp;
	LIST_ENTRY(receiver) entry;
	struct cq_waiter waiter;
	struct fer_wc completion;
	uint32_t refused_psn; /* Of the latest message that found the CQ full. */
	uint32_t refused_at;  /* The CQ's `written` at the time. */
};

struct responder {
	uint32_t psn; /* Expected. */
	uint32_t msn;
	uint16_t message; /* IS_SEND or IS_WRITE between a first packet and a last. */
	uint8_t syndrome; /* That is owed, or 0. */
	bool cnp_pending;
	bool nak_sent;	 /* Packets that are ahead get no other answer. */
	bool refusing;	 /* The QP fails as soon as earlier READs are answered. */
	uint8_t holding; /* An enum holding. */
	uint8_t reply_mask;
	uint32_t done;	    /* Bytes of this message so far. */
	uint32_t remaining; /* Of this WRITE. */
	uint32_t rkey;
	uint32_t refused_psn;
	uint64_t addr;
	/* Positions among the replies: all before `answered` were sent once, and none before
	 * `serving` is pending. */
	uint32_t serving, answered, accepted;
	uint32_t reply_psns; /* That READs and atomics have used since the last SEND or WRITE. */
	struct reply *replies;
	struct receiver *receiver;
};

struct failure {
	struct fault fault;
	uint64_t time;
	uint32_t psn;
	uint8_t cause;
	uint8_t status;
	uint8_t op;	 /* Of the request that failed, unless `remote`. */
	bool remote : 1; /* We refused the peer's packet. */
	bool mtu_likely : 1;
	bool unresolved : 1;
};

struct fer_qp {
	uint32_t qpn; /* First, for the ID table. */
	_Atomic uint8_t state;
	uint8_t type;
	uint8_t mtu_shift;
	uint8_t access;
	uint8_t opcode_base; /* OP_RC, OP_UC or OP_UD. */
	bool signal_all : 1;
	bool may_read : 1; /* The READ depth is not 0. */
	uint16_t allowed_ops;
	uint32_t peer_qpn;
	uint64_t incarnation; /* Never 0 or reused, and new after each reset. */
	struct transport *transport;
	struct fer_pd *pd;
	struct fer_cq *send_cq;
	struct fer_wq *rq;
	void *context;

	alignas(RTE_CACHE_LINE_MIN_SIZE) struct work_ring sq;

	/* The engine's own, down to the timer, and then what is seldom used. */
	struct route route;
	bool is_ready;
	bool ack_pending;
	bool heard; /* A valid packet has come from the peer. */
	uint8_t hop_waits;
	uint64_t last_heard;
	struct fer_transport_opts opts;
	uint64_t wide_counters[WIDE_COUNTERS];
	TAILQ_ENTRY(fer_qp) ready_entry;
	TAILQ_ENTRY(fer_qp) ack_entry;
	struct responder responder;
	struct requester requester;
	struct congestion cc;
	struct timer timer; /* Due no later than any deadline; they move without touching it. */

	struct fer_cq *recv_cq;
	struct fer_ind_table *ind_table;
	struct cq_waiter send_waiter;
	uint32_t serial; /* Never 0, and unlike a number not reused. */
	uint32_t first_psn;
	uint32_t qkey;
	uint16_t ethertype;
	struct failure failure;
	struct event_source events;
	uint32_t counters[QP_COUNTERS - WIDE_COUNTERS];
};

struct fer_ah {
	struct route route;
	struct fer_pd *pd;
	uint32_t mtu;
	_Atomic uint32_t users; /* Posted sends. */
};

static inline struct poll_ctx *qp_ctx(const struct fer_qp *qp)
{
	return &qp->transport->ctx;
}

static inline uint32_t qp_mtu(const struct fer_qp *qp)
{
	return 1U << qp->mtu_shift;
}

static inline uint32_t qp_link_mbps(const struct fer_qp *qp)
{
	return qp->transport->link->speed_mbps;
}

static inline bool qp_can_receive(const struct fer_qp *qp)
{
	return (uint8_t)(qp->state - FER_QP_RTR) <= FER_QP_SQD - FER_QP_RTR;
}

static __rte_always_inline void qp_add(struct fer_qp *qp, enum fer_counter counter, uint64_t n)
{
	qp_ctx(qp)->counters[counter] += n;
	if ((int)counter < WIDE_COUNTERS)
		qp->wide_counters[counter] += n;
	else if ((int)counter < QP_COUNTERS)
		qp->counters[counter - WIDE_COUNTERS] += (uint32_t)n;
}

static inline void qp_count(struct fer_qp *qp, enum fer_counter counter)
{
	qp_add(qp, counter, 1);
}

static inline void qp_event(struct fer_qp *qp, enum fer_event_type type)
{
	event_stage(&qp->transport->stage, &qp->events, type);
}

/* With many QPs, each is cold when its turn comes: have its lines load side by side. */
static inline void qp_prefetch(const struct fer_qp *qp)
{
	for (size_t at = 0; at < offsetof(struct fer_qp, recv_cq); at += RTE_CACHE_LINE_SIZE)
		__builtin_prefetch(RTE_PTR_ADD(qp, at), 1);
}

/* Gives the QP a turn to send. */
static inline void qp_schedule(struct fer_qp *qp)
{
	if (qp->is_ready)
		return;
	qp->is_ready = true;
	TAILQ_INSERT_TAIL(&qp->transport->ready, qp, ready_entry);
}

static inline void qp_queue_ack(struct fer_qp *qp)
{
	if (qp->ack_pending)
		return;
	qp->ack_pending = true;
	TAILQ_INSERT_TAIL(&qp->transport->acks, qp, ack_entry);
}

/* Has the QP's deadlines looked at, and gives it a turn, no later than `when`. */
static inline void qp_wake_at(struct fer_qp *qp, uint64_t when)
{
	if (when < (timer_running(&qp->timer) ? qp->timer.when : TIME_NEVER))
		timer_start(&qp_ctx(qp)->timers, &qp->timer, when);
}

/* The same for an ACK or a response, which keeps the engine from calling itself idle. */
static inline void qp_answer_at(struct fer_qp *qp, uint64_t when)
{
	qp->transport->answers_due = RTE_MAX(qp->transport->answers_due, when);
	qp_wake_at(qp, when);
}

/* Comes back later, since nothing tells a QP that its next hop has been resolved. */
void qp_wait_for_hop(struct fer_qp *qp);

static inline struct fer_cq *qp_receive_cq(const struct fer_qp *qp, const struct fer_wq *wq)
{
	return wq->cq ? wq->cq : qp->recv_cq;
}

static inline struct recv_wqe *qp_held_receive(const struct fer_qp *qp)
{
	return (struct recv_wqe *)(qp->responder.receiver + 1);
}

/* Notes why the QP is going to fail, and counts the cause. */
void qp_note_failure(struct fer_qp *qp, struct failure failure);

/* Moves the QP to error for the reason last noted, and flushes it. */
void qp_fail(struct fer_qp *qp);

/* The two together, for a cause outside the protocol. Does nothing to a QP that is in error. */
void qp_abort(struct fer_qp *qp, enum fer_counter cause);

/* Ends the sends that are posted on a QP that is in error. */
void qp_flush(struct fer_qp *qp);

/* Drops all work and protocol state, and leaves the QP in reset. The engine is paused. */
void qp_reset(struct fer_qp *qp);

/* A shared WQ has left the ready state: takes its buffers away from the QPs that hold one. */
void wq_withdraw(struct fer_wq *wq);

/* The QP in a slot of the engine's table, or NULL, for walking them all. */
static inline struct fer_qp *transport_qp_at(const struct transport *transport, uint32_t slot)
{
	return id_table_peek(&transport->qps, slot);
}

static inline struct fer_qp *transport_find(const struct transport *transport, uint32_t qpn)
{
	struct fer_qp *qp = id_table_peek(&transport->qps, qpn);

	return qp && qp->qpn == qpn ? qp : NULL;
}

#endif
