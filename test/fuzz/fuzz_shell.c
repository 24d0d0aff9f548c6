/* SPDX-License-Identifier: BSD-3-Clause */
/* Lines into a confined shell, which has no files and no long waits. Every reply must be JSON. */
#include <stdlib.h>

#include <jansson.h>

#include "cli/shell.h"
#include "harness.h"

static void ignore_offer(const char *completion __rte_unused, size_t replaced __rte_unused,
			 void *arg __rte_unused)
{
}

static void run_lines(struct shell *shell, const char *text, size_t size)
{
	for (size_t length; size; text += length, size -= length) {
		const char *end = memchr(text, '\n', size);
		char *line = strndup(text, end ? (size_t)(end - text) : size);

		require(line, "out of memory");
		length = end ? (size_t)(end - text) + 1 : size;
		shell_complete(shell, line, ignore_offer, NULL);
		free(line);
		if (shell_run_line(shell, text, length - !!end) == SHELL_QUIT)
			return;
	}
}

static void check_replies(char *replies)
{
	for (char *line; (line = strsep(&replies, "\n")) && replies;) {
		json_error_t error;
		json_t *reply = json_loads(line, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);

		require(json_is_object(reply), "%s: %s", error.text, line);
		json_decref(reply);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct fer_address address = {.ip = sim_ip(0), .prefix_len = 16};
	struct shell_opts opts = {.json = size % 4, .confined = true};
	struct fer_link *link;
	char *replies;
	size_t length;

	OK(fer_link_open_loopback(&link));
	OK(fer_dev_open(link, NULL, &opts.dev));
	OK(fer_dev_add_address(opts.dev, &address));
	opts.out = open_memstream(&replies, &length);

	struct shell *shell = opts.out ? shell_create(&opts) : NULL;

	require(shell, "out of memory");
	run_lines(shell, (const char *)data, size);
	shell_destroy(shell);
	fclose(opts.out);
	if (opts.json)
		check_replies(replies);
	free(replies);
	OK(fer_dev_close(opts.dev));
	assert_int_equal(heap_watch.objects, 0);
	return 0;
}
