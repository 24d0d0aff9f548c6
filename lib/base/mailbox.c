/* SPDX-License-Identifier: BSD-3-Clause */
/* Event queues. */
#include "base/mailbox.h"

#include <rte_common.h>

#include "base/wakeup.h"

void mailbox_init(struct mailbox *mailbox)
{
	*mailbox = (struct mailbox){.fd = -1};
	TAILQ_INIT(&mailbox->unread);
}

void mailbox_fini(struct mailbox *mailbox)
{
	if (mailbox->fd >= 0)
		wakeup_close(mailbox->fd);
}

static void wake(struct mailbox *mailbox)
{
	if (mailbox->fd >= 0)
		wakeup_raise(mailbox->fd);
}

void mailbox_raise(struct mailbox *mailbox, struct notice *notice, uint32_t bits)
{
	if (bell_ring(&mailbox->board, &notice->bell, bits))
		wake(mailbox);
}

static void collect(struct mailbox *mailbox)
{
	if (bell_board_empty(&mailbox->board))
		return;
	mailbox->backlog = true;
	for (struct bell *bell = bell_board_take(&mailbox->board), *next; bell; bell = next) {
		struct notice *notice = container_of(bell, struct notice, bell);

		next = bell->next;
		if (!notice->unread)
			TAILQ_INSERT_TAIL(&mailbox->unread, notice, entry);
		notice->unread |= bell_answer(bell);
	}
}

/*
 * Clears the descriptor once all is read. A raise may still write to it afterwards, for an event
 * that was taken already; `backlog` stays set so that the next reader comes here and clears it.
 */
static void settle(struct mailbox *mailbox)
{
	if (!TAILQ_EMPTY(&mailbox->unread))
		return;
	if (mailbox->fd < 0) {
		mailbox->backlog = false;
		return;
	}
	wakeup_clear(mailbox->fd);
	if (!bell_board_empty(&mailbox->board))
		wake(mailbox);
}

static uint32_t mark_read(struct mailbox *mailbox, struct notice *notice, uint32_t bits)
{
	bits &= notice->unread;
	notice->unread &= ~bits;
	if (bits && !notice->unread)
		TAILQ_REMOVE(&mailbox->unread, notice, entry);
	return bits;
}

struct notice *mailbox_take(struct mailbox *mailbox, unsigned int *bit)
{
	collect(mailbox);

	struct notice *notice = TAILQ_FIRST(&mailbox->unread);

	if (notice) {
		*bit = (unsigned int)__builtin_ctz(notice->unread);
		mark_read(mailbox, notice, 1U << *bit);
	}
	settle(mailbox);
	return notice;
}

uint32_t mailbox_cancel(struct mailbox *mailbox, struct notice *notice)
{
	collect(mailbox);

	uint32_t bits = mark_read(mailbox, notice, UINT32_MAX);

	if (bits)
		settle(mailbox);
	return bits;
}

int mailbox_fd(struct mailbox *mailbox)
{
	if (mailbox->fd >= 0)
		return mailbox->fd;

	int fd = wakeup_create();

	if (fd < 0)
		return fd;
	mailbox->fd = fd;
	if (!mailbox_empty(mailbox))
		wake(mailbox);
	mailbox->backlog = true;
	return fd;
}
