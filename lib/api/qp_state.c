/* SPDX-License-Identifier: BSD-3-Clause */
/* Connecting a queue pair, and moving it between states. */
#include "api/device.h"
#include "transport/requester.h"

enum {
	MAX_TIME_CODE = 31,
	MAX_RETRIES = 7
};

void fer_connect_opts_init(struct fer_connect_opts *opts, size_t size)
{
	const struct fer_connect_opts defaults = {
		.sq_psn = FER_PSN_OWN,
		.mtu = FER_MTU_AUTO,
		.transport = {.timeout = 12,
			      .adaptive = 1,
			      .retries = MAX_RETRIES,
			      .rnr_retries = FER_RNR_UNLIMITED,
			      .rnr_delay = 6,
			      .reads_out = 16,
			      .reads_in = 16},
	};

	options_init(opts, size, &defaults, sizeof(defaults));
}

int check_transport_opts(const struct fer_transport_opts *transport)
{
	if (check_range("timeout", transport->timeout, 0, MAX_TIME_CODE) ||
	    check_range("retries", transport->retries, 0, MAX_RETRIES) ||
	    check_range("rnr_retries", transport->rnr_retries, 0, FER_RNR_UNLIMITED) ||
	    check_range("rnr_delay", transport->rnr_delay, 0, MAX_TIME_CODE) ||
	    check_range("reads_out (max_reads)", transport->reads_out, 0, MAX_READS) ||
	    check_range("reads_in (max_reads)", transport->reads_in, 0, MAX_READS))
		return -EINVAL;
	return check_reserved("transport", transport->reserved, sizeof(transport->reserved));
}

/* Local write means nothing to a QP, but verbs programs pass it. */
int check_qp_access(uint32_t access)
{
	if (access & ~(uint32_t)(ACCESS_REMOTE | FER_ACCESS_LOCAL_WRITE))
		return refuse(EINVAL, "access 0x%x has rights that a QP cannot have", access);
	return 0;
}

void qp_activate(struct fer_qp *qp, enum fer_qp_state state)
{
	if (qp->rq && !qp->rq->shared)
		qp->rq->state = FER_WQ_READY;
	qp->state = state;
}

static int check_usable(const struct fer_qp *qp)
{
	if (pd_dev(qp->pd)->port_lost)
		return refuse(ENODEV,
			      "the port was reset or removed; close the device and reopen it");
	return 0;
}

static int choose_mtu(const struct fer_dev *dev, const struct fer_connect_opts *opts, uint32_t *mtu)
{
	const bool ipv4 = fer_ip_is_v4(&opts->path.peer);
	const uint32_t largest = dev_max_mtu(dev, ipv4);

	*mtu = opts->mtu == FER_MTU_AUTO ? RTE_MAX(largest, (uint32_t)MIN_MTU) : opts->mtu;
	if (*mtu < MIN_MTU || *mtu > MAX_MTU || !rte_is_power_of_2(*mtu))
		return refuse(EINVAL, "mtu is %u, but must be 256, 512, 1024, 2048 or 4096", *mtu);
	if (*mtu > largest)
		return refuse(EMSGSIZE,
			      "mtu %u needs a link MTU of %u, but %s has %u; lower one or raise "
			      "the other",
			      *mtu, *mtu + (ipv4 ? LINK_OVERHEAD_IPV4 : LINK_OVERHEAD_IPV6),
			      dev->shared.link->name, dev->shared.link->mtu);
	return 0;
}

static int start_receiving(struct fer_qp *qp, const struct fer_connect_opts *opts)
{
	struct fer_dev *dev = pd_dev(qp->pd);
	const struct heap *heap = &qp_engine(qp)->heap;
	const uint32_t slots =
		qp->type == FER_QP_RC ? rte_align32pow2(opts->transport.reads_in) : 0;
	struct reply *replies = NULL;
	uint32_t mtu;

	if (check_range("the peer's qpn", opts->qpn, CM_QPN + 1, QPN_MASK) ||
	    check_range("rq_psn", opts->rq_psn, 0, PSN_MASK))
		return -EINVAL;

	int error = choose_mtu(dev, opts, &mtu);

	if (error)
		return error;
	if (slots && !(replies = heap_alloc(heap, slots * sizeof(*replies), "a QP's READ ring")))
		return -ENOMEM;
	error = net_route_open(dev->shared.net, &opts->path, dev->ecn && qp->type == FER_QP_RC,
			       &qp->route);
	if (error) {
		heap_free(heap, replies, slots * sizeof(*replies));
		return error;
	}
	qp->peer_qpn = opts->qpn;
	qp->mtu_shift = rte_log2_u32(mtu);
	qp->opts = opts->transport;
	qp->responder.psn = opts->rq_psn;
	qp->responder.replies = replies;
	qp->responder.reply_mask = slots ? slots - 1 : 0;
	qp_activate(qp, FER_QP_RTR);
	return 0;
}

static void start_sending(struct fer_qp *qp, const struct fer_connect_opts *opts)
{
	const struct fer_transport_opts receiving = qp->opts;

	qp->opts = opts->transport;
	qp->opts.reads_in = receiving.reads_in;
	qp->opts.rnr_delay = receiving.rnr_delay;
	qp->may_read = qp->opts.reads_out != 0;
	if (opts->sq_psn != FER_PSN_OWN)
		qp->first_psn = opts->sq_psn;
	requester_init(qp, qp->first_psn);
	qp->state = FER_QP_RTS;
}

