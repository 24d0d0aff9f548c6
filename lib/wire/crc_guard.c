/* SPDX-License-Identifier: BSD-3-Clause */
/* The guards, by ISA-L. */
#include "wire/crc_guard.h"

#include <isa-l/crc.h>
#include <isa-l/crc64.h>
#include <rte_common.h>

#include "wire/crc_kernel.h"

uint32_t guards_offered(void)
{
	return 1 << FER_GUARD_CRC16 | 1 << FER_GUARD_CRC32C | HAS_CRC64_ROCKSOFT << FER_GUARD_CRC64;
}

uint64_t guard_update(enum fer_guard kind, uint64_t guard, const uint8_t *data, uint32_t length)
{
#if HAS_CRC64_ROCKSOFT
	if (kind == FER_GUARD_CRC64)
		return crc64_rocksoft_refl(guard, data, length);
#endif
	if (kind == FER_GUARD_CRC16)
		return crc16_t10dif((uint16_t)guard, data, length);
	return ~crc32_iscsi((uint8_t *)(uintptr_t)data, (int)length, ~(uint32_t)guard);
}

struct guard_kernel guard_choose_kernel(enum fer_guard kind __rte_unused,
					uint32_t size __rte_unused)
{
#ifdef __x86_64__
	if (crc_kernel_avx512.usable())
		return guard_avx512_kernel(kind, size);
	return crc_kernel_sparse.pays() ? guard_narrow_kernel(kind, size)
					: guard_avx2_kernel(kind, size);
#else
	return (struct guard_kernel){0};
#endif
}
