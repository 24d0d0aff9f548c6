/* SPDX-License-Identifier: BSD-3-Clause */
/* qp: queue pairs. */

#include <stdlib.h>

#include "objects.h"

#define MAX_24_BITS 0xffffff

uint32_t arg_qpn(struct call *call, const char *key)
{
	const char *text = arg(call, key);

	if (text == NULL || is_number(text))
		return arg_number(call, key, 0, MAX_24_BITS);

	struct object *qp = object_find(call->shell, &qp_noun, text);

	if (qp == NULL)
		mistyped(call, "%s: '%s' is not a number, nor the name of a qp", key, text);
	return qp != NULL ? fer_qp_number(qp->qp) : 0;
}

static void arg_shape(struct call *call, struct fer_qp_opts *opts)
{
	fer_qp_opts_init(opts, sizeof(*opts));
	opts->type = arg_choice(call, "type", FER_QP_RC);
	opts->sq_depth = arg_count(call, "sq-depth", opts->sq_depth);
	opts->rq_depth = arg_count(call, "rq-depth", opts->rq_depth);
	opts->max_send_sge = arg_u32(call, "send-sges", opts->max_send_sge);
	opts->max_recv_sge = arg_u32(call, "recv-sges", opts->max_recv_sge);
	opts->max_inline = arg_u32(call, "inline", opts->max_inline);
	opts->access = arg_access(call, opts->access);
	opts->qkey = arg_u32(call, "qkey", opts->qkey);
	opts->ethertype = arg_number(call, "ethertype", opts->ethertype, UINT16_MAX);
	opts->signal_all = arg(call, "signal-all") != NULL;
	opts->signatures = arg(call, "signatures") != NULL;
}

/* Notes which object an option named, and gives its handle. */
static void *note(struct queue *qp, const char *key, const void *named)
{
	const struct object *object = named;

	if (object == NULL)
		return NULL;
	put_text(qp->object.facts, key, object->name);
	return object->handle;
}

static void create(struct call *call)
{
	struct object *pd = arg_object(call, "pd", &pd_noun);
	struct completion_queue *cq = arg_object(call, "cq", &cq_noun);
	struct completion_queue *recv_cq = arg_object(call, "recv-cq", &cq_noun);
	struct queue *wq = arg_object(call, "wq", &wq_noun);
	struct object *table = arg_object(call, "table", &table_noun);
	struct fer_qp_opts opts;

	arg_shape(call, &opts);

	struct queue *qp = object_new(call);

	if (qp == NULL)
		return;
	opts.send_cq = note(qp, "cq", cq);
	opts.recv_cq = note(qp, "recv_cq", recv_cq);
	opts.wq = note(qp, "wq", wq);
	opts.ind_table = note(qp, "table", table);
	opts.context = qp;
	qp->object.domain = pd;
	qp->send_cq = cq;
	qp->recv_cq = recv_cq != NULL ? recv_cq : cq;
	object_keep(call, &qp->object, fer_qp_create(pd->pd, &opts, &qp->object.qp));
}

struct fer_qp_info qp_query(const struct object *qp)
{
	struct fer_qp_info info = {0};

	fer_qp_query(qp->qp, &info, sizeof(info));
	return info;
}

static void describe(struct object *qp, json_t *fields)
{
	struct fer_qp_info info = qp_query(qp);

	put_number(fields, "qpn", info.qpn);
	put_text(fields, "type", fer_qp_type_name(info.type));
	put_text(fields, "state", fer_qp_state_name(info.state));
	put_number(fields, "first_psn", fer_qp_first_psn(qp->qp));
	put_ip(fields, "peer", &info.path.peer);
	if (json_object_get(fields, "peer") != NULL)
		put_number(fields, "peer_qpn", info.peer_qpn);
}

void queue_forget_mappings(struct queue *qp)
{
	while (qp->mapping_count > 0)
		free(qp->mappings[--qp->mapping_count]);
	free(qp->mappings);
	qp->mappings = NULL;
}

static int release(struct shell *shell, struct object *qp)
{
	int err = fer_qp_destroy(qp->qp);

	if (err == 0) {
		queue_forget_mappings((struct queue *)qp);
		cqs_forget(shell, qp);
	}
	return err;
}

