/* SPDX-License-Identifier: BSD-3-Clause */
/* Simulated hosts for tests. */
#include "rig.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/counters.h"
#include "base/error.h"
#include "mem/heap.h"

struct heap_watch heap_watch;

__typeof__(heap_alloc) __real_heap_alloc, __wrap_heap_alloc;
__typeof__(heap_free) __real_heap_free, __wrap_heap_free;

void *__wrap_heap_alloc(const struct heap *heap, size_t size, const char *what)
{
	if (heap_watch.fail_in && --heap_watch.fail_in == 0) {
		error_describe("no DPDK memory for %s", what);
		return NULL;
	}

	void *object = __real_heap_alloc(heap, size, what);

	heap_watch.objects += object != NULL;
	return object;
}

void __wrap_heap_free(const struct heap *heap, void *object, size_t size)
{
	heap_watch.objects -= object != NULL;
	__real_heap_free(heap, object, size);
}

void rig_fail(const char *file, int line, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	_fail(file, line);
	abort();
}

void rig_open(struct rig *rig, const struct sim_opts *opts)
{
	rig->count = 0;
	heap_watch.objects = 0;
	must(sim_create(opts, &rig->sim));
}

struct host *rig_add(struct rig *rig, const struct sim_node_opts *opts, size_t memory)
{
	struct host *host = &rig->hosts[rig->count];
	struct dice dice = {rig->count};

	*host = (struct host){.sim = rig->sim, .node = rig->count++, .memory = malloc(memory)};
	require(host->memory, "out of memory");
	dice_fill(&dice, host->memory, memory);
	must(sim_add_node(rig->sim, opts, &host->dev));
	must(fer_pd_create(host->dev, 0, &host->pd));
	must(fer_cq_create(fer_dev_engine(host->dev, 0), NULL, &host->cq));
	must(fer_mr_register_at(host->pd, host->memory, memory, 0, ALL_ACCESS | FER_ACCESS_BIND,
				&host->mr));
	host->key = fer_mr_rkey(host->mr);
	return host;
}

void rig_close(struct rig *rig)
{
	for (struct host *host = rig->hosts; host < rig->hosts + rig->count; host++) {
		while (host->qp_count)
			must(fer_qp_destroy(host->qps[--host->qp_count]));
		must(fer_mr_deregister(host->mr));
		must(fer_cq_destroy(host->cq));
		must(fer_pd_destroy(host->pd));
		must(fer_dev_close(host->dev));
		free((void *)host->qps);
		free(host->memory);
	}
	assert_int_equal(sim_stats(rig->sim)->leaked_mbufs, 0);
	assert_int_equal(heap_watch.objects, 0);
	sim_destroy(rig->sim);
}

struct fer_qp_opts host_qp_opts(const struct host *host, enum fer_qp_type type)
{
	struct fer_qp_opts opts;

	fer_qp_opts_init(&opts, sizeof(opts));
	opts.type = type;
	opts.send_cq = host->cq;
	opts.signal_all = 1;
	return opts;
}

struct fer_qp *host_qp(struct host *host, const struct fer_qp_opts *opts)
{
	const struct fer_qp_opts rc = host_qp_opts(host, FER_QP_RC);
	struct fer_qp **qps = (struct fer_qp **)reallocarray((void *)host->qps, host->qp_count + 1,
							     sizeof(struct fer_qp *));

	require(qps, "out of memory");
	host->qps = qps;
	must(fer_qp_create(host->pd, opts ? opts : &rc, &qps[host->qp_count]));
	return qps[host->qp_count++];
}

void host_destroy_qp(struct host *host, struct fer_qp *qp)
{
	for (unsigned int i = 0; i < host->qp_count; i++)
		if (host->qps[i] == qp)
			host->qps[i] = host->qps[--host->qp_count];
	must(fer_qp_destroy(qp));
}

struct fer_connect_opts connect_opts(uint32_t mtu)
{
	struct fer_connect_opts opts;

	fer_connect_opts_init(&opts, sizeof(opts));
	opts.mtu = mtu;
	opts.path.peer = sim_ip(0);
	return opts;
}

void rig_connect(const struct end ends[2], struct fer_connect_opts opts)
{
	const bool ipv4 = fer_ip_is_v4(&opts.path.peer);

	for (unsigned int i = 0; i < 2; i++) {
		const struct end *peer = &ends[!i];

		opts.path.peer = ipv4 ? sim_ip(peer->host->node) : sim_ip6(peer->host->node);
		opts.qpn = fer_qp_number(peer->qp);
		opts.rq_psn = opts.sq_psn == FER_PSN_OWN ? fer_qp_first_psn(peer->qp) : opts.sq_psn;
		must(fer_qp_connect(ends[i].qp, &opts));
	}
}

void rig_pair(struct host *a, struct host *b, struct fer_connect_opts opts, struct end ends[2])
{
	ends[0] = (struct end){a, host_qp(a, NULL), b};
	ends[1] = (struct end){b, host_qp(b, NULL), a};
	rig_connect(ends, opts);
	sim_run(a->sim, SIM_MS);
}

void rig_open_pair(struct rig *rig, size_t memory, struct fer_connect_opts opts, struct end ends[2])
{
	rig_open(rig, NULL);
	rig_add(rig, NULL, memory);
	rig_add(rig, NULL, memory);
	rig_pair(&rig->hosts[0], &rig->hosts[1], opts, ends);
}

