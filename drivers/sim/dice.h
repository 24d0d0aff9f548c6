/* SPDX-License-Identifier: BSD-3-Clause */
/* Seeded pseudo-random numbers (SplitMix64), for simulations and their tests. */
#ifndef FERRULE_SIM_DICE_H
#define FERRULE_SIM_DICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct dice {
	uint64_t state; /* Any seed will do. */
};

static inline uint64_t dice_mix(uint64_t x)
{
	x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
	return x ^ x >> 31;
}

static inline uint64_t dice_roll(struct dice *dice)
{
	dice->state += UINT64_C(0x9e3779b97f4a7c15);
	return dice_mix(dice->state);
}

/* From 0 to bound - 1. */
static inline uint32_t dice_below(struct dice *dice, uint32_t bound)
{
	return (uint32_t)((dice_roll(dice) >> 32) * bound >> 32);
}

static inline bool dice_chance(struct dice *dice, double chance)
{
	return chance > 0 && (double)(dice_roll(dice) >> 11) * 0x1p-53 < chance;
}

static inline void dice_fill(struct dice *dice, void *bytes, size_t size)
{
	uint8_t *at = bytes;
	uint64_t word;

	for (; size >= sizeof(word); size -= sizeof(word), at += sizeof(word)) {
		word = dice_roll(dice);
		memcpy(at, &word, sizeof(word));
	}
	word = dice_roll(dice);
	memcpy(at, &word, size);
}

#endif
