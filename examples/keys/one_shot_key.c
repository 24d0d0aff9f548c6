/* SPDX-License-Identifier: BSD-3-Clause */
/* A key per I/O, as in NVMe-oF: the client maps its buffer, and the server's reply ends the key. */
#include <stdalign.h>

#include "loopback.h"

static alignas(4096) char pages[3][4096];

static void server_write(struct fer_qp *qp, uint32_t rkey, const char *text)
{
	const struct fer_sge data = {(uintptr_t)text, strlen(text), 0};

	post(qp, (struct fer_send_wr){.op = FER_OP_WRITE,
				      .flags = FER_SEND_INLINE,
				      .sge = &data,
				      .num_sge = 1,
				      .remote = {.addr = 0, .rkey = rkey}});
}

int main(int argc, char **argv)
{
	open_loopback(argc, argv);

	struct fer_pd *pd = create_pd(0);
	const struct connection conn = connect_pds(pd, create_pd(0), NULL);
	struct fer_mr *mr;

	CHECK(fer_mr_create_fast(pd, 1, sizeof(pages[0]), &mr));

	uint32_t key = fer_mr_rkey(mr);

	for (int io = 0; io < 3; io++) {
		void *const list[] = {pages[io]};

		/* A new tag, so that the last I/O's key cannot reach this one's buffer. */
		key = fer_key_with_tag(key, (uint8_t)(key + 1));
		CHECK(fer_post_recv(conn.client, &(struct fer_recv_wr){.id = io}, 1));
		post(conn.client,
		     (struct fer_send_wr){.op = FER_OP_FAST_REG,
					  .flags = FER_SEND_SIGNALED,
					  .fast_reg = {.pages = list,
						       .num_pages = 1,
						       .length = sizeof(pages[0]),
						       .key = key,
						       .access = FER_ACCESS_LOCAL_WRITE |
								 FER_ACCESS_REMOTE_WRITE}});
		await(FER_STATUS_SUCCESS);

		/* A real server would learn the key from the client's command. */
		server_write(conn.server, key, "a block");
		post(conn.server,
		     (struct fer_send_wr){.op = FER_OP_SEND_INV, .invalidate_key = key});

		const struct fer_wc reply = await(FER_STATUS_SUCCESS);

		printf("I/O %d read %s, and key 0x%08x has ended\n", io, pages[io],
		       reply.invalidated_key);
	}

	server_write(conn.server, key, "too late");
	await(FER_STATUS_REMOTE_ACCESS_ERROR);
	print_why(conn.client);
	return 0;
}
