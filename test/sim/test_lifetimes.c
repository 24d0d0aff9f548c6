/* SPDX-License-Identifier: BSD-3-Clause */
/* Whatever a QP is in the middle of, it can be flushed or destroyed, and leaves nothing behind. */
#include "queue/cq.h"
#include "rig/rig.h"

enum {
	MTU = 256,
	MEMORY = 1 << 20,
	PORT = 7471
};

static struct rig rig;
static struct end ends[2];
static struct host *const near = &rig.hosts[0], *const far = &rig.hosts[1];

static void wait_for_an_ack(void)
{
	sim_set_side(rig.sim, 0, 1);
	end_post(&ends[0], FER_OP_WRITE, 0, 0, MTU);
}

static void wait_for_a_receive(void)
{
	end_post(&ends[0], FER_OP_SEND, 0, 0, MTU);
}

static void wait_for_the_window(void)
{
	sim_pause(rig.sim, 1, true);
	end_post(&ends[0], FER_OP_WRITE, 0, 0, MEMORY);
}

static void wait_for_the_port(void)
{
	sim_stall_tx(rig.sim, 0, true);
	end_post(&ends[0], FER_OP_WRITE, 0, 0, MEMORY);
}

static void wait_for_a_neighbour(void)
{
	struct fer_connect_opts opts = connect_opts(MTU);

	opts.path.peer = sim_ip(9);
	opts.qpn = 9;
	OK(fer_qp_set_state(ends[0].qp, FER_QP_RESET));
	OK(fer_qp_connect(ends[0].qp, &opts));
	end_post(&ends[0], FER_OP_WRITE, 0, 0, MTU);
}

static void wait_while_drained(void)
{
	OK(fer_qp_set_state(ends[0].qp, FER_QP_SQD));
	end_post(&ends[0], FER_OP_WRITE, 0, 0, MTU);
}

static void wait_behind_paced_responses(void)
{
	const struct roce cnp = forge_next(&ends[0], CNP);

	end_post(&ends[1], FER_OP_READ, 0, 0, MEMORY);
	for (unsigned int i = 0; i < 20; i++) {
		uint8_t frame[FRAME_MAX];

		sim_inject(rig.sim, 0, frame, roce_encode(&cnp, frame), i * 5 * SIM_US);
	}
	wait_for_a_receive();
}

static void (*const predicaments[])(void) = {
	wait_for_an_ack,      wait_for_a_receive, wait_for_the_window,	       wait_for_the_port,
	wait_for_a_neighbour, wait_while_drained, wait_behind_paced_responses,
};

/* Leaves two requests and one receive unfinished. */
static void get_into(void (*predicament)(void))
{
	rig_open_pair(&rig, MEMORY, connect_opts(MTU), ends);
	predicament();
	end_post(&ends[0], FER_OP_FETCH_ADD, 8, 0, 8);
	end_post_recv(&ends[0], 0, MTU);
	sim_run(rig.sim, 100 * SIM_US);
	no_completion_yet(near->cq);
}

static void a_qp_always_flushes(void **state __rte_unused)
{
	EACH(predicament, predicaments) {
		get_into(*predicament);
		OK(fer_qp_set_state(ends[0].qp, FER_QP_ERROR));
		end_post(&ends[0], FER_OP_SEND, 0, 0, 1);
		end_post_recv(&ends[0], 0, MTU);

		const uint64_t start = sim_now(rig.sim);

		for (unsigned int i = 0; i < 5; i++)
			await_status(near->cq, FER_STATUS_FLUSHED);
		assert_in_range(sim_now(rig.sim) - start, 0, 10 * SIM_US);
		no_completion_yet(near->cq);
		rig_close(&rig);
	}
}

/* A new QP takes the old one's memory, and would show whatever still pointed there. */
static void no_timer_outlives_its_qp(void **state __rte_unused)
{
	EACH(predicament, predicaments) {
		uint64_t counters[FER_COUNTER_IDLE_POLLS + 1], zeros[RTE_DIM(counters)] = {0};

		get_into(*predicament);
		OK(destroy(ends[0].qp));

		struct fer_qp *heir = new_qp(near);
		const uint64_t sent = counted(near, FER_COUNTER_TX_PACKETS);

		sim_stall_tx(rig.sim, 0, false);
		sim_run(rig.sim, 100 * SIM_S);
		assert_int_equal(counted(near, FER_COUNTER_TX_PACKETS), sent);
		assert_int_equal(counted(near, FER_COUNTER_TIMEOUTS), 0);
		assert_int_equal(qp_info(heir).state, FER_QP_INIT);
		assert_true(fer_qp_counters(heir, counters, RTE_DIM(counters)) >= 0);
		assert_memory_equal(counters, zeros, sizeof(zeros));
		no_completion_yet(near->cq);
		rig_close(&rig);
	}
}

