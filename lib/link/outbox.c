/* SPDX-License-Identifier: BSD-3-Clause */
/* The supply of mbufs for transmission. */
#include "link/outbox.h"

#include <string.h>

#include "wire/crc.h"
#include "wire/headers.h"

enum {
	LEAST_RESTOCK = 16
};

/* Sets only what a PMD reads when no offload is asked for; a free mbuf is unchained and unshared.
 */
static inline void prepare(struct rte_mbuf *mbuf)
{
	rte_pktmbuf_reset_headroom(mbuf);
	mbuf->ol_flags = 0;
}

static void restock(struct outbox *out, unsigned int count)
{
	struct rte_mbuf **fresh = &out->spare[out->spares];

	if (rte_mempool_get_bulk(out->pool, (void **)fresh, count))
		return;
	for (unsigned int i = 0; i < count; i++)
		prepare(fresh[i]);
	out->spares += count;
}

bool outbox_open(struct outbox *out, unsigned int level)
{
	unsigned int waiting = RTE_MAX(out->count[LANE_WIRE], out->count[LANE_LOCAL]);
	unsigned int wanted =
		waiting < level ? RTE_MIN(level - waiting, (unsigned int)LINK_BURST) : 0;

	/* The two lanes together could outgrow the list of unsealed frames. */
	if (unlikely(out->unsealed))
		outbox_seal(out);
	if (out->spares < wanted)
		restock(out, RTE_MAX(wanted - out->spares, (unsigned int)LEAST_RESTOCK));
	/* A pool that is nearly empty refuses a whole burst, but may have a few. */
	for (unsigned int ask = LEAST_RESTOCK; unlikely(out->spares < wanted) && ask; ask /= 2)
		restock(out, ask);
	out->room = RTE_MIN(wanted, out->spares);
	return out->room == wanted;
}

static void fill(struct outbox *out, uint32_t *crc)
{
	for (unsigned int n = 0; n < out->unfilled_count; n++) {
		const struct unfilled *job = &out->unfilled[n];
		const unsigned int i = job->index, pad = -job->length & 3U;
		uint8_t *to = (uint8_t *)(uintptr_t)out->unsealed_ip[i] + out->unsealed_len[i];

		crc[i] = crc_copy(crc[i], to, job->from, job->length);
		if (unlikely(pad))
			crc[i] = crc_extend(crc[i], to + job->length, pad);
		out->unsealed_len[i] += job->length + pad;
	}
	out->unfilled_count = 0;
}

void outbox_seal(struct outbox *out)
{
	uint32_t crc[RTE_DIM(out->unsealed_ip)];
	const unsigned int count = out->unsealed;

	if (count == 0)
		return;
	icrc_compute_burst(out->unsealed_ip, out->unsealed_len, crc, count);
	fill(out, crc);
	for (unsigned int i = 0; i < count; i++)
		put_le32((uint8_t *)(uintptr_t)out->unsealed_ip[i] + out->unsealed_len[i], crc[i]);
	out->unsealed = 0;
}

struct rte_mbuf *outbox_take_back(struct outbox *out)
{
	outbox_seal(out);
	return out->frames[LANE_WIRE][--out->count[LANE_WIRE]];
}

void outbox_shift(struct outbox *out, enum lane lane, unsigned int count)
{
	out->count[lane] -= count;
	if (out->count[lane])
		memmove(out->frames[lane], out->frames[lane] + count,
			out->count[lane] * sizeof(struct rte_mbuf *));
}

/* Whether the mbufs can go straight back to this pool, as nearly every burst can. */
static inline bool all_plain(struct rte_mbuf *const *mbufs, unsigned int count,
			     const struct rte_mempool *pool)
{
	for (unsigned int i = 0; i < count; i++)
		if (unlikely(mbufs[i]->pool != pool || mbufs[i]->nb_segs != 1 ||
			     !RTE_MBUF_DIRECT(mbufs[i]) || rte_mbuf_refcnt_read(mbufs[i]) != 1))
			return false;
	return true;
}

void outbox_recycle(struct outbox *out, struct rte_mbuf **mbufs, unsigned int count)
{
	if (count == 0)
		return;

	struct rte_mempool *pool = mbufs[0]->pool;
	const unsigned int kept =
		pool == out->pool ? RTE_MIN(count, OUTBOX_SPARES - out->spares) : 0;

	if (!all_plain(mbufs, count, pool)) {
		rte_pktmbuf_free_bulk(mbufs, count);
		return;
	}
	for (unsigned int i = 0; i < kept; i++) {
		prepare(mbufs[i]);
		out->spare[out->spares + i] = mbufs[i];
	}
	out->spares += kept;
	if (kept < count)
		rte_mempool_put_bulk(pool, (void **)mbufs + kept, count - kept);
}

void outbox_fini(struct outbox *out)
{
	for (unsigned int lane = 0; lane < LANES; lane++)
		rte_pktmbuf_free_bulk(out->frames[lane], out->count[lane]);
	rte_pktmbuf_free_bulk(out->spare, out->spares);
	memset(out, 0, sizeof(*out));
}
