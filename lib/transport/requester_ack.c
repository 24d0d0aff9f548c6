/* SPDX-License-Identifier: BSD-3-Clause */
/* Acknowledgements, responses and timeouts: ending requests, or going back to resend them. */
#include "transport/requester.h"

#include "net/net.h"
#include "transport/completion.h"

/* However short the ACK timeout, address resolution gets this long for each retry. */
#define MIN_RESOLUTION_WAIT (50 * MILLISECONDS)
/* However far an outage has backed off the early resend, an ACK is asked for by then. */
#define LONGEST_UNASKED_WAIT (10 * MILLISECONDS)
/* Early resends back off beyond this, so their useless responses cannot stop the timeout. */
#define LONGEST_RESPONSE_PAUSE (1 * SECONDS)

enum {
	/* After a peer has left a WRITE unacknowledged, so many turns ask for an ACK. */
	ASKING_TURNS = 64,
	/* Responses that were lost or overtaken together are seldom more than this. */
	SHORT_RUN = 16,
	/* Without progress, only the timers ask more often, since they also give up. */
	MAX_GAP_ASKS = 4,
};

void requester_init(struct fer_qp *qp, uint32_t psn)
{
	const uint32_t tail = ring_tail(&qp->sq);

	qp->requester = (struct requester){.oldest = tail,
					   .next = tail,
					   .fresh = tail,
					   .acked_psn = psn,
					   .send_psn = psn,
					   .high_psn = psn};
	requester_stop_clocks(&qp->requester);
	congestion_init(&qp->cc);
}

static uint64_t current_timeout(const struct fer_qp *qp)
{
	return timeout_ns(qp->opts.timeout) << (qp->opts.adaptive ? qp->requester.retries : 0);
}

void requester_start_clocks(struct fer_qp *qp)
{
	struct requester *req = &qp->requester;
	const uint64_t now = qp_ctx(qp)->now;

	/* Nothing has asked for an ACK, so silence is no loss, and only solicit() is due. */
	if (req->high_psn - req->acked_psn <= req->unasked) {
		const uint64_t wait =
			RTE_MIN(congestion_probe_timeout(&qp->cc), LONGEST_UNASKED_WAIT);

		req->resend_at = RTE_MIN(req->resend_at, now + wait);
		qp_wake_at(qp, req->resend_at);
		return;
	}
	if (unlikely(!qp->opts.timeout))
		return;
	if (req->timeout_at == TIME_NEVER)
		req->timeout_at = now + current_timeout(qp);
	if (req->resend_at == TIME_NEVER && qp->opts.adaptive)
		req->resend_at = now + congestion_probe_timeout(&qp->cc);
	qp_wake_at(qp, RTE_MIN(req->timeout_at, req->resend_at));
}

void requester_wait_for_hop(struct fer_qp *qp)
{
	struct requester *req = &qp->requester;
	const bool has_work = req->next != ring_head(&qp->sq) &&
			      (req->next != req->fresh || qp->state == FER_QP_RTS);

	if (has_work && qp->opts.timeout && req->timeout_at == TIME_NEVER)
		req->timeout_at =
			qp_ctx(qp)->now + RTE_MAX(current_timeout(qp), MIN_RESOLUTION_WAIT);
}

static void go_back(struct fer_qp *qp)
{
	struct requester *req = &qp->requester;

	req->send_psn = req->acked_psn;
	req->next = req->oldest;
	req->timed_at = 0;
	req->resend_at = TIME_NEVER;
	qp_schedule(qp);
}

static struct send_wqe *oldest_request(const struct fer_qp *qp)
{
	return ring_slot(&qp->sq, qp->requester.oldest);
}

/* Fails the QP at once, blaming the oldest request. */
static void fail_oldest(struct fer_qp *qp, enum fer_status status, struct failure failure)
{
	struct send_wqe *oldest = oldest_request(qp);

	oldest->status = failure.status = status;
	failure.op = oldest->op;
	failure.psn = qp->requester.acked_psn;
	qp_note_failure(qp, failure);
	qp_fail(qp);
}

void requester_reject(struct fer_qp *qp, struct send_wqe *wqe, enum fer_status status,
		      enum fer_counter cause, const struct fault *fault)
{
	struct requester *req = &qp->requester;

