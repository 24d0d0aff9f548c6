/* SPDX-License-Identifier: BSD-3-Clause */
/* Descriptors that wake sleepers. */
#include "base/wakeup.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

static int create(int flags)
{
	int fd = eventfd(0, flags | EFD_CLOEXEC), cause = errno;

	return fd >= 0 ? fd : refuse(cause, "cannot create an eventfd: %s", strerror(cause));
}

int wakeup_create(void)
{
	return create(EFD_NONBLOCK);
}

int wakeup_create_tokens(void)
{
	return create(EFD_SEMAPHORE);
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

bool wakeup_take_token(int fd)
{
	struct pollfd token = {.fd = fd, .events = POLLIN};
	long ready;

	do {
		ready = syscall(SYS_ppoll, &token, 1, &(struct timespec){0}, NULL, 0);
	} while (ready < 0 && errno == EINTR);
	if (!(token.revents & POLLIN))
		return false;
	wakeup_clear(fd);
	return true;
}
