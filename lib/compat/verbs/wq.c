/* SPDX-License-Identifier: BSD-3-Clause */
/* SRQs and WQs, which are both Ferrule's WQ, and the indirection tables that spread over WQs. */

#include <dlfcn.h>

#include "guest/rebind.h"
#include "objects.h"

/* With a CQ it is a WQ, which starts in reset; without, an SRQ. */
static struct wq *create(struct ibv_pd *pd, struct ibv_cq *cq, uint32_t max_wr, uint32_t *max_sge,
			 uint64_t flags)
{
	if (refused_if_detached())
		return NULL;

	struct wq *wq = calloc(1, sizeof(*wq));
	struct fer_wq_opts opts;

	if (wq == NULL)
		return NULL;

	const struct compat_device *device = device_of(pd->context);
	struct cq *ours = (struct cq *)cq;
	int err = ours != NULL ? engines_join(ours, ours, NULL) : 0;

	wq->engine =
		ours != NULL ? ours->engine : fer_dev_engine(device->dev, engine_of_thread(device));
	fer_wq_opts_init(&opts, sizeof(opts));
	opts.depth = max_wr;
	opts.max_sge = RTE_MAX(*max_sge, 1U);
	opts.state = cq != NULL ? FER_WQ_RESET : FER_WQ_READY;
	opts.cq = native_cq(cq);
	opts.engine = wq->engine;
	opts.context = wq;
	opts.flags = flags;
	if (err == 0)
		err = compat_result(fer_wq_create(native_pd(pd), &opts, &wq->native));
	if (err)
		return fail_to_create(wq, err);
	pthread_spin_init(&wq->lock, PTHREAD_PROCESS_PRIVATE);
	*max_sge = wq->max_sge = opts.max_sge;
	return wq;
}

static int destroy(struct wq *wq, pthread_mutex_t *mutex, pthread_cond_t *cond,
		   const uint32_t *acknowledged)
{
	if (is_detached())
		return 0;
	if (wq->tables > 0)
		return compat_refuse(EBUSY, "an indirection table still names the WQ");

	struct ibv_context *context = wq->verbs.context;
	int err = compat_result(fer_wq_destroy(wq->native));

	if (err)
		return err;
	async_forget(context, &wq->events);
	await_acks(context, mutex, cond, acknowledged, wq->events.delivered);
	disown(context, &wq->owned);
	free(wq);
	return 0;
}

static int destroy_owned_srq(struct owned *owned)
{
	return ibv_destroy_srq(&container_of(owned, struct wq, owned)->srq);
}

/* SPDK knows each receive by its ID. Another program may count on their order. */
static bool is_spdk(const void *caller)
{
	Dl_info library;

	return dladdr(caller, &library) && library_is_named(library.dli_fname, "libspdk_rdma");
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	const bool any_order =
		compat_settings.srq_any_order || is_spdk(__builtin_return_address(0));
	struct wq *wq = create(pd, NULL, srq_init_attr->attr.max_wr, &srq_init_attr->attr.max_sge,
			       any_order ? FER_WQ_ANY_ORDER : 0);

	if (wq == NULL)
		return NULL;
	wq->srq = (struct ibv_srq){
		.context = pd->context,
		.srq_context = srq_init_attr->srq_context,
		.pd = pd,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.cond = PTHREAD_COND_INITIALIZER,
	};
	own(pd->context, &wq->owned, destroy_owned_srq);
	return &wq->srq;
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
	if (refused_if_detached())
		return errno;
	if (srq_attr_mask & ~IBV_SRQ_LIMIT)
		return compat_not_offered("resizing an SRQ");
	if (srq_attr_mask == 0)
		return 0;
	return compat_result(fer_wq_arm_low_water(((struct wq *)srq)->native, srq_attr->srq_limit));
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
	if (refused_if_detached())
		return errno;

	struct fer_wq_info info;
	int err = compat_result(fer_wq_query(((struct wq *)srq)->native, &info, sizeof(info)));

	if (err == 0)
		*srq_attr = (struct ibv_srq_attr){info.depth, info.max_sge, info.low_water};
	return err;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	return destroy((struct wq *)srq, &srq->mutex, &srq->cond, &srq->events_completed);
}

