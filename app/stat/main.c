/* SPDX-License-Identifier: BSD-3-Clause */
/* ferrule-stat: shows the devices, counters and QPs of a running process. */
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>

#include "report.h"
#include "support/args.h"
#include "support/parse.h"

enum {
	MAX_QPN = 0xffffff
};

static const char usage[] =
	"Usage: ferrule-stat [--json] [PID [QP]]\n"
	"Reads a running program that uses Ferrule, and changes nothing.\n"
	"\n"
	"  (no argument)  List this user's processes that can be read\n"
	"  PID            Show its devices, engines, nonzero counters and QPs, and why QPs failed\n"
	"  PID QP         Show the QP with that number, and its counters\n"
	"  --json         Print one JSON object, with every counter\n"
	"  --help, --version\n";

struct request {
	bool json;
	pid_t pid;
	enum detail detail;
	uint32_t qpn;
	json_t *result;
};

static uint32_t parse_argument(const char *text, const char *what, uint64_t max)
{
	uint64_t value;

	if (app_parse_number(text, &value) != 0 || value == 0 || value > max)
		errx(APP_EXIT_USAGE, "\"%s\" is not a %s, which is from 1 to %" PRIu64, text, what,
		     max);
	return value;
}

static void parse_command_line(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{"json", no_argument, NULL, 'j'},
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'v'},
		{0},
	};

	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
		switch (option) {
		case 'j':
			request->json = true;
			break;
		case 'h':
			fputs(usage, stdout);
			exit(APP_EXIT_SUCCESS);
		case 'v':
			puts("ferrule-stat " FERRULE_VERSION);
			exit(APP_EXIT_SUCCESS);
		default:
			errx(APP_EXIT_USAGE, "try --help");
		}
	}
	if (optind < argc) {
		request->pid = (pid_t)parse_argument(argv[optind++], "process ID", INT_MAX);
		request->detail = DETAIL_ALL;
	}
	if (optind < argc) {
		request->qpn = parse_argument(argv[optind++], "QP number", MAX_QPN);
		request->detail = DETAIL_ONE_QP;
	}
	if (optind < argc)
		errx(APP_EXIT_USAGE, "\"%s\" is one argument too many; try --help", argv[optind]);
}

/* One process that is stuck or leaving must not hide the others. */
static void list_process(struct process *process, void *reports)
{
	json_t *report = gather(process, DETAIL_NAMES, 0);
	size_t place = 0;

	while (place < json_array_size(reports) &&
	       json_integer_value(json_object_get(json_array_get(reports, place), "pid")) <
		       process->pid)
		place++;
	if (process->problem)
		warnx("process %d %s", process->pid, process->problem);
	else
		json_array_insert(reports, place, report);
	json_decref(report);
}

static void read_process(struct process *process, void *arg)
{
	struct request *request = arg;

	request->result = gather(process, request->detail, request->qpn);
	if (process->problem)
		errx(APP_EXIT_FAILURE, "process %d %s", process->pid, process->problem);
	if (request->detail == DETAIL_ONE_QP &&
	    json_array_size(json_object_get(request->result, "devices")) == 0)
		errx(APP_EXIT_FAILURE, "process %d has no QP %u", process->pid, request->qpn);
}

static void print_result(const struct request *request)
{
	if (request->json) {
		json_dumpf(request->result, stdout, 0);
		putchar('\n');
	} else if (request->detail == DETAIL_NAMES) {
		print_processes(json_object_get(request->result, "processes"));
	} else if (request->detail == DETAIL_ALL) {
		print_process(request->result);
	} else {
		print_one_qp(request->result);
	}
}

int main(int argc, char **argv)
{
	static struct request request = {.detail = DETAIL_NAMES};

	parse_command_line(argc, argv, &request);
	if (request.pid) {
		process_visit(request.pid, read_process, &request);
	} else {
		request.result = json_pack("{s[]}", "processes");
		process_visit_all(list_process, json_object_get(request.result, "processes"));
	}
	print_result(&request);
	json_decref(request.result);
	if (ferror(stdout) | fclose(stdout))
		errx(APP_EXIT_FAILURE, "cannot write to standard output");
	return APP_EXIT_SUCCESS;
}
