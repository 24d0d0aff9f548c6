/* SPDX-License-Identifier: BSD-3-Clause */
/* Our own guard kernels against ISA-L, wherever the CPU runs them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>
#include <isa-l/crc.h>
#include <rte_common.h>

#include "wire/crc_guard.h"

/* A guard is linear, so a kernel that is right for no bit and for each single one is right. */
static void check_block(struct guard_kernel kernel, enum fer_guard kind, uint8_t *block,
			uint32_t size)
{
	memset(block, 0, size);
	assert_int_equal(kernel.block(block), guard_update(kind, 0, block, size));
	for (uint32_t bit = 0; bit < 8 * size; bit++) {
		block[bit / 8] ^= 1 << bit % 8;
		assert_int_equal(kernel.block(block), guard_update(kind, 0, block, size));
	}
}

static void scribble(uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		bytes[i] = (uint32_t)(i + length) * 2654435761U >> 24;
}

static void check_copy(struct guard_kernel kernel, enum fer_guard kind, uint8_t *from,
		       uint32_t length)
{
	const uint32_t guard = length * 2654435761U >> (kind == FER_GUARD_CRC16 ? 16 : 0),
		       first_crc = ~guard * 40503;
	uint8_t room[32 + 4096 + 1] = {0}, *to = room + length / 8 % 31;
	uint32_t crc = first_crc;

	scribble(from, length);
	assert_int_equal(
		kernel.crc_copy(guard, &crc, to + 1, from, length, (struct crc_ahead){from, from}),
		guard_update(kind, guard, from, length));
	assert_int_equal(crc, crc32_gzip_refl(first_crc, from, length));
	assert_true(memcmp(to + 1, from, length) == 0 && !to[0] && !to[1 + length]);
	memset(room, 0, sizeof(room));
	assert_int_equal(kernel.copy(guard, to + 1, from, length),
			 guard_update(kind, guard, from, length));
	assert_true(memcmp(to + 1, from, length) == 0 && !to[0] && !to[1 + length]);
}

static atomic_bool changing;

/* The race is the point of the test. */
__attribute__((no_sanitize("thread"))) static void *change(void *block)
{
	for (unsigned int i = 0; atomic_load(&changing); i++)
		((volatile uint8_t *)block)[i % SHORT_BLOCK]++;
	return NULL;
}

/* The ICRC covers the bytes that were stored, whatever the source holds by then. */
static void check_changing_source(struct guard_kernel kernel, uint8_t *from)
{
	uint8_t to[SHORT_BLOCK];
	unsigned int wrong = 0;
	pthread_t thread;

	atomic_store(&changing, true);
	assert_int_equal(pthread_create(&thread, NULL, change, from), 0);
	for (size_t i = 0; i < 200000; i++) {
		const size_t length = 8 * (i % (SHORT_BLOCK / 8 + 1));
		uint32_t crc = 0;

		kernel.crc_copy(0, &crc, to, from, length, (struct crc_ahead){from, from});
		wrong += crc != crc32_gzip_refl(0, to, length);
	}
	atomic_store(&changing, false);
	pthread_join(thread, NULL);
	assert_int_equal(wrong, 0);
}

/* `end` is the first byte that may not be read. */
static void check_burst(struct guard_kernel kernel, enum fer_guard kind, uint8_t *end,
			uint32_t count, uint32_t to_stride, uint32_t from_stride)
{
	uint8_t to[1 + BLOCK_BURST * 528] = {0}, expected[sizeof(to)] = {0};
	uint8_t *from = end - SHORT_BLOCK - (size_t)(count - 1) * from_stride;
	uint32_t guards[BLOCK_BURST];

	scribble(from, end - from);
	kernel.copy_burst(&(struct block_burst){to + 1, from, NULL, to_stride, from_stride, count},
			  guards);
	for (size_t i = 0; i < count; i++, from += from_stride) {
		assert_int_equal(guards[i], guard_update(kind, 0, from, SHORT_BLOCK));
		memcpy(expected + 1 + i * to_stride, from, SHORT_BLOCK);
	}
	assert_memory_equal(to, expected, sizeof(to));
}

/* Nothing outside `start` and `end` may be read. */
static void check_kernel(struct guard_kernel kernel, enum fer_guard kind, uint32_t size,
			 uint8_t *start, uint8_t *end)
{
	check_block(kernel, kind, start, size);
	check_block(kernel, kind, end - size, size);
	for (uint32_t length = 0; kernel.crc_copy && length <= size; length += 8) {
		check_copy(kernel, kind, start, length);
		check_copy(kernel, kind, end - length, length);
	}
	if (kernel.crc_copy)
		check_changing_source(kernel, start);
	for (uint32_t count = 1; kernel.copy_burst && count <= BLOCK_BURST; count++)
		for (uint32_t to_stride = 512; to_stride <= 528; to_stride += 8)
			for (uint32_t from_stride = 512; from_stride <= 528; from_stride += 8)
				check_burst(kernel, kind, end, count, to_stride, from_stride);
}

static void every_bit_counts_and_nothing_outside_the_block(void **state __rte_unused)
{
	static const struct {
		const char *name;
		__typeof__(guard_choose_kernel) *get;
	} families[] = {
#ifdef __x86_64__
		{"narrow", guard_narrow_kernel},
		{"AVX2", guard_avx2_kernel},
		{"AVX-512", guard_avx512_kernel},
#else
		{"chosen", guard_choose_kernel},
#endif
	};
	const size_t page = getpagesize();
	uint8_t *fenced = mmap(NULL, 4 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_int_equal(mprotect(fenced + page, 2 * page, PROT_READ | PROT_WRITE), 0);
	for (size_t i = 0; i < RTE_DIM(families); i++) {
		for (enum fer_guard kind = FER_GUARD_CRC16; kind <= FER_GUARD_CRC64; kind++) {
			for (uint32_t size = 512; size <= 4096; size *= 8) {
				const struct guard_kernel kernel = families[i].get(kind, size);

				printf("# %s, %s, %u: %s\n", families[i].name, fer_guard_name(kind),
				       size, kernel.block ? "ours" : "only ISA-L");
				if (kernel.block)
					check_kernel(kernel, kind, size, fenced + page,
						     fenced + 3 * page);
			}
		}
	}
	munmap(fenced, 4 * page);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_bit_counts_and_nothing_outside_the_block)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
