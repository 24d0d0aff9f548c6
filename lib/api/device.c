/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening, describing and closing a device. */
#include "api/device.h"

#include <bsd/stdlib.h>
#include <bsd/string.h>
#include <sched.h>
#include <unistd.h>

#include <rte_bitops.h>
#include <rte_lcore.h>

#include "api/beside_kernel.h"
#include "api/kernel_interface.h"
#include "api/query.h"

enum {
	QPN_BITS = 24
};

void fer_dev_opts_init(struct fer_dev_opts *opts, size_t size)
{
	const struct fer_dev_opts defaults = {.engines = 1,
					      .ecn = 1,
					      .rx_burst = LINK_BURST,
					      .hold_kib = DEFAULT_HOLD_KIB,
					      .cnp_dscp = FER_CNP_DSCP_SAME};

	options_init(opts, size, &defaults, sizeof(defaults));
}

void fer_link_close(struct fer_link *link)
{
	if (link)
		link->ops->close(link);
}

static void system_random(__rte_unused void *arg, void *bytes, size_t size)
{
	arc4random_buf(bytes, size);
}

static void destroy_engine(struct fer_engine *engine)
{
	const struct heap heap = engine->heap;

	if (engine->armed)
		engine_disarm(engine);
	if (engine->sleep_fd >= 0) {
		close(engine->sleep_fd);
		close(engine->transport.doorbell.fd);
	}
	handoff_fini(&engine->inbox, &heap);
	handoff_fini(&engine->relay, &heap);
	hold_pool_fini(&engine->transport.hold_pool);
	parking_fini(&engine->transport.parking);
	outbox_fini(&engine->transport.ctx.out);
	id_table_trim(&engine->transport.qps);
	heap_free(&heap, engine, sizeof(*engine));
}

static void run_step(struct poll_ctx *ctx, step_fn *step, void *arg)
{
	engine_run_step(container_of(ctx, struct fer_engine, transport.ctx), step, arg);
}

static int create_engine(struct fer_dev *dev, unsigned int index, int socket)
{
	struct dev_shared *shared = &dev->shared;
	const struct heap heap = {socket, &dev->memory_bytes};
	struct fer_engine *engine = heap_alloc(&heap, sizeof(*engine), "an engine");

	if (!engine)
		return -ENOMEM;

	struct transport *transport = &engine->transport;

	shared->engines[index] = engine;
	shared->keys.grace.readers[shared->keys.grace.count++] = &engine->reader;
	engine->shared = shared;
	engine->index = index;
	engine->has_queue = index < shared->link->queues;
	engine->rx_burst = engine->least_rx_burst = dev->rx_burst;
	engine->heap = heap;
	engine->sleep_fd = -1;
	transport->link = shared->link;
	transport->cnp_dscp = dev->cnp_dscp == FER_CNP_DSCP_SAME ? -1 : (int8_t)dev->cnp_dscp;
	transport->cnp_priority = transport->cnp_dscp < 0 ? 0 : dev->dscp_priority[dev->cnp_dscp];
	transport->ctx.out.pool = shared->link->pools[index];
	transport->ctx.now = shared->link->ops->now(shared->link);
	transport->ctx.run_step = run_step;
	transport->stage = (struct completion_stage){
		.queue = &shared->events, .grace = &shared->keys.grace, .reader = &engine->reader};
	id_table_init(&transport->qps, &engine->heap, &shared->keys.grace, &engine->reader);
	TAILQ_INIT(&transport->ready);
	TAILQ_INIT(&transport->acks);
	TAILQ_INIT(&transport->open_peers);
	if (hold_pool_init(&transport->hold_pool, dev->hold_kib))
		return -ENOMEM;
	if (shared->num_engines > 1 && handoff_init(&engine->inbox, &heap, shared->num_engines))
		return -ENOMEM;
	if (engine->has_queue && shared->link->queues < shared->num_engines)
		return handoff_init(&engine->relay, &heap, shared->num_engines);
	return 0;
}

