/* SPDX-License-Identifier: BSD-3-Clause */
/* Placing the packets of incoming SENDs and WRITEs, for every transport. */
#ifndef FERRULE_TRANSPORT_MESSAGE_H
#define FERRULE_TRANSPORT_MESSAGE_H

#include "transport/qp.h"

/* What becomes of a packet: 0, or the syndrome that an RC responder answers with. */
enum {
	ACCEPTED = 0
};

struct refusal {
	struct fault fault;
	enum fer_counter cause;
};

static inline uint8_t refuse_packet(struct refusal *refusal, uint8_t syndrome,
				    enum fer_counter cause)
{
	refusal->cause = cause;
	return syndrome;
}

/* The rkey check. Zero bytes need no key, and get an empty span. */
static __rte_always_inline uint8_t check_remote(const struct fer_qp *qp, uint32_t rkey,
						uint64_t addr, uint32_t length, uint32_t need,
						struct span *span, struct refusal *refusal)
{
	if (unlikely(length == 0)) {
		*span = (struct span){0};
		return ACCEPTED;
	}

	enum fer_counter cause = key_check(qp->pd, qp->incarnation, rkey, addr, length, need, span);

	if (likely(!cause))
		return ACCEPTED;
	refusal->fault = (struct fault){addr, length, rkey, need};
	return refuse_packet(refusal, NAK_ACCESS, cause);
}

/* These take a packet that is in sequence. A receive that is at fault is completed. */
uint8_t message_take_write(struct fer_qp *qp, const struct packet *packet, struct refusal *refusal);
uint8_t message_take_send(struct fer_qp *qp, const struct packet *packet, struct refusal *refusal);

/* Fills the WQ's next receive with `head` and `body`, and completes it from `wc`. */
uint8_t message_take_datagram(const struct fer_qp *qp, struct fer_wq *wq, const uint8_t *head,
			      uint32_t head_length, const uint8_t *body, struct fer_wc wc,
			      struct refusal *refusal);

/* What UC, UD and raw QPs do in place of a NAK. */
void message_drop(struct fer_qp *qp, uint8_t syndrome, const struct refusal *refusal);

#endif
