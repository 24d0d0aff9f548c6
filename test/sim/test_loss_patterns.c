/* SPDX-License-Identifier: BSD-3-Clause */
/* Short exchanges, with every subset of their first frames lost, repeats and replies included. */
#include <stdio.h>

#include "rig/rig.h"

enum {
	FRAMES = 12,
	MTU = 256,
	SLOT = 4 * MTU,
	STEPS = 4,
	MEMORY = STEPS * SLOT,
	RETRIES = 7,
};

/* Step i works on slot i of both hosts. An exchange ends at the first step without bytes. */
struct step {
	enum fer_op op;
	uint32_t length;
};

static struct exchange {
	const char *name;
	struct step steps[STEPS + 1];
} exchanges[] = {
	{"SEND of one packet", {{FER_OP_SEND, 10}}},
	{"SEND of three", {{FER_OP_SEND, 2 * MTU + 1}}},
	{"WRITE of one packet", {{FER_OP_WRITE, MTU}}},
	{"WRITE of three, with immediate", {{FER_OP_WRITE_IMM, 3 * MTU}}},
	{"READ of one packet", {{FER_OP_READ, 10}}},
	{"READ of three", {{FER_OP_READ, 3 * MTU - 1}}},
	{"fetch-and-add", {{FER_OP_FETCH_ADD, 8}}},
	{"compare-and-swap", {{FER_OP_COMPARE_SWAP, 8}}},
	{"two READs and a WRITE",
	 {{FER_OP_READ, MTU + 1}, {FER_OP_READ, MTU + 1}, {FER_OP_WRITE, 1}}},
	{"atomics around a READ", {{FER_OP_FETCH_ADD, 8}, {FER_OP_READ, 1}, {FER_OP_FETCH_ADD, 8}}},
	{"one of each",
	 {{FER_OP_WRITE, MTU + 1},
	  {FER_OP_READ, MTU + 1},
	  {FER_OP_FETCH_ADD, 8},
	  {FER_OP_SEND, 1}}},
};

struct trial {
	const struct step *steps;
	bool warm; /* The QP has measured a round trip, and so resends early. */
	uint32_t lost;
	unsigned int frames;
};

static struct rig rig;
static struct host *const requester = &rig.hosts[0], *const responder = &rig.hosts[1];

static bool lose_chosen(void *arg, unsigned int from __rte_unused, uint8_t *frame, uint32_t length)
{
	struct trial *trial = arg;
	struct roce packet;

	if (roce_decode(frame, length, &packet))
		return true;
	return trial->frames++ >= FRAMES || !(trial->lost >> (trial->frames - 1) & 1);
}

/* Posts the exchange, and makes `expected` what both hosts' memory must become. */
static unsigned int start(const struct step *step, const struct end ends[2],
			  uint8_t expected[2][MEMORY])
{
	unsigned int receives = 0;

	for (unsigned int i = 0; i < 2; i++) {
		dice_fill(&(struct dice){i}, rig.hosts[i].mem, MEMORY);
		memcpy(expected[i], rig.hosts[i].mem, MEMORY);
	}
	for (size_t at = 0; step->length; step++, at += SLOT) {
		const bool fetches = step->op >= FER_OP_READ;
		uint64_t word = 1;

		if (step->op == FER_OP_COMPARE_SWAP) {
			memcpy(responder->mem + at, &word, sizeof(word));
			memcpy(expected[1] + at, &word, sizeof(word));
		}
		memcpy(expected[!fetches] + at, expected[fetches] + at, step->length);
		if (step->op > FER_OP_READ) {
			memcpy(&word, expected[1] + at, sizeof(word));
			word = step->op == FER_OP_FETCH_ADD ? word + 1 : 0;
			memcpy(expected[1] + at, &word, sizeof(word));
		}
		if (step->op == FER_OP_SEND || step->op == FER_OP_WRITE_IMM) {
			end_post_recv(&ends[1], at, SLOT);
			receives++;
		}
		end_post(&ends[0], step->op, at, at, step->length);
	}
	/* A message that ran twice would take this one. */
	end_post_recv(&ends[1], 0, SLOT);
	return receives;
}

/* Returns false if the retries ran out, which takes more losses than there are retries. */
static bool finish(const struct trial *trial)
{
	for (size_t i = 0; trial->steps[i].length; i++) {
		const struct fer_wc wc = await_completion(requester->cq);

		assert_int_equal(wc.id, i * SLOT);
		if (wc.status == FER_STATUS_RETRY_EXCEEDED &&
		    __builtin_popcount(trial->lost) > RETRIES)
			return false;
		require(wc.status == FER_STATUS_SUCCESS, "%s after losing frames %#x",
			fer_status_name(wc.status), trial->lost);
	}
	return true;
}

static unsigned int run(struct trial trial)
{
	uint8_t expected[2][MEMORY];
	struct end ends[2];

	rig_pair(requester, responder, connect_opts(MTU), ends);
	if (trial.warm) {
		end_post(&ends[0], FER_OP_WRITE, 0, 0, 1);
		await_status(requester->cq, FER_STATUS_SUCCESS);
	}
	sim_set_hook(rig.sim, lose_chosen, &trial);

	unsigned int receives = start(trial.steps, ends, expected);

	if (finish(&trial)) {
		sim_settle(rig.sim);
		while (receives--)
			await_status(responder->cq, FER_STATUS_SUCCESS);
		EACH(end, ends) {
			require(!memcmp(end->host->mem, expected[end - ends], MEMORY),
				"wrong bytes after losing frames %#x", trial.lost);
			no_completion_yet(end->host->cq);
		}
	}
	sim_set_hook(rig.sim, NULL, NULL);
	EACH(end, ends)
		OK(destroy(end->qp));
	return trial.frames;
}

static void survives_every_pattern(void **state)
{
	const struct exchange *exchange = *state;
	unsigned int patterns = 0;

	rig_open(&rig, NULL);
	rig_add(&rig, NULL, MEMORY);
	rig_add(&rig, NULL, MEMORY);
	for (unsigned int warm = 0; warm < 2; warm++) {
		/* A pattern is new only if the one without its last loss sent that frame at all. */
		static uint8_t frames[1 << FRAMES];

		for (uint32_t lost = 0; lost < RTE_DIM(frames); lost++) {
			const unsigned int last = lost ? 31 - __builtin_clz(lost) : 0;

			frames[lost] = 0;
			if (lost && frames[lost ^ 1U << last] <= last)
				continue;
			frames[lost] = run((struct trial){exchange->steps, warm, lost});
			patterns++;
		}
	}
	printf("%u patterns\n", patterns);
	assert_true(patterns > 2 * FRAMES);
	rig_close(&rig);
}

int main(void)
{
	struct CMUnitTest tests[RTE_DIM(exchanges)];

	for (size_t i = 0; i < RTE_DIM(tests); i++)
		tests[i] = (struct CMUnitTest){exchanges[i].name, survives_every_pattern,
					       .initial_state = &exchanges[i]};
	sim_eal_init(64);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
