/* SPDX-License-Identifier: BSD-3-Clause */
/* What UD and raw Ethernet QPs share: a message is one frame, and needs no answer. */
#ifndef FERRULE_TRANSPORT_DATAGRAM_H
#define FERRULE_TRANSPORT_DATAGRAM_H

#include "transport/requester.h"
#include "transport/responder.h"

/* Builds up to `budget` frames. Returns whether it would go on if it could. */
bool datagram_send(struct fer_qp *qp, unsigned int budget);

/* Opens the data of the next request to send. If a key refuses, the QP fails. */
bool datagram_open(struct fer_qp *qp, struct send_wqe *wqe, struct cursor *data);

/* Fills the WQ's next receive with `head` and `body`. Returns its completion; NULL if refused. */
struct fer_wc *datagram_place(const struct fer_qp *qp, struct fer_wq *wq, const uint8_t *head,
			      uint32_t head_length, const uint8_t *body, struct outcome outcome,
			      struct refusal *refusal);

#endif