	wqe->status = status;
	qp_note_failure(qp, (struct failure){.fault = *fault,
					     .psn = req->send_psn,
					     .cause = cause,
					     .status = status,
					     .op = wqe->op});
	requester_retire(qp, qp->type == FER_QP_RC ? req->acked_psn : req->send_psn);
}

static void note_loss(struct fer_qp *qp, unsigned int in_a_row)
{
	if (!congestion_limits(&qp->cc, qp->requester.high_psn - qp->requester.acked_psn))
		return;
	if (in_a_row > 1)
		congestion_collapsed(&qp->cc, qp_ctx(qp)->now);
	else
		congestion_lost(&qp->cc, qp_ctx(qp)->now);
}

/*
 * Only the answer to a probe tells what the silence meant. If the peer has more than the probe, it
 * was late or an ACK was lost, and sending resumes where it had got to with the window intact.
 */
static __rte_noinline void end_silence(struct fer_qp *qp, uint32_t acked)
{
	struct requester *req = &qp->requester;

	if (acked - req->acked_psn == 1) {
		/* Responses come one by one even from a peer that was only late. */
		note_loss(qp, req->reads ? 1 : req->probe_count);
	} else if (req->probing && psn_before(acked, req->silent_psn)) {
		req->next = req->silent_next;
		req->send_psn = req->silent_psn;
	}
	req->probe_count = 0;
}

/* Takes the PSNs up to `acked` out of flight. */
static void note_progress(struct fer_qp *qp, uint32_t acked)
{
	struct requester *req = &qp->requester;
	const uint64_t now = qp_ctx(qp)->now;

	if (unlikely(req->probe_count))
		end_silence(qp, acked);
	congestion_acked(&qp->cc, acked - req->acked_psn, req->high_psn - req->acked_psn);
	req->acked_psn = acked;
	if (req->timed_at && psn_before(req->timed_psn, acked)) {
		congestion_measure(&qp->cc, (now | 1) - req->timed_at);
		req->timed_at = 0;
	}
	req->retries = req->rnr_retries = req->gap_asks = 0;
	req->probing = req->check_path = false;
	req->resume_at = 0;
	if (unlikely(psn_before(req->send_psn, acked)))
		req->send_psn = acked;
	requester_stop_clocks(req);
	if (acked != req->send_psn)
		requester_start_clocks(qp);
}

/* `acked` is known to be done. What lies before `delivered` is too, unless it awaits data. */
static void retire(struct fer_qp *qp, uint32_t acked, uint32_t delivered)
{
	struct requester *req = &qp->requester;
	const uint32_t fresh = req->fresh;
	uint32_t oldest = req->oldest, tail = ring_tail(&qp->sq), largest = req->largest_acked;
	bool failed = false;

	for (; oldest != fresh; oldest++) {
		const struct send_wqe *wqe = ring_slot(&qp->sq, oldest);

		if (unlikely(wqe->status)) {
			failed = true;
			break;
		}
		if (wqe_awaits_data(wqe)) {
			if (psn_before(acked, wqe->end_psn))
				break;
			req->reads--;
		} else if (psn_before(delivered, wqe->end_psn)) {
			if (acked != delivered)
				largest = UINT32_MAX;
			acked = delivered;
			break;
		}
		acked = wqe->end_psn;
		largest = RTE_MAX(largest, wqe->length);
		if (likely(tail == oldest && report_send(qp, wqe)))
			tail++;
	}
	req->oldest = oldest;
	release_sends(qp, tail);
	if (unlikely(tail != oldest))
		report_sends(qp);
	req->largest_acked = largest;
	if ((int32_t)(oldest - req->next) > 0)
		req->next = oldest;
	if (qp->type != FER_QP_RC)
		req->acked_psn = acked;
	else if (acked != req->acked_psn)
		note_progress(qp, acked);
	if (unlikely(failed))
		qp_fail(qp);
}

void requester_retire(struct fer_qp *qp, uint32_t psn)
{
	retire(qp, qp->requester.acked_psn, psn);
}

void requester_data_arrived(struct fer_qp *qp, uint32_t psn, uint32_t length)
{
	qp->requester.largest_acked = RTE_MAX(qp->requester.largest_acked, length);
	retire(qp, psn, psn);
}

