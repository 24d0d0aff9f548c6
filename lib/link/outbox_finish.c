/* SPDX-License-Identifier: BSD-3-Clause */
/* The deferred payloads and the ICRCs of a burst, in its mbufs or in the link's memory. */
#include "link/tx_packet.h"

#include <stdalign.h>
#include <string.h>

#include "mem/cursor.h"
#include "wire/crc.h"
#include "wire/crc_lines.h"
#include "wire/headers.h"

enum {
	LINE = LINK_LINE,
	PAYLOAD_AHEAD = 512, /* How much of each payload's place is prefetched as a burst begins. */
	/*
	 * A burst is cut into about so many slices by its bytes. Few requests in flight then keep
	 * both ends busy, and many still share each call to the link.
	 */
	SLICES = 4,
	STREAMED_SLICES = 2, /* Each ends by waiting for its stores to reach memory. */
	SMALLEST_SLICE = 4 << 10,
	LARGEST_SLICE = 64 << 10,
};

_Static_assert(FUSED_COPY_MIN >= 2 * LINE, "a deferred payload covers a whole line");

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

static inline uint8_t *wire_frame(const struct outbox *out, unsigned int index)
{
	return rte_pktmbuf_mtod(out->frames[LANE_WIRE][index], uint8_t *);
}

/* The copy into that frame of the wire's lane, or NULL. Frames are asked for in order. */
static inline struct deferred_copy *copy_into(struct outbox *out, unsigned int index,
					      struct deferred_copy **next)
{
	/* Copies into local frames may lie between. */
	while (*next != &out->copy[out->copies] && (*next)->frames_before == index) {
		struct deferred_copy *copy = (*next)++;

		if ((uintptr_t)copy->to - (uintptr_t)wire_frame(out, index) <
		    out->frames[LANE_WIRE][index]->data_len)
			return copy;
	}
	return NULL;
}

/* Moves what the frame has so far to its place, and points its copy there. */
static inline void divert_frame(const struct outbox *out, unsigned int index,
				struct deferred_copy *copy, uint8_t *place, bool streaming)
{
	const uint8_t *frame = wire_frame(out, index);
	size_t length = out->frames[LANE_WIRE][index]->data_len;

	if (copy) {
		length = copy->to - frame + ICRC_SIZE;
		copy->to = place + length - ICRC_SIZE;
		copy->how |= streaming ? COPY_STREAMING : 0;
		if (streaming)
			__builtin_prefetch(copy->to + copy->length, 1);
		else
			prefetch_for_writing(copy->to,
					     RTE_MIN(copy->length, (uint16_t)PAYLOAD_AHEAD));
	}
	copy_bytes(place, frame, length);
}

/* What follows the frame in its mbuf is no business of the peer's, so the last line gets zeros. */
static void stream_padded(uint8_t *to, const uint8_t *from, size_t length)
{
	const size_t whole = RTE_ALIGN_FLOOR(length, LINE);

	for (size_t at = 0; at < whole; at += LINE)
		stream_line(to + at, from + at);
	if (whole != length) {
		alignas(LINE) uint8_t last[LINE] = {0};

		copy_bytes(last, from + whole, length - whole);
		stream_line(to + whole, last);
	}
}

/*
 * Stores leave the CPU in order, so one that has to win its line back from the peer holds up the
 * whole stream behind it. Here only frames with signed payloads take such stores.
 */
static void stream_frames(struct outbox *out, const struct link_places *places, unsigned int count)
{
	struct deferred_copy *next = out->copy;

	for (unsigned int i = 0; i < count; i++) {
		struct deferred_copy *copy = copy_into(out, i, &next);

		if (!copy) {
			stream_padded(places->at[i], wire_frame(out, i),
				      out->frames[LANE_WIRE][i]->data_len);
		} else if (unlikely(copy->how & COPY_SIGNED)) {
			prefetch_for_writing(places->at[i], copy->to - wire_frame(out, i));
			divert_frame(out, i, copy, places->at[i], false);
		} else {
			copy->offset = (uint32_t)(copy->to - wire_frame(out, i));
			copy->to = places->at[i] + copy->offset;
			copy->how = COPY_LINES;
		}
	}
}

