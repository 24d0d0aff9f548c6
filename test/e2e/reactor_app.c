/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A verbs program with SPDK's habits: an EAL of its own, registration from the memory callback,
 * connections made while no CQ is polled, reactors that only poll CQs, and clean-up in a
 * destructor. It knows nothing of Ferrule. Its arguments are the EAL's.
 *
 * Each reactor is the host of one connection, and the target of the next reactor's. A host sends a
 * number, and its target WRITEs a block that is filled with it and answers. That goes on until the
 * standard input ends.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rdma/rdma_cma.h>
#include <rte_eal.h>
#include <rte_launch.h>
#include <rte_lcore.h>

#include "reactor_memory.h"

enum {
	MAX_REACTORS = 8,
	PORT = 4420,
	DEPTH = 16,
	DEEP = 1 << 16,
	FIRST_COMMANDS = 50
};

struct command {
	uint64_t addr;
	uint32_t rkey;
	uint8_t number;
};

/* One end of a connection, in memory that the callback has registered. */
struct end {
	uint8_t block[20000];
	struct command sent, received;
	struct rdma_cm_id *id;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_mr *mr;
	unsigned int side;
};

static struct reactor {
	struct end *ends[SIDES];
	atomic_uint commands;
} reactors[MAX_REACTORS];

static struct rdma_event_channel *channel;
static atomic_bool stopping;

static struct reactor *this_reactor(void)
{
	return &reactors[rte_lcore_index((int)rte_lcore_id())];
}

/* ThreadSanitizer cannot see how DPDK orders its launches, so this shows it. */
static atomic_uint launches;

static int launch(void *run)
{
	launches++;
	((void (*)(void))run)();
	launches++;
	return 0;
}

static void on_each_reactor(void (*run)(void))
{
	launches = 0;
	must(rte_eal_mp_remote_launch(launch, run, CALL_MAIN) == 0);
	rte_eal_mp_wait_lcore();
	must(launches == 2 * rte_lcore_count());
}

static void post_receive(struct end *end)
{
	struct ibv_sge sge = {(uintptr_t)&end->received, sizeof(end->received), end->mr->lkey};
	struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;

	must(ibv_post_srq_recv(end->srq, &wr, &bad) == 0);
}

static void create_queues(void)
{
	for (unsigned int side = 0; side < SIDES; side++) {
		struct ibv_srq_init_attr attr = {.attr = {.max_wr = DEPTH, .max_sge = 1}};
		struct ibv_mr *mr;
		struct end *end = memory_take(sizeof(*end), side, &mr);

		end->mr = mr;
		end->side = side;
		end->cq = ibv_create_cq(mr->context, DEPTH, NULL, NULL, 0);
		end->srq = ibv_create_srq(mr->pd, &attr);
		must(end->cq != NULL && end->srq != NULL);
		post_receive(end);
		this_reactor()->ends[side] = end;
	}
}

static struct rdma_cm_id *await(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	must(rdma_get_cm_event(channel, &event) == 0);
	if (event->event != type)
		errx(1, "got %s for %s", rdma_event_str(event->event), rdma_event_str(type));

	struct rdma_cm_id *id = event->id;

	must(rdma_ack_cm_event(event) == 0);
	return id;
}

static struct ibv_qp_init_attr qp_attr(const struct end *end, uint32_t depth)
{
	return (struct ibv_qp_init_attr){.send_cq = end->cq,
					 .recv_cq = end->cq,
					 .srq = end->srq,
					 .cap = {.max_send_wr = depth, .max_send_sge = 1},
					 .qp_type = IBV_QPT_RC};
}

static struct sockaddr *address_of(unsigned int side)
{
	static struct sockaddr_in addresses[SIDES];

	addresses[side] = (struct sockaddr_in){.sin_family = AF_INET,
					       .sin_port = side == TARGET ? htons(PORT) : 0};
	inet_pton(AF_INET, side == TARGET ? "192.0.2.1" : "192.0.2.2", &addresses[side].sin_addr);
	return (struct sockaddr *)&addresses[side];
}

static void connect_ends(struct end *host, struct end *target)
{
	struct ibv_qp_init_attr host_attr = qp_attr(host, DEPTH), attr = qp_attr(target, DEPTH);
	struct rdma_conn_param param = {.retry_count = 7, .rnr_retry_count = 7};

	must(rdma_create_id(channel, &host->id, NULL, RDMA_PS_TCP) == 0);
	must(rdma_resolve_addr(host->id, address_of(HOST), address_of(TARGET), 1000) == 0);
	must(rdma_resolve_route(await(RDMA_CM_EVENT_ADDR_RESOLVED), 1000) == 0);
	must(rdma_create_qp(await(RDMA_CM_EVENT_ROUTE_RESOLVED), host->mr->pd, &host_attr) == 0);
	must(rdma_connect(host->id, &param) == 0);
	target->id = await(RDMA_CM_EVENT_CONNECT_REQUEST);
	must(rdma_create_qp(target->id, target->mr->pd, &attr) == 0);
	must(rdma_accept(target->id, &param) == 0);
	await(RDMA_CM_EVENT_ESTABLISHED);
	await(RDMA_CM_EVENT_ESTABLISHED);
}

