/* SPDX-License-Identifier: BSD-3-Clause */
/* Signature keys for a test's buffers, and what a program would do with ISA-L in their place. */
#include "protect.h"

#include <endian.h>
#include <err.h>
#include <inttypes.h>
#include <string.h>

#include <isa-l/crc.h>
#include <rte_malloc.h>

enum {
	APP_TAG = 0x4672,
	TRIALS = 64,
	TRIAL_BLOCKS = 16,
};

static bool fused_is_faster;

/* A listener's keys must be mapped before its QPs connect, so one that talks to itself does it. */
static int run_alone(struct side *side, const struct fer_send_wr *wr)
{
	struct fer_connect_opts connect;
	struct fer_qp_opts opts;
	struct fer_qp *qp = NULL;
	struct fer_wc wc = {0};
	struct fer_cq *cq;
	int count = -1;

	if (fer_cq_create(side->engine, NULL, &cq) != 0)
		return cannot("create a CQ");
	fer_qp_opts_init(&opts, sizeof(opts));
	opts.send_cq = cq;
	fer_connect_opts_init(&connect, sizeof(connect));
	connect.path.peer = side->node->ip;
	connect.transport.recovery = FER_RECOVERY_STANDARD;
	if (fer_qp_create(side->pd, &opts, &qp) == 0) {
		connect.qpn = fer_qp_number(qp);
		if (fer_qp_connect(qp, &connect) == 0 && fer_post_send(qp, wr, 1) == 1)
			while ((count = fer_cq_poll(cq, &wc, 1)) == 0)
				fer_engine_poll(side->engine);
	}
	if (count != 1)
		cannot("map a signature key");
	else if (wc.status != FER_STATUS_SUCCESS)
		warnx("mapping a signature key ended with %s", fer_status_name(wc.status));
	if (qp != NULL)
		fer_qp_destroy(qp);
	fer_cq_destroy(cq);
	return count == 1 && wc.status == FER_STATUS_SUCCESS ? 0 : -1;
}

static int map_key(struct side *side, struct buffer *buffer, uint32_t access)
{
	const struct fer_signature signature = {
		.data = &(struct iovec){buffer->bytes, plan_span(&side->plan)},
		.data_count = 1,
		.block_size = plan_block(&side->plan),
		.wire = {.guard = side->plan.guard,
			 .type = 1,
			 .app_tag = APP_TAG,
			 .app_tag_mask = UINT16_MAX},
	};

	if (fer_mr_create_signature(side->pd, 1, &buffer->mr) != 0)
		return cannot("create a signature key");
	buffer->addr = 0;
	buffer->lkey = fer_mr_lkey(buffer->mr);
	return run_alone(side,
			 &(struct fer_send_wr){.op = FER_OP_SIG_REG,
					       .flags = FER_SEND_SIGNALED,
					       .sig_reg = {&signature, 0, buffer->lkey,
							   access & ~FER_ACCESS_REMOTE_ATOMIC}});
}

static uint16_t copy_with_crc16(uint8_t *to, uint8_t *from, uint32_t size, bool fused)
{
	return fused ? crc16_t10dif_copy(0, to, from, size)
		     : crc16_t10dif(0, memcpy(to, from, size), size);
}

/* Which of ISA-L's two ways wins depends on the CPU, and the comparison is with the winner. */
static void choose_crc16(uint8_t *to, uint8_t *from, uint32_t size)
{
	uint64_t least[2] = {UINT64_MAX, UINT64_MAX};

	for (int trial = 0; trial < TRIALS; trial++) {
		const uint64_t start = rte_rdtsc();

		for (int i = 0; i < TRIAL_BLOCKS; i++)
			copy_with_crc16(to, from, size, trial % 2);
		least[trial % 2] = RTE_MIN(least[trial % 2], rte_rdtsc() - start);
	}
	fused_is_faster = least[true] < least[false];
}

int protect_buffer(struct side *side, struct buffer *buffer, uint32_t access)
{
	if (!side->plan.by_hand)
		return map_key(side, buffer, access);
	buffer->staging =
		rte_malloc_socket(NULL, side->span, 4096, fer_engine_numa_node(side->engine));
	if (buffer->staging == NULL) {
		warnx("DPDK has no room for a staging buffer; give it more memory");
		return -1;
	}
	if (fer_mr_register(side->pd, buffer->staging, side->span, access, &buffer->mr) != 0)
		return cannot("register a buffer");
	choose_crc16(buffer->staging, buffer->bytes, plan_block(&side->plan));
	buffer->addr = (uintptr_t)buffer->staging;
	buffer->lkey = fer_mr_lkey(buffer->mr);
	return 0;
}

/* Copies a block, and makes its tuple. */
static void copy_block(const struct plan *plan, uint64_t number, uint8_t *to, uint8_t *from,
		       uint64_t tuple[2])
{
	const uint32_t size = plan_block(plan);

	if (plan->guard == FER_GUARD_CRC16) {
		tuple[0] =
			htobe64((uint64_t)copy_with_crc16(to, from, size, fused_is_faster) << 48 |
				(uint64_t)APP_TAG << 32 | number);
	} else {
		memcpy(to, from, size);
		tuple[0] = htobe64((uint64_t)~crc32_iscsi(to, (int)size, UINT32_MAX) << 32 |
				   (uint64_t)APP_TAG << 16);
		tuple[1] = htobe64(number);
	}
}

void protect_stage(const struct side *side, uint64_t offset, uint64_t length)
{
	const uint64_t size = plan_block(&side->plan), extra = fer_tuple_size(side->plan.guard);
	uint64_t tuple[2];

	for (uint64_t at = offset, n = at / (size + extra); at < offset + length;
	     at += size + extra, n++) {
		copy_block(&side->plan, n, side->source.staging + at, side->source.bytes + n * size,
			   tuple);
		memcpy(side->source.staging + at + size, tuple, extra);
	}
}

int protect_unstage(const struct side *side, uint64_t offset, uint64_t length)
{
	const uint64_t size = plan_block(&side->plan), extra = fer_tuple_size(side->plan.guard);
	uint64_t tuple[2];

	for (uint64_t at = offset, n = at / (size + extra); at < offset + length;
	     at += size + extra, n++) {
		copy_block(&side->plan, n, side->sink.bytes + n * size, side->sink.staging + at,
			   tuple);
		if (memcmp(side->sink.staging + at + size, tuple, extra) != 0) {
			warnx("block %" PRIu64 " does not match its tuple", n);
			return -1;
		}
	}
	return 0;
}
