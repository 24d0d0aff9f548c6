/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What it costs to receive from a peer whose IPv4 IDs count up, as Linux's do. Ferrule's are 0.
 * usage: ip-ids MESSAGE_BYTES MTU SECONDS
 *
 * Two devices share an lcore. The ICRC covers the ID, so each frame from the sender is given its
 * ID, header checksum and ICRC afresh on the way, whichever the ID is. Only the receiver's polls
 * are timed. The two kinds of ID have a connection each, and alternate in slices.
 */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ferrule/ferrule.h>
#include <isa-l/crc.h>
#include <rte_cycles.h>
#include <rte_eth_ring.h>
#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_malloc.h>
#include <rte_udp.h>

#include "perf/median.h"
#include "support/eal.h"
#include "support/parse.h"

#define BUFFER (1 << 20)
#define RING_SLOTS 1024
#define MAX_BATCH 32
#define BATCHES 4 /* outstanding */
#define SLICES 51

enum ids {
	ZERO,
	COUNTING,
	ID_KINDS
};

struct end {
	struct fer_dev *dev;
	struct fer_engine *engine;
	struct fer_pd *pd;
	struct fer_cq *cq;
	struct fer_mr *mr;
	struct fer_qp *qps[ID_KINDS];
	struct fer_ip ip;
	uint8_t *buffer;
};

struct bench {
	struct end sender, receiver;
	struct rte_ring *sent, *rewritten;
	uint32_t size, batch, slots;
	uint16_t next_id;
};

/* The start of what the ICRC covers: 8 bytes of ones, and the headers as far as they are masked. */
struct icrc_prefix {
	uint64_t ones;
	struct rte_ipv4_hdr ip;
	struct rte_udp_hdr udp;
	uint8_t bth[12];
};

static void check(bool ok, const char *what)
{
	if (!ok)
		errx(APP_EXIT_FAILURE, "cannot %s: %s", what, fer_last_error());
}

static void set_id(struct rte_ipv4_hdr *ip, uint16_t id)
{
	const size_t headers = sizeof(struct icrc_prefix) - sizeof(uint64_t);
	const size_t covered = rte_be_to_cpu_16(ip->total_length) - sizeof(uint32_t);
	struct icrc_prefix prefix = {.ones = UINT64_MAX};
	uint8_t *packet = (uint8_t *)ip;
	uint32_t icrc;

	ip->packet_id = rte_cpu_to_be_16(id);
	ip->hdr_checksum = 0;
	ip->hdr_checksum = rte_ipv4_cksum(ip);
	memcpy((uint8_t *)&prefix + sizeof(prefix.ones), packet, headers);
	prefix.ip.type_of_service = prefix.ip.time_to_live = prefix.bth[4] = UINT8_MAX;
	prefix.ip.hdr_checksum = prefix.udp.dgram_cksum = UINT16_MAX;
	icrc = crc32_gzip_refl(0, (const uint8_t *)&prefix, sizeof(prefix));
	icrc = rte_cpu_to_le_32(crc32_gzip_refl(icrc, packet + headers, covered - headers));
	memcpy(packet + covered, &icrc, sizeof(icrc));
}

/* The two rings are of one size, and the receiver has emptied its own. */
static void forward(struct bench *bench, enum ids ids)
{
	void *frame;

	while (rte_ring_dequeue(bench->sent, &frame) == 0) {
		struct rte_ether_hdr *ether =
			rte_pktmbuf_mtod((struct rte_mbuf *)frame, struct rte_ether_hdr *);

		if (ether->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4))
			set_id((struct rte_ipv4_hdr *)(ether + 1),
			       ids == COUNTING ? bench->next_id++ : 0);
		rte_ring_enqueue(bench->rewritten, frame);
	}
}

/* Returns the ticks that the receiver worked for. */
static uint64_t receive(struct bench *bench)
{
	const uint64_t start = rte_rdtsc_precise();
	unsigned int work = 0;

	do
		work |= fer_engine_poll(bench->receiver.engine);
	while (!rte_ring_empty(bench->rewritten));
	return work > 0 ? rte_rdtsc_precise() - start : 0;
}

