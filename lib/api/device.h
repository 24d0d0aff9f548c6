/* SPDX-License-Identifier: BSD-3-Clause */
/* The device, and how a control call gets exclusive use of it and its engines. */
#ifndef FERRULE_API_DEVICE_H
#define FERRULE_API_DEVICE_H

#include <pthread.h>

#include <ferrule/ferrule.h>

#include "api/failure_log.h"
#include "base/error.h"
#include "base/event_queue.h"
#include "base/options.h"
#include "engine/engine.h"
#include "transport/qp_state.h"

/*
 * What control calls change keys with. Programs register from DPDK's memory callback, which runs
 * inside DPDK's allocator. So whoever holds this lock neither calls that allocator nor takes the
 * device's lock, under which it is called.
 */
struct registry {
	pthread_mutex_t lock;
	struct heap heap;
	struct random random;
};

struct fer_dev {
	struct dev_shared shared; /* What the engines share: the link, net, cm and keys. */
	/*
	 * Recursive, so a control call may use other control calls. A thread that waits for it may
	 * have an engine to poll, so rings are allocated and freed without it.
	 */
	pthread_mutex_t lock;
	/* Taken before `lock`, and held while the capture's file is written. */
	pthread_mutex_t capture_lock;
	struct registry registry;
	struct heap heap;
	_Atomic uint64_t memory_bytes;
	struct random random;
	bool open; /* Reports from the link are heeded. */
	bool ecn;
	uint32_t hold_kib;
	uint32_t cnp_dscp;
	uint8_t dscp_priority[MAX_DSCP + 1];
	uint8_t rx_burst;
	atomic_bool link_up; /* Changed under the lock. */
	bool port_lost;
	struct event_source link_events;
	TAILQ_ENTRY(fer_dev) query_entry;
	uint32_t query_id;
	uint32_t next_qp_serial;
	uint64_t qp_incarnations;
	uint32_t pds, cqs, wqs, qps, ahs, ind_tables, cm_channels;
	struct failure_log failures;
	struct kernel_interface *kernel_interface; /* Set once, under the lock. */
	struct beside_kernel *beside_kernel;
};

static inline struct fer_dev *engine_dev(const struct fer_engine *engine)
{
	return container_of(engine->shared, struct fer_dev, shared);
}

static inline struct fer_dev *pd_dev(const struct fer_pd *pd)
{
	return container_of(pd->keys, struct fer_dev, shared.keys);
}

static inline struct fer_engine *qp_engine(const struct fer_qp *qp)
{
	return container_of(qp->transport, struct fer_engine, transport);
}

void dev_lock(struct fer_dev *dev);
void dev_unlock(struct fer_dev *dev);

/* engine_run_step() under the device's lock. */
void control_run(struct fer_engine *engine, step_fn *step, void *arg);

/*
 * Pauses every engine, for the rare change to what they all read. Needs the device's lock. What
 * comes between the two keeps to the rules of a step.
 */
void dev_pause(struct fer_dev *dev);
void dev_resume(struct fer_dev *dev);

/* The QP with this number, or NULL. Needs the device's lock. qp->serial tells a reused number. */
struct fer_qp *dev_find_qp(struct fer_dev *dev, uint32_t qpn);

/* These change the device alone, whatever kernel interface it has. They need its lock. */
int dev_add_address(struct fer_dev *dev, const struct fer_address *address);
int dev_remove_address(struct fer_dev *dev, const struct fer_ip *ip);

/* The largest path MTU that fits the link, or 0 if none does. */
uint32_t dev_max_mtu(const struct fer_dev *dev, bool ipv4);

/* What the link calls when its state changes. */
void dev_on_link_event(void *dev, enum link_event event);
bool dev_try_link_event(void *dev, enum link_event event);

/* A receive queue with its ring, shared or not, in no list yet. NULL on failure. */
struct fer_wq *wq_allocate(struct fer_engine *engine, struct fer_pd *pd, uint32_t depth,
			   uint32_t max_sge);
void wq_free(struct fer_wq *wq);

/* fer_qp_connect(). A `foreign` peer is known not to be Ferrule, and gets no offer. */
int qp_connect(struct fer_qp *qp, const struct fer_connect_opts *given, bool foreign);

/* Drops all that a QP holds, and leaves it in reset. Needs the device's lock. */
void qp_clear(struct fer_qp *qp);

/* Runs a step that changes a QP's state, on the engines that use the QP. Needs the device's lock.
 */
void qp_run_step(struct fer_qp *qp, step_fn *step, void *arg);

/* Why a QP in error failed. Needs the device's lock, but holds no engine. */
void qp_describe_failure(const struct fer_qp *qp, struct fer_qp_failure *described);

int check_qp_access(uint32_t access);

/* Validates options as fer_qp_connect() would. */
int check_transport_opts(const struct fer_transport_opts *transport);

#endif
