/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding the processes that have a monitor, and asking them. */
#include "process.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/monitor_socket.h"
#include "support/args.h"

#define PATIENCE_S 5
#define SOCKET_TABLE "/proc/net/unix"
#define LISTENING_FLAGS "00010000"

struct search {
	pid_t pid; /* 0 for any. */
	void (*visit)(struct process *process, void *arg);
	void *arg;
	bool found;
	bool found_foreign; /* That process listens as another user. */
	bool found_full;    /* A listener took no connection, so its owner is unknown. */
};

static void try_listener(struct search *search, const char *suffix)
{
	const struct timeval patience = {.tv_sec = PATIENCE_S};
	struct sockaddr_un address;
	const socklen_t length = monitor_address(&address, suffix);
	/* Anyone may listen on such a name, so connecting must not wait. */
	const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct process process = {.socket = fd < 0 ? NULL : fdopen(fd, "r")};
	struct ucred peer;

	if (!process.socket)
		err(APP_EXIT_FAILURE, "cannot create a socket");
	if (connect(fd, (struct sockaddr *)&address, length) != 0) {
		search->found_full |= errno == EAGAIN;
	} else if (!peer_is_user(fd, geteuid(), &peer)) {
		search->found_foreign |= peer.pid == search->pid;
	} else if (peer.pid && (!search->pid || peer.pid == search->pid)) {
		fcntl(fd, F_SETFL, 0);
		setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
		process.pid = peer.pid;
		search->found = true;
		search->visit(&process, search->arg);
	}
	fclose(process.socket);
}

/* A set, since another user's name with a newline in it can repeat a line of the table. */
static json_t *read_suffixes(void)
{
	FILE *table = fopen(SOCKET_TABLE, "re");
	json_t *suffixes = json_object();
	char line[256], suffix[64];

	if (!table)
		err(APP_EXIT_FAILURE, "cannot read " SOCKET_TABLE);
	while (fgets(line, sizeof(line), table))
		if (sscanf(line,
			   "%*s %*s %*s " LISTENING_FLAGS " %*s %*s %*s @" MONITOR_NAME_PREFIX
			   "%63s",
			   suffix) == 1)
			json_object_set_new(suffixes, suffix, json_null());
	fclose(table);
	return suffixes;
}

static void run_search(struct search *search)
{
	json_t *suffixes = read_suffixes();

	for (void *at = json_object_iter(suffixes); at && !(search->pid && search->found);
	     at = json_object_iter_next(suffixes, at))
		try_listener(search, json_object_iter_key(at));
	json_decref(suffixes);
}

void process_visit_all(void (*visit)(struct process *process, void *arg), void *arg)
{
	run_search(&(struct search){.visit = visit, .arg = arg});
}

static bool is_in_another_network(pid_t pid)
{
	struct stat ours, theirs;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/proc/%d/ns/net", pid);
	return stat("/proc/self/ns/net", &ours) == 0 && stat(path, &theirs) == 0 &&
	       ours.st_ino != theirs.st_ino;
}

void process_visit(pid_t pid, void (*visit)(struct process *process, void *arg), void *arg)
{
	struct search search = {.pid = pid, .visit = visit, .arg = arg};

	run_search(&search);
	if (search.found)
		return;

	const int cause = kill(pid, 0) == 0 ? 0 : errno;

	if (cause == ESRCH)
		errx(APP_EXIT_FAILURE, "there is no process %d", pid);
	if (cause == EPERM || search.found_foreign)
		errx(APP_EXIT_FAILURE, "process %d belongs to another user, who alone may read it",
		     pid);
	if (is_in_another_network(pid))
		errx(APP_EXIT_FAILURE,
		     "process %d is in another network namespace; try: nsenter -t %d -n "
		     "ferrule-stat %d",
		     pid, pid, pid);
	errx(APP_EXIT_FAILURE,
	     "process %d has no monitor%s; a program gets one from fer_monitor_start(), or under "
	     "ferrule-run when it first uses a device",
	     pid, search.found_full ? ", or it takes no connections" : "");
}

/* JSON has to be UTF-8, and the names of commands and ports need not be. */
static void make_utf8(char *text)
{
	json_t *valid = json_string(text);

	for (; !valid && *text; text++)
		if ((unsigned char)*text > SCHAR_MAX)
			*text = '?';
	json_decref(valid);
}

static json_t *read_answer(struct process *process)
{
	json_t *answer = NULL;
	char *line = NULL;
	const ssize_t length = getline(&line, &(size_t){0}, process->socket);

	if (length > 0 && line[length - 1] == '\n') {
		make_utf8(line);
		answer = json_loads(line, JSON_DECODE_ANY, NULL);
		if (!answer)
			process->problem = "gave an answer that is not JSON";
	} else if (ferror(process->socket) && errno == EAGAIN) {
		process->problem = "does not answer; it may be stopped";
	} else {
		process->problem = "closed the connection";
	}
	free(line);
	return json_is_null(answer) ? NULL : answer;
}

json_t *process_ask(struct process *process, const char *format, ...)
{
	char subject[64], query[96];
	va_list args;

	if (process->problem)
		return NULL;
	va_start(args, format);
	vsnprintf(subject, sizeof(subject), format, args);
	va_end(args);

	const int length = snprintf(query, sizeof(query), "/ferrule/%s\n", subject);

	/* If this fails, so does the reading. */
	send(fileno(process->socket), query, length, MSG_NOSIGNAL);
	return read_answer(process);
}

json_t *process_command(const struct process *process)
{
	char path[PATH_MAX], name[64] = "";

	snprintf(path, sizeof(path), "/proc/%d/comm", process->pid);

	FILE *file = fopen(path, "re");

	if (file) {
		const size_t length = fread(name, 1, sizeof(name) - 1, file);

		name[length ? length - 1 : 0] = '\0';
		fclose(file);
	}
	make_utf8(name);
	return json_string(name);
}
