/* SPDX-License-Identifier: BSD-3-Clause */
/* The floor's frames: as long as RoCEv2's, and checksummed at both ends, with no protocol. */
#ifndef FERRULE_PERF_BARE_H
#define FERRULE_PERF_BARE_H

#include <err.h>
#include <stdbool.h>
#include <string.h>

#include <isa-l/crc.h>
#include <rte_ethdev.h>

enum {
	BARE_BURST = 32,
	BARE_ETH = 14,
	BARE_HEADER = 70,
	BARE_ICRC = 4
};

struct bare_port {
	struct rte_mempool *pool;
	uint16_t id;
	bool broken;
};

static inline bool bare_allocate(struct bare_port *port, struct rte_mbuf **burst, uint16_t count)
{
	if (likely(rte_pktmbuf_alloc_bulk(port->pool, burst, count) == 0))
		return true;
	warnx("the floor has run out of mbufs");
	port->broken = true;
	return false;
}

static inline void bare_fill(struct rte_mbuf *mbuf, const void *from, size_t length)
{
	static const uint8_t header[BARE_HEADER] = {2};
	const size_t covered = BARE_HEADER + length;
	uint8_t *frame = (uint8_t *)rte_pktmbuf_append(mbuf, covered + BARE_ICRC);
	uint32_t crc;

	memcpy(frame, header, BARE_HEADER);
	memcpy(frame + BARE_HEADER, from, length);
	crc = crc32_gzip_refl(0, frame + BARE_ETH, covered - BARE_ETH);
	memcpy(frame + covered, &crc, BARE_ICRC);
}

static inline void bare_place(struct bare_port *port, const struct rte_mbuf *mbuf, void *to,
			      size_t length)
{
	const size_t covered = BARE_HEADER + length;
	const uint8_t *frame = rte_pktmbuf_mtod(mbuf, uint8_t *);
	uint32_t crc = crc32_gzip_refl(0, frame + BARE_ETH, covered - BARE_ETH);

	if (unlikely(memcmp(frame + covered, &crc, BARE_ICRC) != 0)) {
		warnx("a bare frame arrived damaged");
		port->broken = true;
	}
	memcpy(to, frame + BARE_HEADER, length);
}

#endif