/* The payload of the packet that is not getting through. */
static uint32_t stuck_payload(const struct fer_qp *qp)
{
	const struct send_wqe *wqe = oldest_request(qp);

	if (qp->requester.oldest == qp->requester.fresh)
		return 0;

	const uint32_t offset = (qp->requester.acked_psn - wqe_first_psn(qp, wqe)) << qp->mtu_shift;

	return RTE_MIN(wqe->length - offset, qp_mtu(qp));
}

static bool stuck_on_large_packet(const struct fer_qp *qp)
{
	return stuck_payload(qp) > RTE_MAX(qp->requester.largest_acked, (uint32_t)MIN_MTU);
}

/* Returns false if that was the last. */
static bool spend_retry(struct fer_qp *qp)
{
	struct requester *req = &qp->requester;

	if (req->retries == 0)
		req->stalled_at = qp_ctx(qp)->now;
	if (req->retries < qp->opts.retries) {
		req->retries++;
		return true;
	}
	if (hop_postponed(qp->route.hop, qp_ctx(qp)->now))
		return true;

	/* Where tiny packets were tried during the stall, their fate tells a dead peer apart. */
	const bool alive =
		qp->heard && (!requester_checks_path(qp) || qp->last_heard >= req->stalled_at);

	fail_oldest(qp, FER_STATUS_RETRY_EXCEEDED,
		    (struct failure){.cause = FER_COUNTER_RETRY_EXCEEDED,
				     .fault.length = stuck_payload(qp),
				     .mtu_likely = alive && stuck_on_large_packet(qp),
				     .unresolved = !route_refresh(&qp->route)});
	return false;
}

/* Goes back, but sends only the oldest packet until the peer answers. */
static void probe(struct fer_qp *qp)
{
	struct requester *req = &qp->requester;

	if (req->probe_count == 0) {
		req->silent_next = req->next;
		req->silent_psn = req->send_psn;
	}
	req->probe_count += req->probe_count < UINT8_MAX;
	req->probing = true;
	congestion_back_off(&qp->cc);
	go_back(qp);
}

/* The peer acknowledges only when it is asked, and a resent packet always asks. */
static void solicit(struct fer_qp *qp)
{
	qp->requester.must_ask = ASKING_TURNS;
	qp->requester.probing = true;
	go_back(qp);
}

void requester_check_deadlines(struct fer_qp *qp)
{
	struct requester *req = &qp->requester;
	const uint64_t now = qp_ctx(qp)->now;

	if (req->resume_at > now) {
		qp_wake_at(qp, req->resume_at);
		return;
	}
	req->resume_at = 0;
	/* Local requests that waited for the next hop end without a packet to stop the clock. */
	if (req->oldest == ring_head(&qp->sq))
		requester_stop_clocks(req);
	if (now >= req->timeout_at) {
		qp_count(qp, FER_COUNTER_TIMEOUTS);
		requester_stop_clocks(req);
		if (!spend_retry(qp))
			return;
		if (req->retries > 1)
			net_route_doubt(&qp->route, qp_ctx(qp));
		if (qp->opts.adaptive) {
			req->check_path = stuck_on_large_packet(qp);
			probe(qp);
		} else {
			note_loss(qp, req->retries);
			go_back(qp);
		}
	} else if (now >= req->resend_at && req->high_psn - req->acked_psn <= req->unasked) {
		solicit(qp);
	} else if (now >= req->resend_at) {
		qp_count(qp, FER_COUNTER_EARLY_RESENDS);
		probe(qp);
	}
	qp_wake_at(qp, RTE_MIN(req->timeout_at, req->resend_at));
}

/* The peer has shown a gap, so earlier silences were losses too and not a slow path. */
static void fill_gap(struct fer_qp *qp)
{
	qp->cc.backoff = 0;
	note_loss(qp, 1);
	go_back(qp);
}

/*
 * Whether to ask once more, on a reply beyond a gap that was asked for. Some peers answer a
 * duplicate only after the READ in progress, and then in full, so it takes evidence of a new loss.
 */
static bool ask_was_in_vain(const struct requester *req, uint32_t psn)
{
	/* The responses have begun again, and again without the one that is missing. */
	if (psn_before(psn, req->gap_psn))
		return psn - req->acked_psn <= SHORT_RUN;
	/* This peer breaks off a READ to go back, and should have done so by now. */
	return req->restart_lag && (int32_t)(psn - req->gap_asked_psn) > req->restart_lag
										 << req->gap_asks;
}

