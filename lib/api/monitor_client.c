/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading a monitor client's queries, and writing their answers in JSON. */
#include "api/monitor_client.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "api/query.h"

struct json {
	FILE *file;
	bool has_values;
};

static const struct {
	const char *open, *close;
} brackets[] = {[ANSWER_FIELDS] = {"{", "}"}, [ANSWER_LIST] = {"[", "]"}, [ANSWER_TEXT] = {"", ""}};

static void begin(struct answer *answer)
{
	const struct json *json = answer->out;

	fputs(brackets[answer->shape].open, json->file);
}

static FILE *start_value(struct answer *answer, const char *name)
{
	struct json *json = answer->out;

	if (json->has_values)
		fputc(',', json->file);
	json->has_values = true;
	if (name)
		fprintf(json->file, "\"%s\":", name);
	return json->file;
}

static bool add_number(struct answer *answer, const char *name, uint64_t value)
{
	return fprintf(start_value(answer, name), "%" PRIu64, value) > 0;
}

static void add_integer(struct answer *answer, const char *name, int value)
{
	fprintf(start_value(answer, name), "%d", value);
}

static void add_text(struct answer *answer, const char *name, const char *text)
{
	FILE *file = start_value(answer, name);

	fputc('"', file);
	for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
		if (*c < ' ' || *c == '"' || *c == '\\')
			fprintf(file, "\\u%04x", *c);
		else
			fputc(*c, file);
	}
	fputc('"', file);
}

/* The answer goes to memory, so that no lock is held while the client reads it. */
static bool prepare_answer(struct monitor_client *client, char *line)
{
	static const struct answer_ops ops = {begin, add_number, add_integer, add_text};
	struct json json = {open_memstream(&client->output, &client->length)};
	struct answer answer = {&ops, &json};
	const char *command = strsep(&line, ",");

	if (!json.file)
		return false;
	fprintf(json.file, "%s\n",
		query_run(command, line, &answer) ? brackets[answer.shape].close : "null");
	client->sent = 0;

	const bool whole = !ferror(json.file);

	return fclose(json.file) == 0 && whole && client->output;
}

static char *end_of_query(const struct monitor_client *client)
{
	return memchr(client->input, '\n', client->received);
}

static bool receive(struct monitor_client *client)
{
	const ssize_t count = recv(client->fd, client->input + client->received,
				   sizeof(client->input) - client->received, MSG_DONTWAIT);

	if (count <= 0)
		return count < 0 && errno == EAGAIN;
	client->received += count;
	return end_of_query(client) || client->received < sizeof(client->input);
}

static bool take_query(struct monitor_client *client)
{
	char *end = end_of_query(client);

	*end++ = '\0';
	if (!prepare_answer(client, client->input))
		return false;
	client->received -= end - client->input;
	memmove(client->input, end, client->received);
	return true;
}

static bool send_answer(struct monitor_client *client)
{
	const ssize_t count = send(client->fd, client->output + client->sent,
				   client->length - client->sent, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (count < 0)
		return errno == EAGAIN;
	client->sent += count;
	if (client->sent == client->length) {
		free(client->output);
		client->output = NULL;
	}
	return true;
}

short monitor_client_events(const struct monitor_client *client)
{
	return client->output || end_of_query(client) ? POLLOUT : POLLIN;
}

bool monitor_client_serve(struct monitor_client *client)
{
	if (monitor_client_events(client) == POLLIN && !receive(client))
		return false;
	if (!client->output && end_of_query(client) && !take_query(client))
		return false;
	return !client->output || send_answer(client);
}
