/* SPDX-License-Identifier: BSD-3-Clause */
/* What the engine asks of the transport in each poll. */
#ifndef FERRULE_TRANSPORT_TRANSPORT_H
#define FERRULE_TRANSPORT_TRANSPORT_H

#include "transport/qp.h"

/* Looks at queues that were posted to, and at CQs that have got room. Returns how many. */
unsigned int transport_answer_doorbell(struct transport *transport);

/* Packets with good ICRCs, for this QP. For UD, their destination is known to be ours. */
void transport_receive(struct fer_qp *qp, const struct train *train);

/* Fills the outbox: acknowledgements first, then a turn for each QP that is ready. */
void transport_transmit(struct transport *transport);

static inline bool transport_has_output(const struct transport *transport)
{
	return !TAILQ_EMPTY(&transport->ready) || !TAILQ_EMPTY(&transport->acks);
}

#endif