/* The peer has got to `psn`, past a READ or atomic whose answer never came. */
static void ask_again(struct fer_qp *qp, uint32_t psn)
{
	struct requester *req = &qp->requester;

	qp_count(qp, FER_COUNTER_OUT_OF_SEQUENCE);
	if (!req->gap_asks || (req->gap_asks < MAX_GAP_ASKS && ask_was_in_vain(req, psn))) {
		req->gap_asks++;
		req->gap_asked_psn = psn;
		fill_gap(qp);
	}
	req->gap_psn = psn;
}

/* The missing response of this READ has come: learns whether the peer broke off to send it. */
static __rte_cold void note_restart(struct requester *req, const struct send_wqe *wqe,
				    const struct packet *packet)
{
	const int32_t lag = RTE_MAX((int32_t)(req->gap_psn - req->gap_asked_psn), 0);

	if (packet->flags & IS_FIRST && psn_before(req->gap_psn + SHORT_RUN, wqe->end_psn))
		req->restart_lag = RTE_MIN(lag + SHORT_RUN, UINT16_MAX);
	else if (lag > req->restart_lag)
		req->restart_lag = 0;
}

/* While READ responses come, even useless ones, the peer is busy and not silent. */
static __rte_cold void restart_clocks(struct fer_qp *qp)
{
	struct requester *req = &qp->requester;

	if (qp->state == FER_QP_ERROR || req->high_psn == req->acked_psn || req->resume_at)
		return;

	const uint64_t pause = RTE_MIN(current_timeout(qp), LONGEST_RESPONSE_PAUSE);

	req->timeout_at = RTE_MAX(req->timeout_at, qp_ctx(qp)->now + pause);
	req->resend_at = TIME_NEVER;
	requester_start_clocks(qp);
}

/* Takes all before `psn` as delivered. Returns whether the requester has got that far. */
static bool reach(struct fer_qp *qp, uint32_t psn)
{
	if (psn == qp->requester.acked_psn)
		return true;
	requester_retire(qp, psn);
	if (unlikely(qp->state == FER_QP_ERROR))
		return false;
	if (likely(psn == qp->requester.acked_psn))
		return true;
	ask_again(qp, psn);
	return false;
}

static void on_rnr(struct fer_qp *qp, uint8_t code)
{
	struct requester *req = &qp->requester;

	if (req->resume_at)
		return;
	if (qp->opts.rnr_retries != FER_RNR_UNLIMITED &&
	    req->rnr_retries++ >= qp->opts.rnr_retries) {
		fail_oldest(qp, FER_STATUS_RNR_RETRY_EXCEEDED,
			    (struct failure){.cause = FER_COUNTER_RNR_RETRY_EXCEEDED});
		return;
	}
	/* The peer is alive, so silence before this does not count against it. */
	req->retries = req->probe_count = qp->cc.backoff = 0;
	req->resume_at = qp_ctx(qp)->now + rnr_delay_ns(code);
	req->probing = true;
	go_back(qp);
	requester_stop_clocks(req);
	qp_wake_at(qp, req->resume_at);
}

static void on_sequence_nak(struct fer_qp *qp, bool progressed)
{
	if (qp->requester.resume_at || (!progressed && !spend_retry(qp)))
		return;
	fill_gap(qp);
	requester_stop_clocks(&qp->requester);
}

static void on_fatal_nak(struct fer_qp *qp, uint8_t syndrome)
{
	static const struct {
		uint8_t status, cause;
	} meanings[] = {
		{FER_STATUS_REMOTE_INVALID_REQUEST, FER_COUNTER_NAK_INVALID_RECEIVED},
		{FER_STATUS_REMOTE_ACCESS_ERROR, FER_COUNTER_NAK_ACCESS_RECEIVED},
		{FER_STATUS_REMOTE_OPERATION_ERROR, FER_COUNTER_NAK_OPERATION_RECEIVED},
	};
	const struct send_wqe *wqe = oldest_request(qp);
	struct failure failure = {.cause = meanings[syndrome - NAK_INVALID].cause};

	failure.fault.length = wqe->length;
	if (wqe->op >= FER_OP_WRITE)
		failure.fault = (struct fault){wqe->remote_addr, wqe->length, wqe->rkey, 0};
	else if (wqe->op == FER_OP_SEND_INV)
		failure.fault.key = wqe->imm;
	fail_oldest(qp, meanings[syndrome - NAK_INVALID].status, failure);
}

