/* SPDX-License-Identifier: BSD-3-Clause */
/* How other threads get an engine's attention. */
#ifndef FERRULE_QUEUE_DOORBELL_H
#define FERRULE_QUEUE_DOORBELL_H

#include <stdalign.h>

#include <rte_branch_prediction.h>
#include <rte_common.h>

#include "base/bell.h"
#include "base/wakeup.h"

/* What a standby is doing about the engine. */
enum {
	DOORBELL_WATCHED, /* Somebody polls it for the program, or it has no standby. */
	DOORBELL_DOZING,  /* It is left to the program. A post does not wake the standby. */
	DOORBELL_SUMMONED
};

struct doorbell {
	alignas(RTE_CACHE_LINE_SIZE) struct bell_board board;
	atomic_bool sleeping;
	_Atomic uint8_t attention;
	int fd;
};

enum {
	RUNG_BY_QP = 1,
	RUNG_BY_WQ = 2,
	RUNG_BY_CQ = 4
};

/* Follows a sequentially consistent write of the news. Enters the kernel only for a sleeper. */
static inline void doorbell_wake(struct doorbell *doorbell)
{
	if (unlikely(doorbell->sleeping) && atomic_exchange(&doorbell->sleeping, false))
		wakeup_raise(doorbell->fd);
}

/* The program is about to stop polling, so a standby should not wait to find that out. */
static inline void doorbell_summon(struct doorbell *doorbell)
{
	if (doorbell->attention != DOORBELL_SUMMONED &&
	    atomic_exchange(&doorbell->attention, DOORBELL_SUMMONED) == DOORBELL_DOZING)
		wakeup_raise(doorbell->fd);
}

static inline void doorbell_ring(struct doorbell *doorbell, struct bell *bell, uint32_t who)
{
	if (bell_ring(&doorbell->board, bell, who))
		doorbell_wake(doorbell);
}

/* For a send queue, which has one poster. */
static inline void doorbell_ring_qp(struct doorbell *doorbell, struct bell *bell)
{
	if (bell_ring_alone(&doorbell->board, bell, RUNG_BY_QP))
		doorbell_wake(doorbell);
}

#endif
