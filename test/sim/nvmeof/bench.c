/* SPDX-License-Identifier: BSD-3-Clause */
/* The target on the simulator, and its hosts. */
#include "bench.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <bsd/string.h>

#include "kernel.h"

enum {
	RESPONSE_AREA = SLOTS * sizeof(struct nvme_completion)
};

struct bench bench;
struct session admin, io;
uint8_t *memory;

void bench_start_target(void)
{
	static const char *hosts[] = {"nqn.2026-01.com.example:another", HOST_NQN};

	bench.subsystem = (struct subsystem){
		.nqn = NQN,
		.port = NVME_PORT,
		.allowed_hosts = hosts,
		.allowed_host_count = RTE_DIM(hosts),
	};
	assert_true(namespace_add_ram(&bench.subsystem, DISK_BYTES, false));
	assert_true(namespace_add_file(&bench.subsystem, bench.image, false));
	if (bench.protected_image) {
		assert_true(namespace_add_ram(&bench.subsystem, DISK_BYTES, true));
		assert_true(namespace_add_file(&bench.subsystem, bench.protected_image, true));
	}
	bench.target = target_create(bench.rig.hosts[0].dev, &bench.subsystem);
	assert_non_null(bench.target);
}

bool bench_stop_target(void)
{
	target_destroy(bench.target);
	return namespaces_close(&bench.subsystem);
}

unsigned int bench_add_host(void)
{
	return rig_add(&bench.rig, NULL, DATA_BYTES + (MAX_IO_QUEUES + 2) * RESPONSE_AREA)->node;
}

static uint32_t frozen_qpns[MAX_QUEUES];
static unsigned int frozen_count;

static bool passes(void *arg __rte_unused, unsigned int from, uint8_t *frame, uint32_t length)
{
	struct roce packet;

	if (from != 0 || !frozen_count || roce_decode(frame, length, &packet) ||
	    packet.opcode == ACKNOWLEDGE)
		return true;
	for (unsigned int i = 0; i < frozen_count; i++)
		if (packet.qpn == frozen_qpns[i])
			return false;
	return true;
}

void freeze(const struct session *session)
{
	frozen_qpns[frozen_count++] = fer_qp_number(session->qp);
}

void thaw(void)
{
	frozen_count = 0;
}

int bench_open(void **state __rte_unused)
{
	struct sim_node_opts node;

	strlcpy(bench.image, "/tmp/ferrule-disk-XXXXXX", sizeof(bench.image));

	const int fd = mkstemp(bench.image);

	require(fd >= 0 && ftruncate(fd, DISK_BYTES) == 0 && close(fd) == 0, "no scratch file");
	sim_node_opts_init(&node);
	node.engines = node.queues = 2;
	rig_open(&bench.rig, NULL);
	rig_add(&bench.rig, &node, 1);
	bench_add_host();
	bench_add_host();
	sim_set_hook(bench.rig.sim, passes, NULL);
	thaw();
	bench_start_target();
	return 0;
}

int bench_close(void **state __rte_unused)
{
	unlink(bench.image);
	bench_run(SIM_S);

	const struct fer_dev_info info = dev_info(&bench.rig.hosts[0]);

	assert_int_equal(info.qps, 0);
	assert_int_equal(counted(&bench.rig.hosts[0], FER_COUNTER_CQ_FULL), 0);
	assert_int_equal(info.pds, 2); /* The rig's, and that of the WQs. */
	for (unsigned int i = 0; i < bench.target->worker_count; i++) {
		const struct worker *worker = bench.target->workers[i];
		struct fer_wq_info wq;

		OK(fer_wq_query(worker->wq, &wq, sizeof(wq)));
		assert_int_equal(wq.posted, WORKER_CAPSULES);
		assert_int_equal(worker->pools[BUFFER_PAGE].free_count, SHARED_PAGES);
		assert_int_equal(worker->pools[BUFFER_LARGE].free_count, SHARED_LARGE_BUFFERS);
	}
	assert_true(bench_stop_target());
	rig_close(&bench.rig);
	return 0;
}

/* The disk takes no virtual time. */
static void step(uint64_t deadline)
{
	const uint64_t now = sim_now(bench.rig.sim);
	bool busy = false;

	require(now < deadline, "the target does not respond");
	for (unsigned int i = 0; i < bench.target->worker_count; i++) {
		struct worker *worker = bench.target->workers[i];

		do {
			busy |= worker_poll(worker);
		} while (worker->disk_requests > kernel_stalled(&worker->ring));
	}
	target_poll(bench.target, now);
	sim_step(bench.rig.sim, RTE_MIN(deadline, now + (busy ? SIM_US : 10 * SIM_MS)));
}

