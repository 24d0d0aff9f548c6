/* SPDX-License-Identifier: BSD-3-Clause */
/* Protection domains, regions and windows. */
#include <inttypes.h>

#include "api/device.h"
#include "mem/key_change.h"

enum {
	MIN_PAGE_SIZE = 512,
	MAX_PAGE_SIZE = 1 << 30
};

static size_t map_bytes(const struct key_entry *entry)
{
	return entry->kind == KEY_SIGNATURE ? signature_bytes(entry->max_pages)
					    : entry->max_pages * sizeof(void *);
}

static void free_entry(struct fer_dev *dev, struct key_entry *entry)
{
	heap_free(&dev->registry.heap, entry->map, map_bytes(entry));
	heap_free(&dev->registry.heap, entry, sizeof(*entry));
}

static uint32_t draw_key(struct fer_dev *dev)
{
	for (;;) {
		const uint32_t key = random_draw(&dev->registry.random),
			       index = key >> KEY_TAG_BITS;

		if (index >= FIRST_KEY_INDEX && id_table_vacant(&dev->shared.keys.table, index))
			return key;
	}
}

static int add_entry_locked(struct fer_dev *dev, const struct key_entry *model,
			    struct key_entry **added)
{
	struct id_table *table = &dev->shared.keys.table;

	if (table->count >= MAX_KEYS)
		return refuse(ENOSPC, "the device has its max_keys of %d regions and windows",
			      MAX_KEYS);

	struct key_entry *entry = heap_alloc(&dev->registry.heap, sizeof(*entry), "a key");

	if (!entry)
		return -ENOMEM;
	*entry = *model;
	if (entry->max_pages)
		entry->start.map = entry->map =
			heap_alloc(&dev->registry.heap, map_bytes(entry), "a page list");
	if ((entry->max_pages && !entry->map) || id_table_reserve(table)) {
		free_entry(dev, entry);
		return -ENOMEM;
	}

	const uint32_t key = draw_key(dev);

	entry->index = key >> KEY_TAG_BITS;
	atomic_init(&entry->latest_key, key);
	atomic_init(&entry->live, entry->kind <= KEY_DMA ? key : 0);
	id_table_insert(table, entry);
	entry->pd->users++;
	*added = entry;
	return 0;
}

/* A region or window is its entry, so `handle` receives either. */
static int add_entry(const struct key_entry *model, void *handle)
{
	struct fer_dev *dev = pd_dev(model->pd);
	struct key_entry *entry = NULL;

	pthread_mutex_lock(&dev->registry.lock);

	int error = add_entry_locked(dev, model, &entry);

	pthread_mutex_unlock(&dev->registry.lock);
	if (!error)
		memcpy(handle, &entry, sizeof(struct key_entry *));
	return error;
}

static int refuse_bound(const struct key_entry *entry)
{
	return refuse(EBUSY, "windows are bound to region 0x%08x; revoke or destroy them first",
		      entry->latest_key);
}

/* Returns whether the entry has gone. Without `wait`, a poll may keep it for now. */
static bool remove_entry_locked(struct fer_dev *dev, struct key_entry *entry, bool wait)
{
	struct keys *keys = &dev->shared.keys;

	if (id_table_peek(&keys->table, entry->index) == entry) {
		id_table_remove(&keys->table, entry->index);
		entry->quiet_token = grace_start(&keys->grace);
	}
	if (wait)
		grace_wait(&keys->grace, entry->quiet_token);
	else if (!grace_over(&keys->grace, entry->quiet_token, NULL))
		return false;
	free_entry(dev, entry);
	if (wait)
		id_table_trim(&keys->table);
	return true;
}

static int remove_entry(struct key_entry *entry, bool wait)
{
	struct fer_pd *pd = entry->pd;
	struct fer_dev *dev = pd_dev(pd);
	pthread_mutex_t *lock = &dev->registry.lock;
	bool removed = false;

	if (!key_retire(entry))
		return refuse_bound(entry);
	/* The lock's holder may itself be waiting for a poll. */
	if ((wait ? pthread_mutex_lock(lock) : pthread_mutex_trylock(lock)) == 0) {
		removed = remove_entry_locked(dev, entry, wait);
		pthread_mutex_unlock(lock);
	}
	if (!removed)
		return refuse(EINPROGRESS, "a poll may still be using the region; call again");
	/* Last, since another thread may then destroy the PD and close the device. */
	pd->users--;
	return 0;
}

static uint32_t key0_access(const struct keys *keys, uint32_t flags)
{
	if (keys->per_pd)
		return 0;
	return (flags & FER_PD_PRIVILEGED ? ACCESS_LOCAL_WRITE : 0) |
	       (flags & FER_PD_UNSAFE_GLOBAL_RKEY ? FER_ACCESS_REMOTE_READ | FER_ACCESS_REMOTE_WRITE
						  : 0);
}

