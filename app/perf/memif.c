/* SPDX-License-Identifier: BSD-3-Clause */
/* The memif link: forks a listener, and is its client. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bsd/stdlib.h>
#include <rte_dev.h>
#include <rte_ethdev.h>

#include "run.h"

/* memif corrupts a frame that spans slots, so a slot holds the largest. */
#define SLOT_BYTES 4224
#define LOG2_SLOTS 8

enum host {
	LISTENER,
	CLIENT
};
enum channel {
	STACK,
	BARE
};

struct shared {
	uint32_t token; /* makes the socket's name, which is abstract, unique */
	atomic_bool listening;
	struct floor_signals floor;
};

static int create_port(const struct shared *shared, enum host host, enum channel channel,
		       uint16_t *port)
{
	char name[32], arguments[160];

	snprintf(name, sizeof(name), "net_memif%d", channel);
	snprintf(arguments, sizeof(arguments),
		 "role=%s,socket=/ferrule-perf-%08x,id=%d,bsize=%d,rsize=%d",
		 host == LISTENER ? "server" : "client", shared->token, channel, SLOT_BYTES,
		 LOG2_SLOTS);
	if (rte_eal_hotplug_add("vdev", name, arguments) == 0 &&
	    rte_eth_dev_get_port_by_name(name, port) == 0)
		return 0;
	warnx("cannot create a memif port; is DPDK's net_memif driver installed?");
	return -1;
}

static int await_link(uint16_t port)
{
	struct rte_eth_link link;

	while (rte_eth_link_get_nowait(port, &link) == 0 && !interrupted) {
		if (link.link_status == RTE_ETH_LINK_UP)
			return 0;
		usleep(200);
	}
	return -1;
}

/* A memif client connects only once, so it waits until the listener's ports are there. */
static int open_ports(struct rig *rig, struct shared *shared, enum host host, struct floor **floor)
{
	uint16_t port;

	while (host == CLIENT && !atomic_load(&shared->listening)) {
		if (interrupted)
			return -1;
		usleep(200);
	}
	if (create_port(shared, host, STACK, &port) != 0 || rig_add_port(rig, port, host) != 0 ||
	    (host == CLIENT && await_link(port) != 0))
		return -1;
	if (!rig->options->floor)
		return 0;
	if (create_port(shared, host, BARE, &port) != 0)
		return -1;
	*floor = floor_open(port, &rig->options->plan, &shared->floor);
	return *floor == NULL || (host == CLIENT && await_link(port) != 0) ? -1 : 0;
}

static int serve(struct rig *rig, struct shared *shared, struct floor *floor)
{
	struct peer *peer = peer_open(rig, true);
	struct side side = {0};
	struct figures figures;
	int failed;

	if (peer == NULL)
		return APP_EXIT_FAILURE;
	atomic_store(&shared->listening, true);
	failed = peer_serve(peer, &side, &figures, floor != NULL ? floor_serve : NULL, floor);
	peer_close(peer);
	side_close(&side);
	return failed ? APP_EXIT_FAILURE : APP_EXIT_SUCCESS;
}

static int run_host(const struct options *options, struct shared *shared, enum host host)
{
	struct fer_address listener = rig_address(LISTENER);
	int status = APP_EXIT_FAILURE;
	struct floor *floor = NULL;
	struct rig rig;

	if (rig_init(&rig, options, 1, host == LISTENER) == 0 &&
	    open_ports(&rig, shared, host, &floor) == 0)
		status = host == LISTENER ? serve(&rig, shared, floor)
					  : run_client(&rig, &listener.ip, floor);
	floor_close(floor);
	rig_close(&rig);
	return status;
}

int run_memif(const struct options *options)
{
	struct shared *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t parent = getpid(), child;
	int status, ending;

	if (shared == MAP_FAILED)
		err(APP_EXIT_FAILURE, "cannot map shared memory");
	shared->token = arc4random();
	interrupt_on(SIGCHLD);
	child = fork();
	if (child < 0)
		err(APP_EXIT_FAILURE, "cannot start the second process");
	if (child == 0) {
		/* Ctrl-C reaches both, and the client needs its listener in order to finish. */
		signal(SIGINT, SIG_IGN);
		signal(SIGTERM, SIG_IGN);
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
			return APP_EXIT_FAILURE;
		return run_host(options, shared, LISTENER);
	}
	status = run_host(options, shared, CLIENT);
	if (status != APP_EXIT_SUCCESS)
		kill(child, SIGKILL);
	if (waitpid(child, &ending, 0) != child || ending != 0)
		return APP_EXIT_FAILURE;
	return status;
}
