/* SPDX-License-Identifier: BSD-3-Clause */
/* cm and channel: the connection manager. */

#include <string.h>

#include "objects.h"

/* Beyond this, events wait in the library, and requests beyond its backlog are resent. */
#define INBOX_MAX 16384
#define DEFAULT_CHANNEL "default"
#define DATA_USAGE "[text=TEXT] [hex=HEX]"
#define ASK_USAGE                                                                                \
	"[peer=ADDRESS] port=N " DATA_USAGE " [source-port=N] [cm-timeout=CODE] [cm-retries=N] " \
	"[channel=CHANNEL] " PATH_USAGE

struct channel {
	struct object object;
	LIST_ENTRY(channel) entry;
	json_t *inbox;
};

struct connection {
	struct object object;
	struct channel *channel;
	const char *state;
	struct connection *listener; /* While it is a request that awaits an answer. */
	unsigned int requests;	     /* Numbers a listener's. */
};

static const char listening[] = "listening";

static int channel_open(struct shell *shell, struct channel *channel)
{
	int err = fer_cm_channel_create(shell->opts.dev, &channel->object.channel);

	if (err == 0) {
		channel->inbox = need(json_array());
		LIST_INSERT_HEAD(&shell->channels, channel, entry);
	}
	return err;
}

static void create_channel(struct call *call)
{
	struct channel *channel = object_new(call);

	if (channel != NULL)
		object_keep(call, &channel->object, channel_open(call->shell, channel));
}

static void describe_channel(struct object *channel, json_t *fields)
{
	put_number(fields, "events", json_array_size(((struct channel *)channel)->inbox));
}

static int release_channel(struct shell *shell __rte_unused, struct object *object)
{
	struct channel *channel = (struct channel *)object;
	int err = fer_cm_channel_destroy(object->channel);

	if (err == 0) {
		LIST_REMOVE(channel, entry);
		json_decref(channel->inbox);
	}
	return err;
}

static struct channel *arg_channel(struct call *call)
{
	const char *name = arg(call, "channel");

	if (name == NULL && object_find(call->shell, &channel_noun, DEFAULT_CHANNEL) == NULL)
		run_within(call, "channel create " DEFAULT_CHANNEL);
	return named_object(call, &channel_noun, name != NULL ? name : DEFAULT_CHANNEL);
}

/* A request is named after its listener: srv.1, srv.2 and so on. */
static struct connection *adopt(struct shell *shell, struct channel *channel,
				const struct fer_cm_event *event)
{
	struct connection *listener = (struct connection *)object_by_handle(shell, event->listener);
	json_t *name = NULL;

	do {
		json_decref(name);
		name = need(json_sprintf("%s.%u", listener->object.name, ++listener->requests));
	} while (object_find(shell, &cm_noun, json_string_value(name)) != NULL);

	struct connection *request = object_alloc(&cm_noun, json_string_value(name));

	json_decref(name);
	request->object.id = event->id;
	request->channel = channel;
	request->listener = listener;
	put_text(request->object.facts, "listener", listener->object.name);
	object_insert(shell, &request->object);
	return request;
}

static void put_private_data(json_t *fields, const struct fer_cm_event *event)
{
	size_t length = event->private_len;

	while (length > 0 && event->private_data[length - 1] == 0)
		length--;
	if (length > 0)
		put_hex(fields, "hex", event->private_data, length);
}

static void take_event(struct shell *shell, struct channel *channel,
		       const struct fer_cm_event *event)
{
	struct connection *connection =
		event->type == FER_CM_REQUEST
			? adopt(shell, channel, event)
			: (struct connection *)object_by_handle(shell, event->id);
	json_t *fields = append_fields(channel->inbox);

	connection->state = fer_cm_event_name(event->type);
	put_text(fields, "type", connection->state);
	put_text(fields, "cm", connection->object.name);
	if (event->type == FER_CM_REQUEST)
		put_text(fields, "listener", connection->listener->object.name);
	else
		connection->listener = NULL;
	if (event->type == FER_CM_REJECTED) {
		put_number(fields, "reason", event->reason);
		put_text(fields, "why", fer_cm_reason_text(event->reason));
	}
	if (event->type == FER_CM_REQUEST || event->type == FER_CM_ESTABLISHED) {
		put_number(fields, "peer_qpn", event->peer_qpn);
		put_number(fields, "peer_reads_out", event->peer_reads_out);
		put_number(fields, "peer_reads_in", event->peer_reads_in);
	}
	if (event->peer_qkey != 0)
		put_number(fields, "peer_qkey", event->peer_qkey);
	put_private_data(fields, event);
}

