/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps receives posted for SENDs, a batch at a time, and counts what arrives. */
#include <err.h>

#include "side.h"

struct receives {
	struct fer_recv_wr wrs[MAX_BATCH];
	struct fer_sge sges[MAX_BATCH];
};

static int post_batch(struct side *side, struct lane *lane)
{
	struct receives *receives = side->receives;
	uint64_t addr = side->sink.addr + lane->receive_at;
	const uint64_t size = side->size;
	const int batch = side->plan.batch;

	for (int i = 0; i < batch; i++, addr += size)
		receives->sges[i].addr = addr;
	lane->receive_at = side_next_turn(side, lane->receive_at);
	lane->received = 0;
	return fer_post_recv(lane->qp, receives->wrs, batch) == batch ? 0 : cannot("post receives");
}

int receives_start(struct side *side)
{
	struct receives *receives = side->receives = allocate(1, sizeof(*receives));

	for (unsigned int i = 0; i < side->plan.batch; i++) {
		receives->sges[i] = (struct fer_sge){.length = side->size, .lkey = side->sink.lkey};
		receives->wrs[i] = (struct fer_recv_wr){.sge = &receives->sges[i], .num_sge = 1};
	}
	for (uint32_t q = 0; q < side->plan.qps; q++)
		for (uint32_t posted = 0; posted < receives_depth(&side->plan);
		     posted += side->plan.batch)
			if (post_batch(side, &side->lanes[q]) != 0)
				return -1;
	return 0;
}

int receives_reap(struct side *side, uint64_t now __rte_unused)
{
	struct fer_wc wcs[REAP_BURST];
	int count = side_reap(side, wcs);

	for (int i = 0; i < count; i++) {
		struct lane *lane = wcs[i].context;

		if (unlikely(wcs[i].length != side->size)) {
			warnx("received %u bytes, not %u", wcs[i].length, (uint32_t)side->size);
			return -1;
		}
		if (++lane->received == side->plan.batch && post_batch(side, lane) != 0)
			return -1;
	}
	if (count > 0)
		side->completed += count;
	return count;
}

bool receives_verify(struct side *side, const struct tally *tally)
{
	/* A service may acknowledge a message a moment before it completes the receive. */
	uint64_t end = rig_after(side->rig, 1);

	while (receives_reap(side, 0) >= 0 && side->completed < tally->messages &&
	       rig_now(side->rig) < end)
		rig_poll(side->rig);
	return side_counts_agree(side, tally) && side_verify(side, tally);
}
