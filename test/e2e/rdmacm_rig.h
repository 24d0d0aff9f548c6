/* SPDX-License-Identifier: BSD-3-Clause */
/* What the tests of the drop-in librdmacm share: two channels, and the steps of a connection. */
#ifndef FERRULE_TEST_RDMACM_RIG_H
#define FERRULE_TEST_RDMACM_RIG_H

#include <rdma/rdma_verbs.h>

#include "verbs_rig.h"

#define V4 "192.0.2.1"
#define V6 "2001:db8::1"

extern struct rdma_event_channel *servers, *clients;

int open_channels(void **state);
/* The IDs that a test leaves go with them, which frees their ports for the next. */
int close_channels(void **state);

/* Valid until the next call. */
struct sockaddr *address(const char *ip, uint16_t port);
struct rdma_cm_event *await(struct rdma_event_channel *channel, enum rdma_cm_event_type type);
/* Acknowledges the event, and returns its status. */
int pass(struct rdma_event_channel *channel, enum rdma_cm_event_type type);

struct rdma_cm_id *new_id(struct rdma_event_channel *channel);
struct rdma_cm_id *listen_on(const char *ip, uint16_t port);
void add_qp(struct rdma_cm_id *id);
struct rdma_cm_id *resolve(const char *ip, uint16_t port);
struct rdma_cm_id *dial(const char *ip, uint16_t port, struct rdma_conn_param *param);

#endif
