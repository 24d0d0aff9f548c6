/* SPDX-License-Identifier: BSD-3-Clause */
/* ferrule-run: starts a verbs program with Ferrule's libibverbs and librdmacm first in its path. */

#include <err.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "settings.h"

/* As a shell reports them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static const char usage[] =
	"usage: ferrule-run [EAL options --] [options] PROGRAM [ARGUMENT...]\n"
	"Runs a libibverbs or librdmacm program on Ferrule. With no port, --net or --netdev,\n"
	"its device is a loopback one.\n\n" APP_NET_USAGE
	"                       repeat it for a device on each, with the addresses after it\n"
	"  --engines N          engines on each device (one for each of the program's lcores)\n"
	"  --sleep-after US     let the background thread sleep once idle for US microseconds\n"
	"  --listener-wait MS   how long rdma_connect() tries while nobody listens (250)\n"
	"  --keep-alive SECONDS end a connection whose peer is silent for so long; 0: never (12)\n"
	"  --recovery KIND      selective (the default), with a peer that agrees; or standard\n"
	"  --adaptive           double a QP's timeout each time that it expires\n"
	"  --srq-any-order      let an SRQ take its latest receives first, which are in the cache\n"
	"  --verbose            say why a call or a QP failed\n"
	"  --help, --version\n";

static const struct option options[] = {
	APP_NET_OPTIONS,
	{"engines", required_argument, NULL, SETTINGS_ENGINES},
	{"sleep-after", required_argument, NULL, SETTINGS_SLEEP_AFTER},
	{"listener-wait", required_argument, NULL, SETTINGS_LISTENER_WAIT},
	{"keep-alive", required_argument, NULL, SETTINGS_KEEP_ALIVE},
	{"recovery", required_argument, NULL, SETTINGS_RECOVERY},
	{"adaptive", no_argument, NULL, SETTINGS_ADAPTIVE},
	{"srq-any-order", no_argument, NULL, SETTINGS_SRQ_ANY_ORDER},
	{"verbose", no_argument, NULL, SETTINGS_VERBOSE},
	{"help", no_argument, NULL, 'h'},
	{"version", no_argument, NULL, 'V'},
	{0},
};

static bool is_own_option(const char *word)
{
	size_t length = strcspn(word, "=");

	if (strncmp(word, "--", 2) != 0)
		return false;
	for (const struct option *option = options; option->name != NULL; option++)
		if (strlen(option->name) == length - 2 &&
		    strncmp(option->name, word + 2, length - 2) == 0)
			return true;
	return false;
}

/* Checks an option now, so that a mistake shows before the program starts. */
static void pass_on(struct settings *settings, unsigned int *count, int option, const char *value)
{
	if (settings_take(settings, option, value) != 0)
		exit(APP_EXIT_USAGE);
	if (settings_export((*count)++, option, value) != 0)
		err(APP_EXIT_FAILURE, "cannot set the environment");
}

/* Returns the program's words. */
static char **export_options(int argc, char **argv)
{
	struct app_args args = {.argc = argc, .argv = argv};
	struct settings settings;
	unsigned int count = 0;
	int option;

	/* Without an EAL half, a "--" further on is the program's. */
	if (argc > 1 && !is_own_option(argv[1]))
		app_split_args(argc, argv, &args);
	settings_init(&settings);
	for (int i = 0; i < args.eal_argc; i++)
		pass_on(&settings, &count, SETTINGS_EAL_WORD, args.eal_argv[i]);
	while ((option = getopt_long(args.argc, args.argv, "+h", options, NULL)) != -1) {
		if (option == '?')
			errx(APP_EXIT_USAGE, "EAL options come first and end with --; see --help");
		if (option == 'h' || option == 'V') {
			fputs(option == 'h' ? usage : "ferrule-run " FERRULE_VERSION "\n", stdout);
			exit(APP_EXIT_SUCCESS);
		}
		pass_on(&settings, &count, option, optarg != NULL ? optarg : "");
	}
	if (optind == args.argc)
		errx(APP_EXIT_USAGE, "name a program to run, such as ibv_devinfo; see --help");
	if (settings_end(count) != 0)
		err(APP_EXIT_FAILURE, "cannot set the environment");
	return args.argv + optind;
}

/* The libraries lie beside this program in a build, and in their own folder once installed. */
static void find_libraries(char folder[PATH_MAX])
{
	static const char *const places[] = {".", COMPAT_FOLDER_FROM_BINDIR};
	char self[PATH_MAX], library[PATH_MAX];

	if (realpath("/proc/self/exe", self) == NULL)
		err(APP_EXIT_FAILURE, "/proc/self/exe");

	const char *home = dirname(self);

	for (size_t i = 0; i < sizeof(places) / sizeof(places[0]); i++) {
		snprintf(library, sizeof(library), "%s/%s/libibverbs.so.1", home, places[i]);
		if (access(library, R_OK) == 0 && realpath(dirname(library), folder) != NULL)
			return;
	}
	err(APP_EXIT_FAILURE, "%s", library);
}

static void put_libraries_first(void)
{
	const char *rest = getenv("LD_LIBRARY_PATH");
	char folder[PATH_MAX];
	char *path;

	find_libraries(folder);
	if (strpbrk(folder, ":;") != NULL)
		errx(APP_EXIT_FAILURE, "the loader cannot search '%s', for its ':' or ';'", folder);
	if (rest == NULL)
		rest = "";
	if (asprintf(&path, "%s%s%s", folder, *rest ? ":" : "", rest) < 0 ||
	    setenv("LD_LIBRARY_PATH", path, 1) != 0)
		err(APP_EXIT_FAILURE, "cannot set the environment");
	free(path);
}

int main(int argc, char **argv)
{
	char **program = export_options(argc, argv);

	put_libraries_first();
	execvp(program[0], program);
	err(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "%s", program[0]);
}
