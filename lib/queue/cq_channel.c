/* SPDX-License-Identifier: BSD-3-Clause */
/* Notifying a channel, and taking or dropping its notifications. */
#include "queue/cq_channel.h"

#include <sched.h>

#include "base/wakeup.h"
#include "queue/cq.h"

void cq_channel_join(struct fer_cq *cq, struct fer_cq_channel *channel, void *context)
{
	if (!channel)
		return;
	cq->channel = channel;
	cq->member.context = context;
	pthread_mutex_lock(&channel->lock);
	channel->members++;
	pthread_mutex_unlock(&channel->lock);
}

void cq_channel_notify(struct fer_cq *cq)
{
	struct fer_cq_channel *channel = cq->channel;

	atomic_fetch_add(&channel->arriving, 1);
	bell_ring_counted(&channel->board, &cq->member.bell);
	wakeup_raise(channel->fd);
	atomic_fetch_sub(&channel->arriving, 1);
}

static void collect(struct fer_cq_channel *channel)
{
	for (struct bell *bell = bell_board_take(&channel->board), *next; bell; bell = next) {
		struct cq_member *member = container_of(bell, struct cq_member, bell);

		next = bell->next;
		if (!member->unread)
			TAILQ_INSERT_TAIL(&channel->unread, member, entry);
		member->unread += bell_answer(bell);
	}
}

bool cq_channel_take(struct fer_cq_channel *channel, struct fer_cq_event *event)
{
	pthread_mutex_lock(&channel->lock);
	collect(channel);

	struct cq_member *member = TAILQ_FIRST(&channel->unread);
	const bool taken = member && wakeup_take_token(channel->fd);

	if (taken) {
		TAILQ_REMOVE(&channel->unread, member, entry);
		if (--member->unread)
			TAILQ_INSERT_TAIL(&channel->unread, member, entry);
		event->cq = container_of(member, struct fer_cq, member);
		event->context = member->context;
	}
	pthread_mutex_unlock(&channel->lock);
	return taken;
}

/* A reader may have spent this CQ's token on another engine's notification, whose own is to come.
 */
static void drop_token(struct fer_cq_channel *channel)
{
	for (;;) {
		const bool arriving = atomic_load(&channel->arriving);

		if (wakeup_take_token(channel->fd) || !arriving)
			return;
		sched_yield();
	}
}

void cq_channel_leave(struct fer_cq *cq)
{
	struct fer_cq_channel *channel = cq->channel;

	if (!channel)
		return;
	pthread_mutex_lock(&channel->lock);
	collect(channel);
	if (cq->member.unread)
		TAILQ_REMOVE(&channel->unread, &cq->member, entry);
	for (; cq->member.unread; cq->member.unread--)
		drop_token(channel);
	channel->members--;
	pthread_mutex_unlock(&channel->lock);
}
