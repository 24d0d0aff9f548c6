/* SPDX-License-Identifier: BSD-3-Clause */
/* Devices, threads and connections for the tests of many engines. */
#include "crew.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_log.h>

#include "engine/engine.h"
#include "support/eal.h"

enum {
	PATIENCE_MS = 100000
};

struct side server, client;
struct cable_end cable[2];

void crew_init(int argc, char **argv)
{
	const struct app_args args = {.argc = 1, .argv = argv};
	const struct app_eal_defaults defaults = {
		.memory = 128 << 20, .lcores = 2, .quiet = true, .ordinary_pages = true};

	/* Threads would outlive a test that was left by a jump. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	cmocka_set_test_filter(argc > 1 ? argv[1] : NULL);
	assert_int_equal(app_eal_init(&args, &defaults), 0);
	rte_log_set_level_pattern("*ferrule*", RTE_LOG_ERR);
}

static void *work(void *arg)
{
	struct worker *worker = arg;
	struct fer_service_opts opts;

	if (worker->polling == SERVING) {
		fer_service_opts_init(&opts, sizeof(opts));
		opts.sleep_after_us = 0;
		OK(fer_engine_run(worker->engine, &opts));
		return NULL;
	}
	for (;;) {
		const bool idle = fer_engine_poll(worker->engine) == 0;

		if (!worker->running)
			return NULL;
		if (worker->chore) {
			worker->chore(worker);
			worker->chores++;
		}
		if (idle && worker->polling == WAITING)
			OK(fer_engine_wait(worker->engine, UINT64_MAX));
		else if (idle)
			sched_yield();
	}
}

void start_worker(struct worker *worker)
{
	worker->running = true;
	assert_int_equal(pthread_create(&worker->thread, NULL, work, worker), 0);
}

void stop_worker(struct worker *worker)
{
	if (!atomic_exchange(&worker->running, false))
		return;
	while (worker->polling == SERVING && fer_engine_stop(worker->engine) < 0)
		usleep(100);
	while (pthread_tryjoin_np(worker->thread, NULL) != 0) {
		doorbell_wake(&worker->engine->transport.doorbell);
		usleep(100);
	}
}

struct fer_qp *create_qp(struct side *side, unsigned int lane)
{
	struct fer_qp_opts opts;
	struct fer_qp *qp;

	fer_qp_opts_init(&opts, sizeof(opts));
	opts.send_cq = side->cqs[lane];
	opts.signal_all = 1;
	OK(fer_qp_create(side->pd, &opts, &qp));
	return qp;
}

void connect_qps(struct fer_qp *at_client, struct fer_qp *at_server, unsigned int lane)
{
	struct fer_qp *const qps[] = {at_client, at_server};
	struct fer_connect_opts opts;

	fer_connect_opts_init(&opts, sizeof(opts));
	opts.transport.timeout = 22;
	opts.path.udp_port = 0xc001 + lane;
	for (int i = 0; i < 2; i++) {
		opts.path.peer = i ? client.ip : server.ip;
		opts.qpn = fer_qp_number(qps[!i]);
		opts.rq_psn = fer_qp_first_psn(qps[!i]);
		OK(fer_qp_connect(qps[i], &opts));
	}
}

void reconnect(unsigned int lane)
{
	if (client.qps[lane]) {
		OK(fer_qp_destroy(server.qps[lane]));
		OK(fer_qp_destroy(client.qps[lane]));
	}
	client.qps[lane] = create_qp(&client, lane);
	server.qps[lane] = create_qp(&server, lane);
	connect_qps(client.qps[lane], server.qps[lane], lane);
}

static void open_side(struct side *side, struct fer_link *link, uint32_t engines, const char *ip,
		      enum polling polling)
{
	struct fer_dev_opts opts;
	struct fer_address address;

	memset(side, 0, sizeof(*side));
	fer_dev_opts_init(&opts, sizeof(opts));
	opts.engines = engines;
	OK(fer_dev_open(link, &opts, &side->dev));
	OK(fer_address_parse(ip, &address));
	OK(fer_dev_add_address(side->dev, &address));
	side->ip = address.ip;
	OK(fer_pd_create(side->dev, FER_PD_PRIVILEGED | FER_PD_UNSAFE_GLOBAL_RKEY, &side->pd));
	OK(fer_mr_register(side->pd, side->mem, sizeof(side->mem), RIGHTS, &side->mr));
	side->key = fer_mr_rkey(side->mr);
	for (unsigned int i = 0; i < ENGINES; i++) {
		OK(fer_cq_create(fer_dev_engine(side->dev, i % engines), NULL, &side->cqs[i]));
		OK(side->cq_fds[i] = fer_cq_fd(side->cqs[i]));
	}
	for (unsigned int i = 0; i < engines; i++) {
		side->workers[i].engine = fer_dev_engine(side->dev, i);
		side->workers[i].polling = polling;
		start_worker(&side->workers[i]);
	}
}

void crew_open(uint16_t server_queues, enum polling polling)
{
	cable_create(cable, server_queues, 1);
	open_side(&server, &cable[0].link, ENGINES, "10.0.0.1/24", polling);
	open_side(&client, &cable[1].link, 1, "10.0.0.2/24", polling);
	for (unsigned int lane = 0; lane < ENGINES; lane++)
		reconnect(lane);
}

static void close_side(struct side *side)
{
	for (unsigned int lane = 0; lane < ENGINES; lane++) {
		OK(fer_qp_destroy(side->qps[lane]));
		OK(fer_cq_destroy(side->cqs[lane]));
	}
	OK(fer_mr_deregister(side->mr));
	OK(fer_pd_destroy(side->pd));
	EACH(worker, side->workers)
		stop_worker(worker);
	OK(fer_dev_close(side->dev));
}

void crew_close(void)
{
	close_side(&client);
	close_side(&server);
	assert_int_equal(cable_destroy(cable), 0);
}

void client_post(unsigned int lane, enum fer_op op, uint32_t length, struct fer_remote remote)
{
	const struct fer_sge sge = {VA(client.mem[lane]), length, client.key};
	const struct fer_send_wr wr = {.op = op, .sge = &sge, .num_sge = 1, .remote = remote};

	assert_int_equal(fer_post_send(client.qps[lane], &wr, 1), 1);
}

void server_receive(unsigned int lane, uint32_t length)
{
	const struct fer_sge sge = {VA(server.mem[lane]), length, server.key};
	const struct fer_recv_wr wr = {.sge = &sge, .num_sge = 1};

	assert_int_equal(fer_post_recv(server.qps[lane], &wr, 1), 1);
}

void await_readable(int fd)
{
	OK(fd);
	if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE_MS) != 1)
		fail_msg("%s", "nothing woke the sleeper");
}

/* fer_cq_fd() is a control call, whose wake-up would hide a lost one. So it is asked only once. */
static int descriptor_of(const struct fer_cq *cq)
{
	for (size_t i = 0; i < ENGINES; i++)
		if (server.cqs[i] == cq || client.cqs[i] == cq)
			return server.cqs[i] == cq ? server.cq_fds[i] : client.cq_fds[i];
	return -1;
}

struct fer_wc reap(struct fer_cq *cq)
{
	struct fer_wc wc;
	eventfd_t count;
	int reaped;

	while ((reaped = fer_cq_poll(cq, &wc, 1)) == 0) {
		OK(fer_cq_arm(cq, false));
		if ((reaped = fer_cq_poll(cq, &wc, 1)) != 0)
			break;
		await_readable(descriptor_of(cq));
		eventfd_read(descriptor_of(cq), &count);
	}
	OK(reaped);
	return wc;
}

struct fer_wc success(struct fer_cq *cq)
{
	const struct fer_wc wc = reap(cq);

	assert_string_equal(fer_status_name(wc.status), "success");
	return wc;
}

uint64_t server_count(enum fer_counter counter)
{
	uint64_t values[COUNTERS];

	OK(fer_dev_counters(server.dev, values, RTE_DIM(values)));
	return values[counter];
}

_Atomic int *hold_a_poll(void)
{
	_Atomic int *gate = &cable[0].queues[ENGINES - 1].gate;

	*gate = GATE_SHUT;
	while (*gate != GATE_HOLDING)
		usleep(100);
	return gate;
}

void open_with_a_restless_engine(void)
{
	struct worker *worker = &server.workers[ENGINES - 1];

	crew_open(CABLE_QUEUES, WAITING);
	stop_worker(worker);
	worker->polling = YIELDING;
	start_worker(worker);
	client_post(0, FER_OP_WRITE, 0, slice_of(0, 0));
	success(client.cqs[0]);
}
