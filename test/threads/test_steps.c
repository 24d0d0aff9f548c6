/* SPDX-License-Identifier: BSD-3-Clause */
/* Control calls beside engines on threads: who runs a step, and who need not wait. */
#include <errno.h>
#include <unistd.h>

#include "api/device.h"
#include "crew.h"

enum {
	PORT = 7,
	CONNECTIONS = 40
};

static pthread_t stepper;

static void note_thread(__rte_unused void *arg)
{
	stepper = pthread_self();
}

static void *ask_for_a_step(void *engine)
{
	control_run(engine, note_thread, NULL);
	return NULL;
}

/* So a caller that loses its CPU holds nothing up. */
static void an_engine_that_is_polled_runs_the_step_itself(__rte_unused void **state)
{
	struct worker *worker = &server.workers[1];
	pthread_t caller;

	crew_open(CABLE_QUEUES, WAITING);
	stop_worker(worker);
	assert_true(engine_enter(worker->engine));
	assert_int_equal(pthread_create(&caller, NULL, ask_for_a_step, worker->engine), 0);
	while (!worker->engine->step)
		usleep(100);
	assert_int_not_equal(engine_work(worker->engine), 0);
	grace_leave(&worker->engine->reader);
	pthread_join(caller, NULL);
	assert_true(pthread_equal(stepper, pthread_self()));
	crew_close();
}

static void the_caller_runs_the_step_once_the_poller_has_left(__rte_unused void **state)
{
	struct worker *worker = &server.workers[1];
	pthread_t caller;

	crew_open(CABLE_QUEUES, WAITING);
	stop_worker(worker);
	fer_engine_poll(worker->engine);
	assert_int_equal(pthread_create(&caller, NULL, ask_for_a_step, worker->engine), 0);
	pthread_join(caller, NULL);
	assert_false(pthread_equal(stepper, pthread_self()));
	crew_close();
}

static uint64_t read_counters(void)
{
	uint64_t values[COUNTERS];

	OK(fer_qp_counters(server.qps[1], values, COUNTERS));
	OK(fer_engine_counters(server.workers[1].engine, values, COUNTERS));
	return server_count(FER_COUNTER_RX_PACKETS);
}

static void *read_counters_once(__rte_unused void *arg)
{
	read_counters();
	return NULL;
}

static void counters_can_be_read_while_the_device_is_held(__rte_unused void **state)
{
	pthread_t reader;

	crew_open(CABLE_QUEUES, WAITING);
	dev_lock(server.dev);
	dev_pause(server.dev);
	assert_int_equal(pthread_create(&reader, NULL, read_counters_once, NULL), 0);
	pthread_join(reader, NULL);
	dev_resume(server.dev);
	dev_unlock(server.dev);
	crew_close();
}

static void no_call_waits_for_an_engine_that_it_does_not_concern(__rte_unused void **state)
{
	struct fer_qp *qps[40]; /* Enough for a table to grow and shrink. */
	struct fer_dev_info info;

	open_with_a_restless_engine();

	_Atomic int *gate = hold_a_poll();

	EACH(qp, qps)
		*qp = create_qp(&server, 1);
	EACH(qp, qps)
		OK(fer_qp_destroy(*qp));
	reconnect(0);
	reconnect(1);
	OK(fer_cq_resize(server.cqs[1], 64));
	OK(fer_dev_query(server.dev, &info, sizeof(info)));
	/* Nor need these wait for the engine itself. */
	read_counters();
	qps[0] = create_qp(&server, ENGINES - 1);
	*gate = GATE_OPEN;
	OK(fer_qp_destroy(qps[0]));
	crew_close();
}

static struct fer_cm_channel *client_channel, *server_channel;
static atomic_bool finished;

static struct fer_cm_event next_event(struct fer_cm_channel *channel)
{
	struct fer_cm_event event;

	do
		await_readable(fer_cm_channel_fd(channel));
	while (fer_cm_poll(channel, &event, 1) == 0);
	return event;
}

