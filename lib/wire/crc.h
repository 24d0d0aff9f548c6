/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * CRC-32 and the RoCEv2 invariant CRC, on the fastest kernel that the CPU runs.
 *
 * Every value is in the convention of ISA-L's crc32_gzip_refl(): 0 starts a CRC, any result can
 * be continued, and stored little-endian it is what goes on the wire.
 */
#ifndef FERRULE_WIRE_CRC_H
#define FERRULE_WIRE_CRC_H

#include <stddef.h>
#include <stdint.h>

/*
 * The ICRCs of n frames: of the len bytes from each IP header (IPv6, or IPv4 without options), with
 * the variant fields read as ones. No frame is written. len covers at least IP, UDP and BTH and is
 * a multiple of 4. The 8 bytes before ip must be readable; their values do not matter.
 */
void icrc_compute_burst(const uint8_t *const ip[], const uint16_t len[], uint32_t crc[],
			unsigned int n);

/* The ranges of the copy that comes next. They may be any addresses. */
struct crc_ahead {
	const uint8_t *dst, *src;
};

/*
 * Copies len bytes between ranges that do not overlap and continues crc over them. The result
 * covers the bytes that were stored, even if src changes meanwhile. About as many bytes of each
 * range `ahead` are prefetched on the way: the memory is idle while the CPU multiplies.
 */
uint32_t crc_copy(uint32_t crc, void *dst, const void *src, size_t len, struct crc_ahead ahead);

/* The same, with stores that bypass the caches where the CPU has them. rte_wmb() orders those. */
uint32_t crc_stream(uint32_t crc, void *dst, const void *src, size_t len, struct crc_ahead ahead);

/* Names the kernel in use. */
const char *crc_kernel_name(void);

#endif
