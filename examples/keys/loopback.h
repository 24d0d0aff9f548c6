/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the key examples share: a device that talks to itself. Their arguments are the EAL's; with
 * no NIC and no hugepages, those are --no-huge -m 128 --no-pci --no-shconf.
 */
#ifndef LOOPBACK_H
#define LOOPBACK_H

#include <err.h>
#include <stdio.h>
#include <string.h>

#include <ferrule/ferrule.h>
#include <rte_eal.h>

#define CHECK(call) ((call) < 0 ? errx(1, "%s", fer_last_error()) : (void)0)

/* These last until the program ends; hello.c shows how to close them. */
static struct fer_link *loopback;
static struct fer_dev *dev;
static struct fer_address address;
static struct fer_cq *cq; /* Takes every completion. */

struct connection {
	struct fer_qp *client, *server;
};

static inline void open_loopback(int argc, char **argv)
{
	if (rte_eal_init(argc, argv) < 0)
		errx(1, "DPDK does not start");
	CHECK(fer_address_parse("127.0.0.1/8", &address));
	CHECK(fer_link_open_loopback(&loopback));
	CHECK(fer_dev_open(loopback, NULL, &dev));
	CHECK(fer_cq_create(fer_dev_engine(dev, 0), NULL, &cq));
	CHECK(fer_dev_add_address(dev, &address));
}

static inline struct fer_pd *create_pd(uint32_t flags)
{
	struct fer_pd *pd;

	CHECK(fer_pd_create(dev, flags, &pd));
	return pd;
}

/* Returns the key of a region that lasts until the program ends. */
static inline uint32_t register_memory(struct fer_pd *pd, void *addr, size_t size, uint32_t access)
{
	struct fer_mr *mr;

	CHECK(fer_mr_register(pd, addr, size, access, &mr));
	return fer_mr_lkey(mr);
}

/* The server's QP receives from `wq`, if that is not NULL. */
static inline struct connection connect_pds(struct fer_pd *client, struct fer_pd *server,
					    struct fer_wq *wq)
{
	struct fer_qp *qps[2];
	struct fer_qp_opts opts;
	struct fer_connect_opts to;

	fer_qp_opts_init(&opts, sizeof(opts));
	opts.send_cq = cq;
	opts.signatures = 1; /* For protected_read.c. */
	CHECK(fer_qp_create(client, &opts, &qps[0]));
	opts.wq = wq;
	CHECK(fer_qp_create(server, &opts, &qps[1]));
	fer_connect_opts_init(&to, sizeof(to));
	to.path.peer = address.ip;
	for (int i = 0; i < 2; i++) {
		to.qpn = fer_qp_number(qps[!i]);
		to.rq_psn = fer_qp_first_psn(qps[!i]);
		CHECK(fer_qp_connect(qps[i], &to));
	}
	return (struct connection){qps[0], qps[1]};
}

static inline void post(struct fer_qp *qp, struct fer_send_wr wr)
{
	CHECK(fer_post_send(qp, &wr, 1));
}

/* Runs the engine until something completes, which must be with that status. */
static inline struct fer_wc await(enum fer_status status)
{
	struct fer_wc wc;
	int count;

	while ((count = fer_cq_poll(cq, &wc, 1)) == 0)
		fer_engine_poll(fer_dev_engine(dev, 0));
	CHECK(count);
	if (wc.status != status)
		errx(1, "a %s ended with %s", fer_op_name(wc.op), fer_status_name(wc.status));
	return wc;
}

static inline void print_why(struct fer_qp *qp)
{
	struct fer_qp_failure why;

	CHECK(fer_qp_why(qp, &why, sizeof(why)));
	puts(why.text);
}

#endif