/* A host asks for the next block; a target sends the one that was asked for. */
static void post_sends(struct end *end)
{
	struct ibv_sge capsule = {(uintptr_t)&end->sent, sizeof(end->sent), end->mr->lkey};
	struct ibv_sge data = {(uintptr_t)end->block, sizeof(end->block), end->mr->lkey};
	struct ibv_send_wr send = {.sg_list = &capsule,
				   .num_sge = 1,
				   .opcode = IBV_WR_SEND,
				   .send_flags = IBV_SEND_SIGNALED};
	struct ibv_send_wr write = {.next = &send,
				    .sg_list = &data,
				    .num_sge = 1,
				    .opcode = IBV_WR_RDMA_WRITE,
				    .wr.rdma = {end->received.addr, end->received.rkey}},
			   *bad;

	end->sent = (struct command){data.addr, end->mr->rkey,
				     end->received.number + (end->side == HOST)};
	if (end->side == TARGET)
		memset(end->block, end->sent.number, sizeof(end->block));
	must(ibv_post_send(end->id->qp, end->side == TARGET ? &write : &send, &bad) == 0);
}

/* An end goes on once its send and its receive are both done. */
static void poll_end(struct end *end, unsigned int *awaited)
{
	struct ibv_wc wc;
	const int count = ibv_poll_cq(end->cq, 1, &wc);

	must(count == 0 || (count == 1 && wc.status == IBV_WC_SUCCESS));
	if (count == 0 || --*awaited != 0)
		return;
	if (end->side == HOST) {
		must(end->received.number == end->sent.number);
		for (size_t i = 0; i < sizeof(end->block); i += 97)
			must(end->block[i] == end->sent.number);
		this_reactor()->commands++;
	}
	*awaited = 2;
	post_receive(end);
	post_sends(end);
}

/* Makes DPDK's heap grow and shrink inside a verbs call, while other reactors poll. */
static void churn_a_qp(const struct end *end)
{
	struct ibv_qp_init_attr attr = qp_attr(end, DEEP);
	struct ibv_qp *qp = ibv_create_qp(end->mr->pd, &attr);

	must(qp != NULL && ibv_destroy_qp(qp) == 0);
}

static bool all_have_begun(void)
{
	for (unsigned int i = 0; i < rte_lcore_count(); i++)
		if (reactors[i].commands < FIRST_COMMANDS)
			return false;
	return true;
}

static void lead(bool *announced)
{
	if (!*announced) {
		churn_a_qp(reactors[0].ends[TARGET]);
		*announced = all_have_begun();
		if (*announced)
			must(puts("running") >= 0 && fflush(stdout) == 0);
	} else if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) != 0) {
		stopping = true;
	}
}

static void react(void)
{
	struct reactor *reactor = this_reactor();
	unsigned int awaited[SIDES] = {[TARGET] = 1, [HOST] = 2};
	bool announced = false;

	post_sends(reactor->ends[HOST]);
	for (unsigned int round = 0; !stopping; round++) {
		for (unsigned int side = 0; side < SIDES; side++)
			poll_end(reactor->ends[side], &awaited[side]);
		if (reactor == reactors && round % 256 == 0)
			lead(&announced);
	}
}

/* Objects are still there at the clean-up, and are destroyed after it. */
__attribute__((destructor)) static void clean_up(void)
{
	if (!stopping)
		return;

	struct rdma_cm_id *id = reactors[0].ends[HOST]->id;
	struct ibv_cq *cq = reactors[0].ends[HOST]->cq;

	must(rte_eal_cleanup() == 0);
	/* Long enough for any thread that is left to touch what has been unmapped. */
	usleep(250 * 1000);
	rdma_destroy_qp(id);
	must(rdma_destroy_id(id) == 0 && ibv_destroy_cq(cq) == 0);
	memory_deregister();
	must(puts("cleaned up") >= 0 && fflush(stdout) == 0);
}

int main(int argc, char **argv)
{
	struct rdma_cm_id *listener;
	int count;

	must(rte_eal_init(argc, argv) >= 0 && rte_lcore_count() <= MAX_REACTORS);

	struct ibv_context **contexts = rdma_get_devices(&count);

	must(contexts != NULL);
	memory_follow(
		(struct ibv_context *[]){[TARGET] = contexts[0], [HOST] = contexts[count - 1]});
	rdma_free_devices(contexts);
	on_each_reactor(create_queues);
	channel = rdma_create_event_channel();
	must(channel != NULL && rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP) == 0);
	must(rdma_bind_addr(listener, address_of(TARGET)) == 0 && rdma_listen(listener, 1) == 0);
	for (unsigned int i = 0; i < rte_lcore_count(); i++)
		connect_ends(reactors[i].ends[HOST],
			     reactors[(i + 1) % rte_lcore_count()].ends[TARGET]);
	on_each_reactor(react);
	printf("%u memory events inside verbs calls\n", memory_events_from_others());
	return 0;
}
