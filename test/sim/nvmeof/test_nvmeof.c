/* SPDX-License-Identifier: BSD-3-Clause */
/* The example NVMe-oF target: its commands, malformed ones, and hosts that vanish. */
#include <string.h>

#include <bsd/string.h>

#include "bench.h"

static void scramble(uint8_t *bytes, size_t length)
{
	static struct dice dice;

	dice_fill(&dice, bytes, length);
}

static const uint8_t blank[DISK_BYTES];

static void random_transfers_match_a_model(void **state __rte_unused)
{
	static uint8_t model[DISK_BYTES];
	uint64_t seed = 1;

	attach(0);
	sim_set_faults(bench.rig.sim, &(struct sim_faults){.loss = 0.01});
	EACH(nsid, disks) {
		memset(model, 0, sizeof(model));
		for (unsigned int i = 0; i < 600; i++) {
			/* Small writes leave holes, so that reads cross many edges of them. */
			const bool writes = draw(&seed) % 3 == 0;
			const uint32_t count = 1 + draw(&seed) % (writes && i < 400 ? 8 : 256);
			const uint32_t lba = draw(&seed) % (DISK_BLOCKS - count + 1),
				       at = lba * 512;

			scramble(memory + at, count * 512);
			expect(&io, blocks(&io, writes ? NVME_WRITE : NVME_READ, *nsid, lba, count),
			       NVME_SUCCESS);
			if (writes)
				memcpy(model + at, memory + at, count * 512);
			assert_memory_equal(model + at, memory + at, count * 512);
		}
		expect_disk(*nsid, model);
	}
	sim_set_faults(bench.rig.sim, &(struct sim_faults){0});
	detach();
}

static void unwritten_ram_is_never_read(void **state __rte_unused)
{
	attach(0);
	memset(bench.subsystem.namespaces[0].ram, 0xee, DISK_BYTES);
	expect(&io, blocks(&io, NVME_READ, RAM, 0, 256), NVME_SUCCESS);
	assert_memory_equal(memory, blank, 256 * 512);
	/* Nor has anything been registered: the one key is the rig's. */
	assert_int_equal(dev_info(&bench.rig.hosts[0]).keys, 1);
	detach();
}

static uint16_t run_with_data(struct nvme_command command, uint32_t length)
{
	session_send(&io, command, sizeof(command) + length);
	return session_wait(&io);
}

static void data_may_come_in_the_capsule(void **state __rte_unused)
{
	static uint8_t model[DISK_BYTES];

	attach(0);
	EACH(nsid, disks) {
		assert_int_equal(run_with_data(in_capsule(*nsid, 0, 8), 4096), NVME_SUCCESS);
		assert_int_equal(run_with_data(in_capsule(*nsid, 100, 1), 612), NVME_SUCCESS);
		memcpy(model, memory, 4096);
		memcpy(model, memory + 100, 512);
		expect_disk(*nsid, model);
	}
	detach();
}

static void the_response_invalidates_the_key_if_asked(void **state __rte_unused)
{
	struct fer_mw *window;

	attach(0);
	OK(fer_mw_create(io.host->pd, FER_MW_TYPE_2, &window));
	for (int opcode = NVME_WRITE; opcode <= NVME_READ + 1; opcode++) {
		const struct fer_send_wr bind = {
			.op = FER_OP_BIND,
			.bind = {0, 512, fer_mw_next_rkey(window), io.host->key,
				 FER_ACCESS_REMOTE_READ | FER_ACCESS_REMOTE_WRITE},
		};
		struct nvme_command command = blocks(&io, opcode, RAM, 0, 1);

		assert_int_equal(fer_post_send(io.qp, &bind, 1), 1);
		command.sgl.key = bind.bind.rkey;
		command.sgl.type = NVME_SGL_KEYED_INVALIDATE;
		expect(&io, command, opcode <= NVME_READ ? NVME_SUCCESS : NVME_INVALID_OPCODE);
		assert_true(io.last_wc.flags & FER_WC_INVALIDATED);
		assert_int_equal(io.last_wc.invalidated_key, bind.bind.rkey);
	}
	OK(fer_mw_destroy(window));
	detach();
}

