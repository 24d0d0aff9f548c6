/* SPDX-License-Identifier: BSD-3-Clause */
/* Copies a long frame into its mbuf, and checks its ICRC. */
#include "link/rx_copy.h"

#include "wire/crc.h"
#include "wire/packet.h"

enum {
	HEAD = 128 /* Holds every field that the ICRC reads as ones. */
};

void rx_copy_long(struct rte_mbuf *mbuf, const uint8_t *from, uint32_t length, const uint8_t *next)
{
	uint8_t *to = rte_pktmbuf_mtod(mbuf, uint8_t *);
	const uint32_t end = length - ICRC_SIZE;
	uint32_t offset, crc;
	uint16_t vlan;

	memcpy(to, from, HEAD);
	frame_type(to, length, &offset, &vlan);

	const uint8_t *const ip = to + offset;
	const uint16_t covered = RTE_ALIGN_FLOOR(HEAD - offset, 4);
	const uint32_t at = offset + covered;

	icrc_compute_burst(&ip, &covered, &crc, 1);
	/* The few bytes that are copied twice are checked as they end up. */
	crc = crc_copy(crc, to + at, from + at, end - at, (struct crc_ahead){to, next});
	memcpy(to + end, from + end, ICRC_SIZE);
	if (crc == get_le32(to + end))
		mbuf->ol_flags |= LINK_ICRC_GOOD;
}
