/* SPDX-License-Identifier: BSD-3-Clause */
/* Raw Ethernet QPs, and the indirection tables that spread their frames. */
#ifndef FERRULE_TRANSPORT_RAW_H
#define FERRULE_TRANSPORT_RAW_H

#include "transport/requester.h"

struct fer_ind_table {
	struct fer_dev *dev;
	uint32_t count;
	uint32_t users;
	uint32_t hash_key[FER_HASH_KEY_SIZE / sizeof(uint32_t)]; /* As it was given. */
	struct fer_wq *wqs[];
};

enum step raw_send(struct fer_qp *qp, struct send_wqe *wqe);

/* Picks the WQ for a frame. Any engine. */
struct fer_wq *raw_steer(const struct fer_qp *qp, const uint8_t *frame, uint32_t length,
			 uint32_t *hash);

/* On the WQ's engine, whose context this is; through a table, that need not be the QP's. */
void raw_receive(struct fer_qp *qp, struct poll_ctx *ctx, struct fer_wq *wq, const uint8_t *frame,
		 uint32_t length, uint32_t hash);

#endif
