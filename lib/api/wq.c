/* SPDX-License-Identifier: BSD-3-Clause */
/* Stand-alone work queues and indirection tables. */
#include "api/device.h"
#include "transport/completion.h"
#include "transport/raw.h"

/* The key that NICs use for RSS unless told otherwise, from Microsoft's specification. */
static const uint8_t usual_hash_key[FER_HASH_KEY_SIZE] = {
	0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
	0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
	0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa,
};

struct fer_wq *wq_allocate(struct fer_engine *engine, struct fer_pd *pd, uint32_t depth,
			   uint32_t max_sge)
{
	const struct work_ring ring = {
		.mask = rte_align32pow2(depth) - 1,
		.stride = sizeof(struct recv_wqe) + max_sge * sizeof(struct fer_sge),
		.depth = depth,
		.max_sge = max_sge,
	};
	struct fer_wq *wq =
		heap_alloc(&engine->heap, sizeof(*wq) + ring_bytes(&ring), "a receive ring");

	if (!wq)
		return NULL;
	wq->ring = ring;
	wq->ring.slots = (uint8_t *)(wq + 1);
	wq->pd = pd;
	wq->engine = engine;
	wq->doorbell = &engine->transport.doorbell;
	wq->stage = &engine->transport.stage;
	return wq;
}

void wq_free(struct fer_wq *wq)
{
	heap_free(&wq->engine->heap, wq, sizeof(*wq) + ring_bytes(&wq->ring));
}

void fer_wq_opts_init(struct fer_wq_opts *opts, size_t size)
{
	const struct fer_wq_opts defaults = {.depth = 256, .max_sge = 4, .state = FER_WQ_READY};

	options_init(opts, size, &defaults, sizeof(defaults));
}

static int create(struct fer_engine *engine, struct fer_pd *pd, const struct fer_wq_opts *opts,
		  struct fer_wq **created)
{
	struct fer_wq *wq = wq_allocate(engine, pd, opts->depth, opts->max_sge);

	if (!wq)
		return -ENOMEM;
	wq->shared = true;
	wq->any_order = opts->flags & FER_WQ_ANY_ORDER;
	wq->state = opts->state;
	wq->cq = opts->cq;
	wq->context = opts->context;
	dev_lock(pd_dev(pd));
	if (wq->cq)
		wq->cq->users++;
	pd->users++;
	pd_dev(pd)->wqs++;
	dev_unlock(pd_dev(pd));
	*created = wq;
	return 0;
}

int fer_wq_create(struct fer_pd *pd, const struct fer_wq_opts *given, struct fer_wq **wq)
{
	struct fer_wq_opts opts;
	int error = OPTIONS_LOAD(fer_wq_opts, &opts, given);

	if (error)
		return error;
	if (REQUIRE(pd) || REQUIRE(wq) ||
	    check_range("depth (max_queue_depth)", opts.depth, 1, MAX_QUEUE_DEPTH) ||
	    check_range("max_sge", opts.max_sge, 0, MAX_SGE) ||
	    check_range("state", opts.state, FER_WQ_RESET, FER_WQ_READY) ||
	    check_range("flags", opts.flags, 0, FER_WQ_ANY_ORDER))
		return -EINVAL;

	struct fer_engine *engine = opts.cq ? opts.cq->engine : opts.engine;

	if (!engine)
		return refuse(EINVAL, "a WQ needs a cq, or else an engine");
	if (engine_dev(engine) != pd_dev(pd) || (opts.engine && opts.engine != engine))
		return refuse(EXDEV, "the WQ's PD, CQ and engine do not belong together");
	return create(engine, pd, &opts, wq);
}

static void discard_step(void *wq)
{
	wq_discard(wq);
}

static int detach(struct fer_wq *wq)
{
	if (wq->users)
		return refuse(EBUSY,
			      "%u QPs or table entries are attached to the WQ; destroy them first",
			      wq->users);
	engine_run_step(wq->engine, discard_step, wq);
	event_queue_cancel(&wq->engine->shared->events, &wq->events.node);
	if (wq->cq)
		wq->cq->users--;
	pd_dev(wq->pd)->wqs--;
	return 0;
}

int fer_wq_destroy(struct fer_wq *wq)
{
	if (REQUIRE(wq))
		return -EINVAL;

	struct fer_pd *pd = wq->pd;

	dev_lock(pd_dev(pd));

	const int error = detach(wq);

	dev_unlock(pd_dev(pd));
	if (error)
		return error;
	wq_free(wq);
	/* Last, since another thread may then destroy the PD and close the device. */
	pd->users--;
	return 0;
}

struct change {
	struct fer_wq *wq;
	uint32_t value;
};

static void state_step(void *arg)
{
	const struct change *change = arg;
	struct fer_wq *wq = change->wq;

	wq->state = change->value;
	if (change->value == FER_WQ_READY)
		return;
	wq_withdraw(wq);
	if (change->value == FER_WQ_RESET)
		wq_discard(wq);
	else
		wq_flush(wq);
}

