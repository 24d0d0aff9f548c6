/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion queues, and the translation of what they hold. */

#include <endian.h>
#include <err.h>
#include <unistd.h>

#include "objects.h"

#define REAP_BURST 32
#define SETTLE_STEP_US 1000
#define SETTLE_STEPS 2000
/* Verbs has no field for a datagram's IP version. mlx5 puts these in `sl`, where UCX looks. */
#define SL_IPV6 1
#define SL_IPV4 2

static const uint8_t statuses[] = {
	[FER_STATUS_SUCCESS] = IBV_WC_SUCCESS,
	[FER_STATUS_FLUSHED] = IBV_WC_WR_FLUSH_ERR,
	[FER_STATUS_LOCAL_LENGTH_ERROR] = IBV_WC_LOC_LEN_ERR,
	[FER_STATUS_LOCAL_PROTECTION_ERROR] = IBV_WC_LOC_PROT_ERR,
	[FER_STATUS_LOCAL_OPERATION_ERROR] = IBV_WC_LOC_QP_OP_ERR,
	[FER_STATUS_BIND_ERROR] = IBV_WC_MW_BIND_ERR,
	[FER_STATUS_BAD_RESPONSE] = IBV_WC_BAD_RESP_ERR,
	[FER_STATUS_REMOTE_INVALID_REQUEST] = IBV_WC_REM_INV_REQ_ERR,
	[FER_STATUS_REMOTE_ACCESS_ERROR] = IBV_WC_REM_ACCESS_ERR,
	[FER_STATUS_REMOTE_OPERATION_ERROR] = IBV_WC_REM_OP_ERR,
	[FER_STATUS_RETRY_EXCEEDED] = IBV_WC_RETRY_EXC_ERR,
	[FER_STATUS_RNR_RETRY_EXCEEDED] = IBV_WC_RNR_RETRY_EXC_ERR,
};

static const uint8_t opcodes[UINT8_MAX + 1] = {
	[FER_OP_SEND] = IBV_WC_SEND,
	[FER_OP_SEND_IMM] = IBV_WC_SEND,
	[FER_OP_SEND_INV] = IBV_WC_SEND,
	[FER_OP_WRITE] = IBV_WC_RDMA_WRITE,
	[FER_OP_WRITE_IMM] = IBV_WC_RDMA_WRITE,
	[FER_OP_READ] = IBV_WC_RDMA_READ,
	[FER_OP_COMPARE_SWAP] = IBV_WC_COMP_SWAP,
	[FER_OP_FETCH_ADD] = IBV_WC_FETCH_ADD,
	[FER_OP_BIND] = IBV_WC_BIND_MW,
	[FER_OP_LOCAL_INV] = IBV_WC_LOCAL_INV,
	[FER_OP_RECV] = IBV_WC_RECV,
	[FER_OP_RECV_WRITE_IMM] = IBV_WC_RECV_RDMA_WITH_IMM,
};

static __rte_cold void explain(const struct fer_wc *wc)
{
	struct fer_qp_failure failure;
	const struct qp *qp = wc->context;

	if (compat_settings.verbose && wc->status != FER_STATUS_FLUSHED &&
	    fer_qp_why(qp->native, &failure, sizeof(failure)) == 0 && failure.failed)
		warnx("%s", failure.text);
}

/* There is no default, so that the compiler asks about a new operation. */
static bool is_receive(enum fer_op op)
{
	switch (op) {
	case FER_OP_RECV:
	case FER_OP_RECV_WRITE_IMM:
		return true;
	case FER_OP_SEND:
	case FER_OP_SEND_IMM:
	case FER_OP_SEND_INV:
	case FER_OP_WRITE:
	case FER_OP_WRITE_IMM:
	case FER_OP_READ:
	case FER_OP_COMPARE_SWAP:
	case FER_OP_FETCH_ADD:
	case FER_OP_FAST_REG:
	case FER_OP_BIND:
	case FER_OP_LOCAL_INV:
	case FER_OP_SIG_REG:
	case FER_OP_PEER_WRITE:
	case FER_OP_PEER_READ:
		break;
	}
	return false;
}

