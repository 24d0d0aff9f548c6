/* SPDX-License-Identifier: BSD-3-Clause */
/* Simulated hosts for tests. Whatever goes wrong in here fails the test. */
#ifndef FERRULE_TEST_RIG_H
#define FERRULE_TEST_RIG_H

#include <rte_common.h>

#include "sim/dice.h"
#include "sim/sim.h"
#include "unit/check.h"
#include "unit/roce.h"

#define require(condition, ...)              \
	do {                                 \
		if (!(condition))            \
			FAILED(__VA_ARGS__); \
	} while (0)
#define FAILED(...) rig_fail(__FILE__, __LINE__, __VA_ARGS__)

/* For calls that return a negative errno value on failure. */
#define must(call) require((call) >= 0, "%s: %s", #call, fer_last_error())

__rte_format_printf(3, 4) _Noreturn void rig_fail(const char *file, int line, const char *format,
						  ...);

enum {
	RIG_HOSTS = 65,
	ALL_ACCESS = FER_ACCESS_LOCAL_WRITE | FER_ACCESS_REMOTE_WRITE | FER_ACCESS_REMOTE_READ |
		     FER_ACCESS_REMOTE_ATOMIC,
};

struct host {
	struct sim *sim;
	unsigned int node;
	struct fer_dev *dev;
	struct fer_pd *pd;
	struct fer_cq *cq;
	uint8_t *memory; /* Random at first, and registered so that addresses are offsets. */
	struct fer_mr *mr;
	uint32_t key;
	struct fer_qp **qps; /* From host_qp(). */
	unsigned int qp_count;
};

struct rig {
	struct sim *sim;
	unsigned int count;
	struct host hosts[RIG_HOSTS];
};

/* One end of a connection. */
struct end {
	struct host *host;
	struct fer_qp *qp;
	const struct host *peer;
};

/* What the stack holds of its heap, and a way to make one allocation fail. */
extern struct heap_watch {
	long objects;
	long fail_in; /* The allocation that brings this to 0 fails. */
} heap_watch;

/* NULL options mean the defaults. */
void rig_open(struct rig *rig, const struct sim_opts *opts);
struct host *rig_add(struct rig *rig, const struct sim_node_opts *opts, size_t memory);

/* Destroys what the rig made, and fails if any object, heap block or mbuf remains. */
void rig_close(struct rig *rig);

/* The options of a QP that completes everything on the host's CQ. */
struct fer_qp_opts host_qp_opts(const struct host *host, enum fer_qp_type type);

/* A QP that the rig destroys, unless host_destroy_qp() has. */
struct fer_qp *host_qp(struct host *host, const struct fer_qp_opts *opts);
void host_destroy_qp(struct host *host, struct fer_qp *qp);

struct fer_connect_opts connect_opts(uint32_t mtu);

/* Connects two QPs to each other. An IPv6 `path.peer` in the options selects IPv6. */
void rig_connect(const struct end ends[2], struct fer_connect_opts opts);

/* Creates and connects two RC QPs, and lets the hosts find each other. */
void rig_pair(struct host *a, struct host *b, struct fer_connect_opts opts, struct end ends[2]);

/* Two default hosts with such a pair. */
void rig_open_pair(struct rig *rig, size_t memory, struct fer_connect_opts opts,
		   struct end ends[2]);

/* Creates a channel on each host, and listens on b's. */
struct fer_cm_id *rig_cm_listen(struct host *a, struct host *b, struct fer_cm_channel *channels[2],
				uint16_t port);

/* Creates two RC QPs, and connects them through those channels. */
void rig_cm_pair(struct host *a, struct host *b, struct fer_cm_channel *const channels[2],
		 uint16_t port, struct end ends[2], struct fer_cm_id *ids[2]);

/* Runs until the channel's next event, and fails if it has another type or never comes. */
struct fer_cm_event cm_expect(struct sim *sim, struct fer_cm_channel *channel,
			      enum fer_cm_event_type type);

/* Posts a request on the hosts' memory. Its ID and immediate are `local`; an atomic adds 1. */
void end_post(const struct end *end, enum fer_op op, uint64_t local, uint64_t remote,
	      uint32_t length);
void end_post_recv(const struct end *end, uint64_t local, uint32_t length);

/* Runs until the host's next completion, and fails if that never comes. */
struct fer_wc host_wait(struct host *host);

/* Also fails if it has another status. */
struct fer_wc host_expect(struct host *host, enum fer_status status);

/* Fails if the host has a completion. */
void host_expect_none(struct host *host);

uint64_t host_counter(const struct host *host, enum fer_counter counter);
struct fer_dev_info host_info(const struct host *host);
struct fer_qp_info qp_info(struct fer_qp *qp);
struct fer_qp_failure qp_why(struct fer_qp *qp);

/* The next request that a connected QP expects from its peer, for the test to fill in. */
struct roce end_next_packet(const struct end *end, uint32_t opcode);

/* Has the packet arrive at a host, and runs until all is quiet. */
void host_inject(const struct host *host, const struct roce *packet);

#endif