static int destroy_wq(struct ibv_wq *wq)
{
	return destroy((struct wq *)wq, &wq->mutex, &wq->cond, &wq->events_completed);
}

static int destroy_owned_wq(struct owned *owned)
{
	return destroy_wq(&container_of(owned, struct wq, owned)->verbs);
}

static struct ibv_wq *create_wq(struct ibv_context *context, struct ibv_wq_init_attr *attr)
{
	static atomic_uint numbers;

	if (attr->wq_type != IBV_WQT_RQ || attr->comp_mask & ~IBV_WQ_INIT_ATTR_FLAGS ||
	    (attr->comp_mask != 0 && attr->create_flags != 0))
		return no_object("a WQ with flags, or of another type than IBV_WQT_RQ");
	if (attr->pd == NULL || attr->cq == NULL)
		return fail_to_create(NULL, compat_refuse(EINVAL, "a WQ needs a PD and a CQ"));
	if (IS_FOREIGN(context, attr->pd, "the PD") || IS_FOREIGN(context, attr->cq, "the CQ"))
		return NULL;

	struct wq *wq = create(attr->pd, attr->cq, attr->max_wr, &attr->max_sge, 0);

	if (wq == NULL)
		return NULL;
	/* The header's ibv_create_wq() fills in the rest. */
	wq->verbs = (struct ibv_wq){
		.context = context,
		.pd = attr->pd,
		.cq = attr->cq,
		.wq_num = ++numbers,
		.state = IBV_WQS_RESET,
		.wq_type = IBV_WQT_RQ,
		.post_recv = post_to_wq,
	};
	own(context, &wq->owned, destroy_owned_wq);
	return &wq->verbs;
}

static int modify_wq(struct ibv_wq *verbs, struct ibv_wq_attr *attr)
{
	if (refused_if_detached())
		return errno;

	static const enum fer_wq_state states[] = {
		[IBV_WQS_RESET] = FER_WQ_RESET,
		[IBV_WQS_RDY] = FER_WQ_READY,
		[IBV_WQS_ERR] = FER_WQ_ERROR,
	};
	struct wq *wq = (struct wq *)verbs;

	if (attr->attr_mask & ~(IBV_WQ_ATTR_STATE | IBV_WQ_ATTR_CURR_STATE))
		return compat_not_offered("changing a WQ's flags");
	if (attr->attr_mask & IBV_WQ_ATTR_CURR_STATE && attr->curr_wq_state != verbs->state)
		return compat_refuse(EINVAL, "curr_wq_state is not the WQ's state");
	if (!(attr->attr_mask & IBV_WQ_ATTR_STATE))
		return 0;
	if ((unsigned int)attr->wq_state >= RTE_DIM(states))
		return compat_refuse(EINVAL, "wq_state is %d, which is no state", attr->wq_state);
	pthread_spin_lock(&wq->lock);

	int err = compat_result(fer_wq_set_state(wq->native, states[attr->wq_state]));

	if (err == 0)
		verbs->state = attr->wq_state;
	pthread_spin_unlock(&wq->lock);
	return err;
}

static int destroy_table(struct ibv_rwq_ind_table *verbs)
{
	struct ind_table *table = (struct ind_table *)verbs;

	if (is_detached())
		return 0;
	if (table->qps > 0)
		return compat_refuse(EBUSY, "a QP still uses the indirection table");
	for (unsigned int i = 0; i < table->count; i++)
		table->wqs[i]->tables--;
	disown(verbs->context, &table->owned);
	free(table);
	return 0;
}

