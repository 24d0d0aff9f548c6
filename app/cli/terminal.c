/* SPDX-License-Identifier: BSD-3-Clause */
/* The prompt: libedit, with the device polled between keys. */

#include <errno.h>
#include <histedit.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

#include "command.h"
#include "input.h"

#define HISTORY_LINES 1000
#define HISTORY_FILE ".ferrule_history"
#define COLUMNS 80

struct terminal {
	struct shell *shell;
	FILE *out;
};

struct offers {
	json_t *list;
	size_t replaced;
};

/* libedit's own signal handling works only with its own reader, and would take SIGINT too. */
static struct termios editing_modes;
static volatile sig_atomic_t editing, display_stale;

static void on_resume_or_resize(int signal)
{
	int saved = errno;

	/* While we were stopped, the user's shell put the terminal back in line mode. */
	if (signal == SIGCONT && editing && tcgetpgrp(STDIN_FILENO) == getpgrp())
		tcsetattr(STDIN_FILENO, TCSANOW, &editing_modes);
	display_stale = 1;
	errno = saved;
}

static struct terminal *terminal_of(EditLine *editor)
{
	void *terminal = NULL;

	el_get(editor, EL_CLIENTDATA, &terminal);
	return terminal;
}

static char *prompt(EditLine *editor __rte_unused)
{
	static char text[] = "ferrule> ";

	return text;
}

static bool await_key(EditLine *editor)
{
	struct terminal *terminal = terminal_of(editor);

	editing = tcgetattr(STDIN_FILENO, &editing_modes) == 0;

	bool ready = shell_await_input(terminal->shell, STDIN_FILENO);

	editing = 0;
	if (display_stale) {
		display_stale = 0;
		el_resize(editor);
		fputc('\r', terminal->out);
		el_set(editor, EL_REFRESH);
	}
	return ready;
}

/* Returns 1, or 0 at the end of the input, which an interrupt counts as. */
static int read_key(EditLine *editor, wchar_t *key)
{
	mbstate_t state = {0};
	char byte;

	while (await_key(editor)) {
		ssize_t count = read(STDIN_FILENO, &byte, 1);

		if (count < 0 && (errno == EINTR || errno == EAGAIN))
			continue;
		if (count <= 0)
			break;

		size_t used = mbrtowc(key, &byte, 1, &state);

		if (used <= 1)
			return 1;
		if (used == (size_t)-1)
			state = (mbstate_t){0};
	}
	return 0;
}

static void collect(const char *completion, size_t replaced, void *arg)
{
	struct offers *offers = arg;

	json_array_append_new(offers->list, json_string(completion));
	offers->replaced = replaced;
}

/* In whole UTF-8 characters. The caller frees it. */
static char *common_start(const json_t *list)
{
	char *start = need(strdup(json_string_value(json_array_get(list, 0))));

	for (size_t i = 1; i < json_array_size(list); i++) {
		const char *other = json_string_value(json_array_get(list, i));
		size_t same = 0;

		while (start[same] != '\0' && start[same] == other[same])
			same++;
		while (same > 0 && (start[same] & 0xc0) == 0x80)
			same--;
		start[same] = '\0';
	}
	return start;
}

static void print_offers(const json_t *list, FILE *out)
{
	size_t column = COLUMNS;

	for (size_t i = 0; i < json_array_size(list); i++) {
		const char *offer = json_string_value(json_array_get(list, i));
		int length = (int)strcspn(offer, " ");

		if (column + length + 2 >= COLUMNS) {
			fputc('\n', out);
			column = 0;
		}
		column += fprintf(out, "%.*s  ", length, offer);
	}
	fputc('\n', out);
}

static unsigned char complete(EditLine *editor, int key __rte_unused)
{
	struct terminal *terminal = terminal_of(editor);
	const LineInfo *info = el_line(editor);
	char *line = need(strndup(info->buffer, info->cursor - info->buffer));
	struct offers offers = {.list = need(json_array())};
	unsigned char outcome = CC_ERROR;

	shell_complete(terminal->shell, line, collect, &offers);
	if (json_array_size(offers.list) > 0) {
		char *start = common_start(offers.list);

		if (strlen(start) > offers.replaced) {
			el_deletestr(editor,
				     (int)mbstowcs(NULL, line + strlen(line) - offers.replaced, 0));
			el_insertstr(editor, start);
			outcome = CC_REFRESH;
		} else {
			print_offers(offers.list, terminal->out);
			outcome = CC_REDISPLAY;
		}
		free(start);
	}
	json_decref(offers.list);
	free(line);
	return outcome;
}

static EditLine *editor_create(struct terminal *terminal, History *past)
{
	/* Replies and scripts are UTF-8, whatever the environment says. */
	setlocale(LC_CTYPE, "C.UTF-8");

	EditLine *editor = need(el_init("ferrule-cli", stdin, terminal->out, stderr));

	el_set(editor, EL_CLIENTDATA, terminal);
	el_set(editor, EL_PROMPT, prompt);
	el_set(editor, EL_EDITOR, "emacs");
	el_set(editor, EL_HIST, history, past);
	el_set(editor, EL_GETCFN, read_key);
	/* The narrow form of this call leaks copies of the strings. */
	el_wset(editor, EL_ADDFN, L"ferrule-complete", L"Complete the word", complete);
	el_set(editor, EL_BIND, "^I", "ferrule-complete", NULL);
	el_set(editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
	el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
	el_source(editor, NULL);

	struct sigaction action = {.sa_handler = on_resume_or_resize, .sa_flags = SA_RESTART};

	sigaction(SIGCONT, &action, NULL);
	sigaction(SIGWINCH, &action, NULL);
	return editor;
}

enum app_exit run_terminal(struct shell *shell, FILE *out)
{
	struct terminal terminal = {.shell = shell, .out = out};
	History *past = need(history_init());
	EditLine *editor = editor_create(&terminal, past);
	enum shell_result result = SHELL_OK;
	char path[PATH_MAX] = "";
	const char *line;
	HistEvent event;
	int count;

	if (getenv("HOME") != NULL)
		snprintf(path, sizeof(path), "%s/" HISTORY_FILE, getenv("HOME"));
	history(past, &event, H_SETSIZE, HISTORY_LINES);
	history(past, &event, H_SETUNIQUE, 1);
	history(past, &event, H_LOAD, path);
	fputs("Type 'help' for the commands. Tab completes; Ctrl-D leaves.\n", out);
	while (result != SHELL_QUIT && (line = el_gets(editor, &count)) != NULL &&
	       !shell_interrupted(shell)) {
		size_t length = strcspn(line, "\n");

		if (strspn(line, " \t") < length && length <= SHELL_LINE_MAX)
			history(past, &event, H_ENTER, line);
		result = shell_run_line(shell, line, length);
	}
	if (result != SHELL_QUIT)
		fputc('\n', out);
	history(past, &event, H_SAVE, path);
	el_end(editor);
	history_end(past);
	return APP_EXIT_SUCCESS;
}
