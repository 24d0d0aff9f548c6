/* SPDX-License-Identifier: BSD-3-Clause */
/* BTH opcodes, and the one table that describes them. */
#ifndef FERRULE_WIRE_OPCODE_H
#define FERRULE_WIRE_OPCODE_H

#include <stdint.h>

enum opcode {
	OP_SEND_FIRST,
	OP_SEND_MIDDLE,
	OP_SEND_LAST,
	OP_SEND_LAST_IMM,
	OP_SEND_ONLY,
	OP_SEND_ONLY_IMM,
	OP_WRITE_FIRST,
	OP_WRITE_MIDDLE,
	OP_WRITE_LAST,
	OP_WRITE_LAST_IMM,
	OP_WRITE_ONLY,
	OP_WRITE_ONLY_IMM,
	OP_READ_REQUEST,
	OP_READ_FIRST,
	OP_READ_MIDDLE,
	OP_READ_LAST,
	OP_READ_ONLY,
	OP_ACK,
	OP_ATOMIC_ACK,
	OP_COMPARE_SWAP,
	OP_FETCH_ADD,
	OP_SEND_LAST_INV = 0x16,
	OP_SEND_ONLY_INV,

	/* The top three bits name the transport. */
	OP_TRANSPORT = 0xe0,
	OP_RC = 0x00,
	OP_UC = 0x20,
	OP_UD = 0x60,
	OP_CNP = 0x81,
};

enum opcode_flags {
	IS_FIRST = 1 << 0,
	IS_LAST = 1 << 1,
	IS_ONLY = IS_FIRST | IS_LAST,
	IS_SEND = 1 << 2,
	IS_WRITE = 1 << 3,
	IS_READ = 1 << 4,
	IS_ATOMIC = 1 << 5,
	IS_RESPONSE = 1 << 6, /* Alone, an acknowledgement. */
	IS_CNP = 1 << 7,
	HAS_RETH = 1 << 8, /* This, the AETH or the DETH directly follows the BTH. */
	HAS_AETH = 1 << 9,
	HAS_IMM = 1 << 10, /* This or the key to invalidate directly precedes the payload. */
	HAS_INV = 1 << 11,
	HAS_PAYLOAD = 1 << 12,
};

struct opcode_info {
	uint16_t flags;	  /* 0 for an unknown opcode. */
	uint16_t headers; /* Bytes between the BTH and the payload. */
};

extern __attribute__((visibility("hidden"))) const struct opcode_info opcode_table[256];

#endif
