/* SPDX-License-Identifier: BSD-3-Clause */
/* Running out of heap, mbufs or TX descriptors gives a clear error or a wait, and loses nothing. */
#include <errno.h>
#include <stdio.h>

#include <rte_mbuf.h>

#include "rig/rig.h"

enum {
	MTU = 1024,
	MEMORY = 1 << 20,
	PORT = 7471,
	MANY = 300
};

static struct rig rig;
static struct end ends[2];
static struct host *const near = &rig.hosts[0], *const far = &rig.hosts[1];
static unsigned int refusals;

/* Makes the call's first allocation fail, then its second, and so on until it succeeds. */
#define DESPITE_FAILURES(call)                                   \
	for (long nth_ = 1, status_ = -1; status_ < 0; nth_++) { \
		const struct fer_dev_info before_ = objects();   \
                                                                 \
		heap_watch.fail_in = nth_;                       \
		status_ = (call);                                \
		check_outcome(#call, status_, &before_);         \
	}

/* A table may have grown, so memory is left to rig_close(). */
static struct fer_dev_info objects(void)
{
	struct fer_dev_info info = dev_info(near);

	info.memory_bytes = 0;
	return info;
}

static void check_outcome(const char *call, long status, const struct fer_dev_info *before)
{
	const bool failed = heap_watch.fail_in == 0;

	heap_watch.fail_in = 0;
	if (status >= 0)
		return;
	require(failed && status == -ENOMEM && strstr(fer_last_error(), "memory"),
		"%s gave %ld: %s", call, status, fer_last_error());

	const struct fer_dev_info after = objects();

	require(!memcmp(before, &after, sizeof(after)), "%s failed, yet changed the device", call);
	refusals++;
}

static int set_up(void **state __rte_unused)
{
	rig_open_pair(&rig, MEMORY, connect_opts(MTU), ends);
	refusals = 0;
	return 0;
}

/* Through it all, the connection that was there must still work. */
static int tear_down(void **state __rte_unused)
{
	dice_fill(&(struct dice){7}, near->mem, MEMORY);
	end_post(&ends[0], FER_OP_WRITE, 0, 0, MEMORY);
	await_status(near->cq, FER_STATUS_SUCCESS);
	assert_memory_equal(near->mem, far->mem, MEMORY);
	rig_close(&rig);
	return 0;
}

static void opening_a_device(void **state __rte_unused)
{
	const long objects_before = heap_watch.objects;
	struct sim_node_opts opts;
	struct fer_dev *dev;

	sim_node_opts_init(&opts);
	opts.engines = 2;
	DESPITE_FAILURES(sim_add_node(rig.sim, &opts, &dev));
	OK(fer_dev_close(dev));
	assert_int_equal(heap_watch.objects, objects_before);
	assert_true(refusals > opts.engines);
}

static void creating_keys(void **state __rte_unused)
{
	struct fer_mr *regions[MANY][3];
	struct fer_mw *windows[MANY];
	struct sim_node_opts opts;
	struct fer_pd *pd;

	sim_node_opts_init(&opts);
	opts.dma_key_mode = FER_DMA_KEY_PER_PD;

	const struct host *host = rig_add(&rig, &opts, 1);

	DESPITE_FAILURES(fer_pd_create(host->dev, FER_PD_PRIVILEGED, &pd));
	OK(fer_pd_destroy(pd));
	DESPITE_FAILURES(fer_pd_create(near->dev, FER_PD_PRIVILEGED, &pd));
	/* Enough for the key table to grow under each kind. */
	for (unsigned int i = 0; i < MANY; i++) {
		DESPITE_FAILURES(fer_mr_register(pd, near->mem, 1, 0, &regions[i][0]));
		DESPITE_FAILURES(fer_mr_create_fast(pd, 16, 4096, &regions[i][1]));
		DESPITE_FAILURES(fer_mr_create_dma(pd, 0, &regions[i][2]));
		DESPITE_FAILURES(fer_mw_create(pd, FER_MW_TYPE_2, &windows[i]));
	}
	for (unsigned int i = 0; i < MANY; i++) {
		EACH(region, regions[i])
			OK(fer_mr_deregister(*region));
		OK(fer_mw_destroy(windows[i]));
	}
	OK(fer_pd_destroy(pd));
	assert_true(refusals > 4 * MANY);
}

static void creating_queues(void **state __rte_unused)
{
	struct fer_wq_opts wq_opts;
	struct fer_ind_table *table;
	struct fer_qp *qps[MANY];
	struct fer_cq *cq;
	struct fer_wq *wq;

	DESPITE_FAILURES(fer_cq_create(fer_dev_engine(near->dev, 0), NULL, &cq));
	DESPITE_FAILURES(fer_cq_resize(cq, 1 << 14));
	fer_wq_opts_init(&wq_opts, sizeof(wq_opts));
	wq_opts.cq = cq;
	DESPITE_FAILURES(fer_wq_create(near->pd, &wq_opts, &wq));
	DESPITE_FAILURES(fer_ind_table_create(near->dev, &wq, 1, NULL, &table));
	for (unsigned int i = 0; i < MANY; i++) {
		struct fer_qp_opts opts = host_qp_opts(near, i < 8 ? FER_QP_RAW : i % 3);

		opts.sq_depth = opts.rq_depth = 4;
		opts.ethertype = opts.type == FER_QP_RAW ? 0x9000 + i : 0;
		opts.wq = i % 2 ? NULL : wq;
		DESPITE_FAILURES(fer_qp_create(near->pd, &opts, &qps[i]));
	}
	EACH(qp, qps)
		OK(fer_qp_destroy(*qp));
	OK(fer_ind_table_destroy(table));
	OK(fer_wq_destroy(wq));
	OK(fer_cq_destroy(cq));
	assert_true(refusals > MANY);
}

static void opening_paths(void **state __rte_unused)
{
	const struct fer_address address = {.ip = sim_ip(900), .prefix_len = 24};
	struct fer_connect_opts opts = connect_opts(MTU);
	struct fer_ah *ahs[MANY];

	DESPITE_FAILURES(fer_dev_add_address(near->dev, &address));
	for (unsigned int i = 0; i < MANY; i++) {
		struct fer_qp *qp = new_qp(near);
		const struct fer_path path = {.peer = sim_ip(1000 + i)};
		const struct fer_neighbour neighbour = {.ip = sim_ip(2000 + i), .mac = {2, 1}};

		opts.path.peer = sim_ip(3000 + i);
		opts.qpn = 9;
		DESPITE_FAILURES(fer_ah_create(near->pd, &path, &ahs[i]));
		DESPITE_FAILURES(fer_dev_add_neighbour(near->dev, &neighbour));
		DESPITE_FAILURES(fer_qp_connect(qp, &opts));
		OK(destroy(qp));
	}
	EACH(ah, ahs)
		OK(fer_ah_destroy(*ah));
	assert_true(refusals >= MANY);
}

static void connecting_through_the_cm(void **state __rte_unused)
{
	struct fer_cm_channel *channels[2];
	struct fer_cm_listen_opts listen;
	struct fer_cm_id *ids[4];
	struct fer_cm_opts opts;
	const struct end pair[2] = {{near, new_qp(near), far}, {far, new_qp(far), near}};

	fer_cm_listen_opts_init(&listen, sizeof(listen));
	fer_cm_opts_init(&opts, sizeof(opts));
	opts.path.peer = sim_ip(1);
	opts.port = listen.port = PORT;
	DESPITE_FAILURES(fer_cm_channel_create(near->dev, &channels[0]));
	DESPITE_FAILURES(fer_cm_channel_create(far->dev, &channels[1]));
	DESPITE_FAILURES(fer_cm_listen(channels[1], &listen, &ids[0]));
	DESPITE_FAILURES(fer_cm_connect(channels[0], pair[0].qp, &opts, &ids[1]));

	/* Taking an event cannot fail, so it must get by without memory. */
	heap_watch.fail_in = 1;
	ids[2] = cm_expect(rig.sim, channels[1], FER_CM_REQUEST).id;
	DESPITE_FAILURES(fer_cm_accept(ids[2], pair[1].qp, NULL));
	EACH(channel, channels)
		cm_expect(rig.sim, *channel, FER_CM_ESTABLISHED);
	DESPITE_FAILURES(fer_cm_lookup(channels[0], &opts, &ids[3]));
	end_post(&pair[0], FER_OP_READ, 0, 0, MTU);
	await_status(near->cq, FER_STATUS_SUCCESS);
	EACH(id, ids)
		DESPITE_FAILURES(fer_cm_destroy(*id));
	EACH(channel, channels)
		OK(fer_cm_channel_destroy(*channel));
	assert_true(refusals >= 5);
}

static void a_reply_that_finds_no_memory_ends_both_sides(void **state __rte_unused)
{
	struct fer_cm_channel *channels[2];
	struct fer_cm_id *ids[3] = {rig_cm_listen(near, far, channels, PORT)};
	struct fer_cm_opts opts;

	fer_cm_opts_init(&opts, sizeof(opts));
	opts.path.peer = sim_ip(1);
	opts.port = PORT;
	OK(fer_cm_connect(channels[0], new_qp(near), &opts, &ids[1]));
	ids[2] = cm_expect(rig.sim, channels[1], FER_CM_REQUEST).id;
	OK(fer_cm_accept(ids[2], new_qp(far), NULL));
	heap_watch.fail_in = 1;
	EACH(channel, channels)
		assert_int_equal(cm_expect(rig.sim, *channel, FER_CM_REJECTED).reason,
				 FER_CM_REJECT_NO_RESOURCES);
	EACH(id, ids)
		OK(fer_cm_destroy(*id));
	EACH(channel, channels)
		OK(fer_cm_channel_destroy(*channel));
}

static void post_one_of_each(void)
{
	end_post_recv(&ends[1], 0, MEMORY / 4);
	end_post(&ends[0], FER_OP_SEND, 0, 0, MEMORY / 4);
	end_post(&ends[0], FER_OP_WRITE, MEMORY / 4, MEMORY / 4, MEMORY / 4);
	end_post(&ends[0], FER_OP_READ, MEMORY / 2, MEMORY / 2, MEMORY / 2);
}

static void expect_one_of_each(void)
{
	for (unsigned int i = 0; i < 3; i++)
		assert_int_equal(await_status(near->cq, FER_STATUS_SUCCESS).id, i * MEMORY / 4);
	await_status(far->cq, FER_STATUS_SUCCESS);
	assert_memory_equal(near->mem, far->mem, MEMORY);
	dice_fill(&(struct dice){sim_now(rig.sim)}, near->mem, MEMORY);
}

static void traffic_needs_no_heap(void **state __rte_unused)
{
	heap_watch.fail_in = 1;
	sim_set_faults(rig.sim, &(struct sim_faults){.loss = 0.02});
	post_one_of_each();
	expect_one_of_each();
	assert_int_equal(heap_watch.fail_in, 1);
	heap_watch.fail_in = 0;
}

static void an_empty_mbuf_pool_only_delays(void **state __rte_unused)
{
	static struct rte_mbuf *hoard[1024];

	/* An open window, so that the sender wants more mbufs than it has at hand. */
	post_one_of_each();
	expect_one_of_each();
	EACH(end, ends) {
		struct rte_mempool *pool = sim_pool(rig.sim, end->host->node);
		const uint64_t deadline = sim_now(rig.sim) + 5 * SIM_MS;
		unsigned int count = 0;

		post_one_of_each();
		do
			while ((hoard[count] = rte_pktmbuf_alloc(pool)))
				count++;
		while (sim_step(rig.sim, deadline));
		no_completion_yet(near->cq);
		rte_pktmbuf_free_bulk(hoard, count);
		expect_one_of_each();
	}
	assert_int_not_equal(counted(near, FER_COUNTER_NO_MBUFS), 0);
}

static void a_full_tx_ring_only_delays(void **state __rte_unused)
{
	EACH(end, ends) {
		sim_stall_tx(rig.sim, end->host->node, true);
		post_one_of_each();
		sim_run(rig.sim, 5 * SIM_MS);
		no_completion_yet(near->cq);
		sim_stall_tx(rig.sim, end->host->node, false);
		expect_one_of_each();
		assert_int_not_equal(counted(end->host, FER_COUNTER_TX_FULL), 0);
		assert_int_equal(counted(end->host, FER_COUNTER_DROP_TX_STALLED), 0);
	}
	assert_int_equal(sim_stats(rig.sim)->lost + sim_stats(rig.sim)->overflowed, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(opening_a_device),
		TEST(creating_keys),
		TEST(creating_queues),
		TEST(opening_paths),
		TEST(connecting_through_the_cm),
		TEST(a_reply_that_finds_no_memory_ends_both_sides),
		TEST(traffic_needs_no_heap),
		TEST(an_empty_mbuf_pool_only_delays),
		TEST(a_full_tx_ring_only_delays),
	};

	sim_eal_init(128);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
