/* SPDX-License-Identifier: BSD-3-Clause */
/* Filling a draft with its payload, by whichever way is cheapest for its size. */
#ifndef FERRULE_TRANSPORT_PAYLOAD_H
#define FERRULE_TRANSPORT_PAYLOAD_H

#include "mem/sgl.h"
#include "net/route.h"
#include "wire/crc.h"

/* From this size on, one pass that copies and checksums beats two. */
enum {
	FUSED_COPY_MIN = 256
};

static __rte_always_inline void draft_send_copy(struct outbox *out, const struct route *route,
						const struct draft *draft, const uint8_t *from,
						uint32_t length)
{
	copy_bytes(draft->payload, from, length);
	draft_send(out, route, draft);
}

/* For checked memory, which may be read until the poll ends. */
static __rte_always_inline void draft_send_bytes(struct outbox *out, const struct route *route,
						 const struct draft *draft, const uint8_t *from,
						 uint32_t length)
{
	if (length < FUSED_COPY_MIN) {
		draft_send_copy(out, route, draft, from, length);
		return;
	}
	outbox_fill_later(out, draft->ip, (uint32_t)(draft->payload - draft->ip), from, length);
	outbox_commit(out, route->lane, draft->frame_length);
}

/* Queues a draft whose headers and payload are in `crc`. */
static inline void draft_send_sealed(struct outbox *out, const struct route *route,
				     const struct draft *draft, uint32_t length, uint32_t crc)
{
	if (unlikely(length % 4))
		crc = crc_extend(crc, draft->payload + length, -length & 3);
	put_le32(draft->ip + draft->covered, crc);
	outbox_commit(out, route->lane, draft->frame_length);
}

static inline uint32_t draft_header_crc(const struct draft *draft)
{
	return icrc_compute(draft->ip, (uint32_t)(draft->payload - draft->ip));
}

static inline void draft_send_span(struct outbox *out, const struct route *route,
				   const struct draft *draft, const struct span *span,
				   uint32_t length)
{
	if (likely(span->at)) {
		draft_send_bytes(out, route, draft, span->at, length);
		return;
	}

	uint32_t crc = draft_header_crc(draft);

	span_read(span, draft->payload, length, &crc);
	draft_send_sealed(out, route, draft, length, crc);
}

/* A refusal sends nothing. */
static inline enum fer_counter draft_send_sgl(struct outbox *out, const struct route *route,
					      const struct draft *draft, const struct sgl *list,
					      uint32_t offset, uint32_t length, struct fault *fault)
{
	const uint8_t *from = sgl_direct(list, offset, length, ACCESS_LOCAL_READ);

	if (likely(from)) {
		draft_send_bytes(out, route, draft, from, length);
		return KEY_OK;
	}

	uint32_t crc = draft_header_crc(draft);
	enum fer_counter cause = sgl_read(list, offset, draft->payload, length, &crc, fault);

	if (!cause)
		draft_send_sealed(out, route, draft, length, crc);
	return cause;
}

#endif