static bool serve(struct shell *shell, struct channel *channel)
{
	struct fer_cm_event event;
	bool busy = false;

	while (json_array_size(channel->inbox) < INBOX_MAX &&
	       fer_cm_poll(channel->object.channel, &event, 1) > 0) {
		take_event(shell, channel, &event);
		busy = true;
	}
	return busy;
}

/* Taking an event is what moves its QP on, so that cannot wait for a command. */
bool channels_serve(struct shell *shell)
{
	struct channel *channel;
	bool busy = false;

	LIST_FOREACH(channel, &shell->channels, entry)
		busy |= serve(shell, channel);
	return busy;
}

static void fetch(struct shell *shell, void *channel)
{
	serve(shell, channel);
}

static struct connection *connection_new(struct call *call, const char *state)
{
	struct channel *channel = call->failed ? NULL : arg_channel(call);
	struct connection *connection = channel != NULL ? object_new(call) : NULL;

	if (connection != NULL) {
		connection->channel = channel;
		connection->state = state;
	}
	return connection;
}

static void start_listening(struct call *call)
{
	struct fer_cm_listen_opts opts;

	fer_cm_listen_opts_init(&opts, sizeof(opts));
	opts.port = arg_number(call, "port", 0, UINT16_MAX);
	opts.backlog = arg_count(call, "backlog", opts.backlog);
	opts.type = arg_choice(call, "type", 0) == 0 ? FER_QP_RC : FER_QP_UD;
	arg_ip(call, "address", &opts.ip);

	struct connection *listener = connection_new(call, listening);

	if (listener != NULL)
		object_keep(call, &listener->object,
			    fer_cm_listen(listener->channel->object.channel, &opts,
					  &listener->object.id));
}

static void arg_terms(struct call *call, struct fer_cm_opts *opts)
{
	const uint8_t *data = NULL;

	fer_cm_opts_init(opts, sizeof(*opts));
	opts->mtu = arg_number(call, "mtu", opts->mtu, UINT32_MAX - 1);
	arg_transport(call, &opts->transport);
	/* A line is too short for this to wrap. */
	opts->private_len = arg_bytes(call, &data);
	opts->private_data = data;
}

/* Connects a QP, or without one, looks up a UD QP. */
static void ask(struct call *call)
{
	struct object *qp = arg_object(call, "qp", &qp_noun);
	struct fer_cm_opts opts;

	arg_terms(call, &opts);
	arg_peer(call, &opts.path);
	opts.port = arg_number(call, "port", 0, UINT16_MAX);
	opts.source_port = arg_number(call, "source-port", 0, UINT16_MAX);
	opts.cm_timeout = arg_number(call, "cm-timeout", opts.cm_timeout, 31);
	opts.cm_retries = arg_number(call, "cm-retries", opts.cm_retries, 15);

	struct connection *connection = connection_new(call, "connecting");

	if (connection == NULL)
		return;

	struct fer_cm_channel *channel = connection->channel->object.channel;

	if (qp != NULL)
		put_text(connection->object.facts, "qp", qp->name);
	object_keep(call, &connection->object,
		    qp != NULL ? fer_cm_connect(channel, qp->qp, &opts, &connection->object.id)
			       : fer_cm_lookup(channel, &opts, &connection->object.id));
}

/* The subject, or if that is a listener, its oldest request, which may be yet to come. */
static struct connection *request_to_answer(struct call *call)
{
	struct connection *named = subject(call);
	uint64_t deadline = arg_deadline(call);
	struct object *object;

	if (call->failed || named->state != listening)
		return call->failed ? NULL : named;
	do {
		OBJECT_FOREACH(object, call->shell, &cm_noun)
			if (((struct connection *)object)->listener == named)
				return (struct connection *)object;
	} while (keep_waiting(call, deadline));
	fail(call, "no request came to the listener '%s'", named->object.name);
	return NULL;
}

static void answered(struct call *call, struct connection *request, const char *state)
{
	request->listener = NULL;
	request->state = state;
	object_describe(&request->object, call->reply);
}

static void accept_request(struct call *call)
{
	struct object *qp = arg_object(call, "qp", &qp_noun);
	struct fer_cm_opts opts;

	arg_terms(call, &opts);

	struct connection *request = request_to_answer(call);

	if (request == NULL || !library_ok(call, fer_cm_accept(request->object.id, qp->qp, &opts)))
		return;
	put_text(request->object.facts, "qp", qp->name);
	answered(call, request, "accepted");
}

