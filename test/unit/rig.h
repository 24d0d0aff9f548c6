/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two simulated devices, `a` and `b`, with a connected RC QP each, made afresh for every test.
 *
 * A test fails if a device sends a packet that roce.c cannot decode, if a byte of either end's
 * memory changes that the test did not account for, or if a device cannot close without a leak.
 */
#ifndef FERRULE_TEST_RIG_H
#define FERRULE_TEST_RIG_H

#include <errno.h>
#include <string.h>

#include <rte_common.h>

#include "check.h"
#include "roce.h"
#include "sim/sim.h"

/* Defines a test, which joins the group that is named after its file. */
#define TEST(name)                                                \
	static void name(void **state);                           \
	__attribute__((constructor)) static void add_##name(void) \
	{                                                         \
		add_test(__FILE__, #name, name);                  \
	}                                                         \
	static void name(__rte_unused void **state)

void add_test(const char *file, const char *name, CMUnitTestFunction test);

enum {
	MTU = 1024,
	PAGE = 512,
	MEMORY = 32768,
	REMOTE_RIGHTS = FER_ACCESS_REMOTE_READ | FER_ACCESS_REMOTE_WRITE | FER_ACCESS_REMOTE_ATOMIC,
	ALL_RIGHTS = FER_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS | FER_ACCESS_BIND,
	WIRE_LOG = 256,
};

/* The rig's calls use whatever a test has put in these fields. */
struct end {
	unsigned int node;
	struct fer_ip ip;
	struct fer_dev *dev;
	struct fer_engine *engine;
	struct fer_pd *pd;
	struct fer_cq *cq;
	struct fer_qp *qp;
	struct fer_qp_opts qp_opts;	 /* Every send is signalled. */
	struct fer_connect_opts connect; /* Path MTU `MTU`, and exact timeouts. */
	uint8_t *mem;			 /* MEMORY bytes of DPDK's, between guard pages. */
	uint32_t key;			 /* Of all of `mem`, with every right. */
	uint32_t dump_key;
	uint64_t marked[128];
};

struct logged {
	const struct end *sender;
	uint64_t time;
	struct roce packet;
	uint8_t frame[FRAME_MAX];
};

/* RoCE packets since mark(), dropped or not. */
struct wire {
	unsigned int count;
	struct logged log[WIRE_LOG];
	uint64_t drop; /* Bit n drops packet n. */
	bool cut;      /* Drops everything. */
};

extern struct end a, b;
extern struct sim *sim;
extern struct wire wire;

#define VA(pointer) ((uint64_t)(uintptr_t)(pointer))
#define OK(call) check_ok((call), #call, __FILE__, __LINE__)

/* The call fails with that errno value, and a sentence that contains `word`. */
#define REFUSED(call, error, word) check_refused((call), error, word, __FILE__, __LINE__)

#define SGES(...)                               \
	.sge = (struct fer_sge[]){__VA_ARGS__}, \
	.num_sge = sizeof((struct fer_sge[]){__VA_ARGS__}) / sizeof(struct fer_sge)

/* An SGE in an end's memory, and the remote address of a place there. */
#define AT(end, offset, length) ((struct fer_sge){VA((end).mem + (offset)), length, (end).key})
#define REMOTE(end, offset) .remote.addr = VA((end).mem + (offset)), .remote.rkey = (end).key

#define POST(qp, ...) OK(fer_post_send(qp, &(struct fer_send_wr){__VA_ARGS__}, 1) - 1)
#define RECEIVE(qp, ...) OK(fer_post_recv(qp, &(struct fer_recv_wr){__VA_ARGS__}, 1) - 1)
#define WQ_RECEIVE(wq, ...) OK(fer_wq_post(wq, &(struct fer_recv_wr){__VA_ARGS__}, 1) - 1)

/* rig.c: devices and objects. What is left of them is destroyed after the test. */

void rig_open(const struct sim_node_opts *opts);
void rig_close(void);
void rig_reopen(uint32_t engines, enum fer_dma_key_mode mode);
struct end *peer_of(const struct end *end);

struct fer_pd *new_pd(struct end *end, uint32_t flags);
struct fer_cq *new_cq(struct end *end, uint32_t depth);
struct fer_qp *new_qp(struct end *end);
struct fer_wq *new_wq(struct fer_pd *pd, struct fer_cq *cq);
struct fer_ind_table *new_table(struct fer_wq *const *wqs, unsigned int count, const uint8_t *key);
struct fer_ah *new_ah(struct end *end, struct fer_ip peer);
struct fer_mr *new_region(struct fer_pd *pd, void *addr, uint64_t length, uint32_t access);
struct fer_mr *new_region_at(void *addr, uint64_t length, uint64_t base);
struct fer_mr *new_dma_region(struct fer_pd *pd, uint32_t access);
struct fer_mr *new_fast_region(struct fer_pd *pd, uint32_t max_pages, uint32_t page_size);
struct fer_mw *new_window(struct fer_pd *pd, enum fer_mw_type type);

/* Makes the right call to destroy any of the above, and returns its result. */
int destroy(void *object);

/* Each of these leaves a.qp and b.qp ready, no completions or events, and a new mark. */
void new_pair(enum fer_qp_type type);
void reconnect(void);

/* Gives `b` a new PD, with its own key and a new pair. */
void move_to_new_pd(uint32_t flags);

/* Counts and logs from now on, and stops dropping. */
void mark(void);
uint64_t counted(struct end *end, enum fer_counter counter);

/* wire.c: seeing and forging packets. */

void wire_attach(void);
void wire_check(void);

/* How many packets an end has sent since the mark, and the nth of them. */
unsigned int sent_count(const struct end *end);
const struct roce *sent(const struct end *end, unsigned int n);

/* The end's latest packet is this acknowledgement. */
void check_reply(const struct end *end, uint32_t syndrome, uint32_t psn);

/* A packet from the peer to an end's QP, with the next PSN and `length` of the peer's bytes. */
struct roce forge(struct end *to, uint32_t opcode, uint32_t length);

/* As forge(), for `total` bytes at the start of the end's memory. */
struct roce forge_rdma(struct end *to, uint32_t opcode, uint32_t length, uint32_t total);

/* Both settle afterwards. */
void inject(const struct end *to, struct roce packet);
void inject_frame(const struct end *to, const uint8_t *frame, size_t size);

static inline uint32_t psn_after(uint32_t psn, int32_t count)
{
	return (psn + count) % PSN_SPACE;
}

/* expect.c: outcomes. */

void check_ok(int result, const char *call, const char *file, int line);
void check_refused(int result, int error, const char *word, const char *file, int line);
void check_contains(const char *text, const char *word);

/* Runs until the CQ has a completion, and then until the wire is quiet. */
struct fer_wc completion(struct fer_cq *cq, enum fer_status status);
struct fer_wc next_completion(struct fer_cq *cq);
struct fer_wc success(struct fer_cq *cq);
void no_completion(struct fer_cq *cq);

/* The unread events are of exactly these types. Returns the first. */
#define EVENT(type) (1U << FER_EVENT_##type)
struct fer_event check_events(struct end *end, uint32_t types);

struct fer_qp_info qp_info(struct fer_qp *qp);
struct fer_wq_info wq_info(struct fer_wq *wq);
struct fer_dev_info dev_info(struct end *end);
struct fer_qp_failure qp_why(struct fer_qp *qp);

/* The end's QP is in error, and its reason and counters agree on the cause. */
struct fer_qp_failure check_failed(struct end *end, enum fer_counter cause);

/* Fills both ends' memory with new bytes. */
void scramble(void);

/* `to` holds those bytes, and was allowed to change. */
void check_bytes(const void *to, const void *from, size_t length);

/* Nothing else has changed since scramble(). */
void check_memory(void);

void memory_attach(void);

/* use.c: every way to use a key of `b`, through real packets. */

enum use {
	SOURCE = 1 << 0,
	READ_INTO = 1 << 1,
	RECEIVE_INTO = 1 << 2,
	ATOMIC_INTO = 1 << 3,
	PEER_READ = 1 << 4,
	PEER_WRITE = 1 << 5,
	PEER_ATOMIC = 1 << 6,

	/* Atomics are apart, since they need 8 aligned bytes. */
	INTO = READ_INTO | RECEIVE_INTO,
	LOCAL = SOURCE | INTO,
	PEER = PEER_READ | PEER_WRITE,
	ANY_SIZE = LOCAL | PEER,
	EVERY_USE = ANY_SIZE | ATOMIC_INTO | PEER_ATOMIC,
};

/* What a request calls some bytes, and where they should really be, if anywhere. */
struct span {
	uint64_t addr;
	uint32_t length;
	uint32_t key;
	uint8_t *bytes;
	void *const *pages; /* Or `offset` bytes into this list of PAGE-sized pages. */
	size_t offset;
};

static inline struct span span_at(void *bytes, uint32_t length, uint32_t key)
{
	return (struct span){VA(bytes), length, key, bytes};
}

/*
 * These return 0, or the counter that names the refusal. They check that statuses, NAKs, counters,
 * events, reasons and memory all tell the same story, and reconnect after a refusal.
 */
uint32_t try_use(enum use use, struct span span);
uint32_t try_fast_reg(struct fer_fast_reg mapping);
uint32_t try_bind(struct fer_bind binding);
uint32_t try_invalidate(uint32_t key);
uint32_t try_send_invalidate(uint32_t key);

#define ALLOWED(uses, span) check_uses(uses, span, 0, __FILE__, __LINE__)
#define DENIED(uses, span, cause) check_uses(uses, span, FER_COUNTER_##cause, __FILE__, __LINE__)
#define CAUSE(call, cause) \
	assert_string_equal(fer_counter_name(call), fer_counter_name(FER_COUNTER_##cause))

void check_uses(uint32_t uses, struct span span, uint32_t cause, const char *file, int line);

/* Exactly the span is reachable: its first and last bytes are, their neighbours are not. */
void check_bounds(uint32_t uses, struct span span);

#endif
