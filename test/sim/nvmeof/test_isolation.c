/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One host of the example NVMe-oF target could take all that an lcore had, and stall the others.
 * In each of these the usual two queues, on host 1, are the healthy ones.
 */
#include <string.h>

#include "kernel.h"

static struct session others[MAX_QUEUES + 256];
static unsigned int other_count;

static int open_bench(void **state)
{
	other_count = 0;
	bench_open(state);
	attach(0);
	return 0;
}

static void close_others(void)
{
	while (other_count)
		session_close(&others[--other_count]);
}

static int close_bench(void **state)
{
	end_stall(false);
	close_others();
	detach();
	return bench_close(state);
}

/* Returns the first of its I/O queues, which follow its admin queue. */
static struct session *add_controller(unsigned int node, uint16_t queues)
{
	struct session *owner = &others[other_count++];

	session_admin(owner, node, NQN, 0);
	for (uint16_t qid = 1; qid <= queues; qid++)
		session_io(&others[other_count++], owner, qid);
	return owner + 1;
}

static void fill(struct session *session, struct nvme_command command, uint32_t data)
{
	for (unsigned int i = 0; i < SLOTS - 1; i++)
		session_send(session, command, sizeof(command) + data);
	bench_run(200 * SIM_US);
}

/* All of it takes far less virtual time than it takes to find that a host has gone. */
static void expect_service(uint32_t lba)
{
	const uint64_t start = sim_now(bench.rig.sim);

	EACH(nsid, disks) {
		for (uint32_t count = 1; count <= 256; count *= 16) {
			expect(&io, blocks(&io, NVME_WRITE, *nsid, lba, count), NVME_SUCCESS);
			expect(&io, blocks(&io, NVME_READ, *nsid, lba, count), NVME_SUCCESS);
		}
	}
	expect(&io, keyed(&io, NVME_FLUSH, IMAGE, 0, 0), NVME_SUCCESS);
	expect(&admin, keyed(&admin, NVME_KEEP_ALIVE, 0, 0, 0), NVME_SUCCESS);
	expect(&admin, identify(NVME_ID_CONTROLLER, 0), NVME_SUCCESS);
	assert_in_range(sim_now(bench.rig.sim) - start, 0, 200 * SIM_MS);
}

static void freeze_under_load(unsigned int node, uint16_t count, unsigned int kind)
{
	struct session *queues = add_controller(node, count);

	for (struct session *queue = queues; queue < queues + count; queue++) {
		freeze(queue);
		fill(queue,
		     blocks(queue, kind & 1 ? NVME_READ : NVME_WRITE, disks[kind / 2 % 2], 0,
			    kind & 4 ? 64 : 1),
		     0);
	}
}

/* From host 1 it is the healthy host's own old controller. */
static void a_frozen_host_delays_nobody(void **state __rte_unused)
{
	for (unsigned int i = 0; i < 16; i++) {
		freeze_under_load(1 + i / 8, 20, i % 8);
		expect_service(0);
		close_others();
		thaw();
		bench_run(SIM_S);
	}
}

static void nor_do_many(void **state __rte_unused)
{
	for (unsigned int i = 0; i < 32; i++)
		freeze_under_load(bench_add_host(), 4, i % 8);
	expect_service(0);
	detach();
	attach(0);
	expect_service(0);
}

static void one_frozen_host_leaves_the_others_some_depth(void **state __rte_unused)
{
	freeze_under_load(2, 8, 6);
	kernel.stalls = 16;
	for (unsigned int i = 0; i < 16; i++)
		session_send(&io, blocks(&io, NVME_READ, IMAGE, 0, 64),
			     sizeof(struct nvme_command));
	bench_run(SIM_MS);
	assert_int_equal(kernel.stalls, 0);
}

static void a_host_that_takes_no_responses_delays_nobody(void **state __rte_unused)
{
	struct session *queues = add_controller(2, 20);

	for (struct session *queue = queues; queue < queues + 20; queue++) {
		struct fer_transport_opts transport = qp_info(queue->qp).transport;

		/* A long delay saves the simulator most of the repeats. */
		transport.rnr_delay = 28;
		OK(fer_qp_set_transport(queue->qp, &transport));
		fill(queue, keyed(queue, NVME_FLUSH, RAM, 0, 0), 0);
		fill(queue, blocks(queue, NVME_READ, (queue - queues) % 4 < 2 ? IMAGE : RAM, 0, 16),
		     0);
	}
	expect_service(0);
	bench_run(29 * SIM_S);
	expect_service(0);
	assert_int_equal(bench.target->queue_count, 2 + 1 + 20);
	bench_run(2 * SIM_S);
	assert_int_equal(bench.target->queue_count, 2 + 1);
}

