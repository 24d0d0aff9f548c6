/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The order of writes to the same blocks: on each block, the write that arrived last wins.
 *
 * A write can stall in two ways. One that has its data depends only on the disk and cannot be
 * called back, so it claims its blocks and others wait for it. One that still lacks its data
 * depends on its host, so nobody waits: a later write goes ahead and, once it has landed, takes its
 * blocks out of the older one.
 *
 * The command itself can be late too. A host gives a command up by closing its queue, which the
 * target may not hear of, and may then write the blocks through another. So if another queue has
 * written near them since this one last acknowledged anything, it must answer again first.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "target.h"

static const struct extent *extents_end(const struct request *request)
{
	return request->extents + request->extent_count;
}

bool order_create(struct target *target)
{
	struct order *order = aligned_alloc(_Alignof(struct order), sizeof(*order));

	if (!order) {
		warn("cannot create the target");
		return false;
	}
	memset(order, 0, sizeof(*order));
	order->epoch = 1;
	for (unsigned int i = 0; i < ORDER_BUCKETS; i++) {
		pthread_mutex_init(&order->buckets[i].lock, NULL);
		TAILQ_INIT(&order->buckets[i].arrived);
		TAILQ_INIT(&order->buckets[i].claimed);
	}
	target->order = order;
	return true;
}

void order_destroy(struct target *target)
{
	for (unsigned int i = 0; target->order && i < ORDER_BUCKETS; i++)
		pthread_mutex_destroy(&target->order->buckets[i].lock);
	free(target->order);
}

/* Both at once, so that two writes have the same order in each and cannot wait for each other. */
static void lock_buckets(const struct request *request)
{
	struct bucket *first = request->extents[0].bucket;
	struct bucket *last = request->extents[request->extent_count - 1].bucket;

	pthread_mutex_lock(&(first < last ? first : last)->lock);
	if (first != last)
		pthread_mutex_lock(&(first < last ? last : first)->lock);
}

static void unlock_buckets(struct request *request)
{
	for (struct extent *extent = request->extents; extent < extents_end(request); extent++)
		pthread_mutex_unlock(&extent->bucket->lock);
}

/* Neighbouring stripes never share a bucket, and namespaces start far apart. */
static struct extent *add_extent(struct request *request, uint64_t stripe)
{
	struct extent *extent = &request->extents[request->extent_count++];
	const uint64_t hash =
		stripe + (uint64_t)request->disk->nsid * (ORDER_BUCKETS / MAX_NAMESPACES);

	*extent = (struct extent){
		.bucket = &request_order(request)->buckets[hash % ORDER_BUCKETS],
		.disk = request->disk,
		.stripe = stripe,
		.reads = request->command.opcode == NVME_READ,
	};
	STAILQ_INIT(&extent->waiters);
	return extent;
}

static void note_arrival(struct request *request, struct bucket *bucket)
{
	if (bucket->writer != request->queue)
		bucket->others_epoch = bucket->writer_epoch;
	bucket->writer = request->queue;
	bucket->writer_epoch = request_order(request)->epoch;
	request->may_be_abandoned |= bucket->others_epoch >= request->queue->alive_epoch;
}

static void add_extents(struct request *request)
{
	const uint64_t end = request->command.io.lba + request->blocks;
	struct extent *part = NULL;

	for (uint64_t lba = request->command.io.lba, count; lba < end; lba += count) {
		if (!part || lba % STRIPE_BLOCKS == 0)
			part = add_extent(request, lba / STRIPE_BLOCKS);
		count = RTE_MIN(end - lba, 64 - lba % 64);
		part->blocks[lba % STRIPE_BLOCKS / 64] = UINT64_MAX >> (64 - count) << lba % 64;
	}
}

void order_enter(struct request *request)
{
	add_extents(request);
	lock_buckets(request);
	for (struct extent *extent = request->extents; extent < extents_end(request); extent++) {
		TAILQ_INSERT_TAIL(&extent->bucket->arrived, extent, by_arrival);
		note_arrival(request, extent->bucket);
	}
	unlock_buckets(request);
}

static bool overlap(const struct extent *a, const struct extent *b)
{
	uint64_t common = 0;

	if (a->stripe != b->stripe || a->disk != b->disk || (a->reads && b->reads))
		return false;
	for (size_t i = 0; i < RTE_DIM(a->blocks); i++)
		common |= a->blocks[i] & b->blocks[i];
	return common != 0;
}

/* The nearest, so that many writes to one block form a chain and each wakes only the next. */
static struct extent *earlier_claim(struct extent *extent)
{
	struct extent *other = extent;

	do {
		other = TAILQ_PREV(other, extent_list, by_claim);
	} while (other && !overlap(other, extent));
	return other;
}

bool order_claim(struct request *request, request_step *retry)
{
	struct extent *blocker = NULL;

	request->next = retry;
	lock_buckets(request);
	for (struct extent *extent = request->extents; extent < extents_end(request); extent++) {
		if (!request->claimed)
			TAILQ_INSERT_TAIL(&extent->bucket->claimed, extent, by_claim);
		if (!blocker)
			blocker = earlier_claim(extent);
	}
	request->claimed = true;
	if (blocker)
		STAILQ_INSERT_TAIL(&blocker->waiters, request, waiting);
	unlock_buckets(request);
	return !blocker;
}

bool order_claim_to_read(struct request *request, request_step *retry)
{
	if (!request->extent_count)
		add_extents(request);
	return order_claim(request, retry);
}

/* With the claim granted no overlapping write can land, so this and the next need no lock. */
bool order_is_superseded(const struct request *request)
{
	return request->extents[0].superseded ||
	       request->extents[request->extent_count - 1].superseded;
}

static bool is_to_write(const struct request *request, uint32_t index)
{
	const uint64_t block = request->command.io.lba % STRIPE_BLOCKS + index;
	const struct extent *extent = &request->extents[block / STRIPE_BLOCKS];

	return extent->blocks[block % STRIPE_BLOCKS / 64] >> block % 64 & 1;
}

bool order_next_run(struct request *request)
{
	uint32_t start = request->run_end, end = request->blocks;

	if (order_is_superseded(request)) {
		while (start < request->blocks && !is_to_write(request, start))
			start++;
		for (end = start; end < request->blocks && is_to_write(request, end);)
			end++;
	}
	request->run_start = start;
	request->run_end = end;
	return start < end;
}

static void supersede_older(const struct extent *extent)
{
	for (struct extent *older = TAILQ_FIRST(&extent->bucket->arrived); older != extent;
	     older = TAILQ_NEXT(older, by_arrival)) {
		if (!overlap(older, extent))
			continue;
		older->superseded = true;
		for (size_t i = 0; i < RTE_DIM(older->blocks); i++)
			older->blocks[i] &= ~extent->blocks[i];
	}
}

void order_leave(struct request *request, bool landed)
{
	struct request_queue waiters = STAILQ_HEAD_INITIALIZER(waiters);

	lock_buckets(request);
	for (struct extent *extent = request->extents; extent < extents_end(request); extent++) {
		if (landed)
			supersede_older(extent);
		if (!extent->reads)
			TAILQ_REMOVE(&extent->bucket->arrived, extent, by_arrival);
		if (request->claimed)
			TAILQ_REMOVE(&extent->bucket->claimed, extent, by_claim);
		STAILQ_CONCAT(&waiters, &extent->waiters);
	}
	unlock_buckets(request);
	request->extent_count = 0;
	for (struct request *waiter = STAILQ_FIRST(&waiters), *next; waiter; waiter = next) {
		next = STAILQ_NEXT(waiter, waiting);
		worker_wake(waiter);
	}
}
