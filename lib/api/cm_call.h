/* SPDX-License-Identifier: BSD-3-Clause */
/* What the connection manager's control calls share. */
#ifndef FERRULE_API_CM_CALL_H
#define FERRULE_API_CM_CALL_H

#include "api/device.h"
#include "cm/conn.h"

static inline void cm_enter(struct fer_dev *dev)
{
	control_enter(fer_dev_engine(dev, 0));
	cm_reap(dev->shared.cm);
}

/* Returns `result`. */
static inline int cm_leave(struct fer_dev *dev, int result)
{
	control_leave(fer_dev_engine(dev, 0));
	return result;
}

static inline struct conn *conn_of(struct fer_cm_id *id)
{
	return container_of(id, struct conn, id);
}

static inline struct listener *listener_of(struct fer_cm_id *id)
{
	return container_of(id, struct listener, id);
}

/* A connection names its QP by number and serial, since the QP may be destroyed first. */

/* Checks that a QP can serve a connection, and describes it for the peer. */
int cm_qp_offer(struct fer_dev *dev, struct fer_qp *qp, bool datagram, struct cm_offer *offer);

/* Negotiates the READ depths, and connects the QP. Changes nothing on failure. */
int cm_qp_connect(struct conn *conn, uint32_t mtu);

/* Whether the peer's packets have reached the QP. */
bool cm_qp_has_received(struct conn *conn);

/* Does nothing unless the QP is still in this connection. */
void cm_qp_flush(struct conn *conn);

#endif
