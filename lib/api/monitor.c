/* SPDX-License-Identifier: BSD-3-Clause */
/* The monitor's thread and sockets. */
#include <bsd/stdlib.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include <ferrule/monitor.h>

#include "api/monitor_client.h"
#include "base/error.h"
#include "base/monitor_socket.h"
#include "base/wakeup.h"

enum {
	MAX_CLIENTS = 16,
	SHORTAGE_WAIT_MS = 100
};

/* Held for the whole of a start or a stop. The thread never takes it. */
static pthread_mutex_t control_lock = PTHREAD_MUTEX_INITIALIZER;
/* Held while a client's socket opens or closes, so that a fork finds each in the table. */
static pthread_mutex_t clients_lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
	bool running;
	bool watches_forks;
	pthread_t thread;
	uid_t user;
	int listener, stop_fd;
	uint64_t turns;
	struct slot {
		uint64_t last_turn; /* 0 if the slot is free. */
		struct monitor_client client;
	} slots[MAX_CLIENTS];
} monitor;

static void release(struct slot *slot)
{
	if (slot->last_turn)
		close(slot->client.fd);
	free(slot->client.output);
	*slot = (struct slot){0};
}

/* A free slot, or else that of the client who has been quiet for longest. */
static struct slot *quietest_slot(void)
{
	struct slot *quietest = monitor.slots;

	for (struct slot *slot = monitor.slots; slot < monitor.slots + MAX_CLIENTS; slot++)
		if (slot->last_turn < quietest->last_turn)
			quietest = slot;
	return quietest;
}

/* Returns false if descriptors or memory ran out. */
static bool admit_client(void)
{
	struct ucred peer;

	pthread_mutex_lock(&clients_lock);

	const int fd = accept4(monitor.listener, NULL, NULL, SOCK_CLOEXEC);
	const bool healthy = fd >= 0 || errno == EAGAIN;

	if (fd >= 0 && peer_is_user(fd, monitor.user, &peer)) {
		struct slot *slot = quietest_slot();

		release(slot);
		*slot = (struct slot){++monitor.turns, {.fd = fd}};
	} else if (fd >= 0) {
		close(fd);
	}
	pthread_mutex_unlock(&clients_lock);
	return healthy;
}

static void serve_slot(struct slot *slot)
{
	slot->last_turn = ++monitor.turns;
	if (monitor_client_serve(&slot->client))
		return;
	pthread_mutex_lock(&clients_lock);
	release(slot);
	pthread_mutex_unlock(&clients_lock);
}

static void *serve(__rte_unused void *arg)
{
	bool accepting = true;

	pthread_setname_np(pthread_self(), "ferrule-monitor");
	for (;;) {
		/* poll() refuses more entries than the process may have descriptors. */
		struct pollfd fds[2 + MAX_CLIENTS] = {{monitor.stop_fd, POLLIN},
						      {monitor.listener, accepting ? POLLIN : 0}};
		struct slot *polled[RTE_DIM(fds)];
		unsigned int count = 2;

		for (struct slot *slot = monitor.slots; slot < monitor.slots + MAX_CLIENTS;
		     slot++) {
			if (!slot->last_turn)
				continue;
			polled[count] = slot;
			fds[count++] = (struct pollfd){slot->client.fd,
						       monitor_client_events(&slot->client)};
		}
		if (poll(fds, count, accepting ? -1 : SHORTAGE_WAIT_MS) < 0 && errno != EINTR &&
		    errno != ENOMEM)
			return NULL;
		if (fds[0].revents || fds[1].revents & ~POLLIN)
			return NULL;
		for (unsigned int i = 2; i < count; i++)
			if (fds[i].revents)
				serve_slot(polled[i]);
		accepting = !fds[1].revents || admit_client();
	}
}

/* Once there is no thread. */
static void close_all(void)
{
	for (unsigned int i = 0; i < MAX_CLIENTS; i++)
		release(&monitor.slots[i]);
	close(monitor.listener);
	wakeup_close(monitor.stop_fd);
	monitor.running = false;
}

static void before_fork(void)
{
	pthread_mutex_lock(&control_lock);
	pthread_mutex_lock(&clients_lock);
}

static void after_fork(void)
{
	pthread_mutex_unlock(&clients_lock);
	pthread_mutex_unlock(&control_lock);
}

/* The child has no thread, so its copies of the sockets would keep a name that never answers. */
static void after_fork_in_child(void)
{
	/* The thread may have been in the middle of allocating or freeing an answer. */
	for (unsigned int i = 0; i < MAX_CLIENTS; i++)
		monitor.slots[i].client.output = NULL;
	if (monitor.running)
		close_all();
	after_fork();
}

static int open_listener(void)
{
	struct sockaddr_un address;
	char suffix[17];

	snprintf(suffix, sizeof(suffix), "%08x%08x", arc4random(), arc4random());

	const socklen_t length = monitor_address(&address, suffix);
	const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd >= 0 && bind(fd, (struct sockaddr *)&address, length) == 0 &&
	    listen(fd, SOMAXCONN) == 0)
		return fd;

	const int cause = errno;

	if (fd >= 0)
		close(fd);
	return refuse(cause, "cannot open the monitor's socket: %s", strerror(cause));
}

static int start_thread(void)
{
	sigset_t all, callers;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &callers);

	const int cause = pthread_create(&monitor.thread, NULL, serve, NULL);

	pthread_sigmask(SIG_SETMASK, &callers, NULL);
	return cause ? refuse(cause, "cannot start the monitor's thread: %s", strerror(cause)) : 0;
}

static int start(void)
{
	if (monitor.running)
		return refuse(EBUSY, "the monitor is running already");
	if (!monitor.watches_forks && pthread_atfork(before_fork, after_fork, after_fork_in_child))
		return refuse(ENOMEM, "no memory for the monitor's fork handlers");
	monitor.watches_forks = true;
	monitor.user = geteuid();
	monitor.stop_fd = wakeup_create();
	if (monitor.stop_fd < 0)
		return monitor.stop_fd;
	monitor.listener = open_listener();
	if (monitor.listener < 0) {
		wakeup_close(monitor.stop_fd);
		return monitor.listener;
	}

	const int error = start_thread();

	if (error)
		close_all();
	monitor.running = !error;
	return error;
}

static int stop(void)
{
	if (!monitor.running)
		return refuse(ESRCH, "the monitor is not running");
	wakeup_raise(monitor.stop_fd);
	pthread_join(monitor.thread, NULL);
	close_all();
	return 0;
}

/* Joining and closing are cancellation points, at which the lock would stay held. */
static int control(int (*change)(void))
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&control_lock);

	const int error = change();

	pthread_mutex_unlock(&control_lock);
	pthread_setcancelstate(cancel_state, NULL);
	return error;
}

int fer_monitor_start(void)
{
	return control(start);
}

int fer_monitor_stop(void)
{
	return control(stop);
}