void outbox_divert(struct outbox *out, const struct link_places *places, unsigned int count,
		   bool streaming)
{
	struct deferred_copy *next = out->copy;

	out->streamed = streaming;
	if (out->unfinished)
		checksum_written(out);
	if (streaming && places->own_lines) {
		stream_frames(out, places, count);
		return;
	}
	for (unsigned int i = 0; i < count; i++)
		divert_frame(out, i, copy_into(out, i, &next), places->at[i], streaming);
}

/* Pads the payload, which ends at `end`, and puts the ICRC behind it. Returns the frame's end. */
static inline uint8_t *append_icrc(const struct deferred_copy *copy, uint8_t *end, uint32_t crc)
{
	static const uint8_t zeros[3];
	const uint32_t pad = -copy->length & 3;

	if (unlikely(pad))
		crc = crc_copy(crc, end, zeros, pad, (struct crc_ahead){0});
	put_le32(end + pad, crc);
	return end + pad + ICRC_SIZE;
}

/* The payload's ends share their lines, which are put together in the mbuf and on the stack. */
static void finish_lines(const struct outbox *out, const struct deferred_copy *copy,
			 struct crc_ahead ahead)
{
	uint8_t *const frame = wire_frame(out, copy->frames_before);
	const size_t headers = copy->offset, edge = -headers % LINE;
	const size_t whole = RTE_ALIGN_FLOOR(copy->length - edge, LINE);
	const size_t done = edge + whole, rest = copy->length - done;
	const uint8_t *from = copy->from;
	alignas(LINE) uint8_t tail[2 * LINE] = {0};
	uint32_t crc = get_le32(frame + headers);

	if (edge)
		crc = crc_copy(crc, frame + headers, from, edge, ahead);
	crc = crc_stream(crc, copy->to + edge, from + edge, whole, ahead);
	if (rest)
		crc = crc_copy(crc, tail, from + done, rest, ahead);

	const uint8_t *end = append_icrc(copy, tail + rest, crc);

	/* Last, as a wide load waits for the narrow stores that it covers. */
	stream_padded(copy->to - headers, frame, headers + edge);
	stream_padded(copy->to + done, tail, RTE_ALIGN_CEIL((size_t)(end - tail), LINE));
}

static void finish_icrc(struct outbox *out, const struct deferred_copy *copy,
			const struct deferred_copy *next)
{
	const struct crc_ahead ahead = {next->to, next->from};

	if (copy->how == COPY_LINES) {
		finish_lines(out, copy, ahead);
		return;
	}

	uint32_t crc = get_le32(copy->to);

	if (unlikely(copy->how & COPY_SIGNED))
		crc = signature_crc_copy(copy->from, copy->offset, copy->to, copy->length, crc,
					 next->to, &out->running);
	else
		crc = (copy->how & COPY_STREAMING ? crc_stream : crc_copy)(
			crc, copy->to, copy->from, copy->length, ahead);
	append_icrc(copy, copy->to + copy->length, crc);
}

unsigned int outbox_finish_slice(struct outbox *out)
{
	const struct deferred_copy *copy = &out->copy[out->copies_done];
	const struct deferred_copy *const end = &out->copy[out->copies];
	const uint32_t share = out->copy_bytes / (out->streamed ? STREAMED_SLICES : SLICES);
	const uint32_t bytes =
		RTE_MIN(RTE_MAX(share, (uint32_t)SMALLEST_SLICE), (uint32_t)LARGEST_SLICE);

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
	out->streamed = false;
	out->running.signature = NULL;
	return out->count[LANE_WIRE];
}
