/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The first verbs call starts DPDK, and the program must not notice. Each test makes that call in a
 * child of its own.
 */

#include <fcntl.h>
#include <getopt.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>

#include "verbs_rig.h"

#define TEXT_SIZE 256
#define SCANNED_DESCRIPTORS 1024

static void first_call(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	expect(devices != NULL);
	ibv_free_device_list(devices);
}

static struct {
	bool long_options;
	const char *letters;
	/* The first call comes after this many options. */
	int taken;
} loop;

/* Writes out all that the loop sees: the options, their values, and the words that are left. */
static void run_loop(char seen[TEXT_SIZE], void (*interruption)(void))
{
	static const struct option names[] = {{"name", required_argument, NULL, 'n'}, {0}};
	char line[] = "program -d one -abc two three -n x -ef four --name=y -a five";
	FILE *text = fmemopen(seen, TEXT_SIZE, "w");
	char *argv[16] = {0};
	int argc = 0, option;

	for (char *rest = line; rest != NULL;)
		argv[argc++] = strsep(&rest, " ");
	opterr = 0;
	for (int taken = 0;; taken++) {
		if (taken == loop.taken && interruption != NULL)
			interruption();
		fprintf(text, "%d=%s ", optind, optarg != NULL ? optarg : "");
		option = loop.long_options ? getopt_long(argc, argv, loop.letters, names, NULL)
					   : getopt(argc, argv, loop.letters);
		if (option == -1)
			break;
		fputc(option, text);
	}
	while (optind < argc)
		fprintf(text, " %s", argv[optind++]);
	fclose(text);
}

static void compare_loops(void)
{
	char interrupted[TEXT_SIZE], plain[TEXT_SIZE];

	run_loop(interrupted, first_call);
	optind = 0;
	run_loop(plain, NULL);
	/* Each opens with optind, which was set to 0 to start afresh. */
	expect(strcmp(interrupted + 1, plain + 1) == 0);
}

static void interrupt_loop(bool long_options, const char *letters, int taken)
{
	loop.long_options = long_options;
	loop.letters = letters;
	loop.taken = taken;
	rig_in_child(compare_loops);
}

TEST(a_getopt_loop_goes_on_within_a_cluster)
{
	interrupt_loop(false, "abcdefn:", 2);
	interrupt_loop(true, "abcdefn:", 6);
}

TEST(a_getopt_loop_goes_on_permuting)
{
	interrupt_loop(false, "abcdefn:", 5);
	interrupt_loop(true, "abcdefn:", 8);
}

TEST(a_later_getopt_loop_chooses_its_own_order)
{
	interrupt_loop(true, "+abcdefn:", 0);
}

static atomic_bool starting = true;
static atomic_long written;

static void *print(void *unused)
{
	while (starting) {
		written += write(STDOUT_FILENO, "x", 1);
		usleep(100);
	}
	return unused;
}

static void print_meanwhile(void)
{
	pthread_t thread;
	struct stat output;

	dup2(memfd_create("output", 0), STDOUT_FILENO);
	expect(pthread_create(&thread, NULL, print, NULL) == 0);
	first_call();
	starting = false;
	pthread_join(thread, NULL);
	expect(fstat(STDOUT_FILENO, &output) == 0 && output.st_size == written);
}

TEST(other_threads_keep_standard_output)
{
	rig_in_child(print_meanwhile);
}

static void log_afterwards(void)
{
	int copy = memfd_create("copy", 0);
	char line[TEXT_SIZE] = "";

	openlog("ours", LOG_PERROR, LOG_USER);
	first_call();
	/* With no descriptor to be had, the message reaches standard error and no log daemon. */
	dup2(copy, STDERR_FILENO);
	expect(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
	syslog(LOG_DEBUG, "hello");
	expect(pread(copy, line, sizeof(line) - 1, 0) >= 0);
	expect(strcmp(line, "ours: hello\n") == 0);
}

TEST(the_program_keeps_its_syslog_settings)
{
	rig_in_child(log_afterwards);
}

static int count_inheritable_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < SCANNED_DESCRIPTORS; fd++)
		count += fcntl(fd, F_GETFD) == 0;
	return count;
}

static int count_variables(void)
{
	int count = 0;

	while (environ[count] != NULL)
		count++;
	return count;
}