static void put_connection(json_t *reply, const struct fer_qp_info *info)
{
	put_number(reply, "mtu", info->mtu);
	put_number(reply, "sq_psn", info->sq_psn);
	put_number(reply, "rq_psn", info->rq_psn);
	put_ip(reply, "source", &info->path.source);
	put_number(reply, "udp_port", info->path.udp_port);
	put_number(reply, "dscp", info->path.dscp);
	put_number(reply, "priority", info->path.priority);
	put_number(reply, "hop_limit", info->path.hop_limit);
	put_number(reply, "flow_label", info->path.flow_label);
	if (info->type != FER_QP_RC)
		return;
	put_number(reply, "window", info->window);
	put_number(reply, "rtt_ns", info->rtt_ns);
	put_text(reply, "recovery", fer_recovery_name(info->recovery));
	put_number(reply, "held", info->held);
	put_number(reply, "timeout", info->transport.timeout);
	put_bool(reply, "adaptive", info->transport.adaptive);
	put_bool(reply, "early_resends", info->transport.early_resends);
	put_number(reply, "retries", info->transport.retries);
	put_number(reply, "rnr_retries", info->transport.rnr_retries);
	put_number(reply, "rnr_delay", info->transport.rnr_delay);
	put_number(reply, "reads_out", info->transport.reads_out);
	put_number(reply, "reads_in", info->transport.reads_in);
}

static void info(struct call *call)
{
	struct object *qp = subject(call);
	json_t *reply = call->reply;

	if (qp == NULL)
		return;

	struct fer_qp_info info = qp_query(qp);

	object_describe(qp, reply);
	put_number(reply, "engine", info.engine);
	put_number(reply, "sq_depth", info.sq_depth);
	put_number(reply, "rq_depth", info.rq_depth);
	put_number(reply, "send_sges", info.max_send_sge);
	put_number(reply, "recv_sges", info.max_recv_sge);
	put_number(reply, "inline", info.max_inline);
	put_access(reply, info.access);
	put_number(reply, "sends_posted", info.sends_posted);
	put_number(reply, "receives_posted", info.receives_posted);
	put_bool(reply, "draining", info.draining);
	if (info.type == FER_QP_UD)
		put_number(reply, "qkey", info.qkey);
	if (json_object_get(reply, "peer") != NULL)
		put_connection(reply, &info);
}

static void arg_connection(struct call *call, struct fer_connect_opts *opts)
{
	fer_connect_opts_init(opts, sizeof(*opts));
	arg_peer(call, &opts->path);
	arg_transport(call, &opts->transport);
	opts->mtu = arg_number(call, "mtu", opts->mtu, UINT32_MAX - 1);
	opts->sq_psn = arg_number(call, "sq-psn", opts->sq_psn, MAX_24_BITS);
	opts->receive_only = arg(call, "receive-only") != NULL;
}

/* The shell's own QP that qpn= or peer= names, if either does. */
static struct object *named_peer(struct call *call)
{
	const char *qpn = arg(call, "qpn"), *peer = arg(call, "peer");

	if (qpn != NULL)
		return is_number(qpn) ? NULL : object_find(call->shell, &qp_noun, qpn);
	return peer != NULL ? object_find(call->shell, &qp_noun, peer) : NULL;
}

static void connect_qp(struct call *call)
{
	struct object *qp = subject(call), *peer = named_peer(call);
	struct fer_connect_opts opts;

	arg_connection(call, &opts);
	opts.qpn = peer != NULL ? fer_qp_number(peer->qp) : arg_qpn(call, "qpn");
	opts.rq_psn =
		arg_number(call, "rq-psn", peer ? fer_qp_first_psn(peer->qp) : 0, MAX_24_BITS);
	if (call->failed)
		return;
	if (peer == NULL && qp_query(qp).state != FER_QP_RTR) {
		static const char *const needed[] = {"peer", "qpn", "rq-psn"};

		for (size_t i = 0; i < RTE_DIM(needed); i++)
			if (arg(call, needed[i]) == NULL)
				mistyped(call, "missing '%s', which only peer=QP makes needless",
					 needed[i]);
	}
	if (!call->failed && library_ok(call, fer_qp_connect(qp->qp, &opts)))
		object_describe(qp, call->reply);
}

static void check_pairable(struct call *call, const struct object *qp, uint32_t type)
{
	struct fer_qp_info info = qp_query(qp);

	if (info.type != type)
		fail(call, "qp '%s' is of another type", qp->name);
	if (info.state != FER_QP_RESET && info.state != FER_QP_INIT)
		fail(call, "qp '%s' is in state %s; reset it first", qp->name,
		     fer_qp_state_name(info.state));
}