void bench_run(uint64_t duration)
{
	const uint64_t deadline = sim_now(bench.rig.sim) + duration;

	while (sim_now(bench.rig.sim) < deadline)
		step(deadline);
}

static struct fer_cm_event next_event(struct session *session)
{
	const uint64_t deadline = sim_now(bench.rig.sim) + 60 * SIM_S;
	struct fer_cm_event event;

	while (fer_cm_poll(session->channel, &event, 1) != 1)
		step(deadline);
	return event;
}

static void post_receive(struct session *session, uint64_t offset)
{
	end_post_recv(&(struct end){session->host, session->qp}, offset,
		      sizeof(struct nvme_completion));
}

uint16_t session_dial(struct session *session, unsigned int node, struct nvme_rdma_request request,
		      uint8_t reads_in)
{
	struct host *host = &bench.rig.hosts[node];
	struct fer_qp_opts qp = host_qp_opts(host, FER_QP_RC);
	struct nvme_rdma_answer answer;
	struct fer_cm_opts opts;

	*session = (struct session){.host = host, .qid = request.qid};
	OK(fer_cm_channel_create(host->dev, &session->channel));
	OK(fer_cq_create(fer_dev_engine(host->dev, 0), NULL, &session->cq));
	qp.send_cq = session->cq;
	qp.signal_all = 0;
	qp.sq_depth = 4 * SLOTS;
	OK(fer_qp_create(host->pd, &qp, &session->qp));
	for (unsigned int i = 0; i < SLOTS; i++)
		post_receive(session, DATA_BYTES + request.qid * RESPONSE_AREA +
					      i * sizeof(struct nvme_completion));
	fer_cm_opts_init(&opts, sizeof(opts));
	opts.path.peer = sim_ip(0);
	opts.port = NVME_PORT;
	opts.transport.reads_in = reads_in;
	opts.transport.reads_out = 0;
	opts.private_data = &request;
	opts.private_len = sizeof(request);
	OK(fer_cm_connect(session->channel, session->qp, &opts, &session->id));

	const struct fer_cm_event event = next_event(session);

	memcpy(&answer, event.private_data, sizeof(answer));
	if (event.type == FER_CM_ESTABLISHED) {
		assert_int_equal(answer.value, request.last_send_slot + 1);
		return 0;
	}
	assert_int_equal(event.reason, FER_CM_REJECT_BY_APPLICATION);
	session_close(session);
	return answer.value;
}

void session_open(struct session *session, unsigned int node, uint16_t qid)
{
	assert_int_equal(session_dial(session, node,
				      (struct nvme_rdma_request){0, qid, SLOTS, SLOTS - 1}, 128),
			 0);
}

void session_close(struct session *session)
{
	OK(fer_cm_destroy(session->id));
	OK(fer_cm_channel_destroy(session->channel));
	OK(fer_qp_destroy(session->qp));
	OK(fer_cq_destroy(session->cq));
}

void session_expect_hang_up(struct session *session)
{
	assert_int_equal(next_event(session).type, FER_CM_DISCONNECTED);
	session_close(session);
}

struct nvme_command keyed(const struct session *session, uint8_t opcode, uint32_t nsid,
			  uint64_t offset, uint32_t length)
{
	return (struct nvme_command){
		.opcode = opcode,
		.flags = NVME_POINTER_SGL,
		.nsid = nsid,
		.sgl = {offset, length, session->host->key, NVME_SGL_KEYED},
	};
}

struct nvme_command blocks(const struct session *session, uint8_t opcode, uint32_t nsid,
			   uint64_t lba, uint32_t count)
{
	struct nvme_command command =
		keyed(session, opcode, nsid, lba * 512 % DATA_BYTES, count * 512);

	command.io.lba = lba;
	command.io.control = count - 1;
	return command;
}

struct nvme_command property(uint8_t type, uint32_t offset, uint32_t value)
{
	return (struct nvme_command){
		.opcode = NVME_FABRICS,
		.fabrics_type = type,
		.property = {offset == NVME_CAP, offset, value},
	};
}

struct nvme_command connect_command(const struct session *session, const char *nqn,
				    uint16_t controller)
{
	struct nvme_connect_data data = {.controller = controller, .host_nqn = HOST_NQN};
	struct nvme_command command = keyed(session, NVME_FABRICS, NVME_CONNECT, 0, sizeof(data));

	strlcpy(data.subsystem_nqn, nqn, sizeof(data.subsystem_nqn));
	memcpy(session->host->mem, &data, sizeof(data));
	command.connect.qid = session->qid;
	command.connect.last_slot = SLOTS - 1;
	return command;
}

