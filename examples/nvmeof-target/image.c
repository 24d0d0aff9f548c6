/* SPDX-License-Identifier: BSD-3-Clause */
/* The label that makes a file a protected image. */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <bsd/stdlib.h>
#include <bsd/string.h>

#include "target.h"

/* It outlasts the label if the file is resized. Not every file system can keep it. */
#define MARK "user.ferrule.protected"
#define MOST_BYTES (UINT64_C(1) << 62)

static bool sync_folder(const char *path)
{
	char copy[PATH_MAX];

	strlcpy(copy, path, sizeof(copy));

	const int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	const bool synced = fd >= 0 && fsync(fd) == 0;

	if (fd >= 0)
		close(fd);
	return synced;
}

bool image_create(const char *path, uint64_t size)
{
	struct image_label label = {.version = IMAGE_VERSION, .blocks = size >> BLOCK_SHIFT};

	if (!size_is_valid(path, size))
		return false;
	if (size > MOST_BYTES) {
		warnx("no file can hold %" PRIu64 " bytes", size);
		return false;
	}

	const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	memcpy(label.magic, IMAGE_MAGIC, sizeof(label.magic));
	arc4random_buf(label.identity, sizeof(label.identity));
	if (fd >= 0)
		fsetxattr(fd, MARK, "", 0, 0);

	const bool created = fd >= 0 &&
			     pwrite(fd, &label, sizeof(label), (off_t)slots_size(label.blocks)) ==
				     sizeof(label) &&
			     fsync(fd) == 0 && sync_folder(path);

	if (!created)
		warn("cannot create %s", path);
	if (fd >= 0 && !created)
		unlink(path);
	if (fd >= 0)
		close(fd);
	return created;
}

static bool has_label(int fd, uint64_t size, struct image_label *label)
{
	return size % NVME_PAGE == sizeof(*label) &&
	       pread(fd, label, sizeof(*label), (off_t)(size - sizeof(*label))) == sizeof(*label) &&
	       memcmp(label->magic, IMAGE_MAGIC, sizeof(label->magic)) == 0;
}

bool image_is_protected(int fd, uint64_t size)
{
	return has_label(fd, size, &(struct image_label){0}) || fgetxattr(fd, MARK, NULL, 0) >= 0;
}

bool image_read_label(int fd, const char *path, uint64_t size, struct image_label *label)
{
	if (!has_label(fd, size, label))
		warnx("%s does not end with the label of a protected image; --format did not "
		      "create it, or it has been resized",
		      path);
	else if (label->version != IMAGE_VERSION)
		warnx("%s has format %" PRIu64 ", which needs a later release", path,
		      label->version);
	else if (label->blocks > MOST_BYTES >> BLOCK_SHIFT ||
		 slots_size(label->blocks) + sizeof(*label) != size)
		warnx("%s is damaged: its size does not suit its %" PRIu64 " blocks", path,
		      label->blocks);
	else
		return true;
	return false;
}
