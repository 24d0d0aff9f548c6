/* SPDX-License-Identifier: BSD-3-Clause */
/* The tap. */
#include "tap.h"

#include <string.h>

#include "wire/headers.h"

static struct tap the_tap;

static enum mad_kind kind_of(const uint8_t *bytes, uint32_t length)
{
	if (length < ETH_SIZE + MAD_BYTES + ICRC_SIZE)
		return NOT_MAD;

	const uint8_t *mad = bytes + length - ICRC_SIZE - MAD_BYTES;

	return get_be32(mad) == 0x01070203 ? get_be16(mad + 16) : NOT_MAD;
}

enum mad_kind frame_kind(const struct frame *frame)
{
	return kind_of(frame->bytes, frame->length);
}

uint8_t *frame_body(struct frame *frame)
{
	return frame->bytes + frame->length - ICRC_SIZE - MAD_BYTES + MAD_HEADER;
}

static bool on_frame(void *arg, unsigned int from, uint8_t *bytes, uint32_t length)
{
	struct tap *tap = arg;
	const enum mad_kind kind = kind_of(bytes, length);

	if (tap->count++ < TAP_FRAMES) {
		struct frame *frame = &tap->frames[tap->count - 1];

		frame->from = from;
		frame->length = length;
		frame->time = sim_now(tap->sim);
		memcpy(frame->bytes, bytes, length);
	}
	if (kind == NOT_MAD)
		return true;

	const unsigned int index = tap->mads++;

	if (tap->lose_kinds >> kind & 1 || (index < 64 && tap->lose_mads >> index & 1))
		return false;
	if (tap->repeat_mads)
		sim_inject(tap->sim, !from, bytes, length, tap->repeat_after);
	return true;
}

struct tap *tap_start(struct sim *sim)
{
	memset(&the_tap, 0, offsetof(struct tap, frames));
	the_tap.sim = sim;
	sim_set_hook(sim, on_frame, &the_tap);
	return &the_tap;
}

struct frame *tap_latest(struct tap *tap, enum mad_kind kind)
{
	for (unsigned int i = RTE_MIN(tap->count, TAP_FRAMES + 0U); i-- > 0;)
		if (frame_kind(&tap->frames[i]) == kind)
			return &tap->frames[i];
	FAILED("no CM message %#x was sent", kind);
}

unsigned int tap_count(const struct tap *tap, enum mad_kind kind)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < tap->count && i < TAP_FRAMES; i++)
		count += frame_kind(&tap->frames[i]) == kind;
	return count;
}

void frame_inject(const struct host *host, struct frame frame)
{
	sim_mac(host->node, frame.bytes);
	roce_seal(frame.bytes, frame.length);
	sim_inject(host->sim, host->node, frame.bytes, frame.length, 0);
	sim_settle(host->sim);
}
