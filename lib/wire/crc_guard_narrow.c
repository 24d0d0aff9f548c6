/* SPDX-License-Identifier: BSD-3-Clause */
/* The AVX2 guard kernels, with only PCLMULQDQ. */
#include "wire/crc_guard.h"

#ifdef __x86_64__

#define NARROW_MULTIPLIER
#include "wire/crc_guard_avx2.h"

struct guard_kernel guard_narrow_kernel(enum fer_guard kind, uint32_t size)
{
	return crc_kernel_sparse.usable() ? kernel_for(kind, size) : (struct guard_kernel){0};
}

#endif
