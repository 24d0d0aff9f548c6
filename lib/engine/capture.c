/* SPDX-License-Identifier: BSD-3-Clause */
/* The image of a pcap file in memory, to which any number of engines append without waiting. */

#include "engine/capture.h"

#include <string.h>

#include <rte_cycles.h>

#define PCAP_NANOSECOND_MAGIC 0xa1b23c4d
#define PCAP_ETHERNET 1

/* Both are in the writer's byte order, which readers learn from the magic number. */
struct file_header {
	uint32_t magic;
	uint16_t major, minor;
	uint32_t reserved[2];
	uint32_t snap_length;
	uint32_t link_type;
};

struct record_header {
	uint32_t seconds, nanoseconds;
	uint32_t kept, length;
};

_Static_assert(sizeof(struct file_header) == CAPTURE_FILE_HEADER, "pcap's file header");
_Static_assert(sizeof(struct record_header) == CAPTURE_RECORD_HEADER, "pcap's record header");

void capture_begin(struct capture *capture)
{
	struct file_header header = {
		.magic = PCAP_NANOSECOND_MAGIC,
		.major = 2,
		.minor = 4,
		.snap_length = capture->snap_length,
		.link_type = PCAP_ETHERNET,
	};

	memcpy(capture->image, &header, sizeof(header));
	capture->claimed = sizeof(header);
}

static uint32_t kept_bytes(const struct capture *capture, const struct rte_mbuf *frame)
{
	return RTE_MIN((uint32_t)frame->data_len, capture->snap_length);
}

void capture_burst(struct capture *capture, struct rte_mbuf *const *frames, unsigned int count,
		   uint64_t now)
{
	uint64_t time = now + capture->epoch_ns, wanted = 0;
	struct record_header header = {.seconds = time / NS_PER_S, .nanoseconds = time % NS_PER_S};
	unsigned int taken = 0;

	if (count == 0)
		return;
	for (unsigned int i = 0; i < count; i++)
		wanted += sizeof(header) + kept_bytes(capture, frames[i]);

	/* Acquired in capture_length(), which then sees that this poll has begun. */
	uint64_t at = atomic_fetch_add_explicit(&capture->claimed, wanted, memory_order_release);

	for (; taken < count && at <= capture->limit; taken++) {
		header.kept = kept_bytes(capture, frames[taken]);
		header.length = frames[taken]->pkt_len;
		if (at + sizeof(header) + header.kept > capture->limit) {
			capture->end = at;
			break;
		}
		memcpy(capture->image + at, &header, sizeof(header));
		at += sizeof(header);
		memcpy(capture->image + at, rte_pktmbuf_mtod(frames[taken], void *), header.kept);
		at += header.kept;
	}
	atomic_fetch_add_explicit(&capture->frames, taken, memory_order_relaxed);
	if (taken < count)
		atomic_fetch_add_explicit(&capture->missed, count - taken, memory_order_relaxed);
}

uint64_t capture_length(struct capture *capture, struct grace *grace)
{
	uint64_t claimed = capture->claimed;

	/* The polls that claimed those bytes fill them before they end. */
	grace_wait(grace, grace_start(grace));
	return claimed <= capture->limit ? claimed : capture->end;
}