static void post_batch(struct bench *bench, enum ids ids, uint64_t first)
{
	struct fer_send_wr wrs[MAX_BATCH];
	struct fer_sge sges[MAX_BATCH];

	for (uint32_t i = 0; i < bench->batch; i++) {
		const size_t at = (first + i) % (BUFFER / bench->size) * bench->size;

		sges[i] = (struct fer_sge){(uintptr_t)bench->sender.buffer + at, bench->size,
					   fer_mr_lkey(bench->sender.mr)};
		wrs[i] = (struct fer_send_wr){
			.op = FER_OP_WRITE,
			.flags = i + 1 == bench->batch ? FER_SEND_SIGNALED : 0,
			.sge = &sges[i],
			.num_sge = 1,
			.remote = {(uintptr_t)bench->receiver.buffer + at,
				   fer_mr_rkey(bench->receiver.mr)},
		};
	}
	check(fer_post_send(bench->sender.qps[ids], wrs, bench->batch) == (int)bench->batch,
	      "post");
}

/* Covers the whole buffer at least once, and compares it. Returns messages per second of polling.
 */
static double slice(struct bench *bench, enum ids ids, double seconds)
{
	const uint64_t end = rte_rdtsc() + (uint64_t)(seconds * (double)rte_get_tsc_hz());
	uint64_t posted = 0, completed = 0, ticks = 0;
	struct fer_wc wc;

	memset(bench->receiver.buffer, 0, BUFFER);
	do {
		for (; posted - completed < (uint64_t)BATCHES * bench->batch &&
		       (posted < bench->slots || rte_rdtsc() < end);
		     posted += bench->batch)
			post_batch(bench, ids, posted);
		fer_engine_poll(bench->sender.engine);
		forward(bench, ids);
		ticks += receive(bench);
		for (; fer_cq_poll(bench->sender.cq, &wc, 1) == 1; completed += bench->batch)
			if (wc.status != FER_STATUS_SUCCESS)
				errx(APP_EXIT_FAILURE, "a WRITE ended with %s",
				     fer_status_name(wc.status));
	} while (completed < posted || posted < bench->slots || rte_rdtsc() < end);
	if (memcmp(bench->sender.buffer, bench->receiver.buffer,
		   (size_t)bench->slots * bench->size) != 0)
		errx(APP_EXIT_FAILURE, "the data is wrong");
	return (double)completed * (double)rte_get_tsc_hz() / (double)ticks;
}

static struct rte_ring *create_ring(const char *name)
{
	struct rte_ring *ring =
		rte_ring_create(name, RING_SLOTS, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ);

	if (ring == NULL)
		errx(APP_EXIT_FAILURE, "cannot create a ring");
	return ring;
}

static void open_end(struct end *end, const char *ip, struct rte_ring *rx, struct rte_ring *tx)
{
	const int port = rte_eth_from_rings(rx->name, &rx, 1, &tx, 1, rte_socket_id());
	struct fer_address address;
	struct fer_qp_opts opts;
	struct fer_link *link;

	end->buffer = rte_malloc(NULL, BUFFER, 4096);
	if (port < 0 || end->buffer == NULL)
		errx(APP_EXIT_FAILURE, "cannot create a ring port and its buffer");
	check(fer_link_open_port(port, NULL, &link) == 0 &&
		      fer_dev_open(link, NULL, &end->dev) == 0 &&
		      fer_address_parse(ip, &address) == 0 &&
		      fer_dev_add_address(end->dev, &address) == 0,
	      "open a device");
	end->ip = address.ip;
	end->engine = fer_dev_engine(end->dev, 0);
	check(fer_pd_create(end->dev, 0, &end->pd) == 0 &&
		      fer_cq_create(end->engine, NULL, &end->cq) == 0 &&
		      fer_mr_register(end->pd, end->buffer, BUFFER,
				      FER_ACCESS_LOCAL_WRITE | FER_ACCESS_REMOTE_WRITE,
				      &end->mr) == 0,
	      "register a buffer");
	fer_qp_opts_init(&opts, sizeof(opts));
	opts.send_cq = end->cq;
	opts.sq_depth = BATCHES * MAX_BATCH;
	for (enum ids ids = ZERO; ids < ID_KINDS; ids++)
		check(fer_qp_create(end->pd, &opts, &end->qps[ids]) == 0, "create a QP");
}