static void shared_queues_hold_nothing_of_a_destroyed_qp(void **state __rte_unused)
{
	struct end pairs[2][2];
	struct fer_wq_opts wq_opts;
	struct fer_wq *wq;

	rig_open_pair(&rig, MEMORY, connect_opts(MTU), ends);
	fer_wq_opts_init(&wq_opts, sizeof(wq_opts));
	wq_opts.cq = far->cq;
	OK(fer_wq_create(far->pd, &wq_opts, &wq));
	for (unsigned int i = 0; i < 2; i++) {
		struct fer_qp_opts opts = host_qp_opts(far, FER_QP_RC);

		opts.wq = wq;
		pairs[i][0] = (struct end){near, new_qp(near), far};
		pairs[i][1] = (struct end){far, new_qp_with(far, &opts), near};
		rig_connect(pairs[i], connect_opts(MTU));
	}
	for (unsigned int i = 0; i < 10; i++) {
		assert_int_equal(fer_wq_post(wq, &(struct fer_recv_wr){.id = i}, 1), 1);
		end_post(&pairs[i % 2][0], FER_OP_SEND, 0, 0, 0);
		end_post(&pairs[i % 2][1], FER_OP_WRITE, i, 0, 1);
		sim_settle(rig.sim);
	}
	OK(destroy(pairs[0][1].qp));
	for (unsigned int i = 0; i < 10; i++) {
		const struct fer_wc wc = await_status(far->cq, FER_STATUS_SUCCESS);

		assert_int_equal(wc.qpn, fer_qp_number(pairs[1][1].qp));
		assert_int_equal(wc.id, i | 1);
	}
	no_completion_yet(far->cq);
	OK(destroy(pairs[1][1].qp));
	OK(fer_wq_destroy(wq));
	rig_close(&rig);
}

static void connect_and_part(struct fer_cm_channel *const channels[2], unsigned int how)
{
	struct fer_cm_id *ids[2];

	rig_cm_pair(near, far, channels, PORT, ends, ids);
	end_post(&ends[0], FER_OP_READ, 0, 0, 4 * MTU);
	if (how & 1)
		OK(fer_cm_disconnect(ids[how >> 1 & 1]));
	if (how & 4)
		sim_settle(rig.sim);
	for (unsigned int i = 0; i < 2; i++) {
		if (how & 8)
			OK(fer_cm_destroy(ids[i]));
		OK(destroy(ends[i].qp));
		if (!(how & 8))
			OK(fer_cm_destroy(ids[i]));
	}
}

static void connection_churn_leaks_nothing(void **state __rte_unused)
{
	struct fer_cm_channel *channels[2];
	struct fer_dev_info after[2][2];

	rig_open_pair(&rig, MEMORY, connect_opts(MTU), ends);

	struct fer_cm_id *listener = rig_cm_listen(near, far, channels, PORT);

	/* Tables may grow in the first round, but the second must fit in the same memory. */
	for (unsigned int round = 0; round < 2; round++) {
		for (unsigned int i = 0; i < 1000; i++)
			connect_and_part(channels, i);
		sim_run(rig.sim, 600 * SIM_S);
		for (unsigned int i = 0; i < 2; i++)
			after[round][i] = dev_info(&rig.hosts[i]);
	}
	assert_int_equal(after[1][0].cm_objects, 1);
	assert_int_equal(after[1][1].cm_objects, 2);
	assert_memory_equal(after[0], after[1], sizeof(after[0]));
	OK(fer_cm_destroy(listener));
	EACH(channel, channels)
		OK(fer_cm_channel_destroy(*channel));
	rig_close(&rig);
}

/* Each moved all the others' completions, so destroying 4,000 took 13 s. */
static void destroying_flushed_qps_moves_each_completion_a_few_times(void **state __rte_unused)
{
	enum {
		QPS = 1000,
		EACH_HAS = 16,
		TOTAL = QPS * EACH_HAS
	};
	static uint64_t ids[TOTAL];
	static struct fer_qp *qps[QPS];
	unsigned int moves = 0;

	rig_open(&rig, NULL);
	rig_add(&rig, NULL, 1);
	OK(fer_cq_resize(near->cq, TOTAL));
	for (unsigned int i = 0; i < TOTAL; i++) {
		if (i % EACH_HAS == 0) {
			ends[0] = (struct end){near, qps[i / EACH_HAS] = new_qp(near)};
			OK(fer_qp_set_state(ends[0].qp, FER_QP_ERROR));
		}
		end_post_recv(&ends[0], ids[i] = i, 0);
		sim_settle(rig.sim);
	}
	for (unsigned int left = QPS; left--;) {
		OK(destroy(qps[left]));
		assert_int_equal(cq_count(near->cq), left * EACH_HAS);
		for (unsigned int i = 0; i < TOTAL; i++) {
			moves += ids[i] != near->cq->entries[i].wc.id;
			ids[i] = near->cq->entries[i].wc.id;
		}
	}
	assert_in_range(moves, 0, 32 * TOTAL);
	rig_close(&rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_qp_always_flushes),
		cmocka_unit_test(no_timer_outlives_its_qp),
		cmocka_unit_test(shared_queues_hold_nothing_of_a_destroyed_qp),
		cmocka_unit_test(destroying_flushed_qps_moves_each_completion_a_few_times),
		cmocka_unit_test(connection_churn_leaks_nothing),
	};

	sim_eal_init(64);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
