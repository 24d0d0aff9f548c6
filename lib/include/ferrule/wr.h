/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Work requests. Their sizes are fixed for good; a later flag may give `reserved` a meaning.
 *
 * Posting copies the request and its SGE array. The memory that the SGEs describe belongs to the
 * stack until the request, or a later one on the same send queue, completes.
 */
#ifndef FERRULE_WR_H
#define FERRULE_WR_H

#include <ferrule/common.h>
#include <ferrule/signature.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A piece of local memory. With length 0, the key is not checked. */
struct fer_sge {
	uint64_t addr;	 /**< In the key's own address space. */
	uint32_t length; /**< Bytes. */
	uint32_t lkey;	 /**< Checked when the request runs, not when it is posted. */
};

/** What a request does, or what a completion reports. */
enum fer_op {
	FER_OP_SEND,	     /**< Every QP type. */
	FER_OP_SEND_IMM,     /**< RC, UC and UD. */
	FER_OP_SEND_INV,     /**< RC: the peer invalidates `invalidate_key`. */
	FER_OP_WRITE,	     /**< RC and UC. The last byte becomes visible last. */
	FER_OP_WRITE_IMM,    /**< RC and UC; takes one of the peer's receives. */
	FER_OP_READ,	     /**< RC. */
	FER_OP_COMPARE_SWAP, /**< RC; one SGE of 8 bytes takes the old value. */
	FER_OP_FETCH_ADD,    /**< RC; one SGE of 8 bytes takes the old value. */
	FER_OP_FAST_REG,     /**< RC and UC: maps a free fast region. */
	FER_OP_BIND,	     /**< RC and UC: binds a window. */
	/** RC and UC: invalidates, once earlier requests have ended; for a signature key, its own.
	 */
	FER_OP_LOCAL_INV,
	FER_OP_SIG_REG, /**< RC and UC: maps a free signature key. */

	FER_OP_RECV = 0x80,    /**< Completions only: a receive took a message. */
	FER_OP_RECV_WRITE_IMM, /**< Completions only: a receive took a WRITE's immediate. */
	/** Completions only, for a bad block. The ID is that of the key's FER_OP_SIG_REG. */
	FER_OP_PEER_WRITE,
	FER_OP_PEER_READ, /**< The same. */
};

/** Flags of a send request. */
enum fer_send_flags {
	FER_SEND_SIGNALED = 1 << 0,  /**< Complete on success too. Failures always complete. */
	FER_SEND_FENCE = 1 << 1,     /**< Start only after earlier READs and atomics have ended. */
	FER_SEND_SOLICITED = 1 << 2, /**< Wake a peer whose CQ is armed for solicited messages. */
	FER_SEND_INLINE = 1 << 3,    /**< Copy the data at post, by pointer and with no key. */
	/** Answers one completion with a bad block. Until each has its answer, others are
	 * cancelled. */
	FER_SEND_RESUME = 1 << 4,
};

/** The peer's memory, for WRITE, READ and atomics. */
struct fer_remote {
	uint64_t addr;	      /**< In the rkey's address space; 8-aligned for atomics. */
	uint32_t rkey;	      /**< The peer's key. */
	uint32_t reserved;    /**< Ignored. */
	uint64_t compare_add; /**< Atomics: the value to compare with, or to add. */
	uint64_t swap;	      /**< Compare-and-swap: the new value. */
};

/** Where a UD message goes. */
struct fer_datagram {
	struct fer_ah *ah; /**< Of the QP's PD. */
	uint32_t qpn;	   /**< The peer's QP. */
	uint32_t qkey;	   /**< With bit 31 set, the sending QP's own Q_Key is used. */
};

/** A mapping for a fast region. */
struct fer_fast_reg {
	void *const *pages; /**< Page-aligned. The list stays unchanged until the request ends. */
	uint64_t base;	    /**< What requests will call the first byte. */
	uint64_t length;    /**< Bytes; the last page may be used in part. */
	uint32_t key;	    /**< The region's key, with the tag that it shall have. */
	uint32_t access;    /**< From enum fer_access. */
	uint32_t num_pages; /**< Entries in `pages`. */
	uint32_t first_offset; /**< Of the first byte, within the first page. */
};

/** A mapping for a signature key. */
struct fer_sig_reg {
	/** It and its list stay unchanged until the request ends. */
	const struct fer_signature *signature;
	uint64_t base;	 /**< What requests will call the first byte of the wire side. */
	uint32_t key;	 /**< The key, with the tag that it shall have. */
	uint32_t access; /**< Local write, remote write and remote read. */
};

/** A binding for a window. */
struct fer_bind {
	uint64_t addr;	 /**< In the region's address space. */
	uint64_t length; /**< 0 revokes a type 1 window. */
	uint32_t rkey;	 /**< The window's key, with the tag that it shall have. */
	uint32_t lkey;	 /**< The region's key. */
	uint32_t access; /**< Remote rights, and FER_ACCESS_ZERO_BASED. */
};

/** A request for a send queue. */
struct fer_send_wr {
	uint64_t id;		   /**< Returned in the completion. */
	const struct fer_sge *sge; /**< The source, or the destination of a READ or atomic. */
	uint8_t op;		   /**< An enum fer_op. */
	uint8_t num_sge;	   /**< Entries in `sge`. */
	uint16_t flags;		   /**< From enum fer_send_flags. */
	union {
		uint32_t imm;		 /**< Immediate data, in host order. */
		uint32_t invalidate_key; /**< For FER_OP_SEND_INV and FER_OP_LOCAL_INV. */
	};
	union {
		struct fer_remote remote;     /**< WRITE, READ and atomics. */
		struct fer_datagram ud;	      /**< Sends on a UD QP. */
		struct fer_fast_reg fast_reg; /**< FER_OP_FAST_REG. */
		struct fer_bind bind;	      /**< FER_OP_BIND. */
		struct fer_sig_reg sig_reg;   /**< FER_OP_SIG_REG. */
	};
	uint64_t reserved[2]; /**< Ignored. */
};

/** A request for a receive queue or WQ. */
struct fer_recv_wr {
	uint64_t id;		   /**< Returned in the completion. */
	const struct fer_sge *sge; /**< Where the message goes. */
	uint16_t num_sge;	   /**< Entries in `sge`. */
	uint16_t flags;		   /**< None yet; must be zero. */
	uint32_t reserved[3];	   /**< Ignored. */
};

/** An operation's name, such as "write-imm". Any thread. */
const char *fer_op_name(enum fer_op op);

#ifdef __cplusplus
}
#endif

#endif
