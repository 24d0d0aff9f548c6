/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts and ends the second process. */
#include "pair.h"

#include <err.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

void *pair_share(size_t bytes)
{
	void *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		err(APP_EXIT_FAILURE, "cannot map shared memory");
	return shared;
}

pid_t pair_fork(void)
{
	pid_t first = getpid(), second;

	interrupt_on(SIGCHLD);
	second = fork();
	if (second < 0)
		err(APP_EXIT_FAILURE, "cannot start the second process");
	if (second > 0)
		return second;
	/* Ctrl-C reaches both, and the first needs the second in order to finish. */
	signal(SIGINT, SIG_IGN);
	signal(SIGTERM, SIG_IGN);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != first)
		_exit(APP_EXIT_FAILURE);
	return 0;
}

void pair_rest(void)
{
	for (;;)
		pause();
}

void pair_end(pid_t second)
{
	kill(second, SIGKILL);
	waitpid(second, NULL, 0);
}
