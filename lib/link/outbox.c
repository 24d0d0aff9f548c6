/* SPDX-License-Identifier: BSD-3-Clause */
/* The supply of mbufs for transmission. */
#include "link/outbox.h"

#include <string.h>

#include "wire/crc.h"
#include "wire/headers.h"

bool outbox_open(struct outbox *out, unsigned int level)
{
	unsigned int waiting = RTE_MAX(out->count[LANE_WIRE], out->count[LANE_LOCAL]);
	unsigned int wanted =
		waiting < level ? RTE_MIN(level - waiting, (unsigned int)LINK_BURST) : 0;

	/* A pool that is nearly empty refuses a whole burst, but may have a few. */
	for (unsigned int ask = LINK_BURST; out->spares < wanted && ask; ask /= 4)
		if (rte_pktmbuf_alloc_bulk(out->pool, &out->spare[out->spares], ask) == 0)
			out->spares += ask;
	out->room = RTE_MIN(wanted, out->spares);
	return out->room == wanted;
}

void outbox_seal(struct outbox *out)
{
	uint32_t crc[RTE_DIM(out->unsealed_ip)];
	const unsigned int count = out->unsealed;

	if (count == 0)
		return;
	icrc_compute_burst(out->unsealed_ip, out->unsealed_len, crc, count);
	for (unsigned int i = 0; i < count; i++)
		put_le32((uint8_t *)(uintptr_t)out->unsealed_ip[i] + out->unsealed_len[i], crc[i]);
	out->unsealed = 0;
}

void outbox_shift(struct outbox *out, enum lane lane, unsigned int count)
{
	out->count[lane] -= count;
	if (out->count[lane])
		memmove(out->frames[lane], out->frames[lane] + count,
			out->count[lane] * sizeof(struct rte_mbuf *));
}

void outbox_recycle(struct outbox *out, struct rte_mbuf **mbufs, unsigned int count)
{
	const struct rte_mempool *pool = out->pool;
	unsigned int spares = out->spares, freed = 0;
	unsigned int kept = RTE_MIN(count, OUTBOX_SPARES - spares);

	for (unsigned int i = 0; i < kept; i++) {
		struct rte_mbuf *mbuf = mbufs[i];

		if (likely(mbuf->pool == pool && mbuf->nb_segs == 1 && RTE_MBUF_DIRECT(mbuf) &&
			   rte_mbuf_refcnt_read(mbuf) == 1 &&
			   mbuf->data_off == RTE_PKTMBUF_HEADROOM)) {
			mbuf->ol_flags = 0;
			out->spare[spares++] = mbuf;
		} else {
			mbufs[freed++] = mbuf;
		}
	}
	out->spares = spares;
	if (freed)
		rte_pktmbuf_free_bulk(mbufs, freed);
	if (kept < count)
		rte_pktmbuf_free_bulk(mbufs + kept, count - kept);
}

void outbox_fini(struct outbox *out)
{
	for (unsigned int lane = 0; lane < LANES; lane++)
		rte_pktmbuf_free_bulk(out->frames[lane], out->count[lane]);
	rte_pktmbuf_free_bulk(out->spare, out->spares);
	memset(out, 0, sizeof(*out));
}
