/* SPDX-License-Identifier: BSD-3-Clause */
/* An NVMe over Fabrics target on Ferrule: its objects, and which file does what. */
#ifndef NVMEOF_TARGET_H
#define NVMEOF_TARGET_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include <liburing.h>
#include <rte_common.h>

#include <ferrule/ferrule.h>

#include "layout.h"

#define MILLISECONDS UINT64_C(1000000)
#define SECONDS (1000 * MILLISECONDS)

enum {
	MAX_TRANSFER = 128 << 10,
	IN_CAPSULE_DATA = NVME_PAGE,
	MAX_NAMESPACES = 32,
	MAX_QUEUES = 1024, /* Of all hosts together. */
	/* Beyond those are a few for newcomers, so that no host can keep the others out. */
	QUEUE_LIMIT = MAX_QUEUES + 128,
	MAX_IO_QUEUES = 64, /* Of one controller. */
	MAX_QUEUE_SLOTS = 128,
	MAX_ASYNC_EVENTS = 4,
	MAX_READ_SGES = 4,
	MAX_POSTED = 4, /* By a request at once: two for a key, the data and the response. */
	STRIPE_BLOCKS = MAX_TRANSFER >> BLOCK_SHIFT,
	ORDER_BUCKETS = 1024,
	/* A request lasts until its response is acknowledged, which may be after the host has used
	 * its slot again. */
	QUEUE_REQUESTS = 3 * MAX_QUEUE_SLOTS,
	UNCONNECTED_REQUESTS = 16,
	/* Each QP can hold one for as long as it likes, by sending only the start of a capsule. */
	WORKER_CAPSULES = QUEUE_LIMIT + 256,
	SHARED_PAGES = 512,
	SHARED_LARGE_BUFFERS = 64,
	/* Only a request that has a buffer can post, or use the disk. */
	MAX_ACTIVE_REQUESTS = SHARED_PAGES + SHARED_LARGE_BUFFERS + 2 * QUEUE_LIMIT,
};

enum buffer_class {
	BUFFER_PAGE,
	BUFFER_LARGE, /* Of MAX_TRANSFER bytes. */
	BUFFER_CLASSES,
};

/* What a buffer for so much data needs, if any namespace is protected. */
#define PROTECTED_SIZE(size) ((size) + (size) / 4)

/* The local DMA key: every buffer here is DPDK memory, and none is registered. */
#define LKEY 0

/* What a block in an image's last page should hold. */
struct tail_block {
	uint16_t used;	/* Its bytes up to the last that is not zero; 0 during a write. */
	uint64_t since; /* The disk's `tail_writes` when that became so. */
};

/* A namespace. */
struct disk {
	uint32_t nsid;
	uint64_t blocks;
	uint64_t size; /* Of its RAM or file. */
	bool is_protected;
	uint8_t uuid[16];
	int fd; /* -1 in RAM. */
	uint8_t *ram;
	atomic_bool *written; /* For each page of plain `ram`. */

	bool is_image; /* A regular file, which others can resize. */
	atomic_bool truncated;
	uint64_t *canary; /* NULL if the file cannot be mapped. */
	uint64_t canary_value;
	uint64_t tail_start;	 /* The first block of the last page. */
	struct tail_block *tail; /* Under the lock. NULL if it is not watched. */
	_Atomic uint64_t tail_writes;

	/* A file's syncs, which are its flushes and durable writes, are numbered from 1. */
	pthread_mutex_t lock;
	TAILQ_HEAD(, request) syncs; /* Those that the kernel has, oldest first. */
	uint64_t last_begun;
	_Atomic uint64_t ended_up_to;
	_Atomic uint64_t failed_up_to; /* `last_begun` at the latest failure, or 0. */
};

struct subsystem {
	const char *nqn;
	uint16_t port;
	bool allow_any_host;
	const char **allowed_hosts; /* Their NQNs. */
	unsigned int allowed_host_count;
	unsigned int namespace_count;
	bool has_protection; /* In any namespace. */
	struct disk namespaces[MAX_NAMESPACES];
};

