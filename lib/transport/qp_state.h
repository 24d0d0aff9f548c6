/* SPDX-License-Identifier: BSD-3-Clause */
/* Moving a QP between states. Control calls check their arguments first, and use a step. */
#ifndef FERRULE_TRANSPORT_QP_STATE_H
#define FERRULE_TRANSPORT_QP_STATE_H

#include "transport/qp.h"

/* Drops all work and protocol state, and leaves the QP in reset. */
void qp_reset(struct fer_qp *qp);

/* Whether a QP may go to this state with no connection being made. Not for reset and error. */
bool qp_may_move(const struct fer_qp *qp, enum fer_qp_state to);
void qp_move(struct fer_qp *qp, enum fer_qp_state to);

/* To RTR, once the route is open. `replies` has a power of two of `slots`, or is NULL. */
void qp_start_receiving(struct fer_qp *qp, const struct fer_connect_opts *opts, uint32_t mtu,
			struct reply *replies, uint32_t slots);

/* From RTR to RTS. */
void qp_start_sending(struct fer_qp *qp, const struct fer_connect_opts *opts);

/* Notes why the QP is going to fail, and counts the cause. */
void qp_note_failure(struct fer_qp *qp, struct failure failure);

/* Moves the QP to error for the reason last noted, and flushes it. */
void qp_fail(struct fer_qp *qp);

/* The two together, for a cause outside the protocol. Does nothing to a QP that is in error. */
void qp_abort(struct fer_qp *qp, enum cause cause);

/* Ends the sends that are posted on a QP that is in error. */
void qp_flush(struct fer_qp *qp);

/* A shared WQ has left the ready state: takes its buffers away from the QPs that hold one. */
void wq_withdraw(struct fer_wq *wq);

#endif
