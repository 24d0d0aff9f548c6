/* SPDX-License-Identifier: BSD-3-Clause */
/* Which SRQs keep the order of their receives. An argument says that --srq-any-order is given. */

#include <stdbool.h>

#include "srq_creator.h"
#include "verbs_rig.h"

enum {
	RECEIVES = 256
};

static struct ibv_srq_init_attr deep = {.attr = {.max_wr = RECEIVES, .max_sge = 1}};
static bool any_order_asked;

static bool keeps_order(struct ibv_srq *srq)
{
	assert_non_null(srq);

	struct ibv_qp *sender = rig_qp(IBV_QPT_RC, NULL), *shared = rig_qp(IBV_QPT_RC, srq);
	bool ordered = true;

	rig_connect(sender, shared);
	for (uint64_t id = 0; id < RECEIVES; id++)
		ok(rig_receive(shared, id, rig_sge(rig.data.to, 16)));
	for (uint64_t id = 0; id < RECEIVES; id++) {
		ok(rig_post(sender,
			    (struct ibv_send_wr){.opcode = IBV_WR_SEND,
						 .send_flags = IBV_SEND_SIGNALED},
			    rig_sge(rig.data.from, 16)));
		ordered &= rig_await(rig.recv_cq, IBV_WC_SUCCESS).wr_id == id;
		rig_await(rig.send_cq, IBV_WC_SUCCESS);
	}
	return ordered;
}

TEST(a_programs_own_srq_keeps_it_unless_asked)
{
	assert_int_equal(keeps_order(ibv_create_srq(rig.pd, &deep)), !any_order_asked);
}

TEST(one_of_spdks_does_not)
{
	struct ibv_srq *srq;

	create_srq_in_library(rig.pd, &deep, &srq);
	assert_false(keeps_order(srq));
}

int main(int argc, char **argv __attribute__((unused)))
{
	const struct CMUnitTest tests[] = {
#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, rig_open, rig_close)
		WITH_RIG(a_programs_own_srq_keeps_it_unless_asked),
		WITH_RIG(one_of_spdks_does_not),
	};

	any_order_asked = argc > 1;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