TAILQ_HEAD(request_list, request);
STAILQ_HEAD(request_queue, request);

/* A worker's buffers of one class, which its hosts share. */
struct pool {
	uint8_t *memory;
	uint8_t *free_buffers[SHARED_PAGES];
	unsigned int free_count;
	TAILQ_HEAD(, share) waiting;
};

/* One host's use of one pool. */
struct share {
	unsigned int held;
	struct request_list waiting;
	TAILQ_ENTRY(share) entry;
	SLIST_HEAD(, signature_key) keys; /* That no request has. */
} __rte_cache_aligned;

/* A queue's own buffer of one class, which no other can take. */
struct reserve {
	uint8_t *buffer;
	bool in_use;
	struct request_list waiting;
};

/* All the queues from one IP address, which share a PD that no other host's do. */
struct remote_host {
	LIST_ENTRY(remote_host) entry;
	struct fer_ip ip;
	struct fer_pd *pd;
	unsigned int queues;
	struct share shares[][BUFFER_CLASSES]; /* For each worker. */
};

/* Worker 0 runs every admin queue, so only what I/O queues touch is atomic or under the lock. */
struct controller {
	struct nvme_connect_data identity;
	uint16_t id;
	bool discovery;
	LIST_HEAD(, queue) queues; /* Locked. */
	uint32_t config;
	_Atomic uint32_t status;
	atomic_bool write_through;
	atomic_bool heard;
	uint32_t event_mask;
	uint32_t keep_alive_ms;
	unsigned int async_events;
	uint64_t last_heard;
};

/* A receive buffer. It is posted again as soon as its command has been taken out. */
struct capsule {
	struct nvme_command command;
	uint8_t data[IN_CAPSULE_DATA];
};

/* The part of a write that lies in one stripe of a namespace. Under its bucket's lock. */
struct extent {
	struct bucket *bucket;
	const struct disk *disk;
	uint64_t stripe;
	uint64_t blocks[STRIPE_BLOCKS / 64]; /* A bit for each that it is still to write. */
	bool superseded;		     /* A later write has cleared some of them. */
	bool reads; /* Instead, it is a read's. That only claims, and does not arrive. */
	struct request_queue waiters;
	TAILQ_ENTRY(extent) by_arrival, by_claim;
};

TAILQ_HEAD(extent_list, extent);

/* The unfinished writes, from all lcores, to the stripes that hash to it. */
struct bucket {
	pthread_mutex_t lock;
	struct extent_list arrived;
	struct extent_list claimed;
	const struct queue *writer; /* Of the last write to arrive. It may have been freed. */
	uint64_t writer_epoch;	    /* When that arrived. */
	uint64_t others_epoch;	    /* When the last from any other queue did. */
} __rte_cache_aligned;

struct order {
	/* A clock that moves only when a queue is probed, so that lcores seldom write it. */
	_Atomic uint64_t epoch;
	struct bucket buckets[ORDER_BUCKETS];
};

typedef void request_step(struct request *request);

/* The life of a command. */
struct request {
	struct nvme_command command;
	struct queue *queue;
	request_step *next;   /* When the buffer, the host's data or the disk is ready. */
	request_step *repost; /* If what it posted is cancelled, behind a bad block. */
	struct fer_sge sges[MAX_READ_SGES]; /* Of its data. */
	uint8_t sge_count;
	bool resumes; /* Its response answers a bad block. */
	bool key_posted;
	struct signature_key *key; /* Or NULL. */
	const uint8_t *capsule_data;
	uint8_t *saved_data; /* A copy of that, while it waits for a buffer. */
	uint8_t *data;	     /* Its buffer, or NULL. */
	enum buffer_class buffer_class;
	struct disk *disk;
	uint64_t result;
	uint32_t received; /* Bytes at `capsule_data`. */
	uint32_t length;   /* Of the transfer. */
	uint32_t blocks;
	int32_t disk_result;
	uint16_t status;
	bool claimed;
	bool may_be_abandoned; /* A write that another queue's may have overtaken on its way here.
				*/
	uint64_t post_epoch;   /* When it last posted. */
	uint8_t extent_count;  /* Nonzero while it has a place in the order. */
	struct extent extents[2];
	uint32_t run_start, run_end; /* Those of its blocks that are being written. */
	uint64_t tail_writes;	     /* The disk's, when a read began. */
	uint64_t sync;		     /* Its number, or 0 if it is not one. */
	uint64_t last_overlap;	     /* The last sync that began before this one ended. */
	TAILQ_ENTRY(request) syncing;
	TAILQ_ENTRY(request) in_share, in_reserve; /* While it waits for a buffer. */
	STAILQ_ENTRY(request) waiting;		   /* For anything else, or for a command. */
};

