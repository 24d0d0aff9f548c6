/* SPDX-License-Identifier: BSD-3-Clause */
/* A queue pair, and what an engine's QPs share. */
#ifndef FERRULE_TRANSPORT_QP_H
#define FERRULE_TRANSPORT_QP_H

#include <bsd/sys/tree.h>

#include "link/poll_ctx.h"
#include "link/tx_packet.h"
#include "net/route.h"
#include "queue/wq.h"
#include "transport/agreement.h"
#include "transport/hold.h"
#include "transport/operation.h"
#include "transport/pacer.h"
#include "transport/parking.h"

TAILQ_HEAD(qp_list, fer_qp);

struct transport {
	struct doorbell doorbell;
	struct id_table qps;
	struct qp_list ready;	       /* Have packets to send; they take turns. */
	struct qp_list acks;	       /* Have an ACK, a NAK or a CNP to send, which go first. */
	TAILQ_HEAD(, peer) open_peers; /* Have QPs in line, and room for the first. */
	struct completion_stage stage;
	uint64_t answers_due; /* When the last ACK or response that waits for a timer is due. */
	const struct fer_link *link;
	struct poll_ctx ctx;
	struct parking parking;
	struct hold_pool hold_pool;
	uint32_t serial;      /* Of the latest report or poll. */
	uint32_t rnr_waiters; /* QPs that are waiting out an RNR delay. */
	uint32_t uncounted;   /* Of the last burst: ACKs and long frames, which bring a program no
				 work. */
	bool called_last;     /* Lines and ready QPs take turns. */
	bool behind;	      /* Many frames wait behind those at hand, which count as marked. */
	int8_t cnp_dscp;      /* Or -1 for the connection's own. */
	uint8_t cnp_priority; /* Or 0 for the same. */
	RB_HEAD(peer_tree, peer) peers; /* Only control calls use it. */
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
	union {
		uint32_t largest_acked; /* Payload that is known to get through. */
		uint32_t run_end;	/* UD: requests from `next` up to here have one next hop. */
	};
	uint8_t reads; /* Requests for READs, their pieces and atomics that await responses. */
	bool draining;
	uint8_t checking_reads; /* READs that are out, and may find a bad block. */
	uint8_t halts;		/* Requests with a bad block that the program has not answered. */
};

/* What loss recovery keeps up while nothing is lost. */
struct ack_clock {
	uint64_t timeout_at; /* TIME_NEVER unless packets are out, like the next. */
	uint64_t probe_at;
	uint64_t timed_at;
	uint32_t timed_psn;	/* Its round trip is being measured, if `timed_at` is set. */
	uint8_t unasked;	/* How many of the newest packets had no AckReq. */
	uint8_t must_ask;	/* For so many more turns, a lone WRITE has AckReq too. */
	uint8_t backoff;	/* Early resends and polls since the last measurement. */
	bool times_resends : 1; /* The peer has shown a gap, so it has dropped the first copies. */
	bool timed_resend : 1;
	bool timed_in_vain : 1; /* The first copy has been answered. */
	bool recovering : 1;	/* The requester has gone back, and no progress has followed yet. */
};

/* The rest of loss recovery's state. Unless `recovering`, all but `restart_lag` is zero. */
struct recovery {
	uint8_t retries;
	uint8_t rnr_retries;
	uint8_t probe_count;  /* Early resends and timeouts. */
	uint8_t gap_asks;     /* For missing responses. */
	bool probing;	      /* One packet at a time, until the peer answers. */
	bool check_path;      /* Send a tiny packet too, to learn whether only large ones vanish. */
	uint16_t restart_lag; /* Responses before the peer went back; 0 if it won't. */
	uint64_t resume_at;   /* Nonzero while waiting out an RNR delay. */
	uint32_t probed_next; /* `next` and `send_psn` as they were before the first probe. */
	uint32_t probed_psn;
	uint32_t gap_psn;	/* Of the latest response beyond the gap. */
	uint32_t gap_asked_psn; /* The same, when the gap was last asked for. */
	uint8_t path_checks;
	uint8_t checks_answered; /* A bit for each, the latest lowest. */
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
	uint64_t id; /* Of the completion that it holds. */
	struct outcome outcome;
	uint32_t refused_psn; /* Of the latest message that found the CQ full. */
	uint32_t refused_at;  /* The CQ's `written` at the time. */
};

