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
	OPERATIONS = 16,
	/* What a request becomes when it ends without being sent, and its QP stays up. */
	OP_UNSENT = OPERATIONS - 1,
};

/* clang-format off */
#define RC (1 << FER_QP_RC)
#define UC (1 << FER_QP_UC)
#define UD (1 << FER_QP_UD)
#define RAW (1 << FER_QP_RAW)
#define SEND(suffix) {OP_SEND_MIDDLE, OP_SEND_FIRST, OP_SEND_LAST##suffix, OP_SEND_ONLY##suffix}
#define WRITE(suffix) {OP_WRITE_MIDDLE, OP_WRITE_FIRST, OP_WRITE_LAST##suffix, OP_WRITE_ONLY##suffix}
#define ONLY(opcode) {[IS_ONLY] = (opcode)}

static const struct operation operations[OPERATIONS] = {
	/*                       kind     qp_types            remote atomic opcodes */
	[FER_OP_SEND]         = {MESSAGE, RC | UC | UD | RAW, false, false, SEND()},
	[FER_OP_SEND_IMM]     = {MESSAGE, RC | UC | UD,       false, false, SEND(_IMM)},
	[FER_OP_SEND_INV]     = {MESSAGE, RC,                 false, false, SEND(_INV)},
	[FER_OP_WRITE]        = {MESSAGE, RC | UC,            true,  false, WRITE()},
	[FER_OP_WRITE_IMM]    = {MESSAGE, RC | UC,            true,  false, WRITE(_IMM)},
	[FER_OP_READ]         = {FETCH,   RC,                 true,  false, ONLY(OP_READ_REQUEST)},
	[FER_OP_COMPARE_SWAP] = {FETCH,   RC,                 true,  true,  ONLY(OP_COMPARE_SWAP)},
	[FER_OP_FETCH_ADD]    = {FETCH,   RC,                 true,  true,  ONLY(OP_FETCH_ADD)},
	[FER_OP_FAST_REG]     = {LOCAL,   RC | UC},
	[FER_OP_BIND]         = {LOCAL,   RC | UC},
	[FER_OP_LOCAL_INV]    = {LOCAL,   RC | UC},
	[FER_OP_SIG_REG]      = {LOCAL,   RC | UC},
	[OP_UNSENT]           = {LOCAL},
};
/* clang-format on */
#undef ONLY
#undef WRITE
#undef SEND
#undef RAW
#undef UD
#undef UC
#undef RC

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