static void a_host_that_floods_a_slow_disk_delays_nobody(void **state __rte_unused)
{
	struct session *queues = add_controller(2, 20);
	static uint8_t model[DISK_BYTES];
	const uint8_t *data = queues->host->mem;

	kernel.stalls = UINT_MAX;
	for (uint32_t i = 0; i < 20; i++) {
		struct nvme_command command = in_capsule(IMAGE, 0, 1);

		for (uint32_t slot = 0; slot < SLOTS - 1; slot++) {
			command.io.lba = 512 + (i * SLOTS + slot) % 1536;
			command.sgl.address = command.io.lba % 512;
			memcpy(model + command.io.lba * 512, data + command.sgl.address, 512);
			session_send(&queues[i], command, sizeof(command) + 1024);
		}
		bench_run(200 * SIM_US);
	}
	kernel.stalls = 0;
	expect_service(0);
	end_stall(false);
	for (uint32_t i = 0; i < 20 * (SLOTS - 1); i++)
		assert_int_equal(session_wait(&queues[i % 20]), NVME_SUCCESS);
	memset(memory, 0, MAX_TRANSFER);
	expect(&io, blocks(&io, NVME_WRITE, IMAGE, 0, 256), NVME_SUCCESS);
	expect_disk(IMAGE, model);
}

/* Opens admin queues that send no Connect, until one is refused. */
static void open_until_refused(unsigned int node)
{
	while (session_dial(&others[other_count], node,
			    (struct nvme_rdma_request){0, 0, SLOTS, SLOTS - 1}, 128) == 0)
		require(++other_count < RTE_DIM(others), "there is no limit to the queues");
}

static void a_host_cannot_take_the_last_queues(void **state __rte_unused)
{
	detach();
	bench_run(SIM_MS);
	while (other_count < MAX_QUEUES)
		add_controller(2, 63);
	open_until_refused(2);
	assert_int_equal(other_count, MAX_QUEUES);
	attach(0);
	expect_service(0);
}

static void queues_that_send_no_connect_make_way(void **state __rte_unused)
{
	detach();
	for (unsigned int i = 0; i < 4; i++)
		open_until_refused(bench_add_host());
	bench_run(2 * SIM_S);
	attach(0);
	expect_service(0);
}

static bool loses_last_packets(void *arg __rte_unused, unsigned int from, uint8_t *frame,
			       uint32_t length)
{
	struct roce packet;

	return from < 2 || roce_decode(frame, length, &packet) || packet.opcode != SEND_LAST;
}

/* Each holds a receive buffer from its first packet on. */
static void half_sent_capsules_delay_nobody(void **state __rte_unused)
{
	for (unsigned int i = 0; i < 4; i++)
		open_until_refused(bench_add_host());
	sim_set_hook(bench.rig.sim, loses_last_packets, NULL);
	for (unsigned int i = 0; i < other_count; i++) {
		session_send(&others[i], in_capsule(RAM, 0, 8), sizeof(struct nvme_command) + 4096);
		bench_run(SIM_US);
	}
	bench_run(SIM_MS);
	expect_service(0);
}

static void a_crowd_beyond_the_backlog_gets_in(void **state __rte_unused)
{
	const struct nvme_rdma_request request = {0, 0, SLOTS, SLOTS - 1};
	struct host *host = &bench.rig.hosts[2];
	const struct fer_qp_opts qp = host_qp_opts(host, FER_QP_RC);
	struct {
		struct fer_qp *qp;
		struct fer_cm_id *id;
	} crowd[400];
	struct fer_cm_channel *channel;
	struct fer_cm_event event;
	struct fer_cm_opts opts;

	fer_cm_opts_init(&opts, sizeof(opts));
	opts.path.peer = sim_ip(0);
	opts.port = NVME_PORT;
	opts.private_data = &request;
	opts.private_len = sizeof(request);
	OK(fer_cm_channel_create(host->dev, &channel));
	for (unsigned int i = 0; i < RTE_DIM(crowd); i++) {
		OK(fer_qp_create(host->pd, &qp, &crowd[i].qp));
		OK(fer_cm_connect(channel, crowd[i].qp, &opts, &crowd[i].id));
	}
	sim_run(bench.rig.sim, SIM_MS);
	assert_int_not_equal(counted(&bench.rig.hosts[0], FER_COUNTER_BACKLOG_FULL), 0);
	expect_service(0);
	for (unsigned int left = RTE_DIM(crowd); left; bench_run(10 * SIM_MS))
		for (; fer_cm_poll(channel, &event, 1) == 1; left--)
			assert_int_equal(event.type, FER_CM_ESTABLISHED);
	EACH(member, crowd) {
		OK(fer_cm_destroy(member->id));
		OK(fer_qp_destroy(member->qp));
	}
	OK(fer_cm_channel_destroy(channel));
}

#define ISOLATION(name) cmocka_unit_test_setup_teardown(name, open_bench, close_bench)

int main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATION(a_frozen_host_delays_nobody),
		ISOLATION(nor_do_many),
		ISOLATION(one_frozen_host_leaves_the_others_some_depth),
		ISOLATION(a_host_that_takes_no_responses_delays_nobody),
		ISOLATION(a_host_that_floods_a_slow_disk_delays_nobody),
		ISOLATION(a_host_cannot_take_the_last_queues),
		ISOLATION(queues_that_send_no_connect_make_way),
		ISOLATION(half_sent_capsules_delay_nobody),
		ISOLATION(a_crowd_beyond_the_backlog_gets_in),
	};

	sim_eal_init(768);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
