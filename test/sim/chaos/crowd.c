/* SPDX-License-Identifier: BSD-3-Clause */
/* Hundreds of connections from node 0 at once, to itself and others, served in long bursts. */
#include "chaos.h"

enum {
	CROWD_PORT = PORT + 1
};

/* With the longest slice of a run added, well within the 34 s after which a reply expires. */
#define LONGEST_NEGLECT (10 * SIM_S)

static struct fer_qp *idle_qp(struct world *world, unsigned int node)
{
	struct host *host = world->nodes[node].host;
	struct fer_qp_opts opts = host_qp_opts(host, FER_QP_RC);

	/* On a WQ, a QP that fails raises an event. */
	opts.wq = world->nodes[node].wq;
	opts.sq_depth = 1;
	return new_qp_with(host, &opts);
}

void crowd_open(struct world *world)
{
	struct crowd *crowd = &world->crowd;
	struct fer_cm_listen_opts listen;
	struct fer_cm_opts opts;

	if (crowd->size)
		return;
	fer_cm_listen_opts_init(&listen, sizeof(listen));
	listen.port = CROWD_PORT;
	listen.backlog = one_in(world, 2) ? BURST : 16 + below(world, 100);
	for (unsigned int i = 0; i < world->rig.count; i++) {
		OK(fer_cm_channel_create(world->nodes[i].host->dev, &crowd->servers[i]));
		OK(fer_cm_listen(crowd->servers[i], &listen, &crowd->listeners[i]));
	}
	OK(fer_cm_channel_create(world->nodes[0].host->dev, &crowd->clients));
	fer_cm_opts_init(&opts, sizeof(opts));
	opts.port = CROWD_PORT;
	crowd->size = BURST - below(world, BURST / 2);
	while (crowd->id_count < crowd->size) {
		opts.path.peer = sim_ip(below(world, world->rig.count));
		OK(fer_cm_connect(crowd->clients, idle_qp(world, 0), &opts,
				  &crowd->ids[crowd->id_count++]));
	}
}

static void serve_channel(struct world *world, struct fer_cm_channel *channel, unsigned int node)
{
	static struct fer_cm_event events[BURST];
	struct crowd *crowd = &world->crowd;
	const int count = fer_cm_poll(channel, events, BURST);

	world->tally->long_cm_polls += count > BURST / 2;
	for (const struct fer_cm_event *event = events; event < events + count; event++) {
		if (event->type == FER_CM_REQUEST) {
			require(crowd->id_count < 2 * crowd->size, "a request was reported twice");
			crowd->ids[crowd->id_count++] = event->id;
			OK(fer_cm_accept(event->id, idle_qp(world, node), NULL));
		} else {
			require(event->type == FER_CM_ESTABLISHED, "%s in a crowd",
				fer_cm_event_name(event->type));
			crowd->established++;
			world->tally->crowded++;
		}
	}
}

bool crowd_serve(struct world *world)
{
	struct crowd *crowd = &world->crowd;

	if (!crowd->size)
		return false;

	const uint64_t now = sim_now(world->rig.sim);

	if (one_in(world, 4) || now - crowd->clients_served_at > LONGEST_NEGLECT) {
		serve_channel(world, crowd->clients, 0);
		crowd->clients_served_at = now;
	}
	for (unsigned int i = 0; i < world->rig.count; i++)
		serve_channel(world, crowd->servers[i], i);
	return crowd->established < 2 * crowd->size;
}

void crowd_close(struct world *world)
{
	struct crowd *crowd = &world->crowd;

	if (!crowd->size)
		return;
	assert_int_equal(crowd->established, 2 * crowd->size);
	while (crowd->id_count)
		OK(fer_cm_destroy(crowd->ids[--crowd->id_count]));
	for (unsigned int i = 0; i < world->rig.count; i++) {
		OK(fer_cm_destroy(crowd->listeners[i]));
		OK(fer_cm_channel_destroy(crowd->servers[i]));
	}
	OK(fer_cm_channel_destroy(crowd->clients));
}