static void try_malformed_transfers(uint8_t opcode, uint32_t nsid)
{
	const struct nvme_command good = blocks(&io, opcode, nsid, 0, 2);
	struct nvme_command bad;

	expect(&io, blocks(&io, opcode, nsid, DISK_BLOCKS, 1), NVME_LBA_OUT_OF_RANGE);
	expect(&io, blocks(&io, opcode, nsid, DISK_BLOCKS - 1, 2), NVME_LBA_OUT_OF_RANGE);
	expect(&io, blocks(&io, opcode, nsid, UINT64_MAX, 2), NVME_LBA_OUT_OF_RANGE);
	expect(&io, blocks(&io, opcode, nsid, UINT64_C(1) << 55, 1), NVME_LBA_OUT_OF_RANGE);
	expect(&io, blocks(&io, opcode, nsid, 0, 257), NVME_INVALID_FIELD);
	expect(&io, blocks(&io, opcode, 0, 0, 1), NVME_INVALID_NAMESPACE);
	expect(&io, blocks(&io, opcode, 3, 0, 1), NVME_INVALID_NAMESPACE);
	expect(&io, blocks(&io, opcode, NVME_ALL_NAMESPACES, 0, 1), NVME_INVALID_NAMESPACE);
	bad = good, bad.sgl.length--;
	expect(&io, bad, NVME_SGL_LENGTH_INVALID);
	bad = good, bad.sgl.length++;
	expect(&io, bad, NVME_SGL_LENGTH_INVALID);
	bad = good, bad.sgl.type = 0x20;
	expect(&io, bad, NVME_SGL_TYPE_INVALID);
	bad = good, bad.flags = 0;
	expect(&io, bad, NVME_INVALID_FIELD);
	bad = good, bad.flags |= 1;
	expect(&io, bad, NVME_INVALID_FIELD);
}

