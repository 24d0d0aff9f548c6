/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Protection domains, regions, windows and keys.
 *
 * A key is `index << 8 | tag`, drawn at random. The application owns the memory behind a region,
 * and keeps it mapped until deregistration or invalidation has completed.
 *
 * DPDK's memory callback may use every call here except fer_pd_create() and fer_pd_destroy().
 */
#ifndef FERRULE_MR_H
#define FERRULE_MR_H

#include <ferrule/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A key that is never valid. (0 is the all-address key.) */
#define FER_KEY_INVALID 0xffU

/** Flags of a protection domain. */
enum fer_pd_flags {
	/** Its queues may use the local DMA lkey, and it may create DMA regions. */
	FER_PD_PRIVILEGED = 1 << 0,
	/** Its QPs honour rkey 0, which hands their peers all of DPDK's memory. */
	FER_PD_UNSAFE_GLOBAL_RKEY = 1 << 1,
};

/** Creates a protection domain. Control. */
int fer_pd_create(struct fer_dev *dev, uint32_t flags, struct fer_pd **pd);

/** Destroys a protection domain. Control. @return 0, or -EBUSY while it has objects. */
int fer_pd_destroy(struct fer_pd *pd);

/**
 * The lkey with which this PD's queues reach any DPDK memory by virtual address, in either key
 * mode. FER_KEY_INVALID if the PD is not privileged. Getter.
 */
uint32_t fer_pd_local_dma_lkey(const struct fer_pd *pd);

/** Rights of a region, window or QP. Local read is implied. */
enum fer_access {
	FER_ACCESS_LOCAL_WRITE = 1 << 0,   /**< Receives, READ and atomic results. */
	FER_ACCESS_REMOTE_WRITE = 1 << 1,  /**< A region also needs local write. */
	FER_ACCESS_REMOTE_READ = 1 << 2,   /**< Peers may READ. */
	FER_ACCESS_REMOTE_ATOMIC = 1 << 3, /**< A region also needs local write. */
	FER_ACCESS_BIND = 1 << 4,	   /**< Windows may be bound to the region. */
	FER_ACCESS_ZERO_BASED = 1 << 5,	   /**< Binds only: the window's first address is 0. */
};

/** Registers any memory, in constant time, without touching or pinning it. Control. */
int fer_mr_register(struct fer_pd *pd, void *addr, uint64_t length, uint32_t access,
		    struct fer_mr **mr);

/** As fer_mr_register(), but local and remote requests call its first byte `base`. Control. */
int fer_mr_register_at(struct fer_pd *pd, void *addr, uint64_t length, uint64_t base,
		       uint32_t access, struct fer_mr **mr);

/**
 * Changes an ordinary region's PD, range and rights in one step, keeping its key. Engines go on
 * serving it meanwhile. On return, no lcore uses the old ones. Control.
 * @return 0, or -EBUSY while windows are bound to it.
 */
int fer_mr_reregister(struct fer_mr *mr, struct fer_pd *pd, void *addr, uint64_t length,
		      uint64_t base, uint32_t access);

/**
 * Creates a region over the same addresses as key 0, with a random key tied to a privileged PD.
 * Remote rights need FER_PD_UNSAFE_GLOBAL_RKEY. Control.
 */
int fer_mr_create_dma(struct fer_pd *pd, uint32_t access, struct fer_mr **mr);

/**
 * Creates a free region for FER_OP_FAST_REG to map. Control.
 * @param pd Its protection domain.
 * @param max_pages The longest page list that it will take.
 * @param page_size Bytes in each page: a power of two from 512 to 1 GiB.
 * @param mr Receives the region.
 */
int fer_mr_create_fast(struct fer_pd *pd, uint32_t max_pages, uint32_t page_size,
		       struct fer_mr **mr);

/**
 * Destroys a region of any kind. On return, no lcore touches its memory through it. Control.
 * @return 0, or -EBUSY while windows are bound to it.
 */
int fer_mr_deregister(struct fer_mr *mr);

/**
 * Deregisters without waiting for other lcores' polls, as a reactor would want. Control.
 * @return 0 when done; -EBUSY as above; or -EINPROGRESS when the key is revoked but a poll may
 * still be using the memory: call either form again later, and nothing else on this region.
 */
int fer_mr_try_deregister(struct fer_mr *mr);

/** The region's lkey. For a fast region, with the tag of the latest mapping. Getter. */
uint32_t fer_mr_lkey(const struct fer_mr *mr);

/** The region's rkey, which is usable only for the remote rights that the region has. Getter. */
uint32_t fer_mr_rkey(const struct fer_mr *mr);

/** The same index with another tag, for the next mapping or bind. */
static inline uint32_t fer_key_with_tag(uint32_t key, uint8_t tag)
{
	return (key & ~0xffU) | tag;
}

/** Kinds of window. */
enum fer_mw_type {
	FER_MW_TYPE_1 = 1, /**< For every QP of the PD; revoked by a bind of length 0. */
	FER_MW_TYPE_2 = 2, /**< For the QP that bound it, until reset or invalidation. */
};

/** Creates an unbound window for FER_OP_BIND. Control. */
int fer_mw_create(struct fer_pd *pd, enum fer_mw_type type, struct fer_mw **mw);

/** Destroys a window, bound or not. On return, no lcore touches memory through it. Control. */
int fer_mw_destroy(struct fer_mw *mw);

/** The window's rkey, with the tag of the latest bind. Getter. */
uint32_t fer_mw_rkey(const struct fer_mw *mw);

/** A key for the window's next bind, with a random tag unlike the present one. Control. */
uint32_t fer_mw_next_rkey(struct fer_mw *mw);

/**
 * Lets the DMA keys of all devices reach external memory, for which DPDK raises no event. Both
 * arguments are multiples of 4 KiB. The memory stays mapped until it is removed. Control.
 */
int fer_dma_memory_add(void *addr, size_t length);

/** Withdraws a range exactly as it was added, then waits for polls in progress. Control. */
int fer_dma_memory_remove(void *addr, size_t length);

#ifdef __cplusplus
}
#endif

#endif
