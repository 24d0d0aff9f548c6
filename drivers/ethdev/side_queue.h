/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An RX queue for what is not RoCE, so that a flood overflows only that. It is the port's queue 0,
 * which gets whatever no rule takes: few NICs have a rule for "everything else".
 */
#ifndef FERRULE_ETHDEV_SIDE_QUEUE_H
#define FERRULE_ETHDEV_SIDE_QUEUE_H

#include "owned.h"

/* Whether it was asked for, and the port has flow rules and a queue to spare. */
bool side_queue_fits(const struct owned *owned);

/* Numbers the link's queues, with a side queue or without. */
void side_queue_place(struct port *port, bool wanted);

/* Takes RoCE off the side queue of a started port. Returns false, leaving no rule, if it cannot. */
bool side_queue_add_rules(const struct owned *owned);

#endif