static void malformed_commands_get_their_status_and_touch_nothing(void **state __rte_unused)
{
	static uint8_t before[DISK_BYTES + 4096];

	attach(0);
	memcpy(before, memory, sizeof(before));
	EACH(nsid, disks) {
		struct nvme_command bad = in_capsule(*nsid, 0, 1);

		try_malformed_transfers(NVME_WRITE, *nsid);
		try_malformed_transfers(NVME_READ, *nsid);
		assert_int_equal(run_with_data(bad, 511), NVME_SGL_LENGTH_INVALID);
		assert_int_equal(run_with_data(in_capsule(*nsid, 1, 8), 4096),
				 NVME_SGL_LENGTH_INVALID);
		assert_int_equal(run_with_data(in_capsule(*nsid, 0, 9), 4096),
				 NVME_SGL_LENGTH_INVALID);
		assert_int_equal(run_with_data(in_capsule(*nsid, -512, 1), 512),
				 NVME_SGL_OFFSET_INVALID);
		bad.sgl.key = 1; /* The top byte of its length. */
		assert_int_equal(run_with_data(bad, 512), NVME_SGL_LENGTH_INVALID);
		bad.opcode = NVME_READ;
		assert_int_equal(run_with_data(bad, 512), NVME_SGL_TYPE_INVALID);
		expect_disk(*nsid, blank);
	}
	expect(&io, keyed(&io, NVME_FLUSH, 3, 0, 0), NVME_INVALID_NAMESPACE);
	expect(&io, keyed(&io, 0x09, RAM, 0, 16), NVME_INVALID_OPCODE);
	expect(&io, property(NVME_PROPERTY_SET, NVME_CC, 0), NVME_INVALID_OPCODE);
	expect(&admin, keyed(&admin, 0x80, RAM, 0, 0), NVME_INVALID_OPCODE);
	expect(&admin, property(NVME_PROPERTY_GET, 0x24, 0), NVME_INVALID_FIELD);
	expect(&admin, property(NVME_PROPERTY_SET, NVME_CSTS, 0), NVME_INVALID_FIELD);
	expect(&admin, identify(0x10, 0), NVME_INVALID_FIELD);
	expect(&admin, identify(NVME_ID_NAMESPACE, 3), NVME_INVALID_NAMESPACE);
	expect(&admin, log_page(&admin, 0x7f, 512, 0), NVME_INVALID_LOG_PAGE);
	expect(&admin, log_page(&admin, NVME_LOG_DISCOVERY, 512, 0), NVME_INVALID_LOG_PAGE);
	expect(&admin, log_page(&admin, NVME_LOG_HEALTH, 512, 516), NVME_INVALID_FIELD);
	expect(&admin, log_page(&admin, NVME_LOG_HEALTH, 512, UINT64_C(1) << 32),
	       NVME_INVALID_FIELD);
	expect(&admin, log_page(&admin, NVME_LOG_HEALTH, MAX_TRANSFER + 4, 0), NVME_INVALID_FIELD);
	expect(&admin, feature(NVME_GET_FEATURES, 0x7f, 0), NVME_INVALID_FIELD);
	expect(&admin, feature(NVME_SET_FEATURES, NVME_QUEUE_COUNT, UINT16_MAX),
	       NVME_INVALID_FIELD);
	expect(&admin, feature(NVME_SET_FEATURES, NVME_POWER_STATE, 1),
	       NVME_FEATURE_NOT_CHANGEABLE);
	expect(&admin, feature(NVME_SET_FEATURES, NVME_WRITE_CACHE | 1U << 31, 0),
	       NVME_FEATURE_NOT_SAVEABLE);
	assert_memory_equal(memory, before, sizeof(before));
	detach();
}

static void damaged_commands_are_all_answered(void **state __rte_unused)
{
	uint64_t seed = 2;

	attach(0);

	const struct nvme_command models[] = {
		blocks(&io, NVME_READ, RAM, 7, 3),
		blocks(&io, NVME_WRITE, IMAGE, 7, 30),
		in_capsule(RAM, 0, 1),
		in_capsule(IMAGE, 0, 1),
		identify(NVME_ID_ACTIVE_LIST, 0),
		log_page(&admin, NVME_LOG_EFFECTS, 8192, 4),
		feature(NVME_GET_FEATURES, NVME_EVENT_MASK, 0),
	};

	for (unsigned int i = 0; i < 20000; i++) {
		const size_t model = i % RTE_DIM(models);
		struct session *session = model < 4 ? &io : &admin;
		struct nvme_command command = models[model];
		const struct nvme_sgl sgl = command.sgl;

		for (unsigned int flips = 1 + i % 3; flips; flips--)
			((uint8_t *)&command)[draw(&seed) % sizeof(command)] ^= 1
										<< draw(&seed) % 8;
		/* A wrong key ends the connection, and an event request has no answer. */
		if (command.opcode == NVME_ASYNC_EVENT ||
		    (command.sgl.type & NVME_SGL_KEYED &&
		     (command.sgl.key != io.host->key || command.sgl.address != sgl.address)))
			continue;
		session_send(session, command, sizeof(command) + 600);
		session_wait(session);
		assert_int_equal(session->last.id, command.id);
	}
	detach();
}