static void pair(struct call *call)
{
	struct object *ends[] = {subject(call), arg_object(call, "PEER", &qp_noun)};
	struct fer_connect_opts opts;

	arg_connection(call, &opts);
	for (int i = 0; i < 2 && !call->failed; i++)
		check_pairable(call, ends[i], qp_query(ends[0]).type);
	for (int i = 0; i < (ends[0] == ends[1] ? 1 : 2) && !call->failed; i++) {
		opts.qpn = fer_qp_number(ends[!i]->qp);
		opts.rq_psn = fer_qp_first_psn(ends[!i]->qp);
		library_ok(call, fer_qp_connect(ends[i]->qp, &opts));
	}
}

static void set_state(struct call *call)
{
	struct object *qp = subject(call);
	enum fer_qp_state state = arg_choice(call, "state", FER_QP_RESET);

	if (call->failed || (state == FER_QP_RESET && !traffic_stopped(call)) ||
	    !library_ok(call, fer_qp_set_state(qp->qp, state)) || state != FER_QP_RESET)
		return;
	cqs_forget(call->shell, qp);
	events_forget(call->shell->events, qp);
}

static void set_access(struct call *call)
{
	struct object *qp = subject(call);
	uint32_t access = arg_access(call, 0);

	if (!call->failed)
		library_ok(call, fer_qp_set_access(qp->qp, access));
}

static void set_qkey(struct call *call)
{
	struct object *qp = subject(call);
	uint32_t qkey = arg_u32(call, "qkey", 0);

	if (!call->failed)
		library_ok(call, fer_qp_set_qkey(qp->qp, qkey));
}

static void set_timers(struct call *call)
{
	struct object *qp = subject(call);

	if (qp == NULL)
		return;

	struct fer_transport_opts transport = qp_query(qp).transport;

	arg_transport(call, &transport);
	if (!call->failed)
		library_ok(call, fer_qp_set_transport(qp->qp, &transport));
}

static void print_why(json_t *reply, FILE *out)
{
	fprintf(out, "%s\n", field_text(reply, "why"));
}

static void why(struct call *call)
{
	struct object *qp = subject(call);
	struct fer_qp_failure failure;

	if (qp == NULL || !library_ok(call, fer_qp_why(qp->qp, &failure, sizeof(failure))))
		return;
	call->print = print_why;
	put_text(call->reply, "why", failure.text);
	put_bool(call->reply, "failed", failure.failed);
	if (!failure.failed)
		return;
	put_text(call->reply, "status", fer_status_name(failure.status));
	put_text(call->reply, "cause", fer_counter_name(failure.cause));
	put_number(call->reply, "psn", failure.psn);
	put_number(call->reply, "key", failure.key);
	put_number(call->reply, "addr", failure.addr);
	put_number(call->reply, "len", failure.length);
	put_bool(call->reply, "mtu_likely", failure.mtu_likely);
}

static const struct command commands[] = {
	{"create",
	 "NAME pd=PD [type=rc|uc|ud|raw] cq=CQ [recv-cq=CQ] [wq=WQ] [table=TABLE] [sq-depth=N] "
	 "[rq-depth=N] [send-sges=N] [recv-sges=N] [inline=N] [access=RIGHTS] [qkey=N] "
	 "[ethertype=N] [signal-all] [signatures]",
	 "Create one", create},
	{"connect",
	 "QP [peer=ADDRESS|QP] [qpn=N|QP] [rq-psn=N] [sq-psn=N] [mtu=N] " TRANSPORT_USAGE
	 " " PATH_USAGE " [receive-only]",
	 "Connect one end, to an address and number or to a QP by name", connect_qp},
	{"pair", "QP PEER [mtu=N] " TRANSPORT_USAGE " " PATH_USAGE,
	 "Connect two of the shell's QPs to each other", pair},
	{"state", "QP reset|init|rtr|rts|sqd|error", "Move it to another state", set_state},
	{"set-access", "QP access=RIGHTS", "Change which remote operations it allows", set_access},
	{"set-qkey", "QP qkey=N", "Change a UD QP's Q_Key", set_qkey},
	{"set-timers", "QP " TIMER_USAGE, "Change its timers and retries", set_timers},
	{"why", "QP", "Say why it failed", why},
	{"info", "QP", "Show all about it", info},
	{"destroy", "QP", "Destroy one in any state", run_destroy_queue},
	{0},
};

const struct noun qp_noun = {
	.name = "qp",
	.summary = "queue pairs",
	.commands = commands,
	.object_size = sizeof(struct queue),
	.describe = describe,
	.release = release,
};
