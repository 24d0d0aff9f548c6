/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The yardstick for one core: what RoCEv2-sized frames cost with no protocol.
 *
 * Both ends run on one lcore over a DPDK ring port. Each frame is allocated,
 * given a header, filled from a 1 MiB source, checksummed, sent, received,
 * checksummed again and copied into a 1 MiB destination. There are no keys,
 * sequence numbers, acknowledgements or completions.
 *
 *   cc -O2 floor.c $(pkg-config --cflags --libs libdpdk libisal) -lrte_net_ring -o floor
 *   ./floor PAYLOAD_BYTES [SECONDS [huge]]
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <isa-l/crc.h>
#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>

enum {
	BURST = 32,
	ETH = 14,
	HEADER = 70,
	ICRC = 4,
	MAX_PAYLOAD = 4096,
	SPAN = 1 << 20
};

static size_t advance(size_t offset, size_t payload)
{
	offset += payload;
	return offset + payload > SPAN ? 0 : offset;
}

int main(int argc, char **argv)
{
	char *pages = argc > 3 ? "--in-memory" : "--no-huge";
	char *eal[] = {argv[0],		 pages,		  "-m", "128", "--no-pci", "--no-shconf",
		       "--no-telemetry", "--log-level=3", "-l", "0"};
	size_t payload = argc > 1 ? strtoul(argv[1], NULL, 0) : 0;
	double seconds = argc > 2 ? strtod(argv[2], NULL) : 1;

	if (payload == 0 || payload > MAX_PAYLOAD || seconds <= 0)
		rte_exit(2, "usage: floor PAYLOAD_BYTES(1..4096) [SECONDS [huge]]\n");
	if (rte_eal_init(RTE_DIM(eal), eal) < 0)
		rte_exit(1, "cannot start the EAL\n");

	struct rte_mempool *pool = rte_pktmbuf_pool_create("frames", 1023, 256, 0, 4480, 0);
	struct rte_ring *ring = rte_ring_create("wire", 256, 0, RING_F_SP_ENQ | RING_F_SC_DEQ);
	uint8_t *source = rte_malloc(NULL, SPAN, 4096), *sink = rte_zmalloc(NULL, SPAN, 4096);
	struct rte_eth_conf conf = {0};
	int port = ring ? rte_eth_from_ring(ring) : -1;

	if (!pool || !source || !sink || port < 0 || rte_eth_dev_configure(port, 1, 1, &conf) ||
	    rte_eth_rx_queue_setup(port, 0, 256, 0, NULL, pool) ||
	    rte_eth_tx_queue_setup(port, 0, 256, 0, NULL) || rte_eth_dev_start(port))
		rte_exit(1, "cannot set up the ring port\n");
	memset(source, 0x5a, SPAN);

	static const uint8_t header[HEADER] = {2};
	const size_t covered = HEADER + payload;
	const uint64_t start = rte_rdtsc(), ticks = seconds * rte_get_tsc_hz();
	uint64_t frames = 0;
	size_t from = 0, to = 0;

	while (rte_rdtsc() - start < ticks) {
		struct rte_mbuf *burst[BURST];

		if (rte_pktmbuf_alloc_bulk(pool, burst, BURST))
			rte_exit(1, "out of mbufs\n");
		for (int i = 0; i < BURST; i++, from = advance(from, payload)) {
			uint8_t *frame = (uint8_t *)rte_pktmbuf_append(burst[i], covered + ICRC);

			memcpy(frame, header, HEADER);
			memcpy(frame + HEADER, source + from, payload);
			uint32_t crc = crc32_gzip_refl(0, frame + ETH, covered - ETH);

			memcpy(frame + covered, &crc, ICRC);
		}
		rte_eth_tx_burst(port, 0, burst, BURST);

		int received = rte_eth_rx_burst(port, 0, burst, BURST);

		for (int i = 0; i < received; i++, to = advance(to, payload)) {
			uint8_t *frame = rte_pktmbuf_mtod(burst[i], uint8_t *);
			uint32_t crc = crc32_gzip_refl(0, frame + ETH, covered - ETH);

			if (memcmp(frame + covered, &crc, ICRC))
				rte_exit(1, "checksum mismatch\n");
			memcpy(sink + to, frame + HEADER, payload);
		}
		rte_pktmbuf_free_bulk(burst, received);
		frames += received;
	}

	double rate = frames * (double)rte_get_tsc_hz() / (rte_rdtsc() - start);

	printf("{\"payload\": %zu, \"mops\": %.3f, \"gbps\": %.2f}\n", payload, rate / 1e6,
	       rate * payload * 8 / 1e9);
	return 0;
}
