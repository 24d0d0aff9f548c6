/* SPDX-License-Identifier: BSD-3-Clause */
/* What tests expect of calls, completions, events and counters. */
#include "rig.h"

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

struct fer_wc await_completion(struct fer_cq *cq)
{
	const uint64_t deadline = sim_now(rig_sim()) + 60 * SIM_S;
	struct fer_wc wc;
	int count;

	while ((count = fer_cq_poll(cq, &wc, 1)) == 0)
		require(sim_step(rig_sim(), deadline), "no completion came");
	assert_int_equal(count, 1);
	return wc;
}

struct fer_wc await_status(struct fer_cq *cq, enum fer_status status)
{
	const struct fer_wc wc = await_completion(cq);

	require(wc.status == status, "%s ended as %s, not %s", fer_op_name(wc.op),
		fer_status_name(wc.status), fer_status_name(status));
	if (status != FER_STATUS_SUCCESS)
		assert_int_equal(wc.length, 0);
	return wc;
}

void no_completion_yet(struct fer_cq *cq)
{
	struct fer_wc wc = {0};

	require(fer_cq_poll(cq, &wc, 1) == 0, "an unexpected %s ended as %s", fer_op_name(wc.op),
		fer_status_name(wc.status));
}

struct fer_wc next_completion(struct fer_cq *cq)
{
	const struct fer_wc wc = await_completion(cq);

	sim_settle(rig_sim());
	return wc;
}

struct fer_wc completion(struct fer_cq *cq, enum fer_status status)
{
	const struct fer_wc wc = await_status(cq, status);

	sim_settle(rig_sim());
	return wc;
}

struct fer_wc success(struct fer_cq *cq)
{
	return completion(cq, FER_STATUS_SUCCESS);
}

void no_completion(struct fer_cq *cq)
{
	sim_settle(rig_sim());
	no_completion_yet(cq);
}

struct fer_event check_events(struct host *host, uint32_t types)
{
	struct fer_event events[16] = {0};
	uint32_t seen = 0;

	sim_settle(host->sim);
	for (int i = fer_dev_poll_events(host->dev, events, RTE_DIM(events)); i--;)
		seen |= 1U << events[i].type;
	assert_int_equal(seen, types);
	return events[0];
}

struct fer_cm_event cm_expect(struct sim *sim, struct fer_cm_channel *channel,
			      enum fer_cm_event_type type)
{
	const uint64_t deadline = sim_now(sim) + 600 * SIM_S;
	struct fer_cm_event event;

	while (fer_cm_poll(channel, &event, 1) != 1)
		require(sim_step(sim, deadline), "no %s event", fer_cm_event_name(type));
	require(event.type == type, "%s, not %s", fer_cm_event_name(event.type),
		fer_cm_event_name(type));
	return event;
}

void mark_counters(struct host *host)
{
	fer_dev_counters(host->dev, host->marked, RTE_DIM(host->marked));
}

uint64_t counted(const struct host *host, enum fer_counter counter)
{
	uint64_t values[MAX_COUNTERS];

	assert_int_equal(fer_dev_counters(host->dev, values, counter + 1), counter + 1);
	return values[counter] - host->marked[counter];
}

struct fer_dev_info dev_info(const struct host *host)
{
	struct fer_dev_info info;

	OK(fer_dev_query(host->dev, &info, sizeof(info)));
	return info;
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

struct fer_qp_failure qp_why(struct fer_qp *qp)
{
	struct fer_qp_failure failure;

	OK(fer_qp_why(qp, &failure, sizeof(failure)));
	return failure;
}
