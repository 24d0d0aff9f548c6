/* SPDX-License-Identifier: BSD-3-Clause */
/* capture: the device's frames, to a pcap file. */

#include <err.h>

#include "objects.h"

/* The file keeps up with the traffic, so it can be read while it grows. */
#define FLUSH_INTERVAL_NS (200 * NS_PER_MS)

static void describe(struct call *call, const struct fer_capture_info *info)
{
	if (call->shell->capture_file != NULL)
		json_object_set(call->reply, "file", call->shell->capture_file);
	put_bool(call->reply, "running", info->running);
	put_number(call->reply, "frames", info->frames);
	put_number(call->reply, "bytes", info->bytes);
	put_number(call->reply, "missed", info->missed);
}

static void info(struct call *call)
{
	struct fer_capture_info info;

	if (library_ok(call, fer_capture_query(call->dev, &info, sizeof(info))))
		describe(call, &info);
}

static void start(struct call *call)
{
	const char *path = unquote(arg(call, "FILE"));
	struct fer_capture_opts opts;

	fer_capture_opts_init(&opts, sizeof(opts));
	opts.max_bytes = arg_number(call, "size", opts.max_bytes, UINT64_MAX);
	opts.snap_length = arg_u32(call, "snap", opts.snap_length);
	if (!unconfined(call) || !library_ok(call, fer_capture_start(call->dev, path, &opts)))
		return;
	call->shell->capture_file = need(json_string(path));
	info(call);
}

static int stop_capture(struct shell *shell, struct fer_capture_info *info)
{
	int err = fer_capture_stop(shell->opts.dev, info, sizeof(*info));

	json_decref(shell->capture_file);
	shell->capture_file = NULL;
	return err;
}

static void stop(struct call *call)
{
	struct fer_capture_info info;

	if (library_ok(call, stop_capture(call->shell, &info)))
		describe(call, &info);
}

void capture_serve(struct shell *shell, uint64_t now)
{
	if (shell->capture_file == NULL || now < shell->capture_flush_ns)
		return;
	/* What cannot be written stays in memory, and stopping reports it. */
	fer_capture_flush(shell->opts.dev);
	shell->capture_flush_ns = now_ns() + FLUSH_INTERVAL_NS;
}

bool capture_finish(struct shell *shell)
{
	struct fer_capture_info info;

	if (shell->capture_file == NULL || stop_capture(shell, &info) == 0)
		return true;
	warnx("%s", fer_last_error());
	return false;
}

static const struct command commands[] = {
	{"start", "FILE [size=N] [snap=N]",
	 "Capture until the file has size bytes, keeping snap bytes of each frame", start},
	{"stop", "", "Finish the file", stop},
	{"info", "", "Show how far it has come", info},
	{0},
};

const struct noun capture_noun = {
	.name = "capture",
	.summary = "capture of frames to a pcap file",
	.commands = commands,
};
