/* SPDX-License-Identifier: BSD-3-Clause */
/* Four engines notify one channel, while its CQs are read and destroyed. */
#include <poll.h>

#include "crew.h"

enum {
	ROUNDS = 200
};

static struct fer_cq_channel *channel;
static struct fer_cq *cqs[ENGINES];
static struct fer_qp *qps[ENGINES];

/* The QP is in error, so its engine completes each receive. */
static void open_lane(unsigned int lane)
{
	struct fer_qp_opts qp;
	struct fer_cq_opts cq;

	fer_cq_opts_init(&cq, sizeof(cq));
	cq.channel = channel;
	OK(fer_cq_create(fer_dev_engine(server.dev, lane), &cq, &cqs[lane]));
	fer_qp_opts_init(&qp, sizeof(qp));
	qp.send_cq = qp.recv_cq = cqs[lane];
	OK(fer_qp_create(server.pd, &qp, &qps[lane]));
	OK(fer_qp_set_state(qps[lane], FER_QP_ERROR));
}

static void close_lane(unsigned int lane)
{
	OK(fer_qp_destroy(qps[lane]));
	OK(fer_cq_destroy(cqs[lane]));
	cqs[lane] = NULL;
}

static void take_one(void)
{
	struct fer_cq_event event;
	unsigned int lane = 0;

	await_readable(fer_cq_channel_fd(channel));
	assert_int_equal(fer_cq_channel_poll(channel, &event, 1), 1);
	while (lane < ENGINES && cqs[lane] != event.cq)
		lane++;
	assert_in_range(lane, 0, ENGINES - 1);
	close_lane(lane);
}

static void the_descriptor_is_readable_exactly_while_an_event_waits(__rte_unused void **state)
{
	crew_open(CABLE_QUEUES, WAITING);
	OK(fer_cq_channel_create(&channel));
	for (unsigned int round = 0; round < ROUNDS; round++) {
		for (unsigned int lane = 0; lane < ENGINES; lane++)
			open_lane(lane);
		for (unsigned int lane = 0; lane < ENGINES; lane++) {
			OK(fer_cq_arm(cqs[lane], false));
			assert_int_equal(fer_post_recv(qps[lane], &(struct fer_recv_wr){0}, 1), 1);
		}
		for (unsigned int taken = 0; taken < round % (ENGINES + 1); taken++)
			take_one();
		for (unsigned int lane = 0; lane < ENGINES; lane++)
			if (cqs[lane])
				close_lane(lane);
		assert_int_equal(poll(&(struct pollfd){fer_cq_channel_fd(channel), POLLIN}, 1, 0),
				 0);
	}
	OK(fer_cq_channel_destroy(channel));
	crew_close();
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_descriptor_is_readable_exactly_while_an_event_waits),
	};

	crew_init(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