static void reject_request(struct call *call)
{
	const uint8_t *data = NULL;
	size_t length = arg_bytes(call, &data);
	struct connection *request = request_to_answer(call);

	if (request != NULL && library_ok(call, fer_cm_reject(request->object.id, data, length)))
		answered(call, request, "refused");
}

static void disconnect(struct call *call)
{
	struct object *connection = subject(call);

	if (connection != NULL)
		library_ok(call, fer_cm_disconnect(connection->id));
}

static void migrate(struct call *call)
{
	struct connection *connection = subject(call);
	struct channel *to = arg_channel(call);
	json_t *event;
	size_t index;

	if (call->failed || to == connection->channel ||
	    !library_ok(call, fer_cm_migrate(connection->object.id, to->object.channel)))
		return;
	json_array_foreach(connection->channel->inbox, index, event)
		if (strcmp(field_text(event, "cm"), connection->object.name) == 0)
			json_array_append(to->inbox, event);
	events_forget(connection->channel->inbox, &connection->object);
	connection->channel = to;
}

static void poll_events(struct call *call)
{
	struct channel *channel = arg_channel(call);

	if (channel != NULL)
		inbox_poll(call, channel->inbox, fetch, channel);
}

static void expect(struct call *call)
{
	struct channel *channel = arg_channel(call);

	if (channel != NULL)
		inbox_expect(call, channel->inbox, fetch, channel);
}

static void describe(struct object *object, json_t *fields)
{
	const struct connection *connection = (const struct connection *)object;
	struct fer_cm_info info = {0};

	fer_cm_query(object->id, &info, sizeof(info));
	put_text(fields, "state", connection->state);
	put_ip(fields, "address", &info.local);
	put_number(fields, "port", info.local_port);
	if (connection->state == listening)
		return;
	put_ip(fields, "peer", &info.peer);
	put_number(fields, "peer_port", info.peer_port);
	put_number(fields, "mtu", info.mtu);
}

static int release(struct shell *shell, struct object *object)
{
	struct connection *connection = (struct connection *)object;
	int err = fer_cm_destroy(object->id);
	struct object *other;

	if (err < 0)
		return err;
	events_forget(connection->channel->inbox, object);
	if (connection->state == listening)
		OBJECT_FOREACH(other, shell, &cm_noun)
			if (((struct connection *)other)->listener == connection)
				((struct connection *)other)->listener = NULL;
	return 0;
}

static const struct command channel_commands[] = {
	{"create", "NAME", "Create one", create_channel},
	{"destroy", "CHANNEL", "Destroy one that has no connections", run_destroy},
	{0},
};

const struct noun channel_noun = {
	.name = "channel",
	.summary = "queues of connection events; 'default' is made when needed",
	.commands = channel_commands,
	.object_size = sizeof(struct channel),
	.describe = describe_channel,
	.release = release_channel,
};

static const struct command cm_commands[] = {
	{"listen", "NAME [port=N] [address=ADDRESS] [backlog=N] [type=rc|ud] [channel=CHANNEL]",
	 "Listen; requests are then named NAME.1, NAME.2 and so on", start_listening},
	{"connect", "NAME qp=QP " ASK_USAGE " [mtu=N] " TRANSPORT_USAGE,
	 "Start to connect an RC QP", ask},
	{"lookup", "NAME " ASK_USAGE, "Ask for the UD QP behind a port", ask},
	{"accept", "CM qp=QP " DATA_USAGE " [timeout-ms=N] [mtu=N] " TRANSPORT_USAGE,
	 "Accept a request, or wait for a listener's oldest and accept that", accept_request},
	{"reject", "CM " DATA_USAGE " [timeout-ms=N]", "Refuse a request, or a listener's oldest",
	 reject_request},
	{"disconnect", "CM", "End a connection", disconnect},
	{"poll", "[count=N] [timeout-ms=N] [channel=CHANNEL]",
	 "Take up to count events, or all that come with the first", poll_events},
	{"expect", "TYPE [CHECK...] [timeout-ms=N] [channel=CHANNEL]",
	 "Take the oldest event that matches, and fail if none comes", expect},
	{"migrate", "CM channel=CHANNEL", "Move it and its events to another channel", migrate},
	{"info", "CM", "Show one", run_info},
	{"destroy", "CM", "Destroy one in any state", run_destroy},
	{0},
};

const struct noun cm_noun = {
	.name = "cm",
	.summary = "the connection manager, as Linux rdma_cm",
	.commands = cm_commands,
	.object_size = sizeof(struct connection),
	.describe = describe,
	.release = release,
};
