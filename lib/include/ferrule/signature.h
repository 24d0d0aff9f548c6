/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Signature keys: T10-DIF and NVMe protection information, made and checked as data moves.
 *
 * Such a key has a memory side and a wire side, each with or without a tuple after every block.
 * Its addresses and lengths count the wire's bytes, and a transfer is whole blocks. It serves RC
 * and UC QPs that were created with `signatures`.
 */
#ifndef FERRULE_SIGNATURE_H
#define FERRULE_SIGNATURE_H

#include <sys/uio.h>

#include <ferrule/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The checksum in a tuple. `fer_dev_info::guards` has those that are offered. */
enum fer_guard {
	FER_GUARD_NONE,	  /**< The side has no tuples. */
	FER_GUARD_CRC16,  /**< T10's: an 8-byte tuple with a 32-bit reference tag. */
	FER_GUARD_CRC32C, /**< NVMe's: 16 bytes with a 64-bit one, and a storage tag of 0. */
	FER_GUARD_CRC64,  /**< NVMe's: 16 bytes with a 48-bit one. */
};

/** The fields of a tuple, in the order in which they are checked. */
enum fer_tuple_field {
	FER_FIELD_GUARD = 1 << 0,   /**< The checksum of the block. */
	FER_FIELD_APP_TAG = 1 << 1, /**< The application's 16 bits. */
	FER_FIELD_REF_TAG = 1 << 2, /**< Usually the low bits of the block's address. */
};

/** One side of a key. Zeros make one with no tuples. Data is checked as it leaves a side. */
struct fer_protection {
	uint64_t ref_tag;      /**< Of the first block. */
	uint64_t seed;	       /**< Where the guard starts. The standards use 0. */
	uint16_t app_tag;      /**< Of every block. */
	uint16_t app_tag_mask; /**< The bits of it that are checked. */
	uint8_t guard;	       /**< An enum fer_guard. */
	uint8_t type;	       /**< 1 or 2: the reference tag counts up. 3: it stays the same. */
	uint8_t unchecked;     /**< From enum fer_tuple_field. */
	/** Nonzero: an application tag of all ones, in type 3 with such a reference tag, passes. */
	uint8_t escapes;
};

/** The memory behind a signature key, and its two sides. */
struct fer_signature {
	const struct iovec *data;     /**< Whole blocks in all; a block may span entries. */
	uint32_t data_count;	      /**< Entries in `data`. */
	uint32_t block_size;	      /**< Without its tuple: 512 or 4096. */
	struct iovec metadata;	      /**< Memory's tuples. None: each follows its block. */
	struct fer_protection memory; /**< Checked when the key is read. */
	struct fer_protection wire;   /**< Checked when it is written. */
	uint64_t reserved[2];	      /**< Must be zero. */
};

/** Creates a free signature key, for FER_OP_SIG_REG to map with up to so many entries. Control. */
int fer_mr_create_signature(struct fer_pd *pd, uint32_t max_data_count, struct fer_mr **mr);

/** The bytes of the wire side, for a signature that a post has taken. Any thread. */
uint32_t fer_signature_length(const struct fer_signature *signature);

/** The bytes of a tuple; 0 for FER_GUARD_NONE. Any thread. */
uint32_t fer_tuple_size(enum fer_guard guard);

/** A guard's name, such as "crc16". Any thread. */
const char *fer_guard_name(enum fer_guard guard);

#ifdef __cplusplus
}
#endif

#endif
