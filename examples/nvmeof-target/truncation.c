/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Noticing that an image has been truncated.
 *
 * Its size is not enough to go by: a write that the kernel already had, or another program, can
 * regrow it with zeros before anyone looks. But truncation also discards the private copies of
 * mapped pages beyond the new end. So a random value is kept in such a copy of the last page.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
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
	const uint64_t page = (uint64_t)getpagesize(), last = (disk->blocks << BLOCK_SHIFT) - 1;
	void *copy = mmap(NULL, sizeof(*disk->canary), PROT_READ | PROT_WRITE, MAP_PRIVATE,
			  disk->fd, (off_t)(last - last % page));

	if (copy == MAP_FAILED)
		return false;
	disk->canary = copy;
	return getrandom(copy, sizeof(*disk->canary), 0) == sizeof(*disk->canary) &&
	       read_canary(disk, &disk->canary_value);
}

void truncation_watch(struct disk *disk)
{
	struct stat status;

	/* A block device refuses I/O beyond its end, and no write regrows it. */
	disk->is_image = fstat(disk->fd, &status) < 0 || !S_ISBLK(status.st_mode);
	if (!disk->is_image || place_canary(disk))
		return;
	warn("only its size will show if namespace %u is truncated", disk->nsid);
	truncation_unwatch(disk);
}

static bool has_shrunk(const struct disk *disk)
{
	struct statx status;

	/* An lcore must not wait for a network file system's server. */
	return statx(disk->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE, &status) == 0 &&
	       status.stx_size < disk->blocks << BLOCK_SHIFT;
}

static bool lost_canary(const struct disk *disk)
{
	uint64_t value;

	if (!disk->canary)
		return false;
	return read_canary(disk, &value) ? value != disk->canary_value : errno == EFAULT;
}

void truncation_check(struct disk *disk)
{
	if (disk->is_image && !disk->truncated && (has_shrunk(disk) || lost_canary(disk)) &&
	    !atomic_exchange(&disk->truncated, true))
		warnx("the image of namespace %u was truncated; all its I/O fails from now on",
		      disk->nsid);
}

void truncation_unwatch(struct disk *disk)
{
	if (disk->canary)
		munmap(disk->canary, sizeof(*disk->canary));
	disk->canary = NULL;
}