/* Frees the places that a completion covers, and returns the program's ID for it. */
static uint64_t retire(const struct fer_wc *wc)
{
	struct qp *qp = wc->context;

	/* The releases pair with the acquire in free_places(). */
	if (!is_receive(wc->op)) {
		uint64_t wr_id = qp->send_ids[wc->id & qp->send_id_mask];

		atomic_store_explicit(&qp->sends.reaped, wc->id + 1, memory_order_release);
		return wr_id;
	}
	if (wc->qpn != 0 && qp->receives.depth != 0) {
		uint32_t reaped = atomic_load_explicit(&qp->receives.reaped, memory_order_relaxed);

		atomic_store_explicit(&qp->receives.reaped, reaped + 1, memory_order_release);
	}
	return wc->id;
}

static void translate(const struct fer_wc *from, struct ibv_wc *to)
{
	*to = (struct ibv_wc){
		.wr_id = retire(from),
		.status = statuses[from->status],
		.opcode = opcodes[from->op],
		.byte_len = from->length,
		.imm_data = from->flags & FER_WC_IMM ? htobe32(from->imm) : from->invalidated_key,
		.qp_num = from->qpn,
		.src_qp = from->source_qpn,
		.wc_flags = (from->flags & FER_WC_IMM ? IBV_WC_WITH_IMM : 0) |
			    (from->flags & FER_WC_INVALIDATED ? IBV_WC_WITH_INV : 0) |
			    (from->flags & FER_WC_GRH ? IBV_WC_GRH : 0),
	};
	if (from->flags & FER_WC_GRH)
		to->sl = from->flags & FER_WC_IPV4 ? SL_IPV4 : SL_IPV6;
	if (from->status == FER_STATUS_SUCCESS)
		return;
	/* A receive whose message named a bad key: to write under, or to invalidate. */
	if (from->status == FER_STATUS_REMOTE_ACCESS_ERROR && is_receive(from->op))
		to->status =
			from->op == FER_OP_RECV ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_LOC_ACCESS_ERR;
	explain(from);
}

int cq_reap(struct cq *cq, int max, struct ibv_wc *wcs)
{
	struct fer_wc burst[REAP_BURST];
	int total = 0;

	while (total < max) {
		int count = fer_cq_poll(cq->native, burst, RTE_MIN(max - total, REAP_BURST));

		for (int i = 0; i < count; i++)
			translate(&burst[i], &wcs[total++]);
		if (count < REAP_BURST)
			break;
	}
	atomic_store_explicit(&cq->drained, total < max, memory_order_relaxed);
	return total;
}

void cq_begin_poll(struct cq *cq)
{
	if (atomic_load_explicit(&cq->drained, memory_order_relaxed))
		engine_serve(cq);
	/* A control call may hold the lock for long, and the engine has other CQs. */
	while (unlikely(pthread_spin_trylock(&cq->lock) != 0))
		engine_serve(cq);
}

static int poll_cq(struct ibv_cq *verbs, int max, struct ibv_wc *wcs)
{
	struct cq *cq = (struct cq *)verbs;

	if (refused_if_detached())
		return -errno;
	cq_begin_poll(cq);

	int count = cq_reap(cq, max, wcs);

	pthread_spin_unlock(&cq->lock);
	return count;
}

/* A program may arm in the middle of an extended poll, which holds the lock; arming needs none. */
static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	if (refused_if_detached())
		return errno;
	if (cq->channel == NULL)
		return 0;
	/* Sequentially consistent: cq_change_engine() sees this, or this sees the new CQ. */
	((struct cq *)cq)->armings |= 1U << (solicited_only != 0);
	return compat_result(fer_cq_arm(native_cq(cq), solicited_only));
}

