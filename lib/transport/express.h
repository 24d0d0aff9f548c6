/* SPDX-License-Identifier: BSD-3-Clause */
/* Fast paths that handle a run of ordinary packets in one loop. */
#ifndef FERRULE_TRANSPORT_EXPRESS_H
#define FERRULE_TRANSPORT_EXPRESS_H

#include "transport/qp.h"

/*
 * Each returns how many packets it handled. It stops before anything unusual or wrong, which the
 * general code then takes, so none of them ever reports an error. One key check may cover several
 * packets: revoking a key waits for the whole poll anyway.
 */

/* Short RC WRITEs, and the Middle packets of RC WRITEs, SENDs and READ responses. */
unsigned int express_receive(struct fer_qp *qp, const struct train *train);

/* Short SENDs and WRITEs, and Middle packets. `window` is what is left of it. */
unsigned int express_send(struct fer_qp *qp, uint32_t head, unsigned int budget, uint32_t window);

/* The Middle packets of a READ's responses. */
unsigned int express_reply(struct fer_qp *qp, struct reply *reply, unsigned int budget);

#endif
