/* SPDX-License-Identifier: BSD-3-Clause */
/* Unreliable datagrams. */
#ifndef FERRULE_TRANSPORT_UD_H
#define FERRULE_TRANSPORT_UD_H

#include "transport/requester.h"

enum step ud_send(struct fer_qp *qp, struct send_wqe *wqe);

/* Returns 1, as the handler of a train's first packet. */
unsigned int receive_datagram(struct fer_qp *qp, const struct packet *packet);

#endif
