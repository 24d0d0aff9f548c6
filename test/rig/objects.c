/* SPDX-License-Identifier: BSD-3-Clause */
/* The objects that tests make, and the list from which the rig destroys them. */
#include <stdlib.h>

#include "rig.h"

enum kind {
	KIND_PD,
	KIND_CQ,
	KIND_QP,
	KIND_WQ,
	KIND_TABLE,
	KIND_AH,
	KIND_MR,
	KIND_MW
};

/* Oldest first. */
static struct owned {
	void *object;
	enum kind kind;
	const struct host *host; /* Of a QP. */
} * owned;
static size_t owned_count, owned_room;

static void *own(enum kind kind, void *object)
{
	if (owned_count == owned_room) {
		owned_room = RTE_MAX(2 * owned_room, (size_t)64);

		struct owned *larger = reallocarray(owned, owned_room, sizeof(*owned));

		require(larger, "out of memory");
		owned = larger;
	}
	owned[owned_count++] = (struct owned){object, kind};
	return object;
}

static int destroy_kind(enum kind kind, void *object)
{
	switch (kind) {
	case KIND_PD:
		return fer_pd_destroy(object);
	case KIND_CQ:
		return fer_cq_destroy(object);
	case KIND_QP:
		return fer_qp_destroy(object);
	case KIND_WQ:
		return fer_wq_destroy(object);
	case KIND_TABLE:
		return fer_ind_table_destroy(object);
	case KIND_AH:
		return fer_ah_destroy(object);
	case KIND_MR:
		return fer_mr_deregister(object);
	default:
		return fer_mw_destroy(object);
	}
}

static int destroy_at(size_t i)
{
	const int result = destroy_kind(owned[i].kind, owned[i].object);

	if (result == 0)
		memmove(&owned[i], &owned[i + 1], (--owned_count - i) * sizeof(*owned));
	return result;
}

int destroy(void *object)
{
	for (size_t i = owned_count; i--;)
		if (owned[i].object == object)
			return destroy_at(i);
	return -ENOENT;
}

void destroy_qps(const struct host *host)
{
	for (size_t i = owned_count; i--;)
		if (owned[i].host == host)
			OK(destroy_at(i));
}

void forget_objects(void)
{
	owned_count = 0;
}

/* An object may be in use by an older one, so this goes round until nothing more goes. */
size_t destroy_all(void)
{
	for (size_t before = SIZE_MAX; owned_count < before;) {
		before = owned_count;
		for (size_t i = owned_count; i--;)
			destroy_at(i);
	}
	return owned_count;
}

struct fer_pd *new_pd(struct host *host, uint32_t flags)
{
	struct fer_pd *pd;

	OK(fer_pd_create(host->dev, flags, &pd));
	return own(KIND_PD, pd);
}

struct fer_cq *new_cq(struct host *host, uint32_t depth)
{
	struct fer_cq_opts opts;
	struct fer_cq *cq;

	fer_cq_opts_init(&opts, sizeof(opts));
	opts.depth = depth;
	opts.context = host;
	OK(fer_cq_create(host->engine, &opts, &cq));
	return own(KIND_CQ, cq);
}

struct fer_qp_opts host_qp_opts(const struct host *host, enum fer_qp_type type)
{
	struct fer_qp_opts opts = host->qp_opts;

	opts.type = type;
	opts.send_cq = host->cq;
	return opts;
}

struct fer_qp *new_qp_with(struct host *host, const struct fer_qp_opts *opts)
{
	struct fer_qp *qp;

	host->qp_opts.send_cq = host->cq;
	OK(fer_qp_create(host->pd, opts ? opts : &host->qp_opts, &qp));
	own(KIND_QP, qp);
	owned[owned_count - 1].host = host;
	return qp;
}

struct fer_qp *new_qp(struct host *host)
{
	return new_qp_with(host, NULL);
}

struct fer_wq *new_wq_with(struct fer_pd *pd, const struct fer_wq_opts *opts)
{
	struct fer_wq *wq;

	OK(fer_wq_create(pd, opts, &wq));
	return own(KIND_WQ, wq);
}

struct fer_ind_table *new_table(struct host *host, struct fer_wq *const *wqs, unsigned int count,
				const uint8_t *key)
{
	struct fer_ind_table *table;

	OK(fer_ind_table_create(host->dev, wqs, count, key, &table));
	return own(KIND_TABLE, table);
}

struct fer_ah *new_ah(struct host *host, struct fer_ip peer)
{
	struct fer_path path = host->connect.path;
	struct fer_ah *ah;

	path.peer = peer;
	OK(fer_ah_create(host->pd, &path, &ah));
	return own(KIND_AH, ah);
}

struct fer_mr *new_region(struct fer_pd *pd, void *addr, uint64_t length, uint32_t access)
{
	struct fer_mr *mr;

	OK(fer_mr_register(pd, addr, length, access, &mr));
	return own(KIND_MR, mr);
}

struct fer_mr *new_region_at(struct fer_pd *pd, void *addr, uint64_t length, uint64_t base)
{
	struct fer_mr *mr;

	OK(fer_mr_register_at(pd, addr, length, base, ALL_RIGHTS, &mr));
	return own(KIND_MR, mr);
}

struct fer_mr *new_dma_region(struct fer_pd *pd, uint32_t access)
{
	struct fer_mr *mr;

	OK(fer_mr_create_dma(pd, access, &mr));
	return own(KIND_MR, mr);
}

struct fer_mr *new_fast_region(struct fer_pd *pd, uint32_t max_pages, uint32_t page_size)
{
	struct fer_mr *mr;

	OK(fer_mr_create_fast(pd, max_pages, page_size, &mr));
	return own(KIND_MR, mr);
}

struct fer_mr *new_signature_key(struct fer_pd *pd, uint32_t max_data_count)
{
	struct fer_mr *mr;

	OK(fer_mr_create_signature(pd, max_data_count, &mr));
	return own(KIND_MR, mr);
}

struct fer_mw *new_window(struct fer_pd *pd, enum fer_mw_type type)
{
	struct fer_mw *mw;

	OK(fer_mw_create(pd, type, &mw));
	return own(KIND_MW, mw);
}
