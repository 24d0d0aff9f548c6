/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of operations. */
#include "transport/operation.h"

enum {
	RC = 1 << FER_QP_RC,
	UC = 1 << FER_QP_UC,
	UD = 1 << FER_QP_UD,
	RAW = 1 << FER_QP_RAW,
};

/* clang-format off */
#define SEND(suffix) {OP_SEND_MIDDLE, OP_SEND_FIRST, OP_SEND_LAST##suffix, OP_SEND_ONLY##suffix}
#define WRITE(suffix) {OP_WRITE_MIDDLE, OP_WRITE_FIRST, OP_WRITE_LAST##suffix, OP_WRITE_ONLY##suffix}
#define ONLY(opcode) {[IS_ONLY] = (opcode)}

const struct operation operations[OPERATIONS] = {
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
};
/* clang-format on */
