/* SPDX-License-Identifier: BSD-3-Clause */
/* The monitor as a guest in its process, and with clients that misbehave. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/monitor_socket.h"
#include "crew.h"

enum {
	MAX_FD = 256,
	OTHER_USER = 54321
};

static struct sockaddr_un address;
static socklen_t address_length;

/* Sockets with the monitor's name: its listener, and its end of each connection. */
static unsigned int count_sockets(void)
{
	unsigned int count = 0;

	for (int fd = 0; fd < MAX_FD; fd++) {
		struct sockaddr_un name = {0};
		socklen_t length = sizeof(name);

		if (getsockname(fd, (struct sockaddr *)&name, &length) != 0 ||
		    !strstr(name.sun_path + 1, MONITOR_NAME_PREFIX))
			continue;
		address = name;
		address_length = length;
		count++;
	}
	return count;
}

static void start(void)
{
	OK(fer_monitor_start());
	assert_int_equal(count_sockets(), 1);
}

static int try_connect(int fd)
{
	return connect(fd, (struct sockaddr *)&address, address_length) == 0 ? 0 : errno;
}

static int new_client(void)
{
	const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	assert_int_equal(try_connect(fd), 0);
	return fd;
}

/* Sends the text and reads a line, which is empty if the monitor hangs up. */
static const char *ask(int fd, const char *text)
{
	static char line[4096];
	size_t length = 0;

	send(fd, text, strlen(text), MSG_NOSIGNAL);
	while (recv(fd, &line[length], 1, 0) == 1 && line[length] != '\n')
		assert_true(++length < sizeof(line));
	line[length] = '\0';
	return line;
}

static void expect_an_answer(int fd)
{
	assert_int_equal(ask(fd, "/ferrule/devices\n")[0], '[');
}

static void expect_the_name_gone(void)
{
	const int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	assert_int_equal(try_connect(fd), ECONNREFUSED);
	close(fd);
}

static void it_starts_once_and_leaves_nothing(void **state __rte_unused)
{
	bool was_open[MAX_FD];

	assert_int_equal(fer_monitor_stop(), -ESRCH);
	assert_int_equal(count_sockets(), 0);
	for (int fd = 0; fd < MAX_FD; fd++)
		was_open[fd] = fcntl(fd, F_GETFD) >= 0;
	start();
	assert_int_equal(fer_monitor_start(), -EBUSY);

	const int ours = new_client();

	assert_string_equal(ask(ours, "/ferrule/devices\n"), "[]");
	for (int fd = 0; fd < MAX_FD; fd++)
		assert_true(was_open[fd] || fcntl(fd, F_GETFD) != 0);
	OK(fer_monitor_stop());
	assert_string_equal(ask(ours, "/ferrule/devices\n"), "");
	close(ours);
	expect_the_name_gone();
	for (int fd = 0; fd < MAX_FD; fd++)
		assert_int_equal(was_open[fd], fcntl(fd, F_GETFD) >= 0);
}

static void queries_may_be_split_joined_or_wrong(void **state __rte_unused)
{
	static const char *const wrong[] = {
		"\n",	     ",\n", "/ferrule/device\n", "/ferrule/qp,9,9\n", "/eal/params\n",
		"\xff%s%n\n"};
	char endless[1000] = "";

	start();

	const int fd = new_client();

	EACH(query, wrong)
		assert_string_equal(ask(fd, *query), "null");
	assert_string_equal(ask(fd, "x\n/ferrule/devices\n/ferrule/dev"), "null");
	assert_string_equal(ask(fd, ""), "[]");
	assert_string_equal(ask(fd, "ices\n"), "[]");
	memset(endless, 'x', sizeof(endless) - 1);
	assert_string_equal(ask(fd, endless), "");
	close(fd);
	OK(fer_monitor_stop());
}

