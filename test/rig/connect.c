/* SPDX-License-Identifier: BSD-3-Clause */
/* Connections between hosts, made directly or by the connection manager, and requests on them. */
#include "rig.h"

struct fer_connect_opts connect_opts(uint32_t mtu)
{
	struct fer_connect_opts opts;

	fer_connect_opts_init(&opts, sizeof(opts));
	opts.mtu = mtu;
	opts.path.peer = sim_ip(0);
	return opts;
}

void connect_to_qp(struct fer_qp *qp, struct fer_connect_opts *opts, struct fer_qp *peer,
		   uint32_t peer_sq_psn)
{
	opts->qpn = fer_qp_number(peer);
	opts->rq_psn = peer_sq_psn == FER_PSN_OWN ? fer_qp_first_psn(peer) : peer_sq_psn;
	OK(fer_qp_connect(qp, opts));
}

void rig_connect(const struct end ends[2], struct fer_connect_opts opts)
{
	const bool ipv4 = fer_ip_is_v4(&opts.path.peer);

	for (unsigned int i = 0; i < 2; i++) {
		const struct end *peer = &ends[!i];

		opts.path.peer = ipv4 ? sim_ip(peer->host->node) : sim_ip6(peer->host->node);
		connect_to_qp(ends[i].qp, &opts, peer->qp, opts.sq_psn);
	}
}

void rig_pair(struct host *a, struct host *b, struct fer_connect_opts opts, struct end ends[2])
{
	ends[0] = (struct end){a, new_qp(a), b};
	ends[1] = (struct end){b, new_qp(b), a};
	rig_connect(ends, opts);
	sim_run(a->sim, SIM_MS);
}

void rig_open_pair(struct rig *rig, size_t memory, struct fer_connect_opts opts, struct end ends[2])
{
	rig_open(rig, NULL);
	rig_add(rig, NULL, memory);
	rig_add(rig, NULL, memory);
	rig_pair(&rig->hosts[0], &rig->hosts[1], opts, ends);
}

struct fer_cm_id *rig_cm_listen(struct host *a, struct host *b, struct fer_cm_channel *channels[2],
				uint16_t port)
{
	struct fer_cm_listen_opts opts;
	struct fer_cm_id *listener;

	fer_cm_listen_opts_init(&opts, sizeof(opts));
	opts.port = port;
	OK(fer_cm_channel_create(a->dev, &channels[0]));
	OK(fer_cm_channel_create(b->dev, &channels[1]));
	OK(fer_cm_listen(channels[1], &opts, &listener));
	return listener;
}

void rig_cm_pair(struct host *a, struct host *b, struct fer_cm_channel *const channels[2],
		 uint16_t port, struct end ends[2], struct fer_cm_id *ids[2])
{
	struct fer_cm_opts opts;

	fer_cm_opts_init(&opts, sizeof(opts));
	opts.path.peer = sim_ip(b->node);
	opts.port = port;
	ends[0] = (struct end){a, new_qp(a), b};
	ends[1] = (struct end){b, new_qp(b), a};
	OK(fer_cm_connect(channels[0], ends[0].qp, &opts, &ids[0]));
	ids[1] = cm_expect(a->sim, channels[1], FER_CM_REQUEST).id;
	OK(fer_cm_accept(ids[1], ends[1].qp, NULL));
	cm_expect(a->sim, channels[0], FER_CM_ESTABLISHED);
	cm_expect(a->sim, channels[1], FER_CM_ESTABLISHED);
}

void end_post(const struct end *end, enum fer_op op, uint64_t local, uint64_t remote,
	      uint32_t length)
{
	POST(end->qp, .id = local, .op = op, SGES(AT(*end->host, local, length)),
	     .imm = (uint32_t)local, REMOTE(*end->peer, remote), .remote.compare_add = 1);
}

void end_post_recv(const struct end *end, uint64_t local, uint32_t length)
{
	RECEIVE(end->qp, .id = local, SGES(AT(*end->host, local, length)));
}
