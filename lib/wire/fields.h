/* SPDX-License-Identifier: BSD-3-Clause */
/* The fields of the InfiniBand transport headers. Each call takes its header's first byte. */
#ifndef FERRULE_WIRE_FIELDS_H
#define FERRULE_WIRE_FIELDS_H

#include <stdbool.h>

#include <rte_common.h>

#include "wire/headers.h"
#include "wire/psn.h"

/* BTH. The PSN's word, with AckReq, is the only one that differs within a train. */

enum {
	BTH_PSN_WORD = 8
};

static inline uint8_t bth_opcode(const uint8_t *bth)
{
	return bth[0];
}

static inline bool bth_solicited(const uint8_t *bth)
{
	return bth[1] & (BTH_SOLICITED >> 16);
}

static inline uint32_t bth_pad(const uint8_t *bth)
{
	return bth[1] >> (BTH_PAD_SHIFT - 16) & 3;
}

static inline uint32_t bth_qpn(const uint8_t *bth)
{
	return get_be32(bth + 4) & QPN_MASK;
}

static inline uint32_t bth_psn(const uint8_t *bth)
{
	return get_be32(bth + BTH_PSN_WORD) & PSN_MASK;
}

static inline bool bth_ack_request(const uint8_t *bth)
{
	return bth[BTH_PSN_WORD] & (BTH_ACK_REQUEST >> 24);
}

/* The bytes before the PSN's word, as get_le64() would read them. */
static __rte_always_inline uint64_t bth_start(uint32_t opcode, uint32_t pad, uint32_t qpn)
{
	return __builtin_bswap32(BTH_MIGRATED | DEFAULT_PKEY) | opcode |
	       pad << (BTH_PAD_SHIFT - 8) | __builtin_bswap64(qpn);
}

static __rte_always_inline void bth_write(uint8_t *bth, uint64_t start, uint32_t psn)
{
	put_le64(bth, start);
	put_be32(bth + BTH_PSN_WORD, psn & PSN_MASK);
}

static inline void bth_set_solicited(uint8_t *bth)
{
	bth[1] |= BTH_SOLICITED >> 16;
}

static inline void bth_set_ack_request(uint8_t *bth, bool on)
{
	bth[BTH_PSN_WORD] = on ? BTH_ACK_REQUEST >> 24 : 0;
}

/* A CNP has BECN set and, unlike every other packet, MigReq clear. */
static inline void bth_mark_cnp(uint8_t *bth)
{
	bth[1] &= (uint8_t) ~(BTH_MIGRATED >> 16);
	bth[4] |= BTH_BECN >> 24;
}

/* RETH. An AtomicETH starts with the same address and key. */

static inline uint64_t reth_addr(const uint8_t *reth)
{
	return get_be64(reth);
}

static inline uint32_t reth_rkey(const uint8_t *reth)
{
	return get_be32(reth + 8);
}

static inline uint32_t reth_length(const uint8_t *reth)
{
	return get_be32(reth + 12);
}

static inline void reth_write(uint8_t *reth, uint64_t addr, uint32_t rkey, uint32_t length)
{
	put_be64(reth, addr);
	put_be32(reth + 8, rkey);
	put_be32(reth + 12, length);
}

/* AtomicETH */

static inline uint64_t atomic_eth_swap_add(const uint8_t *atomic_eth)
{
	return get_be64(atomic_eth + 12);
}

static inline uint64_t atomic_eth_compare(const uint8_t *atomic_eth)
{
	return get_be64(atomic_eth + 20);
}

static inline void atomic_eth_write(uint8_t *atomic_eth, uint64_t addr, uint32_t rkey,
				    uint64_t swap_add, uint64_t compare)
{
	reth_write(atomic_eth, addr, rkey, 0);
	put_be64(atomic_eth + 12, swap_add);
	put_be64(atomic_eth + 20, compare);
}

/* AETH, and the AtomicAckETH that follows it in an atomic's response. */

static inline uint8_t aeth_syndrome(const uint8_t *aeth)
{
	return aeth[0];
}

static inline void aeth_write(uint8_t *aeth, uint8_t syndrome, uint32_t msn)
{
	put_be32(aeth, (uint32_t)syndrome << 24 | (msn & PSN_MASK));
}

static inline uint64_t aeth_original_data(const uint8_t *aeth)
{
	return get_be64(aeth + AETH_SIZE);
}

static inline void aeth_set_original_data(uint8_t *aeth, uint64_t value)
{
	put_be64(aeth + AETH_SIZE, value);
}

/* DETH */

static inline uint32_t deth_qkey(const uint8_t *deth)
{
	return get_be32(deth);
}

static inline uint32_t deth_source_qpn(const uint8_t *deth)
{
	return get_be32(deth + 4) & QPN_MASK;
}

static inline void deth_write(uint8_t *deth, uint32_t qkey, uint32_t source_qpn)
{
	put_be32(deth, qkey);
	put_be32(deth + 4, source_qpn);
}

/* ImmDt or IETH, which ends where the payload starts. */

static inline uint32_t imm_before(const uint8_t *payload)
{
	return get_be32(payload - IMM_SIZE);
}

static inline void imm_write_before(uint8_t *payload, uint32_t value)
{
	put_be32(payload - IMM_SIZE, value);
}

#endif
