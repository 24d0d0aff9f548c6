/* SPDX-License-Identifier: BSD-3-Clause */
/* Each limit that a device reports is reached and works, and one more is refused by name. */
#include <errno.h>

#include "rig/rig.h"

enum {
	MTU = 256,
	MEMORY = 1 << 16,
	KEYS = 1 << 20,
	QPS = 1 << 16,
	DEPTH = 1 << 16,
	CQ_DEPTH = 1 << 20,
	SGES = 32,
	READS = 128
};

#define MESSAGE (UINT32_C(1) << 31)

/* The sentence must give the limit. */
#define OVER_LIMIT(call, limit) \
	require((call) < 0 && strstr(fer_last_error(), limit), "%s: %s", #call, fer_last_error())

static struct rig rig;
static struct end ends[2];
static struct host *const near = &rig.hosts[0], *const far = &rig.hosts[1];

static void connect_with(const struct fer_qp_opts *near_opts, const struct fer_qp_opts *far_opts,
			 struct fer_connect_opts opts)
{
	ends[0].qp = new_qp_with(near, near_opts);
	ends[1].qp = new_qp_with(far, far_opts);
	rig_connect(ends, opts);
}

static void the_device_reports_them(void **state __rte_unused)
{
	const struct fer_dev_info info = dev_info(near);

	assert_int_equal(info.max_keys, KEYS);
	assert_int_equal(info.max_qps, QPS);
	assert_int_equal(info.max_queue_depth, DEPTH);
	assert_int_equal(info.max_cq_depth, CQ_DEPTH);
	assert_int_equal(info.max_sge, SGES);
	assert_int_equal(info.max_reads, READS);
	assert_int_equal(info.max_message, MESSAGE);
	assert_int_equal(info.max_mtu, 4096);
	assert_in_range(info.memory_bytes, 1, 2 << 20);
}

static void keys(void **state __rte_unused)
{
	static struct fer_mr *regions[KEYS];
	const uint32_t room = KEYS - dev_info(near).keys, first_key = near->key;
	struct fer_mw *window;

	for (uint32_t i = 0; i < room; i++)
		OK(fer_mr_register_at(near->pd, near->mem, MTU, 0, 0, &regions[i]));
	OVER_LIMIT(fer_mr_register(near->pd, near->mem, MTU, 0, &regions[room]), "1048576");
	OVER_LIMIT(fer_mw_create(near->pd, FER_MW_TYPE_1, &window), "1048576");
	near->key = fer_mr_lkey(regions[room - 1]);
	end_post(&ends[0], FER_OP_WRITE, 0, 0, MTU);
	await_status(near->cq, FER_STATUS_SUCCESS);
	near->key = first_key;
	for (uint32_t i = 0; i < room; i++)
		OK(fer_mr_deregister(regions[i]));
}

static void queue_pairs(void **state __rte_unused)
{
	static struct fer_qp *qps[QPS];
	const uint32_t room = QPS - dev_info(near).qps;
	struct fer_qp_opts opts = host_qp_opts(near, FER_QP_RC);

	opts.sq_depth = opts.rq_depth = 1;
	for (uint32_t i = 0; i < room; i++)
		OK(fer_qp_create(near->pd, &opts, &qps[i]));
	OVER_LIMIT(fer_qp_create(near->pd, &opts, &qps[room]), "65536");
	ends[0].qp = qps[room - 1];
	ends[1].qp = new_qp(far);
	rig_connect(ends, connect_opts(MTU));
	end_post(&ends[1], FER_OP_READ, 0, 0, MTU);
	await_status(far->cq, FER_STATUS_SUCCESS);
	for (uint32_t i = 0; i < room; i++)
		OK(fer_qp_destroy(qps[i]));
}

static void work_queue_entries(void **state __rte_unused)
{
	struct fer_qp_opts opts[2] = {host_qp_opts(near, FER_QP_RC), host_qp_opts(far, FER_QP_RC)};
	struct fer_wq_opts wq_opts;
	struct fer_qp *qp;
	struct fer_wq *wq;

	fer_wq_opts_init(&wq_opts, sizeof(wq_opts));
	wq_opts.cq = near->cq;
	wq_opts.depth = opts[0].sq_depth = opts[1].rq_depth = DEPTH + 1;
	OVER_LIMIT(fer_qp_create(near->pd, &opts[0], &qp), "65536");
	OVER_LIMIT(fer_qp_create(far->pd, &opts[1], &qp), "65536");
	OVER_LIMIT(fer_wq_create(near->pd, &wq_opts, &wq), "65536");
	wq_opts.depth = opts[0].sq_depth = opts[1].rq_depth = DEPTH;
	OK(fer_wq_create(near->pd, &wq_opts, &wq));
	connect_with(&opts[0], &opts[1], connect_opts(MTU));
	for (uint32_t i = 0; i < DEPTH; i++) {
		end_post(&ends[0], FER_OP_SEND, i, 0, 1);
		end_post_recv(&ends[1], i, 1);
		assert_int_equal(fer_wq_post(wq, &(struct fer_recv_wr){0}, 1), 1);
	}
	assert_int_equal(fer_post_send(ends[0].qp, &(struct fer_send_wr){0}, 1), 0);
	assert_int_equal(fer_post_recv(ends[1].qp, &(struct fer_recv_wr){0}, 1), 0);
	assert_int_equal(fer_wq_post(wq, &(struct fer_recv_wr){0}, 1), 0);
	EACH(end, ends)
		OK(fer_cq_resize(end->host->cq, DEPTH));
	for (uint32_t i = 0; i < 2 * DEPTH; i++)
		assert_int_equal(await_status(ends[i % 2].host->cq, FER_STATUS_SUCCESS).id, i / 2);
	assert_memory_equal(near->mem, far->mem, DEPTH);
	OK(fer_wq_destroy(wq));
}

static void completion_queue_entries(void **state __rte_unused)
{
	struct fer_cq_opts opts;
	struct fer_wc wc;
	struct fer_cq *cq;

	fer_cq_opts_init(&opts, sizeof(opts));
	opts.depth = CQ_DEPTH + 1;
	OVER_LIMIT(fer_cq_create(fer_dev_engine(near->dev, 0), &opts, &cq), "1048576");
	OVER_LIMIT(fer_cq_resize(near->cq, CQ_DEPTH + 1), "1048576");
	OK(fer_cq_resize(near->cq, CQ_DEPTH));
	OK(fer_qp_set_state(ends[0].qp, FER_QP_ERROR));
	for (uint32_t i = 0; i <= CQ_DEPTH; i++) {
		end_post_recv(&ends[0], i, 0);
		if (i % 64 == 0)
			sim_settle(rig.sim);
	}
	assert_int_equal(qp_info(ends[0].qp).receives_posted, 1);
	for (uint32_t i = 0; i < CQ_DEPTH; i++)
		require(fer_cq_poll(near->cq, &wc, 1) == 1 && wc.id == i, "completion %u is lost",
			i);
	no_completion_yet(near->cq);
	assert_int_equal(await_status(near->cq, FER_STATUS_FLUSHED).id, CQ_DEPTH);
}

static void scatter_gather_entries(void **state __rte_unused)
{
	enum {
		PIECE = 101
	};
	struct fer_qp_opts opts[2] = {host_qp_opts(near, FER_QP_RC), host_qp_opts(far, FER_QP_RC)};
	struct fer_sge sges[2][SGES + 1];
	struct fer_send_wr send = {.sge = sges[0], .num_sge = SGES + 1};
	struct fer_recv_wr recv = {.sge = sges[1], .num_sge = SGES + 1};
	struct fer_qp *qp;

	opts[0].max_send_sge = opts[1].max_recv_sge = SGES + 1;
	OVER_LIMIT(fer_qp_create(near->pd, &opts[0], &qp), "32");
	OVER_LIMIT(fer_qp_create(far->pd, &opts[1], &qp), "32");
	opts[0].max_send_sge = opts[1].max_recv_sge = SGES;
	connect_with(&opts[0], &opts[1], connect_opts(MTU));
	for (size_t i = 0; i <= SGES; i++)
		EACH(end, ends)
			sges[end - ends][i] =
				(struct fer_sge){(SGES - i) * PIECE, PIECE, end->host->key};
	OVER_LIMIT(fer_post_send(ends[0].qp, &send, 1), "32");
	OVER_LIMIT(fer_post_recv(ends[1].qp, &recv, 1), "32");
	send.num_sge = recv.num_sge = SGES;
	assert_int_equal(fer_post_recv(ends[1].qp, &recv, 1), 1);
	assert_int_equal(fer_post_send(ends[0].qp, &send, 1), 1);
	assert_int_equal(await_status(far->cq, FER_STATUS_SUCCESS).length, SGES * PIECE);
	assert_memory_equal(near->mem + PIECE, far->mem + PIECE, SGES * PIECE);
}

static void outstanding_reads(void **state __rte_unused)
{
	struct fer_connect_opts opts = connect_opts(MTU);
	struct fer_qp_opts deep = host_qp_opts(near, FER_QP_RC);

	deep.sq_depth = 8 * READS;
	opts.qpn = 9;
	opts.transport.reads_out = READS + 1;
	OVER_LIMIT(fer_qp_connect(new_qp(near), &opts), "128");
	opts.transport.reads_out = READS;
	opts.transport.reads_in = READS + 1;
	OVER_LIMIT(fer_qp_connect(new_qp(near), &opts), "128");
	opts.transport.reads_in = READS;
	opts.transport.adaptive = 0;
	connect_with(&deep, NULL, opts);

	/* The first round opens the congestion window. In the second the peer is slow to answer. */
	for (unsigned int round = 0; round < 2; round++) {
		const uint64_t sent = counted(near, FER_COUNTER_TX_PACKETS);

		sim_pause(rig.sim, far->node, round);
		for (size_t i = 0; i < deep.sq_depth; i++)
			end_post(&ends[0], i % 2 ? FER_OP_READ : FER_OP_FETCH_ADD, 8 * i, 8 * i, 8);
		sim_run(rig.sim, SIM_MS);
		assert_int_equal(counted(near, FER_COUNTER_TX_PACKETS) - sent,
				 round ? READS : deep.sq_depth);
		sim_pause(rig.sim, far->node, false);
		for (size_t i = 0; i < deep.sq_depth; i++)
			await_status(near->cq, FER_STATUS_SUCCESS);
	}
}

/* Zeros from the dump-and-fill key, then a page of real bytes to show that the end is right. */
static void message_size(void **state __rte_unused)
{
	struct fer_sge sges[2][2];
	const struct fer_send_wr send = {.sge = sges[0], .num_sge = 2};
	const struct fer_recv_wr recv = {.sge = sges[1], .num_sge = 2};

	connect_with(NULL, NULL, connect_opts(4096));
	for (unsigned int i = 0; i < 2; i++) {
		sges[i][0] =
			(struct fer_sge){0, MESSAGE - 4096, dev_info(ends[i].host).dump_fill_lkey};
		sges[i][1] = (struct fer_sge){0, 4096, ends[i].host->key};
	}
	sges[0][1].length++;
	OVER_LIMIT(fer_post_send(ends[0].qp, &send, 1), "2");
	sges[0][1].length--;
	assert_int_equal(fer_post_recv(ends[1].qp, &recv, 1), 1);
	assert_int_equal(fer_post_send(ends[0].qp, &send, 1), 1);
	assert_int_equal(await_status(far->cq, FER_STATUS_SUCCESS).length, MESSAGE);
	assert_int_equal(await_status(near->cq, FER_STATUS_SUCCESS).length, MESSAGE);
	assert_memory_equal(near->mem, far->mem, 4096);
}

static void path_mtu(void **state __rte_unused)
{
	static const uint32_t bad[] = {0, 128, 255, 257, 4095, 4097, 8192};

	EACH(mtu, bad) {
		struct fer_connect_opts opts = connect_opts(*mtu);

		opts.qpn = 9;
		OVER_LIMIT(fer_qp_connect(new_qp(near), &opts), "4096");
	}
	for (uint32_t mtu = 256; mtu <= 4096; mtu *= 2) {
		const uint64_t sent = counted(near, FER_COUNTER_TX_PACKETS);

		connect_with(NULL, NULL, connect_opts(mtu));
		end_post(&ends[0], FER_OP_WRITE, 0, 0, MEMORY);
		await_status(near->cq, FER_STATUS_SUCCESS);
		assert_int_equal(counted(near, FER_COUNTER_TX_PACKETS) - sent, MEMORY / mtu);
	}
}

static int set_up(void **state __rte_unused)
{
	rig_open_pair(&rig, MEMORY, connect_opts(MTU), ends);
	return 0;
}

static int tear_down(void **state __rte_unused)
{
	rig_close(&rig);
	return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_device_reports_them),
		TEST(keys),
		TEST(queue_pairs),
		TEST(work_queue_entries),
		TEST(completion_queue_entries),
		TEST(scatter_gather_entries),
		TEST(outstanding_reads),
		TEST(message_size),
		TEST(path_mtu),
	};

	sim_eal_init(768);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