/* One connection. Its worker owns it; others only read it under the lock, or doom it. */
struct queue {
	LIST_ENTRY(queue) entry, in_controller;
	STAILQ_ENTRY(queue) closing;
	struct worker *worker;
	struct remote_host *host;
	struct controller *controller; /* NULL until the Connect command. */
	struct fer_qp *qp;
	struct fer_cm_id *id; /* NULL once it is closing. */
	struct fer_ip local_ip;
	uint64_t opened;
	uint64_t alive_epoch; /* Its host still had it open in this epoch. */
	unsigned int requests;
	uint16_t qid;
	uint16_t slots;
	uint16_t head;
	bool probing;
	bool refusal_logged;
	atomic_bool doomed;
	/* Signalled work requests. Worker 0 watches that they keep ending. */
	_Atomic uint64_t posts, completions;
	uint64_t completions_seen, last_progress;
	struct reserve reserves[BUFFER_CLASSES];
	struct request_queue unused;
	struct request request_store[QUEUE_REQUESTS];
};

STAILQ_HEAD(queue_list, queue);

struct traffic {
	_Atomic uint64_t commands;
	_Atomic uint64_t blocks;
};

/* One lcore's share: an engine, and one WQ and one CQ for all the hosts' queues on it. */
struct worker {
	struct target *target;
	struct fer_engine *engine;
	struct fer_cq *cq;
	struct fer_wq *wq;
	unsigned int index;
	struct capsule *capsules;
	struct pool pools[BUFFER_CLASSES];
	struct request_queue runnable; /* They have what they waited for. */
	struct request_queue settling; /* For overlapping syncs to end. */
	struct queue_list drained;     /* Closing, and with no requests left. */
	pthread_mutex_t lock;	       /* For the next two, which other lcores add to. */
	struct request_queue woken;
	struct queue_list doomed;
	atomic_bool has_woken, has_doomed;
	struct io_uring ring;
	bool has_ring;
	unsigned int disk_requests;
	uint32_t checked_disks; /* For truncation, since the batch began. */
	unsigned int io_queues; /* Under the target's lock. */
	struct traffic reads, writes;
};

struct target {
	struct subsystem *subsystem;
	struct fer_dev *dev;
	struct fer_pd *pd; /* Of the WQs. */
	struct order *order;
	struct fer_cm_channel *channel;
	struct fer_cm_id *listener;
	uint32_t zero_lkey; /* Dump-and-fill. */
	uint64_t now;
	uint64_t next_check;
	bool port_lost;	      /* It can serve nobody any more. */
	pthread_mutex_t lock; /* For connecting and closing; I/O commands never take it. */
	LIST_HEAD(, remote_host) hosts;
	LIST_HEAD(, queue) queues;
	unsigned int queue_count;
	uint16_t last_controller;
	unsigned int worker_count;
	struct worker *workers[];
};

/* Whatever can fail prints why, and returns false or NULL. */

/* target.c: the listener and the clock. */

/* Starts to listen, with a worker for each of the device's engines. */
struct target *target_create(struct fer_dev *dev, struct subsystem *subsystem);
/* No other thread may be polling. */
void target_destroy(struct target *target);
/* Accepts connections and keeps time, on worker 0's thread. */
void target_poll(struct target *target, uint64_t now_ns);

