/* SPDX-License-Identifier: BSD-3-Clause */
/* The AVX2 guard kernels, with VPCLMULQDQ. */
#include "wire/crc_guard.h"

#ifdef __x86_64__

#include "wire/crc_guard_avx2.h"

struct guard_kernel guard_avx2_kernel(enum fer_guard kind, uint32_t size)
{
	return crc_kernel_avx2.usable() ? kernel_for(kind, size) : (struct guard_kernel){0};
}

#endif