void session_admin(struct session *session, unsigned int node, const char *nqn,
		   uint32_t keep_alive_ms)
{
	session_open(session, node, 0);

	struct nvme_command command = connect_command(session, nqn, NVME_ANY_CONTROLLER);

	command.connect.keep_alive_ms = keep_alive_ms;
	assert_int_equal(session_run(session, command), NVME_SUCCESS);
	session->controller = (uint16_t)session->last.result;
	assert_int_equal(session_run(session, property(NVME_PROPERTY_SET, NVME_CC, NVME_CC_ENABLE)),
			 NVME_SUCCESS);
}

void session_io(struct session *session, const struct session *owner, uint16_t qid)
{
	session_open(session, owner->host->node, qid);
	assert_int_equal(session_run(session, connect_command(session, NQN, owner->controller)),
			 NVME_SUCCESS);
}

/* A command waits to be sent at the end of the data, which the tests leave alone. */
void session_send(struct session *session, struct nvme_command command, uint32_t length)
{
	static uint32_t sent;
	const uint64_t place = DATA_BYTES - (1 + sent++ % (8 * SLOTS)) * sizeof(command);
	const uint32_t first = RTE_MIN(length, sizeof(command));
	const struct fer_sge sges[] = {{place, first, session->host->key},
				       {0, length - first, session->host->key}};

	memcpy(session->host->mem + place, &command, sizeof(command));
	assert_int_equal(
		fer_post_send(session->qp, &(struct fer_send_wr){.sge = sges, .num_sge = 2}, 1), 1);
}

uint16_t session_wait(struct session *session)
{
	const uint64_t deadline = sim_now(bench.rig.sim) + 10 * SIM_S;

	while (fer_cq_poll(session->cq, &session->last_wc, 1) != 1)
		step(deadline);
	assert_int_equal(session->last_wc.status, FER_STATUS_SUCCESS);
	assert_int_equal(session->last_wc.length, sizeof(session->last));
	memcpy(&session->last, session->host->mem + session->last_wc.id, sizeof(session->last));
	post_receive(session, session->last_wc.id);
	assert_int_equal(session->last.qid, session->qid);
	return session->last.status >> 1 & ~NVME_DO_NOT_RETRY;
}

uint16_t session_run(struct session *session, struct nvme_command command)
{
	static uint16_t id;

	command.id = ++id;
	session_send(session, command, sizeof(command));

	const uint16_t status = session_wait(session);

	assert_int_equal(session->last.id, id);
	return status;
}

void attach(uint32_t keep_alive_ms)
{
	session_admin(&admin, 1, NQN, keep_alive_ms);
	session_io(&io, &admin, 1);
	memory = admin.host->mem;
}

void detach(void)
{
	session_close(&io);
	session_close(&admin);
}

struct nvme_command feature(uint8_t opcode, uint32_t id, uint32_t value)
{
	return (struct nvme_command){.opcode = opcode, .dwords = {id, value}};
}

struct nvme_command log_page(const struct session *session, uint8_t page, uint32_t length,
			     uint64_t offset)
{
	struct nvme_command command =
		keyed(session, NVME_GET_LOG_PAGE, NVME_ALL_NAMESPACES, 0, length);

	command.dwords[0] = page | (length / 4 - 1) << 16;
	command.log.offset = offset;
	return command;
}

struct nvme_command identify(uint8_t structure, uint32_t nsid)
{
	struct nvme_command command = keyed(&admin, NVME_IDENTIFY, nsid, 0, NVME_PAGE);

	command.dwords[0] = structure;
	return command;
}

struct nvme_command in_capsule(uint32_t nsid, uint64_t offset, uint32_t count)
{
	struct nvme_command command = blocks(&io, NVME_WRITE, nsid, 0, count);

	command.sgl = (struct nvme_sgl){offset, count * 512, 0, NVME_SGL_IN_CAPSULE};
	return command;
}

void expect_disk(uint32_t nsid, const uint8_t wanted[DISK_BYTES])
{
	static uint8_t image[DISK_BYTES];
	const int fd = open(bench.image, O_RDONLY);

	assert_int_equal(lseek(fd, 0, SEEK_END), DISK_BYTES);
	assert_int_equal(pread(fd, image, DISK_BYTES, 0), DISK_BYTES);
	close(fd);
	assert_memory_equal(nsid == RAM ? bench.subsystem.namespaces[0].ram : image, wanted,
			    DISK_BYTES);
}
