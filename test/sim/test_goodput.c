/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Payload goodput in virtual time, on the simulator's default network with 64 KiB messages. It
 * prints the table in doc/reliability.md, and holds each figure to a floor.
 * Usage: test_goodput [PATTERN [SEED]]
 */
#include <stdio.h>
#include <stdlib.h>

#include "rig/rig.h"

enum {
	MESSAGE = 64 << 10,
	DEPTH = 64,
	SINK = 0,
	SENDERS = RIG_HOSTS - 1,
	FLOWS = 8 * SENDERS
};

#define WARM_UP (5 * SIM_MS)
#define MEASURED (25 * SIM_MS)

/* All data flows to host 0: the others WRITE it there, or host 0 READs it from them. */
static struct scenario {
	const char *name;
	enum fer_op op;
	unsigned int senders, flows;
	double loss;
	double least_gbps;
	double least_fairness;
	bool without_ecn;
	bool mixed; /* Every second flow uses the other operation. */
} scenarios[] = {
	{"WRITE, clean", FER_OP_WRITE, 1, 1, 0, 96},
	{"WRITE, 0.1% loss", FER_OP_WRITE, 1, 1, 0.001, 85},
	{"WRITE, 1% loss", FER_OP_WRITE, 1, 1, 0.01, 60},
	{"WRITE, 64 into one", FER_OP_WRITE, 64, 64, 0, 85, 0.9},
	{"WRITE, 64 into one, no ECN", FER_OP_WRITE, 64, 64, 0, 85, 0.7, .without_ecn = true},
	{"WRITE, 512 QPs into one", FER_OP_WRITE, 64, 512, 0, 85, 0.4},
	{"WRITE, 16 QPs on one link", FER_OP_WRITE, 1, 16, 0, 96, 0.99},
	{"READ, clean", FER_OP_READ, 1, 1, 0, 96},
	{"READ, 0.1% loss", FER_OP_READ, 1, 1, 0.001, 85},
	{"READ, 1% loss", FER_OP_READ, 1, 1, 0.01, 60},
	{"READ, 64 into one", FER_OP_READ, 64, 64, 0, 85, 0.9},
	{"READ, 64 into one, no ECN", FER_OP_READ, 64, 64, 0, 75, 0.3, .without_ecn = true},
	{"READ, 512 QPs into one", FER_OP_READ, 64, 512, 0, 60, 0.2},
	{"READ, 16 QPs on one link", FER_OP_READ, 1, 16, 0, 96, 0.99},
	{"Both, 16 QPs on one link", FER_OP_WRITE, 1, 16, 0, 96, 0.99, .mixed = true},
};

struct flow {
	struct end requester;
	enum fer_op op;
	uint64_t messages;
};

static uint64_t seed = 1;
static struct rig rig;
static struct flow flows[FLOWS];

static void post(const struct flow *flow)
{
	/* The local address is also the request's ID. */
	end_post(&flow->requester, flow->op, flow - flows, 0, MESSAGE);
}

static void open_flows(const struct scenario *scenario)
{
	struct sim_opts opts;

	require(scenario->senders && scenario->flows, "an empty scenario");
	sim_opts_init(&opts);
	opts.seed = seed;
	if (scenario->without_ecn)
		opts.ecn_min_bytes = UINT32_MAX;
	rig_open(&rig, &opts);
	for (unsigned int i = 0; i <= scenario->senders; i++)
		rig_add(&rig, NULL, MESSAGE + FLOWS);
	for (unsigned int i = 0; i < scenario->flows; i++) {
		const enum fer_op op = scenario->mixed && i % 2 ? FER_OP_READ : scenario->op;
		struct end ends[2];

		rig_pair(&rig.hosts[1 + i % scenario->senders], &rig.hosts[SINK],
			 connect_opts(4096), ends);
		flows[i] = (struct flow){ends[op == FER_OP_READ], op};
	}
	OK(fer_cq_resize(rig.hosts[SINK].cq, 16 * FLOWS));
	sim_set_faults(rig.sim, &(struct sim_faults){.loss = scenario->loss});
	for (unsigned int i = 0; i < RTE_MAX((unsigned int)DEPTH, 16 * scenario->flows); i++)
		post(&flows[i % scenario->flows]);
}

static void keep_busy(uint64_t duration)
{
	const uint64_t deadline = sim_now(rig.sim) + duration;

	EACH(flow, flows)
		flow->messages = 0;
	while (sim_now(rig.sim) < deadline) {
		sim_run(rig.sim, 5 * SIM_US);
		for (unsigned int i = 0; i < rig.count; i++) {
			struct fer_wc wc;

			while (fer_cq_poll(rig.hosts[i].cq, &wc, 1) == 1) {
				assert_int_equal(wc.status, FER_STATUS_SUCCESS);
				flows[wc.id].messages++;
				post(&flows[wc.id]);
			}
		}
	}
}

static void reaches_its_floor(void **state)
{
	const struct scenario *scenario = *state;
	double sum = 0, squares = 0;

	open_flows(scenario);
	keep_busy(WARM_UP);
	keep_busy(MEASURED);
	for (const struct flow *flow = flows; flow < flows + scenario->flows; flow++) {
		sum += (double)flow->messages;
		squares += (double)(flow->messages * flow->messages);
	}

	const double gbps = sum * MESSAGE * 8 / MEASURED;
	const double fairness = sum * sum / (scenario->flows * squares);

	printf("%-36s %5.1f Gb/s, Jain's index %.3f, %lu frames overflowed\n", scenario->name, gbps,
	       fairness, sim_stats(rig.sim)->overflowed);
	for (unsigned int i = 0; i < rig.count; i++)
		assert_int_equal(counted(&rig.hosts[i], FER_COUNTER_QP_ERRORS), 0);
	rig_close(&rig);
	assert_true(gbps >= scenario->least_gbps);
	assert_true(fairness >= scenario->least_fairness);
}

int main(int argc, char **argv)
{
	struct CMUnitTest tests[RTE_DIM(scenarios)];

	for (size_t i = 0; i < RTE_DIM(tests); i++)
		tests[i] = (struct CMUnitTest){scenarios[i].name, reaches_its_floor,
					       .initial_state = &scenarios[i]};
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	if (argc > 2)
		seed = strtoull(argv[2], NULL, 10);
	sim_eal_init(384);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
