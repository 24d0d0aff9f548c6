/* SPDX-License-Identifier: BSD-3-Clause */
/* The example NVMe-oF target on the simulator, and a small host to try it with. */
#ifndef FERRULE_TEST_NVMEOF_BENCH_H
#define FERRULE_TEST_NVMEOF_BENCH_H

#include "nvmeof-target/target.h"
#include "rig/rig.h"

#define NQN "nqn.2026-01.com.example:test"
#define HOST_NQN "nqn.2026-01.com.example:host"

enum {
	RAM = 1, /* The namespaces. */
	IMAGE = 2,
	PROTECTED_RAM = 3,
	PROTECTED_IMAGE = 4,
	DISK_BYTES = 1 << 20,
	DISK_BLOCKS = DISK_BYTES / 512,
	SLOTS = 128,
	/* A host's memory is data up to here, and then where responses land. */
	DATA_BYTES = 2 * DISK_BYTES,
};

static const uint32_t disks[] = {RAM, IMAGE};

extern struct bench {
	struct rig rig; /* Host 0 has the target, on two engines; 1 and 2 are NVMe hosts. */
	struct subsystem subsystem;
	struct target *target;
	char image[32];
	const char *protected_image; /* NULL: there are no protected namespaces. */
} bench;

/* One queue, as its host sees it. */
struct session {
	struct host *host;
	struct fer_cm_channel *channel;
	struct fer_cm_id *id;
	struct fer_cq *cq;
	struct fer_qp *qp;
	uint16_t qid;
	uint16_t controller;
	struct fer_wc last_wc;
	struct nvme_completion last;
};

int bench_open(void **state);
/* Fails if anything of a host is left in the target. */
int bench_close(void **state);
void bench_start_target(void);
/* Returns whether the namespaces were durable. */
bool bench_stop_target(void);
void bench_run(uint64_t duration);
/* Returns its node. */
unsigned int bench_add_host(void);

/* Only makes the RDMA connection. Returns 0, or the target's reason for refusing. */
uint16_t session_dial(struct session *session, unsigned int node, struct nvme_rdma_request request,
		      uint8_t reads_in);
void session_open(struct session *session, unsigned int node, uint16_t qid);
void session_close(struct session *session);
void session_expect_hang_up(struct session *session);
/* Its commands still arrive, but it hears none of the target's READs, WRITEs and SENDs. */
void freeze(const struct session *session);
/* Ends that for all queues. */
void thaw(void);

/* A valid Connect, with its data at the start of the host's memory. */
struct nvme_command connect_command(const struct session *session, const char *nqn,
				    uint16_t controller);
/* Opens an admin queue, connects it and enables its controller. */
void session_admin(struct session *session, unsigned int node, const char *nqn,
		   uint32_t keep_alive_ms);
void session_io(struct session *session, const struct session *owner, uint16_t qid);

/* A command whose data is `length` bytes at `offset` in the host's memory. */
struct nvme_command keyed(const struct session *session, uint8_t opcode, uint32_t nsid,
			  uint64_t offset, uint32_t length);
/* The same for blocks, whose place in the host's memory is their place on the disk. */
struct nvme_command blocks(const struct session *session, uint8_t opcode, uint32_t nsid,
			   uint64_t lba, uint32_t count);
struct nvme_command property(uint8_t type, uint32_t offset, uint32_t value);
struct nvme_command feature(uint8_t opcode, uint32_t id, uint32_t value);
struct nvme_command log_page(const struct session *session, uint8_t page, uint32_t length,
			     uint64_t offset);
struct nvme_command identify(uint8_t structure, uint32_t nsid);
/* A Write of the first blocks, from `offset` in the capsule's data. */
struct nvme_command in_capsule(uint32_t nsid, uint64_t offset, uint32_t count);

/* Sends `length` bytes: the command, and then the start of the host's memory. */
void session_send(struct session *session, struct nvme_command command, uint32_t length);
/* These return the status, without the bit that forbids a retry. */
uint16_t session_wait(struct session *session);
uint16_t session_run(struct session *session, struct nvme_command command);

/* The usual two queues, on host 1, and that host's memory. */
extern struct session admin, io;
extern uint8_t *memory;

void attach(uint32_t keep_alive_ms);
void detach(void);

/* Looks behind the target's back. The image is a plain copy of the disk. */
void expect_disk(uint32_t nsid, const uint8_t wanted[DISK_BYTES]);

#define expect(session, command, status) assert_int_equal(session_run(session, command), status)
#define TEST(name) cmocka_unit_test_setup_teardown(name, bench_open, bench_close)

#endif
