/* SPDX-License-Identifier: BSD-3-Clause */
/* A bad argument gets an error that names the cause, and changes nothing. */
#include <rte_malloc.h>

#include "unit.h"

static struct fer_dev_info before;

static void check_unchanged(void)
{
	const struct fer_dev_info after = dev_info(&b);

	assert_memory_equal(&after, &before, sizeof(after));
	ALLOWED(EVERY_USE, span_at(b.mem, 8, b.key));
}

/* Changes one member of a copy of `good`, which `call` must then refuse by that member's name. */
#define BAD_FIELD(call, good, member, value, word) \
	do {                                       \
		__typeof__(good) bad = good;       \
		bad.member = value;                \
		REFUSED(call(&bad), EINVAL, word); \
	} while (0)

static int create_qp(const struct fer_qp_opts *opts)
{
	struct fer_qp *qp;

	return fer_qp_create(b.pd, opts, &qp);
}

static int create_cq(const struct fer_cq_opts *opts)
{
	struct fer_cq *cq;

	return fer_cq_create(b.engine, opts, &cq);
}

static int create_wq(const struct fer_wq_opts *opts)
{
	struct fer_wq *wq;

	return fer_wq_create(b.pd, opts, &wq);
}

static int connect_qp(const struct fer_connect_opts *opts)
{
	return fer_qp_connect(b.qp, opts);
}

static int post(const struct fer_send_wr *wr)
{
	return fer_post_send(b.qp, wr, 1);
}

static int receive(const struct fer_recv_wr *wr)
{
	return fer_post_recv(b.qp, wr, 1);
}

TEST(qp_options)
{
	before = dev_info(&b);
	BAD_FIELD(create_qp, b.qp_opts, size, 0, "fer_qp_opts_init");
	BAD_FIELD(create_qp, b.qp_opts, type, 4, "type");
	BAD_FIELD(create_qp, b.qp_opts, send_cq, NULL, "send_cq");
	BAD_FIELD(create_qp, b.qp_opts, sq_depth, before.max_queue_depth + 1, "sq_depth");
	BAD_FIELD(create_qp, b.qp_opts, rq_depth, before.max_queue_depth + 1, "rq_depth");
	BAD_FIELD(create_qp, b.qp_opts, max_send_sge, before.max_sge + 1, "max_send_sge");
	BAD_FIELD(create_qp, b.qp_opts, max_recv_sge, before.max_sge + 1, "max_recv_sge");
	BAD_FIELD(create_qp, b.qp_opts, max_inline, before.max_inline + 1, "max_inline");
	BAD_FIELD(create_qp, b.qp_opts, access, 1U << 20, "access");
	REFUSED(create_qp(NULL), EINVAL, "send_cq");
	check_unchanged();
}

TEST(cq_and_wq_options)
{
	struct fer_cq_opts cq;
	struct fer_wq_opts wq;

	fer_cq_opts_init(&cq, sizeof(cq));
	fer_wq_opts_init(&wq, sizeof(wq));
	wq.cq = b.cq;
	before = dev_info(&b);
	BAD_FIELD(create_cq, cq, depth, 0, "depth");
	BAD_FIELD(create_cq, cq, depth, before.max_cq_depth + 1, "depth");
	REFUSED(fer_cq_resize(b.cq, before.max_cq_depth + 1), EINVAL, "depth");
	BAD_FIELD(create_wq, wq, depth, before.max_queue_depth + 1, "depth");
	BAD_FIELD(create_wq, wq, max_sge, before.max_sge + 1, "max_sge");
	BAD_FIELD(create_wq, wq, state, FER_WQ_ERROR, "state");
	BAD_FIELD(create_wq, wq, flags, 2, "flags");
	BAD_FIELD(create_wq, wq, cq, NULL, "engine");
	check_unchanged();
}

TEST(the_limits_themselves_are_allowed)
{
	const struct fer_dev_info limits = dev_info(&a);

	assert_true(limits.max_qps == 65536 && limits.max_queue_depth == 65536);
	assert_true(limits.max_cq_depth == 1 << 20 && limits.max_sge == 32);
	assert_true(limits.max_reads == 128 && limits.max_message == 1U << 31);
	a.cq = new_cq(&a, limits.max_cq_depth);
	a.qp_opts.sq_depth = limits.max_queue_depth;
	new_pair(FER_QP_RC);
	sim_set_hook(sim, NULL, NULL);
	for (uint32_t id = 0; id < limits.max_queue_depth; id++)
		POST(a.qp, .id = id, .op = FER_OP_WRITE);
	assert_int_equal(fer_post_send(a.qp, &(struct fer_send_wr){0}, 1), 0);
	sim_settle(sim);
	for (uint32_t id = 0; id < limits.max_queue_depth; id++)
		assert_int_equal(success(a.cq).id, id);
}

