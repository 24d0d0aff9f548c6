/* SPDX-License-Identifier: BSD-3-Clause */
/* A server sends blocks from its disk, checked and stripped. A bad one stops its reply too. */
#include <inttypes.h>

#include "loopback.h"

enum {
	BLOCK = 512,
	BLOCKS = 4
};

static char disk[BLOCKS][BLOCK + 8], buffer[BLOCKS][BLOCK] = {"a block"};

int main(int argc, char **argv)
{
	open_loopback(argc, argv);

	struct fer_pd *pd = create_pd(0), *client = create_pd(0);
	const struct connection conn = connect_pds(client, pd, NULL);
	const uint32_t rights =
		FER_ACCESS_LOCAL_WRITE | FER_ACCESS_REMOTE_READ | FER_ACCESS_REMOTE_WRITE;
	/* Memory has tuples and the wire has none, so writing the key inserts, and reading strips.
	 */
	const struct fer_signature signature = {
		.data = &(struct iovec){disk, sizeof(disk)},
		.data_count = 1,
		.block_size = BLOCK,
		.memory = {.guard = FER_GUARD_CRC16, .type = 1, .ref_tag = 1000},
	};
	struct fer_mr *mr;

	CHECK(fer_mr_create_signature(pd, 1, &mr));

	const struct fer_sge blocks = {0, sizeof(buffer), fer_mr_lkey(mr)};
	struct fer_send_wr transfer = {
		.op = FER_OP_READ,
		.flags = FER_SEND_SIGNALED,
		.sge = &blocks,
		.num_sge = 1,
		.remote = {(uintptr_t)buffer,
			   register_memory(client, buffer, sizeof(buffer), rights)},
	};

	post(conn.server,
	     (struct fer_send_wr){.op = FER_OP_SIG_REG,
				  .sig_reg = {&signature, 0, blocks.lkey, FER_ACCESS_LOCAL_WRITE}});
	post(conn.server, transfer);
	await(FER_STATUS_SUCCESS);

	disk[2][7] ^= 1;
	transfer.op = FER_OP_WRITE;
	CHECK(fer_post_recv(conn.client, &(struct fer_recv_wr){0}, 1));
	post(conn.server, transfer);
	post(conn.server, (struct fer_send_wr){.op = FER_OP_SEND_IMM, .imm = 0}); /* Success. */

	const struct fer_wc bad = await(FER_STATUS_BAD_GUARD);

	printf("block %u has guard 0x%04" PRIx64 ", and its data 0x%04" PRIx64 "\n",
	       bad.bad_offset / BLOCK, bad.actual, bad.expected);
	await(FER_STATUS_CANCELLED);
	post(conn.server,
	     (struct fer_send_wr){.op = FER_OP_SEND_IMM, .imm = 0x282, .flags = FER_SEND_RESUME});
	printf("the client gets status 0x%x\n", await(FER_STATUS_SUCCESS).imm);
	return 0;
}
