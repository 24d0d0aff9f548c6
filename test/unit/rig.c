/* SPDX-License-Identifier: BSD-3-Clause */
/* The rig's devices, and the objects that tests make on them. */
#include "rig.h"

enum kind {
	KIND_PD,
	KIND_CQ,
	KIND_QP,
	KIND_WQ,
	KIND_TABLE,
	KIND_AH,
	KIND_MR,
	KIND_MW
};

struct end a, b;
struct sim *sim;

static struct {
	void *object;
	enum kind kind;
} owned[4096];
static size_t owned_count;

static void *own(enum kind kind, void *object)
{
	assert_in_range(owned_count, 0, RTE_DIM(owned) - 1);
	owned[owned_count].kind = kind;
	return owned[owned_count++].object = object;
}

static int destroy_kind(enum kind kind, void *object)
{
	switch (kind) {
	case KIND_PD:
		return fer_pd_destroy(object);
	case KIND_CQ:
		return fer_cq_destroy(object);
	case KIND_QP:
		return fer_qp_destroy(object);
	case KIND_WQ:
		return fer_wq_destroy(object);
	case KIND_TABLE:
		return fer_ind_table_destroy(object);
	case KIND_AH:
		return fer_ah_destroy(object);
	case KIND_MR:
		return fer_mr_deregister(object);
	default:
		return fer_mw_destroy(object);
	}
}

int destroy(void *object)
{
	for (size_t i = owned_count; i--;) {
		if (owned[i].object != object)
			continue;

		const int result = destroy_kind(owned[i].kind, object);

		if (result == 0)
			owned[i] = owned[--owned_count];
		return result;
	}
	return -ENOENT;
}

struct fer_pd *new_pd(struct end *end, uint32_t flags)
{
	struct fer_pd *pd;

	OK(fer_pd_create(end->dev, flags, &pd));
	return own(KIND_PD, pd);
}

struct fer_cq *new_cq(struct end *end, uint32_t depth)
{
	struct fer_cq_opts opts;
	struct fer_cq *cq;

	fer_cq_opts_init(&opts, sizeof(opts));
	opts.depth = depth;
	opts.context = end;
	OK(fer_cq_create(end->engine, &opts, &cq));
	return own(KIND_CQ, cq);
}

struct fer_qp *new_qp(struct end *end)
{
	struct fer_qp *qp;

	end->qp_opts.send_cq = end->cq;
	OK(fer_qp_create(end->pd, &end->qp_opts, &qp));
	return own(KIND_QP, qp);
}

struct fer_wq *new_wq(struct fer_pd *pd, struct fer_cq *cq)
{
	struct fer_wq_opts opts;
	struct fer_wq *wq;

	fer_wq_opts_init(&opts, sizeof(opts));
	opts.cq = cq;
	opts.engine = cq ? NULL : b.engine;
	opts.context = pd;
	OK(fer_wq_create(pd, &opts, &wq));
	return own(KIND_WQ, wq);
}

struct fer_ind_table *new_table(struct fer_wq *const *wqs, unsigned int count, const uint8_t *key)
{
	struct fer_ind_table *table;

	OK(fer_ind_table_create(b.dev, wqs, count, key, &table));
	return own(KIND_TABLE, table);
}

struct fer_ah *new_ah(struct end *end, struct fer_ip peer)
{
	struct fer_path path = end->connect.path;
	struct fer_ah *ah;

	path.peer = peer;
	OK(fer_ah_create(end->pd, &path, &ah));
	return own(KIND_AH, ah);
}

struct fer_mr *new_region(struct fer_pd *pd, void *addr, uint64_t length, uint32_t access)
{
	struct fer_mr *mr;

	OK(fer_mr_register(pd, addr, length, access, &mr));
	return own(KIND_MR, mr);
}

struct fer_mr *new_region_at(void *addr, uint64_t length, uint64_t base)
{
	struct fer_mr *mr;

	OK(fer_mr_register_at(b.pd, addr, length, base, ALL_RIGHTS, &mr));
	return own(KIND_MR, mr);
}

struct fer_mr *new_dma_region(struct fer_pd *pd, uint32_t access)
{
	struct fer_mr *mr;

	OK(fer_mr_create_dma(pd, access, &mr));
	return own(KIND_MR, mr);
}

struct fer_mr *new_fast_region(struct fer_pd *pd, uint32_t max_pages, uint32_t page_size)
{
	struct fer_mr *mr;