TEST(a_device_holds_65536_qps_and_refuses_one_more)
{
	static struct fer_qp *qps[65535];

	b.qp_opts.sq_depth = b.qp_opts.rq_depth = 1;
	EACH(qp, qps)
		OK(fer_qp_create(b.pd, &b.qp_opts, qp));
	REFUSED(create_qp(&b.qp_opts), ENOSPC, "max_qps");
	ALLOWED(EVERY_USE, span_at(b.mem, 8, b.key));
	EACH(qp, qps)
		OK(fer_qp_destroy(*qp));
}

TEST(a_qp_and_its_queues_belong_to_one_engine)
{
	pair_reopen(2, FER_DMA_KEY_DEVICE);
	b.engine = fer_dev_engine(b.dev, 1);
	assert_null(fer_dev_engine(b.dev, 2));

	struct fer_cq *other = new_cq(&b, 1);
	struct fer_qp_opts opts[3] = {b.qp_opts, b.qp_opts, b.qp_opts};

	opts[0].recv_cq = other;
	opts[1].wq = new_wq(b.pd, other);
	opts[2].send_cq = a.cq;
	before = dev_info(&b);
	EACH(bad, opts)
		REFUSED(create_qp(bad), EXDEV, bad == &opts[2] ? "device" : "engine");
	check_unchanged();
}

TEST(connect_options)
{
	REFUSED(connect_qp(&b.connect), EINVAL, "rts");
	OK(fer_qp_set_state(b.qp, FER_QP_RESET));
	BAD_FIELD(connect_qp, b.connect, qpn, PSN_SPACE, "qpn");
	BAD_FIELD(connect_qp, b.connect, rq_psn, PSN_SPACE, "rq_psn");
	BAD_FIELD(connect_qp, b.connect, sq_psn, PSN_SPACE, "sq_psn");
	BAD_FIELD(connect_qp, b.connect, mtu, 1500, "mtu");
	BAD_FIELD(connect_qp, b.connect, mtu, 128, "mtu");
	BAD_FIELD(connect_qp, b.connect, mtu, 8192, "mtu");
	BAD_FIELD(connect_qp, b.connect, path.dscp, 64, "dscp");
	BAD_FIELD(connect_qp, b.connect, path.priority, 8, "priority");
	BAD_FIELD(connect_qp, b.connect, path.reserved[6], 1, "reserved");
	BAD_FIELD(connect_qp, b.connect, path.peer, (struct fer_ip){0}, "peer");
	BAD_FIELD(connect_qp, b.connect, transport.timeout, 32, "timeout");
	BAD_FIELD(connect_qp, b.connect, transport.retries, 8, "retries");
	BAD_FIELD(connect_qp, b.connect, transport.rnr_retries, 8, "rnr_retries");
	BAD_FIELD(connect_qp, b.connect, transport.rnr_delay, 32, "rnr_delay");
	BAD_FIELD(connect_qp, b.connect, transport.reads_out, 129, "reads_out");
	BAD_FIELD(connect_qp, b.connect, transport.reads_in, 129, "reads_in");
	OK(fer_ip_parse("198.51.100.1", &b.connect.path.peer));
	REFUSED(connect_qp(&b.connect), ENETUNREACH, "198.51.100.1");
	assert_int_equal(qp_info(b.qp).state, FER_QP_RESET);
	reconnect();
	ALLOWED(EVERY_USE, span_at(b.mem, 8, b.key));
}

TEST(a_link_must_carry_the_least_path_mtu_over_ipv6)
{
	struct sim_node_opts opts;
	struct fer_dev *dev;

	sim_node_opts_init(&opts);
	opts.mtu = 339;
	REFUSED(sim_add_node(sim, &opts, &dev), EINVAL, "340");
}

TEST(the_path_mtu_must_fit_the_link)
{
	struct sim_node_opts opts;

	sim_node_opts_init(&opts);
	opts.mtu = 1500;
	pair_close();
	pair_open(&opts);
	b.connect.mtu = FER_MTU_AUTO;
	reconnect();
	assert_true(qp_info(b.qp).mtu == 1024 && dev_info(&b).max_mtu == 1024);
	OK(fer_qp_set_state(b.qp, FER_QP_RESET));
	b.connect.mtu = 2048;
	REFUSED(connect_qp(&b.connect), EMSGSIZE, "1500");
}