/* Asks without reading, until the monitor cannot write and has stopped taking queries. */
static int new_clogged_client(void)
{
	const int fd = new_client();
	char query[64];
	const int witness = new_client();
	const long device = strtol(ask(witness, "/ferrule/devices\n") + 1, NULL, 10);
	const int length = snprintf(query, sizeof(query), "/ferrule/counters,%ld\n", device);

	/* Each answer to the witness shows that the monitor has had a turn for this client. */
	for (unsigned int refusals = 0; refusals < 100; expect_an_answer(witness))
		refusals = send(fd, query, length, MSG_DONTWAIT) < 0 ? refusals + 1 : 0;
	close(witness);
	return fd;
}

static void stuck_clients_hold_up_nothing(void **state __rte_unused)
{
	int silent[40];

	crew_open(CABLE_QUEUES, WAITING);
	start();
	EACH(fd, silent)
		*fd = new_client();

	const int clogged = new_clogged_client();

	/* SIGPIPE would end the test. */
	close(new_clogged_client());
	reconnect(1);
	crew_close();

	const int fd = new_client();

	assert_string_equal(ask(fd, "/ferrule/devices\n"), "[]");
	assert_non_null(strstr(ask(clogged, ""), "rx_packets"));
	OK(fer_monitor_stop());
	close(fd);
	close(clogged);
	EACH(each, silent)
		close(*each);
}

static void *read_everything(void *arg)
{
	static const char *const subjects[] = {"device,%ld",   "counters,%ld",
					       "engine,%ld,0", "engine_counters,%ld,0",
					       "failures,%ld", "failure_why,%ld,0"};
	const int fd = *(int *)arg;
	char format[64], query[64];

	for (const char *list; *(list = ask(fd, "/ferrule/devices\n"));) {
		const long device = strtol(list + 1, NULL, 10);

		snprintf(query, sizeof(query), "/ferrule/qps,%ld\n", device);

		const long qpn = strtol(ask(fd, query) + 1, NULL, 10);

		snprintf(query, sizeof(query), "/ferrule/qp,%ld,%ld\n", device, qpn);
		ask(fd, query);
		EACH(subject, subjects) {
			snprintf(format, sizeof(format), "/ferrule/%s\n", *subject);
			snprintf(query, sizeof(query), format, device);
			ask(fd, query);
		}
	}
	return NULL;
}

static void devices_and_qps_come_and_go_under_queries(void **state __rte_unused)
{
	pthread_t reader;

	start();

	int fd = new_client();

	assert_int_equal(pthread_create(&reader, NULL, read_everything, &fd), 0);
	for (unsigned int round = 0; round < 3; round++) {
		crew_open(CABLE_QUEUES, WAITING);
		for (unsigned int i = 0; i < 20; i++) {
			const unsigned int lane = i % ENGINES;

			client_post(lane, FER_OP_WRITE, 8, slice_of(lane, ~server.key));
			assert_int_equal(reap(client.cqs[lane]).status,
					 FER_STATUS_REMOTE_ACCESS_ERROR);
			reconnect(lane);
		}
		crew_close();
	}
	OK(fer_monitor_stop());
	pthread_join(reader, NULL);
	close(fd);
}

static void a_forked_child_does_not_keep_the_name(void **state __rte_unused)
{
	int link[2], status;

	start();

	const int fd = new_client();

	expect_an_answer(fd);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, link), 0);

	const pid_t child = fork();

	if (child == 0) {
		const bool clean = count_sockets() == 0 && fer_monitor_stop() == -ESRCH;

		close(link[0]);
		ask(link[1], "forked\n");
		_exit(!clean);
	}
	assert_string_equal(ask(link[0], ""), "forked");
	expect_an_answer(fd);
	OK(fer_monitor_stop());
	expect_the_name_gone();
	close(link[0]);
	close(link[1]);
	close(fd);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

