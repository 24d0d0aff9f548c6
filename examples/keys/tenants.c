/* SPDX-License-Identifier: BSD-3-Clause */
/* One WQ takes the messages of tenants in separate PDs, who cannot reach each other's memory. */
#include "loopback.h"

enum {
	TENANTS = 2
};

static char inboxes[TENANTS][32], secrets[TENANTS][8];

int main(int argc, char **argv)
{
	struct connection conns[TENANTS];
	uint32_t rkeys[TENANTS];
	struct fer_wq_opts opts;
	struct fer_wq *wq;

	open_loopback(argc, argv);

	/* Receives are checked against the WQ's PD, to which no tenant belongs. */
	struct fer_pd *shared = create_pd(0);
	const uint32_t lkey =
		register_memory(shared, inboxes, sizeof(inboxes), FER_ACCESS_LOCAL_WRITE);

	fer_wq_opts_init(&opts, sizeof(opts));
	opts.cq = cq;
	CHECK(fer_wq_create(shared, &opts, &wq));
	for (int i = 0; i < TENANTS; i++) {
		const struct fer_sge into = {(uintptr_t)inboxes[i], sizeof(inboxes[i]) - 1, lkey};
		struct fer_pd *pd = create_pd(0);

		CHECK(fer_wq_post(wq, &(struct fer_recv_wr){.id = i, .sge = &into, .num_sge = 1},
				  1));
		rkeys[i] = register_memory(pd, secrets[i], sizeof(secrets[i]),
					   FER_ACCESS_LOCAL_WRITE | FER_ACCESS_REMOTE_WRITE);
		conns[i] = connect_pds(create_pd(0), pd, wq);
	}

	const struct fer_sge hello = {(uintptr_t) "hello", 5, 0};
	struct fer_send_wr wr = {
		.op = FER_OP_SEND, .flags = FER_SEND_INLINE, .sge = &hello, .num_sge = 1};

	for (int i = 0; i < TENANTS; i++) {
		post(conns[i].client, wr);

		const struct fer_wc wc = await(FER_STATUS_SUCCESS);

		printf("tenant %d says %s\n", wc.qpn == fer_qp_number(conns[1].server),
		       inboxes[wc.id]);
	}

	/* An rkey is checked against the QP's PD, so a leaked one is of no use to a neighbour. */
	wr.op = FER_OP_WRITE;
	wr.remote = (struct fer_remote){.addr = (uintptr_t)secrets[1], .rkey = rkeys[1]};
	post(conns[0].client, wr);
	await(FER_STATUS_REMOTE_ACCESS_ERROR);
	print_why(conns[0].server);
	return 0;
}
