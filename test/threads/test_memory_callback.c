/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A program may register and deregister from DPDK's memory callback, as SPDK does. That used to
 * deadlock: keys came from DPDK's allocator, under locks that were held across calls to it.
 *
 * Without hugepages DPDK's heap is fixed and raises no events. The wrappers here then raise one for
 * each of the stack's allocations, with a lock held as DPDK's would be.
 */
#include <stdlib.h>
#include <unistd.h>

#include <rte_malloc.h>

#include "crew.h"
#include "support/eal.h"

enum {
	FIRST_HEAP = 64 << 20, /* DPDK never gives this back. */
	REGIONS = 5000,	       /* Enough for new slabs, and a table that outgrows them. */
	BIG_CQ = 1 << 16,
	SMALL_CQ = 256,
	MAX_CQS = 8192,
	PAGE = 4096
};

static bool real_events;
static pthread_mutex_t heap_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool in_callback;
static _Atomic unsigned int allocations;

static struct fer_dev *dev;
static struct fer_pd *pd;
static void (*reaction)(void);
static unsigned int events[RTE_MEM_EVENT_FREE + 1];

static void on_memory(enum rte_mem_event event, __rte_unused const void *addr,
		      __rte_unused size_t length, __rte_unused void *arg)
{
	if (!reaction)
		return;
	in_callback = true;
	events[event]++;
	reaction();
	in_callback = false;
}

static void enter_allocator(enum rte_mem_event event)
{
	if (in_callback)
		fail_msg("%s", "DPDK's allocator was called from its own callback");
	allocations += event == RTE_MEM_EVENT_ALLOC;
	if (real_events)
		return;
	pthread_mutex_lock(&heap_lock);
	on_memory(event, NULL, 0, NULL);
	pthread_mutex_unlock(&heap_lock);
}

void *__real_rte_malloc_socket(const char *type, size_t size, unsigned int align, int socket);
void *__wrap_rte_malloc_socket(const char *type, size_t size, unsigned int align, int socket);
void __real_rte_free(void *block);
void __wrap_rte_free(void *block);

void *__wrap_rte_malloc_socket(const char *type, size_t size, unsigned int align, int socket)
{
	enter_allocator(RTE_MEM_EVENT_ALLOC);
	return __real_rte_malloc_socket(type, size, align, socket);
}

void __wrap_rte_free(void *block)
{
	enter_allocator(RTE_MEM_EVENT_FREE);
	__real_rte_free(block);
}

/* Every call that the manual allows there. */
static void use_keys(void)
{
	static _Alignas(PAGE) uint8_t page[PAGE];
	static struct fer_mr *regions[REGIONS];
	struct fer_mr *fast, *dma;
	struct fer_mw *window;

	EACH(region, regions)
		OK(fer_mr_register(pd, page, PAGE, RIGHTS, region));
	OK(fer_mr_reregister(regions[0], pd, page, 1, 0, 0));
	OK(fer_mr_create_fast(pd, 1 << 16, PAGE, &fast));
	OK(fer_mr_create_dma(pd, 0, &dma));
	OK(fer_mw_create(pd, FER_MW_TYPE_1, &window));
	assert_int_not_equal(fer_mw_next_rkey(window), fer_mw_rkey(window));
	OK(fer_dma_memory_add(page, PAGE));
	OK(fer_dma_memory_remove(page, PAGE));
	OK(fer_mw_destroy(window));
	OK(fer_mr_try_deregister(dma));
	OK(fer_mr_deregister(fast));
	EACH(region, regions)
		OK(fer_mr_deregister(*region));
}

static struct fer_cq *create_cq(uint32_t depth)
{
	struct fer_cq_opts opts;
	struct fer_cq *cq;

	fer_cq_opts_init(&opts, sizeof(opts));
	opts.depth = depth;
	OK(fer_cq_create(fer_dev_engine(dev, 0), &opts, &cq));
	return cq;
}

static void grow_and_shrink_with_cqs_of(uint32_t depth)
{
	static struct fer_cq *cqs[MAX_CQS];
	unsigned int count = 0;

	reaction = use_keys;
	memset(events, 0, sizeof(events));
	/* The last slab stays, so it takes more than one growth to see a free. */
	while (events[RTE_MEM_EVENT_ALLOC] < 3) {
		assert_in_range(count, 0, MAX_CQS - 1);
		cqs[count++] = create_cq(depth);
	}
	for (unsigned int i = count; i--;)
		OK(fer_cq_destroy(cqs[i]));
	assert_int_not_equal(events[RTE_MEM_EVENT_FREE], 0);
}

static void keys_come_and_go_while_a_large_queue_moves_the_heap(__rte_unused void **state)
{
	grow_and_shrink_with_cqs_of(BIG_CQ);
}

/* These come from slabs, so the slabs' lock is held too. */
static void keys_come_and_go_while_small_queues_move_the_heap(__rte_unused void **state)
{
	grow_and_shrink_with_cqs_of(SMALL_CQ);
}

static pthread_t creator;

static void *create_big_cq(__rte_unused void *arg)
{
	return create_cq(BIG_CQ);
}

static void use_keys_while_a_control_call_awaits_the_allocator(void)
{
	const unsigned int before = allocations;

	reaction = NULL;
	assert_int_equal(pthread_create(&creator, NULL, create_big_cq, NULL), 0);
	while (allocations == before)
		usleep(100);
	use_keys();
}

static void keys_come_and_go_while_another_thread_awaits_the_allocator(__rte_unused void **state)
{
	void *cq;

	reaction = use_keys_while_a_control_call_awaits_the_allocator;

	void *block = rte_malloc_socket(NULL, real_events ? FIRST_HEAP : 1, 0, SOCKET_ID_ANY);

	assert_non_null(block);
	assert_null(reaction);
	pthread_join(creator, &cq);
	OK(fer_cq_destroy(cq));
	rte_free(block);
}

static int open_device(__rte_unused void **state)
{
	cable_create(cable, 1, 1);
	OK(fer_dev_open(&cable[0].link, NULL, &dev));
	OK(fer_pd_create(dev, FER_PD_PRIVILEGED, &pd));
	return 0;
}

static int close_device(__rte_unused void **state)
{
	reaction = NULL;
	OK(fer_pd_destroy(pd));
	OK(fer_dev_close(dev));
	return (int)cable_destroy(cable);
}

static bool heap_can_grow(void)
{
	void *block = rte_malloc(NULL, 2 * FIRST_HEAP, 0);

	rte_free(block);
	return block && rte_mem_event_callback_register("test", on_memory, NULL) == 0;
}

#define ON_A_DEVICE(test) cmocka_unit_test_setup_teardown(test, open_device, close_device)

int main(int argc, char **argv)
{
	const struct app_args args = {.argc = 1, .argv = argv};
	const struct app_eal_defaults defaults = {.memory = FIRST_HEAP, .quiet = true};
	const struct CMUnitTest tests[] = {
		ON_A_DEVICE(keys_come_and_go_while_a_large_queue_moves_the_heap),
		ON_A_DEVICE(keys_come_and_go_while_small_queues_move_the_heap),
		ON_A_DEVICE(keys_come_and_go_while_another_thread_awaits_the_allocator),
	};

	/* A jump out of the callback would leave DPDK's heap locked. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	cmocka_set_test_filter(argc > 1 ? argv[1] : NULL);
	assert_int_equal(app_eal_init(&args, &defaults), 0);
	real_events = heap_can_grow();
	if (!real_events)
		print_message("too few hugepages are free; simulating DPDK's memory events\n");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