/* Gives up at once, once established, or after disconnecting, while the server is answering. */
static void *connect_and_leave(__rte_unused void *arg)
{
	struct fer_cm_opts opts;

	fer_cm_opts_init(&opts, sizeof(opts));
	opts.path.peer = server.ip;
	opts.port = PORT;
	for (unsigned int i = 0; i < CONNECTIONS; i++) {
		struct fer_qp *qp = create_qp(&client, 0);
		struct fer_cm_id *id;

		OK(fer_cm_connect(client_channel, qp, &opts, &id));
		if (i % 3)
			assert_int_equal(next_event(client_channel).type, FER_CM_ESTABLISHED);
		else
			usleep(10 * i);
		if (i % 3 == 2) {
			OK(fer_cm_disconnect(id));
			assert_int_equal(next_event(client_channel).type, FER_CM_DISCONNECTED);
		}
		OK(fer_cm_destroy(id));
		OK(fer_qp_destroy(qp));
	}
	finished = true;
	return NULL;
}

/* Returns the change in the number of connections. */
static int answer(const struct fer_cm_event *event, unsigned int lane)
{
	struct fer_qp_failure failure;
	struct fer_cm_opts opts;

	if (event->type == FER_CM_REQUEST) {
		fer_cm_opts_init(&opts, sizeof(opts));
		opts.context = create_qp(&server, lane);
		fer_cm_set_context(event->id, opts.context);

		const int error = fer_cm_accept(event->id, opts.context, &opts);

		assert_true(error == 0 || error == -ECONNABORTED);
		return 1;
	}
	OK(fer_qp_why(event->context, &failure, sizeof(failure)));
	if (event->type == FER_CM_ESTABLISHED)
		return 0;
	OK(fer_cm_destroy(event->id));
	OK(fer_qp_destroy(event->context));
	return -1;
}

static void *serve(__rte_unused void *arg)
{
	for (int open = 0, turn = 0; !finished || open;) {
		struct fer_cm_event event;

		if (fer_cm_poll(server_channel, &event, 1))
			open += answer(&event, turn++ % ENGINES);
		else
			usleep(10);
	}
	return NULL;
}

static void connections_come_and_go_beside_traffic_and_readers(__rte_unused void **state)
{
	struct fer_cm_listen_opts opts;
	struct fer_cm_id *listener;
	struct fer_dev_info info;
	pthread_t threads[2];
	uint64_t packets = 0;

	crew_open(CABLE_QUEUES, WAITING);
	OK(fer_cm_channel_create(server.dev, &server_channel));
	OK(fer_cm_channel_create(client.dev, &client_channel));
	fer_cm_listen_opts_init(&opts, sizeof(opts));
	opts.port = PORT;
	OK(fer_cm_listen(server_channel, &opts, &listener));
	assert_int_equal(pthread_create(&threads[0], NULL, serve, NULL), 0);
	assert_int_equal(pthread_create(&threads[1], NULL, connect_and_leave, NULL), 0);
	while (!finished) {
		for (unsigned int lane = 0; lane < ENGINES; lane++)
			client_post(lane, FER_OP_WRITE, SLICE, slice_of(lane, server.key));

		const uint64_t now = read_counters();

		assert_true(now >= packets);
		packets = now;
		OK(fer_dev_query(server.dev, &info, sizeof(info)));
		for (unsigned int lane = 0; lane < ENGINES; lane++)
			success(client.cqs[lane]);
	}
	EACH(thread, threads)
		pthread_join(*thread, NULL);
	OK(fer_cm_destroy(listener));
	OK(fer_cm_channel_destroy(server_channel));
	OK(fer_cm_channel_destroy(client_channel));
	crew_close();
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_engine_that_is_polled_runs_the_step_itself),
		cmocka_unit_test(the_caller_runs_the_step_once_the_poller_has_left),
		cmocka_unit_test(counters_can_be_read_while_the_device_is_held),
		cmocka_unit_test(no_call_waits_for_an_engine_that_it_does_not_concern),
		cmocka_unit_test(connections_come_and_go_beside_traffic_and_readers),
	};

	crew_init(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