static int set_state(struct fer_wq *wq, enum fer_wq_state state)
{
	const enum fer_wq_state from = wq->state;

	if (state == from)
		return 0;
	if (!wq->cq && state != FER_WQ_READY)
		return refuse(EINVAL, "a WQ with no CQ of its own stays ready");
	if ((state == FER_WQ_READY && from != FER_WQ_RESET) ||
	    (state == FER_WQ_ERROR && from != FER_WQ_READY))
		return refuse(EINVAL,
			      "a WQ cannot go from %s to %s; the order is reset, ready, error",
			      fer_wq_state_name(from), fer_wq_state_name(state));
	engine_run_step(wq->engine, state_step, &(struct change){wq, state});
	return 0;
}

int fer_wq_set_state(struct fer_wq *wq, enum fer_wq_state state)
{
	if (REQUIRE(wq) || check_range("state", state, FER_WQ_RESET, FER_WQ_ERROR))
		return -EINVAL;
	dev_lock(pd_dev(wq->pd));

	int error = set_state(wq, state);

	dev_unlock(pd_dev(wq->pd));
	return error;
}

static void low_water_step(void *arg)
{
	const struct change *change = arg;

	change->wq->low_water = change->value;
}

int fer_wq_arm_low_water(struct fer_wq *wq, uint32_t mark)
{
	if (REQUIRE(wq) || check_range("the low-water mark", mark, 0, wq->ring.depth))
		return -EINVAL;
	control_run(wq->engine, low_water_step, &(struct change){wq, mark});
	return 0;
}

struct query {
	const struct fer_wq *wq;
	struct fer_wq_info info;
};

static void query_step(void *arg)
{
	struct query *query = arg;
	const struct fer_wq *wq = query->wq;

	query->info = (struct fer_wq_info){.state = wq->state,
					   .depth = wq->ring.depth,
					   .max_sge = wq->ring.max_sge,
					   .posted = wq_posted(wq),
					   .low_water = wq->low_water,
					   .users = wq->users};
}

int fer_wq_query(struct fer_wq *wq, struct fer_wq_info *info, size_t size)
{
	struct query query = {.wq = wq};

	if (REQUIRE(wq) || REQUIRE(info))
		return -EINVAL;
	control_run(wq->engine, query_step, &query);
	copy_out(info, size, &query.info, sizeof(query.info));
	return 0;
}

static size_t table_size(uint32_t count)
{
	return sizeof(struct fer_ind_table) + count * sizeof(struct fer_wq *);
}

static int check_table(const struct fer_dev *dev, struct fer_wq *const *wqs, unsigned int count)
{
	if (check_range("count (max_ind_table)", count, 1, MAX_IND_TABLE))
		return -EINVAL;
	if (!rte_is_power_of_2(count))
		return refuse(EINVAL, "a table has %u WQs, but needs a power of two", count);
	for (unsigned int i = 0; i < count; i++) {
		if (!wqs[i] || !wqs[i]->cq)
			return refuse(EINVAL, "entry %u of the table is not a WQ with a CQ", i);
		if (engine_dev(wqs[i]->engine) != dev)
			return refuse(EXDEV, "entry %u of the table is another device's", i);
	}
	return 0;
}

int fer_ind_table_create(struct fer_dev *dev, struct fer_wq *const *wqs, unsigned int count,
			 const uint8_t *hash_key, struct fer_ind_table **table)
{
	if (REQUIRE(dev) || REQUIRE(wqs) || REQUIRE(table))
		return -EINVAL;

	int error = check_table(dev, wqs, count);

	if (error)
		return error;
	dev_lock(dev);

	struct fer_ind_table *created =
		heap_alloc(&dev->heap, table_size(count), "an indirection table");

	if (created) {
		created->dev = dev;
		created->count = count;
		memcpy(created->hash_key, hash_key ? hash_key : usual_hash_key, FER_HASH_KEY_SIZE);
		for (unsigned int i = 0; i < count; i++) {
			created->wqs[i] = wqs[i];
			wqs[i]->users++;
		}
		dev->ind_tables++;
		*table = created;
	}
	dev_unlock(dev);
	return created ? 0 : -ENOMEM;
}

int fer_ind_table_destroy(struct fer_ind_table *table)
{
	if (REQUIRE(table))
		return -EINVAL;

	struct fer_dev *dev = table->dev;
	int error = 0;

	dev_lock(dev);
	if (table->users) {
		error = refuse(EBUSY, "%u QPs use the indirection table; destroy them first",
			       table->users);
	} else {
		for (uint32_t i = 0; i < table->count; i++)
			table->wqs[i]->users--;
		heap_free(&dev->heap, table, table_size(table->count));
		dev->ind_tables--;
	}
	dev_unlock(dev);
	return error;
}
