/* SPDX-License-Identifier: BSD-3-Clause */
/* The supply of mbufs for transmission. */
#include "link/outbox.h"

#include <string.h>

enum {
	LEAST_RESTOCK = 16
};

static void restock(struct outbox *out, unsigned int count)
{
	if (rte_mempool_get_bulk(out->pool, (void **)&out->spare[out->spares], count) == 0)
		out->spares += count;
}

bool outbox_open(struct outbox *out, unsigned int level)
{
	unsigned int waiting = RTE_MAX(out->count[LANE_WIRE], out->count[LANE_LOCAL]);
	unsigned int wanted =
		waiting < level ? RTE_MIN(level - waiting, (unsigned int)LINK_BURST) : 0;

	/* The two lanes together could outgrow the list of unfinished packets. */
	outbox_finish(out);
	if (out->spares < wanted)
		restock(out, RTE_MAX(wanted - out->spares, (unsigned int)LEAST_RESTOCK));
	/* A pool that is nearly empty refuses a whole burst, but may have a few. */
	for (unsigned int ask = LEAST_RESTOCK; unlikely(out->spares < wanted) && ask; ask /= 2)
		restock(out, ask);
	out->room = RTE_MIN(wanted, out->spares);
	return out->room == wanted;
}

struct rte_mbuf *outbox_take_back(struct outbox *out)
{
	outbox_finish(out);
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
	for (unsigned int i = 0; i < count; i++) {
		const struct rte_mbuf *mbuf = mbufs[i];

		if (unlikely(mbuf->pool != pool || mbuf->nb_segs != 1 || !RTE_MBUF_DIRECT(mbuf) ||
			     rte_mbuf_refcnt_read(mbuf) != 1))
			return false;
	}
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
	memcpy(&out->spare[out->spares], mbufs, kept * sizeof(struct rte_mbuf *));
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
