/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * No call's work may grow with the number of other objects, or set-up and teardown are quadratic.
 * Each test compares the least CPU time that a call takes alone and in a crowd. A walk of the crowd
 * costs twenty times the call or more, and load does not raise the least of many.
 */

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <time.h>

#include "rdmacm_rig.h"

#define CROWD 20000
#define SAMPLES 100
#define MOST_GROWTH 8
#define PORT 7000
#define PAGE ((size_t)getpagesize())
#define LARGE ((size_t)64 << 30)

static uint64_t cpu_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static uint64_t least_cost(void (*call)(void))
{
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < SAMPLES; i++) {
		uint64_t start = cpu_time();

		call();

		uint64_t cost = cpu_time() - start;

		least = cost < least ? cost : least;
	}
	return least;
}

static void assert_no_growth(void (*call)(void), void (*add_to_crowd)(void))
{
	uint64_t alone = least_cost(call);

	for (int i = 0; i < CROWD; i++)
		add_to_crowd();
	assert_in_range(least_cost(call), 0, MOST_GROWTH * alone);
}

static struct rdma_cm_id *ids[CROWD + 2];
static int id_count;

static struct rdma_cm_id *keep_id(void)
{
	return ids[id_count++] = new_id(clients);
}

static int set_up(void **state)
{
	return rig_open(state) || open_channels(state);
}

static int tear_down(void **state)
{
	while (id_count > 0)
		ok(rdma_destroy_id(ids[--id_count]));
	return close_channels(state) || rig_close(state);
}

static void add_id(void)
{
	keep_id();
}

static void open_and_close_a_channel(void)
{
	rdma_destroy_event_channel(rdma_create_event_channel());
}

TEST(destroying_a_channel_among_many_ids)
{
	assert_no_growth(open_and_close_a_channel, add_id);
}

static int reuse;

static struct rdma_cm_id *bind_id(struct rdma_cm_id *id)
{
	ok(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &reuse, sizeof(reuse)));
	ok(rdma_bind_addr(id, address(V4, reuse ? PORT : 0)));
	return id;
}

static void add_bound_id(void)
{
	bind_id(keep_id());
}

static void bind_and_destroy(void)
{
	ok(rdma_destroy_id(bind_id(new_id(clients))));
}

TEST(binding_among_many_ports)
{
	reuse = 0;
	assert_no_growth(bind_and_destroy, add_bound_id);
}

TEST(binding_a_port_that_many_share)
{
	reuse = 1;
	assert_no_growth(bind_and_destroy, add_bound_id);
}

static struct ibv_pd *crowded_pd;

static void add_region(void)
{
	assert_non_null(ibv_reg_mr(crowded_pd, &rig, 1, 0));
}

static void connect_with_an_unknown_qp(void)
{
	refused(rdma_connect(ids[0], &(struct rdma_conn_param){.qp_num = 1}) == -1, EINVAL);
}

TEST(looking_for_a_qp_by_number_among_many_objects)
{
	struct rdma_cm_id *id = keep_id();

	ok(rdma_resolve_addr(id, NULL, address(V4, PORT), 1000));
	ok(rdma_resolve_route(id, 1000));
	crowded_pd = id->pd;
	assert_no_growth(connect_with_an_unknown_qp, add_region);
}

static void grow_and_shrink_a_cq(void)
{
	ok(ibv_resize_cq(rig.send_cq, 2 * DEPTH) || ibv_resize_cq(rig.send_cq, DEPTH));
}

TEST(shrinking_a_cq_among_many_objects)
{
	crowded_pd = rig.pd;
	assert_no_growth(grow_and_shrink_a_cq, add_region);
}

static struct ibv_qp *drained;
static struct ibv_ah_attr path;

static void add_retired_handle(void)
{
	struct ibv_ah *ah = ibv_create_ah(rig.pd, &path);

	ok(rig_post(drained, (struct ibv_send_wr){.opcode = IBV_WR_SEND, .wr.ud = {ah, 1, QKEY}},
		    rig_sge(rig.data.from, 8)));
	ok(ibv_destroy_ah(ah));
}

static void create_and_destroy_a_handle(void)
{
	ok(ibv_destroy_ah(ibv_create_ah(rig.pd, &path)));
}

/* Closing the rig then shows that they are all freed in the end. */
TEST(destroying_a_handle_among_many_that_sends_still_name)
{
	struct ibv_qp_init_attr attr = rig_qp_attr(IBV_QPT_UD);

	attr.cap.max_send_wr = CROWD;
	drained = ibv_create_qp(rig.pd, &attr);
	path = rig_path();
	rig_connect(drained, rig_qp(IBV_QPT_UD, NULL));
	ok(rig_move(drained, IBV_QPS_SQD));
	assert_no_growth(create_and_destroy_a_handle, add_retired_handle);
}

static char *region, *next_page;
static size_t region_length;

static void register_and_deregister(void)
{
	ok(ibv_dereg_mr(ibv_reg_mr(rig.pd, region, region_length, ALL_ACCESS)));
}

/* Every other page is read-only, which makes each a mapping. The region grows meanwhile. */
static void add_mapping(void)
{
	if ((uintptr_t)next_page / PAGE % 2 == 0)
		ok(mprotect(next_page, PAGE, PROT_READ));
	next_page += PAGE;
	region_length = LARGE;
}

TEST(registering_much_among_many_mappings)
{
	const size_t length = CROWD * PAGE + LARGE + CROWD * PAGE;
	char *pages = mmap(NULL, length, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	struct utsname kernel;

	assert_ptr_not_equal(pages, MAP_FAILED);
	ok(uname(&kernel));
	region = pages + CROWD * PAGE;
	region_length = PAGE;
	/* An older kernel has to list the mappings below the region. */
	next_page = strverscmp(kernel.release, "6.11") >= 0 ? pages : region + LARGE;
	assert_no_growth(register_and_deregister, add_mapping);
	ok(munmap(pages, length));
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(destroying_a_channel_among_many_ids),
		CASE(binding_among_many_ports),
		CASE(binding_a_port_that_many_share),
		CASE(looking_for_a_qp_by_number_among_many_objects),
		CASE(shrinking_a_cq_among_many_objects),
		CASE(destroying_a_handle_among_many_that_sends_still_name),
		CASE(registering_much_among_many_mappings),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