/* The monitor's thread, and its blocked signals. */
static pid_t find_thread(unsigned long long *blocked)
{
	char path[64], line[256];
	glob_t tasks;
	pid_t found = 0;

	assert_int_equal(glob("/proc/self/task/*", 0, NULL, &tasks), 0);
	for (size_t i = 0; i < tasks.gl_pathc && !found; i++) {
		snprintf(path, sizeof(path), "%s/status", tasks.gl_pathv[i]);

		FILE *file = fopen(path, "re");

		while (file && fgets(line, sizeof(line), file)) {
			if (strcmp(line, "Name:\tferrule-monitor\n") == 0)
				found = (pid_t)strtol(basename(tasks.gl_pathv[i]), NULL, 10);
			if (strncmp(line, "SigBlk:", 7) == 0)
				*blocked = strtoull(line + 7, NULL, 16);
		}
		if (file)
			fclose(file);
	}
	globfree(&tasks);
	return found;
}

static void its_thread_has_the_callers_cpus_and_no_signals(void **state __rte_unused)
{
	static const int signals[] = {SIGHUP, SIGINT, SIGPIPE, SIGALRM, SIGTERM, SIGCHLD, SIGUSR1};
	unsigned long long blocked = 0;
	cpu_set_t ours, its;
	sigset_t mask;

	start();

	const int fd = new_client();

	expect_an_answer(fd);

	const pid_t thread = find_thread(&blocked);

	assert_int_not_equal(thread, 0);
	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	EACH(number, signals)
		assert_true(blocked >> (*number - 1) & 1 && !sigismember(&mask, *number));
	assert_int_equal(sched_getaffinity(0, sizeof(ours), &ours), 0);
	assert_int_equal(sched_getaffinity(thread, sizeof(its), &its), 0);
	assert_true(CPU_EQUAL(&ours, &its));
	close(fd);
	OK(fer_monitor_stop());
}

/* Leaves room for so many more descriptors. */
static void limit_descriptors(struct rlimit limit, unsigned int room)
{
	for (limit.rlim_cur = 0; room || fcntl((int)limit.rlim_cur, F_GETFD) >= 0; limit.rlim_cur++)
		room -= fcntl((int)limit.rlim_cur, F_GETFD) < 0;
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

static void it_outlives_a_shortage_of_descriptors(void **state __rte_unused)
{
	struct rlimit usual;

	getrlimit(RLIMIT_NOFILE, &usual);
	for (unsigned int room = 0; room < 2; room++) {
		limit_descriptors(usual, room);
		assert_int_equal(fer_monitor_start(), -EMFILE);
	}
	limit_descriptors(usual, 5);
	start();

	const int witness = new_client();

	expect_an_answer(witness);

	const int waiting = new_client();

	for (unsigned int i = 0; i < 3; i++)
		expect_an_answer(witness);
	assert_int_equal(count_sockets(), 2);
	setrlimit(RLIMIT_NOFILE, &usual);
	expect_an_answer(waiting);
	close(witness);
	close(waiting);
	OK(fer_monitor_stop());
}

static void only_the_user_who_started_it_is_answered(void **state __rte_unused)
{
	static const uid_t users[] = {0, OTHER_USER};

	if (seteuid(OTHER_USER) != 0) {
		assert_null(getenv("FERRULE_NO_SKIP"));
		skip();
	}
	EACH(owner, users) {
		assert_int_equal(seteuid(0) || seteuid(*owner), 0);
		start();
		EACH(reader, users) {
			assert_int_equal(seteuid(0) || seteuid(*reader), 0);

			const int fd = new_client();

			assert_string_equal(ask(fd, "/ferrule/devices\n"),
					    reader == owner ? "[]" : "");
			close(fd);
		}
		OK(fer_monitor_stop());
	}
	assert_int_equal(seteuid(0), 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_starts_once_and_leaves_nothing),
		cmocka_unit_test(queries_may_be_split_joined_or_wrong),
		cmocka_unit_test(stuck_clients_hold_up_nothing),
		cmocka_unit_test(devices_and_qps_come_and_go_under_queries),
		cmocka_unit_test(a_forked_child_does_not_keep_the_name),
		cmocka_unit_test(its_thread_has_the_callers_cpus_and_no_signals),
		cmocka_unit_test(it_outlives_a_shortage_of_descriptors),
		cmocka_unit_test(only_the_user_who_started_it_is_answered),
	};

	crew_init(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