static void what_cannot_be_answered_ends_only_its_queue(void **state __rte_unused)
{
	attach(0);
	session_send(&io, blocks(&io, NVME_WRITE, RAM, 0, 1), 63);
	session_expect_hang_up(&io);
	session_io(&io, &admin, 1);
	session_send(&io, in_capsule(RAM, 0, 1), 64 + 4097);
	session_expect_hang_up(&io);
	for (unsigned int i = 0; i < 4; i++) {
		session_io(&io, &admin, 1);

		struct nvme_command command =
			blocks(&io, i % 2 ? NVME_READ : NVME_WRITE, disks[i / 2], 0, 64);

		command.sgl.key ^= 1;
		session_send(&io, command, sizeof(command));
		session_expect_hang_up(&io);
		expect_disk(disks[i / 2], blank);
	}

	/* The host takes 128 responses and no more, so the rest pile up. */
	session_io(&io, &admin, 1);
	for (unsigned int i = 0; i <= SLOTS + QUEUE_REQUESTS; i++) {
		session_send(&io, blocks(&io, NVME_READ, RAM, 0, 1), sizeof(struct nvme_command));
		bench_run(SIM_US);
	}
	session_expect_hang_up(&io);

	/* No host may reach into the target, even with key 0. */
	session_io(&io, &admin, 1);
	end_post(&(struct end){io.host, io.qp, &(struct host){.key = 0}}, FER_OP_WRITE, 0,
		 (uintptr_t)bench.subsystem.namespaces[0].ram, 512);
	session_expect_hang_up(&io);
	expect_disk(RAM, blank);
	expect(&admin, keyed(&admin, NVME_KEEP_ALIVE, 0, 0, 0), NVME_SUCCESS);
	session_close(&admin);
}

static void bad_connection_requests_are_refused(void **state __rte_unused)
{
	static const struct {
		struct nvme_rdma_request request;
		uint8_t reads_in;
		uint16_t reason;
	} cases[] = {
		{{1, 0, 32, 31}, 16, NVME_RDMA_BAD_FORMAT},
		{{0, 65, 32, 31}, 16, NVME_RDMA_BAD_QID},
		{{0, 1, 129, 128}, 16, NVME_RDMA_BAD_SEND_SIZE},
		{{0, 1, 1, 0}, 16, NVME_RDMA_BAD_SEND_SIZE},
		{{0, 1, 30, 31}, 16, NVME_RDMA_BAD_RECEIVE_SIZE},
		{{0, 0, 32, 31}, 0, NVME_RDMA_BAD_READ_DEPTH},
	};

	EACH(c, cases)
		assert_int_equal(session_dial(&io, 1, c->request, c->reads_in), c->reason);
}

static void expect_bad_parameter(struct session *session, struct nvme_command command,
				 uint32_t where)
{
	expect(session, command, NVME_CONNECT_BAD_PARAMETER);
	assert_int_equal(session->last.result, where);
}

static void connect_is_checked(void **state __rte_unused)
{
	struct session other;
	struct nvme_command bad;

	session_open(&admin, 1, 0);
	memory = admin.host->mem;
	expect(&admin, identify(NVME_ID_CONTROLLER, 0), NVME_SEQUENCE_ERROR);
	expect(&admin, property(NVME_PROPERTY_GET, NVME_CAP, 0), NVME_SEQUENCE_ERROR);
	expect_bad_parameter(&admin, connect_command(&admin, NQN "2", 0xffff), 0x10100);
	expect_bad_parameter(&admin, connect_command(&admin, NQN, 1), 0x10010);
	bad = connect_command(&admin, NQN, 0xffff), bad.connect.format = 1;
	expect(&admin, bad, NVME_CONNECT_BAD_FORMAT);
	bad.connect.format = 0, bad.connect.qid = 1;
	expect_bad_parameter(&admin, bad, 42);
	bad.connect.qid = 0, bad.connect.last_slot = SLOTS;
	expect_bad_parameter(&admin, bad, 44);
	bad.connect.last_slot = 31;
	memset(memory + 520, 'x', 504); /* A name with no end. */
	expect_bad_parameter(&admin, bad, 0x10200);
	expect(&admin, connect_command(&admin, NQN, 0xffff), NVME_SUCCESS);

	const uint16_t controller = (uint16_t)admin.last.result;

	expect(&admin, connect_command(&admin, NQN, 0xffff), NVME_SEQUENCE_ERROR);
	expect(&admin, identify(NVME_ID_CONTROLLER, 0), NVME_SEQUENCE_ERROR);
	session_open(&io, 1, 1);
	expect(&io, connect_command(&io, NQN, controller), NVME_SEQUENCE_ERROR);
	expect(&admin, property(NVME_PROPERTY_SET, NVME_CC, NVME_CC_ENABLE), NVME_SUCCESS);
	expect(&io, blocks(&io, NVME_READ, RAM, 0, 1), NVME_SEQUENCE_ERROR);
	expect_bad_parameter(&io, connect_command(&io, NQN, controller + 1), 0x10010);
	bad = connect_command(&io, NQN, controller), memory[0] ^= 1;
	expect(&io, bad, NVME_CONNECT_BAD_HOST);
	expect(&io, connect_command(&io, NQN, controller), NVME_SUCCESS);
	for (unsigned int node = 1; node <= 2; node++) {
		session_open(&other, node, 1);
		expect(&other, connect_command(&other, NQN, controller),
		       node == 1 ? NVME_SEQUENCE_ERROR : NVME_CONNECT_BAD_HOST);
		session_close(&other);
	}

	/* A reset ends the I/O queues. */
	expect(&admin, property(NVME_PROPERTY_SET, NVME_CC, 0), NVME_SUCCESS);
	session_expect_hang_up(&io);
	session_close(&admin);
}