static int create_parts(struct fer_dev *dev, const int *sockets)
{
	struct dev_shared *shared = &dev->shared;

	for (unsigned int i = 0; i < shared->num_engines; i++)
		if (create_engine(dev, i, sockets[i]))
			return -ENOMEM;

	struct fer_engine *first = shared->engines[0];
	struct poll_ctx *ctx = &first->transport.ctx;

	shared->net = net_create(&first->heap, shared->link, ctx, &dev->random);
	if (!shared->net)
		return -ENOMEM;
	net_set_priorities(shared->net, dev->dscp_priority);
	shared->cm = cm_create(&first->heap, shared->link, ctx, shared->net, &dev->random,
			       &shared->keys.grace);
	return shared->cm ? 0 : -ENOMEM;
}

static void destroy_parts(struct dev_shared *shared)
{
	if (shared->cm)
		cm_destroy(shared->cm);
	if (shared->net)
		net_destroy(shared->net);
	shared->keys.grace.count = 0;
	id_table_trim(&shared->keys.table);
	for (unsigned int i = 0; i < shared->num_engines && shared->engines[i]; i++)
		destroy_engine(shared->engines[i]);
}

static void free_device(struct fer_dev *dev)
{
	event_queue_fini(&dev->shared.events);
	pthread_mutex_destroy(&dev->lock);
	pthread_mutex_destroy(&dev->capture_lock);
	pthread_mutex_destroy(&dev->registry.lock);
	heap_free(&(struct heap){0}, dev, sizeof(*dev));
	heap_trim();
}

static int choose_sockets(const struct fer_link *link, const struct fer_dev_opts *opts,
			  int *sockets)
{
	const int caller =
		(int)rte_socket_id() >= 0 ? (int)rte_socket_id() : rte_socket_id_by_idx(0);

	for (unsigned int i = 0; i < opts->engines; i++) {
		if (!opts->lcores) {
			sockets[i] = link->socket >= 0 ? link->socket : caller;
			continue;
		}
		if (opts->lcores[i] >= RTE_MAX_LCORE ||
		    rte_eal_lcore_role(opts->lcores[i]) == ROLE_OFF)
			return refuse(EINVAL,
				      "engine %u is given lcore %u, which the EAL does not have", i,
				      opts->lcores[i]);
		sockets[i] = (int)rte_lcore_to_socket_id(opts->lcores[i]);
		if (link->socket >= 0 && sockets[i] != link->socket)
			LOG(WARNING,
			    "lcore %u is on NUMA node %d but %s is on node %d, which is slower; "
			    "choose an lcore of node %d",
			    opts->lcores[i], sockets[i], link->name, link->socket, link->socket);
	}
	if (!opts->lcores && sockets[0] != caller)
		LOG(WARNING,
		    "%s is on NUMA node %d but this lcore is on node %d; poll its engines from "
		    "node %d",
		    link->name, sockets[0], caller, sockets[0]);
	return 0;
}

static struct fer_dev *allocate_device(struct fer_link *link, const struct fer_dev_opts *opts,
				       int socket)
{
	struct fer_dev *dev =
		heap_alloc(&(struct heap){.socket = socket}, sizeof(*dev), "a device");
	pthread_mutexattr_t recursive;

	if (!dev)
		return NULL;

	struct dev_shared *shared = &dev->shared;

	pthread_mutexattr_init(&recursive);
	pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&dev->lock, &recursive);
	pthread_mutexattr_destroy(&recursive);
	dev->heap = (struct heap){socket, &dev->memory_bytes};
	dev->random.fill = link->ops->random ? link->ops->random : system_random;
	dev->random.arg = link;
	pthread_mutex_init(&dev->capture_lock, NULL);
	pthread_mutex_init(&dev->registry.lock, NULL);
	dev->registry.heap = (struct heap){HEAP_ORDINARY, &dev->memory_bytes};
	dev->registry.random = dev->random;
	dev->ecn = opts->ecn;
	dev->hold_kib = opts->hold_kib;
	dev->rx_burst = opts->rx_burst;
	dev->cnp_dscp = opts->cnp_dscp;
	memcpy(dev->dscp_priority, opts->dscp_priority, sizeof(dev->dscp_priority));
	shared->link = link;
	shared->num_engines = opts->engines;
	shared->qpn_shift = QPN_BITS - rte_log2_u32(opts->engines);
	shared->keys.per_pd = opts->dma_key_mode == FER_DMA_KEY_PER_PD;
	shared->keys.grace.epoch = 1;
	id_table_init(&shared->keys.table, &dev->registry.heap, &shared->keys.grace, NULL);
	event_queue_init(&shared->events);
	return dev;
}