static int connect_qp(struct fer_qp *qp, const struct fer_connect_opts *opts)
{
	int error = check_usable(qp);

	if (error)
		return error;
	if (qp->state > FER_QP_RTR || (qp->state == FER_QP_RTR && opts->receive_only))
		return refuse(EINVAL, "the QP is in %s; reset it before connecting it again",
			      fer_qp_state_name(qp->state));
	if (qp->state != FER_QP_RTR)
		error = start_receiving(qp, opts);
	if (!error && !opts->receive_only)
		start_sending(qp, opts);
	return error;
}

int fer_qp_connect(struct fer_qp *qp, const struct fer_connect_opts *given)
{
	struct fer_connect_opts opts;
	int error = OPTIONS_LOAD(fer_connect_opts, &opts, given);

	if (error)
		return error;
	if (REQUIRE(qp) || check_transport_opts(&opts.transport) ||
	    (opts.sq_psn != FER_PSN_OWN && check_range("sq_psn", opts.sq_psn, 0, PSN_MASK)))
		return -EINVAL;
	if (qp->type >= FER_QP_UD)
		return refuse(EINVAL, "a %s QP is not connected; only RC and UC ones are",
			      fer_qp_type_name(qp->type));
	qp_enter(qp);
	error = connect_qp(qp, &opts);
	qp_leave(qp);
	return error;
}

static bool may_move(const struct fer_qp *qp, enum fer_qp_state to)
{
	const enum fer_qp_state from = qp->state;

	if (to == FER_QP_INIT)
		return from == FER_QP_RESET;
	if (to == FER_QP_SQD)
		return from == FER_QP_RTS;
	return (to == FER_QP_RTS && from == FER_QP_SQD) || (qp->type >= FER_QP_UD && from < to);
}

static void set_draining(struct fer_qp *qp, bool on)
{
	qp->requester.draining = on && ring_tail(&qp->sq) != qp->requester.fresh;
	if (on && !qp->requester.draining)
		qp_event(qp, FER_EVENT_QP_DRAINED);
	if (!on)
		qp_schedule(qp);
}

static int set_state(struct fer_qp *qp, enum fer_qp_state state)
{
	if (state == qp->state)
		return 0;
	if (state == FER_QP_RESET) {
		qp_clear(qp);
		return 0;
	}
	if (state == FER_QP_ERROR) {
		qp_abort(qp, FER_COUNTER_FLUSH_REQUESTS);
		return 0;
	}
	if (!may_move(qp, state))
		return refuse(EINVAL, "a QP cannot be moved from %s to %s%s",
			      fer_qp_state_name(qp->state), fer_qp_state_name(state),
			      qp->state < state && state != FER_QP_SQD ? "; use fer_qp_connect()"
								       : "");

	int error = check_usable(qp);

	if (error)
		return error;
	if (state == FER_QP_SQD || qp->state == FER_QP_SQD)
		set_draining(qp, state == FER_QP_SQD);
	qp_activate(qp, state);
	return 0;
}

int fer_qp_set_state(struct fer_qp *qp, enum fer_qp_state state)
{
	if (REQUIRE(qp) || check_range("state", state, FER_QP_RESET, FER_QP_ERROR))
		return -EINVAL;
	qp_enter(qp);

	int error = set_state(qp, state);

	qp_leave(qp);
	return error;
}

int fer_qp_set_access(struct fer_qp *qp, uint32_t access)
{
	if (REQUIRE(qp) || check_qp_access(access))
		return -EINVAL;
	control_enter(qp_engine(qp));
	qp->access = access & ACCESS_REMOTE;
	control_leave(qp_engine(qp));
	return 0;
}

int fer_qp_set_qkey(struct fer_qp *qp, uint32_t qkey)
{
	if (REQUIRE(qp))
		return -EINVAL;
	if (qp->type != FER_QP_UD)
		return refuse(EINVAL, "only a UD QP has a Q_Key");
	control_enter(qp_engine(qp));
	qp->qkey = qkey;
	control_leave(qp_engine(qp));
	return 0;
}

static int set_transport(struct fer_qp *qp, const struct fer_transport_opts *transport)
{
	struct requester *req = &qp->requester;

	if (!qp->route.hop)
		return refuse(EINVAL, "the QP is not connected");
	if (transport->reads_in != qp->opts.reads_in || transport->reads_out != qp->opts.reads_out)
		return refuse(EINVAL, "the READ depths of a connected QP cannot change");
	qp->opts = *transport;
	requester_stop_clocks(req);
	if (qp->type == FER_QP_RC && qp->state != FER_QP_ERROR && req->send_psn != req->acked_psn)
		requester_start_clocks(qp);
	return 0;
}

int fer_qp_set_transport(struct fer_qp *qp, const struct fer_transport_opts *transport)
{
	if (REQUIRE(qp) || REQUIRE(transport) || check_transport_opts(transport))
		return -EINVAL;
	control_enter(qp_engine(qp));

	int error = set_transport(qp, transport);

	control_leave(qp_engine(qp));
	return error;
}
