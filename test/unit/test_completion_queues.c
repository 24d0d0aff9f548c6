/* SPDX-License-Identifier: BSD-3-Clause */
/* CQs: sharing, discarding, resizing and notification. */
#include <unistd.h>

#include "unit.h"

static void complete_writes(uint64_t first, uint64_t count)
{
	for (uint64_t id = first; id < first + count; id++)
		POST(a.qp, .id = id, .op = FER_OP_WRITE);
	sim_settle(sim);
}

static void reap(uint64_t first, uint64_t count)
{
	for (uint64_t id = first; id < first + count; id++)
		assert_int_equal(success(a.cq).id, id);
}

static void use_cq_of(uint32_t depth)
{
	a.cq = new_cq(&a, depth);
	new_pair(FER_QP_RC);
}

static bool notified(struct fer_cq *cq)
{
	uint64_t count;

	sim_settle(sim);
	return read(fer_cq_fd(cq), &count, sizeof(count)) == sizeof(count);
}

TEST(many_qps_share_a_cq_and_leave_it_one_by_one)
{
	struct fer_qp *qps[64];

	EACH(qp, qps) {
		new_pair(FER_QP_RC);
		*qp = a.qp;
	}
	for (uint64_t id = 0; id < 3 * RTE_DIM(qps); id++) {
		a.qp = qps[id % RTE_DIM(qps)];
		complete_writes(id, 1);
	}
	for (size_t i = 0; i < RTE_DIM(qps); i += 2)
		OK(i % 4 ? destroy(qps[i]) : fer_qp_set_state(qps[i], FER_QP_RESET));
	for (uint64_t id = 1; id < 3 * RTE_DIM(qps); id += 2) {
		const struct fer_wc wc = success(a.cq);

		assert_int_equal(wc.id, id);
		assert_int_equal(wc.qpn, fer_qp_number(qps[id % RTE_DIM(qps)]));
	}
	no_completion(a.cq);
}

TEST(discarded_completions_take_no_room)
{
	use_cq_of(4);
	for (int round = 0; round < 5; round++) {
		complete_writes(0, 4);
		reconnect();
	}

	/* Nor do those that lay between another QP's. */
	struct fer_qp *leaving = a.qp;

	new_pair(FER_QP_RC);
	OK(fer_qp_set_state(leaving, FER_QP_ERROR));
	for (uint64_t id = 0; id < 2; id++) {
		complete_writes(id, 1);
		RECEIVE(leaving, .id = 9);
		sim_settle(sim);
	}
	OK(destroy(leaving));
	complete_writes(2, 2);
	reap(0, 4);
	check_events(&a, 0);
}

/* Deep enough that discarded completions stay as gaps, through many turns of the ring. */
TEST(a_reset_takes_out_just_that_qps_completions)
{
	enum {
		QPS = 100,
		DEPTH = 4000,
		TOTAL = 100000
	};
	static struct fer_qp *owners[TOTAL]; /* By ID; NULL once discarded. */
	struct fer_qp *qps[QPS];
	struct fer_wc wcs[200];
	uint64_t seed = 1, posted = 0, reaped = 0, discarded = 0;

	a.cq = new_cq(&a, DEPTH);
	EACH(qp, qps) {
		*qp = new_qp(&a);
		OK(fer_qp_set_state(*qp, FER_QP_ERROR));
	}
	while (posted < TOTAL) {
		struct fer_qp *qp = qps[draw(&seed) % QPS];

		if (draw(&seed) % 16 == 0) {
			OK(fer_qp_set_state(qp, FER_QP_RESET));
			OK(fer_qp_set_state(qp, FER_QP_ERROR));
			for (uint64_t id = reaped; id < posted; id++) {
				discarded += owners[id] == qp;
				owners[id] = owners[id] == qp ? NULL : owners[id];
			}
		} else if (posted - reaped < DEPTH) {
			owners[posted] = qp;
			RECEIVE(qp, .id = posted++);
			sim_settle(sim);
		} else {
			const int count = fer_cq_poll(a.cq, wcs, 1 + draw(&seed) % RTE_DIM(wcs));

			assert_true(count > 0);
			for (int i = 0; i < count; i++) {
				while (!owners[reaped])
					reaped++;
				assert_int_equal(wcs[i].id, reaped++);
			}
		}
	}
	assert_in_range(discarded, TOTAL / 10, TOTAL - TOTAL / 10);
}

TEST(sends_and_receives_may_complete_apart)
{
	struct fer_cq *receives = b.qp_opts.recv_cq = new_cq(&b, 4);

	new_pair(FER_QP_RC);
	RECEIVE(b.qp, .id = 1);
	POST(a.qp, .op = FER_OP_SEND);
	POST(b.qp, .id = 2, .op = FER_OP_WRITE);
	assert_int_equal(success(receives).id, 1);
	assert_int_equal(success(b.cq).id, 2);
	REFUSED(destroy(receives), EBUSY, "QP");
}

TEST(resizing_keeps_what_the_cq_holds)
{
	use_cq_of(5);
	complete_writes(0, 4);
	reap(0, 4);
	complete_writes(4, 5);
	REFUSED(fer_cq_resize(a.cq, 4), EINVAL, "holds");
	assert_int_equal(fer_cq_depth(a.cq), 5);
	OK(fer_cq_resize(a.cq, 100));
	assert_int_equal(fer_cq_depth(a.cq), 100);
	complete_writes(9, 95);
	reap(4, 97);
	OK(fer_cq_resize(a.cq, 3));
	reap(101, 3);
	complete_writes(0, 3);
	reap(0, 3);
	check_events(&a, 0);
}

TEST(an_armed_cq_notifies_once)
{
	REFUSED(fer_cq_arm(a.cq, false), EINVAL, "fer_cq_fd");
	assert_false(notified(a.cq));
	complete_writes(0, 1);
	assert_false(notified(a.cq));
	OK(fer_cq_arm(a.cq, false));
	assert_false(notified(a.cq));
	complete_writes(1, 1);
	assert_true(notified(a.cq));
	complete_writes(2, 1);
	assert_false(notified(a.cq));
}

TEST(a_cq_may_wait_for_solicited_or_failed_completions)
{
	assert_false(notified(b.cq));
	for (int i = 0; i < 3; i++)
		RECEIVE(b.qp, SGES({0, 2 * MTU, b.dump_key}));
	OK(fer_cq_arm(b.cq, true));
	POST(a.qp, .op = FER_OP_SEND);
	assert_int_equal(success(b.cq).flags, 0);
	assert_false(notified(b.cq));

	mark();
	POST(a.qp, .op = FER_OP_SEND, .flags = FER_SEND_SOLICITED, SGES(AT(a, 0, 2 * MTU)));
	assert_int_equal(success(b.cq).flags, FER_WC_SOLICITED);
	assert_true(!sent(&a, 0)->solicited && sent(&a, 1)->solicited);
	assert_true(notified(b.cq));

	OK(fer_cq_arm(b.cq, true));
	OK(fer_qp_set_state(b.qp, FER_QP_ERROR));
	assert_true(notified(b.cq));
}
