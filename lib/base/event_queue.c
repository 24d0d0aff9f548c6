/* SPDX-License-Identifier: BSD-3-Clause */
/* Event queues. */
#include "base/event_queue.h"

#include <rte_common.h>

#include "base/wakeup.h"

void event_queue_init(struct event_queue *queue)
{
	*queue = (struct event_queue){.fd = -1};
	TAILQ_INIT(&queue->unread);
}

void event_queue_fini(struct event_queue *queue)
{
	if (queue->fd >= 0)
		wakeup_close(queue->fd);
}

static void wake(struct event_queue *queue)
{
	if (queue->fd >= 0)
		wakeup_raise(queue->fd);
}

void event_queue_raise(struct event_queue *queue, struct event_node *node, uint32_t bits)
{
	if (bell_ring(&queue->board, &node->bell, bits))
		wake(queue);
}

static void collect(struct event_queue *queue)
{
	if (bell_board_empty(&queue->board))
		return;
	queue->backlog = true;
	for (struct bell *bell = bell_board_take(&queue->board), *next; bell; bell = next) {
		struct event_node *node = container_of(bell, struct event_node, bell);

		next = bell->next;
		if (!node->unread)
			TAILQ_INSERT_TAIL(&queue->unread, node, entry);
		node->unread |= bell_answer(bell);
	}
}

/*
 * Clears the descriptor once all is read. A raise may still write to it afterwards, for an event
 * that was taken already; `backlog` stays set so that the next reader comes here and clears it.
 */
static void settle(struct event_queue *queue)
{
	if (!TAILQ_EMPTY(&queue->unread))
		return;
	if (queue->fd < 0) {
		queue->backlog = false;
		return;
	}
	wakeup_clear(queue->fd);
	if (!bell_board_empty(&queue->board))
		wake(queue);
}

static uint32_t mark_read(struct event_queue *queue, struct event_node *node, uint32_t bits)
{
	bits &= node->unread;
	node->unread &= ~bits;
	if (bits && !node->unread)
		TAILQ_REMOVE(&queue->unread, node, entry);
	return bits;
}

struct event_node *event_queue_take(struct event_queue *queue, unsigned int *bit)
{
	collect(queue);

	struct event_node *node = TAILQ_FIRST(&queue->unread);

	if (node) {
		*bit = (unsigned int)__builtin_ctz(node->unread);
		mark_read(queue, node, 1U << *bit);
	}
	settle(queue);
	return node;
}

uint32_t event_queue_cancel(struct event_queue *queue, struct event_node *node)
{
	collect(queue);

	uint32_t bits = mark_read(queue, node, UINT32_MAX);

	if (bits)
		settle(queue);
	return bits;
}

int event_queue_fd(struct event_queue *queue)
{
	if (queue->fd >= 0)
		return queue->fd;

	int fd = wakeup_create();

	if (fd < 0)
		return fd;
	queue->fd = fd;
	if (!event_queue_empty(queue))
		wake(queue);
	queue->backlog = true;
	return fd;
}
