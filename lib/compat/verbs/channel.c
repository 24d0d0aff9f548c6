/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Completion channels. A channel is an epoll set of its CQs' eventfds, so the service lcore wakes
 * the program with no thread in between.
 */

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "objects.h"

struct channel {
	struct ibv_comp_channel verbs;
	/* Keeps a CQ alive from epoll_wait() until its event is counted. */
	pthread_mutex_t lock;
};

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	if (refused_in_fork())
		return NULL;

	struct channel *channel = malloc(sizeof(*channel));

	if (channel == NULL)
		return NULL;
	*channel = (struct channel){
		.verbs = {.context = context, .fd = epoll_create1(EPOLL_CLOEXEC)},
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	return channel->verbs.fd < 0 ? fail_to_create(channel, errno) : &channel->verbs;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *comp_channel)
{
	struct channel *channel = (struct channel *)comp_channel;

	if (compat_is_fork) {
		close(comp_channel->fd);
		free(channel);
		return 0;
	}
	pthread_mutex_lock(&channel->lock);

	int users = comp_channel->refcnt;

	pthread_mutex_unlock(&channel->lock);
	if (users > 0)
		return fail(EBUSY);
	close(comp_channel->fd);
	free(channel);
	return 0;
}

int channel_attach(struct cq *cq)
{
	struct channel *channel = (struct channel *)cq->verbs.channel;
	struct epoll_event interest = {.events = EPOLLIN, .data.ptr = cq};
	int fd = fer_cq_fd(cq->native);

	if (fd < 0)
		return compat_result(fd);

	/* The native CQ closes its descriptor first, and only an open one can leave the set. */
	cq->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (cq->fd < 0)
		return errno;
	pthread_mutex_lock(&channel->lock);

	int err = epoll_ctl(channel->verbs.fd, EPOLL_CTL_ADD, cq->fd, &interest) == 0 ? 0 : errno;

	channel->verbs.refcnt += err == 0;
	pthread_mutex_unlock(&channel->lock);
	if (err)
		close(cq->fd);
	return err;
}

void channel_detach(struct cq *cq)
{
	struct channel *channel = (struct channel *)cq->verbs.channel;

	pthread_mutex_lock(&channel->lock);
	epoll_ctl(channel->verbs.fd, EPOLL_CTL_DEL, cq->fd, NULL);
	channel->verbs.refcnt--;
	pthread_mutex_unlock(&channel->lock);
	close(cq->fd);
}

static struct cq *take_notification(struct channel *channel)
{
	struct epoll_event ready;
	struct cq *cq = NULL;
	eventfd_t count;
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&channel->lock);
	if (epoll_wait(channel->verbs.fd, &ready, 1, 0) == 1 &&
	    eventfd_read(((struct cq *)ready.data.ptr)->fd, &count) == 0) {
		cq = ready.data.ptr;
		cq->notifications++;
		if (count > 1)
			eventfd_write(cq->fd, count - 1);
	}
	pthread_mutex_unlock(&channel->lock);
	pthread_setcancelstate(cancel_state, NULL);
	return cq;
}

/*
 * The kernel's channel is read(), which SA_RESTART resumes; poll() is never resumed. Which signal
 * came is unknown, so the wait goes on if every handler that could have run asks for that.
 */
static bool handlers_restart(void)
{
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;

		if (number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
		    sigaction(number, NULL, &action) != 0)
			continue;
		if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
		    !(action.sa_flags & SA_RESTART))
			return false;
	}
	return true;
}

/* Returns 0 when there may be a notification, or an errno value. */
static int await_notification(int fd)
{
	struct pollfd wait = {.fd = fd, .events = POLLIN};
	int flags = fcntl(fd, F_GETFL);

	if (flags < 0)
		return errno;
	if (flags & O_NONBLOCK)
		return EAGAIN;
	if (poll(&wait, 1, -1) >= 0)
		return 0;

	int err = errno;

	return err == EINTR && handlers_restart() ? 0 : err;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	struct cq *notified;

	if (refused_in_fork())
		return -1;
	while ((notified = take_notification((struct channel *)channel)) == NULL) {
		int err = await_notification(channel->fd);

		if (err) {
			errno = err;
			return -1;
		}
	}
	*cq = &notified->verbs;
	*cq_context = notified->verbs.cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	acknowledge(&cq->mutex, &cq->cond, &cq->comp_events_completed, nevents);
}