static void discovery_names_the_subsystem_and_gives_no_storage(void **state __rte_unused)
{
	session_admin(&admin, 1, NVME_DISCOVERY_NQN, 0);
	memory = admin.host->mem;
	expect(&admin, log_page(&admin, NVME_LOG_DISCOVERY, 20000, 1024), NVME_SUCCESS);
	assert_memory_equal(memory + 32, "4420 ", 5);
	assert_string_equal((char *)memory + 256, NQN);
	assert_memory_equal(memory + 512, "10.0.0.1 ", 9);
	assert_memory_equal(memory + 1024, blank, 20000 - 1024);
	expect(&admin, identify(NVME_ID_NAMESPACE, RAM), NVME_INVALID_FIELD);
	session_open(&io, 1, 1);
	expect_bad_parameter(&io, connect_command(&io, NVME_DISCOVERY_NQN, admin.controller),
			     0x10100);
	detach();
}

static uint16_t connect_as(struct session *session, const char *host, const char *subsystem,
			   uint16_t controller)
{
	const struct nvme_command command = connect_command(session, subsystem, controller);

	strlcpy((char *)session->host->mem + offsetof(struct nvme_connect_data, host_nqn), host,
		NVME_NQN_FIELD);
	return session_run(session, command);
}

static void only_listed_hosts_are_served(void **state __rte_unused)
{
	static const char *const strangers[] = {HOST_NQN "2", "nqn.2026-01.com.example:hos",
						"nqn.2026-01.com.example:HOST"};
	static const char *const subsystems[] = {NQN, NVME_DISCOVERY_NQN, NQN "2"};
	struct session other, its_queue;

	attach(0);
	session_open(&other, 1, 0);
	session_open(&its_queue, 1, 2);
	EACH(host, strangers) {
		EACH(nqn, subsystems)
			assert_int_equal(connect_as(&other, *host, *nqn, NVME_ANY_CONTROLLER),
					 NVME_CONNECT_BAD_HOST);
		assert_int_equal(connect_as(&its_queue, *host, NQN, admin.controller),
				 NVME_CONNECT_BAD_HOST);
	}
	expect(&other, log_page(&other, NVME_LOG_DISCOVERY, 2048, 0), NVME_SEQUENCE_ERROR);
	expect(&its_queue, blocks(&its_queue, NVME_READ, RAM, 0, 1), NVME_SEQUENCE_ERROR);

	bench.subsystem.allowed_host_count = 0;
	assert_int_equal(connect_as(&other, HOST_NQN, NQN, NVME_ANY_CONTROLLER),
			 NVME_CONNECT_BAD_HOST);
	bench.subsystem.allow_any_host = true;
	assert_int_equal(connect_as(&other, strangers[0], NQN, NVME_ANY_CONTROLLER), NVME_SUCCESS);
	session_close(&its_queue);
	session_close(&other);
	detach();
}

