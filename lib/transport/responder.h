/* SPDX-License-Identifier: BSD-3-Clause */
/* The receiving side of RC and UC. */
#ifndef FERRULE_TRANSPORT_RESPONDER_H
#define FERRULE_TRANSPORT_RESPONDER_H

#include "transport/message.h"

static inline bool responder_has_replies(const struct fer_qp *qp)
{
	return qp->responder.serving != qp->responder.accepted;
}

/* responder.c */

void responder_receive_rc(struct fer_qp *qp, const struct packet *packet);
void responder_receive_uc(struct fer_qp *qp, const struct packet *packet);

static inline void responder_queue_ack(struct fer_qp *qp, uint8_t syndrome)
{
	qp->responder.syndrome = syndrome;
	qp_queue_ack(qp);
}

/* Follows the execution of one or more SEND or WRITE packets. */
static inline void responder_accepted(struct fer_qp *qp, bool ack_wanted)
{
	struct responder *resp = &qp->responder;

	resp->nak_sent = false;
	resp->reply_psns = 0;
	/* A NAK that has not left yet is out of date. */
	if (ack_wanted || resp->syndrome > SYNDROME_ACK) {
		responder_queue_ack(qp, SYNDROME_ACK);
	} else if (!resp->syndrome && !resp->message) {
		resp->syndrome = SYNDROME_ACK;
		qp_answer_at(qp, qp_ctx(qp)->now + UNASKED_ACK_DELAY);
	}
}

/* Answers the expected PSN with a fatal NAK, and fails the QP. */
void responder_refuse(struct fer_qp *qp, uint8_t syndrome, const struct refusal *refusal);

/* Sends the ACK, NAK and CNP that are owed. The outbox has room for them. */
void responder_send_ack(struct fer_qp *qp);

/* Sends an ACK or a NAK. */
void responder_send_syndrome(struct fer_qp *qp, uint8_t syndrome, uint32_t psn);

/* reply.c */

/* Takes a READ or atomic that is in sequence, and steps over its PSNs. */
uint8_t reply_accept(struct fer_qp *qp, const struct packet *packet, struct refusal *refusal);

/* Answers a duplicate again. */
void reply_repeat(struct fer_qp *qp, const struct packet *packet, uint32_t psn);

/* Builds up to `budget` responses. Returns whether it would go on if it could. */
bool reply_send(struct fer_qp *qp, unsigned int budget);

#endif
