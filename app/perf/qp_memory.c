/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * qp-memory: what an idle, connected RC QP costs by the allocators' own books, with its share of
 * the device's tables. It is measured with no receive or READ ring and a send ring of one entry,
 * and again with the default rings.
 */
#include <malloc.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_malloc.h>

#include "result.h"
#include "rig.h"
#include "workload.h"

static double allocated_bytes(void)
{
	struct mallinfo2 libc = mallinfo2();
	size_t bytes = libc.uordblks + libc.hblkhd;

	for (unsigned int i = 0; i < rte_socket_count(); i++) {
		struct rte_malloc_socket_stats stats;

		if (rte_malloc_get_socket_stats(rte_socket_id_by_idx(i), &stats) == 0)
			bytes += stats.heap_allocsz_bytes;
	}
	return (double)bytes;
}

static int create_connected(struct node *node, struct fer_pd *pd, const struct fer_qp_opts *opts,
			    struct fer_qp **qp)
{
	struct fer_connect_opts connect;

	if (fer_qp_create(pd, opts, qp) != 0)
		return cannot("create a QP");
	fer_connect_opts_init(&connect, sizeof(connect));
	connect.path.peer = node->ip;
	if (opts->rq_depth == 0)
		connect.transport.reads_in = 0;
	connect.qpn = fer_qp_number(*qp);
	connect.rq_psn = fer_qp_first_psn(*qp);
	return fer_qp_connect(*qp, &connect) != 0 ? cannot("connect a QP") : 0;
}

/* Bytes for each of `count` QPs on a fresh device, or -1. */
static double measure(struct node *node, size_t count, bool rings)
{
	struct fer_qp **qps = allocate(count, sizeof(struct fer_qp *));
	struct fer_pd *pd = NULL;
	struct fer_qp_opts opts;
	double bytes = -1;

	fer_qp_opts_init(&opts, sizeof(opts));
	if (!rings) {
		opts.sq_depth = opts.max_send_sge = 1;
		opts.rq_depth = opts.max_inline = 0;
	}
	if (fer_pd_create(node->dev, 0, &pd) != 0 ||
	    fer_cq_create(node->engine, NULL, &opts.send_cq) != 0) {
		cannot("create a PD and a CQ");
	} else {
		double before = allocated_bytes();
		size_t made = 0;

		while (made < count && create_connected(node, pd, &opts, &qps[made]) == 0)
			made++;
		if (made == count)
			bytes = (allocated_bytes() - before) / (double)count;
		for (size_t i = 0; i < count && qps[i] != NULL; i++)
			fer_qp_destroy(qps[i]);
		fer_cq_destroy(opts.send_cq);
	}
	if (pd != NULL)
		fer_pd_destroy(pd);
	free(qps);
	return bytes;
}

static int measure_both(struct rig *rig)
{
	const struct options *options = rig->options;
	struct figures figures = {.hugepages = rte_eal_has_hugepages()};
	double bytes[2];
	json_t *result;

	for (unsigned int i = 0; i < 2; i++) {
		if (rig_add_loopback(rig) != 0)
			return APP_EXIT_FAILURE;
		bytes[i] = measure(&rig->nodes[i], options->qps, i == 1);
		if (bytes[i] < 0)
			return APP_EXIT_FAILURE;
	}
	figures.verified = bytes[0] > 0 && bytes[1] > bytes[0];
	result = result_new(qp_memory.name, options->link, 0, &figures);
	result_add_count(result, "qps", options->qps);
	result_add_real(result, "bytes_per_qp", bytes[0]);
	result_add_real(result, "bytes_with_default_rings", bytes[1]);
	return result_print(result, options);
}

static int qp_memory_run(const struct options *options)
{
	struct rig rig;
	int status = rig_init(&rig, options, 2, false) == 0 ? measure_both(&rig) : APP_EXIT_FAILURE;

	rig_close(&rig);
	return status;
}

const struct workload qp_memory = {
	.name = "qp-memory",
	.summary = "the memory of an idle QP, rings apart (--qps, 10000)",
	.qps = 10000,
	.run_alone = qp_memory_run,
};