static void admin_commands_report_what_is_there(void **state __rte_unused)
{
	const struct nvme_command event = {.opcode = NVME_ASYNC_EVENT};
	struct nvme_health_log health;

	attach(5000);
	expect(&admin, identify(NVME_ID_ACTIVE_LIST, RAM), NVME_SUCCESS);
	assert_memory_equal(memory, ((uint32_t[]){IMAGE, 0}), 8);
	expect(&admin, identify(NVME_ID_NAMESPACE, IMAGE), NVME_SUCCESS);
	assert_memory_equal(memory, &(uint64_t){DISK_BLOCKS}, 8);
	expect(&admin, feature(NVME_GET_FEATURES, NVME_KEEP_ALIVE_TIMER, 0), NVME_SUCCESS);
	assert_int_equal(admin.last.result, 5000);
	for (unsigned int i = 0; i < 4; i++) {
		expect(&io, blocks(&io, NVME_WRITE, RAM, 0, 251), NVME_SUCCESS);
		assert_int_equal(io.last.sq_head, 2 + i);
		session_send(&admin, event, sizeof(event));
	}
	expect(&admin, event, NVME_TOO_MANY_ASYNC_EVENTS);
	expect(&admin, log_page(&admin, NVME_LOG_HEALTH, 512, 0), NVME_SUCCESS);
	memcpy(&health, memory, sizeof(health));
	assert_true(health.writes[0] == 4 && health.units_written[0] == 2 && health.reads[0] == 0);
	detach();
}

static void namespaces_have_a_uuid_and_an_nguid(void **state __rte_unused)
{
	attach(0);
	EACH(nsid, disks) {
		const uint8_t *uuid = bench.subsystem.namespaces[*nsid - 1].uuid;

		expect(&admin, identify(NVME_ID_NAMESPACE, *nsid), NVME_SUCCESS);
		assert_memory_equal(memory + 104, uuid, 16);
		expect(&admin, identify(NVME_ID_DESCRIPTORS, *nsid), NVME_SUCCESS);
		assert_memory_equal(memory, "\3\20\0\0", 4);
		assert_memory_equal(memory + 4, uuid, 16);
		assert_memory_equal(memory + 20, "\2\20\0\0", 4);
		assert_memory_equal(memory + 24, uuid, 16);
		assert_memory_equal(memory + 40, blank, NVME_PAGE - 40);
	}
	detach();
}

/* More large transfers than a worker has buffers. */
static void load(struct session *session)
{
	for (unsigned int i = 0; i < SLOTS - 1; i++)
		session_send(session,
			     blocks(session, i % 2 ? NVME_READ : NVME_WRITE, i % 8 ? IMAGE : RAM,
				    1024, 64),
			     sizeof(struct nvme_command));
}

static void hosts_have_their_own_pds_and_share_the_engines(void **state __rte_unused)
{
	struct session admins[2], queues[4];

	for (unsigned int i = 0; i < 2; i++)
		session_admin(&admins[i], 1 + i, NQN, 0);
	for (unsigned int i = 0; i < 4; i++)
		session_io(&queues[i], &admins[i / 2], 1 + i % 2);

	const struct fer_dev_info info = dev_info(&bench.rig.hosts[0]);

	assert_true(info.pds == 2 + 2 && info.wqs == 2 && info.qps == 6);
	EACH(queue, queues)
		load(queue);
	EACH(queue, queues) {
		for (unsigned int i = 0; i < SLOTS - 1; i++)
			assert_int_equal(session_wait(queue), NVME_SUCCESS);
	}
	for (unsigned int i = 0; i < 2; i++)
		assert_int_equal(bench.target->workers[i]->writes.commands, SLOTS);
	for (unsigned int i = 0; i < 4; i++) {
		if (i % 2 == 0)
			session_close(&admins[i / 2]);
		session_expect_hang_up(&queues[i]);
	}
}

