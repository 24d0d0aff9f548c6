/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Hosts on the simulator, their objects, and what tests expect of them. Whatever goes wrong in here
 * fails the test. One rig is open at a time. pair.h and duo.h are ready-made set-ups on top of it.
 */
#ifndef FERRULE_TEST_RIG_H
#define FERRULE_TEST_RIG_H

#include <errno.h>
#include <string.h>

#include <rte_common.h>

#include "check.h"
#include "roce.h"
#include "sim/dice.h"
#include "sim/sim.h"
#include "tap.h"

#define require(condition, ...)              \
	do {                                 \
		if (!(condition))            \
			FAILED(__VA_ARGS__); \
	} while (0)
#define FAILED(...) rig_fail(__FILE__, __LINE__, __VA_ARGS__)

__rte_format_printf(3, 4) _Noreturn void rig_fail(const char *file, int line, const char *format,
						  ...);

/* The call returns 0. */
#define OK(call) check_ok((call), #call, __FILE__, __LINE__)

/* The call fails with that errno value, and a sentence that contains `word`. */
#define REFUSED(call, error, word) check_refused((call), error, word, __FILE__, __LINE__)

static inline void check_ok(int result, const char *call, const char *file, int line)
{
	if (result != 0)
		rig_fail(file, line, "%s gave %d; the latest error is: %s", call, result,
			 fer_last_error());
}

enum {
	RIG_HOSTS = 65,
	MAX_COUNTERS = 128,
	REMOTE_RIGHTS = FER_ACCESS_REMOTE_READ | FER_ACCESS_REMOTE_WRITE | FER_ACCESS_REMOTE_ATOMIC,
	DATA_RIGHTS = FER_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS,
	ALL_RIGHTS = DATA_RIGHTS | FER_ACCESS_BIND,
};

/* A device and its usual objects. The rig's calls use whatever a test has put in these fields. */
struct host {
	struct sim *sim;
	unsigned int node;
	struct fer_ip ip;
	struct fer_dev *dev;
	struct fer_engine *engine;
	struct fer_pd *pd;
	struct fer_cq *cq;
	uint8_t *mem;
	uint64_t base; /* The address by which requests name the start of `mem`. */
	struct fer_mr *mr;
	uint32_t key; /* Of all of `mem`, with every right. */
	uint32_t dump_key;
	struct fer_qp_opts qp_opts;    /* For new_qp(): RC, and every send is signalled. */
	uint64_t marked[MAX_COUNTERS]; /* What counted() subtracts. */

	/* The connection of pair.h. */
	struct fer_qp *qp;
	struct fer_connect_opts connect;
};

struct rig {
	struct sim *sim;
	unsigned int count;
	struct host *attached[RIG_HOSTS];
	struct host hosts[RIG_HOSTS]; /* From rig_add(). */
};

/* One end of a connection. */
struct end {
	struct host *host;
	struct fer_qp *qp;
	const struct host *peer;
};

/* rig.c: the simulation and its hosts. NULL options mean the defaults. */

/* What the stack holds of its heap, and a way to make one allocation fail. */
extern struct heap_watch {
	long objects;
	long fail_in; /* The allocation that brings this to 0 fails. */
} heap_watch;

void rig_open(struct rig *rig, const struct sim_opts *opts);

/* The simulation of the rig that is open. */
struct sim *rig_sim(void);

/* A host with `size` random bytes, registered so that addresses are offsets. */
struct host *rig_add(struct rig *rig, const struct sim_node_opts *opts, size_t size);

/* The same for a host and memory of the caller's, registered at `base`. */
void rig_attach(struct rig *rig, struct host *host, const struct sim_node_opts *opts, uint8_t *mem,
		size_t size, uint64_t base);

/*
 * Destroys what the rig made. Fails if any object, heap block or mbuf remains, or if the tap saw a
 * RoCE packet that roce.c cannot decode.
 */
void rig_close(struct rig *rig);

/* holds.c: what this thread's control calls hold. Using the heap meanwhile fails the test. */

extern _Thread_local struct hold_watch {
	uint64_t engines; /* A bit for the index of each that has been held. */
	unsigned int depth;
	void (*before_step)(void); /* Called once, before the next step. */
} hold_watch;

/* objects.c: objects that rig_close() destroys, unless destroy() has. */

