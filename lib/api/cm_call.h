/* SPDX-License-Identifier: BSD-3-Clause */
/* What the connection manager's control calls share. */
#ifndef FERRULE_API_CM_CALL_H
#define FERRULE_API_CM_CALL_H

#include "api/device.h"
#include "cm/conn.h"

/* Ends a call that has the device's lock. Returns `result`. */
static inline int cm_leave(struct fer_dev *dev, int result)
{
	cm_reap(dev->shared.cm);
	dev_unlock(dev);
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

/*
 * A connection names its QP by number and serial, since the QP may be destroyed first. The QP may
 * be another engine's, so these run between the CM's steps, and not in them.
 */

/* Checks that a QP can serve a connection, and describes it for the peer. */
int cm_qp_offer(struct fer_dev *dev, struct fer_qp *qp, bool datagram, struct cm_offer *offer);

/* Our side of a connection while it is worked out. Engine 0 may be sending the connection's own. */
struct cm_terms {
	struct cm_offer ours;
	struct fer_transport_opts transport;
	uint32_t mtu;
};

/* Negotiates the READ depths in `terms`, and connects the QP. Changes nothing on failure. */
int cm_qp_connect(struct conn *conn, struct cm_terms *terms);

/* Whether the peer's packets have reached the QP. */
bool cm_qp_has_received(struct conn *conn);

/* Does nothing unless the QP is still in this connection. */
void cm_qp_flush(struct conn *conn);

#endif