static void a_host_that_vanishes_is_cleaned_up(void **state __rte_unused)
{
	static const struct {
		uint32_t keep_alive_ms;
		uint64_t busy_for, gone_after;
	} cases[] = {{2000, 0, 4 * SIM_S},
		     {2000, 12 * SIM_US, 4 * SIM_S},
		     {2000, 60 * SIM_US, 4 * SIM_S},
		     {0, 0, 16 * SIM_S},
		     {0, 30 * SIM_US, 16 * SIM_S}};
	struct session bystander, its_queue;

	session_admin(&bystander, 2, NQN, 0);
	session_io(&its_queue, &bystander, 1);
	EACH(c, cases) {
		attach(c->keep_alive_ms);
		for (unsigned int seconds = 0; seconds < 5; seconds++) {
			bench_run(SIM_S);
			expect(&admin, keyed(&admin, NVME_KEEP_ALIVE, 0, 0, 0), NVME_SUCCESS);
		}
		if (c->busy_for)
			load(&io);
		bench_run(c->busy_for);
		sim_set_side(bench.rig.sim, 1, 1);
		bench_run(c->gone_after);
		assert_int_equal(bench.target->queue_count, 2);
		assert_int_equal(dev_info(&bench.rig.hosts[0]).pds, 3);
		expect(&its_queue, blocks(&its_queue, NVME_READ, IMAGE, 0, 256), NVME_SUCCESS);
		sim_set_side(bench.rig.sim, 1, 0);
		detach();
	}
	session_close(&its_queue);
	session_close(&bystander);
}

static void a_queue_that_never_connects_is_closed(void **state __rte_unused)
{
	session_open(&admin, 1, 0);
	bench_run(29 * SIM_S);
	assert_int_equal(bench.target->queue_count, 1);
	session_expect_hang_up(&admin);
}

static void the_target_stops_under_load(void **state __rte_unused)
{
	attach(0);
	load(&io);
	bench_run(30 * SIM_US);
	assert_true(bench_stop_target());
	bench_start_target();
	session_expect_hang_up(&io);
	session_expect_hang_up(&admin);
}

/* The device takes no more QPs, and the target used to run on, serving nobody. */
static void the_target_gives_up_with_its_port(void **state __rte_unused)
{
	attach(0);
	load(&io);
	bench_run(30 * SIM_US);
	assert_false(bench.target->port_lost);
	sim_reset_port(bench.rig.sim, 0);
	bench_run(SIM_S);
	assert_true(bench.target->port_lost);
	detach();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(random_transfers_match_a_model),
		TEST(unwritten_ram_is_never_read),
		TEST(data_may_come_in_the_capsule),
		TEST(the_response_invalidates_the_key_if_asked),
		TEST(malformed_commands_get_their_status_and_touch_nothing),
		TEST(damaged_commands_are_all_answered),
		TEST(what_cannot_be_answered_ends_only_its_queue),
		TEST(bad_connection_requests_are_refused),
		TEST(connect_is_checked),
		TEST(discovery_names_the_subsystem_and_gives_no_storage),
		TEST(only_listed_hosts_are_served),
		TEST(admin_commands_report_what_is_there),
		TEST(namespaces_have_a_uuid_and_an_nguid),
		TEST(hosts_have_their_own_pds_and_share_the_engines),
		TEST(a_host_that_vanishes_is_cleaned_up),
		TEST(a_queue_that_never_connects_is_closed),
		TEST(the_target_stops_under_load),
		TEST(the_target_gives_up_with_its_port),
	};

	sim_eal_init(192);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