struct fer_pd *new_pd(struct host *host, uint32_t flags);
struct fer_cq *new_cq(struct host *host, uint32_t depth);
struct fer_qp *new_qp(struct host *host);
/* NULL options mean the host's, as in new_qp(). */
struct fer_qp *new_qp_with(struct host *host, const struct fer_qp_opts *opts);
struct fer_wq *new_wq_with(struct fer_pd *pd, const struct fer_wq_opts *opts);
struct fer_ind_table *new_table(struct host *host, struct fer_wq *const *wqs, unsigned int count,
				const uint8_t *key);
struct fer_ah *new_ah(struct host *host, struct fer_ip peer);
struct fer_mr *new_region(struct fer_pd *pd, void *addr, uint64_t length, uint32_t access);
struct fer_mr *new_region_at(struct fer_pd *pd, void *addr, uint64_t length, uint64_t base);
struct fer_mr *new_dma_region(struct fer_pd *pd, uint32_t access);
struct fer_mr *new_fast_region(struct fer_pd *pd, uint32_t max_pages, uint32_t page_size);
struct fer_mr *new_signature_key(struct fer_pd *pd, uint32_t max_data_count);
struct fer_mw *new_window(struct fer_pd *pd, enum fer_mw_type type);

/* The options that new_qp() would use, with another type. */
struct fer_qp_opts host_qp_opts(const struct host *host, enum fer_qp_type type);

/* Makes the right call to destroy any of the above, and returns its result. */
int destroy(void *object);
void destroy_qps(const struct host *host);

/* For rig_open() and rig_close(). The second returns how many could not be destroyed. */
void forget_objects(void);
size_t destroy_all(void);

/* connect.c: connections, and requests on them. */

struct fer_connect_opts connect_opts(uint32_t mtu);

/* Connects a QP to the one at `opts.path.peer`, whose options have that `sq_psn`. */
void connect_to_qp(struct fer_qp *qp, struct fer_connect_opts *opts, struct fer_qp *peer,
		   uint32_t peer_sq_psn);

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

#define VA(pointer) ((uint64_t)(uintptr_t)(pointer))

#define SGES(...)                               \
	.sge = (struct fer_sge[]){__VA_ARGS__}, \
	.num_sge = sizeof((struct fer_sge[]){__VA_ARGS__}) / sizeof(struct fer_sge)

/* An SGE in a host's memory, and the remote address of a place there. */
#define AT(host, offset, length) ((struct fer_sge){(host).base + (offset), length, (host).key})
#define REMOTE(host, offset) .remote.addr = (host).base + (offset), .remote.rkey = (host).key

#define POST(qp, ...) OK(fer_post_send(qp, &(struct fer_send_wr){__VA_ARGS__}, 1) - 1)
#define RECEIVE(qp, ...) OK(fer_post_recv(qp, &(struct fer_recv_wr){__VA_ARGS__}, 1) - 1)
#define WQ_RECEIVE(wq, ...) OK(fer_wq_post(wq, &(struct fer_recv_wr){__VA_ARGS__}, 1) - 1)

/* POST() at offsets in the hosts' memory. The ID and immediate are `local`; an atomic adds 1. */
void end_post(const struct end *end, enum fer_op op, uint64_t local, uint64_t remote,
	      uint32_t length);
void end_post_recv(const struct end *end, uint64_t local, uint32_t length);

/* expect.c: outcomes. */

void check_refused(int result, int error, const char *word, const char *file, int line);
void check_contains(const char *text, const char *word);

/* These run until the CQ has a completion, and no longer. They fail if none comes. */
struct fer_wc await_completion(struct fer_cq *cq);
struct fer_wc await_status(struct fer_cq *cq, enum fer_status status);
void no_completion_yet(struct fer_cq *cq);

/* The same, but these also run until the wire is quiet. */
struct fer_wc next_completion(struct fer_cq *cq);
struct fer_wc completion(struct fer_cq *cq, enum fer_status status);
struct fer_wc success(struct fer_cq *cq);
void no_completion(struct fer_cq *cq);

/* The unread events are of exactly these types. Returns the first. */
#define EVENT(type) (1U << FER_EVENT_##type)
struct fer_event check_events(struct host *host, uint32_t types);

/* Runs until the channel's next event, and fails if it has another type or never comes. */
struct fer_cm_event cm_expect(struct sim *sim, struct fer_cm_channel *channel,
			      enum fer_cm_event_type type);

/* Since the device opened, or since the latest mark_counters(). */
uint64_t counted(const struct host *host, enum fer_counter counter);
void mark_counters(struct host *host);

struct fer_dev_info dev_info(const struct host *host);
struct fer_qp_info qp_info(struct fer_qp *qp);
struct fer_wq_info wq_info(struct fer_wq *wq);
struct fer_qp_failure qp_why(struct fer_qp *qp);

#endif