TEST(region_and_window_arguments)
{
	struct fer_pd *pd;
	struct fer_mr *mr;
	struct fer_mw *mw;

	before = dev_info(&b);
	REFUSED(fer_pd_create(b.dev, 4, &pd), EINVAL, "flag");
	REFUSED(fer_mr_register(b.pd, b.mem, 8, 1U << 20, &mr), EINVAL, "access");
	REFUSED(fer_mr_register(b.pd, b.mem, 8, FER_ACCESS_ZERO_BASED, &mr), EINVAL, "access");
	REFUSED(fer_mr_register(b.pd, NULL, 8, 0, &mr), EINVAL, "NULL");
	REFUSED(fer_mr_register_at(b.pd, b.mem, UINT64_MAX - 8, 0, 0, &mr), EINVAL, "past the end");
	REFUSED(fer_mr_register_at(b.pd, b.mem, 8, UINT64_MAX - 3, 0, &mr), EINVAL, "past the end");
	REFUSED(fer_mr_create_fast(b.pd, 0, PAGE, &mr), EINVAL, "max_pages");
	REFUSED(fer_mr_create_fast(b.pd, before.max_fast_reg_pages + 1, PAGE, &mr), EINVAL,
		"max_pages");
	REFUSED(fer_mr_create_fast(b.pd, 1, 256, &mr), EINVAL, "page_size");
	REFUSED(fer_mr_create_fast(b.pd, 1, 1000, &mr), EINVAL, "page_size");
	REFUSED(fer_mw_create(b.pd, 3, &mw), EINVAL, "type");
	REFUSED(destroy(b.pd), EBUSY, "PD");
	REFUSED(fer_dev_close(b.dev), EBUSY, "PD");
	check_unchanged();
}

TEST(work_requests)
{
	const struct fer_sge big[5] = {{0, 1U << 31, b.dump_key}, {0, 1U << 31, b.dump_key}};
	struct fer_send_wr write = {.op = FER_OP_WRITE, SGES(AT(b, 0, 65)), REMOTE(a, 0)};
	struct fer_recv_wr recv = {.sge = big, .num_sge = 1};
	struct fer_send_wr other = {.op = FER_OP_WRITE, .sge = big, .num_sge = 2};

	before = dev_info(&b);
	BAD_FIELD(post, write, op, FER_OP_RECV, "op");
	BAD_FIELD(post, write, op, FER_OP_SIG_REG + 1, "op");
	BAD_FIELD(post, write, op, FER_OP_FETCH_ADD, "8 bytes");
	BAD_FIELD(post, write, flags, 0x100, "flag");
	REFUSED(post(&other), EMSGSIZE, "max_message");
	other.num_sge = 5;
	REFUSED(post(&other), E2BIG, "max_sge");
	other = write;
	other.flags = FER_SEND_INLINE;
	REFUSED(post(&other), EMSGSIZE, "inline");
	other.num_sge = 0;
	BAD_FIELD(post, other, op, FER_OP_READ, "inline");

	BAD_FIELD(receive, recv, flags, 1, "flag");
	recv.num_sge = 5;
	REFUSED(receive(&recv), E2BIG, "max_sge");
	assert_true(qp_info(b.qp).sends_posted == 0 && qp_info(b.qp).receives_posted == 0);
	check_unchanged();
}

TEST(each_transport_has_its_own_operations)
{
	static const uint32_t refused[] = {
		[FER_QP_UC] = 1 << FER_OP_SEND_INV | 7 << FER_OP_READ,
		[FER_QP_UD] = ~(1U << FER_OP_SEND | 1U << FER_OP_SEND_IMM),
		[FER_QP_RAW] = ~(1U << FER_OP_SEND),
	};

	b.connect.transport.reads_out = 0;
	reconnect();
	REFUSED(post(&(struct fer_send_wr){.op = FER_OP_READ}), EINVAL, "reads_out");
	for (enum fer_qp_type type = FER_QP_UC; type <= FER_QP_RAW; type++) {
		new_pair(type);
		for (enum fer_op op = FER_OP_SEND; op <= FER_OP_SIG_REG; op++)
			if (refused[type] >> op & 1)
				REFUSED(post(&(struct fer_send_wr){.op = op, SGES(AT(b, 0, 8))}),
					EINVAL, fer_op_name(op));
	}
}

