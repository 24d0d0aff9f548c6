/* SPDX-License-Identifier: BSD-3-Clause */
/* What tests expect of calls, completions, events and memory. */
#include <rte_malloc.h>

#include "rig.h"

enum {
	GUARD = 4096,
	ARENA = 2 * MEMORY + 3 * GUARD
};

static uint64_t *arena;
static uint64_t shadow[ARENA / 8];

void check_ok(int result, const char *call, const char *file, int line)
{
	if (result == 0)
		return;
	print_error("%s gave %d; the latest error is: %s\n", call, result, fer_last_error());
	_fail(file, line);
}

void check_refused(int result, int error, const char *word, const char *file, int line)
{
	if (result == -error && strcasestr(fer_last_error(), word))
		return;
	print_error("expected %d and \"%s\", not %d and \"%s\"\n", -error, word, result,
		    fer_last_error());
	_fail(file, line);
}

void check_contains(const char *text, const char *word)
{
	if (!strcasestr(text, word))
		fail_msg("\"%s\" does not mention \"%s\"", text, word);
}

struct fer_wc next_completion(struct fer_cq *cq)
{
	const uint64_t deadline = sim_now(sim) + 60 * SIM_S;
	struct fer_wc wc;
	int count;

	while ((count = fer_cq_poll(cq, &wc, 1)) == 0)
		if (!sim_step(sim, deadline))
			fail_msg("%s", "no completion came");
	assert_int_equal(count, 1);
	sim_settle(sim);
	return wc;
}

struct fer_wc completion(struct fer_cq *cq, enum fer_status status)
{
	const struct fer_wc wc = next_completion(cq);

	assert_string_equal(fer_status_name(wc.status), fer_status_name(status));
	if (status != FER_STATUS_SUCCESS)
		assert_int_equal(wc.length, 0);
	return wc;
}

struct fer_wc success(struct fer_cq *cq)
{
	return completion(cq, FER_STATUS_SUCCESS);
}

void no_completion(struct fer_cq *cq)
{
	struct fer_wc wc;

	sim_settle(sim);
	assert_int_equal(fer_cq_poll(cq, &wc, 1), 0);
}

struct fer_event check_events(struct end *end, uint32_t types)
{
	struct fer_event events[16] = {0};
	uint32_t seen = 0;

	sim_settle(sim);
	for (int i = fer_dev_poll_events(end->dev, events, RTE_DIM(events)); i--;)
		seen |= 1U << events[i].type;
	assert_int_equal(seen, types);
	return events[0];
}

struct fer_qp_info qp_info(struct fer_qp *qp)
{
	struct fer_qp_info info;

	OK(fer_qp_query(qp, &info, sizeof(info)));
	return info;
}

struct fer_wq_info wq_info(struct fer_wq *wq)
{
	struct fer_wq_info info;

	OK(fer_wq_query(wq, &info, sizeof(info)));
	return info;
}

struct fer_dev_info dev_info(struct end *end)
{
	struct fer_dev_info info;

	OK(fer_dev_query(end->dev, &info, sizeof(info)));
	return info;
}

struct fer_qp_failure qp_why(struct fer_qp *qp)
{
	struct fer_qp_failure failure;

	OK(fer_qp_why(qp, &failure, sizeof(failure)));
	return failure;
}

struct fer_qp_failure check_failed(struct end *end, enum fer_counter cause)
{
	const struct fer_qp_failure failure = qp_why(end->qp);
	uint64_t own[RTE_DIM(end->marked)];

	assert_int_equal(qp_info(end->qp).state, FER_QP_ERROR);
	assert_true(failure.failed);
	assert_string_equal(fer_counter_name(failure.cause), fer_counter_name(cause));
	assert_int_equal(counted(end, cause), 1);
	assert_int_equal(counted(end, FER_COUNTER_QP_ERRORS), 1);
	fer_qp_counters(end->qp, own, RTE_DIM(own));
	assert_int_not_equal(own[cause], 0);
	return failure;
}

void scramble(void)
{
	static uint64_t seed;
	const uint64_t salt = draw(&seed) | 1;

	for (size_t i = 0; i < RTE_DIM(shadow); i++)
		shadow[i] = (salt * (i + 1)) ^ (salt * (i + 1)) >> 29;
	memcpy(arena, shadow, ARENA);
}

void memory_attach(void)
{
	if (!arena)
		arena = rte_malloc("test", ARENA, GUARD);
	assert_non_null(arena);
	a.mem = (uint8_t *)arena + GUARD;
	b.mem = a.mem + MEMORY + GUARD;
	scramble();
}

void check_bytes(const void *to, const void *from, size_t length)
{
	const uint64_t offset = VA(to) - VA(arena);

	if (memcmp(to, from, length) != 0)
		assert_memory_equal(to, from, length);
	if (offset < ARENA)
		memcpy((uint8_t *)shadow + offset, from, length);
}

void check_memory(void)
{
	const uint8_t *byte = (const uint8_t *)arena;

	if (memcmp(arena, shadow, ARENA) == 0)
		return;
	for (const uint8_t *expected = (const uint8_t *)shadow; *byte == *expected; expected++)
		byte++;
	fail_msg("a stray write, at a.mem%+td or b.mem%+td", byte - a.mem, byte - b.mem);
}
