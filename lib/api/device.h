/* SPDX-License-Identifier: BSD-3-Clause */
/* The device, and how a control call gets exclusive use of it and its engines. */
#ifndef FERRULE_API_DEVICE_H
#define FERRULE_API_DEVICE_H

#include <pthread.h>

#include <ferrule/ferrule.h>

#include "base/error.h"
#include "base/mailbox.h"
#include "base/options.h"
#include "engine/engine.h"

struct fer_dev {
	struct fabric fabric; /* What the engines share: the link, net, cm and keys. */
	pthread_mutex_t lock; /* Recursive, so a control call may use other control calls. */
	struct heap heap;
	uint64_t memory_bytes;
	struct random random;
	bool ecn;
	bool link_up;
	bool port_lost;
	struct event_source link_events;
	uint32_t next_qp_serial;
	uint32_t pds, cqs, wqs, qps, ahs, ind_tables, cm_channels;
};

static inline struct fer_dev *engine_dev(const struct fer_engine *engine)
{
	return container_of(engine->fabric, struct fer_dev, fabric);
}

void dev_lock(struct fer_dev *dev);
void dev_unlock(struct fer_dev *dev);

/*
 * Takes the device's lock and waits for the engine's poll in progress, if any. Until the matching
 * leave, its polls return at once and the caller acts as the engine: it may start timers and, while
 * the outbox has room, build frames. Leaving publishes completions and sends those frames. Nests.
 */
void control_enter(struct fer_engine *engine);
void control_leave(struct fer_engine *engine);

/* The same for every engine, to change what they all read. */
void control_enter_all(struct fer_dev *dev);
void control_leave_all(struct fer_dev *dev);

/* The QP with this number, or NULL. Needs the device's lock. qp->serial tells a reused number. */
struct fer_qp *dev_find_qp(struct fer_dev *dev, uint32_t qpn);

/* The largest path MTU that fits the link, or 0 if none does. */
uint32_t dev_max_mtu(const struct fer_dev *dev, bool ipv4);

/* Validates options as fer_qp_connect() would. */
int check_transport_opts(const struct fer_transport_opts *transport);

#endif