static int create_pd(struct fer_dev *dev, uint32_t flags, struct fer_pd **created)
{
	struct keys *keys = &dev->shared.keys;
	struct fer_pd *pd = heap_alloc(&dev->heap, sizeof(*pd), "a PD");

	if (!pd)
		return -ENOMEM;
	*pd = (struct fer_pd){
		.keys = keys, .key0_access = key0_access(keys, flags), .flags = flags};
	if (keys->per_pd && flags & FER_PD_PRIVILEGED) {
		int error = fer_mr_create_dma(pd, FER_ACCESS_LOCAL_WRITE, &pd->hidden_dma);

		if (error) {
			heap_free(&dev->heap, pd, sizeof(*pd));
			return error;
		}
	}
	if (flags & FER_PD_UNSAFE_GLOBAL_RKEY)
		LOG(WARNING,
		    "a PD with unsafe-global-rkey lets the peers of its QPs read and write "
		    "all DPDK memory");
	dev->pds++;
	*created = pd;
	return 0;
}

int fer_pd_create(struct fer_dev *dev, uint32_t flags, struct fer_pd **pd)
{
	if (REQUIRE(dev) || REQUIRE(pd))
		return -EINVAL;
	if (flags & ~(uint32_t)(FER_PD_PRIVILEGED | FER_PD_UNSAFE_GLOBAL_RKEY))
		return refuse(EINVAL, "the PD flags 0x%x include unknown ones", flags);
	dev_lock(dev);

	int error = create_pd(dev, flags, pd);

	dev_unlock(dev);
	return error;
}

int fer_pd_destroy(struct fer_pd *pd)
{
	if (REQUIRE(pd))
		return -EINVAL;

	struct fer_dev *dev = pd_dev(pd);

	dev_lock(dev);

	const uint32_t users = pd->users - (pd->hidden_dma != NULL);

	if (users == 0) {
		if (pd->hidden_dma)
			fer_mr_deregister(pd->hidden_dma);
		heap_free(&dev->heap, pd, sizeof(*pd));
		dev->pds--;
	}
	dev_unlock(dev);
	if (users)
		return refuse(EBUSY,
			      "the PD still has %u regions, windows, queues or address handles; "
			      "destroy them first",
			      users);
	return 0;
}

uint32_t fer_pd_local_dma_lkey(const struct fer_pd *pd)
{
	if (!(pd->flags & FER_PD_PRIVILEGED))
		return FER_KEY_INVALID;
	return pd->hidden_dma ? fer_mr_lkey(pd->hidden_dma) : 0;
}

static int check_access(uint32_t access, uint32_t allowed)
{
	if (access & ~allowed)
		return refuse(EINVAL, "access 0x%x has rights that this kind of region cannot have",
			      access);
	if (!access_consistent(access))
		return refuse(EINVAL, "remote write and remote atomic access need local write too");
	return 0;
}

static int check_memory(const void *addr, uint64_t length, uint64_t base, uint32_t access)
{
	if (!addr && length)
		return refuse(EINVAL, "the region's address is NULL");
	if (range_wraps((uintptr_t)addr, length) || range_wraps(base, length))
		return refuse(EINVAL,
			      "a length of %" PRIu64 " at %p, with base 0x%" PRIx64
			      ", runs past the end of the address space",
			      length, addr, base);
	return check_access(access, ACCESS_OF_REGIONS);
}

static struct key_entry plain_region(struct fer_pd *pd, void *addr, uint64_t length, uint64_t base,
				     uint32_t access)
{
	return (struct key_entry){.kind = KEY_PLAIN,
				  .pd = pd,
				  .access = access | ACCESS_LOCAL_READ,
				  .base = base,
				  .length = length,
				  .start.at = addr};
}

int fer_mr_register_at(struct fer_pd *pd, void *addr, uint64_t length, uint64_t base,
		       uint32_t access, struct fer_mr **mr)
{
	if (REQUIRE(pd) || REQUIRE(mr) || check_memory(addr, length, base, access))
		return -EINVAL;

	const struct key_entry model = plain_region(pd, addr, length, base, access);

	return add_entry(&model, mr);
}

int fer_mr_register(struct fer_pd *pd, void *addr, uint64_t length, uint32_t access,
		    struct fer_mr **mr)
{
	return fer_mr_register_at(pd, addr, length, (uintptr_t)addr, access, mr);
}

static int rewrite_locked(struct key_entry *entry, const struct key_entry *model)
{
	struct fer_pd *old_pd = entry->pd;

	if (entry->kind != KEY_PLAIN)
		return refuse(EINVAL, "only an ordinary region can be re-registered");
	if (model->pd->keys != old_pd->keys)
		return refuse(EXDEV, "the new PD is another device's");
	if (!key_rewrite(entry, model))
		return refuse_bound(entry);
	model->pd->users++;
	old_pd->users--;
	return 0;
}

