/* SPDX-License-Identifier: BSD-3-Clause */
/* With lkey 0, a privileged PD sends from and receives into DPDK memory that nobody registered. */
#include <rte_malloc.h>

#include "loopback.h"

int main(int argc, char **argv)
{
	open_loopback(argc, argv);

	struct fer_pd *pd = create_pd(FER_PD_PRIVILEGED);
	const struct connection conn = connect_pds(pd, pd, NULL);
	const uint32_t lkey = fer_pd_local_dma_lkey(pd); /* 0, unless the mode is per-PD. */
	char *message = rte_malloc(NULL, 64, 0), *inbox = rte_zmalloc(NULL, 64, 0);

	if (!message || !inbox)
		errx(1, "no DPDK memory");

	const int length = sprintf(message, "no region was registered");
	struct fer_sge from = {(uintptr_t)message, length, lkey};
	const struct fer_sge into = {(uintptr_t)inbox, 64, lkey};
	const struct fer_send_wr send = {.op = FER_OP_SEND, .sge = &from, .num_sge = 1};

	CHECK(fer_post_recv(conn.server, &(struct fer_recv_wr){.sge = &into, .num_sge = 1}, 1));
	post(conn.client, send);
	await(FER_STATUS_SUCCESS);
	printf("received: %s\n", inbox);

	/* Any address outside DPDK's memory is an error, never a fault. */
	from.addr = 0x1000;
	post(conn.client, send);
	await(FER_STATUS_LOCAL_PROTECTION_ERROR);
	print_why(conn.client);
	return 0;
}
