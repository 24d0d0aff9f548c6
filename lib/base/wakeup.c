/* SPDX-License-Identifier: BSD-3-Clause */
/* Descriptors that wake sleepers. */
#include "base/wakeup.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

int wakeup_create(void)
{
	int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), cause = errno;

	return fd >= 0 ? fd : refuse(cause, "cannot create an eventfd: %s", strerror(cause));
}

void wakeup_close(int fd)
{
	syscall(SYS_close, fd);
}

void wakeup_raise(int fd)
{
	const eventfd_t one = 1;

	syscall(SYS_write, fd, &one, sizeof(one));
}

void wakeup_clear(int fd)
{
	eventfd_t count;

	syscall(SYS_read, fd, &count, sizeof(count));
}
