/* SPDX-License-Identifier: BSD-3-Clause */
/* Every CRC kernel that this CPU runs, against ISA-L and against frames that Linux sent. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>
#include <isa-l/crc.h>
#include <pcap/pcap.h>
#include <rte_common.h>

#include "wire/crc.h"
#include "wire/crc_kernel.h"

enum {
	FENCE = 64 * 1024,
	MAX_FRAME = 9216,
	ALIGNMENTS = 64,
	EVERY_ALIGNMENT_UP_TO = 1100,
	SCRIBBLED = 2203, /* Long enough for every path of every kernel. */
	UNTOUCHED = 0xa5
};

static const struct crc_kernel *kernel;
static uint8_t *noise, *target; /* FENCE bytes each, between pages that fault; noise is read-only */
static uint8_t *frames;

static uint8_t *map_fenced(void)
{
	uint8_t *base =
		mmap(NULL, (size_t)3 * FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint32_t state = 1;

	if (base == MAP_FAILED || mprotect(base + FENCE, FENCE, PROT_READ | PROT_WRITE) != 0)
		abort();
	for (size_t i = 0; i < FENCE; i++) {
		state = state * 1664525 + 1013904223;
		base[FENCE + i] = state >> 24;
	}
	return base + FENCE;
}

static uint32_t reference_icrc(const uint8_t *ip, uint32_t len)
{
	static uint8_t masked[8 + MAX_FRAME];
	uint8_t *copy = memcpy(masked + 8, ip, len);
	uint8_t *udp = copy + (ip[0] >> 4 == 6 ? 40 : 20);

	memset(masked, 0xff, 8);
	if (ip[0] >> 4 == 6) {
		copy[0] |= 0x0f;
		copy[1] = copy[2] = copy[3] = copy[7] = 0xff;
	} else {
		copy[1] = copy[8] = copy[10] = copy[11] = 0xff;
	}
	udp[6] = udp[7] = udp[8 + 4] = 0xff;
	return crc32_gzip_refl(0, masked, 8 + len);
}

static void check_copy(size_t from, size_t to, size_t len)
{
	uint32_t seed = len % 3 == 0 ? 0 : (uint32_t)(len + from) * 2654435761U;
	uint32_t expected = crc32_gzip_refl(seed, noise + from, len);
	size_t low = to < ALIGNMENTS ? 0 : to - ALIGNMENTS;
	size_t high = RTE_MIN(to + len + ALIGNMENTS, (size_t)FENCE);
	uint8_t changed = 0;

	memset(target + low, UNTOUCHED, high - low);
	assert_int_equal(kernel->copy(seed, target + to, noise + from, len,
				      (struct crc_ahead){target + FENCE, target + FENCE}),
			 expected);
	assert_int_equal(memcmp(target + to, noise + from, len), 0);
	for (size_t i = low; i < to; i++)
		changed |= target[i] ^ UNTOUCHED;
	for (size_t i = to + len; i < high; i++)
		changed |= target[i] ^ UNTOUCHED;
	assert_int_equal(changed, 0);
}

static void copy_at_every_length_and_alignment(void **state __rte_unused)
{
	for (size_t len = 0; len <= MAX_FRAME; len++) {
		size_t step = len <= EVERY_ALIGNMENT_UP_TO ? 1 : 17;

		for (size_t from = len % step; from < ALIGNMENTS; from += step)
			check_copy(from, (from * 5 + len) % ALIGNMENTS, len);
		check_copy(0, FENCE - len, len);
		check_copy(FENCE - len, 0, len);
	}
	check_copy(0, 0, FENCE);
}

static uint32_t icrc_of(const uint8_t *ip, uint16_t len)
{
	uint32_t crc;

	kernel->icrc_burst(&ip, &len, &crc, 1);
	return crc;
}

static void check_icrc(uint8_t *ip, uint32_t len, bool ipv6)
{
	uint32_t expected;

	ip[0] = ipv6 ? 0x60 | (len / 4 % 16) : 0x45;
	expected = reference_icrc(ip, len);
	assert_int_equal(icrc_of(ip, len), expected);
	assert_int_equal(reference_icrc(ip, len), expected);
}

static void icrc_at_every_length_and_alignment(void **state __rte_unused)
{
	for (int ipv6 = 0; ipv6 <= 1; ipv6++) {
		for (uint32_t len = ipv6 ? 60 : 40; len <= MAX_FRAME; len += 4) {
			size_t step = len <= EVERY_ALIGNMENT_UP_TO ? 1 : 17;

			for (size_t at = len % step; at < ALIGNMENTS; at += step)
				check_icrc(frames + ICRC_PREFIX + at, len, ipv6);
			check_icrc(frames + FENCE - len, len, ipv6);
		}
	}
}

/* The frames are read-only: a kernel that masked them in place would fault. */
static void icrc_bursts_of_mixed_frames(void **state __rte_unused)
{
	const uint8_t *ip[64] = {0}, *next = noise + ICRC_PREFIX;
	uint16_t len[64] = {0};
	uint32_t crc[64 + 1];

	for (unsigned int n = 0; n <= 64; n++) {
		for (unsigned int i = 0; i < n; i++) {
			while (*next != 0x45 && *next >> 4 != 6)
				next++;
			ip[i] = next++;
			len[i] = (*ip[i] == 0x45 ? 40 : 60) +
				 ip[i][2] * (ip[i][4] % 4 == 0 ? 32 : 1) / 4 * 4;
		}
		crc[n] = UNTOUCHED;
		kernel->icrc_burst(ip, len, crc, n);
		for (unsigned int i = 0; i < n; i++)
			assert_int_equal(crc[i], reference_icrc(ip[i], len[i]));
		assert_int_equal(crc[n], UNTOUCHED);
	}
}

static atomic_bool scribbling;

/* The race is the point of the test. */
__attribute__((no_sanitize("thread"))) static void *scribble(void *arg __rte_unused)
{
	for (unsigned int i = 0; atomic_load(&scribbling); i++)
		((volatile uint8_t *)frames)[i % SCRIBBLED]++;
	return NULL;
}

static void copy_covers_what_it_stored_while_the_source_changes(void **state __rte_unused)
{
	unsigned int wrong = 0;
	pthread_t thread;

	atomic_store(&scribbling, true);
	assert_int_equal(pthread_create(&thread, NULL, scribble, NULL), 0);
	for (size_t i = 0; i < 400000; i++) {
		const size_t len = i % (i % 2 ? SCRIBBLED : 131);
		uint8_t *to = target + i % 61;
		const uint32_t crc = kernel->copy(0, to, frames, len, NOTHING_AHEAD);

		wrong += crc != crc32_gzip_refl(0, to, len);
	}
	atomic_store(&scribbling, false);
	pthread_join(thread, NULL);
	assert_int_equal(wrong, 0);
}

/* Returns whether the frame is RoCEv2. */
static bool check_captured(const uint8_t *frame)
{
	const uint8_t *ip = frame + (frame[12] == 0x81 ? 18 : 14);
	bool ipv6 = ip[-2] == 0x86 && ip[-1] == 0xdd;
	const uint8_t *udp = ip + (ipv6 ? 40 : 20), *icrc;

	if (!ipv6 && (ip[-2] != 0x08 || ip[-1] != 0))
		return false;
	if (ip[ipv6 ? 6 : 9] != 17 || (udp[2] << 8 | udp[3]) != 4791)
		return false;
	icrc = udp + (udp[4] << 8 | udp[5]) - 4;
	assert_int_equal(icrc_of(ip, icrc - ip),
			 icrc[0] | icrc[1] << 8 | icrc[2] << 16 | (uint32_t)icrc[3] << 24);
	return true;
}

static void icrc_of_frames_from_linux(void **state __rte_unused)
{
	char pattern[4096], error[PCAP_ERRBUF_SIZE];
	unsigned int checked = 0;
	glob_t found;

	assert_non_null(getenv("FERRULE_SOURCE"));
	snprintf(pattern, sizeof(pattern), "%s/test/captures/*.pcap", getenv("FERRULE_SOURCE"));
	assert_int_equal(glob(pattern, 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		pcap_t *capture = pcap_open_offline(found.gl_pathv[i], error);
		struct pcap_pkthdr *header;
		const uint8_t *frame;

		assert_non_null(capture);
		while (pcap_next_ex(capture, &header, &frame) == 1)
			checked += header->caplen == header->len && check_captured(frame);
		pcap_close(capture);
	}
	globfree(&found);
	assert_true(checked > 100);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(copy_at_every_length_and_alignment),
		cmocka_unit_test(icrc_at_every_length_and_alignment),
		cmocka_unit_test(icrc_bursts_of_mixed_frames),
		cmocka_unit_test(copy_covers_what_it_stored_while_the_source_changes),
		cmocka_unit_test(icrc_of_frames_from_linux),
	};
	static const struct CMUnitTest streaming[] = {
		cmocka_unit_test(copy_at_every_length_and_alignment),
		cmocka_unit_test(copy_covers_what_it_stored_while_the_source_changes),
	};
	/* The chosen kernel is reached as the stack reaches it, through crc.h. */
	const struct crc_kernel chosen = {
		.icrc_burst = icrc_compute_burst,
		.copy = crc_copy,
		.stream = crc_stream,
	};
	int failed = 0;

	noise = map_fenced();
	target = map_fenced();
	frames = map_fenced();
	if (mprotect(noise, FENCE, PROT_READ) != 0)
		abort();
	for (const struct crc_kernel *const *each = crc_kernels; *each != NULL; each++) {
		printf("# kernel %s%s\n", (*each)->name,
		       (*each)->usable() ? "" : ": not on this CPU");
		kernel = strcmp((*each)->name, crc_kernel_name()) == 0 ? &chosen : *each;
		if (!(*each)->usable())
			continue;
		failed += cmocka_run_group_tests_name((*each)->name, tests, NULL, NULL);
		if ((*each)->stream != (*each)->copy) {
			kernel = &(struct crc_kernel){.copy = kernel->stream};
			failed += cmocka_run_group_tests(streaming, NULL, NULL);
		}
	}
	kernel = NULL;
	return failed != 0;
}