/* queue.c: opening and closing queues. The lock is the target's. */

/* Under the lock, like the next. NULL if that address has no queue. */
struct remote_host *host_find(const struct target *target, const struct fer_ip *ip);
bool queue_open(struct target *target, struct fer_cm_id *id, const struct fer_cm_info *ends,
		const struct nvme_rdma_request *request);
/* Has its worker close it. From that worker, or under the lock. NULL reports the QP's failure. */
void queue_doom(struct queue *queue, const char *why);
/* Under the lock. */
void controller_doom_io_queues(const struct controller *controller);
/* After one of its requests has ended. */
void queue_check_drained(struct queue *queue);
/* The worker's CQ must have just been emptied. Returns whether there were any. */
bool queues_close_doomed(struct worker *worker);

/* worker.c: the poll loop. */

struct worker *worker_create(struct target *target, struct fer_engine *engine);
/* Zeroed DPDK memory on its NUMA node. */
void *worker_allocate(const struct worker *worker, size_t size);
void worker_destroy(struct worker *worker);
/* Returns whether there is, or soon will be, work. */
bool worker_poll(struct worker *worker);
/* Has its worker take its next step. Any thread. */
void worker_wake(struct request *request);

/* pool.c: who gets a buffer, and when. */

bool pools_create(struct worker *worker);
void pools_destroy(struct worker *worker);
void shares_init(struct share shares[BUFFER_CLASSES]);
/* A queue needs its reserve of a class before it takes such a buffer. */
bool reserve_create(struct queue *queue, enum buffer_class kind);
void reserves_destroy(struct queue *queue);
/* Sets `data`, or else returns false and makes the request runnable once it has. */
bool buffer_take(struct request *request, enum buffer_class kind);
void buffer_return(struct request *request);
struct share *request_share(const struct request *request);

/* request.c: a command's arrival, its data and its response. */

/* The capsule is free again on return. */
void request_begin(struct queue *queue, const struct capsule *capsule, uint32_t length);
/* Takes its next step, unless its queue is closing. */
void request_proceed(struct request *request);
/* Checks that the command's SGL describes just this transfer. Returns a status. */
uint16_t request_map(struct request *request, uint32_t length, bool to_host);
/* Points `data` at room for so many bytes, waiting if need be. Once for each request. */
void request_borrow(struct request *request, uint32_t length, request_step *next);
/* Brings the host's data to `data`. A write that its host has given up gets no further. */
void request_fetch(struct request *request, request_step *next);
/* Sends data, and success. It must have borrowed. */
void request_reply(struct request *request, const struct fer_sge *sges, unsigned int count);
/* The same for the blocks in its buffer. */
void request_reply_blocks(struct request *request);
/* Something that it posted has ended with this. */
void request_complete(const struct fer_wc *wc);
void request_finish(struct request *request, uint16_t status);
void request_succeed(struct request *request);
/* Ends a request with no response. */
void request_release(struct request *request);

/* The commands. Each of these leads to a reply, a finish or a release. */

void fabrics_execute(struct request *request);	/* fabrics.c */
void admin_execute(struct request *request);	/* admin.c */
void identify_execute(struct request *request); /* pages.c */
void log_execute(struct request *request);	/* pages.c */
void io_execute(struct request *request);	/* io.c */

/*
 * order.c: the order of writes to the same blocks. A write makes these calls in turn. A protected
 * read claims its blocks too, or it could find new data with an old tuple.
 */

bool order_create(struct target *target);
void order_destroy(struct target *target);
/* As soon as its command has arrived. */
void order_enter(struct request *request);
/* Once it has its data. If this returns false, call it again from `retry`. */
bool order_claim(struct request *request, request_step *retry);
/* A read's only call before order_leave(). Reads do not wait for each other. */
bool order_claim_to_read(struct request *request, request_step *retry);
/* Moves on to the next run of blocks that no later write has replaced, if there is one. */
bool order_next_run(struct request *request);
bool order_is_superseded(const struct request *request);
/* Before it is answered, and at any stage if it gives up. */
void order_leave(struct request *request, bool landed);