struct responder {
	uint32_t psn; /* Expected. */
	uint32_t msn;
	uint8_t message;  /* IS_SEND or IS_WRITE between a first packet and a last. */
	uint8_t syndrome; /* That has yet to be sent, or 0. */
	bool cnp_pending;
	bool nak_sent;	 /* Packets that are ahead get no other answer. */
	bool refusing;	 /* The QP fails as soon as earlier READs are answered. */
	bool paced;	 /* The pacer has a rate. */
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

/* What only a bad network or a failure brings into use. It lies behind the send ring. */
struct qp_rare {
	struct recovery recovery;
	struct pacer pacer;
	struct failure failure;
	struct agreement agreement;
	struct repair *repair;
	struct reporter *reporter;
};

/* Why a QP is on the list of ACKs. */
enum ack_pending {
	ACK_NONE,
	ACK_DELAYED, /* Only to start the timer, unless a later packet of the burst asks. */
	ACK_NOW,
};

struct fer_qp {
	/* Posters read this line. */
	uint32_t qpn; /* First, for the ID table. */
	_Atomic uint8_t state;
	uint8_t type;
	uint8_t mtu_shift;
	uint8_t access;
	uint8_t opcode_base;	/* OP_RC, OP_UC or OP_UD. */
	uint8_t send_flags : 4; /* That every request gets. */
	bool may_fetch : 1;	/* The READ depth is not 0. */
	bool signs : 1;		/* It has a struct signing. */
	uint16_t plain_ops; /* A bit for each operation that needs no check beyond its one SGE. */
	uint32_t peer_qpn;
	uint64_t incarnation; /* Never 0 or reused, and new after each reset. */
	struct transport *transport;
	struct fer_pd *pd;
	struct fer_cq *send_cq;
	struct fer_wq *rq;
	void *context;

	alignas(RTE_CACHE_LINE_MIN_SIZE) struct work_ring sq;

	/* The engine's own. Every message uses these, down to `in_flight`. */
	struct requester requester;
	struct ack_clock clock;
	struct timer timer; /* Due no later than any deadline; they move without touching it. */
	TAILQ_ENTRY(fer_qp) ready_entry;
	TAILQ_ENTRY(fer_qp) ack_entry;
	struct responder responder;
	_Atomic uint64_t wide_counters[WIDE_COUNTERS];
	uint64_t last_heard;
	bool is_ready;
	uint8_t ack_pending;
	bool wake_wanted;   /* The timer serves more than the ACK clock. */
	bool heard;	    /* A valid packet has come from the peer. */
	bool selective;	    /* The peer has agreed to selective repeat. */
	bool repairing : 1; /* These two say that the state of that name in `rare` exists. */
	bool reporting : 1;
	bool in_line; /* For room in the peer's window. */
	uint8_t hop_waits;
	struct fer_transport_opts opts;
	struct route route;
	struct peer *peer;  /* Of a connected RC QP. */
	uint32_t in_flight; /* Its part of the peer's. */

