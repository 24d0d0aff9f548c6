/* SPDX-License-Identifier: BSD-3-Clause */
/* Registration refuses pages that a peer's request would fault on, and touches none. */

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <rdma/rdma_verbs.h>

#include "verbs_rig.h"

#define PAGE ((size_t)getpagesize())
#define LARGE ((size_t)64 << 30)
#define READ IBV_ACCESS_REMOTE_READ
#define WRITE (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)
#define THREADS 3

static char *map(size_t length, int protection, int fd, off_t offset)
{
	int flags = MAP_NORESERVE | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
	char *pages = mmap(NULL, length, protection, flags, fd, offset);

	assert_ptr_not_equal(pages, MAP_FAILED);
	return pages;
}

static int outcome(struct ibv_mr *mr)
{
	return mr != NULL ? ibv_dereg_mr(mr) : errno;
}

static int try(void *addr, size_t length, int access)
{
	return outcome((ibv_reg_mr)(rig.pd, addr, length, access));
}

TEST(every_way_to_register_needs_writable_pages_for_write_rights)
{
	struct rdma_cm_id id = {.pd = rig.pd};
	char *page = map(PAGE, PROT_READ, -1, 0);

	ok(try(page, PAGE, 0));
	ok(try(page, PAGE, READ));
	assert_int_equal(try(page, 1, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	assert_int_equal(try(page, 1, WRITE | IBV_ACCESS_ZERO_BASED), EFAULT);
	assert_int_equal(try(page, 8, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC), EFAULT);
	assert_int_equal(try(page, 1, READ | IBV_ACCESS_MW_BIND), EFAULT);
	/* It is the address that counts, not the IOVA. */
	refused((ibv_reg_mr_iova)(rig.pd, page, 1, (uintptr_t)&rig, WRITE) == NULL, EFAULT);
	refused(ibv_reg_mr_iova2(rig.pd, page, 1, (uintptr_t)&rig, WRITE) == NULL, EFAULT);
	ok(outcome(ibv_reg_mr_iova2(rig.pd, &rig, 1, (uintptr_t)page, WRITE)));
	refused(rdma_reg_msgs(&id, page, 1) == NULL, EFAULT);
	refused(rdma_reg_read(&id, page, 1) == NULL, EFAULT);
	refused(rdma_reg_write(&id, page, 1) == NULL, EFAULT);
	ok(munmap(page, PAGE));
}

TEST(one_bad_page_anywhere_spoils_a_large_range)
{
	const size_t places[] = {0, LARGE / 3 / PAGE * PAGE, LARGE - PAGE};

	for (size_t i = 0; i < sizeof(places) / sizeof(places[0]); i++) {
		char *pages = map(LARGE, PROT_READ | PROT_WRITE, -1, 0), *bad = pages + places[i];

		ok(try(pages, LARGE, WRITE));
		ok(mprotect(bad, PAGE, PROT_READ));
		ok(try(pages, LARGE, READ));
		assert_int_equal(try(pages, LARGE, WRITE), EFAULT);
		ok(mprotect(bad, PAGE, PROT_NONE));
		assert_int_equal(try(pages, LARGE, READ), EFAULT);
		ok(munmap(bad, PAGE));
		assert_int_equal(try(pages, LARGE, READ), EFAULT);

		ok(try(pages, places[i], WRITE));
		assert_int_equal(try(pages, places[i] + 1, WRITE), EFAULT);
		ok(try(bad + PAGE, LARGE - places[i] - PAGE, WRITE));
		assert_int_equal(try(bad + PAGE - 1, LARGE - places[i] - PAGE + 1, WRITE), EFAULT);
		ok(munmap(pages, LARGE));
	}
}

TEST(the_ends_of_the_address_space_are_refused)
{
	assert_int_equal(try(NULL, 1, READ), EFAULT);
	assert_int_equal(try(NULL, SIZE_MAX, READ), EFAULT);
	assert_int_equal(try((void *)(UINTPTR_MAX - 2 * PAGE), PAGE, READ), EFAULT);
	assert_int_equal(try(&rig, SIZE_MAX, READ), EINVAL);
	refused(ibv_reg_mr_iova2(rig.pd, &rig, SIZE_MAX, 0, READ) == NULL, EINVAL);
}

TEST(a_refused_reregistration_leaves_the_region_alone)
{
	char *page = map(PAGE, PROT_READ, -1, 0);
	struct ibv_mr *readable = ibv_reg_mr(rig.pd, page, PAGE, READ);

	refused(ibv_rereg_mr(rig.mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, page, PAGE, 0) ==
			IBV_REREG_MR_ERR_INPUT,
		EFAULT);
	refused(ibv_rereg_mr(readable, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, WRITE) ==
			IBV_REREG_MR_ERR_INPUT,
		EFAULT);
	ok(rig_write(rig.a, (uintptr_t)rig.data.to, rig.mr->rkey));
	rig_await(rig.send_cq, IBV_WC_SUCCESS);
	ok(rig_write(rig.a, (uintptr_t)page, readable->rkey));
	rig_await(rig.send_cq, IBV_WC_REM_ACCESS_ERR);
	ok(munmap(page, PAGE));
}

static void assert_untouched(char *pages)
{
	unsigned char resident[3];

	ok(mincore(pages, sizeof(resident) * PAGE, resident));
	ok((resident[0] | resident[1] | resident[2]) & 1);
}

TEST(no_page_is_faulted_in)
{
	char *pages = map(3 * PAGE, PROT_READ | PROT_WRITE, -1, 0);

	ok(try(pages, 3 * PAGE, WRITE));
	assert_untouched(pages);
	ok(munmap(pages, 3 * PAGE));
}

static bool can_follow_map_files(const char *start, size_t length)
{
	struct stat file;
	char link[64];

	snprintf(link, sizeof(link), "/proc/self/map_files/%zx-%zx", (size_t)start,
		 (size_t)start + length);
	return stat(link, &file) == 0;
}

TEST(a_file_ends_with_its_last_page)
{
	char name[] = "/tmp/ferrule pages XXXXXX";
	int fd = mkstemp(name);
	char *pages = map(3 * PAGE, PROT_READ | PROT_WRITE, fd, PAGE);

	ok(ftruncate(fd, 2 * PAGE + 1));

	int within = try(pages, 2 * PAGE, WRITE), beyond = try(pages, 2 * PAGE + 1, READ);

	ok(unlink(name));
	ok(within);
	assert_int_equal(beyond, EFAULT);
	ok(try(pages, 2 * PAGE, WRITE));
	if (can_follow_map_files(pages, 3 * PAGE))
		assert_int_equal(try(pages, 2 * PAGE + 1, READ), EFAULT);
	assert_untouched(pages);
	ok(munmap(pages, 3 * PAGE) || close(fd));
}

TEST(registration_needs_no_free_descriptor)
{
	struct rlimit limit;

	ok(getrlimit(RLIMIT_NOFILE, &limit));
	ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1, limit.rlim_max}));

	int good = try(&rig, 1, WRITE), bad = try(NULL, 1, WRITE);

	ok(setrlimit(RLIMIT_NOFILE, &limit));
	ok(good);
	assert_int_equal(bad, EFAULT);
}