static void close_end(struct end *end)
{
	for (enum ids ids = ZERO; ids < ID_KINDS; ids++)
		fer_qp_destroy(end->qps[ids]);
	fer_mr_deregister(end->mr);
	fer_cq_destroy(end->cq);
	fer_pd_destroy(end->pd);
	check(fer_dev_close(end->dev) == 0, "close a device");
	rte_free(end->buffer);
}

static void connect_end(struct end *end, const struct end *peer, uint32_t mtu)
{
	struct fer_connect_opts opts;

	fer_connect_opts_init(&opts, sizeof(opts));
	opts.path.peer = peer->ip;
	opts.mtu = mtu;
	for (enum ids ids = ZERO; ids < ID_KINDS; ids++) {
		opts.qpn = fer_qp_number(peer->qps[ids]);
		opts.rq_psn = fer_qp_first_psn(peer->qps[ids]);
		check(fer_qp_connect(end->qps[ids], &opts) == 0, "connect a QP");
	}
}

static void open_bench(struct bench *bench, uint32_t size, uint32_t mtu)
{
	struct rte_ring *back = create_ring("back");

	*bench = (struct bench){
		.sent = create_ring("sent"),
		.rewritten = create_ring("rewritten"),
		.size = size,
		.batch = RTE_MIN(BUFFER / BATCHES / size, (uint32_t)MAX_BATCH),
		.slots = BUFFER / size,
	};
	open_end(&bench->sender, "198.18.0.1/24", back, bench->sent);
	open_end(&bench->receiver, "198.18.0.2/24", bench->rewritten, back);
	connect_end(&bench->sender, &bench->receiver, mtu);
	connect_end(&bench->receiver, &bench->sender, mtu);
	for (size_t i = 0; i < BUFFER; i++)
		bench->sender.buffer[i] = 1 + i % 251;
}

int main(int argc, char **argv)
{
	const struct app_eal_defaults defaults = {.memory = 96 << 20, .pin = true, .quiet = true};
	double seconds, rates[ID_KINDS][SLICES], ratios[SLICES];
	static struct bench bench;
	struct app_args args;
	uint64_t size, mtu;

	if (argc != 4 || app_parse_size(argv[1], &size) != 0 || size == 0 ||
	    size > BUFFER / BATCHES || app_parse_size(argv[2], &mtu) != 0 || mtu > 4096 ||
	    app_parse_real(argv[3], &seconds) != 0)
		errx(APP_EXIT_USAGE, "usage: ip-ids MESSAGE_BYTES(1..256K) MTU SECONDS");
	app_split_args(1, argv, &args);
	if (app_eal_init(&args, &defaults) != 0)
		return APP_EXIT_FAILURE;
	open_bench(&bench, size, mtu);
	for (unsigned int i = 0; i < SLICES; i++) {
		/* The two take turns to go first. */
		for (unsigned int turn = i; turn < i + ID_KINDS; turn++)
			rates[turn % ID_KINDS][i] =
				slice(&bench, turn % ID_KINDS, seconds / SLICES / ID_KINDS);
		ratios[i] = rates[COUNTING][i] / rates[ZERO][i];
	}
	printf("{\"zero_mops\": %.6g, \"counting_mops\": %.6g, \"ratio\": %.4g}\n",
	       median(rates[ZERO], SLICES) / 1e6, median(rates[COUNTING], SLICES) / 1e6,
	       median(ratios, SLICES));
	close_end(&bench.sender);
	close_end(&bench.receiver);
	return APP_EXIT_SUCCESS;
}
