/* SPDX-License-Identifier: BSD-3-Clause */
/* Real time for a link, from the CPU's cycle counter. */
#ifndef FERRULE_ETHDEV_CLOCK_H
#define FERRULE_ETHDEV_CLOCK_H

#include <stdint.h>

#include <rte_cycles.h>

/* Nanoseconds per cycle, with 32 bits of fraction, so that reading the clock needs no division. */
static inline uint64_t clock_scale(void)
{
	return ((uint64_t)NS_PER_S << 32) / rte_get_tsc_hz();
}

static inline uint64_t clock_now(uint64_t scale)
{
	return (uint64_t)((unsigned __int128)rte_get_tsc_cycles() * scale >> 32);
}

#endif
