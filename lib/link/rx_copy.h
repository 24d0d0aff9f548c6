/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * For a link that copies what it receives. A long frame's ICRC is checked in that pass, while the
 * CPU waits for the sender's cache lines anyway.
 */
#ifndef FERRULE_LINK_RX_COPY_H
#define FERRULE_LINK_RX_COPY_H

#include <string.h>

#include "link/link.h"

void rx_copy_long(struct rte_mbuf *mbuf, const uint8_t *from, uint32_t length, const uint8_t *next);

/*
 * Fills a new mbuf, which has room. `from` may change meanwhile: it is the copy that is checked.
 * `next`, which may be any address, is prefetched.
 */
static inline void rx_copy(struct rte_mbuf *mbuf, const uint8_t *from, uint32_t length,
			   const uint8_t *next)
{
	if (length < LINK_LONG_FRAME)
		memcpy(rte_pktmbuf_mtod(mbuf, uint8_t *), from, length);
	else
		rx_copy_long(mbuf, from, length, next);
}

#endif
