/* SPDX-License-Identifier: BSD-3-Clause */
/* Lines from a script or a pipe, each answered before the next is read. */

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "input.h"

/* Enough past the limit for the shell to refuse it, even after a byte-order mark. */
#define LINE_ROOM (SHELL_LINE_MAX + 4)

struct stream {
	struct shell *shell;
	const char *name;
	bool keep_going;
	bool failed;
	bool over;

	unsigned long number;
	bool after_cr;
	bool skipping; /* The rest of a line that was refused as too long. */
	size_t length;
	char line[LINE_ROOM];
};

static void run_line(struct stream *stream)
{
	enum shell_result result = shell_run_line(stream->shell, stream->line, stream->length);

	stream->number++;
	stream->length = 0;
	/* Once, since a program that reads the replies may never drain standard error. */
	if (result == SHELL_FAILED && !stream->failed)
		warnx("%s, line %lu: %.1000s", stream->name, stream->number,
		      shell_error(stream->shell));
	stream->failed |= result == SHELL_FAILED;
	stream->over = result == SHELL_QUIT || (stream->failed && !stream->keep_going);
}

/* A line ends with LF, CR or both. */
static void take_byte(struct stream *stream, char byte)
{
	bool second_half = stream->after_cr && byte == '\n';

	stream->after_cr = byte == '\r';
	if (second_half)
		return;
	if (byte == '\n' || byte == '\r') {
		if (!stream->skipping)
			run_line(stream);
		stream->skipping = false;
	} else if (!stream->skipping) {
		stream->line[stream->length++] = byte;
		stream->skipping = stream->length == LINE_ROOM;
		if (stream->skipping)
			run_line(stream);
	}
}

enum app_exit run_stream(struct shell *shell, int fd, const char *name, bool keep_going)
{
	static struct stream stream;
	char chunk[4096];

	stream = (struct stream){.shell = shell, .name = name, .keep_going = keep_going};
	while (!stream.over && shell_await_input(shell, fd)) {
		ssize_t count = read(fd, chunk, sizeof(chunk));

		if (count < 0 && errno != EINTR && errno != EAGAIN) {
			warn("cannot read %s", name);
			return APP_EXIT_FAILURE;
		}
		for (ssize_t i = 0; i < count && !stream.over && !shell_interrupted(shell); i++)
			take_byte(&stream, chunk[i]);
		if (count == 0 && stream.length > 0)
			run_line(&stream);
		stream.over |= count == 0;
	}
	if (!stream.over && !keep_going) {
		warnx("%s: interrupted after line %lu", name, stream.number);
		return APP_EXIT_FAILURE;
	}
	return stream.failed ? APP_EXIT_FAILURE : APP_EXIT_SUCCESS;
}