static __rte_noinline void on_nak(struct fer_qp *qp, uint32_t psn, uint8_t syndrome)
{
	const bool rnr = (syndrome & SYNDROME_KIND) == SYNDROME_RNR;
	const bool progressed = psn != qp->requester.acked_psn;

	if (!rnr && (syndrome < NAK_SEQUENCE || syndrome > NAK_OPERATION)) {
		qp_count(qp, FER_COUNTER_BAD_RESPONSE);
		return;
	}
	if (rnr || syndrome == NAK_SEQUENCE)
		qp_count(qp,
			 rnr ? FER_COUNTER_NAK_RNR_RECEIVED : FER_COUNTER_NAK_SEQUENCE_RECEIVED);
	if (!reach(qp, psn))
		return;
	if (rnr)
		on_rnr(qp, syndrome & SYNDROME_VALUE);
	else if (syndrome == NAK_SEQUENCE)
		on_sequence_nak(qp, progressed);
	else
		on_fatal_nak(qp, syndrome);
}

/* A resumed READ may be answered from First or from Middle, so only its end is checked. */
static bool response_fits(const struct fer_qp *qp, const struct send_wqe *wqe,
			  const struct packet *packet, uint32_t offset)
{
	const bool last = qp->requester.acked_psn + 1 == wqe->end_psn;

	if (packet->flags & IS_ATOMIC)
		return wqe_awaits_data(wqe) && wqe->op != FER_OP_READ && packet->length == 0;
	return wqe->op == FER_OP_READ && last == !!(packet->flags & IS_LAST) &&
	       packet->length == (last ? wqe->length - offset : qp_mtu(qp));
}

static void on_data(struct fer_qp *qp, const struct packet *packet, uint32_t psn)
{
	struct send_wqe *wqe = oldest_request(qp);
	const uint32_t offset = (psn - wqe_first_psn(qp, wqe)) << qp->mtu_shift;
	const struct sgl list = wqe_sgl(qp, wqe);
	struct fault fault;
	enum fer_counter cause;

	if (unlikely(!response_fits(qp, wqe, packet, offset))) {
		fail_oldest(qp, FER_STATUS_BAD_RESPONSE,
			    (struct failure){.cause = FER_COUNTER_BAD_RESPONSE});
		return;
	}
	if (packet->flags & IS_ATOMIC) {
		const uint64_t old = get_be64(packet_extension(packet) + AETH_SIZE);

		cause = sgl_write_pieces(&list, 0, (const uint8_t *)&old, sizeof(old), &fault);
	} else {
		cause = sgl_write(&list, offset, packet->payload, packet->length, &fault);
	}
	if (unlikely(cause)) {
		fail_oldest(qp, FER_STATUS_LOCAL_PROTECTION_ERROR,
			    (struct failure){.fault = fault, .cause = cause});
		return;
	}
	if (unlikely(qp->requester.gap_asks))
		note_restart(&qp->requester, wqe, packet);
	requester_data_arrived(qp, psn + 1, packet->length);
}

void requester_receive(struct fer_qp *qp, const struct packet *packet)
{
	struct requester *req = &qp->requester;
	const uint32_t ahead = psn_distance(packet_psn(packet), req->acked_psn);
	const uint32_t psn = req->acked_psn + ahead;
	const uint8_t syndrome = packet->flags & HAS_AETH ? packet_extension(packet)[0] : 0;

	if (unlikely(ahead >= req->high_psn - req->acked_psn)) {
		qp_count(qp, FER_COUNTER_STALE_RESPONSES);
		if (packet->flags & IS_READ && ahead >= PSN_HALF)
			restart_clocks(qp);
		return;
	}
	if (unlikely(syndrome & SYNDROME_KIND))
		on_nak(qp, psn, syndrome);
	else if (!(packet->flags & (IS_READ | IS_ATOMIC)))
		reach(qp, psn + 1);
	else if (reach(qp, psn))
		on_data(qp, packet, psn);
	else if (packet->flags & IS_READ)
		restart_clocks(qp);
	if (req->next != ring_head(&qp->sq))
		qp_schedule(qp);
}
