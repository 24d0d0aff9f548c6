/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Noticing that an image has been truncated.
 *
 * Its size is not enough to go by: a write that the kernel already had, or another program, can
 * regrow it with zeros before anyone looks. But truncation also discards the private copies of
 * mapped pages beyond the new end. So a random value is kept in such a copy of the last page.
 *
 * A cut within that page discards nothing, and only zeroes the rest of it. So the target remembers
 * where the data of each block there ends, and checks what it reads against that. A
 * protected image has only its label there.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "target.h"

/* Touching a page beyond the file's end would raise SIGBUS, so the kernel does the reading. */
static bool read_canary(const struct disk *disk, uint64_t *value)
{
	const struct iovec to = {value, sizeof(*value)}, from = {disk->canary, sizeof(*value)};

	return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == sizeof(*value);
}

static bool place_canary(struct disk *disk)
{
	const uint64_t page = (uint64_t)getpagesize(), last = disk->size - 1;
	void *copy = mmap(NULL, sizeof(*disk->canary), PROT_READ | PROT_WRITE, MAP_PRIVATE,
			  disk->fd, (off_t)(last - last % page));

	if (copy == MAP_FAILED)
		return false;
	disk->canary = copy;
	return getrandom(copy, sizeof(*disk->canary), 0) == sizeof(*disk->canary) &&
	       read_canary(disk, &disk->canary_value);
}

static uint16_t bytes_used(const uint8_t *block)
{
	uint16_t used = 1 << BLOCK_SHIFT;

	while (used && !block[used - 1])
		used--;
	return used;
}

static bool survey_tail(struct disk *disk)
{
	const uint64_t page_blocks = (uint64_t)getpagesize() >> BLOCK_SHIFT;
	uint8_t block[1 << BLOCK_SHIFT];

	disk->tail_start = RTE_ALIGN_FLOOR(disk->blocks - 1, page_blocks);
	disk->tail = calloc(page_blocks, sizeof(*disk->tail));
	if (!disk->tail)
		return false;
	for (uint64_t lba = disk->tail_start; lba < disk->blocks; lba++) {
		if (pread(disk->fd, block, sizeof(block), (off_t)(lba << BLOCK_SHIFT)) !=
		    sizeof(block))
			return false;
		disk->tail[lba - disk->tail_start].used = bytes_used(block);
	}
	return true;
}

void truncation_watch(struct disk *disk)
{
	struct stat status;

	/* A block device refuses I/O beyond its end, and no write regrows it. */
	disk->is_image = fstat(disk->fd, &status) < 0 || !S_ISBLK(status.st_mode);
	if (!disk->is_image || (place_canary(disk) && (disk->is_protected || survey_tail(disk))))
		return;
	warn("only its size will show if namespace %u is truncated", disk->nsid);
	truncation_unwatch(disk);
}

static bool has_shrunk(const struct disk *disk)
{
	struct statx status;

	/* An lcore must not wait for a network file system's server. */
	return statx(disk->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE, &status) == 0 &&
	       status.stx_size < disk->size;
}

static bool lost_canary(const struct disk *disk)
{
	uint64_t value;

	if (!disk->canary)
		return false;
	return read_canary(disk, &value) ? value != disk->canary_value : errno == EFAULT;
}

static void condemn(struct disk *disk)
{
	if (!atomic_exchange(&disk->truncated, true))
		warnx("the image of namespace %u was truncated; all its I/O fails from now on",
		      disk->nsid);
}

void truncation_check(struct disk *disk)
{
	if (disk->is_image && !disk->truncated && (has_shrunk(disk) || lost_canary(disk)))
		condemn(disk);
}

static const uint8_t *block_data(const struct request *request, uint64_t lba)
{
	return request->data + ((lba - request->command.io.lba) << BLOCK_SHIFT);
}

/* Its claim keeps other writes off these blocks. */
void truncation_note_run(const struct request *request, bool landed)
{
	struct disk *disk = request->disk;
	const uint64_t start = request->command.io.lba + request->run_start;
	const uint64_t end = request->command.io.lba + request->run_end;

	if (!disk->tail || end <= disk->tail_start)
		return;
	pthread_mutex_lock(&disk->lock);
	disk->tail_writes++;
	for (uint64_t lba = RTE_MAX(start, disk->tail_start); lba < end; lba++)
		disk->tail[lba - disk->tail_start] = (struct tail_block){
			.used = landed ? bytes_used(block_data(request, lba)) : 0,
			.since = disk->tail_writes,
		};
	pthread_mutex_unlock(&disk->lock);
}

void truncation_check_read(const struct request *request)
{
	struct disk *disk = request->disk;
	const uint64_t start = request->command.io.lba;
	const uint64_t end = start + request->blocks;
	bool lost = false;

	if (!disk->tail || end <= disk->tail_start)
		return;
	pthread_mutex_lock(&disk->lock);
	for (uint64_t lba = RTE_MAX(start, disk->tail_start); lba < end; lba++) {
		const struct tail_block *block = &disk->tail[lba - disk->tail_start];

		/* A block that was written during the read may show its older data. */
		lost |= block->since <= request->tail_writes &&
			bytes_used(block_data(request, lba)) < block->used;
	}
	pthread_mutex_unlock(&disk->lock);
	if (lost)
		condemn(disk);
}

void truncation_unwatch(struct disk *disk)
{
	if (disk->canary)
		munmap(disk->canary, sizeof(*disk->canary));
	disk->canary = NULL;
	free(disk->tail);
	disk->tail = NULL;
}