static int destroy_owned_table(struct owned *owned)
{
	return destroy_table(&container_of(owned, struct ind_table, owned)->verbs);
}

/* Verbs gives the hash key with the QP, so each QP gets a native table of its own. */
static struct ibv_rwq_ind_table *create_table(struct ibv_context *context,
					      struct ibv_rwq_ind_table_init_attr *attr)
{
	if (refused_if_detached())
		return NULL;
	if (attr->comp_mask != 0)
		return no_object("an indirection table's comp_mask");

	const uint32_t most = device_of(context)->limits.max_ind_table;

	if (attr->log_ind_tbl_size > rte_log2_u32(most)) {
		compat_refuse(EINVAL, "an indirection table has at most %u entries", most);
		return NULL;
	}

	unsigned int count = 1U << attr->log_ind_tbl_size;

	for (unsigned int i = 0; i < count; i++)
		if (IS_FOREIGN(context, attr->ind_tbl[i], "a WQ of the table"))
			return NULL;

	struct ind_table *table = calloc(1, sizeof(*table) + count * sizeof(void *));

	if (table == NULL)
		return NULL;
	table->verbs.context = context;
	table->count = count;
	for (unsigned int i = 0; i < count; i++) {
		table->wqs[i] = (struct wq *)attr->ind_tbl[i];
		table->wqs[i]->tables++;
	}
	own(context, &table->owned, destroy_owned_table);
	return &table->verbs;
}

int ind_table_attach(struct qp *qp, const struct ibv_qp_init_attr_ex *attr)
{
	struct ind_table *table = (struct ind_table *)attr->rwq_ind_tbl;
	const struct ibv_rx_hash_conf *hash = &attr->rx_hash_conf;

	if (attr->qp_type != IBV_QPT_RAW_PACKET ||
	    hash->rx_hash_function != IBV_RX_HASH_FUNC_TOEPLITZ ||
	    hash->rx_hash_fields_mask != HASH_FIELDS)
		return compat_refuse(EOPNOTSUPP, "RSS needs a raw packet QP, and Toeplitz over all "
						 "of the advertised fields");
	if (table == NULL || hash->rx_hash_key_len != FER_HASH_KEY_SIZE)
		return compat_refuse(EINVAL, "RSS needs a table, and a key of %d bytes",
				     FER_HASH_KEY_SIZE);

	struct fer_wq **wqs = calloc(table->count, sizeof(void *));

	if (wqs == NULL)
		return ENOMEM;
	for (unsigned int i = 0; i < table->count; i++)
		wqs[i] = table->wqs[i]->native;

	int err = compat_result(fer_ind_table_create(device_of(qp->verbs.context)->dev, wqs,
						     table->count, hash->rx_hash_key,
						     &qp->native_table));

	free(wqs);
	if (err)
		return err;
	table->qps++;
	qp->table = table;
	/* Such a QP need name no CQ, but a native one must. */
	qp->verbs.recv_cq = table->wqs[0]->verbs.cq;
	if (qp->verbs.send_cq == NULL)
		qp->verbs.send_cq = qp->verbs.recv_cq;
	return 0;
}

void ind_table_detach(struct qp *qp)
{
	if (qp->table == NULL)
		return;
	fer_ind_table_destroy(qp->native_table);
	/* A thread that had reaped one of the QP's completions is done once it drops the lock. */
	for (unsigned int i = 0; i < qp->table->count; i++) {
		struct cq *cq = (struct cq *)qp->table->wqs[i]->verbs.cq;

		pthread_spin_lock(&cq->lock);
		pthread_spin_unlock(&cq->lock);
	}
	qp->table->qps--;
}

void wq_ops(struct verbs_context *ops)
{
	ops->create_wq = create_wq;
	ops->modify_wq = modify_wq;
	ops->destroy_wq = destroy_wq;
	ops->create_rwq_ind_table = create_table;
	ops->destroy_rwq_ind_table = destroy_table;
}
