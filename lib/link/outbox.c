/* SPDX-License-Identifier: BSD-3-Clause */
/* The supply of mbufs for transmission, and the finishing of their ICRCs. */
#include "link/outbox.h"

#include <string.h>

#include "mem/cursor.h"
#include "wire/crc.h"
#include "wire/headers.h"

enum {
	LEAST_RESTOCK = 16,
	DIVERT_AHEAD = 512, /* How much of each payload's place is prefetched as a burst begins. */
	/*
	 * A burst is cut into about so many slices by its bytes. Few requests in flight then keep
	 * both ends busy, and many still share each call to the link.
	 */
	SLICES = 4,
	SMALLEST_SLICE = 4 << 10,
	LARGEST_SLICE = 64 << 10,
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

/*
 * Puts each CRC behind the bytes that it covers. That is the ICRC's place, or the start of a
 * deferred payload, whose copy continues it. The CRCs of short frames overlap in a burst, and do
 * not stall on stores that are still on their way to the cache.
 */
static void checksum_written(struct outbox *out)
{
	uint32_t crc[RTE_DIM(out->ip)];
	const unsigned int count = out->unfinished;

	icrc_compute_burst(out->ip, out->written, crc, count);
	for (unsigned int i = 0; i < count; i++)
		put_le32((uint8_t *)(uintptr_t)out->ip[i] + out->written[i], crc[i]);
	out->unfinished = 0;
}

void outbox_divert(struct outbox *out, uint8_t *const *places, unsigned int count, bool streaming)
{
	struct deferred_copy *copy = out->copy;
	const struct deferred_copy *const end = &out->copy[out->copies];

	if (out->unfinished)
		checksum_written(out);
	for (unsigned int i = 0; i < count; i++) {
		const uint8_t *frame = rte_pktmbuf_mtod(out->frames[LANE_WIRE][i], const uint8_t *);
		size_t length = out->frames[LANE_WIRE][i]->data_len;

		/* Copies into local frames may lie between. */
		for (; copy != end && copy->frames_before == i; copy++) {
			const size_t before = (uintptr_t)copy->to - (uintptr_t)frame;

			if (before < length) {
				copy->to = places[i] + before;
				copy->how |= streaming ? COPY_STREAMING : 0;
				length = before + ICRC_SIZE;
				if (streaming)
					__builtin_prefetch(copy->to + copy->length, 1);
				else
					prefetch_for_writing(
						copy->to,
						RTE_MIN(copy->length, (uint16_t)DIVERT_AHEAD));
			}
		}
		copy_bytes(places[i], frame, length);
	}
}

static void finish_icrc(struct outbox *out, const struct deferred_copy *copy,
			const struct deferred_copy *next)
{
	static const uint8_t zeros[3];
	const uint32_t pad = -copy->length & 3;
	const struct crc_ahead ahead = {next->to, next->from};
	uint8_t *end = copy->to + copy->length;
	uint32_t crc = get_le32(copy->to);

	if (unlikely(copy->how & COPY_SIGNED))
		crc = signature_crc_copy(copy->from, copy->offset, copy->to, copy->length, crc,
					 next->to, &out->running);
	else
		crc = (copy->how & COPY_STREAMING ? crc_stream : crc_copy)(
			crc, copy->to, copy->from, copy->length, ahead);
	if (unlikely(pad))
		crc = crc_copy(crc, end, zeros, pad, ahead);
	put_le32(end + pad, crc);
}

unsigned int outbox_finish_slice(struct outbox *out)
{
	const uint32_t bytes = RTE_MIN(RTE_MAX(out->copy_bytes / SLICES, (uint32_t)SMALLEST_SLICE),
				       (uint32_t)LARGEST_SLICE);
	const struct deferred_copy *copy = &out->copy[out->copies_done];
	const struct deferred_copy *const end = &out->copy[out->copies];

	if (out->unfinished)
		checksum_written(out);
	for (uint32_t done = 0; copy != end; done += copy++->length) {
		if (done >= bytes) {
			out->copies_done = (unsigned int)(copy - out->copy);
			return copy->frames_before;
		}
		order_read_after_earlier();
		finish_icrc(out, copy, copy + 1 != end ? copy + 1 : copy);
	}
	out->copies = out->copies_done = out->copy_bytes = 0;
	out->running.signature = NULL;
	return out->count[LANE_WIRE];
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