static int start_device(struct fer_dev *dev, const int *sockets)
{
	struct fer_link *link = dev->shared.link;
	const struct link_request request = {.engines = dev->shared.num_engines,
					     .sockets = sockets,
					     .qpn_shift = dev->shared.qpn_shift,
					     .report = dev_on_link_event,
					     .report_arg = dev,
					     .try_report = dev_try_link_event};

	/* An early report waits here for the engines. */
	dev_lock(dev);

	int error = link->ops->start(link, &request);
	const bool started = !error;

	if (started)
		error = create_parts(dev, sockets);
	dev->link_up = link->up;
	dev->open = !error;
	dev_unlock(dev);
	if (!error)
		error = beside_kernel_start(dev);
	if (error && started) {
		destroy_parts(&dev->shared);
		link->ops->stop(link);
	}
	return error;
}

static int check_classes(const struct fer_dev_opts *opts)
{
	for (unsigned int dscp = 0; dscp <= MAX_DSCP; dscp++)
		if (check_range("dscp_priority", opts->dscp_priority[dscp], 0, MAX_PRIORITY))
			return -EINVAL;
	if (check_reserved("fer_dev_opts", &opts->reserved, sizeof(opts->reserved)))
		return -EINVAL;
	return opts->cnp_dscp == FER_CNP_DSCP_SAME
		       ? 0
		       : check_range("cnp_dscp", opts->cnp_dscp, 0, MAX_DSCP);
}

int fer_dev_open(struct fer_link *link, const struct fer_dev_opts *given, struct fer_dev **dev)
{
	struct fer_dev_opts opts;
	int sockets[MAX_ENGINES] = {0};
	int error = OPTIONS_LOAD(fer_dev_opts, &opts, given);

	if (error)
		return error;
	if (REQUIRE(link) || REQUIRE(dev) || check_range("engines", opts.engines, 1, MAX_ENGINES) ||
	    check_range("dma_key_mode", opts.dma_key_mode, 0, FER_DMA_KEY_PER_PD) ||
	    check_range("rx_burst", opts.rx_burst, 1, LINK_BURST) ||
	    check_range("hold_kib", opts.hold_kib, 0, MAX_HOLD_KIB) || check_classes(&opts) ||
	    choose_sockets(link, &opts, sockets))
		return -EINVAL;
	if (link->taken)
		return refuse(EBUSY, "link %s belongs to a device already", link->name);

	struct fer_dev *created = allocate_device(link, &opts, sockets[0]);

	if (!created)
		return -ENOMEM;
	error = start_device(created, sockets);
	if (error) {
		free_device(created);
		return error;
	}
	link->taken = true;
	grace_register(&created->shared.keys.grace);
	query_add_device(created);
	*dev = created;
	return 0;
}

static int check_unserved(const struct fer_dev *dev)
{
	for (unsigned int i = 0; i < dev->shared.num_engines; i++) {
		if (dev->shared.engines[i]->service == SERVICE_STANDBY)
			return refuse(EBUSY, "the device has a standby; destroy that first");
		if (dev->shared.engines[i]->service != SERVICE_NONE)
			return refuse(EBUSY, "engine %u is running; call fer_engine_stop() first",
				      i);
	}
	return 0;
}

static int check_unused(const struct fer_dev *dev)
{
	if (dev->pds || dev->cqs || dev->ind_tables || dev->cm_channels)
		return refuse(
			EBUSY,
			"the device still has %u PDs, %u CQs, %u indirection tables and %u CM "
			"channels; destroy them first",
			dev->pds, dev->cqs, dev->ind_tables, dev->cm_channels);
	return check_unserved(dev);
}

/* Datagrams have completed, so the program takes them as sent. The link's clock may stand still. */
static void send_parked_frames(struct dev_shared *shared)
{
	const uint64_t deadline =
		rte_get_timer_cycles() + rte_get_timer_hz() / (SECONDS / HOP_OVERDUE);
	bool expecting = false;

	do {
		const bool expected = expecting;

		expecting = false;
		for (unsigned int i = 0; i < shared->num_engines; i++)
			expecting |= engine_expects_neighbour(shared->engines[i]);
		/* One more round, for frames that leave through another engine's queue. */
		for (unsigned int i = 0; i < shared->num_engines && (expecting || expected); i++)
			engine_poll(shared->engines[i]);
	} while (expecting && rte_get_timer_cycles() < deadline);
}

