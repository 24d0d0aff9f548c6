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
 * The ICRC of the len bytes from an IP header (IPv6, or IPv4 without options), with the variant
 * fields read as ones. The frame is not written. len covers at least IP, UDP and BTH and is a
 * multiple of 4. The 8 bytes before ip must be readable; their values do not matter.
 */
uint32_t icrc_compute(const uint8_t *ip, uint32_t len);

/* icrc_compute() for n frames of any mix of lengths, at a lower cost for each. */
void icrc_compute_burst(const uint8_t *const ip[], const uint16_t len[], uint32_t crc[],
			unsigned int n);

/*
 * Copies len bytes between ranges that do not overlap and continues crc over them. The result
 * covers the bytes that were stored, even if src changes meanwhile.
 */
uint32_t crc_copy(uint32_t crc, void *dst, const void *src, size_t len);

/* Continues crc over len bytes. */
uint32_t crc_extend(uint32_t crc, const void *data, size_t len);

/* Names the kernel in use. */
const char *crc_kernel_name(void);

#endif
