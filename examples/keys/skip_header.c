/* SPDX-License-Identifier: BSD-3-Clause */
/* The dump-and-fill key drops a header on arrival, and pads a message with zeros as it leaves. */
#include "loopback.h"

#define HEADER "sixteen byte hdr"

int main(int argc, char **argv)
{
	char message[] = HEADER "only the body", body[32];
	struct fer_dev_info info;

	open_loopback(argc, argv);
	CHECK(fer_dev_query(dev, &info, sizeof(info)));

	struct fer_pd *pd = create_pd(0);
	const struct connection conn = connect_pds(pd, pd, NULL);
	const struct fer_sge from[] = {
		{(uintptr_t)message, strlen(message),
		 register_memory(pd, message, sizeof(message), 0)},
		{0, 3, info.dump_fill_lkey}, /* Zeros, which end the string. */
	};
	const struct fer_sge into[] = {
		{0, strlen(HEADER), info.dump_fill_lkey}, /* Written nowhere. */
		{(uintptr_t)body, sizeof(body),
		 register_memory(pd, body, sizeof(body), FER_ACCESS_LOCAL_WRITE)},
	};

	memset(body, '?', sizeof(body));
	CHECK(fer_post_recv(conn.server, &(struct fer_recv_wr){.sge = into, .num_sge = 2}, 1));
	post(conn.client, (struct fer_send_wr){.op = FER_OP_SEND, .sge = from, .num_sge = 2});

	const struct fer_wc wc = await(FER_STATUS_SUCCESS);

	printf("of %u bytes, kept: %.32s\n", wc.length, body);
	return 0;
}