	OK(fer_mr_create_fast(pd, max_pages, page_size, &mr));
	return own(KIND_MR, mr);
}

struct fer_mw *new_window(struct fer_pd *pd, enum fer_mw_type type)
{
	struct fer_mw *mw;

	OK(fer_mw_create(pd, type, &mw));
	return own(KIND_MW, mw);
}

struct end *peer_of(const struct end *end)
{
	return end == &a ? &b : &a;
}

void mark(void)
{
	wire.count = 0;
	wire.drop = 0;
	wire.cut = false;
	fer_dev_counters(a.dev, a.marked, RTE_DIM(a.marked));
	fer_dev_counters(b.dev, b.marked, RTE_DIM(b.marked));
}

uint64_t counted(struct end *end, enum fer_counter counter)
{
	uint64_t values[RTE_DIM(end->marked)];

	assert_int_equal(fer_dev_counters(end->dev, values, counter + 1), counter + 1);
	return values[counter] - end->marked[counter];
}

static void connect_end(struct end *end)
{
	const struct end *peer = peer_of(end);
	const uint32_t psn = peer->connect.sq_psn;

	if (qp_info(end->qp).type >= FER_QP_UD)
		return;
	end->connect.path.peer = peer->ip;
	end->connect.qpn = fer_qp_number(peer->qp);
	end->connect.rq_psn = psn == FER_PSN_OWN ? fer_qp_first_psn(peer->qp) : psn;
	OK(fer_qp_connect(end->qp, &end->connect));
}

static void connect_pair(void)
{
	struct fer_event event;

	connect_end(&a);
	connect_end(&b);
	sim_settle(sim);
	while (fer_dev_poll_events(a.dev, &event, 1) > 0 ||
	       fer_dev_poll_events(b.dev, &event, 1) > 0)
		continue;
	mark();
}

void new_pair(enum fer_qp_type type)
{
	a.qp_opts.type = b.qp_opts.type = type;
	a.qp = new_qp(&a);
	b.qp = new_qp(&b);
	connect_pair();
}

void reconnect(void)
{
	OK(fer_qp_set_state(a.qp, FER_QP_RESET));
	OK(fer_qp_set_state(b.qp, FER_QP_RESET));
	sim_settle(sim);
	connect_pair();
}

void move_to_new_pd(uint32_t flags)
{
	b.pd = new_pd(&b, flags);
	b.key = fer_mr_lkey(new_region(b.pd, b.mem, MEMORY, ALL_RIGHTS));
	new_pair(FER_QP_RC);
}

static void open_end(struct end *end, const struct sim_node_opts *opts)
{
	const int node = sim_add_node(sim, opts, &end->dev);

	OK(RTE_MIN(node, 0));
	end->node = node;
	end->ip = sim_ip(node);
	end->engine = fer_dev_engine(end->dev, 0);
	end->dump_key = dev_info(end).dump_fill_lkey;
	end->pd = new_pd(end, 0);
	end->cq = new_cq(end, 1024);
	end->key = fer_mr_lkey(new_region(end->pd, end->mem, MEMORY, ALL_RIGHTS));
	fer_qp_opts_init(&end->qp_opts, sizeof(end->qp_opts));
	end->qp_opts.signal_all = 1;
	end->qp_opts.context = end;
	fer_connect_opts_init(&end->connect, sizeof(end->connect));
	end->connect.mtu = MTU;
	end->connect.transport.adaptive = 0;
}

void rig_open(const struct sim_node_opts *opts)
{
	OK(sim_create(NULL, &sim));
	memory_attach();
	wire_attach();
	open_end(&a, opts);
	open_end(&b, opts);
	new_pair(FER_QP_RC);
}

void rig_close(void)
{
	for (size_t before = SIZE_MAX; owned_count < before;) {
		before = owned_count;
		for (size_t i = owned_count; i--;)
			destroy(owned[i].object);
	}

	const size_t undestroyed = owned_count;

	owned_count = 0;
	assert_int_equal(undestroyed, 0);
	OK(fer_dev_close(a.dev));
	OK(fer_dev_close(b.dev));
	assert_int_equal(sim_stats(sim)->leaked_mbufs, 0);
	sim_destroy(sim);
	wire_check();
	check_memory();
}

void rig_reopen(uint32_t engines, enum fer_dma_key_mode mode)
{
	struct sim_node_opts opts;

	sim_node_opts_init(&opts);
	opts.engines = engines;
	opts.dma_key_mode = mode;
	rig_close();
	rig_open(&opts);
}