TEST(a_burst_stops_at_an_invalid_request_or_a_full_queue)
{
	struct fer_send_wr wrs[8];
	const struct fer_recv_wr receives[8] = {0};

	b.qp_opts.sq_depth = b.qp_opts.rq_depth = 5;
	new_pair(FER_QP_RC);
	EACH(wr, wrs)
		*wr = (struct fer_send_wr){.id = wr - wrs, .op = FER_OP_WRITE};
	wrs[2].op = 99;
	assert_int_equal(fer_post_send(b.qp, wrs, 8), 2);
	assert_int_equal(fer_post_send(b.qp, wrs + 3, 5), 3);
	assert_int_equal(fer_post_recv(b.qp, receives, 8), 5);
	for (uint64_t id = 0; id < 6; id += id == 1 ? 2 : 1)
		assert_int_equal(success(b.cq).id, id);
	no_completion(b.cq);
}

TEST(a_bulk_is_posted_whole_or_not_at_all)
{
	b.qp_opts.sq_depth = 2;
	new_pair(FER_QP_UD);

	struct fer_ah *ah = new_ah(&b, a.ip);
	const struct fer_send_wr good = {.op = FER_OP_SEND, .ud.ah = ah};
	const struct fer_send_wr wrs[] = {good, good, good, {.op = FER_OP_SEND}};

	REFUSED(fer_post_send_bulk(b.qp, wrs, 3), EINVAL, "sq_depth is 2");
	REFUSED(fer_post_send_bulk(b.qp, wrs + 2, 2), EINVAL, "address handle");
	assert_int_equal(qp_info(b.qp).sends_posted, 0);
	assert_int_equal(fer_post_send_bulk(b.qp, wrs, 1), 1);
	assert_int_equal(fer_post_send_bulk(b.qp, wrs, 2), 0);
	success(b.cq);
	assert_int_equal(fer_post_send_bulk(b.qp, wrs, 2), 2);
	success(b.cq);
	success(b.cq);
	no_completion(b.cq);
	OK(destroy(ah));
}

TEST(structs_of_an_older_or_newer_program_are_understood)
{
	struct {
		struct fer_cq_opts opts;
		uint64_t newer;
	} longer;
	uint32_t older[3] = {0, 0, 0xdeadbeef};
	struct fer_cq *cq;

	fer_cq_opts_init(&longer.opts, sizeof(longer));
	OK(fer_cq_create(b.engine, &longer.opts, &cq));
	OK(fer_cq_destroy(cq));
	longer.newer = 1;
	assert_in_range(-create_cq(&longer.opts), 1, 4095);
	OK(fer_qp_query(b.qp, (struct fer_qp_info *)older, 8));
	assert_true(older[0] == fer_qp_number(b.qp) && older[2] == 0xdeadbeef);
}

/* Takes all that DPDK has left, as a list. */
static void **exhaust_dpdk(void)
{
	void **taken = NULL;

	for (size_t size = 64 << 20; size >= 4096; size /= 2) {
		for (void **block; (block = rte_malloc(NULL, size, 0)) != NULL; taken = block)
			*block = taken;
	}
	return taken;
}

TEST(running_out_of_memory_changes_nothing)
{
	static struct fer_pd *pds[8192];
	size_t count = 0;
	struct fer_mr *mr;
	int result;

	pair_reopen(1, FER_DMA_KEY_PER_PD);

	void **taken = exhaust_dpdk();

	before = dev_info(&b);
	REFUSED(fer_cq_resize(b.cq, 1 << 20), ENOMEM, "memory");
	b.qp_opts.sq_depth = 65536;
	REFUSED(create_qp(&b.qp_opts), ENOMEM, "memory");
	check_unchanged();

	/* Keys take none of DPDK's memory. */
	OK(fer_mr_create_fast(b.pd, 1 << 20, PAGE, &mr));
	OK(fer_mr_deregister(mr));

	/* Small objects come from slabs, which last a while longer. */
	for (int flags = FER_PD_PRIVILEGED; flags >= 0; flags--) {
		do
			before = dev_info(&b);
		while ((result = fer_pd_create(b.dev, flags, &pds[count])) == 0 &&
		       ++count < RTE_DIM(pds));
		REFUSED(result, ENOMEM, "memory");
		check_unchanged();
	}
	while (count)
		OK(fer_pd_destroy(pds[--count]));
	for (void **next; taken; taken = next) {
		next = *taken;
		rte_free(taken);
	}
}
