/* SPDX-License-Identifier: BSD-3-Clause */
/* Bugs that the seeded runs and the fuzzers have found. */
#include "engine/engine.h"
#include "rig/rig.h"

enum {
	MTU = 256,
	MEMORY = 4096
};

static struct rig rig;
static struct end ends[2];
static struct host *const near = &rig.hosts[0], *const far = &rig.hosts[1];

/* An invalidation waits for earlier requests, and on UC no ACK came to wake it. */
static void uc_invalidation_behind_a_send_ends(void **state __rte_unused)
{
	struct fer_mw *window;

	EACH(end, ends) {
		const struct fer_qp_opts opts = host_qp_opts(end->host, FER_QP_UC);

		end->qp = new_qp_with(end->host, &opts);
	}
	rig_connect(ends, connect_opts(MTU));
	OK(fer_mw_create(near->pd, FER_MW_TYPE_2, &window));

	const uint32_t key = fer_mw_next_rkey(window);
	const struct fer_send_wr wrs[] = {
		{.op = FER_OP_BIND, .bind = {0, MTU, key, near->key, FER_ACCESS_REMOTE_WRITE}},
		{.op = FER_OP_SEND},
		{.op = FER_OP_LOCAL_INV, .invalidate_key = key},
	};

	assert_int_equal(fer_post_send(ends[0].qp, wrs, RTE_DIM(wrs)), RTE_DIM(wrs));
	EACH(wr, wrs)
		assert_int_equal(await_status(near->cq, FER_STATUS_SUCCESS).op, wr->op);
	OK(fer_mw_destroy(window));
}

/* Reads through a key that is then deregistered. Returns the request as it was on the wire. */
static struct roce read_and_deregister(void)
{
	struct roce read = forge_next(&ends[1], READ_REQUEST);
	const uint32_t lasting_key = far->key;
	struct fer_mr *region;

	OK(fer_mr_register_at(far->pd, far->mem, MTU, 0, FER_ACCESS_REMOTE_READ, &region));
	read.rkey = far->key = fer_mr_rkey(region);
	read.dma_length = MTU;
	end_post(&ends[0], FER_OP_READ, 0, 0, MTU);
	await_status(near->cq, FER_STATUS_SUCCESS);
	OK(fer_mr_deregister(region));
	far->key = lasting_key;
	return read;
}

/* It failed the responder, though both applications had done everything right. */
static void a_late_copy_of_a_finished_read_harms_nobody(void **state __rte_unused)
{
	const struct roce read = read_and_deregister();

	inject(far, read);
	assert_int_equal(counted(far, FER_COUNTER_TX_BYTES), MTU);
	end_post(&ends[0], FER_OP_READ, 0, 0, MTU);
	await_status(near->cq, FER_STATUS_SUCCESS);
}

/* Duplicates of an older READ could try one key after another, at no cost. */
static void a_duplicate_read_gets_one_guess_at_a_key(void **state __rte_unused)
{
	struct roce read = read_and_deregister();

	end_post(&ends[0], FER_OP_WRITE, 0, 0, MTU);
	await_status(near->cq, FER_STATUS_SUCCESS);
	read.rkey ^= 1;
	inject(far, read);
	assert_int_equal(qp_info(ends[1].qp).state, FER_QP_ERROR);
}

/* A refused request kept its own status when the QP was flushed before its turn came. */
static void only_flushes_follow_a_flush(void **state __rte_unused)
{
	sim_pause(rig.sim, far->node, true);
	end_post(&ends[0], FER_OP_WRITE, 0, 0, MTU);
	end_post(&ends[0], FER_OP_WRITE, MEMORY, 0, MTU);
	sim_settle(rig.sim);
	OK(fer_qp_set_state(ends[0].qp, FER_QP_ERROR));
	await_status(near->cq, FER_STATUS_FLUSHED);
	await_status(near->cq, FER_STATUS_FLUSHED);
}

/* An ARP reply that gives a host the wrong MAC address for its peer, as a corrupt one can. */
static void mislead(const struct end *end)
{
	uint8_t frame[60] = {[12] = 8, 6, 0, 1, 8, 0, 6, 4, 0, 2};

	sim_mac(end->host->node, frame);
	sim_mac(9, frame + 6);
	sim_mac(9, frame + 22);
	memcpy(frame + 28, sim_ip(end->peer->node).bytes + 12, 4);
	memcpy(frame + 32, frame, 6);
	memcpy(frame + 38, sim_ip(end->host->node).bytes + 12, 4);
	sim_inject(rig.sim, end->host->node, frame, sizeof(frame), 0);
	sim_settle(rig.sim);
}

/* It was trusted for 30 seconds, which is longer than RC's retries or the CM's last. */
static void a_wrong_mac_address_at_either_end_is_mended(void **state __rte_unused)
{
	struct fer_cm_channel *channels[2];
	struct fer_cm_id *listener = rig_cm_listen(near, far, channels, 7471), *ids[2];
	struct end pair[2];

	sim_run(rig.sim, 5 * SIM_S);
	EACH(end, ends) {
		const uint64_t start = sim_now(rig.sim), lost = sim_stats(rig.sim)->lost;

		mislead(end);
		end_post(&ends[0], FER_OP_WRITE, 0, 0, MTU);
		await_status(near->cq, FER_STATUS_SUCCESS);
		assert_true(sim_stats(rig.sim)->lost > lost);
		sim_run(rig.sim, SIM_S);
		mislead(end);
		rig_cm_pair(near, far, channels, 7471, pair, ids);
		assert_in_range(sim_now(rig.sim) - start, 0, 5 * SIM_S);
		EACH(id, ids)
			OK(fer_cm_destroy(*id));
		sim_run(rig.sim, 5 * SIM_S);
		EACH(channel, channels)
			assert_int_equal(fer_cm_poll(*channel, &(struct fer_cm_event){0}, 1), 0);
	}
	OK(fer_cm_destroy(listener));
	EACH(channel, channels)
		OK(fer_cm_channel_destroy(*channel));
}

/* It returned 0, which tells the program that the last ACKs are out. */
static void a_paused_engine_is_not_idle(void **state __rte_unused)
{
	struct fer_engine *engine = fer_dev_engine(near->dev, 0);

	assert_int_equal(fer_engine_poll(engine), 0);
	engine_pause(engine);

	const unsigned int work = fer_engine_poll(engine);

	engine_resume(engine);
	assert_int_not_equal(work, 0);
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
		TEST(uc_invalidation_behind_a_send_ends),
		TEST(a_late_copy_of_a_finished_read_harms_nobody),
		TEST(a_wrong_mac_address_at_either_end_is_mended),
		TEST(a_paused_engine_is_not_idle),
		TEST(only_flushes_follow_a_flush),
		TEST(a_duplicate_read_gets_one_guess_at_a_key),
	};

	sim_eal_init(64);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