/* file.c: Read, Write and Flush on a file, once they have been checked. */

void file_read(struct request *request);
void file_write(struct request *request);
void file_flush(struct request *request);
void file_flush_all(struct request *request);
/* Submits requests and ends them. Returns whether any were under way. */
bool file_poll(struct worker *worker);

/* truncation.c: noticing that an image has been cut short. */

void truncation_watch(struct disk *disk);
/* Sets `truncated` for good if the file has ever lost its end. Any thread. */
void truncation_check(struct disk *disk);
/* Tells of a write's run, before the kernel has it and once it has landed. */
void truncation_note_run(const struct request *request, bool landed);
/* Sets `truncated` too, if a read has brought zeros in place of data in the last page. */
void truncation_check_read(const struct request *request);
void truncation_unwatch(struct disk *disk);

/* protection.c: the signature keys of protected namespaces. */

uint32_t protection_wire_block(const struct request *request);
/* These return a status. The second is for a buffer that has been read from the disk. */
uint16_t protection_check_command(const struct request *request);
uint16_t protection_check_slots(struct request *request);
/* Gives a request that has its buffer a key, and an SGE under it. On false, the queue is doomed. */
bool protection_begin(struct request *request);
/* Fills in the work requests that map the key, and returns how many. */
unsigned int protection_map(struct request *request, struct fer_send_wr wrs[2]);
void protection_end(struct request *request);
void protection_free_keys(struct share *share);
/* The status for a completion with a bad block. */
uint16_t protection_status(const struct request *request, const struct fer_wc *wc);

/* image.c: protected files. `size` is the namespace's at first, and then the file's. */

bool image_create(const char *path, uint64_t size);
/* Prints nothing. */
bool image_is_protected(int fd, uint64_t size);
bool image_read_label(int fd, const char *path, uint64_t size, struct image_label *label);

/* namespace.c */

bool nqn_is_valid(const char *nqn);
bool size_is_valid(const char *name, uint64_t size);
bool namespace_add_ram(struct subsystem *subsystem, uint64_t size, bool is_protected);
bool namespace_add_file(struct subsystem *subsystem, const char *path, bool is_protected);
/* NULL if there is no such namespace. */
struct disk *namespace_find(struct subsystem *subsystem, uint32_t nsid);
/* Returns whether everything that was written is durable. */
bool namespaces_close(struct subsystem *subsystem);
void digest(uint8_t result[16], const char *first, const char *second);

static inline struct subsystem *request_subsystem(const struct request *request)
{
	return request->queue->worker->target->subsystem;
}

static inline struct order *request_order(const struct request *request)
{
	return request->queue->worker->target->order;
}

/* For a counter that has one writer, and so needs no locked instruction. */
static inline void counter_add(_Atomic uint64_t *counter, uint64_t more)
{
	atomic_store_explicit(counter, *counter + more, memory_order_relaxed);
}

/* The ID of a work request that is not its request's last, and so completes only if it fails. */
static inline uint64_t step_id(const struct request *request)
{
	return (uintptr_t)request | 1;
}

/* Where one of a request's blocks is in its namespace, and in its buffer. */
static inline uint64_t disk_offset(const struct request *request, uint32_t block)
{
	const uint64_t lba = request->command.io.lba + block;

	return request->disk->is_protected ? slot_offset(lba) : lba << BLOCK_SHIFT;
}

static inline uint32_t buffer_offset(const struct request *request, uint32_t block)
{
	return (uint32_t)(disk_offset(request, block) - disk_offset(request, 0));
}

/* The bytes that its blocks from `start` up to `end` take in either. */
static inline uint32_t stored_length(const struct request *request, uint32_t start, uint32_t end)
{
	return buffer_offset(request, end - 1) - buffer_offset(request, start) +
	       (request->disk->is_protected ? (uint32_t)sizeof(struct slot) : 1 << BLOCK_SHIFT);
}

#endif
