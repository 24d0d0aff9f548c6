/* SPDX-License-Identifier: BSD-3-Clause */
/* The opcode table. */
#include "wire/opcode.h"

#include "wire/headers.h"

#define SEND (IS_SEND | HAS_PAYLOAD)
#define WRITE (IS_WRITE | HAS_PAYLOAD)
#define READ_DATA (IS_READ | IS_RESPONSE | HAS_PAYLOAD)

/* clang-format off */
#define SENDS_AND_WRITES(t) \
	[(t) | OP_SEND_FIRST]     = {SEND | IS_FIRST, 0}, \
	[(t) | OP_SEND_MIDDLE]    = {SEND, 0}, \
	[(t) | OP_SEND_LAST]      = {SEND | IS_LAST, 0}, \
	[(t) | OP_SEND_LAST_IMM]  = {SEND | IS_LAST | HAS_IMM, IMM_SIZE}, \
	[(t) | OP_SEND_ONLY]      = {SEND | IS_ONLY, 0}, \
	[(t) | OP_SEND_ONLY_IMM]  = {SEND | IS_ONLY | HAS_IMM, IMM_SIZE}, \
	[(t) | OP_WRITE_FIRST]    = {WRITE | IS_FIRST | HAS_RETH, RETH_SIZE}, \
	[(t) | OP_WRITE_MIDDLE]   = {WRITE, 0}, \
	[(t) | OP_WRITE_LAST]     = {WRITE | IS_LAST, 0}, \
	[(t) | OP_WRITE_LAST_IMM] = {WRITE | IS_LAST | HAS_IMM, IMM_SIZE}, \
	[(t) | OP_WRITE_ONLY]     = {WRITE | IS_ONLY | HAS_RETH, RETH_SIZE}, \
	[(t) | OP_WRITE_ONLY_IMM] = {WRITE | IS_ONLY | HAS_RETH | HAS_IMM, RETH_SIZE + IMM_SIZE}

const struct opcode_info opcode_table[256] = {
	SENDS_AND_WRITES(OP_RC),
	[OP_SEND_LAST_INV] = {SEND | IS_LAST | HAS_INV, IMM_SIZE},
	[OP_SEND_ONLY_INV] = {SEND | IS_ONLY | HAS_INV, IMM_SIZE},
	[OP_READ_REQUEST]  = {IS_READ | IS_ONLY | HAS_RETH, RETH_SIZE},
	[OP_COMPARE_SWAP]  = {IS_ATOMIC | IS_ONLY, ATOMIC_ETH_SIZE},
	[OP_FETCH_ADD]     = {IS_ATOMIC | IS_ONLY, ATOMIC_ETH_SIZE},
	[OP_READ_FIRST]    = {READ_DATA | IS_FIRST | HAS_AETH, AETH_SIZE},
	[OP_READ_MIDDLE]   = {READ_DATA, 0},
	[OP_READ_LAST]     = {READ_DATA | IS_LAST | HAS_AETH, AETH_SIZE},
	[OP_READ_ONLY]     = {READ_DATA | IS_ONLY | HAS_AETH, AETH_SIZE},
	[OP_ACK]           = {IS_RESPONSE | HAS_AETH, AETH_SIZE},
	[OP_ATOMIC_ACK]    = {IS_RESPONSE | IS_ATOMIC | HAS_AETH, AETH_SIZE + ATOMIC_ACK_SIZE},

	SENDS_AND_WRITES(OP_UC),

	[OP_UD | OP_SEND_ONLY]     = {SEND | IS_ONLY, DETH_SIZE},
	[OP_UD | OP_SEND_ONLY_IMM] = {SEND | IS_ONLY | HAS_IMM, DETH_SIZE + IMM_SIZE},

	[OP_CNP] = {IS_CNP, CNP_SIZE},
};
/* clang-format on */
