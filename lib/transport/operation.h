/* SPDX-License-Identifier: BSD-3-Clause */
/* What each operation of a send queue is, and which QPs have it. */
#ifndef FERRULE_TRANSPORT_OPERATION_H
#define FERRULE_TRANSPORT_OPERATION_H

#include <ferrule/qp.h>

#include "wire/opcode.h"

enum operation_kind {
	MESSAGE, /* Carries data to the peer, and ends with an ACK. */
	FETCH,	 /* A READ or atomic: ends with its response. */
	LOCAL,	 /* Changes a key, and sends nothing. */
};

struct operation {
	uint8_t kind;
	uint8_t qp_types; /* A bit for each enum fer_qp_type. */
	bool names_remote_memory;
	bool atomic;
	uint8_t opcodes[4]; /* By IS_FIRST and IS_LAST. */
};

enum {
	/* A power of two, with a row of zeros for each that does not exist. */
	OPERATIONS = 16
};

extern __attribute__((visibility("hidden"))) const struct operation operations[OPERATIONS];

static inline bool operation_allowed(unsigned int op, enum fer_qp_type type)
{
	return op < OPERATIONS && operations[op].qp_types >> type & 1;
}

/* RC and UC. */
static inline bool is_connected_type(enum fer_qp_type type)
{
	return type == FER_QP_RC || type == FER_QP_UC;
}

#endif