static void compare_inheritance(void)
{
	int descriptors = count_inheritable_descriptors(), variables = count_variables();

	first_call();
	expect(count_inheritable_descriptors() == descriptors);
	expect(count_variables() == variables);
}

TEST(what_the_program_executes_inherits_no_descriptor_or_variable)
{
	rig_in_child(compare_inheritance);
}

struct thread_state {
	cpu_set_t cpus;
	char name[16];
	bool blocked[NSIG];
	void (*handlers[NSIG])(int);
};

static void read_state(struct thread_state *state)
{
	sigset_t mask;

	memset(state, 0, sizeof(*state));
	sched_getaffinity(0, sizeof(state->cpus), &state->cpus);
	prctl(PR_GET_NAME, state->name);
	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action = {0};

		sigaction(number, NULL, &action);
		state->handlers[number] = action.sa_handler;
		state->blocked[number] = sigismember(&mask, number) == 1;
	}
}

static void compare_state(void)
{
	char words[] = "one two", generator[64], generator_before[sizeof(generator)];
	struct thread_state before, after;

	initstate(1, generator, sizeof(generator));
	memcpy(generator_before, generator, sizeof(generator));
	expect(strtok(words, " ") == words);
	read_state(&before);
	errno = EDOM;
	first_call();
	expect(errno == EDOM);
	read_state(&after);
	expect(CPU_EQUAL(&before.cpus, &after.cpus) && strcmp(before.name, after.name) == 0);
	expect(memcmp(before.blocked, after.blocked, sizeof(after.blocked)) == 0);
	expect(memcmp(before.handlers, after.handlers, sizeof(after.handlers)) == 0);
	expect(memcmp(generator, generator_before, sizeof(generator)) == 0);
	expect(strtok(NULL, " ") == words + strlen("one "));
}

TEST(the_caller_keeps_its_cpus_name_signals_errno_and_random_numbers)
{
	rig_in_child(compare_state);
}

static void *call_with_a_cancellation_pending(void *unused)
{
	pthread_cancel(pthread_self());
	first_call();
	return unused;
}

static void cancel_the_first_caller(void)
{
	pthread_t thread;

	expect(pthread_create(&thread, NULL, call_with_a_cancellation_pending, NULL) == 0);
	pthread_join(thread, NULL);
	first_call();
}

TEST(a_cancelled_first_caller_leaves_the_device_to_others)
{
	rig_in_child(cancel_the_first_caller);
}

static void deregister_at_exit(void)
{
	expect(ibv_dereg_mr(rig.mr) == 0);
}

static void exit_from_handler(int number __attribute__((unused)))
{
	exit(0); /* NOLINT(bugprone-signal-handler,cert-sig30-c): programs do this. */
}

static void poll_until_a_signal_ends_the_program(void)
{
	struct ibv_wc wc;

	expect(rig_open(NULL) == 0 && atexit(deregister_at_exit) == 0);
	expect(ibv_poll_cq(rig.send_cq, 1, &wc) == 0);
	signal(SIGUSR1, exit_from_handler);

	timer_t timer;
	struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};

	expect(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	expect(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 20000000}, NULL) ==
	       0);
	for (;;)
		ibv_poll_cq(rig.send_cq, 1, &wc);
}

/* The exit handler used to wait for the poll that the signal had interrupted. */
TEST(a_signal_handler_may_exit_from_within_a_poll)
{
	for (int round = 0; round < 6; round++)
		rig_in_child(poll_until_a_signal_ends_the_program);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_getopt_loop_goes_on_within_a_cluster),
		cmocka_unit_test(a_getopt_loop_goes_on_permuting),
		cmocka_unit_test(a_later_getopt_loop_chooses_its_own_order),
		cmocka_unit_test(other_threads_keep_standard_output),
		cmocka_unit_test(the_program_keeps_its_syslog_settings),
		cmocka_unit_test(what_the_program_executes_inherits_no_descriptor_or_variable),
		cmocka_unit_test(the_caller_keeps_its_cpus_name_signals_errno_and_random_numbers),
		cmocka_unit_test(a_cancelled_first_caller_leaves_the_device_to_others),
		cmocka_unit_test(a_signal_handler_may_exit_from_within_a_poll),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