static int create_native(struct cq *cq, struct fer_engine *engine)
{
	struct fer_cq_opts opts;
	struct fer_cq *native;

	fer_cq_opts_init(&opts, sizeof(opts));
	opts.depth = cq->verbs.cqe;
	opts.channel = native_channel(cq->verbs.channel);
	opts.context = cq;

	const int err = compat_result(fer_cq_create(engine, &opts, &native));

	if (err == 0) {
		cq->replaced = cq->native;
		cq->native = native;
		cq->engine = engine;
	}
	return err;
}

int cq_change_engine(struct cq *cq, struct fer_engine *engine)
{
	pthread_spin_lock(&cq->lock);

	const int err = create_native(cq, engine);

	pthread_spin_unlock(&cq->lock);
	if (err == 0 && cq->armings != 0)
		fer_cq_arm(cq->native, !(cq->armings & 1));
	return err;
}

static int destroy_owned_cq(struct owned *owned)
{
	return ibv_destroy_cq(&container_of(owned, struct cq, owned)->verbs);
}

static int check_size(int cqe)
{
	return cqe < 1 ? compat_refuse(EINVAL, "cqe is %d; a CQ holds at least 1", cqe) : 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	if (refused_if_detached())
		return NULL;
	if (comp_vector < 0 || comp_vector >= context->num_comp_vectors) {
		compat_refuse(EINVAL, "comp_vector is %d, and there are %d; see --engines",
			      comp_vector, context->num_comp_vectors);
		return NULL;
	}
	if (check_size(cqe) != 0 || channel_is_foreign(context, channel))
		return NULL;

	struct cq *cq = calloc(1, sizeof(*cq));

	if (cq == NULL)
		return NULL;
	cq->verbs = (struct ibv_cq){
		.context = context,
		.channel = channel,
		.cq_context = cq_context,
		.cqe = cqe,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.cond = PTHREAD_COND_INITIALIZER,
	};
	pthread_spin_init(&cq->lock, PTHREAD_PROCESS_PRIVATE);
	cq->drained = true;

	/* Programs that do not care pass 0. */
	const struct compat_device *device = device_of(context);
	const unsigned int index =
		comp_vector ? (unsigned int)comp_vector : engine_of_thread(device);
	const int err = create_native(cq, fer_dev_engine(device->dev, index));

	if (err)
		return fail_to_create(cq, err);
	channel_count_users(channel, 1);
	own(context, &cq->owned, destroy_owned_cq);
	return &cq->verbs;
}

/*
 * A CQ cannot shrink below what it holds, and programs, rdma-core's tests among them, take a
 * datagram as complete once it is posted. So a shrink is tried again until those have ended.
 */
static int resize(struct cq *cq, int cqe)
{
	for (int step = 0;; step++) {
		const bool final =
			cqe >= cq->verbs.cqe || step == SETTLE_STEPS || !datagrams_are_leaving(cq);
		const int result = fer_cq_resize(cq->native, cqe);

		if (result != 0 || final || fer_cq_resize(cq->native, cq->verbs.cqe) != 0)
			return compat_result(result);
		usleep(SETTLE_STEP_US);
	}
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	struct cq *ours = (struct cq *)cq;

	if (refused_if_detached())
		return errno;
	if (check_size(cqe) != 0)
		return EINVAL;
	pthread_spin_lock(&ours->lock);

	int err = resize(ours, cqe);

	if (err == 0)
		cq->cqe = cqe;
	pthread_spin_unlock(&ours->lock);
	return err;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	if (is_detached())
		return 0;

	struct cq *ours = (struct cq *)cq;
	int err = compat_result(fer_cq_destroy(ours->native));

	if (err)
		return err;
	if (ours->replaced != NULL)
		fer_cq_destroy(ours->replaced);
	channel_count_users(cq->channel, -1);
	await_acks(cq->context, &cq->mutex, &cq->cond, &cq->comp_events_completed,
		   ours->notifications);
	disown(cq->context, &ours->owned);
	free(ours);
	return 0;
}

void cq_ops(struct verbs_context *ops)
{
	ops->create_cq_ex = create_cq_ex;
	ops->context.ops.poll_cq = poll_cq;
	ops->context.ops.req_notify_cq = req_notify_cq;
}