int fer_mr_reregister(struct fer_mr *mr, struct fer_pd *pd, void *addr, uint64_t length,
		      uint64_t base, uint32_t access)
{
	if (REQUIRE(mr) || REQUIRE(pd) || check_memory(addr, length, base, access))
		return -EINVAL;

	const struct key_entry model = plain_region(pd, addr, length, base, access);

	pthread_mutex_lock(&pd_dev(pd)->registry.lock);

	int error = rewrite_locked(&mr->entry, &model);

	pthread_mutex_unlock(&pd_dev(pd)->registry.lock);
	return error;
}

int fer_mr_create_dma(struct fer_pd *pd, uint32_t access, struct fer_mr **mr)
{
	if (REQUIRE(pd) || REQUIRE(mr) ||
	    check_access(access, FER_ACCESS_LOCAL_WRITE | ACCESS_REMOTE))
		return -EINVAL;
	if (!(pd->flags & FER_PD_PRIVILEGED))
		return refuse(EPERM, "only a privileged PD can create a DMA region");
	if (access & ACCESS_REMOTE && !(pd->flags & FER_PD_UNSAFE_GLOBAL_RKEY))
		return refuse(EPERM, "remote rights on a DMA region need an unsafe-global-rkey PD");
	return add_entry(&(struct key_entry){.kind = KEY_DMA,
					     .pd = pd,
					     .access = access | ACCESS_LOCAL_READ},
			 mr);
}

int fer_mr_create_fast(struct fer_pd *pd, uint32_t max_pages, uint32_t page_size,
		       struct fer_mr **mr)
{
	if (REQUIRE(pd) || REQUIRE(mr) ||
	    check_range("max_pages", max_pages, 1, MAX_FAST_REG_PAGES) ||
	    check_range("page_size", page_size, MIN_PAGE_SIZE, MAX_PAGE_SIZE))
		return -EINVAL;
	if (!rte_is_power_of_2(page_size))
		return refuse(EINVAL, "page_size is %u, but must be a power of two", page_size);
	return add_entry(&(struct key_entry){.kind = KEY_FAST,
					     .pd = pd,
					     .max_pages = max_pages,
					     .start.page_shift = rte_log2_u32(page_size)},
			 mr);
}

int fer_mr_create_signature(struct fer_pd *pd, uint32_t max_data_count, struct fer_mr **mr)
{
	if (REQUIRE(pd) || REQUIRE(mr) ||
	    check_range("max_data_count (max_fast_reg_pages)", max_data_count, 1,
			MAX_FAST_REG_PAGES))
		return -EINVAL;
	return add_entry(
		&(struct key_entry){.kind = KEY_SIGNATURE, .pd = pd, .max_pages = max_data_count},
		mr);
}

int fer_mr_deregister(struct fer_mr *mr)
{
	return REQUIRE(mr) ? -EINVAL : remove_entry(&mr->entry, true);
}

int fer_mr_try_deregister(struct fer_mr *mr)
{
	return REQUIRE(mr) ? -EINVAL : remove_entry(&mr->entry, false);
}

uint32_t fer_mr_lkey(const struct fer_mr *mr)
{
	return mr->entry.latest_key;
}

uint32_t fer_mr_rkey(const struct fer_mr *mr)
{
	return mr->entry.latest_key;
}

int fer_mw_create(struct fer_pd *pd, enum fer_mw_type type, struct fer_mw **mw)
{
	if (REQUIRE(pd) || REQUIRE(mw) || check_range("type", type, FER_MW_TYPE_1, FER_MW_TYPE_2))
		return -EINVAL;
	return add_entry(
		&(struct key_entry){.kind = type == FER_MW_TYPE_1 ? KEY_WINDOW_1 : KEY_WINDOW_2,
				    .pd = pd},
		mw);
}

int fer_mw_destroy(struct fer_mw *mw)
{
	return REQUIRE(mw) ? -EINVAL : remove_entry(&mw->entry, true);
}

uint32_t fer_mw_rkey(const struct fer_mw *mw)
{
	return mw->entry.latest_key;
}

uint32_t fer_mw_next_rkey(struct fer_mw *mw)
{
	struct fer_dev *dev = pd_dev(mw->entry.pd);

	pthread_mutex_lock(&dev->registry.lock);

	const uint32_t change = 1 + random_draw(&dev->registry.random) % UINT8_MAX;

	pthread_mutex_unlock(&dev->registry.lock);
	return mw->entry.latest_key ^ change;
}

int fer_dma_memory_add(void *addr, size_t length)
{
	return dma_map_add(addr, length);
}

int fer_dma_memory_remove(void *addr, size_t length)
{
	return dma_map_remove(addr, length);
}