/* Splits and merges its own mapping while the other threads do the same. */
static void *register_while_mappings_change(void *pages)
{
	for (int i = 0; i < 100; i++) {
		mprotect((char *)pages + PAGE, PAGE, i % 2 ? PROT_READ : PROT_READ | PROT_WRITE);
		if (try(pages, 3 * PAGE, WRITE) != (i % 2 ? EFAULT : 0))
			return pages;
	}
	return NULL;
}

TEST(threads_register_together)
{
	char *pages = map(3 * PAGE * THREADS, PROT_READ | PROT_WRITE, -1, 0);
	pthread_t threads[THREADS];
	void *failed[THREADS];

	for (int i = 0; i < THREADS; i++)
		ok(pthread_create(&threads[i], NULL, register_while_mappings_change,
				  pages + 3 * PAGE * i));
	for (int i = 0; i < THREADS; i++)
		ok(pthread_join(threads[i], &failed[i]));
	for (int i = 0; i < THREADS; i++)
		assert_null(failed[i]);
	ok(munmap(pages, 3 * PAGE * THREADS));
}

/* Before Linux 6.11, /proc/PID/maps has no ioctl. */
static int act_as_an_older_kernel(void **state __attribute__((unused)))
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOTTY),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {sizeof(filter) / sizeof(filter[0]), filter};

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, rig_open, rig_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(every_way_to_register_needs_writable_pages_for_write_rights),
		CASE(one_bad_page_anywhere_spoils_a_large_range),
		CASE(the_ends_of_the_address_space_are_refused),
		CASE(a_refused_reregistration_leaves_the_region_alone),
		CASE(no_page_is_faulted_in),
		CASE(a_file_ends_with_its_last_page),
		CASE(registration_needs_no_free_descriptor),
		CASE(threads_register_together),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	return failed + cmocka_run_group_tests(tests, act_as_an_older_kernel, NULL);
}
