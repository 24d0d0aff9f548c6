/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The tcp link: block I/O between two processes over the kernel's loopback, for comparison. They
 * start the EAL only to have the same CPUs, clock and pages as on memif.
 */
#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_eal.h>

#include "pair.h"
#include "run.h"
#include "tcp_io.h"

#define PATIENCE_SECONDS 10

struct shared {
	atomic_bool ready, finished, checked;
	/* The target writes these before it sets `ready` or `checked`. */
	uint32_t blocks;
	uint64_t served, busy;
	bool hugepages, verified;
};

struct sockets {
	int *host, *target;
};

static int tune(int socket)
{
	int on = 1;

	if (setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0)
		return -1;
	return ioctl(socket, FIONBIO, &on);
}

/* Any program on this machine could connect to the listener, so this waits for our own socket. */
static int accept_from(int listener, int client)
{
	struct sockaddr_in ours = {0}, theirs = {0};
	socklen_t length = sizeof(ours);
	int accepted;

	if (getsockname(client, (struct sockaddr *)&ours, &length) != 0)
		return -1;
	while ((accepted = accept(listener, (struct sockaddr *)&theirs, &length)) >= 0 &&
	       memcmp(&ours, &theirs, sizeof(ours)) != 0)
		close(accepted);
	return accepted;
}

/* Exits if it fails. */
static struct sockets connect_all(uint32_t count)
{
	struct sockets sockets = {allocate(count, sizeof(int)), allocate(count, sizeof(int))};
	struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	struct sockaddr *name = (struct sockaddr *)&address;
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t length = sizeof(address);
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
	if (listener < 0 || bind(listener, name, length) != 0 || listen(listener, SOMAXCONN) != 0 ||
	    getsockname(listener, name, &length) != 0)
		err(APP_EXIT_FAILURE, "cannot listen on the loopback interface");
	for (uint32_t i = 0; i < count; i++) {
		int host = sockets.host[i] = socket(AF_INET, SOCK_STREAM, 0);
		bool connected = host >= 0 && connect(host, name, length) == 0;

		sockets.target[i] = connected ? accept_from(listener, host) : -1;
		if (sockets.target[i] < 0 || tune(host) != 0 || tune(sockets.target[i]) != 0)
			err(APP_EXIT_FAILURE, "cannot make TCP connection %u of %u", i + 1, count);
	}
	close(listener);
	return sockets;
}

static void close_all(int *sockets, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		close(sockets[i]);
	free(sockets);
}

static void __attribute__((noreturn))
be_target(const struct options *options, struct shared *shared, const int *sockets)
{
	struct tcp_io *io;
	struct rig rig;

	io = rig_init(&rig, options, 0, true) == 0 ? tcp_io_open(&options->plan, false, sockets)
						   : NULL;
	if (io == NULL)
		_exit(APP_EXIT_FAILURE);
	shared->blocks = io->end.blocks;
	shared->hugepages = rte_eal_has_hugepages();
	atomic_store(&shared->ready, true);
	for (uint64_t now = rte_rdtsc();
	     !atomic_load_explicit(&shared->finished, memory_order_relaxed);)
		if (tcp_io_turn(io, &now) < 0)
			_exit(APP_EXIT_FAILURE);
	shared->served = io->completed;
	shared->busy = io->busy;
	shared->verified = io_verify(&io->end);
	atomic_store(&shared->checked, true);
	pair_rest();
}

static bool await(const atomic_bool *flag)
{
	while (!atomic_load(flag) && !second_ended)
		usleep(200);
	return atomic_load(flag);
}

/* Posts for so long, or with a count so many, and lets them finish. Returns whether they did. */
static bool slice(struct tcp_io *io, const struct rig *rig, double seconds, struct figures *figures)
{
	const uint64_t count = rig->options->count, before = io->completed, start = rte_rdtsc();
	const uint64_t end = count != 0 ? UINT64_MAX : rig_after(rig, seconds);
	uint64_t now = start, active = start;
	int work = 0;

	io->latency = (struct histogram){0};
	io->limit = count != 0 ? count : UINT64_MAX;
	while (work >= 0 && io->completed < io->limit) {
		work = tcp_io_turn(io, &now);
		if (now >= end || interrupted)
			io->limit = io->posted;
		if (work > 0) {
			active = now;
		} else if (now - active > PATIENCE_SECONDS * rte_get_tsc_hz()) {
			warnx("the other end does not answer");
			work = -1;
		}
	}
	figures->messages = io->completed - before;
	figures->bytes = figures->messages * io->end.size;
	figures_time(figures, now - start, &io->latency, rig->ticks_per_second);
	return work >= 0;
}

static int be_host(struct tcp_io *io, const struct rig *rig, struct shared *shared)
{
	const struct options *options = rig->options;
	struct figures figures = {
		.disk = (uint64_t)shared->blocks * io->end.size,
		.hugepages = shared->hugepages && rte_eal_has_hugepages(),
	};
	json_t *result;

	io_aim(&io->end, shared->blocks, 0);
	if ((options->count != 0 || slice(io, rig, warm_up_seconds(options), &figures)) &&
	    slice(io, rig, options->seconds, &figures)) {
		const double ns_per_io = 1e9 / rig->ticks_per_second / (double)io->completed;

		atomic_store(&shared->finished, true);
		figures.verified = io_verify(&io->end) && await(&shared->checked) &&
				   shared->verified && shared->served == io->completed;
		figures.host_ns = (double)io->busy * ns_per_io;
		figures.target_ns = figures.verified ? (double)shared->busy * ns_per_io : 0;
	}
	result = result_new(options->workload->name, LINK_TCP, io->end.size, &figures);
	result_add_io(result, &options->plan, &figures);
	result_add_count(result, "qps", options->plan.qps);
	return result_print(result, options);
}

int run_tcp(const struct options *options)
{
	struct shared *shared = pair_share(sizeof(*shared));
	const struct sockets sockets = connect_all(options->plan.qps);
	const pid_t target = pair_fork();
	int status = APP_EXIT_FAILURE;
	struct tcp_io *io = NULL;
	struct rig rig;

	close_all(target == 0 ? sockets.host : sockets.target, options->plan.qps);
	if (target == 0)
		be_target(options, shared, sockets.target);
	if (rig_init(&rig, options, 0, false) == 0 && await(&shared->ready))
		io = tcp_io_open(&options->plan, true, sockets.host);
	if (io != NULL) {
		status = be_host(io, &rig, shared);
		tcp_io_close(io);
	}
	pair_end(target);
	close_all(sockets.host, options->plan.qps);
	rig_close(&rig);
	return status;
}
