/* SPDX-License-Identifier: BSD-3-Clause */
/* Starting, writing and stopping a capture. */

#include "engine/capture.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <rte_cycles.h>

#include "api/device.h"

#define DEFAULT_BYTES (UINT64_C(64) << 20)

void fer_capture_opts_init(struct fer_capture_opts *opts, size_t size)
{
	static const struct fer_capture_opts defaults = {
		.snap_length = UINT16_MAX,
		.max_bytes = DEFAULT_BYTES,
	};

	options_init(opts, size, &defaults, sizeof(defaults));
}

static int file_error(const struct capture *capture, const char *action)
{
	int code = errno;

	return refuse(code, "cannot %s the capture file '%s': %s", action, capture->path,
		      strerror(code));
}

static int no_capture(void)
{
	return refuse(ESRCH, "no capture is running");
}

static int write_up_to(struct capture *capture, uint64_t length)
{
	while (capture->written < length) {
		ssize_t count = pwrite(capture->fd, capture->image + capture->written,
				       length - capture->written, (off_t)capture->written);

		if (count < 0 && errno != EINTR)
			return file_error(capture, "write");
		if (count > 0)
			capture->written += count;
	}
	return 0;
}

static void capture_free(struct capture *capture)
{
	if (capture->fd >= 0)
		close(capture->fd);
	if (capture->image != MAP_FAILED)
		munmap(capture->image, capture->limit);
	free(capture);
}

/* The memory comes first, so that failing to get it leaves an old file alone. */
static int capture_prepare(struct capture *capture)
{
	/* Populated, so that no poll takes a page fault. */
	capture->image = mmap(NULL, capture->limit, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (capture->image == MAP_FAILED)
		return refuse(ENOMEM, "no memory for a capture of %" PRIu64 " bytes; ask for less",
			      capture->limit);
	/* Without O_NONBLOCK, a FIFO that nobody reads would hang the call. */
	capture->fd =
		open(capture->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0600);
	if (capture->fd < 0)
		return file_error(capture, "create");
	capture_begin(capture);
	return write_up_to(capture, CAPTURE_FILE_HEADER);
}

static int start_locked(struct fer_dev *dev, const char *path, const struct fer_capture_opts *opts)
{
	struct fer_link *link = dev->shared.link;
	struct timespec today;

	if (dev->shared.capture != NULL)
		return refuse(EBUSY, "a capture to '%s' is running; stop it first",
			      dev->shared.capture->path);

	struct capture *capture = calloc(1, sizeof(*capture) + strlen(path) + 1);

	if (capture == NULL)
		return refuse(ENOMEM, "no memory for a capture");
	memcpy(capture->path, path, strlen(path) + 1);
	capture->fd = -1;
	capture->limit = opts->max_bytes;
	capture->snap_length = opts->snap_length;

	int err = capture_prepare(capture);

	if (err) {
		capture_free(capture);
		return err;
	}
	clock_gettime(CLOCK_REALTIME, &today);
	capture->epoch_ns =
		(uint64_t)today.tv_sec * NS_PER_S + today.tv_nsec - link->ops->now(link);
	dev_lock(dev);
	dev_pause(dev);
	dev->shared.capture = capture;
	for (unsigned int i = 0; i < dev->shared.num_engines; i++)
		dev->shared.engines[i]->captured = 0;
	dev_resume(dev);
	dev_unlock(dev);
	return 0;
}

int fer_capture_start(struct fer_dev *dev, const char *path, const struct fer_capture_opts *opts)
{
	if (REQUIRE(dev) || REQUIRE(path))
		return -EINVAL;

	/* Populating more would wake the out-of-memory killer rather than fail. */
	unsigned long half_of_memory = sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE);
	struct fer_capture_opts ours;
	int err = OPTIONS_LOAD(fer_capture_opts, &ours, opts);

	if (err == 0)
		err = check_range("the capture's snap_length", ours.snap_length, RTE_ETHER_HDR_LEN,
				  UINT16_MAX);
	if (err == 0)
		err = check_range("the capture's max_bytes", ours.max_bytes, CAPTURE_FILE_HEADER,
				  half_of_memory);
	if (err)
		return err;
	pthread_mutex_lock(&dev->capture_lock);
	err = start_locked(dev, path, &ours);
	pthread_mutex_unlock(&dev->capture_lock);
	return err;
}

static struct fer_capture_info figures(struct fer_dev *dev, struct capture *capture)
{
	if (capture == NULL)
		return (struct fer_capture_info){0};

	const uint64_t bytes = capture_length(capture, &dev->shared.keys.grace);

	return (struct fer_capture_info){
		.running = 1,
		.frames = capture->frames,
		.bytes = bytes,
		.missed = capture->missed,
	};
}

int fer_capture_query(struct fer_dev *dev, struct fer_capture_info *info, size_t size)
{
	if (REQUIRE(dev) || REQUIRE(info))
		return -EINVAL;
	dev_lock(dev);

	struct fer_capture_info now = figures(dev, dev->shared.capture);

	dev_unlock(dev);
	copy_out(info, size, &now, sizeof(now));
	return 0;
}

/* The engines run on during the write, and append beyond what it reads. */
int fer_capture_flush(struct fer_dev *dev)
{
	struct fer_capture_info now = {0};

	if (REQUIRE(dev))
		return -EINVAL;
	pthread_mutex_lock(&dev->capture_lock);
	fer_capture_query(dev, &now, sizeof(now));

	int err = now.running ? write_up_to(dev->shared.capture, now.bytes) : no_capture();

	pthread_mutex_unlock(&dev->capture_lock);
	return err;
}

int fer_capture_stop(struct fer_dev *dev, struct fer_capture_info *info, size_t size)
{
	if (REQUIRE(dev))
		return -EINVAL;
	pthread_mutex_lock(&dev->capture_lock);
	dev_lock(dev);
	dev_pause(dev);

	struct capture *capture = dev->shared.capture;

	dev->shared.capture = NULL;
	dev_resume(dev);

	struct fer_capture_info last = figures(dev, capture);

	dev_unlock(dev);
	pthread_mutex_unlock(&dev->capture_lock);
	if (capture == NULL)
		return no_capture();

	int err = write_up_to(capture, last.bytes);

	/* A network file system may keep its errors until now. */
	if (close(capture->fd) != 0 && err == 0)
		err = file_error(capture, "write");
	capture->fd = -1;
	capture_free(capture);
	last.running = 0;
	if (info != NULL)
		copy_out(info, size, &last, sizeof(last));
	return err;
}
