/* SPDX-License-Identifier: BSD-3-Clause */
/* Namespaces: hugepage RAM, or a file that is an image of the disk. */
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include <bsd/stdlib.h>
#include <bsd/string.h>
#include <rte_jhash.h>
#include <rte_malloc.h>

#include "target.h"

enum {
	LOCK_TRIES = 200,
	LOCK_RETRY_US = 10000
};

bool nqn_is_valid(const char *nqn)
{
	const size_t length = strnlen(nqn, NVME_NQN_MAX + 1);

	for (size_t i = 0; i < length; i++)
		if (iscntrl((unsigned char)nqn[i]))
			return false;
	return length <= NVME_NQN_MAX && strncmp(nqn, "nqn.", 4) == 0;
}

/* Hosts recognise a disk by this, so it must give the same bytes in every release. */
void digest(uint8_t result[16], const char *first, const char *second)
{
	char text[NVME_NQN_FIELD + PATH_MAX] = "";
	const int length = snprintf(text, sizeof(text), "%s\n%s", first, second);

	for (uint32_t i = 0; i < 4; i++) {
		const uint32_t word = rte_jhash(text, (uint32_t)length, i);

		memcpy(result + i * sizeof(word), &word, sizeof(word));
	}
}

bool size_is_valid(const char *name, uint64_t size)
{
	if (size && size % (1 << BLOCK_SHIFT) == 0)
		return true;
	warnx("%s has %" PRIu64 " bytes; a namespace needs a whole number of %d-byte blocks", name,
	      size, 1 << BLOCK_SHIFT);
	return false;
}

static struct disk *next_namespace(struct subsystem *subsystem, const char *name, uint64_t size,
				   bool is_protected)
{
	if (subsystem->namespace_count == MAX_NAMESPACES) {
		warnx("there can be at most %d namespaces", MAX_NAMESPACES);
		return NULL;
	}
	if (!size_is_valid(name, size))
		return NULL;

	struct disk *disk = &subsystem->namespaces[subsystem->namespace_count];

	*disk = (struct disk){.nsid = subsystem->namespace_count + 1,
			      .blocks = size >> BLOCK_SHIFT,
			      .size = size,
			      .is_protected = is_protected,
			      .fd = -1};
	return disk;
}

static void publish(struct subsystem *subsystem, struct disk *disk)
{
	/* The version and variant of a custom UUID. */
	disk->uuid[6] = (disk->uuid[6] & 0x0f) | 0x80;
	disk->uuid[8] = (disk->uuid[8] & 0x3f) | 0x80;
	subsystem->has_protection |= disk->is_protected;
	subsystem->namespace_count++;
}

bool namespace_add_ram(struct subsystem *subsystem, uint64_t size, bool is_protected)
{
	struct disk *disk = next_namespace(subsystem, "the RAM disk", size, is_protected);

	if (!disk)
		return false;
	if (is_protected)
		disk->size = RTE_MAX(size, slots_size(disk->blocks)); /* That may wrap. */
	disk->ram = rte_zmalloc("namespace", disk->size, NVME_PAGE);
	if (disk->ram && !is_protected)
		disk->written = calloc(size / NVME_PAGE + 1, sizeof(atomic_bool));
	if (!disk->ram || !(is_protected || disk->written)) {
		warnx("no room for a RAM disk of %" PRIu64 " bytes; reserve more hugepages", size);
		rte_free(disk->ram);
		return false;
	}
	/* After a restart it is another disk, and a host that reconnects must notice. */
	arc4random_buf(disk->uuid, sizeof(disk->uuid));
	publish(subsystem, disk);
	return true;
}

/* A target that was killed keeps its lock until the kernel has finished its last writes. */
static bool lock_file(int fd, const char *path)
{
	for (int tries = LOCK_TRIES; flock(fd, LOCK_EX | LOCK_NB) < 0; usleep(LOCK_RETRY_US)) {
		if (errno != EWOULDBLOCK || --tries == 0) {
			warn("cannot lock %s, which may be served already", path);
			return false;
		}
	}
	return true;
}

/* A link such as /dev/disk/by-id/... outlasts the name that it points to, so it is not followed. */
static bool lasting_name(const char *path, char name[PATH_MAX])
{
	char folder[PATH_MAX], file[PATH_MAX];

	strlcpy(folder, path, sizeof(folder));
	strlcpy(file, path, sizeof(file));
	if (!realpath(dirname(folder), name))
		return false;
	strlcat(name, "/", PATH_MAX);
	strlcat(name, basename(file), PATH_MAX);
	return true;
}

static bool adopt_file(struct subsystem *subsystem, int fd, const char *path, bool is_protected)
{
	struct image_label label = {0};
	const off_t size = lseek(fd, 0, SEEK_END);
	char full_path[PATH_MAX];

	if (size < 0 || !lasting_name(path, full_path)) {
		warn("%s", path);
		return false;
	}
	if (!is_protected && image_is_protected(fd, size)) {
		warnx("%s is a protected image; serve it with --protected-file", path);
		return false;
	}
	if (is_protected && !image_read_label(fd, path, size, &label))
		return false;

	struct disk *disk = next_namespace(
		subsystem, path, is_protected ? label.blocks << BLOCK_SHIFT : (uint64_t)size,
		is_protected);

	if (!disk || !lock_file(fd, path))
		return false;
	disk->fd = fd;
	disk->size = size;
	pthread_mutex_init(&disk->lock, NULL);
	TAILQ_INIT(&disk->syncs);
	truncation_watch(disk);
	digest(disk->uuid, subsystem->nqn, full_path);
	/* A new image at the same path is another disk. */
	for (size_t i = 0; is_protected && i < sizeof(disk->uuid); i++)
		disk->uuid[i] ^= label.identity[i];
	publish(subsystem, disk);
	return true;
}

bool namespace_add_file(struct subsystem *subsystem, const char *path, bool is_protected)
{
	/* Without O_CREAT, O_EXCL refuses a block device that is mounted. */
	const int fd = open(path, O_RDWR | O_EXCL | O_CLOEXEC);

	if (fd < 0) {
		warn("cannot open %s", path);
		return false;
	}
	if (adopt_file(subsystem, fd, path, is_protected))
		return true;
	close(fd);
	return false;
}

struct disk *namespace_find(struct subsystem *subsystem, uint32_t nsid)
{
	return nsid - 1 < subsystem->namespace_count ? &subsystem->namespaces[nsid - 1] : NULL;
}

bool namespaces_close(struct subsystem *subsystem)
{
	bool durable = true;

	for (unsigned int i = 0; i < subsystem->namespace_count; i++) {
		struct disk *disk = &subsystem->namespaces[i];

		rte_free(disk->ram);
		free(disk->written);
		if (disk->fd < 0)
			continue;
		truncation_check(disk);
		truncation_unwatch(disk);
		if (fdatasync(disk->fd) < 0 || disk->failed_up_to || disk->truncated) {
			warnx("some writes to namespace %u did not reach the disk", i + 1);
			durable = false;
		}
		pthread_mutex_destroy(&disk->lock);
		close(disk->fd);
	}
	subsystem->namespace_count = 0;
	return durable;
}
