/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a workload that has two ends. Each call returns the exit status. */
#ifndef FERRULE_PERF_RUN_H
#define FERRULE_PERF_RUN_H

#include "floor.h"
#include "peer.h"

/* Both ends are on the rig: on each engine, a flow between its first node and each other one. */
int run_local(struct rig *rig);

/* The target is a listener. `floor` may be NULL. */
int run_client(struct rig *rig, const struct fer_ip *server, struct floor *floor);

/* Two processes on memif, of which this one is the client. */
int run_memif(const struct options *options);

/* Block I/O between two processes over the kernel's TCP. */
int run_tcp(const struct options *options);

/* Serves one client, and prints the result that they share. */
int run_listener(struct rig *rig);

/* What comes before a timed measurement. */
double warm_up_seconds(const struct options *options);

#endif