	uint32_t last_cnp; /* The low bits of the time. */
	TAILQ_ENTRY(fer_qp) line_entry;
	union {
		uint16_t ethertype;
		uint16_t last_duplicate; /* RC: low bytes of its UDP port and the expected PSN. */
	};
	uint16_t duplicates;	  /* Requests that came twice, for reports. */
	uint16_t peer_duplicates; /* The same, from the peer's latest report. */
	uint16_t resent;	  /* Selective repeats that may yet prove needless. */
	struct qp_rare *rare;
	struct fer_cq *recv_cq;
	struct fer_ind_table *ind_table;
	struct cq_waiter send_waiter;
	uint32_t serial; /* Never 0, and unlike a number not reused. */
	uint32_t first_psn;
	uint32_t qkey;
	_Atomic uint32_t narrow_counters[NARROW_COUNTERS];
	struct event_source events;
};

static inline struct poll_ctx *qp_ctx(const struct fer_qp *qp)
{
	return &qp->transport->ctx;
}

static inline uint32_t qp_mtu(const struct fer_qp *qp)
{
	return 1U << qp->mtu_shift;
}

/* Never 0. */
static inline uint32_t transport_next_serial(struct transport *transport)
{
	transport->serial += transport->serial == UINT32_MAX;
	return ++transport->serial;
}

static inline bool qp_resends_early(const struct fer_qp *qp)
{
	return (qp->opts.adaptive | qp->opts.early_resends) && qp->opts.timeout;
}

static inline bool qp_is_in(const struct fer_qp *qp, uint32_t states)
{
	return states >> qp->state & 1;
}

static inline bool qp_can_receive(const struct fer_qp *qp)
{
	return qp_is_in(qp, 1 << FER_QP_RTR | 1 << FER_QP_RTS | 1 << FER_QP_SQD);
}

static inline bool qp_has_requests_to_send(const struct fer_qp *qp)
{
	return qp->requester.next != ring_head(&qp->sq);
}

/* For a constant counter. */
static __rte_always_inline void qp_add(struct fer_qp *qp, enum fer_counter counter, uint64_t n)
{
	const struct counter_info info = counter_info(counter);

	ctx_add(qp_ctx(qp), counter, n);
	if (info.kept == KEPT_WIDE)
		COUNTER_ADD(&qp->wide_counters[info.slot], n);
	else if (info.kept == KEPT_NARROW)
		COUNTER_ADD(&qp->narrow_counters[info.slot], (uint32_t)n);
}

/* For any counter, off the packet path. */
void qp_count_many(struct fer_qp *qp, enum fer_counter counter, uint64_t n);

static inline void qp_count(struct fer_qp *qp, enum fer_counter counter)
{
	qp_count_many(qp, counter, 1);
}

static __rte_always_inline void qp_count_sent(struct fer_qp *qp, uint64_t packets, uint64_t bytes)
{
	qp_add(qp, FER_COUNTER_TX_PACKETS, packets);
	qp_add(qp, FER_COUNTER_TX_BYTES, bytes);
}

/* Switches choose among equal paths by the UDP source port. */
void qp_try_another_path(struct fer_qp *qp);

static inline void qp_event(struct fer_qp *qp, enum fer_event_type type)
{
	event_stage(&qp->transport->stage, &qp->events, type);
}

/* With many QPs, each is cold when it is needed: have its lines load side by side. */
static __rte_always_inline void qp_prefetch(const struct fer_qp *qp)
{
	const size_t end = offsetof(struct fer_qp, last_cnp);

	for (size_t at = 0; at < end; at += RTE_CACHE_LINE_SIZE)
		__builtin_prefetch(RTE_PTR_ADD(qp, at), 1);
}

/* For packets to the peer of a connected QP. `opcode` is RC's, and `base` the transport. */
static __rte_always_inline struct tx_shape qp_shape(const struct fer_qp *qp, uint32_t base,
						    uint32_t opcode, uint32_t length)
{
	return tx_shape(&qp->route.prefix, qp->route.lane, base | opcode,
			opcode_table[opcode].headers, qp->peer_qpn, length);
}

/* Starts an RC packet that has no payload. */
static __rte_always_inline struct tx_packet qp_begin_bare_packet(const struct fer_qp *qp,
								 uint32_t opcode, uint32_t psn)
{
	const struct tx_shape shape = qp_shape(qp, OP_RC, opcode, 0);

	return tx_packet_begin(&qp_ctx(qp)->out, &shape, psn);
}

static inline struct fer_cq *qp_receive_cq(const struct fer_qp *qp, const struct fer_wq *wq)
{
	return wq->cq ? wq->cq : qp->recv_cq;
}

/* For a QP that has a receive queue. */
static inline struct receiver *qp_receiver(const struct fer_qp *qp)
{
	return (struct receiver *)(qp->rare + 1);
}

static inline struct recv_wqe *qp_held_receive(const struct fer_qp *qp)
{
	return (struct recv_wqe *)(qp_receiver(qp) + 1);
}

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