struct fer_cm_id *rig_cm_listen(struct host *a, struct host *b, struct fer_cm_channel *channels[2],
				uint16_t port)
{
	struct fer_cm_listen_opts opts;
	struct fer_cm_id *listener;

	fer_cm_listen_opts_init(&opts, sizeof(opts));
	opts.port = port;
	must(fer_cm_channel_create(a->dev, &channels[0]));
	must(fer_cm_channel_create(b->dev, &channels[1]));
	must(fer_cm_listen(channels[1], &opts, &listener));
	return listener;
}

struct fer_cm_event cm_expect(struct sim *sim, struct fer_cm_channel *channel,
			      enum fer_cm_event_type type)
{
	const uint64_t deadline = sim_now(sim) + 600 * SIM_S;
	struct fer_cm_event event;

	while (fer_cm_poll(channel, &event, 1) != 1)
		require(sim_step(sim, deadline), "no %s event", fer_cm_event_name(type));
	require(event.type == type, "%s, not %s", fer_cm_event_name(event.type),
		fer_cm_event_name(type));
	return event;
}

void rig_cm_pair(struct host *a, struct host *b, struct fer_cm_channel *const channels[2],
		 uint16_t port, struct end ends[2], struct fer_cm_id *ids[2])
{
	struct fer_cm_opts opts;

	fer_cm_opts_init(&opts, sizeof(opts));
	opts.path.peer = sim_ip(b->node);
	opts.port = port;
	ends[0] = (struct end){a, host_qp(a, NULL), b};
	ends[1] = (struct end){b, host_qp(b, NULL), a};
	must(fer_cm_connect(channels[0], ends[0].qp, &opts, &ids[0]));
	ids[1] = cm_expect(a->sim, channels[1], FER_CM_REQUEST).id;
	must(fer_cm_accept(ids[1], ends[1].qp, NULL));
	cm_expect(a->sim, channels[0], FER_CM_ESTABLISHED);
	cm_expect(a->sim, channels[1], FER_CM_ESTABLISHED);
}

void end_post(const struct end *end, enum fer_op op, uint64_t local, uint64_t remote,
	      uint32_t length)
{
	const struct fer_sge sge = {local, length, end->host->key};
	const struct fer_send_wr wr = {
		.id = local,
		.sge = &sge,
		.op = op,
		.num_sge = 1,
		.imm = (uint32_t)local,
		.remote = {.addr = remote, .rkey = end->peer->key, .compare_add = 1},
	};

	require(fer_post_send(end->qp, &wr, 1) == 1, "not posted: %s", fer_last_error());
}

void end_post_recv(const struct end *end, uint64_t local, uint32_t length)
{
	const struct fer_sge sge = {local, length, end->host->key};
	const struct fer_recv_wr wr = {.id = local, .sge = &sge, .num_sge = 1};

	require(fer_post_recv(end->qp, &wr, 1) == 1, "not posted: %s", fer_last_error());
}

struct fer_wc host_wait(struct host *host)
{
	const uint64_t deadline = sim_now(host->sim) + 60 * SIM_S;
	struct fer_wc wc;

	while (fer_cq_poll(host->cq, &wc, 1) != 1)
		require(sim_step(host->sim, deadline), "no completion on node %u", host->node);
	return wc;
}

struct fer_wc host_expect(struct host *host, enum fer_status status)
{
	const struct fer_wc wc = host_wait(host);

	require(wc.status == status, "%s ended as %s, not %s", fer_op_name(wc.op),
		fer_status_name(wc.status), fer_status_name(status));
	return wc;
}

void host_expect_none(struct host *host)
{
	struct fer_wc wc = {0};

	require(fer_cq_poll(host->cq, &wc, 1) == 0, "an unexpected %s ended as %s",
		fer_op_name(wc.op), fer_status_name(wc.status));
}

uint64_t host_counter(const struct host *host, enum fer_counter counter)
{
	uint64_t values[COUNTERS];

	must(fer_dev_counters(host->dev, values, RTE_DIM(values)));
	return values[counter];
}

struct fer_dev_info host_info(const struct host *host)
{
	struct fer_dev_info info;

	must(fer_dev_query(host->dev, &info, sizeof(info)));
	return info;
}

struct fer_qp_info qp_info(struct fer_qp *qp)
{
	struct fer_qp_info info;

	must(fer_qp_query(qp, &info, sizeof(info)));
	return info;
}

struct fer_qp_failure qp_why(struct fer_qp *qp)
{
	struct fer_qp_failure failure;

	must(fer_qp_why(qp, &failure, sizeof(failure)));
	return failure;
}

struct roce end_next_packet(const struct end *end, uint32_t opcode)
{
	static const uint8_t zeros[16];
	const struct fer_qp_info info = qp_info(end->qp);
	struct roce packet = {
		.from = info.path.peer,
		.to = info.path.source,
		.hop_limit = 64,
		.udp_port = 0xc000,
		.opcode = opcode,
		.pkey = 0xffff,
		.qpn = info.qpn,
		.ack_request = 1,
		.psn = info.rq_psn,
		.rkey = end->host->key,
	};

	if (opcode == CNP) {
		packet.payload = zeros;
		packet.length = sizeof(zeros);
	}
	sim_mac(end->host->node, packet.to_mac);
	sim_mac(end->peer->node, packet.from_mac);
	return packet;
}

void host_inject(const struct host *host, const struct roce *packet)
{
	uint8_t frame[FRAME_MAX];

	sim_inject(host->sim, host->node, frame, roce_encode(packet, frame), 0);
	sim_settle(host->sim);
}
