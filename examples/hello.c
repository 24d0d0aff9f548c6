/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two QPs, one WRITE. Its arguments are the EAL's; with no NIC and no hugepages:
 *
 *   hello --no-huge -m 128 --no-pci --no-shconf
 */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include <ferrule/ferrule.h>
#include <rte_eal.h>

static int check(int result)
{
	if (result < 0)
		errx(1, "%s", fer_last_error());
	return result;
}

static void connect_qp(struct fer_qp *qp, struct fer_qp *peer, struct fer_ip peer_ip)
{
	struct fer_connect_opts opts;

	fer_connect_opts_init(&opts, sizeof(opts));
	opts.path.peer = peer_ip;
	opts.qpn = fer_qp_number(peer);
	opts.rq_psn = fer_qp_first_psn(peer);
	check(fer_qp_connect(qp, &opts));
}

int main(int argc, char **argv)
{
	char message[] = "Hello, RDMA!", mailbox[sizeof(message)] = "";
	struct fer_link *link;
	struct fer_dev *dev;
	struct fer_address address;
	struct fer_pd *pd;
	struct fer_mr *from, *to;
	struct fer_qp_opts opts;
	struct fer_qp *sender, *receiver;
	struct fer_wc wc;

	if (rte_eal_init(argc, argv) < 0)
		errx(1, "cannot start DPDK; try --no-huge -m 128 --no-pci --no-shconf");
	check(fer_link_open_loopback(&link)); /* for a NIC: fer_link_open_port() */
	check(fer_dev_open(link, NULL, &dev));
	check(fer_address_parse("192.0.2.1/24", &address));
	check(fer_dev_add_address(dev, &address));
	struct fer_engine *engine = fer_dev_engine(dev, 0);

	/* Any memory can be registered, the stack included. */
	check(fer_pd_create(dev, 0, &pd));
	check(fer_mr_register(pd, message, sizeof(message), 0, &from));
	check(fer_mr_register(pd, mailbox, sizeof(mailbox),
			      FER_ACCESS_LOCAL_WRITE | FER_ACCESS_REMOTE_WRITE, &to));

	fer_qp_opts_init(&opts, sizeof(opts));
	check(fer_cq_create(engine, NULL, &opts.send_cq));
	check(fer_qp_create(pd, &opts, &sender));
	check(fer_qp_create(pd, &opts, &receiver));
	connect_qp(sender, receiver, address.ip);
	connect_qp(receiver, sender, address.ip);

	struct fer_sge sge = {(uintptr_t)message, sizeof(message), fer_mr_lkey(from)};
	struct fer_send_wr write = {
		.op = FER_OP_WRITE,
		.flags = FER_SEND_SIGNALED,
		.sge = &sge,
		.num_sge = 1,
		.remote = {.addr = (uintptr_t)mailbox, .rkey = fer_mr_rkey(to)},
	};

	check(fer_post_send(sender, &write, 1));
	while (check(fer_cq_poll(opts.send_cq, &wc, 1)) == 0)
		fer_engine_poll(engine); /* nothing moves unless the engine is polled */
	printf("%s: the mailbox holds \"%s\"\n", fer_status_name(wc.status), mailbox);

	check(fer_qp_destroy(sender));
	check(fer_qp_destroy(receiver));
	check(fer_cq_destroy(opts.send_cq));
	check(fer_mr_deregister(from));
	check(fer_mr_deregister(to));
	check(fer_pd_destroy(pd));
	check(fer_dev_close(dev));
	rte_eal_cleanup();
	return strcmp(mailbox, message) != 0;
}
