/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading counters, which takes no lock and holds no engine. */
#include "api/device.h"

unsigned int fer_counter_count(void)
{
	return COUNTERS;
}

static int sum_engines(struct fer_engine *const *engines, unsigned int count, uint64_t *values,
		       unsigned int max)
{
	max = RTE_MIN(max, (unsigned int)COUNTERS);
	for (unsigned int i = 0; i < max; i++)
		values[i] = 0;
	for (unsigned int e = 0; e < count; e++)
		for (unsigned int i = 0; i < max; i++)
			values[i] += COUNTER_READ(&engines[e]->transport.ctx.counters[i]);
	return (int)max;
}

int fer_dev_counters(struct fer_dev *dev, uint64_t *values, unsigned int max)
{
	if (REQUIRE(dev) || REQUIRE(values))
		return -EINVAL;
	return sum_engines(dev->shared.engines, dev->shared.num_engines, values, max);
}

int fer_engine_counters(struct fer_engine *engine, uint64_t *values, unsigned int max)
{
	if (REQUIRE(engine) || REQUIRE(values))
		return -EINVAL;
	return sum_engines(&engine, 1, values, max);
}

static uint64_t qp_counter(const struct fer_qp *qp, enum fer_counter counter)
{
	const struct counter_info info = counter_info(counter);

	if (info.kept == KEPT_WIDE)
		return COUNTER_READ(&qp->wide_counters[info.slot]);
	return info.kept == KEPT_NARROW ? COUNTER_READ(&qp->narrow_counters[info.slot]) : 0;
}

int fer_qp_counters(struct fer_qp *qp, uint64_t *values, unsigned int max)
{
	if (REQUIRE(qp) || REQUIRE(values))
		return -EINVAL;
	max = RTE_MIN(max, (unsigned int)COUNTERS);
	for (unsigned int i = 0; i < max; i++)
		values[i] = qp_counter(qp, i);
	return (int)max;
}
