/* SPDX-License-Identifier: BSD-3-Clause */
/* A poll returns 0 only when the program may stop polling. */
#include "unit.h"

static void check_busy_until_answered(void)
{
	for (int i = 0; i < 10; i++)
		assert_int_not_equal(fer_engine_poll(b.engine), 0);
	assert_int_equal(sent_count(&b), 0);
	sim_stall_tx(sim, b.node, false);
	sim_run(sim, SIM_MS);
	assert_int_equal(sent(&b, 0)->opcode, ACKNOWLEDGE);
	assert_int_equal(fer_engine_poll(b.engine), 0);
}

TEST(an_engine_that_has_put_off_an_ack_is_not_idle)
{
	struct roce write = forge(&b, WRITE_ONLY, 0);

	write.ack_request = 0;
	inject(&b, write);
	check_busy_until_answered();
}

TEST(an_engine_whose_port_has_not_taken_an_ack_is_not_idle)
{
	sim_stall_tx(sim, b.node, true);
	inject(&b, forge(&b, WRITE_ONLY, 0));
	check_busy_until_answered();
}