/* Takes the device out of the process's lists, if `check` lets it go. */
static int retire(struct fer_dev *dev, int (*check)(const struct fer_dev *))
{
	if (REQUIRE(dev))
		return -EINVAL;
	dev_lock(dev);

	int error = check(dev);

	dev->open = error != 0;
	dev_unlock(dev);
	if (error)
		return error;
	query_remove_device(dev);
	kernel_interface_close(dev);
	send_parked_frames(&dev->shared);
	beside_kernel_stop(dev);
	if (dev->shared.capture && fer_capture_stop(dev, NULL, 0))
		LOG(ERR, "%s", fer_last_error());
	grace_unregister(&dev->shared.keys.grace);
	return 0;
}

static void close_link(struct fer_link *link)
{
	link->ops->stop(link);
	link->ops->close(link);
}

int fer_dev_close(struct fer_dev *dev)
{
	const int error = retire(dev, check_unused);

	if (error)
		return error;
	destroy_parts(&dev->shared);
	close_link(dev->shared.link);
	free_device(dev);
	return 0;
}

int fer_dev_abandon(struct fer_dev *dev)
{
	const int error = retire(dev, check_unserved);

	if (error)
		return error;
	/* Never leaving, so that a poll which is late finds the engine taken. */
	for (unsigned int i = 0; i < dev->shared.num_engines; i++)
		while (!engine_enter(dev->shared.engines[i]))
			sched_yield();
	close_link(dev->shared.link);
	return 0;
}

struct fer_engine *fer_dev_engine(struct fer_dev *dev, unsigned int index)
{
	return index < dev->shared.num_engines ? dev->shared.engines[index] : NULL;
}

uint32_t dev_max_mtu(const struct fer_dev *dev, bool ipv4)
{
	return net_max_mtu(dev->shared.net, ipv4);
}

int fer_dev_query(struct fer_dev *dev, struct fer_dev_info *info, size_t size)
{
	if (REQUIRE(dev) || REQUIRE(info))
		return -EINVAL;

	const struct dev_shared *shared = &dev->shared;
	const struct fer_link *link = shared->link;

	pthread_mutex_lock(&dev->registry.lock);

	const uint32_t keys = shared->keys.table.count;

	pthread_mutex_unlock(&dev->registry.lock);
	dev_lock(dev);

	const unsigned int cm_count = cm_objects(shared->cm);
	struct fer_dev_info ours = {
		.link_up = dev->link_up,
		.dma_key_mode = shared->keys.per_pd ? FER_DMA_KEY_PER_PD : FER_DMA_KEY_DEVICE,
		.guid = cm_guid(shared->cm),
		.speed_mbps = link->speed_mbps,
		.numa_node = link->socket,
		.engines = shared->num_engines,
		.link_queues = link->queues,
		.link_mtu = net_mtu(shared->net),
		.max_mtu = dev_max_mtu(dev, true),
		.local_dma_lkey = shared->keys.per_pd ? FER_KEY_INVALID : 0,
		.dump_fill_lkey = DUMP_FILL_KEY,
		.max_keys = MAX_KEYS,
		.max_qps = MAX_QPS,
		.max_queue_depth = MAX_QUEUE_DEPTH,
		.max_cq_depth = MAX_CQ_DEPTH,
		.max_sge = MAX_SGE,
		.max_inline = MAX_INLINE,
		.guards = guards_offered(),
		.max_reads = MAX_READS,
		.max_fast_reg_pages = MAX_FAST_REG_PAGES,
		.max_ind_table = MAX_IND_TABLE,
		.max_engines = MAX_ENGINES,
		.max_message = MAX_MESSAGE,
		.pds = dev->pds,
		.keys = keys,
		.cqs = dev->cqs,
		.wqs = dev->wqs,
		.qps = dev->qps,
		.ahs = dev->ahs,
		.ind_tables = dev->ind_tables,
		.cm_objects = cm_count + dev->cm_channels,
		.memory_bytes = dev->memory_bytes,
	};

	memcpy(ours.mac, &link->mac, sizeof(ours.mac));
	dev_unlock(dev);
	strlcpy(ours.name, link->name, sizeof(ours.name));
	strlcpy(ours.driver, link->driver, sizeof(ours.driver));
	copy_out(info, size, &ours, sizeof(ours));
	return 0;
}
